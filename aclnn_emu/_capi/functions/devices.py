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


def count_devices(call: Call) -> int:
    if not call.machine.devices:
        message = "ASCEND_RT_VISIBLE_DEVICES must list emulated devices in ascending order"
        raise Failure(Status.RT_NO_DEVICE, message, fix="correct the variable, or raise --devices")
    return len(call.machine.devices)


@api(RUNTIME, is_query=True, typical_failure=Status.RT_NO_DEVICE)
def aclrtGetDeviceCount(call: Call, count: int) -> None:
    require(count=count)
    put(call, "count", count, "I", count_devices(call))


@api(RUNTIME, typical_failure=Status.RT_INVALID_DEVICEID)
def aclrtSetDevice(call: Call, device_id: int) -> None:
    call.thread.context = call.machine.contexts.retain(call, call.machine.device(device_id))
    call.machine.contexts.adopters.discard(call.thread)


def _has_context(call: Call) -> bool:
    """Whether `call.context()` would find one, without opening the default device."""
    context = call.thread.context
    if context and context.is_primary:
        return context.device in call.machine.contexts.primary
    return context is not None and not context.destroyed_by


@api(RUNTIME, needs_init=False, is_probe=True)
def aclrtGetDevice(call: Call, device_id: int) -> None:
    require(deviceId=device_id)
    default = call.machine.default_device
    if default is None or _has_context(call):
        default = call.context().device.id
    put(call, "deviceId", device_id, "i", default)


def _reset(call: Call, device_id: int, force: bool) -> None:
    """The last reset of any device undoes this thread's aclrtSetDevice (runtime.cc)."""
    contexts, thread = call.machine.contexts, call.thread
    ended = contexts.release(call, call.machine.device(device_id), force)
    if ended and thread.context and thread.context.is_primary and thread not in contexts.adopters:
        thread.context = ended  # so that the next failure names this call


@api(RUNTIME, releases=True)
def aclrtResetDevice(call: Call, device_id: int) -> None:
    _reset(call, device_id, force=False)


@api(RUNTIME, releases=True)
def aclrtResetDeviceForce(call: Call, device_id: int) -> None:
    _reset(call, device_id, force=True)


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
    call.machine.contexts.adopters.add(call.thread)


@api(RUNTIME, needs_init=False, is_probe=True)
def aclrtGetCurrentContext(call: Call, result: int) -> None:
    require(context=result)
    if call.machine.default_device is not None and not _has_context(call):
        message = f"{call.thread} has no context until it first uses the default device"
        raise Failure(Status.RT_CONTEXT_NULL, message)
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
    devices = call.machine.devices
    for name, each in (("deviceId", device_id), ("peerDeviceId", peer_id)):
        require_value(name, each, range(len(devices)), Status.RT_PARAM_INVALID)
    put(call, "status", result, "i", devices[peer_id] in devices[device_id].peers)
