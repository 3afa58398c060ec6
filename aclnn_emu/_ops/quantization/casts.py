"""From float32 to a narrow dtype, with a given scale or with one that the data decide.

The results suit an `Output` with `coded=True`, which rounds FP8 and packs INT4. As in the vendor's
quantisers, INT32 stands for eight INT4, so the last axis shrinks.
"""

from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Shape
from aclnn_emu._ops.quantization.packed import int4_to_words

INTEGERS = kit.dtypes("INT8 INT4 INT32")
FLOAT8 = kit.dtypes("FLOAT8_E4M3FN FLOAT8_E5M2 HIFLOAT8")
LIMITS: dict[DType, tuple[float, float]] = {
    DType.INT8: (-128, 127),
    DType.INT4: (-8, 7),
    DType.INT32: (-8, 7),
    DType.FLOAT8_E4M3FN: (-448, 448),
    DType.FLOAT8_E5M2: (-57344, 57344),
    DType.HIFLOAT8: (-32768, 32768),
    DType.FLOAT4_E2M1: (-6, 6),
    DType.FLOAT4_E1M2: (-1.75, 1.75),
}
_FLOAT4_STEPS = {DType.FLOAT4_E2M1: 0.5, DType.FLOAT4_E1M2: 0.25}  # below 2; they double from there

Rounding = Callable[[Array], Array]
Axes = int | Shape | None  # None is the whole tensor


def half_away(values: Array) -> Array:
    return np.asarray(np.trunc(values + np.copysign(0.5, values, dtype=np.float64)), np.float32)


ROUNDINGS: dict[str, Rounding] = {
    "rint": np.rint,
    "round": half_away,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
}


def saturated(values: Array, dtype: DType, rounding: Rounding = np.rint) -> Array:
    """`rounding` is for integers and FP4, to which NaN gives zero."""
    values = np.asarray(np.clip(values, *LIMITS[dtype]))
    if dtype in FLOAT8:
        return values
    values[np.isnan(values)] = 0
    if dtype in _FLOAT4_STEPS:
        steps = np.ldexp(np.float32(_FLOAT4_STEPS[dtype]), np.maximum(np.frexp(values)[1] - 1, 0))
        return np.asarray(rounding(values / steps) * steps)
    values = np.asarray(rounding(values))
    return int4_to_words(values) if dtype is DType.INT32 else values.astype(np.int8)


def saturated_float(values: Array, dtype: DType) -> Array:
    """For a saturating cast from FLOAT to 16 bits, to which NaN gives zero. FLOAT needs no cast."""
    if dtype is DType.FLOAT:
        return values
    largest = 65504 if dtype is DType.FLOAT16 else 255 * 2.0**120
    return np.asarray(np.nan_to_num(np.clip(values, -largest, largest)))


def affine(x: Array, scale: Array, offset: Array | None = None, divides: bool = False) -> Array:
    """x * scale + offset, or x / scale + offset: what static quantisation saturates."""
    values: Array = x / scale if divides else x * scale
    return values if offset is None else values + offset


def dynamic(
    x: Array,
    dtype: DType = DType.INT8,
    axes: Axes = -1,
    rounding: Rounding = np.rint,
    largest: float = 0,
) -> tuple[Array, Array]:
    """Symmetric: the elements, and the scales that restore them, which lack the axes.

    The greatest magnitude along the axes becomes `largest`, by default the dtype's own. Zeros stay
    zeros, with a scale of zero.
    """
    peaks = np.abs(x).max(axes, keepdims=True, initial=0)
    scales = peaks / np.float32(largest or LIMITS[dtype][1])
    return saturated(x / divisors(scales), dtype, rounding), scales.squeeze(axes)


def smoothed(x: Array, smoothing: Array | None) -> Array:
    return x if smoothing is None else x * smoothing


def dynamic_asymmetric(
    x: Array, dtype: DType = DType.INT8, axes: Axes = -1, largest: float = 0, least_scale: float = 0
) -> tuple[Array, Array, Array]:
    """Maps the range along the axes to the dtype's: x is about (elements - offsets) * scales."""
    low, high = (-largest, largest) if largest else LIMITS[dtype]
    top = x.max(axes, keepdims=True)
    spans = top - x.min(axes, keepdims=True)
    scales = spans / np.float32(high - low)
    if least_scale:
        scales = np.fmax(scales, least_scale)  # in place of NaN too: dynamic_quant_base.h
    offsets = np.float32(high) - top / scales
    elements = saturated(x / scales + offsets, dtype)
    return elements, scales.squeeze(axes), offsets.squeeze(axes)


def divisors(scales: Array) -> Array:
    """With one in place of zero."""
    return np.where(scales == 0, np.float32(1), scales)
