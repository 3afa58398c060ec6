"""Layer normalisation, over the last axes."""

import math

import numpy as np

from aclnn_emu._ops.activation.blocks import blocks, destination, widened
from aclnn_emu._ops.activation.checks import out_is_not_cast, require_result_shape, unread
from aclnn_emu._ops.kit import (
    FLOATS,
    Arguments,
    Array,
    Bools,
    DType,
    Input,
    Ints,
    Launch,
    Output,
    Real,
    Shape,
    Value,
    invalid,
    op,
    refused,
    require_shape,
    same_dtype,
    same_shape,
)
from aclnn_emu._ops.norm.checks import require_float_or_like, wanted_outputs
from aclnn_emu._ops.norm.moments import apply_affine, input_gradient, inverse_deviation, total

_KEEP_FLOAT16 = 2
_LONGEST_FAST_ROW = 583_705_600
_NORMALIZED_SHAPE = Ints("normalizedShape", lengths=range(1, 9))
_WEIGHT = Input("weightOptional", FLOATS, alias="weight", optional=True, promotes=False)
_BIAS = Input("biasOptional", FLOATS, alias="bias", optional=True, promotes=False)

Results = tuple[Array | None, Array | None, Array | None]


def statistics_shape(shape: Shape, normalized_rank: int) -> Shape:
    return shape[: len(shape) - normalized_rank] + (1,) * normalized_rank


def _normalized_shape_fits(a: Arguments) -> None:
    shape = a.normalizedShape
    if a.input.shape[-len(shape) :] != shape:
        raise invalid(f"normalizedShape is {list(shape)}; it must end input's shape, {a.input}")
    for name in ("weight", "bias"):
        if a[name]:
            require_shape(a.name_of(name), a[name], shape)


def _affine_dtypes(a: Arguments) -> None:
    require_float_or_like(a, "input", "weight", "bias")
    same_dtype("weight", "bias")(a)


def _statistics_fit(a: Arguments) -> None:
    shape = statistics_shape(a.input.shape, len(a.normalizedShape))
    for name in ("mean", "rstd"):
        if not a[name] or not a[name].size:
            continue  # an empty tensor stands for a statistic that is not wanted
        if a.family == "950":
            require_shape(a.name_of(name), a[name], shape)
        require_result_shape(a, name, shape)
    if a.family == "950":
        same_shape("mean", "rstd")(a)


_FORWARD_RULES = [_affine_dtypes, _normalized_shape_fits, same_shape("input", "out")]


@op(
    "aclnnLayerNorm",
    "aclnn_layer_norm.h",
    Input("input", FLOATS),
    _NORMALIZED_SHAPE,
    _WEIGHT,
    _BIAS,
    Real("eps"),
    Output("out", FLOATS),
    Output("meanOutOptional", FLOATS, alias="mean", optional=True),
    Output("rstdOutOptional", FLOATS, alias="rstd", optional=True),
    rules=[*_FORWARD_RULES, _statistics_fit],
    products="310B 910 A2 A3 950",
    widens=False,
    elementwise=True,
)
def layer_norm(
    input: Array,
    shape: Shape,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    impl_mode: int = 0,
    *,
    into: Array | None = None,
) -> Results:
    """Standardises over the last axes, then scales and shifts."""
    length, out = math.prod(shape), destination(into, input)
    means = np.zeros(statistics_shape(input.shape, len(shape)), np.float32)
    rstds = np.full_like(means, np.nan)
    weight, bias = (None if each is None else widened(each) for each in (weight, bias))
    for index, result in blocks(out, len(shape)) if input.size else ():
        rows, mean, rstd = widened(input[index]).reshape(-1, length), means[index], rstds[index]
        mean.flat[:] = rows.sum(1) / length
        deviations = rows - mean.reshape(-1, 1)
        rstd.flat[:] = inverse_deviation(np.vecdot(deviations, deviations) / length, eps)
        np.multiply(deviations.reshape(result.shape), rstd, out=result)
        apply_affine(result, weight, bias)
    return out, means, rstds


def _mode_suits_dtypes(a: Arguments) -> None:
    for name in ("input", "weight", "bias") if a.implMode == _KEEP_FLOAT16 else ():
        if a[name] and a[name].dtype is not DType.FLOAT16:
            raise invalid(f"{a.name_of(name)} has dtype {a[name].dtype}; implMode 2 needs FLOAT16")


op(
    "aclnnLayerNormWithImplMode",
    "aclnn_layer_norm.h",
    *layer_norm.parameters,
    Value("implMode", "int32_t", choices=range(3)),
    rules=[*_FORWARD_RULES, _mode_suits_dtypes, _statistics_fit],
    products="310B 910 A2 A3 950",
    widens=False,
    elementwise=True,
    summary="aclnnLayerNorm. Every mode computes as the precise one does.",
)(layer_norm.body)


def _row_suits_fast_kernel(a: Arguments) -> None:
    if a.input.size and (length := math.prod(a.normalizedShape)) > _LONGEST_FAST_ROW:
        raise refused(f"normalizedShape covers {length} elements; allowed: {_LONGEST_FAST_ROW}")


layer_norm.variant(
    "aclnnFastLayerNorm",
    rules=[*_FORWARD_RULES, _row_suits_fast_kernel, out_is_not_cast, _statistics_fit],
    products="A2 A3",
)


def _gradients_fit(a: Arguments) -> None:
    wanted = wanted_outputs(a, "gradInputOut", "gradWeightOut", "gradBiasOut")
    same_dtype("gradOut", "input")(a)
    require_float_or_like(a, "input", "weight")
    _normalized_shape_fits(a)
    rows = math.prod(a.input.shape[: -len(a.normalizedShape)])
    if a.mean.size != rows:
        raise invalid(f"mean is {a.mean}; it must have {rows} elements, one for each row of input")
    for name in wanted:
        if name == "gradInputOut":
            require_shape(name, a[name], a.input.shape)
        elif a[name].size != math.prod(a.normalizedShape):
            require_shape(name, a[name], a.normalizedShape)


@op(
    "aclnnLayerNormBackward",
    "aclnn_layer_norm_backward.h",
    Input("gradOut", FLOATS, shape="input"),
    Input("input", FLOATS),
    _NORMALIZED_SHAPE,
    Input("mean", FLOATS, promotes=False),
    Input("rstd", FLOATS, promotes=False, shape="mean"),
    _WEIGHT,
    _BIAS,
    Bools("outputMask", lengths=[3]),
    Output("gradInputOut", FLOATS, optional=True),
    Output("gradWeightOut", FLOATS, optional=True),
    Output("gradBiasOut", FLOATS, optional=True),
    rules=[_gradients_fit],
    elementwise=True,
)
def layer_norm_backward(
    grad: Array,
    input: Array,
    shape: Shape,
    mean: Array,
    rstd: Array,
    weight: Array | None,
    bias: Array | None,
    mask: tuple[bool, ...],
    *,
    launch: Launch,
) -> Results:
    """The gradients of aclnnLayerNorm."""
    unread(launch, "biasOptional")
    rows, length = mean.size, math.prod(shape)
    grad, rstd = grad.reshape(rows, length), rstd.reshape(rows, 1)
    standardized = (input.reshape(rows, length) - mean.reshape(rows, 1)) * rstd
    scaled = grad if weight is None else grad * weight.ravel()
    return (
        input_gradient(scaled, standardized, rstd, (1,)) if mask[0] else None,
        total(grad * standardized, (0,)) if mask[1] else None,
        total(grad, (0,)) if mask[2] else None,
    )
