"""RoIAlign: divides each box into bins, and pools a grid of linear samples in each."""

import enum
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.separable import along_axes, matrix_of
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op

_TYPES = kit.dtypes("FLOAT FLOAT16")
_MOST_SAMPLES = 4096  # of a bin, along one axis
_SMALLEST_NORMAL = 2.0**-126
_GAPS = f"more than {_MOST_SAMPLES} samples along a bin"


class _Ends(enum.IntEnum):
    """The vendor's roi_end_mode."""

    PLAIN = 0
    INCLUSIVE = 1
    HALF_PIXEL = 2  # and 3


class _Bins(NamedTuple):
    counts: Shape
    scale: float
    samples: int  # or 0, for about one to a pixel
    ends: int
    averages: bool
    fewest: int = 0  # samples, in a box without extent

    def _along(self, start: Any, stop: Any, count: int, size: int) -> tuple[slice, Any]:
        """The pixels that a box reads, and the matrix from them to its bins or its samples."""
        start, stop = start * self.scale, (stop + (self.ends == _Ends.INCLUSIVE)) * self.scale
        if self.ends >= _Ends.HALF_PIXEL:
            start, width = start - 0.5, (stop - start) / count
        else:
            width = np.maximum(stop - start, 1) / count
        if width > _MOST_SAMPLES and not self.samples:
            raise kit.device_error(f"a box has bins of {width:g} pixels; its image has {size}")
        samples = self.samples or math.ceil(np.fmax(width, self.fewest))
        grid = max(samples, 1)
        bins, steps = np.divmod(np.arange(count * grid, dtype=np.float32)[:, None], grid)
        x = start + bins * width + (steps + 0.5) * width / grid
        inside = x.clip(0, size - 1)
        # A sample at NaN gives NaN to the first two pixels: roi_align_grad_simt.h
        taps = np.floor(np.nan_to_num(inside)) + np.arange(2, dtype=x.dtype)
        weights, sources = 1 - np.abs(inside - taps), taps.astype(np.int64)
        used = ~((x < taps - 1) | (x > size)) & (sources < size) & (samples > 0)
        first, end = sources.min(), min(sources.max() + 1, size)
        if self.averages:
            weights = weights / grid
            sources, weights, used = (each.reshape(count, -1) for each in (sources, weights, used))
        return slice(first, end), matrix_of(sources - first, weights, end - first, used)

    def maps(self, images: Array, corners: Array, size: Shape) -> Iterator[tuple[Any, list[Any]]]:
        """For each box, its window of the batch, and a matrix for each axis."""
        for image, (left, top, right, bottom) in zip(images, corners, strict=True):
            rows, down = self._along(top, bottom, self.counts[0], size[0])
            columns, across = self._along(left, right, self.counts[1], size[1])
            yield (image, ..., rows, columns), [down, across]


def _bins(
    height: int, width: int, spatialScale: float, samplingRatio: int, ends: int, mode: str | None
) -> _Bins:
    if mode not in ("avg", "max"):
        raise invalid(f"mode is {mode!r}; allowed: avg, max")
    if samplingRatio < 0 or spatialScale <= 0:
        given = f"samplingRatio is {samplingRatio} and spatialScale is {spatialScale:g}"
        raise invalid(f"{given}; allowed: at least 0, and above 0")
    if samplingRatio > _MOST_SAMPLES:
        raise kit.left_out(f"a samplingRatio of {samplingRatio}; the limit is {_MOST_SAMPLES}")
    return _Bins((height, width), spatialScale, samplingRatio, ends, mode == "avg")


def _scale_is_normal(spatialScale: float) -> None:
    if 0 < spatialScale <= _SMALLEST_NORMAL:
        raise invalid(f"spatialScale is {spatialScale:g}; it must exceed {_SMALLEST_NORMAL:g}")


def _check_shapes(
    images: TensorInfo,
    pooled: TensorInfo,
    boxes: TensorInfo,
    batchIndices: TensorInfo | None,
    bins: _Bins,
) -> None:
    count = boxes.shape[0]
    kit.require_same_dtype(images, pooled, boxes)
    kit.require_shape(boxes, (count, 4 if batchIndices else 5))
    kit.require_shape(batchIndices, (count,))
    kit.require_shape(pooled, (count, images.shape[1], *bins.counts))


def _has_pixels(self: TensorInfo) -> None:
    if not (self.shape[0] and all(self.shape[2:])):
        raise invalid(f"self is {self}; only its channels can be empty")


def _split(boxes: Array, batchIndices: Array | None, batch: int) -> tuple[Array, Array]:
    """The image and the corners of each box."""
    if batchIndices is None:
        return kit.checked("boxes[:, 0]", boxes[:, 0], batch), boxes[:, 1:]
    return kit.checked("batchIndices", batchIndices, batch), boxes


def _align(
    self: Array, boxes: Array, batchIndices: Array | None, bins: _Bins, out: TensorInfo
) -> Array:
    result, (height, width) = np.zeros(out.shape, self.dtype), bins.counts
    maps = bins.maps(*_split(boxes, batchIndices, len(self)), self.shape[2:]) if self.size else ()
    for pooled, (window, matrices) in zip(result, maps, strict=False):
        samples = along_axes(matrices, self[window])
        grouped = samples.reshape(len(samples), height, -1, width, samples.shape[-1] // width)
        pooled[...] = grouped.max((2, 4))  # an average is alone in its bin
    return result


def _align_backward(
    grad: Array, boxes: Array, bins: _Bins, out: TensorInfo, chip: kit.Chip
) -> Array:
    if chip.has_simt:  # roi_align_grad_simt.h, which also skips a box of no image
        has_image = (boxes[:, 0] > -1) & (boxes[:, 0] < out.shape[0])
        grad, boxes, bins = grad[has_image], boxes[has_image], bins._replace(fewest=1)
    result = np.zeros(out.shape, grad.dtype)
    maps = bins.maps(*_split(boxes, None, len(result)), out.shape[2:]) if grad.size else ()
    for pooled, (window, matrices) in zip(grad, maps, strict=False):
        result[window] += along_axes(matrices, pooled, transposed=True)
    return result


def _check_input_shape(
    inputShape: Shape, grad: TensorInfo, out: TensorInfo, chip: kit.Chip
) -> None:
    kit.require_shape(out, inputShape)
    if grad.size and not out.size and chip.has_register_kernels:
        raise kit.refused(f"{out.name} is {out}; it can only be empty if {grad.name} is")


_IMAGES = Input("self", _TYPES, ranks=[4], formats="NCHW")
_BOXES = Input("boxes", ranks=[2], formats="ND")
_HEIGHT, _WIDTH = kit.Value("pooledHeight", alias="height"), kit.Value("pooledWidth", alias="width")
_SAMPLING = kit.Real("spatialScale", "float"), kit.Value("samplingRatio")
_END_MODE = kit.Value("roiEndMode", choices=range(4), alias="ends")
_OUT = Output("out", ranks=[4], formats="NCHW")
_ALIGNED = kit.provide("ends", lambda aligned: _Ends.HALF_PIXEL if aligned else _Ends.PLAIN)
_FORWARD = [kit.provide("bins", _bins), kit.given(_check_shapes, "self", "out")]
_BACKWARD: list[kit.Function] = [
    kit.provide("bins", _bins),
    kit.given(_check_shapes, "out", "grad"),
    _check_input_shape,
]
_LIKE_TORCHVISION = {"mode": "avg", "batchIndices": None}

op(
    "aclnnRoiAlign",
    "aclnn_roi_align.h",
    _IMAGES,
    Input("rois", ranks=[2], formats="ND", alias="boxes"),
    kit.Indices("batchIndices", kit.dtypes("INT32"), formats="ND"),
    kit.Text("mode"),
    kit.Value("outputHeight", "int", alias="height"),
    kit.Value("outputWidth", "int", alias="width"),
    kit.Value("samplingRatio", "int"),
    kit.Real("spatialScale", "float"),
    _OUT,
    fixed={"ends": _Ends.PLAIN},
    checks=_FORWARD,
    masks="self",
    products=kit.BEFORE_950,
    summary="The mean or the largest of the linear samples in each bin of each box.",
    gaps=_GAPS,
)(_align)
_v2 = op(
    "aclnnRoiAlignV2",
    "aclnn_roi_align_v2.h",
    *(_IMAGES, _BOXES, _HEIGHT, _WIDTH, *_SAMPLING, kit.Bool("aligned"), _OUT),
    fixed=_LIKE_TORCHVISION,
    checks=[_has_pixels, _scale_is_normal, _ALIGNED, *_FORWARD],
    masks="self",
    products=kit.BEFORE_950,
    summary="As torchvision's roi_align.",
    gaps=_GAPS,
)(_align)
_v2_backward = op(
    "aclnnRoiAlignV2Backward",
    "aclnn_roi_align_v2_backward.h",
    Input("gradOutput", kit.dtypes("FLOAT"), formats="NCHW", alias="grad"),
    *(_BOXES, kit.Ints("inputShape"), _HEIGHT, _WIDTH, *_SAMPLING, kit.Bool("aligned")),
    Output("gradInput", ranks=[4], formats="NCHW", alias="out"),
    fixed=_LIKE_TORCHVISION,
    checks=[_scale_is_normal, _ALIGNED, *_BACKWARD],
    products=kit.SINCE_910,
    summary="Gradient of aclnnRoiAlignV2.",
    gaps=_GAPS,
)(_align_backward)

# No header has these two. Their parameters are those that op-plugin passes.
_v2.variant(
    "aclnnROIAlign",
    parameters=[_IMAGES, _BOXES, _SAMPLING[0], _HEIGHT, _WIDTH, _SAMPLING[1], _END_MODE, _OUT],
    checks=_FORWARD,
    products=kit.USUAL_PRODUCTS,
    summary="For torch_npu: as aclnnRoiAlignV2, where end mode 1 includes a box's last pixel.",
)
_v2_backward.variant(
    "aclnnROIAlignBackward",
    parameters=[
        *_v2_backward.parameters[:3],
        _WIDTH,
        _HEIGHT,
        *_SAMPLING,
        _END_MODE,
        _v2_backward.parameters[-1],
    ],
    checks=_BACKWARD,
    summary="Gradient of aclnnROIAlign.",
)
