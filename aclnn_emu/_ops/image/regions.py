"""The elements that a pooling combines along an axis: a sliding window, or an adaptive one."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._ops.old_kit import Arguments, Array, Shape, invalid, require_shape
from aclnn_emu._ops.spatial import Image, Slide, Windows, per_axis

_LONGEST_REACH = 1 << 40


class Regions(NamedTuple):
    """Along an axis of `size` elements, `number` regions: those of `slide`, or equal shares."""

    size: int
    number: int
    slide: Slide | None = None

    def starts(self) -> Array:
        """The first position of each region, which may lie in the padding."""
        positions = np.arange(self.number)
        if self.slide is None:
            return positions * self.size // self.number
        return positions * self.slide.stride - self.slide.before

    def members(self) -> tuple[Array, Array]:
        """A row of positions for each region, and which of them count. The others repeat one."""
        first, step = self.starts(), self.slide.dilation if self.slide else 1
        if self.slide is None:
            ends = -(-np.arange(1, self.number + 1) * self.size // self.number)
        else:
            ends = np.minimum(first + self.slide.reach, self.size)
            first = np.where(first < 0, first % step, first)
        counts = -((first - ends) // step)
        offsets = np.arange(max(counts.max(), 1))
        used = offsets < counts[:, None]
        return (first[:, None] + offsets * used * step).clip(0, self.size - 1), used


def require_planes(a: Arguments, image: Image) -> None:
    if not all((image.outer[-1], *image.size)):
        raise invalid(f"self is {a.self}; only its batch can be empty")


def sliding(a: Arguments, image: Image, pooled: str, windows: Windows) -> None:
    """Sets `a.image` and `a.regions`, and checks the shape of the tensor named `pooled`."""
    if max(max(each.reach, each.stride) for each in windows.slides) > _LONGEST_REACH:
        raise invalid("a window or a stride spans more than 2^40 elements")
    windows.require_fit("self")
    require_shape(a.name_of(pooled), a[pooled], image.shape_with(windows.steps))
    a.image = image
    a.regions = [Regions(each.size, each.steps, each) for each in windows.slides]


def centred_windows(a: Arguments, size: Shape) -> Windows:
    """From kernelSize, stride, padding, ceilMode, and dilation if there is one."""
    axes = len(size)
    kernel, padding = per_axis(a, "kernelSize", axes, 1), per_axis(a, "padding", axes, 0)
    stride = per_axis(a, "stride", axes, 1, kernel)
    dilation = per_axis(a, "dilation", axes, 1) if "dilation" in a else (1,) * axes
    if any(2 * pad > width for pad, width in zip(padding, kernel, strict=True)):
        given = f"{a.name_of('padding')} is {list(padding)}"
        raise invalid(f"{given}; it is at most half of kernelSize, {list(kernel)}")
    return Windows.of(size, kernel, stride, padding, padding, dilation, rounds_up=a.ceilMode)


def adaptive(a: Arguments, image: Image, pooled: str, size: Shape) -> None:
    require_shape(a.name_of(pooled), a[pooled], image.shape_with(size))
    a.image = image
    a.regions = [Regions(*pair) for pair in zip(image.size, size, strict=True)]
