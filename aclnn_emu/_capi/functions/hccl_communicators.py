"""HCCL's communicators: making them, asking about them, and destroying them."""

import functools
import os

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.prototypes import status_codes
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import HCCL
from aclnn_emu._capi.arguments import get, put, read, read_text, require, require_value
from aclnn_emu._capi.errors import c_string
from aclnn_emu._capi.registry import api
from aclnn_emu._collectives import seeds, support
from aclnn_emu._collectives.communicators import Communicator, World
from aclnn_emu._collectives.groups import group_of
from aclnn_emu._collectives.joining import Joining
from aclnn_emu._collectives.waits import outstanding
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.devices import Device

_NULL, _BAD = Status.HCCL_E_PTR, Status.HCCL_E_PARA
_MOST_RANKS = 16  # each needs a device of its own
_NOT_SET = 0xFFFFFFFF
_CONFIG_MAGIC = 0xF0F0F0F0
_NAME_OFFSET, _NAME_BYTES, _FIRST_WITH_NAME = 32, 128, 3
_CAPABILITIES = 12  # HCCL_COMM_CONFIG_RESERVED


def _communicator(call: Call, handle: int) -> Communicator:
    return call.machine.handles.get(handle, Communicator, "comm")


def _device(call: Call) -> Device:
    support.require_function(call.machine.product.family, call.api)
    try:
        return call.context().device
    except Failure as failure:
        raise failure.with_status(Status.HCCL_E_RUNTIME) from None


def _configured_name(call: Call, config: int) -> str:
    """The other fields tune the transport, and change no result."""
    _, magic, version, _, buffer_size, deterministic = get(call, "config", config, "QIIQII")
    if magic != _CONFIG_MAGIC:
        raise Failure(_BAD, "config was not prepared by HcclCommConfigInit")
    if not buffer_size:
        raise Failure(_BAD, "hcclBufferSize is 0; it must be at least 1")
    if version > 1 and deterministic != _NOT_SET:
        require_value("hcclDeterministic", deterministic, range(3), _BAD)
    if version < _FIRST_WITH_NAME:
        return ""
    name = read(call, "config", config + _NAME_OFFSET, _NAME_BYTES - 1)
    return os.fsdecode(name.partition(b"\0")[0])


def _apply_buffer_size(call: Call, config: int, result: int) -> None:
    """Some tilings go by HCCL_BUFFSIZE even so. The larger size never blames a correct call."""
    *_, size = get(call, "config", config, "QIIQI")
    if size != _NOT_SET:
        made = _communicator(call, *get(call, "comm", result, "Q"))
        made.buffer_mib = max(made.buffer_mib, size)


def _join(
    call: Call, seed: str, name: str, rank: int, size: int, result: int, alone_for: float = 0
) -> None:
    require_value("the number of ranks", size, range(1, _MOST_RANKS + 1), _BAD)
    require_value("rank", rank, range(size), _BAD)
    put(call, "comm", result, "Q", 0)
    communicator = Communicator(call.machine.part(World), seed, name, rank, size, _device(call))
    call.machine.handles.add(communicator, call)
    group_of(call).add_joining(Joining(call, communicator, alone_for))
    put(call, "comm", result, "Q", communicator.handle)


@api(HCCL)
def HcclGetRootInfo(call: Call, result: int) -> None:
    put(call, "rootInfo", result, f"{seeds.ROOT_INFO_BYTES}s", seeds.new_root_info())


def _join_root(call: Call, size: int, root_info: int, rank: int, name: str, result: int) -> None:
    require(_NULL, rootInfo=root_info, comm=result)
    seed = seeds.seed_of(read(call, "rootInfo", root_info, seeds.ROOT_INFO_BYTES))
    _join(call, seed, name or f"group_{seed}", rank, size, result)


@api(HCCL)
def HcclCommInitRootInfo(call: Call, size: int, root_info: int, rank: int, result: int) -> None:
    _join_root(call, size, root_info, rank, "", result)


@api(HCCL)
def HcclCommInitRootInfoConfig(
    call: Call, size: int, root_info: int, rank: int, config: int, result: int
) -> None:
    _join_root(call, size, root_info, rank, _configured_name(call, config), result)
    _apply_buffer_size(call, config, result)


def _join_table(call: Call, path: int, rank: int, name: str, result: int) -> None:
    require(_NULL, clusterInfo=path, comm=result)
    size, seed, alone_for = seeds.read_rank_table(read_text(call, "clusterInfo", path))
    _join(call, seed, name or "hccl_world_group", rank, size, result, alone_for)


@api(HCCL)
def HcclCommInitClusterInfo(call: Call, path: int, rank: int, result: int) -> None:
    _join_table(call, path, rank, "", result)


@api(HCCL)
def HcclCommInitClusterInfoConfig(
    call: Call, path: int, rank: int, config: int, result: int
) -> None:
    _join_table(call, path, rank, _configured_name(call, config), result)
    _apply_buffer_size(call, config, result)


@api(HCCL)
def HcclCommInitAll(call: Call, size: int, device_ids: int, results: int) -> None:
    machine = call.machine
    support.require_function(machine.product.family, call.api)
    require_value("ndev", size, range(1, len(machine.devices) + 1), _BAD)
    require(_NULL, devices=device_ids, comms=results)
    ids = get(call, "devices", device_ids, f"{size}i")
    for at, each in enumerate(ids):
        unused = [other for other in range(len(machine.devices)) if other not in ids[:at]]
        require_value(f"devices[{at}]", each, unused, _BAD)
    put(call, "comms", results, f"{8 * size}x")
    world, seed = machine.part(World), seeds.new_seed()
    for rank, each in enumerate(ids):
        member = Communicator(world, seed, f"group_{seed}", rank, size, machine.devices[each])
        member.processes = dict.fromkeys(range(size), world.process)
        for other in member.processes.keys() - {rank}:
            member.add_link(other, world.local_link)
        put(call, "comms", results + 8 * rank, "Q", machine.handles.add(member, call).handle)


@api(HCCL)
def HcclCreateSubCommConfig(
    call: Call, parent: int, size: int, ids: int, number: int, rank: int, config: int, result: int
) -> None:
    require(_NULL, subComm=result)
    if not ids and number == _NOT_SET:
        return  # how a rank says that it is no member (hcomm op_base.cc)
    require(_NULL, comm=parent, rankIds=ids, config=config)
    whole = _communicator(call, *get(call, "comm", parent, "Q"))
    require_value("rankNum", size, range(1, whole.size + 1), _BAD)
    ranks = get(call, "rankIds", ids, f"{size}I")
    for at, each in enumerate(ranks):
        unused = [other for other in range(whole.size) if other not in ranks[:at]]
        require_value(f"rankIds[{at}]", each, unused, _BAD)
    require_value("subCommRankId", rank, range(size), _BAD)
    if ranks[rank] != whole.rank:
        message = (
            f"rankIds[{rank}] is {ranks[rank]}, but the caller is rank {whole.rank} of {whole}"
        )
        raise Failure(_BAD, message)
    name = _configured_name(call, config) or f"{whole.name}_sub_{number}"
    whole.require_joined()
    put(call, "subComm", result, "Q", 0)
    part = call.machine.handles.add(whole.split(ranks, number, name), call)
    put(call, "subComm", result, "Q", part.handle)
    _apply_buffer_size(call, config, result)


@api(HCCL, releases=True)
def HcclCommDestroy(call: Call, handle: int) -> None:
    communicator = _communicator(call, handle)
    communicator.require_joined()
    for goal in outstanding(communicator):
        call.machine.scheduler.wait(call, goal, None, Status.HCCL_E_TIMEOUT)
    _communicator(call, handle).leave(call, "it has destroyed its communicator")
    call.machine.handles.remove(communicator, call)


@api(HCCL, is_query=True)
def HcclGetRankSize(call: Call, handle: int, result: int) -> None:
    put(call, "rankSize", result, "I", _communicator(call, handle).size)


@api(HCCL, is_query=True)
def HcclGetRankId(call: Call, handle: int, result: int) -> None:
    put(call, "rank", result, "I", _communicator(call, handle).rank)


@api(HCCL, is_query=True)
def HcclGetCommName(call: Call, handle: int, result: int) -> None:
    name = os.fsencode(_communicator(call, handle).name)[: _NAME_BYTES - 1]
    put(call, "commName", result, f"{len(name) + 1}s", name)


@api(HCCL)
def HcclCommGetHandleWithName(call: Call, name_address: int, result: int) -> None:
    require(_NULL, commName=name_address, comm=result)
    name, device = read_text(call, "commName", name_address), _device(call)
    if not (communicator := call.machine.part(World).named(name, device)):
        raise Failure(_BAD, f"commName is {name!r}, but {device} has no such communicator")
    put(call, "comm", result, "Q", communicator.handle)


@api(HCCL, is_query=True)
def HcclGetCommAsyncError(call: Call, handle: int, result: int) -> None:
    verdict = _communicator(call, handle).inbox.verdict
    put(call, "asyncError", result, "i", verdict.status if verdict else 0)


@functools.cache
def _error_text(name: str) -> tuple[object, int]:
    return c_string(name)


@api(HCCL, on_failure=0, is_query=True)
def HcclGetErrorString(call: Call, status: int) -> int:
    names = {code: name for name, code in status_codes().items() if name.startswith("HCCL_")}
    return _error_text(names.get(status, "unknown error") if status else "no error")[1]


@api(HCCL, on_failure=0, is_query=True)
def HcclGetCommConfigCapability(call: Call) -> int:
    return _CAPABILITIES


@api(HCCL)
def HcclGroupStart(call: Call) -> None:
    group_of(call).depth += 1


@api(HCCL, releases=True)
def HcclGroupEnd(call: Call) -> None:
    if not group_of(call).depth:
        raise support.not_supported("this thread has not called HcclGroupStart")
    group_of(call).end()
