"""The statistics that normalisation layers share, and the gradient that flows through them."""

import numpy as np

from aclnn_emu._ops.kit import Array, Shape
from aclnn_emu._ops.reduction.axes import count_along


def total(x: Array, axes: Shape) -> Array:
    """Keeps the axes. Sums in double, since NumPy sums pairwise only along the last axis."""
    return np.asarray(x.sum(axes, np.float64, keepdims=True), x.dtype)


def summed_to(x: Array, shape: Shape) -> Array:
    """The gradient of a tensor of that shape, which was broadcast to that of x."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return total(x, tuple(at for at, size in enumerate(padded) if size == 1)).reshape(shape)


def average(x: Array, axes: Shape) -> Array:
    return total(x, axes) / count_along(x, axes)


def moments(x: Array, axes: Shape) -> tuple[Array, Array, Array]:
    """The deviations from the mean, the mean, and the biased variance."""
    mean = average(x, axes)
    deviations = x - mean
    return deviations, mean, average(np.square(deviations), axes)


def inverse_deviation(variance: Array, eps: float) -> Array:
    return np.asarray(1 / np.sqrt(variance + eps))


def last_axes(count: int) -> Shape:
    return tuple(range(-count, 0))


def standardize(x: Array, axes: Shape, eps: float) -> tuple[Array, Array, Array]:
    """(x - mean) * rstd, the mean and rstd."""
    result, mean, variance = moments(x, axes)
    rstd = inverse_deviation(variance, eps)
    result *= rstd
    return result, mean, rstd


def apply_affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    """In place."""
    if weight is not None:
        x *= weight
    if bias is not None:
        x += bias
    return x


def input_gradient(grad: Array, standardized: Array, rstd: Array, axes: Shape) -> Array:
    """From the gradient of (x - mean) * rstd, where mean and rstd depend on x."""
    through_variance = standardized * average(grad * standardized, axes)
    return np.asarray((grad - average(grad, axes) - through_variance) * rstd)


def rms_input_gradient(grad: Array, normalized: Array, rstd: Array, axes: Shape) -> Array:
    """From the gradient of x * rstd, where rstd depends on x."""
    return np.asarray((grad - normalized * average(grad * normalized, axes)) * rstd)
