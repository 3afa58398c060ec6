"""Allocates device and pinned memory, and says what an address or a range refers to."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, deque
from collections.abc import Callable

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Bytes
from aclnn_emu._base.findings import Failure, Finding, Origin, Party
from aclnn_emu._base.footprint import Pattern
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.address_space import AddressSpace
from aclnn_emu._runtime.announcements import Announcements
from aclnn_emu._runtime.blocks import Access, Block, BlockKind, borrowed, round_up
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.pages import PAGE, Pages, own_pages

_SMALL_BLOCK = 64 << 10
_REMEMBERED_PINNED = 64
_MAX_PINNED = 1 << 40


def out_of_host_memory(size: int) -> Failure:
    return Failure(Status.RT_MEMORY_ALLOCATION, f"the host has no room to emulate {size} bytes")


class Memory:
    """Every block, by its address. No byte is touched before `access` has validated its range.

    A freed block stays findable for a while, with `freed_by` set, so that a stale pointer can be
    named. Its bytes last as long as a queued or captured task holds its `backing`.
    """

    def __init__(self, observers: Announcements) -> None:
        self.observers = observers
        # Whoever keeps validated ranges is told here that a block's no longer hold.
        self.caches: list[Callable[[Block], None]] = []
        self.registrations: dict[int, Block | None] = {}  # with the alias of a mapped one
        self.addresses = AddressSpace()
        self.live: dict[int, Block] = {}
        # Blocks that went with their device, which the program has not freed itself.
        self.orphans: dict[int, Block] = {}
        self._host_blocks: dict[int, Block] = {}
        self._host_starts: list[int] = []  # negated, since new mappings mostly lie lower
        self._freed_pinned: deque[Block] = deque()
        self._made: Counter[BlockKind] = Counter()

    def allocate_device(
        self, origin: Origin, device: Device, size: int, padded: int, spare: int
    ) -> Block:
        device.charge(padded)
        try:
            if padded < _SMALL_BLOCK:
                backing = np.zeros(padded + spare, np.uint8)[:padded]
            else:
                backing = own_pages(padded, spare)
            block = self.add(BlockKind.DEVICE, size, backing, device, origin)
        except (OSError, MemoryError):
            device.used -= padded
            raise out_of_host_memory(size) from None
        block.spare = spare
        return block

    def allocate_pinned(self, origin: Origin, size: int) -> Block:
        """Each block has pages of its own, and one more, so that all can be protected."""
        if size > _MAX_PINNED:
            raise out_of_host_memory(size)
        try:
            backing = own_pages(round_up(size, 32), spare=-round_up(size, 32) % PAGE + PAGE)
        except OSError:
            raise out_of_host_memory(size) from None
        return self.add(BlockKind.PINNED, size, backing, None, origin)

    def register(self, origin: Origin, address: int, size: int) -> Block:
        return self.add(BlockKind.REGISTERED, size, borrowed(address, size), None, origin)

    def add(
        self, kind: BlockKind, size: int, backing: Bytes, device: Device | None, origin: Origin
    ) -> Block:
        self._made[kind] += 1
        block = Block(kind, self._made[kind], size, backing, device, origin)
        if block.is_host:
            self._host_blocks[block.address] = block
            insort(self._host_starts, -block.address)
        else:
            self.addresses.place(block)
        self.live[block.address] = block
        for observer in self.observers.allocated:
            observer(block)
        return block

    def free(self, origin: Origin, block: Block) -> None:
        if not self.orphans.pop(block.address, None):
            self._release(origin, block)
        if block.kind is BlockKind.PINNED:
            self._quarantine(block)
            return
        block.backing = None
        if block.is_host:
            self._forget(block)
        else:
            self.addresses.retire(block)

    def reclaim(self, origin: Origin, device: Device) -> None:
        for block in [block for block in self.live.values() if block.device is device]:
            self._release(origin, block)
            block.backing = None
            self.orphans[block.address] = block

    def withdraw(self, origin: Origin, block: Block, start: int, end: int) -> None:
        """Comes before these bytes are freed or unmapped."""
        for observer in self.observers.freeing:
            observer(origin, block, start, end)
        for forget in self.caches:
            forget(block)

    def _release(self, origin: Origin, block: Block) -> None:
        self.withdraw(origin, block, 0, block.padded_size)
        block.freed_by = origin
        del self.live[block.address]
        if block.device:
            block.device.used -= block.padded_size

    def _quarantine(self, block: Block) -> None:
        """Keeps the address for a while, so that a stale pointer can be named."""
        assert block.backing is not None
        pages, block.backing = block.backing.base, None
        assert isinstance(pages, Pages)
        block.notes[Pages] = pages.seal_when_unused()
        self._freed_pinned.append(block)
        if len(self._freed_pinned) > _REMEMBERED_PINNED:
            self._forget(self._freed_pinned.popleft())

    def _forget(self, block: Block) -> None:
        block.notes.pop(Pages, None)
        del self._host_blocks[block.address]
        del self._host_starts[bisect_left(self._host_starts, -block.address)]

    def owned(self, address: int, kind: BlockKind, name: str) -> Block:
        """The block that the program may release through this pointer."""
        if not address:
            raise Failure(Status.INVALID_PARAM, f"{name} is null", rule=None)
        block = self.live.get(address) or self.orphans.get(address)
        if block and block.kind is kind:
            return block
        block = self.find(address)
        if block is None:
            problem = f"is {address:#x}, which is no live {kind.value}"
        elif block.kind is not kind:
            problem = f"points to {block}, which is no {kind.value}"
        elif address != block.address:
            problem = f"points {address - block.address} bytes into {block}, not to its start"
        else:
            problem = f"is {block}, which is already freed"
        history = block.history() if block else ()
        raise Failure(Status.RT_PARAM_INVALID, f"{name} {problem}", rules.INVALID_FREE, history)

    def find(self, address: int) -> Block | None:
        """The block, live or lately freed, that the address belongs to."""
        block = self.addresses.find(address)
        if block or not self._host_starts:
            return block
        position = bisect_left(self._host_starts, -address)
        if position == len(self._host_starts):
            return None
        block = self._host_blocks[-self._host_starts[position]]
        is_pinned = block.kind is BlockKind.PINNED
        reach = round_up(block.size, PAGE) + PAGE if is_pinned else block.size
        return block if address < block.address + reach else None

    def has_host_block_within(self, address: int, size: int) -> bool:
        starts = self._host_starts
        return bisect_right(starts, -address) > bisect_right(starts, -(address + size))

    def access(
        self, origin: Origin, address: int, offset: int, pattern: Pattern, mode: int, name: str
    ) -> Access | None:
        """Validates a range. None stands for pageable memory, whose bounds we cannot know."""
        block = self.live.get(address) or self.find(address)
        if block is None:
            if address not in self.addresses:
                return None
            message = f"{name} is {address:#x}, a device address that belongs to no live block"
            raise Failure(Status.RT_PARAM_INVALID, message, rules.OUT_OF_BOUNDS)
        start = address - block.address + offset
        access = Access(block, start, pattern, mode, name)
        if block.freed_by or access.end > block.size or block.mapped is not None:
            self._check_unusual(origin, access)
        return access

    def _check_unusual(self, origin: Origin, access: Access) -> None:
        block, status = access.block, Status.RT_PARAM_INVALID
        if block.freed_by:
            message = f"{access.name} points into {block}, which {block.freed_by.api} released"
            raise Failure(status, message, rules.USE_AFTER_FREE, block.history())
        if access.end > block.size:
            message = f"{access}: {access.end - block.size} bytes too far"
            if access.end > block.padded_size:
                raise Failure(status, message, rules.OUT_OF_BOUNDS, block.history())
            history = [Party("called", origin), *block.history()]
            detail = "hardware hides this, since the overrun stays in the block's padding"
            message = f"{origin.api}: {message}"
            self.observers.report(Finding(rules.OUT_OF_BOUNDS, message, history, detail))
            for observer in self.observers.overrun:
                observer(origin, block)
        if block.mapped is not None and (gap := block.mapped.first_gap(access.start, access.end)):
            message = f"{access}, but bytes {gap[0]}..{gap[1]} are not mapped"
            fix = "map physical memory there with aclrtMapMem"
            raise Failure(status, message, rules.OUT_OF_BOUNDS, block.history(), fix)
