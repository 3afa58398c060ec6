"""Several copies in one call."""

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import get, put, require, require_value
from aclnn_emu._capi.functions.copies import Kind, aclrtMemcpy, aclrtMemcpyAsync
from aclnn_emu._capi.registry import Handler, alias, api
from aclnn_emu._runtime.calls import Call

_MAX_COPIES = 4096
_NO_INDEX = 2**64 - 1


def _copy_each(call: Call, batch: tuple[int, ...], failed: int, *stream: int) -> None:
    """The pointers tell each direction, so the attributes add nothing."""
    *tables, count, attributes, starts, attribute_count = batch
    columns = dict(zip(("dsts", "destMaxs", "srcs", "sizes"), tables, strict=True))
    require(Status.INVALID_PARAM, **columns, attrs=attributes, attrsIndexes=starts)
    require_value("numBatches", count, range(1, _MAX_COPIES + 1))
    require_value("numAttrs", attribute_count, range(1, count + 1), Status.RT_PARAM_INVALID)
    copies = zip(*(get(call, *column, f"{count}Q") for column in columns.items()), strict=True)
    copier: Handler = aclrtMemcpyAsync if stream else aclrtMemcpy
    index = _NO_INDEX
    try:
        for position, copy in enumerate(copies):
            index = position
            copier(call, *copy, Kind.DEFAULT, *stream)
        index = _NO_INDEX
    except Failure as failure:
        failure.message = f"in copy {index}, {failure.message}"
        raise
    finally:
        if failed:
            put(call, "failIndex", failed, "Q", index)


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemcpyBatch(call: Call, *arguments: int) -> None:
    _copy_each(call, arguments[:8], *arguments[8:])


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemcpyBatchV2(call: Call, *arguments: int) -> None:
    _copy_each(call, arguments[:8], 0, *arguments[8:])


alias("aclrtMemcpyBatchAsync", aclrtMemcpyBatch)
alias("aclrtMemcpyBatchAsyncV2", aclrtMemcpyBatchV2)
