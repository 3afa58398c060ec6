"""Device, pinned and registered memory."""

import mmap
from collections.abc import Collection

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import get, put, read, require, require_size, require_value
from aclnn_emu._capi.functions.devices import aclrtSynchronizeDevice
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._runtime.blocks import Block, BlockKind, round_up
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.devices import Device

_GIGABYTE_PAGE_POLICIES = (6, 7)
_HOST, _DEVICE, _UNREGISTERED = 0, 1, 2
_MAPPED, _IO_MEMORY, _READ_ONLY, _PINNED = 0x2, 0x4, 0x8, 0x10000000
_MAPPING_FLAGS = _MAPPED | _IO_MEMORY | _READ_ONLY
_MODULE_ID, _DEVICE_ID, _VA_FLAG = 1, 2, 3  # of aclrtMallocAttrType
_DDR_ATTRIBUTES = (0, 2, 3, 6, 7)


def require_gigabyte_pages(call: Call) -> None:
    if not (chip := call.machine.product.chip).has_gigabyte_pages:
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, f"{chip.family} has no pages of 1 GiB")


def _allocate(call: Call, result: int, size: int, policy: int, extra: int = 0) -> None:
    require(devPtr=result)
    require_size(size)
    device, chip = call.context().device, call.machine.product.chip
    if policy in _GIGABYTE_PAGE_POLICIES:
        require_gigabyte_pages(call)
    padding, spare = (extra, 0) if chip.pads_allocations else (0, extra)
    padded = round_up(size, 32) + padding
    block = call.machine.memory.allocate_device(call, device, size, padded, spare)
    put(call, "devPtr", result, "Q", block.address)


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtMalloc(call: Call, result: int, size: int, policy: int) -> None:
    _allocate(call, result, size, policy, 0 if policy in _GIGABYTE_PAGE_POLICIES else 32)


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtMallocAlign32(call: Call, result: int, size: int, policy: int) -> None:
    _allocate(call, result, size, policy)


def _check_configuration(call: Call, pointer: int, kinds: Collection[int], if_null: Status) -> None:
    attributes, count = get(call, "cfg", pointer, "QQ")
    if not attributes:
        raise Failure(if_null if count else Status.RT_PARAM_INVALID, "cfg->attrs is null")
    for at in range(count):
        name = f"cfg->attrs[{at}]"
        kind, value = get(call, name, attributes + 12 * at, "II")
        require_value(name + ".attr", kind, kinds, Status.RT_PARAM_INVALID)
        device = call.context().device
        if kind == _DEVICE_ID and value not in (device.id, device.physical_id):
            message = f"{name} names device {value}, but {device} is current"
            raise Failure(Status.RT_PARAM_INVALID, message)


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtMallocWithCfg(call: Call, result: int, size: int, policy: int, configuration: int) -> None:
    if configuration:
        _check_configuration(call, configuration, range(_VA_FLAG), Status.INVALID_PARAM)
    _allocate(call, result, size, policy & 0xFF)


alias("aclrtMallocCached", aclrtMalloc)


@api(RUNTIME, releases=True)
def aclrtFree(call: Call, address: int) -> None:
    memory = call.machine.memory
    block = memory.owned(address, BlockKind.DEVICE, "devPtr")
    if block.freed_by:  # it went with its device
        call.machine.released_late(call, str(block), block.freed_by)
    memory.free(call, block)


@api(RUNTIME, releases=True)
def aclrtFreeWithDevSync(call: Call, address: int) -> None:
    call.machine.memory.owned(address, BlockKind.DEVICE, "devPtr")
    aclrtSynchronizeDevice(call)
    aclrtFree(call, address)


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtMallocHost(call: Call, result: int, size: int, configuration: int = 0) -> None:
    require(hostPtr=result)
    require_size(size)
    if configuration:
        _check_configuration(call, configuration, (_MODULE_ID, _VA_FLAG), Status.RT_PARAM_INVALID)
    call.context()
    put(call, "hostPtr", result, "Q", call.machine.memory.allocate_pinned(call, size).address)


alias("aclrtMallocHostWithCfg", aclrtMallocHost)


@api(RUNTIME, releases=True)
def aclrtFreeHost(call: Call, address: int) -> None:
    memory = call.machine.memory
    block = memory.owned(address, BlockKind.PINNED, "hostPtr")
    if address in call.machine.memory.registrations:
        _unregister(call, address)
    memory.free(call, block)


@api(RUNTIME, releases=True)
def aclrtFreeHostWithDevSync(call: Call, address: int) -> None:
    call.machine.memory.owned(address, BlockKind.PINNED, "hostPtr")
    aclrtSynchronizeDevice(call)
    aclrtFreeHost(call, address)


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtHostRegisterV2(call: Call, address: int, size: int, flags: int) -> None:
    require(ptr=address)
    require_size(size)
    if not flags or flags & ~(_MAPPING_FLAGS | _PINNED):
        message = f"flag is {flags:#x}; it must be one or more of the ACL_HOST_REG_ flags"
        raise Failure(Status.RT_PARAM_INVALID, message)
    call.context()
    machine, memory = call.machine, call.machine.memory
    if flags & _MAPPING_FLAGS and not (chip := machine.product.chip).maps_host_memory:
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, f"{chip.family} cannot map host memory")
    if address % 4096 or address in memory.addresses:
        message = f"ptr is {address:#x}; it must be host memory at a multiple of 4096"
        raise Failure(Status.RT_PARAM_INVALID, message)
    block = memory.find(address)
    is_pinned = block and block.kind is BlockKind.PINNED and not block.freed_by
    if block and is_pinned and address + size > block.address + block.size:
        raise Failure(
            Status.RT_PARAM_INVALID, f"size is {size}, beyond {block}", rules.OUT_OF_BOUNDS
        )
    if address in machine.memory.registrations or (
        not is_pinned and (block or memory.has_host_block_within(address, size))
    ):
        message = f"part of the {size} bytes at ptr is registered already"
        raise Failure(Status.HOST_MEMORY_ALREADY_REGISTERED, message)
    if block is None:
        read(call, "the end of ptr", address + size - 1, 1)
        block = memory.register(call, address, size)
    assert block.backing is not None
    backing = block.backing[address - block.address :][:size]
    machine.memory.registrations[address] = (
        memory.add(BlockKind.MAPPED_HOST, size, backing, None, call)
        if flags & _MAPPING_FLAGS
        else None
    )


@api(RUNTIME, typical_failure=Status.RT_MEMORY_ALLOCATION)
def aclrtHostRegister(call: Call, address: int, size: int, kind: int, result: int) -> None:
    require(devPtr=result)
    kinds = 0, _IO_MEMORY, _READ_ONLY, _IO_MEMORY | _READ_ONLY
    require_value("type", kind, kinds, Status.RT_FEATURE_NOT_SUPPORT)
    aclrtHostRegisterV2(call, address, size, _MAPPED)
    aclrtHostGetDevicePointer(call, address, result, 0)


@api(RUNTIME)
def aclrtHostGetDevicePointer(call: Call, address: int, result: int, flag: int) -> None:
    require(pHost=address, pDevice=result)
    require_value("flag", flag, [0])
    call.context()
    for start, mapped in call.machine.memory.registrations.items():
        if mapped and start <= address < start + mapped.size:
            put(call, "pDevice", result, "Q", mapped.address + address - start)
            return
    raise Failure(Status.RT_PARAM_INVALID, "pHost is not registered with ACL_HOST_REG_MAPPED")


@api(RUNTIME, releases=True)
def aclrtHostUnregister(call: Call, address: int) -> None:
    require(ptr=address)
    call.context()
    if address not in call.machine.memory.registrations:
        raise Failure(Status.HOST_MEMORY_NOT_REGISTERED, f"ptr is {address:#x}, not registered")
    _unregister(call, address)


def _unregister(call: Call, address: int) -> None:
    machine, memory = call.machine, call.machine.memory
    machine.scheduler.settle()  # the program may release these pages next
    for block in (machine.memory.registrations.pop(address), memory.live.get(address)):
        if block and block.kind is not BlockKind.PINNED:
            memory.free(call, block)


def _live_block(call: Call, address: int) -> Block | None:
    block = call.machine.memory.find(address)
    is_inside = block and not block.freed_by and address < block.address + block.padded_size
    return block if is_inside else None


def device_holding(call: Call, address: int) -> Device | None:
    """None for the host's memory. Freed memory keeps its device, so that its use is reported."""
    block = call.machine.memory.find(address)
    if block is None or block.is_host:
        return None
    return block.device or call.machine.virtual_memory.device_at(address) or call.context().device


@api(RUNTIME)
def aclrtPointerGetAttributes(call: Call, address: int, result: int) -> None:
    require(ptr=address, attributes=result)
    block = _live_block(call, address)
    device = block and (block.device or call.machine.virtual_memory.device_at(address))
    location = _UNREGISTERED if block is None else _HOST if block.is_host else _DEVICE
    page_size = mmap.PAGESIZE if block else 0
    put(call, "attributes", result, "III16x", device.id if device else 0, location, page_size)


@api(RUNTIME)
def aclrtMemGetAddressRange(call: Call, address: int, base: int, size: int) -> None:
    require(ptr=address)
    if not (base or size):
        raise Failure(Status.RT_PARAM_INVALID, "pbase and psize are both null")
    block = _live_block(call, address)
    if block is None:
        raise Failure(Status.RT_PARAM_INVALID, f"ptr is {address:#x}, which is in no live block")
    mapping = call.machine.virtual_memory.mapping_at(address)
    start, length = (mapping[0], mapping[1].size) if mapping else (block.address, block.size)
    for name, pointer, value in (("pbase", base, start), ("psize", size, length)):
        if pointer:
            put(call, name, pointer, "Q", value)


@api(RUNTIME, needs_init=False)
def aclrtGetMemInfo(call: Call, attribute: int, free: int, total: int) -> None:
    require(free=free, total=total)
    require_value("attr", attribute, range(18), Status.RT_INVALID_MEMORY_TYPE)
    device = call.context().device
    is_absent = attribute in _DDR_ATTRIBUTES and not call.machine.product.chip.has_ddr
    put(call, "free", free, "Q", 0 if is_absent else device.free)
    put(call, "total", total, "Q", 0 if is_absent else device.capacity)
