"""Inner, outer and cross products, and the trace."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import EVERY_PRODUCT, SINCE_910
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    COMPLEX,
    FLOATS,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    Category,
    DType,
    Input,
    Launch,
    Layout,
    Output,
    ScalarInput,
    broadcast,
    broadcast_of,
    done_if_empty,
    dtypes,
    invalid,
    op,
    require_shape,
    same_dtype,
)
from aclnn_emu._ops.reduction.conditions import without_bf16_on_310b

_DOTTED = FLOATS | dtypes("INT8 UINT8 INT32")
_OUTER = {"950": NUMBERS, "*": NUMBERS - {DType.BF16}}
_UPDATED = REALS | BOOL
_CROSSED = without_bf16_on_310b(REALS | COMPLEX)


@op(
    "aclnnDot",
    "aclnn_dot.h",
    Input("self", _DOTTED, ranks=[1]),
    Input("tensor", _DOTTED, shape="self"),
    Output("out", _DOTTED, ranks=[0]),
    rules=[same_dtype("self", "tensor", "out")],
)
def dot(self: Array, tensor: Array) -> Any:
    """Inner product of two vectors."""
    return np.dot(self, tensor)


@op(
    "aclnnGer",
    "aclnn_ger.h",
    Input("self", _OUTER, ranks=[1]),
    Input("vec2", _OUTER, ranks=[1]),
    Output("out", NUMBERS | WIDE_UNSIGNED, casts=True, shape=lambda a: a.self.shape + a.vec2.shape),
    products=SINCE_910,
)
def outer(self: Array, vec2: Array, *, into: Array | None = None) -> Array:
    """Outer product of two vectors."""
    return np.outer(self, vec2, into)


def _check_factors(a: Arguments) -> None:
    for name in ("betaOptional", "alphaOptional"):
        dtype = a[name].dtype if a[name] is not None else a.promoted
        if dtype is DType.BOOL and a.promoted is not DType.BOOL:
            raise invalid(f"{name} is BOOL, but the tensors combine to {a.promoted}")
        if dtype.category is Category.FLOATING and a.promoted.category < Category.FLOATING:
            raise invalid(f"{name} is {dtype}, but no tensor is floating")


def _self_spreads_over_product(a: Arguments) -> None:
    shape = a.vec1.shape + a.vec2.shape
    if broadcast(a.self.shape, shape) != shape:
        raise invalid(f"{a.name_of('self')} is {a.self}, which does not broadcast to {list(shape)}")


@op(
    "aclnnAddr",
    "aclnn_addr.h",
    Input("self", _UPDATED),
    Input("vec1", _UPDATED, ranks=[1]),
    Input("vec2", _UPDATED, ranks=[1]),
    ScalarInput("betaOptional", _UPDATED, optional=True),
    ScalarInput("alphaOptional", _UPDATED, optional=True),
    Output("out", _UPDATED, shape=lambda a: a.vec1.shape + a.vec2.shape),
    rules=[_check_factors, _self_spreads_over_product, done_if_empty("vec1", "vec2")],
    products=SINCE_910,
    elementwise=True,
)
def addr(
    self: Array, vec1: Array, vec2: Array, beta: Any, alpha: Any, *, out: Layout, launch: Launch
) -> Any:
    """beta * self + alpha * outer(vec1, vec2). With beta zero, self is ignored, NaN included."""
    product = np.outer(vec1 if alpha is None else alpha * vec1, vec2)
    if beta is None:
        return self + product
    if beta:
        return beta * self + product
    # It may well be uninitialised: self is not read, and the twin's selfRef is only written.
    launch.narrow("self", np.empty(0, np.int64))
    whole = np.zeros(1, np.int64)
    launch.narrow("selfRef", whole, out.shape, out.byte_strides, itemsize=out.dtype.itemsize)
    return product


addr.in_place()


def _find_components(a: Arguments) -> None:
    """dim counts the dimensions of self, which broadcasting aligns at the right."""
    a.axis = a.dim - a.self.rank
    name = "self" if a.chip.has_register_kernels else "out"
    if a.out.size and a[name].shape[a.axis] != 3:
        raise invalid(f"{name} is {a[name]}; the dimension that dim names must have size 3")


@op(
    "aclnnLinalgCross",
    "aclnn_linalg_cross.h",
    Input("self", _CROSSED, ranks=range(1, 9)),
    Input("other", _CROSSED),
    Axis("dim"),
    Output("out", _CROSSED),
    rules=[
        same_dtype("self", "other", "out"),
        lambda a: require_shape("out", a.out, broadcast_of("self", "other")(a)),
        _find_components,
    ],
    products=EVERY_PRODUCT,
)
def cross(self: Array, other: Array, dim: int, *, axis: int) -> Array:
    """Cross product of the 3-vectors along one axis."""
    left, right = np.broadcast_arrays(self, other)
    return np.cross(left, right, axis=axis)


def _integers_as_int64(a: Arguments, dtype: DType) -> DType:
    return DType.INT64 if dtype.category < Category.FLOATING else dtype


def _out_has_result_dtype(a: Arguments) -> None:
    if a.out.dtype is not a.promoted:
        raise invalid(f"out has dtype {a.out.dtype}; for {a.self.dtype} it must be {a.promoted}")


@op(
    "aclnnTrace",
    "aclnn_trace.h",
    Input("self", NUMBERS, ranks=[2]),
    Output("out", ALL_FLOATS | COMPLEX | {DType.INT64}, ranks=[0]),
    rules=[_out_has_result_dtype],
    promotion=_integers_as_int64,
)
def trace(self: Array) -> Any:
    """Sum of the diagonal."""
    return np.trace(self)
