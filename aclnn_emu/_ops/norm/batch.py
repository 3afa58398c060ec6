"""Batch normalisation.

Despite its name, saveInvstd holds the biased variance on every product but the 950.
"""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.norm.channels import FORMATS_OF_950, format_suits_low_rank, require_layout
from aclnn_emu._ops.norm.checks import (
    Wanted,
    require_float_or_like,
    wanted_gradients,
    warn_if_overwritten,
)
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
_FLOAT = kit.DType.FLOAT
_MANY_CHANNELS = 64  # from here on the A2 trains with its newer kernel: aclnn_batch_norm.cpp


def _per_channel(name: str) -> Input:
    return Input(name, kit.FLOATS, optional=True, promotes=False)


def _channel_axis(input: TensorInfo, chip: kit.Chip) -> int:
    if input.rank < 2:
        raise invalid(f"input is {input}; allowed ranks: 2 to 8")
    kit.require_plain_format(input)
    if chip.has_register_kernels and input.format_name in ("NHWC", "NDHWC"):
        if input.rank in (4, 5):
            return input.rank - 1
        # Other ranks are checked by the last axis, and then relabelled: aclnn_batch_norm.cpp.
        if input.shape[1] != input.shape[-1]:
            given = f"input is {input} in {input.format_name}"
            raise kit.refused(f"{given}; {chip.family} requires 4 or 5 dimensions for that format")
    return 1


def _other_axes(input: TensorInfo, chip: kit.Chip, *vectors: TensorInfo | None) -> Shape:
    """All but the axis of the channels, along which each of the vectors must lie."""
    axis = _channel_axis(input, chip)
    for each in vectors:
        kit.require_shape(each, (input.shape[axis],))
    return tuple(each for each in range(input.rank) if each != axis)


def _require_volume_format(input: TensorInfo, chip: kit.Chip) -> None:
    allowed = ("NCDHW", "NDHWC") if chip.has_register_kernels else ("NCDHW",)
    if input.rank == 5 and input.format_name not in allowed:
        form = input.format_name
        raise invalid(f"input has 5 dimensions and format {form}; allowed: {', '.join(allowed)}")


def _spread(vector: Array | None, default: float, axes: Shape) -> Array:
    """Shaped to broadcast along the channels."""
    return np.expand_dims(
        np.full(1, default, np.float32) if vector is None else vector.ravel(), axes
    )


def _has_newer_kernel(input: TensorInfo, chip: kit.Chip) -> bool:
    """For training. The vendor gives other ranks than 4 a format that it takes."""
    is_suited = input.rank > 1 and (input.rank != 4 or input.format_name == "NCHW")
    has_many = is_suited and input.shape[1] >= _MANY_CHANNELS
    return chip.has_register_kernels or (chip.has_buffer_kernels and has_many)


def _forward_axes(
    input: TensorInfo,
    weight: TensorInfo | None,
    bias: TensorInfo | None,
    runningMean: TensorInfo | None,
    runningVar: TensorInfo | None,
    training: bool,
    out: TensorInfo,
    saveMean: TensorInfo | None,
    saveInvstd: TensorInfo | None,
    is_newer: bool,
    chip: kit.Chip,
) -> Shape:
    saved = (saveMean, saveInvstd) if training else ()
    if None in saved:
        raise kit.missing(_SAVED[saved.index(None)])
    if training or not input.size:  # else nothing writes them
        for each in filter(None, (saveMean, saveInvstd)):
            kit.require_dtype(each.name, each.dtype, kit.FLOATS, "")
    if not input.size:
        return ()
    kit.require_same_format(input, out)
    kit.require_same_shape(input, out)
    _require_volume_format(input, chip)
    axes = _other_axes(input, chip, weight, bias, runningMean, runningVar, *saved)
    if chip.has_register_kernels:
        require_layout(input, chip, *FORMATS_OF_950)
    elif chip.has_buffer_kernels and training and input.format == kit.ND:  # as cards report
        require_layout(input, chip, "NCHW")
    format_suits_low_rank(input)
    if is_newer and training:  # that kernel's results are made like these
        kit.require_result_format(runningMean, saveMean)
        kit.require_result_format(runningVar, saveInvstd)
    kit.require_result_dtype(out, input.dtype)
    return axes


def _updates_in_place(
    input: TensorInfo, training: bool, planning: kit.Planning, *vectors: TensorInfo | None
) -> None:
    """The running statistics, unless they are cast or laid out anew: aclnn_batch_norm.cpp."""
    chip = planning.chip
    if training and input.size and (chip.has_split_cores or input.rank < 5):
        are_alike = all(each.dtype is input.dtype for each in vectors if each)
        for each in vectors[:2]:
            if each and (each.dtype is _FLOAT or (chip.has_register_kernels and are_alike)):
                kit.note_copy_onto_itself(planning, each)


@op(
    "aclnnBatchNorm",
    "aclnn_batch_norm.h",
    Input("input", kit.FLOATS),
    _per_channel("weight"),
    _per_channel("bias"),
    kit.InOut("runningMean", kit.FLOATS, optional=True, promotes=False),
    kit.InOut("runningVar", kit.FLOATS, optional=True, promotes=False),
    kit.Bool("training"),
    kit.Real("momentum"),
    kit.Real("eps"),
    Output("output", kit.FLOATS, alias="out"),
    *(Output(name, optional=True, broadcasts=True) for name in _SAVED),
    checks=[
        kit.provide("is_newer", _has_newer_kernel),
        kit.provide("axes", _forward_axes),
        kit.given(_updates_in_place, "input", "training", "planning", *_RUNNING, "weight", "bias"),
    ],
    may_alias=True,
)
def batch_norm(
    input: Array,
    weight: Array | None,
    bias: Array | None,
    runningMean: Array | None,
    runningVar: Array | None,
    training: bool,
    momentum: float,
    eps: float,
    axes: Shape,
    is_newer: bool,
    chip: kit.Chip,
) -> tuple[Array | float | None, ...]:
    """Standardises each channel. Before the 950, saveInvstd receives the variance."""
    if not input.size:
        return None, None, None, 0.0, np.nan
    old_mean, old_variance = _spread(runningMean, 0, axes), _spread(runningVar, 1, axes)
    result, mean, variance = (
        moments(input, axes) if training else (input - old_mean, old_mean, old_variance)
    )
    rstd = inverse_deviation(variance, eps)
    apply_affine(result, rstd * _spread(weight, 1, axes), _spread(bias, 0, axes))
    if not training:
        return None, None, result, None, None
    count = count_along(input, axes)
    # In the newer kernel, one sample gives NaN: batch_norm_v3_full_reduce.h.
    unbiased = variance * count / max(count - 1, 0 if is_newer else 1)
    return (
        ((1 - momentum) * old_mean + momentum * mean).ravel(),
        ((1 - momentum) * old_variance + momentum * unbiased).ravel(),
        result,
        mean.ravel(),
        (rstd if chip.has_register_kernels else variance).ravel(),
    )


def _mask_length(outputMask: tuple[bool, ...], chip: kit.Chip) -> None:
    if len(outputMask) < 3 or (chip.has_register_kernels and len(outputMask) > 3):
        # The vendor checks this along with the null pointers.
        message = f"outputMask has {len(outputMask)} values; allowed: 3"
        raise kit.Failure(kit.Status.PARAM_NULLPTR, message)


def _data_agree(gradOut: TensorInfo, input: TensorInfo, wanted: Wanted) -> None:
    kit.require_same_dtype(gradOut, input)
    kit.require_same_format(gradOut, input, wanted.of_input)
    kit.require_same_shape(gradOut, input, wanted.of_input)


def _require_running_pair(
    weight: TensorInfo | None, mean: TensorInfo | None, variance: TensorInfo | None
) -> None:
    """A null one is made in FLOAT, and the other is cast only beside a FLOAT weight."""
    given = mean or variance
    if given and not (mean and variance) and weight and weight.dtype is not _FLOAT:
        kit.require_result_dtype(given, _FLOAT)


def _stricter_on_950(
    gradOut: TensorInfo,
    input: TensorInfo,
    weight: TensorInfo | None,
    runningMean: TensorInfo | None,
    runningVar: TensorInfo | None,
    saveMean: TensorInfo | None,
    saveInvstd: TensorInfo | None,
    training: bool,
    gradWeight: TensorInfo | None,
    gradBias: TensorInfo | None,
    wanted: Wanted,
    chip: kit.Chip,
) -> None:
    if not chip.has_register_kernels:
        return
    running, saved = (runningMean, runningVar), (saveMean, saveInvstd)
    _require_volume_format(input, chip)
    require_float_or_like(gradOut, weight, *running, *saved)
    require_float_or_like(weight, wanted.of_weight, wanted.of_bias)
    for alike in ((gradOut, input, wanted.of_input), running, saved, (gradWeight, gradBias)):
        kit.require_same_dtype(*alike)
    used = [each for each in saved if each and (training or each.shape != (0,))]
    _other_axes(input, chip, *used, wanted.of_weight, wanted.of_bias)
    if any(wanted):  # batch_norm_grad_v3_tiling.cpp
        require_layout(input, chip, "NCHW", "NHWC", "NCDHW", "NDHWC")
        _require_running_pair(weight, *running)
    for each in wanted[1:] if training else ():
        kit.require_result_format(weight, each)


def _gradients_fit(
    input: TensorInfo,
    saveMean: TensorInfo | None,
    saveInvstd: TensorInfo | None,
    training: bool,
    wanted: Wanted,
    chip: kit.Chip,
) -> None:
    kit.require_result_dtype(wanted.of_input, input.dtype)
    channels = input.shape[_channel_axis(input, chip)]
    saved = (saveMean, saveInvstd) if training else (None, None)
    for each in saved:
        if each and each.size != channels:
            kit.require_result_shape(each, (channels,))
    for each in wanted[1:]:  # made like saveMean: batch_norm_backward.cpp
        kit.require_result_shape(each, saved[0].shape if saved[0] else (channels,))
    if wanted.of_input or not chip.has_register_kernels:
        format_suits_low_rank(input)


def _reshapes_succeed(
    input: TensorInfo,
    saveMean: TensorInfo | None,
    saveInvstd: TensorInfo | None,
    training: bool,
    wanted: Wanted,
    chip: kit.Chip,
) -> None:
    """Vectors get three more axes, and a frozen volume returns in NCDHW: norm_tensor_util.cpp."""
    if training:
        for each in filter(None, (saveMean, saveInvstd)):
            kit.require_shape(each, (each.size,))
    elif input.rank == 5 and wanted.of_input and not chip.has_register_kernels:
        require_layout(input, chip, "NCDHW")


def _fast_kernel_knows_format(
    input: TensorInfo, weight: TensorInfo | None, wanted: Wanted, chip: kit.Chip
) -> None:
    for each in wanted[1:]:
        kit.require_result_format(weight, each)
    # A long batch of small images gets the format on its way, but not the caller's back.
    samples, channels, *image = input.shape
    is_relabelled = samples > 1000 and channels > 1 and math.prod(image) <= 32
    if chip.has_buffer_kernels and (wanted.of_input if is_relabelled else any(wanted)):
        require_layout(input, chip, "NCHW", "NCDHW")  # batch_norm_grad_v3_base_tiling.cpp


_GRADIENT_CHECKS: list[kit.Function] = [
    _mask_length,
    wanted_gradients("gradInput", "gradWeight", "gradBias"),
    _data_agree,
    kit.provide("axes", kit.given(_other_axes, "input", "chip", "weight", *_RUNNING)),
    _stricter_on_950,
]


@op(
    "aclnnFastBatchNormBackward",
    "aclnn_fast_batch_norm_backward.h",
    Input("gradOut", kit.FLOATS),
    Input("input", kit.FLOATS),
    *map(_per_channel, ("weight", *_RUNNING, *_SAVED)),
    kit.Bool("training"),
    kit.Real("eps"),
    kit.Bools("outputMask"),
    kit.Value("version", "int"),
    Output("gradInput", kit.FLOATS, optional=True),
    Output("gradWeight", kit.FLOATS, optional=True, any_shape=True),
    Output("gradBias", kit.FLOATS, optional=True, any_shape=True),
    skips_if_empty="gradOut input",
    checks=[*_GRADIENT_CHECKS, _gradients_fit, _fast_kernel_knows_format],
    products="A2",
    may_alias=True,
    summary="aclnnBatchNormBackward. Both versions compute alike.",
)
def batch_norm_backward(
    gradOut: Array,
    input: Array,
    weight: Array | None,
    weight_info: TensorInfo | None,
    runningMean: Array | None,
    runningVar: Array | None,
    saveMean: Array | None,
    saveInvstd: Array | None,
    training: bool,
    eps: float,
    wanted: Wanted,
    axes: Shape,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array | None, Array | None, Array | None]:
    """The gradients of aclnnBatchNorm. Before the 950, saveInvstd is the variance."""
    launch.unused(*(_RUNNING if training else _SAVED))
    # Later kernels make the sums, and other ranks are reshaped: aclnn_batch_norm_backward.cpp.
    if chip.has_register_kernels and not training and wanted.of_input and input.ndim in (4, 5):
        warn_if_overwritten(launch, chip, "gradInput", *wanted.summed_inputs)
    mean, spread = (saveMean, saveInvstd) if training else (runningMean, runningVar)
    rstd = _spread(spread, 1, axes)
    if not (chip.has_register_kernels and training):
        rstd = inverse_deviation(rstd, eps)
    standardized = (input - _spread(mean, 0, axes)) * rstd
    scale, of_input = rstd * _spread(weight, 1, axes), None
    if wanted.of_input:
        of_input = (
            input_gradient(gradOut, standardized, scale, axes) if training else gradOut * scale
        )
    # The 950's kernel gives these in the dtype of weight: batch_norm_backward.cpp.
    dtype = weight_info.dtype if weight_info and chip.has_register_kernels and training else _FLOAT
    return (
        of_input,
        kit.rounded(total(gradOut * standardized, axes), dtype) if wanted.of_weight else None,
        kit.rounded(total(gradOut, axes), dtype) if wanted.of_bias else None,
    )


batch_norm_backward.variant(
    "aclnnBatchNormBackward",
    header="aclnn_batch_norm_backward.h",
    fixed={"version": 0},
    checks=[*_GRADIENT_CHECKS, *kit.in_kernel(_reshapes_succeed), _gradients_fit],
    products=kit.SINCE_910,
    summary="",
)
