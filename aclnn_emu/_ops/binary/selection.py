"""Operators whose every result is one of their operands: clamps, extremes and where."""

import numpy as np

from aclnn_emu._base.products import SINCE_910, USUAL_PRODUCTS
from aclnn_emu._ops.binary.operands import (
    EVERY_NUMBER,
    elementwise,
    promoted_in,
    require_uncast,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import rank_zero_as_scalar
from aclnn_emu._ops.old_kit import (
    BOOL,
    INTEGERS,
    REALS,
    Arguments,
    Array,
    DType,
    Input,
    Output,
    ScalarInput,
    broadcast_of,
    castable,
    done_if_empty,
    dtypes,
    missing,
    require_shape,
    same_shape,
)


def _has_a_bound(a: Arguments) -> None:
    if a.low is None and a.high is None:
        raise missing("clipValueMax, as well as clipValueMin,")


def _in_out_dtype_before_950(a: Arguments, documented: DType) -> DType:
    return documented if a.chip.has_register_kernels else DType(a.out.dtype)


# Rounding keeps order, so a bound that stays in float gives what a rounded one would.
_BY_SCALARS = [
    same_shape("self", "out"),
    done_if_empty("self"),
    castable("self", "out"),
    promoted_in(REALS),
]


@elementwise(
    "aclnnClamp",
    "aclnn_clamp.h",
    Input("self", REALS),
    ScalarInput("clipValueMin", promotes=True, optional=True, alias="low"),
    ScalarInput("clipValueMax", promotes=True, optional=True, alias="high"),
    Output("out", REALS, casts=True),
    rules=[_has_a_bound, *_BY_SCALARS],
    promotion=_in_out_dtype_before_950,
)
def clamp(
    self: Array, low: Array | None, high: Array | None, *, into: Array | None = None
) -> Array:
    """Limits self to bounds, of which one may be null. The upper one prevails."""
    limited: Array = np.clip(self, low, high, into)
    return limited


elementwise(
    "aclnnClampTensor",
    "aclnn_clamp.h",
    Input("self", REALS),
    Input("clipValueMin", REALS | BOOL, optional=True, alias="low"),
    Input("clipValueMax", REALS | BOOL, optional=True, alias="high"),
    Output("out", REALS, shape=broadcast_of("self", "low", "high"), casts=True),
    rules=[_has_a_bound, done_if_empty("self", "low", "high")],
    summary="aclnnClamp, for bounds that are tensors.",
)(clamp.body)

for name, bound, tensor_bound, function, side, tensor_products in (
    ("aclnnClampMin", "clipValueMin", "clipValueMin", np.maximum, "lower", SINCE_910),
    ("aclnnClampMax", "clipValueMax", "max", np.minimum, "upper", USUAL_PRODUCTS),
):
    by_scalar = elementwise(
        name,
        "aclnn_clamp.h",
        Input("self", REALS),
        scalar(bound),
        Output("out", REALS, casts=True),
        rules=_BY_SCALARS,
        promotion=_in_out_dtype_before_950,
        summary=f"Limits self to a scalar {side} bound.",
    )(function)
    if side == "upper":  # the vendor has no aclnnInplaceClampMin
        by_scalar.in_place(const=True)
    elementwise(
        name + "Tensor",
        "aclnn_clamp.h",
        Input("self", REALS),
        Input(tensor_bound, REALS | BOOL, alias="other"),
        result(REALS),
        rules=[done_if_empty("self", "other")],
        products=tensor_products,
        summary=f"Limits self to a tensor of {side} bounds.",
    )(function).in_place()


def _for_extremes(a: Arguments, dtype: DType) -> DType:
    """The 950 converts integers of one dtype to the output's before it compares them."""
    if (
        a.chip.has_register_kernels
        and a.self.dtype is a.other.dtype
        and {dtype, a.out.dtype} <= INTEGERS
    ):
        return DType(a.out.dtype)
    return rank_zero_as_scalar(a, dtype)


for name, header, function, summary in (
    ("aclnnMaximum", "aclnn_maximum.h", np.maximum, "The greater of two, or NaN if either is."),
    ("aclnnMinimum", "aclnn_minimum.h", np.minimum, "The lesser of two, or NaN if either is."),
):
    elementwise(
        name,
        header,
        Input("self", REALS | BOOL),
        Input("other", REALS | BOOL),
        result(REALS | BOOL),
        promotion=_for_extremes,
        summary=summary,
    )(function)


def _out_fits_choice(a: Arguments) -> None:
    require_shape("out", a.out, broadcast_of("condition", "self", "other")(a))
    if a.promoted is DType.BOOL:
        require_uncast(a, DType.BOOL)


@elementwise(
    "aclnnSWhere",
    "aclnn_s_where.h",
    Input("condition", dtypes("BOOL UINT8"), promotes=False),
    Input("self", EVERY_NUMBER),
    Input("other", EVERY_NUMBER),
    Output("out", EVERY_NUMBER),
    rules=[_out_fits_choice],
    widens=False,
)
def where(condition: Array, self: Array, other: Array) -> Array:
    """self where the condition holds, and other elsewhere."""
    return np.where(condition, self, other)
