"""A grouped correlation and its two gradients, as matrix products over unfolded windows.

Images are [batch, channels, *size], features [batch, filters, *steps], and weights
[filters, channels / groups, *kernel]. A transposed convolution goes from features to images.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops.old_kit import Array
from aclnn_emu._ops.spatial import Windows

_UNFOLDED_ELEMENTS = 1 << 20


class Correlation(NamedTuple):
    windows: Windows
    groups: int

    def _parts(self, padded: Array, features: Array) -> Iterator[tuple[Array, Array]]:
        """Matching views [channels, *kernel, batch, *steps] and [filters, batch, *steps]."""
        axes, (rows, *others) = len(self.windows.steps), self.windows.steps
        windows = np.moveaxis(self.windows.view(padded), 0, axes + 1)
        row_elements = math.prod((*windows.shape[: axes + 1], *others))
        # Each part reads the whole weight, so it is never the smaller of the two.
        step = max(_UNFOLDED_ELEMENTS // row_elements, -(-features.shape[1] // math.prod(others)))
        images = max(step // rows, 1)
        for first in range(0, len(features), images):
            for row in range(0, rows, step):
                part = (slice(first, first + images), slice(row, row + step))
                yield (
                    windows[(*[slice(None)] * (axes + 1), *part)],
                    features.swapaxes(0, 1)[(slice(None), *part)],
                )

    def _matrices(self, array: Array, columns: int) -> Array:
        return np.ascontiguousarray(array).reshape(self.groups, -1, columns)

    def features(self, images: Array, weight: Array) -> Array:
        filters = self._matrices(weight, weight[0].size)
        result = np.empty((len(images), len(weight), *self.windows.steps), images.dtype)
        for windows, part in self._parts(self.windows.padded(images), result):
            part[...] = (filters @ self._matrices(windows, part[0].size)).reshape(part.shape)
        return result

    def images(self, features: Array, weight: Array) -> Array:
        filters = self._matrices(weight, weight[0].size).mT
        outer = (len(features), weight.shape[1] * self.groups)
        canvas, result = self.windows.canvas(outer, features.dtype)
        batch_axis = len(self.windows.steps) + 1
        for windows, part in self._parts(canvas, features):
            values = (filters @ self._matrices(part, part[0].size)).reshape(windows.shape)
            self.windows.accumulate(*(np.moveaxis(x, batch_axis, 0) for x in (windows, values)))
        return result

    def weight(self, images: Array, features: Array) -> Array:
        shape = (features.shape[1], images.shape[1] // self.groups, *self.windows.kernel)
        result = np.zeros(shape, images.dtype)
        for windows, part in self._parts(self.windows.padded(images), features):
            unfolded = self._matrices(windows, part[0].size)
            result += (self._matrices(part, part[0].size) @ unfolded.mT).reshape(shape)
        return result
