"""NumPy arrays as the kernels' `struct view`."""

from collections.abc import Sequence
from typing import Any

from aclnn_emu._base.arrays import Array
from aclnn_emu._kernels._core import ffi

View = tuple[object, int, int, Sequence[int], Sequence[int]]

_BYTES = ffi.typeof("char *")


def start_of(array: Array) -> object:
    flags = array.flags
    if flags.forc:  # this way takes a quarter of the time
        dense: Any = array if flags.c_contiguous else array.T
        return ffi.from_buffer(dense)
    return ffi.cast(_BYTES, array.__array_interface__["data"][0])


def view(array: Array) -> View:
    """The initialiser of a view. The caller keeps the array alive."""
    return view_from(array, array.shape, array.strides)


def view_from(array: Array, shape: Sequence[int], strides: Sequence[int]) -> View:
    """Another view that starts at the array's first element."""
    return start_of(array), array.itemsize, len(shape), shape, strides


def steps(shape: Sequence[int], strides: Sequence[int]) -> View:
    """A view that only computes offsets."""
    return ffi.NULL, 1, len(shape), shape, strides
