"""A scaled product plus a scaled tensor: beta * self + alpha * (left @ right)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.promotions import converted
from aclnn_emu._ops.cube import EXACT, FLOAT32, MATH_TYPE, CubeMath, plan_cube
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
from aclnn_emu._ops.matmul.products import is_outer
from aclnn_emu._ops.matmul.uncast_views import (
    PLAN_PERMUTED,
    warn_of_uncast_slice,
    with_permuted_batches,
)

_EPSILON = float(np.finfo(np.float32).eps)
_READABLE_FORMATS = kit.given(refuse_other_tiles, "self", "left", "right", "out")


def _is_zero(factor: Any, negligible: float = _EPSILON) -> bool:
    return bool(abs(factor) <= negligible)


def is_bias(addend: TensorInfo, out: TensorInfo, alpha: Any, beta: Any) -> bool:
    """One unscaled row, which the product's kernel adds itself: matmul_util.cpp."""
    return addend.shape in (out.shape[1:], (1, out.shape[1])) and bool(alpha == beta == 1)


def is_one_kernel(
    addend: TensorInfo, left: TensorInfo, right: TensorInfo, cubeMathType: int, chip: kit.Chip
) -> bool:
    """Whether the whole sum goes to the kernel of gemm_v3_base_kernel.h."""
    has_halves = addend.dtype is left.dtype is right.dtype is not DType.FLOAT
    is_asked = cubeMathType == CubeMath.USE_FP32_ADD and chip.has_buffer_kernels
    return is_asked and has_halves and bool(left.size and right.size)


class _Sum(NamedTuple):
    """A term whose factor is zero may not be read; then it can hold NaN, or nothing yet."""

    addend: TensorInfo
    left: TensorInfo
    right: TensorInfo
    out: TensorInfo
    skips_product: bool  # if alpha is zero
    scales_lone_addend: bool  # without a product, even by zero
    negligible: float  # the largest factor that counts as zero
    reads_ignored_addend: bool  # on a card, against the page

    def of(
        self,
        launch: kit.Launch,
        addend: Array,
        beta: Any,
        alpha: Any,
        multiply: Callable[[], Array],
    ) -> Any:
        is_empty = not (self.left.size and self.right.size)
        is_alone = is_empty or (self.skips_product and _is_zero(alpha, self.negligible))
        is_scaled_anyway = is_alone and self.scales_lone_addend
        is_ignored = _is_zero(beta, self.negligible) and not is_scaled_anyway
        if is_ignored and self.addend is not self.out:
            launch.unused(self.addend.name)
        if is_ignored and self.reads_ignored_addend and not np.isfinite(addend).all():
            given = f"{self.addend.name} holds NaN or infinity"
            launch.warn_of_product(f"{given}; with cubeMathType 4 a beta of 0 does not hide that")
        scaled = np.float32(0) if is_ignored else kit.convert(addend, FLOAT32) * beta
        if is_alone:
            launch.unused(self.left.name, self.right.name)
            return scaled
        result = multiply()
        result *= alpha
        return np.add(result, scaled, out=result)


def _rounding(
    product: Product, total: _Sum, alpha: kit.ScalarInfo, beta: kit.ScalarInfo, chip: kit.Chip
) -> Product:
    """An outer product needs the cube unit only to add a bias."""
    left, out = total.left, total.out
    if not is_outer(product, left, total.right, chip):
        return product
    is_one_matrix = out.rank == 2 and left.shape[:-2] in ((), (1,))
    has_bias = is_one_matrix and is_bias(total.addend, out, kit.number(alpha), kit.number(beta))
    return product if has_bias else product._replace(cube=EXACT)


_USUAL_SUM = {"scales_lone_addend": True, "negligible": _EPSILON, "reads_ignored_addend": False}
_PLAN_SUM = kit.provide("total", kit.given(_Sum, "self"))
_PLAN = (*PLAN_PRODUCT, _PLAN_SUM, kit.provide("product", _rounding))


def _broadcasts_to(self: TensorInfo, shape: Shape) -> None:
    if kit.broadcast(self.shape, shape) != shape:
        raise invalid(f"{self.name} is {self}, which does not broadcast to {list(shape)}")


def _plain_addend(self: TensorInfo) -> None:
    if self.format == kit.FRACTAL_NZ:
        raise invalid(f"{self.name} has format FRACTAL_NZ, which only a weight may have")


def _adds_in_float(cubeMathType: int, chip: kit.Chip) -> None:
    if cubeMathType == CubeMath.USE_FP32_ADD and not chip.has_split_cores:
        raise invalid(f"cubeMathType is 4, which {chip.family} lacks")


def _plan_one_kernel(total: _Sum, alpha: kit.ScalarInfo, cubeMathType: int, chip: kit.Chip) -> _Sum:
    """It checks and scales the addend even if beta is zero: gemm_v3_infershape.cpp."""
    addend, out = total.addend, total.out
    is_skipped = total.skips_product and _is_zero(kit.number(alpha))
    is_used = is_one_kernel(addend, total.left, total.right, cubeMathType, chip) and not is_skipped
    is_fit = addend.rank and kit.broadcast(addend.shape, out.shape) == out.shape
    if not is_used or total.right.packing:
        return total
    if not is_fit:
        needs = f"a dimension or more, and to broadcast to {list(out.shape)}"
        raise kit.refused(f"{addend.name} is {addend}; with cubeMathType 4 it needs {needs}")
    return total._replace(reads_ignored_addend=True)


def _addend_has_storage_shape(self: TensorInfo) -> None:
    if not self.storage_shape:  # aclnn_addmm.cpp
        raise invalid(f"the storage shape of {self.name} is []; a card requires at least one size")


def _matrix_shapes(
    total: _Sum,
    result_shape: Shape,
    alpha: kit.ScalarInfo | float,
    beta: kit.ScalarInfo | float,
) -> None:
    """The vendor lets the addend outgrow the product, until it copies their sum."""
    addend, out = total.addend, total.out
    common = kit.broadcast(addend.shape, result_shape)
    if not all(result_shape) and not out.size and common:
        raise kit.NothingToDo
    kit.require_shape(out, result_shape)
    if not common:
        _broadcasts_to(addend, result_shape)
    kit.stop_if_empty(addend)
    has_alpha, has_beta = (
        not _is_zero(each if isinstance(each, float) else kit.number(each))
        for each in (alpha, beta)
    )
    has_product = total.left.size and (has_alpha or not total.skips_product)
    if common != result_shape and (has_beta or not has_product):
        raise kit.refused(f"{addend.name} is {addend}, which is larger than {out.name}, {out}")


def _weight_storage_fits(total: _Sum, alpha: kit.ScalarInfo, chip: kit.Chip) -> None:
    if not (total.skips_product and _is_zero(kit.number(alpha))):
        storage_names_tiles(total.left, total.right, chip)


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
        *_PLAN,
        _plain_addend,
        _adds_in_float,
        _addend_has_storage_shape,
        _matrix_shapes,
        kit.provide("total", _plan_one_kernel),
        _READABLE_FORMATS,
        _weight_storage_fits,
        warn_of_uncast_slice,
        warn_of_cast_tiles,
    ],
    fixed={"skips_product": True, **_USUAL_SUM},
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
    total: _Sum,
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
    self: TensorInfo, left: TensorInfo, right: TensorInfo, out: TensorInfo, result_shape: Shape
) -> None:
    """The first batch alone decides the result's."""
    shape = (left.shape[0], *result_shape[1:])
    _fits_addend_and_out(self, out, shape)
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
        kit.provide("total", _plan_one_kernel),
        _READABLE_FORMATS,
        PLAN_PERMUTED,
    ],
    summary="beta * self + alpha * (batch1 @ batch2), for each matrix of a batch.",
    gaps="tiled formats",
)


def _summed_shapes(self: TensorInfo, out: TensorInfo, result_shape: Shape) -> None:
    _fits_addend_and_out(self, out, result_shape[1:])
    if not out.size and out.dtype is not self.dtype:  # aclnn_addbmm.cpp copies without a cast
        raise kit.refused(f"{out.name} is {out}; when empty it must have the dtype {self.dtype}")


def _plan_permuted(
    product: Product,
    total: _Sum,
    alpha: kit.ScalarInfo,
    beta: kit.ScalarInfo,
    cubeMathType: int,
    planning: kit.Planning,
) -> Product:
    if not kit.number(alpha):
        return product
    has_bias = is_bias(total.addend, total.out, kit.number(alpha), kit.number(beta))
    return with_permuted_batches(product, total.left, total.right, cubeMathType, has_bias, planning)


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
    total: _Sum,
    chip: kit.Chip,
) -> Any:
    """beta * self + alpha * the sum of the products batch1[i] @ batch2[i]."""
    is_repeated = len(left) == 1 < right.shape[0] and left.size and chip.has_split_cores
    if is_repeated and is_bias(total.addend, total.out, alpha, beta):  # aclnn_addbmm.cpp
        launch.warn_of_product("batch1 is broadcast, so a card adds self once for each of batch2")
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


def _addend_is_matrix_on_950(self: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels:
        kit.require_rank_at_most(self.name, self, 2)


def _plan_gemm(total: _Sum, product: Product, chip: kit.Chip) -> Product:
    """The 950 calls aclnnAddmm; the others have steps of their own in aclnn_gemm.cpp."""
    if chip.has_register_kernels:
        _addend_has_storage_shape(total.addend)
        return product
    if not total.left.size:
        kit.require_result_dtype(total.out, total.addend.dtype)
    if product.cube.as_float16 and DType.BF16 in (total.left.dtype, total.right.dtype):
        product = product._replace(cube=EXACT)
    return product.written_in(total.left.dtype, total.out)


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
        _PLAN_SUM,
        _addend_is_matrix_on_950,
        _matrix_shapes,
        kit.provide("product", _plan_gemm),
    ],
    fixed=_USUAL_SUM,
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
    total: _Sum,
) -> Any:
    """alpha * (A @ B) + beta * C, where A and B may each be transposed first."""
    factors = left.T if transA else left, kit.Matrices(right.T if transB else right)
    return total.of(launch, self, beta, alpha, lambda: product(launch, *factors))


def _scaled_dtype(dtype: DType, factor: kit.ScalarInfo) -> DType:
    return dtype if _is_zero(kit.number(factor) - 1) else kit.promote(factor.dtype, dtype)


def _as_tensor(factor: kit.ScalarInfo, term: DType) -> kit.ScalarInfo:
    """So a term of 16 bits rounds an integer: aclnn_addmv.cpp."""
    return converted(factor, kit.promote(factor.dtype, term))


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
    promoted: DType,
) -> None:
    if not kit.can_cast(promoted, out.dtype):
        raise invalid(f"out has dtype {out.dtype}, to which {promoted} cannot be cast")
    shape = product_shape(mat, vec)
    kit.require_shape(out, shape)
    _broadcasts_to(self, shape)
    if self.shape not in ((), shape) and _is_zero(kit.number(alpha)):
        raise invalid(f"self is {self}; when alpha is 0 it must have shape {list(shape)}")
    if out.size and (_is_zero(kit.number(alpha)) or not mat.size):  # self is not broadcast
        kit.require_result_shape(out, self.shape)
    for each in (self, mat, vec, out):
        if each.format == kit.FRACTAL_NZ:
            raise invalid(f"{each.name} has the private format FRACTAL_NZ")


def _plan_addmv(
    mat: TensorInfo, vec: TensorInfo, out: TensorInfo, chip: kit.Chip, cubeMathType: int
) -> tuple[DType, Product]:
    dtype = kit.promote(mat.dtype, vec.dtype)
    cube = plan_cube(chip, cubeMathType, dtype, modes=range(-1, 5))
    if DType.FLOAT in (mat.dtype, vec.dtype):  # even beside DOUBLE: aclnn_addmv.cpp
        plan_cube(chip, cubeMathType, DType.FLOAT, modes=range(-1, 5))
    written = DType.FLOAT16 if cube.as_float16 and chip.has_split_cores else dtype
    product = Product(cube, "mat", "vec")
    keeps_float = cubeMathType == -1  # GetMatmulOpInfo, in matmul_util.cpp
    return dtype, product if keeps_float else product.written_in(written, out)


@op(
    "aclnnAddmv",
    "aclnn_addmv.h",
    Input("self", kit.REALS | kit.BOOL, ranks=range(2)),
    Input("mat", kit.REALS | kit.BOOL, promotes=False, ranks=[2]),
    Input("vec", kit.REALS | kit.BOOL, promotes=False, ranks=[1]),
    kit.ScalarInput("alpha", kit.REALS | kit.BOOL),
    kit.ScalarInput("beta", kit.REALS | kit.BOOL),
    Output("out", kit.REALS | kit.BOOL, broadcasts=True),
    MATH_TYPE,
    checks=[
        _addmv_fits,
        kit.provide(("factor_dtype", "product"), _plan_addmv),
        kit.provide("alpha", kit.given(_as_tensor, "alpha", "factor_dtype")),
        kit.provide("beta", lambda beta, self: _as_tensor(beta, self.dtype)),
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
    alpha: Any,
    beta: Any,
    launch: kit.Launch,
    product: Product,
    factor_dtype: DType,
) -> Any:
    """beta * self + alpha * (mat @ vec), for integers too."""
    if _is_zero(alpha) or not mat.size:
        launch.unused("mat", "vec")
        return self * beta
    if factor_dtype in kit.FLOATS:
        term = product(launch, mat, kit.Matrices(vec))
    else:
        term = kit.convert(mat, kit.compute_type(factor_dtype)) @ kit.convert(
            vec, kit.compute_type(factor_dtype)
        )
    term = kit.convert(term, self.dtype) * alpha
    if _is_zero(beta):
        launch.unused("self")
        return term
    return term + self * beta
