"""The task that takes a stream through meetings, on a thread of its own."""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence

from aclnn_emu._base import shim
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._collectives.communicators import Communicator
from aclnn_emu._collectives.deadlocks import DeadlockSearch
from aclnn_emu._collectives.meetings import NAP_SECONDS, Meeting, Role
from aclnn_emu._collectives.waits import Attendance
from aclnn_emu._nn.quiet import quietly
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.os_threads import start_helper
from aclnn_emu._runtime.queues import Suspended, TaskQueue
from aclnn_emu._runtime.streams import Stream
from aclnn_emu._runtime.timeline import Moment


class Exchange(Attendance):
    """One collective, or sends and receives that do not block each other.

    It is suspended from the moment that it heads its stream until all its bytes are in place.
    """

    __slots__ = ("accesses", "only_moves", "_machine")

    def __init__(self, roles: Sequence[Role]) -> None:
        super().__init__(roles[0].origin, [Meeting(role) for role in roles])
        self.accesses = [access for role in roles for access in role.accesses]
        self.only_moves = all(role.only_moves for role in roles)
        self._machine = roles[0].communicator.world.machine

    def execute(self, queue: TaskQueue) -> None:
        try:
            for inject in queue.injection.before_work:
                for meeting in self.meetings:
                    inject(meeting.role.origin)
            start_helper(functools.partial(self._attend, queue, queue.moment()))
        except Exception as error:
            self._give_up(error)
            raise
        for observer in queue.observers.accessing:
            observer(self, self.accesses)
        self._machine.scheduler.suspend(queue, self)
        raise Suspended

    def abandon(self, queue: TaskQueue) -> None:
        for communicator in self._communicators:
            reason = f"{queue} was stopped before its {self.origin.api} had run"
            communicator.withdraw(self.origin, reason)

    @property
    def _communicators(self) -> set[Communicator]:
        return {meeting.communicator for meeting in self.meetings}

    def _attend(self, queue: TaskQueue, moment: Moment) -> None:
        failure = None
        touched = self.accesses
        try:
            self._await_ranks(moment)
            for meeting in self.meetings:
                if work := meeting.role.work:
                    with (
                        self._computing(queue) if meeting.role.is_long else contextlib.nullcontext()
                    ):
                        narrowed = quietly(work, meeting)
                    touched = narrowed or touched
        except Exception as error:
            failure = error
            self._give_up(error)
        with self._machine.lock:
            shim.give_way(self._machine.lock)
            self._machine.scheduler.complete(
                queue, self, lambda: self._end(queue, touched, failure)
            )

    def _await_ranks(self, moment: Moment) -> None:
        for meeting in self.meetings:
            meeting.arrive(moment)
        waiting, since = self.meetings, time.monotonic()
        while waiting := [meeting for meeting in waiting if not meeting.is_complete()]:
            waiting[0].tray.bell.wait(NAP_SECONDS)
            if time.monotonic() >= since + NAP_SECONDS:  # a short wait is not worth the search
                self._machine.part(DeadlockSearch).step()

    @contextlib.contextmanager
    def _computing(self, queue: TaskQueue) -> Iterator[None]:
        """A fork and the exit wait for such work, so it must end even if this thread is barred."""
        machine = self._machine
        try:
            with machine.lock:
                shim.give_way(machine.lock)
                machine.scheduler.computing[queue] = None
        except SystemExit:
            self.abandon(queue)
            raise
        try:
            yield
        finally:
            with machine.lock:
                machine.scheduler.end_computing(queue)

    def _give_up(self, error: Exception) -> None:
        """The other ranks' waits fail too, with no finding of their own."""
        cause = error.message if isinstance(error, Failure) else "the emulator failed"
        for communicator in self._communicators:
            if not communicator.inbox.verdict:
                reason = f"{self.origin.api} failed on rank {communicator.rank}: {cause}"
                communicator.condemn(Status.HCCL_E_REMOTE, reason)

    def _end(self, queue: TaskQueue, touched: Sequence[Access], failure: Exception | None) -> None:
        for meeting in self.meetings:
            meeting.close()
            for moment in meeting.tray.moments:
                queue.join(moment)
        if failure:
            raise failure
        for observer in queue.observers.accessed:
            observer(queue, self, touched)


def issue(stream: Stream, roles: Sequence[Role]) -> None:
    """Queues the roles as one task, now or at each replay of a capture."""
    if stream.recorder and not roles[0].pair:
        communicator = roles[0].communicator
        communicator.captured += 1
        capture = {"the capture": f"captured collective #{communicator.captured}"}
        roles = [roles[0]._replace(terms={**roles[0].terms, **capture})]

    def command(target: Stream) -> None:
        for role in roles:
            role.communicator.require_alive()
        target.enqueue(Exchange(roles))
        target.core.scheduler.run_unattended(target)

    stream.issue(command)
