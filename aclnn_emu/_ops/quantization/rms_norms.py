"""RMS normalisation, perhaps of a sum, quantised once or twice with given scales."""

import math
from collections.abc import Sequence

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.moving import more_on_950
from aclnn_emu._ops.norm.checks import require_float_or_like
from aclnn_emu._ops.quantization.casts import FLOAT8, INTEGERS
from aclnn_emu._ops.quantization.declaring import (
    BYTE_TARGETS,
    FLOAT,
    INT8,
    TARGETS,
    null_expected,
    quantized_out,
    require_positive,
    require_shape_among,
    stored_shape,
)
from aclnn_emu._ops.quantization.norm_rows import (
    SHORTEST_310P_ROW,
    require_row_factors,
    require_zero_points,
    rms_rows,
    statically,
    warn_of_lost_rows,
    warn_of_short_rows,
    warn_of_single_factors,
)

_SOURCES = more_on_950(HALVES, FLOAT)
_ZERO_POINTS = kit.FLOATS | kit.dtypes("INT8 INT32")
_RANKS = range(1, 9)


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
    values, rstd = rms_rows(x, gamma, beta, epsilon)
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
    normalized = rms_rows(x, gamma, None, epsilon)[0]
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
