"""Blocks of memory, and accesses to them."""

import enum
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from aclnn_emu._base import shim
from aclnn_emu._base.arrays import Array, Bytes
from aclnn_emu._base.findings import Origin, Party
from aclnn_emu._base.footprint import Pattern
from aclnn_emu._base.intervals import Intervals
from aclnn_emu._runtime.devices import Device

_HUGE_PAGE = 2 << 20


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def borrowed(address: int, size: int) -> Bytes:
    return np.frombuffer(shim.view(address, size), np.uint8)


class BlockKind(enum.Enum):
    DEVICE = "device block"
    VIRTUAL = "reserved range"
    MAPPED_HOST = "mapped host block"  # host memory under a device address
    PINNED = "pinned block"
    REGISTERED = "registered block"


class Block:
    """`address` is what the program holds; `backing` is where the bytes are, at `location`."""

    __slots__ = (
        "kind",
        "number",
        "address",
        "size",
        "padded_size",
        "spare",
        "backing",
        "location",
        "is_host",
        "device",
        "allocated_by",
        "freed_by",
        "mapped",
        "notes",
        "chunk_of",
    )

    def __init__(
        self,
        kind: BlockKind,
        number: int,
        size: int,
        backing: Bytes,
        device: Device | None,
        origin: Origin,
    ) -> None:
        self.kind = kind
        self.number = number
        self.size = size
        self.padded_size = backing.size
        self.spare = 0  # further padding, for a kernel that runs as a product that adds it
        self.backing: Bytes | None = backing  # queued tasks keep their own reference
        self.address = self.location = address_of(backing)
        self.is_host = kind in (BlockKind.PINNED, BlockKind.REGISTERED)
        self.device = device
        self.allocated_by = origin
        self.freed_by: Origin | None = None
        self.mapped = Intervals() if kind is BlockKind.VIRTUAL else None
        self.notes: dict[object, Any] = {}  # what each observer keeps about this block
        # In an annotated pool: finds the chunk for an access of the work that has just run.
        self.chunk_of: Callable[[Access], PoolChunk | None] | None = None

    def __str__(self) -> str:
        return f"{self.kind.value} #{self.number} ({self.size} bytes)"

    def history(self) -> list[Party]:
        allocated = Party("allocated", self.allocated_by)
        return [Party("freed", self.freed_by), allocated] if self.freed_by else [allocated]


READ = 1
WRITE = 2
UPDATE = READ | WRITE
SCRATCH = 4 | WRITE  # leaves nothing that the program may read
SIGNAL = 8  # writes a word that other streams wait on, which is no race
OWED = 16 | READ  # part of an output that the work left as it was


class Access:
    """`pattern` placed at `start` in `block`; `name` is the argument that names the bytes."""

    __slots__ = ("block", "start", "end", "pattern", "mode", "name", "is_exact")

    def __init__(
        self,
        block: Block,
        start: int,
        pattern: Pattern,
        mode: int,
        name: str,
        is_exact: bool = True,
    ) -> None:
        self.block = block
        self.start = start
        self.end = start + pattern.extent
        self.pattern = pattern
        self.mode = mode
        self.name = name
        self.is_exact = is_exact  # if not, only some unknown part of the pattern is touched

    def __str__(self) -> str:
        return f"{self.name} covers bytes {self.start}..{self.end} of {self.block}"


def prepare_to_fill(accesses: Iterable[Access]) -> None:
    """Huge pages are quicker to get and to use, and waste nothing where every byte is written."""
    for access in accesses:
        size, block = access.pattern.run, access.block
        if size >= 2 * _HUGE_PAGE and access.mode == WRITE and block.kind is BlockKind.DEVICE:
            start = block.location + access.start
            first, last = round_up(start, _HUGE_PAGE), (start + size) // _HUGE_PAGE * _HUGE_PAGE
            shim.prefer_huge_pages(first, last - first)


class PoolChunk(Protocol):
    """A part of a block that the program's own pool has handed out."""

    start: int
    end: int

    def history(self) -> list[Party]: ...
