"""Operators that put all the elements of a tensor in another order."""

import itertools

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid
from aclnn_emu._ops.moving import BASIC, FLOAT8, more_on_950, mover, require_room, resized
from aclnn_emu._ops.results import copy_can_scatter


def _check_permutation(self: TensorInfo, out: TensorInfo, dims: Shape, chip: kit.Chip) -> None:
    if len(dims) != self.rank:
        raise invalid(f"dims has {len(dims)} values; self {self} needs {self.rank}")
    if self.size:
        require_room(out, tuple(self.shape[axis] for axis in dims))
    elif out.size:
        raise kit.refused(f"out is {out}; it must be empty, as self is")
    is_on_cpu = self.dtype in kit.COMPLEX or self.dtype is DType.DOUBLE
    if chip.has_register_kernels and not (self.rank or is_on_cpu):  # transpose_tiling_arch35.cpp
        raise kit.refused(f"self is {self}; the 950 requires at least one dimension")


@mover(
    "aclnnPermute",
    "aclnn_permute.h",
    Input("self", kit.NUMBERS | kit.WIDE_UNSIGNED | FLOAT8),
    kit.Axes("dims"),
    Output("out"),
    checks=[
        kit.same_rank("self", "out"),
        _check_permutation,
        kit.keeps_format("self", "out"),
        copy_can_scatter,
    ],
    products=kit.SINCE_910,
    copies="self",
)
def permute(self: Array, dims: Shape) -> Array:
    """Reorders the dimensions."""
    return self.transpose(dims or None)


@mover(
    "aclnnFlip",
    "aclnn_flip.h",
    Input("self", more_on_950(kit.NUMBERS, kit.WIDE_UNSIGNED)),
    kit.Axes("dims"),
    Output("out", shape="self"),
    products=kit.SINCE_A2,
    copies="self",
)
def flip(self: Array, dims: Shape) -> Array:
    """Reverses some dimensions."""
    return np.flip(self, dims)


def _rolled_axes(x: TensorInfo, shifts: Shape, dims: Shape) -> Shape:
    if len(shifts) != max(len(dims), 1):
        raise invalid(f"shifts has {len(shifts)} values; it needs {max(len(dims), 1)}")
    kit.stop_if_empty(x)
    if dims and not x.rank:
        raise invalid(f"dims is {list(dims)}; it must be empty, since x has no dimensions")
    return tuple(kit.normal_axis("a value of dims", axis, x.rank) for axis in dims)


def _has_roll_kernel(x: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels and x.rank and x.dtype is DType.INT16:  # roll_def.cpp
        raise kit.refused("x has dtype INT16, for which the 950 has no kernel")


def _moves(size: int, shift: int) -> list[tuple[slice, slice]]:
    """Where each piece of one axis goes, and where it comes from."""
    shift %= size
    head = slice(shift, None), slice(size - shift)
    return [head, (slice(shift), slice(size - shift, None))] if shift else [head]


_ON_A2 = BASIC | {DType.UINT32}
_ROLLED = {"A2": _ON_A2, "A3": _ON_A2, "950": _ON_A2 | {DType.COMPLEX64}}


@mover(
    "aclnnRoll",
    "aclnn_roll.h",
    Input("x", _ROLLED | {"*": _ON_A2 - {DType.INT16}}),
    kit.Ints("shifts"),
    kit.Ints("dims"),
    Output("out"),
    data=("x", "out"),
    checks=[
        kit.same_shape("x", "out"),
        kit.provide("dims", _rolled_axes),
        _has_roll_kernel,
        kit.keeps_format("x", "out"),
    ],
    copies="x",
)
def roll(x: Array, shifts: Shape, dims: Shape, into: Array) -> Array:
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


def _check_groups(self: TensorInfo, groups: int) -> None:
    channels = self.shape[1]
    if groups <= 0 or channels % groups:
        raise invalid(f"groups is {groups}; it must divide the {channels} channels of self")


@mover(
    "aclnnChannelShuffle",
    "aclnn_channel_shuffle.h",
    Input("self", kit.NUMBERS, ranks=range(3, 8)),
    kit.Value("groups"),
    Output("out", shape="self"),
    checks=[_check_groups],
    products=kit.SINCE_910,
    copies="self",
)
def channel_shuffle(self: Array, groups: int, into: Array) -> Array:
    """Interleaves equal groups of channels."""
    grouped = self.reshape(resized(self.shape, 1, groups, -1)).swapaxes(1, 2)
    into.reshape(grouped.shape)[...] = grouped
    return into
