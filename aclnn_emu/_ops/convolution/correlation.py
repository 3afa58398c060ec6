"""A grouped correlation and its two gradients, as matrix products over unfolded windows.

Images are [batch, channels, *size], features [batch, filters, *steps], and weights
[filters, channels / groups, *kernel]. A transposed convolution goes from features to images.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution.regions import regions
from aclnn_emu._ops.kit import Array
from aclnn_emu._ops.spatial import Windows

_UNFOLDED_ELEMENTS = 1 << 20


def _parts(windows: Windows, canvas: Array, features: Array) -> Iterator[tuple[Array, Array]]:
    """Matching views [channels, *kernel, batch, *steps] and [filters, batch, *steps]."""
    leading = len(windows.steps) + 1
    view, features = np.moveaxis(windows.view(canvas), 0, leading), features.swapaxes(0, 1)
    # Each part reads the whole weight, so it is never the smaller of the two.
    most = max(_UNFOLDED_ELEMENTS // math.prod(view.shape[:leading]), len(features))
    for index in kit.block_indexes(features.shape[1:], most=most):
        yield view[(*[slice(None)] * leading, *index)], features[(slice(None), *index)]


class Correlation(NamedTuple):
    windows: Windows
    groups: int

    def _matrices(self, array: Array, columns: int) -> Array:
        return np.ascontiguousarray(array).reshape(self.groups, -1, columns)

    def _unfolded(self, images: Array, features: Array) -> Iterator[tuple[Array, Array]]:
        """Windows as matrices, each with the part of the features that its columns stand for."""
        for windows, source, steps in regions(self.windows, images, features):
            for view, part in _parts(windows, windows.padded(images[source]), features[steps]):
                yield self._matrices(view, part[0].size), part

    def features(self, images: Array, weight: Array) -> Array:
        filters = self._matrices(weight, weight[0].size)
        result = np.empty((len(images), len(weight), *self.windows.steps), images.dtype)
        for unfolded, part in self._unfolded(images, result):
            part[...] = (filters @ unfolded).reshape(part.shape)
        return result

    def images(self, features: Array, weight: Array) -> Array:
        filters = self._matrices(weight, weight[0].size).mT
        outer = (len(features), weight.shape[1] * self.groups)
        result = np.zeros((*outer, *self.windows.size), features.dtype)
        batch_axis = len(self.windows.steps) + 1
        for windows, target, steps in regions(self.windows, result, features):
            canvas = windows.zeros(result[target].shape[:2], features.dtype)
            for view, part in _parts(windows, canvas, features[steps]):
                values = (filters @ self._matrices(part, part[0].size)).reshape(view.shape)
                windows.accumulate(*(np.moveaxis(x, batch_axis, 0) for x in (view, values)))
            if features[steps].shape == features.shape:
                return windows.unpadded(canvas)
            result[target] += windows.unpadded(canvas)
        return result

    def weight(self, images: Array, features: Array) -> Array:
        shape = (features.shape[1], images.shape[1] // self.groups, *self.windows.kernel)
        result = np.zeros(shape, images.dtype)
        for unfolded, part in self._unfolded(images, features):
            result += (self._matrices(part, part[0].size) @ unfolded.mT).reshape(shape)
        return result
