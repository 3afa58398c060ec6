"""Layer normalisation of a residual sum, and its gradients."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.norm.checks import (
    require_float_or_like,
    warn_if_overwritten,
    warn_of_short_rows,
)
from aclnn_emu._ops.norm.layer import require_rows, statistics_shape
from aclnn_emu._ops.norm.moments import (
    apply_affine,
    input_gradient,
    last_axes,
    standardize,
    summed_to,
)

_BLOCK_BYTES = 32
_SHORT_DEEP_ROW = 500  # below it, aclnnDeepNormGrad has other kernels


def _data(*names: str) -> list[Input]:
    return [Input(name, kit.FLOATS) for name in names]


def _statistics(*names: str) -> list[Input]:
    return [Input(name, {DType.FLOAT}, promotes=False) for name in names]


def _outputs(allowed: kit.DTypes, *names: str) -> list[Output]:
    return [Output(name, allowed, const=True) for name in names]


def layer_normalized(
    x: Array, gamma: Array, beta: Array, epsilon: float
) -> tuple[Array, Array, Array]:
    """Over the axes of gamma; and the means and inverse deviations."""
    result, mean, rstd = standardize(x, last_axes(gamma.ndim), epsilon)
    return apply_affine(result, gamma, beta), mean, rstd


def layer_gradients(
    dy: Array, x: Array, gamma: Array, mean: Array, rstd: Array
) -> tuple[Array, Array, Array]:
    """Of x, gamma and beta."""
    standardized = (x - mean) * rstd
    dx = input_gradient(dy * gamma, standardized, rstd, last_axes(gamma.ndim))
    return dx, summed_to(dy * standardized, gamma.shape), summed_to(dy, gamma.shape)


def _sum_dtypes(
    x1: TensorInfo,
    x2: TensorInfo,
    gamma: TensorInfo,
    yOut: TensorInfo,
    promoted: DType,
    chip: kit.Chip,
) -> None:
    if not chip.has_split_cores:  # add_layer_norm_def.cpp
        kit.require_same_dtype(x1, x2, gamma)
    require_float_or_like(x2 if x1.dtype is DType.FLOAT else x1, x2)
    kit.require_dtype(yOut.name, yOut.dtype, {promoted}, "")
    require_float_or_like(yOut, gamma)


def _rows_may_be_empty_on_950(x1: TensorInfo, meanOut: TensorInfo, chip: kit.Chip) -> None:
    """Their statistics are NaN there: add_layer_norm_tiling_arch35.cpp."""
    if not (chip.has_register_kernels and meanOut.size):
        kit.require_values(x1, meanOut)


def _rows_of_sum(
    x1: TensorInfo, gamma: TensorInfo, meanOut: TensorInfo, rstdOut: TensorInfo, chip: kit.Chip
) -> None:
    """A scalar gamma counts as [1] in add_layer_norm_tiling_arch35.cpp."""
    if chip.has_register_kernels and not gamma.rank and x1.shape[-1:] in ((), (1,)):
        kit.require_same_shape([x1, meanOut, rstdOut])
    else:
        require_rows(x1, gamma, meanOut, rstdOut)


def _bias_fits(x1: TensorInfo, gamma: TensorInfo, bias: TensorInfo | None, chip: kit.Chip) -> None:
    """Its size tells which it is like. Only add_layer_norm_tiling_arch35.cpp asks for more."""
    if not (bias and x1.size):
        return
    fits = bias.size in (x1.size, gamma.size)
    if fits and chip.has_register_kernels:
        like = x1 if (bias.rank, bias.size) == (x1.rank, x1.size) else gamma
        fits = bias.rank <= x1.rank and bias.shape[-like.rank :] == like.shape
    if not fits:
        raise invalid(f"{bias.name} is {bias}; it must have the shape of gamma or of x1")


@op(
    "aclnnAddLayerNorm",
    "",
    *_data("x1", "x2"),
    *(Input(name, kit.FLOATS, promotes=False) for name in ("gamma", "beta")),
    Input("biasOptional", kit.FLOATS, alias="bias", optional=True, promotes=False),
    kit.Real("epsilon"),
    kit.Bool("additionalOutput"),
    *_outputs(kit.FLOATS, "yOut"),
    *_outputs({DType.FLOAT}, "meanOut", "rstdOut"),
    *_outputs(kit.FLOATS, "xOut"),
    checks=[
        _sum_dtypes,
        kit.same_dtype("yOut", "xOut", "bias"),
        kit.same_dtype("gamma", "beta"),
        _rows_may_be_empty_on_950,
        *kit.in_tiling(
            kit.same_shape("x1", "x2", "yOut", "xOut"),
            kit.same_shape("gamma", "beta"),
            _rows_of_sum,
            _bias_fits,
        ),
        warn_of_short_rows,
    ],
    max_rank=kit.ANY_RANK,  # the tiling checks it
    products=kit.SINCE_A2_AND_310P,
    may_alias=True,
)
def add_layer_norm(
    x1: Array,
    x2: Array,
    gamma: Array,
    beta: Array,
    bias: Array | None,
    epsilon: float,
    additionalOutput: bool,
    chip: kit.Chip,
) -> tuple[Array | None, ...]:
    """aclnnLayerNorm of a sum, and with additionalOutput that sum."""
    x = x1 + x2
    if bias is not None and x.size:
        x += bias.reshape(x.shape if bias.size == x.size else gamma.shape)
    y, mean, rstd = layer_normalized(x, gamma, beta, epsilon)
    statistics = (mean, rstd) if chip.has_split_cores else (None, None)  # add_layer_norm_base.h
    return y, *statistics, x if additionalOutput else None


def _gradient_checks(data: tuple[str, ...], rows: kit.Step) -> list[kit.Step]:
    return [
        kit.same_dtype(*data, "gamma"),
        kit.given(kit.require_values, "dy", "dgammaOut"),
        *kit.in_tiling(
            kit.same_shape(*data),
            kit.same_shape("gamma", "dgammaOut", "dbetaOut"),
            rows,
        ),
    ]


def _dsum_fits(dy: TensorInfo, dsum: TensorInfo | None) -> None:
    """Its shape is free: add_layer_norm_grad_tiling.cpp."""
    kit.require_same_dtype(dy, dsum)
    if dsum and dsum.size < dy.size:
        raise invalid(f"{dsum.name} is {dsum}; it must have as many elements as dy, {dy}")


@op(
    "aclnnAddLayerNormGrad",
    "",
    *_data("dy", "x1", "x2"),
    *_statistics("rstd", "mean"),
    *_data("gamma"),
    Input("dsumOptional", kit.FLOATS, alias="dsum", optional=True),
    *_outputs(kit.FLOATS, "dxOut"),
    *_outputs({DType.FLOAT}, "dgammaOut", "dbetaOut"),
    checks=[
        *_gradient_checks(
            ("dy", "x1", "x2", "dxOut"), kit.given(require_rows, "dy", "gamma", "mean", "rstd")
        ),
        _dsum_fits,
    ],
    max_rank=kit.ANY_RANK,  # the tiling checks it
    products=kit.SINCE_A2_AND_310P,
    may_alias=True,
)
def add_layer_norm_grad(
    dy: Array,
    x1: Array,
    x2: Array,
    rstd: Array,
    mean: Array,
    gamma: Array,
    dsum: Array | None,
    promoted: DType,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array, Array]:
    """The gradients of aclnnAddLayerNorm; dsumOptional is that of its sum."""
    if not chip.has_buffer_kernels and gamma.size * promoted.itemsize < _BLOCK_BYTES:
        # add_layer_norm_grad_cut_n.h clears it first.
        warn_if_overwritten(launch, chip, "dxOut", "dy", "x1", "x2", "dsumOptional")
    if dsum is not None:
        dsum = dsum.ravel()[: dy.size].reshape(dy.shape)
    dx, dgamma, dbeta = layer_gradients(dy, x1 + x2, gamma, mean, rstd)
    return apply_affine(dx, None, dsum), dgamma, dbeta


def _deep_rows(chip: kit.Chip, x: TensorInfo, gamma: TensorInfo, *statistics: TensorInfo) -> None:
    """Before the 950, the statistics' last sizes are free: deep_norm_tiling.cpp, and its like."""
    require_rows(x, gamma)
    if gamma.rank >= x.rank:
        raise invalid(f"gamma is {gamma}; a card requires fewer dimensions than x, {x}")
    for each in statistics:
        has_room = each.size and each.shape[: -gamma.rank] == x.shape[: -gamma.rank]
        if chip.has_register_kernels or not has_room:
            require_rows(x, gamma, each)


@op(
    "aclnnDeepNorm",
    "",
    *_data("x", "gx", "beta", "gamma"),
    kit.Real("alpha"),
    kit.Real("epsilon"),
    *(Output(name, {DType.FLOAT}, const=True, spare=True) for name in ("meanOut", "rstdOut")),
    *_outputs(kit.FLOATS, "yOut"),
    checks=[
        kit.same_dtype("x", "gx", "beta", "gamma", "yOut"),
        kit.given(kit.require_values, "x", "meanOut"),
        *kit.in_tiling(
            kit.same_shape("x", "gx", "yOut"),
            kit.same_shape("gamma", "beta"),
            kit.given(_deep_rows, "chip", "x", "gamma", "meanOut", "rstdOut"),
        ),
        warn_of_short_rows,
    ],
    max_rank=kit.ANY_RANK,  # the tiling checks it
    products=kit.SINCE_A2_AND_310P,
    may_alias=True,
)
def deep_norm(
    x: Array, gx: Array, beta: Array, gamma: Array, alpha: float, epsilon: float, chip: kit.Chip
) -> tuple[Array | None, Array | None, Array]:
    """aclnnLayerNorm of alpha * x + gx."""
    y, mean, rstd = layer_normalized(alpha * x + gx, gamma, beta, epsilon)
    return (mean, rstd, y) if chip.has_split_cores else (None, None, y)  # op_kernel/deep_norm.cpp


@op(
    "aclnnDeepNormGrad",
    "",
    *_data("dy", "x", "gx", "gamma"),
    *_statistics("mean", "rstd"),
    kit.Real("alpha"),
    *_outputs(kit.FLOATS, "dxOut", "dgxOut"),
    *_outputs({DType.FLOAT}, "dbetaOut", "dgammaOut"),
    checks=[
        *_gradient_checks(
            ("dy", "x", "gx", "dxOut", "dgxOut"),
            kit.given(_deep_rows, "chip", "x", "gamma", "mean", "rstd"),
        ),
        warn_of_short_rows,
    ],
    max_rank=kit.ANY_RANK,  # the tiling checks it
    products=kit.SINCE_A2_AND_310P,
    may_alias=True,
)
def deep_norm_grad(
    dy: Array,
    x: Array,
    gx: Array,
    gamma: Array,
    mean: Array,
    rstd: Array,
    alpha: float,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, ...]:
    """The gradients of aclnnDeepNorm."""
    rows, is_short = x.size // gamma.size, gamma.size < _SHORT_DEEP_ROW
    if is_short and not chip.has_split_cores and rows > launch.machine.product.cube_cores:
        launch.warn_of_product(  # deep_norm_grad_large_n_small_d.h
            f"x has {rows} rows of under {_SHORT_DEEP_ROW} elements; "
            f"{chip.family} misreads mean and rstd if a core gets several"
        )
    # Only many short rows take a single pass: deep_norm_grad_tiling_arch35.cpp.
    one_pass = is_short and rows >= 1024
    if chip.has_register_kernels and not one_pass:
        for name in ("dxOut", "dgxOut"):
            warn_if_overwritten(launch, chip, name, "dy", "x", "gx")
    shape = statistics_shape(x.shape, gamma.ndim)
    mean, rstd = (each.ravel()[:rows].reshape(shape) for each in (mean, rstd))
    dgx, dgamma, dbeta = layer_gradients(dy, alpha * x + gx, gamma, mean, rstd)
    if chip.has_register_kernels and one_pass and not np.isfinite(dbeta).all():
        # Its compensated sums turn NaN at the row after an infinity: arch35/deep_norm_grad.h.
        lost = np.isinf(dy.reshape(rows, *gamma.shape)[:-1]).any(0)
        dgamma[lost] = dbeta[lost] = np.nan
    return alpha * dgx, dgx, dbeta, dgamma
