"""The mstx annotations. Those on memory go to the pool checker; marks and ranges do nothing."""

import functools
import itertools
import struct
import zlib
from collections.abc import Iterator

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL
from aclnn_emu._capi.arguments import get, put, read, read_text
from aclnn_emu._capi.functions.recording import say_unrecorded
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._checks.chunks import Domain
from aclnn_emu._checks.pools import PoolChecker
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine

_ANNOTATES = api(ACL, on_failure=0)
_NAMES = api(ACL, on_failure=0, is_fleeting=True)  # torch_npu calls these twice for each tensor
_ENDS = api(ACL, on_failure=0, releases=True)

_RANGE, _REFERENCE = "IPQ", "iP"
_BY_POINTER, _BY_HANDLE = range(2)
_MAX_BATCH = 1 << 24
_FIRST_DOMAIN = 0x0AD0 << 32
_SANITIZER = 0x1002


class _Annotations:
    def __init__(self, machine: Machine) -> None:
        self.domains: dict[int, Domain] = {}
        self.range_ids = itertools.count(1)


def _domain(call: Call, handle: int, name: str = "") -> Domain:
    """Any handle serves, since a program may keep one across aclnn_emu_reset."""
    domains = call.machine.part(_Annotations).domains
    return domains.get(handle) or domains.setdefault(handle, Domain(name))


def _array(call: Call, name: str, at: int, count: int, layout: str) -> Iterator[tuple[int, ...]]:
    if count > _MAX_BATCH:
        raise Failure(Status.INVALID_PARAM, f"{name} has {count} elements; at most {_MAX_BATCH}")
    data = read(call, name, at, count * struct.calcsize(layout)) if count else b""
    return struct.iter_unpack(layout, data)


@functools.lru_cache(maxsize=64)
def _handle_of(name: str) -> int:
    return _FIRST_DOMAIN + zlib.crc32(ascii(name).encode())


@_NAMES
def mstxDomainCreateA(call: Call, name: int) -> int:
    text = read_text(call, "name", name)
    _domain(call, handle := _handle_of(text), text)
    return handle


@_ENDS
def mstxDomainDestroy(call: Call, domain: int) -> None:
    if ended := call.machine.part(_Annotations).domains.pop(domain, None):
        call.machine.part(PoolChecker).end_domain(ended)


@_NAMES
def mstxMemHeapRegister(call: Call, domain: int, desc: int) -> int:
    pools, owner = call.machine.part(PoolChecker), _domain(call, domain)
    if owner.is_torch:  # whose heaps are running totals, not ranges
        return pools.new_handle()
    _, _, described = get(call, "desc", desc, "iiP")
    _, address, size = get(call, "typeSpecificDesc", described, _RANGE)
    return pools.add_heap(owner, address, size)


@_ENDS
def mstxMemHeapUnregister(call: Call, domain: int, heap: int) -> None:
    call.machine.part(PoolChecker).remove_heap(heap)


@_ANNOTATES
def mstxMemRegionsRegister(call: Call, domain: int, desc: int) -> None:
    heap, kind, count, ranges, out = get(call, "desc", desc, "PiNPP")
    pools, owner = call.machine.part(PoolChecker), _domain(call, domain)
    handles = [
        pools.take(call, owner, address, size)
        for _, address, size in _array(call, "regionDescArray", ranges, count, _RANGE)
    ]
    # torch_npu sets only the count and the ranges, so its `out` is whatever the stack held.
    is_filled_in = not owner.is_torch and kind == 0 and (not heap or pools.has_issued(heap))
    if out and handles and is_filled_in:
        put(call, "regionHandleArrayOut", out, f"{count}P", *handles)


@_ENDS
def mstxMemRegionsUnregister(call: Call, domain: int, desc: int) -> None:
    count, references = get(call, "desc", desc, "NP")
    pools = call.machine.part(PoolChecker)
    for kind, value in _array(call, "refArray", references, count, _REFERENCE):
        if kind == _BY_POINTER:
            pools.release_at(call, _domain(call, domain), value)
        elif kind == _BY_HANDLE:
            pools.release(call, value)
        else:
            raise Failure(Status.INVALID_PARAM, f"refType is {kind}; allowed: 0, 1")


@_ANNOTATES
def mstxGetToolId(call: Call, tool: int) -> None:
    put(call, "id", tool, "Q", _SANITIZER)


@_ANNOTATES
def mstxRangeStartA(call: Call, *arguments: int) -> int:
    say_unrecorded(call)
    return next(call.machine.part(_Annotations).range_ids)


@_ANNOTATES
def mstxMarkA(call: Call, *arguments: int) -> None:
    say_unrecorded(call)


@_ANNOTATES
def mstxRangeEnd(call: Call, *arguments: int) -> None:
    """As on a card with no profiler attached."""


alias("mstxDomainRangeStartA", mstxRangeStartA)
alias("mstxDomainMarkA", mstxMarkA)
alias("mstxDomainRangeEnd", mstxRangeEnd)
alias("mstxMemPermissionsAssign", mstxRangeEnd)
