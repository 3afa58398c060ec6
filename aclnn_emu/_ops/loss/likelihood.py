"""Negative log-likelihood of class labels. Classes lie along axis 1, or along the only axis."""

import numpy as np

from aclnn_emu._base.products import SINCE_910
from aclnn_emu._ops.activation.checks import FRACTIONAL, require_result_shape, unread
from aclnn_emu._ops.loss.reductions import MEAN, NONE, REDUCTION
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Indices,
    Input,
    Launch,
    Output,
    Shape,
    Value,
    checked,
    dtypes,
    invalid,
    op,
    require_shape,
    same_dtype,
)

_LABEL_TYPES = dtypes("UINT8 INT32 INT64")


class Labels:
    """The targets, with an axis of size 1 in the place of the classes."""

    def __init__(self, target: Array, weight: Array, ignore_index: int) -> None:
        self.axis = min(target.ndim, 1)
        counts = target != ignore_index
        classes = checked("target", np.where(counts, target, 0), weight.size)
        self.counts = np.expand_dims(counts, self.axis)
        self.classes = np.expand_dims(classes, self.axis)
        self.weights = np.where(self.counts, weight.ravel()[self.classes], 0)

    def losses(self, log_probabilities: Array) -> Array:
        picked = np.take_along_axis(log_probabilities, self.classes, self.axis)
        return np.where(self.counts, -picked * self.weights, 0)

    def reduce(self, losses: Array, reduction: int) -> Array:
        if reduction == NONE:
            return losses
        return np.asarray(losses.sum() / self.weights.sum() if reduction == MEAN else losses.sum())


def _require_one_element(a: Arguments, name: str, max_rank: int = 8) -> None:
    if a[name].size != 1 or a[name].rank > max_rank:
        raise invalid(f"{name} is {a[name]}; it must have shape [] or [1]")


def _label_shape(a: Arguments) -> Shape:
    return (*a.self.shape[:1], *a.self.shape[2:]) if a.self.rank > 1 else ()


def _classes(a: Arguments) -> int:
    return int(a.self.shape[min(a.self.rank - 1, 1)])


def _require_losses(a: Arguments, name: str, max_rank: int = 1) -> None:
    if a.reduction == NONE and a.self.rank > 1:
        require_shape(name, a[name], _label_shape(a))
    else:
        _require_one_element(a, name, max_rank)


def _forward_shapes(a: Arguments) -> None:
    is_image = a.self.rank == 4
    require_shape("target", a.target, _label_shape(a))
    if not (is_image and a.weight.rank > 1 and a.weight.shape[0] == a.weight.size == _classes(a)):
        require_shape("weight", a.weight, (_classes(a),))
    _require_losses(a, "out", 8 if is_image else 1)
    _require_one_element(a, "totalWeightOut")
    if not is_image and a.target.size and not _classes(a):
        raise invalid(f"self is {a.self}; it must have at least one class")


@op(
    "aclnnNLLLoss",
    "aclnn_nll_loss.h",
    Input("self", FLOATS, ranks=(1, 2)),
    Indices("target", _LABEL_TYPES),
    Input("weight", FLOATS),
    REDUCTION,
    Value("ignoreIndex"),
    Output("out", FRACTIONAL),
    Output("totalWeightOut", FRACTIONAL),
    rules=[same_dtype("self", "weight"), _forward_shapes],
)
def nll_loss(
    self: Array, target: Array, weight: Array, reduction: int, ignore_index: int
) -> tuple[Array | float | None, Array | float | None]:
    """Weighted negative log-likelihood. Without a reduction, totalWeightOut is not written."""
    if not self.size:
        return (None, None) if reduction == NONE else (np.nan if reduction == MEAN else 0.0, 0.0)
    labels = Labels(target, weight, ignore_index)
    loss = labels.reduce(labels.losses(self), reduction)
    return loss, None if reduction == NONE else labels.weights.sum()


nll_loss.variant(
    "aclnnNLLLoss2d",
    Input("self", FLOATS, ranks=[4]),
    header="aclnn_nll_loss2d.h",
    summary="aclnnNLLLoss for each pixel.",
)


def _backward_shapes(a: Arguments) -> None:
    if a.self.rank == 1 and a.target.shape == a.self.shape:
        require_result_shape(a, "target", ())
    else:
        require_shape("target", a.target, _label_shape(a))
    if a.self.rank != 4 or a.weight.size != _classes(a):
        require_shape("weight", a.weight, (_classes(a),))
    _require_losses(a, "gradOutput")
    _require_one_element(a, "totalWeight")


@op(
    "aclnnNLLLossBackward",
    "aclnn_nll_loss_backward.h",
    Input("gradOutput", FLOATS),
    Input("self", FLOATS, ranks=(1, 2)),
    Indices("target", _LABEL_TYPES),
    Input("weight", FLOATS),
    REDUCTION,
    Value("ignoreIndex"),
    Input("totalWeight", FLOATS),
    Output("out", FRACTIONAL, shape="self", casts=True),
    rules=[same_dtype("self", "gradOutput", "weight", "totalWeight"), _backward_shapes],
    products=SINCE_910,
)
def nll_loss_backward(
    grad: Array,
    self: Array,
    target: Array,
    weight: Array,
    reduction: int,
    ignore_index: int,
    total_weight: Array,
    *,
    launch: Launch,
) -> Array:
    """The gradient of aclnnNLLLoss."""
    unread(launch, "self", *(() if reduction == MEAN else ("totalWeight",)))
    labels = Labels(target if self.ndim > 1 else target.reshape(()), weight, ignore_index)
    grad = grad.reshape(labels.classes.shape if reduction == NONE else ())
    if reduction == MEAN:
        grad = grad / total_weight.reshape(())
    result = np.zeros(self.shape, self.dtype)
    values = np.where(labels.counts, -grad * labels.weights, 0)
    np.put_along_axis(result, labels.classes, values, labels.axis)
    return result


nll_loss_backward.variant(
    "aclnnNLLLoss2dBackward",
    Input("self", FLOATS, ranks=[4]),
    Input("totalWeight", FLOATS, const=False),
    header="aclnn_nll_loss2d_backward.h",
    rules=[same_dtype("self", "gradOutput", "weight", "totalWeight", "out"), _backward_shapes],
    summary="The gradient of aclnnNLLLoss2d.",
)
