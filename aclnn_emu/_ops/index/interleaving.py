"""Repeats each element, or each slice, next to itself."""

import numpy as np

from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._ops.old_kit import (
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    Indices,
    Input,
    NothingToDo,
    Output,
    Shape,
    Value,
    checked,
    done_if_empty,
    fault,
    invalid,
    op,
    refused,
    require_shape,
    same_dtype,
)
from aclnn_emu._ops.shape.moving import BASIC, more_on_950, mover, require_room, resized

_HEADER = "aclnn_repeat_interleave.h"
_REPEATED = more_on_950(BASIC, WIDE_UNSIGNED)


def _check_counts(a: Arguments, length: int) -> None:
    repeats = a.repeats
    if isinstance(repeats, int):
        if repeats < 0:
            raise invalid(f"repeats is {repeats}; it cannot be negative")
    elif repeats.size not in (1, length):
        raise invalid(f"repeats is {repeats}; for self {a.self} it needs {length} values, or one")


def _check_out(a: Arguments, shape: Shape, axis: int) -> None:
    if a.repeats == 1:  # a plain copy, which does not look at outputSize
        a.outputSize = shape[axis]
        require_room("out", a.out, shape, refused)
    else:
        require_shape("out", a.out, resized(shape, axis, a.outputSize))


def _check_flat(a: Arguments) -> None:
    _check_counts(a, a.self.size)
    if not (a.self.size and a.out.size):
        raise NothingToDo
    _check_out(a, (a.self.size,), 0)


def _check_along(a: Arguments) -> None:
    _check_counts(a, a.self.shape[a.dim])
    if not (a.self.size and a.outputSize):
        raise NothingToDo
    _check_out(a, a.self.shape, a.dim)


def _repeat_along(self: Array, repeats: Array | int, dim: int, size: int) -> Array:
    """The vendor's phase 1 trusts outputSize, so a wrong one is a fault of the run."""
    counts = checked("repeats", np.asarray(repeats), size + 1)
    total = int(np.broadcast_to(counts, self.shape[dim]).sum())
    if total != size:
        raise fault(f"repeats gives {total} positions, but outputSize is {size}")
    return self.repeat(counts, dim)


def _repeat_flat(self: Array, repeats: Array | int, size: int) -> Array:
    return _repeat_along(self.reshape(-1), repeats, 0, size)


for _suffix, _repeats, _how in (
    ("", Indices("repeats", ranks=(0, 1)), "as often as a tensor says"),
    ("Int", Value("repeats"), "equally often"),
):
    mover(
        f"aclnnRepeatInterleave{_suffix}",
        _HEADER,
        Input("self", _REPEATED),
        _repeats,
        Value("outputSize"),
        Output("out"),
        rules=[_check_flat],
        products=SINCE_A2,
        summary=f"Repeats each element, {_how}.",
    )(_repeat_flat)
    mover(
        f"aclnnRepeatInterleave{_suffix}WithDim",
        _HEADER,
        Input("self", _REPEATED, ranks=range(1, 9)),
        _repeats,
        Axis("dim"),
        Value("outputSize"),
        Output("out"),
        rules=[_check_along],
        products=SINCE_A2,
        summary=f"Repeats each slice along one dimension, {_how}.",
    )(_repeat_along)


def _check_vector(a: Arguments) -> None:
    if a.repeats.size and a.repeats.rank != 1:
        raise invalid(f"repeats is {a.repeats}; it must have one dimension")


@op(
    "aclnnRepeatInterleaveTensor",
    _HEADER,
    Indices("repeats"),
    Value("outputSize"),
    Output("out", shape=lambda a: (a.outputSize,)),
    rules=[same_dtype("repeats", "out"), _check_vector, done_if_empty("repeats", "out")],
    products=SINCE_A2,
)
def repeat_positions(repeats: Array, size: int) -> Array:
    """Each position i, repeats[i] times."""
    return _repeat_along(np.arange(repeats.size), repeats, 0, size)
