"""What the product is and can do, and the limits that a program sets on it."""

import functools

from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.products import find_product
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL, RUNTIME
from aclnn_emu._capi.arguments import get, put, read_text, require, require_value
from aclnn_emu._capi.errors import c_string
from aclnn_emu._capi.functions.devices import count_devices
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.streams import Stream

_RUNS_ON_HOST = 1
_CUBE_CORES = 0  # of aclrtDevResLimitType
_TASK_UPDATE, _QUEUE_EVENTS = 1, 21  # of aclrtDevFeatureType
_ERROR_INFO_SIZE = 2576
_NOT_MEASURED = -1
_SIMT_ATTRIBUTES = range(202, 213)
# Threads in a warp and on a core, a core's buffer, blocks in a grid, and threads in a block.
_SIMT_LIMITS = (
    {202: 32, 203: 2048, 204: 216 << 10}
    | dict.fromkeys(range(205, 209), 65535)
    | dict.fromkeys(range(209, 213), 2048)
)
_lasting_string = functools.cache(c_string)


@api(RUNTIME, on_failure=0, is_query=True)
def aclrtGetSocName(call: Call) -> int:
    return _lasting_string(call.machine.product.soc)[1]


@api(RUNTIME, is_query=True)
def aclrtGetRunMode(call: Call, result: int) -> None:
    put(call, "runMode", result, "i", _RUNS_ON_HOST)


@api(RUNTIME, is_query=True)
def aclrtGetDeviceInfo(call: Call, device_id: int, attribute: int, result: int) -> None:
    require(value=result)
    require_value("deviceId", device_id, range(len(call.machine.devices)), Status.RT_PARAM_INVALID)
    device, product = call.machine.device(device_id), call.machine.product
    values = {
        1: product.ai_cpus,
        101: product.cube_cores,
        102: device.core_limits.get(_CUBE_CORES, product.cube_cores),  # unlike 101 (api_impl.cc)
        201: product.vector_cores,
        301: device.capacity,
        302: product.l2_cache,
        402: device.physical_id,
        501: 0,
        601: product.chip.arch,
    }
    values |= _SIMT_LIMITS if product.chip.has_simt else dict.fromkeys(_SIMT_ATTRIBUTES, 0)
    if attribute not in values and 401 <= attribute <= 409:
        raise unsupported(f"device attribute {attribute}")
    require_value("attr", attribute, values, Status.RT_PARAM_INVALID)
    put(call, "value", result, "q", values[attribute])


@api(ACL, is_query=True, may_fail=False)
def aclGetDeviceCapability(call: Call, device_id: int, kind: int, result: int) -> None:
    require(value=result)
    require_value("deviceId", device_id, range(count_devices(call)))
    require_value("deviceInfo", kind, range(3))
    aclrtGetDeviceInfo(call, device_id, (101, 201, 302)[kind], result)


@api(RUNTIME, is_query=True)
def aclrtGetDeviceCapability(call: Call, device_id: int, feature: int, result: int) -> None:
    """Both features concern device kernels or other processes, so neither is offered."""
    require(value=result)
    call.machine.device(device_id)
    require_value("devFeatureType", feature, (_TASK_UPDATE, _QUEUE_EVENTS), Status.RT_PARAM_INVALID)
    if feature == _TASK_UPDATE:
        call.context()
    put(call, "value", result, "i", 0)


@api(RUNTIME)
def aclrtCheckArchCompatibility(call: Call, soc: int, result: int) -> None:
    require(Status.RT_PARAM_INVALID, socVersion=soc, canCompatible=result)
    name = read_text(call, "socVersion", soc)
    product = find_product(name)
    # A card looks for a file of that name. Those of some 950s end in a small letter.
    spellings = (name, name[:-1] + name[-1:].upper())
    if product is None or (product.soc not in spellings and name != "Ascend910"):
        raise Failure(Status.RT_PARAM_INVALID, f"socVersion is {name!r}, which is no known SoC")
    is_same = product.chip.arch == call.machine.product.chip.arch
    put(call, "canCompatible", result, "i", is_same)


@api(RUNTIME)
def aclrtQueryDeviceStatus(call: Call, device_id: int, result: int) -> None:
    require(deviceStatus=result)
    call.machine.device(device_id)
    put(call, "deviceStatus", result, "i", 0)


@api(RUNTIME, is_query=True)
def aclrtDeviceGetUuid(call: Call, device_id: int, result: int) -> None:
    """The same in every run and process, so that it tells physical devices apart."""
    import uuid

    require(uuid=result)
    name = f"aclnn-emu {call.machine.product.soc} {call.machine.device(device_id).physical_id}"
    put(call, "uuid", result, "16s", uuid.uuid5(uuid.NAMESPACE_OID, name).bytes)


@api(RUNTIME, is_query=True)
def aclrtGetDeviceUtilizationRate(call: Call, device_id: int, result: int) -> None:
    """Time is not modelled, so the cores are fully used while work is queued, and else idle."""
    require(utilizationInfo=result)
    if get(call, "utilizationInfo", result, "16xQ")[0]:
        raise Failure(Status.INVALID_PARAM, "utilizationExtend is reserved, and must be null")
    if device_id not in range(len(call.machine.devices)):  # no failure, in runtime device.cpp
        put(call, "utilizationInfo", result, "4i", *[_NOT_MEASURED] * 4)
        return
    device, busy = call.machine.device(device_id), call.machine.scheduler.busy
    is_used = any(isinstance(each, Stream) and each.device is device for each in busy)
    put(call, "utilizationInfo", result, "4i", 100 * is_used, 100 * is_used, 0, _NOT_MEASURED)


@api(RUNTIME, needs_init=False)
def aclrtGetErrorVerbose(call: Call, device_id: int, result: int) -> None:
    """An emulated device has no hardware faults."""
    require(errorInfo=result)
    if not (chip := call.machine.product.chip).has_error_details:
        message = f"{chip.family} gives no details of errors"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message, rule=None)
    call.machine.device(device_id)
    put(call, "errorInfo", result, f"{_ERROR_INFO_SIZE}x")


@api(RUNTIME)
def aclrtDeviceGetStreamPriorityRange(call: Call, least: int, greatest: int) -> None:
    for name, pointer, priority in (("leastPriority", least, 7), ("greatestPriority", greatest, 0)):
        if pointer:
            put(call, name, pointer, "i", priority)


@api(RUNTIME, needs_init=False)
def aclrtSetDeviceSatMode(call: Call, mode: int) -> None:
    require_value("mode", mode, (0, 1), Status.RT_PARAM_INVALID)
    product, saturates = call.machine.product, mode == 0
    if not (product.chip.can_saturate if saturates else product.chip.has_infinities):
        message = f"mode is {mode}, which {product.soc} does not have"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    call.machine.saturates = saturates


@api(RUNTIME, needs_init=False)
def aclrtGetDeviceSatMode(call: Call, result: int) -> None:
    put(call, "mode", result, "i", not call.machine.saturates)


def _check_conversion(device_id: int, result: int) -> None:
    require(result=result)
    if device_id < 0:
        raise Failure(Status.RT_PARAM_INVALID, f"the device id is {device_id}, which is negative")


@api(RUNTIME, is_query=True)
def aclrtGetLogicDevIdByUserDevId(call: Call, user_id: int, result: int) -> None:
    _check_conversion(user_id, result)
    put(call, "result", result, "i", call.machine.device(user_id).physical_id)


@api(RUNTIME, is_query=True)
def aclrtGetUserDevIdByLogicDevId(call: Call, physical_id: int, result: int) -> None:
    _check_conversion(physical_id, result)
    user_ids = {device.physical_id: device.id for device in call.machine.devices}
    require_value("the device id", physical_id, user_ids, Status.RT_INVALID_DEVICEID)
    put(call, "result", result, "i", user_ids[physical_id])


def _cores(call: Call, kind: int) -> int:
    require_value("type", kind, (0, 1), Status.RT_PARAM_INVALID)
    return (call.machine.product.cube_cores, call.machine.product.vector_cores)[kind]


def _set_limit(call: Call, limits: dict[int, int], kind: int, value: int) -> None:
    require_value("value", value, range(_cores(call, kind) + 1), Status.RT_PARAM_INVALID)
    limits[kind] = value


def _put_limit(call: Call, limits: dict[int, int], kind: int, result: int) -> None:
    put(call, "value", result, "I", limits.get(kind, _cores(call, kind)))


def _open_device(call: Call, device_id: int) -> Device:
    """A card keeps the limits in what aclrtSetDevice makes (runtime api_impl.cc)."""
    if not call.machine.contexts.of_device.get(device := call.machine.device(device_id)):
        raise Failure(Status.RT_DEV_SETUP_ERROR, f"{device} needs aclrtSetDevice first")
    return device


@api(RUNTIME)
def aclrtSetDeviceResLimit(call: Call, device_id: int, kind: int, value: int) -> None:
    _set_limit(call, _open_device(call, device_id).core_limits, kind, value)


@api(RUNTIME, needs_init=False)
def aclrtGetDeviceResLimit(call: Call, device_id: int, kind: int, result: int) -> None:
    require(value=result)
    _put_limit(call, _open_device(call, device_id).core_limits, kind, result)


@api(RUNTIME)
def aclrtResetDeviceResLimit(call: Call, device_id: int) -> None:
    _open_device(call, device_id).core_limits.clear()


@api(RUNTIME)
def aclrtSetStreamResLimit(call: Call, stream: int, kind: int, value: int) -> None:
    _set_limit(call, call.any_stream(stream).core_limits, kind, value)


@api(RUNTIME, needs_init=False)
def aclrtGetStreamResLimit(call: Call, stream: int, kind: int, result: int) -> None:
    require(value=result)
    found = call.any_stream(stream)
    _put_limit(call, found.device.core_limits | found.core_limits, kind, result)


@api(RUNTIME)
def aclrtResetStreamResLimit(call: Call, stream: int) -> None:
    call.any_stream(stream).core_limits.clear()


@api(RUNTIME)
def aclrtUseStreamResInCurrentThread(call: Call, stream: int) -> None:
    call.thread.resource_stream = call.any_stream(stream)


@api(RUNTIME)
def aclrtUnuseStreamResInCurrentThread(call: Call, stream: int) -> None:
    if call.thread.resource_stream is call.any_stream(stream):
        call.thread.resource_stream = None


@api(RUNTIME, needs_init=False)
def aclrtGetResInCurrentThread(call: Call, kind: int, result: int) -> None:
    require(value=result)
    stream = call.thread.resource_stream
    own = stream.core_limits if stream else {}
    _put_limit(call, own if kind in own else call.context().device.core_limits, kind, result)


@api(RUNTIME, needs_init=False)
def aclrtGetStreamAvailableNum(call: Call, result: int) -> None:
    require(streamCount=result)
    put(call, "streamCount", result, "I", call.context().device.available("streams"))


@api(RUNTIME, needs_init=False)
def aclrtGetEventAvailNum(call: Call, result: int) -> None:
    require(eventCount=result)
    put(call, "eventCount", result, "I", call.context().device.available("events"))
