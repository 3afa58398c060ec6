"""The storage that a tensor needs in another format, which a program asks before it converts."""

import math

from aclnn_emu._base import rules, shim
from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._base.findings import Finding, Party
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACLNN
from aclnn_emu._capi.arguments import put, require, require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._nn.descriptors import IntArray, Tensor
from aclnn_emu._nn.infos import TensorInfo
from aclnn_emu._nn.layout import WIDTH_BY_FORMAT
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._runtime.calls import Call


@api(ACLNN)
def aclnnNpuFormatCastCalculateSizeAndFormat(
    call: Call, handle: int, form: int, dtype: int, sizes: int, count: int, actual: int
) -> None:
    # Few programs come here, and the others should not pay for this import.
    from aclnn_emu._capi.functions.format_choice import storage_after_cast

    require(Status.PARAM_INVALID, srcTensor=handle)
    require(Status.PARAM_NULLPTR, dstShape=sizes, dstShapeSize=count, actualFormat=actual)
    source = TensorInfo("srcTensor", call.machine.handles.get(handle, Tensor, "srcTensor").layout)
    shape, form = storage_after_cast(source, form, dtype, call.machine.product.chip)
    is_unlisted = dtype not in (DType.INT8, DType.FLOAT8_E4M3FN)  # aclnn_npu_format_cast.cpp
    if WIDTH_BY_FORMAT.get(form) == 32 and is_unlisted and call.machine.settings.names_product:
        effect = "a card leaves actualFormat unset, and gives the shape of tiles 16 wide"
        message = f"{call.api}: additionalDtype is {dtype_of(dtype)}, for which {effect}"
        call.machine.report(Finding(rules.OPERATOR_UNSPECIFIED, message, [Party("called", call)]))
    put(call, "actualFormat", actual, "i", form)
    put(call, "dstShapeSize", count, "Q", len(shape))
    array = shim.new_array(8 * len(shape))
    put(call, "dstShape", array, f"{len(shape)}q", *shape)
    put(call, "dstShape", sizes, "P", array)


@api(ACLNN)
def aclnnCalculateConvolutionWeightSize(
    call: Call, handle: int, transposed: int, groups: int, dtype: int, result: int
) -> None:
    """The size counts elements, not bytes."""
    from aclnn_emu._ops.convolution.filters import filter_blocks, require_plain_2d

    require(Status.PARAM_NULLPTR, weightTensorSize=result)
    shape = call.machine.handles.get(handle, IntArray, "tensorShape").values
    require_plain_2d("tensorShape", shape, bool(transposed), groups, call.machine.product.chip)
    require_value("dataType", dtype, [DType.FLOAT16.value], Status.PARAM_INVALID)
    size = math.prod(filter_blocks(shape, groups).shape) if all(shape) else 0
    if size >= 1 << 63:
        raise invalid(f"tensorShape is {list(shape)}, which takes 2^63 elements or more")
    put(call, "weightTensorSize", result, "Q", size)
