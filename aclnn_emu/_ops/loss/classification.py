"""Losses of raw scores, with a row for each sample and a column for each class."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.loss.cross_entropy_faults import warn_of_gradient, warn_of_loss
from aclnn_emu._ops.loss.likelihood import Labels
from aclnn_emu._ops.loss.reductions import MEAN, NONE, SUM, reduce_losses

_TARGET = kit.Indices("target", {"950": kit.dtypes("INT32 INT64"), "*": {DType.INT64}})
_REDUCTIONS = {"none": NONE, "mean": MEAN, "sum": SUM, None: MEAN}


def _soft_label_shapes(
    features: TensorInfo, labels: TensorInfo, loss: TensorInfo, backprop: TensorInfo, chip: kit.Chip
) -> None:
    shape = features.shape  # that of the results, in softmax_cross_entropy_with_logits.cpp
    if kit.broadcast(shape, labels.shape) != shape:
        raise kit.refused(f"labels is {labels}; it must broadcast to features, {features}")
    if chip.has_register_kernels:
        kit.require_result_dtype(labels, features.dtype)
    kit.require_result_shape(loss, shape[:1])
    kit.require_result_shape(backprop, shape)


@op(
    "aclnnSoftmaxCrossEntropyWithLogits",
    "aclnn_softmax_cross_entropy_with_logits.h",
    Input("features", kit.FLOATS, ranks=[2]),
    Input("labels", kit.FLOATS, ranks=[2], const=False),
    Output("loss", kit.FLOATS),
    Output("backprop", kit.FLOATS),
    checks=[
        kit.same_dtype("features", "loss", "backprop"),
        kit.done_if_empty("features", "labels"),
        _soft_label_shapes,
    ],
    may_alias=True,
)
def softmax_cross_entropy_with_logits(features: Array, labels: Array) -> tuple[Array, Array]:
    """Cross-entropy of each row against probabilities, and softmax minus those."""
    features, labels = np.broadcast_arrays(features, labels)
    logarithms = curves.log_softmax(features, 1)
    return -(labels * logarithms).sum(1), np.exp(logarithms) - labels


def _require_matrix(input: TensorInfo, chip: kit.Chip) -> None:
    """The A2's cross_entropy_loss_tiling.cpp looks only at the first two sizes."""
    further = () if chip.has_register_kernels else (1,) * (input.rank - 2)
    if input.rank < 2 or input.shape[2:] != further or (input.shape[0] and not input.shape[1]):
        raise invalid(f"{input.name} is {input}; it must be [N, C], with at least one class")


def _require_vector(tensor: TensorInfo | None, size: int, *, is_strict: bool) -> None:
    """Some tilings look only at the first size."""
    if tensor and (is_strict or tensor.size != size or tensor.shape[:1] != (size,)):
        kit.require_shape(tensor, (size,))


def _require_settings(reduction: str | None, labelSmoothing: float) -> None:
    if reduction not in _REDUCTIONS:
        raise invalid(f'reductionOptional is "{reduction}"; allowed: "none", "mean", "sum"')
    if not 0 <= labelSmoothing <= 1:
        raise invalid(f"labelSmoothing is {labelSmoothing}; allowed: 0 to 1")


def _losses(samples: int, reduction: str | None) -> int:
    return samples if _REDUCTIONS.get(reduction, NONE) == NONE else 1


def _loss_fits(
    input: TensorInfo,
    target: TensorInfo,
    weight: TensorInfo | None,
    reduction: str | None,
    lossOut: TensorInfo,
    logProbOut: TensorInfo,
    chip: kit.Chip,
) -> None:
    _require_vector(target, input.shape[0], is_strict=chip.has_register_kernels)
    _require_vector(weight, input.shape[1], is_strict=False)
    kit.require_room(lossOut, (_losses(input.shape[0], reduction),))
    kit.require_room(logProbOut, input.shape)


def _gradient_fits(
    gradLoss: TensorInfo,
    logProb: TensorInfo,
    target: TensorInfo,
    weight: TensorInfo | None,
    reduction: str | None,
    labelSmoothing: float,
    out: TensorInfo,
    chip: kit.Chip,
) -> None:
    """Only cross_entropy_loss_grad_tiling_arch35.cpp asks for vectors, and checks the settings."""
    is_strict, losses = chip.has_register_kernels, _losses(logProb.shape[0], reduction)
    if is_strict:
        _require_settings(reduction, labelSmoothing)
    if is_strict and gradLoss.rank:
        kit.require_shape(gradLoss, (losses,))
    for vector, size in (target, logProb.shape[0]), (weight, logProb.shape[1]):
        if vector and (vector.rank or size != 1 or not is_strict):  # it takes a scalar for [1]
            _require_vector(vector, size, is_strict=is_strict)
    kit.require_room(gradLoss, (losses,))
    kit.require_room(out, logProb.shape)


def _log_probabilities(scores: Array, chip: kit.Chip) -> Array:
    if chip.has_register_kernels:
        return curves.log_softmax(scores, 1)
    top = scores.max(1, keepdims=True)  # a huge one absorbs the logarithm: cross_entropy_loss.h
    return np.asarray(scores - (top + np.log(np.exp(scores - top).sum(1, keepdims=True))))


@op(
    "aclnnCrossEntropyLoss",
    "aclnn_cross_entropy_loss.h",
    Input("input", kit.FLOATS),
    _TARGET,
    Input("weightOptional", {DType.FLOAT}, alias="weight", optional=True, promotes=False),
    kit.Text("reductionOptional", alias="reduction", const=False),
    kit.Value("ignoreIndex"),
    kit.Real("labelSmoothing"),
    kit.Real("lseSquareScaleForZloss"),
    kit.Bool("returnZloss"),
    *(
        Output(name, kit.FLOATS, const=True, spare=True)
        for name in ("lossOut", "logProbOut", "zlossOut", "lseForZlossOut")
    ),
    checks=[
        kit.same_dtype("input", "lossOut", "logProbOut", "zlossOut", "lseForZlossOut"),
        *kit.in_tiling(_require_settings, _require_matrix, _loss_fits),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    masks="weight",
    may_alias=True,
)
def cross_entropy_loss(
    input: Array,
    target: Array,
    weight: Array | None,
    reduction: str | None,
    ignoreIndex: int,
    labelSmoothing: float,
    input_info: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array, None, None]:
    """Cross-entropy against labels, and log-softmax. As on hardware, there is no z-loss."""
    mode = _REDUCTIONS[reduction]
    if not input.size:
        if mode != NONE and not chip.has_register_kernels:  # cross_entropy_loss_tiling.cpp
            launch.warn_of_product("input has no rows; a card then starts no core to write lossOut")
        return reduce_losses(input.ravel(), mode), input, None, None
    classes = input.shape[1]
    weight = np.ones(classes, input.dtype) if weight is None else weight.ravel()
    logarithms = _log_probabilities(input.reshape(-1, classes), chip)
    labels = Labels(target.ravel(), weight, ignoreIndex)
    warn_of_loss(input_info, labels, mode, ignoreIndex, chip, launch)
    losses = labels.losses(logarithms)
    if labelSmoothing:
        of_all = np.where(labels.counts, -(logarithms * weight).sum(1, keepdims=True), 0)
        losses = (1 - labelSmoothing) * losses + labelSmoothing / classes * of_all
    return labels.reduce(losses, mode), logarithms, None, None


@op(
    "aclnnCrossEntropyLossGrad",
    "",
    Input("gradLoss", kit.FLOATS),
    Input("logProb", kit.FLOATS),
    _TARGET,
    Input("weightOptional", {DType.FLOAT}, alias="weight", optional=True, promotes=False),
    Input("gradZlossOptional", kit.FLOATS, optional=True, promotes=False),
    Input("lseForZlossOptional", kit.FLOATS, optional=True, promotes=False),
    kit.Text("reductionOptional", alias="reduction", const=False),
    kit.Value("ignoreIndex"),
    kit.Real("labelSmoothing"),
    kit.Real("lseSquareScaleForZloss"),
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("gradLoss", "logProb", "gradZlossOptional", "lseForZlossOptional", "out"),
        kit.done_if_empty("out"),
        *kit.in_tiling(kit.given(_require_matrix, "logProb"), _gradient_fits),
        kit.done_if_empty("logProb"),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    masks="weight",
    may_alias="logProb",
)
def cross_entropy_loss_grad(
    gradLoss: Array,
    logProb: Array,
    target: Array,
    weight: Array | None,
    reduction: str | None,
    ignoreIndex: int,
    labelSmoothing: float,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """The gradient of aclnnCrossEntropyLoss. As on hardware, there is no z-loss."""
    launch.unused("gradZlossOptional", "lseForZlossOptional")
    classes, is_weighted = logProb.shape[1], weight is not None
    logProb, mode = logProb.reshape(-1, classes), _REDUCTIONS.get(reduction, NONE)
    weight = np.ones(classes, logProb.dtype) if weight is None else weight.ravel()
    labels = Labels(target.ravel(), weight, ignoreIndex)
    warn_of_gradient(labels, is_weighted, mode, ignoreIndex, labelSmoothing, chip, launch)
    if 0 <= ignoreIndex < classes:  # NaN, if not finite: cross_entropy_loss_grad_weight_not_none.h
        labels.weights[~labels.counts] = 0 * weight[ignoreIndex]
    shares = np.zeros(logProb.shape, logProb.dtype)  # of each class in its sample's loss
    np.put_along_axis(shares, labels.classes, (1 - labelSmoothing) * labels.weights, 1)
    if labelSmoothing:
        shares += labelSmoothing / classes * weight
    grad = gradLoss.reshape(-1, 1)[: _losses(len(logProb), reduction)]
    if mode == MEAN:
        grad = grad / labels.weights.sum()
    grad = grad * labels.counts  # as in the kernels, so a mean of no samples gives NaN
    return np.asarray(grad * (np.exp(logProb) * shares.sum(1)[:, None] - shares))


def _multilabel_shapes(
    self: TensorInfo, target: TensorInfo, reduction: int, out: TensorInfo, isTarget: TensorInfo
) -> None:
    is_batch, classes = self.rank == 2, self.shape[-1] if self.rank else 1
    if not classes:
        raise invalid(f"self is {self}; it must have at least one class")
    if is_batch or target.rank > 1 or target.size != classes:
        kit.require_shape(target, self.shape)
    if is_batch and reduction == NONE:
        kit.require_shape(out, self.shape[:1])
    elif out.shape != (1,):
        kit.require_shape(out, ())
    if self.size or isTarget.size or isTarget.rank > 2:
        kit.require_shape(isTarget, target.shape)


@op(
    "aclnnMultilabelMarginLoss",
    "aclnn_multilabel_margin_loss.h",
    Input("self", kit.FLOATS, ranks=range(3)),
    kit.Indices("target"),
    kit.Value("reduction"),
    Output("out", kit.FLOATS),
    Output("isTarget", kit.FLOATS),
    checks=[
        kit.same_dtype("self", "out", "isTarget"),
        _multilabel_shapes,
        kit.done_if_empty("self"),
        kit.keeps_format("self", "out"),  # multilabel_margin_loss.cpp
        kit.keeps_format("self", "isTarget"),
    ],
    products=kit.SINCE_910,
)
def multilabel_margin_loss(
    self: Array, target: Array, reduction: int, chip: kit.Chip, launch: kit.Launch
) -> tuple[Array, Array]:
    """Hinge loss of each true class against each other. A row's labels end at a negative one."""
    scores = np.atleast_2d(self)
    given = target.reshape(scores.shape)
    # The 950 stops only at -1, and skips other negatives: multilabel_margin_loss_impl.h.
    goes_on = given != -1 if chip.has_register_kernels else given >= 0
    is_label = np.logical_and.accumulate(goes_on, 1) & (given >= 0)
    labels = kit.checked(
        "target", np.where(is_label.reshape(target.shape), target, 0), scores.shape[1]
    )
    labels = labels.reshape(scores.shape)
    is_target = np.zeros(scores.shape, bool)
    is_target[np.nonzero(is_label)[0], labels[is_label]] = True
    margins = 1 - np.take_along_axis(scores, labels, 1)
    losses = np.zeros(len(scores))
    for place in np.flatnonzero(is_label.any(0)):  # all at once would take C times the memory
        hinges = np.fmax(margins[:, place, None] + scores, 0)
        losses += hinges.sum(1, where=is_label[:, place, None] & ~is_target)
    if chip.has_register_kernels and reduction != NONE and np.isinf(losses[:-1]).any():
        # Its sum is compensated: multilabel_margin_loss_impl.h.
        launch.warn_of_product("a row of self has an infinite loss; the 950 then gives NaN")
    return reduce_losses(losses / scores.shape[1], reduction), is_target.reshape(target.shape)
