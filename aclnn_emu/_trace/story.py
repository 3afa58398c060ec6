"""What a run did, described once, for whoever tells it: the narration or the trace."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from aclnn_emu._base.findings import Finding
from aclnn_emu._checks.records import Frame


class Point(NamedTuple):
    """A time in seconds, on a host thread or a stream."""

    track: str
    time: float


class Site(NamedTuple):
    """A stack of the program, innermost first. Only frames with a file and a line count."""

    number: int
    frames: list[Frame]


class Use(NamedTuple):
    name: str  # of the argument
    block: str
    mode: str  # reads, writes, updates or scratch


class Values(NamedTuple):
    name: str
    layout: str
    mode: str
    before: str
    after: str
    start: int  # the position of the first value shown
    summary: str  # of an output with more values than are shown


@dataclass
class CallStory:
    number: int
    name: str
    thread: str
    site: Site
    arguments: dict[str, str]
    executor: str = ""  # that a second phase runs
    prepared: tuple[int, Point] | None = None  # the first phase that made it
    # Known once it returns.
    status: int = 0
    result: str = ""
    outputs: dict[str, str] = field(default_factory=dict)
    values: list[Values] = field(default_factory=list)  # of a synchronous copy or fill
    written: set[str] = field(default_factory=set)  # its device blocks
    device_bytes: int = 0


@dataclass
class TaskStory:
    number: int
    name: str
    stream: str
    call: int  # that asked for it, perhaps under capture long ago
    queued: Point
    executor: str
    uses: list[Use]
    awaits: str
    # Known once it has run.
    released_by: Point | None = None
    values: list[Values] = field(default_factory=list)
    written: set[str] = field(default_factory=set)  # device blocks
    failure: str = ""

    def __str__(self) -> str:
        return f"task {self.number} ({self.name})"


class NodeStory(NamedTuple):
    """A node of a graph that has run."""

    name: str
    type: str
    values: list[Values]


class Change(NamedTuple):
    """`subject`, a thing of this `kind`, is now in this `state`."""

    kind: str
    subject: str
    state: str
    text: str
    note: str = ""
    size: int = 0
    task: TaskStory | None = None
    device: str = ""  # of a new stream or block


class TracedParty(NamedTuple):
    """A party of a finding. `call` is 0 for host code."""

    role: str
    name: str
    note: str
    call: int
    site: Site


class Listener(Protocol):
    """`during` is the call that this thread is in, if any."""

    def call_began(self, call: CallStory) -> None: ...
    def call_ended(self, call: CallStory) -> None: ...
    def changed(self, during: CallStory | None, change: Change) -> None: ...
    def joined(self, communicator: str, rank: int, size: int) -> None: ...
    def task_began(self, during: CallStory | None, task: TaskStory) -> None: ...
    def task_ended(self, during: CallStory | None, task: TaskStory) -> None: ...
    def node_ran(self, during: CallStory | None, node: NodeStory) -> None: ...
    def ended(self) -> None: ...
    def found(
        self, during: CallStory | None, finding: Finding, parties: list[TracedParty]
    ) -> None: ...
