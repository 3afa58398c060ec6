"""What division leaves: remainders, fractional parts and common divisors."""

import numpy as np

from aclnn_emu._base.products import SINCE_910
from aclnn_emu._ops.binary.operands import (
    BROADCAST,
    as_promoted,
    elementwise,
    promoted_in,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import as_peers, by_category, everywhere, rounds
from aclnn_emu._ops.binary.quotients import report_zero_divisor
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    FLOATS,
    INTEGERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    DType,
    Input,
    Launch,
    Layout,
    Output,
    Shape,
    castable,
    dtypes,
    same_dtype,
)

_FMOD = REALS - {DType.INT16}
_REMAINDER = ALL_FLOATS | dtypes("INT32 INT64")
_GCD = {"*": dtypes("INT16 INT32 INT64"), "910": dtypes("INT32"), "950": INTEGERS}


@elementwise(
    "aclnnFmodTensor",
    "aclnn_fmod_tensor.h",
    Input("self", _FMOD),
    Input("other", _FMOD),
    result(_FMOD, casts=False),
    rules=[promoted_in(_FMOD), rounds("other")],
)
def fmod(self: Array, other: Array, *, launch: Launch, promoted: DType, out: Layout) -> Array:
    """The remainder with the sign of self."""
    report_zero_divisor(launch, "other", other)
    return as_promoted(np.fmod(self, other), promoted, out)


def _fmod_by_scalar(a: Arguments, tensor: DType, scalar: DType) -> DType:
    return (by_category if a.chip.has_register_kernels else as_peers)(a, tensor, scalar)


fmod.in_place()
fmod_scalar = fmod.variant(
    "aclnnFmodScalar",
    scalar("other", _FMOD),
    header="aclnn_fmod_scalar.h",
    promotion=everywhere(_fmod_by_scalar),
    products=SINCE_910,
    summary="The remainder with the sign of self, for a scalar other.",
)
fmod_scalar.in_place()


def _remainder_shape(a: Arguments) -> Shape:
    """The earlier products take [] and [1] for each other, unless the call is in place."""
    shape = BROADCAST(a)
    is_lenient = not a.chip.has_register_kernels and a.name_of("out") == "out"
    return a.out.shape if is_lenient and {shape, a.out.shape} <= {(), (1,)} else shape


@elementwise(
    "aclnnRemainderTensorTensor",
    "aclnn_remainder.h",
    Input("self", REALS | BOOL),
    Input("other", REALS | BOOL),
    Output("out", shape=_remainder_shape, casts=True),
    rules=[promoted_in(_REMAINDER), rounds("other")],
)
def remainder(self: Array, other: Array) -> Array:
    """The remainder with the sign of other. An integer divided by zero leaves itself."""
    left: Array = np.remainder(self, other)
    return left if other.dtype.kind == "f" or other.all() else np.where(other, left, self)


remainder.in_place()
remainder_by_scalar = remainder.variant(
    "aclnnRemainderTensorScalar",
    scalar("other", REALS | BOOL | WIDE_UNSIGNED),
    result(),
    promotion=everywhere(by_category),
    products=SINCE_910,
    summary="The remainder with the sign of a scalar other.",
)
remainder_by_scalar.in_place()


def _remainder_of_scalar(a: Arguments, tensor: DType, scalar: DType) -> DType:
    return by_category(a, tensor, scalar) if a.chip.has_register_kernels else DType(a.out.dtype)


remainder.variant(
    "aclnnRemainderScalarTensor",
    scalar("self", REALS | BOOL | WIDE_UNSIGNED),
    result(_REMAINDER),
    rules=[castable("other", "out"), rounds("self")],
    promotion=everywhere(_remainder_of_scalar),
    products=SINCE_910,
    summary="The remainder of a scalar self, with the sign of other.",
)


@elementwise(
    "aclnnFrac",
    "aclnn_frac.h",
    Input("input", FLOATS | INTEGERS, alias="self"),
    Output("out", shape="self"),
    rules=[same_dtype("self", "out")],
    products=SINCE_910,
)
def frac(self: Array) -> Array:
    """The fractional part, with the sign of the input."""
    return self - np.trunc(self) if self.dtype.kind == "f" else np.zeros_like(self)


frac.in_place(first="inputRef")

elementwise(
    "aclnnGcd",
    "aclnn_gcd.h",
    Input("self", INTEGERS | BOOL),
    Input("other", INTEGERS | BOOL),
    result(INTEGERS | WIDE_UNSIGNED),
    rules=[promoted_in(_GCD)],
    summary="The greatest common divisor.",
)(np.gcd)
