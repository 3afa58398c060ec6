"""Capturing, building, updating and replaying models."""

import os
import time

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import deadline_after, get, put, read_text, require, require_value
from aclnn_emu._capi.functions.streams import StreamFlag, require_capturable
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.capture import Capture, CaptureMode, capture_of, require_not_capturing
from aclnn_emu._runtime.models import (
    GroupRecorder,
    Model,
    RunGroup,
    TaskGroup,
    Unbound,
    UpdateGroup,
)
from aclnn_emu._runtime.queues import Task
from aclnn_emu._runtime.streams import DefaultStream, Stream

_HEAD, _NOT_HEAD = 0, 0x7FFFFFFF
_DESTROY_PATIENCE_SECONDS = 10
_NEVER_REPLAYS = int(StreamFlag.CPU_SCHEDULE | StreamFlag.DEVICE_USE_ONLY)


class _EndTask(Task):
    """A replay ends when all its started lanes do, so this marker has nothing to do."""


def _require_capture(call: Call, is_question: bool = False) -> None:
    """The vendor asks this first in every function of captures (api_c_standard_soc.cc)."""
    if not (chip := call.machine.product.chip).has_capture:
        message, rule = f"{chip.family} cannot capture streams", rules.CALL_FAILED
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message, None if is_question else rule)


def _capturable(call: Call, handle: int) -> Stream:
    require(stream=handle)
    _require_capture(call)
    return call.stream(handle)


def _explicit(call: Call, handle: int) -> Stream:
    require(stream=handle)
    return call.stream(handle)


def _model(call: Call, handle: int) -> Model:
    return call.machine.handles.get(handle, Model, "modelRI")


def _current_model(call: Call, handle: int) -> Model:
    model, current = _model(call, handle), call.context()
    if model.context is not current:
        message = f"{model} belongs to {model.context}, but {current} is current"
        raise Failure(Status.RT_MODEL_CONTEXT, message, history=model.history())
    return model


def _own_model(call: Call, handle: int) -> Model:
    model = _current_model(call, handle)
    if model.is_captured and not model.is_complete:
        message = f"{model} is still being captured"
        raise Failure(Status.RT_MODEL_CAPTURED, message, history=model.history())
    return model


def _capture(stream: Stream) -> Capture:
    capture = capture_of(stream)
    if capture is None:
        raise Failure(Status.RT_STREAM_NOT_CAPTURED, f"{stream} is not being captured")
    return capture


def _require_ordinary(stream: Stream, status: Status = Status.RT_STREAM_MODEL) -> None:
    require_not_capturing(stream)
    if stream.recorder:
        raise Failure(status, f"{stream} holds its tasks for a model")


def _require_unbound(stream: Stream) -> None:
    if isinstance(stream.recorder, Model):
        raise Failure(Status.RT_STREAM_MODEL, f"{stream} is bound to {stream.recorder}")


def _require_fit_to_capture(stream: Stream) -> None:
    require_capturable(stream)
    _require_unbound(stream)
    if isinstance(stream, DefaultStream):
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, "the default stream cannot be captured")


@api(RUNTIME)
def aclmdlRICaptureBegin(call: Call, handle: int, mode: int) -> None:
    require(stream=handle)
    _require_capture(call)
    require_value("mode", mode, range(3), Status.RT_PARAM_INVALID)
    stream = call.stream(handle)
    _require_fit_to_capture(stream)
    if not isinstance(stream.recorder, Unbound):
        _require_ordinary(stream)
    Capture(call, stream, CaptureMode(mode))


@api(RUNTIME)
def aclmdlRICaptureEnd(call: Call, handle: int, result: int) -> None:
    stream = _capturable(call, handle)
    _require_fit_to_capture(stream)
    capture = _capture(stream)
    require(Status.RT_PARAM_INVALID, modelRI=result)
    put(call, "modelRI", result, "Q", 0)
    if capture.stream is not stream:
        message = f"{capture.stream} began the capture, and must end it"
        raise capture.failure(Status.RT_STREAM_CAPTURE_UNMATCHED, message)
    put(call, "modelRI", result, "Q", capture.end(call).handle)


@api(RUNTIME)
def aclmdlRICaptureGetInfo(call: Call, handle: int, status: int, model: int) -> None:
    require(stream=handle, status=status or model)
    _require_capture(call, is_question=True)
    capture = capture_of(call.any_stream(handle))
    if status:
        put(call, "status", status, "i", 1 + capture.is_invalidated if capture else 0)
    if model:
        put(call, "modelRI", model, "Q", capture.model.handle if capture else 0)


@api(RUNTIME)
def aclmdlRICaptureThreadExchangeMode(call: Call, pointer: int) -> None:
    (mode,) = get(call, "mode", pointer, "i")
    _require_capture(call, is_question=True)
    require_value("mode", mode, range(3), Status.RT_PARAM_INVALID)
    call.context()
    put(call, "mode", pointer, "i", call.thread.capture_mode)
    call.thread.capture_mode = mode


def _runnable(call: Call, handle: int) -> Model:
    model = _own_model(call, handle)
    if not model.is_complete:
        raise Failure(Status.RT_MODEL_EXECUTE, f"{model} needs aclmdlRIBuildEnd first")
    return model


@api(RUNTIME, typical_failure=Status.RT_MODEL_EXECUTE)
def aclmdlRIExecuteAsync(call: Call, handle: int, stream_handle: int) -> None:
    _current_model(call, handle)
    stream, chip = call.stream(stream_handle), call.machine.product.chip
    _require_ordinary(stream, Status.RT_PARAM_INVALID)
    if chip.guards_models and (unfit := stream.flags & _NEVER_REPLAYS):  # api_error.cc
        message = f"{stream} has the flag ACL_STREAM_{StreamFlag(unfit).name}, so runs no model"
        raise Failure(Status.RT_PARAM_INVALID, message, history=stream.history())
    _runnable(call, handle).launch(call, stream)


@api(RUNTIME, typical_failure=Status.RT_MODEL_EXECUTE)
def aclmdlRIExecute(call: Call, handle: int, timeout: int) -> None:
    """The later products run it on the default stream, after what that holds (model.cc)."""
    model, deadline = _model(call, handle), deadline_after(timeout)
    if model.is_captured:
        message = f"{model} was captured; run it with aclmdlRIExecuteAsync"
        raise Failure(Status.RT_PARAM_INVALID, message)
    _runnable(call, handle)
    is_private = not call.machine.product.chip.needs_end_task
    stream = Stream(model.context).open(call) if is_private else call.stream(0)
    try:
        model.launch(call, stream)
        stream.synchronize(call, deadline)
    finally:
        if is_private:
            stream.close(call)


@api(RUNTIME, releases=True)
def aclmdlRIDestroy(call: Call, handle: int) -> None:
    machine, model = call.machine, _model(call, handle)
    if closing := model.context.destroyed_by:
        machine.released_late(call, str(model), closing.origin)
    elif replay := _own_model(call, handle).last_replay:
        deadline = time.monotonic() + _DESTROY_PATIENCE_SECONDS
        machine.scheduler.wait(call, replay, deadline, Status.RT_MODEL_RUNNING)
    _model(call, handle).destroy(call)


def _open_group(stream: Stream, is_update: bool) -> GroupRecorder:
    recorder = stream.recorder
    if not isinstance(recorder, GroupRecorder) or (recorder.updates is not None) != is_update:
        raise Failure(Status.STREAM_TASK_GROUP_STATUS, f"{stream} has no such task group open")
    stream.recorder = recorder.outer
    return recorder


def _require_no_group(stream: Stream) -> None:
    if isinstance(stream.recorder, GroupRecorder):
        raise Failure(Status.STREAM_TASK_GROUP_STATUS, f"{stream} has a task group open already")


@api(RUNTIME)
def aclmdlRICaptureTaskGrpBegin(call: Call, handle: int) -> None:
    stream = _capturable(call, handle)
    capture = _capture(stream)
    _require_no_group(stream)
    GroupRecorder(stream, capture.model)


@api(RUNTIME)
def aclmdlRICaptureTaskGrpEnd(call: Call, handle: int, result: int) -> None:
    require(handle=result)
    stream = _capturable(call, handle)
    capture, group = _capture(stream), TaskGroup()
    put(call, "handle", result, "Q", 0)
    group.tasks = _open_group(stream, is_update=False).tasks
    if capture.is_invalidated:
        status = capture.model.group_error or Status.RT_STREAM_CAPTURE_INVALIDATED
        raise capture.failure(status, "the capture has failed")
    capture.model.groups.append(call.machine.handles.add(group, call))
    stream.enqueue(RunGroup(call, group))
    put(call, "handle", result, "Q", group.handle)


@api(RUNTIME)
def aclmdlRICaptureTaskUpdateBegin(call: Call, handle: int, group_handle: int) -> None:
    require(handle=group_handle)
    stream = _capturable(call, handle)
    group = call.machine.handles.get(group_handle, TaskGroup, "handle")
    require_not_capturing(stream)
    _require_no_group(stream)
    _require_ordinary(stream)
    for other in stream.context.streams:
        if isinstance(other.recorder, GroupRecorder) and other.recorder.updates is group:
            raise Failure(Status.STREAM_TASK_GROUP_STATUS, f"{other} is updating {group}")
    GroupRecorder(stream, group)


@api(RUNTIME)
def aclmdlRICaptureTaskUpdateEnd(call: Call, handle: int) -> None:
    stream = _capturable(call, handle)
    require_not_capturing(stream)
    _require_unbound(stream)
    recorder = _open_group(stream, is_update=True)
    assert recorder.updates
    if len(recorder.tasks) < len(recorder.updates.tasks):
        wanted = len(recorder.updates.tasks)
        message = f"the update has {len(recorder.tasks)} tasks, but the group has {wanted}"
        raise Failure(Status.RT_INTERNAL_ERROR, message)
    stream.enqueue(UpdateGroup(call, recorder.updates, recorder.tasks))


@api(RUNTIME)
def aclmdlRIBuildBegin(call: Call, result: int, flag: int) -> None:
    require(modelRI=result)
    require_value("flag", flag, [0], Status.RT_PARAM_INVALID)
    model = call.machine.handles.add(Model(call.context(), is_captured=False), call)
    put(call, "modelRI", result, "Q", model.handle)


def _require_built(call: Call, handle: int) -> None:
    if (model := _model(call, handle)).is_captured:
        message = f"{model} was captured; this is for a model of aclmdlRIBuildBegin"
        raise Failure(Status.RT_PARAM_INVALID, message)


def _built(call: Call, handle: int) -> Model:
    _require_built(call, handle)
    return _current_model(call, handle)


def _stream_of_build(call: Call, handle: int) -> Stream:
    """Null means the default stream only since the A2 (runtime.cc)."""
    if not call.machine.product.chip.has_software_queues:
        require(Status.RT_PARAM_INVALID, stream=handle)
    stream = call.any_stream(handle)
    require_not_capturing(stream)
    return stream


@api(RUNTIME)
def aclmdlRIBindStream(call: Call, handle: int, stream_handle: int, flag: int) -> None:
    model = _built(call, handle)
    require(Status.RT_PARAM_INVALID, stream=stream_handle)
    stream = call.stream(stream_handle)
    require_value("flag", flag, (_HEAD, _NOT_HEAD), Status.RT_PARAM_INVALID)
    held = stream.recorder
    if not stream.flags & StreamFlag.PERSISTENT:
        raise Failure(Status.RT_PARAM_INVALID, f"{stream} must be ACL_STREAM_PERSISTENT")
    require_not_capturing(stream)
    if not isinstance(held, Unbound) or stream in model.lanes:
        raise Failure(Status.RT_STREAM_MODEL, f"{stream} is bound already")
    if stream.stops_on_failure or stream.flags & StreamFlag.FAST_LAUNCH:
        message = f"{stream} stops on failure or is ACL_STREAM_FAST_LAUNCH, so cannot be bound"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    model.attach(stream, flag == _HEAD)
    stream.recorder = model
    for step in held.steps:
        model.add(stream, step)


def _bound(model: Model, stream: Stream) -> Stream:
    if stream.recorder is not model:
        raise Failure(Status.RT_STREAM_MODEL, f"{stream} is not bound to {model}")
    return stream


@api(RUNTIME, releases=True)
def aclmdlRIUnbindStream(call: Call, handle: int, stream: int) -> None:
    model = _built(call, handle)
    model.detach(_bound(model, _stream_of_build(call, stream)))


@api(RUNTIME)
def aclmdlRIEndTask(call: Call, handle: int, stream_handle: int) -> None:
    _require_built(call, handle)
    stream = _stream_of_build(call, stream_handle)
    call.require_own(stream)
    model = _current_model(call, handle)
    if stream.recorder is model:
        stream.enqueue(_EndTask(call))
    elif call.machine.product.chip.needs_end_task:  # runtime context.cc
        raise Failure(Status.RT_INTERNAL_ERROR, f"{stream} is not bound to {model}")


@api(RUNTIME)
def aclmdlRIBuildEnd(call: Call, handle: int, reserve: int) -> None:
    require_value("reserve", reserve, [0])
    model = _built(call, handle)
    if not model.lanes:
        raise Failure(Status.RT_STREAM_MODEL, f"{model} needs aclmdlRIBindStream first")
    has_end = any(isinstance(step, _EndTask) for _, step in model.steps)
    chip = call.machine.product.chip
    if chip.needs_end_task and not has_end:  # runtime model.cc
        raise Failure(Status.RT_MODEL_EXECUTE, f"{model} needs aclmdlRIEndTask first")
    model.is_complete = True
    for lane in model.lanes.values():
        lane.is_sealed = chip.guards_models  # task_david.cc


@api(RUNTIME)
def aclrtActiveStream(call: Call, target: int, handle: int) -> None:
    stream = _explicit(call, handle)
    model = stream.recorder
    if not isinstance(model, Model):
        raise Failure(Status.RT_STREAM_MODEL, f"{stream} is not bound to a model")
    lane = model.lanes[_bound(model, _explicit(call, target))]
    stream.issue(lambda after: model.start(call, [lane], after))


@api(RUNTIME)
def aclmdlRIGetId(call: Call, handle: int, result: int) -> None:
    put(call, "modelRIId", result, "I", _model(call, handle).number)


@api(RUNTIME)
def aclmdlRISetName(call: Call, handle: int, name: int) -> None:
    _current_model(call, handle).name = read_text(call, "name", name)


@api(RUNTIME)
def aclmdlRIGetName(call: Call, handle: int, room: int, result: int) -> None:
    require(name=result)
    name = os.fsencode(_current_model(call, handle).name)
    if len(name) >= room:
        status = Status.RT_INTERNAL_ERROR if room else Status.RT_PARAM_INVALID  # runtime model.cc
        raise Failure(status, f"maxLen is {room}; the name needs {len(name) + 1}")
    put(call, "name", result, f"{len(name) + 1}s", name)


@api(RUNTIME)
def aclmdlRIDebugJsonPrint(call: Call, handle: int, path_pointer: int, flags: int) -> None:
    """Writes the model's steps in the Trace Event format, with a unit of time for each."""
    import json

    require(modelRI=handle, path=path_pointer)
    _require_capture(call)
    model, path = _current_model(call, handle), read_text(call, "path", path_pointer)
    events = [
        {
            "name": step.origin.api if isinstance(step, Task) else "synchronisation",
            "ph": "X",
            "pid": str(model),
            "tid": lane.recorded_on,
            "ts": position,
            "dur": 1,
        }
        for position, (lane, step) in enumerate(model.steps)
    ]
    try:
        with open(path, "w") as file:
            json.dump(events, file, indent=1)
    except OSError as error:
        raise Failure(Status.RT_PARAM_INVALID, f"cannot write {path!r}: {error.strerror}") from None
