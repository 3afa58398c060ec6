"""Sorting along one axis."""

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    INTEGERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    Bool,
    DType,
    Input,
    Output,
    dtypes,
    invalid,
    op,
    plain_format,
    same_shape,
)
from aclnn_emu._ops.reduction.conditions import ANY_RANK

_SORTED = FLOATS | INTEGERS
_INT64 = dtypes("INT64")
_LONGEST_AXIS = 2**31 - 1


def _order(values: Array, axis: int, descending: bool) -> Array:
    """Stable in either direction, with NaN as the largest value."""
    if not descending:
        return np.argsort(values, axis, "stable")
    mirrored = np.argsort(np.flip(values, axis), axis, "stable")
    return np.asarray(values.shape[axis] - 1 - np.flip(mirrored, axis))


def _length(a: Arguments) -> int | None:
    return int(a.self.shape[a.dim]) if a.self.rank else None


def _check_length(a: Arguments) -> None:
    if (_length(a) or 0) > _LONGEST_AXIS:
        raise invalid(f"self is {a.self}; dimension {a.dim} may hold at most {_LONGEST_AXIS}")
    if _length(a) == 1 and a.self.dtype is DType.BF16 and not a.chip.has_register_kernels:
        raise invalid(f"self is {a.self}; only the 950 sorts BF16 along a dimension of size 1")


@op(
    "aclnnArgsort",
    "aclnn_argsort.h",
    Input("self", {"950": _SORTED | WIDE_UNSIGNED, "*": _SORTED}),
    Axis("dim"),
    Bool("descending"),
    Output("out", _INT64, shape="self"),
    rules=[_check_length, plain_format("self", "out")],
)
def argsort(self: Array, dim: int, descending: bool) -> Array:
    """The positions that sort along one axis."""
    return _order(self, dim, descending)


def _half_precision_on_910(a: Arguments, dtype: DType) -> DType:
    is_narrowed = not a.chip.sorts_float and dtype is DType.FLOAT and (_length(a) or 0) > 1
    return DType.FLOAT16 if is_narrowed else dtype


def _single_elements_are_not_cast(a: Arguments) -> None:
    if a.self.size and _length(a) == 1 and a.valuesOut.dtype is not a.self.dtype:
        message = f"valuesOut must have dtype {a.self.dtype}, since dimension {a.dim} has size 1"
        raise Failure(Status.PARAM_NULLPTR, message)


@op(
    "aclnnSort",
    "aclnn_sort.h",
    Input("self", {"950": _SORTED | BOOL | WIDE_UNSIGNED, "*": _SORTED | BOOL}),
    Bool("stable"),
    Axis("dim"),
    Bool("descending"),
    Output("valuesOut", {"950": _SORTED | BOOL | WIDE_UNSIGNED, "*": REALS | BOOL}),
    Output("indicesOut", _INT64),
    rules=[same_shape("self", "valuesOut", "indicesOut"), _single_elements_are_not_cast],
    promotion=_half_precision_on_910,
    max_rank=ANY_RANK,
)
def sort(self: Array, stable: bool, dim: int, descending: bool) -> tuple[Array, Array]:
    """Sorts along one axis, always stably. The 910 rounds FLOAT to FLOAT16 first."""
    indices = _order(self, dim, descending)
    return np.take_along_axis(self, indices, dim), indices
