"""Variances and standard deviations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._base.products import SINCE_910
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Axes,
    Bool,
    Constraint,
    DType,
    DTypes,
    Input,
    Output,
    Parameter,
    Shape,
    Value,
    op,
    refused,
    same_dtype,
)
from aclnn_emu._ops.reduction.axes import count_along, exactly_reduced, select_axes, sum_along
from aclnn_emu._ops.reduction.conditions import require_fit

_BF16_ONLY_ON_950 = {"950": FLOATS, "*": FLOATS - {DType.BF16}}


def _variance_and_mean(
    self: Array, dim: Any, correction: int, keep: bool, *, axes: Shape
) -> tuple[Any, Any]:
    if not self.size:
        return np.nan, np.nan
    count = count_along(self, axes)
    mean = sum_along(self, axes) / count
    if count <= correction:  # the vendor fills these in, whatever the data
        return np.nan if count == 1 else np.inf, mean
    return sum_along(np.square(self - mean), axes) / float(count - correction), mean


def _deviation_and_mean(*arguments: Any, axes: Shape) -> tuple[Any, Any]:
    variance, mean = _variance_and_mean(*arguments, axes=axes)
    return np.sqrt(variance), mean


def _without_mean(body: Callable[..., tuple[Any, Any]]) -> Callable[..., Any]:
    return lambda *arguments, axes: body(*arguments, axes=axes)[0]


def _exact_if_axes_are_named(*outputs: str) -> Constraint:
    def rule(a: Arguments) -> None:
        if a.dim:
            exactly_reduced(*outputs)(a)
        elif a.self.size:
            for name in outputs:
                require_fit(a, name, a.reduced_shape, refused)

    return rule


def _same_dtypes_before_950(a: Arguments) -> None:
    if not a.chip.has_register_kernels:
        same_dtype("self", "stdOut", "meanOut")(a)


def _parameters(allowed: DTypes, correction: Parameter, *outputs: str) -> list[Parameter]:
    return [
        Input("self", allowed),
        Axes("dim", optional=True),
        correction,
        Bool("keepdim", alias="keep"),
        *(Output(name, allowed) for name in outputs),
    ]


op(
    "aclnnVar",
    "aclnn_var.h",
    *_parameters(FLOATS, Bool("unbiased"), "out"),
    rules=[select_axes, exactly_reduced("out")],
    products=SINCE_910,
    summary="Variance over some axes, with or without Bessel's correction.",
)(_without_mean(_variance_and_mean))

op(
    "aclnnVarCorrection",
    "aclnn_var.h",
    *_parameters(FLOATS, Value("correction"), "out"),
    rules=[select_axes, exactly_reduced("out")],
    summary="Variance over some axes, divided by the count less a correction.",
)(_without_mean(_variance_and_mean))

op(
    "aclnnVarMean",
    "aclnn_var_mean.h",
    *_parameters(_BF16_ONLY_ON_950, Value("correction"), "varOut", "meanOut"),
    rules=[select_axes, exactly_reduced("varOut", "meanOut")],
    products=SINCE_910,
    summary="Variance and mean over some axes.",
)(_variance_and_mean)

op(
    "aclnnStd",
    "aclnn_std.h",
    *_parameters(FLOATS, Value("correction", const=True), "out"),
    rules=[select_axes, _exact_if_axes_are_named("out")],
    summary="Standard deviation over some axes.",
)(_without_mean(_deviation_and_mean))

op(
    "aclnnStdMeanCorrection",
    "aclnn_std_mean_correction.h",
    *_parameters(FLOATS, Value("correction"), "stdOut", "meanOut"),
    rules=[_same_dtypes_before_950, select_axes, _exact_if_axes_are_named("stdOut", "meanOut")],
    products=SINCE_910,
    summary="Standard deviation and mean over some axes.",
)(_deviation_and_mean)
