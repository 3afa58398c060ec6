"""Streams, what the host learns by waiting for them, and the context that they belong to."""

import time
from collections.abc import Callable
from typing import Protocol, Self

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.rules import Rule
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.core import Core
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.os_threads import count_sleeps
from aclnn_emu._runtime.queues import Drained, QueueGroup, Task, TaskQueue

# Queues whatever a call stands for. A model keeps it, and issues it anew for each replay.
Command = Callable[["Stream"], None]

_MOMENT_SECONDS = 0.001


class Recorder(Protocol):
    """Takes a stream's tasks instead of its queue."""

    def add(self, stream: "Stream", step: Task | Command) -> None: ...
    def detach(self, stream: "Stream") -> None: ...


class Context(Handled, QueueGroup):
    kind = "context"
    c_type = "aclrtContext"
    if_invalid = Status.RT_PARAM_INVALID

    def __init__(self, core: Core, device: Device, origin: Origin, is_primary: bool) -> None:
        self.core = core
        self.device = device
        self.is_primary = is_primary
        self.streams: dict[Stream, None] = {}
        self.options: dict[int, int] = {}
        self.captures: list[Recorder] = []
        self.default_stream = DefaultStream(self).open(origin)

    @property
    def must_be_destroyed(self) -> bool:
        return not self.is_primary


class Stream(Handled, TaskQueue):
    """A queue with a handle. While it has a `recorder`, that gets its tasks and nothing runs."""

    kind = "stream"
    c_type = "aclrtStream"

    def __init__(self, context: Context, priority: int = 0, flags: int = 0) -> None:
        self.core = core = context.core
        TaskQueue.__init__(self, context.device, context, core.observers, core.injection)
        self.context = context
        self.priority = priority
        self.flags = flags
        self.aborts = 0
        self.stops_on_failure = False  # as it was told; its context decides what happens
        self.recorder: Recorder | None = None
        self.runs_host_functions = False
        self.core_limits: dict[int, int] = {}
        self.attributes: dict[int, int] = {}
        self.went_with_context = False
        self._fresh_copy: tuple[int, float, int] | None = None

    def open(self, origin: Origin) -> Self:
        self.device.take("streams")
        self.context.streams[self] = None
        self.id = next(self.core.stream_ids)
        return self.core.handles.add(self, origin)

    def close(self, origin: Origin, with_context: bool = False) -> None:
        if self.recorder:
            self.recorder.detach(self)
        self.retire(origin)
        self.core.callbacks.unsubscribe(self)
        del self.context.streams[self]
        self.device.in_use["streams"] -= 1
        self.went_with_context = with_context
        self.core.handles.remove(
            self, origin, "destroyed", "with its context" if with_context else ""
        )
        if with_context and self.must_be_destroyed:
            self.core.orphans[self.handle] = self

    def retire(self, origin: Origin) -> None:
        """Ends the timeline: what can run does, and the rest never will."""
        self.core.scheduler.drop(self)
        self.core.scheduler.learn(origin, self.moment())
        self.clock = {}

    def rule_when_dead(self) -> Rule:
        return rules.RESOURCE_ORDER if self.went_with_context else rules.HANDLE_INVALID

    def enqueue(self, task: Task) -> None:
        if self.recorder is None:
            self.core.scheduler.submit(self, task)
        else:
            self._record(self.recorder, task)

    def issue(self, command: Command) -> None:
        if self.recorder is None:
            command(self)
        else:
            self._record(self.recorder, command)

    def _record(self, recorder: Recorder, step: Task | Command) -> None:
        recorder.add(self, step)
        for observer in self.observers.recorded:
            observer(self, step)

    def note_pinned_copy(self) -> None:
        """The task just queued is a copy with pinned memory."""
        if self.recorder is None:
            self._fresh_copy = (self.submitted, time.monotonic(), count_sleeps())

    def is_polled_too_soon(self, position: int) -> bool:
        """True once, if the host asks about such a copy straight away, when no card has done it.

        Otherwise a program that polls once and ignores the answer would pass under `eager`.
        """
        if self._fresh_copy is None or position < self._fresh_copy[0]:
            return False
        (copy, queued_at, sleeps), self._fresh_copy = self._fresh_copy, None
        is_soon = time.monotonic() < queued_at + _MOMENT_SECONDS or count_sleeps() == sleeps
        return is_soon and not self.core.host.follows(self, copy)

    def wait(self, origin: Origin, deadline: float | None = None) -> None:
        """Blocks until what is queued now has run."""
        aborts, scheduler = self.aborts, self.core.scheduler
        if self.tasks:
            scheduler.wait(origin, Drained(self), deadline, Status.RT_STREAM_SYNC_TIMEOUT)
        scheduler.learn(origin, self.moment())
        if self.aborts != aborts:
            raise Failure(Status.RT_STREAM_ABORT, f"{self} was aborted", rule=None)

    def wait_quietly(self, origin: Origin) -> None:
        """For teardown, which goes on after a deadlock."""
        try:
            self.wait(origin)
        except Failure as failure:
            self.core.report_failure(origin, failure)

    def synchronize(self, origin: Origin, deadline: float | None = None) -> None:
        self.wait(origin, deadline)
        fault, self.fault = self.fault, None
        if fault:
            self.core.callbacks.announce(origin, fault)
            raise fault.surfaced()
        self.require_running()


class DefaultStream(Stream):
    kind = "default stream"

    @property
    def must_be_destroyed(self) -> bool:
        return False
