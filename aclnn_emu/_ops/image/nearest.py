"""Resizing that copies the nearest element, and its gradients."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image import interpolation_faults as faults
from aclnn_emu._ops.image import scales
from aclnn_emu._ops.image.filters import Filter, Resizing
from aclnn_emu._ops.image.resizing import (
    Resize,
    has_channels,
    out_in_same_order,
    sized_by_gradient,
    upsampler,
    writes_out_itself_on_950,
)
from aclnn_emu._ops.image.scales import BEFORE_A2, FOR_FLOATS_ONLY, NOT_950, dropped
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid
from aclnn_emu._ops.relabelling import format_fits, require_format_fits
from aclnn_emu._ops.spatial import require_at_least

_BEFORE, _CENTRE = Filter.NEAREST, Filter.NEAREST_EXACT
_PIXELS = kit.ALL_FLOATS | {DType.UINT8}
_EXACT_PIXELS = {"*": kit.FLOATS | {DType.UINT8}, "950": kit.FLOATS}
_ONE_FORMAT = kit.same_format("self", "out")
_KEEPS_FORMAT = kit.keeps_format("self", "out")
_ALL_OR_NONE = dropped(scales.if_any_is_missing)
_ALL_OR_NONE_BEFORE_950 = dropped(scales.if_any_is_missing, NOT_950)
_ON_950: list[kit.Function] = [
    faults.wide_pixels_are_scaled,
    dropped(scales.if_images_keep_size, "950"),
    writes_out_itself_on_950,
]
_SINCE_310P: list[kit.Function] = [FOR_FLOATS_ONLY, dropped(scales.always, "310B 910")]
_BY_AXIS_BEFORE_950 = dropped(scales.if_axis_keeps_size, NOT_950)


def _summing_runs(self: TensorInfo, plan: Resize, chip: kit.Chip) -> Resize:
    has_kernel = chip.has_split_cores and self.dtype in kit.FLOATS
    return Resize(plan.image, [each._replace(sums_runs=has_kernel) for each in plan.axes])


def _float_scales_on_950(plan: Resize, chip: kit.Chip) -> Resize:
    """Its tilings invert a scale after it is rounded: upsample_nearest3d_tiling_arch35.cpp."""
    if not chip.has_register_kernels:
        return plan
    with np.errstate(all="ignore"):
        axes = [each._replace(scale=float(np.float32(each.scale))) for each in plan.axes]
    return Resize(plan.image, axes)


def _by_inverse_step(axis: Resizing) -> Resizing:
    """Each division is in float32: resize_nearest_neighbor_v2_grad_tiling_base.cpp."""
    with np.errstate(all="ignore"):
        step = 1 / np.float32(axis.scale) if axis.scale > 0 else np.float32(axis.step)
        return axis._replace(scale=float(1 / step))


def _runs_by_product(self: TensorInfo, plan: Resize, chip: kit.Chip) -> Resize:
    if chip.has_register_kernels and self.dtype in kit.FLOATS:
        return _summing_runs(self, Resize(plan.image, [*map(_by_inverse_step, plan.axes)]), chip)
    is_scaled = chip.has_buffer_kernels and any(each.scale > 0 for each in plan.axes)
    return _summing_runs(self, plan, chip) if is_scaled else plan


def _first_size(outputSize: Shape) -> Shape:
    """Further values are ignored: aclnn_upsample_nearest_1d.cpp, and its V2."""
    if not outputSize:
        raise invalid("outputSize has 0 values; it needs 1")
    return outputSize[:1]


def _if_doubled(plan: Resize, axis: Resizing) -> bool:
    """In small results, or with several channels last: aclnn_upsample_nearest_2d_v2.cpp."""
    is_small = sum(each.new_size for each in plan.axes) <= 128
    is_deep = plan.image.has_channels_last and plan.image.outer[1] > 3
    return axis.new_size == 2 * axis.size and (is_small or is_deep)


def _line_format(self: TensorInfo) -> None:
    if self.format_name not in ("NCL", "ND"):
        raise kit.refused(f"self has format {self.format_name}; a card requires NCL or ND")


def _has_exact_kernel(self: TensorInfo, chip: kit.Chip) -> None:
    if self.dtype is DType.UINT8 and chip.has_ported_kernels:  # upsample_nearest_def.cpp
        raise kit.refused(f"self has dtype UINT8, for which {chip.family} has no kernel")


def _format_of_line_gradient(
    self: TensorInfo, out: TensorInfo, plan: Resize, scale_values: list[float], chip: kit.Chip
) -> None:
    """Only the AI CPU's result is not relabelled: aclnn_upsample_nearest_1d_backward.cpp."""
    is_given, is_double = scale_values[0] > 0, self.dtype is DType.DOUBLE
    if chip.has_register_kernels:
        is_on_cpu = is_double
    elif is_given:
        is_on_cpu = plan.axes[0].scale > 0 and (is_double or not chip.has_split_cores)
    else:
        is_on_cpu = is_double or self.dtype is DType.FLOAT16
    if is_double and self.size and not is_on_cpu:
        raise kit.refused(f"scales is {scale_values[0]:g}; for DOUBLE it must give outputSize")
    if is_on_cpu:
        kit.require_result_format(self, out)
    else:
        require_format_fits(out)


def _channels_not_last(self: TensorInfo) -> None:
    if self.format_name == "NHWC":
        raise invalid(f"{self.name} has format NHWC; its channels must be second")


def _floats_keep_format(self: TensorInfo, out: TensorInfo) -> None:
    if self.dtype in kit.FLOATS:  # the AI CPU writes into out itself
        kit.require_result_format(self, out)


def _if_copied_on_a2(plan: Resize, axis: Resizing) -> bool:
    return plan.keeps_size and not scales.suits_matrices(plan)


def _volume_skips_scale_one(
    self: TensorInfo, plan: Resize, chip: kit.Chip, planning: kit.Planning
) -> None:
    """upsample_nearest_3d_grad.cpp leaves the other calls to the AI CPU."""
    if self.size and self.dtype in kit.FLOATS and all(each.scale <= 50 for each in plan.axes):
        faults.a2_skips_scale_one(plan, chip, planning)


_RUNS, _RUNS_BY_PRODUCT = (kit.provide("plan", each) for each in (_summing_runs, _runs_by_product))
_FLOAT_SCALES = kit.provide("plan", _float_scales_on_950)

# fmt: off
for _name, _header, _scales, _trusts in (
    ("1d", "1d", "", "size batch"), ("1dV2", "1d_v2", "scaleL", "batch")
):
    upsampler(
        "Nearest" + _name, "nearest_" + _header, _BEFORE, 1, _PIXELS,
        has_channels, _ONE_FORMAT, *_SINCE_310P, *_ON_950,
        first=[kit.provide("outputSize", _first_size)],
        any_length=True,
        trusts=_trusts,
        formats="NCL",
        scales=_scales,
        scale_type="float",
    )
upsampler(
    "Nearest2d", "nearest_2d", _BEFORE, 2, _PIXELS, has_channels, _ONE_FORMAT, *_ON_950,
    formats="NCHW NHWC",
    scales="",
)
upsampler(
    "Nearest2dV2", "nearest_2d_v2", _BEFORE, 2, _PIXELS,
    _ALL_OR_NONE_BEFORE_950, _BY_AXIS_BEFORE_950, dropped(_if_doubled, NOT_950), *_SINCE_310P,
    out_in_same_order, _floats_keep_format, faults.rows_end_with_the_scale, *_ON_950,
    skips_if_empty="self out",
    formats="NCHW NHWC",
    scale_type="float",
)
upsampler(
    "Nearest3d", "nearest_3d", _BEFORE, 3,
    {"*": kit.ALL_FLOATS, "310P": kit.FLOATS, "950": _PIXELS},
    has_channels, _ALL_OR_NONE_BEFORE_950, _FLOAT_SCALES, _KEEPS_FORMAT,
    faults.rows_end_with_the_scale,
)
upsampler(
    "NearestExact1d", "nearest_exact1d", _CENTRE, 1, _EXACT_PIXELS,
    _line_format, _has_exact_kernel, _FLOAT_SCALES, _KEEPS_FORMAT, *_ON_950,
    first=[
        kit.not_empty("self"),
        lambda outputSize: require_at_least("outputSize", outputSize, 1),
        *kit.in_kernel(kit.not_empty("out")),
    ],
    trusts="size batch",
    products=kit.SINCE_A2_AND_310P,
)
upsampler(
    "NearestExact2d", "nearest_exact2d", _CENTRE, 2, _EXACT_PIXELS,
    _has_exact_kernel, _BY_AXIS_BEFORE_950, _FLOAT_SCALES, *_ON_950, faults.wide_pixels_on_950,
    first=[_ONE_FORMAT],
    trusts="size",
    skips_if_empty="self out",
    formats="NCHW NHWC ND",
    products=kit.SINCE_A2_AND_310P,
)
upsampler(
    "NearestExact3d", "nearest_exact3d", _CENTRE, 3, kit.FLOATS,
    has_channels, scales.give_size(kit.EVERY_PRODUCT, needs_all=True), _ALL_OR_NONE_BEFORE_950,
    _FLOAT_SCALES, _KEEPS_FORMAT,
    products=kit.SINCE_A2_AND_310P,
)

upsampler(
    "Nearest1dBackward", "nearest_1d_backward", _BEFORE, 1, kit.ALL_FLOATS,
    dropped(scales.if_any_misfits, NOT_950), dropped(scales.if_images_keep_size, "950"),
    _RUNS_BY_PRODUCT, _format_of_line_gradient,
    trusts="size",
    tensors="gradOut out",
)
upsampler(
    "Nearest2dBackward", "nearest_2d_backward", _BEFORE, 2, kit.FLOATS,
    out_in_same_order, _KEEPS_FORMAT, faults.a2_needs_channels_second,
    dropped(scales.always, BEFORE_A2), dropped(_if_copied_on_a2, kit.A2_AND_A3),
    dropped(scales.if_images_keep_size, "950"), _RUNS_BY_PRODUCT,
    trusts="size",
    tensors="gradOut gradInput",
    formats="NCHW NHWC",
)
upsampler(
    "Nearest3dBackward", "nearest_3d_backward", _BEFORE, 3, kit.ALL_FLOATS,
    _ALL_OR_NONE, _RUNS, out_in_same_order, _KEEPS_FORMAT, _volume_skips_scale_one,
    tensors="gradOut gradInput",
    products=kit.SINCE_910,
)
upsampler(
    "NearestExact1dBackward", "nearest_exact1d_backward", _CENTRE, 1, kit.FLOATS,
    _ONE_FORMAT, scales.not_negative, scales.enlarge_at_most(50), format_fits("out"), _RUNS,
    faults.a2_skips_scale_one,
    first=[kit.not_empty("self"), sized_by_gradient()],
    trusts="size",
    tensors="gradOutput out",
    products=kit.SINCE_A2,
)
upsampler(
    "NearestExact2dBackward", "nearest_exact2d_backward", _CENTRE, 2, kit.FLOATS,
    _ONE_FORMAT, scales.not_negative, scales.enlarge_at_most(50), _RUNS, faults.a2_skips_scale_one,
    first=[kit.plain_format("self"), _channels_not_last, sized_by_gradient()],
    trusts="size",
    skips_if_empty="self out",
    tensors="gradOutput out",
    products=kit.SINCE_A2,
)
upsampler(
    "NearestExact3dBackward", "nearest_exact3d_backward", _CENTRE, 3, kit.FLOATS,
    scales.enlarge_at_most(50), _ALL_OR_NONE, _RUNS, out_in_same_order, _KEEPS_FORMAT,
    kit.done_if_empty("self"), faults.a2_skips_scale_one,
    *kit.in_kernel(scales.enlarge_at_most(50, kit.A2_AND_A3)),  # again, without the dropped scales
    tensors="gradOut gradInput",
    products=kit.SINCE_A2,
)
# fmt: on
