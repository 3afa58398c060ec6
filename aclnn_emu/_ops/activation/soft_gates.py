"""SiTU: a gated unit whose halves are bounded by tanh."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.curves import sigmoid
from aclnn_emu._ops.activation.gated import halves, require_half, tiled_gate
from aclnn_emu._ops.kit import Array, Input, Output, op

_OPERANDS = (
    Input("x", kit.FLOATS, alias="self"),
    kit.Value("dim"),
    kit.Real("beta"),
    kit.Real("linearBeta"),
    kit.Bool("activateLeft"),
)


def _bounded(x: Array, bound: float) -> Array:
    return np.asarray(bound * np.tanh(x / bound))


def _bounded_slope(x: Array, bound: float) -> Array:
    return np.asarray(np.cosh(x / bound) ** -2)


@op(
    "aclnnSituGlu",
    "",
    *_OPERANDS,
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[kit.same_dtype("self", "out"), *tiled_gate("out", kit.given(require_half, "out"))],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def situ_glu(self: Array, dim: int, beta: float, linearBeta: float, activateLeft: bool) -> Array:
    """beta * tanh(gate / beta) * sigmoid(gate) * value; a positive linearBeta bounds the value."""
    gate, value = halves(self, dim)[:: 1 if activateLeft else -1]
    if linearBeta > 0:
        value = _bounded(value, linearBeta)
    return np.asarray(_bounded(gate, beta) * sigmoid(gate) * value)


@op(
    "aclnnSituGluGrad",
    "",
    Input("gradY", kit.FLOATS),
    *_OPERANDS,
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("self", "gradY", "out"),
        *tiled_gate(
            "out",
            kit.given(require_half, "gradY"),
            lambda self, out: kit.require_room(out, self.shape),
        ),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def situ_glu_grad(
    gradY: Array, self: Array, dim: int, beta: float, linearBeta: float, activateLeft: bool
) -> Array:
    """The gradient of aclnnSituGlu."""
    order = 1 if activateLeft else -1
    gate, value = halves(self, dim)[::order]
    grad = gradY.ravel()[: gate.size].reshape(gate.shape) * sigmoid(gate)
    bounded = _bounded(gate, beta)
    of_value = grad * bounded
    if linearBeta > 0:
        of_value *= _bounded_slope(value, linearBeta)
        value = _bounded(value, linearBeta)
    of_gate = grad * value * (_bounded_slope(gate, beta) + bounded * sigmoid(-gate))
    return np.concatenate([of_gate, of_value][::order], dim)
