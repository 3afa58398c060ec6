"""A queue of tasks: all that the scheduler knows of a stream."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._runtime.announcements import Announcements
from aclnn_emu._runtime.blocks import WRITE, Access
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.timeline import Timeline


class Goal:
    """Something that a stream or a host thread can wait for."""

    __slots__ = ()

    def is_ready(self) -> bool:
        return True

    def source(self) -> "TaskQueue | None":
        """The queue that must advance, where that is known."""
        return None


class Task(Goal):
    """Runs once it is the first of its queue and is ready. `accesses` are all that it may touch."""

    __slots__ = ("origin",)
    accesses: Sequence[Access] = ()
    only_moves = False  # it hands what it reads to another rank, and makes no use of it

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def execute(self, queue: "TaskQueue") -> None:
        """Raises Failure for a device fault."""

    def abandon(self, queue: "TaskQueue") -> None:
        """Called when the queue is dropped: in place of `execute`, or to hurry a suspended task."""


class Suspended(Exception):
    """Raised by a task that another thread will complete, with `Scheduler.complete`."""


class Underway(Task):
    """Heads a queue in place of a task that has begun, and goes on without the machine's lock."""

    __slots__ = ("task", "accesses", "drops_rest")

    def __init__(self, task: Task) -> None:
        super().__init__(task.origin)
        self.task = task
        self.accesses = task.accesses
        self.drops_rest = False

    def is_ready(self) -> bool:
        return False


def may_conflict(ours: Sequence[Access], theirs: Sequence[Access]) -> bool:
    return any(
        a.block is b.block and (a.mode | b.mode) & WRITE and a.start < b.end and b.start < a.end
        for a in ours
        for b in theirs
    )


class DeviceFault(NamedTuple):
    """A task's failure, on its way to the next wait for the stream."""

    failure: Failure
    origin: Origin
    queue: "TaskQueue"
    task_id: int

    def surfaced(self) -> Failure:
        """The failure of the call that reveals it. Its cause has been reported already."""
        message = f"{self.origin.api} failed on {self.queue}: {self.failure.message}"
        return Failure(self.failure.status, message, rule=None)


class Injection:
    """Where fault injection steps in. Unlike an observer, these functions may raise Failure."""

    def __init__(self) -> None:
        self.before_call: list[Callable[..., None]] = []  # csrc/shim/dispatch.c passes the Call
        self.before_work: list[Callable[[Origin], None]] = []


class QueueGroup:
    """The queues that stop together, after a device fault under ACL_STOP_ON_FAILURE."""

    stops_on_failure = False  # as soon as one of them is told to (runtime stream.cc)
    stopped_by: Failure | None = None


class TaskQueue(Timeline):
    """`position` counts the tasks that have left the queue, and `submitted` all of them.

    The difference is the length of `tasks`, which holds each with the host's step that submitted
    it. Only the scheduler changes the three.
    """

    id: int  # as aclrtStreamGetId gives it

    def __init__(
        self, device: Device, group: QueueGroup, observers: Announcements, injection: Injection
    ) -> None:
        super().__init__()
        self.device = device
        self.group = group
        self.observers = observers
        self.injection = injection
        self.tasks: deque[tuple[Task, int]] = deque()
        self.submitted = 0
        self.fault: DeviceFault | None = None
        self.launched_on: TaskQueue | None = None  # for a model's lane

    @property
    def reports_to(self) -> "TaskQueue":
        return self.launched_on or self

    @property
    def head(self) -> Task:
        return self.tasks[0][0]

    def require_running(self) -> None:
        if stop := self.group.stopped_by:
            raise Failure(stop.status, f"the context is stopped, since {stop.message}", rule=None)


class Drained(Goal):
    """Ready once the tasks that the queue has now have run, or those up to a position."""

    __slots__ = ("queue", "position")

    def __init__(self, queue: TaskQueue, position: int = 0) -> None:
        self.queue = queue
        self.position = position or queue.submitted

    def is_ready(self) -> bool:
        return self.queue.position >= self.position

    def source(self) -> TaskQueue:
        return self.queue


def waits_for_suspended(goal: Goal) -> bool:
    return any(isinstance(queue.head, Underway) for queue in chain_of(goal)[0])


def chain_of(goal: Goal) -> tuple[list[TaskQueue], bool]:
    """The queue that the goal waits for, the one that its head waits for, and so on.

    Also whether the last waits for one of the others.
    """
    chain: dict[TaskQueue, None] = {}
    queue = goal.source()
    while queue and queue.tasks and queue not in chain:
        chain[queue] = None
        queue = queue.head.source()
    return list(chain), queue in chain
