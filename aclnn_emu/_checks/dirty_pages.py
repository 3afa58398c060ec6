"""Asks Linux which pages of a private mapping the process has ever written."""

import functools
import os

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._runtime.blocks import address_of
from aclnn_emu._runtime.pages import PAGE, own_pages

# Bits of /proc/PID/pagemap. A page that was only read is the shared zero page, or a file's.
_EXCLUSIVE, _OF_A_FILE, _SWAPPED = 1 << 56, 1 << 61, 1 << 62


def _read(address: int, count: int) -> Array:
    file = os.open("/proc/thread-self/pagemap", os.O_RDONLY)
    try:
        entries = np.frombuffer(os.pread(file, 8 * count, address // PAGE * 8), np.int64)
    finally:
        os.close(file)
    is_own: Array = entries & (_EXCLUSIVE | _OF_A_FILE) == _EXCLUSIVE
    is_swapped: Array = entries & _SWAPPED != 0
    return is_own | is_swapped


@functools.cache
def _is_truthful() -> bool:
    """A sandbox may offer the file, and leave it blank."""
    page = own_pages(PAGE)
    page[0] = 1
    return bool(_read(address_of(page), 1).any())


def dirty_ranges(address: int, size: int) -> list[tuple[int, int]]:
    """As offsets from the address, which starts a page. All of it, where the system is silent.

    A fork shares every page, so the answer holds only for memory that is newer than the last one.
    """
    count = -(-size // PAGE)
    try:
        if _is_truthful() and (is_dirty := _read(address, count)).size == count:
            edges = np.flatnonzero(np.diff(is_dirty, prepend=False, append=False)) * PAGE
            return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))
    except OSError:
        pass
    return [(0, count * PAGE)]
