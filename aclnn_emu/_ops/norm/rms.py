"""Normalisation by the root mean square, over the last axes."""

import math

import numpy as np

from aclnn_emu._ops.activation.blocks import blocks, destination, widened
from aclnn_emu._ops.activation.checks import require_result_shape
from aclnn_emu._ops.kit import (
    FLOATS,
    Arguments,
    Array,
    DType,
    Input,
    Output,
    Real,
    done_if_empty,
    invalid,
    missing,
    op,
    refused,
    same_dtype,
    same_shape,
    tiling_error,
)
from aclnn_emu._ops.norm.checks import require_float_or_like
from aclnn_emu._ops.norm.layer import statistics_shape
from aclnn_emu._ops.norm.moments import inverse_deviation

_PRODUCTS = "310P A2 A3 950"
_RANKS = range(1, 9)


def _normalized(x: Array, gamma: Array, epsilon: float, out: Array) -> tuple[Array, Array]:
    rstds = np.empty(statistics_shape(x.shape, gamma.ndim), np.float32)
    gamma = widened(gamma)
    for index, result in blocks(out, gamma.ndim):
        block, rstd = widened(x[index]), rstds[index]
        rows = block.reshape(-1, gamma.size)
        rstd.flat[:] = inverse_deviation(np.vecdot(rows, rows) / gamma.size, epsilon)
        np.multiply(block, rstd, out=result)
        result *= gamma
    return out, rstds


def _rms_tiling(a: Arguments) -> None:
    x, rstd = a.x, a.rstdOut
    if not a.gamma.rank or x.shape[-a.gamma.rank :] != a.gamma.shape:
        raise tiling_error(f"gamma is {a.gamma}; its shape must end that of x, {x}")
    require_result_shape(a, "yOut", x.shape, tiling_error)
    # Its rank is free: ggml leaves the normalised axis out.
    shape = statistics_shape(x.shape, a.gamma.rank)
    fits = all(size in (1, whole) for size, whole in zip(rstd.shape, x.shape, strict=False))
    if not fits or rstd.size < math.prod(shape):
        raise tiling_error(f"rstdOut has shape {list(rstd.shape)}; it must be {list(shape)}")
    if a.epsilon < 0:
        raise tiling_error(f"epsilon is {a.epsilon}; it cannot be negative")


@op(
    "aclnnRmsNorm",
    "aclnn_rms_norm.h",
    Input("x", FLOATS),
    Input("gamma", FLOATS, promotes=False),
    Real("epsilon"),
    Output("yOut", FLOATS, const=True),
    Output("rstdOut", {DType.FLOAT}, const=True, spare=True),
    rules=[
        same_dtype("x", "yOut"),
        lambda a: require_float_or_like(a, "x", "gamma"),
        done_if_empty("x"),
        _rms_tiling,
    ],
    products=_PRODUCTS,
    widens=False,
    elementwise=True,
)
def rms_norm(
    x: Array, gamma: Array, epsilon: float, *, into: Array | None = None
) -> tuple[Array, Array]:
    """Divides by the root mean square over the axes of gamma, then scales."""
    return _normalized(x, gamma, epsilon, destination(into, x))


def _outputs_form_a_mode(a: Arguments) -> None:
    if a.rstdOut and not a.xOut:
        raise missing("xOut")
    if not a.rstdOut and a.x1.dtype is DType.FLOAT:
        raise invalid("x1 has dtype FLOAT; without rstdOut, allowed: FLOAT16, BF16")
    if not a.rstdOut and a.gamma.rank > 2:
        raise invalid(f"gamma is {a.gamma}; without rstdOut, it must have 2 dimensions")


def _add_rms_tiling(a: Arguments) -> None:
    shape = a.x1.shape[-a.gamma.rank :] if a.rstdOut else (1, a.x1.shape[-1])
    if a.gamma.shape != shape:
        raise refused(f"gamma has shape {list(a.gamma.shape)}; it must be {list(shape)}")
    require_result_shape(a, "rstdOut", statistics_shape(a.x1.shape, a.gamma.rank))
    if a.epsilon < 0:
        raise refused(f"epsilon is {a.epsilon}; it cannot be negative")
    a.is_row_vector = not a.rstdOut


@op(
    "aclnnAddRmsNorm",
    "aclnn_add_rms_norm.h",
    Input("x1", FLOATS, ranks=_RANKS),
    Input("x2", FLOATS),
    Input("gamma", FLOATS, ranks=_RANKS),
    Real("epsilon"),
    Output("yOut", FLOATS),
    Output("rstdOut", {DType.FLOAT}, optional=True),
    Output("xOut", FLOATS, optional=True),
    rules=[
        _outputs_form_a_mode,
        same_dtype("x1", "x2", "gamma", "yOut", "xOut"),
        same_shape("x1", "x2", "yOut", "xOut"),
        done_if_empty("x1", "gamma"),
        _add_rms_tiling,
    ],
    products=_PRODUCTS,
    elementwise=True,
)
def add_rms_norm(
    x1: Array,
    x2: Array,
    gamma: Array,
    epsilon: float,
    *,
    is_row_vector: bool,
    into: Array | None = None,
) -> tuple[Array, Array, Array]:
    """aclnnRmsNorm of a sum, and that sum."""
    x = x1 + x2
    return *_normalized(x, gamma[0] if is_row_vector else gamma, epsilon, destination(into, x)), x
