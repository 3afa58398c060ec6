"""Bitwise operators and shifts."""

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.products import SINCE_910, SINCE_A2
from aclnn_emu._ops.binary.operands import elementwise, one_plain_format, result, scalar
from aclnn_emu._ops.binary.promotions import as_peers, before_950, everywhere
from aclnn_emu._ops.old_kit import (
    BOOL,
    INTEGERS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    DType,
    Input,
    Launch,
    Output,
    number,
    plain_format,
    promote,
    same_dtype,
)

_SHIFTED = INTEGERS | WIDE_UNSIGNED
_ALL = _SHIFTED | BOOL
_WITH_UINT16 = INTEGERS | BOOL | {DType.UINT16}
_WIDE_ON_950 = {"*": INTEGERS | BOOL, "950": _ALL}

bitwise_and = elementwise(
    "aclnnBitwiseAndTensor",
    "aclnn_bitwise_and_tensor.h",
    Input("self", _WITH_UINT16),
    Input("other", _WITH_UINT16),
    result(),
    rules=[plain_format("self", "other", "out")],
    summary="self & other.",
)(np.bitwise_and)
bitwise_and.in_place(const=True, products=SINCE_910)
bitwise_and.variant(
    "aclnnBitwiseAndScalar",
    scalar("other", _WITH_UINT16),
    header="aclnn_bitwise_and_scalar.h",
    rules=[plain_format("self", "out")],
    promotion=before_950(as_peers),
    summary="self & other, for a scalar other.",
).in_place(const=True, products=SINCE_910)
bitwise_and.variant(
    "aclnnBitwiseAndTensorOut",
    header="aclnn_bitwiseand.h",
    rules=[one_plain_format("self", "other", "out")],
    products="950",
    summary="self & other, for tensors of one format.",
).in_place(first="self", const=True)


def _int32_if_it_fits(a: Arguments, tensor: DType, scalar: DType) -> DType:
    fits = scalar is DType.INT64 and -(2**31) <= number(a.other) < 2**31
    return promote(tensor, DType.INT32 if fits else scalar)


for stem, symbol, function, of_tensors, with_scalar in (
    ("Or", "|", np.bitwise_or, _ALL, {"*": _WITH_UINT16, "950": _ALL}),
    ("Xor", "^", np.bitwise_xor, _WIDE_ON_950, _WIDE_ON_950),
):
    declared = elementwise(
        f"aclnnBitwise{stem}Tensor",
        f"aclnn_bitwise_{stem.lower()}_tensor.h",
        Input("self", of_tensors),
        Input("other", of_tensors),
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
    rules=[same_dtype("self", "out"), plain_format("self", "out")],
    summary="Inverts every bit, or the truth of a BOOL.",
)(np.invert)


def _report_long_shift(launch: Launch, bits: Array) -> None:
    width = 8 * bits.itemsize
    if bits.min() < 0 or bits.max() >= width:
        message = f"shiftBits holds a value outside 0 to {width - 1}, the documented range"
        launch.warn(rules.OPERATOR_UNSPECIFIED, message)


@elementwise(
    "aclnnLeftShift",
    "aclnn_left_shift.h",
    Input("self", _SHIFTED),
    Input("shiftBits", _SHIFTED, alias="other"),
    result(_SHIFTED),
    rules=[plain_format("self", "other", "out")],
    products=SINCE_A2,
)
def left_shift(self: Array, bits: Array, *, launch: Launch) -> Array:
    """self << shiftBits."""
    _report_long_shift(launch, bits)
    return np.asarray(self << bits)


left_shift.variant(
    "aclnnLeftShifts",
    scalar("shiftBits", _SHIFTED, alias="other"),
    rules=[plain_format("self", "out")],
    promotion=everywhere(as_peers),
    summary="self << shiftBits, for a scalar shiftBits.",
)


@elementwise(
    "aclnnRightShift",
    "aclnn_right_shift.h",
    Input("input", _SHIFTED, alias="self"),
    Input("shiftBits", _SHIFTED, alias="other"),
    result(_SHIFTED),
    products=SINCE_A2,
)
def right_shift(self: Array, bits: Array, *, launch: Launch) -> Array:
    """input >> shiftBits, which keeps the sign."""
    _report_long_shift(launch, bits)
    return np.asarray(self >> bits)
