"""What division leaves: remainders, fractional parts and common divisors."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    ORDERED_OR_FLOAT8,
    binary,
    elementwise,
    promoted_in,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    by_category,
    everywhere,
    rounds,
)
from aclnn_emu._ops.binary.quotients import report_zero_divisor
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo

_FMOD = kit.REALS - {DType.INT16}
_ALL_ONES_BY_ZERO = kit.dtypes("INT8 UINT8 INT32")  # on the 950: mod_dag.h
_REMAINDER = kit.ALL_FLOATS | kit.dtypes("INT32 INT64")
_NOT_310B = kit.only_on(kit.USUAL_PRODUCTS, kit.NOT_ALLOWED)
_GCD = {"*": kit.dtypes("INT16 INT32 INT64"), "910": kit.dtypes("INT32"), "950": kit.INTEGERS}


@binary(
    "aclnnFmodTensor",
    "aclnn_fmod_tensor.h",
    _FMOD,
    result(_FMOD, casts=False),
    checks=[promoted_in(_FMOD), rounds("other")],
)
def fmod(
    self: Array, other: Array, launch: kit.Launch, promoted: DType, out: TensorInfo, chip: kit.Chip
) -> Array:
    """The remainder with the sign of self."""
    report_zero_divisor(launch, "other", other)
    left = np.fmod(self, other)
    if chip.has_register_kernels and promoted in _ALL_ONES_BY_ZERO and not other.all():
        left = np.where(other, left, ~np.zeros_like(left))
    return kit.as_promoted(left, promoted, out)


def _fmod_by_scalar(tensor: DType, scalar: DType, chip: kit.Chip) -> DType:
    return (by_category if chip.has_register_kernels else kit.promote)(tensor, scalar)


fmod.in_place()
fmod_scalar = fmod.variant(
    "aclnnFmodScalar",
    scalar("other", _FMOD),
    header="aclnn_fmod_scalar.h",
    promotion=everywhere(_fmod_by_scalar),
    products=kit.SINCE_910,
    summary="The remainder with the sign of self, for a scalar other.",
)
fmod_scalar.in_place()


def _remainder_shape(self: TensorInfo, other: TensorInfo, out: TensorInfo, chip: kit.Chip) -> Shape:
    """The earlier products take [] and [1] for each other, unless the call is in place."""
    shape = kit.broadcast_shape(self, other)
    is_lenient = not chip.has_register_kernels and out.name == "out"
    return out.shape if is_lenient and {shape, out.shape} <= {(), (1,)} else shape


@binary(
    "aclnnRemainderTensorTensor",
    "aclnn_remainder.h",
    ORDERED_OR_FLOAT8,
    Output("out", shape=_remainder_shape, casts=True),
    checks=[_NOT_310B, promoted_in(_REMAINDER), rounds("other")],
)
def remainder(self: Array, other: Array, chip: kit.Chip) -> Array:
    """The remainder with the sign of other. An integer divided by zero leaves itself."""
    left: Array = np.remainder(self, other)
    if chip.has_register_kernels and other.dtype.kind == "f":
        return np.where(left, left, np.copysign(left, self))  # a zero's sign: floor_mod_dag.h
    return left if other.dtype.kind == "f" or other.all() else np.where(other, left, self)


remainder.in_place()
remainder_by_scalar = remainder.variant(
    "aclnnRemainderTensorScalar",
    scalar("other", kit.REALS | kit.BOOL | kit.WIDE_UNSIGNED),
    result(),
    promotion=everywhere(by_category),
    products=kit.SINCE_910,
    summary="The remainder with the sign of a scalar other.",
)
remainder_by_scalar.in_place()


def _remainder_of_scalar(tensor: DType, scalar: DType, out: TensorInfo, chip: kit.Chip) -> DType:
    return by_category(tensor, scalar) if chip.has_register_kernels else out.dtype


def _has_kernel(promoted: DType, out: TensorInfo) -> None:
    if out.size and promoted not in _REMAINDER:
        raise kit.refused(
            f"self and other combine to {promoted}; a card needs INT32, INT64 or a float"
        )


remainder.variant(
    "aclnnRemainderScalarTensor",
    scalar("self", kit.REALS | kit.BOOL | kit.WIDE_UNSIGNED),
    result(_REMAINDER),
    checks=[_NOT_310B, kit.castable("other", "out"), _has_kernel, rounds("self")],
    promotion=everywhere(_remainder_of_scalar),
    if_null=kit.Status.INNER_NULLPTR,
    products=kit.SINCE_910,
    summary="The remainder of a scalar self, with the sign of other.",
)


def _zeros_keep_format(self: TensorInfo, out: TensorInfo) -> None:
    if self.dtype in kit.INTEGERS:  # ZerosLike, in zero_op.cpp
        kit.require_result_format(self, out)


@elementwise(
    "aclnnFrac",
    "aclnn_frac.h",
    Input("input", kit.FLOATS | kit.INTEGERS, alias="self"),
    Output("out", shape="self"),
    checks=[kit.same_dtype("self", "out"), _zeros_keep_format],
    products=kit.SINCE_910,
)
def frac(self: Array) -> Array:
    """The fractional part, with the sign of the input."""
    return self - np.trunc(self) if self.dtype.kind == "f" else np.zeros_like(self)


frac.in_place(first="inputRef")

binary(
    "aclnnGcd",
    "aclnn_gcd.h",
    kit.INTEGERS | kit.BOOL,
    result(kit.INTEGERS | kit.WIDE_UNSIGNED),
    checks=[promoted_in(_GCD)],
    summary="The greatest common divisor.",
)(np.gcd)
