"""Decides when queued tasks run, and blocks the host threads that wait for them."""

import time
from typing import TYPE_CHECKING

from aclnn_emu._base import shim
from aclnn_emu._base.findings import Failure, internal_failure
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.deadlock import DeadlockWatch
from aclnn_emu._runtime.streams import DeviceFault, Drained, Stream
from aclnn_emu._runtime.tasks import Await, Goal, Task
from aclnn_emu._runtime.timeline import Clock

if TYPE_CHECKING:
    from aclnn_emu._runtime.calls import Call
    from aclnn_emu._runtime.machine import Machine

# A full queue must make room, as on hardware; that bounds memory under the lazy schedules.
QUEUE_DEPTH = 4096
_NAP_SECONDS = 0.02


class Scheduler:
    def __init__(self, machine: "Machine") -> None:
        self._machine = machine
        name, seed = machine.settings.schedule
        self._is_eager = name == "eager"
        self._random = None
        if name == "random":
            import random

            self._random = random.Random(seed)
        self.busy: dict[Stream, None] = {}  # streams with queued tasks
        self.blocked: dict[Call, tuple[Goal, float | None]] = {}  # with their deadlines
        self.demands = 0  # counts the times that the host has waited or polled in vain
        self._owed: dict[Stream, Drained] = {}

    def submit(self, stream: Stream, task: Task) -> None:
        clock, host_position = self._machine.host.moment()
        stream.submitted += 1
        if self._is_eager and not stream.queue and task.is_ready():
            self._run(stream, task, clock, host_position)
        else:
            stream.queue.append((task, clock, host_position))
            self.busy[stream] = None
            for observer in self._machine.observers.queued:
                observer(stream, task)
            if len(stream.queue) > QUEUE_DEPTH:
                self._step_toward(stream)
            while self._random and self._random.random() < 0.5 and self._step_anywhere():
                pass
        if self.busy or self.blocked:
            self.notice_change()

    def owe(self, stream: Stream) -> None:
        """What is queued must run with no further call, as a host callback waits for it."""
        if stream.queue and not self._is_eager:
            self._owed[stream] = Drained(stream)
            self.notice_change()

    def notice_change(self) -> None:
        """Runs what the schedule now calls for, and wakes the waiting threads."""
        if self._is_eager:
            self.settle()
        for stream, goal in list(self._owed.items()):
            while not goal.is_ready() and self._step_toward(stream):
                pass
            if goal.is_ready():
                del self._owed[stream]
        if self.blocked:
            self._machine.changed.notify_all()

    def settle(self) -> None:
        """Runs every task that can run."""
        while self._step_anywhere():
            pass

    def drop(self, stream: Stream) -> None:
        """Empties a queue. The tasks that could have run by now do, under every schedule."""
        while stream.queue and self._step_toward(stream):
            pass
        self._discard(stream)
        self.notice_change()

    def poll(self, goal: Goal) -> bool:
        """Answers first and then makes progress, so that a polling loop ends."""
        if goal.is_ready():
            return True
        self._demand()
        if self._step_toward(goal.source()):
            self.notice_change()
        return False

    def wait(self, call: "Call", goal: Goal, deadline: float | None, expired: Status) -> None:
        watch = DeadlockWatch(self, call, goal)
        while True:
            progressed = False
            while not goal.is_ready() and self._step_toward(goal.source()):
                progressed = True
            if progressed:
                self.notice_change()
            if goal.is_ready():
                return
            now = time.monotonic()
            if deadline is not None and now >= deadline:
                raise Failure(expired, "the wait timed out", rule=None)
            if deadline is None and (stuck := watch.check(expired)):
                self._break_deadlock(*stuck)
            self._block(call, goal, deadline, now)

    def _block(self, call: "Call", goal: Goal, deadline: float | None, now: float) -> None:
        if goal.source():
            self._demand()
        self.blocked[call] = (goal, deadline)
        try:
            nap = _NAP_SECONDS if deadline is None else min(_NAP_SECONDS, deadline - now)
            self._machine.changed.wait(nap)
        finally:
            del self.blocked[call]
        if reason := shim.after_nap(self._machine.lock):
            raise Failure(Status.RT_INTERNAL_ERROR, f"the wait was ended by {reason}", rule=None)

    def _demand(self) -> None:
        self.demands += 1
        self._machine.callbacks.hurry()

    def _break_deadlock(self, failure: Failure, streams: list[Stream]) -> None:
        """Drops the stuck queues, so that the program can clean up; their waiters fail too."""
        awaited = {goal.source() for goal, _ in self.blocked.values()}
        for stream in streams:
            if stream in awaited:
                stream.fault = DeviceFault(failure, stream.queue[0][0].origin, stream, 0)
        for stream in streams:
            self._discard(stream)
        self.notice_change()
        raise failure

    def _step_toward(self, stream: Stream | None) -> bool:
        """Runs one task, by preference one that the stream needs."""
        visited = set()
        while stream and stream.queue and stream not in visited and not self._random:
            task = stream.queue[0][0]
            if task.is_ready():
                self._run_head(stream)
                return True
            visited.add(stream)
            stream = task.source()
        return self._step_anywhere()

    def _step_anywhere(self) -> bool:
        ready = (stream for stream in self.busy if stream.queue[0][0].is_ready())
        if self._random:
            choices = list(ready)
            stream = self._random.choice(choices) if choices else None
        else:
            stream = next(ready, None)
        stream = stream or self._expired_stream()
        if stream:
            self._run_head(stream)
        return stream is not None

    def _expired_stream(self) -> Stream | None:
        """A wait's time starts only when nothing can run, so no schedule makes it expire."""
        for stream in self.busy:
            task = stream.queue[0][0]
            if isinstance(task, Await) and task.timeout:
                task.deadline = task.deadline or time.monotonic() + task.timeout
                if time.monotonic() >= task.deadline:
                    return stream
        return None

    def _run_head(self, stream: Stream) -> None:
        entry = stream.queue.popleft()
        if not stream.queue:
            del self.busy[stream]
        self._run(stream, *entry)

    def _run(self, stream: Stream, task: Task, clock: Clock, host_position: int) -> None:
        if clock is not stream.joined_clock:
            stream.joined_clock = clock
            stream.join((clock, host_position))
        elif host_position > stream.host_position:
            stream.host_position = host_position
        stream.position += 1
        try:
            task.execute(stream)
        except Failure as failure:
            self._fault(stream, task, failure)
        except Exception as error:
            self._fault(stream, task, internal_failure(error, Status.RT_INTERNAL_ERROR))

    def _fault(self, stream: Stream, task: Task, failure: Failure) -> None:
        self._machine.report_failure(task.origin, failure)
        owner = stream.reports_to
        if owner is not stream:
            failure = failure.with_status(Status.RT_MODEL_EXECUTE)
        owner.fault = DeviceFault(failure, task.origin, owner, stream.position)
        if owner.stops_on_failure:
            owner.context.stopped_by = owner.fault.surfaced()
            for other in [other for other in self.busy if other.context is owner.context]:
                self._discard(other)

    def _discard(self, stream: Stream) -> None:
        self.busy.pop(stream, None)
        while stream.queue:
            stream.position += 1
            stream.queue.popleft()[0].abandon(stream)
