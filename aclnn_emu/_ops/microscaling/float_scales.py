"""To 8 bits with FLOAT scales: one for each rectangle, or a given one for each group of rows."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling.blocks import blocked_shape, maxima, spread
from aclnn_emu._ops.microscaling.groups import grouped_shape, row_groups
from aclnn_emu._ops.quantization.casts import FLOAT8, LIMITS, saturated, saturated_float
from aclnn_emu._ops.quantization.groups import groups_ending_at

_RANKS = (2, 3)
_MIN_SCALE = kit.Real("minScale")
_HEIGHTS = (1, 128, 256, 512)
_WIDTH = kit.Value("colBlockSize", choices=(64, 128, 192, 256), alias="width")
_HIFLOAT8_MAXIMA = (0, 15, 56, 224, 32768)
_MOST_GROUPS = 384
_CACHE_LINE, _BUFFER = 128, 246 * 1024  # in bytes
_LANES = 64


def _check_rounding(
    y: TensorInfo, dstType: int, roundMode: str | None, planning: kit.Planning
) -> None:
    mx.require_dst_type(y, dstType)
    allowed = ("round", "hybrid") if y.dtype is DType.HIFLOAT8 else ("rint",)
    if roundMode not in allowed:
        raise invalid(
            f'the round mode is "{roundMode}"; allowed for {y.dtype}: {", ".join(allowed)}'
        )
    if roundMode == "hybrid":
        message = 'the round mode "hybrid" is not published; it is treated as "round"'
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _largest(y: TensorInfo, minScale: float, dstTypeMax: float) -> float:
    """What the greatest magnitude of a block becomes."""
    if not minScale >= 0:
        raise invalid(f"minScale is {minScale}; it cannot be negative")
    largest = LIMITS[y.dtype][1]
    if y.dtype is not DType.HIFLOAT8:
        return largest
    if not 0 <= dstTypeMax <= largest:
        raise invalid(f"dstTypeMax is {dstTypeMax}; allowed: 0 to {largest}")
    return dstTypeMax or largest


_BLOCK_CHECKS: list[kit.Function] = [
    kit.provide("roundMode", lambda roundMode: "rint" if roundMode is None else roundMode),
    _check_rounding,
    kit.provide("largest", _largest),
]


def _check_product(
    y: TensorInfo, roundMode: str | None, height: int, width: int, dstTypeMax: float, chip: kit.Chip
) -> None:
    if roundMode == "hybrid":
        raise invalid('the round mode is "hybrid", which only the grouped operator takes')
    if not chip.has_register_kernels and (height, width) != (1, 128):
        raise invalid(f"a block is {height} by {width}; on {chip.family} it must be 1 by 128")
    if dstTypeMax not in (_HIFLOAT8_MAXIMA if y.dtype is DType.HIFLOAT8 else (0,)):
        raise invalid(f"dstTypeMax is {dstTypeMax}; allowed: 0, or for HIFLOAT8 {_HIFLOAT8_MAXIMA}")


def _scales_fit(
    x: TensorInfo, height: int, width: int, scaleOut: TensorInfo, chip: kit.Chip
) -> None:
    """For a matrix, dynamic_block_quant_tiling.cpp does not look at a third axis."""
    shape = blocked_shape(blocked_shape(x.shape, -1, width), -2, height)
    has_more = chip.has_register_kernels and (x.rank, scaleOut.rank) == (2, 3)
    kit.require_shape(scaleOut, shape + scaleOut.shape[2:] * has_more)
    kit.require_room(scaleOut, shape)


@op(
    "aclnnDynamicBlockQuantV2",
    "",
    Input("x", {"*": mx.HALVES, "950": kit.FLOATS}, ranks=_RANKS),
    _MIN_SCALE,
    mx.ROUND_MODE,
    mx.DST_TYPE,
    kit.Value("rowBlockSize", choices=sorted((64, *_HEIGHTS)), alias="height"),
    _WIDTH,
    kit.Real("dstTypeMax"),
    Output(
        "yOut",
        {"*": {DType.INT8}, "950": FLOAT8 | {DType.INT8}},
        shape="x",
        coded=True,
        const=True,
        alias="y",
    ),
    Output("scaleOut", {DType.FLOAT}, spare=True, const=True),
    checks=[
        kit.done_if_all_empty("y", "scaleOut"),
        # The tiling of the A2 reads no round mode: dynamic_block_quant_i8_tiling.cpp.
        kit.provide(
            "roundMode", lambda roundMode, chip: roundMode if chip.has_register_kernels else None
        ),
        _check_product,
        *_BLOCK_CHECKS,
        _scales_fit,
    ],
    products=kit.SINCE_A2,
)
def block_quant(
    x: Array,
    minScale: float,
    height: int,
    width: int,
    largest: float,
    y: TensorInfo,
    chip: kit.Chip,
) -> tuple[Array, Array]:
    """Quantises to 8 bits, with a scale for each rectangle that is at most 1 / minScale."""
    scales = maxima(maxima(np.abs(x), -1, width), -2, height) / np.float32(largest)
    if minScale:
        # The A2 bounds an infinite scale too: dynamic_block_quant.h.
        are_bounded = np.isfinite(scales) | (not chip.has_register_kernels)
        np.minimum(scales, 1 / minScale, out=scales, where=are_bounded)
    divisors = spread(spread(scales, -2, height, x.shape[-2]), -1, width, x.shape[-1])
    return saturated(np.nan_to_num(x / divisors, copy=False), y.dtype), scales


block_quant.variant(
    "aclnnDynamicBlockQuant", header="aclnn_dynamic_block_quant.h", fixed={"dstTypeMax": 0}
)


def _grouped_scales_fit(
    x: TensorInfo, groupList: TensorInfo, height: int, width: int, scaleOut: TensorInfo
) -> None:
    """The tiling does not look at further axes."""
    shape = grouped_shape(blocked_shape(x.shape, -1, width), height, groupList.size)
    kit.require_shape(scaleOut, shape + scaleOut.shape[x.rank :])
    kit.require_room(scaleOut, shape)


@op(
    "aclnnGroupedDynamicBlockQuantV2",
    "",
    Input("x", mx.HALVES, ranks=_RANKS),
    kit.Indices("groupList", {DType.INT32}, ranks=[1]),
    _MIN_SCALE,
    mx.ROUND_MODE,
    mx.DST_TYPE,
    kit.Value("rowBlockSize", choices=_HEIGHTS, alias="height"),
    _WIDTH,
    kit.Value("groupListType", choices=[0]),
    kit.Real("dstTypeMax"),
    mx.elements_out("yOut", FLOAT8, alias="y"),
    Output("scaleOut", {DType.FLOAT}, spare=True, const=True),
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("y", "scaleOut"),
        kit.not_empty("groupList"),
        *_BLOCK_CHECKS,
        _grouped_scales_fit,
        kit.given(kit.require_values, "x", "scaleOut"),
    ],
    products="950",
)
def grouped_block_quant(
    x: Array,
    groupList: Array,
    minScale: float,
    height: int,
    width: int,
    largest: float,
    y: TensorInfo,
    scaleOut: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """aclnnDynamicBlockQuant of each group of rows."""
    elements, scales = np.zeros_like(x), np.zeros(scaleOut.shape[: x.ndim], np.float32)
    for number, rows in enumerate(row_groups("groupList", groupList, x.shape[-2], launch)):
        part = x[..., rows, :]
        elements[..., rows, :], own = block_quant(part, minScale, height, width, largest, y, chip)
        at = rows.start // height + number
        scales[..., at : at + own.shape[-2], :] = own
    return elements, scales


grouped_block_quant.variant(
    "aclnnGroupedDynamicBlockQuant",
    header="aclnn_grouped_dynamic_block_quant.h",
    fixed={"dstTypeMax": 0},
)

_MAX_CHECKS: list[kit.Function] = [
    _check_rounding,
    kit.not_empty("scale"),
    kit.same_dtype("x", "amax"),
    kit.same_shape("x", "y"),
]
_LAST_MAX_CHECKS: list[kit.Function] = [kit.done_if_empty("x"), kit.has_kernel("950")]


def _scaled(x: Array, scale: Array, y: TensorInfo) -> Array:
    return saturated(np.nan_to_num(x * scale, copy=False), y.dtype)


def _are_missed(places: Array, x: TensorInfo, cores: int) -> bool:
    """Each core takes its share of x in tiles, and of a tile's maxima it keeps only the lanes
    that the last register fills: quant_max_per_tensor_regbase.h.
    """
    width = 4 if x.dtype is DType.FLOAT else 2
    line = _CACHE_LINE // width
    share = -(-x.size // (line * cores)) * line
    tile = _BUFFER // (2 * (width + 1)) // line * line
    starts = places - places % share % tile
    lengths = np.minimum(np.minimum(share - starts % share, x.size - starts), tile)
    return bool(places.size and np.all((places - starts) % _LANES > (lengths - 1) % _LANES))


@op(
    "aclnnQuantMax",
    "",
    Input("x", kit.FLOATS, ranks=range(1, 9)),
    Input("scale", {DType.FLOAT}),
    kit.Text("roundMode", "char *"),
    mx.DST_TYPE,
    mx.elements_out("y", FLOAT8),
    Output("amax", kit.FLOATS, const=True),
    checks=[
        *_MAX_CHECKS,
        lambda scale: kit.require_shape(scale, (1,)),
        kit.same_shape("scale", "amax"),
        *_LAST_MAX_CHECKS,
    ],
    products="950",
)
def quant_max(
    x: Array, scale: Array, y: TensorInfo, x_info: TensorInfo, launch: kit.Launch
) -> tuple[Array, Array]:
    """x * scale in 8 bits, and the greatest magnitude of x, from which the next scale comes."""
    magnitudes = np.abs(x)
    peak = magnitudes.max()
    places = np.flatnonzero(np.isnan(x) if np.isnan(peak) else magnitudes == peak)
    if _are_missed(places, x_info, launch.machine.product.vector_cores):
        launch.warn_of_product(
            f"x is {x_info}; a card overlooks its greatest magnitude, {peak:g} at the flat index "
            f"{places[0]}, and gives a smaller amax"
        )
    return _scaled(x, scale, y), peak


def _check_groups(scale: TensorInfo, groupList: TensorInfo, amax: TensorInfo) -> None:
    for each in (groupList, scale, amax):
        if each.rank > 1 or each.size != groupList.size or each.size > _MOST_GROUPS:
            raise kit.refused(
                f"{each.name} is {each} and groupList is {groupList}; each needs a value for each "
                f"group, of which there are at most {_MOST_GROUPS}"
            )


@op(
    "aclnnGroupedQuantMax",
    "",
    Input("x", kit.FLOATS, ranks=range(2, 9)),
    Input("scale", {DType.FLOAT}),
    kit.Indices("groupList", {DType.INT64}),
    kit.Text("roundMode"),
    mx.DST_TYPE,
    mx.elements_out("y", FLOAT8),
    Output("amax", kit.FLOATS, const=True),
    checks=[*_MAX_CHECKS, kit.not_empty("groupList"), *_LAST_MAX_CHECKS, _check_groups],
    products="950",
)
def grouped_quant_max(
    x: Array, scale: Array, groupList: Array, y: TensorInfo, amax: TensorInfo
) -> tuple[Array, Array]:
    """aclnnQuantMax of each group along the first axis."""
    elements, peaks = np.empty_like(x), np.empty(scale.size, np.float32)
    ends = np.minimum(groupList.ravel(), len(x))  # each core stops at the end of its share
    for at, rows in enumerate(groups_ending_at("groupList", ends, len(x))):
        elements[rows] = _scaled(x[rows], scale.flat[at], y)
        peaks[at] = np.abs(x[rows]).max(initial=0)
    return elements, saturated_float(peaks, amax.dtype)  # grouped_quant_max_regbase.h
