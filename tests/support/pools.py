"""A device pool that a test carves by hand, through the mstx functions."""

import ctypes
import struct

from aclnn_emu._base.dtypes import DType
from support.library import D2D

BY_POINTER, BY_HANDLE = range(2)


def record(layout, *values):
    return ctypes.create_string_buffer(struct.pack(layout, *values))


def ranges(*pairs):
    return record("IPQ" * len(pairs), *(v for address, size in pairs for v in (0, address, size)))


class Pool:
    """Offsets count from its start."""

    def __init__(self, acl, size=4096, name=b"pool", address=None):
        self.acl, self.size = acl, size
        self.address = address or acl.malloc(size)
        self.domain = acl.mstxDomainCreateA(name) if name else None
        whole = ranges((self.address, size))
        self.heap = acl.mstxMemHeapRegister(
            self.domain, record("iiP", 0, 0, ctypes.addressof(whole))
        )

    def take_all(self, *places):
        """Returns the handles."""
        listed = ranges(*((self.address + at, size) for at, size in places))
        handles = (ctypes.c_size_t * len(places))()
        pointers = map(ctypes.addressof, (listed, handles))
        batch = record("PiNPP", self.heap, 0, len(places), *pointers)
        self.acl.mstxMemRegionsRegister(self.domain, batch)
        return list(handles)

    def take(self, at, size):
        self.take_all((at, size))
        return self.address + at

    def release(self, *values, by=BY_POINTER):
        listed = record("iP" * len(values), *(v for value in values for v in (by, value)))
        batch = record("NP", len(values), ctypes.addressof(listed))
        self.acl.mstxMemRegionsUnregister(self.domain, batch)


def fill(acl, address, size, stream=None, value=1):
    acl.ok("aclrtMemsetAsync", address, size, value, size, stream)


def copy(acl, target, source, size, stream=None):
    acl.ok("aclrtMemcpyAsync", target, size, source, size, D2D, stream)


def compute(acl, source, size, stream=None, out=None):
    """Launches an operator that reads the bytes and writes them to `out`."""
    x, y = (acl.describe(at, [size], "UINT8") for at in (source, out or acl.malloc(size)))
    acl.launch("aclnnCast", x, DType.UINT8, y, stream=stream)
