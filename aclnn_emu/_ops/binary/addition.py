"""Sums and differences of two operands, one of them scaled by alpha."""

from collections.abc import Callable, Mapping

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    Operand,
    binary,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    FLOAT_EPSILON,
    NARROW,
    arithmetic,
    before_950,
    converted,
    everywhere,
    is_complex,
    is_floating,
    rounds,
    survives,
)
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo


def _counts_as_one(alpha: kit.ScalarInfo, promoted: DType, chip: kit.Chip) -> bool:
    """It does unless it is above or below 1, so NaN does too (aclnn_add.cpp)."""
    if is_complex(alpha.dtype) or (chip.has_register_kernels and is_complex(promoted)):
        return False  # and a complex product by 1 puts NaN beside an infinity
    value = kit.number(alpha)
    if value == 1 or abs(value - 1) > FLOAT_EPSILON:
        return bool(value == 1)
    if not (chip.has_register_kernels and promoted is DType.DOUBLE):
        value = float(np.float32(value))
    return not (value < 1 or value > 1)


def _alpha(
    held_as: Mapping[DType, DType],
    is_one: Callable[[kit.ScalarInfo, DType, kit.Chip], bool] = _counts_as_one,
    *,
    and_on_950: bool = False,
) -> kit.Step:
    """The body gets None for 1. Alpha keeps float precision where a fused kernel takes it.

    `held_as` gives, by promoted dtype, what alpha passes through before the 950.
    """

    def factor(alpha: kit.ScalarInfo, promoted: DType, chip: kit.Chip) -> kit.ScalarInfo | None:
        is_higher = alpha.dtype.category > promoted.category
        if is_higher and (promoted, alpha.dtype.category) != (DType.BOOL, kit.Category.INTEGER):
            kit.require_castable("alpha", alpha.dtype, "promoted", promoted)
        if is_one(alpha, promoted, chip):
            return None
        is_rounded = promoted in held_as and (and_on_950 or not chip.has_register_kernels)
        return converted(alpha, held_as[promoted]) if is_rounded else alpha

    return kit.provide("alpha", factor)


def _widened(other: Operand, alpha: kit.ScalarInfo, promoted: DType, chip: kit.Chip) -> DType:
    """The 950 widens a narrow float that would not hold a scalar other, or its alpha."""
    if chip.has_register_kernels and promoted in NARROW and isinstance(other, kit.ScalarInfo):
        return promoted if survives(other, promoted) and survives(alpha, promoted) else DType.FLOAT
    return promoted


_WIDENS = kit.provide("promoted", _widened)


@binary(
    "aclnnAdd",
    "aclnn_add.h",
    kit.NUMBERS,
    kit.ScalarInput("alpha"),
    result(),
    checks=[
        _WIDENS,
        _alpha({DType.BF16: DType.BF16, DType.INT32: DType.FLOAT}),
        rounds("self"),
        rounds("other"),
    ],
    products=kit.SINCE_910,
)
@kit.same_as(np.add, unless="alpha")
def add(self: Array, other: Array, alpha: Array | None, into: Array | None = None) -> Array:
    """self + alpha * other."""
    total: Array = np.add(self, other if alpha is None else other * alpha, into)
    return total


add.in_place(const=True)
adds = add.variant(
    "aclnnAdds",
    scalar("other"),
    promotion=before_950(arithmetic),
    products=kit.USUAL_PRODUCTS,
    summary="self + alpha * other, for a scalar other.",
)
adds.in_place(const=True, products=kit.SINCE_910)


def _floats_as_float(tensor: DType, scalar: DType, out: TensorInfo) -> DType:
    is_float = is_floating(tensor) and not is_complex(scalar)
    return DType.FLOAT if is_float else arithmetic(tensor, scalar, out)


def _is_one_as_float(alpha: kit.ScalarInfo, _: DType, chip: kit.Chip) -> bool:
    """Whatever the sum is computed in (aclnn_add_v3.cpp)."""
    return _counts_as_one(alpha, DType.FLOAT, chip)


def _add_v3(self: Array, other: Array, alpha: Array | None, into: Array | None) -> Array:
    if alpha is None or other.dtype != np.int32:
        return np.asarray(add(self, other, alpha, into))
    # Its fused kernel computes INT32 in FLOAT (axpy_dag.h).
    x, y, factor = (
        np.asarray(each, np.float32).astype(np.float64) for each in (self, other, alpha)
    )
    return kit.cast_to_integers(np.asarray(x + y * factor, np.float32), DType.INT32)


add_v3 = add.variant(
    "aclnnAddV3",
    scalar("self"),
    Input("other", kit.FLOATS | kit.dtypes("INT8 INT32")),
    header="aclnn_add_v3.h",
    body=_add_v3,
    checks=[_alpha({DType.BF16: DType.BF16}, _is_one_as_float, and_on_950=True), rounds("self")],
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


def _float_if_scaled(combined: DType, alpha: kit.ScalarInfo, chip: kit.Chip) -> DType:
    is_scaled = combined in NARROW and not _counts_as_one(alpha, combined, chip)
    return DType.FLOAT if is_scaled and not chip.has_register_kernels else combined


@binary(
    "aclnnSub",
    "aclnn_sub.h",
    kit.NUMBERS,
    kit.ScalarInput("alpha"),
    result(),
    checks=[_WIDENS, _alpha({}), rounds("other")],
    promotion=_float_if_scaled,
    products=kit.SINCE_910_AND_310B,
)
@kit.same_as(np.subtract, unless="alpha")
def sub(self: Array, other: Array, alpha: Array | None, into: Array | None = None) -> Array:
    """self - alpha * other."""
    subtract = np.not_equal if self.dtype == bool else np.subtract
    difference: Array = subtract(self, other if alpha is None else other * alpha, into)
    return difference


sub.in_place()
subs = sub.variant(
    "aclnnSubs",
    scalar("other"),
    promotion=before_950(arithmetic),
    products=kit.USUAL_PRODUCTS,
    summary="self - alpha * other, for a scalar other.",
)
subs.in_place()


def _is_one_for_rsub(alpha: kit.ScalarInfo, promoted: DType, chip: kit.Chip) -> bool:
    """Before the 950 it must equal 1, as a FLOAT or in its low 32 bits (aclnn_rsub.cpp)."""
    if chip.has_register_kernels:
        return _counts_as_one(alpha, promoted, chip)
    value = kit.number(alpha)
    if isinstance(value, int):
        return value % 2**32 == 1
    return _counts_as_one(alpha, promoted, chip) and not np.isnan(value)


@binary(
    "aclnnRsub",
    "aclnn_rsub.h",
    kit.NUMBERS - kit.BOOL,
    kit.ScalarInput("alpha"),
    result(),
    checks=[_WIDENS, _alpha({each: each for each in NARROW}, _is_one_for_rsub), rounds("other")],
    products=kit.SINCE_910,
)
def rsub(self: Array, other: Array, alpha: Array | None, into: Array | None) -> Array:
    """other - alpha * self."""
    difference: Array = np.subtract(other, self if alpha is None else self * alpha, into)
    return difference


def _only_floating_scalar_counts(tensor: DType, scalar: DType) -> DType:
    """Even beside a complex tensor (aclnn_rsub.cpp)."""
    counts = is_floating(scalar) and not is_floating(tensor)
    return kit.promote(tensor, scalar) if counts else tensor


rsub.variant(
    "aclnnRsubs",
    scalar("other", kit.NUMBERS - kit.BOOL),
    promotion=before_950(_only_floating_scalar_counts),
    products=kit.USUAL_PRODUCTS,
    summary="other - alpha * self, for a scalar other.",
)
