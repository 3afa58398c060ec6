"""Finds reads of device bytes that nothing wrote."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._base.footprint import MAX_RUNS
from aclnn_emu._base.intervals import Intervals
from aclnn_emu._checks.checker import Checker
from aclnn_emu._runtime.blocks import READ, SCRATCH, WRITE, Access, Block, BlockKind
from aclnn_emu._runtime.queues import Task
from aclnn_emu._runtime.timeline import Timeline

# Beyond these, a write counts for its whole extent: a missed report rather than a false one.
_MAX_RUNS_MARKED = 4096
_MAX_EDGES = 1 << 15


class UninitializedChecker(Checker):
    rules = (rules.UNINITIALIZED,)

    def on_allocated(self, block: Block) -> None:
        if block.kind in (BlockKind.DEVICE, BlockKind.VIRTUAL):
            block.notes[self] = Intervals()

    def on_mapped(self, block: Block, start: int, end: int, may_hold_data: bool) -> None:
        written: Intervals = block.notes[self]
        (written.add if may_hold_data else written.remove)(start, end)

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        incomplete = []
        for access in accesses:
            written: Intervals | None = access.block.notes.get(self)
            if written is None:
                continue
            edges, start = written.edges, access.start
            if access.mode == SCRATCH:
                if edges and len(edges) < _MAX_EDGES:
                    written.remove(start, access.end)
            elif not (edges and edges[0] <= start and start + access.pattern.extent <= edges[1]):
                incomplete.append((access, written))
        for access, written in incomplete:
            if (
                access.mode & READ
                and access.is_exact
                and (gap := _first_unwritten(access, written))
            ):
                self._report(timeline, task.origin, access, gap)
                _mark(access, written)  # once is enough
        for access, written in incomplete:
            if access.mode != READ:
                _mark(access, written)

    def _report(
        self, timeline: Timeline, origin: Origin, access: Access, gap: tuple[int, int]
    ) -> None:
        if not self._has_queued_writer(timeline, access):
            block = access.block
            message = f"{origin.api} reads bytes {gap[0]}..{gap[1]} of {block}, which nothing wrote"
            history = [Party("read", origin, f"argument {access.name}"), *block.history()]
            self.machine.report(Finding(rules.UNINITIALIZED, message, history, str(access)))

    def _has_queued_writer(self, timeline: Timeline, read: Access) -> bool:
        """Then the fault is one of ordering, and is reported as such."""
        return any(
            other.block is read.block
            and other.mode & WRITE
            and other.start < read.end
            and read.start < other.end
            for stream in self.machine.scheduler.busy
            if stream is not timeline
            for task, _ in stream.tasks
            for other in task.accesses
        )


def _first_unwritten(access: Access, written: Intervals) -> tuple[int, int] | None:
    pattern, end = access.pattern, min(access.end, access.block.size)
    gap = written.first_gap(access.start, end) if access.start < end else None
    if gap is None or pattern.run == pattern.extent:
        return gap
    if pattern.run_count > MAX_RUNS:
        return None
    starts = pattern.run_starts() + access.start
    first = bisect_right(written.edges, access.start) & ~1
    edges = np.array([*written.edges[first : bisect_left(written.edges, end) + 1], end], np.int64)
    position = np.searchsorted(edges[:-1], starts, side="right")
    ends = np.minimum(starts + pattern.run, end)
    lacking = np.flatnonzero(((position % 2 == 0) | (edges[position] < ends)) & (starts < end))
    return (
        written.first_gap(int(starts[lacking[0]]), int(ends[lacking[0]])) if lacking.size else None
    )


def _mark(access: Access, written: Intervals) -> None:
    pattern = access.pattern
    if not access.is_exact or not 1 < pattern.run_count <= _MAX_RUNS_MARKED:
        written.add(access.start, access.end)
    elif written.first_gap(access.start, access.end):
        for start in (pattern.run_starts() + access.start).tolist():
            written.add(start, start + pattern.run)
    if len(written.edges) > _MAX_EDGES:
        written.add(written.edges[0], written.edges[-1])
