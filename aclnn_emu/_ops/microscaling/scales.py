"""MX formats: FP4 or FP8 elements, of which each block shares a power of two, stored as E8M0.

Here elements and scales are float32 values; parameters with `coded=True` convert them. A tensor of
scales holds those of two neighbouring blocks side by side, on an extra last axis.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Shape
from aclnn_emu._ops.microscaling.blocks import blocked_shape, maxima, spread
from aclnn_emu._ops.quantization import casts

BLOCK = 32
OUTER_BLOCK = 512  # in the two-level form, so many elements also share a FLOAT scale
FLOAT4 = kit.dtypes("FLOAT4_E2M1 FLOAT4_E1M2")
FLOAT8 = kit.dtypes("FLOAT8_E5M2 FLOAT8_E4M3FN")
ELEMENTS = FLOAT4 | FLOAT8
E8M0 = kit.dtypes("FLOAT8_E8M0")
LARGEST = {each: float(casts.LIMITS[each][1]) for each in ELEMENTS}
LEAST_SCALE = np.float32(2.0**-127)  # its code is 0, so it is also the padding
LEAST_NORMAL = 2.0**-126  # of FLOAT and BF16
ROUNDINGS = "rint", "floor", "round"


def top_exponent(dtype: DType) -> int:
    return math.floor(math.log2(LARGEST[dtype]))


class Recipe(NamedTuple):
    """How to quantise. By default, as the OCP specification says, which may clip large elements.

    With a `limit`, a scale is the least that brings its block within that. A block that is not all
    zeros then counts as reaching at least `low_bound`.
    """

    dtype: DType
    rounding: str = "rint"  # FP8 has no other
    limit: float = 0
    low_bound: float = 0
    block: int = BLOCK
    narrowing: Callable[[Array], Array] | None = None  # of the peaks, before they decide the scales
    flushes: bool = False  # whether a block with the least scale gets elements of 0
    least_peak: float = 0  # or else, the peak below which a block gets them

    def scales(self, peaks: Array) -> Array:
        """For blocks with these largest magnitudes. NaN and infinity give NaN."""
        if self.narrowing:
            peaks = self.narrowing(peaks)
        if self.limit:
            fractions, exponents = np.frexp(np.maximum(peaks, self.low_bound) / self.limit)
            powers = np.ldexp(np.ceil(2 * fractions), exponents - 1)
        else:
            powers = np.ldexp(np.float32(1), np.frexp(peaks)[1] - 1 - top_exponent(self.dtype))
        scales = np.maximum(np.where(peaks == 0, 0, powers), LEAST_SCALE)
        return np.asarray(np.where(np.isfinite(peaks), scales, np.nan))

    def divisors(self, peaks: Array, scales: Array) -> Array:
        """The scales, with infinity for the blocks whose elements become 0."""
        is_flushed = scales == LEAST_SCALE if self.flushes else peaks < self.least_peak
        return np.where(is_flushed, np.inf, scales)

    def elements(self, values: Array) -> Array:
        """Saturated, with zero for NaN. FP8 is rounded when it is stored."""
        values = np.where(np.isnan(values), np.float32(0), values)
        return casts.saturated(values, self.dtype, casts.ROUNDINGS[self.rounding])


def scale_shape(shape: Shape, axis: int = -1, block: int = BLOCK) -> Shape:
    return (*blocked_shape(shape, axis, 2 * block), 2)


def paired(scales: Array, axis: int = -1) -> Array:
    """From one scale for each block along the axis, to the shape in which they are stored."""
    lanes = np.moveaxis(scales, axis, -1)
    if lanes.shape[-1] % 2:
        lanes = np.insert(lanes, lanes.shape[-1], LEAST_SCALE, -1)
    pairs = lanes.reshape(*lanes.shape[:-1], lanes.shape[-1] // 2, 2)
    return np.moveaxis(pairs, -2, axis % scales.ndim)


def unpaired(pairs: Array, axis: int = -1) -> Array:
    """The inverse of `paired`, but that it keeps the padding. `axis` is one of the elements'."""
    lanes = np.moveaxis(pairs, axis % (pairs.ndim - 1), -2)
    return np.moveaxis(lanes.reshape(*lanes.shape[:-2], 2 * lanes.shape[-2]), -1, axis)


def quantized(x: Array, recipe: Recipe, axis: int = -1) -> tuple[Array, Array]:
    """The elements of a float32 tensor, and their scales in pairs."""
    peaks = maxima(np.abs(x), axis, recipe.block)
    scales = recipe.scales(peaks)
    divisors = recipe.divisors(peaks, scales)
    elements = recipe.elements(x / spread(divisors, axis, recipe.block, x.shape[axis]))
    return elements, paired(scales, axis)


def dequantized(elements: Array, pairs: Array, axis: int = -1, block: int = BLOCK) -> Array:
    scales = spread(unpaired(pairs, axis), axis, block, elements.shape[axis])
    return np.multiply(elements, scales, dtype=np.float32)
