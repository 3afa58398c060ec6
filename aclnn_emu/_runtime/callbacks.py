"""The program's functions that run in stream order, or when a task fails."""

import threading
import time
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from aclnn_emu._base import shim
from aclnn_emu._base.findings import Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._runtime.streams import DeviceFault, Stream
from aclnn_emu._runtime.tasks import Await, Goal, Signal, Task
from aclnn_emu._runtime.timeline import Moment

if TYPE_CHECKING:
    from aclnn_emu._runtime.calls import Call
    from aclnn_emu._runtime.machine import Machine

_QUIET_SECONDS = 0.002
_LONGEST_DELAY_SECONDS = 0.1


class Job(NamedTuple):
    call: "Call"
    function: int
    argument: int
    moment: Moment
    finished: Signal
    due_at: float
    demands: int


class Inbox(Goal):
    """The callbacks that are due on one thread."""

    def __init__(self, machine: "Machine") -> None:
        self.machine = machine
        self.jobs: deque[Job] = deque()
        self.streams: list[Stream] = []
        self.is_closed = False
        self._quiet_at = -1

    def is_ready(self) -> bool:
        return bool(self.jobs) or self.is_closed

    def close(self) -> None:
        self.is_closed = True
        self.machine.callbacks.posted.notify_all()
        self.machine.changed.notify_all()

    def launch(
        self, call: "Call", stream: Stream, function: int, argument: int, blocks: bool
    ) -> None:
        finished = Signal()
        stream.enqueue(_Post(call, self, function, argument, finished))
        self.machine.scheduler.owe(stream)
        if blocks:
            stream.enqueue(Await(call, finished, "its callback"))

    def run_next(self) -> None:
        machine = self.machine
        job = self.jobs.popleft()
        was_quiet = self._let_program_go_first(job)
        # A callback may tell any thread that the stream has come this far.
        machine.learn(job.call, job.moment)
        machine.invoke(job.function, job.argument)
        self._quiet_at = shim.count_calls() if was_quiet else -1
        job.finished.fire(machine.host.moment())
        machine.scheduler.notice_change()

    def _let_program_go_first(self, job: Job) -> bool:
        """Holds a callback back while the program is busy and does not wait for it.

        Once it has begun, a missing wait looks like one done through the callback.
        """
        machine = self.machine
        while (
            shim.count_calls() != self._quiet_at
            and machine.scheduler.demands == job.demands
            and not any(goal.source() for goal, _ in machine.scheduler.blocked.values())
            and job.call.thread.native_id != threading.get_native_id()
            and time.monotonic() < job.due_at + _LONGEST_DELAY_SECONDS
        ):
            self._quiet_at = shim.count_calls()
            machine.callbacks.hurried.wait(_QUIET_SECONDS)
        return shim.count_calls() == self._quiet_at

    def serve_until_closed(self) -> None:
        with self.machine.lock:
            while self.jobs or not self.is_closed:
                if self.jobs:
                    self.run_next()
                else:
                    self.machine.callbacks.posted.wait()


class _Post(Task):
    __slots__ = ("_call", "_inbox", "_callback", "_finished")

    def __init__(
        self, call: "Call", inbox: Inbox, function: int, argument: int, finished: Signal
    ) -> None:
        super().__init__(call)
        self._call = call
        self._inbox = inbox
        self._callback = (function, argument)
        self._finished = finished

    def execute(self, stream: Stream) -> None:
        machine = stream.machine
        due = (time.monotonic(), machine.scheduler.demands)
        self._inbox.jobs.append(
            Job(self._call, *self._callback, stream.moment(), self._finished, *due)
        )
        machine.callbacks.posted.notify_all()


class ExceptionInfo(Handled):
    """Lives while the exception callbacks run."""

    kind = "exception info"
    c_type = "aclrtExceptionInfo"

    def __init__(self, fault: DeviceFault) -> None:
        self.fault = fault


class Callbacks:
    def __init__(self, machine: "Machine") -> None:
        self._machine = machine
        self.posted = threading.Condition(machine.lock)
        self.hurried = threading.Condition(machine.lock)
        self.subscribers: dict[int, Inbox] = {}  # by pthread_t
        self.exception_callback = 0
        self.registered_exception_callbacks: dict[int, None] = {}

    def hurry(self) -> None:
        self.hurried.notify_all()

    def unsubscribe(self, stream: Stream) -> None:
        inbox, stream.subscriber = stream.subscriber, None
        if inbox:
            inbox.streams.remove(stream)
            if not inbox.streams:
                inbox.close()
                self.subscribers = {
                    thread: other
                    for thread, other in self.subscribers.items()
                    if other is not inbox
                }

    def host_function_inbox(self, stream: Stream) -> Inbox:
        context = stream.context
        if context.host_functions is None:
            context.host_functions = Inbox(self._machine)
            shim.start_thread(context.host_functions.serve_until_closed)
        return context.host_functions

    def announce(self, origin: Origin, fault: DeviceFault) -> None:
        handles = self._machine.handles
        for callback in [self.exception_callback, *self.registered_exception_callbacks]:
            if callback:
                info = handles.add(ExceptionInfo(fault), origin)
                self._machine.invoke(callback, info.handle)
                handles.remove(info, origin)
