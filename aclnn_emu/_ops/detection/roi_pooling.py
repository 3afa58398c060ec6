"""RoIPool: the largest pixel in each bin of each box. A box includes its last pixel."""

import itertools
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import require_at_least

_TYPES = kit.dtypes("FLOAT FLOAT16")
_INT32 = kit.dtypes("INT32")
_NOWHERE = -1
_LARGEST_BATCH = 1024


def _check_bins(
    images: TensorInfo, *pooled: TensorInfo, rois: TensorInfo, height: int, width: int
) -> None:
    require_at_least("the pooled size", (height, width), 1)
    kit.require_shape(rois, (rois.shape[0], 5))
    for each in pooled:
        kit.require_shape(each, (rois.shape[0], images.shape[1], height, width))


def _check_scales(down: float, across: float) -> None:
    if down <= 0 or across <= 0:
        raise invalid(f"the spatial scales are {down:g} and {across:g}; both must be positive")


def _spans(first: Any, last: Any, scale: float, count: int, size: int) -> list[tuple[int, slice]]:
    """The bins that hold a pixel, each with its number."""
    start, stop = first * scale, (last + 1) * scale
    edges = np.nan_to_num(np.arange(count + 1, dtype=np.float32) * ((stop - start) / count) + start)
    edges = edges.clip(0, size)
    bounds = zip(np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int), strict=True)
    return [
        (at, slice(*each)) for at, each in enumerate(bounds) if each[0] < each[1] and start < stop
    ]


@op(
    "aclnnRoiPoolingWithArgMax",
    "aclnn_roi_pooling_with_arg_max.h",
    Input("x", _TYPES, ranks=[4], formats="ND"),
    Input("rois", ranks=[2], formats="ND"),
    kit.Value("pooled_h", alias="height"),
    kit.Value("pooled_w", alias="width"),
    kit.Real("spatial_scale_h", "float", alias="down"),
    kit.Real("spatial_scale_w", "float", alias="across"),
    Output("y", formats="ND"),
    Output("argmax", _INT32, formats="ND"),
    checks=[
        kit.only_on("950", status=kit.Status.RUNTIME_ERROR),
        kit.same_dtype("x", "rois", "y"),
        kit.given(_check_bins, "x", "y", "argmax"),
        _check_scales,
        kit.done_if_empty("x"),
    ],
    masks="x",
    products="950",
)
def roi_pooling(
    x: Array, rois: Array, down: float, across: float, y: TensorInfo
) -> tuple[Array, Array]:
    """The largest pixel of each bin, and its place in its plane; 0 and -1 for an empty bin."""
    largest, places = np.zeros(y.shape, x.dtype), np.full(y.shape, _NOWHERE, np.int32)
    planes = np.fmax(x, -np.inf)  # NaN never wins
    numbers = np.arange(x[0, 0].size).reshape(x.shape[2:])
    for box, image in enumerate(kit.checked("rois[:, 0]", rois[:, 0], len(x))):
        left, top, right, bottom = rois[box, 1:]
        for (row, rows), (column, columns) in itertools.product(
            _spans(top, bottom, down, y.shape[2], x.shape[2]),
            _spans(left, right, across, y.shape[3], x.shape[3]),
        ):
            pixels = planes[image, :, rows, columns].reshape(x.shape[1], -1)
            largest[box, :, row, column] = pixels.max(1)
            places[box, :, row, column] = numbers[rows, columns].flat[pixels.argmax(1)]
    places[largest == -np.inf] = _NOWHERE
    return largest, places


def _check_backward(
    grad: TensorInfo, out: TensorInfo, rois: TensorInfo, argmax: TensorInfo, chip: kit.Chip
) -> None:
    if chip.has_register_kernels:
        kit.require_plain_format(grad)
        kit.require_same_format(grad, out, rois, argmax)
    if max(rois.shape[0], out.shape[0]) > _LARGEST_BATCH:
        given = f"rois is {rois} and gradInputRef is {out}"
        raise invalid(f"{given}; at most {_LARGEST_BATCH} boxes and images are allowed")
    kit.stop_if_empty(grad)
    for each in (grad, out):  # roi_pooling_grad_with_arg_max_tiling_arch35.cpp
        if not 0 < each.size < 2**31:
            raise kit.refused(f"{each.name} is {each}; allowed: 1 to {2**31 - 1} elements")
    for each in (rois, out):
        kit.require_result_dtype(each, grad.dtype)


@op(
    "aclnnRoiPoolingGradWithArgMax",
    "aclnn_roi_pooling_grad_with_arg_max.h",
    Input("gradOutput", _TYPES, alias="grad"),
    Output("gradInputRef", _TYPES, ranks=[4], const=True, alias="out"),
    Input("rois", _TYPES, ranks=[2]),
    kit.Indices("argmax", _INT32),
    kit.Value("pooledH", alias="height"),
    kit.Value("pooledW", alias="width"),
    kit.Real("spatialScale"),
    checks=[kit.given(_check_bins, "out", "grad", "argmax"), _check_backward],
    products="950",
)
def roi_pooling_backward(grad: Array, rois: Array, argmax: Array, out: TensorInfo) -> Array:
    """Gradient of aclnnRoiPoolingWithArgMax. It replaces gradInputRef, and needs no scale."""
    batch, channels, height, width = out.shape
    images = kit.checked("rois[:, 0]", rois[:, 0], batch)
    planes = np.add.outer(images * channels, np.arange(channels))[..., None, None]
    used = argmax != _NOWHERE
    places = planes * height * width + kit.checked("argmax", argmax * used, height * width)
    return np.bincount(places[used], grad[used], out.size).reshape(out.shape)
