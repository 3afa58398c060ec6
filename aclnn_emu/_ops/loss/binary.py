"""Binary cross-entropy."""

import numpy as np

from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.checks import ANY_RANK, require_result_shape
from aclnn_emu._ops.loss.reductions import NONE, REDUCTION, reduce_losses, share
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    REALS,
    Arguments,
    Array,
    Input,
    NothingToDo,
    Output,
    broadcast,
    broadcast_of,
    done_if_empty,
    invalid,
    op,
    promote,
    refused,
    require_shape,
    same_dtype,
    same_format,
    same_shape,
)

_LOWEST_LOGARITHM = -100
_SMALLEST_DIVISOR = 1e-12


def _probability_operands(a: Arguments) -> None:
    if a.weight:
        same_dtype("self", "target", "weight", "out")(a)
    if a.self.size:
        if a.weight and broadcast(a.weight.shape, a.self.shape) != a.self.shape:
            raise refused(f"weight is {a.weight}; it must broadcast to self, {a.self}")
        require_result_shape(a, "out", a.self.shape if a.reduction == NONE else (), invalid)
    elif a.reduction == NONE:
        raise NothingToDo


@op(
    "aclnnBinaryCrossEntropy",
    "aclnn_binary_cross_entropy.h",
    Input("self", FLOATS),
    Input("target", FLOATS),
    Input("weight", FLOATS, optional=True),
    REDUCTION,
    Output("out", FLOATS),
    rules=[same_shape("self", "target"), _probability_operands],
    max_rank=ANY_RANK,
)
def binary_cross_entropy(self: Array, target: Array, weight: Array | None, reduction: int) -> Array:
    """Cross-entropy of probabilities. Each logarithm is at least -100."""
    if_false = np.maximum(np.log1p(-self), _LOWEST_LOGARITHM)
    losses = (target - 1) * if_false - target * np.maximum(np.log(self), _LOWEST_LOGARITHM)
    return reduce_losses(losses if weight is None or not self.size else losses * weight, reduction)


def _all_broadcast_to_self(a: Arguments) -> None:
    for name in ("gradOutput", "target", "weight"):
        if a[name] and broadcast(a[name].shape, a.self.shape) != a.self.shape:
            raise invalid(f"{a.name_of(name)} is {a[name]}; it must broadcast to self, {a.self}")


@op(
    "aclnnBinaryCrossEntropyBackward",
    "aclnn_binary_cross_entropy_backward.h",
    Input("gradOutput", FLOATS),
    Input("self", FLOATS),
    Input("target", FLOATS),
    Input("weightOptional", FLOATS, alias="weight", optional=True),
    REDUCTION,
    Output("out", FLOATS, shape="self", casts=True),
    rules=[same_format("self", "target", "weight"), done_if_empty("self"), _all_broadcast_to_self],
    elementwise=True,
)
def binary_cross_entropy_backward(
    grad: Array, self: Array, target: Array, weight: Array | None, reduction: int
) -> Array:
    """The gradient of aclnnBinaryCrossEntropy."""
    slope = (self - target) / np.maximum(self * (1 - self), _SMALLEST_DIVISOR)
    return np.asarray(
        share(grad if weight is None else grad * weight, reduction, self.size) * slope
    )


def _logit_operands(a: Arguments) -> None:
    if not a.self.size:
        if a.reduction == NONE:
            raise NothingToDo
        return
    shape = broadcast_of("target", "weightOptional", "posWeightOptional")(a)
    if a.reduction == NONE:
        require_shape("out", a.out, shape)
    else:
        require_result_shape(a, "out", ())


@op(
    "aclnnBinaryCrossEntropyWithLogits",
    "aclnn_binary_cross_entropy_with_logits.h",
    Input("self", FLOATS),
    Input("target", FLOATS),
    Input("weightOptional", REALS | BOOL, optional=True),
    Input("posWeightOptional", REALS | BOOL, optional=True),
    REDUCTION,
    Output("out", FLOATS),
    rules=[same_dtype("target", "out"), same_shape("self", "target"), _logit_operands],
    promotion=lambda a, dtype: promote(a.self.dtype, a.target.dtype),
)
def binary_cross_entropy_with_logits(
    self: Array, target: Array, weight: Array | None, positive_weight: Array | None, reduction: int
) -> Array:
    """Cross-entropy of the sigmoid, with a further weight for the positive term."""
    if not self.size:
        return reduce_losses(self, reduction)
    positive = target if positive_weight is None else target * positive_weight
    losses = (target - 1) * curves.log_sigmoid(-self) - positive * curves.log_sigmoid(self)
    return reduce_losses(losses if weight is None else losses * weight, reduction)
