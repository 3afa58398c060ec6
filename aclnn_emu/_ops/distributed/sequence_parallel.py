"""Products whose rows are gathered from all ranks first, or scattered among them afterwards."""

import numpy as np

from aclnn_emu._collectives.fused import Collective, Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import buffers, limits, products
from aclnn_emu._ops.distributed.limits import powers_of_two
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
from aclnn_emu._ops.experts.limits import ARGUMENTS, FLOAT, TILING, Limits
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.declaring import require_null
from aclnn_emu._ops.quantization.operands import as_matrices, provide_matrices
from aclnn_emu._ops.quantization.packed import cube_scale

_DEPTHS = range(256, 65535)
_BLOCK = 128
_RESERVED = "since it is reserved"
_ENGINE = limits.engines({"*": ["aiv"], "950": ["ai_cpu", "ccu"]})
_RANKS = {"*": powers_of_two(2, 8), "950": powers_of_two(2, 64)}
_FIRST_RANKS = _RANKS | {"A3": powers_of_two(2, 32)}


def _operands(*integers: DType) -> list[kit.Parameter]:
    """With no integers, those of the first versions."""
    dtypes = {"*": HALVES | set(integers), "950": HALVES | NARROW_FLOATS} if integers else HALVES
    return [
        Input("x1", dtypes, ranks=[2], promotes=False, coded=True),
        kit.Weight("x2", dtypes, ranks=[2]),
        optional("bias", kit.FLOATS if integers else HALVES),
    ]


def _is_vector_driven(is_first_version: bool, chip: kit.Chip) -> bool:
    """Before the 950, V2 has kernels of its own, in which the vector cores move the data."""
    return not (is_first_version or chip.has_register_kernels)


def _dtypes_agree(
    x1: TensorInfo, x2: TensorInfo, bias: TensorInfo | None, output: TensorInfo, by_vectors: bool
) -> None:
    products.require_matching(x1, x2)
    reason = f"for an x1 of {x1.dtype}"
    if x1.dtype in HALVES:
        kit.require_same_dtype(x1, output)
    if by_vectors:
        TILING.dtype(bias, FLOAT | {output.dtype}, reason)
    else:
        ARGUMENTS.dtype(bias, [x1.dtype] if x1.dtype in HALVES else FLOAT, reason)


def _layouts_fit(x1: TensorInfo, x2: TensorInfo, by_vectors: bool) -> None:
    ARGUMENTS.require(not x1.is_transposed, f"x1 is {x1}; it cannot be a transposed view")
    if by_vectors:
        message = f"x2 has strides {list(x2.strides)}; it must be dense, or the transpose of that"
        ARGUMENTS.require(x2.is_contiguous or x2.is_transposed, message)
    else:
        kit.require_plain_format(x2)


def _depth_fits(x1: TensorInfo) -> None:
    if x1.shape[1] not in _DEPTHS:
        raise invalid(f"x1 is {x1}; k must be from {_DEPTHS.start} to {_DEPTHS.stop - 1}")


def _require_absent(stage: Limits, reason: str, *tensors: TensorInfo | None) -> None:
    """Not even an empty one will do."""
    for each in filter(None, tensors):
        raise stage.error(f"{each.name} must be null {reason}")


def _require_vector(tensor: TensorInfo | None, length: int, chip: kit.Chip) -> None:
    """Before the 950, no tiling looks at its shape."""
    if tensor and (chip.has_register_kernels or tensor.size != length):
        kit.require_shape(tensor, (length,))


def _nothing_reserved(
    x1: TensorInfo,
    quantScale: TensorInfo | None,
    amaxOut: TensorInfo | None,
    blockSize: int,
    commTurn: int,
    gatherIndex: int,
    by_vectors: bool,
) -> None:
    if not by_vectors:  # whose tiling reads none of them
        _require_absent(ARGUMENTS, _RESERVED, amaxOut if x1.dtype in HALVES else None)
        _require_absent(TILING, _RESERVED, quantScale)
        require_null(_RESERVED, amaxOut, error=kit.tiling_error)
        TILING.within("blockSize", blockSize, 0, 0)
        TILING.within("gatherIndex", gatherIndex, 0, 0)
        limits.one_turn(commTurn)


def _scales_in_use(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo | None,
    output: TensorInfo,
    groupSize: int,
    by_vectors: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    reason = f"with an x1 of {x1.dtype}"
    if by_vectors and x1.dtype is not DType.INT8:
        ARGUMENTS.dtype(x2Scale, FLOAT, reason)
    if x1.dtype in HALVES and by_vectors:
        for unused in filter(None, (x1Scale, x2Scale)):
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{unused.name} has no effect {reason}")
    elif x1.dtype in HALVES:
        _require_absent(TILING, reason, x1Scale, x2Scale)
    elif by_vectors:
        packed = {DType.INT64} if output.dtype is DType.FLOAT16 else set()
        scale = TILING.present(x2Scale, "x2Scale", reason)
        TILING.dtype(scale, FLOAT | packed, f"for an output of {output.dtype}")
        _require_vector(x1Scale, x1.shape[0], chip)
        _require_vector(x2Scale, x2.shape[1], chip)
    else:
        ARGUMENTS.present(x2Scale, "x2Scale", reason)
        if ARGUMENTS.present(x1Scale, "x1Scale", reason).rank > 1:
            return
        for each in (x1Scale, x2Scale):
            TILING.shape(each, (1,))
            TILING.dtype(each, FLOAT, "for a whole tensor")
    message = f"groupSize is {groupSize}; without scales for blocks it must be 0"
    TILING.require(by_vectors or not groupSize, message)


def _blocks_lie_densely(
    x2Scale: TensorInfo | None, blocks: Blocks | None, planning: kit.Planning
) -> None:
    """Neither all_gather_matmul_v2_def.cpp nor its counterpart asks for a dense copy."""
    if blocks and x2Scale and not products.is_turned(x2Scale):
        kit.note_read_as_dense(planning, x2Scale)


def _product(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x1Scale: Array | None,
    x2Scale: Array | None,
    blocks: Blocks | None,
    chip: kit.Chip,
) -> Array:
    """The cube takes 19 bits of packed scales, and of two single ones: mc2_quant_batch_matmul.h."""
    scales_bias = chip.has_register_kernels  # also there, unlike the pages' formulas
    if x2Scale is not None and x2Scale.dtype == np.int64:
        x2Scale = cube_scale(x2Scale)
    elif chip.has_register_kernels and not blocks and x1Scale is not None and x2Scale is not None:
        x1Scale, x2Scale = None, cube_scale(x1Scale * x2Scale)
    bias = bias if bias is None else bias.ravel()
    return products.product(x1, x2, bias, x1Scale, x2Scale, blocks, scales_bias)


_QUANTISATION = [
    optional("x1Scale", TOKEN_SCALES),
    optional("x2Scale", TOKEN_SCALES | {"*": kit.dtypes("FLOAT INT64")}),
    optional("quantScale", FLOAT),
    kit.Value("blockSize"),
]
_UNQUANTISED = dict.fromkeys(("x1Scale", "x2Scale", "quantScale", "amaxOut"))
_FIRST_VERSION = _UNQUANTISED | {
    "blockSize": 0,
    "groupSize": 0,
    "commMode": None,
    "is_first_version": True,
}
_FIRST_CHECKS: list[kit.Function] = [kit.provide("by_vectors", _is_vector_driven), _dtypes_agree]
_LAST_CHECKS: list[kit.Function] = [
    _layouts_fit,
    kit.plain_format("x1", "bias", "x1Scale", "x2Scale", "quantScale", "output", "amaxOut"),
    products.depths_agree,
    kit.given(limits.require_dense, "x2"),
    _nothing_reserved,
    _scales_in_use,
    kit.provide("blocks", products.blocks_of),
    _blocks_lie_densely,
    provide_matrices("x2"),
    buffers.suits_vector_cores,
]


def _gathered_operands(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo | None,
    output: TensorInfo,
    gatherOut: TensorInfo,
    is_first_version: bool,
    by_vectors: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> TensorInfo:
    """Returns x2 as [k, n]."""
    k = x1.shape[1]
    if chip.has_register_kernels:  # aclnn_all_gather_matmul_v2.cpp
        scales = [each for each in (x1Scale, x2Scale) if each and each.format_name != "NCL"]
        for each in filter(None, (x1, x2, bias, output, gatherOut, *scales)):
            message = f"{each.name} has format {each.format_name}; allowed: ND"
            ARGUMENTS.require(each.format_name == "ND", message)
    if by_vectors:
        TILING.require(not bias, "bias is given, but this product's kernel takes none")
        TILING.require(k or not output.size, f"x1 is {x1}; k must be 1 or more")
        kit.require_plain_format(x2 if x2.dtype is DType.INT4 else None)
        x2 = as_matrices(x2, True, planning=planning) if x2.shape[0] != k == x2.shape[1] else x2
        message = f"x2 is {x2}; both of its sizes must be even"
        TILING.require(x2.dtype is not DType.INT4 or not (k % 2 or x2.shape[1] % 2), message)
    else:
        if k:
            kit.stop_if_empty(x1)
        _depth_fits(x1)
    kit.require_shape(output, (*output.shape[:1], x2.shape[1]))
    kit.require_same_dtype(x1, gatherOut)
    kit.require_plain_format(gatherOut)
    if gatherOut.size and (is_first_version or not chip.has_register_kernels):
        kit.require_shape(gatherOut, (*gatherOut.shape[:1], k))
    return x2


def _gathered_blocks(x1: TensorInfo, x2: TensorInfo, blocks: Blocks | None) -> None:
    """all_gather_quant_bmm_tiling.cpp"""
    if blocks and not blocks.is_mx:
        TILING.divides("the rows of a block", _BLOCK, x1.shape[0])
    message = f"x2 is {x2}; with that dtype it must be a transposed view"
    TILING.require(x2.dtype is not DType.FLOAT4_E2M1 or x2.is_transposed, message)


def _gathered_have_a_place(
    gatherOut: TensorInfo,
    blocks: Blocks | None,
    by_vectors: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    if blocks and blocks.is_mx and gatherOut.size:  # all_gather_quant_bmm.h
        message = f"gatherOut is not empty, so on {chip.family} the MX scales of x1 are gathered"
        planning.warn_of_product(f"{message} to an address that the kernel never sets")
    if by_vectors and not gatherOut.size:  # all_gather_matmul_aiv_mode.h
        message = f"gatherOut is empty, but on {chip.family} the gathered rows are written to it"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _gathered_shapes(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    output: TensorInfo,
    gatherOut: TensorInfo,
    group: Ranks,
    chip: kit.Chip,
) -> None:
    if group.size:
        rows = x1.shape[0] * group.size
        _require_vector(bias, x2.shape[1], chip)
        kit.require_shape(output, (rows, x2.shape[1]))
        if gatherOut.size:
            kit.require_shape(gatherOut, (rows, x1.shape[1]))


_GATHERING: list[kit.Function] = [
    *_FIRST_CHECKS,
    kit.provide("x2", _gathered_operands),
    *_LAST_CHECKS,
    _gathered_blocks,
    *kit.in_tiling(_gathered_shapes),
]


@op(
    "aclnnAllGatherMatmulV2",
    "aclnn_all_gather_matmul_v2.h",
    *_operands(DType.INT8, DType.INT4),
    *_QUANTISATION,
    Group("group"),
    kit.Value("gatherIndex"),
    COMM_TURN,
    STREAM_MODE,
    kit.Value("groupSize"),
    COMM_MODE,
    Output("output", OUTPUTS),
    Output("gatherOut", coded=True),
    Output("amaxOut", FLOAT, optional=True),
    fixed={"is_first_version": False},
    checks=[
        _ENGINE,
        *_GATHERING,
        _gathered_have_a_place,
        limits.rank_counts(_RANKS),
        kit.read_as_dense("x1", "x1Scale", "x2Scale", on="A2 A3"),
    ],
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
    x1_info: TensorInfo,
    gatherOut: TensorInfo,
    group: Ranks,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """The rows of x1 from all ranks, times this rank's x2."""
    if x1_info.dtype in HALVES:
        x1Scale = x2Scale = None
    is_misread = x1_info.dtype is DType.FLOAT16 and not chip.has_register_kernels
    if is_misread and bias is not None and bias.any():  # all_gather_matmul_base.h takes it as BF16
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, f"on {chip.family} a FLOAT16 bias must be zero")
    rows = group.gather(x1)
    scales: list[Array | None] = [x1Scale] * group.size
    if x1Scale is not None and (blocks or x1.dtype == np.int8):  # they belong to the rows
        scales = [*group.gather(x1Scale)]
    parts = [
        _product(each, x2, bias, scale, x2Scale, blocks, chip)
        for each, scale in zip(rows, scales, strict=True)
    ]
    return np.concatenate(parts), np.concatenate(rows) if gatherOut.size else None, None


all_gather_matmul.variant(
    "aclnnAllGatherMatmul",
    *_operands(),
    Output("output", HALVES, const=True),
    Output("gatherOut", const=True),
    header="aclnn_all_gather_matmul.h",
    checks=[*_GATHERING, limits.rank_counts(_FIRST_RANKS)],
    fixed=_FIRST_VERSION,
)


def _scattered_operands(
    x1: TensorInfo,
    x2: TensorInfo,
    output: TensorInfo,
    amaxOut: TensorInfo | None,
    is_first_version: bool,
    by_vectors: bool,
) -> None:
    if x1.shape[1] if is_first_version else not by_vectors:
        kit.stop_if_empty(x1, x2)
    _depth_fits(x1)
    _require_absent(ARGUMENTS, _RESERVED, None if by_vectors else amaxOut)
    if is_first_version:
        kit.require_shape(output, (*output.shape[:1], x2.shape[1]))


def _sums(reduceOp: str | None, by_vectors: bool, chip: kit.Chip, planning: kit.Planning) -> None:
    """Before the 950, the first version has a default, and V2's tiling never reads the text."""
    if by_vectors and reduceOp not in (None, "sum"):
        message = f'reduceOp is "{reduceOp}", but on {chip.family} the operator always sums'
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    elif by_vectors or chip.has_register_kernels or reduceOp is not None:
        limits.sums(reduceOp)


def _scattered_shapes(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    output: TensorInfo,
    group: Ranks,
    chip: kit.Chip,
) -> None:
    if group.size:
        if x1.shape[0] % group.size:
            raise invalid(f"x1 is {x1}; its rows must divide among {group.size} ranks")
        _require_vector(bias, x2.shape[1], chip)
        TILING.room(output, (x1.shape[0] // group.size, x2.shape[1]))


_SCATTERING: list[kit.Function] = [
    *_FIRST_CHECKS,
    _scattered_operands,
    *_LAST_CHECKS,
    *kit.in_tiling(_sums, _scattered_shapes),
    kit.read_as_dense("x1", "bias", "x1Scale", on="950"),
]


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
    Output("output", OUTPUTS, spare=True),
    Output("amaxOutOptional", FLOAT, optional=True, alias="amaxOut"),
    fixed={"is_first_version": False, "gatherIndex": 0},
    checks=[limits.engine_is_named, _ENGINE, *_SCATTERING, limits.rank_counts(_RANKS)],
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
    x1_info: TensorInfo,
    output: TensorInfo,
    group: Ranks,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, None]:
    """The sum of all ranks' x1 @ x2 + bias, of which each rank gets a share of the rows."""
    if x1_info.dtype in HALVES:
        x1Scale = x2Scale = None
    is_cube_only = x1Scale is None and x2Scale is not None and x2Scale.dtype == np.int64
    if is_cube_only and bias is not None and bias.any():  # matmul_reduce_scatter_aiv_mode.h
        message = f"on {chip.family} the bias is left out with an INT64 x2Scale and no x1Scale"
        launch.warn_of_product(message)
    own = _product(x1, x2, bias, x1Scale, x2Scale, blocks, chip)
    return group.sum_and_scatter(products.as_stored(own, output)), None


matmul_reduce_scatter.variant(
    "aclnnMatmulReduceScatter",
    *_operands(),
    Output("output", HALVES, const=True, spare=True),
    header="aclnn_matmul_reduce_scatter.h",
    checks=[*_SCATTERING, limits.rank_counts(_FIRST_RANKS)],
    fixed=_FIRST_VERSION,
)
