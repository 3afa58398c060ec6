"""RMS normalisation, perhaps of a sum, quantised with a scale that each token decides."""

import math
from collections.abc import Sequence

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES, Error
from aclnn_emu._ops.quantization.casts import dynamic, smoothed
from aclnn_emu._ops.quantization.declaring import (
    BYTE_TARGETS,
    FLOAT,
    INT8,
    TARGETS,
    channel_shape,
    require_positive,
    require_shape_among,
    stored_shape,
    token_shape,
)
from aclnn_emu._ops.quantization.norm_rows import (
    require_row_factors,
    rms_rows,
    warn_of_zero_tokens,
)
from aclnn_emu._ops.quantization.operands import as_dense

_LONGEST_UNSLICED_ROW = 12192  # what fits the unified buffer in rms_norm_dynamic_quant_tiling.cpp
_ROW_BUFFER_BYTES = 253952 - 1024  # in add_rms_norm_dynamic_quant_tiling_arch35.cpp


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
    y = rms_rows(x, gamma, beta, epsilon)[0]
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
    return dynamic(smoothed(rms_rows(x, gamma, beta, epsilon)[0], smoothing), DType.INT8)
