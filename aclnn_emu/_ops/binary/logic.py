"""Logical operators, for which every value but zero is true."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    EVERY_NUMBER,
    binary,
    elementwise,
    result,
    usual_rank_unless_contiguous,
)
from aclnn_emu._ops.kit import DType, Input, Output, TensorInfo


def _truth() -> DType:
    return DType.BOOL


def _complex_is_viewed_as_parts(
    self: TensorInfo, other: TensorInfo, out: TensorInfo, planning: kit.Planning
) -> None:
    """The view has one more dimension, but keeps the offset (aclnn_logical_xor.cpp)."""
    for each in (self, other):
        if each.dtype in kit.COMPLEX and out.size:
            kit.require_rank_at_most(each.name, each, kit.MAX_RANK - 1)
            if each.offset and each.is_contiguous:
                planning.warn_of_product(
                    f"{each.name} is complex with offset {each.offset}, which a card counts in "
                    "real numbers, so it starts to read at half that offset"
                )


logical_and = binary(
    "aclnnLogicalAnd",
    "aclnn_logical_and.h",
    kit.NUMBERS,
    result(casts=False),
    checks=[kit.require_cast_kernel],
    promotion=_truth,
    summary="Whether both are true.",
)(np.logical_and)
logical_or = logical_and.variant(
    "aclnnLogicalOr",
    result({"*": kit.NUMBERS, "950": EVERY_NUMBER}, casts=False),
    header="aclnn_logical_or.h",
    body=np.logical_or,
    summary="Whether either is true.",
)
logical_and.variant(
    "aclnnLogicalXor",
    result(kit.NUMBERS, casts=False),
    header="aclnn_logical_xor.h",
    body=np.logical_xor,
    checks=[_complex_is_viewed_as_parts],
    summary="Whether exactly one is true.",
)
logical_not = elementwise(
    "aclnnLogicalNot",
    "aclnn_logical_not.h",
    Input("self", kit.REALS | kit.BOOL),
    Output("out", kit.REALS | kit.BOOL, shape="self"),
    checks=[usual_rank_unless_contiguous("self", "out")],
    promotion=_truth,
    max_rank=kit.ANY_RANK,
    summary="Whether self is false.",
)(np.logical_not)

for each in (logical_and, logical_or):
    each.in_place(dtypes=kit.NUMBERS)
logical_not.in_place()
