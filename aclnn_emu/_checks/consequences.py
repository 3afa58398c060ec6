"""Tells which findings only follow from an earlier failure, and so are not the program's."""

from collections import deque
from collections.abc import Sequence

from aclnn_emu._base import rules
from aclnn_emu._base.faults import DEVICE, is_injected
from aclnn_emu._base.findings import Failure, Finding, Origin
from aclnn_emu._base.intervals import Intervals
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import FIRST_PHASE
from aclnn_emu._runtime.blocks import READ, SCRATCH, WRITE, Access, Block
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.observer import Observer
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.tasks import FailedTask
from aclnn_emu._runtime.timeline import Timeline

# What work may break because of the values that it reads.
_ABOUT_VALUES = ("memory.uninitialized", "index.", "precision.", "operator.unspecified")
_MOST_READERS = 64


class _LostBytes(Observer):
    """The bytes that lack what failed work was to put there, or were computed from such bytes.

    It attaches itself at the first loss, so that a run without one pays nothing.
    """

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._is_attached = False
        # Of the latest work that reads lost bytes. Several threads may each be running some.
        self.readers: deque[Origin] = deque(maxlen=_MOST_READERS)

    def add(self, block: Block, start: int, end: int) -> None:
        if not self._is_attached:
            self._is_attached = True
            self.attach()
        block.notes.setdefault(self, Intervals()).add(start, end)

    def add_outputs(self, accesses: Sequence[Access]) -> None:
        for access in accesses:
            if access.mode & WRITE and access.mode != SCRATCH:
                self.add(access.block, access.start, access.end)

    def _is_lost(self, access: Access) -> bool:
        lost: Intervals | None = access.block.notes.get(self)
        return lost is not None and lost.meets(access.start, access.end)

    def on_accessing(self, task: Task, accesses: Sequence[Access]) -> None:
        if task.origin in self.readers:
            self.readers.remove(task.origin)
        if any(self._is_lost(access) for access in accesses if access.mode & READ):
            self.readers.append(task.origin)

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        if task.origin in self.readers:
            self.add_outputs(accesses)
            return
        for access in accesses:
            is_solid = access.is_exact and access.pattern.run == access.pattern.extent
            if access.mode == WRITE and is_solid and self._is_lost(access):
                access.block.notes[self].remove(access.start, access.end)


class Consequences(Observer):
    """A failure is reported once, and not again by each step that it leads astray.

    Findings about values are dropped for work that reads lost bytes. Leaks, races and bad handles
    never are, since an error path must get those right.
    """

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._lost = _LostBytes(machine)
        self._has_init_failed = False

    def includes(self, finding: Finding) -> bool:
        if finding.rule is rules.RESOURCE_ORDER:  # one clean-up may serve every path
            machine = self.machine
            return self._has_init_failed and not (machine.init_count or machine.finalized_by)
        return finding.rule.id.startswith(_ABOUT_VALUES) and any(
            party.origin in self._lost.readers for party in finding.history[:1]
        )

    def on_failed(self, queue: TaskQueue, task: Task, failure: Failure) -> None:
        self.on_dropped(queue, task)

    def on_dropped(self, queue: TaskQueue, task: Task) -> None:
        self._lost.add_outputs(task.outputs if isinstance(task, FailedTask) else task.accesses)

    def on_found(self, finding: Finding) -> None:
        call = finding.history[0].origin if finding.history else None
        if finding.status and isinstance(call, Call):
            is_by_injection = is_injected(finding.rule.id, finding.message)
            if not (is_by_injection and f" fault {DEVICE}@" in finding.message.lower()):
                self._on_failed_call(call, is_by_injection)  # else it is the task that fails

    def _on_failed_call(self, call: Call, is_by_injection: bool) -> None:
        self._has_init_failed |= call.api == "aclInit"
        memory, traits = self.machine.memory, call.traits
        is_copy = traits.typical_failure is Status.RT_SYS_DMA  # or a fill
        target = int(call.arguments[0]) if is_copy else 0
        if is_copy and (block := memory.find(target)):
            self._lost.add(block, target - block.address, block.padded_size)
            return
        runs_model = traits.typical_failure in (Status.RT_MODEL_EXECUTE, Status.GRAPH_FAILED)
        is_work = is_copy or runs_model or traits.may_fail_on_device or traits is FIRST_PHASE
        if is_by_injection and is_work:
            for block in memory.live.values():  # the call never got far enough to name its outputs
                self._lost.add(block, 0, block.padded_size)
