"""Events and notifies."""

from functools import partial

from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import deadline_after, put, require, require_value
from aclnn_emu._capi.functions.streams import require_capturable
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.capture import Capture, capture_of
from aclnn_emu._runtime.events import LONE_FLAGS, Event, EventFlag, ExEvent, LatchedEvent, Notify
from aclnn_emu._runtime.models import Model
from aclnn_emu._runtime.streams import Stream
from aclnn_emu._runtime.tasks import Signal

_EXTERNAL = 1  # ACL_EVENT_RECORD_EXTERNAL and ACL_EVENT_WAIT_EXTERNAL
_USUAL_TIMEOUT = 2**32 - 1  # that of aclrtSetOpWaitTimeout; 0 waits for ever


def _create(call: Call, result: int, kind: type[Event], flags: int, foreign: int = 0) -> None:
    require(event=result)
    if not 0 < flags < 0x80 or (flags & LONE_FLAGS and flags.bit_count() > 1) or flags & foreign:
        message = f"flag is {flags:#x}, which is no combination that this function takes"
        raise Failure(Status.RT_PARAM_INVALID, message)
    if flags & EventFlag.IPC:
        raise unsupported("events shared between processes")
    event = kind(call.context().device, EventFlag(flags))
    put(call, "event", result, "Q", call.machine.handles.add(event, call).handle)


@api(RUNTIME, typical_failure=Status.RT_NO_EVENT_RESOURCE)
def aclrtCreateEvent(call: Call, result: int) -> None:
    _create(call, result, Event, EventFlag.SYNC | EventFlag.TIME_LINE)


@api(RUNTIME, typical_failure=Status.RT_NO_EVENT_RESOURCE)
def aclrtCreateEventWithFlag(call: Call, result: int, flags: int) -> None:
    _create(call, result, LatchedEvent, flags, EventFlag.IPC)


@api(RUNTIME, typical_failure=Status.RT_NO_EVENT_RESOURCE)
def aclrtCreateEventExWithFlag(call: Call, result: int, flags: int) -> None:
    _create(call, result, ExEvent, flags, EventFlag.EXTERNAL | EventFlag.DEVICE_USE_ONLY)


def _event(call: Call, handle: int, name: str = "event") -> Event:
    return call.machine.handles.get(handle, Event, name)


def _observable(call: Call, handle: int, name: str = "event") -> Event:
    """An event that the host may ask about."""
    event = _event(call, handle, name)
    if event.captured:
        message = f"{event} is recorded in an open capture, where nothing runs"
        raise event.captured.capture.failure(Status.RT_EVENT_CAPTURED, message)
    if event.flags & EventFlag.EXTERNAL:
        message = f"{event} is external, so only a stream can wait for it"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    return event


def _require_not_ex(event: Event) -> None:
    if isinstance(event, ExEvent):
        message = f"{event} comes from aclrtCreateEventExWithFlag; use aclrtQueryEventStatus"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)


def _require_waitable(event: Event) -> None:
    if not event.is_waitable:
        message = f"{event} was created without ACL_EVENT_SYNC"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message, history=event.history())


def _require_for_host(event: Event) -> None:
    if event.flags & EventFlag.DEVICE_USE_ONLY:
        message = f"{event} is ACL_EVENT_DEVICE_USE_ONLY, so only kernels can use it"
        raise Failure(Status.RT_PARAM_INVALID, message, history=event.history())


def _stream_for(call: Call, event: Event, handle: int, use: str, flag: int) -> Stream:
    """The checks that a record and a wait share (runtime, api_error.cc and api_impl.cc)."""
    if flag == _EXTERNAL and not (isinstance(event, ExEvent) and event.flags == EventFlag.SYNC):
        message = (
            f"an external {use} needs an event of aclrtCreateEventExWithFlag with ACL_EVENT_SYNC "
            f"alone, which {event} is not"
        )
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message, history=event.history())
    if (first := event.first_flags.setdefault(use, flag)) != flag:
        message = f"flag is {flag}, but the first {use} of {event} had {first}; it must not change"
        raise Failure(Status.RT_PARAM_INVALID, message, history=event.history())
    stream, chip = call.stream(handle), call.machine.product.chip
    _require_fit_for_model(event, stream)
    if flag == _EXTERNAL:
        if not (capture := capture_of(stream)):
            message = f"an external {use} needs a capture, and {stream} is in none"
            raise Failure(Status.RT_STREAM_NOT_CAPTURED, message)
        if not chip.has_software_queues:
            raise Failure(Status.RT_FEATURE_NOT_SUPPORT, f"{chip.family} has no external {use}")
        _make_external(event, capture)
    return stream


def _make_external(event: Event, capture: Capture) -> None:
    """As in the runtime's capture_model_utils.cc."""
    if capture in event.external_in:
        message = f"the capture has an external record or wait of {event} already; one is allowed"
        raise Failure(Status.RT_PARAM_INVALID, message, history=event.history())
    if event.latest and not event.external_in:
        message = f"{event} was recorded before its first external wait"
        fix = "capture the wait first, and record the event afterwards"
        raise Failure(Status.RT_PARAM_INVALID, message, history=event.history(), fix=fix)
    event.external_in = [*(each for each in event.external_in if each.is_open), capture]


def _require_fit_for_model(event: Event, stream: Stream) -> None:
    if isinstance(stream.recorder, Model) and not isinstance(event, LatchedEvent):
        message = (
            f"{stream} is bound to a model, so {event} must come from aclrtCreateEventWithFlag"
        )
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message, history=event.history())


def _is_inside_capture(event: Event, stream: Stream, flag: int) -> bool:
    """Whether the call links the streams of a capture, and not a replay with the outside."""
    capture = capture_of(stream)
    if capture is None or event.flags & EventFlag.EXTERNAL:
        return False
    if not isinstance(event, ExEvent):
        message = f"{event} cannot be captured; create it with aclrtCreateEventExWithFlag"
        raise capture.failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    return flag != _EXTERNAL


@api(RUNTIME, releases=True)
def aclrtDestroyEvent(call: Call, handle: int) -> None:
    _event(call, handle).destroy(call.machine, call)


@api(RUNTIME)
def aclrtRecordEventWithFlag(call: Call, handle: int, stream_handle: int, flag: int) -> None:
    event = _event(call, handle)
    require_value("flag", flag, (0, _EXTERNAL))
    _require_for_host(event)
    stream = _stream_for(call, event, stream_handle, "record", flag)
    if _is_inside_capture(event, stream, flag) and (capture := capture_of(stream)):
        if event.is_waitable:  # a capture drops the record of any other
            event.last_captured = capture.record(call, stream)
    else:
        stream.issue(partial(event.record, call))
        event.recorded_on = stream


@api(RUNTIME)
def aclrtRecordEvent(call: Call, handle: int, stream: int) -> None:
    aclrtRecordEventWithFlag(call, handle, stream, 0)


@api(RUNTIME)
def aclrtStreamWaitEventWithFlag(
    call: Call, stream_handle: int, handle: int, timeout: int, flag: int
) -> None:
    event = _event(call, handle)
    require_value("flag", flag, (0, _EXTERNAL))
    if flag == _EXTERNAL:
        require_value("the timeout of an external wait", timeout, [0])
    _require_for_host(event)
    _require_waitable(event)
    stream = _stream_for(call, event, stream_handle, "wait", flag)
    is_inside = _is_inside_capture(event, stream, flag)
    if event.captured and flag != _EXTERNAL:
        require_capturable(stream)
        event.captured.capture.wait(call, stream, event.captured, event)
        return
    if is_inside and (capture := capture_of(stream)):
        if event.latest is None:
            return  # never recorded, so the wait is dropped
        message = f"{event} was recorded outside the capture"
        raise capture.failure(Status.RT_CAPTURE_DEPENDENCY, message)
    if type(event) is Event and event.latest is None and stream.recorder is None:
        message = f"{event} has never been recorded"
        raise Failure(Status.RT_PARAM_INVALID, message, history=event.history())
    if event.device is not stream.device and not call.machine.product.chip.has_value_tasks:
        return  # the runtime reports success and queues nothing (event.cc)
    seconds = call.machine.op_wait_seconds if timeout == _USUAL_TIMEOUT else timeout
    stream.issue(partial(event.wait, call, timeout=seconds))


@api(RUNTIME)
def aclrtStreamWaitEventWithTimeout(call: Call, stream: int, handle: int, seconds: int) -> None:
    require(Status.RT_PARAM_INVALID, event=handle)
    if seconds < 0:
        raise Failure(Status.RT_PARAM_INVALID, f"timeout is {seconds}; it cannot be negative")
    aclrtStreamWaitEventWithFlag(call, stream, handle, seconds, 0)


@api(RUNTIME)
def aclrtStreamWaitEvent(call: Call, stream: int, handle: int) -> None:
    aclrtStreamWaitEventWithFlag(call, stream, handle, _USUAL_TIMEOUT, 0)


@api(RUNTIME)
def aclrtResetEvent(call: Call, handle: int, stream_handle: int) -> None:
    event = _event(call, handle)
    _require_for_host(event)
    if isinstance(event, ExEvent):
        message = f"{event} comes from aclrtCreateEventExWithFlag, and needs no reset"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    _require_waitable(event)
    stream = call.stream(stream_handle)
    _require_fit_for_model(event, stream)
    _is_inside_capture(event, stream, 0)
    stream.issue(partial(event.reset, call))


def _learn(call: Call, signal: Signal) -> None:
    assert signal.moment
    assert signal.sender
    call.machine.scheduler.learn(call, signal.moment)
    signal.sender.require_running()


@api(RUNTIME, waits=True, typical_failure=Status.RT_VECTOR_CORE_EXCEPTION)
def aclrtSynchronizeEventWithTimeout(call: Call, handle: int, timeout: int) -> None:
    deadline = deadline_after(timeout)
    event = _observable(call, handle)
    stream = event.recorded_on
    if stream and isinstance(stream.recorder, Model):
        message = f"{event} was last recorded on {stream}, which is bound to a model"
        raise Failure(Status.RT_PARAM_INVALID, message, history=event.history())
    if stream and (signal := event.latest):
        aborts = stream.aborts
        call.machine.scheduler.wait(call, signal, deadline, Status.RT_EVENT_SYNC_TIMEOUT)
        _learn(call, signal)
        if stream.aborts != aborts:
            raise Failure(Status.RT_STREAM_ABORT, f"{stream} was aborted", rule=None)


@api(RUNTIME, waits=True, typical_failure=Status.RT_VECTOR_CORE_EXCEPTION)
def aclrtSynchronizeEvent(call: Call, handle: int) -> None:
    aclrtSynchronizeEventWithTimeout(call, handle, -1)


def _has_come(call: Call, signal: Signal) -> bool:
    sender = signal.sender
    is_too_soon = isinstance(sender, Stream) and sender.is_polled_too_soon(signal.position)
    has_come = call.machine.scheduler.poll(signal) and not is_too_soon
    if has_come:
        _learn(call, signal)
    return has_come


@api(RUNTIME)
def aclrtQueryEventStatus(call: Call, handle: int, result: int) -> None:
    require(status=result)
    event = _observable(call, handle)
    is_complete = _has_come(call, event.latest) if event.latest else isinstance(event, ExEvent)
    put(call, "status", result, "i", is_complete)


@api(RUNTIME)
def aclrtQueryEvent(call: Call, handle: int, result: int) -> None:
    require(status=result)
    _require_not_ex(_event(call, handle))
    event = _observable(call, handle)
    put(call, "status", result, "i", bool(event.latest and not _has_come(call, event.latest)))


@api(RUNTIME)
def aclrtQueryEventWaitStatus(call: Call, handle: int, result: int) -> None:
    require(status=result)
    _require_not_ex(_event(call, handle))
    waits = list(_observable(call, handle).waits.values())
    put(call, "status", result, "i", not all(_has_come(call, each) for each in waits))


def _timestamp(call: Call, handle: int, name: str) -> float:
    event = _observable(call, handle, name)
    if event.latest is None:
        where = " outside a capture" if event.last_captured else ""
        message = f"{name} is {event}, which has never been recorded{where}"
        raise Failure(Status.RT_INTERNAL_ERROR, message)
    if not event.flags & EventFlag.TIME_LINE:
        message = f"{name} is {event}, which was created without ACL_EVENT_TIME_LINE"
        raise Failure(Status.RT_EVENT_TIMESTAMP_INVALID, message)
    if not call.machine.scheduler.poll(event.latest):
        message = f"{name} is {event}, whose record has not run; synchronise it first"
        raise Failure(Status.RT_EVENT_TIMESTAMP_INVALID, message)
    _learn(call, event.latest)  # the success tells the program that the record has run
    return event.latest.fired_at - call.machine.started_at


@api(RUNTIME)
def aclrtEventElapsedTime(call: Call, result: int, start: int, end: int) -> None:
    require(ms=result, startEvent=start, endEvent=end)
    began = _timestamp(call, start, "startEvent")
    put(call, "ms", result, "f", (_timestamp(call, end, "endEvent") - began) * 1e3)


@api(RUNTIME)
def aclrtEventGetTimestamp(call: Call, handle: int, result: int) -> None:
    require(timestamp=result)
    put(call, "timestamp", result, "Q", int(_timestamp(call, handle, "event") * 1e6))


@api(RUNTIME, needs_init=False)
def aclrtGetEventId(call: Call, handle: int, result: int) -> None:
    require(eventId=result)
    event = _event(call, handle)
    if not event.is_waitable and call.machine.product.chip.has_stars:
        message = f"{event} was created without ACL_EVENT_SYNC, so has no id"
        raise Failure(Status.RT_INTERNAL_ERROR, message, history=event.history())
    if event.latest is None and not event.keeps_id:
        raise Failure(Status.RT_INTERNAL_ERROR, f"{event} has no id until it is recorded")
    put(call, "eventId", result, "I", event.number)


def _notify(call: Call, handle: int) -> Notify:
    return call.machine.handles.get(handle, Notify, "notify")


@api(RUNTIME, typical_failure=Status.RT_NO_NOTIFY_RESOURCE)
def aclrtCreateNotify(call: Call, result: int, flag: int) -> None:
    require(notify=result)
    require_value("flag", flag, (0, 1), Status.RT_PARAM_INVALID)
    notify = call.machine.handles.add(Notify(call.context().device), call)
    put(call, "notify", result, "Q", notify.handle)


@api(RUNTIME, releases=True)
def aclrtDestroyNotify(call: Call, handle: int) -> None:
    notify = _notify(call, handle)
    if call.machine.contexts.of_device[
        notify.device
    ]:  # otherwise the late release is the better explanation
        call.context()
    notify.destroy(call.machine, call)


@api(RUNTIME)
def aclrtRecordNotify(call: Call, handle: int, stream: int) -> None:
    record = partial(_notify(call, handle).record, call)
    call.stream(stream).issue(record)


@api(RUNTIME)
def aclrtWaitAndResetNotify(call: Call, handle: int, stream: int, seconds: int) -> None:
    timeout = 0 if seconds == _USUAL_TIMEOUT else seconds  # that is for ever too (api_c.cc)
    wait = partial(_notify(call, handle).wait, call, timeout=timeout)
    call.stream(stream).issue(wait)


@api(RUNTIME, needs_init=False)
def aclrtGetNotifyId(call: Call, handle: int, result: int) -> None:
    require(notifyId=result)
    notify = _notify(call, handle)
    call.context()
    put(call, "notifyId", result, "I", notify.number)
