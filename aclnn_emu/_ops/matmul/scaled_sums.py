"""A scaled product plus a scaled tensor: beta * self + alpha * (left @ right)."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.promotions import converted
from aclnn_emu._ops.cube import EXACT, MATH_TYPE, CubeMath, plan_cube
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.matmul.multiplication import (
    PIECE_ELEMENTS,
    PLAN_PRODUCT,
    Product,
    product_of,
    product_shape,
    refuse_other_tiles,
    storage_names_tiles,
    warn_of_cast_tiles,
)
from aclnn_emu._ops.matmul.products import skips_cube, with_tiled_matrix
from aclnn_emu._ops.matmul.terms import (
    USUAL_SUM,
    Factor,
    Sum,
    has_bias,
    is_one,
    is_zero,
    plan_one_kernel,
    plan_terms,
    with_narrow_terms,
)
from aclnn_emu._ops.matmul.uncast_views import warn_of_uncast_slice, with_permuted_batches

_READABLE_FORMATS = kit.given(refuse_other_tiles, "self", "left", "right", "out")


def _rounding(product: Product, total: Sum, alpha: Factor, beta: Factor, chip: kit.Chip) -> Product:
    """An outer product needs the cube unit only to add a bias."""
    is_exact = skips_cube(product, total.left, total.right, chip)
    if is_exact and not has_bias(total, alpha, beta, chip):
        return product._replace(cube=EXACT)
    return product


_PLAN = (
    *PLAN_PRODUCT,
    kit.provide("total", kit.given(Sum, "self")),
    kit.provide("product", _rounding),
)
PLAN_TERMS = kit.provide("total", plan_terms)


def _broadcasts_to(self: TensorInfo, shape: Shape) -> None:
    if kit.broadcast(self.shape, shape) != shape:
        raise invalid(f"{self.name} is {self}, which does not broadcast to {list(shape)}")


def _plain_addend(self: TensorInfo) -> None:
    if self.format == kit.FRACTAL_NZ:
        raise invalid(f"{self.name} has format FRACTAL_NZ, which only a weight may have")


def _adds_in_float(cubeMathType: int, chip: kit.Chip) -> None:
    if cubeMathType == CubeMath.USE_FP32_ADD and not chip.has_split_cores:
        raise invalid(f"cubeMathType is 4, which {chip.family} lacks")


def _addend_has_storage_shape(self: TensorInfo) -> None:
    if not self.storage_shape:  # aclnn_addmm.cpp
        raise invalid(f"the storage shape of {self.name} is []; a card requires at least one size")


def _matrix_shapes(total: Sum, result_shape: Shape, alpha: Factor, beta: Factor) -> None:
    """The vendor lets the addend outgrow the product, until it copies their sum."""
    addend, out = total.addend, total.out
    common = kit.broadcast(addend.shape, result_shape)
    if not all(result_shape) and not out.size and common:
        raise kit.NothingToDo
    kit.require_shape(out, result_shape)
    if not common:
        _broadcasts_to(addend, result_shape)
    kit.stop_if_empty(addend)
    if common != result_shape and not (is_zero(beta) and total.has_product(alpha)):
        raise kit.refused(f"{addend.name} is {addend}, which is larger than {out.name}, {out}")


def _copy_keeps_format(self: TensorInfo, out: TensorInfo, beta: Factor) -> None:
    """An addend that is the whole result passes through no kernel: aclnn_addmm.cpp."""
    if is_one(beta) and (self.shape, self.dtype) == (out.shape, out.dtype):
        kit.require_result_format(self, out)


def _terms_fit(
    total: Sum,
    product: Product,
    alpha: Factor,
    beta: Factor,
    cubeMathType: int,
    planning: kit.Planning,
) -> None:
    if not total.has_product(alpha):
        _copy_keeps_format(total.addend, total.out, beta)
        return
    storage_names_tiles(total.left, total.right, planning.chip)
    warn_of_uncast_slice(total.left, total.right, cubeMathType, planning)
    warn_of_cast_tiles(total.left, total.right, product, planning)


def _plan_tiles(product: Product, total: Sum) -> Product:
    if total.is_one_kernel:
        return product
    return with_tiled_matrix(product, total.left, total.right, total.out)


ADDMM_CHECKS: list[kit.Function] = [
    *_PLAN,
    _plain_addend,
    _adds_in_float,
    _addend_has_storage_shape,
    _matrix_shapes,
    _READABLE_FORMATS,
    _terms_fit,
]


@op(
    "aclnnAddmm",
    "aclnn_addmm.h",
    Input("self", kit.FLOATS, promotes=False, ranks=range(3)),
    Input("mat1", kit.FLOATS, promotes=False, ranks=[2], alias="left"),
    kit.Weight("mat2", kit.FLOATS, ranks=[2], alias="right"),
    kit.ScalarInput("beta"),
    kit.ScalarInput("alpha"),
    Output("out", kit.FLOATS, broadcasts=True),
    MATH_TYPE,
    checks=[
        *ADDMM_CHECKS,
        kit.provide("total", plan_one_kernel),
        kit.provide("product", _plan_tiles),
        PLAN_TERMS,
    ],
    fixed={"skips_product": True, **USUAL_SUM},
    promotion=kit.in_float,
    widens=False,
    masks="self",
    may_alias="self",
    gaps="tiled formats, other than FRACTAL_NZ for the right operand",
)
def addmm(
    self: Array,
    left: Array,
    right: kit.Matrices,
    beta: Any,
    alpha: Any,
    launch: kit.Launch,
    product: Product,
    total: Sum,
) -> Any:
    """beta * self + alpha * (mat1 @ mat2)."""
    return total.of(launch, self, beta, alpha, lambda: product(launch, left, right))


def _fits_addend_and_out(self: TensorInfo, out: TensorInfo, shape: Shape) -> None:
    if bool(self.size) != all(shape):
        message = f"{self.name} is {self} and the product has shape {list(shape)}"
        raise invalid(f"{message}; only both can be empty")
    _broadcasts_to(self, shape)
    kit.require_shape(out, shape)


def _batch_shapes(
    self: TensorInfo,
    left: TensorInfo,
    right: TensorInfo,
    out: TensorInfo,
    beta: Factor,
    result_shape: Shape,
) -> None:
    """The first batch alone decides the result's. The addend may add dimensions before it."""
    shape = (left.shape[0], *result_shape[1:])
    # The vendor compares these with the product's first sizes: aclnn_baddbmm.cpp.
    grown = (*self.shape[:-3], *shape)
    may_grow = self.rank > 3 and all(
        size == 1 for size, own in zip(grown, shape, strict=False) if own == 1
    )
    _fits_addend_and_out(self, out, grown if may_grow and not is_zero(beta) else shape)
    if right.size and out.size and shape != result_shape:
        raise kit.refused(f"batch1 is {left}, so batch2 cannot be {right}")


def _batches_have_one_format(left: TensorInfo, right: TensorInfo) -> None:
    if left.format != right.format:
        formats = f"{left.format_name} and {right.format_name}"
        raise invalid(f"batch1 and batch2 have the formats {formats}; they must be the same")


baddbmm = addmm.variant(
    "aclnnBaddbmm",
    Input("self", kit.FLOATS, promotes=False),
    Input("batch1", kit.FLOATS, promotes=False, ranks=[3], alias="left"),
    kit.Weight("batch2", kit.FLOATS, ranks=[3], alias="right"),
    header="aclnn_baddbmm.h",
    fixed={"skips_product": False, "scales_lone_addend": False},
    checks=[
        *_PLAN,
        _batch_shapes,
        _batches_have_one_format,
        kit.same_format("left", "out"),
        _adds_in_float,
        kit.provide("total", plan_one_kernel),
        _READABLE_FORMATS,
        kit.provide("product", with_permuted_batches),
        PLAN_TERMS,
    ],
    summary="beta * self + alpha * (batch1 @ batch2), for each matrix of a batch.",
    gaps="tiled formats",
)


def _summed_shapes(self: TensorInfo, out: TensorInfo, result_shape: Shape) -> None:
    _fits_addend_and_out(self, out, result_shape[1:])
    if not out.size and out.dtype is not self.dtype:  # aclnn_addbmm.cpp copies without a cast
        raise kit.refused(f"{out.name} is {out}; when empty it must have the dtype {self.dtype}")


def _plan_permuted(
    product: Product, total: Sum, alpha: Factor, cubeMathType: int, planning: kit.Planning
) -> Product:
    if not total.has_product(alpha):
        return product
    return with_permuted_batches(product, total.left, total.right, cubeMathType, planning)


def _warn_of_miscounted_bias(
    total: Sum, alpha: Factor, beta: Factor, planning: kit.Planning
) -> None:
    """A card adds it to each product before it sums them: aclnn_addbmm.cpp."""
    count = total.right.shape[0] if total.right.size else 0
    if count != 1 and total.out.size and has_bias(total, alpha, beta, planning.chip):
        given = f"batch1 has one matrix and batch2 is {total.right}"
        planning.warn_of_product(f"{given}, so a card adds {total.addend.name} {count} times")


def _plan_summed_terms(total: Sum, product: Product) -> Sum:
    return with_narrow_terms(total, product, total.addend.dtype is DType.BF16)  # aclnn_addbmm.cpp


def _summed_products(launch: kit.Launch, product: Product, left: Array, right: Array) -> Array:
    """The batch joins the inner axis. A matrix that is broadcast is repeated only a few times."""
    batch = step = max(len(left), len(right))
    if len(left) != len(right):
        step = max(PIECE_ELEMENTS // min(left, right, key=len).size, 1)
    left, right = (np.broadcast_to(each, (batch, *each.shape[1:])) for each in (left, right))

    def part(first: int) -> Array:
        rows = left[first : first + step].swapaxes(0, 1).reshape(left.shape[1], -1)
        columns = right[first : first + step].reshape(-1, right.shape[2])
        return product(launch, rows, kit.Matrices(columns))

    result = part(0)
    for first in range(step, batch, step):
        result += part(first)
    return result


def _addbmm(
    self: Array,
    left: Array,
    right: kit.Matrices,
    beta: Any,
    alpha: Any,
    launch: kit.Launch,
    product: Product,
    total: Sum,
) -> Any:
    """beta * self + alpha * the sum of the products batch1[i] @ batch2[i]."""
    return total.of(
        launch, self, beta, alpha, lambda: _summed_products(launch, product, left, right.whole())
    )


addbmm = baddbmm.variant(
    "aclnnAddbmm",
    header="aclnn_addbmm.h",
    fixed={"skips_product": True, "negligible": 0.0},  # aclnn_addbmm.cpp compares exactly
    body=_addbmm,
    checks=[
        *_PLAN,
        _summed_shapes,
        _batches_have_one_format,
        _READABLE_FORMATS,
        kit.provide("product", _plan_permuted),
        kit.provide("total", _plan_summed_terms),
        _warn_of_miscounted_bias,
    ],
    summary="",
)
addmm.in_place(const=True)
baddbmm.in_place(const=True)
addbmm.in_place()


def _gemm_shape(left: TensorInfo, right: TensorInfo, transA: int, transB: int) -> Shape:
    rows, depth = left.shape[::-1] if transA else left.shape
    other_depth, columns = right.shape[::-1] if transB else right.shape
    if depth != other_depth:
        both = f"A is {left} with transA {transA}, and B is {right} with transB {transB}"
        raise invalid(f"{both}; the columns of the first must match the rows of the second")
    return rows, columns


def _turned(matrix: TensorInfo) -> TensorInfo:
    view = matrix.shape[::-1], matrix.strides[::-1], matrix.offset
    return TensorInfo(
        matrix.name, kit.Layout(*view, matrix.dtype, matrix.format, matrix.storage_shape)
    )


def _with_turned_factors(total: Sum, transA: int, transB: int) -> Sum:
    left, right = total.left, total.right
    return total._replace(
        left=_turned(left) if transA else left, right=_turned(right) if transB else right
    )


def _addend_is_matrix_on_950(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels and self.size and out.size:
        kit.require_rank_at_most(self.name, self, 2)
        _addend_has_storage_shape(self)


def _plan_gemm(
    total: Sum, product: Product, alpha: float, beta: float, chip: kit.Chip
) -> tuple[Sum, Product]:
    """The 950 calls aclnnAddmm; the others have steps of their own in aclnn_gemm.cpp."""
    left, right = total.left, total.right
    if chip.has_register_kernels:
        product = _rounding(product, total, alpha, beta, chip)
        return plan_terms(total, product, alpha, chip), product
    if not left.size:
        kit.require_result_dtype(total.out, total.addend.dtype)
    keeps_float = product.cube.as_float16 and DType.BF16 in (left.dtype, right.dtype)
    if keeps_float or skips_cube(product, left, right, chip):
        product = product._replace(cube=EXACT)
    product = product.written_in(left.dtype, total.out)
    return with_narrow_terms(total, product, widens_addend=False), product


@op(
    "aclnnGemm",
    "aclnn_gemm.h",
    Input("A", kit.FLOATS, promotes=False, ranks=[2], formats="ND", alias="left"),
    Input("B", kit.FLOATS, promotes=False, ranks=[2], formats="ND", alias="right"),
    Input("C", kit.FLOATS, promotes=False, formats="ND", alias="self"),
    kit.Real("alpha", "float"),
    kit.Real("beta", "float"),
    kit.Value("transA"),
    kit.Value("transB"),
    Output("out", kit.FLOATS, formats="ND", broadcasts=True),
    MATH_TYPE,
    checks=[
        kit.provide("result_shape", _gemm_shape),
        kit.provide("product", product_of),
        kit.provide("skips_product", lambda chip: chip.has_register_kernels),  # as aclnnAddmm
        kit.provide("total", kit.given(Sum, "self")),
        kit.provide("total", _with_turned_factors),
        _addend_is_matrix_on_950,
        _matrix_shapes,
        kit.provide(("total", "product"), _plan_gemm),
        _terms_fit,
    ],
    fixed=USUAL_SUM,
    widens=False,
    masks="self",
    may_alias="self",
)
def gemm(
    self: Array,
    left: Array,
    right: Array,
    beta: float,
    alpha: float,
    transA: int,
    transB: int,
    launch: kit.Launch,
    product: Product,
    total: Sum,
) -> Any:
    """alpha * (A @ B) + beta * C, where A and B may each be transposed first."""
    factors = left.T if transA else left, kit.Matrices(right.T if transB else right)
    return total.of(launch, self, beta, alpha, lambda: product(launch, *factors))


def _scaled_dtype(dtype: DType, factor: kit.ScalarInfo) -> DType:
    return dtype if is_one(factor) else kit.promote(factor.dtype, dtype)


def _addmv_promotion(
    self: TensorInfo, mat: TensorInfo, vec: TensorInfo, alpha: kit.ScalarInfo, beta: kit.ScalarInfo
) -> DType:
    term = _scaled_dtype(kit.promote(mat.dtype, vec.dtype), alpha)
    return kit.promote(_scaled_dtype(self.dtype, beta), term)


def _addmv_fits(
    self: TensorInfo,
    mat: TensorInfo,
    vec: TensorInfo,
    out: TensorInfo,
    alpha: kit.ScalarInfo,
    beta: kit.ScalarInfo,
    promoted: DType,
) -> None:
    if not kit.can_cast(promoted, out.dtype):
        raise invalid(f"out has dtype {out.dtype}, to which {promoted} cannot be cast")
    shape = product_shape(mat, vec)
    kit.require_shape(out, shape)
    _broadcasts_to(self, shape)
    if self.shape not in ((), shape) and is_zero(alpha):
        raise invalid(f"self is {self}; when alpha is 0 it must have shape {list(shape)}")
    for each in (self, mat, vec, out):
        if each.format == kit.FRACTAL_NZ:
            raise invalid(f"{each.name} has the private format FRACTAL_NZ")
    if self.size and (is_zero(alpha) or not mat.size):  # self is not broadcast
        kit.require_result_shape(out, self.shape)
        _copy_keeps_format(self, out, beta)


def _plan_addmv(
    mat: TensorInfo, vec: TensorInfo, out: TensorInfo, chip: kit.Chip, cubeMathType: int
) -> tuple[DType, DType, Product]:
    """The dtypes of the factors and of their product, and how that is computed."""
    dtype = kit.promote(mat.dtype, vec.dtype)
    cube = plan_cube(chip, cubeMathType, dtype, modes=range(-1, 5))
    if DType.FLOAT in (mat.dtype, vec.dtype):  # even beside DOUBLE: aclnn_addmv.cpp
        plan_cube(chip, cubeMathType, DType.FLOAT, modes=range(-1, 5))
    written = DType.FLOAT16 if cube.as_float16 and chip.has_split_cores else dtype
    product = Product(cube, "mat", "vec")
    if skips_cube(product, mat, vec, chip):
        product = product._replace(cube=EXACT)
    if cubeMathType == -1 and dtype in kit.FLOATS:  # GetMatmulOpInfo, in matmul_util.cpp
        return dtype, DType.FLOAT, product
    return dtype, dtype, product.written_in(written, out)


def _held(values: Array, dtype: DType, out: TensorInfo) -> Array:
    """As a tensor of this dtype holds them. A result of that dtype is rounded only at the end."""
    return kit.convert(kit.as_promoted(values, dtype, out), kit.compute_type(dtype))


def _scaled(
    values: Array, dtype: DType, factor: kit.ScalarInfo, out: TensorInfo
) -> tuple[Array, DType]:
    """The factor becomes a tensor too, so a term of 16 bits rounds an integer: aclnn_addmv.cpp."""
    dtype = _scaled_dtype(dtype, factor)
    values = _held(values, dtype, out)
    if not is_one(factor):
        values = _held(values * kit.number(converted(factor, dtype)), dtype, out)
    return values, dtype


@op(
    "aclnnAddmv",
    "aclnn_addmv.h",
    Input("self", kit.REALS | kit.BOOL, promotes=False, ranks=range(2)),
    Input("mat", kit.REALS | kit.BOOL, promotes=False, ranks=[2]),
    Input("vec", kit.REALS | kit.BOOL, promotes=False, ranks=[1]),
    kit.ScalarInput("alpha", kit.REALS | kit.BOOL),
    kit.ScalarInput("beta", kit.REALS | kit.BOOL),
    Output("out", kit.REALS | kit.BOOL, broadcasts=True),
    MATH_TYPE,
    checks=[
        _addmv_fits,
        kit.provide(("factor_dtype", "product_dtype", "product"), _plan_addmv),
        kit.done_if_empty("self"),
    ],
    promotion=_addmv_promotion,
    masks="self",
    may_alias="self",
)
def addmv(
    self: Array,
    mat: Array,
    vec: Array,
    out: TensorInfo,
    self_info: TensorInfo,
    alpha_info: kit.ScalarInfo,
    beta_info: kit.ScalarInfo,
    launch: kit.Launch,
    product: Product,
    factor_dtype: DType,
    product_dtype: DType,
) -> Any:
    """beta * self + alpha * (mat @ vec), for integers too."""
    addend, addend_dtype = _scaled(self, self_info.dtype, beta_info, out)
    if is_zero(alpha_info) or not mat.size:
        launch.unused("mat", "vec")
        return addend
    mat, vec = (kit.convert(each, kit.numpy_type(factor_dtype)) for each in (mat, vec))
    term = product(launch, mat, kit.Matrices(vec)) if factor_dtype in kit.FLOATS else mat @ vec
    term, term_dtype = _scaled(term, product_dtype, alpha_info, out)
    if is_zero(beta_info):
        launch.unused("self")
        return term
    dtype = kit.promote(addend_dtype, term_dtype)
    return _held(_held(term, dtype, out) + _held(addend, dtype, out), dtype, out)
