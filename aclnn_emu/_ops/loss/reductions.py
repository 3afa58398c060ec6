"""The `reduction` argument of a loss: none, the mean, or the sum."""

import numpy as np

from aclnn_emu._ops.old_kit import Array, Value

NONE, MEAN, SUM = range(3)
REDUCTION = Value("reduction", choices=(NONE, MEAN, SUM))


def reduce_losses(losses: Array, reduction: int) -> Array:
    """The mean of no losses is NaN."""
    if reduction == NONE:
        return losses
    return np.asarray(np.sum(losses) / losses.size if reduction == MEAN else np.sum(losses))


def share(gradient: Array, reduction: int, count: int) -> Array:
    """What each of so many losses receives of the gradient."""
    return gradient / count if reduction == MEAN else gradient
