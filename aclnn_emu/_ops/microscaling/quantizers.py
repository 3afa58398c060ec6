"""To MX formats along one axis or two, and back."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling.scales import BLOCK, Recipe, quantized, scale_shape

_ATTRIBUTES = "dstType", "roundMode", "scaleAlg", "dstTypeMax"


def _scale_shape(x: TensorInfo, axis: int, blocksize: int) -> Shape:
    if x.dtype is DType.FLOAT and blocksize != BLOCK:
        raise invalid(f"blocksize is {blocksize}; with x of FLOAT it must be {BLOCK}")
    return scale_shape(x.shape, axis, blocksize)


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
    checks=[mx.ON_950, mx.provide_recipe("yOut", *_ATTRIBUTES, "maxLowBound", "blocksize")],
    products="950",
)
def mx_quant(x: Array, axis: int, recipe: Recipe) -> tuple[Array, Array]:
    """Quantises to FP4 or FP8, with a power of two as the scale of each block along an axis."""
    return quantized(x, recipe, axis)


mx_quant.variant(
    "aclnnDynamicMxQuantV2", header="aclnn_dynamic_mx_quant_v2.h", fixed={"maxLowBound": 0}
).variant("aclnnDynamicMxQuant", header="aclnn_dynamic_mx_quant.h", fixed={"dstTypeMax": 0})
