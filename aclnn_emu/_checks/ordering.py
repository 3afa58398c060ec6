"""Finds accesses to the same bytes that nothing orders, whichever of them happened to run first."""

from collections.abc import Sequence
from typing import NamedTuple

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._base.footprint import Pattern, common_bytes
from aclnn_emu._checks.checker import Checker
from aclnn_emu._checks.range_index import RangeIndex
from aclnn_emu._runtime.blocks import SIGNAL, WRITE, Access, Block
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.timeline import Timeline

# These bound time and memory. Beyond them the oldest accesses are forgotten, or not compared.
_LOG_CAPACITY = 8192  # distinct accesses by one timeline to one block
_FIRST_ROOM = 64
_SHARED_ROOM = 1 << 15  # once logs have grown by this much, they first shed what cannot race
_MAX_LOGS = 64  # of one block; beyond this, those that the host has waited for go
_WINDOWS_PER_ENTRY = 32
_MAX_COMPARED = 256

HOST_CODE = "host code"  # in place of a function's name


class _Entry(NamedTuple):
    timeline: Timeline
    position: int
    submitted: int  # on the host's timeline
    origin: Origin
    access: Access

    def party(self) -> Party:
        role = "written" if self.access.mode & WRITE else "read"
        if self.origin.api == HOST_CODE:
            noticer = self.access.name
            if noticer:
                return Party(
                    "noticed", Origin(noticer, self.origin.stack), "the write came earlier"
                )
            return Party("touched", self.origin)
        return Party(role, self.origin, f"{self.timeline}, argument {self.access.name}")


def _weight(pattern: Pattern) -> int:
    return 1 if pattern.starts is None else 1 + pattern.starts.size // _WINDOWS_PER_ENTRY


# An entry as a log holds it: a plain tuple is much cheaper to make.
_Fields = tuple[Timeline, int, int, Origin, Access]


class _Log(RangeIndex[_Fields]):
    """One timeline's latest access to each set of bytes in one block."""

    __slots__ = ("newest", "weight", "room")

    def __init__(self) -> None:
        super().__init__()
        self.newest = 0
        self.weight = 0
        self.room = _FIRST_ROOM

    def insert(self, key: object, fields: _Fields) -> None:
        access = fields[-1]
        self.add(key, access.start, access.end, fields)
        self.weight += _weight(access.pattern)

    def shed(self, through: int) -> None:
        """Drops the entries up to a position, and the oldest ones beyond the capacity."""
        while self.values:
            key, (_, position, _, _, access) = next(iter(self.values.items()))
            if position > through and self.weight <= _LOG_CAPACITY:
                break
            self.remove(key, access.start, access.end)
            self.weight -= _weight(access.pattern)

    def unordered(self, timeline: Timeline, start: int, end: int, writes: bool) -> list[_Entry]:
        """The entries that could conflict with an access by the timeline, the newest first."""
        entries = [
            _Entry(*fields)
            for fields in self.overlapping(start, end)
            if (writes or fields[-1].mode & WRITE) and not timeline.follows(fields[0], fields[1])
        ]
        return sorted(entries, key=lambda entry: -entry.position)


def _shared_bytes(a: Access, b: Access) -> tuple[int, int] | None:
    if a.is_exact and b.is_exact:
        return common_bytes(a.start, a.pattern, b.start, b.pattern)
    vague, other = (b, a) if a.is_exact else (a, b)
    is_solid = other.is_exact and other.pattern.run == other.pattern.extent
    is_covered = is_solid and other.start <= vague.start and vague.end <= other.end
    return (vague.start, vague.end) if is_covered else None


class OrderingChecker(Checker):
    rules = (rules.MISSING_SYNC, rules.RACE, rules.USE_AFTER_FREE)
    _grown = 0

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        self.add(timeline, task.origin, accesses)

    def add(
        self, timeline: Timeline, origin: Origin, accesses: Sequence[Access], position: int = 0
    ) -> None:
        """A position dates the accesses earlier than the timeline's present."""
        # Only a task that is queued already, or about to run, can fail to follow the host.
        is_kept = timeline is not self.machine.host or position or self.machine.scheduler.busy
        position = position or timeline.position
        reported: list[Origin] = []
        for access in accesses:
            block, mode = access.block, access.mode
            if mode == SIGNAL:
                continue
            fields = (timeline, position, timeline.host_position, origin, access)
            if block.freed_by or block.mapped is not None:
                self._check_present(_Entry(*fields))
            logs: dict[Timeline, _Log] = block.notes.get(self) or block.notes.setdefault(self, {})
            log = logs.get(timeline)
            if len(logs) > (log is not None):
                self._compare(logs, _Entry(*fields), reported)
            if is_kept:
                if log is None:
                    log = logs[timeline] = _Log()
                if position > log.newest:
                    log.newest = position
                key = (access.start, access.pattern, mode & WRITE, access.is_exact)
                if key in log.values:
                    log.values[key] = fields
                    log.values.move_to_end(key)
                else:
                    log.insert(key, fields)
                    if log.weight > log.room:
                        self._make_room(log, timeline)

    def _make_room(self, log: _Log, timeline: Timeline) -> None:
        """Old entries are kept while there is room, since updating one is cheaper than adding."""
        is_tight = self._grown >= _SHARED_ROOM
        log.shed(self._followed_by_all(timeline) if is_tight else 0)
        if log.room < _LOG_CAPACITY and 2 * log.weight > log.room:
            self._grown += log.room
            log.room *= 2

    def _followed_by_all(self, timeline: Timeline) -> int:
        """The last position on the timeline that every task yet to run comes after."""
        host = self.machine.host
        heads = [each.tasks[0][1] for each in self.machine.scheduler.busy if each is not timeline]
        return timeline.known_by(min(heads, default=host.position))

    def _compare(self, logs: dict[Timeline, _Log], entry: _Entry, reported: list[Origin]) -> None:
        machine, timeline, access = self.machine, entry.timeline, entry.access
        for other, log in list(logs.items()):
            if other is timeline:
                continue
            if timeline.follows(other, log.newest):
                may_go = not machine.scheduler.busy or len(logs) > _MAX_LOGS
                if may_go and machine.host.follows(other, log.newest):
                    self._grown -= logs.pop(other).room - _FIRST_ROOM
                continue
            rivals = log.unordered(timeline, access.start, access.end, bool(access.mode & WRITE))
            for rival in rivals[:_MAX_COMPARED]:
                if shared := _shared_bytes(access, rival.access):
                    if rival.origin not in reported:
                        reported.append(rival.origin)
                        machine.report(self._conflict(entry, rival, shared))
                    break

    def _conflict(self, a: _Entry, b: _Entry, shared: tuple[int, int]) -> Finding:
        host = self.machine.host
        first, second = sorted((a, b), key=lambda each: (each.timeline is host, each.submitted))
        block = a.access.block
        detail = f"both use bytes {shared[0]}..{shared[1]} of {block}"
        history = [second.party(), first.party(), *block.history()]
        does = "writes" if second.access.mode & WRITE else "reads"
        if second.origin.api == HOST_CODE and does == "reads":
            does = "touches"  # a page fault does not say which
        doing = "writing" if first.access.mode & WRITE else "reading"
        conflict = f"{does} memory that {first.origin.api} on {first.timeline} may still be {doing}"
        assert isinstance(first.timeline, TaskQueue)
        earlier = first.timeline.reports_to
        if second.timeline is host:
            message = f"{second.origin.api} {conflict}"
            fix = f"call aclrtSynchronizeStream on {earlier} first"
            return Finding(rules.MISSING_SYNC, message, history, detail, fix)
        message = f"{second.origin.api} on {second.timeline} {conflict}"
        fix = (
            f"call aclrtRecordEvent on {first.timeline} after its task, and aclrtStreamWaitEvent "
            f"on {second.timeline} before this one"
        )
        return Finding(rules.RACE, message, history, detail, fix)

    def on_freeing(self, origin: Origin, block: Block, start: int, end: int) -> None:
        host = self.machine.host
        logs: dict[Timeline, _Log] = block.notes.get(self, {})
        for timeline, log in logs.items():
            if not host.follows(timeline, log.newest):
                for last in log.unordered(host, start, end, writes=True)[:1]:
                    self._report_freed(origin, last)
            if log.room > _FIRST_ROOM and block.mapped is None:
                self._grown -= log.room - _FIRST_ROOM
        if block.mapped is None:
            logs.clear()

    def _check_present(self, entry: _Entry) -> None:
        """A task that runs after the free was queued or captured before it."""
        access, block = entry.access, entry.access.block
        if block.freed_by:
            self._report_freed(block.freed_by, entry)
        elif block.mapped is not None and block.mapped.first_gap(access.start, access.end):
            message = f"{entry.origin.api} on {entry.timeline} uses memory that has been unmapped"
            history = [entry.party(), *block.history()]
            self.machine.report(Finding(rules.USE_AFTER_FREE, message, history, str(access)))

    def _report_freed(self, free: Origin, use: _Entry) -> None:
        block = use.access.block
        message = f"{free.api} releases {block} while {use.origin.api} on {use.timeline} needs it"
        history = [Party("freed", free), use.party(), Party("allocated", block.allocated_by)]
        self.machine.report(Finding(rules.USE_AFTER_FREE, message, history, str(use.access)))
