"""Normalisation of each sample by groups of channels, or by single channels."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.norm.checks import Wanted, require_float_or_like, wanted_gradients
from aclnn_emu._ops.norm.moments import (
    apply_affine,
    input_gradient,
    inverse_deviation,
    moments,
    total,
)

_SIZES = (kit.Value("N"), kit.Value("C"), kit.Value("HxW"), kit.Value("group"))
_WITHIN_GROUP = (2, 3)  # of (sample, group, channel of the group, position)
_MOST_CHANNELS, _MOST_IN_GROUP = 240_000, 8000  # of the gradient
_WRAPPED_CHANNELS = range(20_000, 80_001)  # certain to be summed wrongly on any number of cores
_SAMPLES_SUMMED_IN_TILES = 1820
_INSTANCE_PRODUCTS = "310P"
_INSTANCE_TYPES = kit.FLOATS - {DType.BF16}


def _whole_groups(C: int, group: int) -> None:
    if group <= 0 or C % group:
        raise invalid(f"group is {group}; it must be positive and divide C, {C}")


def _sizes_describe_self(self: TensorInfo, N: int, C: int, HxW: int, eps: float) -> None:
    sizes = (*self.shape[:2], math.prod(self.shape[2:]))
    for (name, value), size in zip({"N": N, "C": C, "HxW": HxW}.items(), sizes, strict=True):
        if value != size:
            raise invalid(f"{name} is {value}; self is {self}, so it must be {size}")
    if not eps > 0:
        raise invalid(f"eps is {eps}; it must be positive")
    if self.format_name in ("NHWC", "HWCN", "NDHWC"):
        raise invalid(f"self has format {self.format_name}; its channels must come second")


def omits_statistics(
    x: TensorInfo, gamma: TensorInfo | None, group: int, planning: kit.Planning
) -> bool:
    """The 310P's kernels for images have no way to store them: group_norm_silu_b16.h."""
    if not (planning.chip.has_ported_kernels and x.size):
        return False
    positions, block = math.prod(x.shape[2:]), 32 // x.dtype.itemsize
    if positions == 1:
        if x.shape[1] > block * group:  # group_norm_silu_hw1_b16.h
            planning.warn_of_product(
                f"{x.name} is {x}; with one element in a channel, a card stores only the first "
                f"{block} of a group"
            )
        return False
    if x.shape[0] > 1 or group != 32 or x.dtype is not DType.FLOAT16:
        # For small channels it stores whole runs of them: group_norm_silu_g16.h.
        run = 2048 if x.dtype is DType.FLOAT else 32
        return positions >= block or x.shape[0] * group % run > 0
    # One such image has a kernel of its own, for diffusion models: group_norm_silu_sd.h.
    if gamma and gamma.dtype is DType.FLOAT:
        planning.warn_of_product("gamma is FLOAT; for this shape a card reads it as FLOAT16")
    if positions % 8 or x.size // group % 16:
        planning.warn_of_product(
            f"{x.name} is {x}; for one image in 32 groups, a card handles only channels of a "
            "multiple of 8 elements, and groups of a multiple of 16"
        )
    return True


def skips_lone_elements(chip: kit.Chip) -> bool:
    """Whether a group of one element gives beta, whatever it holds: group_norm_silu_hw1_b32.h."""
    return chip.has_buffer_kernels or chip.has_ported_kernels


def normalized_groups(
    x: Array,
    gamma: Array | None,
    beta: Array | None,
    group: int,
    eps: float,
    skips_lone: bool = False,
) -> tuple[Array | None, Array, Array]:
    """And the means and inverse deviations."""
    groups = len(x), group
    if not x.size:
        return None, np.zeros(groups), np.full(groups, np.nan)
    if skips_lone and x.size == math.prod(groups):
        rstd = inverse_deviation(np.zeros(groups, x.dtype), eps)
        y = apply_affine(np.zeros_like(rstd), None, beta)
        return y.reshape(x.shape), x.reshape(groups).copy(), rstd
    result, mean, variance = moments(x.reshape(*groups, x.shape[1] // group, -1), _WITHIN_GROUP)
    rstd = inverse_deviation(variance, eps)
    gamma, beta = (None if each is None else each.reshape(group, -1, 1) for each in (gamma, beta))
    apply_affine(result, rstd if gamma is None else rstd * gamma, beta)
    return result.reshape(x.shape), mean.reshape(groups), rstd.reshape(groups)


@op(
    "aclnnGroupNorm",
    "aclnn_group_norm.h",
    Input("self", kit.FLOATS, ranks=range(2, 9)),
    Input("gamma", kit.FLOATS, optional=True, shape=lambda C: (C,)),
    Input("beta", kit.FLOATS, optional=True, shape=lambda C: (C,)),
    *_SIZES,
    kit.Real("eps"),
    Output("out", kit.FLOATS, shape="self"),
    Output("meanOut", kit.FLOATS, shape=lambda N, group: (N, group)),
    Output("rstdOut", kit.FLOATS, shape="meanOut"),
    checks=[
        kit.same_dtype("self", "gamma", "beta", "out", "meanOut", "rstdOut"),
        _whole_groups,
        _sizes_describe_self,
        kit.same_format("self", "out"),
        kit.plain_format("self"),
        kit.provide("infers", kit.given(omits_statistics, x="self")),
        kit.provide("skips_lone", skips_lone_elements),
    ],
    may_alias=True,
)
def group_norm(
    self: Array,
    gamma: Array | None,
    beta: Array | None,
    group: int,
    eps: float,
    infers: bool,
    skips_lone: bool,
) -> tuple[Array | None, ...]:
    """Standardises each group of channels of each sample, then scales and shifts."""
    y, mean, rstd = normalized_groups(self, gamma, beta, group, eps, skips_lone)
    return (y, None, None) if infers else (y, mean, rstd)


def _has_mask(outputMask: tuple[bool, ...] | None) -> None:
    if outputMask is None:  # with this status: aclnn_group_norm_backward.cpp
        raise invalid("outputMask is null; it must have 3 values")


def _gradients_fit(
    gradOut: TensorInfo,
    input: TensorInfo,
    mean: TensorInfo,
    rstd: TensorInfo,
    gamma: TensorInfo | None,
    C: int,
    wanted: Wanted,
    chip: kit.Chip,
) -> None:
    require_float_or_like(gradOut, mean)
    kit.require_same_dtype(gradOut, input, None if chip.has_register_kernels else mean)
    kit.require_same_dtype(mean, rstd, gamma)
    kit.require_same_dtype(input, wanted.of_input)
    kit.require_shape(wanted.of_input, input.shape)
    for each in (wanted.of_weight, wanted.of_bias):
        kit.require_same_dtype(mean, each)
        kit.require_shape(each, gamma.shape if gamma else (C,))


def _sizes_are_allowed(N: int, C: int, HxW: int, group: int, chip: kit.Chip) -> None:
    if min(N, C, HxW) < 0:
        raise invalid(f"N, C and HxW are {N}, {C} and {HxW}; none can be negative")
    # group_norm_grad_tiling_arch35.cpp, and group_norm_grad_empty_tiling_arch35.cpp too
    if chip.has_register_kernels and _MOST_IN_GROUP * group < C:
        raise kit.refused(f"C is {C} in {group} groups; allowed: {_MOST_IN_GROUP} in a group")
    if chip.has_buffer_kernels and min(_MOST_CHANNELS, _MOST_IN_GROUP * group) < C:
        allowed = f"{_MOST_CHANNELS}, and {_MOST_IN_GROUP} in a group"
        raise invalid(f"C is {C} in {group} groups; allowed on {chip.family}: {allowed}")


def _sizes_describe_operands(
    gradOut: TensorInfo,
    input: TensorInfo,
    mean: TensorInfo,
    rstd: TensorInfo,
    gamma: TensorInfo | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    chip: kit.Chip,
) -> None:
    data, statistics = N * C * HxW, N * group
    sizes = (gradOut, data), (input, data), (mean, statistics), (rstd, statistics), (gamma, C)
    for each, size in sizes:
        if each and each.size != size:
            raise invalid(f"{each.name} is {each}; N, C, HxW and group give it {size} elements")
    if not (chip.has_register_kernels and C):
        kit.stop_if_empty(input)


def _default_gamma_suits_mean(
    input: TensorInfo, mean: TensorInfo, gamma: TensorInfo | None
) -> None:
    """A null one is made in the dtype of the data: aclnn_group_norm_backward.cpp."""
    if not gamma and mean.dtype is not input.dtype:
        given = f"gamma is null and mean has dtype {mean.dtype}"
        raise kit.refused(f"{given}; a card then requires that of input, {input.dtype}")


def _written_gradients(
    gradOut: TensorInfo,
    input: TensorInfo,
    mean: TensorInfo,
    C: int,
    group: int,
    gradGammaOut: TensorInfo | None,
    gradBetaOut: TensorInfo | None,
    wanted: Wanted,
) -> Wanted:
    """The 950 neither reshapes an empty batch nor heeds its mask: aclnn_group_norm_backward.cpp."""
    if input.size:
        return wanted
    start = mean.size // group, C
    if input.shape[:2] != start or gradOut.shape != input.shape:
        given = f"gradOut is {gradOut} and input is {input}"
        raise kit.refused(f"{given}; when empty, they need one shape that starts {list(start)}")
    for each in (gradGammaOut, gradBetaOut):
        if not each:
            raise kit.refused(f"input is {input}; gradGammaOut and gradBetaOut must then be given")
        kit.require_result_shape(each, (C,))
        kit.require_result_dtype(each, mean.dtype)
    return Wanted(wanted.of_input, gradGammaOut, gradBetaOut)


def group_gradients(
    grad: Array, x: Array, mean: Array, rstd: Array, gamma: Array | None, wanted: Wanted
) -> tuple[Array | None, Array | None, Array | None]:
    """`grad` has the axes of _WITHIN_GROUP; the others only need the right sizes."""
    samples, groups, in_group, _ = grad.shape
    rstd = rstd.reshape(samples, groups, 1, 1)
    standardized = (x.reshape(grad.shape) - mean.reshape(rstd.shape)) * rstd
    scaled = grad if gamma is None else grad * gamma.reshape(groups, -1, 1)
    of_input = None
    if wanted.of_input:
        of_input = input_gradient(scaled, standardized, rstd, _WITHIN_GROUP).reshape(x.shape)
    channels = (groups * in_group,) if gamma is None else gamma.shape
    return (
        of_input,
        total(grad * standardized, (0, 3)).reshape(channels) if wanted.of_weight else None,
        total(grad, (0, 3)).reshape(channels) if wanted.of_bias else None,
    )


def _sums_go_wrong(N: int, C: int, dtype: DType, launch: kit.Launch) -> bool:
    """Whether a card fails to add up the samples' gradients of gamma and beta."""
    product, is_half = launch.machine.product, dtype in kit.HALVES
    if product.chip.has_register_kernels:  # it casts 64 channels of a tile: group_norm_grad_base.h
        return is_half and N >= _SAMPLES_SUMMED_IN_TILES and 64 * product.vector_cores < C
    # The step from one partial sum to the next is cut to 16 bits: group_norm_grad.h.
    return product.chip.has_buffer_kernels and (2 if is_half else 4) < N and C in _WRAPPED_CHANNELS


@op(
    "aclnnGroupNormBackward",
    "aclnn_group_norm_backward.h",
    Input("gradOut", kit.FLOATS),
    Input("input", kit.FLOATS),
    Input("mean", kit.FLOATS),
    Input("rstd", kit.FLOATS),
    Input("gamma", kit.FLOATS, optional=True),
    *_SIZES,
    kit.Bools("outputMask", lengths=[3], optional=True),
    Output("gradInput", kit.FLOATS, optional=True),
    Output("gradGammaOut", kit.FLOATS, optional=True),
    Output("gradBetaOut", kit.FLOATS, optional=True),
    checks=[
        _has_mask,
        wanted_gradients(
            "gradInput",
            "gradGammaOut",
            "gradBetaOut",
            error=lambda name: invalid(f"{name} is null, but outputMask asks for it"),
        ),
        _gradients_fit,
        _whole_groups,
        _sizes_are_allowed,
        _sizes_describe_operands,
        _default_gamma_suits_mean,
        kit.provide("wanted", _written_gradients),
    ],
    products=kit.SINCE_910,
    may_alias=True,
)
def group_norm_backward(
    gradOut: Array,
    input: Array,
    mean: Array,
    rstd: Array,
    gamma: Array | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    wanted: Wanted,
    mean_info: TensorInfo,
    launch: kit.Launch,
) -> tuple[Array | None, Array | None, Array | None]:
    """The gradients of aclnnGroupNorm."""
    if HxW and wanted.summed_inputs and _sums_go_wrong(N, C, mean_info.dtype, launch):
        launch.warn_of_product(
            f"N is {N} and C is {C}; with so many in {mean_info.dtype}, a card gets the gradients "
            "of gamma and beta wrong"
        )
    grad = gradOut.reshape(N, group, C // group, HxW)
    return group_gradients(grad, input, mean, rstd, gamma, wanted)


def _instance_channel_axis(
    x: TensorInfo, gamma: TensorInfo, dataFormat: str | None, chip: kit.Chip, planning: kit.Planning
) -> int:
    if dataFormat is None:
        raise kit.missing("dataFormat")
    if not dataFormat.startswith(("NCHW", "NHWC")):
        raise invalid(f'dataFormat is "{dataFormat}"; allowed: "NCHW", "NHWC"')
    if planning.modes.names_product and chip.family not in _INSTANCE_PRODUCTS.split():
        raise invalid(
            f"the product is {chip.family}; the operator exists only on {_INSTANCE_PRODUCTS}"
        )
    axis = 1 if dataFormat.startswith("NCHW") else 3
    kit.require_shape(gamma, (x.shape[axis],))
    return axis


def _instance_shapes(
    x: TensorInfo,
    gamma: TensorInfo,
    beta: TensorInfo,
    y: TensorInfo,
    mean: TensorInfo,
    variance: TensorInfo,
    channel_axis: int,
) -> None:
    if beta.shape != gamma.shape:
        raise kit.refused(f"beta is {beta}; it must have the shape of gamma, {gamma}")
    samples, channels = x.shape[0], gamma.size
    kit.require_result_shape(y, x.shape)
    shape = (samples, channels, 1, 1) if channel_axis == 1 else (samples, 1, 1, channels)
    kit.require_result_shape(mean, shape)
    kit.require_result_shape(variance, shape)


@op(
    "aclnnInstanceNorm",
    "aclnn_instance_norm.h",
    Input("x", _INSTANCE_TYPES, ranks=[4]),
    Input("gamma", _INSTANCE_TYPES),
    Input("beta", _INSTANCE_TYPES, ranks=[1]),
    kit.Text("dataFormat"),
    kit.Real("eps"),
    Output("y", _INSTANCE_TYPES),
    Output("mean", _INSTANCE_TYPES),
    Output("variance", _INSTANCE_TYPES),
    checks=[
        kit.provide("channel_axis", _instance_channel_axis),
        kit.same_dtype("x", "gamma", "beta", "y", "mean", "variance"),
        kit.done_if_empty("x", "beta", "y", "mean", "variance"),
        _instance_shapes,
    ],
    products=_INSTANCE_PRODUCTS,
    may_alias=True,
)
def instance_norm(
    x: Array, gamma: Array, beta: Array, eps: float, channel_axis: int
) -> tuple[Array, Array, Array]:
    """Standardises each channel of each sample, then scales and shifts."""
    axes, shape = ((2, 3), (-1, 1, 1)) if channel_axis == 1 else ((1, 2), (-1,))
    result, mean, variance = moments(x, axes)
    scale = inverse_deviation(variance, eps) * gamma.reshape(shape)
    return apply_affine(result, scale, beta.reshape(shape)), mean, variance
