"""Bitwise operators and shifts."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    ONE_PLAIN_FORMAT,
    Operand,
    binary,
    elementwise,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    before_950,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo

_SHIFTED = kit.INTEGERS | kit.WIDE_UNSIGNED
_ALL = _SHIFTED | kit.BOOL
_WITH_UINT16 = kit.INTEGERS | kit.BOOL | {DType.UINT16}
_WIDE_ON_950 = {"*": kit.INTEGERS | kit.BOOL, "950": _ALL}

bitwise_and = binary(
    "aclnnBitwiseAndTensor",
    "aclnn_bitwise_and_tensor.h",
    _WITH_UINT16,
    result(),
    checks=[kit.plain_format("self", "other", "out")],
    summary="self & other.",
)(np.bitwise_and)
bitwise_and.in_place(const=True, products=kit.SINCE_910)
bitwise_and.variant(
    "aclnnBitwiseAndScalar",
    scalar("other", _WITH_UINT16),
    header="aclnn_bitwise_and_scalar.h",
    checks=[kit.plain_format("self", "out")],
    promotion=before_950(kit.promote),
    summary="self & other, for a scalar other.",
).in_place(const=True, products=kit.SINCE_910)
bitwise_and.variant(
    "aclnnBitwiseAndTensorOut",
    header="aclnn_bitwiseand.h",
    checks=[ONE_PLAIN_FORMAT],
    products="950",
    summary="self & other, for tensors of one format.",
).in_place(first="self", const=True)


def _int32_if_it_fits(tensor: DType, scalar: DType, other: kit.ScalarInfo) -> DType:
    fits = scalar is DType.INT64 and -(2**31) <= kit.number(other) < 2**31
    return kit.promote(tensor, DType.INT32 if fits else scalar)


for stem, symbol, function, of_tensors, with_scalar in (
    ("Or", "|", np.bitwise_or, _ALL, {"*": _WITH_UINT16, "950": _ALL}),
    ("Xor", "^", np.bitwise_xor, _WIDE_ON_950, _WIDE_ON_950),
):
    declared = binary(
        f"aclnnBitwise{stem}Tensor",
        f"aclnn_bitwise_{stem.lower()}_tensor.h",
        of_tensors,
        result(),
        summary=f"self {symbol} other.",
    )(function)
    declared.in_place()
    declared.variant(
        f"aclnnBitwise{stem}Scalar",
        Input("self", with_scalar),
        scalar("other", with_scalar),
        header=f"aclnn_bitwise_{stem.lower()}_scalar.h",
        promotion=before_950(_int32_if_it_fits),
        summary=f"self {symbol} other, for a scalar other.",
    ).in_place()

elementwise(
    "aclnnBitwiseNot",
    "aclnn_bitwise_not.h",
    Input("self", _WIDE_ON_950),
    Output("out", shape="self"),
    checks=[kit.same_dtype("self", "out"), kit.plain_format("self", "out")],
    if_null=kit.Status.INNER_NULLPTR,
    summary="Inverts every bit, or the truth of a BOOL.",
)(np.invert)


def _shifted_in(self: TensorInfo, other: Operand, out: TensorInfo) -> DType:
    """An empty call ends before the dtypes have to combine."""
    return kit.promote(self.dtype, other.dtype) if out.size else out.dtype


@elementwise(
    "aclnnLeftShift",
    "aclnn_left_shift.h",
    Input("self", _SHIFTED),
    Input("shiftBits", _SHIFTED, alias="other"),
    result(_SHIFTED),
    checks=[kit.plain_format("self", "other", "out")],
    promotion=_shifted_in,
    products=kit.SINCE_A2,
)
def left_shift(self: Array, bits: Array, /, launch: kit.Launch) -> Array:
    """self << shiftBits."""
    width = 8 * bits.itemsize
    if bits.min() < 0 or bits.max() >= width:
        message = f"shiftBits holds a value outside 0 to {width - 1}, the documented range"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return np.asarray(self << bits)


left_shift.variant(
    "aclnnLeftShifts",
    scalar("shiftBits", _SHIFTED, alias="other"),
    checks=[kit.plain_format("self", "out")],
    summary="self << shiftBits, for a scalar shiftBits.",
)


@elementwise(
    "aclnnRightShift",
    "aclnn_right_shift.h",
    Input("input", _SHIFTED, alias="self"),
    Input("shiftBits", _SHIFTED, alias="other"),
    result(_SHIFTED),
    promotion=_shifted_in,
    products=kit.SINCE_A2,
)
def right_shift(self: Array, bits: Array, /) -> Array:
    """input >> shiftBits, which keeps the sign."""
    return np.asarray(self >> bits.clip(0, 8 * bits.itemsize - 1))  # right_shift_aicpu.cpp
