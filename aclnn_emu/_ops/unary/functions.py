"""The unary functions that are more than a NumPy ufunc. The foreach operators share them."""

from collections.abc import Callable

import numpy as np

from aclnn_emu._ops.kit import Array


def special(name: str) -> Callable[..., Array]:
    """A function of scipy.special, which is slow to import."""

    def function(x: Array, /, *, into: Array | None = None) -> Array:
        import scipy.special

        result: Array = getattr(scipy.special, name)(x, out=into)
        return result

    return function


def on_floats(rounding: np.ufunc) -> Callable[..., Array]:
    """Integers are whole already, and a detour through floats would lose their low bits."""
    return lambda x, /, *, into=None: rounding(x, out=into) if x.dtype.kind == "f" else x


def rsqrt(x: Array, /) -> Array:
    if x.dtype.kind == "c":  # rsqrt_aicpu.cpp, in which the squares can overflow
        return np.asarray(np.sqrt(x.conj()) / np.sqrt(x.real**2 + x.imag**2))
    result: Array = 1 / np.sqrt(x)
    return result


def sign(x: Array, /) -> Array:
    """NaN is neither above nor below zero, so it gives zero."""
    result: Array = np.sign(x) if x.dtype.kind == "c" else np.subtract(x > 0, x < 0, dtype=np.int8)
    return result


def negative(x: Array, /) -> Array:
    """Never into a strided output, which NumPy 2.4 fills wrongly for some strides of the input."""
    return np.asarray(-x)
