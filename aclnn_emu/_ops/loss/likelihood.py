"""Negative log-likelihood of class labels. Classes lie along axis 1, or along the only axis."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.loss.reductions import CAST_RESULTS, MEAN, NONE, REDUCTION

_LABEL_TYPES = kit.dtypes("UINT8 INT32 INT64")


class Labels:
    """The targets, with an axis of size 1 in the place of the classes."""

    def __init__(self, target: Array, weight: Array, ignore_index: int) -> None:
        self.axis = min(target.ndim, 1)
        counts = target != ignore_index
        classes = kit.checked("target", np.where(counts, target, 0), weight.size)
        self.counts = np.expand_dims(counts, self.axis)
        self.classes = np.expand_dims(classes, self.axis)
        self.weights = np.where(self.counts, weight.ravel()[self.classes], 0)

    def losses(self, log_probabilities: Array) -> Array:
        picked = np.take_along_axis(log_probabilities, self.classes, self.axis)
        return np.where(self.counts, -picked * self.weights, 0)

    def reduce(self, losses: Array, reduction: int) -> Array:
        if reduction == NONE:
            return losses.squeeze(self.axis)
        return np.asarray(losses.sum() / self.weights.sum() if reduction == MEAN else losses.sum())


def _require_one_element(tensor: TensorInfo, max_rank: int = kit.ANY_RANK) -> None:
    if tensor.size != 1 or tensor.rank > max_rank:
        raise invalid(f"{tensor.name} is {tensor}; it must have shape [] or [1]")


def _label_shape(self: TensorInfo) -> Shape:
    return (*self.shape[:1], *self.shape[2:]) if self.rank > 1 else ()


def _classes(self: TensorInfo) -> int:
    return self.shape[min(self.rank - 1, 1)]


def _require_losses(
    losses: TensorInfo, self: TensorInfo, reduction: int, max_rank: int = 1
) -> None:
    if reduction == NONE and self.rank > 1:
        kit.require_shape(losses, _label_shape(self))
    else:
        _require_one_element(losses, max_rank)


def _forward_shapes(
    self: TensorInfo,
    target: TensorInfo,
    weight: TensorInfo,
    reduction: int,
    out: TensorInfo,
    totalWeightOut: TensorInfo,
) -> None:
    is_image = self.rank == 4
    kit.require_shape(target, _label_shape(self))
    if not (is_image and weight.rank > 1 and weight.shape[0] == weight.size == _classes(self)):
        kit.require_shape(weight, (_classes(self),))
    _require_losses(out, self, reduction, kit.ANY_RANK if is_image else 1)
    _require_one_element(totalWeightOut)
    if not is_image and target.size and not _classes(self):
        raise invalid(f"self is {self}; it must have at least one class")


def _kernel_dtype(self: TensorInfo, chip: kit.Chip) -> DType:
    """Before the 950, the vendor's aclnn_nll_loss.cpp widens FLOAT16."""
    is_widened = self.dtype is DType.FLOAT16 and not chip.has_register_kernels
    return DType.FLOAT if is_widened else self.dtype


@op(
    "aclnnNLLLoss",
    "aclnn_nll_loss.h",
    Input("self", kit.FLOATS, ranks=(1, 2)),
    kit.Indices("target", _LABEL_TYPES),
    Input("weight", kit.FLOATS),
    REDUCTION,
    kit.Value("ignoreIndex"),
    Output("out", CAST_RESULTS),
    Output("totalWeightOut", CAST_RESULTS),
    checks=[
        kit.same_dtype("self", "weight"),
        _forward_shapes,
        kit.provide("kept_as", _kernel_dtype),
    ],
    max_rank=kit.ANY_RANK,
    masks="self weight",
)
def nll_loss(
    self: Array,
    target: Array,
    weight: Array,
    reduction: int,
    ignoreIndex: int,
    kept_as: DType,
    chip: kit.Chip,
) -> tuple[Array | float | None, Array | float | None]:
    """Weighted negative log-likelihood. Without a reduction, totalWeightOut is not written."""
    if not self.size:
        return (None, None) if reduction == NONE else (np.nan if reduction == MEAN else 0.0, 0.0)
    labels = Labels(target, weight, ignoreIndex)
    if self.ndim == 1 and chip.has_register_kernels and reduction == MEAN:  # nll_loss_simt.h
        if not labels.counts.any():
            return 0.0, 0.0
        if labels.weights.any():  # it does not divide
            return -self[labels.classes], labels.weights
    loss = kit.rounded(labels.reduce(labels.losses(self), reduction), kept_as)
    return loss, None if reduction == NONE else kit.rounded(labels.weights.sum(), kept_as)


nll_loss.variant(
    "aclnnNLLLoss2d",
    Input("self", kit.FLOATS, ranks=[4]),
    header="aclnn_nll_loss2d.h",
    summary="aclnnNLLLoss for each pixel.",
)


def _backward_shapes(
    grad: TensorInfo,
    self: TensorInfo,
    target: TensorInfo,
    weight: TensorInfo,
    reduction: int,
    totalWeight: TensorInfo,
    chip: kit.Chip,
) -> None:
    if self.rank > 1 or target.shape != self.shape:
        kit.require_shape(target, _label_shape(self))
    elif self.size and not chip.has_register_kernels:  # the 950 reads the first label
        kit.require_result_shape(target, ())
    if self.rank != 4 or weight.size != _classes(self):
        kit.require_shape(weight, (_classes(self),))
    _require_losses(grad, self, reduction)
    _require_one_element(totalWeight)


def _keeps_format(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if self.rank < 4 or chip.has_register_kernels:  # else it is reshaped: nll_loss_grad.cpp
        kit.require_result_format(self, out)


@op(
    "aclnnNLLLossBackward",
    "aclnn_nll_loss_backward.h",
    Input("gradOutput", kit.FLOATS, alias="grad"),
    Input("self", kit.FLOATS, ranks=(1, 2)),
    kit.Indices("target", _LABEL_TYPES),
    Input("weight", kit.FLOATS),
    REDUCTION,
    kit.Value("ignoreIndex"),
    Input("totalWeight", kit.FLOATS),
    Output("out", CAST_RESULTS, shape="self", casts=True),
    promotion=_kernel_dtype,
    checks=[
        kit.same_dtype("self", "grad", "weight", "totalWeight"),
        _backward_shapes,
        _keeps_format,
    ],
    products=kit.SINCE_910,
    max_rank=kit.ANY_RANK,
    masks="grad weight",
)
def nll_loss_backward(
    grad: Array,
    self: Array,
    target: Array,
    weight: Array,
    reduction: int,
    ignoreIndex: int,
    totalWeight: Array,
    launch: kit.Launch,
) -> Array:
    """The gradient of aclnnNLLLoss."""
    launch.unused("self", *(() if reduction == MEAN else ("totalWeight",)))
    labels = Labels(target if self.ndim > 1 else np.asarray(target.flat[0]), weight, ignoreIndex)
    grad = grad.reshape(labels.classes.shape if reduction == NONE else ())
    if reduction == MEAN:
        grad = grad / totalWeight.reshape(())
    result = np.zeros(self.shape, self.dtype)
    values = np.where(labels.counts, -grad * labels.weights, 0)
    np.put_along_axis(result, labels.classes, values, labels.axis)
    return result


nll_loss_backward.variant(
    "aclnnNLLLoss2dBackward",
    Input("self", kit.FLOATS, ranks=[4]),
    Input("totalWeight", kit.FLOATS, const=False),
    header="aclnn_nll_loss2d_backward.h",
    checks=[
        kit.same_dtype("self", "grad", "weight", "totalWeight", "out"),
        _backward_shapes,
        _keeps_format,
    ],
    summary="The gradient of aclnnNLLLoss2d.",
)
