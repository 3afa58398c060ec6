"""Finds accesses to the same bytes that nothing orders, whichever of them happened to run first."""

from collections import Counter
from collections.abc import Sequence

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._base.footprint import common_bytes, dense
from aclnn_emu._checks.access_log import CAPACITY, FIRST_ROOM, AccessLog, Entry, Race, Stamp
from aclnn_emu._checks.checker import Checker
from aclnn_emu._runtime.blocks import SIGNAL, WRITE, Access, Block, BlockKind
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.timeline import Timeline

# These bound time and memory. Beyond them a race can be missed.
_SHARED_ROOM = 1 << 15  # once logs have grown by this much, they first shed what cannot race
_MAX_COMPARED = 256  # for each other timeline
_FEW_TIMELINES = 8
_MOST_UNFILED = 256

HOST_CODE = "host code"  # in place of a function's name
_FREE_REPORTED = "free reported"  # a key of Block.notes


def _party(entry: Entry) -> Party:
    access = entry.access
    if entry.origin.api != HOST_CODE:
        role = "written" if access.mode & WRITE else "read"
        return Party(role, entry.origin, f"{entry.timeline}, argument {access.name}")
    if noticer := access.name:
        return Party("noticed", Origin(noticer, entry.origin.stack), "the write came earlier")
    return Party("touched", entry.origin)


def _covers(a: Access, b: Access) -> bool:
    if not a.is_exact:
        return False
    is_solid = a.pattern.run == a.pattern.extent
    is_same = a.start == b.start and a.pattern is b.pattern and b.is_exact
    return is_same or (is_solid and a.start <= b.start and b.end <= a.end)


def _shared_bytes(a: Access, b: Access) -> tuple[int, int] | None:
    if a.is_exact and b.is_exact:
        return common_bytes(a.start, a.pattern, b.start, b.pattern)
    vague, other = (b, a) if a.is_exact else (a, b)
    return (vague.start, vague.end) if _covers(other, vague) else None


def _follows_all(timeline: Timeline, newest: dict[Timeline, int]) -> bool:
    return len(newest) <= _FEW_TIMELINES and all(
        other is timeline or timeline.follows(other, at) for other, at in newest.items()
    )


class OrderingChecker(Checker):
    """Compares each access, as it runs, with the block's log of earlier ones.

    Two accesses conflict if they share a byte, one of them writes, and neither comes before the
    other. An entry may leave the log once no later access can conflict with it alone: when a write
    that follows it covers it, or when every task yet to run comes after it.
    """

    rules = (rules.MISSING_SYNC, rules.RACE, rules.USE_AFTER_FREE)
    _grown = 0  # the room that logs have gained

    def on_accessed(
        self, timeline: Timeline, task: Task, accesses: Sequence[Access], position: int = 0
    ) -> None:
        """A position dates the accesses earlier than the timeline's present."""
        # Only a task that is queued already, or about to run, can fail to follow the host.
        is_kept = timeline is not self.machine.host or position or self.machine.scheduler.busy
        is_dated, position, origin = position, position or timeline.position, task.origin
        plain_stamp = position, timeline.host_position, origin, None
        reported: list[Origin] = []
        for access in accesses:
            block = access.block
            if access.mode == SIGNAL:
                continue
            stamp: Stamp = plain_stamp
            if block.chunk_of:
                stamp = position, timeline.host_position, origin, block.chunk_of(access)
            mapped = block.mapped
            if block.freed_by or (mapped and not mapped.covers(access.start, access.end)):
                self._report_absent(Entry(timeline, access, *stamp))
            log: AccessLog = block.notes.get(self) or block.notes.setdefault(self, AccessLog())
            if len(log.unfiled) > _MOST_UNFILED:
                self._thin_out(log, block, timeline)
            if log.clear_for is not timeline or is_dated:
                self._file_all(log, timeline)
                if log.clear_for is not timeline:
                    self._compare(log, Entry(timeline, access, *stamp), reported)
                if is_kept:
                    self._file(log, Entry(timeline, access, *stamp), timeline)
            elif is_kept:
                log.unfiled[access] = stamp

    def _horizon(self, running: Timeline) -> int:
        """Every task yet to run comes after this step of the host."""
        heads = (queue.tasks[0][1] for queue in self.machine.scheduler.busy)
        return min([running.host_position, *heads])

    def _thin_out(self, log: AccessLog, block: Block, running: Timeline) -> None:
        """What the host has waited for is not worth filing."""
        assert log.clear_for
        if block.kind is BlockKind.DEVICE:  # a host write may be noticed late, and dated back
            past = log.clear_for.last_learned_by(self._horizon(running))
            log.unfiled = {each: stamp for each, stamp in log.unfiled.items() if stamp[0] > past}
        if 2 * len(log.unfiled) > _MOST_UNFILED:
            self._file_all(log, running)

    def _file_all(self, log: AccessLog, running: Timeline) -> None:
        if log.unfiled and log.clear_for:
            for access, stamp in sorted(log.unfiled.items(), key=lambda item: item[1][0]):
                self._file(log, Entry(log.clear_for, access, *stamp), running)
            log.unfiled.clear()

    def _file(self, log: AccessLog, entry: Entry, running: Timeline) -> None:
        log.add(entry)
        if log.weight > log.room:
            self._make_room(log, running)

    def _make_room(self, log: AccessLog, running: Timeline) -> None:
        """Old entries are kept while there is room, since updating one is cheaper than adding."""
        horizon = self._horizon(running) if self._grown >= _SHARED_ROOM else -1
        log.shed(lambda entry: entry.timeline.learned_at(entry.position) <= horizon)
        if log.room < CAPACITY and 2 * log.weight > log.room:
            self._grown += log.room
            log.room *= 2

    def _compare(self, log: AccessLog, entry: Entry, reported: list[Origin]) -> None:
        """A race that the user has suppressed may recur at every step, so its search is kept."""
        timeline, access = entry.timeline, entry.access
        races = log.races.get(access) if log.newest_line is timeline else None
        if not races or any(timeline.follows(each.timeline, each.position) for each, _ in races):
            races = self._races(log, entry)
            if races and log.newest_line is timeline:
                log.keep_races(access, races)
        for rival, shared in races:
            if rival.origin not in reported:
                reported.append(rival.origin)
                self.machine.report(self._conflict(entry, rival, shared))

    def _races(self, log: AccessLog, entry: Entry) -> list[Race]:
        timeline, access, races = entry.timeline, entry.access, []
        follows_reads, follows_writes = (_follows_all(timeline, each) for each in log.newest)
        log.clear_for = timeline if follows_reads and follows_writes else None
        if follows_writes and (follows_reads or not access.mode & WRITE):
            return []
        compared: Counter[Timeline] = Counter()
        for rival in sorted(self._unordered(log, entry), key=lambda each: -each.position):
            compared[rival.timeline] += 1
            if compared[rival.timeline] > _MAX_COMPARED:
                continue
            if shared := _shared_bytes(access, rival.access):
                compared[rival.timeline] = _MAX_COMPARED  # one finding for each is enough
                races.append((rival, shared))
        return races

    def _unordered(self, log: AccessLog, entry: Entry) -> list[Entry]:
        """Also drops those that it meets and that can no longer matter."""
        timeline, access, found = entry.timeline, entry.access, []
        is_idle = not self.machine.scheduler.busy
        for rival in log.conflicting(access):
            other, position = rival.timeline, rival.position
            if other is timeline:
                continue
            if not timeline.follows(other, position):
                found.append(rival)
            elif (is_idle and other.learned_at(position) <= timeline.host_position) or (
                access.mode & WRITE
                and isinstance(timeline, TaskQueue)
                and _covers(access, rival.access)
            ):
                log.remove(rival)
        return found

    def _conflict(self, a: Entry, b: Entry, shared: tuple[int, int]) -> Finding:
        host = self.machine.host
        first, second = sorted((a, b), key=lambda each: (each.timeline is host, each.submitted))
        block = a.access.block
        detail = f"both use bytes {shared[0]}..{shared[1]} of {block}"
        chunks = list({each.chunk: 0 for each in (second, first) if each.chunk})
        if len(chunks) == 2:
            detail += f", as {chunks[0]} and before that as {chunks[1]}"
        elif chunks:
            detail += f", in {chunks[0]}"
        taken = [party for chunk in chunks for party in chunk.history()]
        history = [_party(second), _party(first), *taken, *block.history()]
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
        log: AccessLog | None = block.notes.get(self)
        if log is None:
            return
        self._file_all(log, host)
        if not all(_follows_all(host, each) for each in log.newest):
            freed = Access(block, start, dense(end - start), WRITE, "")
            freeing = Entry(host, freed, 0, host.host_position, origin, None)
            if uses := self._unordered(log, freeing):
                self._report_freed(origin, max(uses, key=lambda use: use.submitted))
        if block.mapped is None:
            self._grown -= block.notes.pop(self).room - FIRST_ROOM

    def _report_absent(self, entry: Entry) -> None:
        """A task that runs after the free was queued or captured before it."""
        access, block = entry.access, entry.access.block
        if block.freed_by:
            if _FREE_REPORTED not in block.notes:
                self._report_freed(block.freed_by, entry)
        else:
            message = f"{entry.origin.api} on {entry.timeline} uses memory that has been unmapped"
            history = [_party(entry), *block.history()]
            self.machine.report(Finding(rules.USE_AFTER_FREE, message, history, str(access)))

    def _report_freed(self, free: Origin, use: Entry) -> None:
        """One early free is one mistake, however many tasks it meets."""
        block = use.access.block
        block.notes[_FREE_REPORTED] = True
        message = f"{free.api} releases {block} while {use.origin.api} on {use.timeline} needs it"
        history = [Party("freed", free), _party(use), Party("allocated", block.allocated_by)]
        self.machine.report(Finding(rules.USE_AFTER_FREE, message, history, str(use.access)))
