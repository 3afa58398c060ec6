"""SwiGLU between a dequantisation and a quantisation, often with factors for each expert's rows.

Rows that belong to no group are neither read nor written. Before the 950, a call with groups and
one without have a tiling each: dequant_swiglu_quant_tiling.cpp, and its `_base` twin.
"""

import enum
import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.gated import halved, halves
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, op, tiling_error
from aclnn_emu._ops.microscaling.declaring import Error
from aclnn_emu._ops.microscaling.scales import FLOAT4
from aclnn_emu._ops.moving import more_on_950
from aclnn_emu._ops.quantization.casts import (
    FLOAT8,
    ROUNDINGS,
    Rounding,
    affine,
    divisors,
    dynamic,
    saturated,
    smoothed,
)
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    INT8,
    require_choice,
    require_float8_rounding,
    require_shape_among,
    stored_shape,
)
from aclnn_emu._ops.quantization.groups import leading_groups
from aclnn_emu._ops.quantization.products import dequantized

_950_TARGETS = INT8 | FLOAT8 | FLOAT4
_ROW_BYTES = 192 * 1024 - 1124  # the unified buffer, less what the kernel for groups keeps
_GROUPED_STEP = 64
# Last sizes whose halves are no whole number of vectors, and of which the buffer holds several.
_MISALIGNED_ROWS = range(64, 4800, 128)
_WHOLE_ROW = 5120  # the widest result that the 950 does not cut
_MANY_GROUPS, _FEW_ROWS = 32, 16  # so many groups, so small on average, may get a core each


class _Gate(enum.IntEnum):
    PLAIN = 0
    CLIPPED_INTERLEAVED = 1  # as in GPT-OSS
    CLIPPED = 2
    CLIPPED_AFTER_SILU = 3


def _is_flat(groupIndex: TensorInfo | None, chip: kit.Chip) -> bool:
    """Whether the tiling is the one that only counts the elements of each factor."""
    return not (groupIndex or chip.has_register_kernels)


def _is_dynamic(quantMode: str | None, is_flat: bool) -> bool:
    mode = "static" if quantMode is None else quantMode
    mode = mode.lower() if is_flat else mode
    return require_choice("quantMode", mode, ["static", "dynamic"]) == "dynamic"


def _settings(
    x: TensorInfo,
    is_flat: bool,
    swigluMode: int,
    activateDim: int,
    roundMode: str | None,
    planning: kit.Planning,
) -> tuple[int, int, str]:
    """The gate, the axis and the round mode, as the kernel takes them."""
    chip, last = planning.chip, x.rank - 1
    if chip.has_register_kernels:
        activateDim = kit.normal_axis("activateDim", activateDim, x.rank)
    gates = range(_Gate.CLIPPED if chip.has_register_kernels else len(_Gate))
    if not is_flat and swigluMode not in gates:
        raise tiling_error(f"swigluMode is {swigluMode}; allowed on {chip.family}: {list(gates)}")
    roundMode = "rint" if roundMode is None else roundMode
    given = swigluMode, last if activateDim == -1 else activateDim, roundMode
    _, axis, rounding = given if chip.has_register_kernels else (0, last, "rint")
    used = _Gate.PLAIN.value if is_flat or axis != last else swigluMode, axis, rounding
    if used != given:
        message = f"swigluMode, activateDim and roundMode are {given}, but {chip.family} takes"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{message} {used}")
    return used


def _rounding(roundMode: str, yOut: TensorInfo) -> Rounding:
    if yOut.dtype not in FLOAT4:
        require_float8_rounding(roundMode, yOut.dtype)
        return np.rint
    rounding = ROUNDINGS[require_choice("roundMode", roundMode, ROUNDINGS)]
    # Through BF16, so "floor" keeps a peak that is a bit short: dequant_swiglu_quant_common.h
    return lambda values: rounding(kit.rounded(values, DType.BF16))


def _require_absent(reason: str, *tensors: TensorInfo | None, error: Error = kit.invalid) -> None:
    """To these tilings, an empty tensor is not a null one."""
    for each in filter(None, tensors):
        raise error(f"{each.name} must be null {reason}")


def _group_count(
    x: TensorInfo, groupIndex: TensorInfo | None, activateDim: int, chip: kit.Chip
) -> int:
    if not groupIndex:
        return 1
    if activateDim != x.rank - 1:
        _require_absent("unless activateDim is the last dimension", groupIndex)
    if not chip.has_register_kernels:
        kit.require_dtype(groupIndex.name, groupIndex.dtype, {DType.INT64}, chip.family)
    kit.require_not_empty(groupIndex)
    count = groupIndex.shape[0] if groupIndex.rank else 1
    require_shape_among(groupIndex, [(count,), (count, 2), *[()] * (count == 1)], tiling_error)
    return count


def _require_rows(
    tensor: TensorInfo | None,
    count: int,
    size: int,
    groupIndex: TensorInfo | None,
    chip: kit.Chip,
    *others: Shape,
) -> None:
    """A row of factors for each group. The 950 takes no vector beside an index."""
    takes_vector = count == 1 and not (groupIndex and chip.has_register_kernels)
    if tensor and not (_is_flat(groupIndex, chip) and tensor.size == size):
        shapes = [(count, size), *[(size,)] * takes_vector, *others]
        require_shape_among(tensor, shapes, tiling_error)


def _dequantizing_fits(
    x: TensorInfo,
    weight_scale: TensorInfo | None,
    token_scale: TensorInfo | None,
    bias: TensorInfo | None,
    groupIndex: TensorInfo | None,
    count: int,
    chip: kit.Chip,
) -> None:
    if x.dtype is not DType.INT32:
        if chip.has_register_kernels:  # the others look only at their dtypes
            _require_absent(f"for an x of {x.dtype}", weight_scale, token_scale, bias)
        elif bias:
            kit.require_dtype(bias.name, bias.dtype, FLOAT, chip.family)
        return
    if not weight_scale:
        raise kit.missing("weightScaleOptional")
    *tokens, size = x.shape
    _require_rows(weight_scale, count, size, groupIndex, chip, *[(size, 1)] * (not groupIndex))
    _require_rows(bias, count, size, groupIndex, chip)
    may_be_empty = bool(groupIndex) and not chip.has_register_kernels
    if token_scale and token_scale.size not in (rows := math.prod(tokens), *[0] * may_be_empty):
        raise tiling_error(f"{token_scale.name} is {token_scale}; it needs {rows} elements")


def _flat_factors_fit(
    scale: TensorInfo | None, offset: TensorInfo | None, is_dynamic: bool, y_shape: Shape
) -> None:
    """The offset counts only beside a static scale, and the kernel reads as many as of that."""
    if not scale:
        return
    if not (is_dynamic or offset):
        raise tiling_error("quantOffsetOptional is null; a static scale needs it before the 950")
    for each, least in ((scale, 1), (None if is_dynamic else offset, scale.size)):
        if each and each.size not in (sizes := sorted({least, y_shape[-1]})):
            raise tiling_error(f"{each.name} is {each}; allowed numbers of elements: {sizes}")


def _requantizing_fits(
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    groupIndex: TensorInfo | None,
    count: int,
    is_flat: bool,
    is_dynamic: bool,
    y_shape: Shape,
    chip: kit.Chip,
) -> None:
    size = y_shape[-1]
    if is_flat:
        _flat_factors_fit(scale, offset, is_dynamic, y_shape)
    elif is_dynamic:
        _require_absent('in the mode "dynamic"', offset, error=tiling_error)
        _require_rows(scale, count, size, groupIndex, chip)
    elif not scale:
        raise kit.missing("quantScaleOptional")
    elif not (offset or chip.has_register_kernels):
        raise tiling_error(f"quantOffsetOptional is null; {chip.family} needs it if static")
    else:
        shapes: list[Shape] = [(count, size), (count,), *[(count, 1)] * chip.has_register_kernels]
        for each in (scale, offset):
            require_shape_among(
                each, shapes if groupIndex else [*shapes, (size,), ()], tiling_error
            )
        if offset and scale.size != offset.size:
            raise tiling_error(f"{offset.name} is {offset}, unlike {scale.name}, {scale}")


def _outputs_fit(
    yOut: TensorInfo,
    scaleOut: TensorInfo,
    y_shape: Shape,
    is_flat: bool,
    is_dynamic: bool,
    chip: kit.Chip,
) -> None:
    if not (is_flat and yOut.size == math.prod(y_shape)):
        require_shape_among(yOut, [stored_shape(y_shape, yOut)], tiling_error)
    if chip.has_register_kernels:
        kit.require_not_empty(yOut)
    if chip.has_register_kernels or (is_dynamic and scaleOut.size < math.prod(y_shape[:-1])):
        require_shape_among(scaleOut, [y_shape[:-1]], tiling_error)


def _settings_suit_950(dstType: int, clampLimit: float, chip: kit.Chip) -> None:
    """The dtype of yOut decides, whichever of these dstType names."""
    if not chip.has_register_kernels:
        return
    if dstType not in _950_TARGETS:
        raise tiling_error(f"dstType is {dstType}; allowed: {sorted(map(int, _950_TARGETS))}")
    if not 0 < clampLimit < math.inf:
        raise tiling_error(f"clampLimit is {clampLimit}; the 950 requires a positive number")


def _groups_suit_buffer(
    x: TensorInfo,
    bias: TensorInfo | None,
    groupIndex: TensorInfo | None,
    is_dynamic: bool,
    swigluMode: int,
    chip: kit.Chip,
) -> None:
    if not groupIndex or chip.has_register_kernels:
        return
    if x.shape[-1] % _GROUPED_STEP or x.dtype is DType.FLOAT16:
        needs = f"INT32 or BF16, and a last size that is a multiple of {_GROUPED_STEP}"
        raise tiling_error(f"x is {x}; with groups, {chip.family} requires {needs}")
    has_bias = bool(bias) and x.dtype is DType.INT32
    is_plain = groupIndex.rank < 2 or not (has_bias or swigluMode)
    if groupIndex.rank != 1 and not (is_plain and x.dtype is DType.INT32):
        needs = "an x of INT32, no bias, and swigluMode 0"
        raise tiling_error(f"{groupIndex.name} is {groupIndex}, so {chip.family} requires {needs}")
    is_interleaved = swigluMode == _Gate.CLIPPED_INTERLEAVED
    bytes_a_pair = 37 + 8 * has_bias + 5 * is_interleaved + 4 * (not is_dynamic)
    if x.shape[-1] > (most := 2 * _ROW_BYTES // bytes_a_pair // _GROUPED_STEP * _GROUPED_STEP):
        raise tiling_error(
            f"x is {x}; with groups and these inputs its last size is at most {most}"
        )


def _stride_flaw(x: TensorInfo, has_groups: bool, swigluMode: int, chip: kit.Chip) -> str:
    """What goes wrong in the dynamic mode if a core takes several rows at once."""
    # op_kernel/dequant_swiglu_quant.h steps from one row's peak to the next in whole vectors.
    if has_groups and chip.has_buffer_kernels and x.shape[-1] in _MISALIGNED_ROWS:
        return "with groups, a card can take a row's scale from others unless 128 divides its size"
    # arch35/dequant_swiglu_quant.h pads these rows to 16 results, and reads them as padded to 8.
    size, is_interleaved = x.shape[-1] // 2, swigluMode == _Gate.CLIPPED_INTERLEAVED
    is_padded = x.dtype is not DType.INT32 and 0 < size % 16 <= 8 and size <= _WHOLE_ROW
    if is_interleaved and is_padded and chip.has_register_kernels:
        return "in swigluMode 1, this product mixes such rows; make their size a multiple of 32"
    return ""


def _pairs_are_misread(
    groupIndex: TensorInfo | None, y_shape: Shape, planning: kit.Planning
) -> None:
    """dequant_swiglu_quant_dynamic_not_full.h and its static twin know only sizes."""
    is_cut = planning.chip.has_register_kernels and y_shape[-1] > _WHOLE_ROW
    if is_cut and groupIndex and groupIndex.rank > 1:
        planning.warn_of_product(
            f"{groupIndex.name} is {groupIndex}; for results of over {_WHOLE_ROW} columns, this "
            "product reads its pairs as a list of sizes"
        )


def _group_of_each_row(index: Array, rows: int, is_wide: bool, chip: kit.Chip) -> Array:
    """From the groups' sizes, or from pairs of a group's number and its size."""
    numbers, sizes = index.T if index.ndim > 1 else (np.arange(len(index)), index)
    if index.ndim > 1 and not chip.has_register_kernels:  # an empty group ends the list
        sizes = np.where(np.logical_and.accumulate(sizes > 0), sizes, 0)
    # A negative size counts as 0, but not to dequant_swiglu_quant_cut_group.h and its 950 twin,
    # nor to dequant_swiglu_quant_dynamic_not_full.h.
    if not is_wide and (len(index) < _MANY_GROUPS or rows // len(index) > _FEW_ROWS):
        sizes = sizes.clip(0)
    leading_groups("groupIndexOptional", sizes, rows, are_sizes=True)
    return kit.checked("groupIndexOptional", np.where(sizes, numbers, 0), len(index)).repeat(sizes)


@op(
    "aclnnDequantSwigluQuantV2",
    "aclnn_dequant_swiglu_quant_v2.h",
    Input("x", kit.dtypes("FLOAT16 BF16 INT32"), ranks=range(2, 9), promotes=False),
    Input("weightScaleOptional", FLOAT, optional=True, alias="weight_scale"),
    Input("activationScaleOptional", FLOAT, optional=True, alias="token_scale"),
    Input("biasOptional", kit.FLOATS | {DType.INT32}, optional=True, promotes=False, alias="bias"),
    Input("quantScaleOptional", FLOAT, optional=True, alias="scale"),
    Input("quantOffsetOptional", FLOAT, optional=True, alias="offset"),
    kit.Indices("groupIndexOptional", ranks=range(3), optional=True, alias="groupIndex"),
    kit.Bool("activateLeft"),
    kit.Text("quantModeOptional", "char *", alias="quantMode"),
    kit.Value("dstType"),
    kit.Text("roundModeOptional", "char *", alias="roundMode"),
    kit.Value("activateDim"),
    kit.Value("swigluMode"),
    kit.Real("clampLimit"),
    kit.Real("gluAlpha"),
    kit.Real("gluBias"),
    Output("yOut", more_on_950(INT8, _950_TARGETS), coded=True, const=True, spare=True),
    Output("scaleOut", FLOAT, const=True, spare=True),
    checks=[
        kit.done_if_all_empty("yOut", "scaleOut"),
        kit.provide("is_flat", _is_flat),
        kit.provide("is_dynamic", _is_dynamic),
        kit.provide(("swigluMode", "activateDim", "roundMode"), _settings),
        kit.provide("rounding", _rounding),
        kit.provide("count", _group_count),
        _dequantizing_fits,
        kit.provide("y_shape", kit.given(halved, "x", "activateDim")),
        _outputs_fit,
        kit.done_if_empty("x"),
        _requantizing_fits,
        _settings_suit_950,
        _groups_suit_buffer,
        _pairs_are_misread,
        kit.read_as_dense(
            "x", "weight_scale", "token_scale", "bias", "scale", "offset", "groupIndex"
        ),
    ],
    promotion=kit.in_float,
    masks="x token_scale",
    products=kit.SINCE_A2,
)
def dequant_swiglu_quant(
    x: Array,
    weight_scale: Array | None,
    token_scale: Array | None,
    bias: Array | None,
    scale: Array | None,
    offset: Array | None,
    groupIndex: Array | None,
    count: int,
    activateLeft: bool,
    is_dynamic: bool,
    activateDim: int,
    swigluMode: int,
    clampLimit: float,
    gluAlpha: float,
    gluBias: float,
    rounding: Rounding,
    x_info: TensorInfo,
    yOut: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array | None]:
    """Scales the sums of a product, applies SwiGLU, and quantises, for each group of rows."""
    rows, groups = x.reshape(-1, x.shape[-1]), np.zeros(1, np.int64)
    if groupIndex is not None:
        is_wide = is_dynamic and chip.has_register_kernels and x.shape[-1] > 2 * _WHOLE_ROW
        groups = _group_of_each_row(np.atleast_1d(groupIndex), len(rows), is_wide, chip)
        rows = rows[: len(groups)]
    flaw = _stride_flaw(x_info, groupIndex is not None, swigluMode, chip) if is_dynamic else ""
    if flaw and (len(rows) > 1 if groupIndex is None else (groups[1:] == groups[:-1]).any()):
        launch.warn_of_product(f"x is {x_info}; {flaw}")

    def by_row(factors: Array | None) -> Array | None:
        return None if factors is None else factors.reshape(count, -1)[groups]

    if x.dtype != np.int32:
        weight_scale = token_scale = bias = None
        launch.unused("weightScaleOptional", "activationScaleOptional", "biasOptional")
    tokens = None
    if token_scale is not None and token_scale.size:
        tokens = token_scale.reshape(-1, 1)[: len(rows)]
    values = dequantized(rows, by_row(bias), by_row(weight_scale), tokens)
    values, axis = (values.reshape(x.shape), activateDim) if groupIndex is None else (values, -1)

    is_interleaved = swigluMode == _Gate.CLIPPED_INTERLEAVED  # then the gate is always first
    gate, value = halves(values, axis, is_interleaved)[
        :: 1 if activateLeft or is_interleaved else -1
    ]
    if swigluMode == _Gate.PLAIN:
        y = curves.swish(gate) * value
    elif swigluMode == _Gate.CLIPPED_AFTER_SILU:
        y = curves.swish(gate).clip(max=clampLimit) * value.clip(max=clampLimit).clip(-clampLimit)
    else:
        y = curves.swiglu(gate, value, clampLimit, gluAlpha, gluBias)

    y, scale = y.reshape(-1, y.shape[-1]), by_row(scale)
    if is_dynamic:
        y, scales = dynamic(smoothed(y, scale), yOut.dtype, rounding=rounding)
        return np.nan_to_num(y, copy=False), scales  # dequant_swiglu_quant_common.h saturates
    if activateDim != x.ndim - 1:  # dequant_swiglu_quant_nlast.h
        launch.warn_of_product("along another axis than the last, a card's mode is always dynamic")
    if scale is not None:
        if groupIndex is not None and scale.shape[1] == 1 and not chip.has_register_kernels:
            scale = divisors(scale)  # op_kernel/dequant_swiglu_quant.h
        offset = by_row(offset)
        y = affine(y, scale, None if offset is None else offset[:, : scale.shape[1]], divides=True)
    return np.nan_to_num(saturated(y, yOut.dtype, rounding), copy=False), None


dequant_swiglu_quant.variant(
    "aclnnDequantSwigluQuant",
    header="aclnn_dequant_swiglu_quant.h",
    fixed={"dstType": DType.INT8.value, "roundMode": None, "activateDim": -1, "clampLimit": 7}
    | dict.fromkeys(["swigluMode", "gluAlpha", "gluBias"], 0),
    products="A2 950",
)
