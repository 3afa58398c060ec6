"""Notices what host code does to pinned memory while a stream may still use it.

Pages that a copy covers whole are protected. Its other bytes are compared with a snapshot.
Either way the result is an access by the host, which the ordering checker judges like any other.
"""

import mmap
from collections import OrderedDict
from collections.abc import Hashable, Sequence

import numpy as np

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Origin
from aclnn_emu._base.footprint import dense
from aclnn_emu._checks.checker import Checker
from aclnn_emu._checks.ordering import HOST_CODE, OrderingChecker
from aclnn_emu._checks.range_index import RangeIndex
from aclnn_emu._runtime.blocks import (
    READ,
    WRITE,
    Access,
    Block,
    BlockKind,
    address_of,
    round_up,
)
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.pages import NO_ACCESS, READ_ONLY, READ_WRITE
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.timeline import Moment, Timeline

# Each protected range may cost the process two of its 65,530 mappings.
_MAX_GUARDS = 8192
_MAX_OVERLAPPING = 16
_PAGE = mmap.PAGESIZE


class _Guard:
    """Watches the bytes of one copy until the host has waited for it."""

    def __init__(self, key: Hashable, stream: Timeline, access: Access) -> None:
        self.key = key
        self.stream = stream
        self.access = access
        self.protection = NO_ACCESS if access.mode & WRITE else READ_ONLY
        self.position = 0  # on its stream
        self.since = 0  # the host's position when the snapshot was last known to hold
        self.is_armed = True
        self.snapshot: list[bytes | None] = []
        block, start, end, pattern = access.block, access.start, access.end, access.pattern
        owns_tail = block.kind is BlockKind.PINNED and end >= block.size
        low, high = round_up(start, _PAGE), round_up(end, _PAGE) if owns_tail else end - end % _PAGE
        # Rows of the unprotected bytes: start, width, height and pitch.
        if pattern.axes:
            self.pages, self.rows = range(0), [(start, pattern.run, *pattern.axes[0])]
        elif low >= high:
            self.pages, self.rows = range(0), [(start, end - start, 1, 0)]
        else:
            self.pages = range(low, high)
            self.rows = [(at, to - at, 1, 0) for at, to in ((start, low), (high, end)) if at < to]

    def read_rows(self) -> list[bytes | None]:
        return [self._read(*rows) for rows in self.rows]

    def _read(self, start: int, width: int, height: int, pitch: int) -> bytes | None:
        copy = np.empty(width * height, np.uint8)
        try:
            source = self.access.block.location + start
            shim.copy_rows(address_of(copy), source, width, height, width, pitch)
        except shim.BadAddress:
            return None  # another guard protects these bytes
        return copy.tobytes()

    def first_change(self) -> int | None:
        for (start, width, _, pitch), old, new in zip(
            self.rows, self.snapshot, self.read_rows(), strict=False
        ):
            if old is not None and new is not None and old != new:
                at = int((np.frombuffer(old, np.uint8) != np.frombuffer(new, np.uint8)).argmax())
                return start + at // width * pitch + at % width
        return None


class PinnedChecker(Checker):
    rules = (rules.MISSING_SYNC,)

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._ordering = machine.part(OrderingChecker)
        self._by_stream: dict[Timeline, OrderedDict[Hashable, _Guard]] = {}
        self._count = 0
        self.protections = 0  # counts the times that pages were protected

    def on_queued(self, stream: TaskQueue, task: Task) -> None:
        for access in task.accesses:
            if access.block.is_host:
                self.on_accessing(task.origin, [access])
                self._watch(stream, stream.submitted, access)
                self._resume(access)

    def on_accessing(self, origin: Origin, accesses: Sequence[Access]) -> None:
        if self._count:
            for access in accesses:
                block = access.block
                if not block.is_host:
                    if block.kind is BlockKind.MAPPED_HOST:
                        self._give_up(origin, block)
                elif guards := self._guards(block, access.start, access.end):
                    for guard in guards:
                        self._compare(origin, guard)
                    self._open(block, access.start, access.end)

    def _give_up(self, origin: Origin, alias: Block) -> None:
        """Tasks reach a mapped block by a second address, and would be taken for host code."""
        if block := self.machine.memory.find(alias.location):
            self.on_freeing(origin, block, 0, block.padded_size)

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        for access in accesses:
            if access.block.is_host:
                if isinstance(timeline, TaskQueue):
                    self._watch(timeline, timeline.position, access)
                self._resume(access)

    def on_learning(self, origin: Origin, moment: Moment) -> None:
        for stream, guards in list(self._by_stream.items()):
            reached = moment[0].get(stream, 0)
            while guards and (guard := next(iter(guards.values()))).position <= reached:
                self._compare(origin, guard)
                self._release(guard)

    def on_freeing(self, origin: Origin, block: Block, start: int, end: int) -> None:
        for guard in self._guards(block, start, end):
            self._compare(origin, guard)
            self._release(guard)

    def on_ending(self) -> None:
        origin = Origin("exit", ())
        for guards in list(self._by_stream.values()):
            for guard in list(guards.values()):
                self._compare(origin, guard)
                self._release(guard)

    def on_fault(self, origin: Origin, block: Block, offset: int) -> bool:
        """Lifts the guard that caused it, if any. Past a read-only one, a write faults again."""
        guards = [
            guard
            for guard in self._guards(block, offset - offset % _PAGE, offset + 1)
            if guard.is_armed and offset in guard.pages
        ]
        if not guards:
            return False
        strictest = min(guard.protection for guard in guards)
        mode = READ if strictest == NO_ACCESS else WRITE
        self._touch(origin, block, offset, mode, self.machine.host.step())
        for guard in guards:
            if guard.protection == strictest:
                guard.is_armed = False
                self._reprotect(block, guard.pages.start, guard.pages.stop)
        return True

    def _guards(self, block: Block, start: int, end: int) -> list[_Guard]:
        index: RangeIndex[_Guard] | None = block.notes.get(self)
        return list(index.overlapping(start, end)) if index else []

    def _watch(self, stream: TaskQueue, position: int, access: Access) -> None:
        block = access.block
        key = (stream, block, access.start, access.pattern, access.mode)
        guard = self._by_stream[stream].get(key) if stream in self._by_stream else None
        if guard is None:
            is_crowded = len(self._guards(block, access.start, access.end)) >= _MAX_OVERLAPPING
            is_full = is_crowded or self._count >= _MAX_GUARDS
            if is_full or block.freed_by or self.machine.memory.registrations.get(block.address):
                return
            guard = _Guard(key, stream, access)
            self._by_stream.setdefault(stream, OrderedDict())[key] = guard
            block.notes.setdefault(self, RangeIndex()).add(key, access.start, access.end, guard)
            self._count += 1
        guard.is_armed = True
        if position > guard.position:
            guard.position, guard.since = position, self.machine.host.position
            self._by_stream[stream].move_to_end(key)

    def _release(self, guard: _Guard) -> None:
        access, guards = guard.access, self._by_stream[guard.stream]
        del guards[guard.key]
        if not guards:
            del self._by_stream[guard.stream]
        self._count -= 1
        access.block.notes[self].remove(guard.key, access.start, access.end)
        if guard.pages:
            self._reprotect(access.block, guard.pages.start, guard.pages.stop)

    def _resume(self, access: Access) -> None:
        """After the emulator's own access, which is no change by the host."""
        guards = self._guards(access.block, access.start, access.end)
        for guard in guards:
            guard.snapshot = guard.read_rows()
        self._protect(guards, access.start, access.end)

    def _compare(self, origin: Origin, guard: _Guard) -> None:
        """Dates a change as early as it can have been, so that no ordering is overlooked."""
        offset = guard.first_change()
        if offset is not None:
            guard.snapshot = guard.read_rows()
            noticed = Origin(HOST_CODE, origin.stack)
            self._touch(noticed, guard.access.block, offset, WRITE, guard.since + 1, origin.api)

    def _touch(
        self, origin: Origin, block: Block, offset: int, mode: int, position: int, noticer: str = ""
    ) -> None:
        access = Access(block, offset, dense(1), mode, noticer)
        self._ordering.add(self.machine.host, origin, [access], position)

    def _open(self, block: Block, start: int, end: int) -> None:
        low = start - start % _PAGE
        shim.protect_pages(block.location + low, round_up(end, _PAGE) - low, READ_WRITE)

    def _reprotect(self, block: Block, start: int, end: int) -> None:
        self._open(block, start, end)
        self._protect(self._guards(block, start - start % _PAGE, end), start, end)

    def _protect(self, guards: list[_Guard], start: int, end: int) -> None:
        for guard in sorted(guards, key=lambda guard: -guard.protection):
            low = max(guard.pages.start, start - start % _PAGE)
            high = min(guard.pages.stop, round_up(end, _PAGE))
            if guard.is_armed and low < high and shim.claim_faults():
                self.protections += 1
                shim.protect_pages(guard.access.block.location + low, high - low, guard.protection)
