"""Reserved address ranges, and the physical memory that is mapped into them."""

import mmap
import os

from aclnn_emu._base import shim
from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.handles import Handled, HandleTable
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.blocks import Block, BlockKind, round_up
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.memory import Memory, out_of_host_memory
from aclnn_emu._runtime.pages import READ_WRITE, own_pages

GRANULE = 2 << 20
_MAX_RESERVATION = 8 << 40


class Physical(Handled):
    """A stretch of one sparse file, so that its bytes follow it from mapping to mapping."""

    kind = "physical memory"
    c_type = "aclrtDrvMemHandle"

    def __init__(self, device: Device, size: int, offset: int, properties: bytes) -> None:
        self.device = device
        self.size = size
        self.offset = offset
        self.properties = properties
        self.mappings = 0
        self.was_mapped = False


class VirtualMemory:
    """Physical memory is a part of one file, so several ranges can show the same bytes.

    A reserved range is a block, whose `mapped` says which of its bytes have memory. It cannot be
    released while any has.
    """

    def __init__(self, memory: Memory, handles: HandleTable) -> None:
        self._memory = memory
        self._handles = handles
        self._file = -1
        self._file_size = 0
        self.mappings: dict[int, Physical] = {}

    def reserve(self, origin: Origin, size: int) -> Block:
        if size > _MAX_RESERVATION:
            message = f"size is {size}; a reservation has at most {_MAX_RESERVATION} bytes"
            raise Failure(Status.RT_MEMORY_ALLOCATION, message)
        size = round_up(size, GRANULE)
        try:
            return self._memory.add(BlockKind.VIRTUAL, size, own_pages(size), None, origin)
        except OSError:
            raise out_of_host_memory(size) from None

    def release(self, origin: Origin, block: Block) -> None:
        if block.mapped is not None and block.mapped.edges:
            start, end = block.mapped.edges[:2]
            message = f"bytes {start}..{end} of {block} are still mapped; unmap them first"
            raise Failure(Status.RT_PARAM_INVALID, message, history=block.history())
        self._memory.free(origin, block)

    def allocate(self, origin: Origin, device: Device, size: int, properties: bytes) -> Physical:
        size = round_up(size, GRANULE)
        device.charge(size)
        if self._file < 0:
            self._file = anonymous_file()
        physical = Physical(device, size, self._file_size, properties)
        self._file_size += size
        os.ftruncate(self._file, self._file_size)
        return self._handles.add(physical, origin)

    def free(self, origin: Origin, physical: Physical) -> None:
        self._handles.remove(physical, origin, "freed")
        self._discard_if_unused(physical)

    def map(self, address: int, size: int, physical: Physical) -> None:
        block = self._reservation(address)
        assert block.mapped is not None
        start = address - block.address
        if size != physical.size or start % GRANULE:
            message = (
                f"size is {size} at byte {start} of {block}; it must be the {physical.size} bytes "
                f"of {physical}, at a multiple of {GRANULE}"
            )
            raise Failure(Status.RT_PARAM_INVALID, message)
        if start + size > block.size or block.mapped.meets(start, start + size):
            message = f"bytes {start}..{start + size} of {block} are beyond it or already mapped"
            raise Failure(Status.RT_PARAM_INVALID, message)
        shim.map_pages(size, READ_WRITE, block.location + start, self._file, physical.offset)
        block.mapped.add(start, start + size)
        self.mappings[address] = physical
        physical.mappings += 1
        for observer in self._memory.observers.mapped:
            observer(block, start, start + size, physical.was_mapped)
        physical.was_mapped = True

    def unmap(self, origin: Origin, address: int) -> None:
        block = self._reservation(address)
        assert block.mapped is not None
        physical = self.mappings.pop(address, None)
        start = address - block.address
        if physical is None:
            message = f"virPtr is byte {start} of {block}, where no mapping starts"
            raise Failure(Status.RT_PARAM_INVALID, message)
        self._memory.withdraw(origin, block, start, start + physical.size)
        shim.map_pages(physical.size, READ_WRITE, block.location + start)
        block.mapped.remove(start, start + physical.size)
        physical.mappings -= 1
        self._discard_if_unused(physical)

    def mapping_at(self, address: int) -> tuple[int, Physical] | None:
        """Where the mapping starts, and what it shows."""
        mappings = self.mappings.items()
        return next(((at, each) for at, each in mappings if at <= address < at + each.size), None)

    def device_at(self, address: int) -> Device | None:
        mapping = self.mapping_at(address)
        return mapping[1].device if mapping else None

    def close(self) -> None:
        if self._file >= 0:
            os.close(self._file)

    def _reservation(self, address: int) -> Block:
        block = self._memory.find(address)
        if block is None or block.kind is not BlockKind.VIRTUAL or block.freed_by:
            message = f"virPtr is {address:#x}, outside every range of aclrtReserveMemAddress"
            raise Failure(Status.RT_PARAM_INVALID, message)
        return block

    def _discard_if_unused(self, physical: Physical) -> None:
        if physical.destroyed_by and not physical.mappings:
            physical.device.used -= physical.size
            if hasattr(mmap, "MADV_REMOVE"):
                with mmap.mmap(self._file, physical.size, offset=physical.offset) as pages:
                    pages.madvise(mmap.MADV_REMOVE)


def anonymous_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("aclnn-emu")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
