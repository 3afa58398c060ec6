"""Whether values match: nearly, throughout a tensor, or anywhere in one."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.equality import differs, equals
from aclnn_emu._ops.binary.operands import (
    ORDERED,
    binary,
    elementwise,
    promoted_in,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    before_950,
    by_category,
    everywhere,
    is_floating,
    rounds,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op
from aclnn_emu._ops.moving import FLOAT4, FLOAT8
from aclnn_emu._ops.results import require_conversion

_FEW_ELEMENTS = 10


def _out_holds_truths(self: TensorInfo, other: TensorInfo, out: TensorInfo) -> None:
    kit.require_shape(out, kit.broadcast_shape(self, other))
    kit.require_result_dtype(out, DType.BOOL)


def _compared_in(combined: DType, chip: kit.Chip) -> DType:
    if combined is DType.INT32 and chip.has_register_kernels:  # is_close_dag.h
        return DType.FLOAT
    return combined if is_floating(combined) else DType.DOUBLE


def _tolerances_not_negative(
    self: TensorInfo, rtol: float, atol: float, out: TensorInfo, chip: kit.Chip
) -> None:
    """is_close_tiling_arch35.cpp; the other dtypes go to the AI CPU."""
    if chip.has_register_kernels and out.size and self.dtype in kit.FLOATS | {DType.INT32}:
        for name, value in (("rtol", rtol), ("atol", atol)):
            if np.float32(value) < 0:
                raise kit.refused(f"{name} is {value}; on the 950 it cannot be negative")


@binary(
    "aclnnIsClose",
    "aclnn_isclose.h",
    kit.REALS | kit.BOOL,
    kit.Real("rtol"),
    kit.Real("atol"),
    kit.Bool("equalNan"),
    Output("out"),
    checks=[kit.same_dtype("self", "other"), _out_holds_truths, _tolerances_not_negative],
    promotion=_compared_in,
)
def is_close(self: Array, other: Array, rtol: float, atol: float, equal_nan: bool, /) -> Array:
    """|self - other| <= atol + rtol * |other|, with the tolerances rounded to FLOAT."""
    return np.isclose(self, other, np.float32(rtol), np.float32(atol), equal_nan)


def _float_for_bf16(combined: DType) -> DType:
    """So an integer beside BF16 is not rounded to that (aclnn_equal.cpp)."""
    return DType.FLOAT if combined is DType.BF16 else combined


def _are_cast(self: TensorInfo, other: TensorInfo, promoted: DType, chip: kit.Chip) -> None:
    if self.size and self.shape == other.shape:  # else the shapes give the answer
        for each in (self, other):
            require_conversion(each.name, each.dtype, promoted, chip)


@op(
    "aclnnEqual",
    "aclnn_equal.h",
    Input("self", ORDERED | FLOAT8 | FLOAT4, coded=True),
    Input("other", ORDERED | FLOAT8 | FLOAT4, coded=True),
    Output("out", kit.BOOL, shape=lambda: (1,)),
    checks=[promoted_in(ORDERED), _are_cast],
    promotion=_float_for_bf16,
)
def equal(self: Array, other: Array) -> bool:
    """Whether two tensors have the same shape and the same values."""
    return np.array_equal(self, other)


def _by_count(tensor: DType, scalar: DType, other: TensorInfo) -> DType:
    """The elements of the storage count, not those of the view (aclnn_isin.cpp)."""
    are_few = math.prod(other.storage_shape) < _FEW_ELEMENTS
    return (by_category if are_few else kit.promote)(tensor, scalar)


@op(
    "aclnnIsInScalarTensor",
    "aclnn_isin.h",
    scalar("element", kit.REALS, alias="self"),
    Input("testElements", kit.REALS, alias="other"),
    kit.Bool("assumeUnique"),
    kit.Bool("invert"),
    Output("out", kit.BOOL, ranks=[0]),
    checks=[rounds("self")],
    promotion=everywhere(_by_count),
    products=kit.FROM_910_TO_A3,
)
def is_among(element: Array, test_elements: Array, /, invert: bool, chip: kit.Chip) -> bool:
    """Whether a scalar is among a tensor's elements."""
    return bool(equals(test_elements, element, chip).any()) != invert


@elementwise(
    "aclnnIsInTensorScalar",
    "aclnn_isin_tensor_scalar.h",
    Input("element", kit.REALS, alias="self"),
    scalar("testElement", kit.REALS, alias="other"),
    kit.Bool("assumeUnique"),
    kit.Bool("invert"),
    result(kit.BOOL, casts=False),
    checks=[rounds("other")],
    promotion=before_950(by_category),
    products=kit.SINCE_910,
)
def is_scalar(element: Array, test_element: Array, /, invert: bool, chip: kit.Chip) -> Array:
    """Whether each element is a given scalar."""
    return differs(element, test_element) if invert else equals(element, test_element, chip)
