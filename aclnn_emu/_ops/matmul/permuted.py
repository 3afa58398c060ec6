"""A batched product that permutes its operands, and puts the batch inside the rows."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import EXACT, MATH_TYPE, CubeMath
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.matmul.multiplication import Product, product_of, refuse_other_tiles
from aclnn_emu._ops.matmul.tiled_weights import require_no_vector, require_storage_rank
from aclnn_emu._ops.quantization.products import requantized

_AS_IS, _ROWS_FIRST, _TRANSPOSED = (0, 1, 2), (1, 0, 2), (0, 2, 1)
_MAX_INNER_SIZE = 65535


def _permutations(permX1: Shape, permX2: Shape, permY: Shape) -> None:
    for name, order, allowed in (
        ("permX1", permX1, [_AS_IS, _ROWS_FIRST]),
        ("permX2", permX2, [_AS_IS, _TRANSPOSED]),
        ("permY", permY, [_ROWS_FIRST]),
    ):
        if order not in allowed:
            listed = " or ".join(str(list(each)) for each in allowed)
            raise invalid(f"{name} is {list(order)}; allowed: {listed}")


def _dtypes_and_formats(
    x1: TensorInfo, x2: TensorInfo, scale: TensorInfo | None, out: TensorInfo, chip: kit.Chip
) -> None:
    for each in (x1, out):
        if each.format == kit.FRACTAL_NZ:
            raise invalid(f"{each.name} has format FRACTAL_NZ, which only x2 may have")
    kit.require_same_dtype(x1, x2)
    if scale and x1.dtype is not DType.FLOAT16:
        raise invalid(f"x1 has dtype {x1.dtype}; with a scale it must be FLOAT16")
    if x2.format == kit.FRACTAL_NZ:
        kit.require_dtype("x2", x2.dtype, kit.HALVES, chip.family)
        kit.require_dtype("out", out.dtype, kit.HALVES | {DType.INT8}, chip.family)
        kit.require_same_dtype(x1, out if chip.has_buffer_kernels else None)
        require_no_vector(x2)
        require_storage_rank(x2)
    refuse_other_tiles(x1, x2, out)


def _result_shape(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    scale: TensorInfo | None,
    permX1: Shape,
    permX2: Shape,
    splits: int,
) -> Shape:
    batch, rows, depth = (x1.shape[axis] for axis in permX1)
    *shared, columns = (x2.shape[axis] for axis in permX2)
    if shared != [batch, depth]:
        raise invalid(f"x1 is {x1} and x2 is {x2}; once permuted they must be [B,M,K] and [B,K,N]")
    kit.require_not_empty(x1, x2)
    if bias:
        raise invalid("bias is reserved; it must be null")
    if splits < 1 or batch % splits or (scale and splits > 1):
        allowed = "1 with a scale" if scale else f"a divisor of the batch, {batch}"
        raise invalid(f"batchSplitFactor is {splits}; it must be {allowed}")
    kit.require_shape(scale, (batch * columns,))
    if splits > 1:
        return splits, rows, batch * columns // splits
    return (rows, 1, batch * columns) if scale else (rows, batch, columns)


def _buffer_limits(
    x2: TensorInfo,
    scale: TensorInfo | None,
    permX1: Shape,
    permX2: Shape,
    splits: int,
    cubeMathType: int,
    chip: kit.Chip,
) -> None:
    """Only a plain call gets the freer kernel of transpose_batch_mat_mul_einsum_tiling.cpp."""
    if not chip.has_buffer_kernels:
        return
    batch, depth, columns = (x2.shape[axis] for axis in permX2)
    is_plain = not (scale or x2.packing) and splits == 1 and cubeMathType != CubeMath.USE_HF32
    sizes = {"B": batch, "N": columns, "B * N": scale.size if scale else 0}
    sizes |= {"K": depth} if permX1 == _AS_IS else {} if is_plain else {"B * K": batch * depth}
    for name, size in sizes.items():
        if size > _MAX_INNER_SIZE:
            raise invalid(f"{name} is {size}; here {chip.family} allows at most {_MAX_INNER_SIZE}")
    if permX2 == _TRANSPOSED and not (is_plain and permX1 == _ROWS_FIRST):
        needs = "permX1 [1, 0, 2], x2 in ND, no scale, no HF32 and a batchSplitFactor of 1"
        raise invalid(f"permX2 is [0, 2, 1], which on {chip.family} needs {needs}")


def _product(x1: TensorInfo, x2: TensorInfo, chip: kit.Chip, cubeMathType: int) -> Product:
    """Of the modes that lower the precision, the kernel is told only of USE_HF32."""
    product = product_of(x1, x2, chip, cubeMathType)
    return product if cubeMathType == CubeMath.USE_HF32 else product._replace(cube=EXACT)


def _tiles_are_read_as_rows(x2: TensorInfo, planning: kit.Planning) -> None:
    if x2.format == kit.FRACTAL_NZ:
        message = "x2 is in FRACTAL_NZ, which the vendor's operator reads as if it were ND"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{message}; use its WeightNz form")


_CHECKS: list[kit.Function] = [
    kit.only_on(kit.SINCE_A2),
    _permutations,
    _dtypes_and_formats,
    kit.provide("result_shape", _result_shape),
    _buffer_limits,
    kit.provide("product", _product),
    lambda out, result_shape: kit.require_result_shape(out, result_shape, invalid),
]


@op(
    "aclnnTransposeBatchMatMul",
    "aclnn_transpose_batch_mat_mul.h",
    Input("x1", kit.FLOATS, promotes=False, ranks=[3]),
    kit.Weight("x2", kit.FLOATS, ranks=[3]),
    Input("bias", promotes=False, optional=True),
    Input("scale", kit.dtypes("INT64 UINT64"), promotes=False, optional=True),
    kit.Ints("permX1"),
    kit.Ints("permX2"),
    kit.Ints("permY"),
    MATH_TYPE,
    kit.Value("batchSplitFactor", "const int32_t", alias="splits"),
    Output("out", kit.FLOATS | {DType.INT8}),
    checks=[*_CHECKS, _tiles_are_read_as_rows],
    widens=False,
    products=kit.SINCE_A2,
)
def transpose_batch_matmul(
    x1: Array,
    x2: kit.Matrices,
    scale: Array | None,
    permX1: Shape,
    permX2: Shape,
    splits: int,
    result_shape: Shape,
    product: Product,
    launch: kit.Launch,
) -> Array:
    """A batched product of permuted operands, as [M, B, N]; it can be split, or scaled to INT8."""
    right = x2 if permX2 == _AS_IS else kit.Matrices(x2.whole().mT)
    batch = product(launch, x1.transpose(permX1), right)
    result = batch.reshape(splits, -1, *batch.shape[1:]).swapaxes(1, 2).reshape(result_shape)
    return kit.convert(result, x1.dtype) if scale is None else requantized(result, scale)


def _buffer_limits_for_tiles(
    scale: TensorInfo | None, permX1: Shape, splits: int, chip: kit.Chip
) -> None:
    """The vendor's page allows more than its kernel's tiling does."""
    if chip.has_buffer_kernels and (permX1, splits) != (_ROWS_FIRST, 1):
        given = f"permX1 is {list(permX1)} and batchSplitFactor is {splits}"
        raise invalid(f"{given}; with x2 in FRACTAL_NZ, {chip.family} needs [1, 0, 2] and 1")
    if chip.has_buffer_kernels and scale:  # transpose_batch_mat_mul_binary.json
        raise invalid(f"scale is {scale}; with x2 in FRACTAL_NZ, {chip.family} takes none")


def _view_of_tiles_is_copied(x2: TensorInfo, planning: kit.Planning) -> None:
    """The page allows strides, but aclnn_transpose_batch_mat_mul.cpp copies x2 as if it were ND."""
    if x2.is_transposed:
        planning.warn_of_product("x2 is a transposed view; a card's copy of it mixes up the tiles")


transpose_batch_matmul.variant(
    "aclnnTransposeBatchMatMulWeightNz",
    kit.Weight("x2", kit.HALVES, ranks=[3], formats="FRACTAL_NZ"),
    checks=[*_CHECKS, _buffer_limits_for_tiles, _view_of_tiles_is_copied],
    summary="aclnnTransposeBatchMatMul, with x2 in FRACTAL_NZ.",
)
