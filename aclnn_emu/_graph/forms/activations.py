"""Activations and their gradients."""

from typing import Any

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import unsupported
from aclnn_emu._graph.forms.chains import affine, filled_like, rounding_once
from aclnn_emu._graph.lowering import Lowering, broadcast_shape
from aclnn_emu._graph.signatures import direct, form
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.layout import Shape

for _name in ("Relu", "Sigmoid", "Gelu", "Selu", "Mish", "LogSigmoid"):
    direct(_name, "x >y", _name)
direct("Relu6", "x >y", "Clamp", 0, 6)
direct("Elu", "x >y alpha=1.0 scale=1.0 input_scale=1.0", "Elu")
direct("GeluV2", "x >y approximate='none'(none|tanh)", "GeluV2")
direct("CeluV2", "x >y alpha=1.0", "Celu")
direct("LeakyRelu", "x >y negative_slope=0.0", "LeakyRelu")
direct("Softplus", "x >y", "Softplus", 1.0, 20.0)
direct("SoftplusV2", "x >y beta=1.0 threshold=20.0", "Softplus")
direct("HardShrink", "input_x >output_y lambd=0.5", "Hardshrink")
direct("SoftShrink", "input_x >output_y lambd=0.5", "Softshrink")
direct("ReluGrad", "gradients features >backprops", "ThresholdBackward", 0)
direct("ThresholdGradV2D", "gradients features >backprops threshold:Float", "ThresholdBackward")
direct("LeakyReluGrad", "gradients features >backprops negative_slope=0.0", "LeakyReluBackward", 0)
direct("SeluGrad", "gradients outputs >y", "SeluBackward")
direct("SiluGrad", "dy x >dx", "SiluBackward")
direct(
    "SoftplusV2Grad",
    "input_gradients input_features >output_backprops beta=1.0 threshold=20.0",
    "SoftplusBackward",
)


def _celu(g: Lowering, x: Value, height: float, width: float, slope: float) -> Any:
    below = g.Muls(g.Expm1(g.Divs(x, width)), height)
    return g.SWhere(g.GeScalar(x, 0, dtype=DType.BOOL), g.Muls(x, slope), below)


def _threshold(g: Lowering, x: Value, threshold: Value, value: Value | None) -> Any:
    return g.Threshold(x, threshold, 0 if value is None else value, shape=x.shape, dtype=x.dtype)


def _one_axis(axes: Shape) -> int:
    if len(axes) != 1:
        raise unsupported(f"a softmax over the axes {list(axes)}; it takes one")
    return axes[0]


def _softmax(g: Lowering, x: Value, axes: Shape, half_to_float: bool) -> Any:
    return g.Softmax(g.cast(x, DType.FLOAT) if half_to_float else x, _one_axis(axes))


def _magnitude_plus_one(g: Lowering, x: Value) -> Any:
    return g.Adds(g.Abs(x), 1, 1)


def _conjugated_unless(conjugates: bool, y: Value) -> Value:
    """The aclnn gradients always conjugate, so doing it first undoes that."""
    return y if conjugates else Value(np.array(y.array.conj()), y.dtype)


def _relu6_gradient(g: Lowering, dy: Value, x: Value) -> Any:
    """Unlike aclnnHardtanhBackward, it gives 0 where x is NaN."""
    inside = g.LogicalAnd(g.GtScalar(x, 0, dtype=DType.BOOL), g.LtScalar(x, 6, dtype=DType.BOOL))
    return g.SWhere(inside, dy, filled_like(g, dy, 0))


def _softplus_gradient(g: Lowering, *tensors: Value) -> Any:
    shape = broadcast_shape(tensors)
    full = [x if x.shape == shape else g.Expand(x, shape, shape=shape) for x in tensors]
    return g.SoftplusBackward(*full, 1.0, 20.0)


form("Relu6Grad", "gradients features >backprops", "HardtanhBackward", _relu6_gradient)
form("SoftplusGrad", "gradients features >backprops", "SoftplusBackward", _softplus_gradient)
form("ThresholdV2", "x threshold value? >y", "Threshold", _threshold)
form("SoftmaxV2", "x >y axes=[-1] half_to_float=False", "Softmax", _softmax)

_REARRANGED = (
    ("PRelu", "x weight >y", "Prelu", lambda g, x, weight: g.Prelu(x, weight, shape=x.shape)),
    (
        "LogSoftmaxV2",
        "logits >logsoftmax axes=[-1]",
        "LogSoftmax",
        lambda g, x, axes: g.LogSoftmax(x, _one_axis(axes)),
    ),
    (
        "SoftmaxGrad",
        "softmax grad_softmax >grad_x axes=[-1]",
        "SoftmaxBackward",
        lambda g, y, dy, axes: g.SoftmaxBackward(dy, y, _one_axis(axes)),
    ),
    (
        "LogSoftmaxGrad",
        "grad x >y axis=[-1]",
        "LogSoftmaxBackward",
        lambda g, dy, y, axes: g.LogSoftmaxBackward(dy, y, _one_axis(axes)),
    ),
    (
        "SigmoidGrad",
        "y dy >z complex_conj=False",
        "SigmoidBackward",
        lambda g, y, dy, conjugates: g.SigmoidBackward(dy, _conjugated_unless(conjugates, y)),
    ),
    (
        "TanhGrad",
        "y dy >z complex_conj=False",
        "TanhBackward",
        lambda g, y, dy, conjugates: g.TanhBackward(dy, _conjugated_unless(conjugates, y)),
    ),
    (
        "EluGrad",
        "grads activations >y",
        "EluBackward",
        lambda g, dy, y: g.EluBackward(dy, 1.0, 1.0, 1.0, True, y),
    ),
    ("GeluGrad", "dy x y >z", "GeluBackward", lambda g, dy, x, _: g.GeluBackward(dy, x)),
    (
        "MishGrad",
        "grad x tanhx? >x_grad",
        "MishBackward",
        lambda g, dy, x, _: g.MishBackward(dy, x),
    ),
    (
        "HardtanhGrad",
        "result grad >y min_val=-1.0 max_val=1.0",
        "HardtanhBackward",
        lambda g, x, dy, low, high: g.HardtanhBackward(dy, x, low, high),
    ),
    (
        "Threshold",
        "x >y threshold=0.0",
        "",
        lambda g, x, threshold: g.cast(g.GtScalar(x, threshold, dtype=DType.BOOL), x.dtype),
    ),
)
_CHAINED = (
    ("Celu", "x >y alpha1=1.0 alpha2=1.0 alpha3=1.0", "Celu", _celu),
    ("Relu6D", "x >y scale=1.0", "", lambda g, x, scale: g.Clamp(x, 0.0, 6 * scale)),
    ("Swish", "x >y scale=1.0", "Silu", lambda g, x, by: g.Mul(x, g.Sigmoid(affine(g, x, by, 0)))),
    ("Softsign", "x >y", "", lambda g, x: g.Div(x, _magnitude_plus_one(g, x))),
    (
        "SoftsignGrad",
        "gradients features >output",
        "",
        lambda g, dy, x: g.Div(dy, g.PowTensorScalar(_magnitude_plus_one(g, x), 2)),
    ),
    (
        "HardSigmoid",
        "input_x >output_y alpha=0.16666666 beta=0.5",
        "Hardsigmoid",
        lambda g, x, alpha, beta: g.Clamp(affine(g, x, alpha, beta), 0, 1),
    ),
)
for _row in _REARRANGED:
    form(*_row)
for _type, _signature, _operator, _lower in _CHAINED:
    form(_type, _signature, _operator, rounding_once(_lower, integers_too=True))
