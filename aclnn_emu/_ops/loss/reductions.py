"""The `reduction` argument of a loss: none, the mean, or the sum."""

import math
from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Shape, TensorInfo
from aclnn_emu._ops.moving import BASIC, more_on_950

NONE, MEAN, SUM, BATCH_MEAN = range(4)  # only the divergence has the last
REDUCTION = kit.Value("reduction", choices=(NONE, MEAN, SUM))
# Where the vendor names no dtypes, and takes all that it can cast.
CAST_RESULTS = more_on_950(kit.FRACTIONAL, kit.CAST_ON_950)
L1_INPUTS = more_on_950(BASIC, kit.CAST_ON_950)


def has_losses_on_950(self: TensorInfo, target: TensorInfo, chip: kit.Chip) -> None:
    """For a gradient that starts by broadcasting self: broadcast_to_tiling_base.cpp."""
    if chip.has_register_kernels and self.size and not target.size:
        raise kit.refused(f"{target.name} is {target}; the 950 cannot broadcast self to nothing")


def reduce_losses(losses: Array, reduction: int) -> Array:
    """The mean of no losses is NaN."""
    if reduction == NONE:
        return losses
    return np.asarray(np.sum(losses) / losses.size if reduction == MEAN else np.sum(losses))


def block_sums(loss: Callable[..., Array], axes: Shape, *operands: Array) -> Array:
    """The operands may broadcast to far more elements than they and the sums have."""
    operands = np.broadcast_arrays(*operands)
    shape = operands[0].shape
    sums = np.zeros(kit.reduced(shape, axes, True), np.result_type(operands[0], np.int64))
    for index in kit.block_indexes(shape):
        place = tuple(slice(None) if at in axes else cut for at, cut in enumerate(index))
        losses = loss(*(each[index] for each in operands))
        sums[place] += losses.sum(axes, sums.dtype, keepdims=True)
    return sums.squeeze(axes)


def reduce_broadcast(loss: Callable[..., Array], reduction: int, *operands: Array) -> Array:
    """Applies `loss` to operands that broadcast, and reduces."""
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    count = math.prod(shape)
    if reduction == NONE or count <= max(kit.BLOCK_ELEMENTS, *(each.size for each in operands)):
        return reduce_losses(loss(*operands), reduction)
    return share(block_sums(loss, tuple(range(len(shape))), *operands), reduction, count)


def share(gradient: Array, reduction: int, count: int) -> Array:
    """What each of so many losses receives of the gradient."""
    return gradient / count if reduction == MEAN else gradient
