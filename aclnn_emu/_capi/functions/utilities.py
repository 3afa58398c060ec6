"""Half-precision helpers, data buffers, the application log and the toolkit's attributes."""

import math
import struct

import numpy as np

from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL
from aclnn_emu._capi.arguments import put, require, require_value
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._runtime.blocks import address_of
from aclnn_emu._runtime.calls import Call

_LARGEST_HALF = 65504.0
_CANN_ATTRIBUTES = np.arange(3, dtype=np.int32)  # INF_NAN, BF16, JIT_COMPILE


@api(ACL, on_failure=0, is_query=True)
def aclFloatToFloat16(call: Call, value: float) -> int:
    """Saturates: infinities and NaN become the largest finite value too."""
    if not abs(value) < _LARGEST_HALF:
        value = math.copysign(_LARGEST_HALF, value)
    return int.from_bytes(struct.pack("<e", value), "little")


@api(ACL, on_failure=0, is_query=True)
def aclFloat16ToFloat(call: Call, bits: int) -> float:
    """The highest exponent is an ordinary one here."""
    exponent, fraction = bits >> 10 & 0x1F, bits & 0x3FF
    magnitude = math.ldexp(fraction + (0x400 if exponent else 0), max(exponent, 1) - 25)
    return -magnitude if bits & 0x8000 else magnitude


@api(ACL, on_failure=0, is_query=True)
def aclDataTypeSize(call: Call, code: int) -> int:
    dtype = dtype_of(code)
    if code in (DType.UNDEFINED, DType.STRING):
        return 0
    is_unlisted = dtype is DType.UNDEFINED or dtype >= DType.FLOAT6_E3M2
    return 8 if is_unlisted else dtype.itemsize


class DataBuffer(Handled):
    kind = "data buffer"
    c_type = "aclDataBuffer"
    if_invalid = Status.INVALID_PARAM

    def __init__(self, address: int, size: int) -> None:
        self.address = address
        self.size = size


def _buffer(call: Call, handle: int) -> DataBuffer:
    return call.machine.handles.get(handle, DataBuffer, "dataBuffer")


@api(ACL, on_failure=0, may_fail=True)
def aclCreateDataBuffer(call: Call, address: int, size: int) -> int:
    return call.machine.handles.add(DataBuffer(address, size), call).handle


@api(ACL, releases=True)
def aclDestroyDataBuffer(call: Call, handle: int) -> None:
    call.machine.handles.remove(_buffer(call, handle), call)


@api(ACL)
def aclUpdateDataBuffer(call: Call, handle: int, address: int, size: int) -> None:
    buffer = _buffer(call, handle)
    buffer.address, buffer.size = address, size


@api(ACL, on_failure=0)
def aclGetDataBufferAddr(call: Call, handle: int) -> int:
    return handle and _buffer(call, handle).address


@api(ACL, on_failure=0)
def aclGetDataBufferSizeV2(call: Call, handle: int) -> int:
    return handle and _buffer(call, handle).size


alias("aclGetDataBufferSize", aclGetDataBufferSizeV2)


@api(ACL, on_failure=0)
def aclAppLog(call: Call, *arguments: int) -> None:
    """Hardware writes to the toolkit's log files, which the emulator does not keep."""


def _available_attributes(call: Call) -> int:
    """The first two go together. A card has the last too, but there is no compiler here."""
    return 2 if call.machine.product.chip.has_bf16 else 0


@api(ACL, is_query=True, may_fail=False)
def aclGetCannAttributeList(call: Call, result: int, count: int) -> None:
    require(cannAttrList=result, num=count)
    put(call, "cannAttrList", result, "Q", address_of(_CANN_ATTRIBUTES))
    put(call, "num", count, "Q", _available_attributes(call))


@api(ACL, is_query=True, may_fail=False)
def aclGetCannAttribute(call: Call, attribute: int, result: int) -> None:
    require(value=result)
    require_value("cannAttr", attribute, range(_CANN_ATTRIBUTES.size))
    put(call, "value", result, "i", attribute < _available_attributes(call))
