"""Products whose right operand must be in FRACTAL_NZ. Only their checks are their own."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import CubeMath
from aclnn_emu._ops.kit import DType, Input, Shape, TensorInfo, invalid
from aclnn_emu._ops.matmul.multiplication import Product, note_turned_view
from aclnn_emu._ops.matmul.products import BATCH_CHECKS, MATMUL_CHECKS, batch_matmul, matmul
from aclnn_emu._ops.matmul.scaled_sums import ADDMM_CHECKS, PLAN_TERMS, addmm
from aclnn_emu._ops.matmul.terms import Sum, has_bias, is_zero, plan_one_kernel

_GAPS = "tiled formats for the other tensors"
_MATMUL_TYPES = {"*": kit.HALVES, "A2": kit.FLOATS, "A3": kit.FLOATS}


def require_storage_rank(weight: TensorInfo) -> None:
    if len(weight.storage_shape) != weight.rank + 2:
        given = f"{weight.name} is {weight} with storage shape {list(weight.storage_shape)}"
        raise invalid(f"{given}; in FRACTAL_NZ that has {weight.rank + 2} sizes")


def require_no_vector(weight: TensorInfo) -> None:
    if 1 in weight.shape[-2:]:
        raise invalid(
            f"{weight.name} is {weight}; in FRACTAL_NZ its matrices cannot have a size of 1"
        )


def _storage_holds_tiles(
    left: TensorInfo, right: TensorInfo, cubeMathType: int, planning: kit.Planning
) -> None:
    """The vendor compares only the number of elements, and takes a tile's row to be 32 bytes."""
    if not (left.size and right.size):
        return
    sizes = kit.swapped(right.shape) if right.is_transposed else right.shape
    tiles, storage = kit.tiled_shape(sizes, right.dtype.bits), right.storage_shape
    given = f"mat2 is {right} with storage shape {list(storage)}"
    if math.prod(storage) != math.prod(tiles):
        raise invalid(f"{given}; its tiles are {list(tiles)}")
    is_wide = isinstance(right.packing, kit.Tiles) and right.packing.storage_shape != tiles
    if is_wide and cubeMathType != CubeMath.USE_FP16:  # the cast makes such tiles fit
        message = f"{given}, but the vendor's operator reads it as {list(tiles)}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _matmul_dtypes(left: TensorInfo, out: TensorInfo, cubeMathType: int) -> None:
    if (left.dtype, out.dtype, cubeMathType) == (DType.FLOAT, DType.FLOAT16, 0):
        raise invalid("self is FLOAT and cubeMathType is 0, so out cannot be FLOAT16")


def _out_holds_product(left: TensorInfo, right: TensorInfo, out: TensorInfo) -> None:
    if left.size and right.size and out.size != left.shape[0] * right.shape[1]:
        raise invalid(f"out is {out}, but the product has shape {[left.shape[0], right.shape[1]]}")


def _out_is_not_cast(
    left: TensorInfo, out: TensorInfo, right: TensorInfo, cubeMathType: int, chip: kit.Chip
) -> None:
    """The product has the dtype of self, unless it stays wide: matmul_util.cpp."""
    may_widen = chip.has_split_cores and left.dtype is right.dtype
    is_wide = cubeMathType == -1 or (may_widen and out.dtype is DType.FLOAT)
    if left.size:
        kit.require_result_dtype(out, DType.FLOAT if is_wide else left.dtype)


def _mode_beside_bf16(left: TensorInfo, right: TensorInfo, cubeMathType: int) -> int:
    """Here BF16 keeps the other factor from a cast to FLOAT16: matmul_util.cpp."""
    is_ignored = cubeMathType == CubeMath.USE_FP16 and DType.BF16 in (left.dtype, right.dtype)
    return CubeMath.KEEP_DTYPE if is_ignored else cubeMathType


def _rounding(
    product: Product, right: TensorInfo, out: TensorInfo, cubeMathType: int, chip: kit.Chip
) -> Product:
    """Here cubeMathType 2 narrows even a product of FLOAT16 factors: matmul_util.cpp."""
    is_narrow = cubeMathType == CubeMath.USE_FP16 or not chip.has_split_cores
    if is_narrow and right.dtype is DType.FLOAT16:
        return product.written_in(DType.FLOAT16, out)
    return product


def _bias_has_kernel(
    total: Sum, alpha: kit.ScalarInfo, beta: kit.ScalarInfo, chip: kit.Chip
) -> None:
    """The 950 does not cast the kernel's bias: aclnn_addmm.cpp."""
    addend, left = total.addend, total.left
    is_mixed = (addend.dtype, left.dtype) == (DType.BF16, DType.FLOAT16)
    if chip.has_register_kernels and is_mixed and left.size and has_bias(total, alpha, beta, chip):
        allowed = "as a bias of FLOAT16 matrices, allowed: FLOAT16, FLOAT"
        raise kit.refused(f"self is {addend}; {allowed}")


def _plan_sum(
    total: Sum,
    product: Product,
    result_shape: Shape,
    alpha: kit.ScalarInfo,
    beta: kit.ScalarInfo,
    cubeMathType: int,
    chip: kit.Chip,
) -> tuple[Sum, Product]:
    """The kernel for the whole sum needs a beta here, and no cast follows it: aclnn_addmm.cpp."""
    if not is_zero(beta):
        total = plan_one_kernel(total, result_shape, alpha, beta, cubeMathType, chip)
    if not total.is_one_kernel:
        return total, _rounding(product, total.right, total.out, cubeMathType, chip)
    if total.out.dtype is not DType.FLOAT:
        kit.require_result_dtype(total.out, total.addend.dtype)
    return total, product


def _warn_of_unwritten_sum(
    self: TensorInfo, left: TensorInfo, out: TensorInfo, planning: kit.Planning
) -> None:
    """Its copy fails for want of a cast, and aclnn_addmm.cpp takes that for success."""
    if not left.size and out.dtype is not self.dtype:
        given = f"mat1 is {left} and out has another dtype than self"
        planning.warn_of_product(f"{given}, so a card writes nothing")


_MATRIX_TILES: list[kit.Function] = [
    kit.given(require_storage_rank, "right"),
    kit.given(require_no_vector, "right"),
    _storage_holds_tiles,
]

matmul.variant(
    "aclnnMatmulWeightNz",
    Input("self", _MATMUL_TYPES, promotes=False, ranks=[2], alias="left"),
    kit.Weight("mat2", _MATMUL_TYPES, ranks=[2], formats="FRACTAL_NZ", alias="right"),
    checks=[
        kit.only_on(kit.SINCE_A2_AND_310P),
        _matmul_dtypes,
        kit.provide("cubeMathType", _mode_beside_bf16),
        *_MATRIX_TILES,
        _out_holds_product,
        *MATMUL_CHECKS,
        _out_is_not_cast,
        kit.provide("product", _rounding),
        kit.given(note_turned_view, "right"),
    ],
    products=kit.SINCE_A2_AND_310P,
    summary="Product of a matrix and a weight in FRACTAL_NZ.",
    gaps=_GAPS,
)

addmm.variant(
    "aclnnAddmmWeightNz",
    Input("self", kit.FLOATS, promotes=False, ranks=range(3), formats="ND"),
    Input("mat1", kit.HALVES, promotes=False, ranks=[2], formats="ND", alias="left"),
    kit.Weight("mat2", kit.HALVES, ranks=[2], formats="FRACTAL_NZ", alias="right"),
    checks=[
        kit.only_on(kit.SINCE_A2),
        kit.same_dtype("left", "right"),
        *_MATRIX_TILES,
        *ADDMM_CHECKS,
        _bias_has_kernel,
        kit.provide(("total", "product"), _plan_sum),
        PLAN_TERMS,
        _warn_of_unwritten_sum,
    ],
    fixed={"skips_product": False},
    products=kit.SINCE_A2,
    summary="beta * self + alpha * (mat1 @ mat2), with mat2 in FRACTAL_NZ.",
    gaps=_GAPS,
)


def _batch_dtypes(left: TensorInfo, right: TensorInfo, out: TensorInfo) -> None:
    kit.require_same_dtype(left, right, None if out.dtype is DType.FLOAT else out)
    if left.shape[0] and not (left.size and right.size):
        kit.require_result_dtype(out, left.dtype)  # the zeros are not cast: batch_matmul_util.cpp


# The vendor looks at the storage shape of mat2, but not at its format.
batch_matmul.variant(
    "aclnnBatchMatMulWeightNz",
    Input("self", kit.HALVES, promotes=False, ranks=[3], alias="left"),
    kit.Weight("mat2", kit.HALVES, ranks=[3], alias="right"),
    checks=[
        kit.only_on(kit.SINCE_A2),
        _batch_dtypes,
        kit.given(require_storage_rank, "right"),
        # Here the 950 takes -1 too.
        kit.provide("cubeMathType", lambda cubeMathType: 0 if cubeMathType == -1 else cubeMathType),
        *BATCH_CHECKS,
        kit.provide("product", _rounding),
    ],
    products=kit.SINCE_A2,
    summary="Products of a batch of matrices and a batch of weights in FRACTAL_NZ.",
    gaps=_GAPS,
)
