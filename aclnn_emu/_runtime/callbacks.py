"""The program's functions that run in stream order, or when a task fails."""

import threading
import time
from collections import deque
from typing import NamedTuple

from aclnn_emu._base import collector, shim
from aclnn_emu._base.findings import Origin
from aclnn_emu._base.handles import Handled, HandleTable
from aclnn_emu._runtime.queues import DeviceFault, Goal, QueueGroup, Task, TaskQueue
from aclnn_emu._runtime.scheduler import Scheduler
from aclnn_emu._runtime.tasks import Await, Signal
from aclnn_emu._runtime.timeline import Moment

_QUIET_SECONDS = 0.002
_LONGEST_DELAY_SECONDS = 0.1


class Callback(NamedTuple):
    origin: Origin
    thread: int  # the native id of the one that launched it
    function: int
    argument: int


class _Job(NamedTuple):
    callback: Callback
    moment: Moment
    finished: Signal
    due_at: float
    demands: int


def _invoke(scheduler: Scheduler, function: int, argument: int) -> None:
    """Calls a function of the program, which may call back."""
    scheduler.lock.release()
    try:
        shim.invoke(function, argument)
    finally:
        scheduler.lock.acquire()
    shim.give_way(scheduler.lock)


class Inbox(Goal):
    """The callbacks that are due on one thread."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._posted = collector.Condition(scheduler.lock)
        self._quiet_at = -1
        self.jobs: deque[_Job] = deque()
        self.subscribed = 0  # how many streams
        self.is_closed = False

    def is_ready(self) -> bool:
        return bool(self.jobs) or self.is_closed

    def close(self) -> None:
        self.is_closed = True
        self._posted.notify_all()
        self._scheduler.changed.notify_all()

    def launch(self, callback: Callback, queue: TaskQueue, blocks: bool) -> None:
        scheduler, finished = self._scheduler, Signal()
        scheduler.submit(queue, _Post(self, callback, finished))
        scheduler.run_unattended(queue)
        if blocks:
            scheduler.submit(queue, Await(callback.origin, finished, "its callback"))

    def post(self, callback: Callback, moment: Moment, finished: Signal) -> None:
        now, demands = time.monotonic(), self._scheduler.demands
        self.jobs.append(_Job(callback, moment, finished, now, demands))
        self._posted.notify_all()

    def run_next(self) -> None:
        scheduler = self._scheduler
        job = self.jobs.popleft()
        was_quiet = self._let_program_go_first(job)
        # A callback may tell any thread that the stream has come this far.
        scheduler.learn(job.callback.origin, job.moment)
        _invoke(scheduler, job.callback.function, job.callback.argument)
        self._quiet_at = shim.count_calls() if was_quiet else -1
        job.finished.fire(scheduler.host.moment())
        scheduler.notice_change()

    def _let_program_go_first(self, job: _Job) -> bool:
        """Holds a callback back while the program is busy and does not wait for it.

        Once it has begun, a missing wait looks like one done through the callback.
        """
        scheduler = self._scheduler
        while (
            shim.count_calls() != self._quiet_at
            and scheduler.demands == job.demands
            and not any(thread.goal.source() for thread in scheduler.blocked.values())
            and job.callback.thread != threading.get_native_id()
            and time.monotonic() < job.due_at + _LONGEST_DELAY_SECONDS
        ):
            self._quiet_at = shim.count_calls()
            scheduler.demanded.wait(_QUIET_SECONDS)
        return shim.count_calls() == self._quiet_at

    def serve_until_closed(self) -> None:
        with collector.paused(), self._scheduler.lock:
            while self.jobs or not self.is_closed:
                if self.jobs:
                    self.run_next()
                else:
                    self._posted.wait()


class _Post(Task):
    __slots__ = ("_inbox", "_callback", "_finished")

    def __init__(self, inbox: Inbox, callback: Callback, finished: Signal) -> None:
        super().__init__(callback.origin)
        self._inbox = inbox
        self._callback = callback
        self._finished = finished

    def execute(self, queue: TaskQueue) -> None:
        self._inbox.post(self._callback, queue.moment(), self._finished)


class ExceptionInfo(Handled):
    """Lives while the exception callbacks run."""

    kind = "exception info"
    c_type = "aclrtExceptionInfo"

    def __init__(self, fault: DeviceFault) -> None:
        self.fault = fault


class Callbacks:
    """Which thread runs each stream's callbacks: one of the program's, or one for each context."""

    def __init__(self, scheduler: Scheduler, handles: HandleTable) -> None:
        self._scheduler = scheduler
        self._handles = handles
        self._of_contexts: dict[QueueGroup, Inbox] = {}
        self.of_threads: dict[int, Inbox] = {}  # by pthread_t
        self.subscribers: dict[TaskQueue, int] = {}  # each stream's thread
        self.exception_callback = 0
        self.registered_exception_callbacks: dict[int, None] = {}

    def subscribe(self, queue: TaskQueue, thread: int) -> None:
        self.of_threads.setdefault(thread, Inbox(self._scheduler)).subscribed += 1
        self.subscribers[queue] = thread

    def unsubscribe(self, queue: TaskQueue) -> None:
        if queue in self.subscribers:
            thread = self.subscribers.pop(queue)
            self.of_threads[thread].subscribed -= 1
            if not self.of_threads[thread].subscribed:
                self.of_threads.pop(thread).close()

    def host_function_inbox(self, context: QueueGroup) -> Inbox:
        if context not in self._of_contexts:
            self._of_contexts[context] = Inbox(self._scheduler)
            shim.start_thread(self._of_contexts[context].serve_until_closed)
        return self._of_contexts[context]

    def end_host_functions(self, context: QueueGroup) -> None:
        if inbox := self._of_contexts.pop(context, None):
            inbox.close()

    def announce(self, origin: Origin, fault: DeviceFault) -> None:
        for callback in [self.exception_callback, *self.registered_exception_callbacks]:
            if callback:
                info = self._handles.add(ExceptionInfo(fault), origin)
                _invoke(self._scheduler, callback, info.handle)
                self._handles.remove(info, origin)

    def close(self) -> None:
        for inbox in self._of_contexts.values():
            inbox.jobs.clear()
            inbox.close()
