"""Deformable convolution: each tap of each window is a linear sample, shifted and weighted.

The samples form an image, [batch, channels, rows * kernel rows, columns * kernel columns], whose
windows lie side by side. `offset` has all the shifts in x, then those in y, then the weights.
"""

import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.convolution.geometry import require_format, truncating
from aclnn_emu._ops.image.sampling import Sampler, pixel_sampler, sample, sample_gradients
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image, Slide, Windows, require_at_least

_MOST_TAPS = 2048
_LONGEST_SUM = 65535


class _Deformation(NamedTuple):
    windows: Windows
    sampler: Sampler  # of images that each hold one deformable group
    correlation: Correlation

    def images(self, x: Array) -> Array:
        return x.reshape(*self.sampler.image.outer, *x.shape[2:])

    def taps(self, offset: Array) -> tuple[Array, Array]:
        """For each sample, its place in pixels, and its weight."""
        shaped = offset.reshape(len(offset), 3, -1, *self.windows.kernel, *self.windows.steps)
        size = self.correlation.windows.size
        across, down, weights = shaped.transpose(1, 0, 2, 5, 3, 6, 4).reshape(3, -1, *size)
        rows, columns = map(_regular_places, self.windows.slides)
        return np.stack([across + columns, down + rows[:, None]], -1), weights[:, None]

    def as_offset(self, of_grid: Array, of_weights: Array, batch: int) -> Array:
        (rows, columns), (height, width) = self.windows.steps, self.windows.kernel
        parts = np.stack([of_grid[..., 0], of_grid[..., 1], of_weights])
        shaped = parts.reshape(3, batch, -1, rows, height, columns, width)
        return shaped.transpose(1, 0, 2, 4, 6, 3, 5).reshape(batch, -1, rows, columns)


def _poisoned(grid: Array, size: Shape, chip: kit.Chip) -> Array:
    """Samples with weights of NaN. deformable_conv2d_base.cpp clears those that lie outside."""
    if chip.has_register_kernels:
        return np.asarray(~np.isfinite(grid).all(-1))
    return np.asarray(np.isnan(grid).any(-1) & ~((grid < -1) | (grid >= size[::-1])).any(-1))


def _regular_places(slide: Slide) -> Array:
    starts = np.arange(slide.steps) * float(slide.stride) - slide.before
    places: Array = np.add.outer(starts, np.arange(slide.kernel) * float(slide.dilation))
    return places.astype(np.float32).ravel()


def _windows(
    x: TensorInfo, kernelSize: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Windows:
    for name, values in (("stride", stride), ("dilation", dilation)):
        if require_at_least(name, values, 1)[:2] != (1, 1):
            raise invalid(f"{name} is {list(values)}; for the batch and the channels it must be 1")
    if math.prod(require_at_least("kernelSize", kernelSize, 1)) > _MOST_TAPS:
        raise invalid(f"kernelSize is {list(kernelSize)}; at most {_MOST_TAPS} taps are allowed")
    windows = Windows.of(
        x.shape[2:], kernelSize, stride[2:], padding[::2], padding[1::2], dilation[2:]
    )
    return truncating(windows)


def _deformation(
    x: TensorInfo,
    weight: TensorInfo,
    offset: TensorInfo,
    bias: TensorInfo | None,
    features: TensorInfo,
    samples: TensorInfo | None,
    windows: Windows,
    groups: int,
    deformableGroups: int,
) -> _Deformation:
    (batch, channels), filters, taps = x.shape[:2], weight.shape[0], math.prod(windows.kernel)
    if (
        min(groups, deformableGroups) < 1
        or channels % deformableGroups
        or math.gcd(channels, filters) % groups
    ):
        given = f"groups is {groups} and deformableGroups is {deformableGroups}"
        raise invalid(
            f"{given}; both must divide {channels} channels, and groups {filters} filters"
        )
    kit.require_shape(weight, (filters, channels // groups, *windows.kernel))
    if taps * channels // groups > _LONGEST_SUM:
        raise invalid(f"weight is {weight}; a filter can have at most {_LONGEST_SUM} elements")
    kit.require_shape(offset, (batch, 3 * deformableGroups * taps, *windows.steps))
    kit.require_shape(bias, (filters,))
    kit.require_shape(features, (batch, filters, *windows.steps))
    tiles = Windows(
        *(Slide(each.steps * each.kernel, each.kernel, each.kernel) for each in windows.slides)
    )
    kit.require_shape(samples, (batch, channels, *tiles.size))
    image = Image((batch * deformableGroups, channels // deformableGroups), x.shape[2:])
    return _Deformation(windows, pixel_sampler(image), Correlation(tiles, groups))


def _check_alike(
    *others: TensorInfo | None, x: TensorInfo, bias: TensorInfo | None, chip: kit.Chip
) -> None:
    kit.require_same_dtype(x, bias, *others)
    require_format(x, "NCHW", *([] if chip.has_register_kernels else ["ND"]))
    kit.require_same_format(x, *others)


_GEOMETRY = (
    kit.Ints("kernelSize", lengths=[2]),
    *(kit.Ints(name, lengths=[4]) for name in ("stride", "padding", "dilation")),
    kit.Value("groups"),
    kit.Value("deformableGroups"),
    kit.Bool("modulated", choices=[True]),
)
_PLAN: list[kit.Function] = [
    kit.given(_check_alike, "weight", "offset", "features", "samples"),
    kit.provide("windows", _windows),
    kit.provide("plan", _deformation),
]


@op(
    "aclnnDeformableConv2d",
    "aclnn_deformable_conv2d.h",
    Input("x", kit.FLOATS, ranks=[4]),
    Input("weight", ranks=[4]),
    Input("offset"),
    Input("biasOptional", optional=True, formats="ND", alias="bias"),
    *_GEOMETRY,
    Output("out", alias="features"),
    Output("deformOutOptional", optional=True, alias="samples"),
    checks=[*_PLAN, kit.done_if_empty("x", "weight", "offset")],
    products=kit.SINCE_A2,
)
def deformable_conv2d(
    x: Array, weight: Array, offset: Array, bias: Array | None, plan: _Deformation, chip: kit.Chip
) -> tuple[Array, Array]:
    """2-D convolution over shifted and weighted samples, which it can give too."""
    grid, weights = plan.taps(offset)
    weights = np.where(_poisoned(grid, x.shape[2:], chip)[:, None], np.nan, weights)
    samples = sample(plan.images(x), grid, plan.sampler) * weights
    samples = samples.reshape(*x.shape[:2], *samples.shape[2:])
    features = plan.correlation.features(samples, weight)
    return features if bias is None else features + bias[:, None, None], samples


@op(
    "aclnnDeformableConv2dBackward",
    "aclnn_convolution_backward.h",
    Input("input", kit.FLOATS, ranks=[4], alias="x"),
    Input("gradOutput", alias="features"),
    Input("offsetOut", alias="samples"),
    Input("weight", ranks=[4]),
    Input("offset"),
    *_GEOMETRY,
    Output("gradInput", shape="x"),
    Output("gradWeight", shape="weight"),
    Output("gradOffset", shape="offset"),
    Output("gradBias", formats="ND", alias="bias"),
    checks=[
        kit.given(_check_alike, "gradInput", "gradWeight", "gradOffset"),
        lambda padding: require_at_least("padding", padding, 0),
        *_PLAN,
        *kit.in_kernel(kit.not_empty("x", "weight", "offset")),
    ],
    products="950",
    exclusive=True,
)
def deformable_conv2d_backward(
    x: Array,
    features: Array,
    samples: Array,
    weight: Array,
    offset: Array,
    plan: _Deformation,
    promoted: DType,
) -> list[Array]:
    """The gradients of aclnnDeformableConv2d, whose samples are offsetOut."""
    images, (grid, weights) = plan.images(x), plan.taps(offset)
    of_samples = plan.images(plan.correlation.images(features, weight))
    of_images, of_grid = sample_gradients(of_samples * weights, images, grid, plan.sampler)
    of_weights = (of_samples * sample(images, grid, plan.sampler)).sum(1)
    is_outside = ~((grid > -1) & (grid < x.shape[:1:-1])).all(-1)  # deformable_offsets_grad.h
    of_grid[is_outside] = of_weights[is_outside] = 0
    results = [
        of_images.reshape(x.shape),
        plan.correlation.weight(samples, features),
        plan.as_offset(of_grid, of_weights, len(x)),
    ]
    if plan.correlation.groups > 1 and promoted is DType.FLOAT:
        # aclnn_convolution_backward.cpp takes a last size of 16 for tiles, which it must narrow.
        results = [
            kit.rounded(each, DType.FLOAT16) if each.shape[-1] == 16 else each for each in results
        ]
    return [*results, features.sum((0, 2, 3))]
