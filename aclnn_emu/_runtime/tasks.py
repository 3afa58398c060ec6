"""What a stream's queue holds: work on memory, and signals that order it."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.timeline import Moment

if TYPE_CHECKING:
    from aclnn_emu._runtime.streams import Stream


class Goal:
    """Something that a stream or a host thread can wait for."""

    __slots__ = ()

    def is_ready(self) -> bool:
        return True

    def source(self) -> "Stream | None":
        """The stream that must advance, where that is known."""
        return None


class Task(Goal):
    __slots__ = ("origin",)
    accesses: Sequence[Access] = ()

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def execute(self, stream: "Stream") -> None:
        """Raises Failure for a device fault."""

    def abandon(self, stream: "Stream") -> None:
        """Called in place of `execute` when the queue is dropped."""


class Work(Task):
    """A task on memory. It keeps no state, so a captured one can run many times."""

    __slots__ = ("accesses",)

    def __init__(self, origin: Origin, accesses: Sequence[Access]) -> None:
        self.origin = origin
        self.accesses = accesses

    def execute(self, stream: "Stream") -> None:
        observers = stream.machine.observers
        touched = self.accesses
        for before in observers.accessing:
            before(self.origin, touched)
        try:
            touched = self.perform(stream) or touched
        finally:
            for after in observers.accessed:
                after(stream, self.origin, touched)

    def perform(self, stream: "Stream") -> Sequence[Access] | None:
        """Returns the bytes that it really touched, if they depend on data."""
        raise NotImplementedError


class Doomed(Task):
    """Stands for work that would fault on hardware, and carries the fault to the next wait."""

    __slots__ = ("failure",)

    def __init__(self, origin: Origin, status: Status, message: str) -> None:
        self.origin = origin
        self.failure = (status, message)

    def execute(self, stream: "Stream") -> None:
        raise Failure(*self.failure, rule=None)


class Signal(Goal):
    """Fires once, and hands on what its sender knew."""

    __slots__ = ("moment", "sender", "fired_at")

    def __init__(self) -> None:
        self.moment: Moment | None = None
        self.sender: Stream | None = None
        self.fired_at = 0.0

    def is_ready(self) -> bool:
        return self.moment is not None

    def source(self) -> "Stream | None":
        return self.sender

    def fire(self, moment: Moment) -> None:
        self.moment = moment
        self.fired_at = time.monotonic()


class Fire(Task):
    __slots__ = ("signal",)

    def __init__(self, origin: Origin, signal: Signal, stream: "Stream") -> None:
        self.origin = origin
        self.signal = signal
        signal.sender = stream

    def execute(self, stream: "Stream") -> None:
        self.signal.fire(stream.moment())

    def abandon(self, stream: "Stream") -> None:
        self.execute(stream)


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

    def source(self) -> "Stream | None":
        return self.signal.sender

    def execute(self, stream: "Stream") -> None:
        if self.signal.moment is None:
            message = f"{self.what} did not come within {self.timeout:g} s"
            raise Failure(Status.RT_WAIT_TIMEOUT, message)
        stream.join(self.signal.moment)
