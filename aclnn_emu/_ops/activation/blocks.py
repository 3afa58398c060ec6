"""Cuts a computation of several passes into blocks, so that its temporaries stay in cache."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_emu._ops.kit import Array, Shape, assign, convert

BLOCK_ELEMENTS = 1 << 16
_FLOAT32 = np.dtype(np.float32)

Index = tuple[Any, ...]


def widened(values: Array) -> Array:
    """For a body declared with `widens=False`: FLOAT16 and BF16 as float32."""
    return convert(values, _FLOAT32) if values.itemsize < _FLOAT32.itemsize else values


def destination(into: Array | None, like: Array) -> Array:
    return np.empty(like.shape, like.dtype) if into is None else into


def _indexes(shape: Shape, whole_axes: int) -> Iterator[Index]:
    uncut = len(shape) - whole_axes
    while uncut and math.prod(shape[uncut - 1 :]) <= BLOCK_ELEMENTS:
        uncut -= 1
    if not uncut:
        yield (None, ...)  # the new axis keeps a 0-D result from becoming a scalar
        return
    step = max(1, BLOCK_ELEMENTS // max(1, math.prod(shape[uncut:])))
    for outer in itertools.product(*map(range, shape[: uncut - 1])):
        for start in range(0, shape[uncut - 1], step):
            yield (*outer, slice(start, start + step))


def blocks(out: Array, whole_axes: int = 0) -> Iterator[tuple[Index, Array]]:
    """Yields each block's index, and an array to fill for it, in at least float32.

    The last `whole_axes` axes are never cut. `out` may be an input too, so a caller reads a block
    before it writes it. Blocks vary in rank: count axes from the end.
    """
    for index in _indexes(out.shape, whole_axes):
        target = out[index]
        if out.itemsize >= _FLOAT32.itemsize:
            yield index, target
        else:
            wide = np.empty(target.shape, _FLOAT32)
            yield index, wide
            assign(target, wide)
