"""Elements that lie in no strided view: several to a byte, in tiles, or in channel blocks.

A `Packing` maps between the dense array that phase 2 binds, which has the bytes that are really
there, and a plain array with one item for each element. `codes.py` says what such an item means.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from aclnn_emu._base.arrays import Array

Shape = tuple[int, ...]
_Expand = Callable[[Array], Array]  # from bytes to their elements, along the last axis

TILE_ROWS = 16
TILE_ROW_BYTES = 32
COLUMN_ALIGNMENT = 64  # where a range of columns may start, in every packing of 4 bits or more


def swapped(sizes: Shape) -> Shape:
    return (*sizes[:-2], sizes[-1], sizes[-2])


def usual_width(bits: int) -> int:
    """The elements in a row of a tile, or in a block of channels: the vendor's C0."""
    return 8 * TILE_ROW_BYTES // bits


def tiled_shape(shape: Shape, bits: int, width: int = 0) -> Shape:
    """FRACTAL_NZ: strips of tiles, each tile 16 rows of usually 32 bytes, padded with zeros."""
    *batch, rows, columns = shape
    width = width or usual_width(bits)
    return (*batch, -(-columns // width), -(-rows // TILE_ROWS), TILE_ROWS, width)


def unpack(data: Array, bits: int) -> Array:
    """Along the last axis. A byte holds its first element in its lowest bits."""
    if bits >= 8:
        return data
    parts = [data >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
    return np.stack(parts, -1).reshape(*data.shape[:-1], data.shape[-1] * len(parts))


def pack(codes: Array, bits: int) -> Array:
    """Along the last axis. It keeps the low bits of each, and fills the last byte with zeros."""
    if bits >= 8:
        return codes
    count = 8 // bits
    data = np.zeros((*codes.shape[:-1], -(-codes.shape[-1] // count)), np.uint8)
    for at in range(count):
        part = codes[..., at::count] & (1 << bits) - 1
        data[..., : part.shape[-1]] |= part << at * bits
    return data


class Packing:
    """By itself it only says which dense array a direct body gets; the subclasses also read it."""

    has_rows = True  # the batch axes are kept, and a range of columns costs only its own size
    is_transposed = False  # the view's last two axes are swapped
    strip_width = 0  # of tiles

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def read(self, array: Array) -> Array:
        raise NotImplementedError

    def columns(self, array: Array, start: int, stop: int, expand: _Expand) -> Array:
        raise NotImplementedError

    def write(self, array: Array, codes: Array) -> None:
        raise NotImplementedError


class Bits(Packing):
    """A dense tensor with several elements to a byte, perhaps with its last two axes swapped.

    `skipped` elements of its first byte belong to a neighbour, as does the rest of its last byte
    if it `is_followed`.
    """

    def __init__(
        self, view: Shape, bits: int, is_transposed: bool, skipped: int, is_followed: bool
    ) -> None:
        self._sizes = sizes = swapped(view) if is_transposed else view
        self._bits, self.is_transposed = bits, is_transposed
        self._span = slice(skipped, skipped + math.prod(view))
        self._is_followed = is_followed
        self.has_rows = bool(sizes) and not skipped and not sizes[-1] * bits % 8
        flat = (-(-self._span.stop * bits // 8),)
        super().__init__((*sizes[:-1], sizes[-1] * bits // 8) if self.has_rows else flat)

    def read(self, array: Array) -> Array:
        codes = unpack(array.ravel(), self._bits)[self._span].reshape(self._sizes)
        return codes.mT if self.is_transposed else codes

    def columns(self, array: Array, start: int, stop: int, expand: _Expand) -> Array:
        if self.is_transposed:
            return expand(array[..., start:stop, :]).mT
        count = 8 // self._bits
        return expand(array[..., start // count : -(-stop // count)])[..., : stop - start]

    def write(self, array: Array, codes: Array) -> None:
        flat = (codes.mT if self.is_transposed else codes).ravel()
        if not self.has_rows:
            old = unpack(array, self._bits)
            end = self._span.stop if self._is_followed else old.size
            flat = np.concatenate([old[: self._span.start], flat, old[end:]])
        array[...] = pack(flat, self._bits).reshape(array.shape)


class Tiles(Packing):
    """FRACTAL_NZ, as [*batch, strips, padded rows, a row]. A view may be its transpose."""

    def __init__(self, view: Shape, bits: int, is_transposed: bool, width: int = 0) -> None:
        self._view, self._bits, self.is_transposed = view, bits, is_transposed
        sizes = swapped(view) if is_transposed else view
        self.storage_shape = tiled_shape(sizes, bits, width)
        *batch, strips, tiles, rows, self.strip_width = self.storage_shape
        super().__init__((*batch, strips, tiles * rows, self.strip_width * min(bits, 8) // 8))

    def read(self, array: Array) -> Array:
        return self.columns(array, 0, self._view[-1], partial(unpack, bits=self._bits))

    def columns(self, array: Array, start: int, stop: int, expand: _Expand) -> Array:
        depth, width = self._view[-2], self.strip_width
        if self.is_transposed:
            return expand(_untiled(array[..., start:stop, :]))[..., :depth].mT
        strips = array[..., start // width : -(-stop // width), :depth, :]
        return expand(_untiled(strips))[..., : stop - start]

    def write(self, array: Array, codes: Array) -> None:
        *batch, strips, rows, width = array.shape
        data = pack(codes.mT if self.is_transposed else codes, self._bits)
        padded = np.zeros((*batch, rows, strips * width), array.dtype)
        padded[..., : data.shape[-2], : data.shape[-1]] = data
        array[...] = padded.reshape(*batch, rows, strips, width).swapaxes(-2, -3)


def _untiled(strips: Array) -> Array:
    runs = strips.view(f"V{strips.shape[-1] * strips.itemsize}")[..., 0]
    return np.array(runs.mT, order="C").view(strips.dtype)


class _Channels(Packing):
    """Channels lie in blocks of `width`, padded with zeros. `axes` names the view's, as "NHWC"."""

    has_rows = False
    storage_shape: Shape

    def __init__(self, view: Shape, axes: str) -> None:
        self._order = [axes.index(each) for each in "NDCHW" if each in axes]
        self._ordered = tuple(view[axis] for axis in self._order)
        count, *depth, channels, rows, columns = self._ordered
        self._sizes = count, math.prod(depth), channels, rows * columns

    def _as_planes(self, view: Array) -> Array:
        """As [N, D, C, H * W]."""
        return view.transpose(self._order).reshape(self._sizes)

    def _as_view(self, planes: Array) -> Array:
        return planes.reshape(self._ordered).transpose(np.argsort(self._order))


class ImageBlocks(_Channels):
    """NC1HWC0 and NDC1HWC0, as [N, D, blocks, H * W, a block]."""

    def __init__(self, view: Shape, axes: str, width: int) -> None:
        super().__init__(view, axes)
        count, depth, channels, area = self._sizes
        blocks = -(-channels // width)
        self.shape = count, depth, blocks, area, width
        self.storage_shape = (*self._ordered[:-3], blocks, *self._ordered[-2:], width)

    def read(self, array: Array) -> Array:
        count, depth, channels, area = self._sizes
        padded = np.array(array.mT, order="C").reshape(count, depth, -1, area)
        return self._as_view(padded[:, :, :channels])

    def write(self, array: Array, codes: Array) -> None:
        count, depth, blocks, area, width = self.shape
        padded = np.zeros((count, depth, blocks * width, area), array.dtype)
        padded[:, :, : self._sizes[2]] = self._as_planes(codes)
        array[...] = padded.reshape(array.mT.shape).mT


class FilterBlocks(_Channels):
    """FRACTAL_Z and FRACTAL_Z_3D, as [sets, D, blocks, H * W, padded filters, a block].

    Small groups share a set, along its diagonal: as many as it takes to fill whole tiles.
    """

    def __init__(self, view: Shape, axes: str, width: int, groups: int = 1) -> None:
        super().__init__(view, axes)
        count, depth, channels, area = self._sizes
        filters = count // groups
        to_fill = width // math.gcd(channels, width), TILE_ROWS // math.gcd(filters, TILE_ROWS)
        shared = min(math.lcm(*to_fill), groups)
        sets, blocks = -(-groups // shared), -(-shared * channels // width)
        tiles = -(-shared * filters // TILE_ROWS)
        self._groups, self._shared = groups, shared
        self.shape = sets, depth, blocks, area, tiles * TILE_ROWS, width
        self.storage_shape = sets * depth * blocks * area, tiles, TILE_ROWS, width

    def _diagonal(self, padded: Array, planes: Array) -> Iterator[tuple[Array, Array]]:
        """For each place in a set, its groups in [sets, filters, D, C, H * W] and in the planes."""
        groups = planes.reshape(self._groups, -1, *planes.shape[1:])
        _, filters, _, channels, _ = groups.shape
        for at in range(self._shared):
            own = groups[at :: self._shared]
            yield (
                padded[: len(own), at * filters :, :, at * channels :][:, :filters, :, :channels],
                own,
            )

    def read(self, array: Array) -> Array:
        sets, depth, _, area, filters, _ = self.shape
        padded = array.transpose(0, 4, 1, 2, 5, 3).reshape(sets, filters, depth, -1, area)
        planes = np.empty(self._sizes, array.dtype)
        for stored, own in self._diagonal(padded, planes):
            own[...] = stored
        return self._as_view(planes)

    def write(self, array: Array, codes: Array) -> None:
        sets, depth, blocks, area, filters, width = self.shape
        padded = np.zeros((sets, filters, depth, blocks * width, area), array.dtype)
        for stored, own in self._diagonal(padded, self._as_planes(codes)):
            stored[...] = own
        target = array.transpose(0, 4, 1, 2, 5, 3)
        target[...] = padded.reshape(target.shape)
