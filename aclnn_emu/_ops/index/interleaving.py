"""Repeats each element, or each slice, next to itself."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import BASIC, along, more_on_950, mover, resized

_HEADER = "aclnn_repeat_interleave.h"
_REPEATED = more_on_950(BASIC, kit.WIDE_UNSIGNED)


def _check_counts(self: TensorInfo, repeats: TensorInfo | int, length: int) -> None:
    if isinstance(repeats, int):
        if repeats < 0:
            raise invalid(f"repeats is {repeats}; it cannot be negative")
    elif repeats.size not in (1, length):
        raise invalid(f"repeats is {repeats}; for self {self} it needs {length} values, or one")


def _size(
    self: TensorInfo, is_copy: bool, size: int, out: TensorInfo, shape: Shape, axis: int
) -> int:
    if self.shape == shape:  # flattening makes the result ND
        kit.require_result_format(self, out)
    if is_copy:  # which does not look at outputSize
        kit.require_result_shape(out, shape)
        return shape[axis]
    kit.require_shape(out, resized(shape, axis, size))
    return size


def _flat_size(
    self: TensorInfo, repeats: TensorInfo | int, outputSize: int, out: TensorInfo
) -> int:
    _check_counts(self, repeats, self.size)
    kit.stop_if_empty(self, out)
    is_copy = (
        repeats == 1 if isinstance(repeats, int) else (repeats.size, outputSize) == (1, self.size)
    )
    return _size(self, is_copy, outputSize, out, (self.size,), 0)


def _size_along(
    self: TensorInfo, repeats: TensorInfo | int, dim: int, outputSize: int, out: TensorInfo
) -> int:
    _check_counts(self, repeats, self.shape[dim])
    if not (self.size and outputSize):
        raise kit.NothingToDo
    return _size(self, repeats == 1, outputSize, out, self.shape, dim)


def _repeat_along(self: Array, repeats: Array | int, dim: int, size: int) -> Array:
    """The vendor's phase 1 trusts outputSize, so a wrong one is a fault of the run."""
    counts = kit.checked("repeats", np.asarray(repeats), size + 1)
    total = int(np.broadcast_to(counts, self.shape[dim]).sum())
    if total != size:
        raise kit.device_error(f"repeats gives {total} positions, but outputSize is {size}")
    return self.repeat(counts, dim)


def _repeat_flat(self: Array, repeats: Array | int, size: int) -> Array:
    return _repeat_along(self.reshape(-1), repeats, 0, size)


for _suffix, _repeats, _how in (
    ("", kit.Indices("repeats", ranks=(0, 1)), "as often as a tensor says"),
    ("Int", kit.Value("repeats"), "equally often"),
):
    mover(
        f"aclnnRepeatInterleave{_suffix}",
        _HEADER,
        Input("self", _REPEATED),
        _repeats,
        kit.Value("outputSize"),
        Output("out"),
        checks=[kit.provide("size", _flat_size)],
        copies="self",
        products=kit.SINCE_A2,
        summary=f"Repeats each element, {_how}.",
    )(_repeat_flat)
    mover(
        f"aclnnRepeatInterleave{_suffix}WithDim",
        _HEADER,
        Input("self", _REPEATED, ranks=range(1, 9)),
        _repeats,
        kit.Axis("dim"),
        kit.Value("outputSize"),
        Output("out"),
        checks=[kit.provide("size", _size_along)],
        copies="self",
        products=kit.SINCE_A2,
        summary=f"Repeats each slice along one dimension, {_how}.",
    )(_repeat_along)


def _check_vector(repeats: TensorInfo) -> None:
    if repeats.size and repeats.rank != 1:
        raise invalid(f"repeats is {repeats}; it must have one dimension")


@op(
    "aclnnRepeatInterleaveTensor",
    _HEADER,
    kit.Indices("repeats"),
    kit.Value("outputSize"),
    Output("out", shape=lambda outputSize: (outputSize,)),
    checks=[kit.same_dtype("repeats", "out"), _check_vector, kit.done_if_empty("repeats", "out")],
    products=kit.SINCE_A2,
)
def repeat_positions(repeats: Array, size: int, /) -> Array:
    """Each position i, repeats[i] times."""
    return _repeat_along(np.arange(repeats.size), repeats, 0, size)


def _summed_axis(yGrad: TensorInfo, axis: int) -> int:
    rank = max(yGrad.rank, 1)
    if not -rank <= axis < rank:
        raise kit.tiling_error(f"axis is {axis}; allowed for yGrad {yGrad}: {-rank} to {rank - 1}")
    return axis % rank


def _slice_of_out(repeats: TensorInfo, axis: int, out: TensorInfo) -> Shape:
    """The sizes after the axis, which repeat_interleave_grad_int_repeat_tiling.cpp finds in out."""
    rank = max(out.rank, 1)
    if repeats.size == 1 and not -rank <= axis < rank:
        raise kit.tiling_error(f"axis is {axis}; with a single repeat, out {out} must have it too")
    return out.shape[axis:][1:]


def _count_of_runs(yGrad: TensorInfo, repeats: TensorInfo, axis: int, out: TensorInfo) -> int:
    # repeat_interleave_grad_tiling_arch35.cpp reads only the first size.
    if not repeats.size or (repeats.rank > 1 and not 1 < repeats.shape[0] == repeats.size):
        raise kit.tiling_error(f"repeats is {repeats}; it must be one value, or a vector of some")
    if yGrad.rank > kit.MAX_RANK or (repeats.size == 1 and not yGrad.size):
        raise kit.tiling_error(f"yGrad is {yGrad}; it needs elements, in at most 8 dimensions")
    shape = yGrad.shape or (1,)
    across = math.prod(resized(shape, axis, 1))
    count = repeats.size if repeats.size > 1 else out.size // max(across, 1)
    if count * across != out.size or (repeats.size == 1 and shape[axis] % count):
        raise kit.tiling_error(
            f"out is {out}; it must have an element for each sum that repeats {repeats} makes "
            f"along axis {axis} of yGrad {yGrad}"
        )
    return count


def _warn_of_reshaped_out(
    yGrad: TensorInfo,
    repeats: TensorInfo,
    axis: int,
    out: TensorInfo,
    count: int,
    out_slice: Shape,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """The page allows any shape of the right size, but the 950's tilings take sizes from it."""
    if repeats.size == 1:
        is_misread = out.size != yGrad.size and (
            math.prod(out_slice) != math.prod(yGrad.shape[axis + 1 :])
        )
    else:
        is_misread = math.prod(yGrad.shape[:axis]) > 1 and out.shape[axis : axis + 1] != (count,)
    if is_misread and chip.has_register_kernels:
        planning.warn_of_product(
            f"out is {out}; the 950 lays out the sums by its sizes, so give it the shape "
            f"{list(resized(yGrad.shape, axis, count))}"
        )


@op(
    "aclnnRepeatInterleaveGrad",
    "aclnn_repeat_interleave_grad.h",
    Input("yGrad", kit.FLOATS),
    kit.Indices("repeats"),
    kit.Value("axis"),
    Output("out", kit.FLOATS, const=True, any_shape=True),
    checks=[
        kit.same_dtype("yGrad", "out"),
        kit.done_if_empty("out"),
        kit.has_kernel(kit.SINCE_A2),  # the page lists only the 950
        kit.provide("out_slice", _slice_of_out),
        kit.provide("axis", _summed_axis),
        kit.provide("count", _count_of_runs),
        _warn_of_reshaped_out,
    ],
    max_rank=kit.ANY_RANK,
    products="950",
)
def sum_runs(yGrad: Array, repeats: Array, axis: int, count: int) -> Array:
    """The gradient of aclnnRepeatInterleaveWithDim: the sum of each run of slices."""
    grad = np.atleast_1d(yGrad)
    length = grad.shape[axis]
    lengths = np.broadcast_to(kit.checked("repeats", repeats.ravel(), length + 1), count)
    ends = lengths.cumsum()
    if ends[-1] != length:
        raise kit.device_error(f"repeats gives {ends[-1]} positions, but yGrad has {length}")
    result = np.zeros(resized(grad.shape, axis, count), grad.dtype)
    if length:
        runs = np.flatnonzero(lengths)  # reduceat has no empty sum
        result[along(axis, runs)] = np.add.reduceat(grad, (ends - lengths)[runs], axis)
    return result
