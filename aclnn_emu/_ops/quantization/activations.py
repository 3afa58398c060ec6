"""SwiGLU and GELU whose result is quantised, SwiGLU with factors for each expert's rows."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.gated import halved, halves
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import require_dst_type
from aclnn_emu._ops.norm.checks import require_float_or_like
from aclnn_emu._ops.quantization.casts import (
    FLOAT8,
    LIMITS,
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
    require_shape_among,
    stored_shape,
    token_shape,
)
from aclnn_emu._ops.quantization.groups import MOST_GROUPS, by_row, leading_groups
from aclnn_emu._ops.quantization.packed import int4_to_bytes

# SwiGLU's kernels hold a row in a 25th of the unified buffer, and leave the rest of a longer one.
_A2_ROW, _950_ROW = 192 * 1024 // 25, 256 * 1024 // 25
_LEAST_950_PEAK = 1e-8  # arch35/swi_glu_quant.h


def _is_dynamic(quantMode: str | None) -> bool:
    return require_choice("quantMode", quantMode, ["static", "dynamic"]) == "dynamic"


def _swiglu_is_dynamic(quantMode: str | None, planning: kit.Planning) -> bool:
    if quantMode == "dynamic_msd":  # swi_glu_quant_tiling_utils.h
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, 'a card takes "dynamic_msd" for "static"')
        return False
    return quantMode is None or _is_dynamic(quantMode)


def _for_rows(factors: Array, groups: list[slice], width: int) -> Array:
    factors = factors.ravel()[: len(groups) * width]
    return factors if len(groups) == 1 else by_row(factors, groups)


def _swiglu_fits(x: TensorInfo, dstType: int, yOut: TensorInfo, scaleOut: TensorInfo) -> None:
    *tokens, size = shape = stored_shape(halved(x, x.rank - 1), yOut)
    if dstType == DType.INT4 and yOut.dtype is DType.INT8 and not size % 2:
        shape = (*tokens, size // 2)  # torch_npu passes the bytes of its INT4 output
    else:
        require_dst_type(yOut, dstType)
    kit.require_shape(yOut, shape)
    kit.require_shape(scaleOut, tuple(tokens))


def _group_count(
    scale: TensorInfo | None, groupIndex: TensorInfo | None, planning: kit.Planning
) -> int:
    """The tiling finds the groups through the scales: swi_glu_quant_tiling_utils.h."""
    if not groupIndex:
        return 1
    if not scale:
        message = f"{groupIndex.name} has no effect without smoothScalesOptional"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return 1
    kit.require_not_empty(groupIndex)
    if groupIndex.shape[-1] > MOST_GROUPS:
        raise kit.tiling_error(f"{groupIndex.name} is {groupIndex}; allowed: {MOST_GROUPS} groups")
    return groupIndex.shape[-1]


def _factor_width(
    x: TensorInfo,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    count: int,
    is_dynamic: bool,
    planning: kit.Planning,
) -> int:
    """How many factors a card reads for each group, whatever their shape."""
    width = 1 if scale and scale.rank == 1 and not is_dynamic else x.shape[-1] // 2
    for each in (scale, offset):
        if each and count > 1 and each.shape[:1] != (count,):
            raise invalid(f"{each.name} is {each}; its first size must be {count}, as the groups")
    for used in filter(None, (scale, None if is_dynamic else offset)):
        given, read = f"{used.name} is {used}", count * width
        if used.size > read:
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{given}; a card reads the first {read}")
        elif used.size not in (count, read):
            raise invalid(f"{given}; it needs 1 or {width} factors for each group")
    return width


def _kernel_flaw(
    x: TensorInfo,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    count: int,
    width: int,
    is_dynamic: bool,
    chip: kit.Chip,
) -> str:
    """What no tiling refuses, though swi_glu_quant.h or its static twin gets it wrong."""
    if x.shape[-1] // 2 > (most := _950_ROW if chip.has_register_kernels else _A2_ROW):
        return f"x is {x}; a card computes at most {most} results for a row"
    if not scale:
        return "smoothScalesOptional is null, but a card reads factors from it; pass ones"
    if scale.size < count * width:
        return f"{scale.name} is {scale}, but a card reads {width} factors for each group"
    if not is_dynamic and not (offset and offset.size >= count * width):
        return f"a card reads as many offsets as there are factors in {scale.name}, {scale}"
    return ""


@op(
    "aclnnSwiGluQuantV2",
    "aclnn_swi_glu_quant_v2.h",
    Input("x", kit.FLOATS, ranks=range(2, 9)),
    Input("smoothScalesOptional", FLOAT, optional=True, alias="scale"),
    Input("offsetsOptional", FLOAT, optional=True, alias="offset"),
    kit.Indices(
        "groupIndexOptional", {DType.INT32}, ranks=range(1, 9), optional=True, alias="groupIndex"
    ),
    kit.Bool("activateLeft"),
    kit.Text("quantModeOptional", "char *", alias="quantMode"),
    kit.Value("groupListType", choices=(0, 1)),
    kit.Value("dstType"),
    Output("yOut", kit.dtypes("INT8 INT4"), coded=True, const=True, spare=True),
    Output("scaleOut", FLOAT, const=True, spare=True),
    checks=[
        kit.done_if_all_empty("yOut", "scaleOut"),
        kit.provide("is_dynamic", _swiglu_is_dynamic),
        _swiglu_fits,
        kit.provide("count", _group_count),
        kit.provide("width", _factor_width),
        kit.provide("flaw", _kernel_flaw),
        kit.read_as_dense("x", "scale", "offset", "groupIndex"),
        kit.done_if_empty("x"),
    ],
    promotion=kit.in_float,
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
    count: int,
    width: int,
    flaw: str,
    x_info: TensorInfo,
    yOut: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """SwiGLU, quantised for each group of rows. scaleOut is the factor applied, not its inverse."""
    if flaw:
        launch.warn_of_product(flaw)
    rows, dtype = x.reshape(-1, x.shape[-1]), DType(dstType)
    groupIndex = None if scale is None or groupIndex is None else groupIndex.ravel()[:count]
    groups = leading_groups("groupIndexOptional", groupIndex, len(rows), bool(groupListType))
    gate, value = halves(rows)[:: 1 if activateLeft else -1]
    y = curves.swish(gate) * value

    # Rows after the last group are quantised without factors. A program need not have written them.
    grouped, size = y[: groups[-1].stop], x_info.dtype.itemsize
    if len(grouped) < len(y):
        starts = np.zeros(min(len(grouped), 1), np.int64)
        launch.narrow("x", starts, [2 * grouped.size], [size], itemsize=size)
    if scale is not None:
        grouped *= _for_rows(scale, groups, width)
    if is_dynamic:
        least = _LEAST_950_PEAK if chip.has_register_kernels else 0
        factors = LIMITS[dtype][1] / np.abs(y).max(-1, initial=least)
        y = saturated(y * factors[:, None], dtype)
    else:
        if offset is not None:
            grouped += _for_rows(offset, groups, width)
        y, factors = saturated(y, dtype), np.zeros(len(y), np.float32)  # swi_glu_quant_static.h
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
    require_shape_among(scale, [(1,), channel_shape(self) or (1,)])
    if is_dynamic:
        kit.require_shape(outScale, token_shape(self))


@op(
    "aclnnGeluQuant",
    "aclnn_gelu_quant.h",
    Input("self", kit.FLOATS),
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
    scales = None
    if is_dynamic:
        values, scales = dynamic(values, y.dtype)
    else:
        values = saturated(values if offset is None else values + offset, y.dtype)
    return np.nan_to_num(values), scales  # the casts of gelu_quant_base_regbase.h saturate
