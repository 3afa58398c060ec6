"""Activations made of exponentials."""

import math
from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.declaring import (
    ANY_FRACTIONAL,
    activation,
    real_scalar,
    written_part,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_SAME_DTYPE = kit.same_dtype("self", "out")
_SELU_TYPES = kit.FLOATS | kit.dtypes("INT8 INT32")


def _applied(curve: Callable[[Array, Array], None], x: Array, into: Array | None) -> Array:
    out = kit.destination(into, x)
    curve(np.atleast_1d(x), np.atleast_1d(out))
    return out


@activation("aclnnSilu", kit.FLOATS, max_rank=kit.ANY_RANK)
def silu(self: Array, into: Array | None) -> Array:
    """self * sigmoid(self)."""
    return _applied(curves.silu_into, self, into)


@activation("aclnnGelu", kit.FLOATS, checks=[kit.plain_format("self", "out")])
def gelu(self: Array, into: Array | None) -> Array:
    """GELU in its tanh form, which is not PyTorch's default."""
    return _applied(curves.tanh_gelu_into, self, into)


@op(
    "aclnnGeluV2",
    "aclnn_gelu_v2.h",
    Input("x", kit.FLOATS),
    kit.Value("approximate"),
    Output("y", kit.FLOATS, shape="x"),
    checks=[kit.same_dtype("x", "y")],
    blockwise=True,
)
def gelu_v2(x: Array, approximate: int, into: Array | None) -> Array:
    """GELU: in its tanh form if approximate is 1, and otherwise exact."""
    return _applied(curves.tanh_gelu_into if approximate == 1 else curves.exact_gelu_into, x, into)


def _integers_take_out_dtype(out: TensorInfo, combined: DType) -> DType:
    return combined if combined in kit.FRACTIONAL else out.dtype


@op(
    "aclnnSigmoid",
    "aclnn_sigmoid.h",
    Input("self", kit.NUMBERS),
    Output("out", kit.FRACTIONAL, shape="self"),
    promotion=_integers_take_out_dtype,
    blockwise=True,
)
def sigmoid(self: Array, into: Array | None, promoted: DType, out: TensorInfo) -> Array:
    """1 / (1 + exp(-self))."""
    result = _applied(lambda x, y: np.copyto(y, curves.sigmoid(x)), self, into)
    return kit.as_promoted(result, promoted, out)


sigmoid.in_place()

log_sigmoid = op(
    "aclnnLogSigmoid",
    "aclnn_logsigmoid.h",
    Input("self", kit.FLOATS),
    Output("out", kit.FLOATS, shape="self"),
    checks=[_SAME_DTYPE],
    products=kit.SINCE_910,
    max_rank=kit.ANY_RANK,
    blockwise=True,
    summary="The logarithm of the sigmoid.",
)(kit.given(curves.log_sigmoid, "self"))


@op(
    "aclnnLogSigmoidForward",
    "aclnn_logsigmoid.h",
    *log_sigmoid.parameters,
    Output("buffer", optional=True),
    checks=[_SAME_DTYPE],
    max_rank=kit.ANY_RANK,
    blockwise=True,
)
def log_sigmoid_forward(self: Array) -> tuple[Array, None]:
    """The logarithm of the sigmoid. The buffer is not written."""
    return curves.log_sigmoid(self), None


def _are_finite(*coefficients: Array) -> bool:
    return bool(np.isfinite(np.array(coefficients, np.float32)).all())


def _elu_dtype(combined: DType, alpha: kit.ScalarInfo, inputScale: kit.ScalarInfo) -> DType:
    is_usual = _are_finite(kit.number(alpha), kit.number(inputScale))
    return combined if is_usual else DType.FLOAT  # aclnn_elu.cpp


@activation(
    "aclnnElu",
    kit.ALL_FLOATS,
    real_scalar("alpha"),
    real_scalar("scale"),
    real_scalar("inputScale"),
    casts_to=ANY_FRACTIONAL,
    promotion=_elu_dtype,
)
def elu(self: Array, alpha: Array, scale: Array, inputScale: Array) -> Array:
    """Exponential linear unit."""
    if self.dtype == np.float64:  # they arrive as FLOAT, printed to six places: elu_aicpu.cpp
        singles = np.array([alpha, scale, inputScale], np.float32)
        alpha, scale, inputScale = singles.astype(np.float64).round(6)
    # With other coefficients the vendor gives the curve's limit for every negative value.
    negative = alpha * np.expm1(self * inputScale) if _are_finite(alpha, inputScale) else -alpha
    return np.asarray(np.where(self <= 0, negative, self) * scale)


elu.in_place(dtypes=kit.ALL_FLOATS)


def _alpha_divides(alpha: kit.ScalarInfo, self: TensorInfo, chip: kit.Chip) -> None:
    size = abs(np.float32(value := kit.number(alpha)))
    if not size > 0:
        raise invalid(f"alpha is {value}; it must be positive or negative")
    if size < 1e-7 and self.size and chip.has_register_kernels:  # celu_v2_tiling_arch35.cpp
        raise kit.refused(f"alpha is {value}; {chip.family} requires a magnitude of at least 1e-7")


def _writes_whole_blocks(self: TensorInfo, out: TensorInfo, planning: kit.Planning) -> None:
    """arch35/celu_v2.h, if no cast or strided copy comes after it."""
    is_direct = planning.chip.has_register_kernels and out.dtype is self.dtype and out.is_contiguous
    if is_direct and out.nbytes % 32 and out.offset + out.size < math.prod(out.storage_shape):
        planning.warn_of_product(
            f"{out.name} has {out.nbytes} bytes, but {planning.chip.family} writes a multiple of "
            "32, and so overwrites the next elements of its storage"
        )


@activation(
    "aclnnCelu",
    kit.FLOATS,
    real_scalar("alpha"),
    casts_to=ANY_FRACTIONAL,
    checks=[_alpha_divides, _writes_whole_blocks],
    products=kit.SINCE_910,
)
def celu(self: Array, alpha: Array) -> Array:
    """Exponential linear unit with a continuous slope."""
    return np.asarray(np.maximum(self, 0) + np.minimum(alpha * np.expm1(self / alpha), 0))


celu.in_place(dtypes=kit.FLOATS)


@op(
    "aclnnSelu",
    "aclnn_selu.h",
    Input("self", _SELU_TYPES),
    Output("out", _SELU_TYPES, shape="self"),
    products=kit.FROM_910_TO_A3,
    max_rank=kit.ANY_RANK,
    blockwise=True,
)
def selu(self: Array, promoted: DType, out: TensorInfo) -> Array:
    """Scaled exponential linear unit. An integer result is truncated."""
    x = self.astype(np.float32, copy=False)
    result = curves.SELU_SCALE * np.where(x > 0, x, curves.SELU_ALPHA * np.expm1(x))
    if self.dtype.kind == "i":
        result = kit.cast_to_integers(result, DType.INT32).astype(self.dtype)
    return kit.as_promoted(np.asarray(result), promoted, out)


selu.in_place()


@activation(
    "aclnnSoftplus",
    kit.FLOATS,
    real_scalar("beta"),
    real_scalar("threshold"),
    casts_to=ANY_FRACTIONAL,
    products=kit.BEFORE_950,
)
def softplus(self: Array, beta: Array, threshold: Array, chip: kit.Chip) -> Array:
    """log(1 + exp(beta * self)) / beta, or self where beta * self exceeds the threshold."""
    scaled = self * beta
    if chip.has_register_kernels:  # where the exponential may overflow: softplus_v2.h
        divisor = 0 if abs(beta) <= np.finfo(np.float32).eps else beta  # softplus_v2_tiling.cpp
        return np.where(scaled > threshold, self, np.log1p(np.exp(scaled)) / divisor)
    return np.where(scaled > threshold, self, (0 - curves.log_sigmoid(-scaled)) / beta)


@activation("aclnnMish", kit.FLOATS, products=kit.SINCE_910)
def mish(self: Array, into: Array | None) -> Array:
    """self * tanh(softplus(self))."""
    return np.multiply(self, np.tanh(np.log1p(np.exp(self))), out=into)


mish.in_place()


@activation(
    "aclnnErfinv",
    kit.FLOATS | kit.INTEGERS | kit.BOOL,
    casts_to=ANY_FRACTIONAL,
    promotion=kit.int_to_float,
    products=kit.SINCE_910,
)
def erfinv(self: Array) -> Array:
    """The inverse of the error function."""
    from scipy import special

    return np.asarray(np.copysign(special.erfinv(self), self))


erfinv.in_place(dtypes=kit.FLOATS, const=True)


@op(
    "aclnnLogit",
    "aclnn_logit.h",
    Input("input", kit.FLOATS),
    kit.Real("eps"),
    Output("out", kit.FLOATS, const=True, any_shape=True),
    checks=[kit.same_dtype("input", "out"), *kit.in_tiling(kit.provide("out", written_part))],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    blockwise=True,
)
def logit(input: Array, eps: float) -> Array:
    """Log-odds, after clipping to [eps, 1 - eps] unless eps is negative."""
    low = np.float32(eps)  # logit_tiling.cpp
    if low >= 0:
        input = np.where(input < low, low, np.minimum(input, 1 - low))
    return np.asarray(np.log(input / (1 - input)))
