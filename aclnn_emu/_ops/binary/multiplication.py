"""Products of two operands."""

import numpy as np

from aclnn_emu._ops.binary.operands import (
    as_promoted,
    elementwise,
    not_on_950,
    on_950,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    NARROW,
    arithmetic,
    before_950,
    is_floating,
    rounds,
    survives,
)
from aclnn_emu._ops.old_kit import NUMBERS, Arguments, Array, DType, Input, Layout, castable


@elementwise(
    "aclnnMul",
    "aclnn_mul.h",
    Input("self", NUMBERS),
    Input("other", NUMBERS),
    result(NUMBERS, casts=False),
    rules=[not_on_950(castable("promoted", "out"))],
)
def mul(
    self: Array, other: Array, *, promoted: DType, out: Layout, into: Array | None = None
) -> Array:
    """self * other."""
    return as_promoted(np.multiply(self, other, into), promoted, out)


def _earlier_product(a: Arguments, tensor: DType, scalar: DType) -> DType:
    dtype = arithmetic(a, tensor, scalar)
    is_float = dtype is tensor is DType.BF16 or (tensor, scalar) == (DType.BOOL, DType.DOUBLE)
    return DType.FLOAT if is_float else dtype


def _product_with_scalar(a: Arguments, documented: DType) -> DType:
    dtype = before_950(_earlier_product)(a, documented)
    if a.chip.has_register_kernels and dtype in NARROW and not is_floating(a.other.dtype):
        return dtype if survives(a.other, dtype) else DType.FLOAT
    return dtype


mul.in_place()
muls = mul.variant(
    "aclnnMuls",
    scalar("other"),
    rules=[on_950(castable("promoted", "out")), not_on_950(rounds("other"))],
    promotion=_product_with_scalar,
    summary="self * other, for a scalar other.",
)
muls.in_place()
