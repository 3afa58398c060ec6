"""What a tensor descriptor says about its elements: all that phase 1 may look at."""

import functools
import math
import struct
from typing import Any

import numpy as np

from aclnn_emu._base import shim
from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._base.footprint import Pattern, strided
from aclnn_emu._nn.storage import Bits, Packing, Tiles, swapped, tiled_shape

Shape = tuple[int, ...]

ND = 2
FRACTAL_Z = 4
FRACTAL_NZ = 29
WIDTH_BY_FORMAT = {50: 16, 51: 32, 52: 2, 53: 4, 54: 8}  # kinds of FRACTAL_NZ that name their C0
_PRIVATE = {
    3: "NC1HWC0",
    FRACTAL_Z: "FRACTAL_Z",
    12: "NC1HWC0_C04",
    FRACTAL_NZ: "FRACTAL_NZ",
    32: "NDC1HWC0",
    33: "FRACTAL_Z_3D",
} | {form: f"FRACTAL_NZ_C0_{width}" for form, width in WIDTH_BY_FORMAT.items()}
_PLAIN = {0: "NCHW", 1: "NHWC", ND: "ND", 16: "HWCN", 27: "NDHWC", 30: "NCDHW", 35: "NC", 47: "NCL"}
FORMATS = {-1: "UNDEFINED", 31: "DHWCN"} | _PLAIN | _PRIVATE
PRIVATE_FORMATS = frozenset(_PRIVATE)
# What a generated operator takes for ND (opbase, indv_executor_tensor.cpp).
LIKE_ND = frozenset((ND, 0, 1, 30, 31, 47))
_MAX_CHECKED_RUNS = 1 << 20
_FAR = 1 << 56  # elements; below it, the shim's byte counts cannot overflow
# In elements. Both are powers of two, so that a layout has the kind of its model.
WORTH_THE_KERNEL = 1 << 11
SMALL_SIZE = 1 << 15  # below it, planning a call takes longer than its work


def row_major(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 2, -1, -1):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return tuple(strides)


def _is_row_major(shape: Shape, strides: Shape) -> bool:
    axes = zip(shape, strides, row_major(shape), strict=True)
    return all(size == 1 or stride == dense for size, stride, dense in axes)


@functools.lru_cache(maxsize=256)
def _types(code: int, form: int) -> tuple[DType, np.dtype[Any], str]:
    dtype = dtype_of(code)
    return dtype, np.dtype(dtype.storage), FORMATS.get(form, str(form))


class Layout:
    """Immutable, and shared by equal descriptors, so what derives from it is computed once.

    `shape` and `strides` describe the elements. Phase 2 binds an array of `array_shape` and
    `array_strides`, whose bytes the checkers see. The two differ only where there is a `packing`:
    for a dense tensor with several elements to a byte, and for what `tiled` returns.

    A small tensor of whole bytes, with exactly the strides of `row_major`, has a `kind`: all that a
    plan may depend on, besides its lengths.
    """

    # The shim copies these, and sets those that depend on the lengths.
    __slots__ = (
        *("shape", "strides", "offset", "dtype", "format", "storage_shape", "packing"),
        *("numpy_dtype", "format_name", "rank", "size", "nbytes", "byte_offset", "byte_strides"),
        *("array_shape", "array_strides", "pattern", "is_contiguous", "_is_dense", "kind"),
        "__dict__",
    )

    def __init__(
        self,
        shape: Shape,
        strides: Shape,
        offset: int,
        dtype: int,
        form: int,
        storage: Shape,
        packing: Packing | None = None,
    ) -> None:
        self.shape = self.array_shape = shape
        self.strides = strides
        self.offset = offset
        self.dtype, self.numpy_dtype, self.format_name = _types(dtype, form)
        self.format = form
        self.storage_shape = storage
        self.rank = rank = len(shape)
        bits, itemsize = self.dtype.bits, self.dtype.itemsize
        size, byte_strides, is_dense = 1, [0] * rank, True
        for axis in range(rank - 1, -1, -1):
            length, stride = shape[axis], strides[axis]
            if stride != size and length != 1:
                is_dense = False
            if length > 1:  # a stride along a single element is never used, so it may be anything
                byte_strides[axis] = stride * itemsize
            size *= length
        self.size, self.nbytes = size, size * itemsize
        self.byte_offset = offset * bits // 8
        self.byte_strides = self.array_strides = tuple(byte_strides)
        self._is_dense = is_dense
        self.is_contiguous = is_dense or size <= 1 or form in PRIVATE_FORMATS
        self.packing = packing or (self._bits() if bits in (1, 4) else None)
        self.kind = ""
        if self.packing:
            self.array_shape = self.packing.shape
            self.array_strides = tuple(n * itemsize for n in row_major(self.array_shape))
            self.nbytes = math.prod(self.array_shape) * itemsize
        if is_dense and size > 0:
            self.pattern = Pattern(self.nbytes)
        else:
            self.pattern = strided(itemsize, self.array_shape, self.array_strides)

    def _bits(self) -> Bits | None:
        shape, strides, is_transposed = self.shape, self.strides, self.is_transposed
        upright = (swapped(shape), swapped(strides)) if is_transposed else (shape, strides)
        if min(shape, default=1) < 1 or not (self.is_contiguous or _is_row_major(*upright)):
            return None
        is_followed = self.offset + self.size < math.prod(self.storage_shape)
        skipped = self.offset % (8 // self.dtype.bits)
        return Bits(shape, self.dtype.bits, is_transposed, skipped, is_followed)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"

    @property
    def is_transposed(self) -> bool:
        """Whether it is a dense matrix, or a batch of them, with the last two axes swapped."""
        if self.rank < 2 or self.shape[-2:] == (1, 1):
            return False
        return self.strides[-2:] == (1, self.shape[-2])

    @property
    def is_only_transposed(self) -> bool:
        """A single row or column may lie both ways, and then counts as contiguous."""
        return self.is_transposed and not self.is_contiguous

    def packed_as(self, packing: Packing) -> "Layout":
        view = self.shape, self.strides, self.offset
        return Layout(*view, self.dtype, self.format, self.storage_shape, packing)

    @functools.cached_property
    def tiled(self) -> "Layout":
        """As the cube unit takes it: FRACTAL_NZ means tiles, where other kernels see a label."""
        if self.rank < 2 or min(self.shape) < 1 or self.dtype.bits == 6:
            return self
        if self.format == FRACTAL_NZ:
            bits, is_transposed = self.dtype.bits, self.is_transposed
            sizes = swapped(self.shape) if is_transposed else self.shape
            # aclnnNpuFormatCast can give 32-bit elements the tiles of 16-bit ones.
            is_wide = bits == 32 and self.storage_shape == tiled_shape(sizes, 16)
            return self.packed_as(Tiles(self.shape, bits, is_transposed, 16 if is_wide else 0))
        if self.rank == 2 and self.is_transposed:
            # It is read as it lies, without the look at the storage shape that a copy needs.
            view = self.shape, self.strides, self.offset
            return Layout(*view, self.dtype, self.format, (self.offset + self.size,))
        return self

    @functools.cached_property
    def words_as_int4(self) -> "Layout":
        """Where an INT32 matrix stands for INT4, each word holds eight along the dense axis."""
        if self.dtype is not DType.INT32 or self.rank < 2 or min(self.shape) < 1:
            return self
        shape, strides = list(self.shape), [8 * each for each in self.strides]
        axis = -2 if self.is_transposed else -1
        shape[axis], strides[axis] = 8 * shape[axis], self.strides[axis]
        view = tuple(shape), tuple(strides), 8 * self.offset
        return Layout(*view, DType.INT4, self.format, tuple(shape))

    @functools.cached_property
    def last_element(self) -> int:
        """The highest position in the storage that the view reaches."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self.offset + sum((size - 1) * stride for size, stride in pairs)

    @functools.cached_property
    def walk(self) -> object:
        """Equal for views that visit the same relative bytes in the same order."""
        axes = zip(self.array_shape, self.array_strides, strict=True)
        return self.dtype.bits, [axis for axis in axes if axis[0] > 1]

    @property
    def overlaps_itself(self) -> bool:
        return not (self._is_dense and self.size > 0) and self._has_overlapping_runs

    @functools.cached_property
    def _has_overlapping_runs(self) -> bool:
        pattern = self.pattern
        if min(pattern.run * pattern.run_count, pattern.extent) < self.nbytes:
            return True
        reach = pattern.run
        for count, stride in pattern.axes:
            if stride < reach:  # interleaved axes: only a listing can tell
                is_small = pattern.run_count <= _MAX_CHECKED_RUNS
                return is_small and bool((np.diff(pattern.run_starts()) < pattern.run).any())
            reach += (count - 1) * stride
        return False


def unpack_sizes(data: bytes) -> Shape:
    return struct.unpack(f"{len(data) // 8}q", data)


def _described(
    shape: Shape, strides: Shape, offset: int, dtype: int, form: int, storage: Shape
) -> Layout:
    layout = Layout(shape, strides, offset, dtype, form, storage)
    is_small = min(shape, default=1) > 0 and layout.size < SMALL_SIZE and 0 <= offset < _FAR
    if is_small and strides == row_major(shape) and not layout.dtype.bits % 8:
        layout.kind = f"{dtype} {form} {layout.rank} {layout.size < WORTH_THE_KERNEL}"
    return layout


@functools.lru_cache(maxsize=4096)
def layout_of(
    shape: bytes, strides: bytes | None, offset: int, dtype: int, form: int, storage: bytes
) -> Layout:
    """From the arrays as C holds them."""
    sizes = unpack_sizes(shape)
    steps = row_major(sizes) if strides is None else unpack_sizes(strides)
    return _described(sizes, steps, offset, dtype, form, unpack_sizes(storage))


@functools.lru_cache(maxsize=4096)
def layout_of_record(record: bytes) -> Layout:
    """From the rank, offset, dtype and format, followed by the three arrays."""
    layout: Layout | None = shim.row_major_layout(record)
    if layout:
        return layout
    words = unpack_sizes(record)
    rank, offset, dtype, form = words[:4]
    strides_at, storage_at = 4 + rank, 4 + 2 * rank
    shape, strides = words[4:strides_at], words[strides_at:storage_at]
    return _described(shape, strides, offset, dtype, form, words[storage_at:])


@functools.lru_cache(maxsize=1024)
def _model(dtype: int, form: int, rank: int, magnitude: int) -> Layout | None:
    """For row-major tensors with about 2**magnitude elements."""
    shape = (1 << magnitude, *[1] * rank)[:rank]
    model = _described(shape, row_major(shape), 0, dtype, form, shape)
    return None if model.dtype.bits % 8 else model


shim.describe_layouts(Layout, Pattern, _model)
