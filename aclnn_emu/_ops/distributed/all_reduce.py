"""Products that are summed over all ranks: plain, quantised, or with a quantised weight."""

import numpy as np

from aclnn_emu._collectives.fused import Collective, Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import all_reduce_limits as fits
from aclnn_emu._ops.distributed import limits, products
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
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.casts import FLOAT8, saturated
from aclnn_emu._ops.quantization.declaring import INT8
from aclnn_emu._ops.quantization.operands import provide_matrices
from aclnn_emu._ops.quantization.packed import cube_scale, unpacked_scale
from aclnn_emu._ops.quantization.products import dequantized, expanded_product

_PRODUCTS = "A2 950"
_TRANSFER = [Group("group"), REDUCE_OP, COMM_MODE, COMM_TURN, STREAM_MODE]
_USUAL_ENGINE = {"commMode": "ai_cpu"}
_HALF_X1 = Input("x1", HALVES, ranks=[2, 3], promotes=False)
_HALF_OUTPUT = Output("output", HALVES, const=True)

WEIGHTS = kit.dtypes("INT8 INT4")
_CHECKS: list[kit.Function] = [
    limits.sums,
    fits.known_engine,
    kit.same_dtype("output", "x3"),
    kit.plain_format("x1", "bias", "x3", "output"),
    kit.given(limits.require_dense, "x2"),
    provide_matrices("x2"),
    fits.shapes_fit,
]
_TILING_CHECKS: list[kit.Function] = [
    *fits.TRANSFER,
    kit.read_as_dense("x1", "bias", "x3", on="950"),
]


def _with_addend(own: Array, x3: Array | None) -> Array:
    return own if x3 is None else own + x3


def _as_sent(values: Array) -> Array:
    """To INT8 by way of FLOAT16: matmul_all_reduce_quant_perchannel.h and *_reduce_sum.h."""
    return saturated(kit.widened(kit.rounded(values, DType.FLOAT16)), DType.INT8)


@op(
    "aclnnMatmulAllReduceV3",
    "aclnn_matmul_all_reduce_v3.h",
    _HALF_X1,
    kit.Weight("x2", HALVES, ranks=[2]),
    optional("bias", HALVES),
    optional("x3"),
    *_TRANSFER,
    _HALF_OUTPUT,
    checks=[
        kit.same_dtype("x1", "x2", "bias", "output"),
        kit.plain_format("x2"),
        *_CHECKS,
        kit.done_if_all_empty("output"),
        *_TILING_CHECKS,
    ],
    queues=Collective("aclnnMatmulAllReduce", "output"),
    products=_PRODUCTS,
)
def matmul_all_reduce(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x3: Array | None,
    output: TensorInfo,
    group: Ranks,
) -> Array:
    """The sum of all ranks' x1 @ x2 + bias + x3."""
    own = _with_addend(dequantized(expanded_product(x1, x2), bias), x3)
    return group.sum(products.as_stored(own, output))


matmul_all_reduce.variant(
    "aclnnMatmulAllReduceV2", header="aclnn_matmul_all_reduce_v2.h", fixed=_USUAL_ENGINE
).variant("aclnnMatmulAllReduce", header="aclnn_matmul_all_reduce.h", fixed={"x3": None})


def scaled_product(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x1Scale: Array | None,
    x2Scale: Array | None,
    blocks: Blocks | None,
) -> Array:
    """The cube takes 19 bits of packed scales, and of two single ones: qbmm_cube_on_the_fly.h."""
    if x2Scale is not None and not blocks:
        if x1Scale is None:
            x2Scale = cube_scale(x2Scale)
        elif x1.dtype != np.int8 and x1Scale.size == x2Scale.size == 1:
            x1Scale, x2Scale = None, cube_scale(x1Scale * unpacked_scale(x2Scale))
    return products.product(x1, x2, bias, x1Scale, x2Scale, blocks)


_SCALES = kit.dtypes("INT64 UINT64 FLOAT BF16")
_NARROW = {"*": INT8, "950": INT8 | NARROW_FLOATS}


def _quantised_checks(if_empty: kit.Function) -> list[kit.Function]:
    return [
        fits.quantised_dtypes,
        fits.only_integers_are_tiled,
        *_CHECKS,
        if_empty,
        *_TILING_CHECKS,
        fits.transfer_fits,
        fits.quantised_sizes,
        fits.warn_of_strided_scale,
        kit.provide("blocks", products.blocks_of),
        kit.plain_format("x1Scale", "x2Scale", "sent_scale", "summed_scale"),
        kit.read_as_dense("x1Scale", "sent_scale", "summed_scale", on="950"),
    ]


def _early_checks(if_empty: kit.Function) -> list[kit.Function]:
    """Up to V3."""
    return [fits.scales_share_dtype, *_quantised_checks(if_empty), fits.vector_scales_fit]


@op(
    "aclnnQuantMatmulAllReduceV5",
    "aclnn_quant_matmul_all_reduce_v5.h",
    Input("x1", _NARROW, ranks=[2, 3], promotes=False, coded=True),
    kit.Weight("x2", _NARROW, ranks=[2]),
    optional("biasOptional", kit.dtypes("INT32 FLOAT"), "bias"),
    optional("x3Optional", alias="x3"),
    optional("x1ScaleOptional", TOKEN_SCALES, "x1Scale"),
    Input(
        "x2Scale", {"*": _SCALES, "950": _SCALES | {DType.FLOAT8_E8M0}}, promotes=False, coded=True
    ),
    optional("commQuantScale1Optional", alias="sent_scale"),
    optional("commQuantScale2Optional", alias="summed_scale"),
    *_TRANSFER,
    kit.Value("groupSize"),
    kit.Value("commQuantMode"),
    Output("output", OUTPUTS, const=True),
    checks=[
        fits.warn_of_turned_tiles,
        *_quantised_checks(kit.not_empty("output")),
        *kit.in_tiling(fits.any_scales_fit),
    ],
    queues=Collective("aclnnQuantMatmulAllReduce", "output sent_scale commQuantMode"),
    products=_PRODUCTS,
)
def quant_matmul_all_reduce(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x3: Array | None,
    x1Scale: Array | None,
    x2Scale: Array,
    sent_scale: Array | None,
    summed_scale: Array | None,
    commQuantMode: int,
    blocks: Blocks | None,
    x1_info: TensorInfo,
    output: TensorInfo,
    group: Ranks,
) -> Array:
    """The sum of all ranks' (x1 @ x2 + bias) * scales + x3, which may travel in eight bits."""
    own = _with_addend(scaled_product(x1, x2, bias, x1Scale, x2Scale, blocks), x3)
    asks_for_float8 = commQuantMode == fits.SENDS_FLOAT8
    if asks_for_float8 and x1_info.dtype in FLOAT8:  # matmul_all_reduce_quant_commfp8_mixed_calc.h
        total = group.sum(products.after_float8(own, x1_info.dtype))
        return products.after_float8(total, x1_info.dtype)
    if asks_for_float8 or sent_scale is None or summed_scale is None:
        return group.sum(products.as_stored(own, output))
    sent_scale, summed_scale = sent_scale.ravel(), summed_scale.ravel()
    stored = kit.widened(products.as_stored(own, output))
    total = group.sum(_as_sent(stored / sent_scale).astype(np.float32))
    return np.asarray(_as_sent(total * (sent_scale / summed_scale)) * summed_scale)


_V4 = quant_matmul_all_reduce.variant(
    "aclnnQuantMatmulAllReduceV4", header="aclnn_quant_matmul_all_reduce_v4.h", fixed=_USUAL_ENGINE
)
_OWN = {each.alias: each for each in _V4.parameters}
_V4.variant(
    "aclnnQuantMatmulAllReduceV3",
    header="aclnn_quant_matmul_all_reduce_v3.h",
    parameters=[
        Input("x1", INT8, ranks=[2, 3], promotes=False),
        kit.Weight("x2", INT8, ranks=[2]),
        optional("biasOptional", {DType.INT32}, "bias"),
        _OWN["x3"],
        Input("dequantScale", _SCALES, promotes=False, alias="x2Scale"),
        optional("pertokenScaleOptional", {DType.FLOAT}, "x1Scale"),
        _OWN["sent_scale"],
        _OWN["summed_scale"],
        *(each for each in _TRANSFER if each is not COMM_MODE),
        _HALF_OUTPUT,
    ],
    fixed={"groupSize": 0, "commQuantMode": 0},
    checks=_early_checks(kit.done_if_all_empty("output")),
).variant(
    "aclnnQuantMatmulAllReduceV2",
    header="aclnn_quant_matmul_all_reduce_v2.h",
    fixed={"sent_scale": None, "summed_scale": None},
    checks=_early_checks(kit.not_empty("output")),
).variant(
    "aclnnQuantMatmulAllReduce",
    optional("bias", {DType.INT32}),
    optional("x3"),
    header="aclnn_quant_matmul_all_reduce.h",
    fixed={"x1Scale": None},
)


@op(
    "aclnnWeightQuantMatmulAllReduceV2",
    "aclnn_weight_quant_matmul_all_reduce_v2.h",
    _HALF_X1,
    kit.Weight(
        "x2", {"*": WEIGHTS, "950": WEIGHTS | kit.dtypes("FLOAT8_E4M3FN HIFLOAT8")}, ranks=[2]
    ),
    optional("bias"),
    Input("antiquantScale", promotes=False, alias="scale"),
    optional("antiquantOffset", alias="offset"),
    optional("x3"),
    *_TRANSFER,
    kit.Value("antiquantGroupSize"),
    _HALF_OUTPUT,
    checks=[
        kit.same_dtype("x1", "bias", "scale", "offset", "output"),
        kit.plain_format("scale", "offset"),
        fits.tiled_weight_fits,
        *_CHECKS,
        *_TILING_CHECKS,
        kit.not_empty("output"),
        fits.weight_scales_fit,
        kit.given(limits.require_dense, "scale", "offset"),
        kit.given(fits.scales_lie_as_the_weight, "x2", "scale", "offset"),
        fits.weight_suits_kernel,
    ],
    queues=Collective("aclnnWeightQuantMatmulAllReduce", "output"),
    products=_PRODUCTS,
)
def weight_quant_matmul_all_reduce(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    scale: Array,
    offset: Array | None,
    x3: Array | None,
    antiquantGroupSize: int,
    output: TensorInfo,
    group: Ranks,
) -> Array:
    """The sum of all ranks' x1 @ ((x2 + offset) * scale) + bias + x3."""
    factors = (scale, offset, antiquantGroupSize) if x1.size else ()
    own = dequantized(expanded_product(x1, x2, *factors), bias)
    return group.sum(products.as_stored(_with_addend(own, x3), output))


weight_quant_matmul_all_reduce.variant(
    "aclnnWeightQuantMatmulAllReduce",
    header="aclnn_weight_quant_matmul_all_reduce.h",
    fixed=_USUAL_ENGINE,
)
