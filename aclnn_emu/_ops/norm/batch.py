"""Batch normalisation.

Despite its name, saveInvstd holds the biased variance on every product but the 950.
"""

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._ops.activation.checks import (
    NOT_310P,
    out_is_not_cast,
    require_result_dtype,
    require_result_shape,
    unread,
)
from aclnn_emu._ops.kit import (
    FLOATS,
    Arguments,
    Array,
    Bool,
    Bools,
    InOut,
    Input,
    Launch,
    Output,
    Real,
    Shape,
    Value,
    done_if_empty,
    invalid,
    missing,
    op,
    plain_format,
    require_shape,
    same_dtype,
    same_format,
    same_shape,
)
from aclnn_emu._ops.norm.checks import require_float_or_like, wanted_outputs
from aclnn_emu._ops.norm.moments import (
    apply_affine,
    input_gradient,
    inverse_deviation,
    moments,
    total,
)
from aclnn_emu._ops.reduction.axes import count_along

_RUNNING = ("runningMean", "runningVar")
_SAVED = ("saveMean", "saveInvstd")


def _per_channel(name: str) -> Input:
    return Input(name, FLOATS, optional=True, promotes=False)


def _find_channels(a: Arguments, *vectors: str) -> int:
    """Also gives the body `axes`, which are all the others."""
    x = a.input
    if x.rank < 2:
        raise invalid(f"input is {x}; allowed ranks: 2 to 8")
    plain_format("input")(a)
    channels_last = a.family == "950" and x.format_name in ("NHWC", "NDHWC")
    axis = x.rank - 1 if channels_last else 1
    a.axes = tuple(each for each in range(x.rank) if each != axis)
    for name in vectors:
        if a[name]:
            require_shape(name, a[name], (x.shape[axis],))
    return int(x.shape[axis])


def _require_volume_format(a: Arguments) -> None:
    allowed = ("NCDHW", "NDHWC") if a.family == "950" else ("NCDHW",)
    if a.input.rank == 5 and a.input.format_name not in allowed:
        form = a.input.format_name
        raise invalid(f"input has 5 dimensions and format {form}; allowed: {', '.join(allowed)}")


def _spread(vector: Array | None, default: float, axes: Shape) -> Array:
    """Shaped to broadcast along the channels."""
    return np.expand_dims(
        np.full(1, default, np.float32) if vector is None else vector.ravel(), axes
    )


def _forward_operands(a: Arguments) -> None:
    for name in _SAVED:
        if a.training and a[name] is None:
            raise missing(name)
    a.axes = ()
    if a.input.size:
        same_format("input", "out")(a)
        same_shape("input", "out")(a)
        _require_volume_format(a)
        _find_channels(a, "weight", "bias", *_RUNNING, *(_SAVED if a.training else ()))
        out_is_not_cast(a)


@op(
    "aclnnBatchNorm",
    "aclnn_batch_norm.h",
    Input("input", FLOATS),
    _per_channel("weight"),
    _per_channel("bias"),
    InOut("runningMean", FLOATS, optional=True, promotes=False),
    InOut("runningVar", FLOATS, optional=True, promotes=False),
    Bool("training"),
    Real("momentum"),
    Real("eps"),
    Output("output", FLOATS, alias="out"),
    Output("saveMean", FLOATS, optional=True),
    Output("saveInvstd", FLOATS, optional=True),
    rules=[_forward_operands],
    elementwise=True,
)
def batch_norm(
    input: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    training: bool,
    momentum: float,
    eps: float,
    *,
    axes: Shape,
    family: str,
) -> tuple[Array | float | None, ...]:
    """Standardises each channel. Before the 950, saveInvstd receives the variance."""
    if not input.size:
        return None, None, None, 0.0, np.nan
    old_mean, old_variance = _spread(running_mean, 0, axes), _spread(running_var, 1, axes)
    result, mean, variance = (
        moments(input, axes) if training else (input - old_mean, old_mean, old_variance)
    )
    rstd = inverse_deviation(variance, eps)
    apply_affine(result, rstd * _spread(weight, 1, axes), _spread(bias, 0, axes))
    if not training:
        return None, None, result, None, None
    unbiased = variance * count_along(input, axes) / (count_along(input, axes) - 1)
    return (
        (1 - momentum) * old_mean + momentum * mean,
        (1 - momentum) * old_variance + momentum * unbiased,
        result,
        mean,
        rstd if family == "950" else variance,
    )


def _backward_operands(a: Arguments) -> None:
    if len(a.outputMask) < 3 or (a.family == "950" and len(a.outputMask) > 3):
        # The vendor checks this along with the null pointers.
        message = f"outputMask has {len(a.outputMask)} values; allowed: 3"
        raise Failure(Status.PARAM_NULLPTR, message)
    wanted = wanted_outputs(a, "gradInput", "gradWeight", "gradBias")
    data = ("gradOut", "input", *(name for name in wanted if name == "gradInput"))
    vectors = [name for name in wanted if name != "gradInput"]
    same_dtype("gradOut", "input")(a)
    same_format(*data)(a)
    same_shape(*data)(a)
    channels = _find_channels(a, "weight", *_RUNNING)
    if a.family == "950":
        _require_volume_format(a)
        _stricter_on_950(a, data, vectors)
    if "gradInput" in wanted:
        require_result_dtype(a, "gradInput", a.input.dtype)
    for name in (*vectors, *(_SAVED if a.training else ())):
        if a[name] and a[name].size != channels:
            require_result_shape(a, name, (channels,))


def _stricter_on_950(a: Arguments, data: tuple[str, ...], vectors: list[str]) -> None:
    require_float_or_like(a, "gradOut", "weight", *_RUNNING, *_SAVED)
    require_float_or_like(a, "weight", *vectors)
    for names in (data, _RUNNING, _SAVED, ("gradWeight", "gradBias")):
        same_dtype(*names)(a)
    saved = [name for name in _SAVED if a[name] and (a.training or a[name].shape != (0,))]
    _find_channels(a, *saved, *vectors)


_BACKWARD_INPUTS = (
    Input("gradOut", FLOATS),
    Input("input", FLOATS),
    *map(_per_channel, ("weight", *_RUNNING, *_SAVED)),
    Bool("training"),
    Real("eps"),
    Bools("outputMask"),
)
_BACKWARD_OUTPUTS = [
    Output(name, FLOATS, optional=True) for name in ("gradInput", "gradWeight", "gradBias")
]
_BACKWARD_RULES = [done_if_empty("gradOut", "input"), _backward_operands]


@op(
    "aclnnBatchNormBackward",
    "aclnn_batch_norm_backward.h",
    *_BACKWARD_INPUTS,
    *_BACKWARD_OUTPUTS,
    rules=_BACKWARD_RULES,
    products=NOT_310P,
    elementwise=True,
)
def batch_norm_backward(
    grad: Array,
    input: Array,
    weight: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    save_mean: Array | None,
    save_invstd: Array | None,
    training: bool,
    eps: float,
    mask: tuple[bool, ...],
    version: int = 0,
    *,
    axes: Shape,
    family: str,
    launch: Launch,
) -> tuple[Array | None, Array | None, Array | None]:
    """The gradients of aclnnBatchNorm. Before the 950, saveInvstd is the variance."""
    unread(launch, *(_RUNNING if training else _SAVED))
    mean, spread = (save_mean, save_invstd) if training else (running_mean, running_var)
    rstd = _spread(spread, 1, axes)
    if family != "950" or not training:
        rstd = inverse_deviation(rstd, eps)
    standardized = (input - _spread(mean, 0, axes)) * rstd
    scale, of_input = rstd * _spread(weight, 1, axes), None
    if mask[0]:
        of_input = input_gradient(grad, standardized, scale, axes) if training else grad * scale
    return (
        of_input,
        total(grad * standardized, axes) if mask[1] else None,
        total(grad, axes) if mask[2] else None,
    )


op(
    "aclnnFastBatchNormBackward",
    "aclnn_fast_batch_norm_backward.h",
    *_BACKWARD_INPUTS,
    Value("version", "int"),
    *_BACKWARD_OUTPUTS,
    rules=_BACKWARD_RULES,
    products="A2",
    elementwise=True,
    summary="aclnnBatchNormBackward. Both versions compute alike.",
)(batch_norm_backward.body)
