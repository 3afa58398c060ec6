"""The host pages behind large device blocks and pinned ones.

Linux allows a process 65,530 mappings, and a hole between two costs one. So blocks share large
mappings, in slots of a power of two, and a freed slot is emptied in place.
"""

import contextlib
import mmap
from collections import defaultdict

import numpy as np

from aclnn_emu._base import shim
from aclnn_emu._base.arrays import Bytes

NO_ACCESS = 0
READ_ONLY = mmap.PROT_READ
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
PAGE = mmap.PAGESIZE

_LARGEST_SLOT = 32 << 20  # a larger block has a mapping of its own
_LARGEST_ARENA = 256 << 20


class _Slots:
    """Those of one size. They belong to the process, since an array may outlive its machine."""

    def __init__(self) -> None:
        self.vacant: list[int] = []
        self.count = 0

    def take(self, size: int) -> int:
        if not self.vacant:
            added = min(max(self.count, 1), _LARGEST_ARENA // size)
            arena = shim.map_pages(added * size, READ_WRITE)
            self.vacant += range(arena, arena + added * size, size)
            self.count += added
        return self.vacant.pop()


_slots: defaultdict[int, _Slots] = defaultdict(_Slots)


class Slot:
    """Holds an address range, zeroed at first, until the last reference goes."""

    # Finalisers also run while the interpreter takes its modules apart.
    _map, _unmap = staticmethod(shim.map_pages), staticmethod(shim.unmap_pages)
    _suppress, _fresh = contextlib.suppress, READ_WRITE
    address = 0

    def __init__(self, size: int) -> None:
        self._home = None
        if size <= _LARGEST_SLOT:
            size = max(PAGE, 1 << (size - 1).bit_length())
            self._home = _slots[size]
        self.size = size
        self.address = self._home.take(size) if self._home else shim.map_pages(size, READ_WRITE)

    def empty(self, protection: int) -> bool:
        """Gives the memory back to the system."""
        with self._suppress(OSError):
            return bool(self._map(self.size, protection, self.address))
        return False

    def __del__(self) -> None:
        if self.address and not self._home:
            self._unmap(self.address, self.size)
        elif self.address and self._home and self.empty(self._fresh):
            self._home.vacant.append(self.address)


class Pages:
    """The base of an array, so that the bytes last as long as any view of them."""

    _sealed = NO_ACCESS
    _is_to_be_sealed = False

    def __init__(self, size: int, spare: int = 0) -> None:
        self._slot = Slot(size + spare)
        data = (self._slot.address, False)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "data": data, "shape": (size,)}

    def seal_when_unused(self) -> Slot:
        """After the last view, the addresses fault for as long as the caller keeps the result."""
        self._is_to_be_sealed = True
        return self._slot

    def __del__(self) -> None:
        if self._is_to_be_sealed:
            self._slot.empty(self._sealed)


def own_pages(size: int, spare: int = 0) -> Bytes:
    """Zeroed bytes that cost memory only once written. No other block has the next `spare`."""
    return np.asarray(Pages(size, spare))
