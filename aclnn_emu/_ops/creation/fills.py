"""Operators that overwrite a tensor with one value. They do not read it."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import EVERY_NUMBER, require_fill_kernel
from aclnn_emu._ops.binary.promotions import rounds
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.moving import FLOAT8
from aclnn_emu._ops.results import require_conversion

_ZEROED = kit.NUMBERS | {DType.UINT16}
_ON_THE_CPU = kit.COMPLEX | kit.dtypes("DOUBLE INT16 UINT16")  # zero_op.cpp
_NARROW = kit.dtypes("FLOAT8_E5M2 FLOAT8_E4M3FN HIFLOAT8 FLOAT4_E1M2 FLOAT4_E2M1")


def _value_combines(out: TensorInfo, value: kit.ScalarInfo) -> None:
    if kit.promote(out.dtype, value.dtype) is DType.UNDEFINED:
        raise invalid(f"the dtypes {out.dtype} and {value.dtype} do not combine")


@op(
    "aclnnInplaceFillScalar",
    "aclnn_fill_scalar.h",
    Output(
        "selfRef",
        dict.fromkeys(("310P", "310B", "910"), kit.NUMBERS)
        | {"*": kit.NUMBERS | kit.WIDE_UNSIGNED},
        broadcasts=True,
        alias="out",
    ),
    kit.ScalarInput("value"),
    checks=[_value_combines, require_fill_kernel, rounds("value")],
    widens=False,
)
def fill(value: Array) -> Array:
    """Sets every element to a scalar."""
    return value


def _check_value(value: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if value.shape not in ((), (1,)):
        raise invalid(f"value has shape {list(value.shape)}; it must be [] or [1]")
    if out.size:
        require_conversion("selfRef", value.dtype, out.dtype, chip)


fill.variant(
    "aclnnInplaceFillTensor",
    Output("selfRef", kit.NUMBERS, broadcasts=True, alias="out"),
    Input("value", {"*": EVERY_NUMBER, "950": EVERY_NUMBER | FLOAT8}, promotes=False, coded=True),
    header="aclnn_fill_tensor.h",
    body=lambda value: value.reshape(()),
    checks=[_check_value],
    promotion=kit.dtype_from("out"),
    summary="Sets every element to the value of a one-element tensor.",
)


def _kernel_takes_rank(selfRef: TensorInfo) -> None:
    if selfRef.dtype in _ON_THE_CPU and selfRef.size and selfRef.rank > kit.MAX_RANK:
        raise kit.refused(f"selfRef is {selfRef}; in that dtype a card takes 8 dimensions at most")


op(
    "aclnnInplaceZero",
    "aclnn_zero.h",
    Output("selfRef", {"950": _ZEROED | _NARROW, "*": _ZEROED}, broadcasts=True, coded=True),
    checks=[_kernel_takes_rank],
    max_rank=kit.ANY_RANK,
    summary="Sets every element to zero.",
    gaps="4-bit tensors that are not contiguous",
)(lambda: np.float32(0))

op(
    "aclnnInplaceOne",
    "aclnn_ones.h",
    Output("selfRef", kit.REALS | kit.BOOL, const=True, broadcasts=True),
    summary="Sets every element to one.",
)(lambda: np.float32(1))
