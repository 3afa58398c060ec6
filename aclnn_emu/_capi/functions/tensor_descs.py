"""aclTensorDesc: a dtype, a shape and a format, kept on the host. Programs size buffers by it."""

import math

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL
from aclnn_emu._capi.arguments import get, put, read_text, require
from aclnn_emu._capi.errors import c_string
from aclnn_emu._capi.functions.utilities import aclDataTypeSize
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._runtime.calls import Call

_UNKNOWN_RANK = -2  # as the first size, and as the answer about the rank
_UNDEFINED = -1  # a dtype or a format
_MAX_RANK = 1 << 16  # so that a wild count is refused before anything is read
_NO_NAME = c_string("")


class TensorDesc(Handled):
    kind = "tensor description"
    c_type = "aclTensorDesc"
    if_invalid = Status.INVALID_PARAM

    def __init__(self, dtype: int, shape: tuple[int, ...], form: int) -> None:
        self.dtype = dtype
        self.shape = shape
        self.format = form
        self.name = _NO_NAME


def _desc(call: Call, handle: int) -> TensorDesc:
    return call.machine.handles.get(handle, TensorDesc, "desc")


def _shape(call: Call, rank: int, dims: int) -> tuple[int, ...]:
    if not 0 <= rank <= _MAX_RANK:
        raise Failure(Status.INVALID_PARAM, f"numDims is {rank}; allowed: 0 to {_MAX_RANK}")
    return get(call, "dims", dims, f"{rank}q") if rank else ()


def _fitting(count: int, what: str) -> int:
    if count >> 64:
        raise Failure(Status.INVALID_PARAM, f"the number of {what} does not fit in size_t")
    return count


@api(ACL, on_failure=0, may_fail=True)
def aclCreateTensorDesc(call: Call, dtype: int, rank: int, dims: int, form: int) -> int:
    return call.machine.handles.add(TensorDesc(dtype, _shape(call, rank, dims), form), call).handle


@api(ACL, on_failure=0, releases=True)
def aclDestroyTensorDesc(call: Call, handle: int) -> None:
    if handle:
        call.machine.handles.remove(_desc(call, handle), call)


@api(ACL, on_failure=_UNDEFINED)
def aclGetTensorDescType(call: Call, handle: int) -> int:
    return _desc(call, handle).dtype


@api(ACL, on_failure=_UNDEFINED)
def aclGetTensorDescFormat(call: Call, handle: int) -> int:
    return _desc(call, handle).format


@api(ACL, on_failure=0)
def aclGetTensorDescNumDims(call: Call, handle: int) -> int:
    shape = _desc(call, handle).shape
    return _UNKNOWN_RANK % 2**64 if shape[:1] == (_UNKNOWN_RANK,) else len(shape)


@api(ACL, on_failure=-1)
def aclGetTensorDescDim(call: Call, handle: int, index: int) -> int:
    shape = _desc(call, handle).shape
    if index >= len(shape):
        raise Failure(Status.INVALID_PARAM, f"index is {index}, but the rank is {len(shape)}")
    return shape[index]


@api(ACL)
def aclGetTensorDescDimV2(call: Call, handle: int, index: int, result: int) -> None:
    put(call, "dimSize", result, "q", aclGetTensorDescDim(call, handle, index))


@api(ACL, on_failure=0)
def aclGetTensorDescElementCount(call: Call, handle: int) -> int:
    """0 while a size is unknown."""
    shape = _desc(call, handle).shape
    return _fitting(math.prod(max(size, 0) for size in shape), "elements")


@api(ACL, on_failure=0)
def aclGetTensorDescSize(call: Call, handle: int) -> int:
    each = aclDataTypeSize(call, _desc(call, handle).dtype)
    return _fitting(aclGetTensorDescElementCount(call, handle) * each, "bytes")


@api(ACL, on_failure=0)
def aclSetTensorDescName(call: Call, handle: int, name: int) -> None:
    _desc(call, handle).name = c_string(read_text(call, "name", name) if name else "")


@api(ACL, on_failure=_NO_NAME[1])
def aclGetTensorDescName(call: Call, handle: int) -> int:
    return (_desc(call, handle).name if handle else _NO_NAME)[1]


@api(ACL)
def aclSetTensorOriginFormat(call: Call, handle: int, form: int) -> None:
    if handle:  # the setters of formats ignore null (ge tensor_desc_internal.cpp)
        _desc(call, handle).format = form


@api(ACL)
def aclSetTensorOriginShape(call: Call, handle: int, rank: int, dims: int) -> None:
    require(dims=dims)
    _desc(call, handle).shape = _shape(call, rank, dims)


# The rest describe the storage. No function reads that back; only a compiled operator would.


@api(ACL)
def aclSetTensorFormat(call: Call, handle: int, form: int) -> None:
    if handle:
        _desc(call, handle)


@api(ACL)
def aclSetTensorShape(call: Call, handle: int, rank: int, dims: int) -> None:
    require(dims=dims)
    _desc(call, handle)
    _shape(call, rank, dims)


@api(ACL)
def aclSetTensorPlaceMent(call: Call, handle: int, memory_type: int) -> None:
    _desc(call, handle)


alias("aclSetTensorStorageFormat", aclSetTensorFormat)
alias("aclSetTensorStorageShape", aclSetTensorShape)
