"""Views that a card hands to a kernel without a dense copy, or does not copy back to."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo

DENSE_WRITE = "writes it as if it were contiguous"
LOST_UPDATE = "updates only a copy of it"


def is_dense_from(axis: int, tensor: TensorInfo) -> bool:
    axes = [*zip(tensor.shape, tensor.strides, kit.row_major(tensor.shape), strict=True)]
    return all(size < 2 or stride == dense for size, stride, dense in axes[axis:])


def warn_if_strided(planning: kit.Planning, axis: int, *tensors: TensorInfo | None) -> None:
    """For a kernel that gets views without a copy, and heeds only the strides before `axis`."""
    for each in filter(None, tensors):
        if each.size and not is_dense_from(axis, each):
            taken = f"{planning.chip.family} takes it as contiguous from axis {axis} on"
            planning.warn_of_product(f"{each.name} has strides {list(each.strides)}; {taken}")


def strides_fault(outcome: str, *tensors: TensorInfo) -> str | None:
    """Says what a card does with the first of these that is not contiguous."""
    for each in tensors:
        if not each.is_contiguous:
            return f"{each.name} has strides {list(each.strides)}, but a card {outcome}"
    return None


def warn_of_strides(
    call: kit.Planning | kit.Launch, outcome: str, *tensors: TensorInfo, always: bool = False
) -> None:
    """Unless `always`, only in a run that names its product."""
    if message := strides_fault(outcome, *tensors):
        if always:
            call.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        else:
            call.warn_of_product(message)


def warn_if_stored_otherwise(planning: kit.Planning, *tensors: TensorInfo | None) -> None:
    """For a tiling that gets the caller's own tensors, and so sees their storage shapes."""
    for each in filter(None, tensors):
        if each.size and each.is_contiguous and each.storage_shape != each.shape:
            given = f"{each.name} is {each} with storage shape {list(each.storage_shape)}"
            planning.warn_of_product(f"{given}; here a card takes the storage shape as its shape")
