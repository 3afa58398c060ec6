"""Raising to a power."""

import math

import numpy as np

from aclnn_emu._base.products import EVERY_PRODUCT, SINCE_910_AND_310B
from aclnn_emu._nn.conversion import numpy_type
from aclnn_emu._nn.promotion import require_cast
from aclnn_emu._ops.binary.operands import elementwise, on_950, result, scalar
from aclnn_emu._ops.binary.promotions import (
    before_950,
    by_category,
    converted,
    is_complex,
    rounds,
)
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    NUMBERS,
    REALS,
    Arguments,
    Array,
    Category,
    DType,
    Input,
    Output,
    int_to_float,
    invalid,
    number,
    promote,
)


def _operands_combine(a: Arguments) -> None:
    both = promote(a.self.dtype, a.other.dtype)
    if both is DType.BOOL:
        raise invalid("self and exponent both have dtype BOOL; at most one may")
    require_cast(both, a.name_of("out"), a.out.dtype)


@elementwise(
    "aclnnPowTensorTensor",
    "aclnn_pow_tensor_tensor.h",
    Input("self", NUMBERS),
    Input("exponent", NUMBERS, alias="other"),
    result(),
    rules=[_operands_combine, rounds("self")],
    products=EVERY_PRODUCT,
)
def power(self: Array, exponent: Array, *, into: Array | None = None) -> Array:
    """self to the power of exponent."""
    if exponent.dtype.kind == "i" and (exponent < 0).any():
        # The reciprocal truncates to zero, except for 1 and -1, where only parity matters.
        whole = np.power(self, np.where(exponent < 0, exponent & 1, exponent))
        return np.where((exponent < 0) & (abs(self) != 1), 0, whole)
    powers: Array = np.power(self, exponent, into)
    return powers


def _earlier_power(a: Arguments, tensor: DType, scalar: DType) -> DType:
    if (a.other.dtype, a.out.dtype) == (DType.DOUBLE, DType.FLOAT):
        return DType.FLOAT
    return promote(tensor, scalar) if is_complex(scalar) else by_category(a, tensor, scalar)


def _exponent_fits(a: Arguments) -> None:
    exponent = number(a.other)
    if a.promoted.category is Category.INTEGER:
        fits = 0 <= exponent <= np.iinfo(numpy_type(a.promoted)).max
    else:
        held = number(converted(a.other, a.promoted))
        fits = math.isfinite(abs(held)) or not math.isfinite(abs(exponent))
    if a.self.size and not fits:
        raise invalid(f"exponent is {exponent}, which is out of range for a power in {a.promoted}")


power.in_place(first="self", const=True)
power_of_tensor = power.variant(
    "aclnnPowTensorScalar",
    scalar("exponent", NUMBERS, alias="other"),
    result(const=True),
    header="aclnn_pow.h",
    rules=[_operands_combine, on_950(_exponent_fits), rounds("other")],
    promotion=before_950(_earlier_power),
    summary="self to the power of a scalar exponent.",
)
power_of_tensor.in_place(first="self", const=True)
power.variant(
    "aclnnPowScalarTensor",
    scalar("self", NUMBERS),
    result(const=True),
    header="aclnn_pow.h",
    promotion=before_950(_earlier_power),
    summary="A scalar self to the power of exponent.",
)

exp2 = elementwise(
    "aclnnExp2",
    "aclnn_exp2.h",
    Input("self", REALS | BOOL),
    Output("out", shape="self", casts=True),
    promotion=lambda a, dtype: DType.FLOAT if dtype is DType.BF16 else int_to_float(a, dtype),
    products=SINCE_910_AND_310B,
    summary="2 to the power of self.",
)(np.exp2)
exp2.in_place(dtypes=ALL_FLOATS)
