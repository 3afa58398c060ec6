"""Decides when queued tasks run, and blocks the host threads that wait for them."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from aclnn_emu._base import collector, shim
from aclnn_emu._base.findings import Failure, Origin, as_failure
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.announcements import Announcements
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.deadlock import BlockedThread, DeadlockWatch
from aclnn_emu._runtime.queues import (
    DeviceFault,
    Drained,
    Goal,
    Suspended,
    Task,
    TaskQueue,
    Underway,
    may_conflict,
    waits_for_suspended,
)
from aclnn_emu._runtime.tasks import Await
from aclnn_emu._runtime.timeline import HostTimeline, Moment

# A full queue must make room, as on hardware; that bounds memory under the lazy schedules.
QUEUE_DEPTH = 4096
_NAP_SECONDS = 0.02


class Scheduler:
    """Runs queued tasks, on the thread that submits them or waits for them.

    A queue's tasks run in order; across queues, the schedule chooses. `busy` holds exactly the
    queues with a task that has not ended. Callers hold `lock`, the machine's, which a blocked
    thread gives up. So does a task that is long, or that waits for another process: it is then
    suspended, and its queue stands still as if the task had yet to run.
    """

    def __init__(self, schedule: tuple[str, int], observers: Announcements) -> None:
        name, seed = schedule
        self._is_eager = name == "eager"
        self._random = None
        if name == "random":
            import random

            self._random = random.Random(seed)
        self.observers = observers
        self.host = HostTimeline()
        self.lock = threading.RLock()
        self.changed = collector.Condition(self.lock)  # a blocked thread's goal may be ready
        self.demanded = collector.Condition(self.lock)
        self.demands = 0  # counts the times that the host has waited or polled in vain
        self.busy: dict[TaskQueue, None] = {}
        self.blocked: dict[Origin, BlockedThread] = {}
        self.computing: dict[TaskQueue, None] = {}  # their heads keep a thread busy, unlocked
        self._resting = 0  # threads that wait until nothing is computing
        self._unattended: dict[TaskQueue, Drained] = {}

    def submit(self, queue: TaskQueue, task: Task) -> None:
        for observer in self.observers.submitted:
            observer(queue, task)
        host_position = self.host.step()
        queue.submitted += 1
        if self._is_eager and not (queue.tasks or self.computing) and task.is_ready():
            self._run(queue, task, host_position)
        else:
            queue.tasks.append((task, host_position))
            self.busy[queue] = None
            for observer in self.observers.queued:
                observer(queue, task)
            if len(queue.tasks) > QUEUE_DEPTH:
                self._step_toward(queue)
            while self._random and self._random.random() < 0.5 and self._step_anywhere():
                pass
        if self.busy or self.blocked:
            self.notice_change()

    def learn(self, origin: Origin, moment: Moment) -> None:
        """From now on, the host may rely on everything before the moment."""
        for observer in self.observers.learning:
            observer(origin, moment)
        self.host.learn(moment, bool(self.busy))

    def run_unattended(self, queue: TaskQueue) -> None:
        """What is queued must run with no further call, as a callback or a rank waits for it."""
        if queue.tasks and not self._is_eager:
            self._unattended[queue] = Drained(queue)
            self.notice_change()

    def notice_change(self) -> None:
        """Runs what the schedule now calls for, and wakes the waiting threads."""
        if self._is_eager:
            while self._step_anywhere():
                pass
        for queue, goal in list(self._unattended.items()):
            while not goal.is_ready() and self._step_toward(queue):
                pass
            if goal.is_ready() and self._unattended.get(queue) is goal:
                del self._unattended[queue]
        if self.blocked:
            self.changed.notify_all()

    def settle(self) -> None:
        """Runs every task that can run."""
        while self._step_anywhere() or self.rest():
            pass

    def rest(self) -> bool:
        """Waits until no other thread computes. Returns whether any did."""
        if not self.computing:
            return False
        self._resting += 1
        try:
            self.changed.wait_for(lambda: not self.computing)
            shim.give_way(self.lock)
        finally:
            self._resting -= 1
        return True

    def drop(self, queue: TaskQueue) -> None:
        """Empties a queue. The tasks that could have run by now do, under every schedule."""
        while queue.tasks and (self._step_toward(queue) or self.rest()):
            pass
        self._discard(queue)
        self.changed.wait_for(Drained(queue).is_ready)  # a suspended task ends first
        self.notice_change()

    def poll(self, goal: Goal) -> bool:
        """Answers first and then makes progress, so that a polling loop ends."""
        if goal.is_ready():
            return True
        self._demand()
        if self._step_toward(goal.source()):
            self.notice_change()
        return False

    def wait(self, origin: Origin, goal: Goal, deadline: float | None, expired: Status) -> None:
        watch = DeadlockWatch(self.busy, self.blocked, goal)
        while True:
            progressed = False
            while not goal.is_ready() and self._step_toward(goal.source()):
                progressed = True
            if progressed:
                self.notice_change()
            if goal.is_ready():
                return
            now = time.monotonic()
            if deadline is not None and self.computing and waits_for_suspended(goal):
                deadline = max(deadline, now + _NAP_SECONDS)  # a card would be faster
            if deadline is not None and now >= deadline:
                raise Failure(expired, "the wait timed out", rule=None)
            if deadline is None and (stuck := watch.check(expired)):
                self._break_deadlock(*stuck)
            self._block(origin, goal, deadline, now)

    def suspend(self, queue: TaskQueue, task: Task) -> None:
        """For the task that is running on the queue."""
        queue.position -= 1
        queue.tasks.appendleft((Underway(task), queue.host_position))
        self.busy[queue] = None

    def complete(self, queue: TaskQueue, task: Task, ending: Callable[[], None]) -> None:
        """For a task that has raised Suspended. `ending` does the rest of its `execute`."""
        self._resume(queue)
        try:
            ending()
        except Exception as error:
            self._fail(queue, task, error)
        else:
            for observer in self.observers.ran:
                observer(queue, task)
        self.notice_change()

    @contextlib.contextmanager
    def unlocked(self, queue: TaskQueue, task: Task) -> Iterator[None]:
        """Lets other threads make calls while this one computes the running task."""
        if self._resting:  # or they might never get their turn
            yield
            return
        self.suspend(queue, task)
        self.computing[queue] = None
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()
            self.end_computing(queue)
            shim.give_way(self.lock)
            self._resume(queue)

    def end_computing(self, queue: TaskQueue) -> None:
        self.computing.pop(queue, None)
        self.changed.notify_all()

    def is_in_use(self, accesses: Sequence[Access]) -> bool:
        """Even in a program with a race, no bytes may change under a kernel that checked them."""
        return any(may_conflict(accesses, queue.head.accesses) for queue in self.computing)

    def _resume(self, queue: TaskQueue) -> None:
        underway, _ = queue.tasks.popleft()
        assert isinstance(underway, Underway)
        queue.position += 1
        if underway.drops_rest or not queue.tasks:
            self._discard(queue)
        self.changed.notify_all()

    def _can_run(self, task: Task) -> bool:
        return task.is_ready() and not (self.computing and self.is_in_use(task.accesses))

    def _block(self, origin: Origin, goal: Goal, deadline: float | None, now: float) -> None:
        if goal.source():
            self._demand()
        self.blocked[origin] = BlockedThread(goal, deadline, threading.get_native_id())
        try:
            nap = _NAP_SECONDS if deadline is None else min(_NAP_SECONDS, deadline - now)
            self.changed.wait(nap)
        finally:
            del self.blocked[origin]
        if reason := shim.after_nap(self.lock):
            raise Failure(Status.RT_INTERNAL_ERROR, f"the wait was ended by {reason}", rule=None)

    def _demand(self) -> None:
        self.demands += 1
        self.demanded.notify_all()

    def _break_deadlock(self, failure: Failure, queues: list[TaskQueue]) -> None:
        """Drops the stuck queues, so that the program can clean up; their waiters fail too."""
        awaited = {thread.goal.source() for thread in self.blocked.values()}
        for queue in queues:
            if queue in awaited:
                queue.fault = DeviceFault(failure, queue.head.origin, queue, 0)
        for queue in queues:
            self._discard(queue)
        self.notice_change()
        raise failure

    def _step_toward(self, queue: TaskQueue | None) -> bool:
        """Runs one task, by preference one that the queue needs."""
        visited = set()
        while queue and queue.tasks and queue not in visited and not self._random:
            task = queue.head
            if self._can_run(task):
                self._run_head(queue)
                return True
            visited.add(queue)
            queue = task.source()
        return self._step_anywhere()

    def _step_anywhere(self) -> bool:
        ready = (queue for queue in self.busy if self._can_run(queue.head))
        if self._random:
            choices = list(ready)
            queue = self._random.choice(choices) if choices else None
        else:
            queue = next(ready, None)
        queue = queue or self._expired_queue()
        if queue:
            self._run_head(queue)
        return queue is not None

    def _expired_queue(self) -> TaskQueue | None:
        """A wait's time starts only when nothing can run, so no schedule makes it expire."""
        for queue in self.busy:
            task = queue.head
            if isinstance(task, Await) and task.timeout and not waits_for_suspended(task):
                task.deadline = task.deadline or time.monotonic() + task.timeout
                if time.monotonic() >= task.deadline:
                    return queue
        return None

    def _run_head(self, queue: TaskQueue) -> None:
        entry = queue.tasks.popleft()
        if not queue.tasks:
            del self.busy[queue]
        self._run(queue, *entry)

    def _run(self, queue: TaskQueue, task: Task, host_position: int) -> None:
        if host_position > queue.host_position:
            queue.host_position = host_position
        queue.position += 1
        for observer in self.observers.running:
            observer(queue, task)
        try:
            task.execute(queue)
        except Suspended:
            pass
        except Exception as error:
            self._fail(queue, task, error)
        else:
            for observer in self.observers.ran:
                observer(queue, task)

    def _fail(self, queue: TaskQueue, task: Task, error: Exception) -> None:
        failure = as_failure(error, Status.RT_INTERNAL_ERROR)
        for observer in self.observers.failed:
            observer(queue, task, failure)
        self.observers.report_failure(task.origin, failure)
        owner = queue.reports_to
        if owner is not queue:
            failure = failure.with_status(Status.RT_MODEL_EXECUTE)
        owner.fault = DeviceFault(failure, task.origin, owner, queue.position)
        if owner.group.stops_on_failure:
            owner.group.stopped_by = owner.fault.surfaced()
            for other in [other for other in self.busy if other.group is owner.group]:
                self._discard(other)

    def _discard(self, queue: TaskQueue) -> None:
        if queue.tasks and isinstance(underway := queue.head, Underway):
            underway.drops_rest = True
            underway.task.abandon(queue)
            return
        self.busy.pop(queue, None)
        while queue.tasks:
            queue.position += 1
            task, _ = queue.tasks.popleft()
            for observer in self.observers.dropped:
                observer(queue, task)
            task.abandon(queue)
