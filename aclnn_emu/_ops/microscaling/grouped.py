"""To MX formats, in blocks that start anew with each group of rows."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling import groups
from aclnn_emu._ops.microscaling.scales import BLOCK, FLOAT4, FLOAT8, ROUNDINGS, Recipe

_X = Input("x", mx.HALVES, ranks=[2])


def _check_rounding(roundMode: str | None) -> None:
    if roundMode is None:
        raise kit.missing("roundMode")
    if roundMode not in ROUNDINGS:
        raise invalid(f'roundMode is "{roundMode}"; allowed: {", ".join(ROUNDINGS)}')


def _check_tensors(
    x: TensorInfo, groupIndex: TensorInfo, y: TensorInfo, mxscale: TensorInfo
) -> None:
    kit.require_shape(y, x.shape)
    kit.require_shape(mxscale, mx.column_scale_shape(y, groupIndex))
    kit.require_not_empty(groupIndex)
    kit.stop_if_empty(x)
    kit.require_contiguous(mxscale, y if y.dtype in FLOAT4 else None)
    kit.require_result_format(x, y)


def _maximum_is_zero(dstTypeMax: float) -> None:
    if dstTypeMax:
        raise invalid(f"maxDtypeValue is {dstTypeMax}; it must be 0")


_CHECKS: list[kit.Function] = [kit.only_on("950"), _check_rounding, mx.names_dtype_of("y")]


@op(
    "aclnnGroupedDynamicMxQuantV2",
    "",
    _X,
    kit.Indices("groupIndex", {DType.INT32}, ranks=[1]),
    kit.Text("roundMode"),
    mx.DST_TYPE,
    kit.Value("blocksize", choices=[BLOCK]),
    kit.Value("scaleAlg", choices=range(3)),
    kit.Real("dstTypeMax"),
    mx.elements_out("y"),
    mx.scales_out("mxscale", shape=None),
    checks=[
        *_CHECKS,
        _check_tensors,
        mx.provide_recipe("y", *mx.ATTRIBUTES, error=kit.refused, limits_e1m2=True),
        mx.ROUNDED_PEAKS,
        mx.SUBNORMALS,  # mx_quant_common.h
        mx.FLUSHING,
    ],
    products="950",
)
def grouped_mx_quant(
    x: Array, groupIndex: Array, recipe: Recipe, launch: kit.Launch
) -> tuple[Array, Array]:
    """aclnnDynamicMxQuant down the columns of each group of rows."""
    rows = groups.row_groups("groupIndex", groupIndex, len(x), launch)
    return groups.quantized_in_groups(x, recipe, rows)


grouped_mx_quant.variant(
    "aclnnGroupedDynamicMxQuant",
    mx.elements_out("y", FLOAT8),
    header="aclnn_grouped_dynamic_mx_quant.h",
    fixed={"scaleAlg": 0, "dstTypeMax": 0},
    checks=[*_CHECKS, mx.provide_recipe("y", *mx.ATTRIBUTES), _check_tensors, mx.FLUSHING],
)

op(
    "aclnnGroupedDynamicMxQuantWithDualAxis",
    "",
    _X,
    kit.Indices("groupIndex", {DType.INT64}, ranks=[1]),
    mx.ROUND_MODE,
    kit.Value("scaleAlg", choices=[1]),
    kit.Value("dstDtype", alias="dstType"),
    kit.Real("maxDtypeValue", alias="dstTypeMax"),
    *mx.outputs_for_both_axes("y{}ScaleOut", FLOAT8),
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("y1Out", "y1ScaleOut", "y2Out", "y2ScaleOut"),
        kit.not_empty("groupIndex"),
        mx.width_is_multiple(2 * BLOCK),
        kit.same_dtype("y1Out", "y2Out"),
        _maximum_is_zero,
        mx.provide_recipe("y1Out", *mx.ATTRIBUTES),
    ],
    products="950",
    summary="To MXFP8 along the rows, and down the columns of each group of rows.",
)(groups.quantized_both_ways)
