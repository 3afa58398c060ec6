"""Losses that compare a tensor with a target of the same kind, element by element."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.loss.reductions import (
    BATCH_MEAN,
    CAST_RESULTS,
    L1_INPUTS,
    MEAN,
    NONE,
    REDUCTION,
    SUM,
    block_sums,
    has_losses_on_950,
    reduce_broadcast,
    share,
)
from aclnn_emu._ops.moving import more_on_950
from aclnn_emu._ops.relabelling import require_format_fits, require_format_of_rank

_LEAST_BETA = 1e-6  # by which the 950 divides
_CORE_STEP = 32  # its cores take squares in multiples of this
_IMAGES = ("NCHW", "NHWC")
_PAIR = (Input("self", kit.FLOATS), Input("target", kit.FLOATS))
_GRAD = Input("gradOutput", kit.FLOATS, alias="grad")
_L1_RESULTS = more_on_950(kit.NUMBERS | kit.WIDE_UNSIGNED, kit.CAST_ON_950)
_OF_ALL = kit.broadcast_of("grad", "self", "target")


def _loss_shape(self: TensorInfo, target: TensorInfo, reduction: int) -> Shape:
    shape = kit.broadcast_shape(self, target)
    return shape if reduction == NONE else ()


def _squares(x: Array, y: Array) -> Array:
    return np.asarray(np.square(x - y))


def _sum_is_compensated(self: TensorInfo, target: TensorInfo, chip: kit.Chip) -> bool:
    """Whether mse_loss.cpp picks the 950's mse_loss_v2.h. What it broadcasts becomes ND."""
    shape = kit.broadcast_shape(self, target)
    formats = {each.format_name if each.shape == shape else "ND" for each in (self, target)}
    return chip.has_register_kernels and formats in ({"ND"}, {"NCL"})


def _warn_of_infinite_part(self: Array, target: Array, launch: kit.Launch) -> None:
    """A compensated sum of the cores' parts is NaN if any but the last is infinite."""
    x, y = np.broadcast_arrays(self, target)
    per_core = _CORE_STEP * -(-x.size // (_CORE_STEP * launch.machine.product.vector_cores))
    before_last = (x.size - 1) // per_core * per_core
    if np.isinf(_squares(x.flat[:before_last], y.flat[:before_last]).sum()):
        launch.warn_of_product("the sum of the squares is infinite; the 950 gives NaN for it")


@op(
    "aclnnMseLoss",
    "aclnn_mse_loss.h",
    *_PAIR,
    REDUCTION,
    Output("out", kit.FLOATS, shape=_loss_shape, casts=True),
)
def mse_loss(
    self: Array,
    target: Array,
    reduction: int,
    self_info: TensorInfo,
    target_info: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """Squared differences."""
    loss = reduce_broadcast(_squares, reduction, self, target)
    if reduction != NONE and np.isinf(loss) and _sum_is_compensated(self_info, target_info, chip):
        _warn_of_infinite_part(self, target, launch)
    return loss


def _without_first_axis(
    self: TensorInfo, target: TensorInfo, reduction: int, out: TensorInfo
) -> None:
    kit.require_shape(out, kit.broadcast_shape(self, target)[reduction != NONE :])


@op(
    "aclnnMseLossOut",
    "aclnn_mse_loss_out.h",
    *_PAIR,
    REDUCTION,
    Output("out", kit.FLOATS, casts=True),
    checks=[_without_first_axis, kit.done_if_empty("self", "target")],
)
def mse_loss_out(self: Array, target: Array, reduction: int, promoted: DType) -> Array:
    """Squared differences, reduced over the first axis only."""
    if reduction == NONE:
        return _squares(self, target)
    self, target = np.broadcast_arrays(np.atleast_1d(self), target)
    # One kernel stores the squares and another reduces them: aclnn_mse_loss_out.cpp.
    sums = block_sums(lambda x, y: kit.rounded(_squares(x, y), promoted), (0,), self, target)
    return share(sums, reduction, len(self))


@op(
    "aclnnMseLossBackward",
    "aclnn_mse_loss_backward.h",
    _GRAD,
    *_PAIR,
    REDUCTION,
    Output("out", kit.FLOATS, shape=_OF_ALL, casts=True),
    checks=[kit.same_dtype("self", "grad", "target")],
    products=kit.SINCE_A2_AND_310P,
    may_alias=True,
)
def mse_loss_backward(grad: Array, self: Array, target: Array, reduction: int) -> Array:
    """The gradient of aclnnMseLoss."""
    return np.asarray(share(2 * grad, reduction, self.size) * (self - target))


def _l1_dtypes(self: TensorInfo, target: TensorInfo, reduction: int) -> None:
    if self.dtype not in kit.INTEGERS | kit.BOOL:
        return
    is_floating = target.dtype.category is kit.Category.FLOATING
    if reduction == NONE and is_floating:
        raise invalid(f"self has dtype {self.dtype}; with a floating target it must be floating")
    if reduction == MEAN and not is_floating:
        raise invalid(f"self is {self} and target is {target}; a mean needs a floating one")


@op(
    "aclnnL1Loss",
    "aclnn_l1_loss.h",
    Input("self", L1_INPUTS),
    Input("target", L1_INPUTS),
    REDUCTION,
    Output("out", _L1_RESULTS, shape=_loss_shape, casts=True),
    checks=[_l1_dtypes, kit.promotes_to(kit.FLOATS | {DType.INT64})],
)
def l1_loss(self: Array, target: Array, reduction: int) -> Array:
    """Absolute differences."""
    return reduce_broadcast(lambda x, y: np.abs(x - y), reduction, self, target)


def _beta_not_negative(beta: float) -> None:
    if not beta >= 0:
        raise invalid(f"beta is {beta}; it must be at least 0")


def _smooth_l1_result(
    self: TensorInfo, target: TensorInfo, reduction: int, result: TensorInfo
) -> None:
    if reduction == NONE:
        kit.require_shape(result, kit.broadcast_shape(self, target))
    kit.require_result_shape(result, _loss_shape(self, target, reduction))


def _smooth_l1_formats(
    self: TensorInfo,
    target: TensorInfo,
    reduction: int,
    result: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """Before the 950, images are converted to blocks of channels: aclnn_smooth_l1_loss.cpp."""
    if not (self.size and target.size):
        return
    if reduction == NONE and self.shape == target.shape and not chip.has_register_kernels:
        images = [each for each in (self, target) if each.format_name in _IMAGES]
        require_format_fits(*images)
        others = [each for each in (self, target, result) if each.format_name not in _IMAGES]
        if images and others:
            planning.warn_of_product(
                f"{images[0].name} has format {images[0].format_name}, and {others[0].name} has "
                f"{others[0].format_name}; {chip.family} then mixes up their elements"
            )
    require_format_of_rank(result, len(_loss_shape(self, target, reduction)))


@op(
    "aclnnSmoothL1Loss",
    "aclnn_smooth_l1_loss.h",
    *_PAIR,
    REDUCTION,
    kit.Real("beta", "float"),
    Output("result", CAST_RESULTS, casts=True),
    checks=[_beta_not_negative, _smooth_l1_result, _smooth_l1_formats],
)
def smooth_l1_loss(self: Array, target: Array, reduction: int, beta: float) -> Array:
    """Absolute differences, rounded off into a parabola within beta of zero."""

    def losses(x: Array, y: Array) -> Array:
        distance: Array = np.abs(x - y)
        return np.where(distance < beta, 0.5 * distance * distance / beta, distance - 0.5 * beta)

    return reduce_broadcast(losses, reduction, self, target)


@op(
    "aclnnSmoothL1LossBackward",
    "aclnn_smooth_l1_loss_backward.h",
    Input("gradOut", kit.FLOATS, alias="grad"),
    *_PAIR,
    REDUCTION,
    kit.Real("beta", "float"),
    Output("gradInput", kit.FLOATS, shape=_OF_ALL, casts=True),
    checks=[_beta_not_negative],
    may_alias=True,
)
def smooth_l1_loss_backward(
    grad: Array, self: Array, target: Array, reduction: int, beta: float, chip: kit.Chip
) -> Array:
    """The gradient of aclnnSmoothL1Loss."""
    difference = self - target
    slope = np.where(np.abs(difference) < beta, difference / beta, np.sign(difference))
    if beta < _LEAST_BETA and chip.has_register_kernels:  # smooth_l1_loss_grad_v2_dag.h
        is_within = np.less_equal if grad.size > 1 else np.less
        slope = np.where(is_within(np.abs(difference), beta), np.nan, slope)
    return np.asarray(share(grad, reduction, self.size) * slope)


def _fills_only_mean_and_sum(self: TensorInfo, target: TensorInfo, reduction: int) -> None:
    if reduction not in (MEAN, SUM):  # aclnn_soft_margin_loss.cpp
        kit.stop_if_empty(self, target)


@op(
    "aclnnSoftMarginLoss",
    "aclnn_soft_margin_loss.h",
    *_PAIR,
    kit.Value("reduction"),
    Output("out", kit.FLOATS, shape=_loss_shape, casts=True),
    checks=[_fills_only_mean_and_sum],
)
def soft_margin_loss(self: Array, target: Array, reduction: int, chip: kit.Chip) -> Array:
    """log(1 + exp(-self * target)). Any reduction but 0 and 1 is the sum."""

    def losses(x: Array, y: Array) -> Array:
        margin = x * y
        odds = np.exp(-np.abs(margin))  # tiny ones are lost in soft_margin_loss_dag.h
        excess = np.log(1 + odds) if chip.has_register_kernels else np.log1p(odds)
        return np.asarray(excess - np.minimum(margin, 0))

    return reduce_broadcast(losses, reduction, self, target)


def _known_reduction(reduction: int) -> None:
    """aclnn_soft_margin_loss_backward.cpp looks up its name, and reads past the table."""
    if reduction not in (NONE, MEAN, SUM):
        raise invalid(f"reduction is {reduction}; allowed: 0, 1, 2")


@op(
    "aclnnSoftMarginLossBackward",
    "aclnn_soft_margin_loss_backward.h",
    _GRAD,
    *_PAIR,
    kit.Value("reduction"),
    Output("out", kit.FLOATS, shape=_OF_ALL, casts=True),
    checks=[
        kit.done_if_empty("self"),
        has_losses_on_950,
        kit.given(has_losses_on_950, "self", "grad"),
        _known_reduction,
    ],
    products=kit.SINCE_910,
    may_alias=True,
)
def soft_margin_loss_backward(
    grad: Array, self: Array, target: Array, reduction: int, out: TensorInfo
) -> Array:
    """The gradient of aclnnSoftMarginLoss."""
    odds = np.exp(-self * target)  # may overflow into NaN, as in soft_margin_loss_grad.h
    return np.asarray(-target * odds / (1 + odds) * share(grad, reduction, out.size))


def _divergence_result(
    self: TensorInfo, target: TensorInfo, reduction: int, out: TensorInfo
) -> None:
    if self.size and target.size:
        if reduction == NONE:
            kit.require_shape(out, kit.broadcast_shape(self, target))
        kit.require_result_shape(out, _loss_shape(self, target, reduction), invalid)
    elif reduction == NONE:
        raise kit.NothingToDo
    else:
        kit.require_result_shape(out, ())


@op(
    "aclnnKlDiv",
    "aclnn_kl_div.h",
    *_PAIR,
    kit.Value("reduction", choices=(NONE, MEAN, SUM, BATCH_MEAN)),
    kit.Bool("logTarget"),
    Output("out", kit.FLOATS, casts=True),
    checks=[_divergence_result],
)
def kl_div(self: Array, target: Array, reduction: int, logTarget: bool) -> Array:
    """Kullback-Leibler divergence. Reduction 3 divides the sum by the size of the first axis."""

    def losses(x: Array, y: Array) -> Array:
        return np.asarray(np.exp(y) * (y - x) if logTarget else y * (np.log(np.where(y, y, 1)) - x))

    if not (self.size and target.size):
        self = target = np.empty((*self.shape[:1], 0), self.dtype)
    result = reduce_broadcast(losses, reduction, self, target)
    batch = math.prod(np.broadcast(self, target).shape[:1])
    return result / batch if reduction == BATCH_MEAN else result
