"""Functions of two operands that involve a logarithm."""

import numpy as np

from aclnn_emu._base.products import BEFORE_950, FROM_910_TO_A3
from aclnn_emu._ops.binary.operands import (
    ORDERED,
    as_promoted,
    elementwise,
    on_950,
    one_plain_format,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import everywhere, rounds
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    INTEGERS,
    REALS,
    Arguments,
    Array,
    DType,
    Input,
    Layout,
    Output,
    broadcast,
    done_if_empty,
    dtype_from,
    int_to_float,
    plain_format,
    promote,
    refused,
    same_dtype,
)

for name, header, function, summary in (
    ("aclnnLogAddExp", "aclnn_logaddexp.h", np.logaddexp, "log(exp(self) + exp(other))."),
    ("aclnnLogAddExp2", "aclnn_logaddexp2.h", np.logaddexp2, "log2(2^self + 2^other)."),
):
    elementwise(
        name,
        header,
        Input("self", ORDERED),
        Input("other", ORDERED),
        result(FLOATS),
        rules=[on_950(one_plain_format("self", "other", "out"))],
        promotion=dtype_from("out"),
        summary=summary,
    )(function)


def _scaled_unless_zero(x: Array, y: Array, logarithm: Array) -> Array:
    return np.where((x == 0) & ~np.isnan(y), 0, x * logarithm)


@elementwise(
    "aclnnXLogYTensor",
    "aclnn_x_log_y_tensor.h",
    Input("self", FLOATS | INTEGERS | BOOL),
    Input("other", FLOATS | INTEGERS | BOOL),
    result(casts=False),
    rules=[rounds("self", "other")],
    promotion=int_to_float,
    products=BEFORE_950,
)
def xlogy(self: Array, other: Array, *, promoted: DType, out: Layout) -> Array:
    """self * log(other), or 0 where self is 0 and other is a number."""
    return as_promoted(_scaled_unless_zero(self, other, np.log(other)), promoted, out)


def _at_most_float(a: Arguments, tensor: DType, scalar: DType) -> DType:
    both = promote(tensor, scalar)
    return both if both in FLOATS else DType.FLOAT


xlogy.in_place()
xlogy_of_scalar = xlogy.variant(
    "aclnnXLogYScalarOther",
    scalar("other", REALS | BOOL),
    result(),
    header="aclnn_x_log_y_scalar_other.h",
    promotion=everywhere(_at_most_float),
    products=FROM_910_TO_A3,
    summary="aclnnXLogYTensor, for a scalar other.",
)
xlogy_of_scalar.in_place()
xlogy.variant(
    "aclnnXLogYScalarSelf",
    scalar("self", REALS | BOOL),
    result(),
    header="aclnn_x_log_y_scalar_self.h",
    promotion=everywhere(_at_most_float),
    summary="aclnnXLogYTensor, for a scalar self.",
)


def _result_fits(a: Arguments) -> None:
    """Only the kernel and the copy of its result look at the shapes."""
    shape = broadcast(a.self.shape, a.other.shape)
    if shape is None:
        raise refused(f"x is {a.self} and y is {a.other}, which do not broadcast together")
    if shape != a.out.shape and not a.self.size == a.other.size == a.out.size == 1:
        raise refused(f"z has shape {list(a.out.shape)}; it must be {list(shape)}")


@elementwise(
    "aclnnXlog1py",
    "aclnn_xlog1py.h",
    Input("x", FLOATS, alias="self"),
    Input("y", FLOATS, alias="other"),
    Output("z", FLOATS, alias="out", const=True),
    rules=[
        same_dtype("self", "other", "out"),
        plain_format("self", "other", "out"),
        done_if_empty("self", "other"),
        _result_fits,
    ],
    products="950",
)
def xlog1py(x: Array, y: Array) -> Array:
    """x * log(1 + y), or 0 where x is 0 and y is a number."""
    return _scaled_unless_zero(x, y, np.log1p(y))
