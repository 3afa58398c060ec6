"""What the body of an indexing operator does with its indices first."""

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._nn.launch import device_error


def checked(name: str, indices: Array, size: int, *, wraps: bool = False) -> Array:
    """The indices as non-negative INT64, or an error. With `wraps`, -1 is the last position."""
    lowest = -size if wraps else 0
    indices = np.asarray(indices, np.int64)
    if indices.size and (indices.min() < lowest or indices.max() >= size):
        position = np.argwhere((indices < lowest) | (indices >= size))[0]
        where = f"{name}{position.tolist() or ''} is {indices[tuple(position)]}"
        raise device_error(f"{where}; allowed: {lowest} to {size - 1}")
    return np.where(indices < 0, indices + size, indices) if wraps else indices
