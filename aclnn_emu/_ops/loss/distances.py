"""Losses that compare a tensor with a target of the same kind, element by element."""

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_A2_AND_310P
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.checks import FRACTIONAL, promotes_to, require_result_shape
from aclnn_emu._ops.loss.reductions import MEAN, NONE, REDUCTION, SUM, reduce_losses, share
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Arguments,
    Array,
    Bool,
    DType,
    Input,
    NothingToDo,
    Output,
    Real,
    Shape,
    Value,
    broadcast_of,
    done_if_empty,
    invalid,
    op,
    require_shape,
    same_dtype,
)

_BATCH_MEAN = 3
_PAIR = (Input("self", FLOATS), Input("target", FLOATS))
_OF_PAIR = broadcast_of("self", "target")
_OF_ALL = broadcast_of("gradOutput", "self", "target")
_L1_INPUTS = FLOATS | INTEGERS | BOOL


def _loss_shape(a: Arguments) -> Shape:
    shape = _OF_PAIR(a)
    return shape if a.reduction == NONE else ()


@op("aclnnMseLoss", "aclnn_mse_loss.h", *_PAIR, REDUCTION, Output("out", FLOATS, shape=_loss_shape))
def mse_loss(self: Array, target: Array, reduction: int) -> Array:
    """Squared differences."""
    return reduce_losses(np.square(self - target), reduction)


def _without_first_axis(a: Arguments) -> None:
    require_shape("out", a.out, _OF_PAIR(a)[a.reduction != NONE :])


@op(
    "aclnnMseLossOut",
    "aclnn_mse_loss_out.h",
    *_PAIR,
    REDUCTION,
    Output("out", FLOATS),
    rules=[_without_first_axis, done_if_empty("self", "target")],
)
def mse_loss_out(self: Array, target: Array, reduction: int) -> Array:
    """Squared differences, reduced over the first axis only."""
    losses = np.atleast_1d(np.square(self - target))
    return losses if reduction == NONE else share(losses.sum(0, np.float64), reduction, len(losses))


@op(
    "aclnnMseLossBackward",
    "aclnn_mse_loss_backward.h",
    Input("gradOutput", FLOATS),
    *_PAIR,
    REDUCTION,
    Output("out", FLOATS, shape=_OF_ALL),
    rules=[same_dtype("self", "gradOutput", "target")],
    products=SINCE_A2_AND_310P,
    elementwise=True,
)
def mse_loss_backward(grad: Array, self: Array, target: Array, reduction: int) -> Array:
    """The gradient of aclnnMseLoss."""
    return np.asarray(share(2 * grad, reduction, self.size) * (self - target))


def _l1_dtypes(a: Arguments) -> None:
    if a.self.dtype in FLOATS:
        return
    if a.reduction == NONE and a.target.dtype in FLOATS:
        raise invalid(f"self has dtype {a.self.dtype}; with a floating target it must be floating")
    if a.reduction == MEAN and a.target.dtype not in FLOATS:
        raise invalid(f"self is {a.self} and target is {a.target}; a mean needs a floating one")


@op(
    "aclnnL1Loss",
    "aclnn_l1_loss.h",
    Input("self", _L1_INPUTS),
    Input("target", _L1_INPUTS),
    REDUCTION,
    Output("out", NUMBERS, shape=_loss_shape, casts=True),
    rules=[_l1_dtypes, promotes_to(FLOATS | {DType.INT64})],
)
def l1_loss(self: Array, target: Array, reduction: int) -> Array:
    """Absolute differences."""
    return reduce_losses(np.abs(self - target), reduction)


def _beta_not_negative(a: Arguments) -> None:
    if not a.beta >= 0:
        raise invalid(f"beta is {a.beta}; it must be at least 0")


def _smooth_l1_result(a: Arguments) -> None:
    if a.reduction == NONE:
        require_shape("result", a.result, _OF_PAIR(a))
    require_result_shape(a, "result", _loss_shape(a))


@op(
    "aclnnSmoothL1Loss",
    "aclnn_smooth_l1_loss.h",
    *_PAIR,
    REDUCTION,
    Real("beta", "float"),
    Output("result", FRACTIONAL, casts=True),
    rules=[_beta_not_negative, _smooth_l1_result],
)
def smooth_l1_loss(self: Array, target: Array, reduction: int, beta: float) -> Array:
    """Absolute differences, rounded off into a parabola within beta of zero."""
    distance = np.abs(self - target)
    losses = np.where(distance < beta, 0.5 * distance * distance / beta, distance - 0.5 * beta)
    return reduce_losses(losses, reduction)


@op(
    "aclnnSmoothL1LossBackward",
    "aclnn_smooth_l1_loss_backward.h",
    Input("gradOut", FLOATS, alias="gradOutput"),
    *_PAIR,
    REDUCTION,
    Real("beta", "float"),
    Output("gradInput", FLOATS, shape=_OF_ALL, casts=True),
    rules=[_beta_not_negative],
    elementwise=True,
)
def smooth_l1_loss_backward(
    grad: Array, self: Array, target: Array, reduction: int, beta: float
) -> Array:
    """The gradient of aclnnSmoothL1Loss."""
    difference = self - target
    slope = np.where(np.abs(difference) < beta, difference / beta, np.sign(difference))
    return np.asarray(share(grad, reduction, self.size) * slope)


@op(
    "aclnnSoftMarginLoss",
    "aclnn_soft_margin_loss.h",
    *_PAIR,
    Value("reduction"),
    Output("out", FLOATS, shape=_loss_shape),
)
def soft_margin_loss(self: Array, target: Array, reduction: int) -> Array:
    """log(1 + exp(-self * target)). Any reduction but 0 and 1 is the sum."""
    return reduce_losses(-curves.log_sigmoid(self * target), reduction)


@op(
    "aclnnSoftMarginLossBackward",
    "aclnn_soft_margin_loss_backward.h",
    Input("gradOutput", FLOATS),
    *_PAIR,
    Value("reduction"),
    Output("out", FLOATS, shape=_OF_ALL),
    products=SINCE_910,
    elementwise=True,
)
def soft_margin_loss_backward(grad: Array, self: Array, target: Array, reduction: int) -> Array:
    """The gradient of aclnnSoftMarginLoss."""
    gradient = -grad * target * curves.sigmoid(-self * target)
    return share(gradient, reduction, gradient.size)


def _divergence_result(a: Arguments) -> None:
    if a.self.size and a.target.size:
        if a.reduction == NONE:
            require_shape("out", a.out, _OF_PAIR(a))
        require_result_shape(a, "out", _loss_shape(a), invalid)
    elif a.reduction == NONE:
        raise NothingToDo
    else:
        require_result_shape(a, "out", ())


@op(
    "aclnnKlDiv",
    "aclnn_kl_div.h",
    *_PAIR,
    Value("reduction", choices=(NONE, MEAN, SUM, _BATCH_MEAN)),
    Bool("logTarget"),
    Output("out", FLOATS, casts=True),
    rules=[_divergence_result],
)
def kl_div(self: Array, target: Array, reduction: int, log_target: bool) -> Array:
    """Kullback-Leibler divergence. Reduction 3 divides the sum by the size of the first axis."""
    if not (self.size and target.size):
        losses = np.empty((len(np.atleast_1d(self)), 0), self.dtype)
    elif log_target:
        losses = np.exp(target) * (target - self)
    else:
        losses = target * (np.log(np.where(target == 0, 1, target)) - self)
    reduced = reduce_losses(losses, reduction)
    return reduced / len(np.atleast_1d(losses)) if reduction == _BATCH_MEAN else reduced
