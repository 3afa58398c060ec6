"""Normalisation of each sample by groups of channels, or by single channels."""

import math

import numpy as np

from aclnn_emu._ops.activation.checks import NOT_310P, require_result_shape
from aclnn_emu._ops.kit import (
    FLOATS,
    Arguments,
    Array,
    Bools,
    DType,
    Input,
    Output,
    Real,
    Text,
    Value,
    done_if_empty,
    invalid,
    missing,
    op,
    plain_format,
    refused,
    require_shape,
    same_dtype,
    same_format,
)
from aclnn_emu._ops.norm.checks import require_float_or_like, wanted_outputs
from aclnn_emu._ops.norm.moments import (
    apply_affine,
    input_gradient,
    inverse_deviation,
    moments,
    total,
)

_SIZES = (Value("N"), Value("C"), Value("HxW"), Value("group"))
_WITHIN_GROUP = (2, 3)  # of (sample, group, channel of the group, position)
_MOST_CHANNELS, _MOST_IN_GROUP = 240_000, 8000  # of the gradient, on A2 and A3
_INSTANCE_TYPES = FLOATS - {DType.BF16}


def _whole_groups(a: Arguments) -> None:
    if a.group <= 0 or a.C % a.group:
        raise invalid(f"group is {a.group}; it must be positive and divide C, {a.C}")


def _sizes_describe_self(a: Arguments) -> None:
    sizes = (*a.self.shape[:2], math.prod(a.self.shape[2:]))
    for name, size in zip(("N", "C", "HxW"), sizes, strict=True):
        if a[name] != size:
            raise invalid(f"{name} is {a[name]}; self is {a.self}, so it must be {size}")
    if not a.eps > 0:
        raise invalid(f"eps is {a.eps}; it must be positive")
    if a.self.format_name in ("NHWC", "HWCN", "NDHWC"):
        raise invalid(f"self has format {a.self.format_name}; its channels must come second")


@op(
    "aclnnGroupNorm",
    "aclnn_group_norm.h",
    Input("self", FLOATS, ranks=range(2, 9)),
    Input("gamma", FLOATS, optional=True, shape=lambda a: (a.C,)),
    Input("beta", FLOATS, optional=True, shape=lambda a: (a.C,)),
    *_SIZES,
    Real("eps"),
    Output("out", FLOATS, shape="self"),
    Output("meanOut", FLOATS, shape=lambda a: (a.N, a.group)),
    Output("rstdOut", FLOATS, shape="meanOut"),
    rules=[
        same_dtype("self", "gamma", "beta", "out", "meanOut", "rstdOut"),
        _whole_groups,
        _sizes_describe_self,
        same_format("self", "out"),
        plain_format("self"),
    ],
    elementwise=True,
)
def group_norm(
    self: Array,
    gamma: Array | None,
    beta: Array | None,
    samples: int,
    channels: int,
    positions: int,
    groups: int,
    eps: float,
) -> tuple[Array | None, Array | float, Array | float]:
    """Standardises each group of channels of each sample, then scales and shifts."""
    if not self.size:
        return None, 0.0, np.nan
    result, mean, variance = moments(self.reshape(samples, groups, -1, positions), _WITHIN_GROUP)
    rstd = inverse_deviation(variance, eps)
    gamma, beta = (None if each is None else each.reshape(groups, -1, 1) for each in (gamma, beta))
    return apply_affine(result, rstd if gamma is None else rstd * gamma, beta), mean, rstd


def _group_gradients_fit(a: Arguments) -> None:
    wanted = wanted_outputs(
        a,
        "gradInput",
        "gradGammaOut",
        "gradBetaOut",
        error=lambda name: invalid(f"{name} is null, but outputMask asks for it"),
    )
    require_float_or_like(a, "gradOut", "mean")
    same_dtype("gradOut", "input", *(() if a.family == "950" else ("mean",)))(a)
    same_dtype("mean", "rstd", "gamma")(a)
    for name in wanted:
        same_dtype("input" if name == "gradInput" else "mean", name)(a)
        of_gamma = a.gamma.shape if a.gamma else (a.C,)
        require_shape(name, a[name], a.input.shape if name == "gradInput" else of_gamma)


def _sizes_describe_operands(a: Arguments) -> None:
    if min(a.N, a.C, a.HxW) < 0:
        raise invalid(f"N, C and HxW are {a.N}, {a.C} and {a.HxW}; none can be negative")
    if a.family in ("A2", "A3") and min(_MOST_CHANNELS, _MOST_IN_GROUP * a.group) < a.C:
        allowed = f"{_MOST_CHANNELS}, and {_MOST_IN_GROUP} in a group"
        raise invalid(f"C is {a.C} in {a.group} groups; allowed on {a.family}: {allowed}")
    data, statistics = a.N * a.C * a.HxW, a.N * a.group
    sizes = {"gradOut": data, "input": data, "mean": statistics, "rstd": statistics, "gamma": a.C}
    for name, size in sizes.items():
        if a[name] and a[name].size != size:
            raise invalid(f"{name} is {a[name]}; N, C, HxW and group give it {size} elements")
    if a.family != "950" or not a.C:
        done_if_empty("input")(a)


@op(
    "aclnnGroupNormBackward",
    "aclnn_group_norm_backward.h",
    Input("gradOut", FLOATS),
    Input("input", FLOATS),
    Input("mean", FLOATS),
    Input("rstd", FLOATS),
    Input("gamma", FLOATS, optional=True),
    *_SIZES,
    Bools("outputMask", lengths=[3]),
    Output("gradInput", FLOATS, optional=True),
    Output("gradGammaOut", FLOATS, optional=True),
    Output("gradBetaOut", FLOATS, optional=True),
    rules=[_group_gradients_fit, _whole_groups, _sizes_describe_operands],
    products=NOT_310P,
    elementwise=True,
)
def group_norm_backward(
    grad: Array,
    input: Array,
    mean: Array,
    rstd: Array,
    gamma: Array | None,
    samples: int,
    channels: int,
    positions: int,
    groups: int,
    mask: tuple[bool, ...],
) -> tuple[Array | None, Array | None, Array | None]:
    """The gradients of aclnnGroupNorm."""
    shape = (samples, groups, channels // groups, positions)
    grad, rstd = grad.reshape(shape), rstd.reshape(samples, groups, 1, 1)
    standardized = (input.reshape(shape) - mean.reshape(rstd.shape)) * rstd
    scaled = grad if gamma is None else grad * gamma.reshape(groups, -1, 1)
    return (
        input_gradient(scaled, standardized, rstd, _WITHIN_GROUP) if mask[0] else None,
        total(grad * standardized, (0, 3)) if mask[1] else None,
        total(grad, (0, 3)) if mask[2] else None,
    )


def _instance_layout(a: Arguments) -> None:
    if a.dataFormat is None:
        raise missing("dataFormat")
    if not a.dataFormat.startswith(("NCHW", "NHWC")):
        raise invalid(f'dataFormat is "{a.dataFormat}"; allowed: "NCHW", "NHWC"')
    if a.planning.modes.names_product and a.family != "310P":
        raise invalid(f"the product is {a.family}; the operator exists only on 310P")
    a.channel_axis = 1 if a.dataFormat.startswith("NCHW") else 3
    require_shape("gamma", a.gamma, (a.x.shape[a.channel_axis],))


def _instance_shapes(a: Arguments) -> None:
    if a.beta.shape != a.gamma.shape:
        raise refused(f"beta is {a.beta}; it must have the shape of gamma, {a.gamma}")
    samples, channels = a.x.shape[0], a.gamma.size
    require_result_shape(a, "y", a.x.shape)
    shape = (samples, channels, 1, 1) if a.channel_axis == 1 else (samples, 1, 1, channels)
    for name in ("mean", "variance"):
        require_result_shape(a, name, shape)


@op(
    "aclnnInstanceNorm",
    "aclnn_instance_norm.h",
    Input("x", _INSTANCE_TYPES, ranks=[4]),
    Input("gamma", _INSTANCE_TYPES),
    Input("beta", _INSTANCE_TYPES, ranks=[1]),
    Text("dataFormat"),
    Real("eps"),
    Output("y", _INSTANCE_TYPES),
    Output("mean", _INSTANCE_TYPES),
    Output("variance", _INSTANCE_TYPES),
    rules=[
        _instance_layout,
        same_dtype("x", "gamma", "beta", "y", "mean", "variance"),
        done_if_empty("x", "beta", "y", "mean", "variance"),
        _instance_shapes,
    ],
    products="310P",
    elementwise=True,
)
def instance_norm(
    x: Array, gamma: Array, beta: Array, data_format: str, eps: float, *, channel_axis: int
) -> tuple[Array, Array, Array]:
    """Standardises each channel of each sample, then scales and shifts."""
    axes, shape = ((2, 3), (-1, 1, 1)) if channel_axis == 1 else ((1, 2), (-1,))
    result, mean, variance = moments(x, axes)
    scale = inverse_deviation(variance, eps) * gamma.reshape(shape)
    return apply_affine(result, scale, beta.reshape(shape)), mean, variance
