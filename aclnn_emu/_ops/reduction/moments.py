"""Variances and standard deviations."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.reduction.axes import (
    OVER_DIM,
    Reduction,
    count_along,
    exactly_reduced,
    sum_along,
)

_BF16_ONLY_ON_950 = {"950": kit.FLOATS, "*": kit.FLOATS - {DType.BF16}}


def _variance_and_mean(
    self: Array, correction: int, plan: Reduction, fills: bool, promoted: DType, chip: kit.Chip
) -> tuple[Any, Any]:
    if not self.size:
        return np.nan, np.nan
    count = count_along(self, plan.axes)
    mean = sum_along(self, plan.axes) / count
    if not chip.has_register_kernels:  # aclnn_var.cpp hands the mean from one kernel to another
        mean = kit.rounded(mean, promoted)
    if count <= correction and fills:  # whatever the data
        return np.nan if count == 1 else np.inf, plan.shaped(mean)
    squares = np.square(self - mean)
    if count > correction:
        variance = sum_along(squares, plan.axes) / float(count - correction)
    else:  # reduce_var_twopass.h scales each term, so a value that equals the mean gives NaN
        variance = sum_along(squares * np.inf, plan.axes)
    return plan.shaped(variance), plan.shaped(mean)


def _deviation_and_mean(
    self: Array, correction: int, plan: Reduction, fills: bool, promoted: DType, chip: kit.Chip
) -> tuple[Any, Any]:
    variance, mean = _variance_and_mean(self, correction, plan, fills, promoted, chip)
    return np.sqrt(variance), mean


# Whether phase 1 settles the result of a correction that leaves nothing to divide by.
_FILLS_BEFORE_950 = kit.provide("fills", lambda chip: not chip.has_register_kernels)


def _exact_if_axes_are_named(
    self: TensorInfo,
    dim: Shape | None,
    correction: int,
    fills: bool,
    plan: Reduction,
    out: TensorInfo,
    meanOut: TensorInfo | None,
) -> None:
    """Otherwise only the last copy checks, and an output that is just filled has none."""
    for each in (out, meanOut) if dim else ():
        kit.require_shape(each, plan.shape)
    if self.size and not dim:
        kit.require_result_shape(None if fills and self.size <= correction else out, plan.shape)
        kit.require_result_shape(meanOut, plan.shape)


def _same_dtypes_before_950(
    self: TensorInfo, out: TensorInfo, meanOut: TensorInfo, chip: kit.Chip
) -> None:
    if not chip.has_register_kernels:
        kit.require_same_dtype(self, out, meanOut)


def _parameters(allowed: kit.DTypes, correction: kit.Parameter, out: str) -> list[kit.Parameter]:
    return [
        Input("self", allowed),
        kit.Axes("dim", optional=True),
        correction,
        kit.Bool("keepdim", alias="keep"),
        Output(out, allowed, alias="out", broadcasts=True, casts=True),
        Output("meanOut", allowed, broadcasts=True, casts=True),
    ]


op(
    "aclnnVarCorrection",
    "aclnn_var.h",
    *_parameters(kit.FLOATS, kit.Value("correction"), "out"),
    fixed={"meanOut": None, "fills": True},
    checks=[OVER_DIM, exactly_reduced("out")],
    summary="Variance over some axes, divided by the count less a correction.",
)(_variance_and_mean).variant(
    "aclnnVar",
    kit.Bool("unbiased", alias="correction"),
    products=kit.SINCE_910,
    summary="Variance over some axes, with or without Bessel's correction.",
)

op(
    "aclnnVarMean",
    "aclnn_var_mean.h",
    *_parameters(_BF16_ONLY_ON_950, kit.Value("correction"), "varOut"),
    checks=[OVER_DIM, exactly_reduced("out", "meanOut"), _FILLS_BEFORE_950],
    products=kit.SINCE_910,
    summary="Variance and mean over some axes.",
)(_variance_and_mean)

op(
    "aclnnStd",
    "aclnn_std.h",
    *_parameters(kit.FLOATS, kit.Value("correction", const=True), "out"),
    fixed={"meanOut": None, "fills": True},
    checks=[OVER_DIM, _exact_if_axes_are_named],
    summary="Standard deviation over some axes.",
)(_deviation_and_mean)

op(
    "aclnnStdMeanCorrection",
    "aclnn_std_mean_correction.h",
    *_parameters(kit.FLOATS, kit.Value("correction"), "stdOut"),
    checks=[_same_dtypes_before_950, OVER_DIM, _FILLS_BEFORE_950, _exact_if_axes_are_named],
    products=kit.SINCE_910,
    summary="Standard deviation and mean over some axes.",
)(_deviation_and_mean)
