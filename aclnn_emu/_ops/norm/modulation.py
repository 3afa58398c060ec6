"""x * (1 + scale) + shift with a scale and a shift for each sample, as in diffusion models."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.norm.checks import if_copied, require_float_or_like
from aclnn_emu._ops.norm.moments import apply_affine, input_gradient, standardize, summed_to, total

_RANKS = range(2, 9)


def _row(x: TensorInfo) -> Shape:
    return x.shape[-1:]


def _one_a_row(x: TensorInfo) -> Shape:
    return (*x.shape[:-1], 1)


_MODULATION = (Input("scale", kit.FLOATS), Input("shift", kit.FLOATS))
_AFFINE = [
    Input(f"{name}Optional", kit.FLOATS, shape=_row, alias=name, optional=True, promotes=False)
    for name in ("weight", "bias")
]


def _one_row_a_sample(x: TensorInfo, scale: TensorInfo | None, shift: TensorInfo | None) -> None:
    batch, width = x.shape[:-2], x.shape[-1]
    for each in (scale, shift):
        if each and each.shape not in ((*batch, width), (*batch, 1, width)):
            shapes = f"{[*batch, width]} or {[*batch, 1, width]}"
            raise invalid(f"{each.name} is {each}; {x.name} is {x}, so it must be {shapes}")


def _over_sequence(values: Array, x: Array) -> Array:
    return values.reshape(*x.shape[:-2], 1, x.shape[-1])


def modulated(x: Array, scale: Array, shift: Array) -> Array:
    return apply_affine(x * (1 + _over_sequence(scale, x)), None, _over_sequence(shift, x))


def _both_given(scale: TensorInfo | None, shift: TensorInfo | None) -> None:
    """Despite their names, and the page: op_api/aclnn_modulate.cpp."""
    if not scale or not shift:
        raise invalid("scaleOptional and shiftOptional must both be given")


def _empty_together(x: TensorInfo, scale: TensorInfo | None, shift: TensorInfo | None) -> None:
    if not x.size and any(each and each.size for each in (scale, shift)):
        raise invalid(f"{x.name} is {x}; the scale and the shift must be empty too")


op(
    "aclnnModulate",
    "",
    Input("self", kit.FLOATS, ranks=[3], alias="x"),
    Input("scaleOptional", kit.FLOATS, alias="scale", optional=True),
    Input("shiftOptional", kit.FLOATS, alias="shift", optional=True),
    Output("out", kit.FLOATS, shape="x"),
    checks=[
        kit.only_on(kit.SINCE_A2),
        kit.same_dtype("x", "scale", "shift", "out"),
        _both_given,
        _empty_together,
        _one_row_a_sample,
    ],
    products=kit.SINCE_A2,
    may_alias="x",
    summary="self * (1 + scale) + shift, with a row of each for each sample.",
)(modulated)


def _modulation_gradients_fit(
    input: TensorInfo,
    scale: TensorInfo | None,
    shift: TensorInfo | None,
    grad_input: TensorInfo,
    grad_scale: TensorInfo | None,
    grad_shift: TensorInfo | None,
) -> None:
    """All three results are cast to the dtype of grad_input: aclnn_modulate_backward.cpp."""
    kit.stop_if_empty(input, grad_input)
    kit.require_result_shape(grad_input, input.shape)
    for each in (grad_scale if scale else None, grad_shift if shift else None):
        kit.require_result_dtype(each, grad_input.dtype)
        kit.require_result_shape(each, input.shape[::2])


@op(
    "aclnnModulateBackward",
    "",
    Input("grad_output", kit.FLOATS, shape="input"),
    Input("input", kit.FLOATS, ranks=[3]),
    *(Input(name, kit.FLOATS, ranks=[2], optional=True) for name in ("scale", "shift")),
    Output("grad_input", kit.FLOATS, const=True),
    *(Output(name, kit.FLOATS, optional=True, const=True) for name in ("grad_scale", "grad_shift")),
    promotion=kit.in_float,
    checks=[
        kit.given(_empty_together, "input"),
        kit.given(_one_row_a_sample, "input"),
        _modulation_gradients_fit,
    ],
    products=kit.SINCE_A2,
    may_alias=True,
)
def modulate_backward(
    grad_output: Array,
    input: Array,
    scale: Array | None,
    shift_info: TensorInfo | None,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """The gradients of input * scale + shift: unlike aclnnModulate, it adds no 1 to scale."""
    # Both the page and the kernel, in vfusion/modulate_grad/op_kernel, have it so.
    launch.unused("shift")
    if scale is None or not shift_info:  # aclnn_modulate_backward.cpp asks both for their formats
        launch.warn_of_product("scale or shift is null; the page allows it, but a card crashes")
    of_shift = total(grad_output, (1,))[:, 0] if shift_info else None
    if scale is None:
        return grad_output, None, of_shift
    return grad_output * scale[:, None], total(grad_output * input, (1,))[:, 0], of_shift


_ADAPTIVE_CHECKS: list[kit.Function] = [
    kit.same_dtype("x", "scale", "shift", "out"),
    kit.same_dtype("weight", "bias"),
    kit.given(require_float_or_like, "x", "weight", "bias"),
    _one_row_a_sample,
]
_FORWARD_CHECKS = [
    *_ADAPTIVE_CHECKS,
    kit.same_dtype("x", "mean", "rstd"),
    kit.not_empty("x"),
    *(kit.keeps_format("x", each) for each in ("out", "mean", "rstd")),
]


@op(
    "aclnnAdaLayerNormV2",
    "",
    Input("x", kit.FLOATS, ranks=_RANKS),
    *_MODULATION,
    *_AFFINE,
    kit.Real("epsilon"),
    Output("out", kit.FLOATS, shape="x"),
    Output("meanOutOptional", kit.FLOATS, shape=_one_a_row, alias="mean", optional=True),
    Output("rstdOutOptional", kit.FLOATS, shape=_one_a_row, alias="rstd", optional=True),
    checks=_FORWARD_CHECKS,
    products=kit.SINCE_A2,
    may_alias="x",
)
def ada_layer_norm(
    x: Array, scale: Array, shift: Array, weight: Array | None, bias: Array | None, epsilon: float
) -> tuple[Array, Array, Array]:
    """aclnnLayerNorm over the last axis, then aclnnModulate."""
    result, mean, rstd = standardize(x, (-1,), epsilon)
    return modulated(apply_affine(result, weight, bias), scale, shift), mean, rstd


ada_layer_norm.variant(
    "aclnnAdaLayerNorm",
    header="aclnn_ada_layer_norm.h",
    fixed={"mean": None, "rstd": None},
    checks=[kit.same_dtype("x", "weight", "bias"), *_FORWARD_CHECKS],
    products=kit.A2_AND_A3,
)


def _affine_gradients_fit(
    x: TensorInfo,
    normalizedShape: Shape,
    weight: TensorInfo | None,
    bias: TensorInfo | None,
    gradWeightOut: TensorInfo | None,
    gradBiasOut: TensorInfo | None,
    planning: kit.Planning,
) -> list[TensorInfo | None]:
    """Those two, if a card writes them."""
    if normalizedShape != _row(x):
        raise invalid(f"normalizedShape is {list(normalizedShape)}; it must be {list(_row(x))}")
    for each in (gradWeightOut, gradBiasOut):
        kit.require_same_dtype(weight, bias, each)
        require_float_or_like(x, each)
        if each and each.size != x.shape[-1]:
            kit.require_shape(each, _row(x))
    return [if_copied(each, _row(x), planning) for each in (gradWeightOut, gradBiasOut)]


def _warn_of_nulls(
    weight: TensorInfo | None,
    bias: TensorInfo | None,
    out: TensorInfo | None,
    gradScaleOut: TensorInfo | None,
    gradShiftOut: TensorInfo | None,
    gradWeightOut: TensorInfo | None,
    gradBiasOut: TensorInfo | None,
    planning: kit.Planning,
) -> None:
    """aclnn_ada_layer_norm_backward.cpp reads these descriptors without asking if they exist."""
    outputs = out, gradScaleOut, gradShiftOut
    if not (weight and bias):
        names = "weightOptional or biasOptional"
    elif any((*outputs, gradWeightOut, gradBiasOut)) and not all(outputs):
        names = "gradInputOut, gradScaleOut or gradShiftOut"
    else:
        return
    planning.warn_of_product(f"{names} is null; the page allows it, but a card crashes")


@op(
    "aclnnAdaLayerNormBackward",
    "",
    Input("gradOut", kit.FLOATS, shape="x"),
    Input("input", kit.FLOATS, ranks=_RANKS, alias="x"),
    kit.Ints("normalizedShape"),
    *(Input(name, kit.FLOATS, shape=_one_a_row, promotes=False) for name in ("rstd", "mean")),
    *_MODULATION,
    *_AFFINE,
    Output("gradInputOut", kit.FLOATS, shape="x", alias="out", optional=True),
    Output("gradScaleOut", kit.FLOATS, shape="scale", optional=True),
    Output("gradShiftOut", kit.FLOATS, shape="shift", optional=True),
    Output("gradWeightOut", kit.FLOATS, optional=True, any_shape=True),
    Output("gradBiasOut", kit.FLOATS, optional=True, any_shape=True),
    checks=[
        kit.same_dtype("x", "gradOut", "gradScaleOut", "gradShiftOut"),
        *_ADAPTIVE_CHECKS,
        # The vendor's tests accept FLOAT statistics and an empty batch; its source does not.
        kit.given(require_float_or_like, "x", "mean", "rstd"),
        kit.provide("written", _affine_gradients_fit),
        _warn_of_nulls,
    ],
    products=kit.A2_AND_A3,
    may_alias=True,
)
def ada_layer_norm_backward(
    gradOut: Array,
    x: Array,
    rstd: Array,
    mean: Array,
    scale: Array,
    shift_info: TensorInfo,
    weight: Array | None,
    bias: Array | None,
    written: list[TensorInfo | None],
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """The gradients of aclnnAdaLayerNormV2."""
    launch.unused("shift")
    standardized, grad = (x - mean) * rstd, gradOut * (1 + _over_sequence(scale, x))
    normalized = apply_affine(standardized.copy(), weight, bias)
    return (
        input_gradient(grad if weight is None else grad * weight, standardized, rstd, (-1,)),
        total(gradOut * normalized, (-2,)).reshape(scale.shape),
        total(gradOut, (-2,)).reshape(shift_info.shape),
        summed_to(grad * standardized, x.shape[-1:]) if written[0] else None,
        summed_to(grad, x.shape[-1:]) if written[1] else None,
    )
