"""A scaled product plus a scaled tensor: beta * self + alpha * (left @ right)."""

from typing import Any

import numpy as np

from aclnn_emu._nn.conversion import compute_type, convert
from aclnn_emu._ops.cube import FLOAT32, MATH_TYPE, CubeMath, cube_for
from aclnn_emu._ops.matmul.multiplication import Product, product_of, refuse_other_tiles
from aclnn_emu._ops.matmul.products import product_shape
from aclnn_emu._ops.matmul.storage import FRACTAL_NZ, Weight, view_of
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    REALS,
    Arguments,
    Array,
    DType,
    Input,
    Launch,
    NothingToDo,
    Output,
    Real,
    ScalarInput,
    Shape,
    Value,
    broadcast,
    can_cast,
    done_if_empty,
    in_float,
    invalid,
    number,
    op,
    promote,
    require_shape,
    same_format,
)

_EPSILON = float(np.finfo(np.float32).eps)
_NOWHERE = np.empty(0, np.int64)


def _is_zero(factor: Any) -> bool:
    return bool(abs(factor) <= _EPSILON)


def _addend(launch: Launch, name: str, values: Array, beta: Any) -> Any:
    """With a factor of zero the tensor is not read, so it may hold NaN, or nothing yet."""
    if _is_zero(beta):
        if name:
            launch.narrow(name, _NOWHERE)
        return np.float32(0)
    return convert(values, FLOAT32) * beta


def _broadcasts_to(a: Arguments, shape: Shape) -> None:
    if broadcast(a.self.shape, shape) != shape:
        raise invalid(f"{a.name_of('self')} is {a.self}, which does not broadcast to {list(shape)}")


def _plan_product(a: Arguments) -> None:
    a.product = product_of(a, "left", "right")
    a.result_shape = product_shape(a, "left", "right")
    a.addend_name = "" if a.name_of("self") == a.name_of("out") else a.name_of("self")


def _plain_addend(a: Arguments) -> None:
    if a.self.format == FRACTAL_NZ:
        raise invalid(f"{a.name_of('self')} has format FRACTAL_NZ, which only a weight may have")


def _adds_in_float(a: Arguments) -> None:
    if a.cubeMathType == CubeMath.USE_FP32_ADD and not a.chip.has_split_cores:
        raise invalid(f"cubeMathType is 4, which {a.family} lacks")


def _matrix_shapes(a: Arguments) -> None:
    if not all(a.result_shape) and not a.out.size and broadcast(a.self.shape, a.result_shape):
        raise NothingToDo
    require_shape(a.name_of("out"), a.out, a.result_shape)
    if not a.self.size and broadcast(a.self.shape, a.result_shape):
        raise NothingToDo
    _broadcasts_to(a, a.result_shape)


def _readable_formats(a: Arguments) -> None:
    refuse_other_tiles(a, "self", "left", "right", "out")


@op(
    "aclnnAddmm",
    "aclnn_addmm.h",
    Input("self", FLOATS, promotes=False, ranks=range(3)),
    Input("mat1", FLOATS, promotes=False, ranks=[2], alias="left"),
    Weight("mat2", FLOATS, ranks=[2], alias="right"),
    ScalarInput("beta"),
    ScalarInput("alpha"),
    Output("out", FLOATS),
    MATH_TYPE,
    rules=[_plan_product, _plain_addend, _adds_in_float, _matrix_shapes, _readable_formats],
    promotion=in_float,
    widens=False,
    gaps="tiled formats, other than FRACTAL_NZ for the right operand",
)
def addmm(
    self: Array,
    left: Array,
    right: Array,
    beta: Any,
    alpha: Any,
    mode: int,
    *,
    launch: Launch,
    product: Product,
    addend_name: str,
) -> Any:
    """beta * self + alpha * (mat1 @ mat2)."""
    addend = _addend(launch, addend_name, self, beta)
    if _is_zero(alpha) or not left.size:
        return addend
    result = product(launch, left, right)
    result *= alpha
    return result + addend


def _both_empty_or_neither(a: Arguments, shape: Shape) -> None:
    if bool(a.self.size) != all(shape):
        message = f"{a.name_of('self')} is {a.self} and the product has shape {list(shape)}"
        raise invalid(f"{message}; only both can be empty")


def _batch_shapes(a: Arguments) -> None:
    """The first batch alone decides the result's."""
    shape = (a.left.shape[0], *a.result_shape[1:])
    _both_empty_or_neither(a, shape)
    _broadcasts_to(a, shape)
    require_shape(a.name_of("out"), a.out, shape)
    if a.out.size and shape != a.result_shape:
        raise invalid(f"batch1 is {a.left}, so batch2 cannot be {a.right}")


def _batches_have_one_format(a: Arguments) -> None:
    if a.left.format != view_of(a.right).format:
        formats = f"{a.left.format_name} and {view_of(a.right).format_name}"
        raise invalid(f"batch1 and batch2 have the formats {formats}; they must be the same")


baddbmm = addmm.variant(
    "aclnnBaddbmm",
    Input("self", FLOATS, promotes=False),
    Input("batch1", FLOATS, promotes=False, ranks=[3], alias="left"),
    Weight("batch2", FLOATS, ranks=[3], alias="right"),
    header="aclnn_baddbmm.h",
    rules=[
        _plan_product,
        _batch_shapes,
        _batches_have_one_format,
        same_format("left", "out"),
        _adds_in_float,
        _readable_formats,
    ],
    summary="beta * self + alpha * (batch1 @ batch2), for each matrix of a batch.",
    gaps="tiled formats",
)


def _summed_shapes(a: Arguments) -> None:
    _both_empty_or_neither(a, a.result_shape[1:])
    _broadcasts_to(a, a.result_shape[1:])
    require_shape(a.name_of("out"), a.out, a.result_shape[1:])


def _addbmm(
    self: Array,
    left: Array,
    right: Array,
    beta: Any,
    alpha: Any,
    mode: int,
    *,
    launch: Launch,
    product: Product,
    addend_name: str,
    result_shape: Shape,
) -> Any:
    """beta * self + alpha * the sum of the products batch1[i] @ batch2[i]."""
    batch, rows, columns = result_shape
    depth = batch * left.shape[2]
    left = np.broadcast_to(left, (batch, *left.shape[1:])).swapaxes(0, 1).reshape(rows, depth)
    right = np.broadcast_to(right, (batch, *right.shape[1:])).reshape(depth, columns)
    keywords = {"launch": launch, "product": product, "addend_name": addend_name}
    return addmm(self, left, right, beta, alpha, mode, **keywords)


addbmm = baddbmm.variant(
    "aclnnAddbmm",
    header="aclnn_addbmm.h",
    body=_addbmm,
    rules=[_plan_product, _summed_shapes, _batches_have_one_format, _readable_formats],
    summary="",
)
addmm.in_place(const=True)
baddbmm.in_place(const=True)
addbmm.in_place()


def _plan_gemm(a: Arguments) -> None:
    rows, depth = a.A.shape[::-1] if a.transA else a.A.shape
    other_depth, columns = a.B.shape[::-1] if a.transB else a.B.shape
    if depth != other_depth:
        both = f"A is {a.A} with transA {a.transA}, and B is {a.B} with transB {a.transB}"
        raise invalid(f"{both}; the columns of the first must match the rows of the second")
    a.product = product_of(a, "A", "B")
    a.result_shape = (rows, columns)


@op(
    "aclnnGemm",
    "aclnn_gemm.h",
    Input("A", FLOATS, promotes=False, ranks=[2], formats="ND"),
    Input("B", FLOATS, promotes=False, ranks=[2], formats="ND"),
    Input("C", FLOATS, promotes=False, formats="ND", alias="self"),
    Real("alpha", "float"),
    Real("beta", "float"),
    Value("transA"),
    Value("transB"),
    Output("out", FLOATS, formats="ND"),
    MATH_TYPE,
    rules=[_plan_gemm, _matrix_shapes],
    widens=False,
)
def gemm(
    left: Array,
    right: Array,
    addend: Array,
    alpha: float,
    beta: float,
    transposes_left: int,
    transposes_right: int,
    mode: int,
    *,
    launch: Launch,
    product: Product,
) -> Any:
    """alpha * (A @ B) + beta * C, where A and B may each be transposed first."""
    left, right = left.T if transposes_left else left, right.T if transposes_right else right
    keywords = {"launch": launch, "product": product, "addend_name": "C"}
    return addmm(addend, left, right, beta, alpha, mode, **keywords)


def _scaled_dtype(dtype: DType, factor: Any) -> DType:
    return dtype if _is_zero(number(factor) - 1) else promote(factor.dtype, dtype)


def _addmv_promotion(a: Arguments, dtype: DType) -> DType:
    term = _scaled_dtype(promote(a.mat.dtype, a.vec.dtype), a.alpha)
    return promote(_scaled_dtype(a.self.dtype, a.beta), term)


def _plan_addmv(a: Arguments) -> None:
    if not can_cast(a.promoted, a.out.dtype):
        raise invalid(f"out has dtype {a.out.dtype}, to which {a.promoted} cannot be cast")
    shape = product_shape(a, "mat", "vec")
    require_shape("out", a.out, shape)
    _broadcasts_to(a, shape)
    if a.self.shape not in ((), shape) and _is_zero(number(a.alpha)):
        raise invalid(f"self is {a.self}; when alpha is 0 it must have shape {list(shape)}")
    for name in ("self", "mat", "vec", "out"):
        if a[name].format == FRACTAL_NZ:
            raise invalid(f"{name} has the private format FRACTAL_NZ")
    a.factor_dtype = promote(a.mat.dtype, a.vec.dtype)
    cube = cube_for(a, a.factor_dtype, modes=range(-1, 5))
    a.product = Product(cube, "mat", "vec", a.vec)


@op(
    "aclnnAddmv",
    "aclnn_addmv.h",
    Input("self", REALS | BOOL, ranks=range(2)),
    Input("mat", REALS | BOOL, promotes=False, ranks=[2]),
    Input("vec", REALS | BOOL, promotes=False, ranks=[1]),
    ScalarInput("alpha", REALS | BOOL),
    ScalarInput("beta", REALS | BOOL),
    Output("out", REALS | BOOL),
    MATH_TYPE,
    rules=[_plan_addmv, done_if_empty("self")],
    promotion=_addmv_promotion,
)
def addmv(
    self: Array,
    mat: Array,
    vec: Array,
    alpha: Any,
    beta: Any,
    mode: int,
    *,
    launch: Launch,
    product: Product,
    factor_dtype: DType,
) -> Any:
    """beta * self + alpha * (mat @ vec), for integers too."""
    if _is_zero(alpha) or not mat.size:
        return self * beta
    if factor_dtype in FLOATS:
        term = product(launch, mat, vec)
    else:
        term = convert(mat, compute_type(factor_dtype)) @ convert(vec, compute_type(factor_dtype))
    term = convert(term, self.dtype) * alpha
    if _is_zero(beta):
        launch.narrow("self", _NOWHERE)
        return term
    return term + self * beta
