"""Affine quantisation and its inverse, with scales that the caller gives."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.moving import more_on_950, resized
from aclnn_emu._ops.quantization.casts import (
    FLOAT8,
    INTEGERS,
    ROUNDINGS,
    Rounding,
    affine,
    saturated,
)
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    TARGETS,
    dst_type_of,
    quantized_out,
    require_choice,
    require_float8_rounding,
    require_shape_among,
    stored_shape,
)
from aclnn_emu._ops.quantization.groups import by_row, groups_ending_at
from aclnn_emu._ops.quantization.packed import words_to_int4
from aclnn_emu._ops.quantization.products import dequantized

_WHOLE = kit.dtypes("INT8 UINT8 INT32")
_MOST_DEQUANTIZED_ROWS = 25000
_TILE, _INT4_STRIP = 16, 64  # the sides of a FLOAT tile, and the columns of an INT4 one


def _dtypes_agree(
    x: TensorInfo, scales: TensorInfo, zeroPoints: TensorInfo | None, dtype: DType, out: TensorInfo
) -> None:
    if out.dtype is not dtype:
        raise invalid(f"dtype is {dtype}, but out has dtype {out.dtype}")
    factors = [scales, zeroPoints] if zeroPoints else [scales]
    if any(each.dtype is DType.BF16 for each in factors):
        kit.require_same_dtype([x, *factors])


def _shape_of_factors(x: TensorInfo, scales: TensorInfo, axis: int) -> Shape:
    if scales.size == 1:
        return ()  # whatever the axis
    if not -x.rank <= axis < x.rank:
        raise invalid(f"axis is {axis}; x is {x}, which has no such dimension")
    if scales.size != x.shape[axis]:
        raise invalid(
            f"scales is {scales}; it needs one value, or {x.shape[axis]} for axis {axis} of x"
        )
    return resized((1,) * x.rank, axis % x.rank, scales.size)


@op(
    "aclnnQuantize",
    "aclnn_quantize.h",
    Input("x", kit.FLOATS),
    Input("scales", kit.FLOATS, ranks=[1]),
    Input(
        "zeroPoints",
        more_on_950(_WHOLE | {DType.BF16}, kit.dtypes("FLOAT")),
        shape="scales",
        optional=True,
    ),
    kit.DataType("dtype"),
    kit.Value("axis", "int32_t"),
    Output("out", more_on_950(_WHOLE, FLOAT8), shape="x", coded=True),
    checks=[
        kit.only_on(kit.USUAL_PRODUCTS, kit.NOT_ALLOWED),
        kit.provide("spread", _shape_of_factors),
        _dtypes_agree,
        kit.plain_format("x", "scales", "zeroPoints", "out"),
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2_AND_310P,
)
def quantize(
    x: Array, scales: Array, zeroPoints: Array | None, dtype: DType, spread: Shape
) -> Array:
    """x / scales + zeroPoints, rounded to the nearest value of dtype. It saturates."""
    values = x / scales.reshape(spread)
    if zeroPoints is not None:
        values += zeroPoints.reshape(spread)
    if dtype in FLOAT8:
        return saturated(np.nan_to_num(values), dtype)  # the casts of quantize.h clear NaN
    limits = np.iinfo(dtype.storage)
    exact = np.float64 if dtype is DType.INT32 else np.float32  # holds both limits
    whole = np.nan_to_num(np.rint(values, dtype=exact))
    return np.asarray(np.clip(whole, limits.min, limits.max), dtype.storage)


def _along_axis(x: TensorInfo, scale: TensorInfo, axis: int, chip: kit.Chip) -> Shape:
    """The shape in which the scale broadcasts."""
    if axis < x.rank - (2 if chip.has_split_cores else 1):
        raise invalid(f"axis is {axis}; x is {x}, and it must be one of its last dimensions")
    spread = resized((1,) * x.rank, axis, x.shape[axis])
    require_shape_among(scale, [(1,), (x.shape[axis],), (1,) * x.rank, spread])
    return spread if scale.size != 1 else ()


def _rounding(roundMode: str | None, y: TensorInfo) -> Rounding:
    if y.dtype in FLOAT8:
        require_float8_rounding(roundMode, y.dtype, usual="round")
    mode = require_choice("roundMode", roundMode, ["round", "floor", "ceil", "trunc"])
    return ROUNDINGS["rint" if mode == "round" else mode]  # here its ties go to even


def _along_last_axis(x: TensorInfo, scale: TensorInfo, offset: TensorInfo | None) -> Shape:
    """The factors may have any number of leading ones."""
    for each, sizes in ((scale, (1, *x.shape[-1:])), (offset, (scale.size,))):
        if each:
            require_shape_among(each, [(*(1,) * (each.rank - 1), size) for size in sizes])
    return x.shape[-1:] if scale.size != 1 else ()


def _factors_are_dense(x: TensorInfo, scale: TensorInfo, offset: TensorInfo | None) -> None:
    """aclnn_ascend_quant.cpp hands them on as they are, so the tiling sees their storage."""
    if not x.size:
        return
    allowed: list[Shape] = [(scale.size,), (*(1,) * (x.rank - 1), scale.size)]
    for each in filter(None, (scale, offset)):
        if not each.is_contiguous:
            raise kit.refused(
                f"{each.name} has strides {list(each.strides)}; it must be contiguous"
            )
        seen = (each.storage_shape or (1,)) if each.dtype is x.dtype else each.shape  # or cast
        if seen not in allowed:
            needs = "it must fill its storage, with one dimension or those of x, and both alike"
            raise kit.refused(f"{each.name} is {each}, in a storage of {list(seen)}; {needs}")
        allowed = [seen]


def _scale_suits_x(x: TensorInfo, scale: TensorInfo) -> None:
    if x.dtype is not DType.FLOAT:
        kit.require_same_dtype(x, scale)


def _packs_tiles(x: TensorInfo, y: TensorInfo, planning: kit.Planning) -> bool:
    """Whether it turns tiled FLOAT weights into tiled INT4 ones: ascend_quant_v2_nz.h."""
    if x.format != kit.FRACTAL_NZ or not x.size:
        return False
    is_whole = x.rank == 3 and not (x.shape[1] % _TILE or x.shape[2] % _INT4_STRIP)
    narrows = x.dtype is DType.FLOAT and y.dtype in (DType.INT4, DType.INT32)
    if is_whole and narrows and planning.chip.has_buffer_kernels:
        return True
    form = f"FLOAT[e, {_TILE} * k, {_INT4_STRIP} * n], to INT4"
    message = f"x is {x} in FRACTAL_NZ, which only the A2 and A3 take, and only as {form}"
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return False


def _in_int4_strips(x: Array) -> Array:
    """Joins every four strips of FLOAT tiles. Both arrays have the order of their memory."""
    strips = x.reshape(-1, _INT4_STRIP // _TILE, x.shape[1], _TILE)
    return strips.swapaxes(1, 2).reshape(x.shape)


_QUANT_CHECKS: list[kit.Function] = [
    kit.only_on(kit.SINCE_A2_AND_310P),
    _scale_suits_x,
    kit.same_dtype("scale", "offset"),
    dst_type_of("y"),
    kit.provide("rounding", _rounding),
    kit.provide("packs_tiles", _packs_tiles),
]


@op(
    "aclnnAscendQuantV3",
    "aclnn_ascend_quant_v3.h",
    Input("x", kit.FLOATS, ranks=range(1, 9)),
    Input("scale", kit.FLOATS),
    Input("offset", kit.FLOATS, shape="scale", optional=True),
    kit.Bool("sqrtMode"),
    kit.Text("roundMode"),
    kit.Value("dstType", "int32_t"),
    kit.Axis("axis", "x", c_type="int32_t"),
    quantized_out("y", TARGETS, const=True),
    checks=[*_QUANT_CHECKS, kit.provide("spread", _along_axis)],
    promotion=kit.in_float,
    products=kit.SINCE_A2_AND_310P,
    gaps='the round mode "hybrid"',
)
def ascend_quant(
    x: Array,
    scale: Array,
    offset: Array | None,
    sqrtMode: bool,
    spread: Shape,
    rounding: Rounding,
    packs_tiles: bool,
    y: TensorInfo,
    launch: kit.Launch,
) -> Array:
    """x * scale + offset, rounded and saturated. With sqrtMode, it multiplies twice."""
    if packs_tiles:
        if (scale != 1).any() or (offset is not None and offset.any()) or rounding is not np.rint:
            message = "scale, offset and roundMode have no effect on an x in FRACTAL_NZ"
            launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return saturated(_in_int4_strips(x), y.dtype)
    scale, offset = scale.reshape(spread), None if offset is None else offset.reshape(spread)
    values = affine(x * scale if sqrtMode else x, scale, offset)
    return saturated(np.nan_to_num(values) if y.dtype in FLOAT8 else values, y.dtype, rounding)


ascend_quant.variant(
    "aclnnAscendQuant",
    Input("x", kit.FLOATS),
    Input("offset", kit.FLOATS, optional=True),
    header="aclnn_ascend_quant.h",
    fixed={"axis": -1},
    checks=[*_QUANT_CHECKS, kit.provide("spread", _along_last_axis), _factors_are_dense],
    products="310P A2 A3",
)


def _restoring_spread(x: TensorInfo, scale: TensorInfo, y: TensorInfo, chip: kit.Chip) -> Shape:
    if x.dtype is DType.INT4 and x.size and not x.is_contiguous:  # aclnn_ascend_anti_quant.cpp
        raise invalid(f"x has strides {list(x.strides)}; with INT4 it must be contiguous")
    stored = stored_shape(y, x)
    is_one_word = x.dtype is DType.INT32 and stored == (1,)
    require_shape_among(x, [stored, *[()] * is_one_word])
    ones = (1,) * y.rank
    spreads: dict[Shape, Shape] = {(1,): (), y.shape[-1:] or (1,): y.shape[-1:]}
    if chip.has_register_kernels and y.rank > 1:
        rows, columns = (resized(ones, axis, y.shape[axis]) for axis in (y.rank - 2, y.rank - 1))
        spreads = {y.shape[-2:-1]: rows, ones: (), rows: rows, columns: columns} | spreads
    require_shape_among(scale, spreads)
    return spreads[scale.shape]


def _float8_is_plain(x: TensorInfo, scale: TensorInfo, sqrtMode: bool) -> None:
    if x.dtype in FLOAT8 and (sqrtMode or scale.dtype is not DType.FLOAT):
        raise invalid(f"x has dtype {x.dtype}, which needs a FLOAT scale, and no sqrtMode")


@op(
    "aclnnAscendAntiQuant",
    "aclnn_ascend_anti_quant.h",
    Input("x", TARGETS, coded=True, promotes=False),
    Input("scale", kit.dtypes("FLOAT BF16")),
    Input("offset", shape="scale", optional=True),
    kit.Value("dstType"),
    kit.Bool("sqrtMode"),
    Output("y", HALVES, const=True),
    checks=[
        kit.only_on(kit.SINCE_A2_AND_310P),
        kit.same_dtype("scale", "offset"),
        dst_type_of("y"),
        _float8_is_plain,
        kit.provide("spread", _restoring_spread),
    ],
    promotion=kit.in_float,
    products="310P A2 A3",
)
def ascend_anti_quant(
    x: Array, x_info: TensorInfo, scale: Array, offset: Array | None, sqrtMode: bool, spread: Shape
) -> Array:
    """(x + offset) * scale. With sqrtMode, it multiplies twice."""
    values = words_to_int4(x) if x_info.dtype is DType.INT32 else x.astype(np.float32)
    if offset is not None:
        values += offset.reshape(spread)
    values *= scale.reshape(spread)
    return values * scale.reshape(spread) if sqrtMode else values


def _group_shapes(
    x: TensorInfo, scale: TensorInfo, groupIndex: TensorInfo, offset: TensorInfo | None
) -> None:
    kit.require_shape(scale, (groupIndex.size, x.shape[1]))
    if x.size:
        kit.require_not_empty(groupIndex)
    if x.size or (offset and offset.size > 1):
        require_shape_among(offset, [(), (1,)])


@op(
    "aclnnGroupQuant",
    "aclnn_group_quant.h",
    Input("x", kit.FLOATS, ranks=[2]),
    Input("scale", kit.FLOATS),
    kit.Indices("groupIndex", ranks=[1]),
    Input("offsetOptional", kit.FLOATS, optional=True, alias="offset"),
    kit.Value("dstType", "int32_t"),
    quantized_out("y", INTEGERS),
    checks=[kit.same_dtype("scale", "offset"), dst_type_of("y"), _group_shapes],
    promotion=kit.in_float,
    products=kit.A2_AND_A3,
)
def group_quant(
    x: Array, scale: Array, groupIndex: Array, offset: Array | None, y: TensorInfo
) -> Array:
    """x * scale + offset, rounded and saturated, with a row of scales for each group of rows."""
    groups = groups_ending_at("groupIndex", groupIndex, len(x))
    return saturated(affine(x, by_row(scale, groups), offset), y.dtype)


def _dequantizing_shapes(
    x: TensorInfo, weightScale: TensorInfo, token_scale: TensorInfo | None, bias: TensorInfo | None
) -> None:
    for each, shape in (
        (weightScale, x.shape[1:]),
        (token_scale, x.shape[:1]),
        (bias, x.shape[1:]),
    ):
        if each and (each.shape != (0,) or each is weightScale):  # else it counts as null
            require_shape_among(each, [shape], kit.tiling_error)


def _dequantizing_limits(
    x: TensorInfo, weightScale: TensorInfo, outputDtype: int, out: TensorInfo, chip: kit.Chip
) -> None:
    """As in dequant_bias_def.cpp and dequant_bias_tiling.cpp. The dtype of out decides."""
    if outputDtype not in HALVES:
        raise kit.tiling_error(f"outputDtype is {outputDtype}; allowed: FLOAT16 (1), BF16 (27)")
    allowed = {DType.BF16} if out.dtype is DType.BF16 else FLOAT
    kit.require_dtype(weightScale.name, weightScale.dtype, allowed, "")
    if chip.has_buffer_kernels and x.size and x.shape[0] > _MOST_DEQUANTIZED_ROWS:
        raise kit.tiling_error(f"x is {x}; allowed on {chip.family}: {_MOST_DEQUANTIZED_ROWS} rows")


@op(
    "aclnnDequantBias",
    "aclnn_dequant_bias.h",
    Input("x", {DType.INT32}, ranks=[2], promotes=False),
    Input("weightScale", kit.dtypes("FLOAT BF16")),
    Input("activateScaleOptional", FLOAT, optional=True, alias="token_scale"),
    Input("biasOptional", kit.FLOATS | {DType.INT32}, optional=True, promotes=False, alias="bias"),
    kit.Value("outputDtype"),
    Output("out", HALVES, const=True),
    checks=[
        kit.done_if_empty("out"),
        kit.read_as_dense("x", "weightScale", "token_scale", "bias"),
        _dequantizing_shapes,
        _dequantizing_limits,
        lambda x, out: require_shape_among(out, [x.shape], kit.tiling_error),
    ],
    promotion=kit.in_float,
    products=kit.A2_AND_A3,
)
def dequant_bias(
    x: Array, weightScale: Array, token_scale: Array | None, bias: Array | None
) -> Array:
    """Scales the INT32 sums of a product by column and by row, and adds a bias."""
    bias, tokens = (
        each if each is not None and each.size else None for each in (bias, token_scale)
    )
    return dequantized(x, bias, weightScale, None if tokens is None else tokens[:, None])
