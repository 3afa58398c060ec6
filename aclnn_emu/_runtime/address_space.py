"""Device addresses: ranges that host code cannot touch, and that are not reused soon."""

from bisect import bisect_right, insort
from collections import deque

from aclnn_emu._base import shim
from aclnn_emu._runtime.blocks import Block, round_up
from aclnn_emu._runtime.pages import NO_ACCESS

_SMALLEST_SLOT = 4096
_SMALLEST_ARENA = 1 << 30
_ALIGNMENT = 2 << 20
# For each slot size, this many freed blocks, or bytes, keep their address and their history.
_REMEMBERED_BLOCKS = 4096
_REMEMBERED_BYTES = 64 << 30


class _SizeClass:
    """Equal slots, handed out in rotation so that a freed address stays vacant for long."""

    def __init__(self, slot: int) -> None:
        self.slot = slot
        self.arenas: list[range] = []
        self.capacity = 0
        self.occupied = 0
        self.vacant = iter(range(0))
        self.freed: deque[Block] = deque()
        self.remembered = max(2, min(_REMEMBERED_BLOCKS, _REMEMBERED_BYTES // slot))


class AddressSpace:
    """Hands out device addresses, and finds the block at one.

    Addresses lie in arenas of equal slots, so a lookup is a division. A slot holds at most one
    block, and a size class is never more than half full, so a freed address rests before reuse.
    """

    def __init__(self) -> None:
        self._classes: dict[int, _SizeClass] = {}
        self._arenas: list[tuple[int, int, int]] = []  # start, end, slot size
        self._mappings: list[tuple[int, int]] = []
        self._slots: dict[int, Block] = {}

    def place(self, block: Block) -> None:
        """Gives the block an address, with a gap after it in which an overrun can be named."""
        size_class = self._class_of(block)
        if size_class.occupied * 2 >= size_class.capacity:
            self._grow(size_class)
        while True:
            for address in size_class.vacant:
                if address not in self._slots:
                    block.address = address
                    self._slots[address] = block
                    size_class.occupied += 1
                    return
            size_class.vacant = (address for arena in size_class.arenas for address in arena)

    def retire(self, block: Block) -> None:
        size_class = self._class_of(block)
        size_class.freed.append(block)
        if len(size_class.freed) > size_class.remembered:
            del self._slots[size_class.freed.popleft().address]
            size_class.occupied -= 1

    def find(self, address: int) -> Block | None:
        """The block, live or freed, in whose slot the address lies."""
        return self._slots.get(address) or self._slots.get(self._slot_start(address))

    def __contains__(self, address: int) -> bool:
        return self._slot_start(address) != 0

    def close(self) -> None:
        while self._mappings:
            shim.unmap_pages(*self._mappings.pop())

    def _slot_start(self, address: int) -> int:
        position = bisect_right(self._arenas, (address + 1,))
        if not position:
            return 0
        start, end, slot = self._arenas[position - 1]
        return address - (address - start) % slot if address < end else 0

    def _class_of(self, block: Block) -> _SizeClass:
        slot = max(_SMALLEST_SLOT, 1 << (block.padded_size * 5 // 4).bit_length())
        if slot not in self._classes:
            self._classes[slot] = _SizeClass(slot)
        return self._classes[slot]

    def _grow(self, size_class: _SizeClass) -> None:
        slot = size_class.slot
        size = max(_SMALLEST_ARENA, slot, size_class.capacity * slot)
        mapping = shim.map_pages(size + 2 * _ALIGNMENT, NO_ACCESS)
        self._mappings.append((mapping, size + 2 * _ALIGNMENT))
        start = round_up(mapping + 1, _ALIGNMENT)
        insort(self._arenas, (start, start + size, slot))
        size_class.arenas.append(range(start, start + size, slot))
        size_class.capacity += size // slot
