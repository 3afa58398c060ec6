"""Tensors that a card makes dense for its kernel to update, and does not copy back."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo


def warn_if_strided(call: kit.Launch | kit.Planning, *tensors: TensorInfo) -> None:
    for each in tensors:
        if each.size and not each.is_contiguous:
            call.warn_of_product(f"{each.name} is strided; a card updates only a copy of it")
            return
