"""Resizing that copies the nearest element, and its gradients."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.filters import Filter
from aclnn_emu._ops.image.resizing import (
    all_scales_or_none,
    has_channels,
    only_fitting_scales,
    ratio_within,
    scales_give_size,
    scales_not_negative,
    upsampler,
)
from aclnn_emu._ops.kit import DType

_BEFORE, _CENTRE = Filter.NEAREST, Filter.NEAREST_EXACT
_PIXELS = kit.ALL_FLOATS | {DType.UINT8}
_EXACT_PIXELS = {"*": kit.FLOATS | {DType.UINT8}, "950": kit.FLOATS}
_ONE_FORMAT = kit.same_format("self", "out")
_SKIPS_EMPTY = [kit.done_if_empty("self", "out")]
_NOT_TINY = ratio_within(0.02, math.inf, on_950=True)

# fmt: off
for _name, _header, _scales in (("1d", "1d", ""), ("1dV2", "1d_v2", "scaleL")):
    upsampler(
        "Nearest" + _name, "nearest_" + _header, _BEFORE, 1, _PIXELS,
        has_channels, _ONE_FORMAT,
        formats="NCL",
        scales=_scales,
        scale_type="float",
    )
upsampler(
    "Nearest2d", "nearest_2d", _BEFORE, 2, _PIXELS, has_channels, _ONE_FORMAT,
    formats="NCHW NHWC",
    scales="",
)
upsampler(
    "Nearest2dV2", "nearest_2d_v2", _BEFORE, 2, _PIXELS, all_scales_or_none,
    first=_SKIPS_EMPTY,
    formats="NCHW NHWC",
    scale_type="float",
)
upsampler(
    "Nearest3d", "nearest_3d", _BEFORE, 3,
    {"*": kit.ALL_FLOATS, "310P": kit.FLOATS, "950": _PIXELS},
    has_channels, all_scales_or_none,
)
upsampler(
    "NearestExact1d", "nearest_exact1d", _CENTRE, 1, _EXACT_PIXELS, kit.not_empty("self"),
    products=kit.SINCE_A2_AND_310P,
)
upsampler(
    "NearestExact2d", "nearest_exact2d", _CENTRE, 2, _EXACT_PIXELS, _ONE_FORMAT,
    first=_SKIPS_EMPTY,
    formats="NCHW NHWC ND",
    products=kit.SINCE_A2_AND_310P,
)
upsampler(
    "NearestExact3d", "nearest_exact3d", _CENTRE, 3, kit.FLOATS,
    has_channels, all_scales_or_none, scales_give_size(on_950=True),
    products=kit.SINCE_A2_AND_310P,
)

upsampler(
    "Nearest1dBackward", "nearest_1d_backward", _BEFORE, 1, kit.ALL_FLOATS, only_fitting_scales,
    tensors="gradOut out",
)
upsampler(
    "Nearest2dBackward", "nearest_2d_backward", _BEFORE, 2, kit.FLOATS,
    tensors="gradOut gradInput",
    formats="NCHW NHWC",
)
upsampler(
    "Nearest3dBackward", "nearest_3d_backward", _BEFORE, 3, kit.ALL_FLOATS, all_scales_or_none,
    tensors="gradOut gradInput",
    products=kit.SINCE_910,
)
upsampler(
    "NearestExact1dBackward", "nearest_exact1d_backward", _CENTRE, 1, kit.FLOATS,
    _ONE_FORMAT, kit.not_empty("self"), scales_not_negative, _NOT_TINY,
    tensors="gradOutput out",
    products=kit.SINCE_A2,
)
upsampler(
    "NearestExact2dBackward", "nearest_exact2d_backward", _CENTRE, 2, kit.FLOATS,
    _ONE_FORMAT, scales_not_negative, _NOT_TINY,
    first=_SKIPS_EMPTY,
    tensors="gradOutput out",
    formats="NCHW ND",
    products=kit.SINCE_A2,
)
upsampler(
    "NearestExact3dBackward", "nearest_exact3d_backward", _CENTRE, 3, kit.FLOATS,
    ratio_within(0, 50, on_950=True), all_scales_or_none,
    tensors="gradOut gradInput",
    products=kit.SINCE_A2,
)
# fmt: on
