"""Resizing by linear and cubic interpolation, and its gradients."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.filters import Filter, Resizing
from aclnn_emu._ops.image.resizing import (
    Resize,
    all_scales_or_none,
    has_channels,
    only_fitting_scales,
    ratio_within,
    resize,
    scales_give_size,
    scales_not_negative,
    upsampler,
)
from aclnn_emu._ops.kit import DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image

_BF16_ON_950 = {"*": kit.dtypes("FLOAT FLOAT16"), "950": kit.FLOATS}
_ONE_FORMAT = kit.same_format("self", "out")
_NOT_TINY = ratio_within(0.02, math.inf)
_MODES = {"nearest": Filter.NEAREST, "bilinear": Filter.LINEAR}
_TOLERANCE = 1e-5


def _doubles_have_channels_last(self: TensorInfo, plan: Resize) -> None:
    if self.dtype is DType.DOUBLE and not plan.image.has_channels_last:
        raise invalid("self has dtype DOUBLE, which needs the format NHWC")


def _channels_last_only_on_950(self: TensorInfo, chip: kit.Chip) -> None:
    if self.format_name == "NHWC" and not chip.has_register_kernels:
        raise invalid(f"{self.name} has format NHWC, which {chip.family} does not take here")


def _may_narrow_on_950(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if not (chip.has_register_kernels and self.dtype is DType.FLOAT and out.dtype in kit.FLOATS):
        kit.require_same_dtype(self, out)


# fmt: off
upsampler(
    "Linear1d", "linear_1d", Filter.LINEAR, 1, kit.FLOATS,
    has_channels, scales_give_size(includes_zero=True),
    scales="scale",
    scale_type="const double",
    const_corners=True,
    products=kit.SINCE_910,
)
upsampler(
    "Bilinear2d", "bilinear_2d", Filter.LINEAR, 2, kit.ALL_FLOATS,
    _ONE_FORMAT, _doubles_have_channels_last, scales_not_negative, only_fitting_scales,
    formats="NCHW NHWC",
    scale_type="const double",
    const_corners=True,
)
upsampler(
    "Trilinear3d", "trilinear_3d", Filter.LINEAR, 3,
    {"*": kit.ALL_FLOATS, "310P": kit.FLOATS, "310B": kit.FLOATS, "950": kit.FLOATS},
    has_channels, all_scales_or_none,
    formats="ND NCDHW NDHWC",
)
upsampler(
    "Bicubic2d", "bicubic_2d", Filter.CUBIC, 2, kit.FLOATS,
    _ONE_FORMAT, has_channels, scales_give_size(),
    formats="NCHW NHWC ND",
    scale_type="const double",
    const_corners=True,
    products=kit.EVERY_PRODUCT,
)
upsampler(
    "Bilinear2dAA", "bilinear2d_aa", Filter.SMOOTH_LINEAR, 2, kit.FLOATS,
    _ONE_FORMAT, kit.not_empty("self"), scales_not_negative, _NOT_TINY,
    tensors="input out",
    formats="NCHW ND",
    products=kit.SINCE_A2,
)
upsampler(
    "Bicubic2dAA", "bicubic2d_aa", Filter.SMOOTH_CUBIC, 2, kit.FLOATS, has_channels, _NOT_TINY,
    tensors="x out",
    formats="NCHW ND",
    scale_type="const double",
    const_corners=True,
    products=kit.SINCE_A2,
)

upsampler(
    "Linear1dBackward", "linear_1d_backward", Filter.LINEAR, 1, kit.FLOATS,
    ratio_within(0, 500), only_fitting_scales,
    tensors="gradOut out",
    products=kit.SINCE_910,
)
upsampler(
    "Bilinear2dBackward", "bilinear_2d_backward", Filter.LINEAR, 2, _BF16_ON_950,
    only_fitting_scales,
    tensors="gradOut out",
    formats="NCHW NHWC",
    out_dtypes=_may_narrow_on_950,
)
upsampler(
    "Bilinear2dBackwardV2", "bilinear_2d_backward_v2", Filter.LINEAR, 2, kit.FLOATS,
    only_fitting_scales,
    tensors="gradOut out",
    formats="NCHW NHWC",
)
upsampler(
    "Trilinear3dBackward", "trilinear_3d_backward", Filter.LINEAR, 3, kit.ALL_FLOATS,
    all_scales_or_none,
    tensors="gradOut gradInput",
    formats="ND NCDHW NDHWC",
    products=kit.BEFORE_950,
)
upsampler(
    "Bicubic2dBackward", "bicubic_2d_backward", Filter.CUBIC, 2, kit.FLOATS,
    _channels_last_only_on_950,
    tensors="gradOut gradInput",
    formats="NCHW NHWC ND",
    const_corners=True,
    products=kit.SINCE_910,
)
for _name, _header, _filter in (
    ("Bilinear2dAABackward", "bilinear2d_aa_backward", Filter.SMOOTH_LINEAR),
    ("Bicubic2dAAGrad", "bicubic2d_aa_grad", Filter.SMOOTH_CUBIC),
):
    upsampler(
        _name, _header, _filter, 2, kit.FLOATS,
        _ONE_FORMAT, kit.not_empty("self"), scales_not_negative, _NOT_TINY,
        tensors="gradOutput out",
        formats="NCHW ND",
        products=kit.SINCE_A2,
    )
# fmt: on


def _plan_resize(
    self: TensorInfo, scales: tuple[float, ...], mode: str | None, out: TensorInfo, chip: kit.Chip
) -> Resize:
    """The size of out decides; only the 950 compares it with the scales."""
    if mode is None:
        raise kit.missing("mode")
    kind = next((kind for name, kind in _MODES.items() if mode.startswith(name)), None)
    if kind is None:
        raise invalid(f"mode is {mode!r}; allowed: {', '.join(_MODES)}")
    image, size = Image.of(self, 2), Image.of(out, 2).size
    _channels_last_only_on_950(self, chip)
    kit.require_shape(out, image.shape_with(size))
    if out.size:
        kit.require_not_empty(self)
    axes = [Resizing(kind, *pair) for pair in zip(image.size, size, strict=True)]
    for axis, scale in zip(
        axes, scales[1:3] if image.has_channels_last else scales[2:], strict=True
    ):
        low, high = axis.size * (scale - _TOLERANCE) - 1, axis.size * (scale + _TOLERANCE)
        if chip.has_register_kernels and not low < axis.new_size <= high:
            raise invalid(f"out is {out}, which is not self, {self}, times {list(scales)}")
    return Resize(image, axes)


op(
    "aclnnResize",
    "aclnn_resize.h",
    Input("self", _BF16_ON_950, ranks=[4], formats="NCHW NHWC"),
    kit.Floats("scales", lengths=[4]),
    kit.Text("mode"),
    Output("out", ranks=[4]),
    checks=[kit.same_dtype("self", "out"), _ONE_FORMAT, kit.provide("plan", _plan_resize)],
    masks="self",
    summary='Resizes 2-D images to the size of out; mode is "nearest" or "bilinear".',
)(resize)
