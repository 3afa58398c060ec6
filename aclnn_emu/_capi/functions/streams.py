"""Streams: creation, waiting, queries and failure modes."""

import enum

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import deadline_after, get, put, require, require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.capture import require_not_capturing
from aclnn_emu._runtime.models import Model, Unbound
from aclnn_emu._runtime.queues import Drained
from aclnn_emu._runtime.streams import DefaultStream, Stream

_LOWEST_PRIORITY = 7
_FAILURE_MODE, _OVERFLOW_SWITCH, _TAG, _CACHES_INFO, _PRIORITY = range(1, 6)  # of aclrtStreamAttr
_LONGEST_TIMEOUT_MS = 1091_000  # of an operator; a timeout of 0 asks for it


class StreamFlag(enum.IntFlag):
    FAST_LAUNCH = 0x01
    FAST_SYNC = 0x02
    PERSISTENT = 0x04
    HUGE = 0x08
    CPU_SCHEDULE = 0x10
    DEVICE_USE_ONLY = 0x20


_ALL_FLAGS = 0x3F
_NEVER_WAITED_FOR = int(
    StreamFlag.PERSISTENT | StreamFlag.CPU_SCHEDULE | StreamFlag.DEVICE_USE_ONLY
)


def _clamped(priority: int) -> int:
    """The runtime takes it as signed, so -1 is the highest (api_error.cc)."""
    return 0 if priority >> 31 else min(priority, _LOWEST_PRIORITY)


def require_capturable(stream: Stream) -> None:
    unfit = stream.flags & _NEVER_WAITED_FOR
    if not stream.core.product.chip.guards_models:  # capture_adapt_v100.cc
        unfit &= ~int(StreamFlag.PERSISTENT)
    if unfit:
        message = (
            f"{stream} has the flag ACL_STREAM_{StreamFlag(unfit).name}, so cannot be captured"
        )
        raise Failure(Status.RT_INTERNAL_ERROR, message, history=stream.history())


@api(RUNTIME, typical_failure=Status.RT_NO_STREAM_RESOURCE)
def aclrtCreateStreamWithConfig(call: Call, result: int, priority: int, flags: int) -> None:
    require(stream=result)
    flags &= _ALL_FLAGS
    if flags & StreamFlag.DEVICE_USE_ONLY and flags != StreamFlag.DEVICE_USE_ONLY:
        message = f"flag is {flags:#x}; ACL_STREAM_DEVICE_USE_ONLY must stand alone"
        raise Failure(Status.RT_PARAM_INVALID, message)
    if flags & StreamFlag.HUGE and not (chip := call.machine.product.chip).has_huge_streams:
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, f"{chip.family} has no ACL_STREAM_HUGE")
    stream = Stream(call.context(), _clamped(priority), flags).open(call)
    if flags & StreamFlag.PERSISTENT:
        stream.recorder = Unbound()
    put(call, "stream", result, "Q", stream.handle)


@api(RUNTIME, typical_failure=Status.RT_NO_STREAM_RESOURCE)
def aclrtCreateStream(call: Call, result: int) -> None:
    aclrtCreateStreamWithConfig(call, result, 0, 0)


def _destroy(call: Call, handle: int, waits: bool) -> None:
    require(stream=handle)
    call.machine.orphans.pop(handle, None)
    stream = call.any_stream(handle)
    call.require_own(stream)
    require_not_capturing(stream)
    if isinstance(stream, DefaultStream):
        raise Failure(Status.RT_PARAM_INVALID, f"stream is {stream}, which goes with its context")
    if waits:
        stream.wait_quietly(call)
    call.any_stream(handle).close(call)  # another thread may have been faster


@api(RUNTIME, releases=True)
def aclrtDestroyStream(call: Call, handle: int) -> None:
    _destroy(call, handle, waits=True)


@api(RUNTIME, releases=True)
def aclrtDestroyStreamForce(call: Call, handle: int) -> None:
    _destroy(call, handle, waits=False)


def _asked_about(call: Call, handle: int) -> Stream:
    """It may belong to another context, but the thread needs one."""
    stream = call.any_stream(handle)
    call.context()
    return stream


def _observed(call: Call, handle: int) -> Stream | None:
    """None if the host has nothing to wait for, and then the thread needs no context."""
    stream = call.any_stream(handle)
    require_not_capturing(stream)
    if stream.flags & _NEVER_WAITED_FOR:
        return None
    call.context()
    return stream


def _configured(call: Call, handle: int) -> Stream:
    """Here null is the default stream only since the A2, and with a context (runtime.cc)."""
    if handle:
        return call.any_stream(handle)
    if not (chip := call.machine.product.chip).has_software_queues:
        message = f"stream is null; on {chip.family} this call does not take that for the default"
        raise Failure(Status.RT_PARAM_INVALID, message)
    try:
        return call.context().default_stream
    except Failure as failure:
        raise failure.with_status(Status.RT_PARAM_INVALID) from None


@api(RUNTIME, waits=True, typical_failure=Status.RT_VECTOR_CORE_EXCEPTION)
def aclrtSynchronizeStreamWithTimeout(call: Call, handle: int, timeout: int) -> None:
    deadline = deadline_after(timeout)
    if stream := _observed(call, handle):
        stream.synchronize(call, deadline)


@api(RUNTIME, waits=True, typical_failure=Status.RT_VECTOR_CORE_EXCEPTION)
def aclrtSynchronizeStream(call: Call, handle: int) -> None:
    aclrtSynchronizeStreamWithTimeout(call, handle, -1)


@api(RUNTIME)
def aclrtStreamQuery(call: Call, handle: int, result: int) -> None:
    require(status=result)
    is_complete = True
    if stream := _observed(call, handle):
        stream.require_running()
        is_too_soon = stream.is_polled_too_soon(stream.submitted)
        is_complete = call.machine.scheduler.poll(Drained(stream)) and not is_too_soon
        if is_complete:
            call.machine.scheduler.learn(call, stream.moment())
    put(call, "status", result, "i", not is_complete)


@api(RUNTIME)
def aclrtStreamAbort(call: Call, handle: int) -> None:
    stream, chip = _configured(call, handle), call.machine.product.chip
    call.require_own(stream)
    if isinstance(stream.recorder, Model):
        raise Failure(Status.RT_INTERNAL_ERROR, f"{stream} is bound to a model, so cannot abort")
    if stream.flags & StreamFlag.PERSISTENT and chip.guards_models:  # api_impl_david.cc
        message = f"{stream} has the flag ACL_STREAM_PERSISTENT, so cannot abort on {chip.family}"
        raise Failure(Status.RT_INTERNAL_ERROR, message)
    stream.aborts += 1
    call.machine.scheduler.drop(stream)
    call.machine.scheduler.learn(call, stream.moment())


@api(RUNTIME)
def aclrtStreamGetId(call: Call, handle: int, result: int) -> None:
    require(streamId=result)
    put(call, "streamId", result, "i", call.any_stream(handle).id)


@api(RUNTIME)
def aclrtStreamGetFlags(call: Call, handle: int, result: int) -> None:
    require(flags=result)
    put(call, "flags", result, "I", _asked_about(call, handle).flags)


@api(RUNTIME)
def aclrtStreamGetPriority(call: Call, handle: int, result: int) -> None:
    require(priority=result)
    put(call, "priority", result, "I", _asked_about(call, handle).priority)


@api(RUNTIME)
def aclrtSetStreamFailureMode(call: Call, handle: int, mode: int) -> None:
    stream = _configured(call, handle)
    call.context()
    if stream.flags & StreamFlag.DEVICE_USE_ONLY or isinstance(stream.recorder, Model):
        message = f"{stream} is for device use only or bound to a model, so has no failure mode"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    if stream.stops_on_failure and not mode & 1:
        message = f"{stream} stops on failure, and cannot go back to continuing"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    if mode & 1 and not stream.stops_on_failure:
        call.require_own(stream)
        stream.stops_on_failure = stream.context.stops_on_failure = True


def _prioritised(call: Call, handle: int) -> Stream:
    require(Status.RT_PARAM_INVALID, stream=handle)
    stream = _asked_about(call, handle)
    if stream.flags & StreamFlag.CPU_SCHEDULE:
        message = f"{stream} has the flag ACL_STREAM_CPU_SCHEDULE, so has no priority attribute"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    return stream


def _own(call: Call, handle: int) -> Stream:
    stream = call.any_stream(handle)
    call.require_own(stream)
    return stream


@api(RUNTIME)
def aclrtSetStreamAttribute(call: Call, handle: int, attribute: int, pointer: int) -> None:
    require(value=pointer)
    require_value("stmAttrType", attribute, range(1, 6), Status.RT_PARAM_INVALID)
    (value,) = get(call, "value", pointer, "I")
    if attribute == _FAILURE_MODE:
        aclrtSetStreamFailureMode(call, handle, value)
    elif attribute == _PRIORITY:  # aclrtStreamGetPriority still gives the first (npu_driver.cc)
        _prioritised(call, handle).attributes[attribute] = _clamped(value)
    elif attribute == _CACHES_INFO:
        require_value("value", value, (0, 1), Status.RT_PARAM_INVALID)
        _configured(call, handle).attributes[attribute] = value
    elif call.machine.product.chip.fixed_overflow_switch is None:  # else there is no tag either
        if attribute == _OVERFLOW_SWITCH:
            require_value("value", value, (0, 1), Status.RT_PARAM_INVALID)
        stream = _own(call, handle)
        require_not_capturing(stream)
        stream.attributes[attribute] = value
    elif handle:
        call.any_stream(handle)  # a dead one is refused all the same


@api(RUNTIME, needs_init=False)
def aclrtGetStreamAttribute(call: Call, handle: int, attribute: int, result: int) -> None:
    require(value=result)
    require_value("stmAttrType", attribute, range(1, 6), Status.RT_PARAM_INVALID)
    if attribute == _FAILURE_MODE:
        put(call, "value", result, "Q", _configured(call, handle).stops_on_failure)
    elif attribute == _PRIORITY:
        stream = _prioritised(call, handle)
        put(call, "value", result, "I", stream.attributes.get(attribute, stream.priority))
    elif attribute == _CACHES_INFO:
        put(call, "value", result, "I", _configured(call, handle).attributes.get(attribute, 0))
    elif attribute == _OVERFLOW_SWITCH:
        aclrtGetStreamOverflowSwitch(call, handle, result)
    elif call.machine.product.chip.fixed_overflow_switch is None:
        put(call, "value", result, "I", _own(call, handle).attributes.get(_TAG, 0))
    elif handle:
        call.any_stream(handle)  # a dead one is refused all the same


@api(RUNTIME)
def aclrtSetStreamOverflowSwitch(call: Call, handle: int, flag: int) -> None:
    """It is only kept: the functions that would read an overflow back are missing."""
    require_value("flag", flag, (0, 1))
    if call.machine.product.chip.fixed_overflow_switch is None:
        stream = _own(call, handle)
        require_not_capturing(stream)
        stream.attributes[_OVERFLOW_SWITCH] = flag


@api(RUNTIME)
def aclrtGetStreamOverflowSwitch(call: Call, handle: int, result: int) -> None:
    require(flag=result)
    stream, flag = _own(call, handle), call.machine.product.chip.fixed_overflow_switch
    if flag is None:
        flag = stream.attributes.get(_OVERFLOW_SWITCH, 0)
    put(call, "flag", result, "I", flag)


@api(RUNTIME)
def aclrtSetOpWaitTimeout(call: Call, seconds: int) -> None:
    call.machine.op_wait_seconds = seconds


@api(RUNTIME)
def aclrtSetOpExecuteTimeOutV2(call: Call, microseconds: int, result: int) -> None:
    """Stored and not enforced: the emulator's times say nothing of hardware."""
    require(actualTimeout=result)
    call.context()
    microseconds = microseconds or _LONGEST_TIMEOUT_MS * 1000
    put(call, "actualTimeout", result, "Q", microseconds)
    call.machine.op_execute_microseconds = microseconds


@api(RUNTIME)
def aclrtSetOpExecuteTimeOutWithMs(call: Call, milliseconds: int) -> None:
    call.machine.op_execute_microseconds = (min(milliseconds, 10**6) or _LONGEST_TIMEOUT_MS) * 1000


@api(RUNTIME)
def aclrtSetOpExecuteTimeOut(call: Call, seconds: int) -> None:
    call.machine.op_execute_microseconds = (seconds * 1000 or _LONGEST_TIMEOUT_MS) * 1000


@api(RUNTIME, needs_init=False)
def aclrtGetOpExecuteTimeout(call: Call, result: int) -> None:
    put(
        call, "timeoutMs", result, "I", min(call.machine.op_execute_microseconds // 1000, 2**32 - 1)
    )
