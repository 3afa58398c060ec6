"""Devices, contexts and peer access."""

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import deadline_after, put, require, require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.capture import require_not_capturing
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.streams import Context


@api(RUNTIME, is_query=True, typical_failure=Status.RT_NO_DEVICE)
def aclrtGetDeviceCount(call: Call, count: int) -> None:
    require(count=count)
    put(call, "count", count, "I", len(call.machine.devices))
    if not call.machine.devices:
        message = "ASCEND_RT_VISIBLE_DEVICES must list emulated devices in ascending order"
        raise Failure(Status.RT_NO_DEVICE, message, fix="correct the variable, or raise --devices")


@api(RUNTIME, typical_failure=Status.RT_INVALID_DEVICEID)
def aclrtSetDevice(call: Call, device_id: int) -> None:
    call.thread.context = call.machine.contexts.retain(call, call.machine.device(device_id))


@api(RUNTIME, needs_init=False, is_probe=True)
def aclrtGetDevice(call: Call, device_id: int) -> None:
    require(deviceId=device_id)
    context, default = call.thread.context, call.machine.default_device
    if default is None or (context and not context.destroyed_by):
        default = call.context().device.id
    put(call, "deviceId", device_id, "i", default)


@api(RUNTIME, releases=True)
def aclrtResetDevice(call: Call, device_id: int) -> None:
    call.machine.contexts.release(call, call.machine.device(device_id), force=False)


@api(RUNTIME, releases=True)
def aclrtResetDeviceForce(call: Call, device_id: int) -> None:
    call.machine.contexts.release(call, call.machine.device(device_id), force=True)


@api(RUNTIME, typical_failure=Status.RT_INVALID_DEVICEID)
def aclrtCreateContext(call: Call, result: int, device_id: int) -> None:
    require(context=result)
    call.thread.context = call.machine.contexts.create(call, call.machine.device(device_id))
    put(call, "context", result, "Q", call.thread.context.handle)


@api(RUNTIME, releases=True)
def aclrtDestroyContext(call: Call, handle: int) -> None:
    require(context=handle)
    context = call.machine.handles.get(handle, Context, "context", Status.RT_CONTEXT_NULL)
    if context.is_primary:
        message = f"{context} is the default context of {context.device}"
        raise Failure(Status.RT_CONTEXT_NULL, message, fix="release it with aclrtResetDevice")
    call.machine.contexts.destroy(call, context)


@api(RUNTIME)
def aclrtSetCurrentContext(call: Call, handle: int) -> None:
    call.thread.context = call.machine.handles.get(handle, Context, "context")


@api(RUNTIME, needs_init=False, is_probe=True)
def aclrtGetCurrentContext(call: Call, result: int) -> None:
    require(context=result)
    put(call, "context", result, "Q", call.context().handle)


@api(RUNTIME)
def aclrtCtxGetCurrentDefaultStream(call: Call, result: int) -> None:
    require(stream=result)
    put(call, "stream", result, "Q", call.context().default_stream.handle)


@api(RUNTIME, is_query=True)
def aclrtGetPrimaryCtxState(call: Call, device_id: int, flags: int, active: int) -> None:
    require(active=active)
    if flags:
        raise Failure(Status.INVALID_PARAM, "flags is reserved, and must be null")
    put(
        call, "active", active, "i", call.machine.device(device_id) in call.machine.contexts.primary
    )


@api(RUNTIME, waits=True, typical_failure=Status.RT_VECTOR_CORE_EXCEPTION)
def aclrtSynchronizeDeviceWithTimeout(call: Call, timeout: int) -> None:
    deadline = deadline_after(timeout)
    streams = list(call.context().streams)
    for stream in streams:
        require_not_capturing(stream)
    for stream in streams:
        stream.wait(call, deadline)
    faults = [stream.fault for stream in streams if stream.fault]
    for stream in streams:
        stream.fault = None
    for fault in faults:
        call.machine.callbacks.announce(call, fault)
    if faults:
        raise faults[0].surfaced()
    streams[0].require_running()


@api(RUNTIME, waits=True, typical_failure=Status.RT_VECTOR_CORE_EXCEPTION)
def aclrtSynchronizeDevice(call: Call) -> None:
    aclrtSynchronizeDeviceWithTimeout(call, -1)


def _peer(call: Call, device: Device, peer_id: int) -> Device:
    if peer_id == device.id:
        raise Failure(Status.INVALID_PARAM, f"peerDeviceId is {peer_id}, the device itself")
    return call.machine.device(peer_id)


@api(RUNTIME)
def aclrtDeviceCanAccessPeer(call: Call, result: int, device_id: int, peer_id: int) -> None:
    _peer(call, call.machine.device(device_id), peer_id)
    require(Status.RT_PARAM_INVALID, canAccessPeer=result)
    put(call, "canAccessPeer", result, "i", 1)


@api(RUNTIME)
def aclrtDeviceEnablePeerAccess(call: Call, peer_id: int, flags: int) -> None:
    require_value("flags", flags, [0], Status.FEATURE_UNSUPPORTED)
    device = call.context().device
    device.peers.add(_peer(call, device, peer_id))


@api(RUNTIME, releases=True)
def aclrtDeviceDisablePeerAccess(call: Call, peer_id: int) -> None:
    device = call.context().device
    device.peers.discard(_peer(call, device, peer_id))


@api(RUNTIME)
def aclrtDevicePeerAccessStatus(call: Call, device_id: int, peer_id: int, result: int) -> None:
    require(status=result)
    device = call.machine.device(device_id)
    put(call, "status", result, "i", _peer(call, device, peer_id) in device.peers)
