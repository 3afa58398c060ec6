"""Packs scales and offsets for the cube unit, on the host."""

import numpy as np

from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACLNN
from aclnn_emu._capi.arguments import put, read, require
from aclnn_emu._capi.host_arrays import hand_over
from aclnn_emu._capi.registry import api
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._runtime.blocks import round_up
from aclnn_emu._runtime.calls import Call

_MOST_VALUES = 1 << 24


@api(ACLNN)
def aclnnTransQuantParam(
    call: Call, scales: int, count: int, offsets: int, offset_count: int, result: int, length: int
) -> None:
    """Unlike the operators of that name, it keeps a scale's low bits (quant_util.cpp)."""
    # Few programs come here, and the others should not pay for these imports.
    from aclnn_emu._ops.quantization.casts import half_away
    from aclnn_emu._ops.quantization.packed import packed_offsets, packed_scales

    def floats(name: str, address: int, size: int) -> np.typing.NDArray[np.float32]:
        if not address or not 0 < size <= _MOST_VALUES:
            given = f"{name} is {address:#x}, with {size} values"
            raise invalid(f"{given}; it must point to 1 to {_MOST_VALUES}")
        return np.frombuffer(read(call, name, address, 4 * size), np.float32)

    scale = floats("scaleArray", scales, count)
    offset = floats("offsetArray", offsets, offset_count) if offsets or offset_count else scale[:0]
    require(Status.PARAM_NULLPTR, quantParam=result, quantParamSize=length)
    size = max(count, offset_count)
    words = np.zeros(size if size == 1 else round_up(size, 16), np.uint64)
    words[:count] = packed_scales(scale)
    words[:offset_count] |= packed_offsets(half_away(offset))
    put(call, "quantParamSize", length, "Q", words.size)
    hand_over(call, "quantParam", result, words.tobytes())
