"""Operators whose every result is one of their operands: clamps, extremes and where."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    EVERY_NUMBER,
    ORDERED,
    Operand,
    binary,
    elementwise,
    promoted_in,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    rank_zero_as_scalar,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid
from aclnn_emu._ops.moving import FLOAT4, FLOAT8
from aclnn_emu._ops.relabelling import require_format_of_rank
from aclnn_emu._ops.results import require_conversion


def _has_a_bound(low: Operand | None, high: Operand | None) -> None:
    if low is None and high is None:
        raise kit.missing("clipValueMax, as well as clipValueMin,")


def _in_out_dtype_before_950(combined: DType, out: TensorInfo, chip: kit.Chip) -> DType:
    return combined if chip.has_register_kernels else out.dtype


def _between_scalars(
    self: TensorInfo,
    low: kit.ScalarInfo | None,
    high: kit.ScalarInfo | None,
    combined: DType,
    out: TensorInfo,
    chip: kit.Chip,
) -> DType:
    """Bounds whose dtypes do not combine with each other have no say (aclnn_clamp.cpp)."""
    clash = low and high and kit.promote(low.dtype, high.dtype) is DType.UNDEFINED
    return _in_out_dtype_before_950(self.dtype if clash else combined, out, chip)


def _kernel_keeps_format(self: TensorInfo, out: TensorInfo, promoted: DType) -> None:
    if promoted in kit.FLOATS | kit.dtypes("INT32 INT64"):  # clip_by_value.cpp
        kit.require_result_format(self, out)


def _result_takes_format(self: TensorInfo, out: TensorInfo, promoted: DType) -> None:
    """With tensors for bounds, the result is relabelled for out (ReFormat, in transdata.cpp)."""
    is_as_given = self.is_contiguous and self.storage_shape == self.shape
    if self is out and is_as_given and self.dtype is promoted:
        return  # self has been relabelled as ND by then
    require_format_of_rank(out, out.rank)


def _unless_empty(combined: DType) -> DType:
    """The dtypes of tensor bounds need not combine until the call is known to have work."""
    return DType.FLOAT if combined is DType.UNDEFINED else combined


def _operands_combine(*operands: TensorInfo | None, combined: DType, chip: kit.Chip) -> None:
    present = [each for each in operands if each]
    for each in present:
        kit.require_dtype(each.name, each.dtype, ORDERED | FLOAT8 | FLOAT4, chip.family)
        require_conversion(each.name, each.dtype, combined, chip)
    if combined is DType.UNDEFINED:
        raise invalid(f"the dtypes {', '.join(str(each.dtype) for each in present)} do not combine")


def _by_tensors(*bounds: str) -> list[kit.Function]:
    return [
        kit.done_if_empty("self", *bounds),
        kit.given(_operands_combine, "self", *bounds),
        _result_takes_format,
    ]


# Rounding keeps order, so a bound that stays in float gives what a rounded one would.
_BY_SCALARS = [
    kit.same_shape("self", "out"),
    kit.done_if_empty("self"),
    kit.castable("self", "out"),
    promoted_in(kit.REALS),
    _kernel_keeps_format,
]


@elementwise(
    "aclnnClamp",
    "aclnn_clamp.h",
    Input("self", kit.REALS),
    kit.ScalarInput("clipValueMin", promotes=True, optional=True, alias="low"),
    kit.ScalarInput("clipValueMax", promotes=True, optional=True, alias="high"),
    Output("out", kit.REALS, casts=True),
    checks=[_has_a_bound, *_BY_SCALARS],
    promotion=_between_scalars,
)
def clamp(self: Array, low: Array | None, high: Array | None, into: Array | None) -> Array:
    """Limits self to bounds, of which one may be null. The upper one prevails."""
    limited: Array = np.clip(self, low, high, into)
    return limited


elementwise(
    "aclnnClampTensor",
    "aclnn_clamp.h",
    Input("self", kit.REALS),
    Input("clipValueMin", optional=True, coded=True, alias="low"),
    Input("clipValueMax", optional=True, coded=True, alias="high"),
    Output("out", kit.REALS, shape=kit.broadcast_of("self", "low", "high"), casts=True),
    checks=[_has_a_bound, *_by_tensors("low", "high")],
    promotion=_unless_empty,
    summary="aclnnClamp, for bounds that are tensors.",
)(clamp.body)

for name, bound, tensor_bound, function, side, tensor_products in (
    ("aclnnClampMin", "clipValueMin", "clipValueMin", np.maximum, "lower", kit.SINCE_910),
    ("aclnnClampMax", "clipValueMax", "max", np.minimum, "upper", kit.USUAL_PRODUCTS),
):
    by_scalar = elementwise(
        name,
        "aclnn_clamp.h",
        Input("self", kit.REALS),
        scalar(bound),
        Output("out", kit.REALS, casts=True),
        checks=_BY_SCALARS,
        promotion=_in_out_dtype_before_950,
        summary=f"Limits self to a scalar {side} bound.",
    )(function)
    if side == "upper":  # the vendor has no aclnnInplaceClampMin
        by_scalar.in_place(const=True)
    elementwise(
        name + "Tensor",
        "aclnn_clamp.h",
        Input("self", kit.REALS),
        Input(tensor_bound, coded=True, alias="other"),
        result(kit.REALS),
        checks=_by_tensors("other"),
        promotion=_unless_empty,
        products=tensor_products,
        summary=f"Limits self to a tensor of {side} bounds.",
    )(function).in_place()


def _for_extremes(
    self: TensorInfo, other: TensorInfo, out: TensorInfo, combined: DType, chip: kit.Chip
) -> DType:
    """The 950 converts integers of one dtype to the output's before it compares them."""
    is_converted = self.dtype is other.dtype and {combined, out.dtype} <= kit.INTEGERS
    if chip.has_register_kernels and is_converted:
        return out.dtype
    return rank_zero_as_scalar(self, other, combined, chip)


for name, header, function, summary in (
    ("aclnnMaximum", "aclnn_maximum.h", np.maximum, "The greater of two, or NaN if either is."),
    ("aclnnMinimum", "aclnn_minimum.h", np.minimum, "The lesser of two, or NaN if either is."),
):
    binary(
        name,
        header,
        kit.REALS | kit.BOOL,
        result(kit.REALS | kit.BOOL),
        promotion=_for_extremes,
        summary=summary,
    )(function)


def _out_fits_choice(
    condition: TensorInfo, self: TensorInfo, other: TensorInfo, out: TensorInfo, promoted: DType
) -> None:
    kit.require_shape(out, kit.broadcast_shape(condition, self, other))
    if promoted is DType.BOOL:
        kit.require_result_dtype(out, DType.BOOL)


def _chosen_in(self: TensorInfo, other: TensorInfo, out: TensorInfo, combined: DType) -> DType:
    """Only the casts of aclnn_s_where.cpp find that two dtypes do not combine."""
    if combined is DType.UNDEFINED and out.size:
        raise kit.refused(f"the dtypes {self.dtype}, {other.dtype} do not combine")
    return out.dtype if combined is DType.UNDEFINED else combined


@elementwise(
    "aclnnSWhere",
    "aclnn_s_where.h",
    Input("condition", kit.dtypes("BOOL UINT8"), promotes=False),
    Input("self", EVERY_NUMBER),
    Input("other", EVERY_NUMBER),
    Output("out", EVERY_NUMBER),
    checks=[_out_fits_choice],
    promotion=_chosen_in,
    widens=False,
    masks="self other",
)
def where(condition: Array, self: Array, other: Array, promoted: DType, out: TensorInfo) -> Array:
    """self where the condition holds, and other elsewhere."""
    return kit.as_promoted(np.where(condition, self, other), promoted, out)
