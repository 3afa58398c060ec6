"""The values of the dtypes in which the emulator does no arithmetic, by their unsigned codes."""

import functools
from typing import Any

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType, dtypes
from aclnn_emu._nn.storage import unpack

CODED = dtypes("INT4 UINT1 FLOAT4_E2M1 FLOAT4_E1M2 FLOAT8_E8M0 HIFLOAT8 COMPLEX32")
_IN_ML_DTYPES = {DType.FLOAT4_E2M1: "float4_e2m1fn", DType.FLOAT8_E8M0: "float8_e8m0fnu"}
_FLOAT4_SIGN = 8
_HIFLOAT8_SIGN = _HIFLOAT8_NAN = 0x80  # there is no negative zero
_HIFLOAT8_INFINITY = 0x6F
# The mantissa of HIFLOAT8 shrinks as its exponent grows. Blocks of codes: the first, how many
# exponents of each sign, the least of them, mantissa bits.
_HIFLOAT8_BLOCKS = ((0x10, 1, 1, 3), (0x20, 2, 2, 3), (0x40, 4, 4, 2), (0x60, 8, 8, 1))


def _library_type(name: str) -> Any:
    import ml_dtypes  # slow to import, and most programs never need it

    return getattr(ml_dtypes, name)


def _hifloat8_magnitudes() -> Array:
    """By code. That of infinity has the value that the pattern would give it."""
    table = np.zeros(_HIFLOAT8_SIGN, np.float32)
    table[1:8] = 2.0 ** np.arange(-22, -15)
    table[8:16] = 1 + np.arange(8) / 8
    for first, count, least, bits in _HIFLOAT8_BLOCKS:
        exponents = np.outer((1, -1), least + np.arange(count))
        block = np.outer(2.0**exponents, 1 + np.arange(2**bits) / 2**bits).ravel()
        table[first : first + block.size] = block
    return table


@functools.cache
def _values(dtype: DType) -> Array:
    """By code."""
    codes = np.arange(1 << dtype.bits, dtype=np.uint8)
    if dtype in _IN_ML_DTYPES:
        return np.asarray(codes.view(_library_type(_IN_ML_DTYPES[dtype])), np.float32)
    if dtype is DType.UINT1:
        return codes
    if dtype is DType.INT4:
        return (codes << 4).view(np.int8) >> 4
    if dtype is DType.FLOAT4_E1M2:
        quarters = np.arange(_FLOAT4_SIGN, dtype=np.float32) / 4
        return np.concatenate((quarters, -quarters))
    magnitudes = _hifloat8_magnitudes()
    magnitudes[_HIFLOAT8_INFINITY] = np.inf
    values = np.concatenate((magnitudes, -magnitudes))
    values[_HIFLOAT8_NAN] = np.nan
    return values


def decode(codes: Array, dtype: DType) -> Array:
    """As float32, complex64, or integers of a byte."""
    if dtype is DType.COMPLEX32:
        parts = codes.ravel().view(np.float16).astype(np.float32)
        return parts.view(np.complex64).reshape(codes.shape)
    return np.asarray(_values(dtype)[codes])


@functools.cache
def _values_by_byte(dtype: DType) -> Array:
    """All values of a byte are one item, so that a single np.take finds them."""
    values = decode(unpack(np.arange(256, dtype=np.uint8), dtype.bits), dtype).astype(np.float32)
    return values.view(f"V{values.nbytes // 256}")


def decode_bytes(data: Array, dtype: DType) -> Array:
    """Unpacks along the last axis and decodes, in one pass, as float32."""
    values: Array = _values_by_byte(dtype).take(data, mode="clip").view(np.float32)
    return values


def encode(values: Array, dtype: DType) -> Array:
    """Floats round as the device's cast rounds them, and integers keep their low bits."""
    if dtype is DType.COMPLEX32:
        parts = values.astype(np.complex64).ravel().view(np.float32)
        return parts.astype(np.float16).view(np.uint32).reshape(values.shape)
    if dtype in (DType.INT4, DType.UINT1):
        return np.asarray(values.astype(np.int8).view(np.uint8) & (1 << dtype.bits) - 1)
    values = values.astype(np.float32, copy=False)
    if dtype is DType.FLOAT8_E8M0:
        return values.astype(_library_type(_IN_ML_DTYPES[dtype])).view(np.uint8)
    codes = _as_hifloat8(values) if dtype is DType.HIFLOAT8 else _as_float4(values, dtype)
    return np.asarray(codes, np.uint8)


def _as_float4(values: Array, dtype: DType) -> Any:
    """By way of BF16, with ties to even. It saturates, and NaN gives zero."""
    values = np.nan_to_num(values.astype(_library_type("bfloat16")).astype(np.float32))
    magnitudes = _values(dtype)[:_FLOAT4_SIGN]
    midpoints = (magnitudes[:-1] + magnitudes[1:]) / 2
    down, up = midpoints.searchsorted(abs(values)), midpoints.searchsorted(abs(values), "right")
    return np.where(down % 2, up, down) | _FLOAT4_SIGN * np.signbit(values)


def _as_hifloat8(values: Array) -> Any:
    """To the nearest, with ties away from zero."""
    magnitudes = _hifloat8_magnitudes()
    ascending = magnitudes.argsort().astype(np.uint8)
    midpoints = (magnitudes[ascending[:-1]] + magnitudes[ascending[1:]]) / 2
    codes = ascending[midpoints.searchsorted(abs(values), "right")]
    signed = np.where((values < 0) & (codes != 0), codes | _HIFLOAT8_SIGN, codes)
    return np.where(np.isnan(values), _HIFLOAT8_NAN, signed)
