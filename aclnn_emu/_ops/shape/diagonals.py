"""Diagonals and triangles of matrices."""

import math
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import PLAIN, more_on_950, mover, read_part, require_room, through_float
from aclnn_emu._ops.results import copy_can_scatter

_TRIANGULAR = more_on_950(PLAIN | kit.WIDE_UNSIGNED, kit.dtypes("COMPLEX32 COMPLEX64"))
_DIAGONAL = PLAIN | {DType.COMPLEX64}


def _check_matrices(self: TensorInfo) -> None:
    if self.rank < 2 and (self.size or 0 not in self.storage_shape):  # aclnn_triu.cpp
        raise invalid(f"{self.name} is {self}; it needs at least two dimensions")


def _up_to(self: Array, diagonal: int) -> Array:
    """True on a diagonal and below it."""
    rows, columns = self.shape[-2:]
    return np.tri(rows, columns, max(-rows, min(diagonal, columns)), bool)


def _without(self: Array, mask: Array, into: Array) -> Array:
    into[...] = self
    np.copyto(into, np.zeros((), into.dtype), where=mask)
    return into


@mover(
    "aclnnTril",
    "aclnn_tril.h",
    Input("self", _TRIANGULAR, ranks=range(2, 9)),
    kit.Value("diagonal"),
    Output("out", shape="self"),
    checks=[kit.same_format("self", "out"), copy_can_scatter],
    may_alias=True,
    products=kit.SINCE_910,
    masks="self",
)
def tril(self: Array, diagonal: int, into: Array) -> Array:
    """Zeroes what is above a diagonal."""
    return _without(self, ~_up_to(self, diagonal), into)


@mover(
    "aclnnTriu",
    "aclnn_triu.h",
    Input("self", _TRIANGULAR),
    kit.Value("diagonal"),
    Output("out", shape="self"),
    checks=[
        kit.plain_format("self"),
        kit.same_format("self", "out"),
        _check_matrices,
        copy_can_scatter,
    ],
    may_alias=True,
    masks="self",
)
def triu(self: Array, diagonal: int, into: Array) -> Array:
    """Zeroes what is below a diagonal."""
    return _without(self, _up_to(self, diagonal - 1), into)


tril.in_place(const=True, copies="self")
triu.in_place(copies="self")


def _square(self: TensorInfo, diagonal: int, planning: kit.Planning) -> Shape:
    """Older cores copy a whole block of the input: diag_flat_nd_to_2d_with_few.h."""
    if not planning.chip.has_split_cores and diagonal > 1 and self.size * self.dtype.itemsize < 32:
        planning.warn_of_product(
            f"self is {self}, under 32 bytes, and diagonal is {diagonal}; {planning.chip.family} "
            "puts what lies beyond self into the last rows of out"
        )
    return (self.size + abs(diagonal),) * 2


def _check_square(self: TensorInfo, out: TensorInfo, diagonal: int, planning: kit.Planning) -> None:
    kit.stop_if_empty(self)
    kit.require_result_shape(out, _square(self, diagonal, planning))


def _check_diag(self: TensorInfo, out: TensorInfo, diagonal: int, planning: kit.Planning) -> None:
    chip = planning.chip
    is_just_outside = self.rank == 2 and diagonal in (-self.shape[0], self.shape[1])
    if is_just_outside or not (self.size or diagonal):
        raise kit.NothingToDo
    if not self.size:
        if self.dtype is DType.COMPLEX64:
            raise invalid(f"self is {self}; for COMPLEX64 it cannot be empty")
    elif self.rank == 2:
        lowest, highest = -self.shape[0], self.shape[1]
        if not (chip.has_register_kernels or lowest <= diagonal <= highest):  # diag_v2_tiling.cpp
            allowed = f"for self {self}, {chip.family} allows {lowest} to {highest}"
            raise kit.refused(f"diagonal is {diagonal}; {allowed}")
        length = min(self.shape[0] + min(diagonal, 0), self.shape[1] - max(diagonal, 0))
        require_room(out, (max(length, 0),))
    else:
        require_room(out, _square(self, diagonal, planning))


@op(
    "aclnnDiagFlat",
    "aclnn_diag_flat.h",
    Input("self", _DIAGONAL),
    kit.Value("diagonal"),
    Output("out", _DIAGONAL),
    checks=[_check_square],
    if_null=kit.Status.INNER_NULLPTR,
    widens=False,
    products=kit.BEFORE_950,
    copies="self",
)
def diag_flat(self: Array, diagonal: int) -> Array:
    """A square matrix with all the elements on one diagonal."""
    return np.diagflat(self, diagonal)


@mover(
    "aclnnDiag",
    "aclnn_diag.h",
    Input("self", _DIAGONAL, ranks=range(3)),
    kit.Value("diagonal"),
    Output("out", broadcasts=True),  # any shape will do for the zeros of an empty self
    checks=[_check_diag],
    masks="self",
)
def diag(self: Array, diagonal: int, launch: kit.Launch) -> Array:
    """A diagonal of a matrix, or a square matrix from a diagonal."""
    if not self.size:
        return np.zeros((), self.dtype)
    if self.ndim == 2:
        return read_part(launch, "self", self, self.diagonal(diagonal))
    return np.diagflat(self, diagonal)


def _overflows(value: float, dtype: DType) -> bool:
    if dtype in (DType.BOOL, DType.BF16):
        return False
    if dtype.category is kit.Category.FLOATING:
        return math.isfinite(value) and abs(value) > float(np.finfo(kit.numpy_type(dtype)).max)
    limits = np.iinfo(kit.numpy_type(dtype))
    wraps = dtype is DType.UINT8 and isinstance(value, int)
    return not (-limits.max if wraps else limits.min) <= value <= limits.max


def _check_fill(self: TensorInfo, value: kit.ScalarInfo) -> None:
    if self.rank > 2 and len(set(self.shape)) > 1:
        raise invalid(f"selfRef is {self}; beyond two dimensions, all sizes must be equal")
    if value.dtype.category is kit.Category.COMPLEX:
        raise invalid(f"fillValue has dtype {value.dtype}; it must be real")
    if _overflows(kit.number(value), self.dtype):
        raise invalid(f"fillValue is {kit.number(value)}, which {self.dtype} cannot hold")


@mover(
    "aclnnInplaceFillDiagonal",
    "aclnn_fill_diagonal.h",
    kit.InOut("selfRef", PLAIN, alias="self", ranks=range(2, 9)),
    kit.ScalarInput("fillValue", alias="value"),
    kit.Bool("wrap"),
    data=("self",),
    scalars=("value",),
    # The vendor's fill_diagonal.cpp hands the value on as a float.
    checks=[_check_fill, kit.provide("value", lambda value: through_float(value))],
    products=kit.SINCE_A2_AND_310P,
)
def fill_diagonal(self: Array, value: Any, wrap: bool, into: Array, launch: kit.Launch) -> Array:
    """Fills the main diagonal; with wrap, it starts again down a tall matrix."""
    rows, columns = self.shape[:2]
    steps = np.arange(rows if wrap else min(rows, columns))
    steps = steps[steps % (columns + 1) < columns]  # a row is skipped between the rounds
    across = steps % (columns + 1)
    into[(steps, *[across] * (self.ndim - 1))] = value
    starts = steps * into.strides[0] + across * sum(into.strides[1:])
    launch.narrow("selfRef", starts, itemsize=into.itemsize)
    return into
