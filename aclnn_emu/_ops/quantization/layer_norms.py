"""Layer normalisation whose result is quantised."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.moving import more_on_950
from aclnn_emu._ops.norm.checks import require_float_or_like
from aclnn_emu._ops.norm.moments import apply_affine, standardize
from aclnn_emu._ops.quantization.casts import divisors, dynamic, half_away, smoothed
from aclnn_emu._ops.quantization.declaring import (
    BYTE_TARGETS,
    FLOAT,
    INT8,
    channel_shape,
    quantized_out,
    require_choice,
    require_null,
    require_positive,
    require_shape_among,
    token_shape,
)
from aclnn_emu._ops.quantization.norm_rows import (
    as_rows,
    require_row_factors,
    statically,
    warn_of_lost_rows,
    warn_of_short_rows,
    warn_of_zero_tokens,
)

_SOURCES = more_on_950(HALVES, FLOAT)
_RANKS = range(1, 9)
_FACTORS = "scales1", "scales2", "zeros1", "zeros2"
_SINGLE_ROWS = 8161, 9312  # lengths with their own kernel: add_layer_norm_quant_tiling.cpp


def _normalized(x: Array, gamma: Array, beta: Array, epsilon: float) -> Array:
    """As rows."""
    rows = standardize(as_rows(x, gamma), (-1,), epsilon)[0]
    return apply_affine(rows, gamma.ravel(), beta.ravel())


def _shapes_fit(
    x: TensorInfo, gamma: TensorInfo, scale: TensorInfo, zeros: TensorInfo, res: TensorInfo
) -> None:
    """Even those of an empty x."""
    if gamma.shape[-1] != x.shape[-1]:
        raise invalid(f"{gamma.name} is {gamma}; its last size must be that of x, {x}")
    if x.size:
        kit.require_not_empty(gamma, zeros)
    kit.require_shape(scale, (1,))
    kit.require_same_shape(x, res)


@op(
    "aclnnLayerNormQuant",
    "aclnn_layer_norm_quant.h",
    Input("x", _SOURCES, ranks=_RANKS),
    Input("gammma", _SOURCES, ranks=[1, 2], alias="gamma"),  # so the vendor's header spells it
    Input("beta", _SOURCES, shape="gamma"),
    Input("scale", _SOURCES),
    Input("zeroPointsOptional", INT8, ranks=[1], alias="zeros"),  # needed, despite its name
    kit.Value("quantMode", "int", choices=[0]),
    kit.Real("epsilon"),
    Output("res", INT8, any_shape=True),
    Output("scaleOut", optional=True),
    checks=[
        kit.only_on(kit.SINCE_A2_AND_310P),
        kit.same_dtype("x", "gamma", "beta", "scale"),
        _shapes_fit,
        warn_of_short_rows,
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2_AND_310P,
)
def layer_norm_quant(
    x: Array,
    gamma: Array,
    beta: Array,
    scale: Array,
    zeros: Array,
    epsilon: float,
    res: TensorInfo,
) -> tuple[Array | None, None]:
    """aclnnLayerNorm, divided by a scale and quantised. scaleOut is not written."""
    # Only the first row and zero point count, and a scale of 0 is 1: layer_norm_quant_normal.h
    y = _normalized(x, np.atleast_2d(gamma)[0], np.atleast_2d(beta)[0], epsilon)
    return statically(y, divisors(scale), zeros[:1], True, res), None


def _is_dynamic(
    quantMode: str | None,
    scales1: TensorInfo | None,
    scales2: TensorInfo | None,
    zeros1: TensorInfo | None,
    zeros2: TensorInfo | None,
) -> bool:
    if quantMode is None:
        raise kit.missing("quantMode")
    is_dynamic = require_choice("quantMode", quantMode, ["static", "dynamic"]) == "dynamic"
    if not scales1 and (scales2 or not is_dynamic):
        raise invalid("scales1Optional is null; a static mode needs it, as does scales2Optional")
    if is_dynamic:
        require_null('in the mode "dynamic"', zeros1, zeros2)
    elif bool(zeros2) != bool(zeros1 and scales2):
        raise invalid("zeroPoints2Optional goes with zeroPoints1Optional and scales2Optional")
    return is_dynamic


def _mode_fits(
    x1: TensorInfo, gamma: TensorInfo, scales1: TensorInfo | None, is_dynamic: bool, chip: kit.Chip
) -> None:
    """As in aclnn_add_layer_norm_quant_v2.cpp."""
    if not is_dynamic:
        is_row = gamma.shape == (1, x1.shape[-1])
        require_shape_among(scales1, [gamma.shape, *[(1,)] * is_row])
        return
    if not chip.has_register_kernels:
        raise invalid(f'quantMode is "dynamic"; allowed on {chip.family}: static')
    if x1.rank < 2 or x1.dtype not in HALVES:
        raise invalid(f'x1 is {x1}; the mode "dynamic" needs FLOAT16 or BF16, and 2 dimensions')
    kit.require_same_dtype(x1, scales1)


def _gives_only_scales(
    y2Out: TensorInfo, outScales2Out: TensorInfo, layernormRes: TensorInfo | None, chip: kit.Chip
) -> bool:
    """If an output is empty, even an unused one. Only V2 on the 950 does not look at these two."""
    looks = not (layernormRes and chip.has_register_kernels)
    return looks and not (y2Out.size and outScales2Out.size)


def _skips_empty_outputs(outScales1Out: TensorInfo, only_scales: bool, is_dynamic: bool) -> None:
    if not outScales1Out.size or (only_scales and not is_dynamic):
        raise kit.NothingToDo


def _tiling_takes(
    x1: TensorInfo,
    gamma: TensorInfo,
    scales1: TensorInfo | None,
    scales2: TensorInfo | None,
    is_dynamic: bool,
    epsilon: float,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """As in add_layer_norm_quant_tiling.cpp, and in its twin for the 950."""
    if not gamma.size and is_dynamic:
        return  # the scales are still written
    if not (x1.size or (gamma.size and chip.has_register_kernels)):
        raise kit.NothingToDo
    if not x1.size or gamma.rank > x1.rank + bool(scales1 and scales1.shape != gamma.shape):
        needs = "an x1 that is not empty, and has as many dimensions"
        raise kit.refused(f"x1 is {x1} and gamma is {gamma}; {chip.family} requires {needs}")
    if chip.has_register_kernels:
        require_positive("epsilon", epsilon, kit.refused)
        for each in (scales1, scales2):
            shapes = [gamma.shape, (1,) * (x1.rank - 1) + gamma.shape]
            if each and each.shape == (1,) and gamma.size > 1 and not is_dynamic:
                # The vendor's example passes this, and phase 1 drops the refusal of the tiling.
                message = f"{each.name} is {each}; the 950 has no kernel for a single scale"
                planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
            else:
                require_shape_among(each, shapes, kit.refused)
        if is_dynamic:
            require_shape_among(gamma, [channel_shape(x1)], kit.refused)
    else:
        kit.require_result_dtype(scales1, x1.dtype)


def _factors_as_read(
    x1: TensorInfo,
    gamma: TensorInfo,
    scales1: TensorInfo | None,
    scales2: TensorInfo | None,
    planning: kit.Planning,
) -> None:
    """A gamma of one row suits only a single scale. Before the 950, the page rules out scales2."""
    if not scales1 or scales1.size == gamma.size:
        warn_of_lost_rows(x1, gamma, planning)
    warn_of_short_rows(x1, gamma, planning)
    if scales2 and not planning.chip.has_register_kernels:
        # add_layer_norm_quant_split_d.h never writes y2Out; the usual kernel misplaces some rows.
        fault = f"{planning.chip.family} does not support it, and gets y2Out wrong for many shapes"
        planning.warn_of_product(f"{scales2.name} is given, but {fault}")


def _warn_of_lost_sum(gamma: TensorInfo, additionalOutput: bool, planning: kit.Planning) -> None:
    """add_layer_norm_sole_static_quant_single_row_kernel.h casts it in a mode that BF16 lacks."""
    chip, (least, most) = planning.chip, _SINGLE_ROWS
    is_cast = additionalOutput and gamma.dtype is DType.BF16 and chip.has_buffer_kernels
    if is_cast and least <= gamma.size <= most:
        fault = f"gets xOut wrong for BF16 rows of {least} to {most} elements"
        planning.warn_of_product(f"gamma is {gamma}; {chip.family} {fault}")


def _divides(divMode: bool, is_dynamic: bool, planning: kit.Planning) -> bool:
    """Before the 950, V2's kernels only multiply: add_layer_norm_static_quant_normal_kernel.h."""
    if divMode and not (is_dynamic or planning.chip.has_register_kernels):
        message = f"divMode is true, but {planning.chip.family} always multiplies by the scales"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return False
    return divMode


def _outputs_fit(
    x1: TensorInfo,
    gamma: TensorInfo,
    scales2: TensorInfo | None,
    is_dynamic: bool,
    y2Out: TensorInfo,
    outScales1Out: TensorInfo,
    outScales2Out: TensorInfo,
) -> None:
    if scales2:
        kit.require_same_shape(x1, y2Out)
    if is_dynamic:
        require_shape_among(gamma, [(1,) * (gamma.rank - 1) + channel_shape(x1)])
        for each in (outScales1Out, outScales2Out if scales2 else None):
            require_shape_among(each, [token_shape(x1)])


@op(
    "aclnnAddLayerNormQuantV2",
    "aclnn_add_layer_norm_quant_v2.h",
    Input("x1", kit.FLOATS, ranks=_RANKS),
    Input("x2", kit.FLOATS, shape="x1"),
    Input("gamma", kit.FLOATS, ranks=_RANKS),
    Input("beta", kit.FLOATS, shape="gamma"),
    Input("biasOptional", kit.FLOATS, optional=True, alias="bias"),
    Input("scales1Optional", kit.FLOATS, optional=True, alias="scales1"),
    Input("scales2Optional", kit.FLOATS, optional=True, alias="scales2"),
    Input("zeroPoints1Optional", kit.FLOATS, optional=True, alias="zeros1"),
    Input("zeroPoints2Optional", kit.FLOATS, optional=True, alias="zeros2"),
    kit.Text("quantMode"),
    kit.Real("epsilon"),
    kit.Bool("additionalOutput"),
    kit.Bool("divMode"),
    Output("y1Out", INT8, shape="x1", any_shape=True),
    Output("y2Out", INT8, any_shape=True),
    Output("xOut", kit.FLOATS, shape="x1", any_shape=True),
    Output("layernormRes", kit.FLOATS, shape="x1", any_shape=True),
    Output("outScales1Out", FLOAT, any_shape=True),
    Output("outScales2Out", FLOAT, any_shape=True),
    checks=[
        kit.provide("is_dynamic", _is_dynamic),
        kit.provide("only_scales", _gives_only_scales),
        kit.same_dtype("x1", "x2", "gamma", "beta", "bias", "xOut", "layernormRes"),
        kit.same_dtype("scales1", "scales2", "zeros1", "zeros2"),
        kit.given(require_float_or_like, "x1", "scales1"),
        _mode_fits,
        kit.same_shape("x1", "x2", "y1Out", "xOut", "layernormRes"),
        kit.same_shape("gamma", "beta"),
        kit.same_shape("scales1", "zeros1"),
        kit.same_shape("scales2", "zeros2"),
        lambda x1, gamma, bias: require_shape_among(bias, [gamma.shape, x1.shape]),
        _outputs_fit,
        _skips_empty_outputs,
        _tiling_takes,
        kit.given(require_row_factors, "x1", "gamma", "beta", *_FACTORS),
        _factors_as_read,
        _warn_of_lost_sum,
        kit.provide("divMode", _divides),
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2_AND_310P,
)
def add_layer_norm_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    beta: Array,
    bias: Array | None,
    scales1: Array | None,
    scales2: Array | None,
    zeros1: Array | None,
    zeros2: Array | None,
    is_dynamic: bool,
    only_scales: bool,
    epsilon: float,
    additionalOutput: bool,
    divMode: bool,
    y1Out: TensorInfo,
    chip: kit.Chip,
) -> tuple[Array | None, ...]:
    """aclnnLayerNorm of a sum, quantised once or twice, with given scales or dynamically."""
    if not gamma.size:  # add_layer_norm_quant_empty_input_kernel.h
        peaks = np.full(x1.shape[:-1], -np.inf, np.float32)
        return None, None, None, None, peaks, None if scales2 is None else peaks
    x = apply_affine(as_rows(x1 + x2, gamma), None, None if bias is None else as_rows(bias, gamma))
    y = _normalized(x, gamma, beta, epsilon)
    floats = x if additionalOutput else None, None if chip.has_register_kernels else y
    if not is_dynamic:
        first = statically(y, scales1, zeros1, divMode, y1Out)
        return first, statically(y, scales2, zeros2, divMode, y1Out), *floats, None, None
    y1, scale1 = dynamic(y if scales1 is None else y * scales1.ravel())
    y2, scale2 = (None, None) if scales2 is None else dynamic(y * scales2.ravel())
    return *([None] * 4 if only_scales else (y1, y2, *floats)), scale1, scale2


def _vectors_are_like_gamma(
    x1: TensorInfo, gamma: TensorInfo, quantMode: str | None, *factors: TensorInfo | None
) -> None:
    kit.require_shape(gamma, x1.shape[-1 if quantMode == "dynamic" else -gamma.rank :])
    kit.require_same_shape(gamma, *factors)


add_layer_norm_quant.variant(
    "aclnnAddLayerNormQuant",
    header="aclnn_add_layer_norm_quant.h",
    fixed={"layernormRes": None},
    checks=[
        kit.only_on("950"),
        kit.given(_vectors_are_like_gamma, "x1", "gamma", "quantMode", *_FACTORS),
        *add_layer_norm_quant.options["checks"],
    ],
    products="950",
)


def _is_dynamic_and_symmetric(quantMode: str | None, offset: TensorInfo | None) -> None:
    if quantMode is not None:
        require_choice("quantMode", quantMode, ["dynamic"])
    if offset:  # even an empty one: aclnn_ada_layer_norm_quant.cpp
        raise invalid(f"{offset.name} must be null since the quantisation is symmetric")


def _modulation_fits(x: TensorInfo, scale: TensorInfo, shift: TensorInfo) -> None:
    *batch, _, size = x.shape
    for each in (scale, shift):
        require_shape_among(each, [(*batch, size), (*batch, 1, size)])


def _half_away_from_float16(values: Array) -> Array:
    """As in ada_layer_norm_base_v1.h."""
    return half_away(kit.rounded(values, DType.FLOAT16))


@op(
    "aclnnAdaLayerNormQuant",
    "aclnn_ada_layer_norm_quant.h",
    Input("x", HALVES, ranks=range(2, 9)),
    Input("scale", HALVES),
    Input("shift", HALVES),
    Input("weightOptional", HALVES, shape=channel_shape, optional=True, alias="weight"),
    Input("biasOptional", HALVES, shape=channel_shape, optional=True, alias="bias"),
    Input("smoothScalesOptional", HALVES, shape=channel_shape, optional=True, alias="smoothing"),
    kit.Real("epsilon"),
    kit.Text("quantMode"),
    quantized_out("out", BYTE_TARGETS),
    Output("quantScale", FLOAT, shape=token_shape),
    Output("quantOffsetOptional", optional=True, alias="offset"),
    checks=[
        kit.same_dtype("x", "scale", "shift", "weight", "bias", "smoothing"),
        _is_dynamic_and_symmetric,
        kit.not_empty("x"),
        _modulation_fits,
        kit.keeps_format("x", "out"),
    ],
    products=kit.SINCE_A2,
)
def ada_layer_norm_quant(
    x: Array,
    scale: Array,
    shift: Array,
    weight: Array | None,
    bias: Array | None,
    smoothing: Array | None,
    epsilon: float,
    out: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array, None]:
    """aclnnLayerNorm times (1 + scale) plus shift, then aclnnDynamicQuant."""
    shape = (*x.shape[:-2], 1, x.shape[-1])
    y = apply_affine(standardize(x, (-1,), epsilon)[0], weight, bias)
    y = apply_affine(y, 1 + scale.reshape(shape), shift.reshape(shape))
    rounding = np.rint if chip.has_register_kernels else _half_away_from_float16
    elements, scales = dynamic(smoothed(y, smoothing), out.dtype, rounding=rounding)
    warn_of_zero_tokens(out, scales, launch)  # ada_layer_norm_full_load.h
    return elements, scales, None
