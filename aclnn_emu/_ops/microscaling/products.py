"""Products of FP8 or FP4 operands that add to their output, quantise it, or have two scales."""

import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._nn.codes import decode_bytes
from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.matmul.multiplication import multiply_in_pieces, note_turned_view
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling import scales
from aclnn_emu._ops.microscaling.blocks import spread
from aclnn_emu._ops.microscaling.scales import BLOCK, E8M0, FLOAT8, Recipe, scale_shape
from aclnn_emu._ops.quantization.operands import require_untiled
from aclnn_emu._ops.quantization.packed import cube_scale
from aclnn_emu._ops.quantization.products import expanded_product

_FLOAT, _ANY_FLOAT8 = {DType.FLOAT}, FLOAT8 | {DType.HIFLOAT8}
_TRANSPOSES = kit.Bool("transposeX1"), kit.Bool("transposeX2")
_MX_GROUPS = 1 << 32 | 1 << 16 | BLOCK  # 16 bits each for m, n and k
_LEVEL_SCALES = "x1Level0Scale", "x2Level0Scale", "x1Level1Scale", "x2Level1Scale"
_GELUS = {"gelu_tanh": True, "gelu_erf": False}


def as_weight(x2: kit.Matrices, is_transposed: bool) -> kit.Matrices:
    return kit.Matrices(x2.whole().mT) if is_transposed else x2


class MxProduct(NamedTuple):
    """Whether x1 is given as [k, m], and x2 as [n, k]. Their scales are turned with them."""

    turns_x1: bool
    turns_x2: bool

    def result_shape(self, x1: Shape, x2: Shape) -> Shape:
        *batch, rows, depth = kit.swapped(x1) if self.turns_x1 else x1
        *_, other_depth, columns = kit.swapped(x2) if self.turns_x2 else x2
        if depth != other_depth or not depth:
            raise invalid(
                f"k is {depth} in x1 and {other_depth} in x2; it must agree, and not be 0"
            )
        return (*batch, rows, columns)

    def scale_shapes(self, x1: Shape, x2: Shape) -> tuple[Shape, Shape]:
        return scale_shape(x1, -1 - self.turns_x1), scale_shape(x2, -2 + self.turns_x2)

    def of(self, x1: Array, x1Scale: Array, x2: kit.Matrices, x2Scale: Array) -> Array:
        left = scales.dequantized(x1, x1Scale, -1 - self.turns_x1)
        factors = scales.unpaired(x2Scale.swapaxes(-2, -3) if self.turns_x2 else x2Scale, -2)
        weight = as_weight(x2, self.turns_x2)
        return expanded_product(left.mT if self.turns_x1 else left, weight, factors, group=BLOCK)


def require_mx_groups(groupSize: int) -> None:
    """A size of 0 is left to be inferred."""
    sizes = [groupSize >> shift & 0xFFFF for shift in (32, 16, 0)]
    if max(sizes[:2]) > 1 or sizes[2] not in (0, BLOCK):
        raise invalid(f"groupSize stands for {sizes}; for MX it must be [1, 1, 32], {_MX_GROUPS}")


def _require_same_way(operand: TensorInfo, scale: TensorInfo, turns_lines: bool = True) -> None:
    """Even a single row or column of scales, whose bytes are the same either way.

    Without `turns_lines`, a card never takes such a line for a transposed view.
    """
    sizes = scale.shape[-3:-1]
    is_turned = scale.strides[-3:-1] == (2, 2 * sizes[0]) and (turns_lines or 1 not in sizes)
    if sizes != (1, 1) and is_turned != operand.is_transposed:
        given = f"{scale.name} has strides {list(scale.strides)}"
        raise invalid(f"{given}; it must be a transposed view if {operand.name} is, and only then")


def _product(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo,
    x2Scale: TensorInfo,
    transposeX1: bool,
    transposeX2: bool,
    groupSize: int,
    y: TensorInfo,
) -> MxProduct:
    product = MxProduct(transposeX1, transposeX2)
    kit.require_shape(y, product.result_shape(x1.shape, x2.shape))
    is_mx = x1.dtype in FLOAT8
    shapes = product.scale_shapes(x1.shape, x2.shape) if is_mx else ((1,), (1,))
    for each, shape in zip((x1Scale, x2Scale), shapes, strict=True):
        kit.require_dtype(each.name, each.dtype, E8M0 if is_mx else _FLOAT, "")
        kit.require_shape(each, shape)
    if is_mx != (x2.dtype in FLOAT8) or (groupSize and not is_mx):
        raise invalid(f"x1 is {x1} and x2 is {x2}; HIFLOAT8 needs both so, and a groupSize of 0")
    require_mx_groups(groupSize)
    return product


def _group_size_follows(x1: TensorInfo, transposeX1: bool, groupSize: int) -> None:
    depth = x1.shape[0 if transposeX1 else 1]
    if x1.dtype in FLOAT8 and not groupSize & 0xFFFF and depth % (2 * BLOCK):
        raise invalid(
            f"groupSize leaves the size for k open; then k, {depth}, must be a multiple of 64"
        )


def _lie_by_depth(
    x1: TensorInfo, x2: TensorInfo, x1Scale: TensorInfo, x2Scale: TensorInfo, product: MxProduct
) -> None:
    for each, scale, turns in zip((x1, x2), (x1Scale, x2Scale), product, strict=True):
        if (turns != each.is_transposed) != (each is x1):
            raise invalid(f"k must be the outer axis of {each.name} in memory, by flag or strides")
        if scale.dtype in E8M0:
            _require_same_way(each, scale)


def _scales_are_no_slices(x1Scale: TensorInfo, x2Scale: TensorInfo) -> None:
    """quant_batch_matmul_inplace_add_helper.h looks at the storage of a scale for the tensor."""
    for each in (x1Scale, x2Scale):
        if each.dtype in _FLOAT and each.storage_shape != (1,):
            given = f"{each.name} has storage shape {list(each.storage_shape)}"
            raise kit.refused(f"{given}; it must be [1], as the shape is")


@op(
    "aclnnQuantBatchMatmulInplaceAdd",
    "",
    Input("x1", _ANY_FLOAT8, ranks=[2], formats="ND", coded=True, promotes=False),
    kit.Weight("x2", _ANY_FLOAT8, ranks=[2], formats="ND"),
    Input("x1ScaleOptional", coded=True, promotes=False, alias="x1Scale"),
    Input("x2Scale", coded=True, promotes=False),
    kit.InOut("yRef", _FLOAT, formats="ND", alias="y"),
    *_TRANSPOSES,
    kit.Value("groupSize"),
    checks=[
        kit.given(require_untiled, "x1Scale", "x2Scale"),
        kit.provide("product", _product),
        _group_size_follows,
        _lie_by_depth,
        kit.done_if_empty("y"),
        kit.has_kernel("950"),
        _scales_are_no_slices,
        kit.copies_onto_itself("y"),
    ],
    products="950",
)
def add_quant_product(
    x1: Array,
    x2: kit.Matrices,
    x1Scale: Array,
    x2Scale: Array,
    y: Array,
    y_info: TensorInfo,
    product: MxProduct,
    launch: kit.Launch,
) -> Array:
    """Adds a product in MXFP8, or in HIFLOAT8 with a scale for each tensor, to a gradient."""
    if not y_info.is_contiguous:  # aclnn_quant_batch_matmul_inplace_add.cpp makes no dense copy
        launch.warn_of_product(f"yRef has strides {list(y_info.strides)}; a card ignores them")
    if x1Scale.ndim > 1:
        return np.asarray(y + product.of(x1, x1Scale, x2, x2Scale))
    sums = expanded_product(x1.T if product.turns_x1 else x1, as_weight(x2, product.turns_x2))
    return np.asarray(y + sums * cube_scale(x1Scale * x2Scale))


def _check_layouts(x2: TensorInfo, roundMode: str | None, yScaleOut: TensorInfo) -> None:
    tiles = kit.Tiles(x2.shape, x2.dtype.bits, x2.is_transposed, BLOCK).storage_shape
    if len(x2.storage_shape) < 4 or math.prod(x2.storage_shape) != math.prod(tiles):
        raise invalid(
            f"x2 has storage shape {list(x2.storage_shape)}; it must be that of its tiles"
        )
    if roundMode is None:
        raise invalid("roundMode is null; allowed: rint")
    mx.require_dense_scales(yScaleOut)


def _scales_lie_alike(
    x1: TensorInfo, x2: TensorInfo, x1Scale: TensorInfo, x2Scale: TensorInfo, product: MxProduct
) -> None:
    """As aclnn_quant_matmul_activation_quant_weight_nz.cpp sees them."""
    for operand, scale, turns in zip((x1, x2), (x1Scale, x2Scale), product, strict=True):
        _require_same_way(operand, scale, turns != operand.is_transposed)


def _check_fusion(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    activationType: str | None,
    quantMode: str | None,
    y: TensorInfo,
) -> None:
    if x1.shape[:-2] != x2.shape[:-2]:
        raise kit.left_out("x1 and x2 with different batches")
    if 1 in x2.shape[-2:]:
        raise invalid(f"x2 is {x2}; in FRACTAL_NZ, k and n must be above 1")
    if activationType not in _GELUS or quantMode != "mx":
        given = f'activationType is "{activationType}" and quantMode is "{quantMode}"'
        raise invalid(f"{given}; allowed: {' or '.join(_GELUS)}, and mx")
    if y.dtype is not x1.dtype:  # the kernel's result has that of x1, and nothing casts it
        raise kit.refused(f"{y.name} has dtype {y.dtype}; it must be that of x1, {x1.dtype}")
    if bias:
        is_batched = bias.rank == y.rank == 3
        kit.require_shape(bias, (y.shape[0], 1, y.shape[2]) if is_batched else y.shape[-1:])


@op(
    "aclnnQuantMatmulActivationQuantWeightNz",
    "",
    Input("x1", FLOAT8, ranks=range(2, 7)),
    kit.Weight("x2", {DType.FLOAT8_E4M3FN}, ranks=range(2, 7), formats="FRACTAL_NZ"),
    Input("x1ScaleOptional", E8M0, coded=True, promotes=False, alias="x1Scale"),
    Input("x2Scale", E8M0, coded=True, promotes=False),
    Input("biasOptional", _FLOAT, optional=True, alias="bias"),
    *_TRANSPOSES,
    kit.Value("groupSize", choices=(0, _MX_GROUPS)),
    *map(kit.Text, ("activationType", "quantMode", "roundMode")),
    kit.Value("scaleAlg"),
    kit.Real("dstTypeMax"),  # the page gives it a range, but nothing checks or uses it
    Output("yOut", FLOAT8, alias="y"),
    mx.scales_out("yScaleOut", of="y", const=False),
    checks=[
        kit.only_on("950"),
        kit.not_empty("x1", "x2"),
        kit.given(require_untiled, "x1", "x1Scale", "x2Scale", "bias"),
        _check_fusion,
        _check_layouts,
        kit.provide("product", _product),
        _scales_lie_alike,
        kit.given(note_turned_view, "x2"),
        kit.provide("dstType", lambda y: y.dtype),
        mx.provide_recipe("y", "dstType", "roundMode", "scaleAlg"),
    ],
    promotion=kit.in_float,
    products="950",
    gaps="x1 and x2 with different batches",
)
def product_gelu_to_mx(
    x1: Array,
    x2: kit.Matrices,
    x1Scale: Array,
    x2Scale: Array,
    bias: Array | None,
    activationType: str,
    product: MxProduct,
    recipe: Recipe,
) -> tuple[Array, Array]:
    """GELU of an MXFP8 product plus a bias, in MXFP8."""
    sums = product.of(x1, x1Scale, x2, x2Scale) + (0 if bias is None else bias)
    activated = curves.gelu(sums, _GELUS[activationType])
    # The page leaves this rounding out, but block_epilogue_gelu_mx_quant.h quantises BF16.
    return scales.quantized(kit.rounded(activated, DType.BF16), recipe)


def _check_two_levels(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Level0Scale: TensorInfo,
    x2Level0Scale: TensorInfo,
    x1Level1Scale: TensorInfo,
    x2Level1Scale: TensorInfo,
    level0GroupSize: int,
) -> None:
    (rows, depth), columns = x1.shape, x2.shape[0]
    if depth != 2 * x2.shape[1]:
        raise invalid(f"x1 is {x1} and x2 is {x2}; each INT8 of x2 holds two of the k elements")
    groups = -(-depth // level0GroupSize)
    kit.require_shape(x1Level0Scale, (rows, groups))
    kit.require_shape(x2Level0Scale, (groups, columns))
    kit.require_shape(x1Level1Scale, scale_shape((rows, depth)))
    kit.require_shape(x2Level1Scale, scale_shape((columns, depth)))


@op(
    "aclnnDualLevelQuantMatmulWeightNz",
    "aclnn_dual_level_quant_matmul_nz.h",
    Input("x1", {DType.FLOAT4_E2M1}, ranks=[2], formats="ND", coded=True, promotes=False),
    Input("x2", {DType.INT8}, ranks=[2], formats="FRACTAL_NZ", tiled=True, promotes=False),
    *(Input(f"{x}Level0Scale", _FLOAT, formats="ND") for x in ("x1", "x2")),
    *(
        Input(name, E8M0, formats="ND NCL", coded=True, promotes=False)
        for name in _LEVEL_SCALES[2:]
    ),
    Input(
        "optionalBias",
        _FLOAT,
        formats="ND",
        optional=True,
        shape=lambda x2: x2.shape[:1],
        alias="bias",
    ),
    kit.Bool("transposeX1", choices=[False]),
    kit.Bool("transposeX2", choices=[True]),
    kit.Value("level0GroupSize", choices=[scales.OUTER_BLOCK]),
    kit.Value("level1GroupSize", choices=[BLOCK]),
    Output("out", mx.HALVES, shape=lambda x1, x2: (x1.shape[0], x2.shape[0])),
    checks=[
        mx.ON_950,
        kit.not_empty("x1", "x2"),
        _check_two_levels,
        kit.given(kit.require_contiguous, "x1", "x2", "bias", "out", *_LEVEL_SCALES),
    ],
    products="950",
)
def dual_level_product(
    x1: Array,
    x2: Array,
    x1Level0Scale: Array,
    x2Level0Scale: Array,
    x1Level1Scale: Array,
    x2Level1Scale: Array,
    bias: Array | None,
) -> Array:
    """x1 @ x2.T, where both are as aclnnDynamicDualLevelMxQuant gives them."""
    depth = x1.shape[1]

    def values(elements: Array, outer: Array, inner: Array) -> Array:
        factors = spread(outer, -1, scales.OUTER_BLOCK, depth)
        return np.asarray(scales.dequantized(elements, inner) * factors)

    def columns(start: int, stop: int) -> Array:
        elements = decode_bytes(x2[start:stop].view(np.uint8), DType.FLOAT4_E2M1)
        return values(elements, x2Level0Scale.T[start:stop], x2Level1Scale[start:stop]).T

    sums = multiply_in_pieces(values(x1, x1Level0Scale, x1Level1Scale), (depth, len(x2)), columns)
    return sums if bias is None else sums + bias
