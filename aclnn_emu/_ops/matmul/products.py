"""Plain matrix products."""

import math

from aclnn_emu._base import rules
from aclnn_emu._ops.cube import EXACT, MATH_TYPE
from aclnn_emu._ops.matmul.multiplication import Product, product_of, refuse_other_tiles
from aclnn_emu._ops.matmul.storage import FRACTAL_NZ, Storage, Weight, view_of
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Input,
    Launch,
    NothingToDo,
    Output,
    Shape,
    broadcast,
    invalid,
    op,
    refused,
    require_shape,
    same_dtype,
)

_MAX_RANK = 6
_GAPS = "tiled formats, other than FRACTAL_NZ for the right operand"


def product_shape(a: Arguments, left: str = "self", right: str = "mat2") -> Shape:
    first, second = a[left], view_of(a[right])
    both = f"{a.name_of(left)} is {first} and {a.name_of(right)} is {second}"
    if first.shape[-1] != second.shape[-2:][0]:
        raise invalid(f"{both}; the columns of the first must match the rows of the second")
    batch = broadcast(first.shape[:-2], second.shape[:-2])
    if batch is None:
        raise invalid(f"{both}, whose batch dimensions do not broadcast together")
    shape: Shape = batch + first.shape[-2:-1] + second.shape[1:][-1:]
    return shape


def _plan_product(a: Arguments) -> None:
    a.product = product_of(a, "self", "mat2")
    a.result_shape = product_shape(a)
    if a.self.rank == a.mat2.rank == 1:
        a.product = a.product._replace(cube=EXACT)  # a dot product does not use the cube unit


def _only_weight_is_tiled(a: Arguments) -> None:
    for name in ("self", "out"):
        if a[name].format == FRACTAL_NZ:
            raise invalid(f"{name} has format FRACTAL_NZ, which only mat2 may have")


def _readable_formats(a: Arguments) -> None:
    refuse_other_tiles(a, "self", "mat2", "out")


def _out_has_shape(a: Arguments) -> None:
    require_shape("out", a.out, a.result_shape)


def _out_has_size(a: Arguments) -> None:
    """Hardware reshapes the product to fit."""
    is_empty = not (a.self.size and a.mat2.size)
    if is_empty and not a.out.size:
        raise NothingToDo
    mismatch = f"out has shape {list(a.out.shape)}, but the product has {list(a.result_shape)}"
    if a.out.size != math.prod(a.result_shape) and not is_empty:
        raise refused(mismatch)
    if [n for n in a.out.shape if n != 1] != [n for n in a.result_shape if n != 1]:
        a.planning.warn(rules.OPERATOR_UNSPECIFIED, mismatch)


@op(
    "aclnnMatmul",
    "aclnn_matmul.h",
    Input("self", FLOATS, promotes=False, ranks=range(1, _MAX_RANK + 1)),
    Weight("mat2", FLOATS, ranks=range(1, _MAX_RANK + 1)),
    Output("out", FLOATS),
    MATH_TYPE,
    rules=[_plan_product, _only_weight_is_tiled, _out_has_size, _readable_formats],
    widens=False,
    gaps=_GAPS,
)
def matmul(self: Array, mat2: Array, mode: int, *, launch: Launch, product: Product) -> Array | int:
    """Matrix product with broadcast batches; cubeMathType rounds FLOAT inputs as hardware does."""
    return product(launch, self, mat2) if self.size and mat2.size else 0


matmul.variant(
    "aclnnMm",
    Input("self", FLOATS, promotes=False, ranks=[2]),
    Weight("mat2", FLOATS, ranks=[2]),
    header="aclnn_mm.h",
    rules=[_plan_product, _out_has_shape, _readable_formats],
    summary="Product of two matrices.",
)


def _batched_shapes(a: Arguments) -> None:
    mat2 = view_of(a.mat2)
    if isinstance(a.mat2, Storage) and 1 in mat2.shape[1:]:
        raise invalid(f"mat2 is {mat2}; in FRACTAL_NZ its matrices cannot have a size of 1")
    require_shape("out", a.out, (max(a.self.shape[0], mat2.shape[0]), *a.result_shape[1:]))
    if not a.self.shape[0]:
        raise NothingToDo


matmul.variant(
    "aclnnBatchMatMul",
    Input("self", FLOATS, promotes=False, ranks=[3]),
    Weight("mat2", FLOATS, ranks=[3]),
    header="aclnn_batch_matmul.h",
    rules=[_plan_product, _only_weight_is_tiled, _batched_shapes, _readable_formats],
    summary="Products of two batches of matrices; a batch of one is broadcast.",
)


def _matrix_and_vector(a: Arguments) -> None:
    same_dtype("mat2", "out", *["self"] * bool(a.self.size))(a)


matmul.variant(
    "aclnnMv",
    Input("self", FLOATS, promotes=False, ranks=[2]),
    Input("vec", FLOATS, promotes=False, ranks=[1], alias="mat2"),
    header="aclnn_mv.h",
    rules=[_matrix_and_vector, _plan_product, _out_has_shape, _readable_formats],
    summary="Product of a matrix and a vector.",
    gaps="tiled formats",
)
