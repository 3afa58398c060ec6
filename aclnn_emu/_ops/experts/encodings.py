"""The ways in which routing quantises each row, by the vendor's quantMode."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import Limits
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo
from aclnn_emu._ops.microscaling import scales
from aclnn_emu._ops.microscaling.blocks import maxima, spread
from aclnn_emu._ops.quantization import casts
from aclnn_emu._ops.quantization.packed import leading_bits

UNQUANTIZED = -1
_WIDE_BLOCK = 128
_FLOAT = np.finfo(np.float32)
_LEAST_PEAK = 1e-4  # of the modes that keep tiny blocks from filling the whole range

_Encoded = tuple[Array, Array | None]


class Encoding(NamedTuple):
    """`apply` gives the elements and the scales of float32 rows; `scale_shape` is one row's."""

    dtype: DType
    apply: Callable[[Array, DType], _Encoded]
    scale_shape: Callable[[int], Shape] | None = None
    scale_dtype: DType = DType.FLOAT
    factors: str = ""  # "static" multiplies by one given scale first, and "smooth" by a row of them


def _cast(rows: Array, dtype: DType) -> _Encoded:
    return rows, None


def _saturated(rows: Array, dtype: DType) -> _Encoded:
    return casts.saturated(rows, dtype), None


def _microscaled(rows: Array, dtype: DType, least_peak: float = 0) -> _Encoded:
    """The kernels see only the BF16 bits of a peak: moe_v3_gather_mxfp8_quant.h."""
    limit = scales.LARGEST[dtype] if dtype in scales.FLOAT8 else 0
    recipe = scales.Recipe(
        dtype,
        limit=limit,
        low_bound=limit * float(_FLOAT.smallest_normal),  # only a peak of 0 gets the least scale
        narrowing=lambda peaks: np.maximum(leading_bits(peaks, count=16), least_peak),
    )
    return scales.quantized(rows, recipe)


def _divided(rows: Array, dtype: DType, steps: Array) -> Array:
    divisors = spread(np.where(steps == 0, np.float32(1), steps), -1, _WIDE_BLOCK, rows.shape[-1])
    return scales.Recipe(dtype).elements(rows / divisors)


def _by_powers(rows: Array, dtype: DType, low_bound: float = 0) -> _Encoded:
    peaks = np.maximum(maxima(np.abs(rows), -1, _WIDE_BLOCK), low_bound)
    # moe_v3_gather_fp8_group_quant.h works on exponents, and gives each block a normal number.
    powers = scales.Recipe(dtype, limit=scales.LARGEST[dtype]).scales(np.fmin(peaks, _FLOAT.max))
    steps = np.maximum(powers, _FLOAT.smallest_normal)
    return _divided(rows, dtype, steps), steps


def _by_peaks(rows: Array, dtype: DType) -> _Encoded:
    steps = maxima(np.abs(rows), -1, _WIDE_BLOCK) / scales.LARGEST[dtype]
    return _divided(rows, dtype, steps), np.pad(steps, [(0, 0), (0, steps.shape[1] % 2)])


def _one(width: int) -> Shape:
    return ()


def _pairs(width: int, block: int = scales.BLOCK) -> Shape:
    return scales.scale_shape((width,), block=block)


def _flat_pairs(width: int) -> Shape:
    return (2 * _pairs(width)[0],)


def _wide_blocks(width: int) -> Shape:
    return (-(-width // _WIDE_BLOCK),)


_E5M2, _E8M0 = DType.FLOAT8_E5M2, DType.FLOAT8_E8M0
_OF_E5M2 = {  # the next mode is the same for FLOAT8_E4M3FN
    2: Encoding(_E5M2, _microscaled, _flat_pairs, _E8M0),
    4: Encoding(_E5M2, _by_powers, _wide_blocks),
    11: Encoding(_E5M2, _by_peaks, partial(_pairs, block=_WIDE_BLOCK)),
    14: Encoding(_E5M2, partial(_by_powers, low_bound=_LEAST_PEAK), _wide_blocks),
    16: Encoding(_E5M2, partial(_microscaled, least_peak=_LEAST_PEAK), _flat_pairs, _E8M0),
}
ENCODINGS = {
    0: Encoding(DType.INT8, _saturated, factors="static"),
    1: Encoding(DType.INT8, casts.dynamic, _one, factors="smooth"),
    6: Encoding(DType.HIFLOAT8, _cast),
    7: Encoding(DType.HIFLOAT8, _saturated, factors="static"),
    8: Encoding(DType.HIFLOAT8, casts.dynamic, _one),
    9: Encoding(DType.FLOAT4_E2M1, _microscaled, _pairs, _E8M0),
    13: Encoding(DType.INT4, casts.dynamic, _one, factors="smooth"),
    **_OF_E5M2,
    **{mode + 1: each._replace(dtype=DType.FLOAT8_E4M3FN) for mode, each in _OF_E5M2.items()},
}


def checked_encoding(
    mode: int, modes: Shape, x: TensorInfo, out: TensorInfo, limits: Limits
) -> Encoding | None:
    allowed = ", ".join(map(str, modes))
    limits.require(mode in modes, f"quantMode is {mode}; allowed on this product: {allowed}")
    encoding = ENCODINGS.get(mode)
    reason = f"with quantMode {mode}"
    limits.dtype(out, [encoding.dtype if encoding else x.dtype], reason)
    if encoding:
        limits.dtype(x, kit.FLOATS, reason)
        is_whole = encoding.dtype.bits == 8 or not x.shape[-1] % 2
        limits.require(is_whole, f"{x.name} is {x}; its last size must be even {reason}")
    return encoding
