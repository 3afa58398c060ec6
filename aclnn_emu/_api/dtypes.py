"""Between NumPy's dtypes and aclDataType, and between arrays and the bytes on the device."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from aclnn_emu._base.dtypes import DType, dtypes
from aclnn_emu._nn.storage import pack, unpack

_NATIVE = dtypes(
    "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL COMPLEX64 "
    "COMPLEX128"
)
_IN_ML_DTYPES = {
    DType.BF16: "bfloat16",
    DType.FLOAT8_E5M2: "float8_e5m2",
    DType.FLOAT8_E4M3FN: "float8_e4m3fn",
    DType.FLOAT8_E8M0: "float8_e8m0fnu",
    DType.FLOAT4_E2M1: "float4_e2m1fn",
    DType.INT4: "int4",
}
_AS_BITS = dtypes("HIFLOAT8 COMPLEX32 FLOAT4_E1M2")
_BY_NAME = {np.dtype(each.storage).name: each for each in sorted(_NATIVE)}
_BY_NAME |= {name: each for each, name in _IN_ML_DTYPES.items()}
_BY_NAME |= {f"acl_{each}".lower(): each for each in sorted({*_BY_NAME.values(), *_AS_BITS})}


def acl_dtype(dtype: DTypeLike) -> DType:
    found = _BY_NAME.get(dtype.lower()) if isinstance(dtype, str) else None
    try:
        return _BY_NAME[np.dtype(dtype).name] if found is None else found
    except (KeyError, TypeError):
        names = ", ".join(name.upper() if "acl_" in name else name for name in _BY_NAME)
        raise TypeError(f"the device has no dtype {dtype}; allowed: {names}") from None


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """For a type that NumPy lacks, the unsigned integer that holds its bits."""
    name = _IN_ML_DTYPES.get(dtype)
    found: np.dtype[Any] = np.dtype(
        getattr(importlib.import_module("ml_dtypes"), name) if name else dtype.storage
    )
    return found


def encode(array: NDArray[Any], dtype: DType) -> NDArray[np.uint8]:
    if dtype in _AS_BITS and array.dtype.kind not in "iu":
        raise TypeError(f"NumPy lacks ACL_{dtype}, so give its bits as integers")
    data = np.ascontiguousarray(array, numpy_dtype(dtype)).reshape(-1).view(np.uint8)
    return pack(data, dtype.bits)


def decode(data: NDArray[np.uint8], dtype: DType, count: int) -> NDArray[Any]:
    return unpack(data, dtype.bits).view(numpy_dtype(dtype))[:count]
