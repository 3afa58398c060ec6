"""Notices what host code does to pinned memory while a stream may still use it."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator, Sequence

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Origin
from aclnn_emu._base.footprint import dense
from aclnn_emu._checks.checker import Checker
from aclnn_emu._checks.gates import Gates
from aclnn_emu._checks.guards import Guard, pages_around
from aclnn_emu._checks.ordering import HOST_CODE, OrderingChecker
from aclnn_emu._checks.range_index import RangeIndex
from aclnn_emu._checks.shared_pages import SharedPages
from aclnn_emu._runtime.blocks import READ, WRITE, Access, Block, BlockKind
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.pages import NO_ACCESS, READ_WRITE
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.timeline import Moment, Timeline

# Each protected range may cost the process two of its 65,530 mappings.
_MAX_GUARDS = 8192
_MAX_OVERLAPPING = 16


class PinnedChecker(Checker):
    """Keeps a Guard for each copy that could be running, and only for those.

    What a guard catches is an access by the host, which the ordering checker judges like any
    other. Pages are open while the emulator itself touches them: from `accessing` to `accessed`.
    """

    rules = (rules.MISSING_SYNC,)

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._ordering = machine.part(OrderingChecker)
        self._by_stream: dict[Timeline, OrderedDict[Hashable, Guard]] = {}
        self._count = 0
        self._gates = Gates()
        self._behind_gates: dict[TaskQueue, deque[tuple[int, Origin, Access]]] = {}
        self._shared = SharedPages()
        self.protections = 0  # counts the times that pages were protected

    def on_allocated(self, block: Block) -> None:
        if block.kind is BlockKind.PINNED:
            shim.hook_system_calls()  # now, so that a read that blocks on the block is known

    def on_queued(self, queue: TaskQueue, task: Task) -> None:
        self._gates.add(queue, task)
        for access in task.accesses:
            if access.block.is_host:
                waiting = self._behind_gates.setdefault(queue, deque())
                waiting.append((queue.submitted, task.origin, access))
        self._watch_what_could_run()

    def on_accessing(self, task: Task, accesses: Sequence[Access]) -> None:
        if self._count:
            for access in accesses:
                if access.block.is_host:
                    self._pause(task.origin, access)
                elif access.block.kind is BlockKind.MAPPED_HOST:
                    self._give_up(task.origin, access.block)

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        for access in accesses:
            if access.block.is_host:
                if isinstance(timeline, TaskQueue):
                    self._watch(timeline, timeline.position, access)
                self._resume(access)
        if self._behind_gates:
            self._watch_what_could_run()

    def on_learning(self, origin: Origin, moment: Moment) -> None:
        for stream, reached in moment[0].items():
            guards = self._by_stream.get(stream)
            while guards and (guard := next(iter(guards.values()))).position <= reached:
                self._release(origin, guard)
            if isinstance(stream, TaskQueue) and not stream.tasks:
                self._gates.forget(stream)

    def on_freeing(self, origin: Origin, block: Block, start: int, end: int) -> None:
        for guard in self._guards(block, block.location + start, block.location + end):
            self._release(origin, guard)

    def on_ending(self) -> None:
        for guard in list(self._all_guards()):
            self._release(Origin("exit", ()), guard)

    def on_forking(self) -> None:
        """The child has a copy of each buffer, which no stream uses."""
        self._shared.lift(0, 1 << 64)
        for guard in self._all_guards():
            shim.protect_pages(guard.low, guard.high - guard.low, READ_WRITE)

    def on_forked(self) -> None:
        self._protect(list(self._all_guards()), 0, 1 << 64)

    def explains_fault(self, origin: Origin, block: Block, address: int) -> bool:
        """Lifts the guard that caused it, if any. Past a read-only one, a write faults again."""
        page = pages_around(address, address + 1)
        guards = self._guards(block, page.start, page.stop)
        if page.start in self._shared.protected:
            self._shared.lift(page.start, page.stop)
            guards = [guard for guard in guards if guard.start <= address < guard.end]
            if guards:
                self._touch(origin, block, address, READ, self.machine.host.step())
            else:
                self._shared.note_use(block, page.start)
            for guard in guards:
                guard.snapshot = []  # a write is reported already
            return True
        guards = [guard for guard in guards if guard.is_armed and guard.low <= address < guard.high]
        if not guards:
            return False
        strictest = min(guard.protection for guard in guards)
        mode = READ if strictest == NO_ACCESS else WRITE
        self._touch(origin, block, address, mode, self.machine.host.step())
        for guard in guards:
            if guard.protection == strictest:
                guard.is_armed = False
                self._reprotect(block, guard)
        return True

    def _all_guards(self) -> Iterator[Guard]:
        return (guard for guards in self._by_stream.values() for guard in guards.values())

    def _guards(self, block: Block, start: int, end: int) -> list[Guard]:
        index: RangeIndex[Guard] | None = block.notes.get(self)
        return list(index.overlapping(start, end)) if index else []

    def _watch_what_could_run(self) -> None:
        """Under a lazy schedule, a card may be ahead of the emulator."""
        for queue, waiting in list(self._behind_gates.items()):
            while waiting and self._gates.could_run(queue, waiting[0][0]):
                position, origin, access = waiting.popleft()
                if position > queue.position:
                    self._pause(origin, access)
                    self._watch(queue, position, access)
                    self._resume(access)
            if not waiting:
                del self._behind_gates[queue]

    def _watch(self, stream: TaskQueue, position: int, access: Access) -> None:
        block = access.block
        key = (stream, block, access.start, access.pattern, access.mode)
        guard = self._by_stream[stream].get(key) if stream in self._by_stream else None
        if guard is None:
            guard = Guard(key, stream, access)
            self._shared.note_copy(guard)
            is_crowded = len(self._guards(block, guard.start, guard.end)) >= _MAX_OVERLAPPING
            is_full = is_crowded or self._count >= _MAX_GUARDS
            if is_full or block.freed_by or self.machine.memory.registrations.get(block.address):
                return
            self._by_stream.setdefault(stream, OrderedDict())[key] = guard
            block.notes.setdefault(self, RangeIndex()).add(key, guard.start, guard.end, guard)
            self._count += 1
        guard.is_armed = True
        if position > guard.position:
            guard.position, guard.since = position, self.machine.host.position
            self._by_stream[stream].move_to_end(key)

    def _release(self, origin: Origin, guard: Guard) -> None:
        self._compare(origin, guard)
        block, guards = guard.access.block, self._by_stream[guard.stream]
        del guards[guard.key]
        if not guards:
            del self._by_stream[guard.stream]
        self._count -= 1
        block.notes[self].remove(guard.key, guard.start, guard.end)
        self._shared.lift(guard.start, guard.end)
        if guard.high:
            self._reprotect(block, guard)

    def _give_up(self, origin: Origin, alias: Block) -> None:
        """Tasks reach a mapped block by a second address, and would be taken for host code."""
        if block := self.machine.memory.find(alias.location):
            self.on_freeing(origin, block, 0, block.padded_size)

    def _pause(self, origin: Origin, access: Access) -> None:
        """Before the emulator's own access, which is no change by the host."""
        start, end = access.block.location + access.start, access.block.location + access.end
        self._shared.lift(start, end)
        guards = self._guards(access.block, start, end)
        for guard in guards:
            self._shared.lift(guard.start, guard.end)
            self._compare(origin, guard)
        pages = pages_around(start, end)
        for guard in self._guards(access.block, pages.start, pages.stop):
            if (low := max(guard.low, pages.start)) < (high := min(guard.high, pages.stop)):
                shim.protect_pages(low, high - low, READ_WRITE)

    def _resume(self, access: Access) -> None:
        block = access.block
        start, end = block.location + access.start, block.location + access.end
        for guard in self._guards(block, start, end):
            guard.take_snapshot()
        pages = pages_around(start, end)
        self._protect(self._guards(block, pages.start, pages.stop), pages.start, pages.stop)
        for page in {pages[0], pages[-1]} if block.kind is BlockKind.PINNED else ():
            guards = self._guards(block, page, page + pages.step)
            self.protections += self._shared.protect(block, page, guards)

    def _compare(self, origin: Origin, guard: Guard) -> None:
        """Dates a change as early as it can have been, so that no ordering is overlooked."""
        address = guard.first_change()
        if address is not None:
            guard.take_snapshot()
            noticed = Origin(HOST_CODE, origin.stack)
            self._touch(noticed, guard.access.block, address, WRITE, guard.since + 1, origin.api)

    def _touch(
        self,
        origin: Origin,
        block: Block,
        address: int,
        mode: int,
        position: int,
        noticer: str = "",
    ) -> None:
        access = Access(block, address - block.location, dense(1), mode, noticer)
        self._ordering.on_accessed(self.machine.host, Task(origin), [access], position)

    def _reprotect(self, block: Block, guard: Guard) -> None:
        """Leaves the guard's pages as the armed guards want them."""
        shim.protect_pages(guard.low, guard.high - guard.low, READ_WRITE)
        self._protect(self._guards(block, guard.low, guard.high), guard.low, guard.high)

    def _protect(self, guards: list[Guard], start: int, end: int) -> None:
        for guard in sorted(guards, key=lambda guard: -guard.protection):
            low, high = max(guard.low, start), min(guard.high, end)
            if guard.is_armed and low < high and shim.claim_faults():
                self.protections += 1
                shim.protect_pages(low, high - low, guard.protection)
