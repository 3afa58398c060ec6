"""Finds the nearest triangle of a mesh at the centre of each pixel."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op, tiling_error

_FLOAT, _INT32 = kit.dtypes("FLOAT"), kit.dtypes("INT32")
_LARGEST_SIDE = 4096
_DEPTH_SCALE = 0.49999
_DEPTH_STEPS = 1 << 18  # nearer depths count as equal (op_kernel/rasterizer.h)


def _check(
    v: TensorInfo,
    f: TensorInfo,
    width: int,
    height: int,
    useDepthPrior: int,
    faces: TensorInfo,
    weights: TensorInfo,
) -> None:
    if v.shape[1:] != (4,) or f.shape[1:] != (3,):
        raise tiling_error(f"v is {v} and f is {f}; they need rows of 4 and of 3")
    if not (0 < width <= _LARGEST_SIDE and 0 < height <= _LARGEST_SIDE) or useDepthPrior:
        given = f"width is {width}, height is {height} and useDepthPrior is {useDepthPrior}"
        raise tiling_error(f"{given}; allowed: 1 to {_LARGEST_SIDE} twice, and 0")
    kit.require_shape(faces, (height, width))
    kit.require_shape(weights, (height, width, 3))


def _barycentric(corners: Array, x: Array, y: Array) -> Array:
    """The weights of three corners, along a last axis. None is finite if they lie on a line."""
    (x1, y1), (x2, y2) = corners[1:] - corners[0]
    x, y, area = x - corners[0, 0], y - corners[0, 1], x2 * y1 - x1 * y2
    second, third = (x2 * y - x * y2) / area, (x * y1 - x1 * y) / area
    return np.stack([1 - second - third, second, third], -1)


def _warn_of_wrong_rows(faces: Array, launch: kit.Launch) -> None:
    """barycentric_from_imgcoord_kernel.h finds a pixel's row by the width's rounded inverse."""
    width, pixels = faces.shape[1], np.flatnonzero(faces)
    rows = np.floor(pixels.astype(np.float32) * (1 / np.float32(width)))
    if (missed := pixels[rows != pixels // width]).size:
        row, column = divmod(int(missed[0]), width)
        launch.warn_of_product(
            f"width is {width}; then a card computes the weights of {missed.size} pixels, the "
            f"first at [{row}, {column}], at the opposite edge. A power of two avoids that"
        )


@op(
    "aclnnRasterizer",
    "aclnn_rasterizer.h",
    Input("v", _FLOAT),
    kit.Indices("f", _INT32),
    Input("dOptional", _FLOAT, optional=True),
    kit.Value("width"),
    kit.Value("height"),
    kit.Real("occlusionTruncation"),
    kit.Value("useDepthPrior"),
    Output("findicesOut", _INT32, const=True, alias="faces"),
    Output("barycentricOut", _FLOAT, const=True, alias="weights"),
    checks=[kit.done_if_all_empty("faces", "weights"), *kit.in_tiling(_check)],
    products=kit.A2_AND_A3,
    gaps="a depth prior, which the vendor lacks too: dOptional and occlusionTruncation do nothing",
)
def rasterize(
    v: Array, f: Array, width: int, height: int, launch: kit.Launch
) -> tuple[Array, Array]:
    """For each pixel, its face counted from 1, or 0, and the perspective weights of its corners."""
    launch.unused("dOptional")
    size = np.array([width, height], v.dtype)
    screen = (v[:, :2] / v[:, 3:] * 0.5 + 0.5) * (size - 1) + 0.5
    depths = v[:, 2] / v[:, 3] * _DEPTH_SCALE + 0.5
    xs, ys = (np.arange(each, dtype=v.dtype) + 0.5 for each in (width, height))
    faces, weights = np.zeros((height, width), np.int32), np.zeros((height, width, 3), v.dtype)
    nearest = np.full(faces.shape, np.inf, v.dtype)
    for number, corners in enumerate(kit.checked("f", f, len(v)), 1):
        points = screen[corners]
        bounds = np.nan_to_num([points.min(0), points.max(0) + 1]).clip(0, size)
        (left, top), (right, bottom) = bounds.astype(int)
        box = np.s_[top:bottom, left:right]
        shares = _barycentric(points, xs[left:right], ys[top:bottom, None])
        depth = np.trunc(shares @ depths[corners] * _DEPTH_STEPS)
        wins = (shares >= 0).all(-1) & (depth < nearest[box])
        corrected = shares[wins] / v[corners, 3]
        nearest[box][wins], faces[box][wins] = depth[wins], number
        weights[box][wins] = corrected / corrected.sum(-1, keepdims=True)
    _warn_of_wrong_rows(faces, launch)
    return faces, weights
