"""Parts of a tensor: slices, splits, and the gradient of sliding windows."""

import itertools
import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import (
    BASIC,
    along,
    more_on_950,
    mover,
    read_part,
    resized,
)
from aclnn_emu._ops.relabelling import require_format_of_rank
from aclnn_emu._ops.tensor_lists import Tensors, every_member

_SLICED = BASIC - {DType.INT16}
_SPLIT = more_on_950(kit.NUMBERS, kit.WIDE_UNSIGNED)
_WITH_DIMENSIONS = range(1, 9)
_UNSIGNED = kit.dtypes("UINT16 UINT32")
# From and to: the casts that the 950's cast.cpp does not leave to the AI CPU.
_CORE_CASTS = (
    (BASIC | _UNSIGNED, BASIC),
    (kit.INTEGERS | _UNSIGNED, _UNSIGNED),
    ({DType.DOUBLE}, kit.dtypes("FLOAT BF16 INT32 INT64")),
    ({DType.INT64}, {DType.DOUBLE}),
    (kit.dtypes("FLOAT BF16 COMPLEX64"),) * 2,
)
# By an axis's distance from the end: the longest 16-bit window or step that the cores take.
_LONGEST_ON_CORES = {1: 32720, 2: 72}

_Key = tuple[slice, ...]


def _sliced_shape(self: TensorInfo, slices: dict[int, slice]) -> Shape:
    return tuple(
        len(range(size)[slices.get(at, slice(None))]) for at, size in enumerate(self.shape)
    )


def _key(self: TensorInfo, out: TensorInfo, slices: dict[int, slice]) -> _Key:
    kit.require_shape(out, _sliced_shape(self, slices))
    kit.require_result_format(self, out)
    return tuple(slices.get(axis, slice(None)) for axis in range(self.rank))


def _one_slice(
    self: TensorInfo, out: TensorInfo, dim: int, start: int, end: int, step: int
) -> _Key:
    if step <= 0:
        raise invalid(f"step is {step}; it must be positive")
    return _key(self, out, {dim: slice(start, end, step)})


def _several_slices(
    self: TensorInfo, out: TensorInfo, starts: Shape, ends: Shape, axes: Shape, steps: Shape
) -> _Key:
    for name, bounds in (("starts", starts), ("ends", ends)):
        if len(bounds) != len(axes):
            raise invalid(f"{name} has {len(bounds)} values, but axes has {len(axes)}")
    if axes and not self.rank:
        raise invalid("axes must be empty, since self has no dimensions")
    if len(steps) > len(axes) or min(steps, default=1) <= 0:
        raise invalid(f"steps is {list(steps)}; it needs a positive value for each of axes")
    # aclnn_slice_v2.cpp expects a shape from the axes that have a step; its kernel slices all.
    key = _key(self, out, dict(zip(axes, map(slice, starts, ends, steps), strict=False)))
    kit.stop_if_empty(self)
    steps += (1,) * (len(axes) - len(steps))
    slices = dict(zip(axes, map(slice, starts, ends, steps), strict=True))
    kit.require_result_shape(out, _sliced_shape(self, slices))
    if self.format_name not in ("ND", out.format_name):  # an empty out is copied to as well
        raise kit.refused(f"out has format {out.format_name}; it must be {self.format_name}")
    return key


def _sliced(self: Array, key: _Key, launch: kit.Launch) -> Array:
    return read_part(launch, "self", self, self[key])


mover(
    "aclnnSlice",
    "aclnn_slice.h",
    Input("self", _SLICED, ranks=_WITH_DIMENSIONS),
    kit.Axis("dim"),
    kit.Value("start"),
    kit.Value("end"),
    kit.Value("step"),
    Output("out"),
    checks=[kit.provide("key", _one_slice)],
    products=kit.SINCE_910,
    summary="A range of one dimension.",
    copies="self",
)(_sliced)
mover(
    "aclnnSliceV2",
    "aclnn_slice_v2.h",
    Input("self", _SLICED),
    kit.Ints("starts"),
    kit.Ints("ends"),
    kit.Axes("axes"),
    kit.Ints("steps"),
    Output("out"),
    checks=[kit.provide("key", _several_slices)],
    products=kit.SINCE_910,
    summary="Ranges of several dimensions.",
    copies="self",
)(_sliced)


def _check_pieces(self: TensorInfo, out: Tensors, dim: int, sizes: Shape, is_copy: bool) -> None:
    """A copy of the whole has only the checks of the vendor's final copy."""
    error = kit.refused if is_copy else invalid
    if is_copy:
        kit.require_result_format(self, out[0])
    for piece, size in zip(out, sizes, strict=False):
        kit.require_result_shape(piece, resized(self.shape, dim, size), error)


def _equal_sizes(self: TensorInfo, out: Tensors, dim: int, size: int) -> Shape:
    length = self.shape[dim]
    if bool(length) != bool(size):
        raise invalid(
            f"splitSections is {size} and self is {self}; it must be 0 if dimension {dim} is "
            "empty, and only then"
        )
    kit.stop_if_empty(self)
    count = -(-length // size)
    if len(out) < count:
        raise invalid(f"out has {len(out)} tensors, but the split gives {count}")
    return (size,) * (count - 1) + (length - size * (count - 1),)


def _check_sizes(self: TensorInfo, out: Tensors, dim: int, sizes: Shape) -> None:
    if sum(sizes) != self.shape[dim]:
        raise invalid(f"splitSize is {list(sizes)}; it must add up to {self.shape[dim]}")
    if len(out) != len(sizes):
        raise invalid(f"out has {len(out)} tensors, but splitSize has {len(sizes)} values")
    kit.stop_if_empty(self)


def _empty_pieces_are_not_cast(self: TensorInfo, out: Tensors, chip: kit.Chip) -> None:
    """The 950's cast_tiling.cpp takes no empty tensor."""
    for piece in out if chip.has_register_kernels else ():
        is_on_core = any(self.dtype in old and piece.dtype in new for old, new in _CORE_CASTS)
        if is_on_core and not piece.size and piece.dtype is not self.dtype:
            raise kit.refused(f"{piece.name} is {piece}; the 950 requires {self.dtype} if empty")


def _split(self: Array, sizes: Shape, dim: int, out: Tensors) -> list[Array | None]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    pieces = [self[along(dim, slice(*each))] for each in bounds]
    spare = [None] * (len(out) - len(sizes))
    return [*pieces, *spare]


op(
    "aclnnSplitTensor",
    "aclnn_split_tensor.h",
    Input("self", _SPLIT, ranks=_WITH_DIMENSIONS),
    kit.Value("splitSections", "uint64_t", alias="size"),
    kit.Axis("dim"),
    kit.OutputList("out", _SPLIT),
    checks=[
        every_member("out", _SPLIT),
        kit.same_dtype("out"),
        kit.provide("sizes", _equal_sizes),
        kit.provide("is_copy", lambda self, dim, size: size == self.shape[dim]),
        _check_pieces,
    ],
    widens=False,
    summary="Splits into pieces of one size; the last may be shorter.",
    copies="self",
)(_split)
op(
    "aclnnSplitWithSize",
    "aclnn_split_with_size.h",
    Input("self", _SPLIT, ranks=_WITH_DIMENSIONS),
    kit.Ints("splitSize", alias="sizes"),
    kit.Axis("dim"),
    kit.OutputList("out", _SPLIT),
    checks=[
        every_member("out", _SPLIT),
        _check_sizes,
        kit.provide("is_copy", lambda sizes: len(sizes) == 1),
        _check_pieces,
        _empty_pieces_are_not_cast,
    ],
    widens=False,
    products=kit.SINCE_910,
    summary="Splits into pieces of given sizes.",
    copies="self",
)(_split)


def _check_windows(
    grad: TensorInfo, out: TensorInfo, sizes: Shape, dim: int, size: int, step: int
) -> None:
    if len(sizes) != grad.rank - 1:
        raise invalid(f"inputSizes has {len(sizes)} values; gradOut {grad} needs {grad.rank - 1}")
    kit.require_shape(out, sizes)
    if not 0 <= dim < len(sizes):
        raise invalid(f"dim is {dim}; allowed: 0 to {len(sizes) - 1}")
    if min(size, step) <= 0:
        raise invalid(f"size is {size} and step is {step}; both must be positive")
    if grad.format_name == "FRACTAL_NZ":
        raise invalid("gradOut has the private format FRACTAL_NZ")
    kit.stop_if_empty(grad, out)
    if grad.dtype is not out.dtype:
        raise kit.refused(f"gradIn has dtype {out.dtype}; it must be gradOut's, {grad.dtype}")
    if size > sizes[dim]:
        raise kit.refused(f"size is {size}; at most inputSizes[{dim}], {sizes[dim]}, is allowed")
    windows = (*resized(sizes, dim, (sizes[dim] - size) // step + 1), size)
    # Of the other dimensions, unfold_grad_tiling.cpp uses only the products.
    given, needed = (
        (math.prod(each[:dim]), each[dim], math.prod(each[dim:]), each[-1])
        for each in (grad.shape, windows)
    )
    if given != needed:
        kit.require_result_shape(grad, windows)
    require_format_of_rank(out, len(sizes))


@op(
    "aclnnUnfoldGrad",
    "aclnn_unfold_grad.h",
    Input("gradOut", kit.FLOATS, alias="grad", ranks=_WITH_DIMENSIONS),
    kit.Ints("inputSizes", alias="sizes"),
    kit.Value("dim"),
    kit.Value("size"),
    kit.Value("step"),
    Output("gradIn", kit.FLOATS, alias="out", ranks=_WITH_DIMENSIONS, const=True),
    checks=[_check_windows],
    if_null=kit.Status.INNER_NULLPTR,
    products=kit.SINCE_A2,
)
def unfold_grad(
    grad: Array, sizes: Shape, dim: int, size: int, step: int, promoted: DType
) -> Array:
    """Gradient of sliding windows along one dimension."""
    # unfold_grad.cpp leaves the rest to the AI CPU, which rounds after each window.
    is_on_cpu = max(size, step) > _LONGEST_ON_CORES.get(len(sizes) - dim, 0)
    result = np.zeros(sizes, kit.numpy_type(promoted) if is_on_cpu else grad.dtype)
    grad = grad.reshape(*resized(sizes, dim, -1), size)
    lines, windows = np.moveaxis(result, dim, -1), np.moveaxis(grad, dim, -2)
    count = windows.shape[-2]
    if count < size:  # whichever loop is the shorter
        for at in range(count):
            lines[..., at * step : at * step + size] += windows[..., at, :]
    else:
        for at in reversed(range(size)):
            lines[..., at : at + count * step : step] += windows[..., at]
    return result
