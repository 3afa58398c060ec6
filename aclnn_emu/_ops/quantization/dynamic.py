"""Quantisation with scales that the data decide: one for each token, each channel, or in all."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.casts import (
    FLOAT8,
    LIMITS,
    divisors,
    dynamic,
    dynamic_asymmetric,
    half_away,
    saturated,
    smoothed,
)
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    TARGETS,
    require_choice,
    require_shape_among,
    stored_shape,
)
from aclnn_emu._ops.quantization.groups import MOST_GROUPS, by_row, groups_ending_at

_310P_STEP = 32
_LONGEST_310P_ROW = 4096  # that its asymmetric kernel takes
_LEAST_A2_SCALE = 1e-12  # of the asymmetric form: dynamic_quant_base.h
_AXES = {"pertoken": -1, "perchannel": -2, "pertensor": None}


def _offset_iff_asymmetric(isSymmetrical: bool, offsetOut: TensorInfo | None) -> None:
    if isSymmetrical == bool(offsetOut):
        raise invalid("offsetOut must be null if isSymmetrical is true, and only then")


def _axis(quantMode: str | None, groupIndex: TensorInfo | None) -> int | None:
    axis = _AXES[require_choice("quantMode", quantMode, _AXES)]
    if axis == -2 and groupIndex:
        raise invalid('groupIndexOptional must be null in the mode "perchannel"')
    return axis


def _smoothing_fits(
    x: TensorInfo, smoothing: TensorInfo | None, groupIndex: TensorInfo | None, axis: int | None
) -> None:
    """With groups, only the tiling looks at its shape."""
    kit.require_same_dtype(x, smoothing)
    if not groupIndex:
        kit.require_shape(smoothing, (x.shape[axis or -1],))
    elif smoothing:
        kit.require_shape(groupIndex, (groupIndex.size,))


def _outputs_fit(
    x: TensorInfo,
    axis: int | None,
    yOut: TensorInfo,
    scaleOut: TensorInfo,
    offsetOut: TensorInfo | None,
) -> None:
    kit.require_shape(yOut, stored_shape(x, yOut))
    kit.require_shape(scaleOut, _scale_shape(x, axis))
    kit.require_same_shape(scaleOut, offsetOut)


def _groups_suit_kernel(
    x: TensorInfo, smoothing: TensorInfo | None, groupIndex: TensorInfo | None, chip: kit.Chip
) -> None:
    """As in dynamic_quant_tiling.cpp and its twins. An empty index counts as null."""
    if groupIndex and groupIndex.dtype is not DType.INT32:  # with or without smoothing
        raise kit.refused(f"{groupIndex.name} is {groupIndex}; {chip.family} requires INT32")
    if not (smoothing and groupIndex and chip.has_split_cores):
        return
    count = groupIndex.size
    if count > MOST_GROUPS or (not count and chip.has_register_kernels):
        given = f"{groupIndex.name} is {groupIndex}"
        needs = f"at least 1 and at most {MOST_GROUPS} groups"
        raise kit.refused(f"{given}; {chip.family} requires {needs}")
    require_shape_among(smoothing, [(count, x.shape[-1]) if count else x.shape[-1:]], kit.refused)


def _rows_are_aligned(x: TensorInfo, chip: kit.Chip) -> None:
    if not chip.has_split_cores and x.shape[-1] % _310P_STEP:  # dynamic_quant_tiling_310P.cpp
        needs = f"a last size that is a multiple of {_310P_STEP}"
        raise kit.refused(f"x is {x}; {chip.family} requires {needs}")


def _scale_shape(x: TensorInfo, axis: int | None) -> Shape:
    return (1,) if axis is None else x.shape[:axis] + x.shape[axis:][1:]


def _largest(dstTypeMax: float, yOut: TensorInfo) -> float:
    """It applies only to HIFLOAT8, but is always checked: dynamic_quant_tiling_arch35.cpp."""
    most = LIMITS[DType.HIFLOAT8][1]
    if dstTypeMax < 0 or dstTypeMax > most:
        raise kit.refused(f"dstTypeMax is {dstTypeMax}; allowed: 0 to {most}")
    return dstTypeMax if yOut.dtype is DType.HIFLOAT8 and dstTypeMax >= 1e-6 else 0


def _before_a2(
    x: Array, is_symmetric: bool, launch: kit.Launch
) -> tuple[Array, Array, Array | None]:
    """Ties go away from zero, and a range's middle goes to zero: dynamic_quant_align_310p.h."""
    if is_symmetric:
        return *dynamic(x, rounding=half_away), None
    if x.shape[-1] > _LONGEST_310P_ROW:
        rows = f"rows of over {_LONGEST_310P_ROW} values"
        launch.warn_of_product(f"a card quantises {rows} symmetrically, and writes no offsetOut")
    top, bottom = x.max(-1, keepdims=True), x.min(-1, keepdims=True)
    scales = (top - bottom) / 255
    factors = np.where(scales == 0, np.float32(0), 1 / divisors(scales))
    offsets = (top + bottom) * factors / -2
    return saturated(x * factors + offsets, DType.INT8, half_away), scales[..., 0], offsets[..., 0]


_CHECKS: list[kit.Function] = [
    _offset_iff_asymmetric,
    kit.provide("axis", _axis),
    _smoothing_fits,
    _outputs_fit,
    kit.done_if_empty("x"),
    kit.provide("largest", _largest),
    _groups_suit_kernel,
    _rows_are_aligned,
    kit.keeps_format("x", "yOut"),
]


# The dtype of yOut decides, and dstType is not looked at (aclnn_dynamic_quant.cpp).
@op(
    "aclnnDynamicQuantV4",
    "aclnn_dynamic_quant_v4.h",
    Input("x", HALVES, ranks=range(2, 9)),
    Input("smoothScalesOptional", HALVES, optional=True, alias="smoothing"),
    kit.Indices("groupIndexOptional", optional=True, alias="groupIndex"),
    kit.Value("dstType"),
    kit.Bool("isSymmetrical"),
    kit.Text("quantMode"),
    kit.Real("dstTypeMax", "float"),
    Output("yOut", TARGETS, coded=True, const=True),
    Output("scaleOut", FLOAT, const=True),
    Output("offsetOut", FLOAT, const=True, optional=True),
    checks=[kit.only_on("950", status=kit.Status.INNER), *_CHECKS],
    products="950",
)
def dynamic_quant(
    x: Array,
    smoothing: Array | None,
    groupIndex: Array | None,
    isSymmetrical: bool,
    axis: int | None,
    largest: float,
    yOut: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array, Array | None]:
    """Quantises x times its smoothing so as to fill the dtype's range, and gives the scales."""
    if not chip.has_split_cores:
        if smoothing is not None:  # op_kernel/dynamic_quant.cpp
            launch.unused("smoothScalesOptional", "groupIndexOptional")
            message = f"smoothScalesOptional has no effect on {chip.family}"
            launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return _before_a2(x, isSymmetrical, launch)
    if smoothing is not None and groupIndex is not None and smoothing.ndim > 1:
        groups = groups_ending_at("groupIndexOptional", groupIndex, x.size // x.shape[-1])
        smoothing = by_row(smoothing, groups).reshape(x.shape)
    elif smoothing is not None and axis == -2:
        smoothing = smoothing[:, None]
    x, offsets = smoothed(x, smoothing), None
    if isSymmetrical:
        y, scales = dynamic(x, yOut.dtype, axis, largest=largest)
    else:
        least = _LEAST_A2_SCALE if chip.has_buffer_kernels else 0
        y, scales, offsets = dynamic_asymmetric(x, yOut.dtype, axis, largest, least)
    if yOut.dtype in FLOAT8:
        y[np.isnan(y)] = 0  # by the saturating casts of dynamic_quant_regbase_full_load.h
    return y, scales, offsets


_v2 = dynamic_quant.variant(
    "aclnnDynamicQuantV3", header="aclnn_dynamic_quant_v3.h", fixed={"dstTypeMax": 0}
).variant(
    "aclnnDynamicQuantV2",
    header="aclnn_dynamic_quant_v2.h",
    fixed={"isSymmetrical": True, "quantMode": "pertoken"},
    checks=[kit.provide("isSymmetrical", lambda offsetOut: not offsetOut), *_CHECKS],
    products=kit.USUAL_PRODUCTS,
)
_v2.variant(
    "aclnnDynamicQuant",
    header="aclnn_dynamic_quant.h",
    fixed={"groupIndex": None, "dstType": 0, "offsetOut": None},
)
