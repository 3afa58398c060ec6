"""Models: stored tasks that can be launched many times."""

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.streams import Command, Context, Stream
from aclnn_emu._runtime.tasks import Await, FailedTask, Fire, Signal, Work
from aclnn_emu._runtime.transfers import Transfer


class Lane(Stream):
    """Replays what one stream gave to a model. Lanes are unordered, as their streams were."""

    def __init__(self, model: "Model", stream: Stream, starts_with_model: bool) -> None:
        super().__init__(model.context)
        self.model = model
        self.recorded_on = str(stream)
        self.starts_with_model = starts_with_model
        self.is_sealed = False  # its stream can add no more

    def __str__(self) -> str:
        return f"{self.model} ({self.recorded_on})"


class Model(Handled):
    """The tasks that a capture or a build stored, with one lane for each stream that gave some.

    It can be launched once it is complete. Each launch queues the steps again, in their order.
    """

    kind = "model"
    c_type = "aclmdlRI"

    def __init__(self, context: Context, is_captured: bool) -> None:
        self.context = context
        self.is_captured = is_captured
        self.is_complete = False
        self.name = ""
        self.lanes: dict[Stream, Lane] = {}
        self.steps: list[tuple[Lane, Task | Command]] = []  # in the order of submission
        self.groups: list[TaskGroup] = []
        self.group_error: Status | None = None  # of a task that broke a group, and so its capture
        self.last_replay: Signal | None = None
        self._started: list[Lane] = []
        self._keeps_streams = is_captured and not context.core.product.chip.has_software_queues

    def attach(self, stream: Stream, starts_with_model: bool = True) -> None:
        if self._keeps_streams:
            self.context.device.take("streams")
        self.lanes[stream] = Lane(self, stream, starts_with_model)

    def add(self, stream: Stream, step: Task | Command) -> None:
        lane = self.lanes[stream]
        if lane.is_sealed:
            message = f"{stream} is bound to {self}, which takes no task after aclmdlRIBuildEnd"
            raise Failure(Status.RT_PARAM_INVALID, message, history=self.history())
        self.steps.append((lane, step))

    def detach(self, stream: Stream) -> None:
        stream.recorder = Unbound()

    def launch(self, origin: Origin, stream: Stream) -> None:
        with stream.core.lock:  # a second hold, so that no long task lets another launch in
            self._started = []
            for lane in self.lanes.values():
                lane.launched_on = stream
            heads = [lane for lane in self.lanes.values() if lane.starts_with_model]
            self.start(origin, heads, after=stream)
            for lane in self._started:
                _order(origin, lane, stream, f"the end of {lane}")
            self.last_replay = Signal()
            stream.enqueue(Fire(origin, self.last_replay, stream))

    def start(self, origin: Origin, lanes: list[Lane], after: Stream) -> None:
        """Each lane starts at most once in a replay."""
        starting = {lane: None for lane in lanes if lane not in self._started}
        self._started += starting
        for lane in starting:
            _order(origin, after, lane, f"the start of {self}")
        for lane, step in self.steps:
            if lane in starting:
                if isinstance(step, Task):
                    lane.enqueue(step)
                else:
                    step(lane)

    def destroy(self, origin: Origin) -> None:
        handles = self.context.core.handles
        for stream, lane in self.lanes.items():
            if stream.recorder is self:
                self.detach(stream)
            lane.retire(origin)
            self.context.device.in_use["streams"] -= self._keeps_streams
        for item in (*self.groups, self):
            handles.remove(item, origin)
        self.steps.clear()


def _order(origin: Origin, first: Stream, then: Stream, what: str) -> None:
    signal = Signal()
    first.enqueue(Fire(origin, signal, first))
    then.enqueue(Await(origin, signal, what))


class TaskGroup(Handled):
    """Captured work that a later update may replace, even under a replay that is queued."""

    kind = "task group"
    c_type = "aclrtTaskGrp"

    def __init__(self) -> None:
        self.tasks: list[Task] = []

    @property
    def must_be_destroyed(self) -> bool:
        return False


class RunGroup(Task):
    __slots__ = ("_group",)

    def __init__(self, origin: Origin, group: TaskGroup) -> None:
        super().__init__(origin)
        self._group = group

    @property
    def accesses(self) -> list[Access]:  # type: ignore[override]
        return [access for task in self._group.tasks for access in task.accesses]

    def execute(self, queue: TaskQueue) -> None:
        for task in self._group.tasks:
            task.execute(queue)


class GroupRecorder:
    """Collects a stream's work for a group: the first time, or for an update."""

    def __init__(self, stream: Stream, target: Model | TaskGroup) -> None:
        self._target = target
        self.updates = target if isinstance(target, TaskGroup) else None
        self.tasks: list[Task] = []
        self.outer = stream.recorder
        stream.recorder = self

    def add(self, stream: Stream, step: Task | Command) -> None:
        if not isinstance(step, Work | FailedTask) or isinstance(step, Transfer):
            if isinstance(self._target, Model):
                self._target.group_error = Status.RT_TASK_TYPE_NOT_SUPPORT
            message = f"{stream} is inside a task group, which takes only operators and kernels"
            raise Failure(Status.RT_TASK_TYPE_NOT_SUPPORT, message)
        if self.updates and len(self.tasks) == len(self.updates.tasks):
            message = f"the update has more tasks than the {len(self.tasks)} of {self.updates}"
            raise Failure(Status.RT_INTERNAL_ERROR, message)
        self.tasks.append(step)

    def detach(self, stream: Stream) -> None:
        stream.recorder = self.outer
        if self.outer:
            self.outer.detach(stream)


class UpdateGroup(Task):
    __slots__ = ("_group", "_tasks")

    def __init__(self, origin: Origin, group: TaskGroup, tasks: list[Task]) -> None:
        super().__init__(origin)
        self._group = group
        self._tasks = tasks

    def execute(self, queue: TaskQueue) -> None:
        self._group.tasks = self._tasks


class Unbound:
    """Holds the tasks of a persistent stream until a model adopts them."""

    def __init__(self) -> None:
        self.steps: list[Task | Command] = []

    def add(self, stream: Stream, step: Task | Command) -> None:
        self.steps.append(step)

    def detach(self, stream: Stream) -> None:
        stream.recorder = None
