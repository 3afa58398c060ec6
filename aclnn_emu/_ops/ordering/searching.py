"""Where values belong in a sorted sequence."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.conditions import as_float

_SEARCHED = kit.REALS - {DType.BF16}
_POSITIONS = kit.dtypes("INT32 INT64")


def _insertion_points(sequence: Array, values: Array, right: bool, sorter: Array | None) -> Any:
    length = sequence.shape[-1]
    if not sequence.size:
        return np.zeros(values.shape, np.int64)
    if sorter is not None:
        sequence = np.take_along_axis(sequence, kit.checked("sorter", sorter, length), -1)
    # NumPy's search starts from the last result, which matters if there is disorder or NaN.
    if sequence.ndim == 1 and length > 1 and (sequence[:-1] <= sequence[1:]).all():
        return np.searchsorted(sequence, values, "right" if right else "left")
    # Bisects all rows at once. A NaN on either side moves the search to the right.
    shape, values = values.shape, values.reshape(*sequence.shape[:-1], -1)
    is_past = np.greater if right else np.greater_equal
    low, high = np.zeros(values.shape, np.int64), np.full(values.shape, length)
    for _ in range(length.bit_length()):
        middle = (low + high) // 2
        probes = np.take_along_axis(sequence, np.minimum(middle, length - 1), -1)
        goes_left = is_past(probes, values) | (low == high)
        low, high = np.where(goes_left, low, middle + 1), np.where(goes_left, middle, high)
    return low.reshape(shape)


def _out_follows_flag(outInt32: bool, out: TensorInfo) -> None:
    wanted = DType.INT32 if outInt32 else DType.INT64
    if out.dtype is not wanted:
        flag = str(outInt32).lower()
        raise invalid(f"out has dtype {out.dtype}; with outInt32 {flag} it must be {wanted}")


def _rows_match(sequence: TensorInfo, self: TensorInfo) -> None:
    if sequence.rank > 1 and sequence.shape[:-1] != self.shape[:-1]:
        raise invalid(
            f"sortedSequence is {sequence} and self is {self}; "
            "they must agree in all dimensions but the last"
        )


op(
    "aclnnSearchSorted",
    "aclnn_searchsorted.h",
    Input("sortedSequence", _SEARCHED, ranks=range(1, 9), alias="sequence"),
    Input("self", _SEARCHED),
    kit.Bool("outInt32"),
    kit.Bool("right"),
    kit.Indices("sorter", kit.dtypes("INT64"), optional=True, shape="sequence"),
    Output("out", _POSITIONS, shape="self"),
    checks=[_out_follows_flag, _rows_match],
    products=kit.SINCE_910,
    summary="Where each value would be inserted in a sorted sequence, or in its row of one.",
)(kit.given(_insertion_points, values="self"))


def _needle(sequence: TensorInfo, self: kit.ScalarInfo) -> Array:
    """The vendor reads the scalar as a float, and casts that to the dtype of the sequence."""
    with np.errstate(all="ignore"):
        return kit.rounded([as_float(self)], sequence.dtype)


op(
    "aclnnSearchSorteds",
    "aclnn_searchsorted.h",
    Input("sortedSequence", _SEARCHED, ranks=[1], alias="sequence"),
    kit.ScalarInput("self", kit.NUMBERS | kit.WIDE_UNSIGNED),
    kit.Bool("outInt32", const=True),
    kit.Bool("right", const=True),
    kit.Indices("sorter", kit.dtypes("INT64"), optional=True, shape="sequence"),
    Output("out", _POSITIONS, spare=True),
    checks=[kit.not_empty("out"), _out_follows_flag, kit.provide("values", _needle)],
    max_rank=kit.ANY_RANK,
    products=kit.FROM_910_TO_A3,
    summary="Where a scalar would be inserted in a sorted sequence. It writes one element.",
)(_insertion_points)


def _boundaries_outrank_a_scalar(
    self: TensorInfo, boundaries: TensorInfo, combined: DType
) -> DType:
    own = boundaries.dtype
    return own if not self.rank and self.dtype.category <= own.category else combined


@op(
    "aclnnBucketize",
    "aclnn_bucketize.h",
    Input("self", kit.FLOATS | kit.INTEGERS),
    Input("boundaries", kit.FLOATS | kit.INTEGERS, ranks=[1]),
    kit.Bool("outInt32", const=True),
    kit.Bool("right", const=True),
    Output("out", _POSITIONS, shape="self"),
    checks=[
        kit.only_on("950", "it exists only on the 950, not on {family}", kit.Status.INNER),
        _out_follows_flag,
    ],
    promotion=_boundaries_outrank_a_scalar,
    products="950",
)
def bucketize(
    self: Array, boundaries: Array, right: bool, promoted: DType, launch: kit.Launch
) -> Any:
    """The bucket of each element, given sorted boundaries."""
    buckets = _insertion_points(boundaries, self, right, None)
    if boundaries.size == 2**16 and promoted.bits <= 16 and buckets.any():
        launch.warn_of_product(  # bucketize_v2_common.h
            f"there are exactly 65536 boundaries; for {promoted} the 950 counts them in 16 bits, "
            "and so gives only zeros"
        )
    return buckets
