"""Where each element of a resized axis comes from, and with what weights."""

import enum
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops.image.separable import matrix_of
from aclnn_emu._ops.kit import Array

CUBIC_SHARPNESS = -0.75
_SMOOTH_CUBIC_SHARPNESS = -0.5
_LARGEST_STEP = 2.0**31


class Filter(enum.Enum):
    NEAREST = "the nearest element before"
    NEAREST_EXACT = "the element nearest to each centre"
    LINEAR = "linear interpolation"
    CUBIC = "cubic interpolation"
    SMOOTH_LINEAR = "linear interpolation with antialiasing"
    SMOOTH_CUBIC = "cubic interpolation with antialiasing"

    @property
    def copies(self) -> bool:
        return self in (Filter.NEAREST, Filter.NEAREST_EXACT)


class Zeros(enum.Enum):
    """What a kernel multiplies by 0 where a result lies right on an element."""

    NEIGHBOURS = enum.auto()
    ITSELF = enum.auto()
    NOTHING = enum.auto()


def cubic(distance: Array, sharpness: float = CUBIC_SHARPNESS) -> Array:
    """Keys' convolution kernel."""
    x = np.abs(distance)
    near = ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1
    return np.where(x < 1, near, np.where(x < 2, (((x - 5) * x + 8) * x - 4) * sharpness, 0))


class Resizing(NamedTuple):
    """Of one axis. A positive `scale` stands in for the ratio of the sizes."""

    filter: Filter
    size: int
    new_size: int
    scale: float = 0
    aligns_corners: bool = False
    sums_runs: bool = False  # a gradient goes by `runs`
    zeros: Zeros | None = None  # None: the neighbours, but an axis that stays is skipped

    @property
    def step(self) -> float:
        """The distance in the source between neighbours in the result."""
        if self.aligns_corners:
            return (self.size - 1) / (self.new_size - 1) if self.new_size > 1 else 0
        return min(1 / self.scale, _LARGEST_STEP) if self.scale > 0 else self.size / self.new_size

    def nearest(self) -> Array:
        """In float32, whose rounding decides the borderline cases on hardware too."""
        positions = np.arange(self.new_size, dtype=np.float32)
        positions += 0.5 * (self.filter is Filter.NEAREST_EXACT)
        sources = (positions * np.float32(self.step)).astype(np.int64)
        return np.minimum(sources, self.size - 1)

    def runs(self) -> Array:
        """The edges of the runs of the gradient that belong to each source element.

        In float32, as in upsample_nearest_exact2d_grad_simt_base.h. A borderline element may go to
        the neighbour of the one that `nearest` took it from.
        """
        ratio = np.float32(self.scale if self.scale > 0 else self.new_size / self.size)
        edges = np.arange(self.size + 1, dtype=np.float32) * min(ratio, np.float32(_LARGEST_STEP))
        edges -= 0.5 * (self.filter is Filter.NEAREST_EXACT)
        return np.asarray(np.ceil(edges).clip(0, self.new_size), np.int64)

    def interpolation(self) -> tuple[Array, Array, Array | None]:
        shift = 0 if self.aligns_corners else 0.5
        centres = (np.arange(self.new_size)[:, None] + shift) * self.step - shift
        if self.filter is Filter.CUBIC:
            sources = np.floor(centres) + np.arange(-1, 3)
            return sources, cubic(sources - centres), None
        # Beyond the last element no weight is 0, so an infinity there stays one.
        last = self.size - 1
        used = (centres <= last if self.zeros else centres < last) | np.array([True, False])
        centres = centres.clip(0, last)
        sources = np.floor(centres) + np.arange(2)
        weights = 1 - np.abs(sources - centres)
        if self.zeros is Zeros.ITSELF:
            sources[:, 1:] = np.ceil(centres)
        return sources, weights, used

    def smoothing(self) -> tuple[Array, Array, Array]:
        """The filter widens with the step, and its weights sum to one.

        A step that does not fit the sizes may leave rows beyond the image; they are left out.
        """
        is_cubic, width = self.filter is Filter.SMOOTH_CUBIC, max(self.step, 1)
        radius = width * (1 + is_cubic)
        centres = (np.arange(self.new_size)[:, None] + 0.5) * self.step
        first = np.floor(centres - radius + 0.5).clip(0)
        centres, first = centres[first[:, 0] < self.size], first[first[:, 0] < self.size]
        sources = first + np.arange(min(2 * math.ceil(radius) + 1, self.size))
        used = sources < np.minimum(np.floor(centres + radius + 0.5), self.size)
        distance = (sources + 0.5 - centres) / width
        weights = cubic(distance, _SMOOTH_CUBIC_SHARPNESS) if is_cubic else 1 - np.abs(distance)
        weights *= used
        totals = weights.sum(1, keepdims=True)
        return sources, weights / np.where(totals, totals, 1), used


@functools.lru_cache(maxsize=64)
def matrix_for(axis: Resizing, dtype: np.dtype[Any]) -> Any:
    used = None
    if axis.sums_runs:
        sources = np.repeat(np.arange(axis.size), np.diff(axis.runs()))[:, None]
        weights = np.ones(1)
    elif axis.filter.copies:
        sources, weights = axis.nearest()[:, None], np.ones(1)
    elif not axis.zeros and axis.size == axis.new_size and axis.step in (0, 1):
        sources, weights = np.arange(axis.size)[:, None], np.ones(1)
    elif axis.filter in (Filter.LINEAR, Filter.CUBIC):
        sources, weights, used = axis.interpolation()
    else:
        sources, weights, used = axis.smoothing()
    sources = sources.clip(0, axis.size - 1).astype(np.int64)
    matrix = matrix_of(sources, weights.astype(dtype), axis.size, used)
    matrix.resize(axis.new_size, axis.size)
    if axis.zeros is Zeros.NOTHING:
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix
