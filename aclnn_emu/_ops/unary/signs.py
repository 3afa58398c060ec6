"""Magnitudes, signs, and the parts of complex numbers."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op
from aclnn_emu._ops.unary.final_cast import ANY_NUMBER, has_final_cast
from aclnn_emu._ops.unary.functions import negative, sign
from aclnn_emu._ops.unary.table import (
    PLAIN_FORMAT,
    SAME_FORMAT,
    only_copies,
    out_has,
    out_has_room,
    plain_format_on_950,
    unary,
)

_PART_OF = {
    DType.COMPLEX32: DType.FLOAT16,
    DType.COMPLEX64: DType.FLOAT,
    DType.COMPLEX128: DType.DOUBLE,
}
_ABS_ON_A2 = kit.REALS | kit.BOOL | {DType.COMPLEX64}
_SIGNED = kit.ALL_FLOATS | kit.COMPLEX | kit.dtypes("INT32 INT64 BOOL")
_REAL_ON_950 = kit.dtypes("FLOAT FLOAT16 COMPLEX32 COMPLEX64")
_REAL_ON_A2 = _REAL_ON_950 | kit.COMPLEX


def _part(dtype: DType) -> DType:
    return _PART_OF.get(dtype, dtype)


def _complex32_as_bits(self: TensorInfo, promoted: DType) -> tuple[TensorInfo, DType]:
    """NumPy has no such type, so the body gets UINT32, which no caller can pass."""
    if self.dtype is DType.COMPLEX32:
        return self.as_bits(), DType.UINT32
    return self, promoted


_AS_BITS = kit.provide(("self", "promoted"), _complex32_as_bits)


def _unpacked(x: Array) -> Array:
    if x.dtype != np.uint32:
        return x
    return x[..., None].view(np.float16).astype(np.float32, order="C").view(np.complex64)[..., 0]


def _absolute(x: Array, /, into: Array | None) -> Array:
    result: Array = np.abs(_unpacked(x), out=into)
    return result


def _result_is_alike(self: TensorInfo, out: TensorInfo) -> None:
    if self.dtype is not DType.BF16:  # which aclnn_sign.cpp leaves to the final copy
        kit.require_same_dtype(self, out)
    kit.require_shape(out, self.shape)
    kit.require_result_dtype(out, self.dtype)


def _rank_suits_950(self: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels:  # angle_v2_tiling.cpp gives up, and leaves the kernel no cores
        kit.require_rank_at_most(self.name, self, kit.MAX_RANK)


def _angle(x: Array, /) -> Array:
    if x.dtype.kind == "c":
        return np.angle(x + 0)  # angle_v2_complex.h takes -0 for +0
    return np.where(np.isnan(x), x, np.where(x < 0, np.pi, 0))


unary(
    "Abs",
    "Magnitude.",
    _absolute,
    {
        "*": kit.REALS | kit.BOOL,
        "A2": _ABS_ON_A2,
        "A3": _ABS_ON_A2,
        "950": _ABS_ON_A2 | {DType.COMPLEX32},
    },
    kit.REALS | kit.BOOL,
    checks=[out_has(_part), SAME_FORMAT, PLAIN_FORMAT, _AS_BITS],
    names="self out",
)
unary(
    "Real",
    "The real part.",
    lambda x, /: _unpacked(x).real,
    {"*": kit.COMPLEX, "A2": _REAL_ON_A2, "A3": _REAL_ON_A2, "950": _REAL_ON_950},
    kit.dtypes("FLOAT FLOAT16 DOUBLE"),
    kit.FROM_910_TO_A3,
    checks=[out_has(_part), plain_format_on_950, only_copies(kit.FLOATS), _AS_BITS],
    names="self out",
)
op(
    "aclnnAngleV2",
    "",
    Input("x", kit.FLOATS | kit.INTEGERS | kit.dtypes("BOOL COMPLEX64"), alias="self"),
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        out_has(lambda dtype: _part(kit.int_to_float(dtype))),
        kit.done_if_empty("out"),
        *kit.in_tiling(_rank_suits_950),
        kit.given(out_has_room, "self"),
    ],
    promotion=kit.int_to_float,
    may_alias=True,
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    summary="The argument of a complex number; pi for a negative real one.",
)(_angle)
unary(
    "Neg",
    "-x.",
    negative,
    kit.ALL_FLOATS | kit.COMPLEX | kit.dtypes("INT8 INT32 INT64"),
    ANY_NUMBER,
    kit.SINCE_910_AND_310B,
    checks=[has_final_cast],
    casts=True,
)
unary(
    "Sign",
    "-1, 0 or 1, and 0 for NaN; x / |x| for a complex number.",
    sign,
    _SIGNED,
    kit.NUMBERS | kit.WIDE_UNSIGNED,
    checks=[_result_is_alike],
    products=kit.SINCE_A2,
    names="self result",
    max_rank=25,
)
unary(
    "Square",
    "x * x.",
    np.square,
    kit.FLOATS | kit.dtypes("INT32 INT64"),
    products="950",
    checks=[kit.only_on("950", kit.NOT_ALLOWED), SAME_FORMAT, PLAIN_FORMAT],
    names="self out",
)
