"""Host functions, subscribed callbacks and exception callbacks."""

import threading
from collections.abc import Callable

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import deadline_after, require, require_value
from aclnn_emu._capi.registry import Handler, api
from aclnn_emu._runtime.callbacks import Callback, ExceptionInfo
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.queues import DeviceFault
from aclnn_emu._runtime.streams import Stream

_NO_INFO = 0xFFFFFFFF


def _mixed(stream: Stream) -> Failure:
    message = f"{stream} cannot both run host functions and be subscribed, or be subscribed twice"
    return Failure(Status.RT_STREAM_SUBSCRIBE, message)


@api(RUNTIME)
def aclrtLaunchHostFunc(call: Call, handle: int, function: int, argument: int) -> None:
    require(Status.RT_PARAM_INVALID, fn=function)
    stream = call.stream(handle)
    if stream in call.machine.callbacks.subscribers:
        raise _mixed(stream)
    stream.runs_host_functions = True
    inbox = call.machine.callbacks.host_function_inbox(stream.context)
    callback = Callback(call, call.thread.native_id, function, argument)
    stream.issue(lambda lane: inbox.launch(callback, lane, blocks=True))


@api(RUNTIME)
def aclrtSubscribeReport(call: Call, thread: int, handle: int) -> None:
    stream = call.any_stream(handle)
    if call.machine.product.chip.has_stars:
        call.context()  # any will do
    subscribers = call.machine.callbacks.subscribers
    if stream in subscribers or stream.runs_host_functions:
        raise _mixed(stream)
    for other, its_thread in subscribers.items():
        if its_thread == thread and other.device is not stream.device:
            message = (
                f"that thread serves {other} on {other.device}, so cannot serve {stream.device}"
            )
            raise Failure(Status.RT_THREAD_SUBSCRIBE, message, fix="use one thread for each device")
    call.machine.callbacks.subscribe(stream, thread)


@api(RUNTIME, releases=True)
def aclrtUnSubscribeReport(call: Call, thread: int, handle: int) -> None:
    stream = call.any_stream(handle)
    if (subscriber := call.machine.callbacks.subscribers.get(stream)) != thread:
        status = Status.RT_STREAM_SUBSCRIBE if subscriber is None else Status.RT_THREAD_SUBSCRIBE
        raise Failure(status, f"that thread is not subscribed to {stream}")
    call.machine.callbacks.unsubscribe(stream)


@api(RUNTIME)
def aclrtLaunchCallback(call: Call, function: int, argument: int, blocks: int, handle: int) -> None:
    require_value("blockType", blocks, (0, 1))
    require(Status.RT_PARAM_INVALID, fn=function)
    stream = call.stream(handle)
    if stream.runs_host_functions:
        raise _mixed(stream)
    callbacks = call.machine.callbacks
    if stream not in callbacks.subscribers:
        message = f"no thread is subscribed to {stream}"
        raise Failure(Status.RT_STREAM_NO_CB_REG, message, fix="call aclrtSubscribeReport first")
    inbox = callbacks.of_threads[callbacks.subscribers[stream]]
    callback = Callback(call, call.thread.native_id, function, argument)
    stream.issue(lambda lane: inbox.launch(callback, lane, bool(blocks)))


@api(RUNTIME, needs_init=False, may_fail=False)
def aclrtProcessReport(call: Call, timeout: int) -> None:
    deadline = deadline_after(timeout, Status.INVALID_PARAM)
    inbox = call.machine.callbacks.of_threads.get(threading.get_ident())
    if inbox is None:
        # A correct serving thread starts polling before it is subscribed.
        raise Failure(Status.RT_THREAD_SUBSCRIBE, "this thread is not subscribed", rule=None)
    call.machine.scheduler.wait(call, inbox, deadline, Status.RT_REPORT_TIMEOUT)
    if not inbox.jobs:
        raise Failure(Status.RT_THREAD_SUBSCRIBE, "this thread was unsubscribed", rule=None)
    while inbox.jobs:
        inbox.run_next()


@api(RUNTIME)
def aclrtSetExceptionInfoCallback(call: Call, callback: int) -> None:
    call.machine.callbacks.exception_callback = callback


@api(RUNTIME)
def aclrtExceptionInfoCallbackRegister(call: Call, callback: int) -> None:
    require(Status.RT_PARAM_INVALID, callback=callback)
    call.machine.callbacks.registered_exception_callbacks[callback] = None


@api(RUNTIME, releases=True)
def aclrtExceptionInfoCallbackUnregister(call: Call, callback: int) -> None:
    require(Status.RT_PARAM_INVALID, callback=callback)
    call.machine.callbacks.registered_exception_callbacks.pop(callback, None)


def _getter(field: Callable[[DeviceFault], int]) -> Handler:
    def getter(call: Call, handle: int) -> int:
        if not handle:
            return _NO_INFO
        return field(call.machine.handles.get(handle, ExceptionInfo, "info").fault)

    return getter


def _thread_id(fault: DeviceFault) -> int:
    return fault.origin.thread.native_id if isinstance(fault.origin, Call) else _NO_INFO


_INFO = api(RUNTIME, on_failure=_NO_INFO, needs_init=False)
_INFO.define("aclrtGetTaskIdFromExceptionInfo", _getter(lambda fault: fault.task_id))
_INFO.define("aclrtGetStreamIdFromExceptionInfo", _getter(lambda fault: fault.queue.id))
_INFO.define("aclrtGetThreadIdFromExceptionInfo", _getter(_thread_id))
_INFO.define("aclrtGetDeviceIdFromExceptionInfo", _getter(lambda fault: fault.queue.device.id))
_INFO.define("aclrtGetErrorCodeFromExceptionInfo", _getter(lambda fault: fault.failure.status))
