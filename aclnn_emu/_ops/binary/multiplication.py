"""Products of two operands."""

from itertools import pairwise

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    binary,
    few_enough_runs,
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


def _slices_take_rank(*tensors: TensorInfo, chip: kit.Chip) -> None:
    """Of the kernels that make a view dense, only the 950's Slice stops at 8 axes longer than 1."""
    for each in tensors:
        if each.rank > kit.MAX_RANK and each.size and chip.has_register_kernels:
            steps = sorted(
                by for by, size in zip(each.strides, each.shape, strict=True) if size > 1
            )
            has_gaps = each.last_element - each.offset >= each.size
            is_slice = has_gaps and steps[0] == 1 and not any(b % a for a, b in pairwise(steps))
            if is_slice and len(steps) > kit.MAX_RANK:
                raise kit.refused(f"{each.name} is {each} with gaps; the 950 slices at most 8 axes")


mul.in_place(
    checks=[
        _OUT_HOLDS_PRODUCT,
        kit.given(_slices_take_rank, "self", "other"),
        few_enough_runs("self", "other"),
    ],
    max_rank=kit.ANY_RANK,
)
muls = mul.variant(
    "aclnnMuls",
    scalar("other"),
    checks=[
        on_950(kit.castable("promoted", "out")),
        kit.given(_slices_take_rank, "self"),
        rounds("other", unless=_scalar_stays_wide),
    ],
    max_rank=kit.ANY_RANK,
    promotion=everywhere(_with_scalar),
    summary="self * other, for a scalar other.",
)
muls.in_place()
