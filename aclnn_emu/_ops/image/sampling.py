"""Samples images at the points of a grid, whose coordinates run from -1 to 1, last axis first."""

import enum
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image import sampler_limits
from aclnn_emu._ops.image.filters import CUBIC_SHARPNESS, cubic
from aclnn_emu._ops.image.separable import matrix_of
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image, require_at_least

_FAR_BEFORE = -100
_THREADS = 256  # of a core, in deterministic mode


class Interpolation(enum.IntEnum):
    LINEAR = 0
    NEAREST = 1
    CUBIC = 2


class Outside(enum.IntEnum):
    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


class _Taps(NamedTuple):
    """Along one axis, a row for each point."""

    sources: Array
    weights: Array
    slopes: Array  # of the weights, by the grid's coordinate


def _cubic_slope(distance: Array) -> Array:
    x, sharpness = np.abs(distance), CUBIC_SHARPNESS
    near = (3 * (sharpness + 2) * x - 2 * (sharpness + 3)) * x
    slope: Array = np.where(x < 1, near, ((3 * x - 10) * x + 8) * sharpness) * np.sign(distance)
    return slope


class Sampler(NamedTuple):
    image: Image
    interpolation: int
    outside: int
    aligns_corners: bool
    counts_pixels: bool = False  # the grid's coordinates run from 0 to size - 1 instead
    narrow: DType | None = None  # that of pixel coordinates: grid_sampler3_d_grad_simt_base.h
    drops_nan: bool = False  # else such a coordinate is brought inside, to 0
    casts_nan: bool = False  # with zeros outside, it lies at 0 too, and its weights are NaN
    in_buffer: bool = False  # the gradient's kernel is not the 950's one of threads

    def _held(self, x: Any) -> Any:
        return x if self.narrow is None else kit.rounded(np.float32(x), self.narrow)

    def _bounded(self, x: Array, size: int) -> tuple[Array, Any]:
        """Coordinates brought inside, and their slope."""
        if self.outside == Outside.ZEROS:
            return x, 1
        slope: Any = 1
        if self.outside == Outside.REFLECTION:
            edge, span = (0.0, size - 1) if self.aligns_corners else (-0.5, size)
            turns, rest = np.divmod(np.abs(self._held(x - edge)), max(span, 1))
            slope = np.where((turns % 2 == 1) == (x < edge), 1, -1).astype(x.dtype)
            x = self._held(np.where(turns % 2 == 1, span - rest, rest) + edge)
        last = self._held(size - 1)
        inside = np.clip(x, 0, last) if self.drops_nan else np.fmin(np.fmax(x, 0), last)
        return inside, slope * ((x > 0) & (x < last))

    def _taps(self, coordinates: Array, size: int) -> _Taps:
        x, scale = coordinates[:, None], 1.0
        if not self.counts_pixels:
            scale = (size - self.aligns_corners) / 2
            x = self._held((x + 1) * scale - (0 if self.aligns_corners else 0.5))
        if self.interpolation == Interpolation.CUBIC:
            sources = np.floor(x) + np.arange(-1, 3, dtype=x.dtype)
            slopes = _cubic_slope(x - sources) * scale
            inside = self._replace(narrow=None)._bounded(sources, size)[0]
            return _Taps(inside, cubic(x - sources) + 0 * x, slopes)  # NaN unless x is finite
        x, slope = self._bounded(x, size)
        if self.interpolation == Interpolation.NEAREST:
            return _Taps(np.rint(x), np.ones_like(x), np.zeros_like(x))
        sources = np.floor(np.nan_to_num(x) if self.casts_nan else x) + np.arange(2, dtype=x.dtype)
        slopes = np.broadcast_to(np.array([-scale, scale], x.dtype) * slope, sources.shape)
        return _Taps(sources, 1 - np.abs(x - sources), slopes)

    def matrices(self, grid: Array, *, with_slopes: bool = False) -> list[Any]:
        """From all the images' pixels to all the points; then its slope by each coordinate."""
        sizes, points = self.image.size, grid.reshape(-1, grid.shape[-1])
        axes = [self._taps(points[:, -1 - at], size) for at, size in enumerate(sizes)]
        sources = np.repeat(np.arange(len(grid)), len(points) // len(grid))[:, None]
        used = np.ones(sources.shape, bool)
        for taps, size in zip(axes, sizes, strict=True):
            is_inside = (taps.sources >= 0) & (taps.sources < size)
            positions = np.where(is_inside, taps.sources, 0).astype(np.int64)
            sources = _pairs(np.add, sources * size, positions)
            used = _pairs(np.logical_and, used, is_inside)
        matrices = []
        for sloped in [None, *reversed(axes * with_slopes)]:
            factors = [taps.slopes if taps is sloped else taps.weights for taps in axes]
            weights = functools.reduce(functools.partial(_pairs, np.multiply), factors)
            matrices.append(matrix_of(sources, weights, len(grid) * math.prod(sizes), used))
        return matrices

    def to_rows(self, images: Array) -> Array:
        """A row of channels for each pixel."""
        pixels = images if self.image.has_channels_last else np.moveaxis(images, 1, -1)
        return pixels.reshape(math.prod(pixels.shape[:-1]), pixels.shape[-1])

    def from_rows(self, rows: Array, size: Shape) -> Array:
        pixels = rows.reshape(self.image.outer[0], *size, self.image.outer[1])
        return pixels if self.image.has_channels_last else np.moveaxis(pixels, -1, 1)


def pixel_sampler(image: Image) -> Sampler:
    """Linear, at coordinates in pixels, with zeros outside."""
    return Sampler(image, Interpolation.LINEAR, Outside.ZEROS, True, counts_pixels=True)


def _pairs(operation: np.ufunc, left: Array, right: Array) -> Array:
    combined: Array = operation(left[:, :, None], right[:, None, :])
    return combined.reshape(len(left), left.shape[1] * right.shape[1])


def sample(x: Array, grid: Array, /, sampler: Sampler) -> Array:
    rows = sampler.matrices(grid)[0] @ sampler.to_rows(x)
    if sampler.interpolation == Interpolation.CUBIC:
        # Only the weights of the columns are masked outside: grid_sampler_2d_bicubic.h.
        rows[~np.isfinite(grid[..., 1]).ravel()] = np.nan
    return sampler.from_rows(rows, grid.shape[1:-1])


def sample_gradients(
    grad: Array, x: Array, grid: Array, /, sampler: Sampler, outputMask: Shape = (True, True)
) -> list[Any]:
    sampler = sampler._replace(drops_nan=True)  # grid_sampler2_d_grad.h
    is_cubic = sampler.interpolation == Interpolation.CUBIC
    if is_cubic and sampler.in_buffer and sampler.outside != Outside.REFLECTION:
        grid = np.where(np.isfinite(grid), grid, _FAR_BEFORE)  # grid_sampler2_d_grad_bicubic.h
    weights, *slopes = sampler.matrices(grid, with_slopes=bool(outputMask[1]))
    rows, results = sampler.to_rows(grad), list[Any]([None, None])
    if outputMask[0]:
        results[0] = sampler.from_rows(weights.T @ rows, sampler.image.size)
    if outputMask[1]:
        pixels = sampler.to_rows(x)
        of_points = np.stack([np.vecdot(each @ pixels, rows) for each in slopes], -1)
        # These zeros hold even where grad has overflowed: grid_sampler2_d_grad.h.
        if sampler.interpolation == Interpolation.NEAREST:
            of_points[:] = 0
        elif (sampler.in_buffer or not is_cubic) and not sampler.counts_pixels:
            of_points[np.diff(weights.indptr) == 0] = 0  # wholly outside
        if is_cubic:
            of_points[~np.isfinite(grid).all(-1).ravel()] = np.nan
        results[1] = of_points.reshape(grid.shape)
    return results


def _gradients(
    grad: Array,
    x: Array,
    grid: Array,
    /,
    sampler: Sampler,
    outputMask: Shape,
    in_one_thread: bool,
    launch: kit.Launch,
) -> list[Any]:
    if in_one_thread and sampler.interpolation == Interpolation.CUBIC:
        # It adds nothing for a neighbour that its own point lacks: grid_sampler2_d_grad_simt_det.h.
        neighbours = np.diff(sampler.matrices(grid[0].reshape(1, -1, 2)[:, :_THREADS])[0].indptr)
        if neighbours[0] < neighbours.max():
            found = "the first point of grid has bicubic neighbours outside the image"
            launch.warn_of_product(f"{found}; in deterministic mode the 950 then loses gradients")
    return sample_gradients(grad, x, grid, sampler, outputMask)


def _sampler(
    sampled: TensorInfo,
    input: TensorInfo,
    grid: TensorInfo,
    interpolationMode: int,
    paddingMode: int,
    alignCorners: bool,
) -> Sampler:
    axes, size = input.rank - 2, grid.shape[1:-1]
    image = Image.of(input, axes, heeds_format=axes == 3)
    kit.require_shape(grid, (image.outer[0], *size, axes))
    kit.require_shape(sampled, image.shape_with(size))
    return Sampler(image, interpolationMode, paddingMode, alignCorners)


def _as_in_kernel(sampler: Sampler, narrow: DType | None, in_buffer: bool) -> Sampler:
    return sampler._replace(narrow=narrow, in_buffer=in_buffer)


def _has_pixels(input: TensorInfo) -> None:
    """Only the last two sizes count, whatever the format."""
    if not all(input.shape[-2:]):
        raise invalid(f"input is {input}; its images cannot be empty")


def _nothing_without_mask(outputMask: Shape | None) -> None:
    if outputMask is None:  # aclnn_grid_sampler2d_backward.cpp, and its 3-D twin
        raise kit.NothingToDo


def _some_gradient_is_wanted(outputMask: Shape) -> None:
    if not any(outputMask):
        raise kit.NothingToDo


def _cubic_needs_vector_core(interpolationMode: int, out: TensorInfo, chip: kit.Chip) -> None:
    lacks_it = out.dtype is DType.DOUBLE or not chip.has_split_cores
    if interpolationMode == Interpolation.CUBIC and lacks_it and out.size:
        raise invalid(f"interpolationMode is 2, which {chip.family} lacks for {out.dtype}")


def _inputs(axes: int, formats: str = "") -> list[kit.Parameter]:
    return [
        Input("input", kit.ALL_FLOATS, ranks=[axes + 2], formats=formats),
        Input("grid", kit.ALL_FLOATS, ranks=[axes + 2]),
        kit.Value("interpolationMode", choices=range(3 if axes == 2 else 2)),
        kit.Value("paddingMode", choices=range(3)),
        kit.Bool("alignCorners"),
    ]


for _axes, _formats, _products in (
    (2, "", kit.EVERY_PRODUCT),
    (3, "NCDHW NDHWC ND", kit.SINCE_910),
):
    op(
        f"aclnnGridSampler{_axes}D",
        f"aclnn_grid_sampler{_axes}d.h",
        *_inputs(_axes, _formats),
        Output("out", formats=_formats),
        checks=[
            kit.same_dtype("input", "grid", "out"),
            _has_pixels,
            kit.provide("sampler", kit.given(_sampler, "out")),
            kit.done_if_empty("input"),
            _cubic_needs_vector_core,
            kit.provide("casts", sampler_limits.forward),
            kit.provide("sampler", lambda sampler, casts: sampler._replace(casts_nan=casts)),
        ],
        masks="input",
        products=_products,
        summary=f"Samples {_axes}-D images at the points of a grid.",
    )(sample)
    op(
        f"aclnnGridSampler{_axes}DBackward",
        f"aclnn_grid_sampler{_axes}d_backward.h",
        Input("gradOutput", kit.ALL_FLOATS),
        *_inputs(_axes),
        kit.Bools("outputMask", lengths=[2], optional=True),
        Output("inputGrad", shape="input"),
        Output("gridGrad", shape="grid"),
        checks=[
            _nothing_without_mask,
            kit.same_dtype("input", "grid", "gradOutput", "inputGrad", "gridGrad"),
            *([_has_pixels] if _axes == 2 else []),
            kit.provide("sampler", kit.given(_sampler, "gradOutput")),
            kit.same_shape("input", "inputGrad"),
            kit.same_shape("grid", "gridGrad"),
            kit.done_if_empty("input", "grid"),
            _some_gradient_is_wanted,
            kit.provide(("narrow", "in_buffer"), sampler_limits.backward),
            kit.provide("sampler", _as_in_kernel),
            kit.provide("in_one_thread", sampler_limits.adds_in_one_thread),
        ],
        masks="input",
        products=kit.SINCE_910,
        summary=f"The gradients of aclnnGridSampler{_axes}D, as outputMask selects them.",
    )(_gradients)


def _grid_fits(theta: TensorInfo, size: Shape, out: TensorInfo) -> None:
    batch, _, *image = size  # the channels do not matter
    require_at_least("size", (batch, *image), 0)
    kit.require_shape(theta, (batch, len(image), len(image) + 1))
    kit.require_shape(out, (batch, *image, len(image)))
    if not out.size:  # reshape.cpp
        raise kit.refused(f"size is {list(size)}; a card makes no empty grid")


@op(
    "aclnnAffineGrid",
    "aclnn_affine_grid.h",
    Input("theta", kit.FLOATS),
    kit.Ints("size", lengths=[4, 5]),
    kit.Bool("alignCorners"),
    Output("out"),
    checks=[kit.same_dtype("theta", "out"), kit.not_empty("theta"), _grid_fits],
    products=kit.FROM_910_TO_A3,
)
def affine_grid(theta: Array, size: Shape, alignCorners: bool) -> Array:
    """The grid of points to which a batch of affine matrices takes the pixels of an image."""
    lines = [
        (2 * np.arange(count, dtype=theta.dtype) + 1 - count) / max(count - alignCorners, 1)
        for count in size[2:]
    ]
    coordinates = np.meshgrid(*lines, indexing="ij")[::-1]
    points = np.stack([*coordinates, np.ones_like(coordinates[0])], -1)
    result: Array = points.reshape(-1, theta.shape[2]) @ theta.mT
    return result.reshape(len(theta), *size[2:], -1)
