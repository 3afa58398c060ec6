"""Resizing by linear and cubic interpolation, and its gradients."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.image import interpolation_faults as faults
from aclnn_emu._ops.image import scales as scaling
from aclnn_emu._ops.image import zero_weights
from aclnn_emu._ops.image.filters import Filter, Resizing
from aclnn_emu._ops.image.resizing import (
    Resize,
    has_channels,
    out_in_same_order,
    resize,
    sized_by_gradient,
    upsampler,
    writes_out_itself_on_950,
)
from aclnn_emu._ops.image.scales import BEFORE_A2, NOT_950, dropped
from aclnn_emu._ops.image.statuses import found_late
from aclnn_emu._ops.kit import DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image

_BF16_ON_950 = {"*": kit.dtypes("FLOAT FLOAT16"), "950": kit.FLOATS}
_ONE_FORMAT = kit.same_format("self", "out")
_KEEPS_FORMAT = kit.keeps_format("self", "out")
_COPIES = dropped(scaling.if_images_keep_size)
_COPIES_EXCEPT_ON_A2 = dropped(scaling.if_images_keep_size, "310P 310B 910 950")
_COPIES_BEFORE_950 = dropped(scaling.if_images_keep_size, NOT_950)
_COPIES_AXES_BEFORE_950 = dropped(scaling.if_axis_keeps_size, NOT_950)
_FITTING_SINCE_A2 = [
    dropped(scaling.always, BEFORE_A2),
    dropped(lambda plan, axis: not plan.keeps_size and scaling.if_any_misfits(plan, axis), NOT_950),
]
_BY_AXIS = [dropped(scaling.if_any_is_missing), dropped(scaling.if_axis_keeps_size)]
_MODES = {"nearest": Filter.NEAREST, "bilinear": Filter.LINEAR}
_TOLERANCE = 1e-5
_LARGEST_INT32 = (1 << 31) - 1
_LONGEST_STEP = faults.LONGEST_TRILINEAR_STEP
_LONGEST_CUBIC_STEP, _LONGEST_CUBIC_STEPS = 40, 30  # of the A2's kernel: along one axis, and both


def _doubles_have_channels_last(self: TensorInfo) -> None:
    if self.dtype is DType.DOUBLE and self.format_name != "NHWC":
        raise invalid("self has dtype DOUBLE, which needs the format NHWC")


def _channels_last_only_on_950(self: TensorInfo, chip: kit.Chip) -> None:
    if self.format_name == "NHWC" and not chip.has_register_kernels:
        raise invalid(f"{self.name} has format NHWC, which {chip.family} does not take here")


def _may_narrow_on_950(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if not (chip.has_register_kernels and self.dtype is DType.FLOAT and out.dtype in kit.FLOATS):
        kit.require_same_dtype(self, out)


def _skips_any_empty(
    self: TensorInfo, outputSize: kit.Shape, scalesH: float, scalesW: float, out: TensorInfo
) -> None:
    scaling.not_negative([scalesH, scalesW])
    if not (self.size and out.size):
        kit.require_shape(out, Image.of(self, 2).shape_with(outputSize))
        raise kit.NothingToDo


def _rows_fit_on_a2(self: TensorInfo, chip: kit.Chip) -> None:
    """They are the rows of one matrix product there."""
    if chip.has_buffer_kernels and math.prod(self.shape[:3]) >= 1 << 31:
        raise invalid(f"{self.name} is {self}; {chip.family} requires fewer than 2^31 rows in all")


def _copy_is_not_cast(self: TensorInfo, out: TensorInfo, plan: Resize) -> None:
    if plan.keeps_size:
        kit.require_same_dtype(self, out)


def _copy_keeps_format(self: TensorInfo, out: TensorInfo, plan: Resize, chip: kit.Chip) -> None:
    if plan.keeps_size and chip.has_buffer_kernels:
        kit.require_result_format(self, out)


def _one_format_on_950(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels:
        kit.require_same_format(self, out)


def _bf16_only_copied_before_950(self: TensorInfo, plan: Resize, chip: kit.Chip) -> None:
    if not (chip.has_register_kernels or plan.keeps_size):
        kit.require_dtype(self.name, self.dtype, _BF16_ON_950, chip.family)


def _line_keeps_format(self: TensorInfo, out: TensorInfo, plan: Resize, chip: kit.Chip) -> None:
    has_own_kernel = chip.has_buffer_kernels and 1 / 800 <= plan.axes[0].step <= 50
    if has_own_kernel or (plan.keeps_size and not chip.has_register_kernels):
        kit.require_result_format(self, out)


def _950_copies_line(self: TensorInfo, out: TensorInfo, plan: Resize, chip: kit.Chip) -> None:
    if plan.keeps_size and chip.has_register_kernels:
        kit.require_result_format(self, out)


def _if_very_long(plan: Resize, axis: Resizing) -> bool:
    return axis.new_size >= 1_000_000


def _line_gradient_limit(plan: Resize, scale_values: list[float], chip: kit.Chip) -> None:
    """Very long lines, and a scale that was dropped, go to a kernel that has no limit."""
    (axis,) = plan.axes
    if not _if_very_long(plan, axis) and axis.scale == scale_values[0]:
        scaling.enlarge_at_most(500, kit.A2_AND_A3)(plan, chip)


def _a2_misreads_channels_last(
    self: TensorInfo, plan: Resize, chip: kit.Chip, planning: kit.Planning
) -> None:
    """aclnn_upsample_bilinear_2d.cpp picks a kernel for NCHW if the scales fit the last axes."""
    rows, columns = plan.axes
    if not (chip.has_buffer_kernels and plan.image.has_channels_last) or rows.size == rows.new_size:
        return
    fits = columns.new_size <= columns.size * rows.scale < columns.new_size + 1
    if fits and rows.scale >= 0.02 and 1 <= columns.scale < 1 + 1 / self.shape[3]:
        found = f"self has format NHWC, but with these scales {chip.family} reads it as NCHW"
        if columns.size == columns.new_size:
            raise kit.refused(f"{found}, and leaves its size as it is")
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, found)


def _a2_writes_out_itself(
    out: TensorInfo, plan: Resize, chip: kit.Chip, planning: kit.Planning
) -> None:
    given = {each.scale for each in plan.axes}
    has_own_kernel = min(given) > 0 and given != {2} and plan.image.size[1] > 1
    if (
        chip.has_buffer_kernels
        and has_own_kernel
        and out.dtype is DType.FLOAT
        and not plan.keeps_size
    ):
        kit.note_copy_onto_itself(planning, out)


def _no_copy_before_a2(plan: Resize, chip: kit.Chip, planning: kit.Planning) -> None:
    """No branch of aclnn_upsample_bilinear_2d_backward_v2.cpp takes this case."""
    if plan.keeps_size and not chip.has_split_cores:
        message = f"outputSize is the size of the input; then {chip.family} does not write out"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        raise kit.NothingToDo


def _only_a2_relabels(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    """aclnn_upsample_bilinear_2d_backward_v2.cpp leaves the formats to its kernels and its copy."""
    if not (chip.has_buffer_kernels and self.format_name == "NCHW"):
        kit.require_result_format(self, out)


def _ordered_a2_skips_axes(plan: Resize, chip: kit.Chip, planning: kit.Planning) -> Resize:
    """upsample_bicubic2d_grad_dc.h passes over an axis that stays, whatever its scale."""
    if not (chip.has_buffer_kernels and planning.modes.is_deterministic):
        return plan
    axes = [each._replace(scale=0) if each.size == each.new_size else each for each in plan.axes]
    return Resize(plan.image, axes)


def _one_format_in_950_tiling(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    with found_late():
        if self.size:
            _one_format_on_950(self, out, chip)


def _bicubic_out_is_dense(self: TensorInfo, out: TensorInfo, plan: Resize, chip: kit.Chip) -> None:
    """Without a kernel for the images as they lie, aclnn_upsample_bicubic_2d.cpp reshapes out."""
    steps = [each.step for each in plan.axes]
    fits = max(steps) <= _LONGEST_CUBIC_STEP and min(steps) <= _LONGEST_CUBIC_STEPS
    if self.size and not (chip.has_register_kernels or (chip.has_buffer_kernels and fits)):
        with found_late():
            kit.require_contiguous(out)


def _fits_trilinear_kernel(self: TensorInfo, plan: Resize, chip: kit.Chip) -> None:
    """Long steps go to the AI CPU, but aclnn_upsample_trilinear_3d.cpp reads NDHWC as NCDHW."""

    def longest(axes: list[Resizing]) -> float:
        return max(1 if each.size == each.new_size else each.step for each in axes)

    seen = [each._replace(size=size) for each, size in zip(plan.axes, self.shape[2:], strict=True)]
    has_kernel = self.dtype in kit.FLOATS and (chip.has_split_cores or chip.has_ported_kernels)
    if not (has_kernel and self.size) or longest(seen) > _LONGEST_STEP:
        return
    if longest(plan.axes) > _LONGEST_STEP:
        raise kit.refused(f"self is {self}; in NDHWC it can shrink at most {_LONGEST_STEP} times")
    rows = math.prod((*plan.image.outer, *plan.image.size[:2]))
    area = math.prod(each.new_size for each in plan.axes[1:])
    if not chip.has_register_kernels and max(rows, area) > _LARGEST_INT32:
        raise kit.refused(
            f"self is {self}; {chip.family} requires fewer than 2^31 rows in it, "
            "and elements in a plane of the result"
        )


# fmt: off
upsampler(
    "Linear1d", "linear_1d", Filter.LINEAR, 1, kit.FLOATS,
    has_channels, scaling.give_size(NOT_950, includes_zero=True), _COPIES, _line_keeps_format,
    zero_weights.UNLESS_COPIED,
    scales="scale",
    scale_type="const double",
    const_corners=True,
    products=kit.SINCE_910,
)
upsampler(
    "Bilinear2d", "bilinear_2d", Filter.LINEAR, 2, kit.ALL_FLOATS,
    scaling.FOR_FLOATS_ONLY, _a2_misreads_channels_last, *_FITTING_SINCE_A2,
    dropped(scaling.if_channels_are_last, NOT_950),
    dropped(scaling.if_any_is_beyond(0.02, float("inf")), NOT_950), _a2_writes_out_itself,
    _COPIES_AXES_BEFORE_950, _COPIES, writes_out_itself_on_950, zero_weights.ITSELF,
    first=[kit.same_dtype("self", "out"), _ONE_FORMAT, _doubles_have_channels_last,
           _skips_any_empty],
    formats="NCHW NHWC",
    scale_type="const double",
    const_corners=True,
)
upsampler(
    "Trilinear3d", "trilinear_3d", Filter.LINEAR, 3,
    {"*": kit.ALL_FLOATS, "310P": kit.FLOATS, "310B": kit.FLOATS, "950": kit.FLOATS},
    has_channels, *_BY_AXIS, out_in_same_order, _fits_trilinear_kernel, _KEEPS_FORMAT,
    faults.a2_skips_scale_one, faults.trilinear_on_950, zero_weights.IN_VOLUMES,
    formats="ND NCDHW NDHWC",
)
upsampler(
    "Bicubic2d", "bicubic_2d", Filter.CUBIC, 2, kit.FLOATS,
    _ONE_FORMAT, has_channels, scaling.give_size(NOT_950, includes_nan=True),
    kit.done_if_empty("self"), *kit.in_kernel(_channels_last_only_on_950), _bicubic_out_is_dense,
    _COPIES_AXES_BEFORE_950, _COPIES, faults.a2_skips_scale_one, zero_weights.UNLESS_COPIED,
    formats="NCHW NHWC ND",
    scale_type="const double",
    const_corners=True,
    products=kit.EVERY_PRODUCT,
)
upsampler(
    "Bilinear2dAA", "bilinear2d_aa", Filter.SMOOTH_LINEAR, 2, kit.FLOATS,
    _ONE_FORMAT, kit.not_empty("self"), scaling.not_negative, _rows_fit_on_a2,
    scaling.shrink_at_most(50, divides_whole=True), _COPIES_AXES_BEFORE_950,
    faults.a2_skips_scale_one, zero_weights.NEIGHBOURS,
    trusts="size",
    tensors="input out",
    formats="NCHW ND",
    products=kit.SINCE_A2,
)
upsampler(
    "Bicubic2dAA", "bicubic2d_aa", Filter.SMOOTH_CUBIC, 2, kit.FLOATS,
    has_channels, scaling.shrink_at_most(50), _one_format_in_950_tiling, _COPIES_AXES_BEFORE_950,
    faults.a2_skips_scale_one, zero_weights.NEIGHBOURS,
    trusts="batch",
    tensors="x out",
    formats="NCHW ND",
    scale_type="const double",
    const_corners=True,
    products=kit.SINCE_A2,
)

upsampler(
    "Linear1dBackward", "linear_1d_backward", Filter.LINEAR, 1, kit.FLOATS,
    kit.only_on(kit.SINCE_910), _950_copies_line, *_FITTING_SINCE_A2, _line_gradient_limit,
    dropped(_if_very_long, NOT_950), _COPIES_EXCEPT_ON_A2, zero_weights.UNLESS_COPIED,
    tensors="gradOut out",
    products=kit.SINCE_910,
)
upsampler(
    "Bilinear2dBackward", "bilinear_2d_backward", Filter.LINEAR, 2, kit.FLOATS,
    _bf16_only_copied_before_950, _one_format_on_950, dropped(scaling.always, NOT_950), _COPIES,
    _copy_is_not_cast, out_in_same_order, zero_weights.NEIGHBOURS,
    tensors="gradOut out",
    formats="NCHW NHWC",
    out_dtypes=_may_narrow_on_950,
)
upsampler(
    "Bilinear2dBackwardV2", "bilinear_2d_backward_v2", Filter.LINEAR, 2, kit.FLOATS,
    *_FITTING_SINCE_A2, dropped(scaling.if_any_is_beyond(0, 100), NOT_950),
    _COPIES_EXCEPT_ON_A2, _no_copy_before_a2, _only_a2_relabels, zero_weights.NEIGHBOURS,
    tensors="gradOut out",
    formats="NCHW NHWC",
)
upsampler(
    "Trilinear3dBackward", "trilinear_3d_backward", Filter.LINEAR, 3, kit.ALL_FLOATS,
    *_BY_AXIS, out_in_same_order, _KEEPS_FORMAT, faults.a2_skips_scale_one,
    tensors="gradOut gradInput",
    formats="ND NCDHW NDHWC",
    products=kit.BEFORE_950,
)
upsampler(
    "Bicubic2dBackward", "bicubic_2d_backward", Filter.CUBIC, 2, kit.FLOATS,
    _channels_last_only_on_950, _one_format_on_950, _rows_fit_on_a2, _COPIES, out_in_same_order,
    _copy_keeps_format, kit.provide("plan", _ordered_a2_skips_axes), zero_weights.NEIGHBOURS,
    tensors="gradOut gradInput",
    formats="NCHW NHWC ND",
    const_corners=True,
    products=kit.SINCE_910,
)
_ON_BILINEAR: list[kit.Function] = [_rows_fit_on_a2, _COPIES_BEFORE_950, zero_weights.NEIGHBOURS]
_ON_BICUBIC: list[kit.Function] = [zero_weights.NOTHING, faults.cubic_gradient_on_950]
for _name, _header, _filter, _first, _checks in (
    ("Bilinear2dAABackward", "bilinear2d_aa_backward", Filter.SMOOTH_LINEAR, [], _ON_BILINEAR),
    ("Bicubic2dAAGrad", "bicubic2d_aa_grad", Filter.SMOOTH_CUBIC, [sized_by_gradient("950")],
     _ON_BICUBIC),
):
    upsampler(
        _name, _header, _filter, 2, kit.FLOATS,
        _ONE_FORMAT, kit.not_empty("self"), scaling.not_negative,
        scaling.enlarge_at_most(50, kit.A2_AND_A3), *_checks, faults.a2_skips_scale_one,
        first=_first,
        trusts="size",
        tensors="gradOutput out",
        formats="NCHW ND",
        products=kit.SINCE_A2,
    )
# fmt: on


def _plan_resize(
    self: TensorInfo, scales: tuple[float, ...], mode: str | None, out: TensorInfo, chip: kit.Chip
) -> Resize:
    """The size of out decides; all but the 310B compare it with the scales."""
    if mode is None:
        raise kit.missing("mode")
    kind = next((kind for name, kind in _MODES.items() if mode.startswith(name)), None)
    if kind is None:
        raise invalid(f"mode is {mode!r}; allowed: {', '.join(_MODES)}")
    if not kind.copies:
        kit.require_dtype(self.name, self.dtype, _BF16_ON_950, chip.family)
    image, size = Image.of(self, 2), Image.of(out, 2).size
    is_strict = chip.family in kit.USUAL_PRODUCTS.split()
    if not is_strict:
        _channels_last_only_on_950(self, chip)
    kit.require_shape(out, image.shape_with(size))
    if out.size:
        kit.require_not_empty(self)
    axes = [Resizing(kind, *pair) for pair in zip(image.size, size, strict=True)]
    for axis, scale in zip(
        axes, scales[1:3] if image.has_channels_last else scales[2:], strict=True
    ):
        low, high = axis.size * (scale - _TOLERANCE) - 1, axis.size * (scale + _TOLERANCE)
        if is_strict and not low < axis.new_size <= high:
            raise invalid(f"out is {out}, which is not self, {self}, times {list(scales)}")
        # resize_nearest_neighbor_v2_tiling_base.cpp compares exactly, though a scale is a float.
        if chip.has_register_kernels and kind.copies and axis.new_size != int(axis.size * scale):
            sizes = f"{axis.size} to {int(axis.size * scale)}, not {axis.new_size}"
            raise kit.refused(f"a scale is {scale}, which on the 950 takes the size {sizes}")
    if chip.has_register_kernels:
        with found_late():
            kit.require_not_empty(out)
    return Resize(image, axes)


op(
    "aclnnResize",
    "aclnn_resize.h",
    Input("self", kit.FLOATS, ranks=[4], formats="NCHW NHWC"),
    kit.Floats("scales", lengths=[4]),
    kit.Text("mode"),
    Output("out", ranks=[4]),
    checks=[
        kit.same_dtype("self", "out"),
        _ONE_FORMAT,
        kit.provide("plan", _plan_resize),
        writes_out_itself_on_950,
        zero_weights.ITSELF,
    ],
    masks="self",
    summary='Resizes 2-D images to the size of out; mode is "nearest" or "bilinear".',
)(resize)
