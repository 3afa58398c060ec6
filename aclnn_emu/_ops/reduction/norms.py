"""Vector norms over some axes."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import EVERY_PRODUCT, SINCE_910_AND_310B
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axes,
    Bool,
    DataType,
    DType,
    Input,
    Output,
    ScalarInput,
    Shape,
    in_float,
    invalid,
    op,
)
from aclnn_emu._ops.reduction.axes import exactly_reduced, select_axes, sum_along
from aclnn_emu._ops.reduction.conditions import as_float, out_has_dtype

# Before the 950, any other dtype is cast to FLOAT and back.
_NORMED = {"950": FLOATS, "*": NUMBERS}
_REAL_NORMED = {"950": FLOATS, "*": REALS | BOOL}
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


def _read_order(a: Arguments) -> None:
    """Before the 950, the limits of int32 stand for the infinities."""
    order = as_float(a.p)
    a.order = (
        order * np.inf
        if abs(order) == _INFINITE_ORDER and not a.chip.has_register_kernels
        else order
    )


def _only_widens_on_950(a: Arguments) -> None:
    if a.chip.has_register_kernels and a.out.dtype not in (a.self.dtype, DType.FLOAT):
        raise invalid(f"out has dtype {a.out.dtype}; it must be FLOAT or that of self")


_RULES = [select_axes, exactly_reduced("out"), _read_order]


@op(
    "aclnnNorm",
    "aclnn_norm.h",
    Input("self", _NORMED),
    ScalarInput("pScalar", NUMBERS | WIDE_UNSIGNED, alias="p"),
    Axes("dim"),
    Bool("keepdim", alias="keep"),
    Output("out", _NORMED),
    rules=_RULES,
    promotion=in_float,
    products=EVERY_PRODUCT,
)
def norm(self: Array, *_: Any, order: float, axes: Shape) -> Array:
    """The p-norm over some axes, or over all if none is named."""
    return p_norm(self, order, axes)


op(
    "aclnnLinalgVectorNorm",
    "aclnn_linalg_vector_norm.h",
    Input("self", _REAL_NORMED),
    ScalarInput("ord", NUMBERS | WIDE_UNSIGNED, alias="p"),
    Axes("dims", alias="dim"),
    Bool("keepDims", alias="keep"),
    DataType("dtype", const=True),
    Output("out", _REAL_NORMED),
    rules=[out_has_dtype, _only_widens_on_950, *_RULES],
    promotion=in_float,
    products=SINCE_910_AND_310B,
    summary="The p-norm over some axes, in a chosen dtype.",
)(norm.body)
