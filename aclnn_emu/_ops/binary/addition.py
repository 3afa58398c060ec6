"""Sums and differences of two operands, one of them scaled by alpha."""

from collections.abc import Collection

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_910_AND_310B, USUAL_PRODUCTS
from aclnn_emu._ops.binary.operands import elementwise, result, scalar
from aclnn_emu._ops.binary.promotions import (
    NARROW,
    Variant,
    arithmetic,
    before_950,
    by_category,
    converted,
    everywhere,
    is_complex,
    is_floating,
    rounds,
    survives,
)
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    NUMBERS,
    Arguments,
    Array,
    Category,
    Constraint,
    DType,
    Input,
    Promotion,
    ScalarInput,
    castable,
    dtypes,
    number,
)


def _alpha(rounded_before_950: Collection[DType] = ()) -> Constraint:
    """The body gets None for 1. Alpha keeps float precision where a fused kernel takes it."""

    def rule(a: Arguments) -> None:
        if not (a.promoted is DType.BOOL and a.alpha.dtype.category is Category.INTEGER):
            castable("alpha", "promoted")(a)
        if number(a.alpha) == 1:
            a.alpha = None
        elif not a.chip.has_register_kernels and a.promoted in rounded_before_950:
            a.alpha = converted(a.alpha, a.promoted)

    return rule


def _with_scalar(variant: Variant) -> Promotion:
    """The 950 widens a narrow float that would not hold the two scalars."""

    def promotion(a: Arguments, documented: DType) -> DType:
        dtype = before_950(variant)(a, documented)
        if a.chip.has_register_kernels and dtype in NARROW:
            return dtype if survives(a.other, dtype) and survives(a.alpha, dtype) else DType.FLOAT
        return dtype

    return promotion


@elementwise(
    "aclnnAdd",
    "aclnn_add.h",
    Input("self", NUMBERS),
    Input("other", NUMBERS),
    ScalarInput("alpha"),
    result(),
    rules=[_alpha({DType.BF16}), rounds("self", "other")],
    products=SINCE_910,
)
def add(self: Array, other: Array, alpha: Array | None, *, into: Array | None = None) -> Array:
    """self + alpha * other."""
    total: Array = np.add(self, other if alpha is None else other * alpha, into)
    return total


add.in_place(const=True)
adds = add.variant(
    "aclnnAdds",
    scalar("other"),
    promotion=_with_scalar(arithmetic),
    products=USUAL_PRODUCTS,
    summary="self + alpha * other, for a scalar other.",
)
adds.in_place(const=True, products=SINCE_910)


def _floats_as_float(a: Arguments, tensor: DType, scalar: DType) -> DType:
    is_float = is_floating(tensor) and not is_complex(scalar)
    return DType.FLOAT if is_float else arithmetic(a, tensor, scalar)


add_v3 = add.variant(
    "aclnnAddV3",
    scalar("self"),
    Input("other", FLOATS | dtypes("INT8 INT32")),
    header="aclnn_add_v3.h",
    promotion=everywhere(_floats_as_float),
    products="950",
    summary="self + alpha * other, for a scalar self.",
)
add_v3.in_place(
    scalar("selfRef", alias="self"),
    first="other",
    const=True,
    summary="aclnnAddV3, whose result replaces other.",
)


def _float_if_scaled(a: Arguments, dtype: DType) -> DType:
    return (
        DType.FLOAT
        if not a.chip.has_register_kernels and dtype in NARROW and number(a.alpha) != 1
        else dtype
    )


@elementwise(
    "aclnnSub",
    "aclnn_sub.h",
    Input("self", NUMBERS),
    Input("other", NUMBERS),
    ScalarInput("alpha"),
    result(),
    rules=[_alpha(), rounds("other")],
    promotion=_float_if_scaled,
    products=SINCE_910_AND_310B,
)
def sub(self: Array, other: Array, alpha: Array | None, *, into: Array | None = None) -> Array:
    """self - alpha * other."""
    subtract = np.not_equal if self.dtype == bool else np.subtract
    difference: Array = subtract(self, other if alpha is None else other * alpha, into)
    return difference


sub.in_place()
subs = sub.variant(
    "aclnnSubs",
    scalar("other"),
    promotion=_with_scalar(arithmetic),
    products=USUAL_PRODUCTS,
    summary="self - alpha * other, for a scalar other.",
)
subs.in_place()


@elementwise(
    "aclnnRsub",
    "aclnn_rsub.h",
    Input("self", NUMBERS - BOOL),
    Input("other", NUMBERS - BOOL),
    ScalarInput("alpha"),
    result(),
    rules=[_alpha(NARROW), rounds("other")],
    products=SINCE_910,
)
def rsub(self: Array, other: Array, alpha: Array | None, *, into: Array | None = None) -> Array:
    """other - alpha * self."""
    difference: Array = np.subtract(other, self if alpha is None else self * alpha, into)
    return difference


def _real_scalar_by_category(a: Arguments, tensor: DType, scalar: DType) -> DType:
    return tensor if is_complex(scalar) else by_category(a, tensor, scalar)


rsub.variant(
    "aclnnRsubs",
    scalar("other", NUMBERS - BOOL),
    promotion=_with_scalar(_real_scalar_by_category),
    products=USUAL_PRODUCTS,
    summary="other - alpha * self, for a scalar other.",
)
