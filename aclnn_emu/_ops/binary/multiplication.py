"""Products of two operands."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    binary,
    on_950,
    result,
    scalar,
    to_any_dtype,
)
from aclnn_emu._ops.binary.promotions import (
    NARROW,
    arithmetic,
    everywhere,
    is_floating,
    on_register_kernels,
    rounds,
    survives,
)
from aclnn_emu._ops.kit import DType, TensorInfo

mul = binary(
    "aclnnMul",
    "aclnn_mul.h",
    kit.NUMBERS,
    result(kit.NUMBERS, casts=False),
    checks=[on_950(kit.castable("promoted", "out"), wanted=False)],
    summary="self * other.",
)(to_any_dtype(np.multiply))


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
    is_float = dtype is tensor is DType.BF16 or (tensor, scalar) == (DType.BOOL, DType.DOUBLE)
    return DType.FLOAT if is_float else dtype


mul.in_place()
muls = mul.variant(
    "aclnnMuls",
    scalar("other"),
    checks=[on_950(kit.castable("promoted", "out")), rounds("other", unless=on_register_kernels)],
    promotion=everywhere(_with_scalar),
    summary="self * other, for a scalar other.",
)
muls.in_place()
