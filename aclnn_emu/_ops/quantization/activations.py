"""SwiGLU and GELU whose result is quantised, often with factors for each expert's rows.

Rows that belong to no group are neither read nor written.
"""

import enum
import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.gated import halved, halves
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import require_dst_type
from aclnn_emu._ops.microscaling.scales import FLOAT4
from aclnn_emu._ops.moving import more_on_950
from aclnn_emu._ops.norm.checks import require_float_or_like
from aclnn_emu._ops.quantization.casts import (
    FLOAT8,
    ROUNDINGS,
    Rounding,
    affine,
    dynamic,
    saturated,
    smoothed,
)
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    INT8,
    channel_shape,
    dst_type_of,
    quantized_out,
    require_choice,
    require_float8_rounding,
    require_null,
    require_shape_among,
    stored_shape,
    token_shape,
)
from aclnn_emu._ops.quantization.groups import MOST_GROUPS, by_row, leading_groups
from aclnn_emu._ops.quantization.packed import int4_to_bytes
from aclnn_emu._ops.quantization.products import dequantized

_QUANT_MODE = kit.Text("quantModeOptional", "char *", alias="quantMode")


def _is_dynamic(quantMode: str | None) -> bool:
    return require_choice("quantMode", quantMode, ["static", "dynamic"]) == "dynamic"


def _require_factors(size: int, groups: TensorInfo | None, *factors: TensorInfo | None) -> None:
    """A number or a row for each group, or one for all of them."""
    kit.require_not_empty(groups)
    count = groups.size if groups else 1
    for each in factors:
        require_shape_among(each, [(size,), (count, size), (count,), (count, 1), (1, size), (1,)])


def _for_rows(factors: Array | None, groups: list[slice], size: int) -> Array | None:
    if factors is None or factors.size == 1 or factors.shape == (1, size):
        return factors
    is_shared = factors.shape == (size,) and size != len(groups)
    return factors if is_shared else by_row(factors, groups)


class _Gate(enum.IntEnum):
    PLAIN = 0
    CLIPPED_INTERLEAVED = 1  # as in GPT-OSS
    CLIPPED = 2
    CLIPPED_AFTER_SILU = 3


def _rows_of_groups(size: int, groupIndex: TensorInfo | None, chip: kit.Chip) -> list[Shape]:
    """The shapes of a row of factors for each group. The 950 takes no vector beside an index."""
    count = groupIndex.size if groupIndex else 1
    takes_vector = count == 1 and not (groupIndex and chip.has_register_kernels)
    return [(count, size), *[(size,)] * takes_vector]


def _dequantizing_fits(
    x: TensorInfo,
    weight_scale: TensorInfo | None,
    token_scale: TensorInfo | None,
    bias: TensorInfo | None,
    groupIndex: TensorInfo | None,
    chip: kit.Chip,
) -> None:
    if groupIndex and groupIndex.rank > 1:
        raise kit.left_out("a groupIndexOptional of two dimensions")
    if x.dtype is not DType.INT32:
        if chip.has_register_kernels:  # the others look only at their dtypes
            require_null(f"for an x of {x.dtype}", weight_scale, token_scale, bias)
        elif bias:
            kit.require_dtype(bias.name, bias.dtype, FLOAT, chip.family)
        return
    if not weight_scale:
        raise kit.missing("weightScaleOptional")
    kit.require_not_empty(groupIndex)
    for each in (weight_scale, bias):
        shapes = _rows_of_groups(x.shape[-1], groupIndex, chip)
        require_shape_among(each, shapes, kit.tiling_error)
    if token_scale and token_scale.size != (count := math.prod(token_shape(x))):
        raise kit.tiling_error(f"{token_scale.name} is {token_scale}; it needs {count} elements")


def _requantizing_fits(
    x: TensorInfo,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    groupIndex: TensorInfo | None,
    is_dynamic: bool,
    activateDim: int,
    scaleOut: TensorInfo,
    chip: kit.Chip,
) -> Shape:
    """The shape of the result."""
    shape = halved(x, activateDim % x.rank)
    if not (is_dynamic or scale) and (groupIndex or chip.has_register_kernels):
        raise kit.missing("quantScaleOptional")
    if activateDim % x.rank != x.rank - 1:
        require_null("unless activateDim is the last dimension", groupIndex)
    _require_factors(shape[-1], groupIndex, scale, offset)
    if is_dynamic:
        require_shape_among(scaleOut, [shape[:-1], (*shape[:-1], 1)])
    return shape


def _factors_suit_tiling(
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    groupIndex: TensorInfo | None,
    is_dynamic: bool,
    y_shape: Shape,
    chip: kit.Chip,
) -> None:
    if scale and not (is_dynamic or offset or chip.has_register_kernels):
        raise kit.tiling_error(f"quantOffsetOptional is null; {chip.family} needs it if static")
    if not (groupIndex or chip.has_register_kernels):
        return
    count, size = groupIndex.size if groupIndex else 1, y_shape[-1]
    shapes = _rows_of_groups(size, groupIndex, chip)
    if not is_dynamic:
        shapes = [(count, size), (count,), *[(count, 1)] * chip.has_register_kernels]
        shapes += [(size,)] * (not groupIndex)
    for each in (scale, offset):
        require_shape_among(each, shapes, kit.tiling_error)
    if scale and offset and scale.size != offset.size:
        raise kit.tiling_error(f"{offset.name} is {offset}, unlike {scale.name}, {scale}")


def _tiling_takes(
    x: TensorInfo,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    groupIndex: TensorInfo | None,
    is_dynamic: bool,
    swigluMode: int,
    clampLimit: float,
    y_shape: Shape,
    scaleOut: TensorInfo,
    chip: kit.Chip,
) -> None:
    """The limits of dequant_swiglu_quant_tiling.cpp, and of its arch35 twin."""
    if is_dynamic and (groupIndex or chip.has_register_kernels):
        require_null('in the mode "dynamic"', offset, error=kit.tiling_error)
    for each in filter(None, (scale, offset)):
        kit.require_dtype(each.name, each.dtype, FLOAT, chip.family)
    if not chip.has_register_kernels:
        if groupIndex and (x.shape[-1] % 64 or x.dtype is DType.FLOAT16):
            needs = "INT32 or BF16, and a last size that is a multiple of 64"
            raise kit.tiling_error(f"x is {x}; with groups, {chip.family} requires {needs}")
        return
    if swigluMode > _Gate.CLIPPED_INTERLEAVED:
        raise kit.tiling_error(f"swigluMode is {swigluMode}; allowed on the 950: 0, 1")
    require_shape_among(scaleOut, [y_shape[:-1]], kit.tiling_error)
    if not 0 < clampLimit < math.inf:
        raise kit.tiling_error(f"clampLimit is {clampLimit}; the 950 requires a positive number")


def _gate_and_axis(
    x: TensorInfo,
    groupIndex: TensorInfo | None,
    swigluMode: int,
    activateDim: int,
    planning: kit.Planning,
) -> tuple[int, int]:
    """Before the 950, no tiling reads activateDim, and only that for groups reads swigluMode."""
    given, last = (swigluMode, activateDim % x.rank), x.rank - 1
    if planning.chip.has_register_kernels:
        return given
    used = swigluMode if groupIndex else _Gate.PLAIN.value, last
    if used != given:
        message = f"swigluMode and activateDim are {given}, but {planning.chip.family} takes {used}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return used


def _rounding(roundMode: str | None, yOut: TensorInfo) -> Rounding:
    if yOut.dtype not in FLOAT4:
        require_float8_rounding(roundMode or "rint", yOut.dtype)
    return ROUNDINGS[require_choice("roundMode", roundMode or "rint", ROUNDINGS)]


@op(
    "aclnnDequantSwigluQuantV2",
    "aclnn_dequant_swiglu_quant_v2.h",
    Input("x", kit.dtypes("FLOAT16 BF16 INT32"), ranks=range(2, 9), promotes=False),
    Input("weightScaleOptional", FLOAT, optional=True, alias="weight_scale"),
    Input("activationScaleOptional", FLOAT, optional=True, alias="token_scale"),
    Input("biasOptional", kit.FLOATS | {DType.INT32}, optional=True, promotes=False, alias="bias"),
    Input("quantScaleOptional", kit.FLOATS, optional=True, alias="scale"),
    Input("quantOffsetOptional", kit.FLOATS, optional=True, alias="offset"),
    kit.Indices("groupIndexOptional", ranks=[1, 2], optional=True, alias="groupIndex"),
    kit.Bool("activateLeft"),
    _QUANT_MODE,
    kit.Value("dstType"),
    kit.Text("roundModeOptional", "char *", alias="roundMode"),
    kit.Axis("activateDim", "x"),
    kit.Value("swigluMode", choices=list(_Gate)),
    kit.Real("clampLimit"),
    kit.Real("gluAlpha"),
    kit.Real("gluBias"),
    quantized_out("yOut", more_on_950(INT8, FLOAT8 | FLOAT4), "y_shape", const=True, spare=True),
    Output("scaleOut", FLOAT, const=True, spare=True),
    checks=[
        kit.provide("is_dynamic", lambda quantMode: _is_dynamic(quantMode or "static")),
        dst_type_of("yOut"),
        kit.provide("rounding", _rounding),
        kit.provide(("swigluMode", "activateDim"), _gate_and_axis),
        _dequantizing_fits,
        kit.provide("y_shape", _requantizing_fits),
        kit.done_if_empty("x"),
        _tiling_takes,
        _factors_suit_tiling,
        kit.read_as_dense(
            "x", "weight_scale", "token_scale", "bias", "scale", "offset", "groupIndex"
        ),
    ],
    promotion=kit.in_float,
    masks="x token_scale",
    products=kit.SINCE_A2,
    gaps="a groupIndexOptional of two dimensions",
)
def dequant_swiglu_quant(
    x: Array,
    weight_scale: Array | None,
    token_scale: Array | None,
    bias: Array | None,
    scale: Array | None,
    offset: Array | None,
    groupIndex: Array | None,
    activateLeft: bool,
    is_dynamic: bool,
    activateDim: int,
    swigluMode: int,
    clampLimit: float,
    gluAlpha: float,
    gluBias: float,
    rounding: Rounding,
    yOut: TensorInfo,
    launch: kit.Launch,
) -> tuple[Array, Array | None]:
    """Scales the sums of a product, applies SwiGLU, and quantises, for each group of rows."""
    rows = x.reshape(-1, size := x.shape[-1])
    groups = leading_groups("groupIndexOptional", groupIndex, len(rows), are_sizes=True)
    used = slice(groups[-1].stop)
    if x.dtype != np.int32:
        weight_scale = token_scale = bias = None
        launch.unused("weightScaleOptional", "activationScaleOptional", "biasOptional")
    tokens = None if token_scale is None else token_scale.reshape(-1, 1)[used]
    bias, weight_scale = (_for_rows(each, groups, size) for each in (bias, weight_scale))
    values = dequantized(rows[used], bias, weight_scale, tokens)
    values, axis = (values.reshape(x.shape), activateDim) if groupIndex is None else (values, -1)

    is_interleaved = swigluMode == _Gate.CLIPPED_INTERLEAVED  # then the gate is always first
    gate, value = halves(values, axis, is_interleaved)[
        :: 1 if activateLeft or is_interleaved else -1
    ]
    if swigluMode == _Gate.PLAIN:
        y = curves.swish(gate) * value
    elif swigluMode == _Gate.CLIPPED_AFTER_SILU:
        y = np.minimum(curves.swish(gate), clampLimit) * value.clip(-clampLimit, clampLimit)
    else:
        y = curves.swiglu(gate, value, clampLimit, gluAlpha, gluBias)

    y = y.reshape(-1, y.shape[-1])
    scale, offset = (_for_rows(each, groups, y.shape[-1]) for each in (scale, offset))
    if is_dynamic:
        return dynamic(smoothed(y, scale), yOut.dtype, rounding=rounding)
    y = y if scale is None else affine(y, scale, offset, divides=True)
    return saturated(y, yOut.dtype, rounding), None


dequant_swiglu_quant.variant(
    "aclnnDequantSwigluQuant",
    header="aclnn_dequant_swiglu_quant.h",
    fixed={"dstType": DType.INT8.value, "roundMode": None, "activateDim": -1, "clampLimit": 7}
    | dict.fromkeys(["swigluMode", "gluAlpha", "gluBias"], 0),
    products="A2 950",
)


def _swiglu_fits(
    x: TensorInfo,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    groupIndex: TensorInfo | None,
    is_dynamic: bool,
    dstType: int,
    yOut: TensorInfo,
    scaleOut: TensorInfo,
) -> None:
    *tokens, size = shape = stored_shape(halved(x, x.rank - 1), yOut)
    _require_factors(size, groupIndex if scale else None, scale, offset)
    if scale and groupIndex and groupIndex.size > MOST_GROUPS:  # swi_glu_quant_tiling_utils.h
        raise kit.tiling_error(f"{groupIndex.name} is {groupIndex}; allowed: {MOST_GROUPS} groups")
    if dstType == DType.INT4 and yOut.dtype is DType.INT8 and not size % 2:
        shape = (*tokens, size // 2)  # torch_npu passes the bytes of its INT4 output
    else:
        require_dst_type(yOut, dstType)
    kit.require_shape(yOut, shape)
    kit.require_shape(scaleOut, tuple(tokens))


def _factors_as_read(
    scale: TensorInfo | None,
    groupIndex: TensorInfo | None,
    is_dynamic: bool,
    planning: kit.Planning,
) -> None:
    """The tiling finds the groups through the scales: swi_glu_quant_tiling_utils.h."""
    if groupIndex and not scale:
        message = f"{groupIndex.name} has no effect without smoothScalesOptional"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    count = groupIndex.size if groupIndex else 1
    if scale and (count > 1 or (scale.rank == 1 and not is_dynamic)) and scale.shape[0] != count:
        raise invalid(
            f"{scale.name} is {scale}; its first size must be {count}, one for each group"
        )


@op(
    "aclnnSwiGluQuantV2",
    "aclnn_swi_glu_quant_v2.h",
    Input("x", kit.FLOATS, ranks=range(2, 9)),
    Input("smoothScalesOptional", FLOAT, optional=True, alias="scale"),
    Input("offsetsOptional", FLOAT, optional=True, alias="offset"),
    kit.Indices("groupIndexOptional", {DType.INT32}, ranks=[1], optional=True, alias="groupIndex"),
    kit.Bool("activateLeft"),
    _QUANT_MODE,
    kit.Value("groupListType", choices=(0, 1)),
    kit.Value("dstType"),
    Output("yOut", kit.dtypes("INT8 INT4"), coded=True, const=True, spare=True),
    Output("scaleOut", FLOAT, const=True, spare=True),
    checks=[
        kit.provide("is_dynamic", lambda quantMode: _is_dynamic(quantMode or "dynamic")),
        _swiglu_fits,
        _factors_as_read,
        kit.read_as_dense("x", "scale", "offset", "groupIndex"),
        kit.done_if_empty("x"),
    ],
    promotion=kit.in_float,
    masks="x",
    products=kit.SINCE_A2,
)
def swi_glu_quant(
    x: Array,
    scale: Array | None,
    offset: Array | None,
    groupIndex: Array | None,
    activateLeft: bool,
    is_dynamic: bool,
    groupListType: int,
    dstType: int,
    yOut: TensorInfo,
) -> tuple[Array, Array | None]:
    """SwiGLU, quantised for each group of rows. scaleOut is the factor applied, not its inverse."""
    rows, dtype = x.reshape(-1, x.shape[-1]), DType(dstType)
    groupIndex = None if scale is None else groupIndex
    groups = leading_groups("groupIndexOptional", groupIndex, len(rows), bool(groupListType))
    gate, value = halves(rows[: groups[-1].stop])[:: 1 if activateLeft else -1]
    scale, offset = (_for_rows(each, groups, gate.shape[-1]) for each in (scale, offset))
    y, factors = smoothed(curves.swish(gate) * value, scale), None
    if is_dynamic:
        y, scales = dynamic(y, dtype)
        factors = 1 / scales
    else:
        y = saturated(y if offset is None else y + offset, dtype)
    return y if yOut.dtype is dtype else int4_to_bytes(y), factors


swi_glu_quant.variant(
    "aclnnSwiGluQuant",
    header="aclnn_swi_glu_quant.h",
    fixed={"groupListType": 0, "dstType": DType.INT8.value},
)


def _texts_are_given(approximate: str | None, quantMode: str | None, roundMode: str | None) -> None:
    for name, text in {
        "quantMode": quantMode,
        "approximate": approximate,
        "roundMode": roundMode,
    }.items():
        if text is None:
            raise kit.missing(name)


def _gelu_fits(
    self: TensorInfo,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    is_dynamic: bool,
    outScale: TensorInfo | None,
) -> None:
    if not (outScale if is_dynamic else scale):
        raise kit.missing("outScaleOptional" if is_dynamic else "inputScaleOptional")
    if is_dynamic and self.rank < 2:
        raise invalid(f'self is {self}; the mode "dynamic" needs 2 dimensions')
    if outScale and not is_dynamic:
        raise invalid('outScaleOptional must be null in the mode "static"')
    if offset and not scale:
        raise invalid("inputOffsetOptional needs inputScaleOptional")
    require_shape_among(scale, [(1,), channel_shape(self)])
    if is_dynamic:
        kit.require_shape(outScale, token_shape(self))


@op(
    "aclnnGeluQuant",
    "aclnn_gelu_quant.h",
    Input("self", kit.FLOATS, ranks=range(1, 9)),
    Input("inputScaleOptional", kit.FLOATS, optional=True, alias="scale"),
    Input("inputOffsetOptional", kit.FLOATS, shape="scale", optional=True, alias="offset"),
    kit.Text("approximate"),
    kit.Text("quantMode"),
    kit.Text("roundMode"),
    kit.Value("dstType"),
    quantized_out("y", INT8 | FLOAT8, "self", const=True),
    Output("outScaleOptional", FLOAT, const=True, optional=True, alias="outScale"),
    checks=[
        kit.only_on("950", status=kit.Status.RUNTIME_ERROR),
        _texts_are_given,
        lambda approximate: require_choice("approximate", approximate, ["none", "tanh"]),
        kit.provide("is_dynamic", _is_dynamic),
        dst_type_of("y"),
        lambda roundMode, y: require_float8_rounding(roundMode, y.dtype),
        kit.not_empty("self"),
        kit.given(require_float_or_like, "self", "scale"),
        kit.same_dtype("scale", "offset"),
        _gelu_fits,
        kit.keeps_format("self", "y"),
    ],
    promotion=kit.in_float,
    products="950",
    gaps='the round mode "hybrid"',
)
def gelu_quant(
    self: Array,
    scale: Array | None,
    offset: Array | None,
    approximate: str,
    is_dynamic: bool,
    y: TensorInfo,
) -> tuple[Array, Array | None]:
    """GELU times a scale, quantised: plus an offset, or with a scale for each token."""
    values = smoothed(curves.gelu(self, approximate == "tanh"), scale)
    if is_dynamic:
        return dynamic(values, y.dtype)
    return saturated(values if offset is None else values + offset, y.dtype), None
