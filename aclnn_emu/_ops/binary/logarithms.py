"""Functions of two operands that involve a logarithm."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    ONE_PLAIN_FORMAT,
    ORDERED,
    binary,
    elementwise,
    on_950,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    everywhere,
    rounds,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo

for name, header, function, summary in (
    ("aclnnLogAddExp", "aclnn_logaddexp.h", np.logaddexp, "log(exp(self) + exp(other))."),
    ("aclnnLogAddExp2", "aclnn_logaddexp2.h", np.logaddexp2, "log2(2^self + 2^other)."),
):
    binary(
        name,
        header,
        ORDERED,
        result(kit.FLOATS),
        checks=[on_950(ONE_PLAIN_FORMAT)],
        promotion=kit.dtype_from("out"),
        summary=summary,
    )(function)


def _scaled_unless_zero(x: Array, y: Array, logarithm: Array) -> Array:
    return np.where((x == 0) & ~np.isnan(y), 0, x * logarithm)


@binary(
    "aclnnXLogYTensor",
    "aclnn_x_log_y_tensor.h",
    kit.FLOATS | kit.INTEGERS | kit.BOOL,
    result(casts=False),
    checks=[rounds("self"), rounds("other"), kit.require_cast_kernel],
    promotion=kit.int_to_float,
    products=kit.BEFORE_950,
)
def xlogy(self: Array, other: Array, promoted: DType, out: TensorInfo) -> Array:
    """self * log(other), or 0 where self is 0 and other is a number."""
    return kit.as_promoted(_scaled_unless_zero(self, other, np.log(other)), promoted, out)


def _at_most_float(tensor: DType, scalar: DType) -> DType:
    both = kit.promote(tensor, scalar)
    return both if both in kit.FLOATS else DType.FLOAT


xlogy.in_place()
xlogy_of_scalar = xlogy.variant(
    "aclnnXLogYScalarOther",
    scalar("other", kit.REALS | kit.BOOL),
    result(),
    header="aclnn_x_log_y_scalar_other.h",
    promotion=everywhere(_at_most_float),
    products=kit.FROM_910_TO_A3,
    summary="aclnnXLogYTensor, for a scalar other.",
)
xlogy_of_scalar.in_place()
xlogy.variant(
    "aclnnXLogYScalarSelf",
    scalar("self", kit.REALS | kit.BOOL),
    result(),
    header="aclnn_x_log_y_scalar_self.h",
    promotion=everywhere(_at_most_float),
    summary="aclnnXLogYTensor, for a scalar self.",
)


def _result_fits(self: TensorInfo, other: TensorInfo, out: TensorInfo) -> None:
    """Only the kernel and the copy of its result look at the shapes."""
    shape = kit.broadcast(self.shape, other.shape)
    if shape is None:
        raise kit.refused(f"x is {self} and y is {other}, which do not broadcast together")
    if shape != out.shape and not self.size == other.size == out.size == 1:
        raise kit.refused(f"z has shape {list(out.shape)}; it must be {list(shape)}")


@elementwise(
    "aclnnXlog1py",
    "aclnn_xlog1py.h",
    Input("x", kit.FLOATS, alias="self"),
    Input("y", kit.FLOATS, alias="other"),
    Output("z", kit.FLOATS, alias="out", const=True),
    checks=[
        kit.same_dtype("self", "other", "out"),
        kit.plain_format("self", "other", "out"),
        kit.done_if_empty("self", "other"),
        _result_fits,
        kit.has_kernel("950"),
    ],
    products="950",
)
def xlog1py(x: Array, y: Array, /) -> Array:
    """x * log(1 + y), or 0 where x is 0 and y is a number."""
    return _scaled_unless_zero(x, y, np.log(1 + y))  # so a tiny y is lost: xlog1py_kernel.h
