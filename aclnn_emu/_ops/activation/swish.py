"""x * sigmoid(beta * x) and its gradient, for a given beta or for the one that imitates GELU."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.declaring import ANY_REAL, activation
from aclnn_emu._ops.binary.promotions import FLOAT_EPSILON
from aclnn_emu._ops.kit import Array, Input, Output, op

_BETA = kit.ScalarInput("betaOptional", ANY_REAL, alias="beta", optional=True)
_AS_GELU = {"beta": 1.702}
_HAS_FAST_GELU = kit.only_on(kit.SINCE_A2)
_ONE_DTYPE = kit.same_dtype("gradOutput", "self", "gradInput")


@activation("aclnnSwish", kit.FLOATS, _BETA)
def swish(self: Array, beta: Array | None, chip: kit.Chip) -> Array:
    """self * sigmoid(beta * self)."""
    if beta is not None and abs(beta) <= FLOAT_EPSILON and chip.has_register_kernels:
        return np.asarray(self / 2)  # so infinities stay: swish_dag.h
    return curves.swish(self, 1 if beta is None else beta)


swish.variant(
    "aclnnFastGelu",
    header="aclnn_fast_gelu.h",
    fixed=_AS_GELU,
    checks=[_HAS_FAST_GELU, kit.same_dtype("self", "out"), kit.same_format("self", "out")],
    products=kit.SINCE_A2,
    summary="self * sigmoid(1.702 * self), which is near GELU.",
)


@op(
    "aclnnSwishBackward",
    "",
    Input("gradOutput", kit.FLOATS, shape="self"),
    Input("self", kit.FLOATS),
    _BETA,
    Output("gradInput", kit.FLOATS, shape="self"),
    checks=[_ONE_DTYPE],
    blockwise=True,
)
def swish_backward(gradOutput: Array, self: Array, beta: Array | None) -> Array:
    """The gradient of aclnnSwish."""
    return np.asarray(gradOutput * curves.swish_slope(self, 1 if beta is None else beta))


swish_backward.variant(
    "aclnnFastGeluBackward",
    header="aclnn_fast_gelu_backward.h",
    fixed=_AS_GELU,
    checks=[_HAS_FAST_GELU, _ONE_DTYPE, kit.same_format("self", "gradOutput", "gradInput")],
    products=kit.SINCE_A2,
    summary="The gradient of aclnnFastGelu.",
)
