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
_FLOAT = {DType.FLOAT}
_X = Input("x", kit.FLOATS, ranks=range(1, 9))
_WEIGHT = Input("weightOptional", _FLOAT, optional=True, alias="weight")


def _half_width(x: TensorInfo) -> Shape:
    return halved(x, x.rank - 1)


def _limit(x: TensorInfo, weight: TensorInfo | None, clampLimit: float) -> float:
    if weight and weight.size != (rows := math.prod(x.shape[:-1])):
        raise invalid(f"weightOptional is {weight}; it must have {rows} elements, one for each row")
    if clampLimit != -1 and not clampLimit >= 0:
        raise invalid(f"clampLimit is {clampLimit}; it must be positive, or -1 for none")
    return clampLimit if clampLimit > 0 else math.inf  # torch_npu passes 0 for none


def _check_block_modes(
    x: TensorInfo,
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
    if x.rank < 2:
        raise invalid(f"x is {x}; quantMode {quantMode} needs at least 2 dimensions")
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
    groupIndex: TensorInfo | None,
    scale: TensorInfo | None,
    quantMode: int,
    dstTypeMax: float,
    yOut: TensorInfo,
    yScaleOut: TensorInfo,
) -> None:
    if quantMode in _BLOCKS:
        return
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
    elements = y / spread(factors, -1, block, y.shape[-1])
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
        kit.not_empty("x", "groupIndex"),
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
) -> tuple[Array, Array | None, Array | None]:
    """aclnnSwigluGroup, in FP8 blocks, in an MX format, or in HIFLOAT8 with a scale a group."""
    if quantMode not in _BLOCKS:
        y = swiglu_group(x, weight, None, limit)
        given = scale if quantMode == _STATIC else None
        return *_in_groups(y, groupIndex, given, dstTypeMax), y if outputOrigin else None
    y = swiglu_group(x, weight, groupIndex, limit)
    if yOut.dtype in scales.FLOAT4:
        return *scales.quantized(kit.rounded(y, x_info.dtype), Recipe(yOut.dtype)), None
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
        *kit.in_tiling(
            lambda x, gradY: kit.require_shape(gradY, _half_width(x)),
            kit.same_shape("gradY", "y"),
            kit.same_shape("x", "gradXOut"),
            kit.not_empty("groupIndex"),
            kit.provide("limit", _limit),
            _check_weight,
        ),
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
    of_x, of_weight = swiglu_group_grad(gradY, x, weight, y, groupIndex, limit)
    if of_weight is not None and groupIndex is not None:
        of_weight.flat[sum(groupIndex.tolist()) :] = 0
    return of_x, of_weight
