"""Blocks for the bodies that `blockwise` cannot serve, such as those with several outputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_emu._nn.blocks import block_indexes
from aclnn_emu._ops.kit import Array, assign, convert

_FLOAT32 = np.dtype(np.float32)

Index = tuple[Any, ...]


def widened(values: Array) -> Array:
    """For a body declared with `widens=False`: FLOAT16 and BF16 as float32."""
    return convert(values, _FLOAT32) if values.itemsize < _FLOAT32.itemsize else values


def destination(into: Array | None, like: Array) -> Array:
    return np.empty(like.shape, like.dtype) if into is None else into


def blocks(out: Array, whole_axes: int = 0) -> Iterator[tuple[Index, Array]]:
    """Yields each block's index, and an array to fill for it, in at least float32.

    The last `whole_axes` axes are never cut. `out` may be an input too, so a caller reads a block
    before it writes it. A block has one more axis in front.
    """
    for cuts in block_indexes(out.shape, whole_axes):
        index = (None, *cuts)  # the new axis keeps a 0-D result from becoming a scalar
        target = out[index]
        if out.itemsize >= _FLOAT32.itemsize:
            yield index, target
        else:
            wide = np.empty(target.shape, _FLOAT32)
            yield index, wide
            assign(target, wide)
