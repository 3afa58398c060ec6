"""Windows, regions and samples of images, and their gradients."""

from collections.abc import Sequence
from typing import Any

from aclnn_emu._base.dtypes import DType
from aclnn_emu._graph.forms.chains import channels_first, channels_restored
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import form
from aclnn_emu._graph.values import Value, constant
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.parameters import invalid, listed

_SAME, _VALID = range(2)
_INCLUSIVE = 1  # a roi_end_mode; those above it shift by half a pixel


def _spread(name: str, values: Shape, lengths: Sequence[int], least: int) -> Shape:
    """Repeats each value, up to the greatest length."""
    if len(values) not in lengths or min(values) < least:
        raise invalid(f"{name} is {list(values)}; allowed: {listed(lengths)} values from {least}")
    return tuple(each for each in values for _ in range(lengths[-1] // len(values)))


def _patches(
    g: Lowering, x: Value, kernel: Shape, strides: Shape, gaps: Shape, mode: int, pads: Shape
) -> Value:
    x, kernel = channels_first(g, x), _spread("ksizes", kernel, [2], 1)
    strides, gaps = _spread("strides", strides, [1, 2], 1), _spread("dilations", gaps, [1, 2], 1)
    pads = (0,) * 4 if mode in (_SAME, _VALID) else _spread("pads", pads, [1, 2, 4], 0)
    margins, sizes, steps = [], [], []
    for axis, size in enumerate(x.shape[2:]):
        span, (before, after) = (kernel[axis] - 1) * gaps[axis] + 1, pads[2 * axis :][:2]
        if mode == _SAME:
            total = max((size - 1) // strides[axis] * strides[axis] + span - size, 0)
            before, after = total // 2, total - total // 2
        margins.append((before, after))
        sizes.append(before + size + after)
        steps.append(max((sizes[-1] - span) // strides[axis] + 1, 0))
    x = g.ConstantPadNd(x, margins[1] + margins[0], 0, shape=(*x.shape[:2], *sizes))
    outer = x.shape[0], x.shape[1] * kernel[0] * kernel[1]
    columns = g.Im2col(x, kernel, gaps, (0, 0), strides, shape=(*outer, steps[0] * steps[1]))
    return channels_restored(g, columns.reshaped((*outer, *steps)))


def _adaptive_maxima(g: Lowering, x: Value, size: Shape) -> list[Value]:
    x = channels_first(g, x)
    shape = x.shape[:-2] + _spread("output_size", size, [2], 0)
    outputs = [(shape, x.dtype), (shape, DType.INT64)]
    results = g.AdaptiveMaxPool2d(x, size, outputs=outputs, images=True)
    return [channels_restored(g, each) for each in results]


def _aligned_gradient(g: Lowering, dy: Value, rois: Value, shape: Shape, *rest: Any) -> Any:
    width, height, scale, samples, ends = rest
    if ends not in range(4):
        raise invalid(f"roi_end_mode is {ends}; allowed: 0 to 3")
    if ends == _INCLUSIVE:
        rois = g.Add(rois, constant([0, 0, 0, 1, 1], rois.dtype), 1)
    how = shape, height, width, scale, max(samples, 0), ends > _INCLUSIVE
    wide = (g.cast(each, DType.FLOAT) for each in (dy, rois))
    return g.cast(g.RoiAlignV2Backward(*wide, *how, shape=shape, images=True), dy.dtype)


def _points_gradient(g: Lowering, dy: Value, indices: Value, weight: Value, count: int) -> Any:
    shape = (*dy.shape[:2], count)
    tail = () if g.chip.has_register_kernels else (1,)
    grad = dy.reshaped(dy.shape[:3] + tail) if dy.shape[3:] in ((), (1,)) else dy
    result = g.ThreeInterpolateBackward(
        grad, indices, weight, count, shape=shape + tail, dtype=dy.dtype, images=True
    )
    return result.reshaped(shape + dy.shape[3:])


form(
    "Im2col",
    "x/4 >y ksizes:ListInt strides=[1] dilations=[1] "
    "padding_mode='CALCULATED'(SAME|VALID|CALCULATED) pads=[0]",
    "Im2col",
    _patches,
)
form(
    "AdaptiveMaxPool2d",
    "x/3-4 >y >argmax output_size:ListInt",
    "AdaptiveMaxPool2d",
    _adaptive_maxima,
)
form(
    "GridSampler2D",
    "x/4 grid/4 >y interpolation_mode='bilinear'(bilinear|nearest|bicubic) "
    "padding_mode='zeros'(zeros|border|reflection) align_corners=False",
    "GridSampler2D",
    lambda g, x, grid, *how: g.GridSampler2D(x, grid, *how, shape=x.shape[:2] + grid.shape[1:3]),
)
form(
    "ROIAlignGrad",
    "ydiff/4 rois/2 ~rois_n? >xdiff xdiff_shape:ListInt pooled_width:Int pooled_height:Int "
    "spatial_scale:Float sample_num=2 roi_end_mode=1",
    "RoiAlignV2Backward",
    _aligned_gradient,
)
form(
    "ThreeInterpolateBackward",
    "grad_x/3-4 idx weight >grad_y m:Int",
    "ThreeInterpolateBackward",
    _points_gradient,
)
