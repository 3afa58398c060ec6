"""Graph capture: turns what streams are given into a model, and forbids what it cannot store."""

import enum
from typing import NamedTuple

from aclnn_emu._base.findings import Failure, Origin, Party
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.models import GroupRecorder, Model, RunGroup
from aclnn_emu._runtime.queues import Task
from aclnn_emu._runtime.streams import Command, DefaultStream, Recorder, Stream
from aclnn_emu._runtime.tasks import Await, Fire, Signal

Progress = dict[Stream, int]  # how many steps of each stream come before a point


class CaptureMode(enum.IntEnum):
    GLOBAL = 0
    THREAD_LOCAL = 1
    RELAXED = 2


class CapturedRecord(NamedTuple):
    capture: "Capture"
    progress: Progress
    signal: list[Signal]  # holds that of the replay being issued


class Capture:
    """One capture, from its beginning on one stream to its end there.

    While it is open, its streams record into `model` and run nothing. Once it is invalidated it
    still takes tasks, but no more streams, and its end fails.
    """

    def __init__(self, call: Call, stream: Stream, mode: CaptureMode) -> None:
        self.began = call
        self.stream = stream
        self.mode = mode
        self.is_open = True
        self._has_conflict = False
        self.model = Model(stream.context, is_captured=True)
        self._progress: dict[Stream, Progress] = {}
        self._outer: dict[Stream, Recorder | None] = {}  # what took each stream's tasks before
        self._attach(stream)
        call.machine.handles.add(self.model, call)
        stream.context.captures.append(self)

    @property
    def is_invalidated(self) -> bool:
        return self._has_conflict or self.model.group_error is not None

    def failure(self, status: Status, message: str) -> Failure:
        fix = "move this call out of the capture, or end the capture first"
        return Failure(status, message, history=[Party("capturing", self.began)], fix=fix)

    def add(self, stream: Stream, step: Task | Command) -> None:
        for other in self._progress:
            if isinstance(other.recorder, GroupRecorder) and not isinstance(step, RunGroup):
                self.model.group_error = Status.STREAM_TASK_GROUP_INTR
                message = f"{stream} can take no task while {other} has a task group open"
                raise Failure(Status.STREAM_TASK_GROUP_INTR, message)
        self.model.add(stream, step)
        self._progress[stream][stream] += 1

    def detach(self, stream: Stream) -> None:
        """One of its streams goes with its context."""
        self._close()

    def record(self, origin: Origin, stream: Stream) -> CapturedRecord:
        signal = [Signal()]

        def fire(lane: Stream) -> None:
            signal[0] = Signal()
            lane.enqueue(Fire(origin, signal[0], lane))

        stream.issue(fire)
        return CapturedRecord(self, dict(self._progress[stream]), signal)

    def wait(self, origin: Origin, stream: Stream, record: CapturedRecord, event: object) -> None:
        """A stream outside the capture joins it by this wait."""
        if stream not in self._progress:
            if isinstance(stream, DefaultStream):
                message = f"the default stream cannot wait for {event}, which is captured"
                raise self.failure(Status.RT_STREAM_CAPTURE_IMPLICIT, message)
            if stream.recorder:
                for capture in filter(None, (self, capture_of(stream))):
                    capture._has_conflict = True
                message = f"{event} belongs to another capture than {stream}"
                raise self.failure(Status.STREAM_CAPTURE_CONFLICT, message)
            if self.is_invalidated:
                message = f"{stream} cannot join a capture that an earlier error has invalidated"
                raise self.failure(Status.RT_INTERNAL_ERROR, message)
            self._attach(stream)
        stream.issue(lambda lane: lane.enqueue(Await(origin, record.signal[0], event)))
        progress = self._progress[stream]
        for other, count in record.progress.items():
            progress[other] = max(count, progress.get(other, 0))

    def end(self, call: Call) -> Model:
        problem = self._problem(call)
        self._close()
        if problem:
            self.model.destroy(call)
            raise problem
        return self.model

    def _problem(self, call: Call) -> Failure | None:
        history = [Party("capturing", self.began)]
        if call.thread is not self.began.thread and self.mode is not CaptureMode.RELAXED:
            message = f"{self.began.thread} began the capture in mode {self.mode.name}"
            return Failure(Status.RT_STREAM_CAPTURE_WRONG_THREAD, message, history=history)
        if self.is_invalidated:
            message = "an earlier error has invalidated the capture"
            return Failure(Status.RT_STREAM_CAPTURE_INVALIDATED, message, history=history)
        for stream, progress in self._progress.items():
            if isinstance(stream.recorder, GroupRecorder):
                message = f"{stream} has a task group open"
                return Failure(Status.STREAM_TASK_GROUP_STATUS, message, history=history)
            if self._progress[self.stream].get(stream, 0) < progress[stream]:
                message = (
                    f"{stream} joined the capture, but {self.stream} does not wait for its end"
                )
                return Failure(Status.RT_STREAM_UNJOINED, message, history=history)
        return None

    def _attach(self, stream: Stream) -> None:
        self.model.attach(stream)
        self._outer[stream], stream.recorder = stream.recorder, self
        self._progress[stream] = {stream: 0}

    def _close(self) -> None:
        self.is_open = False
        self.model.is_complete = True
        self.stream.context.captures.remove(self)
        for stream, outer in self._outer.items():
            stream.recorder = outer


def capture_of(stream: Stream) -> Capture | None:
    recorder = stream.recorder
    if isinstance(recorder, GroupRecorder):
        recorder = recorder.outer
    return recorder if isinstance(recorder, Capture) else None


def require_not_capturing(stream: Stream) -> None:
    if stream.recorder and (capture := capture_of(stream)):
        raise capture.failure(Status.RT_STREAM_CAPTURED, f"{stream} is being captured")


def require_synchronous_allowed(call: Call, status: Status) -> None:
    """The calling thread's own mode decides which captures forbid it to touch memory at once."""
    mode = call.thread.capture_mode
    for capture in call.context().captures:
        assert isinstance(capture, Capture)
        is_own = capture.began.thread is call.thread and capture.mode is not CaptureMode.RELAXED
        is_global = mode == CaptureMode.GLOBAL and capture.mode is CaptureMode.GLOBAL
        if mode != CaptureMode.RELAXED and (is_own or is_global):
            message = f"the capture of {capture.stream} in mode {capture.mode.name} forbids this"
            raise capture.failure(status, message)
