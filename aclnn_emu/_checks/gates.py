"""Tells whether a queued task could be running on a card, or still depends on the host."""

from collections import deque

from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.tasks import Await
from aclnn_emu._runtime.transfers import ValueWait, ValueWrite

_DEEPEST_CHAIN = 64


class Gates:
    """A gate is a queued wait that nothing queued will end.

    It may be for a callback, or for a record that the host has yet to make. Until it opens, the
    tasks behind it cannot have begun under any schedule, and the host may use their bytes.
    """

    def __init__(self) -> None:
        self._waits: dict[TaskQueue, deque[tuple[int, Await | ValueWait]]] = {}
        self._writes: dict[int, tuple[TaskQueue, int, ValueWrite]] = {}  # by the word's location

    def add(self, queue: TaskQueue, task: Task) -> None:
        """Takes each task as it is queued."""
        if isinstance(task, Await | ValueWait):
            self._waits.setdefault(queue, deque()).append((queue.submitted, task))
            self.could_run(queue, queue.submitted)  # keeps the list short
        elif isinstance(task, ValueWrite):
            self._writes[task.location] = (queue, queue.submitted, task)

    def forget(self, queue: TaskQueue) -> None:
        """Once it has run dry."""
        self._waits.pop(queue, None)
        if self._writes:
            self._writes = {at: each for at, each in self._writes.items() if each[0] is not queue}

    def could_run(self, queue: TaskQueue, position: int, depth: int = 0) -> bool:
        waits = self._waits.get(queue)
        while waits and waits[0][0] <= position:
            at, task = first = waits[0]
            if at > queue.position and not task.is_ready() and not self._will_end(task, depth):
                return False
            if waits and waits[0] is first:
                waits.popleft()
        return True

    def _will_end(self, task: Await | ValueWait, depth: int) -> bool:
        if isinstance(task, Await):
            sender, position = task.signal.sender, task.signal.position
        elif (write := self._writes.get(task.location)) and task.is_ended_by(write[2]):
            sender, position, _ = write
        else:
            return False
        return (
            sender is not None
            and depth < _DEEPEST_CHAIN  # also ends a cycle
            and self.could_run(sender, position, depth + 1)
        )
