"""Products whose rows are gathered from all ranks first, or scattered among them afterwards."""

import numpy as np

from aclnn_emu._collectives.fused import Collective, Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import products
from aclnn_emu._ops.distributed.products import (
    COMM_MODE,
    COMM_TURN,
    NARROW_FLOATS,
    OUTPUTS,
    REDUCE_OP,
    STREAM_MODE,
    TOKEN_SCALES,
    Blocks,
    optional,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.declaring import require_null
from aclnn_emu._ops.quantization.operands import provide_matrices

_DEPTHS = range(256, 65535)


def _operands(*integers: DType) -> list[kit.Parameter]:
    """With no integers, those of the first versions."""
    dtypes = {"*": HALVES | set(integers), "950": HALVES | NARROW_FLOATS} if integers else HALVES
    return [
        Input("x1", dtypes, ranks=[2], promotes=False, coded=True),
        kit.Weight("x2", dtypes, ranks=[2]),
        optional("bias", kit.FLOATS if integers else HALVES),
    ]


def _depth_fits(x1: TensorInfo) -> None:
    if x1.shape[1] not in _DEPTHS:
        raise invalid(f"x1 is {x1}; k must be from {_DEPTHS.start} to {_DEPTHS.stop - 1}")


def _nothing_reserved(
    quantScale: TensorInfo | None, amaxOut: TensorInfo | None, blockSize: int
) -> None:
    require_null("since it is reserved", quantScale, amaxOut)
    if blockSize:
        raise invalid(f"blockSize is {blockSize}; it is reserved, and must be 0")


_QUANTISATION = [
    optional("x1Scale", TOKEN_SCALES),
    optional("x2Scale", TOKEN_SCALES | {"*": kit.dtypes("FLOAT INT64")}),
    optional("quantScale"),
    kit.Value("blockSize"),
]
_UNQUANTISED = dict.fromkeys(("x1Scale", "x2Scale", "quantScale", "amaxOut"))
_FIRST_VERSION = _UNQUANTISED | {"blockSize": 0, "groupSize": 0, "commMode": "ai_cpu"}
_CHECKS: list[kit.Function] = [
    products.dtypes_agree,
    products.known_engine,
    _nothing_reserved,
    products.depths_agree,
    _depth_fits,
    kit.provide("blocks", products.blocks_of),
    provide_matrices("x2"),
]


def _gathered_shapes(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    output: TensorInfo,
    gatherOut: TensorInfo,
    group: Ranks,
) -> None:
    if group.size:
        rows = x1.shape[0] * group.size
        kit.require_shape(bias, x2.shape[1:])
        kit.require_shape(output, (rows, x2.shape[1]))
        if gatherOut.size:
            kit.require_same_dtype(x1, gatherOut)
            kit.require_shape(gatherOut, (rows, x1.shape[1]))


@op(
    "aclnnAllGatherMatmulV2",
    "aclnn_all_gather_matmul_v2.h",
    *_operands(DType.INT8, DType.INT4),
    *_QUANTISATION,
    Group("group"),
    kit.Value("gatherIndex", choices=[0]),
    COMM_TURN,
    STREAM_MODE,
    kit.Value("groupSize"),
    COMM_MODE,
    Output("output", OUTPUTS),
    Output("gatherOut", coded=True),
    Output("amaxOut", optional=True),
    checks=[*_CHECKS, *kit.in_tiling(_gathered_shapes)],
    queues=Collective("aclnnAllGatherMatmul", "x1 x1Scale"),
    products=kit.SINCE_A2,
)
def all_gather_matmul(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x1Scale: Array | None,
    x2Scale: Array | None,
    blocks: Blocks | None,
    gatherOut: TensorInfo,
    group: Ranks,
) -> tuple[Array | None, ...]:
    """The rows of x1 from all ranks, times this rank's x2."""
    rows = group.gather(x1)
    scales: list[Array | None] = [x1Scale] * group.size
    if x1Scale is not None and (blocks or x1.dtype == np.int8):  # they belong to the rows
        scales = [*group.gather(x1Scale)]
    parts = [
        products.product(each, x2, bias, scale, x2Scale, blocks)
        for each, scale in zip(rows, scales, strict=True)
    ]
    return np.concatenate(parts), np.concatenate(rows) if gatherOut.size else None, None


all_gather_matmul.variant(
    "aclnnAllGatherMatmul",
    *_operands(),
    Output("output", HALVES, const=True),
    Output("gatherOut", const=True),
    header="aclnn_all_gather_matmul.h",
    fixed=_FIRST_VERSION,
)


def _scattered_shapes(
    x1: TensorInfo, x2: TensorInfo, bias: TensorInfo | None, output: TensorInfo, group: Ranks
) -> None:
    if group.size:
        if x1.shape[0] % group.size:
            raise invalid(f"x1 is {x1}; its rows must divide among {group.size} ranks")
        kit.require_shape(bias, x2.shape[1:])
        kit.require_shape(output, (x1.shape[0] // group.size, x2.shape[1]))


@op(
    "aclnnMatmulReduceScatterV2",
    "aclnn_matmul_reduce_scatter_v2.h",
    *_operands(DType.INT8),
    *_QUANTISATION,
    Group("group"),
    REDUCE_OP,
    COMM_TURN,
    STREAM_MODE,
    kit.Value("groupSize"),
    COMM_MODE,
    Output("output", OUTPUTS),
    Output("amaxOutOptional", optional=True, alias="amaxOut"),
    checks=[*_CHECKS, *kit.in_tiling(products.sums, _scattered_shapes)],
    queues=Collective("aclnnMatmulReduceScatter", "output"),
    products=kit.SINCE_A2,
)
def matmul_reduce_scatter(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x1Scale: Array | None,
    x2Scale: Array | None,
    blocks: Blocks | None,
    output: TensorInfo,
    group: Ranks,
) -> tuple[Array, None]:
    """The sum of all ranks' x1 @ x2 + bias, of which each rank gets a share of the rows."""
    own = products.product(x1, x2, bias, x1Scale, x2Scale, blocks, scales_bias=False)
    return group.sum_and_scatter(products.as_stored(own, output)), None


matmul_reduce_scatter.variant(
    "aclnnMatmulReduceScatter",
    *_operands(),
    Output("output", HALVES, const=True),
    header="aclnn_matmul_reduce_scatter.h",
    fixed=_FIRST_VERSION,
)
