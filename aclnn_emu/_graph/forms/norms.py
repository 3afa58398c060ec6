"""Normalisations, and the steps of a batch norm across devices."""

import math
from typing import Any

from aclnn_emu._base.dtypes import DType
from aclnn_emu._graph.forms.chains import channels_first, channels_restored, rounding_once
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import Lower, form
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._nn.promotion import normal_axis, reduced


def _standardized(g: Lowering, x: Value, first_axis: int, epsilon: float) -> list[Value]:
    """Over the axes from the first on, in FLOAT: x, its mean, its variance and its rstd.

    The aclnn norms give no variance, and take gamma and beta in fewer shapes.
    """
    x, axes = g.cast(x, DType.FLOAT), tuple(range(first_axis, x.rank))
    outputs = [(reduced(x.shape, axes, True), x.dtype)] * 2
    variance, mean = g.VarMean(x, axes, 0, True, outputs=outputs)
    rstd = g.Rsqrt(g.Adds(variance, epsilon, 1))
    return [g.Mul(g.Sub(x, mean, 1), rstd), mean, variance, rstd]


def _scaled(g: Lowering, y: Value, gamma: Value, beta: Value, axis: int, dtype: DType) -> Value:
    """gamma and beta have a value for each channel, or with a negative axis for y's last axes."""
    wanted = y.shape[axis:] if axis < 0 else y.shape[axis : axis + 1]
    for name, each in {"gamma": gamma, "beta": beta}.items():
        if each.array.size != math.prod(wanted):
            raise invalid(f"{name} is {each}; it must be {list(wanted)}")
    shape = wanted if axis < 0 else wanted + (1,) * (y.rank - axis - 1)
    gamma, beta = (g.cast(each, y.dtype).reshaped(shape) for each in (gamma, beta))
    return g.cast(g.Addcmul(beta, y, gamma, 1), dtype)


def _layer_norm(gives_rstd: bool) -> Lower:
    def lower(g: Lowering, x: Value, gamma: Value, beta: Value, *rest: Any) -> list[Value]:
        first = normal_axis("begin_norm_axis", rest[0], x.rank)
        first_scaled = normal_axis("begin_params_axis", rest[1], x.rank)
        y, mean, *spreads = _standardized(g, x, first, rest[2])
        y = _scaled(g, y, gamma, beta, max(first_scaled - x.rank, -max(gamma.rank, 1)), x.dtype)
        return [y, *(g.cast(each, gamma.dtype) for each in (mean, spreads[gives_rstd]))]

    return lower


def _group_norm(gives_rstd: bool) -> Lower:
    def lower(g: Lowering, x: Value, gamma: Value, beta: Value, groups: int, eps: float) -> Any:
        if groups < 1 or x.shape[1] % groups:
            raise invalid(f"num_groups is {groups}; it must divide the channels of x, which is {x}")
        outer = (x.shape[0], groups)
        grouped = x.reshaped((*outer, math.prod(x.shape[1:]) // groups))
        y, mean, *spreads = _standardized(g, grouped, 2, eps)
        moments = (g.cast(each, x.dtype).reshaped(outer) for each in (mean, spreads[gives_rstd]))
        return [_scaled(g, y.reshaped(x.shape), gamma, beta, 1, x.dtype), *moments]

    return lower


def _instance_norm(g: Lowering, x: Value, gamma: Value, beta: Value, epsilon: float) -> Any:
    y, mean, variance, _ = _standardized(g, channels_first(g, x), 2, epsilon)
    moments = (g.cast(each, gamma.dtype) for each in (mean, variance))
    results = _scaled(g, y, gamma, beta, 1, x.dtype), *moments
    return [channels_restored(g, each) for each in results]


def _channel_sums(g: Lowering, x: Value) -> Any:
    x = channels_first(g, x)
    return g.BatchNormReduce(x, shape=x.shape[1:2], dtype=DType.FLOAT, images=True)


def _gathered(g: Lowering, *arguments: Any) -> list[Value]:
    running_mean, running_variance, mean, rstd = g.SyncBatchNormGatherStats(*arguments)
    return [mean, rstd, running_mean, running_variance]


def _reduced_gradients(g: Lowering, dy: Value, dy_x: Value, mean: Value, rstd: Value) -> Any:
    centred = g.Addcmul(dy_x, dy, mean, -1)
    return [centred, g.Mul(centred, rstd)]


def _input_gradient(g: Lowering, dy: Value, x: Value, *statistics: Value) -> Any:
    mean, rstd, weight, mean_dy, mean_dy_xmu = statistics
    slope = g.Mul(g.Mul(rstd, rstd), mean_dy_xmu)
    centred = g.Addcmul(g.Sub(dy, mean_dy, 1), g.Sub(x, mean, 1), slope, -1)
    return g.Mul(centred, g.Mul(rstd, weight))


_LAYER = "x/1-8 gamma beta >y >mean >{} begin_norm_axis=0 begin_params_axis=0 epsilon={}"
_GROUP = "x/2-8 gamma beta >y >mean >{} num_groups:Int ~data_format={!r} eps={} ~is_training=True"
form("LayerNorm", _LAYER.format("variance", 1e-7), "LayerNorm", _layer_norm(False))
form("LayerNormV3", _LAYER.format("rstd", 1e-5), "LayerNorm", _layer_norm(True))
form("GroupNorm", _GROUP.format("variance", "NCHW", 1e-4), "GroupNorm", _group_norm(False))
form("GroupNormV2", _GROUP.format("rstd", "NHWC", 1e-5), "GroupNorm", _group_norm(True))
form(
    "InstanceNorm",
    "x/3-8 gamma beta >y >mean >variance ~data_format='NDHWC' epsilon=1e-6",
    "InstanceNorm",
    _instance_norm,
)
form("BNTrainingReduce", "x/4 >sum >square_sum", "BatchNormReduce", _channel_sums)
form(
    "SyncBatchNormGatherStats",
    "total_sum total_square_sum sample_count mean variance "
    ">batch_mean >batch_invstd >mean >variance momentum=0.1 eps=1e-5",
    "SyncBatchNormGatherStats",
    _gathered,
)
form(
    "SyncBNTrainingUpdate",
    "mean running_mean >running_mean_update momentum=0.1",
    "BatchNormGatherStatsWithCounts",
    rounding_once(lambda g, mean, old, rate: g.Add(g.Muls(old, 1 - rate), mean, rate)),
)
form(
    "SyncBatchNormBackwardReduce",
    "sum_dy sum_dy_dx_pad mean invert_std >sum_dy_xmu >y",
    "BatchNormReduceBackward",
    rounding_once(_reduced_gradients),
)
form(
    "SyncBatchNormBackwardElemt",
    "grad_output save_input mean invstd weight mean_dy mean_dy_xmu >grad_input",
    "BatchNormElemtBackward",
    rounding_once(_input_gradient),
)
