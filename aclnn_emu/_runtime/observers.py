"""The events that the runtime announces. Observers only watch; they change no result."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from aclnn_emu._base.findings import Failure, Finding, Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._runtime.blocks import Access, Block
from aclnn_emu._runtime.timeline import Moment, Timeline

if TYPE_CHECKING:
    from aclnn_emu._runtime.calls import Call
    from aclnn_emu._runtime.streams import Stream
    from aclnn_emu._runtime.tasks import Task


class Observers:
    """One list of subscribers for each event."""

    def __init__(self) -> None:
        self.called: list[Callable[[Call], None]] = []
        # With the status, or 0 for a function that has none.
        self.returned: list[Callable[[Call, int], None]] = []
        self.allocated: list[Callable[[Block], None]] = []
        # A byte range gets physical memory, which may hold data from an earlier mapping.
        self.mapped: list[Callable[[Block, int, int, bool], None]] = []
        # A byte range is about to be freed or unmapped.
        self.freeing: list[Callable[[Origin, Block, int, int], None]] = []
        # A launch writes the second operand within the extent of the first, and not in place.
        self.overlapping: list[Callable[[Origin, Access, Access], None]] = []
        # A task has to wait in a queue.
        self.queued: list[Callable[[Stream, Task], None]] = []
        # The emulator is about to touch bytes, and has touched them for a stream or the host.
        self.accessing: list[Callable[[Origin, Sequence[Access]], None]] = []
        self.accessed: list[Callable[[Timeline, Origin, Sequence[Access]], None]] = []
        # The host is about to learn that everything before a moment is done.
        self.learning: list[Callable[[Origin, Moment], None]] = []
        self.found: list[Callable[[Finding], None]] = []
        # A capture or a model takes what the stream would have queued.
        self.recorded: list[Callable[[Stream], None]] = []

        # These lie on the way of every call, so they are silent until announcing.py is installed.
        self.made: list[Callable[[Handled], None]] = []
        self.destroyed: list[Callable[[Handled], None]] = []
        self.submitted: list[Callable[[Stream, Task], None]] = []
        # A stream's oldest task starts and ends, perhaps with a fault, or will never run.
        self.running: list[Callable[[Stream, Task], None]] = []
        self.ran: list[Callable[[Stream, Task, Failure | None], None]] = []
        self.dropped: list[Callable[[Stream], None]] = []
