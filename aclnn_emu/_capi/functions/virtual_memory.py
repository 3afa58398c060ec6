"""Reserving addresses, and mapping physical memory into them."""

import struct

from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import put, read, require, require_size, require_value
from aclnn_emu._capi.functions.memory import require_gigabyte_pages
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.blocks import BlockKind
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.virtual_memory import GRANULE, Physical

_PROPERTIES = struct.Struct("IIIII4xQ")  # aclrtPhysicalMemProp
_HOST, _DEVICE, _HOST_NUMA = 0, 1, 4
_PHYSICAL_ATTRIBUTES = (4, 5, 10, *range(12, 18))  # ACL_HBM_MEM_ with a page size, and ACL_MEM_
_GIGABYTE_ATTRIBUTES = (10, 14, 17)
_AS_HBM = {12: 5, 13: 4, 14: 10}  # the driver is told the same for ACL_MEM_ as for ACL_HBM_MEM_


def _device_of(call: Call, properties: bytes) -> Device:
    _, _, attribute, device_id, location, _ = _PROPERTIES.unpack(properties)
    require_value("prop->location.type", location, (_HOST, _DEVICE, _HOST_NUMA))
    if location != _DEVICE:
        raise unsupported("physical memory on the host")
    require_value("prop->memAttr", attribute, _PHYSICAL_ATTRIBUTES)
    return call.machine.device(device_id)


@api(RUNTIME)
def aclrtMemGetAllocationGranularity(call: Call, properties: int, option: int, result: int) -> None:
    require(prop=properties, granularity=result)
    _device_of(call, read(call, "prop", properties, _PROPERTIES.size))
    require_value("option", option, (0, 1), Status.RT_PARAM_INVALID)
    put(call, "granularity", result, "Q", GRANULE)


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtReserveMemAddress(
    call: Call, result: int, size: int, alignment: int, expected: int, flags: int
) -> None:
    require(virPtr=result)
    require_size(size)
    require_value("flags", flags, (0, 1))
    if expected:
        raise unsupported("reserving a chosen address")
    put(call, "virPtr", result, "Q", call.machine.virtual_memory.reserve(call, size).address)


@api(RUNTIME, releases=True)
def aclrtReleaseMemAddress(call: Call, address: int) -> None:
    block = call.machine.memory.owned(address, BlockKind.VIRTUAL, "virPtr")
    call.machine.virtual_memory.release(call, block)


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtMallocPhysical(call: Call, result: int, size: int, pointer: int, flags: int) -> None:
    require(handle=result, prop=pointer)
    require_size(size)
    require_value("flags", flags, [0])
    properties = read(call, "prop", pointer, _PROPERTIES.size)
    handle_type, allocation_type, attribute, *_ = _PROPERTIES.unpack(properties)
    require_value("prop->handleType", handle_type, [0])
    require_value("prop->allocationType", allocation_type, [0])
    device, context = _device_of(call, properties), call.thread.context
    if attribute in _GIGABYTE_ATTRIBUTES:
        require_gigabyte_pages(call)
    if context and device is not context.device:  # as reported from an A3 on CANN 9.0
        message = f"prop->location names {device}; a card requires the current {context.device}"
        raise Failure(Status.RT_DRV_INTERNAL_ERROR, message)
    physical = call.machine.virtual_memory.allocate(call, device, size, properties)
    put(call, "handle", result, "Q", physical.handle)


@api(RUNTIME, releases=True)
def aclrtFreePhysical(call: Call, handle: int) -> None:
    call.machine.virtual_memory.free(call, call.machine.handles.get(handle, Physical, "handle"))


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtMapMem(call: Call, address: int, size: int, offset: int, handle: int, flags: int) -> None:
    require(virPtr=address, handle=handle)
    require_size(size)
    require_value("flags", flags, [0])
    require_value("offset", offset, [0], Status.RT_PARAM_INVALID)
    physical = call.machine.handles.get(handle, Physical, "handle")
    call.machine.virtual_memory.map(address, size, physical)


@api(RUNTIME, releases=True)
def aclrtUnmapMem(call: Call, address: int) -> None:
    require(virPtr=address)
    call.machine.scheduler.settle()  # queued work cannot take these pages along
    call.machine.virtual_memory.unmap(call, address)


@api(RUNTIME)
def aclrtMemSetAccess(call: Call, address: int, size: int, descriptions: int, count: int) -> None:
    """Every device may read and write mapped memory already, so only that can be granted."""
    require(Status.RT_PARAM_INVALID, virPtr=address, desc=descriptions)
    require_size(size)
    require_value("count", count, range(1, 1025))
    if call.machine.virtual_memory.device_at(address) is None:
        raise Failure(Status.RT_PARAM_INVALID, f"virPtr is {address:#x}, which is not mapped")
    for flags, device_id, location in struct.iter_unpack(
        "III12x", read(call, "desc", descriptions, 24 * count)
    ):
        if (flags, location) != (3, _DEVICE):
            raise unsupported("any access to mapped memory but reading and writing by a device")
        if device_id not in (known := [each.physical_id for each in call.machine.devices]):
            message = f"desc names device {device_id}; it takes the driver's ids, which are {known}"
            raise Failure(Status.RT_DRV_INTERNAL_ERROR, message)


@api(RUNTIME)
def aclrtMemGetAllocationPropertiesFromHandle(call: Call, handle: int, result: int) -> None:
    """They come from the driver, so they have its id of the device (memory.cpp)."""
    physical = call.machine.handles.get(handle, Physical, "handle")
    _, _, attribute, _, location, reserve = _PROPERTIES.unpack(physical.properties)
    if not call.machine.product.chip.has_ddr:
        attribute = _AS_HBM.get(attribute, attribute)
    fields = 0, 0, attribute, physical.device.physical_id, location, reserve
    put(call, "prop", result, _PROPERTIES.format, *fields)
