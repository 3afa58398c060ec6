"""The statistics of a batch that is spread over devices: each device's own, and their union."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.norm.channels import AXES, BATCH_RANKS, has_channels, per_channel
from aclnn_emu._ops.norm.moments import inverse_deviation, moments, total

_FLOAT = kit.dtypes("FLOAT")
_NO_BF16 = kit.dtypes("FLOAT FLOAT16")
_BF16_ON_950 = {"*": _NO_BF16, "950": kit.FLOATS}
_INT32 = kit.dtypes("INT32")

Results = tuple[Array | float | None, ...]


@op(
    "aclnnBatchNormStats",
    "aclnn_batch_norm_stats.h",
    Input("input", _BF16_ON_950, ranks=BATCH_RANKS),
    kit.Real("eps"),
    Output("mean", _FLOAT, shape=per_channel, broadcasts=True),
    Output("invstd", _FLOAT, shape=per_channel, broadcasts=True),
    checks=[kit.plain_format("input", "mean", "invstd"), has_channels, AXES],
    products=kit.SINCE_910,
)
def _stats(input: Array, eps: float, axes: Shape) -> Results:
    """The mean of each channel, and the inverse of its standard deviation."""
    if not input.size:
        return 0.0, np.nan
    _, mean, variance = moments(input, axes)
    return mean.ravel(), inverse_deviation(variance, eps).ravel()


def _summed_axes(x: TensorInfo, sum: TensorInfo, squareSum: TensorInfo) -> Shape | None:
    """None if a tensor is empty: the vendor then checks no more, and writes zeros."""
    if not (x.size and sum.size and squareSum.size):
        return None
    for each in (sum, squareSum):
        kit.require_dtype(each.name, each.dtype, _FLOAT, "")
    for each, allowed in ((x, ("NCHW", "NHWC")), (sum, ("ND",)), (squareSum, ("ND",))):
        if each.format_name not in allowed:
            form = each.format_name
            raise invalid(f"{each.name} has format {form}; allowed: {', '.join(allowed)}")
    if x.rank != 4:
        raise invalid(f"x is {x}; allowed ranks: 4")
    channel = x.format_name.index("C")
    for each in (sum, squareSum):
        kit.require_shape(each, (x.shape[channel],))
    if not sum.is_contiguous:  # aclnn_batch_norm_reduce.cpp gives it more axes
        raise kit.refused(f"sum has strides {list(sum.strides)}; it must be contiguous")
    return tuple(each for each in range(4) if each != channel)


@op(
    "aclnnBatchNormReduce",
    "aclnn_batch_norm_reduce.h",
    Input("x", kit.FLOATS),
    Output("sum", broadcasts=True),
    Output("squareSum", broadcasts=True),
    checks=[kit.provide("axes", _summed_axes)],
    products=kit.SINCE_A2,
)
def _reduce(x: Array, axes: Shape | None) -> Results:
    """The sum of each channel, and the sum of its squares."""
    if axes is None:
        return 0.0, 0.0
    return total(x, axes).ravel(), total(np.square(x), axes).ravel()


def _running(
    old_mean: Array, old_variance: Array, mean: Array, variance: Array, count: Array, rate: float
) -> tuple[Array, Array]:
    """The running variance is the unbiased one."""
    unbiased = variance * count / (count - 1)
    return (1 - rate) * old_mean + rate * mean, (1 - rate) * old_variance + rate * unbiased


def _row_for_each_device(input: TensorInfo, counts: TensorInfo) -> Shape:
    return counts.size, input.shape[1]


def _running_pair(
    mean: TensorInfo, runningMean: TensorInfo | None, runningVar: TensorInfo | None
) -> None:
    if mean.size and runningMean and not runningVar:
        raise kit.missing("runningVar")


def _one_dtype_on_950(
    input: TensorInfo,
    mean: TensorInfo,
    invstd: TensorInfo,
    runningMean: TensorInfo | None,
    runningVar: TensorInfo | None,
    chip: kit.Chip,
) -> None:
    """It has one kernel for the whole, where the others cast to FLOAT between small ones."""
    if chip.has_register_kernels and mean.size:
        for each in (invstd, runningMean or input, runningVar or input):  # a null one is like input
            kit.require_result_dtype(each, mean.dtype)


def _gathering_kernel_takes(
    mean: TensorInfo,
    invstd: TensorInfo,
    momentum: float,
    eps: float,
    invstdAll: TensorInfo,
    chip: kit.Chip,
) -> None:
    if not mean.size:
        return
    if not chip.has_register_kernels:
        kit.require_result_format(invstd, invstdAll)
    elif momentum < 0 or momentum > 1 or eps <= 0:  # sync_batch_norm_gather_stats_fused_tiling_base
        given = f"momentum is {momentum} and eps is {eps}"
        raise kit.refused(f"{given}; {chip.family} requires 0 to 1, and a positive eps")


@op(
    "aclnnBatchNormGatherStatsWithCounts",
    "aclnn_batch_norm_gather_stats_with_counts.h",
    Input("input", kit.FLOATS, ranks=BATCH_RANKS),
    Input("mean", kit.FLOATS, shape=_row_for_each_device),
    Input("invstd", kit.FLOATS, shape=_row_for_each_device),
    kit.InOut("runningMean", kit.FLOATS, optional=True, shape=per_channel),
    kit.InOut("runningVar", kit.FLOATS, optional=True, shape=per_channel),
    kit.Real("momentum"),
    kit.Real("eps"),
    Input("counts", kit.FLOATS, ranks=[1]),
    Output("meanAll", kit.FLOATS, shape=per_channel, broadcasts=True),
    Output("invstdAll", kit.FLOATS, shape=per_channel, broadcasts=True),
    promotion=kit.in_float,
    checks=[
        kit.plain_format("input", "mean", "invstd", "counts"),
        _running_pair,
        _one_dtype_on_950,
        _gathering_kernel_takes,
    ],
    products=kit.SINCE_910,
)
def _gather_moments(
    mean: Array,
    invstd: Array,
    runningMean: Array | None,
    runningVar: Array | None,
    momentum: float,
    eps: float,
    counts: Array,
    mean_info: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Results:
    """Joins the devices' results of aclnnBatchNormStats, and updates the running statistics."""
    launch.unused("input")  # it only tells the number of channels
    if not mean.size:
        return None, None, 0.0, np.nan
    count = counts.sum(dtype=np.float64)
    shares = counts / count
    mean_all = shares @ mean
    variance = shares @ (1 / np.square(invstd, dtype=np.float64) - eps + np.square(mean - mean_all))
    running: Results = None, None
    if runningMean is not None and runningVar is not None:
        running = _running(runningMean, runningVar, mean_all, variance, count, momentum)
    dtype = mean_info.dtype if chip.has_register_kernels else kit.DType.FLOAT  # of the kernel
    return (
        *running,
        kit.rounded(mean_all, dtype),
        kit.rounded(inverse_deviation(variance, eps), dtype),
    )


def _per_column(totalSum: TensorInfo) -> Shape:
    return totalSum.shape[1:]


def _has_devices(totalSum: TensorInfo) -> None:
    if not totalSum.shape[0]:
        raise invalid(f"totalSum is {totalSum}; it needs a row for at least one device")


@op(
    "aclnnSyncBatchNormGatherStats",
    "aclnn_sync_batch_norm_gather_stats.h",
    Input("totalSum", _BF16_ON_950, ranks=[2]),
    Input("totalSquareSum", _BF16_ON_950, shape="totalSum"),
    Input(
        "sampleCount",
        {family: allowed | _INT32 for family, allowed in _BF16_ON_950.items()},
        promotes=False,
        shape=lambda totalSum: totalSum.shape[:1],
    ),
    kit.InOut("mean", _BF16_ON_950, shape=_per_column),
    kit.InOut("variance", _BF16_ON_950, shape=_per_column),
    kit.Real("momentum", "float"),
    kit.Real("eps", "float"),
    Output("batchMean", _BF16_ON_950, shape=_per_column, casts=True),
    Output("batchInvstd", _BF16_ON_950, shape=_per_column, casts=True),
    checks=[
        kit.same_dtype("totalSum", "totalSquareSum", "mean", "variance"),
        kit.same_dtype("batchMean", "batchInvstd"),
        kit.plain_format("totalSum", "totalSquareSum", "sampleCount", "mean", "variance"),
        _has_devices,
        kit.keeps_format("mean", "batchMean"),
        kit.keeps_format("variance", "batchInvstd"),
    ],
    products=kit.SINCE_A2,
)
def _gather_sums(
    totalSum: Array,
    totalSquareSum: Array,
    sampleCount: Array,
    mean: Array,
    variance: Array,
    momentum: float,
    eps: float,
) -> Results:
    """Joins the devices' results of aclnnBatchNormReduce, and updates the running statistics."""
    count = np.trunc(sampleCount).sum(dtype=np.float64)  # the vendor casts it to INT32
    batch_mean = totalSum.sum(0, np.float64) / count
    batch_variance = totalSquareSum.sum(0, np.float64) / count - np.square(batch_mean)
    running = _running(mean, variance, batch_mean, batch_variance, count, momentum)
    return *running, batch_mean, inverse_deviation(batch_variance, eps)
