"""Several copies between the host and devices in one call."""

import bisect
from itertools import pairwise

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import get, put, require, require_value
from aclnn_emu._capi.functions.copies import Kind, aclrtMemcpyAsync, copy_at_once
from aclnn_emu._capi.functions.memory import device_holding
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.capture import require_synchronous_allowed

_MAX_COPIES = 4096  # unless they are queued
_MAX_QUEUED_COPIES = 1 << 24  # ours, so that a wild count is refused before anything is read
_NO_INDEX = 2**64 - 1
_HOST, _DEVICE, _HOST_NUMA = 0, 1, 4
_Row = tuple[int, ...]


def _attributes(call: Call, address: int, count: int) -> list[_Row]:
    """Of each: the id and type of dstLoc, then those of srcLoc."""
    rows = [get(call, "attrs", address + 32 * at, "4I2Q") for at in range(count)]
    for at, row in enumerate(rows):
        if any(row[4:]):
            raise Failure(Status.INVALID_PARAM, f"attrs[{at}].rsv must be all zeros")
    return rows


def _starts(call: Call, address: int, count: int, copies: int) -> _Row:
    starts = get(call, "attrsIndexes", address, f"{count}Q")
    if starts[0] or any(first >= second for first, second in pairwise((*starts, copies))):
        message = f"attrsIndexes must start at 0, ascend, and stay below numBatches, {copies}"
        raise Failure(Status.RT_PARAM_INVALID, message)
    return starts


def _check_ends(call: Call, target: int, source: int, attribute: _Row) -> None:
    require(Status.RT_PARAM_INVALID, dst=target, src=source)
    devices = [device_holding(call, address) for address in (target, source)]
    for name, device, at in zip(("dst", "src"), devices, (0, 2), strict=True):
        number, kind = attribute[at : at + 2]
        if (number, kind) != (device.id, _DEVICE) if device else kind not in (_HOST, _HOST_NUMA):
            place = device or "the host"
            message = f"{name} is on {place}, but {name}Loc has type {kind} and id {number}"
            raise Failure(Status.RT_PARAM_INVALID, message)
    if devices.count(None) != 1:
        raise Failure(Status.RT_PARAM_INVALID, "one end must be on the host, and one on a device")


def _copy(call: Call, target: int, limit: int, source: int, size: int, *stream: int) -> None:
    """A capture forbids only the queued form, and only with pageable memory (api_impl.cc)."""
    if stream:
        if not all(map(call.machine.memory.find, (target, source))):
            require_synchronous_allowed(call, Status.RT_CAPTURE_MODE_NOT_SUPPORT)
        aclrtMemcpyAsync(call, target, limit, source, size, Kind.DEFAULT, *stream)
    elif size:
        copy_at_once(call, target, source, size, Kind.DEFAULT)


def _copy_each(call: Call, batch: _Row, failed: int, *stream: int) -> None:
    *tables, count, attributes, indexes, attribute_count = batch
    columns = dict(zip(("dsts", "destMaxs", "srcs", "sizes"), tables, strict=True))
    require(sizes=columns["sizes"])
    require_value("numBatches", count, range(1, _MAX_QUEUED_COPIES + 1))
    if failed:
        put(call, "failIndex", failed, "Q", _NO_INDEX)
    if not any(get(call, "sizes", columns["sizes"], f"{count}Q")):
        return
    require(Status.INVALID_PARAM, **columns, attrs=attributes, attrsIndexes=indexes)
    copies = list(zip(*(get(call, *each, f"{count}Q") for each in columns.items()), strict=True))
    for index, (_, limit, _, size) in enumerate(copies):
        if size > limit:
            message = f"sizes[{index}] is {size}, but destMaxs[{index}] is only {limit}"
            raise Failure(Status.INVALID_PARAM, message)
    if not (chip := call.machine.product.chip).has_batch_copies:
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, f"{chip.family} has no batched copies")
    require_value("numAttrs", attribute_count, range(1, count + 1), Status.RT_PARAM_INVALID)
    if not stream:
        require_value("numBatches", count, range(1, _MAX_COPIES + 1), Status.RT_PARAM_INVALID)
    rows = _attributes(call, attributes, attribute_count)
    starts = _starts(call, indexes, attribute_count, count)
    try:
        for index, (target, _, source, size) in enumerate(copies):
            if size:
                _check_ends(call, target, source, rows[bisect.bisect(starts, index) - 1])
            elif stream:
                message = "the size is 0, which a queued batch takes only if all sizes are"
                raise Failure(Status.RT_PARAM_INVALID, message)
        failed = 0  # only those checks set failIndex
        for index in range(count):
            _copy(call, *copies[index], *stream)
    except Failure as failure:
        failure.message = f"in copy {index}, {failure.message}"
        if failed:
            put(call, "failIndex", failed, "Q", index)
        raise


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemcpyBatch(call: Call, *arguments: int) -> None:
    require(failIndex=arguments[8])
    _copy_each(call, arguments[:8], *arguments[8:])


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemcpyBatchV2(call: Call, *arguments: int) -> None:
    _copy_each(call, arguments[:8], 0, *arguments[8:])


alias("aclrtMemcpyBatchAsync", aclrtMemcpyBatch)
alias("aclrtMemcpyBatchAsyncV2", aclrtMemcpyBatchV2)
