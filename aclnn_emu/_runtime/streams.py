"""Streams: queues of tasks, and what the host learns by waiting for them."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, Origin, Party
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.rules import Rule
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.tasks import Goal, Task
from aclnn_emu._runtime.timeline import Clock, Timeline

if TYPE_CHECKING:
    from aclnn_emu._runtime.callbacks import Inbox
    from aclnn_emu._runtime.calls import Call
    from aclnn_emu._runtime.devices import Context

# Queues whatever a call stands for. A model keeps it, and issues it anew for each replay.
Command = Callable[["Stream"], None]


class Recorder(Protocol):
    """Takes a stream's tasks instead of its queue."""

    def add(self, stream: "Stream", step: Task | Command) -> None: ...
    def detach(self, stream: "Stream") -> None: ...


class DeviceFault(NamedTuple):
    failure: Failure
    origin: Origin
    stream: "Stream"
    task_id: int

    def surfaced(self) -> Failure:
        """The failure of the call that reveals it. Its cause has been reported already."""
        message = f"{self.origin.api} failed on {self.stream}: {self.failure.message}"
        return Failure(self.failure.status, message, rule=None)


class Stream(Handled, Timeline):
    """Its position counts the tasks that have run."""

    kind = "stream"
    c_type = "aclrtStream"

    def __init__(self, context: "Context", priority: int = 0, flags: int = 0) -> None:
        Timeline.__init__(self)
        self.machine = context.device.machine
        self.context = context
        self.priority = priority
        self.flags = flags
        self.queue: deque[tuple[Task, Clock, int]] = deque()  # with the host's moment
        self.submitted = 0
        self.joined_clock: Clock | None = None
        self.fault: DeviceFault | None = None
        self.reports_to: Stream = self  # a model's lane answers to the stream that launched it
        self.stops_on_failure = False
        self.aborts = 0
        self.recorder: Recorder | None = None
        self.subscriber: Inbox | None = None
        self.runs_host_functions = False
        self.core_limits: dict[int, int] = {}
        self.attributes: dict[int, int] = {}
        self.went_with_context = False

    def open(self, origin: Origin) -> Self:
        self.context.device.take("streams")
        self.context.streams[self] = None
        self.id = next(self.machine.stream_ids)
        return self.machine.handles.add(self, origin)

    def close(self, origin: Origin, with_context: bool = False) -> None:
        if self.recorder:
            self.recorder.detach(self)
        self.retire(origin)
        self.machine.callbacks.unsubscribe(self)
        del self.context.streams[self]
        self.context.device.in_use["streams"] -= 1
        self.went_with_context = with_context
        self.machine.handles.remove(self, origin, note="with its context" if with_context else "")
        if with_context and self.must_be_destroyed:
            self.machine.orphans[self.handle] = self

    def retire(self, origin: Origin) -> None:
        """Ends the timeline: what can run does, and the rest never will."""
        self.machine.scheduler.drop(self)
        self.machine.learn(origin, self.moment())
        self.retired_at = self.machine.host.step()
        self.clock, self.joined_clock = {}, None

    def rule_when_dead(self) -> Rule:
        return rules.RESOURCE_ORDER if self.went_with_context else rules.HANDLE_INVALID

    def enqueue(self, task: Task) -> None:
        if self.recorder is None:
            self.machine.scheduler.submit(self, task)
        else:
            self._record(self.recorder, task)

    def issue(self, command: Command) -> None:
        if self.recorder is None:
            command(self)
        else:
            self._record(self.recorder, command)

    def _record(self, recorder: Recorder, step: Task | Command) -> None:
        recorder.add(self, step)
        for observer in self.machine.observers.recorded:
            observer(self)

    def wait(self, call: "Call", deadline: float | None = None) -> None:
        """Blocks until what is queued now has run."""
        aborts = self.aborts
        if self.queue:
            goal = Drained(self)
            self.machine.scheduler.wait(call, goal, deadline, Status.RT_STREAM_SYNC_TIMEOUT)
        self.machine.learn(call, self.moment())
        if self.aborts != aborts:
            raise Failure(Status.RT_STREAM_ABORT, f"{self} was aborted", rule=None)

    def wait_quietly(self, call: "Call") -> None:
        """For teardown, which goes on after a deadlock."""
        try:
            self.wait(call)
        except Failure as failure:
            self.machine.report_failure(call, failure)

    def synchronize(self, call: "Call", deadline: float | None = None) -> None:
        self.wait(call, deadline)
        self.surface_fault(call)

    def surface_fault(self, call: "Call") -> None:
        fault, self.fault = self.fault, None
        if fault:
            self.machine.callbacks.announce(call, fault)
            raise fault.surfaced()
        self.require_running()

    def require_running(self) -> None:
        stop = self.context.stopped_by
        if stop:
            raise Failure(stop.status, f"the context is stopped, since {stop.message}", rule=None)

    def require_own(self, call: "Call") -> None:
        current = call.context()
        if current is not self.context:
            message = (
                f"{self} belongs to {self.context} on {self.context.device}, but {current} on "
                f"{current.device} is current"
            )
            fix = "make the stream's context current with aclrtSetDevice or aclrtSetCurrentContext"
            history = [Party("created", self.created_by)]
            raise Failure(Status.RT_STREAM_CONTEXT, message, history=history, fix=fix)


class DefaultStream(Stream):
    kind = "default stream"

    @property
    def must_be_destroyed(self) -> bool:
        return False


class Drained(Goal):
    __slots__ = ("stream", "position")

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.position = stream.submitted

    def is_ready(self) -> bool:
        return self.stream.position >= self.position

    def source(self) -> Stream:
        return self.stream
