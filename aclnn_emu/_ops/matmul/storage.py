"""Weights whose bytes are no strided view of their elements: FRACTAL_NZ tiles, and INT4 pairs.

The operand of such a weight is its storage, so the checkers see the bytes that are really read.
"""

import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from aclnn_emu._base.handles import HandleTable
from aclnn_emu._nn.descriptors import Descriptor
from aclnn_emu._nn.layout import ND, row_major
from aclnn_emu._ops.old_kit import Array, DType, Input, Layout, Shape

FRACTAL_NZ = 29
TILE_ROWS = 16
TILE_ROW_BYTES = 32
# Where a range of columns may start, in every kind of storage.
COLUMN_ALIGNMENT = 64
_NIBBLES = np.arange(16).astype(np.float32) - 16 * (np.arange(16) > 7)
# Both values of a byte, the low half first, as one item for np.take.
_PAIRS = np.stack([np.tile(_NIBBLES, 16), np.repeat(_NIBBLES, 16)], 1, dtype=np.float32).view("u8")


def is_transposed(layout: Layout) -> bool:
    """Whether it is a dense matrix, or a batch of them, with the last two axes swapped."""
    if layout.rank < 2 or layout.shape[-2:] == (1, 1):
        return False
    return layout.strides[-2:] == (1, layout.shape[-2])


def swapped(sizes: Shape) -> Shape:
    return (*sizes[:-2], sizes[-1], sizes[-2])


def tiled_shape(shape: Shape, itemsize: int) -> Shape:
    """FRACTAL_NZ: columns of tiles, each tile 16 rows of 32 bytes, padded with zeros."""
    *batch, rows, columns = shape
    width = TILE_ROW_BYTES // itemsize
    return (*batch, -(-columns // width), -(-rows // TILE_ROWS), TILE_ROWS, width)


class Storage(Layout):
    """The dense bytes behind `view`."""

    def __init__(self, view: Layout, shape: Shape, dtype: DType, offset: int) -> None:
        super().__init__(shape, row_major(shape), offset, dtype, ND, shape)
        self.view = view
        self.is_transposed = is_transposed(view)

    def __str__(self) -> str:
        return str(self.view)

    def columns(self, array: Array, start: int, stop: int) -> Array:
        """Those of the view, in an array of their own."""
        raise NotImplementedError


class Tiles(Storage):
    def __init__(self, view: Layout) -> None:
        shape = swapped(view.shape) if is_transposed(view) else view.shape
        *batch, strips, tiles, rows, width = tiled_shape(shape, view.dtype.itemsize)
        super().__init__(view, (*batch, strips, tiles * rows, width), view.dtype, view.offset)

    def columns(self, array: Array, start: int, stop: int) -> Array:
        depth, width = self.view.shape[-2], self.shape[-1]
        if self.is_transposed:
            return _untiled(array[..., start:stop, :])[..., :depth].mT
        strips = array[..., start // width : -(-stop // width), :depth, :]
        return _untiled(strips)[..., : stop - start]


def _untiled(strips: Array) -> Array:
    runs = strips.view(f"V{TILE_ROW_BYTES}")[..., 0]
    return np.ascontiguousarray(runs.mT).view(strips.dtype)


class _Nibbles(Storage):
    def __init__(self, view: Layout) -> None:
        outer, inner = swapped(view.shape) if is_transposed(view) else view.shape
        super().__init__(view, (outer, inner // 2), DType.UINT8, view.byte_offset)

    def columns(self, array: Array, start: int, stop: int) -> Array:
        pairs = array[start:stop] if self.is_transposed else array[:, start // 2 : stop // 2]
        values: Array = _PAIRS.take(pairs, mode="clip").view(np.float32)
        return values.T if self.is_transposed else values


def view_of(layout: Layout) -> Layout:
    return layout.view if isinstance(layout, Storage) else layout


def columns_of(layout: Layout, array: Array, start: int, stop: int) -> Array:
    if isinstance(layout, Storage):
        return layout.columns(array, start, stop)
    return array[..., start:stop]


def _int4_view(words: Layout) -> Layout:
    """An INT32 holds eight INT4 along the dense axis."""
    rows, columns = words.shape
    shape, strides = (rows, 8 * columns), (8 * words.strides[0], words.strides[1])
    if is_transposed(words):
        shape, strides = (8 * rows, columns), (1, 8 * rows)
    return Layout(shape, strides, 8 * words.offset, DType.INT4, words.format, shape)


@functools.lru_cache(maxsize=4096)
def _operand_of(layout: Layout) -> Layout:
    if layout.rank < 2 or min(layout.shape) <= 0:
        return layout
    if layout.dtype in (DType.INT4, DType.INT32):
        if layout.rank > 2:
            return layout
        return _Nibbles(_int4_view(layout) if layout.dtype is DType.INT32 else layout)
    if layout.format == FRACTAL_NZ:
        return Tiles(layout)
    if layout.rank == 2 and is_transposed(layout):
        # Hardware takes it as it lies, without the look at the storage shape that a copy needs.
        storage = (layout.offset + math.prod(layout.shape),)
        described = (layout.shape, layout.strides, layout.offset, layout.dtype, layout.format)
        return Layout(*described, storage)
    return layout


class Weight(Input):
    """A matrix that may be transposed or packed. Rules read its description through `view_of`."""

    usually_promotes = False

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        layout = super().decode(raw, handles, used)
        return _operand_of(layout) if isinstance(layout, Layout) else layout

    def check(self, value: Any, family: str) -> None:
        super().check(value and view_of(value), family)
