"""Gradients of the activations that act on each element alone."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from aclnn_emu._base.products import EVERY_PRODUCT, SINCE_910, SINCE_A2
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.checks import (
    ANY_RANK,
    FRACTIONAL,
    not_negative,
    out_is_not_cast,
    promotes_to,
    real_scalar,
    require_result_shape,
    unread,
)
from aclnn_emu._ops.activation.piecewise import along_channels, one_weight_a_channel
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    FLOATS,
    REALS,
    Arguments,
    Array,
    Bool,
    Constraint,
    Declaration,
    DType,
    DTypes,
    Input,
    Launch,
    Output,
    Parameter,
    Real,
    ScalarInput,
    Text,
    broadcast_of,
    done_if_empty,
    dtypes,
    invalid,
    missing,
    number,
    op,
    require_shape,
    same_dtype,
    same_shape,
    tiling_error,
)

_ONE_DTYPE = same_dtype("gradOutput", "self", "out")
_ONE_SHAPE = same_shape("gradOutput", "self")
_BROADCAST = broadcast_of("gradOutput", "self")
_GELU_INPUTS = (REALS | BOOL) - {DType.DOUBLE}
_THRESHOLD_TYPES = FLOATS | dtypes("INT8 UINT8 INT32")


def _gradient(
    name: str,
    header: str,
    allowed: DTypes,
    *others: Parameter,
    forward: Input | None = None,
    out: str = "gradInput",
    out_dtypes: DTypes | None = None,
    rules: Iterable[Constraint] = (),
    **options: Any,
) -> Callable[[Callable[..., Any]], Declaration]:
    """Takes gradOutput and a tensor of the forward pass, which broadcast, then the others."""
    return op(
        f"aclnn{name}Backward",
        f"aclnn_{header}_backward.h",
        Input("gradOutput", allowed),
        forward or Input("self", allowed),
        *others,
        Output(out, out_dtypes or allowed, alias="out", shape=_BROADCAST, casts=True),
        rules=rules,
        elementwise=True,
        summary=f"The gradient of aclnn{name}.",
        **options,
    )


def _threshold_as_float(a: Arguments) -> None:
    a.limit = float(number(a.threshold).real)
    if abs(a.limit) <= np.finfo(np.float32).eps:
        a.limit = 0
    elif a.self.dtype is DType.INT64:
        raise invalid(f"threshold is {a.limit}; with INT64 tensors it must be 0")


@_gradient(
    "Threshold",
    "threshold",
    {"950": _THRESHOLD_TYPES | {DType.INT64}, "*": _THRESHOLD_TYPES},
    ScalarInput("threshold"),
    out="out",
    rules=[_ONE_DTYPE, _threshold_as_float],
)
def threshold_backward(grad: Array, self: Array, threshold: Array, *, limit: float) -> Array:
    return np.where(self <= limit, 0, grad)


@_gradient(
    "LeakyRelu",
    "leaky_relu",
    ALL_FLOATS,
    ScalarInput("negativeSlope", REALS | BOOL),
    Bool("selfIsResult"),
    out="out",
    out_dtypes=FRACTIONAL,
    rules=[not_negative("negativeSlope", when="selfIsResult")],
)
def leaky_relu_backward(grad: Array, self: Array, slope: Array, is_result: bool) -> Array:
    return np.where(self > 0, grad, grad * slope)


def _prelu_gradient_shapes(a: Arguments) -> None:
    require_shape(
        "gradWeight", a.gradWeight, a.weight.shape if a.weight.size == 1 else (a.weight.size,)
    )
    if _BROADCAST(a) != a.self.shape:
        raise invalid(f"gradOutput is {a.gradOutput}; it must broadcast to self, {a.self}")


@op(
    "aclnnPreluBackward",
    "aclnn_prelu_backward.h",
    Input("gradOutput", FLOATS),
    Input("self", FLOATS),
    Input("weight", FLOATS),
    Output("gradInput", FLOATS),
    Output("gradWeight", FLOATS),
    rules=[
        same_dtype("self", "gradOutput", "weight", "gradInput", "gradWeight"),
        same_shape("self", "gradInput"),
        one_weight_a_channel,
        _prelu_gradient_shapes,
        done_if_empty("self"),
    ],
    products=SINCE_910,
    elementwise=True,
)
def prelu_backward(grad: Array, self: Array, weight: Array) -> tuple[Array, Array]:
    """The gradients of aclnnPrelu."""
    is_positive = self > 0
    others = None if weight.size == 1 else (0, *range(2, self.ndim))
    return (
        np.where(is_positive, grad, grad * along_channels(weight, self.ndim)),
        np.where(is_positive, 0, grad * self).sum(others, np.float64),
    )


def _hardtanh_out(a: Arguments) -> None:
    out_is_not_cast(a)
    require_result_shape(a, "out", a.self.shape)


@op(
    "aclnnHardtanhBackward",
    "aclnn_hardtanh_backward.h",
    Input("gradOutput", FLOATS),
    Input("self", FLOATS),
    ScalarInput("min"),
    ScalarInput("max"),
    Output("out", FLOATS),
    rules=[same_dtype("gradOutput", "self"), _ONE_SHAPE, done_if_empty("self"), _hardtanh_out],
    products=EVERY_PRODUCT,
    elementwise=True,
)
def hardtanh_backward(grad: Array, self: Array, low: Array, high: Array) -> Array:
    """The gradient of aclnnHardtanh."""
    return np.where((self <= low) | (self >= high), 0, grad)


@_gradient(
    "Hardsigmoid", "hardsigmoid", FLOATS, out="out", out_dtypes=FRACTIONAL, rules=[_ONE_SHAPE]
)
def hardsigmoid_backward(grad: Array, self: Array) -> Array:
    return np.where(np.abs(self) < 3, grad / 6, 0)


@_gradient(
    "Hardswish", "hardswish", FLOATS, out="out", rules=[_ONE_DTYPE, _ONE_SHAPE], products=SINCE_910
)
def hardswish_backward(grad: Array, self: Array) -> Array:
    # Unlike PyTorch's, the middle piece includes both of its ends.
    return np.asarray(grad * np.where(self < -3, 0, np.where(self <= 3, self / 3 + 0.5, 1)))


def _outside(grad: Array, self: Array, lambd: Array) -> Array:
    return np.where(np.abs(self) <= np.maximum(lambd, 0), 0, grad)


_gradient(
    "Hardshrink",
    "hardshrink",
    FLOATS,
    ScalarInput("lambd"),
    rules=[done_if_empty("gradOutput", "self")],
    products=SINCE_910,
)(_outside)

_gradient(
    "Softshrink",
    "softshrink",
    FLOATS,
    ScalarInput("lambda"),
    rules=[
        lambda a: require_shape("gradInput", a.out, _BROADCAST(a)),
        not_negative("lambda"),
        out_is_not_cast,
    ],
)(_outside)


@_gradient("Sigmoid", "sigmoid", FRACTIONAL, forward=Input("output", FRACTIONAL, alias="self"))
def sigmoid_backward(grad: Array, output: Array) -> Array:
    return np.asarray(grad * np.conj(output * (1 - output)))


@_gradient(
    "LogSigmoid",
    "logsigmoid",
    FLOATS,
    Input("buffer", promotes=False),
    rules=[_ONE_DTYPE, _ONE_SHAPE],
    max_rank=ANY_RANK,
)
def log_sigmoid_backward(grad: Array, self: Array, buffer: Array, *, launch: Launch) -> Array:
    unread(launch, "buffer")
    return np.asarray(grad * curves.sigmoid(-self))


def _mixes_only_on_950(a: Arguments) -> None:
    if not a.chip.has_register_kernels:
        _ONE_DTYPE(a)
        _ONE_SHAPE(a)
    _out_has_promoted_dtype(a)


def _out_has_promoted_dtype(a: Arguments) -> None:
    if a.out.dtype is not a.promoted:
        raise invalid(f"gradInput has dtype {a.out.dtype}; the inputs combine to {a.promoted}")


@_gradient("Silu", "silu", FLOATS, rules=[_mixes_only_on_950], products=SINCE_910)
def silu_backward(grad: Array, self: Array) -> Array:
    gate = curves.sigmoid(self)
    return np.asarray(grad * gate * (1 + self * (1 - gate)))


@op(
    "aclnnGeluBackward",
    "aclnn_gelu_backward.h",
    Input("gradOutput", _GELU_INPUTS),
    Input("self", _GELU_INPUTS),
    Output("gradInput", REALS | FRACTIONAL, shape=_BROADCAST, const=True),
    rules=[promotes_to(FLOATS)],
    elementwise=True,
)
def gelu_backward(grad: Array, self: Array) -> Array:
    """The gradient of aclnnGelu, the tanh form."""
    return np.asarray(grad * curves.tanh_gelu_slope(self))


def _known_form(a: Arguments) -> None:
    if a.approximate is None:
        raise missing("approximate")
    if a.approximate not in ("none", "tanh"):
        raise invalid(f'approximate is "{a.approximate}"; allowed: "none", "tanh"')


@op(
    "aclnnGeluBackwardV2",
    "aclnn_gelu_backward_v2.h",
    Input("gradOutput", _GELU_INPUTS),
    Input("self", _GELU_INPUTS),
    Text("approximate", const=False),
    Output("gradInput", FLOATS, alias="out", shape=_BROADCAST),
    rules=[_known_form, _out_has_promoted_dtype],
    max_rank=ANY_RANK,
    elementwise=True,
)
def gelu_backward_v2(grad: Array, self: Array, approximate: str) -> Array:
    """The gradient of aclnnGeluV2."""
    slope = curves.tanh_gelu_slope if approximate == "tanh" else curves.exact_gelu_slope
    return np.asarray(grad * slope(self))


@op(
    "aclnnEluBackward",
    "aclnn_elu_backward.h",
    Input("gradOutput", FLOATS),
    real_scalar("alpha"),
    real_scalar("scale"),
    real_scalar("inputScale"),
    Bool("isResult"),
    Input("selfOrResult", FLOATS, alias="self"),
    Output("gradInput", FRACTIONAL, shape="self", casts=True),
    rules=[same_dtype("gradOutput", "self"), _ONE_SHAPE, not_negative("alpha", when="isResult")],
    elementwise=True,
)
def elu_backward(
    grad: Array, alpha: Array, scale: Array, input_scale: Array, is_result: bool, x: Array
) -> Array:
    """The gradient of aclnnElu, from its input or from its result."""
    height = x + alpha * scale if is_result else alpha * scale * np.exp(x * input_scale)
    return np.asarray(grad * np.where(x <= 0, input_scale * height, scale))


@_gradient(
    "Selu",
    "selu",
    FLOATS | dtypes("INT8 INT32"),
    forward=Input("result", FLOATS | dtypes("INT8 INT32"), alias="self"),
    rules=[_ONE_DTYPE, _ONE_SHAPE],
    max_rank=ANY_RANK,
)
def selu_backward(grad: Array, result: Array) -> Array:
    scale = curves.SELU_SCALE
    product: Array = grad * np.where(result <= 0, result + scale * curves.SELU_ALPHA, scale)
    return product if grad.dtype.kind == "f" else np.rint(product)


def _float_unless_alike(a: Arguments, dtype: DType) -> DType:
    return dtype if dtype in FLOATS and a.gradOutput.dtype is a.self.dtype else DType.FLOAT


@_gradient(
    "Softplus",
    "softplus",
    ALL_FLOATS,
    ScalarInput("beta"),
    ScalarInput("threshold"),
    forward=Input("self", REALS | BOOL),
    rules=[_ONE_SHAPE],
    promotion=_float_unless_alike,
    products=SINCE_910,
)
def softplus_backward(grad: Array, self: Array, beta: Array, threshold: Array) -> Array:
    scaled = self * beta
    return np.where(scaled > threshold, grad, grad * curves.sigmoid(scaled))


@_gradient("Mish", "mish", FLOATS)
def mish_backward(grad: Array, self: Array) -> Array:
    gate = np.tanh(np.log1p(np.exp(self)))
    return np.asarray(grad * (gate + self * curves.sigmoid(self) * (1 - gate * gate)))


def _logit_shapes(a: Arguments) -> None:
    for name in ("dy", "out"):
        require_result_shape(a, name, a.x.shape, tiling_error)


@op(
    "aclnnLogitGrad",
    "aclnn_logit_grad.h",
    Input("x", FLOATS),
    Input("dy", FLOATS),
    Real("eps"),
    Output("out", FLOATS, const=True),
    rules=[same_dtype("x", "dy", "out"), _logit_shapes],
    products=SINCE_A2,
    elementwise=True,
)
def logit_grad(x: Array, dy: Array, eps: float) -> Array:
    """The gradient of aclnnLogit."""
    margin, outside = (eps, 0) if eps >= 0 else (0, np.nan)
    return np.where((x < margin) | (x > 1 - margin), outside, dy / np.abs(x * (1 - x)))
