"""The interface of checkers and of the trace."""

from collections.abc import Sequence
from typing import NamedTuple

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure, Finding, Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._runtime.blocks import Access, Block
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.streams import Command, Stream
from aclnn_emu._runtime.timeline import Moment, Timeline


class TensorView(NamedTuple):
    """The values that some work reads or writes under one name."""

    name: str
    layout: str
    mode: int
    array: Array
    dtype: DType


class Observer:
    """Watches a machine. A subclass overrides the hooks that it needs, and pays for those alone.

    An observer only watches: it raises nothing and changes no result, so a correct program runs
    the same with it and without it. Hooks run under the machine's lock, in the order in which the
    observers were attached. What an observer keeps about a block goes in `block.notes[self]`.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def attach(self) -> None:
        for hook in vars(Observer):
            if hook.startswith("on_") and getattr(type(self), hook) is not getattr(Observer, hook):
                listeners = getattr(self.machine.observers, hook.removeprefix("on_"))
                listeners.append(getattr(self, hook))

    def on_needing_init(self, call: Call) -> None:
        """A function that belongs between aclInit and aclFinalize is about to begin."""

    def on_called(self, call: Call) -> None:
        """A C function begins."""

    def on_returned(self, call: Call, status: int) -> None:
        """It ends. The status is 0 after a success, also for a function that returns a value."""

    def on_made(self, item: Handled) -> None:
        """An object has got its handle."""

    def on_destroyed(self, item: Handled) -> None:
        """Its handle has become invalid."""

    def on_allocated(self, block: Block) -> None:
        """A block of device, pinned or registered memory exists."""

    def on_mapped(self, block: Block, start: int, end: int, may_hold_data: bool) -> None:
        """Bytes of a reserved range have got physical memory, perhaps from an earlier mapping."""

    def on_freeing(self, origin: Origin, block: Block, start: int, end: int) -> None:
        """Bytes are about to be freed or unmapped."""

    def on_outdated(self, block: Block, start: int, end: int) -> None:
        """Work on a pool's chunk has reached bytes that hold what an earlier chunk left."""

    def on_overrun(self, origin: Origin, block: Block) -> None:
        """A call's range leaves the block but stays in its padding. That has been reported."""

    def on_overlapping(self, origin: Origin, other: Access, written: Access) -> None:
        """A launch writes an operand within the extent of another, and not in place."""

    def on_recorded(self, stream: Stream, step: Task | Command) -> None:
        """A capture or a model has taken what the stream would have queued."""

    def on_submitted(self, queue: TaskQueue, task: Task) -> None:
        """A stream gets a task."""

    def on_queued(self, queue: TaskQueue, task: Task) -> None:
        """That task cannot run at once, and is now the last of the queue."""

    def on_running(self, queue: TaskQueue, task: Task) -> None:
        """The stream's oldest task starts."""

    def on_ran(self, queue: TaskQueue, task: Task) -> None:
        """It has ended well."""

    def on_failed(self, queue: TaskQueue, task: Task, failure: Failure) -> None:
        """It has ended with a device fault."""

    def on_dropped(self, queue: TaskQueue, task: Task) -> None:
        """The stream's oldest task will never run."""

    def on_accessing(self, task: Task, accesses: Sequence[Access]) -> None:
        """The emulator is about to touch some of these bytes."""

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        """It has touched these, for a stream or, in a synchronous copy, for the host."""

    def on_learning(self, origin: Origin, moment: Moment) -> None:
        """The host is about to learn that everything before the moment is done."""

    def on_evaluated(self, name: str, node_type: str, tensors: Sequence[TensorView]) -> None:
        """A node of a graph has run."""

    def on_joined(self, key: str, rank: int, size: int) -> None:
        """The process has become a rank of a communicator that other processes are in too."""

    def on_found(self, finding: Finding) -> None:
        """A finding is about to be shown, unless the user's settings drop it."""

    def on_forking(self) -> None:
        """The process is about to fork."""

    def on_forked(self) -> None:
        """It has forked. This is the parent, or a child of a machine that was not yet in use."""

    def on_ending(self) -> None:
        """The run is over, and every task that could run has run."""

    def on_closing(self) -> None:
        """A fresh machine replaces this one."""
