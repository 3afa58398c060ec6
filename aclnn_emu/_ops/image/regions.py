"""The elements that a pooling combines along an axis: a sliding window, or an adaptive one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Shape, TensorInfo, invalid
from aclnn_emu._ops.spatial import Image, Slide, Windows, per_axis

_LONGEST_REACH = 1 << 40
_MEMBERS_PER_ELEMENT = 4

WINDOW = [kit.Ints("kernelSize"), kit.Ints("stride"), kit.Ints("padding")]
OUT_LIKE_SELF = [
    kit.same_dtype("self", "out"),
    kit.same_format("self", "out"),
    kit.plain_format("self"),
]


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

    def spans(self) -> tuple[Array, Array, int]:
        """Each region's first element, its number of elements, and the step between them."""
        first, step = self.starts(), self.slide.dilation if self.slide else 1
        if self.slide is None:
            ends = -(-np.arange(1, self.number + 1) * self.size // self.number)
        else:
            ends = np.minimum(first + self.slide.reach, self.size)
            first = np.where(first < 0, first % step, first)
        return first, np.maximum(-((first - ends) // step), 0), step

    def members(self) -> Iterator[tuple[Array, Array]]:
        """A row of positions for each region, and which of them count. The others repeat one.

        Wide regions that overlap come a few at a time, lest the table grow with the size squared.
        """
        first, counts, step = self.spans()
        offsets = np.arange(max(counts.max(), 1))
        rows = _MEMBERS_PER_ELEMENT * (self.size + self.number) // len(offsets)
        for at in range(0, self.number, rows):
            used = offsets < counts[at : at + rows, None]
            yield (first[at : at + rows, None] + offsets * used * step).clip(0, self.size - 1), used


class Pooling(NamedTuple):
    """A plan: the axes of the images, and the regions along each spatial one."""

    image: Image
    regions: list[Regions]


class Centred(NamedTuple):
    """The arguments that describe windows with equal padding on both sides."""

    kernelSize: Shape
    stride: Shape | None
    padding: Shape
    dilation: Shape
    ceilMode: bool
    planning: kit.Planning

    def over(self, size: Shape) -> Windows:
        axes, name_of = len(size), self.planning.name_of
        kernel = per_axis("kernelSize", self.kernelSize, axes, 1)
        padding = per_axis(name_of("padding"), self.padding, axes, 0)
        stride = per_axis(name_of("stride"), self.stride, axes, 1, kernel)
        dilation = per_axis("dilation", self.dilation, axes, 1)
        if any(2 * pad > width for pad, width in zip(padding, kernel, strict=True)):
            found = f"{name_of('padding')} is {list(padding)}"
            raise invalid(f"{found}; it is at most half of kernelSize, {list(kernel)}")
        return Windows.of(size, kernel, stride, padding, padding, dilation, rounds_up=self.ceilMode)


CENTRED = kit.provide("window", Centred)


def require_planes(self: TensorInfo, image: Image) -> None:
    if not all((image.outer[-1], *image.size)):
        raise invalid(f"self is {self}; only its batch can be empty")


def sliding(image: Image, pooled: TensorInfo, windows: Windows) -> Pooling:
    if max(max(each.reach, each.stride) for each in windows.slides) > _LONGEST_REACH:
        raise invalid("a window or a stride spans more than 2^40 elements")
    windows.require_fit("self")
    kit.require_shape(pooled, image.shape_with(windows.steps))
    return Pooling(image, [Regions(each.size, each.steps, each) for each in windows.slides])


def adaptive(image: Image, pooled: TensorInfo | None, size: Shape) -> Pooling:
    kit.require_shape(pooled, image.shape_with(size))
    return Pooling(image, [Regions(*pair) for pair in zip(image.size, size, strict=True)])
