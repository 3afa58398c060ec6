"""Elementwise arithmetic on two tensors."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._base.dtypes import Category, DType, dtypes
from aclnn_emu._nn.conversion import compute_type, load, numpy_type, scalar_as, store
from aclnn_emu._nn.descriptors import ScalarValue
from aclnn_emu._nn.launch import Array, Launch
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Planning, operator
from aclnn_emu._nn.parameters import Input, Output, ScalarInput, invalid
from aclnn_emu._nn.promotion import broadcast, can_cast, promote, require_cast, require_shape

_OLDER = dtypes("FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL COMPLEX64 COMPLEX128")
NUMBERS = {"*": _OLDER | {DType.BF16}, "310P": _OLDER, "310B": _OLDER, "910": _OLDER}


class _Binary(NamedTuple):
    left: DType
    right: DType
    promoted: DType
    out: DType
    is_direct: bool  # every operand is already in the type to compute in
    alpha: Array | None = None  # None stands for 1

    def apply(self, function: np.ufunc, left: Array, right: Array, out: Array) -> None:
        if not self.is_direct:
            left = load(left, self.left, self.promoted)
            right = load(right, self.right, self.promoted)
        if self.alpha is not None:
            right = right * self.alpha
        if self.is_direct:
            function(left, right, out)
        else:
            store(function(left, right), self.promoted, out, self.out)


def _check_binary(self: Layout, other: Layout, out: Layout) -> _Binary | None:
    shape = broadcast(self.shape, other.shape)
    if shape is None:
        raise invalid(f"self is {self} and other is {other}, which do not broadcast together")
    require_shape("out", out, shape)
    promoted = promote(self.dtype, other.dtype)
    numpy_type(out.dtype)  # refuses now what the body could not store
    is_direct = self.dtype is other.dtype is out.dtype and compute_type(promoted) == out.numpy_dtype
    return _Binary(self.dtype, other.dtype, promoted, out.dtype, is_direct) if out.size else None


def _check_add(
    planning: Planning, self: Layout, other: Layout, alpha: ScalarValue, out: Layout
) -> _Binary | None:
    promoted = promote(self.dtype, other.dtype)
    if not (can_cast(alpha.dtype, promoted) or alpha.dtype.category is Category.INTEGER):
        raise invalid(
            f"alpha has dtype {alpha.dtype}, which cannot be cast to the sum's {promoted}"
        )
    require_cast(promoted, "out", out.dtype)
    plan = _check_binary(self, other, out)
    factor = scalar_as(alpha, compute_type(promoted))
    return plan._replace(alpha=factor) if plan and factor != 1 else plan


@operator(
    "aclnnAdd",
    "aclnn_add.h",
    Input("self", NUMBERS),
    Input("other", NUMBERS),
    ScalarInput("alpha"),
    Output("out"),
    check=_check_add,
    products="910 A2 A3 950",
    elementwise=True,
)
def add(launch: Launch, self: Array, other: Array, alpha: ScalarValue, out: Array) -> None:
    """self + alpha * other."""
    launch.plan.apply(np.add, self, other, out)


def _check_mul(planning: Planning, self: Layout, other: Layout, out: Layout) -> _Binary | None:
    if planning.family != "950":
        require_cast(promote(self.dtype, other.dtype), "out", out.dtype)
    return _check_binary(self, other, out)


@operator(
    "aclnnMul",
    "aclnn_mul.h",
    Input("self", NUMBERS),
    Input("other", NUMBERS),
    Output("out", NUMBERS),
    check=_check_mul,
    products="310P 910 A2 A3 950",
    elementwise=True,
)
def mul(launch: Launch, self: Array, other: Array, out: Array) -> None:
    """self * other."""
    launch.plan.apply(np.multiply, self, other, out)
