"""Finds uses of bytes that nothing wrote."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aclnn_emu._base import pytorch, rules
from aclnn_emu._base.arrays import Array, Bytes
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._base.footprint import MAX_RUNS, dense
from aclnn_emu._checks import spare_rows
from aclnn_emu._checks.checker import Checker
from aclnn_emu._checks.dirty_pages import dirty_ranges
from aclnn_emu._checks.spare_rows import chunk_of
from aclnn_emu._checks.written_bytes import WrittenBytes
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.plans import Operand, Use
from aclnn_emu._runtime.blocks import OWED, READ, SCRATCH, WRITE, Access, Block, BlockKind
from aclnn_emu._runtime.pages import PAGE
from aclnn_emu._runtime.queues import Task
from aclnn_emu._runtime.timeline import Timeline
from aclnn_emu._runtime.transfers import Copy

_TRACKED = (BlockKind.DEVICE, BlockKind.VIRTUAL, BlockKind.PINNED)
_WORKSPACES = "workspaces"  # a key of Block.notes: the launch that last used each
_REMEMBERED_WORKSPACES = 256


def _element_flags(flags: Bytes, operand: Operand) -> Any:
    """A view shaped as the operand's array, and one more axis for the bytes of an element."""
    layout = operand.layout
    shape, strides = (*layout.array_shape, layout.numpy_dtype.itemsize), (*layout.array_strides, 1)
    return np.ndarray(shape, np.uint8, flags, 0, strides)


class UninitializedChecker(Checker):
    """Keeps the written bytes of each block, and reports a read of others that matters.

    A copy is no use of its bytes, and hands their state on. An input that an operator may mask out
    is reported only if its unwritten elements change the result.
    """

    rules = (rules.UNINITIALIZED, rules.KERNEL_UNWRITTEN_OUTPUT)

    def on_allocated(self, block: Block) -> None:
        if block.kind in _TRACKED:
            block.notes[self] = WrittenBytes(block.padded_size)

    def on_mapped(self, block: Block, start: int, end: int, may_hold_data: bool) -> None:
        written: WrittenBytes = block.notes[self]
        if may_hold_data:
            written.add(start, dense(end - start))
        else:
            written.remove(start, end)

    def on_outdated(self, block: Block, start: int, end: int) -> None:
        if written := block.notes.get(self):
            written.remove(start, end)

    def on_forking(self) -> None:
        for block in self.machine.memory.live.values():
            if block.is_host:
                block.notes.pop(self, None)  # from now on, every page looks untouched

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        incomplete = []
        for access in accesses:
            written: WrittenBytes | None = access.block.notes.get(self)
            if written is None:
                continue
            edges = written.ranges.edges
            if access.mode == SCRATCH:
                if not written.is_empty():
                    self._use_as_workspace(task.origin, access, written)
            elif edges and edges[0] <= access.start and access.end <= edges[1]:
                continue  # most blocks are written whole, and this is quicker than a search
            elif not written.ranges.covers(access.start, access.end):
                incomplete.append(access)
        if incomplete:
            self._check(timeline, task, incomplete)
        if isinstance(task, Launch) and task.shapes:
            for access in task.accesses:
                if access.name in task.shapes:
                    spare_rows.note(access)

    def _use_as_workspace(self, origin: Origin, access: Access, written: WrittenBytes) -> None:
        if written.has_none(access.start, access.end):
            return
        written.remove(access.start, access.end)
        spare_rows.forget(access)
        uses = access.block.notes.setdefault(_WORKSPACES, [])
        uses.append((origin, access, chunk_of(access)))
        del uses[:-_REMEMBERED_WORKSPACES]

    def _check(self, timeline: Timeline, task: Task, accesses: list[Access]) -> None:
        gaps = {}
        for access in accesses:
            if access.mode & READ and (gap := self._first_gap(task, access)):
                gaps[access] = gap
        if gaps and self._has_queued_writer(timeline, list(gaps)):
            gaps = {}  # then the mistake is one of ordering, and is reported as such
        if gaps and isinstance(task, Copy):
            self._copy(task, *gaps.popitem())
            return
        carried = []
        if gaps and isinstance(task, Launch):
            carried = self._judge_spare_rows(task, gaps) or self._judge_operands(task, gaps)
        for access, gap in gaps.items():
            self._report(task.origin, access, gap)
        for access in accesses:
            if access.mode != READ:
                self._mark(access)
        for access, operand, is_unwritten in carried:
            flags = access.block.notes[self].editable_flags(access.start, access.end)
            _element_flags(flags, operand)[is_unwritten] = 0

    def _first_gap(self, task: Task, access: Access) -> tuple[int, int] | None:
        block = access.block
        if task.only_moves or not access.is_exact:
            return None
        written: WrittenBytes = block.notes[self]
        if block.is_host:
            if not isinstance(task, Copy) or block.freed_by:
                return None
            if written.ranges.first_gap(access.start, access.end):
                first = access.start - access.start % PAGE
                for start, end in dirty_ranges(block.location + first, access.end - first):
                    written.ranges.add(first + start, first + end)
        return written.first_gap(access.start, access.pattern, block.size)

    def _mark(self, access: Access) -> None:
        if written := access.block.notes.get(self):
            pattern = access.pattern
            written.add(access.start, pattern if access.is_exact else dense(pattern.extent))

    def _copy(self, task: Copy, source: Access, gap: tuple[int, int]) -> None:
        written: WrittenBytes = source.block.notes[self]
        target = task.target
        if target and not target.block.is_host and self in target.block.notes:
            if target.pattern.run_count <= MAX_RUNS:
                state = (written, source.start, source.pattern)
                target.block.notes[self].copy(target.start, target.pattern, *state)
                if spare_rows.are_spare(source, gap[0]):
                    spare_rows.note(target)
            else:
                self._mark(target)
            return
        # Padding may come along with a result, but a download of nothing at all lacks its result.
        # Only torch_npu does that on purpose, for the outputs of an operator run on the CPU.
        is_blank = written.has_none(source.start, source.end)
        if is_blank and not source.block.is_host and not pytorch.is_loaded():
            self._report(task.origin, source, gap)

    def _unwritten_elements(self, whole: Access, operand: Operand) -> Array:
        flags = whole.block.notes[self].flags(whole.start, whole.end)
        return np.asarray(~_element_flags(flags, operand).all(-1))

    def _judge_spare_rows(
        self, launch: Launch, gaps: dict[Access, tuple[int, int]]
    ) -> list[tuple[Access, Operand, Array]]:
        """Empties `gaps` if the operator only hands spare rows on, and returns those results."""
        # A body that has narrowed an access chose the rows that it read.
        if not all(
            access in launch.accesses and spare_rows.are_spare(access, start)
            for access, (start, _) in gaps.items()
        ):
            return []
        operands = {operand.name: operand for operand, _ in launch.tensors()}
        unwritten = {x.name: self._unwritten_elements(x, operands[x.name]) for x in gaps}
        if (spoilt := spare_rows.handed_on(launch, unwritten)) is None:
            return []
        gaps.clear()
        results = [x for x in launch.accesses if x.name in spoilt and self in x.block.notes]
        for access in results:
            spare_rows.note(access)
        return [(access, operands[access.name], spoilt[access.name]) for access in results]

    def _judge_operands(
        self, launch: Launch, gaps: dict[Access, tuple[int, int]]
    ) -> list[tuple[Access, Operand, Array]]:
        """Takes out of `gaps` what the operator did not use. Returns the results that it spoilt."""
        operands = {operand.name: operand for operand, _ in launch.tensors()}
        wholes = {access.name: access for access in launch.accesses}
        unwritten: dict[Use, dict[str, Array]] = {Use.MASKED: {}, Use.COPIED: {}}
        for access in gaps:
            operand, whole = operands[access.name], wholes[access.name]
            if operand.use in unwritten:
                unwritten[operand.use][access.name] = self._unwritten_elements(whole, operand)
        for access in list(gaps):
            elements = unwritten[Use.MASKED].get(access.name)
            is_masked = elements is not None and launch.affected_by({access.name: elements}) == {}
            if is_masked or access.name in unwritten[Use.COPIED]:
                del gaps[access]
        spoilt = launch.affected_by(unwritten[Use.COPIED]) if unwritten[Use.COPIED] else None
        return [
            (wholes[name], operands[name], elements)
            for name, elements in (spoilt or {}).items()
            if self in wholes[name].block.notes
        ]

    def _report(self, origin: Origin, access: Access, gap: tuple[int, int]) -> None:
        block = access.block
        if access.mode == OWED:
            self._report_owed(origin, access, gap)
            return
        history = [Party("read", origin, f"argument {access.name}"), *block.history()]
        place, reason, fix = f"{gap[0]}..{gap[1]} of {block}", "nothing wrote", ""
        if chunk := chunk_of(access):
            if gap[0] >= chunk.end:
                return  # an overrun, and reported as such
            place = f"{gap[0] - chunk.start}..{min(gap[1], chunk.end) - chunk.start} of {chunk}"
            reason = "nothing wrote since it was taken"
            history[1:1] = chunk.history()[-1:]
        for user, workspace, lent in reversed(block.notes.get(_WORKSPACES, ())):
            if workspace.start <= gap[0] < workspace.end and lent is chunk:
                reason = f"served as the workspace of {user.api} since they were written"
                fix = "keep data out of a workspace: an operator may overwrite all of it"
                history.insert(1, Party("written", user, "argument workspace"))
                break
        message = f"{origin.api} reads bytes {place}, which {reason}"
        self.machine.report(Finding(rules.UNINITIALIZED, message, history, str(access), fix))
        self._mark(access)  # once is enough

    def _report_owed(self, origin: Origin, access: Access, gap: tuple[int, int]) -> None:
        message = (
            f"{origin.api}: the kernel leaves part of {access.name} unwritten, beginning with "
            f"bytes {gap[0]}..{gap[1]} of {access.block}"
        )
        history = [Party("launched", origin), *access.block.history()]
        self.machine.report(Finding(rules.KERNEL_UNWRITTEN_OUTPUT, message, history))

    def _has_queued_writer(self, timeline: Timeline, reads: list[Access]) -> bool:
        return any(
            other.block is read.block
            and other.mode & WRITE
            and other.start < read.end
            and read.start < other.end
            for queue in self.machine.scheduler.busy
            if queue is not timeline
            for task, _ in queue.tasks
            for other in task.accesses
            for read in reads
        )
