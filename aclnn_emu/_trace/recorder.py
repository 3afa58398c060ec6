"""Observes a machine, and describes each call, change, task and finding to its listeners."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Sequence

from aclnn_emu._base.findings import Failure, Finding, Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.stacks import Stack
from aclnn_emu._checks.locations import Symbolizer
from aclnn_emu._checks.reporter import Reporter
from aclnn_emu._nn.descriptors import Tensor
from aclnn_emu._nn.executor import Executor
from aclnn_emu._runtime.blocks import WRITE, Access, Block
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.observer import Observer, TensorView
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.streams import Command, Stream
from aclnn_emu._runtime.tasks import Await
from aclnn_emu._runtime.timeline import Timeline
from aclnn_emu._runtime.transfers import ValueWait
from aclnn_emu._trace import arguments, changes
from aclnn_emu._trace.labels import block_label
from aclnn_emu._trace.signatures import status_name
from aclnn_emu._trace.story import (
    CallStory,
    Change,
    Listener,
    NodeStory,
    Point,
    Site,
    TaskStory,
    TracedParty,
    Use,
)
from aclnn_emu._trace.values import (
    MAX_TENSORS,
    Snapshot,
    described,
    first_and_last,
    mode_name,
    note_dtype,
)


def _number_of(origin: Origin) -> int:
    return getattr(origin, "number", 0)


def _written(accesses: Sequence[Access]) -> set[str]:
    """Host blocks are left out, since the program's own writes to them are not seen."""
    return {
        block_label(each.block) for each in accesses if each.mode & WRITE and not each.block.is_host
    }


class TraceRecorder(Observer):
    """It remembers only what is live or queued, so its memory stays flat."""

    def __init__(self, machine: Machine, reporter: Reporter, listeners: list[Listener]) -> None:
        super().__init__(machine)
        self._reporter = reporter
        self._listeners = listeners
        self._symbolizer = Symbolizer()
        self._sites: dict[Stack, Site] = {}
        self._call_numbers, self._task_numbers = itertools.count(1), itertools.count(1)
        self._open: dict[int, list[CallStory]] = {}  # by thread; a callback's calls nest
        self._prepared: dict[Handled, tuple[int, Point]] = {}
        self._queues: dict[TaskQueue, deque[TaskStory]] = {}
        self._running: dict[TaskQueue, tuple[Task, TaskStory, Snapshot]] = {}
        self._copying: Snapshot | None = None

    @property
    def _during(self) -> CallStory | None:
        calls = self._open.get(threading.get_ident())
        return calls[-1] if calls else None

    def _now(self) -> Point:
        return Point(during.thread if (during := self._during) else "", time.monotonic())

    def _site(self, stack: Stack) -> Site:
        if stack not in self._sites:
            frames = [frame for frame in self._symbolizer.frames([stack])[0] if "file" in frame]
            self._sites[stack] = Site(len(self._sites) + 1, frames)
        return self._sites[stack]

    def _tell(self, change: Change) -> None:
        for listener in self._listeners:
            listener.changed(self._during, change)

    def on_called(self, call: Call) -> None:
        call.number = next(self._call_numbers)
        site, given = self._site(call.stack), arguments.inputs(call)
        story = CallStory(call.number, call.api, str(call.thread), site, given)
        if call.traits.is_launch and (executor := self._executor(call.arguments[2])):
            story.executor, story.prepared = str(executor), self._prepared[executor]
        self._open.setdefault(threading.get_ident(), []).append(story)
        for listener in self._listeners:
            listener.call_began(story)

    def _executor(self, handle: float) -> Executor | None:
        item = self.machine.handles.live.get(int(handle))
        return item if isinstance(item, Executor) else None

    def on_returned(self, call: Call, status: int) -> None:
        is_repeating = call.api == "aclSetAclOpExecutorRepeatable" and not status
        if is_repeating and (executor := self._executor(call.arguments[0])):
            self._tell(changes.repeatable(executor))
        calls = self._open[threading.get_ident()]
        story = calls.pop()
        if not calls:
            del self._open[threading.get_ident()]
        story.status = int(status)
        story.device_bytes = sum(device.used for device in self.machine.devices)
        success = call.traits.layer.success if call.traits.has_status else ""
        if status:
            story.result = status_name(story.status) if success else "failed"
        else:
            story.result, story.outputs = success or arguments.result(call), arguments.outputs(call)
        for listener in self._listeners:
            listener.call_ended(story)

    def on_made(self, item: Handled) -> None:
        if isinstance(item, Executor):
            self._prepared[item] = (_number_of(item.created_by), self._now())
        elif isinstance(item, Tensor) and (block := self.machine.memory.find(item.address)):
            note_dtype(block, item.layout.dtype)
        self._tell(changes.made(self.machine, item))

    def on_destroyed(self, item: Handled) -> None:
        self._prepared.pop(item, None)
        self._tell(changes.destroyed(item))

    def on_allocated(self, block: Block) -> None:
        self._tell(changes.allocated(block))

    def on_recorded(self, stream: Stream, step: Task | Command) -> None:
        self._tell(changes.recorded(stream))

    def on_dropped(self, queue: TaskQueue, task: Task) -> None:
        self._tell(changes.dropped(self._next_of(queue)))

    def on_mapped(self, block: Block, start: int, end: int, may_hold_data: bool) -> None:
        self._tell(changes.mapping(block, start, end, "mapped"))

    def on_freeing(self, origin: Origin, block: Block, start: int, end: int) -> None:
        if origin.api == "aclrtUnmapMem":
            self._tell(changes.mapping(block, start, end, "unmapped"))
        else:
            self._tell(changes.freed(block))

    def on_submitted(self, queue: TaskQueue, task: Task) -> None:
        during, number = self._during, _number_of(task.origin)
        accesses = [*task.accesses[:MAX_TENSORS], *task.accesses[MAX_TENSORS:][-1:]]
        story = TaskStory(
            number=next(self._task_numbers),
            name=task.origin.api,
            stream=str(queue),
            call=number,
            queued=self._now(),
            executor=during.executor if during and during.number == number else "",
            uses=[
                Use(each.name, block_label(each.block), mode_name(each.mode)) for each in accesses
            ],
            awaits=str(task) if isinstance(task, Await | ValueWait) else "",
        )
        self._queues.setdefault(queue, deque()).append(story)
        self._tell(changes.queued(story))

    def _next_of(self, queue: TaskQueue) -> TaskStory:
        story = self._queues[queue].popleft()
        if not self._queues[queue]:
            del self._queues[queue]
        return story

    def on_running(self, queue: TaskQueue, task: Task) -> None:
        story = self._next_of(queue)
        if isinstance(task, Await) and task.signal.sender and task.is_ready():
            story.released_by = Point(str(task.signal.sender), task.signal.fired_at)
        self._running[queue] = (task, story, Snapshot(task.accesses, task))
        for listener in self._listeners:
            listener.task_began(self._during, story)

    def on_ran(self, queue: TaskQueue, task: Task) -> None:
        self._end_task(queue, None)

    def on_failed(self, queue: TaskQueue, task: Task, failure: Failure) -> None:
        self._end_task(queue, failure)

    def _end_task(self, queue: TaskQueue, failure: Failure | None) -> None:
        _, story, snapshot = self._running.pop(queue)
        story.values = snapshot.compared()
        story.failure = status_name(int(failure.status)) if failure else ""
        for listener in self._listeners:
            listener.task_ended(self._during, story)

    def on_accessing(self, task: Task, accesses: Sequence[Access]) -> None:
        if all(task is not running for running, _, _ in self._running.values()):
            self._copying = Snapshot(accesses)

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        snapshot, self._copying = self._copying, None
        if isinstance(timeline, TaskQueue) and timeline in self._running:
            self._running[timeline][1].written |= _written(accesses)
        elif snapshot and timeline is self.machine.host and (during := self._during):
            during.values += snapshot.compared()[: MAX_TENSORS - len(during.values)]
            during.written |= _written(accesses)

    def on_evaluated(self, name: str, node_type: str, tensors: Sequence[TensorView]) -> None:
        values = [described(tensor) for tensor in first_and_last(tensors)]
        for listener in self._listeners:
            listener.node_ran(self._during, NodeStory(name, node_type, values))

    def on_ending(self) -> None:
        for listener in self._listeners:
            listener.ended()

    on_closing = on_ending

    def on_joined(self, key: str, rank: int, size: int) -> None:
        for listener in self._listeners:
            listener.joined(key, rank, size)

    def on_found(self, finding: Finding) -> None:
        if self._reporter.wants(finding):
            parties = [
                TracedParty(role, origin.api, note, _number_of(origin), self._site(origin.stack))
                for role, origin, note in finding.history
            ]
            for listener in self._listeners:
                listener.found(self._during, finding, parties)
