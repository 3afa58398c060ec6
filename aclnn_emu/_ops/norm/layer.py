"""Layer normalisation, over the last axes."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.norm.checks import (
    Wanted,
    if_copied,
    require_float_or_like,
    wanted_gradients,
    warn_if_overwritten,
)
from aclnn_emu._ops.norm.moments import apply_affine, input_gradient, inverse_deviation, total

_KEEP_FLOAT16 = 2
_LONGEST_FAST_ROW = 583_705_600
_NORMALIZED_SHAPE = kit.Ints("normalizedShape", lengths=range(1, 9))
_WEIGHT = Input("weightOptional", kit.FLOATS, alias="weight", optional=True, promotes=False)
_BIAS = Input("biasOptional", kit.FLOATS, alias="bias", optional=True, promotes=False)

Results = tuple[Array | float | None, ...]


def statistics_shape(shape: Shape, normalized_rank: int) -> Shape:
    return shape[: len(shape) - normalized_rank] + (1,) * normalized_rank


def require_rows(x: TensorInfo, gamma: TensorInfo, *statistics: TensorInfo | None) -> None:
    """For the operators whose gamma tells the normalised axes."""
    kit.require_rank_at_most(x.name, x, kit.MAX_RANK)
    if not gamma.rank or x.shape[-gamma.rank :] != gamma.shape:
        raise invalid(f"{gamma.name} is {gamma}; its shape must end that of {x.name}, {x}")
    for each in statistics:
        kit.require_shape(each, statistics_shape(x.shape, gamma.rank))


def _normalized_shape_fits(
    input: TensorInfo, normalizedShape: Shape, weight: TensorInfo | None, bias: TensorInfo | None
) -> None:
    shape = normalizedShape
    if input.shape[-len(shape) :] != shape:
        raise invalid(f"normalizedShape is {list(shape)}; it must end input's shape, {input}")
    kit.require_shape(weight, shape)
    kit.require_shape(bias, shape)


def _mode_suits_dtypes(
    input: TensorInfo, weight: TensorInfo | None, bias: TensorInfo | None, implMode: int
) -> None:
    for each in (input, weight, bias) if implMode == _KEEP_FLOAT16 else ():
        if each and each.dtype is not DType.FLOAT16:
            raise invalid(f"{each.name} has dtype {each.dtype}; implMode 2 needs FLOAT16")


def _statistics_fit(
    input: TensorInfo,
    normalizedShape: Shape,
    mean: TensorInfo | None,
    rstd: TensorInfo | None,
    chip: kit.Chip,
) -> None:
    shape = statistics_shape(input.shape, len(normalizedShape))
    given = [each for each in (mean, rstd) if each]
    if chip.has_register_kernels:
        for each in given:
            kit.require_shape(each if each.size else None, shape)
        kit.require_same_shape(given)
    if not all(shape):
        raise kit.NothingToDo
    for each in given if input.size else ():  # else they are filled, whatever their shape
        kit.require_result_shape(each, shape)


def _statistics_dtype(
    input: TensorInfo,
    normalizedShape: Shape,
    weight: TensorInfo | None,
    bias: TensorInfo | None,
    chip: kit.Chip,
) -> DType:
    """The older kernel gives that of the weight. aclnn_layer_norm.cpp chooses by the length."""
    dtype, length = (weight or bias or input).dtype, math.prod(normalizedShape)
    if chip.has_buffer_kernels:
        is_newer = (length < 64 and length % 16 > 0) or (
            dtype is DType.BF16 and length in (1024, 4096)
        )
    else:
        is_newer = chip.has_register_kernels or (chip.has_ported_kernels and length in (20, 40))
    return DType.FLOAT if is_newer else dtype


_FORWARD_CHECKS: list[kit.Function] = [
    kit.given(require_float_or_like, "input", "weight", "bias"),
    kit.same_dtype("weight", "bias"),
    _normalized_shape_fits,
    kit.same_shape("input", "out"),
]


@op(
    "aclnnLayerNormWithImplMode",
    "aclnn_layer_norm.h",
    Input("input", kit.FLOATS),
    _NORMALIZED_SHAPE,
    _WEIGHT,
    _BIAS,
    kit.Real("eps"),
    Output("out", kit.FLOATS),
    Output("meanOutOptional", kit.FLOATS, alias="mean", optional=True, broadcasts=True),
    Output("rstdOutOptional", kit.FLOATS, alias="rstd", optional=True, broadcasts=True),
    kit.Value("implMode", "int32_t", choices=range(3)),
    checks=[
        *_FORWARD_CHECKS,
        _mode_suits_dtypes,
        _statistics_fit,
        kit.provide("statistics_dtype", _statistics_dtype),
    ],
    products=kit.SINCE_910_AND_310B,
    widens=False,
    may_alias=True,
    summary="aclnnLayerNorm. Every mode computes as the precise one does.",
)
def layer_norm_with_mode(
    input: Array,
    normalizedShape: Shape,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    statistics_dtype: DType,
    into: Array | None,
) -> Results:
    """Standardises over the last axes, then scales and shifts."""
    if not input.size:
        return None, 0.0, np.nan
    rank, length, out = (
        len(normalizedShape),
        math.prod(normalizedShape),
        kit.destination(into, input),
    )
    means = np.empty(statistics_shape(input.shape, rank), np.float32)
    rstds = np.empty_like(means)
    weight, bias = (None if each is None else kit.widened(each) for each in (weight, bias))
    for index, result in kit.blocks(out, rank):
        rows, mean, rstd = kit.widened(input[index]).reshape(-1, length), means[index], rstds[index]
        mean.flat[:] = rows.sum(1) / length
        deviations = rows - mean.reshape(-1, 1)
        rstd.flat[:] = inverse_deviation(np.vecdot(deviations, deviations) / length, eps)
        np.multiply(deviations.reshape(result.shape), rstd, out=result)
        apply_affine(result, weight, bias)
    if statistics_dtype is not DType.FLOAT:
        means, rstds = kit.rounded(means, statistics_dtype), kit.rounded(rstds, statistics_dtype)
    return out, means, rstds


layer_norm = layer_norm_with_mode.variant("aclnnLayerNorm", fixed={"implMode": 0}, summary="")


def _row_suits_fast_kernel(input: TensorInfo, normalizedShape: Shape) -> None:
    if input.size and (length := math.prod(normalizedShape)) > _LONGEST_FAST_ROW:
        raise kit.refused(f"normalizedShape covers {length} elements; allowed: {_LONGEST_FAST_ROW}")


layer_norm.variant(
    "aclnnFastLayerNorm",
    fixed={"statistics_dtype": DType.FLOAT},
    checks=[*_FORWARD_CHECKS, _row_suits_fast_kernel, kit.out_is_not_cast, _statistics_fit],
    products=kit.A2_AND_A3,
)


def _gradient_row(
    input: TensorInfo,
    normalizedShape: Shape,
    weight: TensorInfo | None,
    bias: TensorInfo | None,
    wanted: Wanted,
) -> Shape:
    """aclnn_layer_norm_backward.cpp leaves it to the tiling to compare a short normalizedShape."""
    rank = len(normalizedShape)
    if input.rank < 2 * rank or (input.size and any(wanted)):
        _normalized_shape_fits(input, normalizedShape, weight, bias)
    for each in (weight, bias):
        kit.require_shape(each, normalizedShape)
    return input.shape[-rank:]


def _gradients_fit(
    input: TensorInfo, normalizedShape: Shape, mean: TensorInfo, wanted: Wanted
) -> None:
    rows = math.prod(input.shape[: -len(normalizedShape)])
    if mean.size != rows:
        raise invalid(f"mean is {mean}; it must have {rows} elements, one for each row of input")
    kit.require_shape(wanted.of_input, input.shape)
    for each in (wanted.of_weight, wanted.of_bias):
        if each and each.size != math.prod(normalizedShape):
            kit.require_shape(each, normalizedShape)


def _written_gradients(
    input: TensorInfo, normalizedShape: Shape, wanted: Wanted, planning: kit.Planning
) -> Wanted:
    if not input.size:
        return wanted
    of_weight, of_bias = (if_copied(each, normalizedShape, planning) for each in wanted[1:])
    return Wanted(wanted.of_input, of_weight, of_bias)


@op(
    "aclnnLayerNormBackward",
    "aclnn_layer_norm_backward.h",
    Input("gradOut", kit.FLOATS, shape="input"),
    Input("input", kit.FLOATS),
    _NORMALIZED_SHAPE,
    Input("mean", kit.FLOATS, promotes=False),
    Input("rstd", kit.FLOATS, promotes=False, shape="mean"),
    _WEIGHT,
    _BIAS,
    kit.Bools("outputMask", lengths=[3]),
    Output("gradInputOut", kit.FLOATS, optional=True, casts=True),
    Output("gradWeightOut", kit.FLOATS, optional=True, any_shape=True),
    Output("gradBiasOut", kit.FLOATS, optional=True, any_shape=True),
    checks=[
        wanted_gradients("gradInputOut", "gradWeightOut", "gradBiasOut"),
        kit.same_dtype("gradOut", "input"),
        kit.given(require_float_or_like, "input", "weight"),
        kit.provide("normalizedShape", _gradient_row),
        _gradients_fit,
        kit.provide("wanted", _written_gradients),
    ],
    may_alias=True,
)
def layer_norm_backward(
    gradOut: Array,
    input: Array,
    normalizedShape: Shape,
    mean: Array,
    rstd: Array,
    weight: Array | None,
    wanted: Wanted,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Results:
    """The gradients of aclnnLayerNorm."""
    launch.unused("biasOptional")
    rows, length = mean.size, math.prod(normalizedShape)
    # The kernel for many short rows sums last: layer_norm_grad_v3_apt.cpp.
    if chip.has_register_kernels and wanted.of_input and rows > 4096 and length < 512:
        warn_if_overwritten(launch, chip, "gradInputOut", *wanted.summed_inputs)
    grad, rstd = gradOut.reshape(rows, length), rstd.reshape(rows, 1)
    standardized = (input.reshape(rows, length) - mean.reshape(rows, 1)) * rstd
    of_input = None
    if wanted.of_input:
        scaled = grad if weight is None else grad * weight.ravel()
        of_input = input_gradient(scaled, standardized, rstd, (1,)).reshape(input.shape)
    return (
        of_input,
        total(grad * standardized, (0,)) if wanted.of_weight else None,
        total(grad, (0,)) if wanted.of_bias else None,
    )
