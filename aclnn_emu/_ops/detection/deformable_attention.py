"""Deformable DETR's attention: each query weighs a few linear samples of each feature map."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.sampling import Sampler, pixel_sampler, sample, sample_gradients
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image

_MOST_OF_EACH = 16
_CHANNELS = range(0, 257, 8)
_FEWEST_VECTOR_CHANNELS = 64  # with fewer, the 950 runs threads
_MOST_TUNED = 8  # heads and levels
_OUTSIDE = -2


def _by_head(array: Array) -> Array:
    """From [batch, rows, heads, ...] to [batch * heads, rows, ...]."""
    return array.swapaxes(1, 2).reshape(
        len(array) * array.shape[2], array.shape[1], *array.shape[3:]
    )


def _by_row(array: Array, batch: int) -> Array:
    return array.reshape(batch, len(array) // batch, *array.shape[1:]).swapaxes(1, 2)


class _Level(NamedTuple):
    """One feature map of each head of each batch."""

    keys: slice
    sampler: Sampler
    images: Array  # [batch * heads, height, width, channels]
    grid: Array  # [batch * heads, queries, points, 2], in pixels
    weights: Array  # [batch * heads, queries, points]

    def samples(self) -> Array:
        return sample(self.images, self.grid, self.sampler)

    def has_sample(self) -> Array:
        """Which points lie less than a pixel outside. NaN does not."""
        size = self.sampler.image.size[::-1]
        return np.asarray(((self.grid > -1) & (self.grid < size)).all(-1))

    def only(self, kept: Array) -> "_Level":
        """The other points add nothing, whatever their weights and the pixels beside them."""
        grid = np.where(kept[..., None], self.grid, _OUTSIDE)
        return self._replace(grid=grid, weights=np.where(kept, self.weights, 0))


def _levels(
    value: Array, sizes: Array, starts: Array, location: Array, weights: Array
) -> Iterator[_Level]:
    for at, (height, width) in enumerate(sizes.tolist()):
        keys = slice(int(starts[at]), int(starts[at]) + height * width)
        if min(height, width) < 0 or keys.start < 0 or keys.stop > value.shape[1]:
            given = (
                f"spatialShape[{at}] is {[height, width]} and levelStartIndex[{at}] is {keys.start}"
            )
            raise kit.device_error(f"{given}, but value has {value.shape[1]} keys")
        rows = _by_head(value[:, keys])
        images = rows.reshape(len(rows), height, width, value.shape[-1])
        sampler = pixel_sampler(Image((len(images), value.shape[-1]), (height, width), True))
        grid = _by_head(location[:, :, :, at]) * np.array([width, height], value.dtype) - 0.5
        yield _Level(keys, sampler, images, grid, _by_head(weights[:, :, :, at]))


def _as_in_kernel(level: _Level, location: Shape, chip: kit.Chip) -> _Level:
    """The forward kernels differ in points that are outside, or not finite."""
    (heads, levels, points), channels = location[2:5], level.images.shape[-1]
    if chip.has_simt and channels < _FEWEST_VECTOR_CHANNELS:  # ms_deform_attn_simt.h
        return level._replace(sampler=level.sampler._replace(casts_nan=True))
    is_tuned = channels in (16, 32) and max(heads, levels) <= _MOST_TUNED and not points % 2
    if chip.has_buffer_kernels and is_tuned:  # ms_deform_attn_high_perf.h
        is_finite = np.isfinite(level.grid).all(-1)
        return level._replace(weights=np.where(is_finite, level.weights, np.nan))
    # ms_deform_attn_generic.h
    return level.only(level.has_sample()) if chip.has_split_cores else level


def _check_limits(value: TensorInfo, location: TensorInfo, queries: range) -> None:
    if value.shape[3] not in _CHANNELS:
        raise invalid(f"value is {value}; its channels must be a multiple of 8, up to 256")
    if location.shape[1] not in queries or max(location.shape[2:5]) > _MOST_OF_EACH:
        allowed = (
            f"{queries[0]} to {queries[-1]} queries, and {_MOST_OF_EACH} heads, levels and points"
        )
        raise invalid(f"location is {location}; allowed: {allowed}")


def _check_levels(sizes: TensorInfo, location: TensorInfo, weights: TensorInfo) -> None:
    levels = location.shape[3]
    kit.require_shape(sizes, (levels, 2))
    kit.require_shape(location, (*location.shape[:5], 2))
    kit.require_shape(weights, (*weights.shape[:3], levels, *weights.shape[4:]))


def _result_shape(
    value: TensorInfo, starts: TensorInfo, location: TensorInfo, weights: TensorInfo
) -> Shape:
    (batch, _, heads, channels), (_, queries, _, levels, points, _) = value.shape, location.shape
    kit.require_shape(starts, (max(levels, starts.size),))
    kit.require_shape(location, (batch, queries, heads, levels, points, 2))
    kit.require_shape(weights, location.shape[:-1])
    return batch, queries, heads * channels


def _warn_of_310p_limits(
    value: TensorInfo, location: TensorInfo, chip: kit.Chip, planning: kit.Planning
) -> None:
    """The page has these limits, and the vendor's checks do not."""
    heads, channels = value.shape[2:]
    is_listed = not channels % 32 and heads in (2, 4, 8) and location.shape[4] in (4, 8)
    if not (chip.has_split_cores or is_listed):
        given = f"value is {value} and location is {location}"
        listed = "2, 4 or 8 heads, 4 or 8 points, and a multiple of 32 channels"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{given}; {chip.family} supports {listed}")


_INPUTS = (
    Input("value", kit.FLOATS, ranks=[4]),
    kit.Indices("spatialShape", alias="sizes"),
    kit.Indices("levelStartIndex", ranks=[1], alias="starts"),
    Input("location", kit.FLOATS, ranks=[6]),
    Input("attnWeight", kit.FLOATS, ranks=[5], alias="weights"),
)


@op(
    "aclnnMultiScaleDeformableAttnFunction",
    "",
    *_INPUTS,
    Output("output", ranks=[3]),
    fixed={"queries": range(32, 1 << 31)},
    checks=[
        kit.same_dtype("value", "location", "weights", "output"),
        _check_limits,
        _check_levels,
        kit.done_if_empty("value", "sizes", "starts", "location", "weights"),
        kit.provide("shape", _result_shape),
        lambda output, shape: kit.require_result_shape(output, shape),
        _warn_of_310p_limits,
    ],
    products=kit.SINCE_A2_AND_310P,
)
def deformable_attention(
    value: Array,
    sizes: Array,
    starts: Array,
    location: Array,
    weights: Array,
    shape: Shape,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """Weighted sums of samples from several feature maps, at locations (x, y) from 0 to 1."""
    areas = sizes.prod(1)
    if not chip.has_split_cores and (starts[: len(areas)] != areas.cumsum() - areas).any():
        ignored = f"{chip.family} ignores levelStartIndex"  # ms_deform_attn_310p.h
        launch.warn_of_product(f"{ignored}, and takes the maps as packed from key 0")
    levels = _levels(value, sizes, starts, location, weights)
    levels = (_as_in_kernel(each, location.shape, chip) for each in levels)
    total = sum(each.weights[:, :, None] @ each.samples() for each in levels)
    return _by_row(np.asarray(total), len(value)).reshape(shape)


@op(
    "aclnnMultiScaleDeformableAttentionGrad",
    "",
    *_INPUTS,
    Input("gradOutput", kit.FLOATS, alias="grad"),
    *(Output(name, kit.FLOATS) for name in ("gradValue", "gradLocation", "gradAttnWeight")),
    fixed={"queries": range(500_000)},
    checks=[
        kit.plain_format("value", "sizes", "starts", "location", "weights", "grad"),
        _check_limits,
        lambda starts, location: kit.require_shape(starts, location.shape[3:4]),
        _check_levels,
        kit.provide("shape", _result_shape),
        kit.given(kit.require_shape, "grad", "shape"),
        kit.same_shape("value", "gradValue"),
        kit.same_shape("location", "gradLocation"),
        kit.same_shape("weights", "gradAttnWeight"),
        kit.done_if_empty("value", "location"),
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2,
)
def deformable_attention_backward(
    value: Array, sizes: Array, starts: Array, location: Array, weights: Array, grad: Array
) -> tuple[Array, Array, Array]:
    """The gradients of aclnnMultiScaleDeformableAttnFunction."""
    of_value, of_location, of_weights = map(np.zeros_like, (value, location, weights))
    batch, _, heads, channels = value.shape
    grad = _by_head(grad.reshape(batch, -1, heads, 1, channels))
    for at, whole in enumerate(_levels(value, sizes, starts, location, weights)):
        kept = whole.has_sample()  # the others get zeros: multi_scale_deformable_attention_grad.h
        level = whole.only(kept)
        of_samples = level.weights[..., None] * grad
        of_images, of_grid = sample_gradients(of_samples, level.images, level.grid, level.sampler)
        of_points = np.vecdot(level.samples(), grad)
        of_grid[~kept], of_points[~kept] = 0, 0
        of_value[:, level.keys] += _by_row(of_images.reshape(len(grad), -1, channels), batch)
        of_location[:, :, :, at] = _by_row(of_grid, batch) * sizes[at, ::-1]
        of_weights[:, :, :, at] = _by_row(of_points, batch)
    return of_value, of_location, of_weights
