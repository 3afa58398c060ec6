"""Copies, fills and other tasks on plain bytes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from aclnn_emu._base import rules, shim
from aclnn_emu._base.arrays import Bytes
from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.footprint import Pattern
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.blocks import Access, Block, prepare_to_fill
from aclnn_emu._runtime.memory import Memory
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.scheduler import Scheduler
from aclnn_emu._runtime.tasks import Work
from aclnn_emu._runtime.timeline import Moment, Timeline

_WORD = (1 << 64) - 1


class Span(NamedTuple):
    """One end of a transfer. `access` is None for pageable memory."""

    name: str
    location: int
    access: Access | None
    backing: Bytes | None  # keeps the bytes in place, whatever the program frees

    @property
    def is_device(self) -> bool:
        return self.access is not None and not self.access.block.is_host


def span(
    memory: Memory, origin: Origin, address: int, pattern: Pattern, mode: int, name: str
) -> Span:
    access = memory.access(origin, address, 0, pattern, mode, name)
    if access is None:
        return Span(name, address, None, None)
    return Span(name, access.block.location + access.start, access, access.block.backing)


class Transfer(Work):
    __slots__ = ("_spans", "_move")

    def __init__(self, origin: Origin, spans: Sequence[Span], move: Callable[[], None]) -> None:
        super().__init__(origin, [span.access for span in spans if span.access])
        self._spans = spans
        self._move = move

    def perform(self, queue: TaskQueue) -> None:
        self._move_guarded(Status.RT_SYS_DMA)

    def run_now(self, scheduler: Scheduler) -> None:
        """On the host's timeline, waiting for no stream."""
        if scheduler.computing and scheduler.is_in_use(self.accesses):
            scheduler.rest()
        for before in scheduler.observers.accessing:
            before(self, self.accesses)
        try:
            self._move_guarded(Status.RT_PARAM_INVALID)
        finally:
            scheduler.host.step()
            for after in scheduler.observers.accessed:
                after(scheduler.host, self, self.accesses)
        if scheduler.busy:
            scheduler.notice_change()  # a stream may wait on these bytes

    def _move_guarded(self, status: Status) -> None:
        prepare_to_fill(self.accesses)
        try:
            self._move()
        except shim.BadAddress:
            ends = [f"{end.name} ({end.location:#x})" for end in self._spans if not end.is_device]
            message = f"the host range at {' or '.join(ends)} is not all accessible"
            raise Failure(status, message, rules.OUT_OF_BOUNDS) from None


class Copy(Transfer):
    """Moves bytes as they are. `target` is None for pageable memory."""

    __slots__ = ("target",)

    def __init__(
        self, origin: Origin, source: Span, target: Span, move: Callable[[], None]
    ) -> None:
        super().__init__(origin, (source, target), move)
        self.target = target.access


class ValueWrite(Transfer):
    __slots__ = ("_word", "location", "value")

    def __init__(self, origin: Origin, word: Span, value: int) -> None:
        data = value.to_bytes(8, "little")
        super().__init__(origin, [word], lambda: shim.write(word.location, data))
        self._word, self.location, self.value = word, word.location, value

    def perform(self, queue: TaskQueue) -> None:
        super().perform(queue)
        word, value = self._word, self.value
        assert word.access
        _writers(word.access.block)[word.access.start] = (value, queue.moment())


def _writers(block: Block) -> dict[int, tuple[int, Moment]]:
    """The last value write to each word of the block."""
    writers: dict[int, tuple[int, Moment]] = block.notes.setdefault(ValueWrite, {})
    return writers


WAIT_CONDITIONS: dict[int, Callable[[int, int], bool]] = {
    0: lambda word, value: (word - value) & _WORD < 1 << 63,
    1: lambda word, value: word == value,
    2: lambda word, value: word & value != 0,
    3: lambda word, value: word | value != _WORD,
}


class ValueWait(Task):
    __slots__ = ("_word", "location", "_value", "_condition", "_timelines")

    def __init__(
        self,
        origin: Origin,
        word: Span,
        value: int,
        flag: int,
        timelines: Callable[[], Iterable[Timeline]],
    ) -> None:
        super().__init__(origin)
        self._timelines = timelines  # the host and every stream
        self._word, self.location = word, word.location
        self._value = value
        self._condition = WAIT_CONDITIONS[flag]

    def __str__(self) -> str:
        assert self._word.access
        return f"a value at byte {self._word.access.start} of {self._word.access.block}"

    def _read(self) -> int:
        return int.from_bytes(shim.read(self._word.location, 8), "little")

    def is_ready(self) -> bool:
        return self._condition(self._read(), self._value)

    def is_ended_by(self, write: ValueWrite) -> bool:
        return self._condition(write.value, self._value)

    def execute(self, queue: TaskQueue) -> None:
        access = self._word.access
        assert access
        value, moment = _writers(access.block).get(access.start, (None, None))
        if moment and value == self._read():
            queue.join(moment)
            return
        # Some copy, operator or host call set the word. Not knowing which, follow them all.
        for timeline in self._timelines():
            queue.join(timeline.moment())
