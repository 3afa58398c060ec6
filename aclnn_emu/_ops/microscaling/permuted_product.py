"""A batch of 8-bit products whose left operand and result have the batch as their second axis."""

from aclnn_emu._nn import codes
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling.products import MxProduct, as_weight, require_mx_groups
from aclnn_emu._ops.microscaling.scales import BLOCK, E8M0, FLOAT8
from aclnn_emu._ops.quantization import casts
from aclnn_emu._ops.quantization.operands import require_untiled
from aclnn_emu._ops.quantization.packed import PACKED_SCALES, cube_scale
from aclnn_emu._ops.quantization.products import dequantized, expanded_product

_SWAP_FIRST, _KEEP, _SWAP_LAST = (1, 0, 2), (0, 1, 2), (0, 2, 1)
_FLOAT_SCALED_SIZES = 512, 128  # the only k and n
_RESULTS = mx.HALVES | {DType.HIFLOAT8}
# By the dtype of the scales, those of the operands.
_OPERANDS = {
    DType.FLOAT8_E8M0: {DType.FLOAT8_E4M3FN},
    DType.FLOAT: FLOAT8,
    **dict.fromkeys(PACKED_SCALES, frozenset({DType.HIFLOAT8})),
}


def _product(
    x1: TensorInfo, x2: TensorInfo, permX1: Shape, permX2: Shape, permY: Shape, out: TensorInfo
) -> MxProduct:
    if not (permX1 == permY == _SWAP_FIRST and permX2 in (_KEEP, _SWAP_LAST)):
        raise invalid("permX1 and permY must be [1, 0, 2], and permX2 [0, 1, 2] or [0, 2, 1]")
    product, (rows, batch, depth) = MxProduct(False, permX2 == _SWAP_LAST), x1.shape
    columns = product.result_shape((rows, depth), x2.shape)[1]
    kit.require_shape(x2, (batch, *x2.shape[1:]))
    kit.require_shape(out, (rows, batch, columns))
    return product


def _check_dtypes(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    dtype: int,
    out: TensorInfo,
) -> None:
    is_packed = x2Scale.dtype in PACKED_SCALES
    if not x1Scale and x1.dtype is not DType.HIFLOAT8:
        raise kit.missing("x1Scale")
    if bias:
        raise invalid("bias is reserved, and must be null")
    if not is_packed:  # aclnn_transpose_quant_batch_mat_mul.cpp casts the others to any out
        mx.require_dst_type(out, dtype)
        kit.require_dtype(out.name, out.dtype, mx.HALVES, "")
    for each, allowed in (
        (x1, _OPERANDS[x2Scale.dtype]),
        (x2, _OPERANDS[x2Scale.dtype]),
        (x1Scale or x2Scale, PACKED_SCALES if is_packed else {x2Scale.dtype}),
    ):
        kit.require_dtype(each.name, each.dtype, allowed, "")


def _check_scales(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    groupSize: int,
    out: TensorInfo,
    product: MxProduct,
) -> None:
    rows, depth, columns = x1.shape[0], x1.shape[2], out.shape[2]
    shapes: tuple[Shape, Shape] = (rows,), (columns,)
    if x2Scale.dtype in E8M0:
        shapes = product.scale_shapes(x1.shape, x2.shape)
        require_mx_groups(groupSize)
        if x2.format == kit.FRACTAL_NZ and len(x2.storage_shape) != 5:
            given = f"x2 has storage shape {list(x2.storage_shape)}"
            raise invalid(f"{given}; in FRACTAL_NZ it must have 5 dimensions")
        if depth % (2 * BLOCK) or not groupSize & 0xFFFF:
            raise invalid(f"k is {depth}; MX needs a multiple of 64, and 32 as the group size of k")
    elif x2.format == kit.FRACTAL_NZ:
        raise invalid("x2 has format FRACTAL_NZ, which needs MX scales")
    elif x2Scale.dtype is DType.FLOAT and (
        (depth, columns) != _FLOAT_SCALED_SIZES or product.turns_x2
    ):
        raise invalid(f"x2 is {x2}; with FLOAT scales it must be [batch, 512, 128], unpermuted")
    kit.require_shape(None if x2Scale.dtype in PACKED_SCALES else x1Scale, shapes[0])
    kit.require_shape(x2Scale, shapes[1])


def _tiles_are_not_turned(x2: TensorInfo, planning: kit.Planning) -> None:
    """To tensor_view_utils.cpp any tiles are contiguous, and only permX2 turns them."""
    if x2.format == kit.FRACTAL_NZ and x2.is_transposed and 1 not in x2.shape[1:]:
        planning.warn_of_product(f"x2 has strides {list(x2.strides)}; a card ignores them")


def _rounded(values: Array, dtype: DType) -> Array:
    if dtype is DType.HIFLOAT8:
        return codes.decode(codes.encode(casts.saturated(values, dtype), dtype), dtype)
    return kit.rounded(values, dtype)


@op(
    "aclnnTransposeQuantBatchMatMul",
    "",
    Input("x1", casts.FLOAT8, ranks=[3], coded=True, promotes=False),
    kit.Weight("x2", casts.FLOAT8, ranks=[3]),
    Input("bias", optional=True, promotes=False),
    Input("x1Scale", frozenset(_OPERANDS), optional=True, coded=True, promotes=False),
    Input("x2Scale", frozenset(_OPERANDS), coded=True, promotes=False),
    kit.Value("dtype", "int32_t", choices=sorted(each.value for each in _RESULTS)),
    kit.Value("groupSize"),
    *map(kit.Ints, ("permX1", "permX2", "permY")),
    kit.Value("batchSplitFactor", "int32_t", choices=[1]),
    Output("out", _RESULTS | {DType.FLOAT}, coded=True),
    checks=[
        _check_dtypes,
        kit.not_empty("x1", "x2"),
        kit.given(require_untiled, "x1", "x1Scale", "x2Scale", "out"),
        kit.provide("product", _product),
        _check_scales,
        _tiles_are_not_turned,
    ],
    promotion=kit.in_float,
    products="950",
    exclusive=True,
)
def permuted_quant_product(
    x1: Array,
    x2: kit.Matrices,
    x1Scale: Array | None,
    x2Scale: Array,
    dtype: int,
    product: MxProduct,
    x2Scale_info: TensorInfo,
    launch: kit.Launch,
) -> Array:
    """[m, b, k] times [b, k, n] as [m, b, n], with MX scales or those of rows and columns."""
    if x2Scale_info.dtype in PACKED_SCALES:  # transpose_quant_batch_mat_mul_asw_kernel_advanced.h
        launch.unused("x1Scale")
        x1Scale, x2Scale = None, cube_scale(x2Scale)
    left = x1.swapaxes(0, 1)
    if x1Scale is not None and x1Scale.ndim > 1:
        return product.of(left, x1Scale.swapaxes(0, 1), x2, x2Scale).swapaxes(0, 1)
    sums = expanded_product(left, as_weight(x2, product.turns_x2))
    values = dequantized(sums, None, x2Scale, None if x1Scale is None else x1Scale[:, None])
    return _rounded(values, DType(dtype)).swapaxes(0, 1)


permuted_quant_product.variant(
    "aclnnTransposeQuantBatchMatMulWeightNz",
    kit.Weight("x2", casts.FLOAT8, ranks=[3], formats="FRACTAL_NZ"),
)
