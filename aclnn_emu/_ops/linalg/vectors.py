"""Inner, outer and cross products, and the trace."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.conditions import without_bf16_on_310b
from aclnn_emu._ops.unary.final_cast import ANY_NUMBER, has_final_cast

_DOTTED = kit.FLOATS | kit.dtypes("INT8 UINT8 INT32")
_OUTER = {"950": kit.NUMBERS, "*": kit.NUMBERS - {DType.BF16}}
_UPDATED = kit.REALS | kit.BOOL
_CROSSED = without_bf16_on_310b(kit.REALS | kit.COMPLEX)


@op(
    "aclnnDot",
    "aclnn_dot.h",
    Input("self", _DOTTED, ranks=[1]),
    Input("tensor", _DOTTED, shape="self"),
    Output("out", _DOTTED, ranks=[0]),
    checks=[kit.same_dtype("self", "tensor", "out")],
)
def dot(self: Array, tensor: Array) -> Any:
    """Inner product of two vectors."""
    return np.dot(self, tensor)


def _outer_can_be_copied(self: TensorInfo, out: TensorInfo, promoted: DType) -> None:
    if promoted in kit.FLOATS:  # these have a kernel of their own: ger.cpp
        kit.require_result_format(self, out)
    elif out.size and out.dtype in kit.CAST_ON_950:  # with this status: aclnn_ger.cpp
        message = f"out has dtype {out.dtype}, to which a card casts no {promoted}"
        raise kit.Failure(kit.Status.PARAM_NULLPTR, message)


@op(
    "aclnnGer",
    "aclnn_ger.h",
    Input("self", _OUTER, ranks=[1]),
    Input("vec2", _OUTER, ranks=[1]),
    Output(
        "out",
        ANY_NUMBER | kit.BOOL,
        casts=True,
        coded=True,
        shape=lambda self, vec2: self.shape + vec2.shape,
    ),
    checks=[_outer_can_be_copied, has_final_cast],
    products=kit.SINCE_910,
)
def outer(self: Array, vec2: Array, into: Array | None) -> Array:
    """Outer product of two vectors."""
    return np.outer(self, vec2, into)


def _check_factors(
    beta: kit.ScalarInfo | None, alpha: kit.ScalarInfo | None, promoted: DType
) -> None:
    for each in filter(None, (beta, alpha)):
        if each.dtype is DType.BOOL and promoted is not DType.BOOL:
            raise invalid(f"{each.name} is BOOL, but the tensors combine to {promoted}")
        if (
            each.dtype.category is kit.Category.FLOATING
            and promoted.category < kit.Category.FLOATING
        ):
            raise invalid(f"{each.name} is {each.dtype}, but no tensor is floating")


def _self_spreads_over_product(
    self: TensorInfo, vec1: TensorInfo, vec2: TensorInfo, out: TensorInfo
) -> None:
    shape = vec1.shape + vec2.shape
    if kit.broadcast(self.shape, shape) != shape:
        raise invalid(f"{self.name} is {self}, which does not broadcast to {list(shape)}")
    if self is out:  # even if there is no work: aclnn_addr.cpp
        kit.require_shape(self, shape)


def _as_held(factor: Any, promoted: DType, *trivial: int) -> Any:
    """aclnn_addr.cpp looks for a trivial factor in FLOAT, and makes any other a tensor."""
    if factor is None:
        return None
    if promoted is DType.DOUBLE and (narrow := np.float32(factor)) in trivial:
        return narrow
    return kit.rounded(factor, promoted)


@op(
    "aclnnAddr",
    "aclnn_addr.h",
    Input("self", _UPDATED),
    Input("vec1", _UPDATED, ranks=[1]),
    Input("vec2", _UPDATED, ranks=[1]),
    kit.ScalarInput("betaOptional", _UPDATED, alias="beta", optional=True),
    kit.ScalarInput("alphaOptional", _UPDATED, alias="alpha", optional=True),
    Output("out", _UPDATED, shape=lambda vec1, vec2: vec1.shape + vec2.shape),
    checks=[_check_factors, _self_spreads_over_product, kit.done_if_empty("vec1", "vec2")],
    products=kit.SINCE_910,
    may_alias=True,
    masks="self",
)
def addr(
    self: Array,
    vec1: Array,
    vec2: Array,
    beta: Array | None,
    alpha: Array | None,
    out: TensorInfo,
    promoted: DType,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Any:
    """beta * self + alpha * outer(vec1, vec2). With beta zero, self is ignored, NaN included."""
    # Only the 950's tiling looks for a zero after the rounding.
    reads_self = beta is None or (np.float32(beta) != 0 and not chip.has_register_kernels)
    alpha, beta = _as_held(alpha, promoted, 1), _as_held(beta, promoted, 0, 1)
    result = np.outer(vec1 if alpha is None else alpha * vec1, vec2)
    if reads_self or beta:
        result = result + (self if beta is None else beta * self)
    else:
        # It may well be uninitialised: self is not read, and the twin's selfRef is only written.
        launch.unused("self")
        whole = np.zeros(1, np.int64)
        launch.narrow("selfRef", whole, out.shape, out.byte_strides, itemsize=out.dtype.itemsize)
    return kit.as_promoted(result, promoted, out)


addr.in_place()


def _find_components(self: TensorInfo, dim: int, out: TensorInfo, chip: kit.Chip) -> int:
    """dim counts the dimensions of self, which broadcasting aligns at the right."""
    axis, vectors = dim - self.rank, self if chip.has_register_kernels else out
    if vectors.shape[axis] != 3:
        raise invalid(f"{vectors.name} is {vectors}; the dimension that dim names must have size 3")
    return axis


def _other_suits_kernel(
    self: TensorInfo, other: TensorInfo, axis: int, chip: kit.Chip, planning: kit.Planning
) -> None:
    """The 950 leaves the broadcast to its kernels: cross_tiling.cpp and cross_aicpu.cpp."""
    if not chip.has_register_kernels:
        return
    if self.dtype in kit.FLOATS and (other.rank != self.rank or other.shape[axis] != 3):
        raise kit.refused(f"other is {other}; the 950 requires the rank of self, and 3 along dim")
    if other.rank > self.rank:
        message = f"other is {other}; the 950 takes dim for its axis {axis + self.rank}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnLinalgCross",
    "aclnn_linalg_cross.h",
    Input("self", _CROSSED, ranks=range(1, 9)),
    Input("other", _CROSSED),
    kit.Axis("dim"),
    Output("out", _CROSSED),
    checks=[
        kit.same_dtype("self", "other", "out"),
        lambda self, other, out: kit.require_shape(out, kit.broadcast_shape(self, other)),
        kit.done_if_empty("out"),
        kit.provide("axis", _find_components),
        _other_suits_kernel,
    ],
    products=kit.EVERY_PRODUCT,
)
def cross(self: Array, other: Array, axis: int) -> Array:
    """Cross product of the 3-vectors along one axis."""
    left, right = np.broadcast_arrays(self, other)
    return np.cross(left, right, axis=axis)


def _integers_as_int64(combined: DType) -> DType:
    return DType.INT64 if combined.category < kit.Category.FLOATING else combined


def _out_has_result_dtype(self: TensorInfo, out: TensorInfo, promoted: DType) -> None:
    if out.dtype is not promoted:
        raise invalid(f"out has dtype {out.dtype}; for {self.dtype} it must be {promoted}")


@op(
    "aclnnTrace",
    "aclnn_trace.h",
    Input("self", kit.NUMBERS, ranks=[2]),
    Output("out", kit.ALL_FLOATS | kit.COMPLEX | {DType.INT64}, ranks=[0]),
    checks=[_out_has_result_dtype],
    promotion=_integers_as_int64,
)
def trace(self: Array) -> Any:
    """Sum of the diagonal."""
    return np.trace(self)
