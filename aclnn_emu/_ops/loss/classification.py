"""Losses of raw scores, with a row for each sample and a column for each class."""

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_A2
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.checks import require_result_shape
from aclnn_emu._ops.loss.likelihood import Labels
from aclnn_emu._ops.loss.reductions import MEAN, NONE, SUM, reduce_losses
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Bool,
    DType,
    Indices,
    Input,
    Output,
    Real,
    Text,
    Value,
    broadcast,
    checked,
    done_if_empty,
    invalid,
    op,
    refused,
    require_shape,
    same_dtype,
    tiling_error,
)

_REDUCTIONS = {"none": NONE, "mean": MEAN, "sum": SUM, None: MEAN}


def _soft_label_shapes(a: Arguments) -> None:
    shape = broadcast(a.features.shape, a.labels.shape)
    if shape is None:
        raise refused(f"features is {a.features} and labels is {a.labels}; they must broadcast")
    require_result_shape(a, "loss", shape[:1])
    require_result_shape(a, "backprop", shape)


@op(
    "aclnnSoftmaxCrossEntropyWithLogits",
    "aclnn_softmax_cross_entropy_with_logits.h",
    Input("features", FLOATS, ranks=[2]),
    Input("labels", FLOATS, ranks=[2], const=False),
    Output("loss", FLOATS),
    Output("backprop", FLOATS),
    rules=[
        same_dtype("features", "loss", "backprop"),
        done_if_empty("features", "labels"),
        _soft_label_shapes,
    ],
    elementwise=True,
)
def softmax_cross_entropy_with_logits(features: Array, labels: Array) -> tuple[Array, Array]:
    """Cross-entropy of each row against probabilities, and softmax minus those."""
    features, labels = np.broadcast_arrays(features, labels)
    logarithms = curves.log_softmax(features, 1)
    return -(labels * logarithms).sum(1), np.exp(logarithms) - labels


def _cross_entropy_tiling(a: Arguments) -> None:
    if a.reductionOptional not in _REDUCTIONS:
        allowed = '"none", "mean", "sum"'
        raise tiling_error(f'reductionOptional is "{a.reductionOptional}"; allowed: {allowed}')
    if not 0 <= a.labelSmoothing <= 1:
        raise tiling_error(f"labelSmoothing is {a.labelSmoothing}; allowed: 0 to 1")
    if a.input.rank != 2 or not a.input.shape[1]:
        raise tiling_error(f"input is {a.input}; it must be [N, C], with at least one class")
    samples, classes = a.input.shape
    shapes = {
        "target": (samples,),
        "weightOptional": (classes,),
        "lossOut": (samples,) if a.reductionOptional == "none" else (1,),
        "logProbOut": (samples, classes),
    }
    for name, shape in shapes.items():
        require_result_shape(a, name, shape, tiling_error)


@op(
    "aclnnCrossEntropyLoss",
    "aclnn_cross_entropy_loss.h",
    Input("input", FLOATS),
    Indices("target"),
    Input("weightOptional", {DType.FLOAT}, optional=True, promotes=False),
    Text("reductionOptional", const=False),
    Value("ignoreIndex"),
    Real("labelSmoothing"),
    Real("lseSquareScaleForZloss"),
    Bool("returnZloss"),
    *(
        Output(name, FLOATS, const=True)
        for name in ("lossOut", "logProbOut", "zlossOut", "lseForZlossOut")
    ),
    rules=[same_dtype("input", "lossOut", "logProbOut"), _cross_entropy_tiling],
    products=SINCE_A2,
    elementwise=True,
)
def cross_entropy_loss(
    input: Array,
    target: Array,
    weight: Array | None,
    reduction: str | None,
    ignore_index: int,
    smoothing: float,
    zloss_scale: float,
    return_zloss: bool,
) -> tuple[Array, Array, None, None]:
    """Cross-entropy against labels, and log-softmax. As on hardware, there is no z-loss."""
    classes = input.shape[1]
    weight = np.ones(classes, input.dtype) if weight is None else weight
    logarithms = curves.log_softmax(input, 1)
    labels = Labels(target.ravel(), weight, ignore_index)
    losses = labels.losses(logarithms)
    if smoothing:
        of_all = np.where(labels.counts, -(logarithms * weight).sum(1, keepdims=True), 0)
        losses = (1 - smoothing) * losses + smoothing / classes * of_all
    return labels.reduce(losses, _REDUCTIONS[reduction]), logarithms, None, None


def _multilabel_shapes(a: Arguments) -> None:
    is_batch, classes = a.self.rank == 2, a.self.shape[-1] if a.self.rank else 1
    if not classes:
        raise invalid(f"self is {a.self}; it must have at least one class")
    if is_batch or a.target.rank > 1 or a.target.size != classes:
        require_shape("target", a.target, a.self.shape)
    if is_batch and a.reduction == NONE:
        require_shape("out", a.out, a.self.shape[:1])
    elif a.out.shape != (1,):
        require_shape("out", a.out, ())
    if a.self.size or a.isTarget.size or a.isTarget.rank > 2:
        require_shape("isTarget", a.isTarget, a.target.shape)


@op(
    "aclnnMultilabelMarginLoss",
    "aclnn_multilabel_margin_loss.h",
    Input("self", FLOATS, ranks=range(3)),
    Indices("target"),
    Value("reduction"),
    Output("out", FLOATS),
    Output("isTarget", FLOATS),
    rules=[same_dtype("self", "out", "isTarget"), _multilabel_shapes, done_if_empty("self")],
    products=SINCE_910,
)
def multilabel_margin_loss(self: Array, target: Array, reduction: int) -> tuple[Array, Array]:
    """Hinge loss of each true class against each other. A row's labels end at a negative one."""
    scores = np.atleast_2d(self)
    is_label = np.logical_and.accumulate(target.reshape(scores.shape) >= 0, 1)
    labels = checked("target", np.where(is_label.reshape(target.shape), target, 0), scores.shape[1])
    labels = labels.reshape(scores.shape)
    is_target = np.zeros(scores.shape, bool)
    is_target[np.nonzero(is_label)[0], labels[is_label]] = True
    margins = 1 - np.take_along_axis(scores, labels, 1)
    losses = np.zeros(len(scores))
    for place in range(is_label.sum(1).max()):  # all at once would take C times the memory
        hinges = np.maximum(margins[:, place, None] + scores, 0)
        losses += hinges.sum(1, where=is_label[:, place, None] & ~is_target)
    return reduce_losses(losses / scores.shape[1], reduction), is_target
