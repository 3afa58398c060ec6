"""Magnitudes, signs, and the parts of complex numbers."""

import numpy as np

from aclnn_emu._ops.kit import (
    ALL_FLOATS,
    BOOL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    DType,
    Layout,
    dtypes,
    int_to_float,
)
from aclnn_emu._ops.unary.functions import negative, sign
from aclnn_emu._ops.unary.table import (
    PLAIN_FORMAT,
    SAME_FORMAT,
    SINCE_910,
    SINCE_A2,
    only_on,
    out_has,
    plain_format_on_950,
    unary,
)

_PART_OF = {
    DType.COMPLEX32: DType.FLOAT16,
    DType.COMPLEX64: DType.FLOAT,
    DType.COMPLEX128: DType.DOUBLE,
}
_ABS_ON_A2 = REALS | BOOL | {DType.COMPLEX64}
_REAL_ON_950 = dtypes("FLOAT FLOAT16 COMPLEX32 COMPLEX64")
_REAL_ON_A2 = _REAL_ON_950 | COMPLEX


def _part(a: Arguments, dtype: DType) -> DType:
    return _PART_OF.get(dtype, dtype)


def _complex32_as_bits(a: Arguments) -> None:
    """NumPy has no such type, so the body gets UINT32, which no caller can pass."""
    x = a.self
    if x.dtype is DType.COMPLEX32:
        a.promoted = DType.UINT32
        a.self = Layout(x.shape, x.strides, x.offset, a.promoted, x.format, x.storage_shape)


def _unpacked(x: Array) -> Array:
    if x.dtype != np.uint32:
        return x
    return x[..., None].view(np.float16).astype(np.float32, order="C").view(np.complex64)[..., 0]


def _absolute(x: Array, *, into: Array | None = None) -> Array:
    result: Array = np.abs(_unpacked(x), out=into)
    return result


def _angle(x: Array) -> Array:
    if x.dtype.kind == "c":
        return np.angle(x)
    return np.where(np.isnan(x), x, np.where(x < 0, np.pi, 0))


unary(
    "Abs",
    "Magnitude.",
    _absolute,
    {"*": REALS | BOOL, "A2": _ABS_ON_A2, "A3": _ABS_ON_A2, "950": _ABS_ON_A2 | {DType.COMPLEX32}},
    REALS | BOOL,
    rules=[out_has(_part), SAME_FORMAT, PLAIN_FORMAT, _complex32_as_bits],
    names="self out",
)
unary(
    "Real",
    "The real part.",
    lambda x: _unpacked(x).real,
    {"*": COMPLEX, "A2": _REAL_ON_A2, "A3": _REAL_ON_A2, "950": _REAL_ON_950},
    dtypes("FLOAT FLOAT16 DOUBLE"),
    "910 A2 A3",
    rules=[out_has(_part), plain_format_on_950, _complex32_as_bits],
    names="self out",
)
unary(
    "AngleV2",
    "The argument of a complex number; pi for a negative real one.",
    _angle,
    FLOATS | INTEGERS | dtypes("BOOL COMPLEX64"),
    FLOATS,
    SINCE_A2,
    rules=[out_has(lambda a, dtype: _part(a, int_to_float(a, dtype)))],
    promotion=int_to_float,
    names="x out",
    const=["out"],
)
unary(
    "Neg",
    "-x.",
    negative,
    ALL_FLOATS | COMPLEX | dtypes("INT8 INT32 INT64"),
    REALS | COMPLEX | WIDE_UNSIGNED,
    SINCE_910 + " 310B",
    casts=True,
)
unary(
    "Sign",
    "-1, 0 or 1, and 0 for NaN; x / |x| for a complex number.",
    sign,
    ALL_FLOATS | COMPLEX | dtypes("INT32 INT64 BOOL"),
    products=SINCE_A2,
    names="self result",
    max_rank=25,
)
unary(
    "Square",
    "x * x.",
    np.square,
    FLOATS | dtypes("INT32 INT64"),
    products="950",
    rules=[only_on("950"), SAME_FORMAT, PLAIN_FORMAT],
    names="self out",
)
