"""Histograms."""

import math
from typing import Any

import numpy as np

from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.conditions import as_float

_MOST_BINS = 2**31 - 1
_MOST_IN_FLOAT = 2**24
_BINNED = kit.INTEGERS | kit.dtypes("FLOAT FLOAT16")


def _count_bins(self: TensorInfo, minlength: int, out: TensorInfo) -> int:
    if not self.size:
        if minlength <= 0:
            raise kit.NothingToDo
        return out.size
    bins = max(out.shape[0] if out.rank else 0, minlength)
    if bins > _MOST_BINS:
        raise invalid(f"out and minlength ask for {bins} bins; at most {_MOST_BINS} are allowed")
    if not bins:  # bincount_tiling.cpp; before the 950, every value would lack a bin
        raise kit.refused(f"out is {out} and minlength is {minlength}; self needs at least one bin")
    kit.require_result_shape(out, (bins,))
    return bins


@op(
    "aclnnBincount",
    "aclnn_bincount.h",
    kit.Indices("self", kit.INTEGERS, ranks=[1]),
    Input("weights", (kit.REALS | kit.BOOL) - {DType.BF16}, optional=True),
    kit.Value("minlength"),
    Output("out", kit.dtypes("FLOAT DOUBLE INT32 INT64"), any_shape=True),
    checks=[
        kit.plain_format("self", "out"),
        kit.same_format("self", "weights"),
        kit.same_shape("self", "weights"),
        kit.provide("bins", _count_bins),
    ],
    max_rank=kit.ANY_RANK,
)
def bincount(
    self: Array, weights: Array | None, bins: int, chip: kit.Chip, launch: kit.Launch
) -> Array:
    """How often each non-negative integer occurs, or the sum of its weights."""
    counts = np.bincount(kit.checked("self", self, bins), weights, bins)
    if chip.has_register_kernels and weights is None and counts.max(initial=0) > _MOST_IN_FLOAT:
        launch.warn_of_product(  # aclnn_bincount.cpp
            f"{counts.max()} elements of self are {counts.argmax()}, but the 950 counts in FLOAT, "
            f"which is exact only up to {_MOST_IN_FLOAT}"
        )
    return counts


def _as_int32(limit: kit.ScalarInfo) -> int:
    """It wraps round, as in the check of the vendor's aclnn_histc.cpp."""
    return int(kit.scalar_as(limit, np.dtype(np.int32)))


def _check_range(
    self: TensorInfo, bins: int, low: kit.ScalarInfo, high: kit.ScalarInfo, chip: kit.Chip
) -> bool:
    """Returns whether the data give the range."""
    start, end = as_float(low), as_float(high)
    if not (start == end or (math.isfinite(start) and math.isfinite(end))):
        raise invalid(f"min is {start} and max is {end}; they must be finite, or equal")
    if {self.dtype, low.dtype, high.dtype} <= kit.INTEGERS | kit.WIDE_UNSIGNED:
        start, end = kit.number(low), kit.number(high)
        if _as_int32(low) > _as_int32(high):
            raise invalid(f"min is {start} and max is {end}; a card needs them in order as INT32")
    else:
        if self.dtype in kit.INTEGERS:
            start, end = np.trunc([kit.number(low).real, kit.number(high).real])
        if start > end:
            raise invalid(f"min is {start}; it cannot exceed max, {end}")
    if bins <= 0:
        raise invalid(f"bins is {bins}; it must be positive")
    if chip.has_ported_kernels:
        return False  # the vendor's aclnn_histc.cpp gives the 310P's kernel the limits as they are
    return start == end or abs(end - start) < 1e-6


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
    kit.Value("bins"),
    kit.ScalarInput("min", kit.NUMBERS | kit.WIDE_UNSIGNED, alias="low"),
    kit.ScalarInput("max", kit.NUMBERS | kit.WIDE_UNSIGNED, alias="high"),
    Output("out", _BINNED, shape=lambda bins: (bins,)),
    checks=[kit.provide("range_from_data", _check_range), kit.castable("out", "self")],
)
def histc(
    self: Array,
    bins: int,
    low: Any,
    high: Any,
    range_from_data: bool,
    promoted: DType,
    launch: kit.Launch,
) -> Array:
    """Counts in equal bins from min to max, or over the data's range if those are equal."""
    if not self.size:
        return np.zeros(bins)
    limits = [self.min(), self.max()] if range_from_data else kit.rounded([low, high], promoted)
    if not np.isfinite(limits).all():
        message = f"the bins would span {limits[0]} to {limits[1]}, which is not finite"
        launch.warn(OPERATOR_UNSPECIFIED, message)
        return np.zeros(bins)
    low, high = limits if self.dtype.kind == "f" else map(int, limits)
    if low == high:
        low, high = low - 1, high + 1
    inside = self[(self >= low) & (self <= high)]
    if not inside.size:
        return np.zeros(bins)
    return np.bincount(np.minimum(_bin_numbers(inside, low, high, bins), bins - 1), None, bins)
