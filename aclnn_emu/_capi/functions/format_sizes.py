"""The storage that a tensor needs in another format, which a program asks before it converts."""

from aclnn_emu._base import shim
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACLNN
from aclnn_emu._capi.arguments import put, require
from aclnn_emu._capi.registry import api
from aclnn_emu._nn.descriptors import Tensor
from aclnn_emu._nn.infos import TensorInfo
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
    put(call, "actualFormat", actual, "i", form)
    put(call, "dstShapeSize", count, "Q", len(shape))
    array = shim.new_array(8 * len(shape))
    put(call, "dstShape", array, f"{len(shape)}q", *shape)
    put(call, "dstShape", sizes, "P", array)
