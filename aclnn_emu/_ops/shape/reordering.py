"""Operators that put all the elements of a tensor in another order."""

import itertools

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_A2
from aclnn_emu._ops.old_kit import (
    NUMBERS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axes,
    DType,
    Input,
    Ints,
    NothingToDo,
    Output,
    Shape,
    Value,
    invalid,
    normal_axis,
    same_rank,
    same_shape,
)
from aclnn_emu._ops.shape.moving import BASIC, FLOAT8, more_on_950, mover, require_room, resized


def _check_permutation(a: Arguments) -> None:
    if len(a.dims) != a.self.rank:
        raise invalid(f"dims has {len(a.dims)} values; self {a.self} needs {a.self.rank}")
    if a.self.size or a.out.size:
        require_room("out", a.out, tuple(a.self.shape[axis] for axis in a.dims))


@mover(
    "aclnnPermute",
    "aclnn_permute.h",
    Input("self", NUMBERS | WIDE_UNSIGNED | FLOAT8),
    Axes("dims"),
    Output("out"),
    rules=[same_rank("self", "out"), _check_permutation],
    products=SINCE_910,
)
def permute(self: Array, dims: Shape) -> Array:
    """Reorders the dimensions."""
    return self.transpose(dims or None)


@mover(
    "aclnnFlip",
    "aclnn_flip.h",
    Input("self", more_on_950(NUMBERS, WIDE_UNSIGNED)),
    Axes("dims"),
    Output("out", shape="self"),
    products=SINCE_A2,
)
def flip(self: Array, dims: Shape) -> Array:
    """Reverses some dimensions."""
    return np.flip(self, dims)


def _check_shifts(a: Arguments) -> None:
    if len(a.shifts) != max(len(a.dims), 1):
        raise invalid(f"shifts has {len(a.shifts)} values; it needs {max(len(a.dims), 1)}")
    if not a.x.size:
        raise NothingToDo
    if a.dims and not a.x.rank:
        raise invalid(f"dims is {list(a.dims)}; it must be empty, since x has no dimensions")
    a.dims = tuple(normal_axis("a value of dims", axis, a.x.rank) for axis in a.dims)


def _moves(size: int, shift: int) -> list[tuple[slice, slice]]:
    """Where each piece of one axis goes, and where it comes from."""
    shift %= size
    head = slice(shift, None), slice(size - shift)
    return [head, (slice(shift), slice(size - shift, None))] if shift else [head]


_ROLLED = BASIC | {DType.UINT32}


@mover(
    "aclnnRoll",
    "aclnn_roll.h",
    Input(
        "x",
        {
            "*": _ROLLED - {DType.INT16},
            "A2": _ROLLED,
            "A3": _ROLLED,
            "950": _ROLLED | {DType.COMPLEX64},
        },
    ),
    Ints("shifts"),
    Ints("dims"),
    Output("out"),
    data=("x", "out"),
    rules=[same_shape("x", "out"), _check_shifts],
)
def roll(x: Array, shifts: Shape, dims: Shape, *, into: Array) -> Array:
    """Rotates along some dimensions, or as one row if none is named."""
    if not dims:
        return np.roll(x, shifts[0] % x.size)
    totals = [0] * x.ndim
    for axis, shift in zip(dims, shifts, strict=True):
        totals[axis] += shift
    for pieces in itertools.product(*map(_moves, x.shape, totals)):
        target, source = zip(*pieces, strict=True)
        into[target] = x[source]
    return into


def _check_groups(a: Arguments) -> None:
    channels = a.self.shape[1]
    if a.groups <= 0 or channels % a.groups:
        raise invalid(f"groups is {a.groups}; it must divide the {channels} channels of self")


@mover(
    "aclnnChannelShuffle",
    "aclnn_channel_shuffle.h",
    Input("self", NUMBERS, ranks=range(3, 8)),
    Value("groups"),
    Output("out", shape="self"),
    rules=[_check_groups],
    products=SINCE_910,
)
def channel_shuffle(self: Array, groups: int, *, into: Array) -> Array:
    """Interleaves equal groups of channels."""
    grouped = self.reshape(resized(self.shape, 1, groups, -1)).swapaxes(1, 2)
    into.reshape(grouped.shape)[...] = grouped
    return into
