"""Gradients of the L1 loss, the Kullback-Leibler divergence and the cross-entropy of logits."""

import math
from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.loss.reductions import (
    BATCH_MEAN,
    CAST_RESULTS,
    L1_INPUTS,
    MEAN,
    REDUCTION,
    block_sums,
    has_losses_on_950,
    share,
)
from aclnn_emu._ops.relabelling import format_fits

_OPERANDS = (
    Input("gradOutput", kit.FLOATS, alias="grad"),
    Input("self", kit.FLOATS),
    Input("target", kit.FLOATS),
)


@op(
    "aclnnL1LossBackward",
    "aclnn_l1_loss_backward.h",
    Input("gradOutput", L1_INPUTS, alias="grad"),
    Input("self", L1_INPUTS),
    Input("target", L1_INPUTS),
    REDUCTION,
    Output("gradInput", CAST_RESULTS, shape=kit.broadcast_of("grad", "self", "target"), casts=True),
    checks=[kit.promotes_to(kit.FLOATS)],
    may_alias=True,
)
def l1_loss_backward(
    grad: Array, self: Array, target: Array, reduction: int, gradInput: TensorInfo
) -> Array:
    """The gradient of aclnnL1Loss."""
    slope = np.subtract(self > target, self < target, dtype=grad.dtype)  # 0 for NaN
    return np.asarray(share(grad, reduction, gradInput.size) * slope)


def _require_broadcast_to(shape: Shape, whose: str, *tensors: TensorInfo | None) -> None:
    for each in tensors:
        if each and kit.broadcast(each.shape, shape) != shape:
            raise invalid(f"{each.name} is {each}; it must broadcast to {whose}, {list(shape)}")


def _shape_of_losses(grad: TensorInfo, self: TensorInfo, target: TensorInfo) -> Shape:
    shape = kit.broadcast_shape(self, target)
    _require_broadcast_to(shape, "the shape of the losses", grad)
    return shape


def _divisor(reduction: int, losses: Shape) -> int:
    return math.prod({MEAN: losses, BATCH_MEAN: losses[:1]}.get(reduction, ()))


def _summed_to(
    shape: Shape, losses: Shape, stored: DType, terms: Callable[..., Array], *operands: Array
) -> Array:
    """Sums over the axes along which a tensor of this shape was broadcast.

    One kernel stores the terms, and another sums them: aclnn_kl_div_backward.cpp.
    """
    if shape == losses:
        return terms(*(np.broadcast_to(each, losses) for each in operands))
    padded = (1,) * (len(losses) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(losses) if size != padded[axis])
    whole = (np.broadcast_to(each, losses) for each in operands)
    return block_sums(lambda *parts: kit.rounded(terms(*parts), stored), axes, *whole).reshape(
        shape
    )


def _keeps_format(self: TensorInfo, out: TensorInfo, losses: Shape) -> None:
    if self.shape == losses:  # else it is broadcast, into ND: kl_div_loss_grad.cpp
        kit.require_result_format(self, out)


def _keeps_format_on_950(
    target: TensorInfo, gradTarget: TensorInfo, losses: Shape, chip: kit.Chip
) -> None:
    if chip.has_register_kernels:  # kl_div_target_loss_grad.cpp
        _keeps_format(target, gradTarget, losses)


def _takes_empty_target(target: TensorInfo, losses: Shape, chip: kit.Chip) -> None:
    """The 950's tiling refuses one, and so does reshape.cpp after a sum."""
    if not target.size and (chip.has_register_kernels or target.shape != losses):
        raise kit.refused(f"target is {target}; on {chip.family}, self must then be empty too")


_DIVERGENCE = (*_OPERANDS, kit.Value("reduction"), kit.Bool("logTarget"))


@op(
    "aclnnKlDivBackward",
    "aclnn_kl_div_backward.h",
    *_DIVERGENCE,
    Output("out", kit.FLOATS, shape="self", casts=True),
    checks=[
        kit.only_on(kit.USUAL_PRODUCTS, kit.NOT_ALLOWED),
        kit.provide("losses", _shape_of_losses),
        has_losses_on_950,
        _keeps_format,
    ],
    promotion=lambda combined: combined if combined is DType.FLOAT16 else DType.FLOAT,
    products=kit.SINCE_A2,
    may_alias=True,
)
def kl_div_backward(
    grad: Array,
    target: Array,
    reduction: int,
    logTarget: bool,
    losses: Shape,
    out: TensorInfo,
    promoted: DType,
    launch: kit.Launch,
) -> Array:
    """The gradient of aclnnKlDiv for self. Any reduction but 1 and 3 divides by nothing."""
    launch.unused("self")  # it only gives the shape
    grad = grad / _divisor(reduction, losses)
    return _summed_to(
        out.shape, losses, promoted, np.multiply, -grad, np.exp(target) if logTarget else target
    )


@op(
    "aclnnKlDivTargetBackward",
    "aclnn_kl_div_target_backward.h",
    *_DIVERGENCE,
    Output("gradTarget", kit.FLOATS),
    checks=[
        kit.only_on(kit.SINCE_A2, kit.NOT_ALLOWED),
        kit.same_dtype("target", "gradTarget"),
        kit.provide("losses", _shape_of_losses),
        kit.same_shape("target", "gradTarget"),
        kit.plain_format("grad", "self", "target", "gradTarget"),
        kit.done_if_empty("self"),
        _takes_empty_target,
        _keeps_format_on_950,
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2,
    may_alias=True,
)
def kl_div_target_backward(
    grad: Array,
    self: Array,
    target: Array,
    reduction: int,
    logTarget: bool,
    losses: Shape,
    combined: DType,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """The gradient of aclnnKlDiv for target. Any reduction but 1 and 3 divides by nothing."""

    def terms(grad: Array, x: Array, y: Array) -> Array:
        """Term by term, as kl_div_target_loss_grad_dag.h: infinities can cancel into NaN."""
        if logTarget:
            chance = np.exp(y)
            return np.asarray(grad * (y - x) * chance + grad * chance)
        return np.asarray(grad * np.log(y) - grad * x + grad * y / y)  # NaN for a target of 0

    count, of_self = _divisor(reduction, losses), _divisor(reduction, self.shape)
    if chip.has_register_kernels and count != of_self:  # kl_div_target_loss_grad_tiling.cpp
        launch.warn_of_product(f"self is broadcast; the 950 divides by {of_self}, not by {count}")
    stored = combined if chip.has_register_kernels else DType.FLOAT
    return _summed_to(target.shape, losses, stored, terms, grad / count, self, target)


def _logit_shapes(
    grad: TensorInfo,
    self: TensorInfo,
    target: TensorInfo,
    weight: TensorInfo | None,
    posWeight: TensorInfo | None,
    out: TensorInfo,
) -> None:
    kit.stop_if_empty(self)
    kit.require_same_shape(self, target, out)
    _require_broadcast_to(self.shape, "the shape of self", grad, weight, posWeight)


_LOGITS = (
    *_OPERANDS,
    Input("weightOptional", kit.FLOATS, alias="weight", optional=True),
    Input("posWeightOptional", kit.FLOATS, alias="posWeight", optional=True),
    REDUCTION,
)
_LOGIT_CHECKS = (
    kit.same_dtype("target", "out"),
    kit.same_format("self", "target", "out"),
    _logit_shapes,
)


def _times(x: Array, factor: Array | None) -> Array:
    return x if factor is None else x * factor


@op(
    "aclnnBinaryCrossEntropyWithLogitsBackward",
    "aclnn_binary_cross_entropy_with_logits_backward.h",
    *_LOGITS,
    Output("out", kit.FLOATS, casts=True),
    checks=[*_LOGIT_CHECKS, format_fits("out")],
    may_alias=True,
)
def logits_backward(
    grad: Array,
    self: Array,
    target: Array,
    weight: Array | None,
    posWeight: Array | None,
    reduction: int,
) -> Array:
    """The gradient of aclnnBinaryCrossEntropyWithLogits for self."""
    positive = _times(target, posWeight)  # sigmoid_cross_entropy_with_logits_grad_v2_dag.h
    slope = (positive + 1 - target) * curves.sigmoid(self) - positive
    return np.asarray(share(_times(grad, weight), reduction, self.size) * slope)


@op(
    "aclnnBinaryCrossEntropyWithLogitsTargetBackward",
    "aclnn_binary_cross_entropy_with_logits_target_backward.h",
    *_LOGITS,
    Output("gradTarget", kit.FLOATS, alias="out"),
    checks=_LOGIT_CHECKS,
    promotion=kit.in_float,
    products=kit.A2_AND_A3,
    may_alias=True,
)
def logits_target_backward(
    grad: Array,
    self: Array,
    weight: Array | None,
    posWeight: Array | None,
    reduction: int,
    launch: kit.Launch,
) -> Array:
    """The gradient of aclnnBinaryCrossEntropyWithLogits for target."""
    launch.unused("target")  # the loss is linear in it
    slope = curves.log_sigmoid(-self) - _times(curves.log_sigmoid(self), posWeight)
    return np.asarray(share(_times(grad, weight), reduction, self.size) * slope)
