"""Operators that only trade: sums of quantised tensors, and a barrier."""

import math

import numpy as np

from aclnn_emu._collectives.fused import Collective, Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import all_reduce_limits, buffers, limits, products, routes
from aclnn_emu._ops.experts.limits import ARGUMENTS, FLOAT, INT32, TILING
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op
from aclnn_emu._ops.microscaling import scales as mx
from aclnn_emu._ops.quantization.casts import FLOAT8
from aclnn_emu._ops.quantization.declaring import INT8

_GROUP = 128
_UNFIT_MARKERS = kit.dtypes("DOUBLE COMPLEX32 COMPLEX64 COMPLEX128 FLOAT8_E8M0")


def _quantised_fits(
    x: TensorInfo, scales: TensorInfo, output: TensorInfo, scatters: bool, group: Ranks
) -> None:
    *tokens, hidden = TILING.rank(x, 2, 3)
    TILING.require(x.size, f"x is {x}; it cannot be empty")
    ARGUMENTS.dtype(x, mx.FLOAT8 if scales.dtype in mx.E8M0 else [x.dtype], "with MX scales")
    TILING.within("the hidden size", hidden, 1024, 8192)
    groups = TILING.divides("the size of a group", _GROUP, hidden)
    TILING.shape(scales, (*tokens, groups) if scales.dtype in FLOAT else mx.scale_shape(x.shape))
    if group.size:
        rows = TILING.divides("the number of ranks", group.size, math.prod(tokens))
        TILING.shape(output, (rows, hidden) if scatters else x.shape)


@op(
    "aclnnQuantAllReduce",
    "",
    Input("x", INT8 | FLOAT8, promotes=False, coded=True),
    Input("scales", FLOAT | mx.E8M0, promotes=False, coded=True),
    Group("group"),
    products.REDUCE_OP,
    Output("output", kit.FLOATS),
    checks=[
        kit.plain_format("x", "scales", "output"),
        kit.done_if_all_empty("output"),
        *kit.in_tiling(all_reduce_limits.sums_by_default),
        limits.rank_counts({"*": limits.powers_of_two(2, 8)}),
        _quantised_fits,
        buffers.holds_twice,
        kit.read_as_dense("x", "scales", on="950"),
    ],
    fixed={"scatters": False},
    queues=Collective("aclnnQuantAllReduce", "x scales"),
    products="950",
)
def quantised_sum(x: Array, scales: Array, scatters: bool, group: Ranks) -> Array:
    """The sum of all ranks' x, each restored with a scale for each group of a row."""
    values = x.reshape(scales.size, -1).astype(np.float32) * scales.reshape(-1, 1)
    if scatters:
        return group.sum_and_scatter(values.reshape(-1, x.shape[-1]))
    return group.sum(values.reshape(x.shape))


quantised_sum.variant(
    "aclnnQuantReduceScatter",
    header="aclnn_quant_reduce_scatter.h",
    fixed={"scatters": True},
    queues=Collective("aclnnQuantReduceScatter", "x scales"),
    summary="aclnnQuantAllReduce, of which each rank gets a share of the rows.",
)


def _barrier_fits(
    xRef: TensorInfo,
    timeOut: TensorInfo | None,
    elasticInfo: TensorInfo | None,
    worldSize: int,
    group: Ranks,
    chip: kit.Chip,
) -> None:
    is_narrow = xRef.dtype in FLOAT8 or xRef.dtype.bits == 4  # distribute_barrier_a3.cpp has none
    is_fit = xRef.dtype not in _UNFIT_MARKERS and (chip.has_register_kernels or not is_narrow)
    ARGUMENTS.require(is_fit, f"xRef cannot have dtype {xRef.dtype} on {chip.family}")
    kit.require_plain_format(xRef)
    TILING.within("worldSize", worldSize, max(group.size, 2), group.size or math.inf)
    TILING.shape(timeOut, (1,))
    routes.require_rank_lists(elasticInfo, worldSize)


@op(
    "aclnnDistributeBarrierV2",
    "",
    kit.InOut("xRef", const=True),
    Input("timeOut", INT32, optional=True),
    Input("elasticInfo", INT32, optional=True),
    Group("group"),
    kit.Value("worldSize"),
    checks=[_barrier_fits],
    usual_checks=False,
    direct=True,
    queues=Collective("aclnnDistributeBarrier", ""),
    products="A3 950",
    gaps=routes.GAPS,
)
def barrier(elasticInfo: Array | None, launch: kit.Launch) -> None:
    """Waits for all ranks."""
    launch.unused("xRef", "timeOut")
    routes.require_all_ranks(elasticInfo)


barrier.variant(
    "aclnnDistributeBarrier",
    kit.InOut("xRef"),
    header="aclnn_distribute_barrier.h",
    fixed={"timeOut": None, "elasticInfo": None},
)
