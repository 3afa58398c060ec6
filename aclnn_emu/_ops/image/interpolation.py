"""Resizing by linear and cubic interpolation, and its gradients."""

import math

from aclnn_emu._base.products import BEFORE_950, EVERY_PRODUCT, SINCE_910, SINCE_A2
from aclnn_emu._ops.image.filters import Filter
from aclnn_emu._ops.image.resizing import (
    all_scales_or_none,
    has_channels,
    only_fitting_scales,
    ratio_within,
    resize,
    scales_give_size,
    scales_not_negative,
    sized,
    upsampler,
)
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    FLOATS,
    Arguments,
    DType,
    Floats,
    Input,
    Output,
    Text,
    dtypes,
    invalid,
    missing,
    not_empty,
    op,
    require_shape,
    same_dtype,
    same_format,
)
from aclnn_emu._ops.spatial import Image

_BF16_ON_950 = {"*": dtypes("FLOAT FLOAT16"), "950": FLOATS}
_ONE_FORMAT = same_format("self", "out")
_NOT_TINY = ratio_within(0.02, math.inf)
_MODES = {"nearest": Filter.NEAREST, "bilinear": Filter.LINEAR}
_TOLERANCE = 1e-5


def _doubles_have_channels_last(a: Arguments) -> None:
    if a.self.dtype is DType.DOUBLE and not a.image.has_channels_last:
        raise invalid("self has dtype DOUBLE, which needs the format NHWC")


def _channels_last_only_on_950(a: Arguments) -> None:
    if a.image.has_channels_last and not a.chip.has_register_kernels:
        raise invalid(f"{a.name_of('self')} has format NHWC, which {a.family} does not take here")


def _may_narrow_on_950(a: Arguments) -> None:
    if not (a.chip.has_register_kernels and a.self.dtype is DType.FLOAT and a.out.dtype in FLOATS):
        same_dtype("self", "out")(a)


# fmt: off
upsampler(
    "Linear1d", "linear_1d", Filter.LINEAR, 1, FLOATS,
    has_channels, scales_give_size(includes_zero=True),
    scales="scale",
    scale_type="const double",
    const_corners=True,
    products=SINCE_910,
)
upsampler(
    "Bilinear2d", "bilinear_2d", Filter.LINEAR, 2, ALL_FLOATS,
    _ONE_FORMAT, _doubles_have_channels_last, scales_not_negative, only_fitting_scales,
    formats="NCHW NHWC",
    scale_type="const double",
    const_corners=True,
)
upsampler(
    "Trilinear3d", "trilinear_3d", Filter.LINEAR, 3,
    {"*": ALL_FLOATS, "310P": FLOATS, "310B": FLOATS, "950": FLOATS},
    has_channels, all_scales_or_none,
    formats="ND NCDHW NDHWC",
)
upsampler(
    "Bicubic2d", "bicubic_2d", Filter.CUBIC, 2, FLOATS,
    _ONE_FORMAT, has_channels, scales_give_size(),
    formats="NCHW NHWC ND",
    scale_type="const double",
    const_corners=True,
    products=EVERY_PRODUCT,
)
upsampler(
    "Bilinear2dAA", "bilinear2d_aa", Filter.SMOOTH_LINEAR, 2, FLOATS,
    _ONE_FORMAT, not_empty("self"), scales_not_negative, _NOT_TINY,
    tensors="input out",
    formats="NCHW ND",
    products=SINCE_A2,
)
upsampler(
    "Bicubic2dAA", "bicubic2d_aa", Filter.SMOOTH_CUBIC, 2, FLOATS, has_channels, _NOT_TINY,
    tensors="x out",
    formats="NCHW ND",
    scale_type="const double",
    const_corners=True,
    products=SINCE_A2,
)

upsampler(
    "Linear1dBackward", "linear_1d_backward", Filter.LINEAR, 1, FLOATS,
    ratio_within(0, 500), only_fitting_scales,
    tensors="gradOut out",
    products=SINCE_910,
)
upsampler(
    "Bilinear2dBackward", "bilinear_2d_backward", Filter.LINEAR, 2, _BF16_ON_950,
    only_fitting_scales,
    tensors="gradOut out",
    formats="NCHW NHWC",
    out_dtypes=_may_narrow_on_950,
)
upsampler(
    "Bilinear2dBackwardV2", "bilinear_2d_backward_v2", Filter.LINEAR, 2, FLOATS,
    only_fitting_scales,
    tensors="gradOut out",
    formats="NCHW NHWC",
)
upsampler(
    "Trilinear3dBackward", "trilinear_3d_backward", Filter.LINEAR, 3, ALL_FLOATS,
    all_scales_or_none,
    tensors="gradOut gradInput",
    formats="ND NCDHW NDHWC",
    products=BEFORE_950,
)
upsampler(
    "Bicubic2dBackward", "bicubic_2d_backward", Filter.CUBIC, 2, FLOATS,
    _channels_last_only_on_950,
    tensors="gradOut gradInput",
    formats="NCHW NHWC ND",
    const_corners=True,
    products=SINCE_910,
)
for _name, _header, _filter in (
    ("Bilinear2dAABackward", "bilinear2d_aa_backward", Filter.SMOOTH_LINEAR),
    ("Bicubic2dAAGrad", "bicubic2d_aa_grad", Filter.SMOOTH_CUBIC),
):
    upsampler(
        _name, _header, _filter, 2, FLOATS,
        _ONE_FORMAT, not_empty("self"), scales_not_negative, _NOT_TINY,
        tensors="gradOutput out",
        formats="NCHW ND",
        products=SINCE_A2,
    )
# fmt: on


def _plan_resize(a: Arguments) -> None:
    """The size of out decides; only the 950 compares it with the scales."""
    if a.mode is None:
        raise missing("mode")
    kind = next((kind for name, kind in _MODES.items() if a.mode.startswith(name)), None)
    if kind is None:
        raise invalid(f"mode is {a.mode!r}; allowed: {', '.join(_MODES)}")
    a.image, size = Image.of(a.self, 2), Image.of(a.out, 2).size
    _channels_last_only_on_950(a)
    require_shape("out", a.out, a.image.shape_with(size))
    if a.out.size:
        not_empty("self")(a)
    a.resizings = sized(a.image, size, kind)
    scales = a.scales[1:3] if a.image.has_channels_last else a.scales[2:]
    for axis, scale in zip(a.resizings, scales, strict=True):
        low, high = axis.size * (scale - _TOLERANCE) - 1, axis.size * (scale + _TOLERANCE)
        if a.chip.has_register_kernels and not low < axis.new_size <= high:
            raise invalid(f"out is {a.out}, which is not self, {a.self}, times {list(a.scales)}")


op(
    "aclnnResize",
    "aclnn_resize.h",
    Input("self", _BF16_ON_950, ranks=[4], formats="NCHW NHWC"),
    Floats("scales", lengths=[4]),
    Text("mode"),
    Output("out", ranks=[4]),
    rules=[same_dtype("self", "out"), _ONE_FORMAT, _plan_resize],
    summary='Resizes 2-D images to the size of out; mode is "nearest" or "bilinear".',
)(resize)
