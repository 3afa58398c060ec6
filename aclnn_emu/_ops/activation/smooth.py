"""Activations made of exponentials."""

from collections.abc import Callable

import numpy as np

from aclnn_emu._base.products import BEFORE_950, FROM_910_TO_A3, SINCE_910, SINCE_A2
from aclnn_emu._nn.blocks import destination
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.checks import ANY_RANK, FRACTIONAL, real_scalar, require_result_shape
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Arguments,
    Array,
    DType,
    Input,
    Output,
    Real,
    Value,
    dtypes,
    int_to_float,
    invalid,
    number,
    op,
    plain_format,
    same_dtype,
    tiling_error,
)

_SAME_DTYPE = same_dtype("self", "out")
_SELU_TYPES = FLOATS | dtypes("INT8 INT32")


def _applied(curve: Callable[[Array, Array], None], x: Array, into: Array | None) -> Array:
    out = destination(into, x)
    curve(np.atleast_1d(x), np.atleast_1d(out))
    return out


@op(
    "aclnnSilu",
    "aclnn_silu.h",
    Input("self", FLOATS),
    Output("out", FLOATS, shape="self"),
    rules=[_SAME_DTYPE],
    max_rank=ANY_RANK,
    blockwise=True,
)
def silu(self: Array, *, into: Array | None = None) -> Array:
    """self * sigmoid(self)."""
    return _applied(curves.silu_into, self, into)


@op(
    "aclnnGelu",
    "aclnn_gelu.h",
    Input("self", FLOATS),
    Output("out", FLOATS, shape="self"),
    rules=[_SAME_DTYPE, plain_format("self", "out")],
    blockwise=True,
)
def gelu(self: Array, *, into: Array | None = None) -> Array:
    """GELU in its tanh form, which is not PyTorch's default."""
    return _applied(curves.tanh_gelu_into, self, into)


@op(
    "aclnnGeluV2",
    "aclnn_gelu_v2.h",
    Input("x", FLOATS),
    Value("approximate"),
    Output("y", FLOATS, shape="x"),
    rules=[same_dtype("x", "y")],
    blockwise=True,
)
def gelu_v2(x: Array, approximate: int, *, into: Array | None = None) -> Array:
    """GELU: in its tanh form if approximate is 1, and otherwise exact."""
    return _applied(curves.tanh_gelu_into if approximate == 1 else curves.exact_gelu_into, x, into)


def _integers_take_out_dtype(a: Arguments, dtype: DType) -> DType:
    return dtype if dtype in FRACTIONAL else DType(a.out.dtype)


@op(
    "aclnnSigmoid",
    "aclnn_sigmoid.h",
    Input("self", NUMBERS),
    Output("out", FRACTIONAL, shape="self"),
    promotion=_integers_take_out_dtype,
    blockwise=True,
)
def sigmoid(self: Array, *, into: Array | None = None) -> Array:
    """1 / (1 + exp(-self))."""
    return _applied(lambda x, out: np.copyto(out, curves.sigmoid(x)), self, into)


sigmoid.in_place()

log_sigmoid = op(
    "aclnnLogSigmoid",
    "aclnn_logsigmoid.h",
    Input("self", FLOATS),
    Output("out", FLOATS, shape="self"),
    rules=[_SAME_DTYPE],
    products=SINCE_910,
    max_rank=ANY_RANK,
    blockwise=True,
    summary="The logarithm of the sigmoid.",
)(curves.log_sigmoid)


@op(
    "aclnnLogSigmoidForward",
    "aclnn_logsigmoid.h",
    *log_sigmoid.parameters,
    Output("buffer", optional=True),
    rules=[_SAME_DTYPE],
    max_rank=ANY_RANK,
    blockwise=True,
)
def log_sigmoid_forward(self: Array) -> tuple[Array, None]:
    """The logarithm of the sigmoid. The buffer is not written."""
    return curves.log_sigmoid(self), None


@op(
    "aclnnElu",
    "aclnn_elu.h",
    Input("self", ALL_FLOATS),
    real_scalar("alpha"),
    real_scalar("scale"),
    real_scalar("inputScale"),
    Output("out", FRACTIONAL, shape="self", casts=True),
    blockwise=True,
)
def elu(self: Array, alpha: Array, scale: Array, input_scale: Array) -> Array:
    """Exponential linear unit."""
    # With such coefficients the vendor gives the curve's limit for every negative value.
    is_finite = np.isfinite(alpha) and np.isfinite(input_scale)
    negative = alpha * np.expm1(self * input_scale) if is_finite else -alpha
    return np.asarray(np.where(self <= 0, negative, self) * scale)


elu.in_place(dtypes=ALL_FLOATS)


def _alpha_divides(a: Arguments) -> None:
    if not abs(np.float32(alpha := number(a.alpha))) > 0:
        raise invalid(f"alpha is {alpha}; it must be positive or negative")


@op(
    "aclnnCelu",
    "aclnn_celu.h",
    Input("self", FLOATS),
    real_scalar("alpha"),
    Output("out", FRACTIONAL, shape="self", casts=True),
    rules=[_alpha_divides],
    products=SINCE_910,
    blockwise=True,
)
def celu(self: Array, alpha: Array) -> Array:
    """Exponential linear unit with a continuous slope."""
    return np.where(self > 0, self, alpha * np.expm1(self / alpha))


celu.in_place(dtypes=FLOATS)


@op(
    "aclnnSelu",
    "aclnn_selu.h",
    Input("self", _SELU_TYPES),
    Output("out", _SELU_TYPES, shape="self"),
    products=FROM_910_TO_A3,
    max_rank=ANY_RANK,
    blockwise=True,
)
def selu(self: Array) -> Array:
    """Scaled exponential linear unit. An integer result is truncated."""
    x = self.astype(np.float32, copy=False)
    result = curves.SELU_SCALE * np.where(x > 0, x, curves.SELU_ALPHA * np.expm1(x))
    return np.asarray(result).astype(self.dtype, copy=False)


selu.in_place()


@op(
    "aclnnSoftplus",
    "aclnn_softplus.h",
    Input("self", FLOATS),
    real_scalar("beta"),
    real_scalar("threshold"),
    Output("out", FRACTIONAL, shape="self", casts=True),
    products=BEFORE_950,
    blockwise=True,
)
def softplus(self: Array, beta: Array, threshold: Array) -> Array:
    """log(1 + exp(beta * self)) / beta, or self where beta * self exceeds the threshold."""
    scaled = self * beta
    return np.where(scaled > threshold, self, (0 - curves.log_sigmoid(-scaled)) / beta)


@op(
    "aclnnMish",
    "aclnn_mish.h",
    Input("self", FLOATS),
    Output("out", FLOATS, shape="self"),
    rules=[_SAME_DTYPE],
    products=SINCE_910,
    blockwise=True,
)
def mish(self: Array, *, into: Array | None = None) -> Array:
    """self * tanh(softplus(self))."""
    return np.multiply(self, np.tanh(np.log1p(np.exp(self))), out=into)


mish.in_place()


@op(
    "aclnnErfinv",
    "aclnn_erfinv.h",
    Input("self", FLOATS | INTEGERS | BOOL),
    Output("out", FRACTIONAL, shape="self", casts=True),
    promotion=int_to_float,
    products=SINCE_910,
    blockwise=True,
)
def erfinv(self: Array) -> Array:
    """The inverse of the error function."""
    from scipy import special

    return np.asarray(np.copysign(special.erfinv(self), self))


erfinv.in_place(dtypes=FLOATS, const=True)


@op(
    "aclnnLogit",
    "aclnn_logit.h",
    Input("input", FLOATS),
    Real("eps"),
    Output("out", FLOATS, const=True),
    rules=[
        same_dtype("input", "out"),
        lambda a: require_result_shape(a, "out", a.input.shape, tiling_error),
    ],
    products=SINCE_A2,
    blockwise=True,
)
def logit(input: Array, eps: float) -> Array:
    """Log-odds, after clipping to [eps, 1 - eps] unless eps is negative."""
    if eps >= 0:
        input = np.where(input < eps, eps, np.minimum(input, 1 - eps))
    return np.asarray(np.log(input / (1 - input)))
