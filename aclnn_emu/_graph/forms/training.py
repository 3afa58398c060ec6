"""Losses, their gradients, and the optimiser."""

from typing import Any

from aclnn_emu._base.dtypes import DType
from aclnn_emu._graph.lowering import Lowering, broadcast_shape
from aclnn_emu._graph.signatures import form
from aclnn_emu._graph.values import Value

_NONE = 0
_REDUCTION = "reduction='mean'(none|mean|sum)"


def _divergence(g: Lowering, x: Value, target: Value, reduction: int, is_log: bool) -> Any:
    shape = broadcast_shape([x, target]) if reduction == _NONE else ()
    return g.KlDiv(x, target, reduction, is_log, shape=shape)


def _multilabel(g: Lowering, x: Value, target: Value, reduction: int) -> list[Value]:
    outputs = [(x.shape[:-1] if reduction == _NONE else (), x.dtype), (target.shape, x.dtype)]
    loss, is_target = g.MultilabelMarginLoss(x, target, reduction, outputs=outputs)
    return [loss, g.cast(is_target, DType.INT32)]


def _adam(g: Lowering, var: Value, m: Value, v: Value, *rest: Any) -> Any:
    *settings, grad, nesterov = rest
    return g.ApplyAdam(var, m, v, *(g.cast(x, DType.FLOAT) for x in settings), grad, 0, nesterov)


def _shard_sums(g: Lowering, logits: Value, target: Value, *rest: Any) -> Any:
    floats, ints = ((target.shape, each) for each in (DType.FLOAT, DType.INT32))
    outputs = [floats, floats, (logits.shape, DType.FLOAT), ints, ints]
    return g.CrossEntropySumExpAndIndexLogit(logits, target, *rest, outputs=outputs)


def _bias_gradient(g: Lowering, dy: Value, groups: Value | None, kind: int) -> Any:
    rows = groups.array.size if groups else dy.shape[0]
    return g.GroupedBiasAddGradV2(dy, groups, kind, shape=(rows, dy.shape[-1]))


form(
    "KLDivV2",
    "x target >y reduction='mean'(none|mean|sum|batchmean) log_target=False",
    "KlDiv",
    _divergence,
)
form(
    "MultilabelMarginLoss",
    f"x/1-2 target >y >is_target {_REDUCTION}",
    "MultilabelMarginLoss",
    _multilabel,
)
form(
    "SoftMarginLossGrad",
    f"predict label dout >gradient {_REDUCTION}",
    "SoftMarginLossBackward",
    lambda g, x, label, dy, reduction: g.SoftMarginLossBackward(dy, x, label, reduction),
)
form(
    "SmoothL1Loss",
    "predict label >loss sigma=1.0",
    "SmoothL1Loss",
    lambda g, x, label, sigma: g.SmoothL1Loss(x, label, _NONE, sigma),
)
form(
    "SmoothL1LossGrad",
    "predict label dout >gradient sigma=1.0",
    "SmoothL1LossBackward",
    lambda g, x, label, dy, sigma: g.SmoothL1LossBackward(dy, x, label, _NONE, sigma),
)
form(
    "CrossEntropySumExpAndIndexLogit",
    "vocab_parallel_logits target global_logits_max >predicted_logits >sum_exp_logits >exp_logits "
    ">target_offset >target_mask vocab_start_index:Int vocab_end_index:Int",
    "CrossEntropySumExpAndIndexLogit",
    _shard_sums,
)
form(
    "GroupedBiasAddGrad",
    "grad_y/2-3 group_idx? >grad_bias group_idx_type=0",
    "GroupedBiasAddGrad GroupedBiasAddGradV2",
    _bias_gradient,
)
form(
    "ApplyAdam",
    "var &m &v beta1_power beta2_power lr beta1 beta2 epsilon grad >var "
    "~use_locking=False use_nesterov=False",
    "ApplyAdam",
    _adam,
)
