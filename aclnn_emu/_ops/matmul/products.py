"""Plain matrix products."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import EXACT, MATH_TYPE
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.matmul.multiplication import (
    PLAN_PRODUCT,
    Product,
    refuse_other_tiles,
    storage_names_tiles,
    warn_of_cast_tiles,
)
from aclnn_emu._ops.matmul.uncast_views import warn_of_uncast_slice, with_permuted_batches

_RANKS = range(1, 7)
_SMALL_MATRIX = 8
_READABLE_FORMATS = kit.given(refuse_other_tiles, "left", "right", "out")


def _only_weight_is_tiled(left: TensorInfo, out: TensorInfo) -> None:
    for each in (left, out):
        if each.format == kit.FRACTAL_NZ:
            raise invalid(f"{each.name} has format FRACTAL_NZ, which only mat2 may have")


def _tiles_have_one_half(left: TensorInfo, right: TensorInfo) -> None:
    if right.format == kit.FRACTAL_NZ and {left.dtype, right.dtype} == kit.HALVES:
        kit.require_same_dtype(left, right)


def skips_cube(product: Product, left: TensorInfo, right: TensorInfo, chip: kit.Chip) -> bool:
    """Whether the factors are multiplied by elements, and so without HF32.

    That is so for an outer product (matmul_util.cpp) and, on the A2, for a batch of small matrices
    with a column each (batch_mat_mul_v3_base_tiling.cpp).
    """
    if not chip.has_split_cores or right.packing or product.cube.as_float16:
        return False
    has_columns = chip.has_buffer_kernels and right.rank > 2 and right.shape[-1] == 1
    if has_columns and left.shape[:-2] == right.shape[:-2] and not _is_turned(left):
        return left.shape[-1] == 1 or max(left.shape[-2:]) <= _SMALL_MATRIX
    return left.shape[-1] == 1


def _is_turned(matrices: TensorInfo) -> bool:
    return matrices.is_transposed and matrices.shape[-2] != 1


def _rounding(
    product: Product, left: TensorInfo, right: TensorInfo, out: TensorInfo, chip: kit.Chip
) -> Product:
    """Dot and outer products do not use the cube unit: aclnn_matmul.cpp, matmul_util.cpp."""
    dtype = kit.promote(left.dtype, right.dtype)
    if left.rank == right.rank == 1:
        return product._replace(cube=EXACT).written_in(dtype, out)
    if skips_cube(product, left, right, chip):
        product = product._replace(cube=EXACT)
    return product if out.dtype is DType.FLOAT else product.written_in(dtype, out)


def with_tiled_matrix(
    product: Product, left: TensorInfo, right: TensorInfo, out: TensorInfo
) -> Product:
    """Outside the operators made for tiles, such a product is not kept wide: matmul_util.cpp."""
    if not (right.packing and right.rank == 2 and left.format_name == "ND"):
        return product
    dtype = DType.FLOAT16 if product.cube.as_float16 else kit.promote(left.dtype, right.dtype)
    return product.written_in(dtype, out)


def _tiled_batch_has_kernel(
    left: TensorInfo, right: TensorInfo, product: Product, chip: kit.Chip
) -> None:
    """See batch_mat_mul_v3_binary.json. The 950 has a kernel for a single matrix."""
    if not (right.packing and right.rank > 2 and left.size) or len(right.storage_shape) == 1:
        return
    is_float = kit.promote(left.dtype, right.dtype) is DType.FLOAT and not product.cube.as_float16
    if is_float and not (chip.has_register_kernels and set(right.shape[:-2]) == {1}):
        given = f"{left.name} is {left} and {right.name} is {right}"
        raise kit.refused(f"{given}; a card multiplies a batch in FRACTAL_NZ only in 16 bits")


_PLAN = (
    *PLAN_PRODUCT,
    kit.provide("product", with_permuted_batches),
    kit.provide("product", _rounding),
    warn_of_cast_tiles,
)
_PLAN_TILED_MATRIX = kit.provide("product", with_tiled_matrix)


def _out_has_size(
    left: TensorInfo,
    right: TensorInfo,
    out: TensorInfo,
    result_shape: Shape,
    planning: kit.Planning,
) -> None:
    """Hardware reshapes the product to fit."""
    is_empty = not (left.size and right.size)
    if is_empty and not out.size:
        raise kit.NothingToDo
    mismatch = f"out has shape {list(out.shape)}, but the product has {list(result_shape)}"
    if out.size != math.prod(result_shape) and not is_empty:
        raise kit.refused(mismatch)
    if [n for n in out.shape if n != 1] != [n for n in result_shape if n != 1]:
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, mismatch)


MATMUL_CHECKS: list[kit.Function] = [
    _tiles_have_one_half,
    *_PLAN,
    _only_weight_is_tiled,
    _out_has_size,
    _READABLE_FORMATS,
]


@op(
    "aclnnMatmul",
    "aclnn_matmul.h",
    Input("self", kit.FLOATS, promotes=False, ranks=_RANKS, alias="left"),
    kit.Weight("mat2", kit.FLOATS, ranks=_RANKS, alias="right"),
    Output("out", kit.FLOATS, any_shape=True, broadcasts=True),
    MATH_TYPE,
    checks=[
        *MATMUL_CHECKS,
        storage_names_tiles,
        _tiled_batch_has_kernel,
        _PLAN_TILED_MATRIX,
        warn_of_uncast_slice,
    ],
    max_rank=kit.ANY_RANK,  # of out, to which the product is reshaped
    widens=False,
    gaps="tiled formats, other than FRACTAL_NZ for the right operand",
)
def matmul(left: Array, right: kit.Matrices, launch: kit.Launch, product: Product) -> Array | int:
    """Matrix product with broadcast batches; cubeMathType rounds FLOAT inputs as hardware does."""
    return product(launch, left, right) if left.size and right.stored.size else 0


_MATRIX_CHECKS: list[kit.Function] = [
    *_PLAN,
    kit.given(kit.require_shape, "out", "result_shape"),
    _READABLE_FORMATS,
]
mm = matmul.variant(
    "aclnnMm",
    Input("self", kit.FLOATS, promotes=False, ranks=[2], alias="left"),
    kit.Weight("mat2", kit.FLOATS, ranks=[2], alias="right"),
    header="aclnn_mm.h",
    checks=[*_MATRIX_CHECKS, storage_names_tiles, _PLAN_TILED_MATRIX, warn_of_uncast_slice],
    summary="Product of two matrices.",
)


def _batched_shapes(
    left: TensorInfo, right: TensorInfo, out: TensorInfo, result_shape: Shape
) -> None:
    if right.packing and 1 in right.shape[1:]:
        raise invalid(f"mat2 is {right}; in FRACTAL_NZ its matrices cannot have a size of 1")
    kit.require_shape(out, (max(left.shape[0], right.shape[0]), *result_shape[1:]))
    if not left.shape[0]:
        raise kit.NothingToDo
    if out.size and not left.size:  # the zeros have the batch of self: batch_matmul_util.cpp
        kit.require_result_shape(out, (left.shape[0], *result_shape[1:]))


BATCH_CHECKS: list[kit.Function] = [
    *_PLAN,
    _only_weight_is_tiled,
    _batched_shapes,
    _READABLE_FORMATS,
    storage_names_tiles,
]
batch_matmul = matmul.variant(
    "aclnnBatchMatMul",
    Input("self", kit.FLOATS, promotes=False, ranks=[3], alias="left"),
    kit.Weight("mat2", kit.FLOATS, ranks=[3], alias="right"),
    header="aclnn_batch_matmul.h",
    checks=[*BATCH_CHECKS, _tiled_batch_has_kernel],
    summary="Products of two batches of matrices; a batch of one is broadcast.",
)


def _matrix_and_vector(left: TensorInfo, right: TensorInfo, out: TensorInfo) -> None:
    kit.require_same_dtype(right, out, left if left.size else None)


mm.variant(
    "aclnnMv",
    kit.Weight("vec", kit.FLOATS, ranks=[1], alias="right"),
    header="aclnn_mv.h",
    checks=[_matrix_and_vector, *_MATRIX_CHECKS],
    summary="Product of a matrix and a vector.",
    gaps="tiled formats",
)
