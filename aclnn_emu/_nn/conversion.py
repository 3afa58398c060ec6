"""Between the bytes of a dtype and the NumPy type in which mathematics is done on it."""

import functools
import struct
from typing import Any

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import Category, DType, dtypes
from aclnn_emu._base.findings import unsupported
from aclnn_emu._base.status import Status
from aclnn_emu._nn.descriptors import ScalarValue
from aclnn_emu._nn.infos import ScalarInfo, TensorInfo
from aclnn_emu._nn.layout import WORTH_THE_KERNEL
from aclnn_emu._nn.quiet import quietly

_NATIVE = dtypes(
    "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL COMPLEX64 "
    "COMPLEX128"
)
_IN_ML_DTYPES = {
    DType.BF16: "bfloat16",
    DType.FLOAT8_E5M2: "float8_e5m2",
    DType.FLOAT8_E4M3FN: "float8_e4m3fn",
}
_FLOAT_CODES = {DType.FLOAT: "f", DType.DOUBLE: "d"}
_STRUCT_CODES = _FLOAT_CODES | {DType.INT32: "i", DType.INT64: "q"}
_RECODED = "ef", "fe", "Ef", "fE"  # by NumPy's characters: FLOAT16 or BF16, and FLOAT


@functools.cache
def numpy_type(dtype: DType) -> np.dtype[Any]:
    if dtype in _NATIVE:
        return np.dtype(dtype.storage)
    if dtype not in _IN_ML_DTYPES:
        raise unsupported(f"arithmetic on {dtype}", Status.INNER_NULLPTR)
    import ml_dtypes  # slow to import, and most programs never need it

    found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _IN_ML_DTYPES[dtype]))
    return found


@functools.cache
def compute_type(dtype: DType) -> np.dtype[Any]:
    """Narrow floats compute in float32, and round once at the end."""
    is_narrow = dtype.category is Category.FLOATING and dtype.bits < 32
    return np.dtype(np.float32) if is_narrow else numpy_type(dtype)


def _suits_kernel(values: Array, target: np.dtype[Any]) -> bool:
    return values.size >= WORTH_THE_KERNEL and values.dtype.char + target.char in _RECODED


def _recoded(values: Array, target: np.dtype[Any], out: Array | None = None) -> Array:
    from aclnn_emu._kernels.halves import recoded  # most programs need no kernel

    return recoded(values, target, out)


def assign(target: Array, values: Array) -> None:
    """Converts and stores, in one pass where it can. The values broadcast."""
    is_dense = values.flags.c_contiguous and target.flags.c_contiguous
    if is_dense and values.shape == target.shape and _suits_kernel(values, target.dtype):
        _recoded(values, target.dtype, target)
    else:
        target[...] = convert(values, target.dtype)


def convert(values: Array, target: np.dtype[Any]) -> Array:
    if _suits_kernel(values, target):
        return _recoded(values, target)
    if values.dtype.kind == "c" and target.kind not in "cb":
        values = values.real
    return values.astype(target, copy=False)


def cast_to_integers(values: Array, target: DType) -> Array:
    """As a card casts floats. NaN gives 0.

    The rest saturates at 32 or 64 bits, of which a narrow target keeps some.
    """
    is_narrow = target.bits < 32
    wide = np.dtype("i4" if is_narrow else "i8" if target is DType.UINT32 else target.storage)
    limits = np.iinfo(wide)
    values = values.real if values.dtype.kind == "c" else values
    values = convert(values, np.dtype(np.float32)) if values.itemsize < 4 else values
    low, high = float(limits.min), float(limits.max + 1)
    whole = np.asarray(values.astype(wide))
    if not low <= values.min() <= values.max() < high:
        whole[values < low] = limits.min
        whole[values >= high] = limits.max
        whole[np.isnan(values)] = 0
        if target is DType.UINT8:  # goes by way of INT64 (cast_struct.h), whose low byte is then 0
            whole[(values >= high) & (values < 2.0**63)] = 0
    return whole


def load(array: Array, dtype: DType, promoted: DType) -> Array:
    """An operand as the promoted dtype holds it, ready to compute with."""
    values = convert(array.view(numpy_type(dtype)), numpy_type(promoted))
    return convert(values, compute_type(promoted))


def store(result: Array, promoted: DType, out: Array, dtype: DType) -> None:
    target = numpy_type(dtype)
    out.view(target)[...] = convert(convert(np.asarray(result), numpy_type(promoted)), target)


def rounded(values: Any, dtype: DType) -> Array:
    """The nearest values that the dtype holds, in its compute type."""
    return convert(convert(np.asarray(values), numpy_type(dtype)), compute_type(dtype))


def as_promoted(values: Array, promoted: DType, out: TensorInfo) -> Array:
    """The rounding that `casts=True` does, for the operators that allow an output of any dtype."""
    return values if out.dtype is promoted else rounded(values, promoted)


def scalar_as(value: ScalarValue | ScalarInfo, target: np.dtype[Any]) -> Array:
    own = np.ndarray((), numpy_type(value.dtype), bytearray(value.data))  # bytes cost an exception
    return own if own.dtype is target else quietly(convert, own, target)


def numpy_scalar(value: ScalarValue | ScalarInfo, target: np.dtype[Any]) -> Any:
    """Call it quietly."""
    if target.kind == "f" and (code := _FLOAT_CODES.get(value.dtype)):
        return target.type(*struct.unpack(code, value.data))  # the same, in half the time
    return scalar_as(value, target)[()]


def number(value: ScalarValue | ScalarInfo) -> Any:
    """As a Python bool, int, float or complex."""
    if code := _STRUCT_CODES.get(value.dtype):
        return struct.unpack(code, value.data)[0]
    return scalar_as(value, compute_type(value.dtype)).item()
