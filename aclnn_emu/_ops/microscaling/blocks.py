"""One number for each block of a tensor. Blocks lie along an axis, and the last may be short."""

import numpy as np

from aclnn_emu._ops.kit import Array, Shape
from aclnn_emu._ops.moving import resized


def blocked_shape(shape: Shape, axis: int, size: int) -> Shape:
    return resized(shape, axis % len(shape), -(-shape[axis] // size))


def maxima(values: Array, axis: int, size: int) -> Array:
    return np.maximum.reduceat(values, np.arange(0, values.shape[axis], size), axis)


def spread(numbers: Array, axis: int, size: int, length: int) -> Array:
    """Each block's number at all of its places, along an axis of that length."""
    return numbers.take(np.arange(length) // size, axis)
