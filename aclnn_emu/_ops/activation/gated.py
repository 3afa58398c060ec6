"""Gated units: one half of a tensor, through an activation, times the other half."""

import numpy as np

from aclnn_emu._base.products import SINCE_A2_AND_310P
from aclnn_emu._nn.blocks import blocks, destination, widened
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    FLOATS,
    Arguments,
    Array,
    Axis,
    Bool,
    Input,
    Output,
    Shape,
    Value,
    assign,
    invalid,
    op,
    same_dtype,
)

_RANKS = range(1, 9)


def _halved(a: Arguments) -> Shape:
    shape = a.self.shape
    if shape[a.dim] % 2:
        raise invalid(f"{a.name_of('self')} is {a.self}; its dimension {a.dim} must be even")
    return (*shape[: a.dim], shape[a.dim] // 2, *shape[a.dim + 1 :])


def _halves(x: Array, axis: int) -> tuple[Array, Array]:
    before, middle = (slice(None),) * axis, x.shape[axis] // 2
    return x[*before, :middle], x[*before, middle:]


@op(
    "aclnnSwiGlu",
    "aclnn_swi_glu.h",
    Input("x", FLOATS, ranks=_RANKS, alias="self"),
    Axis("dim"),
    Output("out", FLOATS, shape=_halved, const=True),
    rules=[same_dtype("self", "out")],
    products=SINCE_A2_AND_310P,
    widens=False,
)
def swi_glu(x: Array, dim: int, *, into: Array | None = None) -> Array:
    """SiLU of the first half, times the second."""
    gate, value = _halves(x, dim)
    out = destination(into, gate)
    for index, result in blocks(out):
        curves.silu_into(widened(gate[index]), result)
        result *= widened(value[index])
    return out


def _one_dtype_unless_empty(a: Arguments) -> None:
    if a.self.size:
        same_dtype("self", "out", "outGelu")(a)


@op(
    "aclnnGeGluV3",
    "aclnn_geglu.h",
    Input("self", FLOATS, ranks=_RANKS),
    Axis("dim"),
    Value("approximate", choices=(0, 1)),
    Bool("activateLeft"),
    Output("out", FLOATS, shape=_halved),
    Output("outGelu", FLOATS, shape=_halved),
    rules=[_one_dtype_unless_empty],
    products=SINCE_A2_AND_310P,
    widens=False,
)
def ge_glu(
    self: Array, dim: int, approximate: int, activate_left: bool, *, into: Array | None = None
) -> tuple[Array, Array]:
    """GELU of one half, times the other; and that GELU alone."""
    gate, value = _halves(self, dim)[:: 1 if activate_left else -1]
    gelu_into = curves.tanh_gelu_into if approximate else curves.exact_gelu_into
    out, activated = destination(into, gate), destination(None, gate)
    for index, result in blocks(out):
        gelu_into(widened(gate[index]), result)
        assign(activated[index], result)
        result *= widened(value[index])
    return out, activated


@op(
    "aclnnGlu",
    "aclnn_glu.h",
    Input("self", ALL_FLOATS, ranks=_RANKS),
    Axis("dim"),
    Output("out", ALL_FLOATS, shape=_halved, casts=True, const=True),
)
def glu(self: Array, dim: int, *, into: Array | None = None) -> Array:
    """The first half, times the sigmoid of the second."""
    value, gate = _halves(self, dim)
    return np.multiply(value, curves.sigmoid(gate), out=into)


@op(
    "aclnnGluBackward",
    "aclnn_glu_backward.h",
    Input("gradOut", ALL_FLOATS, shape=_halved),
    Input("self", ALL_FLOATS, ranks=_RANKS),
    Axis("dim"),
    Output("out", ALL_FLOATS, shape="self", const=True),
    rules=[same_dtype("self", "gradOut", "out")],
)
def glu_backward(grad: Array, self: Array, dim: int) -> Array:
    """The gradient of aclnnGlu."""
    value, gate = _halves(self, dim)
    of_value = grad * curves.sigmoid(gate)
    return np.concatenate([of_value, of_value * value * curves.sigmoid(-gate)], dim)
