"""Gated units: one half of a tensor, through an activation, times the other half."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op

_RANKS = range(1, 9)


def halved(self: TensorInfo, dim: int) -> Shape:
    shape = self.shape
    if shape[dim] % 2:
        raise invalid(f"{self.name} is {self}; its dimension {dim} must be even")
    return (*shape[:dim], shape[dim] // 2, *shape[dim + 1 :])


def halves(x: Array, axis: int = -1, interleaved: bool = False) -> tuple[Array, Array]:
    """Views of the front and the back along an axis, or of its even and odd places."""
    before, middle = (slice(None),) * (axis % x.ndim), x.shape[axis] // 2
    if interleaved:
        return x[*before, ::2], x[*before, 1::2]
    return x[*before, :middle], x[*before, middle:]


@op(
    "aclnnSwiGlu",
    "aclnn_swi_glu.h",
    Input("x", kit.FLOATS, ranks=_RANKS, alias="self"),
    kit.Axis("dim"),
    Output("out", kit.FLOATS, shape=halved, const=True),
    checks=[kit.same_dtype("self", "out")],
    products=kit.SINCE_A2_AND_310P,
    widens=False,
)
def swi_glu(self: Array, dim: int, into: Array | None) -> Array:
    """SiLU of the first half, times the second."""
    gate, value = halves(self, dim)
    out = kit.destination(into, gate)
    for index, result in kit.blocks(out):
        curves.silu_into(kit.widened(gate[index]), result)
        result *= kit.widened(value[index])
    return out


def _one_dtype_unless_empty(self: TensorInfo, out: TensorInfo, outGelu: TensorInfo) -> None:
    if self.size:
        kit.require_same_dtype(self, out, outGelu)


@op(
    "aclnnGeGluV3",
    "aclnn_geglu.h",
    Input("self", kit.FLOATS, ranks=_RANKS),
    kit.Axis("dim"),
    kit.Value("approximate", choices=(0, 1)),
    kit.Bool("activateLeft"),
    Output("out", kit.FLOATS, shape=halved),
    Output("outGelu", kit.FLOATS, shape=halved),
    checks=[_one_dtype_unless_empty],
    products=kit.SINCE_A2_AND_310P,
    widens=False,
)
def ge_glu(
    self: Array, dim: int, approximate: int, activateLeft: bool, into: Array | None
) -> tuple[Array, Array]:
    """GELU of one half, times the other; and that GELU alone."""
    gate, value = halves(self, dim)[:: 1 if activateLeft else -1]
    gelu_into = curves.tanh_gelu_into if approximate else curves.exact_gelu_into
    out, activated = kit.destination(into, gate), kit.destination(None, gate)
    for index, result in kit.blocks(out):
        gelu_into(kit.widened(gate[index]), result)
        kit.assign(activated[index], result)
        result *= kit.widened(value[index])
    return out, activated


@op(
    "aclnnGlu",
    "aclnn_glu.h",
    Input("self", kit.ALL_FLOATS, ranks=_RANKS),
    kit.Axis("dim"),
    Output("out", kit.ALL_FLOATS, shape=halved, casts=True, const=True),
)
def glu(self: Array, dim: int, into: Array | None) -> Array:
    """The first half, times the sigmoid of the second."""
    value, gate = halves(self, dim)
    return np.multiply(value, curves.sigmoid(gate), out=into)


@op(
    "aclnnGluBackward",
    "aclnn_glu_backward.h",
    Input("gradOut", kit.ALL_FLOATS, shape=halved),
    Input("self", kit.ALL_FLOATS, ranks=_RANKS),
    kit.Axis("dim"),
    Output("out", kit.ALL_FLOATS, shape="self", const=True),
    checks=[kit.same_dtype("self", "gradOut", "out")],
)
def glu_backward(gradOut: Array, self: Array, dim: int) -> Array:
    """The gradient of aclnnGlu."""
    value, gate = halves(self, dim)
    of_value = gradOut * curves.sigmoid(gate)
    return np.concatenate([of_value, of_value * value * curves.sigmoid(-gate)], dim)
