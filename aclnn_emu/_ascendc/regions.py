"""The memory that a running kernel can reach, and which of its bytes the engine saw it touch."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_emu._ascendc._engine import ffi, lib
from aclnn_emu._base import shim
from aclnn_emu._base.arrays import Bytes, Offsets
from aclnn_emu._base.footprint import Pattern, dense
from aclnn_emu._runtime.blocks import Access, Block, BlockKind, address_of, borrowed, round_up
from aclnn_emu._runtime.pages import NO_ACCESS, PAGE, READ_WRITE

BLOCK = 32
_JUNK = 0x5A
_SMALL = 64 << 10  # a smaller block lies on the interpreter's heap
_GUARD = 32 << 20
_MAX_LENGTHS = 16


class Runs:
    """A set of bytes: ascending rows of a start and an end."""

    def __init__(self, rows: Offsets) -> None:
        self.rows = rows

    @classmethod
    def of_flags(cls, flags: Any, start: int) -> "Runs":
        edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
        return cls(edges.reshape(-1, 2) + start)

    def __bool__(self) -> bool:
        return bool(self.rows.size)

    def within(self, start: int, end: int) -> "Runs":
        rows = self.rows.clip(start, end)
        return Runs(rows[rows[:, 0] < rows[:, 1]])

    def without(self, start: int, end: int) -> "Runs":
        return Runs(np.concatenate([self.within(0, start).rows, self.within(end, 1 << 62).rows]))

    def gaps(self, start: int, end: int) -> "Runs":
        edges = np.concatenate([[start], self.within(start, end).rows.ravel(), [end]])
        return Runs(edges.reshape(-1, 2)).within(start, end)

    def without_padding(self) -> "Runs":
        """Only the first byte of each run's last block is sure to be more than padding."""
        starts, ends = self.rows.T
        return Runs(np.stack([starts, np.maximum(starts + 1, ends - BLOCK + 1)], 1))

    def holding(self, flags: Any, start: int) -> "Runs":
        """The first flagged byte of each run that has one. The flags begin at `start`."""
        flagged = np.append(np.flatnonzero(flags) + start, 1 << 62)
        firsts = flagged[np.searchsorted(flagged, self.rows[:, 0])]
        firsts = firsts[firsts < self.rows[:, 1]]
        return Runs(np.stack([firsts, firsts + 1], 1))

    def accesses(
        self, block: Block, mode: int, name: str, is_exact: bool = True
    ) -> Iterator[Access]:
        """One for the runs of each length; or if there are many lengths, an inexact one for all."""
        starts, lengths = self.rows[:, 0], self.rows[:, 1] - self.rows[:, 0]
        distinct = set(lengths.tolist())
        if len(distinct) > _MAX_LENGTHS:
            first, last = int(starts[0]), int(self.rows[-1, 1])
            yield Access(block, first, dense(last - first), mode, name, False)
            return
        for length in sorted(distinct):
            own = starts[lengths == length]
            pattern = dense(length) if own.size == 1 else Pattern(length, (), own - own[0])
            yield Access(block, int(own[0]), pattern, mode, name, is_exact)


class Region:
    """One allocation. A raw pointer may stray, so the kernel gets a copy of a small one, on pages
    that lie between guards. `close` copies it back.
    """

    def __init__(self, name: str, home: Bytes, size: int, block: Block | None = None) -> None:
        self.block = block
        self.size = size
        self._home = self.bytes = home
        self._limit = round_up(home.size, BLOCK)  # the padding is the kernel's too
        self._mapping: tuple[int, int] | None = None
        if home.size < _SMALL and (block is None or block.kind is BlockKind.DEVICE):
            self._move_between_guards()
        self._name = ffi.new("char[]", name.encode(errors="replace"))
        self.native = native = ffi.new("struct ac_region *")
        native.name, native.size = self._name, size
        native.capacity = min(self._limit, self.bytes.size)
        self.address = address_of(self.bytes)
        native.bytes = ffi.cast("uint8_t *", self.address)
        native.device_address = block.address if block else 0

    def _move_between_guards(self) -> None:
        length = round_up(self._home.size, PAGE) + PAGE
        start = shim.map_pages(length + 2 * _GUARD, NO_ACCESS)
        self._mapping = (start, length + 2 * _GUARD)
        shim.protect_pages(start + _GUARD, length, READ_WRITE)
        self.bytes = borrowed(start + _GUARD, length)
        self.bytes[: self._home.size] = self._home
        self.bytes[round_up(self.size, BLOCK) :] = _JUNK

    def marked(self, kind: str) -> Runs:
        """`kind` is "read", "written" or "accumulated"."""
        marks = ffi.addressof(self.native, kind)
        edges = np.empty(lib.ac_edges(marks, ffi.NULL, 0), np.int64)
        lib.ac_edges(marks, ffi.from_buffer("int64_t[]", edges), edges.size)
        return Runs(edges.reshape(-1, 2))

    def raw_overrun(self) -> Runs:
        limit = self._limit
        return Runs.of_flags(self.bytes[limit : None if self._mapping else limit] != _JUNK, limit)

    def close(self) -> None:
        lib.ac_release(self.native)
        if self._mapping:
            self._home[: self.size] = self.bytes[: self.size]
            shim.unmap_pages(*self._mapping)
