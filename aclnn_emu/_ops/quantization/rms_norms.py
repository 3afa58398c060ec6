"""RMS normalisation, perhaps of a sum, whose result is quantised once or twice."""

import math
from collections.abc import Sequence

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES, Error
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
    null_expected,
    quantized_out,
    require_positive,
    require_shape_among,
    stored_shape,
    token_shape,
)
from aclnn_emu._ops.quantization.norm_rows import (
    SHORTEST_310P_ROW,
    as_rows,
    require_row_factors,
    require_zero_points,
    statically,
    warn_of_lost_rows,
    warn_of_short_rows,
    warn_of_single_factors,
    warn_of_zero_tokens,
)
from aclnn_emu._ops.quantization.operands import as_dense

_SOURCES = more_on_950(HALVES, FLOAT)
_ZERO_POINTS = kit.FLOATS | kit.dtypes("INT8 INT32")
_RANKS = range(1, 9)
_LONGEST_UNSLICED_ROW = 12192  # what fits the unified buffer in rms_norm_dynamic_quant_tiling.cpp
_ROW_BUFFER_BYTES = 253952 - 1024  # in add_rms_norm_dynamic_quant_tiling_arch35.cpp


def _normalized(x: Array, gamma: Array, beta: Array | None, epsilon: float) -> tuple[Array, Array]:
    """As rows; and the inverse root mean squares."""
    y, rstd = rms_normalized(as_rows(x, gamma), gamma.ravel(), epsilon)
    return apply_affine(y, None, None if beta is None else beta.ravel()), rstd


def _rstd_if_wanted(x: TensorInfo, outputRstd: bool, rstd: TensorInfo | None) -> None:
    if outputRstd and not rstd:
        raise kit.missing("rstd")
    if outputRstd:
        kit.require_result_shape(rstd, (*x.shape[:-1], 1))
        kit.require_result_dtype(rstd, DType.FLOAT)


def _offset_suits_kernel(
    x: TensorInfo, scale: TensorInfo, offset: TensorInfo | None, chip: kit.Chip
) -> None:
    if chip.has_register_kernels:
        require_zero_points(x, scale.dtype, offset, takes_int8=True)
    elif offset:  # aclnn_rms_norm_quant.cpp
        kit.require_same_dtype(x, scale)
        kit.require_dtype(offset.name, offset.dtype, INT8, "")


def _rows_fit(x: TensorInfo, gamma: TensorInfo, y: TensorInfo, chip: kit.Chip) -> None:
    """As in aclnn_rms_norm_quant.cpp."""
    if gamma.shape[-1] != x.shape[-1]:
        raise invalid(f"gamma is {gamma}; its shape must end that of x, {x}")
    error = invalid if chip.has_register_kernels else kit.refused
    require_shape_among(y, [stored_shape(x, y)], error)
    if y.dtype is DType.INT4 and y.size and not chip.has_register_kernels:
        raise kit.refused(f"y has dtype INT4; {chip.family} gives INT4 only packed in INT32")


def _kernel_takes_rows(
    x: TensorInfo, gamma: TensorInfo, beta: TensorInfo | None, epsilon: float, chip: kit.Chip
) -> None:
    if gamma.rank > 1 and (gamma.shape[0] != 1 or not gamma.size):
        raise kit.refused(f"gamma is {gamma}; as a matrix it must have one row, not empty")
    if chip.has_register_kernels and not x.size:
        raise kit.refused(f"x is {x}; on {chip.family} it cannot be empty")
    if beta and beta.size == x.shape[-1] != beta.shape[-1]:
        raise kit.refused(f"beta is {beta}; a card requires a row, not a column")
    if x.size and not chip.has_register_kernels:  # rms_norm_quant_common_tiling.cpp
        require_positive("epsilon", epsilon, kit.refused)


def _scale_fits(x: TensorInfo, scale: TensorInfo, chip: kit.Chip) -> None:
    """Only the 950 looks at its shape: rms_norm_quant_v2_tiling_regbase_base.cpp."""
    kit.require_not_empty(scale)
    if chip.has_register_kernels and scale.size > 1:
        require_shape_among(scale, [x.shape[-scale.rank :]], kit.refused)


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
    Output("rstd", optional=True, any_shape=True),
    checks=[
        _rstd_if_wanted,
        kit.same_dtype("x", "gamma", "beta"),
        kit.given(require_float_or_like, "x", "scale"),
        _offset_suits_kernel,
        _kernel_takes_rows,
        kit.keeps_format("x", "y"),
        kit.done_if_empty("x"),
        kit.given(require_row_factors, "x", "gamma", "beta"),
        _scale_fits,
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
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array | None, Array | None]:
    """aclnnRmsNorm plus beta, quantised with a given scale and offset."""
    used = gamma.size if chip.has_register_kernels else 1  # op_kernel/rms_norm_quant.cpp
    if scale.size > used:
        scale, offset = scale.ravel()[:used], None if offset is None else offset.ravel()[:used]
        part = "row of scales and offsets" if used > 1 else "scale and offset, to every channel"
        message = f"{chip.family} applies only the first {part}"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    values, rstd = _normalized(x, gamma, beta, epsilon)
    return statically(values, scale, offset, divMode, y), rstd if outputRstd else None


_v3 = {each.name: each for each in rms_norm_quant.parameters}
rms_norm_quant.variant(
    "aclnnRmsNormQuant",
    header="aclnn_rms_norm_quant.h",
    parameters=[
        _v3["x"],
        _v3["gamma"],
        Input("beta", _SOURCES, ranks=[1, 2]),
        Input("scale", kit.FLOATS),
        Input("offset", _ZERO_POINTS, shape="scale"),
        _v3["epsilon"],
        quantized_out("y", {**TARGETS, "310B": INT8}, any_shape=True),
        _v3["rstd"],
    ],
    fixed={"divMode": True, "outputRstd": False, "rstd": None},
    checks=[_rows_fit, *rms_norm_quant.options["checks"]],
    products="310P 310B A2 A3 950",
)


def _factors_suit_kernel(
    x1: TensorInfo,
    scales1: TensorInfo,
    zeros1: TensorInfo | None,
    zeros2: TensorInfo | None,
    chip: kit.Chip,
    casts_first: bool,
) -> None:
    """Before the 950, V2 widens the first FLOAT16 scales and INT8 zero points for the kernel."""
    if chip.has_register_kernels:
        require_zero_points(x1, scales1.dtype, zeros1, zeros2)
        kit.require_result_dtype(zeros2, (zeros1 or zeros2 or scales1).dtype)
        return
    if scales1.dtype is DType.FLOAT16 and not casts_first:
        raise kit.refused(f"scales1 has dtype FLOAT16; {chip.family} requires FLOAT")
    allowed = {DType.BF16} if scales1.dtype is DType.BF16 else {DType.INT32}
    is_cast = casts_first and DType.INT32 in allowed and zeros1 and zeros1.dtype is DType.INT8
    for each in filter(None, (None if is_cast else zeros1, zeros2)):
        kit.require_dtype(each.name, each.dtype, allowed, "")


def _scales_are_alike(
    scales1: TensorInfo, scales2: TensorInfo | None, chip: kit.Chip, casts_first: bool
) -> None:
    is_cast = casts_first and scales1.dtype is DType.FLOAT16 and not chip.has_register_kernels
    if scales2 and is_cast:
        kit.require_dtype(scales2.name, scales2.dtype, FLOAT, "")
    else:
        kit.require_same_dtype(scales1, scales2)


def _is_per_tensor(
    x1: TensorInfo,
    gamma: TensorInfo,
    scales1: TensorInfo,
    scales2: TensorInfo | None,
    zeros1: TensorInfo | None,
    zeros2: TensorInfo | None,
    beta: TensorInfo | None,
    divMode: bool,
    xOut: TensorInfo | None,
    rmsNormOut: TensorInfo | None,
) -> bool:
    """Whether V2 has a kernel of its own before the 950: aclnn_add_rms_norm_quant_v2.cpp."""
    has_one_pair = zeros1 and scales1.shape == zeros1.shape == (1,) and not (scales2 or zeros2)
    outputs_fit = bool(beta) == bool(xOut) != bool(rmsNormOut)
    is_row = gamma.shape in (x1.shape[-1:], (1, x1.shape[-1]))
    return bool(has_one_pair and outputs_fit and is_row and divMode)


def _shapes_suit_950(
    x1: TensorInfo,
    gamma: TensorInfo,
    beta: TensorInfo | None,
    casts_first: bool,
    chip: kit.Chip,
    scales1: TensorInfo,
    *others: TensorInfo | None,
) -> None:
    """As in add_rms_norm_quant_tiling_arch35.cpp. V2 flattens a gamma or beta of two dimensions."""
    if not chip.has_register_kernels:
        return
    shape = gamma.shape[1:] if casts_first and gamma.rank == 2 else gamma.shape
    if x1.shape[-len(shape) :] != shape or math.prod(shape) != gamma.size:
        needs = "that of x1 to end with it" + ", and a matrix to be one row" * casts_first
        raise kit.refused(f"gamma is {gamma} and x1 is {x1}; {chip.family} requires {needs}")
    require_shape_among(beta, [shape, (1, gamma.size) if len(shape) == 1 else shape], kit.refused)
    if scales1.size != gamma.size or (scales1.shape or (1,))[-1] != shape[-1]:
        raise kit.refused(f"scales1 is {scales1}; {chip.family} requires rows like gamma, {gamma}")
    for each in others:
        require_shape_among(each, [scales1.shape], kit.refused)


def _general_kernel_fits(
    x1: TensorInfo,
    gamma: TensorInfo,
    xOut: TensorInfo | None,
    rmsNormOut: TensorInfo | None,
    is_per_tensor: bool,
    chip: kit.Chip,
    *factors: TensorInfo | None,
) -> None:
    if is_per_tensor or chip.has_register_kernels:
        return
    if not xOut:
        raise kit.missing("xOut")
    if rmsNormOut:
        needs = "one scale and zero point, divMode, and neither beta nor xOut"
        raise null_expected(f"rmsNormOut is given; for that, {chip.family} requires {needs}")
    kit.require_same_shape(gamma, *factors)
    kit.require_shape(gamma, x1.shape[-gamma.rank :])
    if not chip.has_split_cores and gamma.size < SHORTEST_310P_ROW:
        raise invalid(f"gamma is {gamma}; {chip.family} requires {SHORTEST_310P_ROW} elements")


def _has_second_output(
    scales2: TensorInfo | None,
    zeros2: TensorInfo | None,
    y1Out: TensorInfo,
    y2Out: TensorInfo,
    casts_first: bool,
    chip: kit.Chip,
) -> bool:
    """For V2 on the 950, zero points are enough: aclnn_add_rms_norm_quant_v2.cpp."""
    if not (scales2 or (zeros2 and casts_first and chip.has_register_kernels)):
        return False
    kit.require_same_dtype(y1Out, y2Out)
    kit.require_same_shape(y1Out, y2Out)
    return True


def _given_factors(
    casts_first: bool, chip: kit.Chip, *factors: TensorInfo | None
) -> Sequence[TensorInfo | None]:
    """For V1 before the 950, an empty one counts as null: add_rms_norm_quant_tiling.cpp."""
    return factors if casts_first or chip.has_register_kernels else kit.unless_empty(*factors)


def _shapes_as_read(
    x1: TensorInfo, gamma: TensorInfo, planning: kit.Planning, *factors: TensorInfo | None
) -> None:
    """Before the 950, nothing checks those of V1: add_rms_norm_quant_tiling.cpp."""
    warn_of_lost_rows(x1, gamma, planning)
    warn_of_single_factors(gamma, planning, *factors)


def _have_dimensions(*tensors: TensorInfo | None) -> None:
    for each in filter(None, tensors):
        if not each.rank:
            raise invalid(f"{each.name} is {each}; it must have at least 1 dimension")


_FACTORS = ("scales1", "scales2", "zeros1", "zeros2")
_STATIC_CHECKS: list[kit.Function] = [
    kit.same_dtype("x1", "x2", "gamma", "beta", "xOut", "rmsNormOut"),
    kit.given(require_float_or_like, "x1", "scales1"),
    _scales_are_alike,
    kit.done_if_empty("x1", "gamma", "y2Out"),
    _factors_suit_kernel,
    kit.provide("has_second", _has_second_output),
    kit.provide(_FACTORS[1:], kit.given(_given_factors, "casts_first", "chip", *_FACTORS[1:])),
    kit.given(require_row_factors, "x1", "gamma", "beta", *_FACTORS),
    kit.given(_shapes_suit_950, "x1", "gamma", "beta", "casts_first", "chip", *_FACTORS),
    kit.given(warn_of_short_rows, "x1", "gamma", "planning"),
]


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
    fixed={"casts_first": True},
    checks=[
        *_STATIC_CHECKS,
        kit.same_shape("x1", "y2Out"),
        kit.provide("is_per_tensor", _is_per_tensor),
        kit.given(
            _general_kernel_fits,
            "x1",
            "gamma",
            "xOut",
            "rmsNormOut",
            "is_per_tensor",
            "chip",
            "beta",
            *_FACTORS,
        ),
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
    has_second: bool,
    y1Out: TensorInfo,
    xOut: TensorInfo | None,
    rmsNormOut: TensorInfo | None,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """aclnnAddRmsNorm plus beta, quantised with one or two given scales."""
    if rmsNormOut and not xOut and chip.has_register_kernels:  # add_rms_norm_quant.cpp swaps them
        launch.warn_of_product("a card computes rmsNormOut only if xOut is given too")
    if has_second and scales2 is None and chip.has_register_kernels:
        scales2 = np.ones(1, np.float32)
    x = x1 + x2
    normalized = _normalized(x, gamma, None, epsilon)[0]
    y = normalized if beta is None else normalized + beta.ravel()
    first = statically(y, scales1, zeros1, divMode, y1Out)
    return first, statically(y, scales2, zeros2, divMode, y1Out), x, normalized


add_rms_norm_quant.variant(
    "aclnnAddRmsNormQuant",
    Output("xOut", _SOURCES, shape="x1"),
    header="aclnn_add_rms_norm_quant.h",
    fixed={"beta": None, "rmsNormOut": None, "casts_first": False},
    checks=[
        kit.given(_have_dimensions, *_FACTORS, "y2Out"),
        kit.same_dtype("y1Out", "y2Out"),
        *_STATIC_CHECKS,
        kit.given(_shapes_as_read, "x1", "gamma", "planning", *_FACTORS[:3]),
    ],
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


def _inputs_fit(
    x1: TensorInfo, x2: TensorInfo, gamma: TensorInfo, *vectors: TensorInfo | None
) -> None:
    kit.require_same_shape(x1, x2)
    kit.require_shape(gamma, channel_shape(x1))
    kit.require_same_shape(gamma, *vectors)


def _outputs_fit(
    x1: TensorInfo,
    wanted: tuple[bool, ...],
    y1Out: TensorInfo,
    y2Out: TensorInfo,
    scale1Out: TensorInfo,
    scale2Out: TensorInfo,
    shape_error: Error,
    chip: kit.Chip,
) -> None:
    """One that is not wanted still gets a copy of one element: add_rms_norm_dynamic_quant.cpp."""
    least, most = (2, kit.MAX_RANK) if chip.has_register_kernels else (1, kit.ANY_RANK)
    if not least <= x1.rank <= most:
        limits = f"at least {least} and at most {most}"
        raise kit.refused(f"x1 is {x1}; on {chip.family} its rank is {limits}")
    tokens, dtype = token_shape(x1), (y1Out if wanted[0] else y2Out).dtype
    if all(wanted):
        kit.require_same_dtype(y1Out, y2Out)
    for is_wanted, y, scale in zip(wanted, (y1Out, y2Out), (scale1Out, scale2Out), strict=True):
        if is_wanted:
            error = invalid if y.dtype is DType.INT32 else shape_error
            require_shape_among(y, [stored_shape(x1, y)], error)
            shapes = [tokens, (*tokens, 1), (math.prod(tokens),)]
            if chip.has_register_kernels or scale.size != math.prod(tokens):
                require_shape_among(scale, shapes, kit.tiling_error)
        else:
            kit.require_result_shape(y, (1,))
            kit.require_result_shape(scale, (1,))
            kit.require_result_dtype(y, dtype)


def _skips_empty_ones(
    x1: TensorInfo, x2: TensorInfo, gamma: TensorInfo, y2Out: TensorInfo, chip: kit.Chip
) -> None:
    """Even if y2Out is not wanted. For empty rows, V2 on the 950 still writes the scales."""
    if gamma.size or not chip.has_register_kernels:
        kit.stop_if_empty(x1, x2, gamma, y2Out)


def _given_vectors(
    smoothing1: TensorInfo | None,
    smoothing2: TensorInfo | None,
    beta: TensorInfo | None,
    outputMask: tuple[bool, ...] | None,
    chip: kit.Chip,
) -> Sequence[TensorInfo | None]:
    """An empty one counts as null in arch22/add_rms_norm_dynamic_quant_tiling.cpp."""
    if chip.has_register_kernels:
        return smoothing1, smoothing2, beta
    if smoothing2 and not outputMask:  # then the second result needs both
        return smoothing1, smoothing2, *kit.unless_empty(beta)
    return kit.unless_empty(smoothing1, smoothing2, beta)


def _warn_of_second_scaling(
    gamma: TensorInfo,
    smoothing1: TensorInfo | None,
    smoothing2: TensorInfo | None,
    beta: TensorInfo | None,
    wanted: tuple[bool, ...],
    planning: kit.Planning,
) -> None:
    """add_rms_norm_dynamic_quant_regbase_single_row.h scales the norm in place for y2Out."""
    if planning.chip.has_register_kernels and all(wanted) and not smoothing2:
        # No other kernel holds a whole row of these lengths.
        least = _ROW_BUFFER_BYTES // (20 + 2 * bool(smoothing1) + 2 * bool(beta))
        if least < gamma.size <= _ROW_BUFFER_BYTES // 16:
            given = f"both results are wanted without smoothScale2Optional, and gamma is {gamma}"
            planning.warn_of_product(f"{given}; for such rows, a card gets scale1Out wrong")


def _tiling_takes_sum(
    x1: TensorInfo,
    gamma: TensorInfo,
    beta: TensorInfo | None,
    epsilon: float,
    xOut: TensorInfo,
    chip: kit.Chip,
) -> None:
    """arch22/add_rms_norm_dynamic_quant_tiling.cpp checks epsilon, but few shapes."""
    if chip.has_register_kernels or (xOut.size, xOut.shape[-1:]) != (x1.size, gamma.shape):
        kit.require_same_shape(x1, xOut)
    if chip.has_register_kernels:
        kit.require_same_shape(gamma, beta)
    else:
        require_row_factors(x1, gamma, beta)
        require_positive("epsilon", epsilon, kit.refused)


_INPUTS_FIT = kit.given(_inputs_fit, "x1", "x2", "gamma", "smoothing1", "smoothing2")
_DYNAMIC_CHECKS: list[kit.Function] = [
    kit.provide("wanted", _wanted),
    _skips_empty_ones,
    kit.same_dtype("x1", "x2", "gamma", "smoothing1", "smoothing2", "beta", "xOut"),
    kit.provide(("smoothing1", "smoothing2", "beta"), _given_vectors),
    _outputs_fit,
    _INPUTS_FIT,
    _tiling_takes_sum,
    _warn_of_second_scaling,
]


@op(
    "aclnnAddRmsNormDynamicQuantV2",
    "aclnn_add_rms_norm_dynamic_quant_v2.h",
    Input("x1", HALVES),
    Input("x2", HALVES),
    Input("gamma", HALVES),
    Input("smoothScale1Optional", HALVES, optional=True, alias="smoothing1"),
    Input("smoothScale2Optional", HALVES, optional=True, alias="smoothing2"),
    Input("betaOptional", HALVES, optional=True, alias="beta"),
    kit.Real("epsilon"),
    kit.Bools("outputMask", lengths=[2], optional=True),
    Output("y1Out", TARGETS, coded=True, any_shape=True),
    Output("y2Out", TARGETS, coded=True, any_shape=True),
    Output("xOut", HALVES, any_shape=True),
    Output("scale1Out", FLOAT, any_shape=True),
    Output("scale2Out", FLOAT, any_shape=True),
    fixed={"shape_error": kit.tiling_error},
    checks=_DYNAMIC_CHECKS,
    max_rank=kit.ANY_RANK,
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
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """aclnnAddRmsNorm plus beta, then aclnnDynamicQuant with one or two smoothings."""
    if not gamma.size:  # add_rms_norm_dynamic_quant_empty.h
        peaks = np.full(x1.shape[:-1], -np.inf, np.float32)
        return None, None, None, *(peaks if each else None for each in wanted)
    x = x1 + x2
    y = _normalized(x, gamma, beta, epsilon)[0]
    y1, scale1 = dynamic(smoothed(y, smoothing1), y1Out.dtype) if wanted[0] else (None, None)
    y2, scale2 = dynamic(smoothed(y, smoothing2), y2Out.dtype) if wanted[1] else (None, None)
    for out, scales in ((y1Out, scale1), (y2Out, scale2)):
        warn_of_zero_tokens(out, scales, launch)  # add_rms_norm_dynamic_quant_regbase_perf.h
    return y1, y2, x, scale1, scale2


add_rms_norm_dynamic_quant.variant(
    "aclnnAddRmsNormDynamicQuant",
    *(Output(name, BYTE_TARGETS, coded=True, any_shape=True) for name in ("y1Out", "y2Out")),
    header="aclnn_add_rms_norm_dynamic_quant.h",
    fixed={"beta": None, "outputMask": None, "shape_error": kit.refused},
    checks=[
        kit.same_dtype("y1Out", "y2Out"),
        *kit.in_tiling(_INPUTS_FIT),
        kit.done_if_empty("gamma"),
        *_DYNAMIC_CHECKS,
    ],
)


def _by_token(x: TensorInfo, scaleOut: TensorInfo, planning: kit.Planning) -> TensorInfo:
    """rms_norm_dynamic_quant_tiling.cpp refuses another rank, but only logs other sizes."""
    shape = token_shape(x)
    fits = scaleOut.rank == len(shape) and scaleOut.size == math.prod(shape)
    if scaleOut.shape == shape or not (fits and scaleOut.is_contiguous):
        return scaleOut
    return planning.rebind(scaleOut.name, as_dense(scaleOut, shape, scaleOut.storage_shape).layout)


def _tiling_takes(
    x: TensorInfo,
    gamma: TensorInfo,
    smoothing: TensorInfo | None,
    beta: TensorInfo | None,
    epsilon: float,
    yOut: TensorInfo,
    scaleOut: TensorInfo,
) -> None:
    """As in rms_norm_dynamic_quant_tiling.cpp, which does not look at dstType."""
    if not x.rank:
        raise invalid(f"x is {x}; it must have at least 1 dimension")
    kit.require_shape(gamma, channel_shape(x))
    kit.require_same_shape(gamma, *(each for each in (smoothing, beta) if each and each.size))
    kit.require_same_shape(x, yOut)
    kit.require_shape(scaleOut, token_shape(x))
    require_positive("epsilon", epsilon, invalid)


def _warn_of_sliced_rows(x: TensorInfo, planning: kit.Planning) -> None:
    """rms_norm_dynamic_quant_cut_d_kernel.h quantises a buffer that no longer holds the norm."""
    if x.shape[-1] > _LONGEST_UNSLICED_ROW:
        fault = f"yOut wrong for rows of over {_LONGEST_UNSLICED_ROW} elements"
        planning.warn_of_product(f"x is {x}; {planning.chip.family} gets {fault}")


@op(
    "aclnnRmsNormDynamicQuant",
    "aclnn_rms_norm_dynamic_quant.h",
    Input("x", HALVES),
    Input("gamma", HALVES),
    Input("smoothScalesOptional", HALVES, optional=True, alias="smoothing"),
    Input("betaOptional", HALVES, optional=True, alias="beta"),
    kit.Real("epsilon"),
    kit.Value("dstType"),
    Output("yOut", INT8, shape="x", const=True, any_shape=True),
    Output("scaleOut", FLOAT, shape=token_shape, const=True, any_shape=True),
    checks=[
        kit.same_dtype("x", "gamma", "smoothing", "beta"),
        kit.given(kit.require_values, "x", "scaleOut"),
        kit.provide("scaleOut", _by_token),
        *kit.in_tiling(_tiling_takes),
        _warn_of_sliced_rows,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def rms_norm_dynamic_quant(
    x: Array, gamma: Array, smoothing: Array | None, beta: Array | None, epsilon: float
) -> tuple[Array, Array]:
    """aclnnRmsNorm plus beta, then aclnnDynamicQuant. An empty optional input counts as null."""
    smoothing, beta = (
        each if each is not None and each.size else None for each in (smoothing, beta)
    )
    return dynamic(smoothed(_normalized(x, gamma, beta, epsilon)[0], smoothing), DType.INT8)
