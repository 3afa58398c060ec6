"""Where values belong in a sorted sequence."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import FROM_910_TO_A3, SINCE_910
from aclnn_emu._base.status import Status
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.old_kit import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Bool,
    DType,
    Indices,
    Input,
    Output,
    ScalarInput,
    checked,
    dtypes,
    invalid,
    not_empty,
    op,
    rounded,
)
from aclnn_emu._ops.reduction.conditions import as_float

_SEARCHED = REALS - {DType.BF16}
_POSITIONS = dtypes("INT32 INT64")


def _insertion_points(sequence: Array, values: Array, right: bool, sorter: Array | None) -> Any:
    length = sequence.shape[-1]
    if not sequence.size:
        return 0
    if sorter is not None:
        sequence = np.take_along_axis(sequence, checked("sorter", sorter, length), -1)
    if sequence.ndim == 1 and not np.isnan(sequence[-1]):
        return np.searchsorted(sequence, values, "right" if right else "left")
    # Bisects all rows at once. A NaN on either side moves the search to the right.
    values = values.reshape(*sequence.shape[:-1], -1)
    is_past = np.greater if right else np.greater_equal
    low, high = np.zeros(values.shape, np.int64), np.full(values.shape, length)
    for _ in range(length.bit_length()):
        middle = (low + high) // 2
        probes = np.take_along_axis(sequence, np.minimum(middle, length - 1), -1)
        goes_left = is_past(probes, values) | (low == high)
        low, high = np.where(goes_left, low, middle + 1), np.where(goes_left, middle, high)
    return low


def _out_follows_flag(a: Arguments) -> None:
    wanted = DType.INT32 if a.outInt32 else DType.INT64
    if a.out.dtype is not wanted:
        flag = str(a.outInt32).lower()
        raise invalid(f"out has dtype {a.out.dtype}; with outInt32 {flag} it must be {wanted}")


def _rows_match(a: Arguments) -> None:
    sequence, values = a.sortedSequence, a.self
    if sequence.rank > 1 and sequence.shape[:-1] != values.shape[:-1]:
        raise invalid(
            f"sortedSequence is {sequence} and self is {values}; "
            "they must agree in all dimensions but the last"
        )


@op(
    "aclnnSearchSorted",
    "aclnn_searchsorted.h",
    Input("sortedSequence", _SEARCHED, ranks=range(1, 9)),
    Input("self", _SEARCHED),
    Bool("outInt32"),
    Bool("right"),
    Indices("sorter", dtypes("INT64"), optional=True, shape="sortedSequence"),
    Output("out", _POSITIONS, shape="self"),
    rules=[_out_follows_flag, _rows_match],
    products=SINCE_910,
)
def search_sorted(
    sequence: Array, self: Array, out_int32: bool, right: bool, sorter: Array | None
) -> Any:
    """Where each value would be inserted in a sorted sequence, or in its row of one."""
    return _insertion_points(sequence, self, right, sorter)


def _read_needle(a: Arguments) -> None:
    """The vendor reads the scalar as a float, and casts that to the dtype of the sequence."""
    with np.errstate(all="ignore"):
        a.needle = rounded([as_float(a.self)], a.sortedSequence.dtype)


@op(
    "aclnnSearchSorteds",
    "aclnn_searchsorted.h",
    Input("sortedSequence", _SEARCHED, ranks=[1]),
    ScalarInput("self", NUMBERS | WIDE_UNSIGNED),
    Bool("outInt32", const=True),
    Bool("right", const=True),
    Indices("sorter", dtypes("INT64"), optional=True, shape="sortedSequence"),
    Output("out", _POSITIONS, spare=True),
    rules=[not_empty("out"), _out_follows_flag, _read_needle],
    products=FROM_910_TO_A3,
)
def search_sorted_scalar(
    sequence: Array, self: Any, out_int32: bool, right: bool, sorter: Array | None, *, needle: Array
) -> Any:
    """Where a scalar would be inserted in a sorted sequence. It writes one element."""
    return _insertion_points(sequence, needle, right, sorter)


def _boundaries_outrank_a_scalar(a: Arguments, dtype: DType) -> DType:
    own: DType = a.boundaries.dtype
    return own if not a.self.rank and a.self.dtype.category <= own.category else dtype


@op(
    "aclnnBucketize",
    "aclnn_bucketize.h",
    Input("self", FLOATS | INTEGERS),
    Input("boundaries", FLOATS | INTEGERS, ranks=[1]),
    Bool("outInt32", const=True),
    Bool("right", const=True),
    Output("out", _POSITIONS, shape="self"),
    rules=[
        only_on("950", "it exists only on the 950, not on {family}", Status.INNER),
        _out_follows_flag,
    ],
    promotion=_boundaries_outrank_a_scalar,
    products="950",
)
def bucketize(self: Array, boundaries: Array, out_int32: bool, right: bool) -> Any:
    """The bucket of each element, given sorted boundaries."""
    return _insertion_points(boundaries, self, right, None)
