"""Histograms."""

import math
from typing import Any

import numpy as np

from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._ops.old_kit import (
    BOOL,
    INTEGERS,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    DType,
    Indices,
    Input,
    Launch,
    NothingToDo,
    Output,
    ScalarInput,
    Value,
    castable,
    checked,
    dtypes,
    invalid,
    op,
    plain_format,
    refused,
    rounded,
    same_format,
    same_shape,
)
from aclnn_emu._ops.reduction.conditions import as_float, require_fit

_MOST_BINS = 2**31 - 1
_BINNED = INTEGERS | dtypes("FLOAT FLOAT16")


def _count_bins(a: Arguments) -> None:
    if not a.self.size:
        if a.minlength <= 0:
            raise NothingToDo
        a.bins = a.out.size
        return
    a.bins = max(a.out.shape[0] if a.out.rank else 1, a.minlength)
    if a.bins > _MOST_BINS:
        raise invalid(f"out and minlength ask for {a.bins} bins; at most {_MOST_BINS} are allowed")
    require_fit(a, "out", (a.bins,), refused)


@op(
    "aclnnBincount",
    "aclnn_bincount.h",
    Indices("self", INTEGERS, ranks=[1]),
    Input("weights", (REALS | BOOL) - {DType.BF16}, optional=True),
    Value("minlength"),
    Output("out", dtypes("FLOAT DOUBLE INT32 INT64")),
    rules=[
        plain_format("self", "out"),
        same_format("self", "weights"),
        same_shape("self", "weights"),
        _count_bins,
    ],
)
def bincount(self: Array, weights: Array | None, minlength: int, *, bins: int) -> Array:
    """How often each non-negative integer occurs, or the sum of its weights."""
    return np.bincount(checked("self", self, bins), weights, bins)


def _check_range(a: Arguments) -> None:
    low, high = as_float(a.min), as_float(a.max)
    if not (low == high or (math.isfinite(low) and math.isfinite(high))):
        raise invalid(f"min is {low} and max is {high}; they must be finite, or equal")
    if a.self.dtype in INTEGERS and low != high:
        low, high = int(low), int(high)
    if low > high:
        raise invalid(f"min is {low}; it cannot exceed max, {high}")
    if a.bins <= 0:
        raise invalid(f"bins is {a.bins}; it must be positive")
    a.range_from_data = low == high or high - low < 1e-6


def _bin_numbers(values: Array, low: Any, high: Any, bins: int) -> Array:
    """In the kernel's order of operations, which decides the values on an edge."""
    if values.dtype.kind == "f":
        scaled = (values - low) * np.float32(bins) / (high - low)
        if np.isfinite(scaled).all():
            return np.asarray(scaled, np.int64)
    elif (high - low) * bins < 2**63 and low >= -(2**63):
        return np.asarray((values.astype(np.int64) - low) * bins // (high - low))
    fractions = (values.astype(np.float64) - float(low)) / (float(high) - float(low))
    return np.asarray(np.nan_to_num(fractions) * bins, np.int64)


@op(
    "aclnnHistc",
    "aclnn_histc.h",
    Input("self", _BINNED),
    Value("bins"),
    ScalarInput("min", NUMBERS | WIDE_UNSIGNED),
    ScalarInput("max", NUMBERS | WIDE_UNSIGNED),
    Output("out", _BINNED, shape=lambda a: (a.bins,)),
    rules=[_check_range, castable("out", "self")],
)
def histc(
    self: Array,
    bins: int,
    low: Any,
    high: Any,
    *,
    range_from_data: bool,
    promoted: DType,
    launch: Launch,
) -> Array | int:
    """Counts in equal bins from min to max, or over the data's range if those are equal."""
    if not self.size:
        return 0
    limits = [self.min(), self.max()] if range_from_data else rounded([low, high], promoted)
    if not np.isfinite(limits).all():
        message = f"the bins would span {limits[0]} to {limits[1]}, which is not finite"
        launch.warn(OPERATOR_UNSPECIFIED, message)
        return 0
    low, high = limits if self.dtype.kind == "f" else map(int, limits)
    if low == high:
        low, high = low - 1, high + 1
    inside = self[(self >= low) & (self <= high)]
    if not inside.size:
        return 0
    return np.bincount(np.minimum(_bin_numbers(inside, low, high, bins), bins - 1), None, bins)
