"""Vector norms over some axes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.axes import (
    OVER_DIM,
    Reduction,
    count_along,
    exactly_reduced,
    sum_along,
)
from aclnn_emu._ops.reduction.conditions import as_float, out_has_dtype

# Before the 950, any other dtype is cast to FLOAT and back.
_NORMED = {"950": kit.FLOATS, "*": kit.NUMBERS | kit.WIDE_UNSIGNED}
_REAL_NORMED = {"950": kit.FLOATS, "*": kit.REALS | kit.BOOL | kit.WIDE_UNSIGNED}
_INFINITE_ORDER = 2.0**31


def p_norm(values: Array, order: float, axes: Shape) -> Array:
    """Keeps the axes. With nothing to reduce it is zero, whatever the order."""
    if not values.size:
        return sum_along(values, axes)
    if order == 0:
        return sum_along(np.asarray(values != 0, values.dtype), axes)
    if order == 1:
        return sum_along(np.abs(values), axes)
    if order == 2:
        return np.sqrt(sum_along(np.square(values), axes))
    if np.isinf(order):
        extreme = np.maximum if order > 0 else np.minimum
        return np.asarray(extreme.reduce(np.abs(values), axes, keepdims=True))
    return sum_along(np.abs(values) ** order, axes) ** (1 / order)


def _order(p: kit.ScalarInfo, chip: kit.Chip) -> float:
    """Before the 950, the limits of int32 stand for the infinities."""
    order = as_float(p)
    is_infinite = abs(order) == _INFINITE_ORDER and not chip.has_register_kernels
    return order * np.inf if is_infinite else order


def _only_widens_on_950(
    self: TensorInfo, out: TensorInfo, chip: kit.Chip, error: Callable[[str], kit.Failure]
) -> None:
    if chip.has_register_kernels and out.dtype not in (self.dtype, DType.FLOAT):
        raise error(f"out has dtype {out.dtype}; it must be FLOAT or that of self")


def _has_kernel(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if self.size:
        _only_widens_on_950(self, out, chip, kit.refused)
    elif out.dtype in kit.COMPLEX:  # aclnn_norm.cpp cannot make the zero to fill it with
        raise kit.refused(f"self is empty, so out cannot have the complex dtype {out.dtype}")


def _dtypes_combine(self: TensorInfo, out: TensorInfo) -> None:
    if kit.promote(self.dtype, out.dtype) is DType.UNDEFINED:
        raise invalid(f"the {self.dtype} of self and the {out.dtype} of out do not combine")


_CHECKS = [OVER_DIM, exactly_reduced("out"), kit.provide("order", _order)]


@op(
    "aclnnNorm",
    "aclnn_norm.h",
    Input("self", _NORMED),
    kit.ScalarInput("pScalar", kit.NUMBERS | kit.WIDE_UNSIGNED, alias="p"),
    kit.Axes("dim"),
    kit.Bool("keepdim", alias="keep"),
    Output("out", _NORMED),
    checks=[_dtypes_combine, *_CHECKS, _has_kernel],
    promotion=kit.in_float,
    products=kit.EVERY_PRODUCT,
)
def norm(self: Array, order: float, plan: Reduction, chip: kit.Chip) -> Array:
    """The p-norm over some axes, or over all if none is named."""
    if order and chip.has_register_kernels and count_along(self, plan.axes) == 1:
        order = 1  # so no power overflows: lp_norm_v2_tiling_arch35.cpp
    return plan.shaped(p_norm(self, order, plan.axes))


op(
    "aclnnLinalgVectorNorm",
    "aclnn_linalg_vector_norm.h",
    Input("self", _REAL_NORMED),
    kit.ScalarInput("ord", kit.NUMBERS | kit.WIDE_UNSIGNED, alias="p"),
    kit.Axes("dims", alias="dim"),
    kit.Bool("keepDims", alias="keep"),
    kit.DataType("dtype", const=True),
    Output("out", _REAL_NORMED),
    checks=[out_has_dtype, partial(_only_widens_on_950, error=invalid), _dtypes_combine, *_CHECKS],
    promotion=kit.in_float,
    products=kit.SINCE_910_AND_310B,
    summary="The p-norm over some axes, in a chosen dtype.",
)(norm.body)
