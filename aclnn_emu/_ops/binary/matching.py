"""Whether values match: nearly, throughout a tensor, or anywhere in one."""

import numpy as np

from aclnn_emu._base.products import FROM_910_TO_A3, SINCE_910
from aclnn_emu._ops.binary.operands import (
    ORDERED,
    elementwise,
    out_is_broadcast,
    require_uncast,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    as_peers,
    before_950,
    by_category,
    everywhere,
    is_floating,
    rounds,
)
from aclnn_emu._ops.old_kit import (
    BOOL,
    REALS,
    Arguments,
    Array,
    Bool,
    DType,
    Input,
    Output,
    Real,
    op,
    same_dtype,
)

_FEW_ELEMENTS = 10


@elementwise(
    "aclnnIsClose",
    "aclnn_isclose.h",
    Input("self", REALS | BOOL),
    Input("other", REALS | BOOL),
    Real("rtol"),
    Real("atol"),
    Bool("equalNan"),
    result(casts=False),
    rules=[same_dtype("self", "other"), out_is_broadcast, lambda a: require_uncast(a, DType.BOOL)],
    promotion=lambda a, dtype: dtype if is_floating(dtype) else DType.DOUBLE,
)
def is_close(self: Array, other: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    """|self - other| <= atol + rtol * |other|, with the tolerances rounded to FLOAT."""
    return np.isclose(self, other, np.float32(rtol), np.float32(atol), equal_nan)


@op(
    "aclnnEqual",
    "aclnn_equal.h",
    Input("self", ORDERED),
    Input("other", ORDERED),
    Output("out", BOOL, shape=lambda a: (1,)),
)
def equal(self: Array, other: Array) -> bool:
    """Whether two tensors have the same shape and the same values."""
    return np.array_equal(self, other)


def _by_count(a: Arguments, tensor: DType, scalar: DType) -> DType:
    return (by_category if a.other.size < _FEW_ELEMENTS else as_peers)(a, tensor, scalar)


@op(
    "aclnnIsInScalarTensor",
    "aclnn_isin.h",
    scalar("element", REALS, alias="self"),
    Input("testElements", REALS, alias="other"),
    Bool("assumeUnique"),
    Bool("invert"),
    Output("out", BOOL, ranks=[0]),
    rules=[rounds("self")],
    promotion=everywhere(_by_count),
    products=FROM_910_TO_A3,
)
def is_among(element: Array, test_elements: Array, assume_unique: bool, invert: bool) -> bool:
    """Whether a scalar is among a tensor's elements."""
    return bool((test_elements == element).any()) != invert


@elementwise(
    "aclnnIsInTensorScalar",
    "aclnn_isin_tensor_scalar.h",
    Input("element", REALS, alias="self"),
    scalar("testElement", REALS, alias="other"),
    Bool("assumeUnique"),
    Bool("invert"),
    result(BOOL, casts=False),
    rules=[rounds("other")],
    promotion=before_950(by_category),
    products=SINCE_910,
)
def is_scalar(element: Array, test_element: Array, assume_unique: bool, invert: bool) -> Array:
    """Whether each element is a given scalar."""
    return np.asarray(element != test_element if invert else element == test_element)
