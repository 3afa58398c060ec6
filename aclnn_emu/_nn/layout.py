"""What a tensor descriptor says about its elements: all that phase 1 may look at."""

import functools
import math
import struct

import numpy as np

from aclnn_emu._base.dtypes import dtype_of
from aclnn_emu._base.footprint import Pattern, strided

Shape = tuple[int, ...]

ND = 2
_PRIVATE = {
    3: "NC1HWC0",
    4: "FRACTAL_Z",
    12: "NC1HWC0_C04",
    29: "FRACTAL_NZ",
    32: "NDC1HWC0",
    33: "FRACTAL_Z_3D",
} | {50 + at: f"FRACTAL_NZ_C0_{size}" for at, size in enumerate((16, 32, 2, 4, 8))}
_PLAIN = {0: "NCHW", 1: "NHWC", ND: "ND", 16: "HWCN", 27: "NDHWC", 30: "NCDHW", 35: "NC", 47: "NCL"}
FORMATS = {-1: "UNDEFINED"} | _PLAIN | _PRIVATE
PRIVATE_FORMATS = frozenset(_PRIVATE)
_MAX_CHECKED_RUNS = 1 << 20


def row_major(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 2, -1, -1):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return tuple(strides)


class Layout:
    """Immutable, and shared by equal descriptors, so what derives from it is computed once."""

    def __init__(
        self, shape: Shape, strides: Shape, offset: int, dtype: int, form: int, storage: Shape
    ) -> None:
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.dtype = dtype_of(dtype)
        self.format = form
        self.format_name = FORMATS.get(form, str(form))
        self.storage_shape = storage
        self.rank = len(shape)
        self.size: int = math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.byte_offset = offset * self.dtype.bits // 8
        self.numpy_dtype = np.dtype(self.dtype.storage)
        # A stride along a single element is never used, so it may be anything.
        self.byte_strides = tuple(
            stride * self.dtype.itemsize if size > 1 else 0
            for size, stride in zip(shape, strides, strict=True)
        )

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"

    @functools.cached_property
    def is_contiguous(self) -> bool:
        pairs = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        is_row_major = all(size == 1 or stride == dense for size, stride, dense in pairs)
        return is_row_major or self.size <= 1 or self.format in PRIVATE_FORMATS

    @functools.cached_property
    def last_element(self) -> int:
        """The highest position in the storage that the view reaches."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self.offset + sum((size - 1) * stride for size, stride in pairs)

    @functools.cached_property
    def pattern(self) -> Pattern:
        return strided(self.dtype.itemsize, self.shape, self.byte_strides)

    @functools.cached_property
    def walk(self) -> object:
        """Equal for views that visit the same relative bytes in the same order."""
        axes = [axis for axis in zip(self.shape, self.byte_strides, strict=True) if axis[0] > 1]
        return self.dtype.itemsize, axes

    @functools.cached_property
    def overlaps_itself(self) -> bool:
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


@functools.lru_cache(maxsize=4096)
def layout_of(
    shape: bytes, strides: bytes | None, offset: int, dtype: int, form: int, storage: bytes
) -> Layout:
    """From the arrays as C holds them."""
    sizes = unpack_sizes(shape)
    steps = row_major(sizes) if strides is None else unpack_sizes(strides)
    return Layout(sizes, steps, offset, dtype, form, unpack_sizes(storage))
