"""Products of two quantised operands: aclnnQuantMatmulV3 to V5, and what is fused with them."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.matmul.multiplication import note_turned_view
from aclnn_emu._ops.microscaling.blocks import spread
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.microscaling.scales import E8M0, unpaired
from aclnn_emu._ops.quantization import matmul_checks, matmul_faults, matmul_limits, matmul_operands
from aclnn_emu._ops.quantization.casts import FLOAT8, INTEGERS
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    INT8,
    null_expected,
    require_choice,
    require_null,
)
from aclnn_emu._ops.quantization.matmul_checks import Blocks, product_shape
from aclnn_emu._ops.quantization.operands import require_untiled
from aclnn_emu._ops.quantization.packed import (
    PACKED_SCALES,
    cube_scale,
    unpacked_scale,
    warn_unless_packed,
)
from aclnn_emu._ops.quantization.products import (
    dequantized,
    exact_product,
    expanded_product,
    requantized,
)

_NARROW = INTEGERS | FLOAT8 | {DType.FLOAT4_E2M1}
_RANKS = range(2, 7)
_OPTIONAL = "x1Scale", "yScale", "x1Offset", "x2Offset", "yOffset", "bias"
_GELUS = "gelu_erf", "gelu_tanh"
_LEAST_FOR_ERF = -13.15  # quant_batch_matmul_v3_basic_epilogue.h


def _optional(name: str, alias: str = "", **options: Any) -> Input:
    return Input(name, optional=True, promotes=False, coded=True, alias=alias, **options)


_CHECKS: list[kit.Function] = [
    kit.only_on(kit.SINCE_A2_AND_310P, status=kit.Status.RUNTIME_ERROR),
    *matmul_operands.CHECKS,
    matmul_checks.dtypes_combine,
    matmul_checks.out_fits,
    kit.provide("blocks", matmul_checks.blocks_of_scales),
    matmul_checks.addends_fit,
    matmul_checks.offset_fits,
    *matmul_limits.CHECKS,
]


def _for_tokens(scale: Array | None) -> Array | None:
    return None if scale is None else scale.reshape(-1, 1)


def _as_grid(scale: Array, info: TensorInfo, swaps: bool, k_axis: int) -> Array:
    """One scale for each block of an operand that is not transposed."""
    if info.dtype in E8M0:
        return unpaired(scale.swapaxes(-2, -3) if swaps else scale, k_axis)
    return unpacked_scale(scale.mT if swaps else scale)


@op(
    "aclnnQuantMatmulV5",
    "aclnn_quant_matmul_v5.h",
    Input(
        "x1",
        {"*": INTEGERS, "310P": INT8, "950": _NARROW},
        ranks=_RANKS,
        promotes=False,
        coded=True,
    ),
    kit.Weight("x2", {"*": INTEGERS, "310P": INT8, "950": _NARROW | FLOAT}, ranks=_RANKS),
    _optional("x1Scale"),
    Input("x2Scale", PACKED_SCALES | kit.FLOATS | E8M0, promotes=False, coded=True),
    *(_optional(name, formats="ND" if name == "x2Offset" else "") for name in _OPTIONAL[1:]),
    kit.Bool("transposeX1"),
    kit.Bool("transposeX2"),
    kit.Value("groupSize"),
    Output("out", kit.FLOATS | kit.dtypes("INT8 INT32"), ranks=_RANKS, any_shape=True),
    fixed={"is_v5": True, "needs_tiles": False},
    checks=[*_CHECKS, matmul_faults.report],
    products=kit.SINCE_A2_AND_310P,
)
def quant_matmul(
    x1: Array,
    x2: kit.Matrices,
    x1Scale: Array | None,
    x2Scale: Array,
    yScale: Array | None,
    x2Offset: Array | None,
    yOffset: Array | None,
    bias: Array | None,
    transposeX1: bool,
    transposeX2: bool,
    blocks: Blocks | None,
    x1_info: TensorInfo,
    x2_info: TensorInfo,
    x2Scale_info: TensorInfo,
    out: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """x1 @ x2 with a bias, and scales for the tensor, tokens, channels, groups or blocks."""
    if yOffset is not None:
        # The kernel multiplies by x1 - 8, for which yOffset makes up (quant_batch_matmul_v4_msd.h).
        scale, group = cube_scale(x2Scale), blocks.k if blocks else 0
        sums = expanded_product(x1 - np.float32(8), x2, scale, None, group) + yOffset
        return dequantized(sums, None, _for_tokens(x1Scale))
    if blocks and yScale is not None:
        # The cube takes the scaled weight as FP8 (quant_batch_matmul_v4_vf.h).
        grid = _as_grid(x2Scale, x2Scale_info, transposeX2, -2)
        sums = expanded_product(x1, x2, grid, None, blocks.k, (x2Scale_info.dtype, x1_info.dtype))
        return dequantized(sums, None, cube_scale(yScale))
    if blocks:
        is_int4, (k, n) = x2_info.dtype is DType.INT4, x2.shape[-2:]
        if x1Scale is not None and x1Scale.ndim > 1 and not is_int4:
            grid = _as_grid(x1Scale, x2Scale_info, transposeX1, -1)
            x1 = x1 * spread(spread(grid, -2, blocks.m, x1.shape[-2]), -1, blocks.k, k)
            x1Scale = None
        grid = _as_grid(x2Scale, x2Scale_info, transposeX2 and not is_int4, -2)
        offset = None if x2Offset is None else -x2Offset
        sums = expanded_product(x1, x2, spread(grid, -1, blocks.n, n), offset, blocks.k)
        return dequantized(sums, bias, _for_tokens(x1Scale))

    if x2Offset is not None and out.dtype is not DType.INT8:
        launch.unused("x2Offset")
    sums = exact_product(x1, x2) if x1.dtype == np.int8 else expanded_product(x1, x2)
    if out.dtype is DType.INT32:
        launch.unused(x2Scale_info.name)
        return sums if bias is None else sums + bias
    # The 950's cube applies a single scale itself, unless a bias follows: kernel_qbmm_cube.h.
    is_last = bias is None or bias.dtype == np.int32
    is_on_cube = chip.has_register_kernels and x2Scale.size == 1 and is_last
    if is_on_cube and x1Scale is not None and x1Scale.size == 1 and x1_info.dtype in FLOAT8:
        return dequantized(sums, None, cube_scale(x1Scale * x2Scale))
    if x2Scale.dtype.kind == "f" and not (is_on_cube and x1Scale is None):
        return dequantized(sums, bias, x2Scale, _for_tokens(x1Scale))
    sums = sums if bias is None else sums + bias  # the cube adds any bias before it scales
    if out.dtype is not DType.INT8:
        return dequantized(sums, None, cube_scale(x2Scale))
    if x2Offset is not None:
        warn_unless_packed(x2Offset, x2Scale, launch)
    return requantized(sums, x2Scale)


quant_matmul.variant(
    "aclnnQuantMatmulWeightNz",
    header="aclnn_quant_matmul_weight_nz.h",
    checks=[kit.given(note_turned_view, "x2"), *_CHECKS, matmul_faults.report],
    fixed={"is_v5": False, "needs_tiles": True},
    summary="aclnnQuantMatmulV5 with x2 in FRACTAL_NZ.",
)


_V5 = {each.name: each for each in quant_matmul.parameters}
_SCALES = PACKED_SCALES | kit.dtypes("FLOAT BF16")
_OUT_TYPES = kit.dtypes("FLOAT16 BF16 INT8 INT32")
quant_matmul.variant(
    "aclnnQuantMatmulV4",
    header="aclnn_quant_matmul_v4.h",
    parameters=[
        _V5["x1"],
        _V5["x2"],
        Input(
            "scale",
            {"*": _SCALES, "950": _SCALES | E8M0},
            promotes=False,
            coded=True,
            alias="x2Scale",
        ),
        _optional("offset", "x2Offset", formats="ND"),
        _optional("pertokenScaleOptional", "x1Scale"),
        *(_V5[name] for name in ("bias", "transposeX1", "transposeX2")),
        Output("out", _OUT_TYPES | FLOAT, ranks=_RANKS, const=True, any_shape=True),
    ],
    fixed={"yScale": None, "x1Offset": None, "yOffset": None, "groupSize": 0, "is_v5": False},
    summary="x1 @ x2 with a bias, and scales for the tensor, tokens or channels.",
).variant("aclnnQuantMatmulV3", header="aclnn_quant_matmul_v3.h", fixed={"x1Scale": None})


def _require_unused(groupSize: int, *reserved: TensorInfo | None) -> None:
    require_null("since it is reserved", *reserved, error=null_expected)
    if groupSize:
        raise null_expected(f"the group size is {groupSize}; it is reserved, and must be 0")


_RESERVED = "yScale", "x1Offset", "x2Offset", "yOffset"


_FUSED_CHECKS: list[kit.Function] = [
    kit.given(_require_unused, "groupSize", *_RESERVED, "x3"),
    lambda fusedOpType: require_choice("fusedOpType", fusedOpType, _GELUS),
    *_CHECKS,
    matmul_limits.fused_rows_are_short,
    matmul_faults.report_fused,
]


@op(
    "aclnnFusedQuantMatmul",
    "aclnn_fused_quant_matmul.h",
    Input("x1", INTEGERS, ranks=_RANKS, promotes=False, coded=True),
    kit.Weight("x2", INTEGERS, ranks=_RANKS),
    Input("x1Scale", FLOAT, ranks=[1], promotes=False),
    Input("x2Scale", kit.dtypes("FLOAT BF16"), ranks=[1], promotes=False),
    *(_optional(name + "Optional", name) for name in (*_RESERVED, "bias", "x3")),
    kit.Text("fusedOpType"),
    kit.Value("groupSizeOptional", alias="groupSize"),
    Output("out", HALVES, ranks=_RANKS, any_shape=True),
    fixed={"transposeX1": False, "transposeX2": False, "is_v5": True, "needs_tiles": False},
    checks=_FUSED_CHECKS,
    products=kit.A2_AND_A3,
)
def fused_quant_matmul(
    x1: Array,
    x2: kit.Matrices,
    x1Scale: Array,
    x2Scale: Array,
    bias: Array | None,
    fusedOpType: str,
) -> Array:
    """GELU of a product with scales for tokens and channels."""
    values = dequantized(exact_product(x1, x2), bias, x2Scale, _for_tokens(x1Scale))
    is_tanh = fusedOpType == "gelu_tanh"
    return curves.gelu(values if is_tanh else np.maximum(values, _LEAST_FOR_ERF), is_tanh)


fused_quant_matmul.variant(
    "aclnnFusedQuantMatmulWeightNz",
    header="aclnn_fused_quant_matmul_weight_nz.h",
    fixed={"needs_tiles": True},
    checks=[kit.given(note_turned_view, "x2"), matmul_operands.words_fill_tiles, *_FUSED_CHECKS],
)


def _sums_the_batch(
    transposeX1: bool,
    transposeX2: bool,
    groupSize: int,
    dims: tuple[int, ...],
    keepDims: bool,
    planning: kit.Planning,
) -> None:
    """torch_npu passes a groupSize of -1, and stray bytes in dims, which the vendor never reads."""
    if transposeX1 or transposeX2 or groupSize > 0 or keepDims:
        raise invalid("groupSize must be 0, and keepDims and both transposes false")
    if {1, 2, -1, -2} & set(dims):
        message = f"dims is {list(dims)}, but the sum is always over dimension 0"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _summed_shapes(
    x1: TensorInfo, x2: TensorInfo, x1Scale: TensorInfo, x2Scale: TensorInfo, out: TensorInfo
) -> None:
    kit.require_shape(x2, (x1.shape[0], x1.shape[2], x2.shape[2]))
    kit.require_shape(x1Scale, x1.shape[:2])
    kit.require_shape(x2Scale, x2.shape[2:])
    kit.require_result_shape(out, product_shape(x1, x2)[1:])
    if 0 in (x1.shape[1], *x2.shape[1:]):
        raise kit.refused(f"x1 is {x1} and x2 is {x2}; only their batch can be empty")
    if x2.is_transposed and 1 not in x2.shape[1:]:
        raise invalid(f"x2 has strides {list(x2.strides)}; a card reads it as not transposed")


@op(
    "aclnnQuantMatmulReduceSumWeightNz",
    "aclnn_quant_matmul_reduce_sum.h",
    Input("x1", INT8, ranks=[3], promotes=False),
    kit.Weight("x2", INT8, ranks=[3], formats="FRACTAL_NZ"),
    Input("x1Scale", FLOAT, promotes=False),
    Input("x2Scale", {DType.BF16}, promotes=False),
    *map(_optional, _OPTIONAL[1:]),
    *(_V5[name] for name in ("transposeX1", "transposeX2", "groupSize")),
    kit.Ints("dims"),
    kit.Bool("keepDims"),
    Output("out", {DType.BF16}, any_shape=True),
    checks=[
        kit.given(
            lambda *reserved: require_null("since it is reserved", *reserved), *_OPTIONAL[1:]
        ),
        _sums_the_batch,
        kit.given(require_untiled, "x1", "x1Scale", "x2Scale", "out"),
        _summed_shapes,
    ],
    products=kit.A2_AND_A3,
)
def quant_matmul_reduce_sum(x1: Array, x2: kit.Matrices, x1Scale: Array, x2Scale: Array) -> Array:
    """The sum of a batch of products, each with scales for tokens and channels."""
    total: Array = np.zeros((x1.shape[1], x2.shape[2]), np.float32)
    for at, each in enumerate(x1):  # each is added to out: quant_matmul_reduce_sum_mixcore.h
        term = dequantized(exact_product(each, x2[at]), None, x2Scale, _for_tokens(x1Scale[at]))
        total = kit.rounded(total + kit.rounded(term, DType.BF16), DType.BF16)
    return total
