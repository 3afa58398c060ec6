"""Quantisation with scales that the data decide: one for each token, each channel, or in all."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.casts import LIMITS, dynamic, dynamic_asymmetric, smoothed
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    TARGETS,
    require_choice,
    require_null,
    require_shape_among,
    stored_shape,
)
from aclnn_emu._ops.quantization.groups import MOST_GROUPS, by_row, groups_ending_at

_310P_STEP = 32
_LEAST_A2_SCALE = 1e-12  # of the asymmetric form: dynamic_quant_base.h
_AXES = {"pertoken": -1, "perchannel": -2, "pertensor": None}


def _offset_iff_asymmetric(isSymmetrical: bool, offsetOut: TensorInfo | None) -> None:
    if isSymmetrical == bool(offsetOut):
        raise invalid("offsetOut must be null if isSymmetrical is true, and only then")


def _axis(quantMode: str | None, groupIndex: TensorInfo | None) -> int | None:
    axis = _AXES[require_choice("quantMode", quantMode, _AXES)]
    if axis == -2:
        require_null('in the mode "perchannel"', groupIndex)
    return axis


def _smoothing_fits(
    x: TensorInfo, smoothing: TensorInfo | None, groupIndex: TensorInfo | None, axis: int | None
) -> None:
    """With groups, only the tiling looks at its shape."""
    kit.require_same_dtype(x, smoothing)
    if not groupIndex:
        kit.require_shape(smoothing, (x.shape[axis or -1],))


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
    if not (smoothing and groupIndex):
        return
    shapes: list[Shape] = [(groupIndex.size, x.shape[-1])] if groupIndex.size else []
    if not (groupIndex.size if chip.has_buffer_kernels else chip.has_register_kernels):
        shapes.append(x.shape[-1:])
    too_many = chip.has_split_cores and groupIndex.size > MOST_GROUPS
    if groupIndex.dtype is not DType.INT32 or too_many or not shapes:
        given = f"{groupIndex.name} is {groupIndex}"
        needs = f"INT32, and at least 1 and at most {MOST_GROUPS} groups"
        raise kit.refused(f"{given}; {chip.family} requires {needs}")
    require_shape_among(smoothing, shapes, kit.refused)


def _rows_are_aligned(x: TensorInfo, chip: kit.Chip) -> None:
    if not chip.has_split_cores and x.shape[-1] % _310P_STEP:  # dynamic_quant_tiling_310P.cpp
        needs = f"a last size that is a multiple of {_310P_STEP}"
        raise kit.refused(f"x is {x}; {chip.family} requires {needs}")


def _scale_shape(x: TensorInfo, axis: int | None) -> Shape:
    return (1,) if axis is None else x.shape[:axis] + x.shape[axis:][1:]


def _largest(dstTypeMax: float, yOut: TensorInfo) -> float:
    if yOut.dtype is not DType.HIFLOAT8:
        return 0  # it applies to no other dtype
    most = LIMITS[yOut.dtype][1]
    if not 0 <= dstTypeMax <= most:
        raise invalid(f"dstTypeMax is {dstTypeMax}; allowed: 0 to {most}")
    return dstTypeMax


_CHECKS: list[kit.Function] = [
    _offset_iff_asymmetric,
    kit.provide("axis", _axis),
    _smoothing_fits,
    kit.provide("largest", _largest),
    _outputs_fit,
    kit.done_if_empty("x"),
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
    kit.Indices("groupIndexOptional", ranks=[1], optional=True, alias="groupIndex"),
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
    if smoothing is not None and not chip.has_split_cores:  # op_kernel/dynamic_quant.cpp
        smoothing = None
        launch.unused("smoothScalesOptional", "groupIndexOptional")
        message = f"smoothScalesOptional has no effect on {chip.family}"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    if smoothing is not None and groupIndex is not None and smoothing.ndim > 1:
        groups = groups_ending_at("groupIndexOptional", groupIndex, x.size // x.shape[-1])
        smoothing = by_row(smoothing, groups).reshape(x.shape)
    elif smoothing is not None and axis == -2:
        smoothing = smoothing[:, None]
    if isSymmetrical:
        return *dynamic(smoothed(x, smoothing), yOut.dtype, axis, largest=largest), None
    least = _LEAST_A2_SCALE if chip.has_buffer_kernels else 0
    return dynamic_asymmetric(smoothed(x, smoothing), yOut.dtype, axis, largest, least)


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
