"""Gated units and their gradients, with the result in an MX format.

Each rounds to the dtype of x before it quantises, as the vendor's kernels do.
"""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.gated import halved, halves, require_half
from aclnn_emu._ops.activation.soft_gates import situ_glu
from aclnn_emu._ops.kit import Array, DType, Input, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling import groups
from aclnn_emu._ops.microscaling.scales import BLOCK, FLOAT8, Recipe, quantized, scale_shape
from aclnn_emu._ops.quantization.groups import groups_of_sizes, leading_groups

_LEFT = kit.Bool("activateLeft")
_MAXIMUM = kit.Real("maxDtypeValue", alias="dstTypeMax")
_MOST_GROUPS = 256


def _half_width(x: TensorInfo) -> Shape:
    return halved(x, x.rank - 1)


def _gate_and_value(x: Array, is_left: bool, axis: int = -1) -> tuple[Array, Array]:
    front, back = halves(x, axis)
    return (front, back) if is_left else (back, front)


def _check_axes(x: TensorInfo, groupIndex: TensorInfo | None, activateDim: int, axis: int) -> None:
    lowest = min(activateDim, axis)
    if lowest < x.rank - 2:
        raise invalid(f"activateDim is {activateDim} and axis is {axis}; allowed: the last two")
    if groupIndex and (groupIndex.size > _MOST_GROUPS or 0 < lowest < x.rank - 1):
        raise invalid(
            f"groupIndexOptional is {groupIndex} and x is {x}; allowed: up to {_MOST_GROUPS} "
            "groups, of a matrix unless activateDim and axis are the last"
        )


def _check_modes(
    x: TensorInfo,
    groupIndex: TensorInfo | None,
    activateDim: int,
    swigluMode: int,
    clampLimit: float,
    groupMode: int,
    planning: kit.Planning,
) -> None:
    if swigluMode not in (0, 1) and activateDim == x.rank - 1:  # a card then reads stale data
        raise invalid(f"swigluMode is {swigluMode}; allowed: 0, 1")
    if swigluMode == 1 and not clampLimit > 0:
        raise invalid(f"clampLimit is {clampLimit}; swigluMode 1 needs a positive one")
    if swigluMode and activateDim != x.rank - 1:  # swiglu_mx_quant_axis_last.h
        message = f"swigluMode is {swigluMode}, but it counts as 0 unless activateDim is last"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    # The page calls it running sums, but swiglu_mx_quant_axis_last.h always takes counts.
    if groupIndex and groupMode:
        message = f"groupMode is {groupMode}, but groupIndexOptional is always taken as counts"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _scale_shape(yOut: TensorInfo, groupIndex: TensorInfo | None, axis: int) -> Shape:
    is_last = axis == yOut.rank - 1
    return scale_shape(yOut.shape) if is_last else mx.column_scale_shape(yOut, groupIndex)


@op(
    "aclnnSwigluMxQuant",
    "",
    Input("x", mx.HALVES, ranks=range(2, 9)),
    kit.Indices("groupIndexOptional", ranks=[1], optional=True, alias="groupIndex"),
    kit.Axis("activateDim", "x"),
    _LEFT,
    kit.Value("swigluMode"),
    kit.Real("clampLimit"),
    kit.Real("gluAlpha"),
    kit.Real("gluBias"),
    kit.Value("groupMode"),
    kit.Axis("axis", "x"),
    mx.DST_TYPE,
    mx.ROUND_MODE,
    kit.Value("scaleAlg", choices=range(3)),
    kit.Real("maxDtypeValue"),  # for scaleAlg 2, which the kernels still treat as 1
    mx.elements_out("yOut", shape=kit.given(halved, "x", "activateDim"), spare=True),
    mx.scales_out("mxscaleOut", shape=_scale_shape, spare=True),
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("yOut", "mxscaleOut"),
        kit.not_empty("x", "groupIndex"),
        _check_axes,
        _check_modes,
        kit.provide("scaleAlg", lambda scaleAlg: min(scaleAlg, 1)),
        mx.provide_recipe("yOut", "dstType", "roundMode", "scaleAlg"),
        mx.SUBNORMALS,
    ],
    max_rank=kit.MAX_RANK + 1,  # for the scales
    products="950",
    masks="x",
)
def swiglu_to_mx(
    x: Array,
    groupIndex: Array | None,
    activateDim: int,
    activateLeft: bool,
    swigluMode: int,
    clampLimit: float,
    gluAlpha: float,
    gluBias: float,
    groupMode: int,
    axis: int,
    recipe: Recipe,
    promoted: DType,
) -> tuple[Array, Array]:
    """SwiGLU, plain or clipped, then aclnnDynamicMxQuant. Rows after the groups are left alone."""
    if swigluMode and activateDim == x.ndim - 1:
        y = curves.swiglu(*halves(x, interleaved=True), clampLimit, gluAlpha, gluBias)
    else:
        y = curves.swiglu(*_gate_and_value(x, activateLeft, activateDim))
    y = kit.rounded(y, promoted)
    if groupIndex is None:
        return quantized(y, recipe, axis)
    count = math.prod(y.shape[:-1])
    if groupMode:  # the page's running sums, which have had their warning
        rows = groups_of_sizes("groupIndex", groupIndex, count)
    else:  # the kernels do not stop at the last row
        rows = leading_groups("groupIndex", groupIndex, count, are_sizes=True)
    used = y.reshape(-1, y.shape[-1])[: rows[-1].stop]
    if axis == y.ndim - 1:
        return quantized(used, recipe)
    # Unlike the other grouped operators: swiglu_mx_quant_axis_not_last.h.
    return groups.quantized_in_groups(used, recipe, rows, is_compact=True)


def _maximum_is_reserved(dstTypeMax: float, planning: kit.Planning) -> None:
    if dstTypeMax:
        message = f"maxDtypeValue is {dstTypeMax}; it is reserved, and has no effect"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


_DUAL_AXIS_CHECKS: list[kit.Function] = [
    mx.ON_950,
    kit.done_if_all_empty("y1Out", "mxscale1Out", "y2Out", "mxscale2Out"),
    kit.not_empty("x", "groupIndex"),
    kit.same_dtype("y1Out", "y2Out"),
    _maximum_is_reserved,
    mx.provide_recipe("y1Out", "dstType", "roundMode", "scaleAlg"),
    mx.SUBNORMALS,
]


@op(
    "aclnnSwigluMxQuantWithDualAxis",
    "",
    Input("x", mx.HALVES, ranks=[2]),
    mx.GROUP_INDEX,
    _LEFT,
    mx.ROUND_MODE,
    kit.Value("scaleAlg", choices=(0, 1)),
    mx.DST_TYPE,
    _MAXIMUM,
    *mx.outputs_for_both_axes(shape=_half_width),
    checks=_DUAL_AXIS_CHECKS,
    products="950",
)
def swiglu_both_ways(
    x: Array,
    groupIndex: Array | None,
    activateLeft: bool,
    recipe: Recipe,
    promoted: DType,
    launch: kit.Launch,
) -> tuple[Array, ...]:
    """SwiGLU, to an MX format along the rows, and down the columns of each group of rows."""
    y = kit.rounded(curves.swiglu(*_gate_and_value(x, activateLeft)), promoted)
    return groups.quantized_both_ways(y, recipe, groupIndex, launch)


@op(
    "aclnnSwigluBackwardMxQuantWithDualAxis",
    "",
    Input("x", mx.HALVES, ranks=range(2, 7)),
    Input("yGrad", mx.HALVES, shape=_half_width),
    mx.GROUP_INDEX,
    kit.Bool("activateLeft", choices=[True]),  # the page allows both, but the tiling does not
    mx.ROUND_MODE,
    kit.Value("scaleAlg", choices=[1]),
    kit.Value("dstDtype", alias="dstType"),
    _MAXIMUM,
    *mx.outputs_for_both_axes(dtypes={DType.FLOAT8_E4M3FN}),
    checks=[*_DUAL_AXIS_CHECKS, kit.same_dtype("x", "yGrad"), mx.width_is_multiple(2 * BLOCK)],
    products="950",
)
def swiglu_gradient_both_ways(
    x: Array,
    yGrad: Array,
    groupIndex: Array | None,
    recipe: Recipe,
    promoted: DType,
    launch: kit.Launch,
) -> tuple[Array, ...]:
    """The gradient of SwiGLU, quantised as by aclnnSwigluMxQuantWithDualAxis."""
    # The groups are of all rows together: swiglu_backward_mx_quant_with_dual_axis_regbase.h.
    if groupIndex is not None and math.prod(x.shape[:-2]) > 1:
        launch.warn_of_product("x is a batch; with groups, a card computes only its first matrix")
    gate, value = halves(x)
    parts = yGrad * value * curves.swish_slope(gate), yGrad * curves.swish(gate)
    gradient = kit.rounded(np.concatenate(parts, -1), promoted)
    return groups.quantized_both_ways(gradient, recipe, groupIndex, launch)


def _check_beta(beta: float) -> None:
    if not beta > 0:
        raise invalid(f"beta is {beta}; it must be positive")


def _outputs_have_room(x: TensorInfo, yOut: TensorInfo, yScaleOut: TensorInfo) -> None:
    """situ_mx_quant_tiling_arch35.cpp sees only the rank and the last size of yOut."""
    require_half(yOut, x, x.rank - 1)
    kit.require_room(yScaleOut, scale_shape(_half_width(x)))


@op(
    "aclnnSituMxQuant",
    "",
    Input("x", mx.HALVES, ranks=range(1, 9)),
    kit.Real("beta", "float"),
    kit.Real("linearBeta", "float"),
    _LEFT,
    kit.Value("axis", choices=[-1]),
    mx.DST_TYPE,
    mx.ROUND_MODE,
    mx.elements_out("yOut", shape=None, spare=True),
    mx.scales_out("yScaleOut", shape=None, spare=True),
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("yOut", "yScaleOut"),
        kit.not_empty("x"),
        _check_beta,
        mx.provide_recipe("yOut", "dstType", "roundMode"),
        mx.SUBNORMALS,
        _outputs_have_room,
    ],
    max_rank=kit.MAX_RANK + 1,  # for the scales
    products="950",
)
def situ_to_mx(
    x: Array,
    beta: float,
    linearBeta: float,
    activateLeft: bool,
    recipe: Recipe,
    promoted: DType,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """aclnnSituGlu, then aclnnDynamicMxQuant."""
    # situ_mx_quant_common.h reads the bits of a BF16 factor as FLOAT16.
    if promoted is DType.FLOAT16 and recipe.dtype in FLOAT8:
        launch.warn_of_product("x is FLOAT16; a card then scales FP8 elements by wrong factors")
    y = kit.rounded(situ_glu(x, -1, beta, linearBeta, activateLeft), promoted)
    return quantized(y, recipe)
