"""Diagonals and triangles of matrices."""

import math
from typing import Any

import numpy as np

from aclnn_emu._base.products import BEFORE_950, SINCE_910, SINCE_A2_AND_310P
from aclnn_emu._nn.conversion import numpy_type
from aclnn_emu._ops.old_kit import (
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Bool,
    Category,
    DType,
    InOut,
    Input,
    Launch,
    NothingToDo,
    Output,
    ScalarInput,
    Shape,
    Value,
    done_if_empty,
    dtypes,
    invalid,
    number,
    op,
    plain_format,
    refused,
    same_format,
)
from aclnn_emu._ops.shape.moving import PLAIN, more_on_950, mover, read_part, require_room

_TRIANGULAR = more_on_950(PLAIN | WIDE_UNSIGNED, dtypes("COMPLEX32 COMPLEX64"))
_DIAGONAL = PLAIN | {DType.COMPLEX64}


def _check_matrices(a: Arguments) -> None:
    if a.self.size and a.self.rank < 2:
        raise invalid(f"{a.name_of('self')} is {a.self}; it needs at least two dimensions")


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
    Value("diagonal"),
    Output("out", shape="self"),
    rules=[same_format("self", "out")],
    elementwise=True,
    products=SINCE_910,
)
def tril(self: Array, diagonal: int, *, into: Array) -> Array:
    """Zeroes what is above a diagonal."""
    return _without(self, ~_up_to(self, diagonal), into)


@mover(
    "aclnnTriu",
    "aclnn_triu.h",
    Input("self", _TRIANGULAR),
    Value("diagonal"),
    Output("out", shape="self"),
    rules=[plain_format("self"), same_format("self", "out"), _check_matrices],
    elementwise=True,
)
def triu(self: Array, diagonal: int, *, into: Array) -> Array:
    """Zeroes what is below a diagonal."""
    return _without(self, _up_to(self, diagonal - 1), into)


tril.in_place(const=True)
triu.in_place()


def _square(a: Arguments) -> Shape:
    return (a.self.size + abs(a.diagonal),) * 2


def _check_diag(a: Arguments) -> None:
    self, diagonal = a.self, a.diagonal
    is_just_outside = self.rank == 2 and diagonal in (-self.shape[0], self.shape[1])
    if is_just_outside or not (self.size or diagonal):
        raise NothingToDo
    if not self.size:
        if self.dtype is DType.COMPLEX64:
            raise invalid(f"self is {self}; for COMPLEX64 it cannot be empty")
    elif self.rank == 2:
        length = min(self.shape[0] + min(diagonal, 0), self.shape[1] - max(diagonal, 0))
        require_room("out", a.out, (max(length, 0),))
    else:
        require_room("out", a.out, _square(a))


@op(
    "aclnnDiagFlat",
    "aclnn_diag_flat.h",
    Input("self", _DIAGONAL),
    Value("diagonal"),
    Output("out", _DIAGONAL),
    rules=[done_if_empty("self"), lambda a: require_room("out", a.out, _square(a), refused)],
    widens=False,
    products=BEFORE_950,
)
def diag_flat(self: Array, diagonal: int) -> Array:
    """A square matrix with all the elements on one diagonal."""
    return np.diagflat(self, diagonal)


@mover(
    "aclnnDiag",
    "aclnn_diag.h",
    Input("self", _DIAGONAL, ranks=range(3)),
    Value("diagonal"),
    Output("out"),
    rules=[_check_diag],
)
def diag(self: Array, diagonal: int, *, launch: Launch) -> Array:
    """A diagonal of a matrix, or a square matrix from a diagonal."""
    if not self.size:
        return np.zeros((), self.dtype)
    if self.ndim == 2:
        return read_part(launch, "self", self, self.diagonal(diagonal))
    return np.diagflat(self, diagonal)


def _overflows(value: float, dtype: DType) -> bool:
    if dtype in (DType.BOOL, DType.BF16):
        return False
    if dtype.category is Category.FLOATING:
        return math.isfinite(value) and abs(value) > float(np.finfo(numpy_type(dtype)).max)
    limits = np.iinfo(numpy_type(dtype))
    wraps = dtype is DType.UINT8 and isinstance(value, int)
    return not (-limits.max if wraps else limits.min) <= value <= limits.max


def _check_fill(a: Arguments) -> None:
    self = a.selfRef
    if self.rank > 2 and len(set(self.shape)) > 1:
        raise invalid(f"selfRef is {self}; beyond two dimensions, all sizes must be equal")
    if a.fillValue.dtype.category is Category.COMPLEX:
        raise invalid(f"fillValue has dtype {a.fillValue.dtype}; it must be real")
    if _overflows(number(a.fillValue), self.dtype):
        raise invalid(f"fillValue is {number(a.fillValue)}, which {self.dtype} cannot hold")


@mover(
    "aclnnInplaceFillDiagonal",
    "aclnn_fill_diagonal.h",
    InOut("selfRef", PLAIN, ranks=range(2, 9)),
    ScalarInput("fillValue"),
    Bool("wrap"),
    data=("selfRef",),
    scalars=("fillValue",),
    rules=[_check_fill],
    products=SINCE_A2_AND_310P,
)
def fill_diagonal(self: Array, value: Any, wrap: bool, *, into: Array, launch: Launch) -> Array:
    """Fills the main diagonal; with wrap, it starts again down a tall matrix."""
    rows, columns = self.shape[:2]
    steps = np.arange(rows if wrap else min(rows, columns))
    steps = steps[steps % (columns + 1) < columns]  # a row is skipped between the rounds
    across = steps % (columns + 1)
    into[(steps, *[across] * (self.ndim - 1))] = value
    starts = steps * into.strides[0] + across * sum(into.strides[1:])
    launch.narrow("selfRef", starts, itemsize=into.itemsize)
    return into
