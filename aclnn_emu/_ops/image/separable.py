"""A linear map of images that acts on each axis alone, as one sparse matrix an axis.

Its gradient is the same with each matrix transposed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops.kit import Array

_LARGEST_DENSE = 256
_LARGEST_GROWTH = 8  # of a partial result, over the input and the output together


def matrix_of(sources: Array, weights: Array, size: int, used: Array | None = None) -> Any:
    """Each row of the arguments lists the elements that one result combines."""
    from scipy.sparse import csr_array

    used = np.ones(sources.shape, bool) if used is None else used
    starts = np.concatenate([[0], np.cumsum(used.sum(1))])
    entries = (np.broadcast_to(weights, sources.shape)[used], sources[used], starts)
    return csr_array(entries, shape=(len(sources), size))


class Stacked(NamedTuple):
    """A matrix with too many entries to keep: `parts` makes a few of its rows at a time."""

    parts: Callable[[], Iterator[Any]]
    shape: tuple[int, int]
    is_transposed: bool = False

    @property
    def T(self) -> "Stacked":
        return Stacked(self.parts, self.shape[::-1], not self.is_transposed)

    def toarray(self) -> Array:
        dense = np.concatenate([each.toarray() for each in self.parts()])
        return dense.T if self.is_transposed else dense

    def __matmul__(self, columns: Array) -> Array:
        if not self.is_transposed:
            return np.concatenate([each @ columns for each in self.parts()])
        result = np.zeros((self.shape[0], columns.shape[1]), columns.dtype)
        for each in self.parts():
            result += each.T @ columns[: each.shape[0]]
            columns = columns[each.shape[0] :]
        return result


def _densely(maps: Sequence[Any], planes: Array) -> Array:
    """On BLAS, with no rearrangement: faster while the axes are short."""
    outer, result = planes.shape[: -len(maps)], planes
    for at, each in reversed(list(enumerate(maps))):
        inner = math.prod(later.shape[0] for later in maps[at + 1 :])
        if inner == 1:
            result = result.reshape(-1, each.shape[1]) @ each.toarray().T
        else:
            result = each.toarray() @ result.reshape(-1, each.shape[1], inner)
    return result.reshape(*outer, *(each.shape[0] for each in maps))


def along_axes(matrices: Sequence[Any], planes: Array, *, transposed: bool = False) -> Array:
    """Applies the matrices to the last axes."""
    maps = [each.T if transposed else each for each in matrices]
    after, before = zip(*(each.shape for each in maps), strict=True)
    growth = math.prod(map(max, before, after)) / (math.prod(before) + math.prod(after))
    if max(*before, *after) <= _LARGEST_DENSE and growth <= _LARGEST_GROWTH:
        result = _densely(maps, planes)
        if np.isfinite(result).all():  # else the zeros of a dense matrix have spread NaN
            return result
    # With the planes innermost, every later rearrangement copies whole runs.
    outer = planes.ndim - len(maps)
    result = np.moveaxis(planes, range(outer), range(-outer, 0))
    for axis in sorted(range(len(maps)), key=lambda at: after[at] / before[at]):
        moved = np.moveaxis(result, axis, 0)
        product = maps[axis] @ moved.reshape(len(moved), -1)
        result = np.moveaxis(product.reshape(-1, *moved.shape[1:]), 0, axis)
    return np.moveaxis(result, range(-outer, 0), range(outer))
