"""The functions that activations, gated units and losses have in common."""

import math

import numpy as np

from aclnn_emu._kernels.exponentials import try_gate, try_silu
from aclnn_emu._ops.kit import Array

# The tanh form of GELU is x * sigmoid(_LINEAR * x + _CUBIC * x^3).
_LINEAR = math.sqrt(8 / math.pi)
_CUBIC = 0.044715 * _LINEAR

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def log_sigmoid(x: Array) -> Array:
    return np.asarray(np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x))))


def log_softmax(x: Array, axis: int) -> Array:
    shifted: Array = x - x.max(axis, keepdims=True, initial=-np.inf)
    shifted -= np.log(np.exp(shifted).sum(axis, keepdims=True))
    return shifted


def _gate(x: Array, exponent: Array, out: Array) -> None:
    """x * sigmoid(-exponent), which uses up the exponent."""
    if not try_gate(x, exponent, out):
        np.exp(exponent, out=exponent)
        exponent += 1
        np.divide(x, exponent, out=out)


def silu_into(x: Array, out: Array) -> None:
    if not try_silu(x, out):
        _gate(x, -x, out)


def tanh_gelu_into(x: Array, out: Array) -> None:
    exponent = np.square(x)
    exponent *= -_CUBIC
    exponent -= _LINEAR
    exponent *= x
    _gate(x, exponent, out)


def exact_gelu_into(x: Array, out: Array) -> None:
    from scipy.special import ndtr

    np.multiply(x, ndtr(x), out=out)


def swish(x: Array, scale: Array | float = 1) -> Array:
    """SiLU, at the usual scale."""
    return np.asarray(x * sigmoid(scale * x))


def swish_slope(x: Array, scale: Array | float = 1) -> Array:
    inner = scale * x
    return np.asarray(sigmoid(inner) * (1 + inner * sigmoid(-inner)))


def gelu(x: Array, approximate: bool) -> Array:
    out = np.empty(x.shape, x.dtype)
    (tanh_gelu_into if approximate else exact_gelu_into)(x, out)
    return out


def swiglu(
    gate: Array, value: Array, limit: float = math.inf, alpha: float = 1, bias: float = 0
) -> Array:
    """The gate is clipped from above, and the value from both sides."""
    value = np.maximum(np.minimum(value, limit), -limit)  # the order decides for a negative limit
    return np.asarray(swish(np.minimum(gate, limit), alpha) * (value + bias))


def tanh_gelu_slope(x: Array) -> Array:
    inner = x * (_LINEAR + _CUBIC * x * x)
    gate = sigmoid(inner)
    return np.asarray(gate + gate * sigmoid(-inner) * x * (_LINEAR + 3 * _CUBIC * x * x))


def exact_gelu_slope(x: Array) -> Array:
    from scipy.special import ndtr

    return np.asarray(ndtr(x) + x * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))
