"""A handle table and a scheduler that announce every step. Other runs do not pay for that."""

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.handles import H, Handled, HandleTable
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.observers import Observers
from aclnn_emu._runtime.scheduler import Scheduler
from aclnn_emu._runtime.streams import Stream
from aclnn_emu._runtime.tasks import Task
from aclnn_emu._runtime.timeline import Clock


def install(machine: Machine) -> None:
    """Only before the machine's first call."""
    machine.handles = _AnnouncingHandles(machine.observers)
    machine.scheduler = _AnnouncingScheduler(machine)


class _AnnouncingHandles(HandleTable):
    _keeps_the_dead_whole = True  # a finding's parties must keep their calls' numbers

    def __init__(self, observers: Observers) -> None:
        super().__init__()
        self._observers = observers

    def add(self, item: H, origin: Origin) -> H:
        super().add(item, origin)
        for observer in self._observers.made:
            observer(item)
        return item

    def remove(
        self, item: Handled, origin: Origin, role: str = "destroyed", note: str = ""
    ) -> None:
        super().remove(item, origin, role, note)
        for observer in self._observers.destroyed:
            observer(item)


class _AnnouncingScheduler(Scheduler):
    _is_running = False

    def submit(self, stream: Stream, task: Task) -> None:
        for observer in self._machine.observers.submitted:
            observer(stream, task)
        super().submit(stream, task)

    def _run(self, stream: Stream, task: Task, clock: Clock, host_position: int) -> None:
        for observer in self._machine.observers.running:
            observer(stream, task)
        self._is_running = True
        super()._run(stream, task, clock, host_position)
        if self._is_running:
            self._end(stream, task, None)

    def _fault(self, stream: Stream, task: Task, failure: Failure) -> None:
        self._end(stream, task, failure)  # before the tasks that it takes with it
        super()._fault(stream, task, failure)

    def _end(self, stream: Stream, task: Task, failure: Failure | None) -> None:
        self._is_running = False
        for observer in self._machine.observers.ran:
            observer(stream, task, failure)

    def _discard(self, stream: Stream) -> None:
        for _ in stream.queue:
            for observer in self._machine.observers.dropped:
                observer(stream)
        super()._discard(stream)
