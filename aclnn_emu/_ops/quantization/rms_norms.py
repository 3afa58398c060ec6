"""RMS normalisation, perhaps of a sum, whose result is quantised once or twice."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.moving import more_on_950
from aclnn_emu._ops.norm.checks import require_float_or_like
from aclnn_emu._ops.norm.moments import apply_affine
from aclnn_emu._ops.norm.rms import rms_normalized
from aclnn_emu._ops.quantization.casts import FLOAT8, INTEGERS, dynamic, smoothed
from aclnn_emu._ops.quantization.declaring import (
    BYTE_TARGETS,
    FLOAT,
    INT8,
    TARGETS,
    channel_shape,
    dst_type_of,
    quantized_out,
    require_shape_among,
    stored_shape,
    token_shape,
)
from aclnn_emu._ops.quantization.norm_rows import as_rows, require_row_factors, statically

_SOURCES = more_on_950(HALVES, FLOAT)
_ZERO_POINTS = kit.FLOATS | kit.dtypes("INT8 INT32")
_RANKS = range(1, 9)


def _normalized(x: Array, gamma: Array, beta: Array | None, epsilon: float) -> tuple[Array, Array]:
    """As rows; and the inverse root mean squares."""
    y, rstd = rms_normalized(as_rows(x, gamma), gamma.ravel(), epsilon)
    return apply_affine(y, None, None if beta is None else beta.ravel()), rstd


def _rstd_if_wanted(x: TensorInfo, outputRstd: bool, rstd: TensorInfo | None) -> None:
    if outputRstd and not rstd:
        raise kit.missing("rstd")
    if outputRstd:
        kit.require_result_shape(rstd, (*x.shape[:-1], 1))


@op(
    "aclnnRmsNormQuantV3",
    "aclnn_rms_norm_quant_v3.h",
    Input("x", _SOURCES, ranks=_RANKS),
    Input("gamma", _SOURCES, ranks=[1, 2]),
    Input("scale", kit.FLOATS, ranks=[1]),
    Input("offset", _ZERO_POINTS, shape="scale", optional=True),
    Input("beta", _SOURCES, ranks=[1, 2], optional=True),
    kit.Real("epsilon"),
    kit.Bool("divMode"),
    kit.Bool("outputRstd"),
    quantized_out("y", more_on_950(INTEGERS, FLOAT8), any_shape=True),
    Output("rstd", FLOAT, optional=True, any_shape=True),
    checks=[
        _rstd_if_wanted,
        kit.same_dtype("x", "gamma", "beta"),
        kit.given(require_float_or_like, "x", "scale"),
        kit.done_if_empty("x"),
        kit.given(require_row_factors, "x", "gamma", "beta", "scale"),
    ],
    promotion=kit.in_float,
    products="950",
)
def rms_norm_quant(
    x: Array,
    gamma: Array,
    scale: Array,
    offset: Array | None,
    beta: Array | None,
    epsilon: float,
    divMode: bool,
    outputRstd: bool,
    y: TensorInfo,
) -> tuple[Array | None, Array | None]:
    """aclnnRmsNorm plus beta, quantised with a given scale and offset."""
    values, rstd = _normalized(x, gamma, beta, epsilon)
    return statically(values, scale, offset, divMode, y), rstd if outputRstd else None


_v3 = {each.name: each for each in rms_norm_quant.parameters}
rms_norm_quant.variant(
    "aclnnRmsNormQuant",
    header="aclnn_rms_norm_quant.h",
    parameters=[
        *(_v3[name] for name in ("x", "gamma", "beta", "scale", "offset", "epsilon", "y")),
        _v3["rstd"],
    ],
    fixed={"divMode": True, "outputRstd": False, "rstd": None},
    products="310P 310B A2 A3 950",
)


def _has_sum_or_norm(xOut: TensorInfo | None, rmsNormOut: TensorInfo | None) -> None:
    if not (xOut or rmsNormOut):
        raise kit.missing("xOut")


def _second_output_fits(y1Out: TensorInfo, y2Out: TensorInfo, scales2: TensorInfo | None) -> None:
    if scales2:
        kit.require_same_dtype(y1Out, y2Out)
        kit.require_same_shape(y1Out, y2Out)


# The vendor documents that axis has no effect.
@op(
    "aclnnAddRmsNormQuantV2",
    "aclnn_add_rms_norm_quant_v2.h",
    Input("x1", _SOURCES, ranks=_RANKS),
    Input("x2", _SOURCES, shape="x1"),
    Input("gamma", _SOURCES, ranks=_RANKS),
    Input("scales1", kit.FLOATS),
    Input("scales2Optional", kit.FLOATS, optional=True, alias="scales2"),
    Input("zeroPoints1Optional", _ZERO_POINTS, optional=True, alias="zeros1"),
    Input("zeroPoints2Optional", _ZERO_POINTS, optional=True, alias="zeros2"),
    Input("betaOptional", kit.FLOATS, optional=True, alias="beta"),
    kit.Value("axis"),
    kit.Real("epsilon"),
    kit.Bool("divMode"),
    quantized_out("y1Out", BYTE_TARGETS, "x1", any_shape=True),
    Output("y2Out", BYTE_TARGETS, coded=True, any_shape=True),
    Output("xOut", _SOURCES, shape="x1", optional=True),
    Output("rmsNormOut", _SOURCES, shape="x1", optional=True, any_shape=True),
    checks=[
        _has_sum_or_norm,
        kit.same_dtype("x1", "x2", "gamma", "xOut", "rmsNormOut"),
        kit.given(require_float_or_like, "x1", "scales1"),
        kit.same_dtype("scales1", "scales2"),
        kit.done_if_empty("x1", "gamma", "y2Out"),
        kit.given(
            require_row_factors, "x1", "gamma", "beta", "scales1", "scales2", "zeros1", "zeros2"
        ),
        _second_output_fits,
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2_AND_310P,
    may_alias=True,
)
def add_rms_norm_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    scales1: Array,
    scales2: Array | None,
    zeros1: Array | None,
    zeros2: Array | None,
    beta: Array | None,
    epsilon: float,
    divMode: bool,
    y1Out: TensorInfo,
) -> tuple[Array | None, ...]:
    """aclnnAddRmsNorm plus beta, quantised with one or two given scales."""
    x = x1 + x2
    normalized = _normalized(x, gamma, None, epsilon)[0]
    y = normalized if beta is None else normalized + beta.ravel()
    first = statically(y, scales1, zeros1, divMode, y1Out)
    return first, statically(y, scales2, zeros2, divMode, y1Out), x, normalized


add_rms_norm_quant.variant(
    "aclnnAddRmsNormQuant",
    header="aclnn_add_rms_norm_quant.h",
    fixed={"beta": None, "rmsNormOut": None},
)


def _wanted(
    outputMask: tuple[bool, ...] | None,
    smoothing1: TensorInfo | None,
    smoothing2: TensorInfo | None,
) -> tuple[bool, ...]:
    """Whether each of the two quantisations is made."""
    if not outputMask:
        if smoothing2 and not smoothing1:
            raise invalid("without outputMask, smoothScale2Optional needs smoothScale1Optional")
        return True, bool(smoothing2)
    first, second = outputMask
    if not (first or second) or (smoothing1 and not first) or (smoothing2 and not second):
        needs = "an output, and each whose smoothing is given"
        raise invalid(f"outputMask is {list(map(bool, outputMask))}; it must ask for {needs}")
    return outputMask


def _wanted_outputs_fit(
    x1: TensorInfo,
    wanted: tuple[bool, ...],
    y1Out: TensorInfo,
    y2Out: TensorInfo,
    scale1Out: TensorInfo,
    scale2Out: TensorInfo,
) -> None:
    tokens = token_shape(x1)
    for is_wanted, y, scale in zip(wanted, (y1Out, y2Out), (scale1Out, scale2Out), strict=True):
        if is_wanted:
            kit.require_shape(y, stored_shape(x1, y))
            shapes = [tokens, (*tokens, 1), (math.prod(tokens),)]
            require_shape_among(scale, shapes, kit.tiling_error)
    if all(wanted):
        kit.require_same_dtype(y1Out, y2Out)


@op(
    "aclnnAddRmsNormDynamicQuantV2",
    "aclnn_add_rms_norm_dynamic_quant_v2.h",
    Input("x1", HALVES, ranks=range(2, 9)),
    Input("x2", HALVES, shape="x1"),
    Input("gamma", HALVES, shape=kit.given(channel_shape, "x1")),
    Input("smoothScale1Optional", HALVES, shape="gamma", optional=True, alias="smoothing1"),
    Input("smoothScale2Optional", HALVES, shape="gamma", optional=True, alias="smoothing2"),
    Input("betaOptional", HALVES, shape="gamma", optional=True, alias="beta"),
    kit.Real("epsilon"),
    kit.Bools("outputMask", lengths=[0, 2], optional=True),
    Output("y1Out", TARGETS, coded=True, any_shape=True),
    Output("y2Out", TARGETS, coded=True, any_shape=True),
    Output("xOut", HALVES, shape="x1"),
    Output("scale1Out", FLOAT, any_shape=True),
    Output("scale2Out", FLOAT, any_shape=True),
    checks=[
        kit.same_dtype("x1", "x2", "gamma", "smoothing1", "smoothing2", "beta", "xOut"),
        kit.provide("wanted", _wanted),
        _wanted_outputs_fit,
        kit.done_if_empty("x1"),
    ],
    products=kit.SINCE_A2,
    may_alias=True,
)
def add_rms_norm_dynamic_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    smoothing1: Array | None,
    smoothing2: Array | None,
    beta: Array | None,
    epsilon: float,
    wanted: tuple[bool, ...],
    y1Out: TensorInfo,
    y2Out: TensorInfo,
) -> tuple[Array | None, ...]:
    """aclnnAddRmsNorm plus beta, then aclnnDynamicQuant with one or two smoothings."""
    x = x1 + x2
    y = _normalized(x, gamma, beta, epsilon)[0]
    y1, scale1 = dynamic(smoothed(y, smoothing1), y1Out.dtype) if wanted[0] else (None, None)
    y2, scale2 = dynamic(smoothed(y, smoothing2), y2Out.dtype) if wanted[1] else (None, None)
    return y1, y2, x, scale1, scale2


add_rms_norm_dynamic_quant.variant(
    "aclnnAddRmsNormDynamicQuant",
    header="aclnn_add_rms_norm_dynamic_quant.h",
    fixed={"beta": None, "outputMask": None},
)


@op(
    "aclnnRmsNormDynamicQuant",
    "aclnn_rms_norm_dynamic_quant.h",
    Input("x", HALVES, ranks=range(2, 9)),
    Input("gamma", HALVES, shape=channel_shape),
    Input("smoothScalesOptional", HALVES, shape="gamma", optional=True, alias="smoothing"),
    Input("betaOptional", HALVES, shape="gamma", optional=True, alias="beta"),
    kit.Real("epsilon"),
    kit.Value("dstType"),
    Output("yOut", INT8, shape="x", const=True, any_shape=True),
    Output("scaleOut", FLOAT, shape=token_shape, const=True, any_shape=True),
    checks=[
        kit.same_dtype("x", "gamma", "smoothing", "beta"),
        dst_type_of("yOut"),
        kit.done_if_empty("x"),
    ],
    products=kit.A2_AND_A3,
)
def rms_norm_dynamic_quant(
    x: Array, gamma: Array, smoothing: Array | None, beta: Array | None, epsilon: float
) -> tuple[Array, Array]:
    """aclnnRmsNorm plus beta, then aclnnDynamicQuant."""
    return dynamic(smoothed(_normalized(x, gamma, beta, epsilon)[0], smoothing), DType.INT8)
