"""Repeats each element, or each slice, next to itself."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import BASIC, more_on_950, mover, resized

_HEADER = "aclnn_repeat_interleave.h"
_REPEATED = more_on_950(BASIC, kit.WIDE_UNSIGNED)


def _check_counts(self: TensorInfo, repeats: TensorInfo | int, length: int) -> None:
    if isinstance(repeats, int):
        if repeats < 0:
            raise invalid(f"repeats is {repeats}; it cannot be negative")
    elif repeats.size not in (1, length):
        raise invalid(f"repeats is {repeats}; for self {self} it needs {length} values, or one")


def _size(repeats: TensorInfo | int, size: int, out: TensorInfo, shape: Shape, axis: int) -> int:
    if repeats == 1:  # a plain copy, which does not look at outputSize
        kit.require_result_shape(out, shape)
        return shape[axis]
    kit.require_shape(out, resized(shape, axis, size))
    return size


def _flat_size(
    self: TensorInfo, repeats: TensorInfo | int, outputSize: int, out: TensorInfo
) -> int:
    _check_counts(self, repeats, self.size)
    kit.stop_if_empty(self, out)
    return _size(repeats, outputSize, out, (self.size,), 0)


def _size_along(
    self: TensorInfo, repeats: TensorInfo | int, dim: int, outputSize: int, out: TensorInfo
) -> int:
    _check_counts(self, repeats, self.shape[dim])
    if not (self.size and outputSize):
        raise kit.NothingToDo
    return _size(repeats, outputSize, out, self.shape, dim)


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
