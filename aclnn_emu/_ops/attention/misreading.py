"""Warnings for documented calls that phase 1 passes, and that a card's kernel then gets wrong."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo


def warn_of_product(planning: kit.Planning, message: str) -> None:
    """As that of a launch, for what phase 1 can see."""
    if planning.modes.names_product:
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def is_dense_from(axis: int, tensor: TensorInfo) -> bool:
    axes = [*zip(tensor.shape, tensor.strides, kit.row_major(tensor.shape), strict=True)]
    return all(size < 2 or stride == dense for size, stride, dense in axes[axis:])


def warn_if_strided(planning: kit.Planning, axis: int, *tensors: TensorInfo | None) -> None:
    """For a kernel that gets views without a copy, and heeds only the strides before `axis`."""
    for each in filter(None, tensors):
        if each.size and not is_dense_from(axis, each):
            taken = f"{planning.chip.family} takes it as contiguous from axis {axis} on"
            warn_of_product(planning, f"{each.name} has strides {list(each.strides)}; {taken}")
