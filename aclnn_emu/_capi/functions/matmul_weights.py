"""The room that a weight needs before aclnnTransMatmulWeight pads it to whole tiles."""

import math

from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACLNN
from aclnn_emu._capi.arguments import put, require
from aclnn_emu._capi.registry import api
from aclnn_emu._nn.descriptors import IntArray
from aclnn_emu._nn.storage import tiled_shape
from aclnn_emu._runtime.calls import Call


def _put_size(call: Call, handle: int, bits: int, result: int, *, is_v2: bool) -> None:
    """The size counts elements, not bytes."""
    # Few programs come here, and the others should not pay for this import.
    from aclnn_emu._ops.matmul.tiling import require_weight_rank

    require(Status.PARAM_NULLPTR, weightTensorSize=result)
    shape = call.machine.handles.get(handle, IntArray, "tensorShape").values
    require_weight_rank("tensorShape", shape, call.machine.product.chip, is_batched=is_v2)
    size = math.prod(tiled_shape(shape, bits))
    if min(shape) < is_v2 or size >= 1 << 63:
        allowed = f"sizes of at least {int(is_v2)}, and fewer than 2^63 elements"
        raise Failure(Status.PARAM_INVALID, f"tensorShape is {list(shape)}; allowed: {allowed}")
    put(call, "weightTensorSize", result, "Q", size)


@api(ACLNN)
def aclnnCalculateMatmulWeightSize(call: Call, shape: int, result: int) -> None:
    _put_size(call, shape, DType.FLOAT16.bits, result, is_v2=False)


@api(ACLNN)
def aclnnCalculateMatmulWeightSizeV2(call: Call, shape: int, dtype: int, result: int) -> None:
    """Every dtype but the two 16-bit floats gets the tiles of INT8."""
    chip = call.machine.product.chip
    if not chip.has_quantized_matmul:
        raise Failure(Status.RUNTIME_ERROR, f"{chip.family} lacks this function")
    _put_size(call, shape, 16 if dtype in (DType.FLOAT16, DType.BF16) else 8, result, is_v2=True)
