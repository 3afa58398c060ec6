"""A tensor moved by a weighted term: addcmul, addcdiv and linear interpolation."""

import numpy as np

from aclnn_emu._base.products import SINCE_910
from aclnn_emu._ops.binary.operands import (
    DESCRIPTOR_RANK,
    elementwise,
    not_on_950,
    promoted_in,
    usual_rank_unless_contiguous,
)
from aclnn_emu._ops.binary.promotions import NARROW, is_floating, rounds
from aclnn_emu._ops.binary.quotients import report_zero_divisor, truncated_quotient
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    FLOATS,
    REALS,
    Arguments,
    Array,
    DType,
    Input,
    Launch,
    Output,
    ScalarInput,
    broadcast_of,
    plain_format,
    same_dtype,
)

_TERMS = ("self", "tensor1", "tensor2")
_MULTIPLIED = REALS - {DType.INT16}
_DIVIDED = ALL_FLOATS | {DType.INT64}


def _rounds_value(a: Arguments) -> None:
    if not (a.chip.has_register_kernels and a.self.dtype in NARROW and is_floating(a.value.dtype)):
        rounds("value")(a)


@elementwise(
    "aclnnAddcmul",
    "aclnn_addcmul.h",
    *(Input(name, _MULTIPLIED) for name in _TERMS),
    ScalarInput("value"),
    Output("out", shape=broadcast_of(*_TERMS), casts=True),
    rules=[promoted_in(_MULTIPLIED), plain_format(*_TERMS, "out"), _rounds_value],
    products=SINCE_910,
)
def addcmul(self: Array, tensor1: Array, tensor2: Array, value: Array) -> Array:
    """self + value * tensor1 * tensor2."""
    return np.asarray(self + value * tensor1 * tensor2)


@elementwise(
    "aclnnAddcdiv",
    "aclnn_addcdiv.h",
    *(Input(name, _DIVIDED) for name in _TERMS),
    ScalarInput("value"),
    Output("out", shape=broadcast_of(*_TERMS), casts=True, const=True),
    rules=[_rounds_value],
    products=SINCE_910,
)
def addcdiv(self: Array, tensor1: Array, tensor2: Array, value: Array, *, launch: Launch) -> Array:
    """self + value * tensor1 / tensor2. An integer quotient is rounded towards zero."""
    report_zero_divisor(launch, "tensor2", tensor2)
    divide = np.divide if self.dtype.kind == "f" else truncated_quotient
    return np.asarray(self + divide(value * tensor1, tensor2))


addcmul.in_place(const=True)
addcdiv.in_place(const=True)

_ENDS = ("self", "end", "weight")


@elementwise(
    "aclnnLerp",
    "aclnn_lerp_tensor.h",
    *(Input(name, FLOATS) for name in _ENDS),
    Output("out", FLOATS, shape=broadcast_of(*_ENDS)),
    rules=[same_dtype(*_ENDS, "out"), usual_rank_unless_contiguous(*_ENDS, "out")],
    max_rank=DESCRIPTOR_RANK,
)
def lerp(self: Array, end: Array, weight: Array) -> Array:
    """self + weight * (end - self)."""
    # Measured from the nearer end, so that weights 0 and 1 give the ends exactly.
    is_near_start = abs(weight) < 0.5
    step = np.where(is_near_start, weight, weight - 1) * (end - self)
    return np.asarray(np.where(is_near_start, self, end) + step)


lerp.in_place()
lerps = lerp.variant(
    "aclnnLerps",
    ScalarInput("weight"),
    Output("out", ALL_FLOATS, shape=broadcast_of(*_ENDS), casts=True),
    header="aclnn_lerp_scalar.h",
    rules=[
        same_dtype("self", "end"),
        usual_rank_unless_contiguous("self", "end", "out"),
        not_on_950(rounds("weight")),
    ],
    products=SINCE_910,
    summary="self + weight * (end - self), for a scalar weight.",
)
lerps.in_place(dtypes=FLOATS)
