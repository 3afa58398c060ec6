"""aclnnSwigluGroup with its result in 8 or 4 bits, and the gradient that training uses for it."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.clipped_gates import swiglu_group, swiglu_group_grad
from aclnn_emu._ops.activation.gated import halved
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling import scales
from aclnn_emu._ops.microscaling.blocks import blocked_shape, maxima, spread
from aclnn_emu._ops.microscaling.scales import Recipe
from aclnn_emu._ops.quantization.casts import saturated
from aclnn_emu._ops.quantization.groups import groups_of_sizes

_IN_BLOCKS, _IN_MX, _STATIC, _DYNAMIC = _MODES = range(4)  # the last two give HIFLOAT8
_BLOCKS = {_IN_BLOCKS: 128, _IN_MX: scales.BLOCK}
_LEAST_BLOCK_PEAK, _LEAST_GROUP_PEAK = 1e-4, 1e-8
_WIDTH_FACTOR = 256
_ROW_BYTES = 32
_FLOAT = {DType.FLOAT}
_X = Input("x", kit.FLOATS, ranks=range(1, 9))
_WEIGHT = Input("weightOptional", _FLOAT, optional=True, alias="weight")


def _half_width(x: TensorInfo) -> Shape:
    return halved(x, x.rank - 1)


def _one_weight_a_row(x: TensorInfo, weight: TensorInfo | None) -> None:
    if weight and weight.size != (rows := math.prod(x.shape[:-1])):
        raise invalid(f"weightOptional is {weight}; it must have {rows} elements, one for each row")


def _warn_of_unaligned_rows(x: TensorInfo, planning: kit.Planning) -> None:
    """swiglu_group_quant_hifp8_base.h and swiglu_group_quant_grad.h pad rows, and forget that."""
    if x.size and x.shape[-1] * x.dtype.itemsize % (2 * _ROW_BYTES):
        message = (
            f"x is {x}; a card needs each half of a row to be a multiple of {_ROW_BYTES} bytes"
        )
        planning.warn_of_product(message)


def _limit(clampLimit: float) -> float:
    if clampLimit != -1 and not clampLimit >= 0:
        raise invalid(f"clampLimit is {clampLimit}; it must be positive, or -1 for none")
    return clampLimit if clampLimit > 0 else math.inf  # torch_npu passes 0 for none


def _check_block_modes(
    x: TensorInfo,
    weight: TensorInfo | None,
    dstType: int,
    quantMode: int,
    blockSize: int,
    roundScale: bool,
    clampLimit: float,
    outputOrigin: bool,
    yOut: TensorInfo,
    yScaleOut: TensorInfo,
) -> None:
    if quantMode not in _BLOCKS:
        return
    is_mx, block = quantMode == _IN_MX, _BLOCKS[quantMode]
    if x.rank < 2 or (weight and not weight.rank):
        raise invalid(f"quantMode {quantMode} needs at least 2 dimensions in x, and 1 in a weight")
    kit.require_not_empty(x)
    _one_weight_a_row(x, weight)
    if not clampLimit:  # swiglu_group_quant_tiling.cpp
        raise kit.tiling_error(f"clampLimit is 0; quantMode {quantMode} needs -1 for none")
    mx.width_is_multiple(_WIDTH_FACTOR)(x)
    mx.require_dst_type(yOut, dstType)
    for tensor, allowed in (
        (x, mx.HALVES),
        (yOut, scales.ELEMENTS if is_mx else scales.FLOAT8),
        (yScaleOut, scales.E8M0 if is_mx else _FLOAT),
    ):
        kit.require_dtype(tensor.name, tensor.dtype, allowed, "")
    if blockSize not in (0, block) or outputOrigin or (is_mx and not roundScale):
        rounds = ", roundScale true" * is_mx
        raise invalid(f"quantMode {quantMode} needs blockSize 0 or {block}{rounds}, and no origin")
    shape = _half_width(x)
    kit.require_shape(
        yScaleOut, scales.scale_shape(shape) if is_mx else blocked_shape(shape, -1, block)
    )


def _check_group_modes(
    x: TensorInfo,
    weight: TensorInfo | None,
    groupIndex: TensorInfo | None,
    scale: TensorInfo | None,
    quantMode: int,
    dstTypeMax: float,
    yOut: TensorInfo,
    yScaleOut: TensorInfo,
    planning: kit.Planning,
) -> None:
    if quantMode in _BLOCKS:
        return
    # swiglu_group_quant_hifp8_tiling.cpp takes groups without rows, and does not count weights.
    if not (groupIndex and x.shape[-1]):
        kit.require_not_empty(x)
    if weight:
        kit.require_room(weight, x.shape[:-1])
    _warn_of_unaligned_rows(x, planning)
    kit.require_dtype(yOut.name, yOut.dtype, {DType.HIFLOAT8}, "")
    by_group = scale if quantMode == _STATIC else yScaleOut
    if not by_group or not dstTypeMax > 0:
        raise invalid("HIFLOAT8 needs a positive dstTypeMax, and quantMode 2 needs scaleOptional")
    kit.require_dtype(yScaleOut.name, yScaleOut.dtype, _FLOAT, "")
    kit.require_shape(by_group, groupIndex.shape if groupIndex else (1,))


def _in_blocks(y: Array, dtype: DType, quantMode: int, roundScale: bool) -> tuple[Array, Array]:
    recipe, block = Recipe(dtype, limit=scales.LARGEST[dtype]), _BLOCKS[quantMode]
    magnitudes = np.abs(y) if quantMode == _IN_MX else np.nan_to_num(np.abs(y), posinf=0)
    peaks = np.maximum(maxima(magnitudes, -1, block), _LEAST_BLOCK_PEAK)
    factors = recipe.scales(peaks) if roundScale else peaks / recipe.limit
    # Unlike its kin, swiglu_group_quant_base.h does not saturate, so NaN and infinity stay.
    # With such a peak, the exponents of the scale and of its inverse wrap around.
    is_nan = np.isnan(peaks)
    divisors = np.select([is_nan, np.isinf(peaks)], [-scales.LEAST_SCALE, -0.0], factors)
    factors[is_nan] = scales.LEAST_SCALE
    elements = y / spread(divisors, -1, block, y.shape[-1])
    return elements, scales.paired(factors) if quantMode == _IN_MX else factors


def _in_groups(
    y: Array, counts: Array | None, given: Array | None, largest: float
) -> tuple[Array, Array | None]:
    """Rows after the last group become zero."""
    groups = [slice(None)] if counts is None else groups_of_sizes("groupIndex", counts, len(y))
    peaks = np.array([np.abs(y[rows]).max(initial=_LEAST_GROUP_PEAK) for rows in groups])
    scaled, found = np.zeros_like(y), peaks / largest
    for at, rows in enumerate(groups):
        scaled[rows] = y[rows] / found[at] if given is None else y[rows] * given[at]
    return saturated(scaled, DType.HIFLOAT8), found if given is None else None


@op(
    "aclnnSwigluGroupQuant",
    "",
    _X,
    _WEIGHT,
    mx.GROUP_INDEX,
    Input("scaleOptional", _FLOAT, optional=True, alias="scale"),
    mx.DST_TYPE,
    kit.Value("quantMode", choices=_MODES),
    kit.Value("blockSize"),
    kit.Bool("roundScale"),
    kit.Real("clampLimit"),
    kit.Real("dstTypeMax"),
    kit.Bool("outputOrigin"),
    mx.elements_out("yOut", scales.ELEMENTS | {DType.HIFLOAT8}, shape=_half_width, spare=True),
    Output("yScaleOut", scales.E8M0 | _FLOAT, coded=True, const=True, spare=True),
    Output(
        "yOriginOut",
        kit.FLOATS,
        shape=lambda yOut, outputOrigin: yOut.shape if outputOrigin else None,
        const=True,
        any_shape=True,
    ),
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("yOut", "yScaleOut", "yOriginOut"),
        kit.not_empty("groupIndex"),
        kit.same_dtype("x", "yOriginOut"),
        kit.provide("limit", _limit),
        _check_block_modes,
        _check_group_modes,
        kit.read_as_dense("x", "weight", "groupIndex", "scale"),
    ],
    products="950",
    masks="x weight",
)
def swiglu_group_quant(
    x: Array,
    weight: Array | None,
    groupIndex: Array | None,
    scale: Array | None,
    quantMode: int,
    roundScale: bool,
    limit: float,
    dstTypeMax: float,
    outputOrigin: bool,
    yOut: TensorInfo,
    x_info: TensorInfo,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """aclnnSwigluGroup, in FP8 blocks, in an MX format, or in HIFLOAT8 with a scale a group."""
    if not x.size:
        return None, None, None
    if quantMode not in _BLOCKS:
        y = swiglu_group(x, weight, None, limit)
        if groupIndex is not None and groupIndex.sum() > len(y):  # swiglu_group_quant_hifp8_base.h
            launch.warn_of_product(f"the groups exceed the {len(y)} rows, and a card writes beyond")
        given = scale if quantMode == _STATIC else None
        return *_in_groups(y, groupIndex, given, dstTypeMax), y if outputOrigin else None
    y = swiglu_group(x, weight, groupIndex, limit)
    if yOut.dtype in scales.FLOAT4:
        recipe = Recipe(yOut.dtype, least_peak=scales.LEAST_NORMAL)
        return *scales.quantized(kit.rounded(y, x_info.dtype), recipe), None
    return *_in_blocks(y, yOut.dtype, quantMode, roundScale), None


def _check_weight(
    weight: TensorInfo | None, y: TensorInfo | None, gradWeight: TensorInfo | None
) -> None:
    if weight and not (y and gradWeight):
        raise invalid("weightOptional needs yOriginOptional and gradWeightOutOptional")
    kit.require_same_shape(weight, gradWeight if weight else None)


@op(
    "aclnnSwigluGroupQuantGrad",
    "",
    Input("gradY", kit.FLOATS),
    _X,
    _WEIGHT,
    Input("yOriginOptional", kit.FLOATS, optional=True, alias="y"),
    mx.GROUP_INDEX,
    kit.Real("clampLimit"),
    Output("gradXOut", kit.FLOATS, const=True),
    Output("gradWeightOutOptional", _FLOAT, optional=True, const=True, alias="gradWeight"),
    checks=[
        mx.ON_950,
        kit.same_dtype("x", "gradY", "y", "gradXOut"),
        kit.done_if_all_empty("gradXOut", "gradWeight"),
        *kit.in_tiling(
            lambda x, gradY: kit.require_shape(gradY, _half_width(x)),
            kit.same_shape("gradY", "y"),
            kit.same_shape("x", "gradXOut"),
            kit.provide("limit", _limit),
            _one_weight_a_row,
            _check_weight,
        ),
        _warn_of_unaligned_rows,
        kit.read_as_dense("gradY", "x", "weight", "y", "groupIndex"),
    ],
    products="950",
    masks="gradY x weight y",
)
def swiglu_group_quant_grad(
    gradY: Array,
    x: Array,
    weight: Array | None,
    y: Array | None,
    groupIndex: Array | None,
    limit: float,
) -> tuple[Array | None, Array | None]:
    """aclnnSwigluGroupGrad, but that the weights of ungrouped rows get 0 too."""
    # swiglu_group_quant_grad.h counts without a sign, so a negative sum means all rows.
    total = None if groupIndex is None else groupIndex.sum(keepdims=True) % 2**32
    of_x, of_weight = swiglu_group_grad(gradY, x, weight, y, total, limit)
    if of_weight is not None and total is not None:
        of_weight.flat[total.item() :] = 0
    return of_x, of_weight
