"""Logical operators, for which every value but zero is true."""

import numpy as np

from aclnn_emu._nn.operators import MAX_RANK, require_rank_at_most
from aclnn_emu._ops.binary.operands import (
    DESCRIPTOR_RANK,
    EVERY_NUMBER,
    elementwise,
    result,
    usual_rank_unless_contiguous,
)
from aclnn_emu._ops.old_kit import BOOL, COMPLEX, NUMBERS, REALS, Arguments, DType, Input, Output


def _truth(a: Arguments, dtype: DType) -> DType:
    return DType.BOOL


def _parts_take_a_dimension(a: Arguments) -> None:
    for name in ("self", "other"):
        if a[name].dtype in COMPLEX and a.out.size:
            require_rank_at_most(name, a[name], MAX_RANK - 1)


logical_and = elementwise(
    "aclnnLogicalAnd",
    "aclnn_logical_and.h",
    Input("self", NUMBERS),
    Input("other", NUMBERS),
    result(casts=False),
    promotion=_truth,
    summary="Whether both are true.",
)(np.logical_and)
logical_or = logical_and.variant(
    "aclnnLogicalOr",
    result({"*": NUMBERS, "950": EVERY_NUMBER}, casts=False),
    header="aclnn_logical_or.h",
    body=np.logical_or,
    summary="Whether either is true.",
)
logical_and.variant(
    "aclnnLogicalXor",
    result(NUMBERS, casts=False),
    header="aclnn_logical_xor.h",
    body=np.logical_xor,
    rules=[_parts_take_a_dimension],
    summary="Whether exactly one is true.",
)
logical_not = elementwise(
    "aclnnLogicalNot",
    "aclnn_logical_not.h",
    Input("self", REALS | BOOL),
    Output("out", REALS | BOOL, shape="self"),
    rules=[usual_rank_unless_contiguous("self", "out")],
    promotion=_truth,
    max_rank=DESCRIPTOR_RANK,
    summary="Whether self is false.",
)(np.logical_not)

for each in (logical_and, logical_or):
    each.in_place(dtypes=NUMBERS)
logical_not.in_place()
