"""Normalisation by the root mean square, over the last axes."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.norm.checks import (
    require_float_or_like,
    warn_if_overwritten,
    warn_of_short_rows,
)
from aclnn_emu._ops.norm.layer import require_rows, statistics_shape
from aclnn_emu._ops.norm.moments import inverse_deviation, last_axes, rms_input_gradient, summed_to

_RANKS = range(1, 9)
_HALVES = kit.FLOATS - {DType.FLOAT}
_LARGEST_FLOAT16 = 65504
_LONGEST_WHOLE_ROW = 8704  # of aclnnAddRmsNormCast before the 950


def rms_normalized(
    x: Array, gamma: Array, epsilon: float, into: Array | None = None
) -> tuple[Array, Array]:
    """Over the axes of gamma, in the dtype of x; and the inverse root mean squares."""
    out = kit.destination(into, x)
    rstds = np.empty(statistics_shape(x.shape, gamma.ndim), np.float32)
    gamma = kit.widened(gamma)
    for index, result in kit.blocks(out, gamma.ndim):
        block, rstd = kit.widened(x[index]), rstds[index]
        rows = block.reshape(-1, gamma.size)
        rstd.flat[:] = inverse_deviation(np.vecdot(rows, rows) / gamma.size, epsilon)
        np.multiply(block, rstd, out=result)
        result *= gamma
    return out, rstds


def _gamma_suits_kernel(x: TensorInfo, gamma: TensorInfo, chip: kit.Chip) -> None:
    """As rms_norm_def.cpp and rms_norm_grad_def.cpp pair them."""
    (require_float_or_like if chip.has_split_cores else kit.require_same_dtype)(x, gamma)


def _epsilon_is_not_negative(epsilon: float) -> None:
    if epsilon < 0:
        raise invalid(f"epsilon is {epsilon}; it cannot be negative")


def _rms_tiling(x: TensorInfo, gamma: TensorInfo, yOut: TensorInfo, rstdOut: TensorInfo) -> None:
    if not (yOut.size or rstdOut.size):
        raise kit.NothingToDo
    if not x.size:  # rms_norm_tiling.cpp
        raise kit.tiling_error(f"x is {x}; it can be empty only if both outputs are")
    require_rows(x, gamma)
    if yOut.shape != x.shape:
        raise kit.tiling_error(f"yOut has shape {list(yOut.shape)}; it must be {list(x.shape)}")
    # Its rank is free: ggml leaves the normalised axis out.
    shape = statistics_shape(x.shape, gamma.rank)
    wholes = x.shape + (1,) * rstdOut.rank
    fits = all(size in (1, whole) for size, whole in zip(rstdOut.shape, wholes, strict=False))
    if not fits or rstdOut.size < math.prod(shape):
        raise kit.tiling_error(f"rstdOut has shape {list(rstdOut.shape)}; it must be {list(shape)}")


@op(
    "aclnnRmsNorm",
    "aclnn_rms_norm.h",
    Input("x", kit.FLOATS),
    Input("gamma", kit.FLOATS, promotes=False),
    kit.Real("epsilon"),
    Output("yOut", kit.FLOATS, const=True),
    Output("rstdOut", {DType.FLOAT}, const=True, spare=True),
    checks=[
        kit.same_dtype("x", "yOut"),
        _gamma_suits_kernel,
        *kit.in_tiling(_rms_tiling, _epsilon_is_not_negative),
        warn_of_short_rows,
    ],
    max_rank=kit.ANY_RANK,  # the tiling checks it
    products=kit.SINCE_A2_AND_310P,
    widens=False,
    may_alias=True,
)
def rms_norm(x: Array, gamma: Array, epsilon: float, into: Array | None) -> tuple[Array, Array]:
    """Divides by the root mean square over the axes of gamma, then scales."""
    return rms_normalized(x, gamma, epsilon, into)


def _gamma_suits_product(x: TensorInfo, gamma: TensorInfo, chip: kit.Chip) -> None:
    (require_float_or_like if chip.has_register_kernels else kit.require_same_dtype)(x, gamma)


def _warn_of_stale_epsilon(epsilon: float, planning: kit.Planning) -> None:
    if epsilon < 0:  # rms_norm_tiling.cpp logs an error, and goes on
        planning.warn_of_product(f"epsilon is {epsilon}; a card uses that of an earlier call, or 0")


def _gemma_rms_norm(
    x: Array, gamma: Array, epsilon: float, into: Array | None
) -> tuple[Array, Array]:
    """aclnnRmsNorm that scales by 1 + gamma."""
    return rms_normalized(x, 1 + kit.widened(gamma), epsilon, into)


rms_norm.variant(
    "aclnnGemmaRmsNorm",
    header="aclnn_gemma_rms_norm.h",
    body=_gemma_rms_norm,
    checks=[
        kit.same_dtype("x", "yOut"),
        _gamma_suits_product,
        *kit.in_tiling(_rms_tiling),
        _warn_of_stale_epsilon,
    ],
    products=kit.SINCE_A2,
)


def rms_norm_grad(
    dy: Array, x: Array, rstd: Array, gamma: Array, chip: kit.Chip, launch: kit.Launch
) -> tuple[Array, Array]:
    """Of x and gamma."""
    if not x.size:  # only the 950 takes it: rms_norm_grad_empty_dgamma.h
        return x, np.full(gamma.shape, np.nan)
    # Two halves of 4,096, 8,192, ... fall one short: rms_norm_grad_regbase_tiling.cpp.
    if chip.has_register_kernels and gamma.size > 8192 and (gamma.size - 1).bit_count() == 1:
        launch.warn_of_product(
            f"a row has {gamma.size} elements; {chip.family} leaves the last out of its sum"
        )
    rstd = rstd.reshape(statistics_shape(x.shape, gamma.ndim))
    normalized = x * rstd
    dx = rms_input_gradient(dy * gamma, normalized, rstd, last_axes(gamma.ndim))
    return dx, summed_to(dy * normalized, gamma.shape)


def _stop_without_gradients(dxOut: TensorInfo, dgammaOut: TensorInfo) -> None:
    if not dxOut.size:
        kit.stop_if_empty(dgammaOut)


def _one_rstd_a_row(x: TensorInfo, gamma: TensorInfo, rstd: TensorInfo) -> None:
    rows = math.prod(x.shape[: -gamma.rank])
    if rstd.size != rows:
        raise invalid(f"rstd is {rstd}; it must have {rows} elements, one for each row of x")


def _rows_suit_gradient(x: TensorInfo, gamma: TensorInfo, rstd: TensorInfo, chip: kit.Chip) -> None:
    """As in rms_norm_grad_tiling.cpp."""
    rows = x.shape[: -gamma.rank]
    if rstd.shape[: len(rows)] != rows[: rstd.rank]:
        raise invalid(f"rstd is {rstd}; its shape must start as that of x does, {x}")
    if gamma.size and not chip.has_register_kernels:
        kit.require_not_empty(x)


@op(
    "aclnnRmsNormGrad",
    "",
    Input("dy", kit.FLOATS),
    Input("x", kit.FLOATS),
    Input("rstd", {DType.FLOAT}, promotes=False),
    Input("gamma", kit.FLOATS, promotes=False),
    Output("dxOut", kit.FLOATS, const=True),
    Output("dgammaOut", {DType.FLOAT}, const=True),
    checks=[
        kit.same_dtype("dy", "x", "dxOut"),
        _gamma_suits_kernel,
        _stop_without_gradients,
        *kit.in_tiling(
            kit.same_shape("dy", "x", "dxOut"),
            kit.same_shape("gamma", "dgammaOut"),
            kit.given(require_rows, "x", "gamma"),
            _one_rstd_a_row,
            _rows_suit_gradient,
        ),
        warn_of_short_rows,
    ],
    max_rank=kit.ANY_RANK,  # the tiling checks it
    products=kit.SINCE_A2_AND_310P,
    may_alias=True,
)
def _rms_norm_grad(
    dy: Array, x: Array, rstd: Array, gamma: Array, chip: kit.Chip, launch: kit.Launch
) -> tuple[Array, Array]:
    """The gradients of aclnnRmsNorm."""
    if chip.has_register_kernels:  # rms_norm_grad_apt.cpp makes two passes
        warn_if_overwritten(launch, chip, "dxOut", "dy", "x")
    return rms_norm_grad(dy, x, rstd, gamma, chip, launch)


def _residual_sum(x1: Array, x2: Array, dtype: DType, chip: kit.Chip, launch: kit.Launch) -> Array:
    """Before the 950, FLOAT16 is added as such, and so overflows: op_kernel/add_rms_norm.h."""
    x: Array = x1 + x2
    if dtype is DType.FLOAT16 and not chip.has_register_kernels:
        beyond = abs(x) > _LARGEST_FLOAT16
        if beyond.any() and launch.machine.saturates:
            np.clip(x, -_LARGEST_FLOAT16, _LARGEST_FLOAT16, out=x, where=np.isfinite(x))
        elif beyond.any():
            x[beyond] = kit.rounded(x[beyond], dtype)
    return x


def _outputs_form_a_mode(
    x1: TensorInfo, gamma: TensorInfo, rstdOut: TensorInfo | None, xOut: TensorInfo | None
) -> None:
    if rstdOut and not xOut:
        raise kit.missing("xOut")
    if not rstdOut and x1.dtype is DType.FLOAT:
        raise invalid("x1 has dtype FLOAT; without rstdOut, allowed: FLOAT16, BF16")
    if not rstdOut and gamma.rank > 2:
        raise invalid(f"gamma is {gamma}; without rstdOut, it must have 2 dimensions")


def _add_rms_tiling(
    x1: TensorInfo, gamma: TensorInfo, epsilon: float, rstdOut: TensorInfo | None
) -> None:
    shape = x1.shape[-gamma.rank :] if rstdOut else (1, x1.shape[-1])
    if gamma.shape != shape:
        raise kit.refused(f"gamma has shape {list(gamma.shape)}; it must be {list(shape)}")
    kit.require_result_shape(rstdOut, statistics_shape(x1.shape, gamma.rank))
    if epsilon < 0:
        raise kit.refused(f"epsilon is {epsilon}; it cannot be negative")


@op(
    "aclnnAddRmsNorm",
    "aclnn_add_rms_norm.h",
    Input("x1", kit.FLOATS, ranks=_RANKS),
    Input("x2", kit.FLOATS),
    Input("gamma", kit.FLOATS, ranks=_RANKS),
    kit.Real("epsilon"),
    Output("yOut", kit.FLOATS),
    Output("rstdOut", {DType.FLOAT}, optional=True),
    Output("xOut", kit.FLOATS, optional=True),
    checks=[
        _outputs_form_a_mode,
        kit.same_dtype("x1", "x2", "gamma", "yOut", "xOut"),
        kit.same_shape("x1", "x2", "yOut", "xOut"),
        kit.done_if_empty("x1", "gamma"),
        _add_rms_tiling,
        *(kit.keeps_format("x1", each) for each in ("yOut", "rstdOut", "xOut")),  # add_rms_norm.cpp
        warn_of_short_rows,
    ],
    products=kit.SINCE_A2_AND_310P,
    may_alias=True,
)
def add_rms_norm(
    x1: Array,
    x2: Array,
    gamma: Array,
    epsilon: float,
    rstdOut: TensorInfo | None,
    into: Array | None,
    promoted: DType,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array | None, Array]:
    """aclnnRmsNorm of a sum, and that sum."""
    if not rstdOut and chip.has_register_kernels and x1.shape[-2:-1] != (1,):
        # add_rms_norm_tiling_arch35.cpp counts the rows as if gamma covered two axes.
        launch.warn_of_product(f"rstdOut is null; {chip.family} then computes only some rows")
    x = _residual_sum(x1, x2, promoted, chip, launch)
    y, rstd = rms_normalized(x, gamma if rstdOut else gamma[0], epsilon, into)
    return y, rstd if chip.has_split_cores else None, x  # op_kernel/add_rms_norm.h


@op(
    "aclnnInplaceAddRmsNorm",
    "",
    kit.InOut("x1Ref", kit.FLOATS, alias="x1"),
    kit.InOut("x2Ref", kit.FLOATS, alias="x2"),
    Input("gamma", kit.FLOATS),
    kit.Real("epsilon"),
    Output("rstdOut", {DType.FLOAT}, const=True),
    checks=[
        kit.same_dtype("x1", "x2", "gamma"),
        kit.given(kit.require_values, "x1", "rstdOut"),
        *kit.in_tiling(
            kit.same_shape("x1", "x2"),
            kit.given(require_rows, "x1", "gamma", "rstdOut"),
            _epsilon_is_not_negative,
        ),
        warn_of_short_rows,
    ],
    max_rank=kit.ANY_RANK,  # the tiling checks it
    products=kit.SINCE_A2_AND_310P,
)
def inplace_add_rms_norm(
    x1: Array,
    x2: Array,
    gamma: Array,
    epsilon: float,
    promoted: DType,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array, Array | None]:
    """aclnnAddRmsNorm, which leaves the result in x1Ref and the sum in x2Ref."""
    x = _residual_sum(x1, x2, promoted, chip, launch)
    y, rstd = rms_normalized(x, gamma, epsilon)
    return y, x, rstd if chip.has_split_cores else None  # op_kernel/add_rms_norm.h


def _cast_tiling(
    x1: TensorInfo, gamma: TensorInfo, epsilon: float, rstdOut: TensorInfo, chip: kit.Chip
) -> None:
    """Only the first sizes of rstdOut count: add_rms_norm_cast_tiling.cpp."""
    require_rows(x1, gamma)
    rows = x1.shape[: -gamma.rank]
    if rstdOut.shape[: len(rows)] != rows or not rstdOut.size:
        kit.require_shape(rstdOut, statistics_shape(x1.shape, gamma.rank))
    if not chip.has_register_kernels:
        _epsilon_is_not_negative(epsilon)


@op(
    "aclnnAddRmsNormCast",
    "",
    *(Input(name, _HALVES) for name in ("x1", "x2", "gamma")),
    kit.Real("epsilon"),
    Output("y1Out", {DType.FLOAT}, const=True),
    Output("y2Out", _HALVES, const=True),
    Output("rstdOut", {DType.FLOAT}, const=True, spare=True),
    Output("xOut", _HALVES, const=True),
    checks=[
        kit.same_dtype("x1", "x2", "gamma", "y2Out", "xOut"),
        kit.given(kit.require_values, "x1", "rstdOut"),
        *kit.in_tiling(
            kit.same_shape("x1", "x2", "y1Out", "y2Out", "xOut"),
            _cast_tiling,
        ),
    ],
    max_rank=kit.ANY_RANK,  # the tiling checks it
    products=kit.SINCE_A2,
    may_alias=True,
)
def add_rms_norm_cast(
    x1: Array,
    x2: Array,
    gamma: Array,
    epsilon: float,
    promoted: DType,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, ...]:
    """aclnnAddRmsNorm, with its result in FLOAT too."""
    x = _residual_sum(x1, x2, promoted, chip, launch)
    y, rstd = rms_normalized(x, gamma, epsilon)
    # With a core for each row, BF16 is not rounded: add_rms_norm_cast_single_n.h.
    is_few = rstd.size <= launch.machine.product.vector_cores and gamma.size <= _LONGEST_WHOLE_ROW
    if not (chip.has_register_kernels or (is_few and promoted is DType.BF16)):
        y = kit.rounded(y, promoted)  # y1Out is y2Out, widened: add_rms_norm_cast.h
    return y, y, rstd, x
