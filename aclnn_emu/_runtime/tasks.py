"""The kinds of task: work on memory, and signals that order it."""

import time
from collections.abc import Sequence

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.queues import Goal, Task, TaskQueue
from aclnn_emu._runtime.timeline import Moment


class Work(Task):
    """A task on memory. It keeps no state, so a captured one can run many times."""

    __slots__ = ("accesses",)

    def __init__(self, origin: Origin, accesses: Sequence[Access]) -> None:
        self.origin = origin
        self.accesses = accesses

    def execute(self, queue: TaskQueue) -> None:
        for inject in queue.injection.before_work:
            inject(self.origin)
        observers = queue.observers
        touched = self.accesses
        for before in observers.accessing:
            before(self, touched)
        try:
            touched = self.perform(queue) or touched
        finally:
            for after in observers.accessed:
                after(queue, self, touched)

    def perform(self, queue: TaskQueue) -> Sequence[Access] | None:
        """Returns the bytes that it really touched, if they depend on data."""
        raise NotImplementedError


class FailedTask(Task):
    """Stands for work that would fault on hardware, and carries the fault to the next wait."""

    __slots__ = ("failure", "outputs")

    def __init__(
        self, origin: Origin, status: Status, message: str, outputs: Sequence[Access]
    ) -> None:
        self.origin = origin
        self.outputs = outputs  # what the work was to write
        self.failure = (status, message)

    def execute(self, queue: TaskQueue) -> None:
        raise Failure(*self.failure, rule=None)


class Signal(Goal):
    """Fires once, and hands on what its sender knew."""

    __slots__ = ("moment", "sender", "position", "fired_at")

    def __init__(self) -> None:
        self.moment: Moment | None = None
        self.sender: TaskQueue | None = None
        self.position = 0  # of the sender's task that fires it
        self.fired_at = 0.0

    def is_ready(self) -> bool:
        return self.moment is not None

    def source(self) -> TaskQueue | None:
        return self.sender

    def fire(self, moment: Moment) -> None:
        self.moment = moment
        self.fired_at = time.monotonic()


class Fire(Task):
    __slots__ = ("signal",)

    def __init__(self, origin: Origin, signal: Signal, queue: TaskQueue) -> None:
        self.origin = origin
        self.signal = signal
        signal.sender, signal.position = queue, queue.submitted + 1

    def execute(self, queue: TaskQueue) -> None:
        self.signal.fire(queue.moment())

    def abandon(self, queue: TaskQueue) -> None:
        self.execute(queue)


class Await(Task):
    """Holds its stream until a signal fires, or for `timeout` seconds if that is not zero."""

    __slots__ = ("signal", "what", "timeout", "deadline")

    def __init__(self, origin: Origin, signal: Signal, what: object, timeout: float = 0) -> None:
        self.origin = origin
        self.signal = signal
        self.what = what
        self.timeout = timeout
        self.deadline: float | None = None

    def __str__(self) -> str:
        return str(self.what)

    def is_ready(self) -> bool:
        return self.signal.moment is not None

    def source(self) -> TaskQueue | None:
        return self.signal.sender

    def execute(self, queue: TaskQueue) -> None:
        if self.signal.moment is None:
            message = f"{self.what} did not come within {self.timeout:g} s"
            raise Failure(Status.RT_WAIT_TIMEOUT, message)
        queue.join(self.signal.moment)
