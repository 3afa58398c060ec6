"""Assignment and accumulation through NumPy's advanced indexing, with a fixed order of writes."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aclnn_emu._base.arrays import Array, Offsets
from aclnn_emu._base.dtypes import DType
from aclnn_emu._kernels._core import ffi, lib
from aclnn_emu._kernels.views import steps, view, view_from

Shape = tuple[int, ...]

# Temporary memory, as a share of the operands' and in bytes at least.
_SCRATCH_SHARE, _LEAST_SCRATCH = 0.06, 1 << 19
_LISTING_SHARE, _LEAST_LISTING = 0.02, 1 << 19


class Mode(enum.Enum):
    LAST_WINS = enum.auto()
    LAST_WINS_CHECKED = enum.auto()
    FIRST_WINS = enum.auto()
    ADD = enum.auto()  # ((target + v0) + v1) + ...
    ADD_TO_TOTAL = enum.auto()  # (v0 + v1 + ...) + target


_C_MODES = {
    Mode.LAST_WINS: lib.PUT_ASSIGN,
    Mode.LAST_WINS_CHECKED: lib.PUT_ASSIGN_CHECK,
    Mode.FIRST_WINS: lib.PUT_ASSIGN,
    Mode.ADD: lib.PUT_ADD,
    Mode.ADD_TO_TOTAL: lib.PUT_ADD_TO_TOTAL,
}


class Axis(NamedTuple):
    """One indexed dimension, and the entry of the index list that addresses it."""

    entry: int
    dimension: int
    picks: Array


class Stray(NamedTuple):
    """An index outside [-size, size)."""

    axis: Axis
    position: Shape
    value: int


def broadcast_shape(shapes: Sequence[Shape]) -> Shape | None:
    """Unlike NumPy's function, this takes shapes of any size."""
    if len(set(shapes)) == 1:
        return shapes[0]
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for at, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[at] not in (1, size):
                return None
            result[at] = result[at] if size == 1 else size
    return tuple(result)


def leading_count(dimensions: Sequence[int]) -> int:
    """How many whole dimensions precede the indices' own in the selection."""
    return dimensions[0] if dimensions[-1] - dimensions[0] < len(dimensions) else 0


def selected_shape(target: Shape, dimensions: Sequence[int], positions: Shape) -> Shape:
    whole = tuple(size for d, size in enumerate(target) if d not in dimensions)
    leading = leading_count(dimensions)
    return whole[:leading] + positions + whole[leading:]


def _broadcast_strides(array: Array, shape: Shape) -> Shape:
    if array.shape == shape:
        return array.strides
    own = (0 if n == 1 else stride for n, stride in zip(array.shape, array.strides, strict=True))
    return (0,) * (len(shape) - array.ndim) + tuple(own)


class Selection:
    """The slices `target[indices]`, where None stands for a whole dimension.

    There is at least one index, and masks have the shape of the dimensions that they address.
    Use in this order: see that `positions` is not None, that `count` is not 0, and that
    `find_stray` finds nothing; then the rest.
    """

    def __init__(self, target: Array, indices: Sequence[Array | None]) -> None:
        self.axes: list[Axis] = []
        self.mask: Array | None = None  # a lone mask too full to be worth listing
        self.dimensions: list[int] = []
        self.index_shapes: list[Shape] = []
        alone = sum(index is not None for index in indices) == 1
        dimension = 0
        for entry, index in enumerate(indices):
            if index is None:
                dimension += 1
                continue
            lists: Sequence[Array] = (index,)
            shape, taken = index.shape, 1
            if index.dtype.kind == "b":
                if index.ndim == 0:
                    target, index = np.expand_dims(target, dimension), index[None]
                shape, taken = (int(np.count_nonzero(index)),), index.ndim
                affordable = max(_LEAST_LISTING, _LISTING_SHARE * target.nbytes)
                if alone and 8 * taken * shape[0] > affordable:
                    self.mask, lists = index, ()
                else:
                    lists = index.nonzero()
            self.axes += (Axis(entry, d, picks) for d, picks in enumerate(lists, dimension))
            self.dimensions += range(dimension, dimension + taken)
            self.index_shapes.append(shape)
            dimension += taken
        self.target = target
        self.positions = broadcast_shape(self.index_shapes)
        self._positions = self.positions or ()
        self.count = math.prod(self._positions)
        self.shape = selected_shape(target.shape, self.dimensions, self._positions)
        whole = [d for d in range(target.ndim) if d not in self.dimensions]
        self.slice_shape = [target.shape[d] for d in whole]
        self.slice_strides = [target.strides[d] for d in whole]
        # The least and greatest index along each indexed dimension, negative ones resolved.
        self.reach = {d: (0, target.shape[d] - 1) for d in self.dimensions}
        self._counted_from_end: set[int] = set()  # the dimensions with a negative index

    def find_stray(self, threads: int = 1) -> Stray | None:
        for axis in self.axes:
            size = self.target.shape[axis.dimension]
            bounds = lib.index_bounds(ffi.new("struct view *", view(axis.picks)), threads)
            least, greatest = bounds.least, bounds.greatest
            if least < -size or greatest >= size:
                position = _first_outside(axis.picks, size)
                return Stray(axis, position, int(axis.picks[position]))
            if least < 0:
                self._counted_from_end.add(axis.dimension)
            if least >= 0 or greatest < 0:
                self.reach[axis.dimension] = (least % size, greatest % size)
        return None

    def offsets(self) -> Offsets:
        """Where each slice starts in the target, in bytes. Not for a lone, full mask."""
        terms = []
        for _, dimension, picks in self.axes:
            if dimension in self._counted_from_end:
                picks = np.mod(picks, self.target.shape[dimension], dtype=np.int64)
            terms.append(np.multiply(picks, self.target.strides[dimension], dtype=np.int64))
        return np.ravel(sum(terms[1:], terms[0]))

    def place_at(self, position: Shape) -> list[int | str]:
        """The subscripts of the slice at one position of the indices."""
        place: list[int | str] = [":"] * self.target.ndim
        for _, dimension, picks in self.axes:
            index = int(np.broadcast_to(picks, self._positions)[position])
            place[dimension] = index % self.target.shape[dimension]
        return place

    def put(self, values: Array, dtype: DType, mode: Mode, threads: int = 1) -> Shape | None:
        """`values` broadcasts to `shape`. Returns a position whose slice gets different values.

        Only LAST_WINS_CHECKED looks for one.
        """
        target, positions = self.target, self._positions
        strides = _broadcast_strides(values, self.shape)
        first = leading_count(self.dimensions)
        last = first + len(positions)
        # An axis of size 1 moves nothing, and 0-D masks could add more than the kernel takes.
        axes = [axis for axis in self.axes if target.shape[axis.dimension] > 1] or self.axes[:1]
        picks = [axis.picks for axis in axes]
        if mode is Mode.FIRST_WINS and axes and self.count > 1:
            values = _reversed(values, self.shape, range(first, last))
            picks = [_reversed(index, positions, range(len(positions))) for index in picks]
            strides = values.strides

        size = target.nbytes + math.prod(self.shape) * target.itemsize
        size += self.count * sum(index.itemsize for index in picks)
        job = {
            "dtype": dtype,
            "mode": _C_MODES[mode],
            "target_slice": view_from(target, self.slice_shape, self.slice_strides),
            "value_slice": view_from(values, self.slice_shape, strides[:first] + strides[last:]),
            "value_steps": steps(positions, strides[first:last]),
            "axis_count": len(axes),
            "axes": [
                (
                    view_from(index, positions, _broadcast_strides(index, positions)),
                    target.shape[axis.dimension],
                    target.strides[axis.dimension],
                )
                for axis, index in zip(axes, picks, strict=True)
            ],
            "offsets": [
                sum(ends[end] * target.strides[d] for d, ends in self.reach.items())
                for end in (0, 1)
            ],
            "scratch_budget": max(_LEAST_SCRATCH, int(_SCRATCH_SHARE * size)),
        }
        if self.mask is not None:
            job["mask"] = view(self.mask)
            job["mask_steps"] = steps(self.mask.shape, [target.strides[d] for d in self.dimensions])
        outcome = lib.index_put(ffi.new("struct index_put *", job), threads)
        if outcome == lib.PUT_OUT_OF_MEMORY:
            raise MemoryError
        return None if outcome == lib.PUT_DONE else _unravel(outcome, positions)


def _reversed(array: Array, shape: Shape, dimensions: range) -> Array:
    return np.flip(np.broadcast_to(array, shape), tuple(dimensions))


def _unravel(position: int, shape: Shape) -> Shape:
    return tuple(map(int, np.unravel_index(position, shape)))


def _first_outside(index: Array, size: int) -> Shape:
    chunk = 1 << 16  # a broadcast index may be far larger than memory
    for first in range(0, index.size, chunk):
        part = index.flat[first : first + chunk].astype(np.int64)
        strays = np.flatnonzero((part < -size) | (part >= size))
        if strays.size:
            break
    return _unravel(first + int(strays[0]), index.shape)
