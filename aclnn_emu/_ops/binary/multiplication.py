"""Products of two operands."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    binary,
    few_enough_runs,
    on_950,
    result,
    scalar,
    to_any_dtype,
    usual_rank_unless_contiguous,
)
from aclnn_emu._ops.binary.promotions import (
    NARROW,
    arithmetic,
    everywhere,
    is_floating,
    rounds,
    survives,
)
from aclnn_emu._ops.kit import DType, TensorInfo

_OUT_HOLDS_PRODUCT = on_950(kit.castable("promoted", "out"), wanted=False)

mul = binary(
    "aclnnMul",
    "aclnn_mul.h",
    kit.NUMBERS,
    result(kit.NUMBERS, casts=False),
    checks=[_OUT_HOLDS_PRODUCT],
    summary="self * other.",
)(kit.same_as(np.multiply)(to_any_dtype(np.multiply)))


def _with_scalar(
    tensor: DType,
    scalar: DType,
    other: kit.ScalarInfo,
    out: TensorInfo,
    combined: DType,
    chip: kit.Chip,
) -> DType:
    if chip.has_register_kernels:
        is_lost = combined in NARROW and not (is_floating(scalar) or survives(other, combined))
        return DType.FLOAT if is_lost else combined
    dtype = arithmetic(tensor, scalar, out)
    is_float = tensor is DType.BOOL if scalar is DType.DOUBLE else dtype is tensor is DType.BF16
    return DType.FLOAT if is_float else dtype


def _scalar_stays_wide(self: TensorInfo, chip: kit.Chip) -> bool:
    return chip.has_register_kernels or self.dtype is DType.BF16


mul.in_place(
    checks=[
        _OUT_HOLDS_PRODUCT,
        usual_rank_unless_contiguous("self", "other"),
        few_enough_runs("self", "other"),
    ],
    max_rank=kit.ANY_RANK,
)
muls = mul.variant(
    "aclnnMuls",
    scalar("other"),
    checks=[
        on_950(kit.castable("promoted", "out")),
        usual_rank_unless_contiguous("self", "out"),
        rounds("other", unless=_scalar_stays_wide),
    ],
    max_rank=kit.ANY_RANK,
    promotion=everywhere(_with_scalar),
    summary="self * other, for a scalar other.",
)
muls.in_place()
