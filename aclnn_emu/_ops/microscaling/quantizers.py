"""To MX formats along one axis or two, and back."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling import scales
from aclnn_emu._ops.microscaling.blocks import blocked_shape, maxima, spread
from aclnn_emu._ops.microscaling.groups import quantized_both_ways
from aclnn_emu._ops.microscaling.scales import BLOCK, OUTER_BLOCK, Recipe, quantized, scale_shape
from aclnn_emu._ops.quantization.casts import saturated_float

_LANES = 128  # of 16 bits


def _scale_shape(x: TensorInfo, axis: int, blocksize: int) -> Shape:
    if x.dtype is DType.FLOAT and blocksize != BLOCK:
        raise invalid(f"blocksize is {blocksize}; with x of FLOAT it must be {BLOCK}")
    if x.dtype is DType.FLOAT and x.shape[axis] < BLOCK:
        raise kit.tiling_error(f"x is {x}; FLOAT needs at least {BLOCK} elements along the axis")
    return scale_shape(x.shape, axis, blocksize)


def _with_bf16_peaks(x: TensorInfo, axis: int, recipe: Recipe) -> Recipe:
    """Only dynamic_mx_quant_tail_axis.h cuts a FLOAT off; the other kernels round it."""
    is_short = x.dtype is DType.FLOAT16 and axis < x.rank - 1 and x.shape[axis] < BLOCK
    if is_short and math.prod(x.shape[axis + 1 :]) <= _LANES:
        return recipe  # dynamic_mx_quant_not_tail_axis.h widens FLOAT16 instead
    recipe = mx.with_bf16_peaks(recipe, cuts=x.dtype is DType.FLOAT and axis == x.rank - 1)
    return recipe._replace(flushes=True) if recipe.narrowing else recipe


@op(
    "aclnnDynamicMxQuantV3",
    "",
    Input("x", kit.FLOATS, ranks=range(1, 8)),
    kit.Axis("axis", "x"),
    mx.ROUND_MODE,
    mx.DST_TYPE,
    kit.Value("blocksize"),
    kit.Value("scaleAlg"),
    kit.Real("dstTypeMax"),
    kit.Real("maxLowBound"),
    mx.elements_out("yOut"),
    mx.scales_out("mxscaleOut", shape=_scale_shape),
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("yOut", "mxscaleOut"),
        mx.provide_recipe("yOut", *mx.ATTRIBUTES, "maxLowBound", "blocksize"),
        mx.FLUSHING,
        kit.provide("recipe", _with_bf16_peaks),
        mx.SUBNORMALS,
    ],
    products="950",
)
def mx_quant(x: Array, axis: int, recipe: Recipe) -> tuple[Array, Array]:
    """Quantises to FP4 or FP8, with a power of two as the scale of each block along an axis."""
    return quantized(x, recipe, axis)


mx_quant.variant(
    "aclnnDynamicMxQuantV2", header="aclnn_dynamic_mx_quant_v2.h", fixed={"maxLowBound": 0}
).variant("aclnnDynamicMxQuant", header="aclnn_dynamic_mx_quant.h", fixed={"dstTypeMax": 0})

op(
    "aclnnDynamicMxQuantWithDualAxisV2",
    "",
    Input("x", mx.HALVES, ranks=range(2, 8)),
    mx.ROUND_MODE,
    mx.DST_TYPE,
    kit.Value("scaleAlg"),
    kit.Real("dstTypeMax"),
    *mx.outputs_for_both_axes(),
    fixed={"groupIndex": None},
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("y1Out", "mxscale1Out", "y2Out", "mxscale2Out"),
        kit.same_dtype("y1Out", "y2Out"),
        mx.provide_recipe("y1Out", *mx.ATTRIBUTES),
        mx.ROUNDED_PEAKS,
        mx.SUBNORMALS,
    ],
    products="950",
    summary="aclnnDynamicMxQuant along each of the last two axes.",
)(quantized_both_ways).variant(
    "aclnnDynamicMxQuantWithDualAxis",
    header="aclnn_dynamic_mx_quant_with_dual_axis.h",
    fixed={"dstTypeMax": 0},
)


def _outer_shape(x: TensorInfo) -> Shape:
    return blocked_shape(x.shape, -1, OUTER_BLOCK)


@op(
    "aclnnDynamicDualLevelMxQuant",
    "",
    Input("x", mx.HALVES, ranks=range(1, 8)),
    Input("smoothScaleOptional", optional=True, shape=lambda x: x.shape[-1:], alias="smooth"),
    mx.ROUND_MODE,
    kit.Value("level0BlockSize", choices=[OUTER_BLOCK]),
    kit.Value("level1BlockSize", choices=[BLOCK]),
    mx.elements_out("yOut", {DType.FLOAT4_E2M1}),
    Output("level0ScaleOut", {DType.FLOAT}, shape=_outer_shape, const=True),
    mx.scales_out("level1ScaleOut"),
    fixed={"dstType": DType.FLOAT4_E2M1},
    checks=[
        mx.ON_950,
        kit.same_dtype("x", "smooth"),
        kit.done_if_all_empty("yOut", "level0ScaleOut", "level1ScaleOut"),
        mx.provide_recipe("yOut", "dstType", "roundMode"),
        mx.SUBNORMALS,
        kit.read_as_dense("smooth"),
    ],
    promotion=kit.dtype_from("x"),
    products="950",
)
def dual_level_quant(
    x: Array, smooth: Array | None, recipe: Recipe, promoted: DType
) -> tuple[Array, Array, Array]:
    """Quantises to MXFP4, after dividing each 512 elements by a FLOAT scale of their own."""
    if smooth is not None:
        x = kit.rounded(x * smooth, promoted)
    peaks = maxima(np.nan_to_num(np.abs(x), posinf=0), -1, OUTER_BLOCK)
    outer = peaks / scales.LARGEST[recipe.dtype]
    outer[outer < scales.LEAST_NORMAL] = 0  # dynamic_dual_level_mx_quant_base.h
    x = np.where(x, x / spread(outer, -1, OUTER_BLOCK, x.shape[-1]), x)
    elements, inner = quantized(kit.rounded(x, promoted), recipe)
    return elements, outer, inner


def _check_anti(x: TensorInfo, mxscale: TensorInfo, axis: int, y: TensorInfo) -> None:
    kit.require_same_rank(x, y)
    if mxscale.rank != x.rank + 1:
        raise invalid(f"mxscale is {mxscale}; it must have one dimension more than x, {x}")
    kit.stop_if_empty(x, mxscale)
    kit.require_contiguous(x if x.dtype in scales.FLOAT4 else None)
    mx.require_whole_bytes(x, kit.refused)
    # The page allows any axis, but anti_mx_quant_tiling_arch35.cpp does not.
    if axis != x.rank - 1:
        raise kit.refused(f"axis is {axis}; it must be the last")
    kit.require_result_shape(mxscale, scale_shape(x.shape))
    kit.require_result_shape(y, x.shape)


@op(
    "aclnnAntiMxQuant",
    "",
    Input("x", scales.ELEMENTS, ranks=range(1, 8), coded=True, promotes=False),
    Input("mxscale", scales.E8M0, coded=True, promotes=False),
    kit.Axis("axis", "x"),
    mx.DST_TYPE,
    Output("y", kit.FLOATS, const=True),
    checks=[mx.names_dtype_of("y"), _check_anti, kit.has_kernel("950")],
    promotion=kit.in_float,
    products="950",
)
def anti_mx_quant(x: Array, mxscale: Array, x_info: TensorInfo, y: TensorInfo) -> Array:
    """The values that MX elements and their scales stand for."""
    values = scales.dequantized(x, mxscale)
    # Only a cast saturates, and FP4 is scaled in BF16: anti_mx_quant_tail_axis.h.
    is_cast = x_info.dtype in scales.FLOAT8 or y.dtype is not DType.BF16
    return saturated_float(values, y.dtype) if is_cast else values
