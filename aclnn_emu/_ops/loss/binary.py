"""Binary cross-entropy."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.loss.reductions import MEAN, NONE, REDUCTION, reduce_losses, share
from aclnn_emu._ops.moving import more_on_950
from aclnn_emu._ops.relabelling import format_fits

_LOWEST_LOGARITHM = -100
_SMALLEST_DIVISOR = 1e-12
_WEIGHTS = more_on_950(kit.NUMBERS | kit.WIDE_UNSIGNED, kit.CAST_ON_950)


def _probability_operands(
    self: TensorInfo,
    target: TensorInfo,
    weight: TensorInfo | None,
    reduction: int,
    out: TensorInfo,
    chip: kit.Chip,
) -> None:
    if weight:
        kit.require_same_dtype(self, target, weight, out)
    if self.size:
        shape = self.shape or (1,)
        if weight and kit.broadcast(weight.shape, shape) != shape:
            raise kit.refused(f"weight is {weight}; it must broadcast to self, {self}")
        if chip.has_register_kernels:  # binary_cross_entropy_tiling_arch35.cpp
            kit.require_result_dtype(target, self.dtype)
            if weight and (weight.shape or (1,)) != shape:
                raise kit.refused(f"weight is {weight}; on the 950 it must be as self, {self}")
            if reduction != NONE and self.rank > kit.MAX_RANK:
                raise kit.refused(f"self is {self}; the 950 reduces at most {kit.MAX_RANK} axes")
        kit.require_result_shape(out, self.shape if reduction == NONE else (), invalid)
    elif reduction == NONE and not out.size:
        raise kit.NothingToDo
    kit.require_result_dtype(out, self.dtype)


@op(
    "aclnnBinaryCrossEntropy",
    "aclnn_binary_cross_entropy.h",
    Input("self", kit.FLOATS),
    Input("target", kit.FLOATS),
    Input("weight", kit.FLOATS, optional=True),
    REDUCTION,
    Output("out", kit.FLOATS, broadcasts=True),  # of any shape if self is empty
    checks=[kit.same_shape("self", "target"), _probability_operands],
    max_rank=kit.ANY_RANK,
    if_null=kit.Status.INNER_NULLPTR,
)
def binary_cross_entropy(self: Array, target: Array, weight: Array | None, reduction: int) -> Array:
    """Cross-entropy of probabilities. Each logarithm is at least -100."""
    if not self.size:
        return np.asarray(np.nan if reduction == MEAN else 0.0)
    if_false = np.maximum(np.log1p(-self), _LOWEST_LOGARITHM)
    losses = (target - 1) * if_false - target * np.maximum(np.log(self), _LOWEST_LOGARITHM)
    if weight is not None:
        losses = (losses * weight).reshape(self.shape)
    return reduce_losses(losses, reduction)


def _all_broadcast_to_self(self: TensorInfo, *others: TensorInfo | None) -> None:
    for each in others:
        if each and kit.broadcast(each.shape, self.shape) != self.shape:
            raise invalid(f"{each.name} is {each}; it must broadcast to self, {self}")


@op(
    "aclnnBinaryCrossEntropyBackward",
    "aclnn_binary_cross_entropy_backward.h",
    Input("gradOutput", kit.FLOATS, alias="grad"),
    Input("self", kit.FLOATS),
    Input("target", kit.FLOATS),
    Input("weightOptional", kit.FLOATS, alias="weight", optional=True),
    REDUCTION,
    Output("out", kit.FLOATS, casts=True),
    checks=[
        kit.same_format("self", "target", "weight"),
        kit.done_if_empty("self"),
        kit.given(_all_broadcast_to_self, "self", "grad", "target", "weight"),
        kit.same_shape("self", "out"),
        format_fits("out"),
    ],
    may_alias=True,
)
def binary_cross_entropy_backward(
    grad: Array, self: Array, target: Array, weight: Array | None, reduction: int
) -> Array:
    """The gradient of aclnnBinaryCrossEntropy."""
    slope = (self - target) / np.maximum(self * (1 - self), _SMALLEST_DIVISOR)
    return np.asarray(
        share(grad if weight is None else grad * weight, reduction, self.size) * slope
    )


def _logit_operands(
    self: TensorInfo,
    target: TensorInfo,
    weight: TensorInfo | None,
    posWeight: TensorInfo | None,
    reduction: int,
    out: TensorInfo,
    chip: kit.Chip,
) -> None:
    if not self.size:
        if reduction == NONE:
            raise kit.NothingToDo
        return
    shape = kit.broadcast_shape(target, weight, posWeight)
    # The losses have the shape of self: sigmoid_cross_entropy_with_logits_v2_proto.h.
    adds_axes = chip.has_register_kernels and len(shape) > max(self.rank, 1)
    if adds_axes or math.prod(shape) != self.size:
        raise kit.refused(f"the weights broadcast self, {self}, to {list(shape)}; they must fit it")
    if reduction == NONE:
        kit.require_shape(out, self.shape)
    else:
        kit.require_result_shape(out, ())


@op(
    "aclnnBinaryCrossEntropyWithLogits",
    "aclnn_binary_cross_entropy_with_logits.h",
    Input("self", kit.FLOATS),
    Input("target", kit.FLOATS),
    Input("weightOptional", _WEIGHTS, alias="weight", optional=True),
    Input("posWeightOptional", _WEIGHTS, alias="posWeight", optional=True),
    REDUCTION,
    Output("out", kit.FLOATS, broadcasts=True),  # of any shape if self is empty
    checks=[kit.same_dtype("target", "out"), kit.same_shape("self", "target"), _logit_operands],
    promotion=lambda self, target: kit.promote(self.dtype, target.dtype),
)
def binary_cross_entropy_with_logits(
    self: Array, target: Array, weight: Array | None, posWeight: Array | None, reduction: int
) -> Array:
    """Cross-entropy of the sigmoid, with a further weight for the positive term."""
    if not self.size:
        return reduce_losses(self, reduction)
    logarithms = curves.log_sigmoid(self)
    if posWeight is not None:
        logarithms = logarithms * ((posWeight - 1) * target + 1)
    losses = (1 - target) * self - logarithms
    if weight is not None:
        losses = losses * weight
    return reduce_losses(losses.reshape(self.shape), reduction)
