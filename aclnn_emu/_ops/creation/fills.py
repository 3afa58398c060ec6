"""Operators that overwrite a tensor with one value. They do not read it."""

import numpy as np

from aclnn_emu._ops.old_kit import (
    BOOL,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    DType,
    Input,
    Layout,
    Output,
    ScalarInput,
    dtype_from,
    dtypes,
    invalid,
    left_out,
    op,
    promote,
)
from aclnn_emu._ops.reduction.conditions import ANY_RANK

_ZEROED = NUMBERS | {DType.UINT16}
_FLOAT8 = dtypes("FLOAT8_E5M2 FLOAT8_E4M3FN HIFLOAT8")
_FLOAT4 = dtypes("FLOAT4_E1M2 FLOAT4_E2M1")


def _value_combines(a: Arguments) -> None:
    if promote(a.selfRef.dtype, a.value.dtype) is DType.UNDEFINED:
        raise invalid(f"the dtypes {a.selfRef.dtype} and {a.value.dtype} do not combine")


@op(
    "aclnnInplaceFillScalar",
    "aclnn_fill_scalar.h",
    Output("selfRef", {"310P": NUMBERS, "910": NUMBERS, "*": NUMBERS | WIDE_UNSIGNED}),
    ScalarInput("value"),
    rules=[_value_combines],
    widens=False,
)
def fill(value: Array) -> Array:
    """Sets every element to a scalar."""
    return value


def _value_is_single(a: Arguments) -> None:
    if a.value.shape not in ((), (1,)):
        raise invalid(f"value has shape {list(a.value.shape)}; it must be [] or [1]")


fill.variant(
    "aclnnInplaceFillTensor",
    Output("selfRef", NUMBERS),
    Input("value", NUMBERS | WIDE_UNSIGNED),
    header="aclnn_fill_tensor.h",
    body=lambda value: value.reshape(()),
    rules=[_value_is_single],
    promotion=dtype_from("selfRef"),
    summary="Sets every element to the value of a one-element tensor.",
)


def _narrow_floats_as_bytes(a: Arguments) -> None:
    """Zero has the same bits in all of them, and NumPy has no HIFLOAT8."""
    old = a.selfRef
    if old.dtype in _FLOAT4 and old.size:
        raise left_out(f"zeroing {old.dtype}")
    if old.dtype in _FLOAT8:
        a.promoted = DType.UINT8
        a.selfRef = Layout(
            old.shape, old.strides, old.offset, a.promoted, old.format, old.storage_shape
        )


op(
    "aclnnInplaceZero",
    "aclnn_zero.h",
    Output("selfRef", {"950": _ZEROED | _FLOAT8 | _FLOAT4, "*": _ZEROED}),
    rules=[_narrow_floats_as_bytes],
    max_rank=ANY_RANK,
    summary="Sets every element to zero.",
    gaps="FLOAT4 dtypes",
)(lambda: np.float32(0))

op(
    "aclnnInplaceOne",
    "aclnn_ones.h",
    Output("selfRef", REALS | BOOL, const=True),
    summary="Sets every element to one.",
)(lambda: np.float32(1))
