"""Products whose right operand must be in FRACTAL_NZ. Only their checks are their own."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import CubeMath
from aclnn_emu._ops.kit import DType, Input, TensorInfo, invalid
from aclnn_emu._ops.matmul.multiplication import note_turned_view
from aclnn_emu._ops.matmul.products import BATCH_CHECKS, MATMUL_CHECKS, batch_matmul, matmul
from aclnn_emu._ops.matmul.scaled_sums import addmm, is_bias, is_one_kernel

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


def _bias_has_kernel(
    self: TensorInfo,
    left: TensorInfo,
    out: TensorInfo,
    alpha: kit.ScalarInfo,
    beta: kit.ScalarInfo,
    chip: kit.Chip,
) -> None:
    """The 950 does not cast the kernel's bias: aclnn_addmm.cpp."""
    has_bias = left.size and is_bias(self, out, kit.number(alpha), kit.number(beta))
    is_mixed = (self.dtype, left.dtype) == (DType.BF16, DType.FLOAT16)
    if chip.has_register_kernels and has_bias and is_mixed:
        raise kit.refused(f"self is {self}; as a bias of FLOAT16 matrices, allowed: FLOAT16, FLOAT")


def _sum_is_not_cast(
    self: TensorInfo,
    left: TensorInfo,
    right: TensorInfo,
    out: TensorInfo,
    beta: kit.ScalarInfo,
    cubeMathType: int,
    chip: kit.Chip,
) -> None:
    is_used = kit.number(beta) and is_one_kernel(self, left, right, cubeMathType, chip)
    if is_used and out.dtype is not DType.FLOAT:  # aclnn_addmm.cpp
        kit.require_result_dtype(out, self.dtype)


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
        *_MATRIX_TILES,
        _out_holds_product,
        *MATMUL_CHECKS,
        _out_is_not_cast,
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
        *addmm.options["checks"],
        _bias_has_kernel,
        _sum_is_not_cast,
    ],
    fixed={"skips_product": False},
    products=kit.SINCE_A2,
    summary="beta * self + alpha * (mat1 @ mat2), with mat2 in FRACTAL_NZ.",
    gaps=_GAPS,
)


def _batch_dtypes(left: TensorInfo, right: TensorInfo, out: TensorInfo) -> None:
    kit.require_same_dtype(left, right, None if out.dtype is DType.FLOAT else out)
    if not left.size:  # the zeros are not cast: batch_matmul_util.cpp
        kit.require_result_dtype(out, left.dtype)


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
    ],
    products=kit.SINCE_A2,
    summary="Products of a batch of matrices and a batch of weights in FRACTAL_NZ.",
    gaps=_GAPS,
)
