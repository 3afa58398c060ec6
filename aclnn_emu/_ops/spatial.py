"""Batches of images: their axes, and the windows that slide over them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aclnn_emu._ops.old_kit import Arguments, Array, Layout, Shape, invalid

_CHANNELS_LAST = ("NHWC", "NDHWC")


def is_channels_last(layout: Layout, axes: int) -> bool:
    """`axes` counts the spatial ones; a format for another number of them is only a label."""
    return axes > 1 and layout.format_name == _CHANNELS_LAST[axes - 2]


class Image(NamedTuple):
    """The axes of a tensor of images, with or without a batch."""

    outer: Shape  # the batch, if any, and the channels
    size: Shape
    has_channels_last: bool = False

    @staticmethod
    def of(layout: Layout, axes: int, *, heeds_format: bool = True) -> "Image":
        shape = layout.shape
        if heeds_format and is_channels_last(layout, axes):
            return Image((*shape[: -axes - 1], shape[-1]), shape[-axes - 1 : -1], True)
        return Image(shape[:-axes], shape[-axes:])

    def shape_with(self, size: Shape) -> Shape:
        if self.has_channels_last:
            return (*self.outer[:-1], *size, self.outer[-1])
        return (*self.outer, *size)

    def to_planes(self, array: Array) -> Array:
        """A view with the spatial axes last."""
        return np.moveaxis(array, -1, len(self.outer) - 1) if self.has_channels_last else array

    def from_planes(self, array: Array) -> Array:
        return np.moveaxis(array, len(self.outer) - 1, -1) if self.has_channels_last else array


def at_least(a: Arguments, name: str, lowest: int) -> Shape:
    values: Shape = a[name]
    if min(values, default=lowest) < lowest:
        raise invalid(f"{a.name_of(name)} is {list(values)}; each value must be at least {lowest}")
    return values


def per_axis(a: Arguments, name: str, axes: int, lowest: int, default: Shape = ()) -> Shape:
    """An array argument in which one value stands for all axes, and none for `default`."""
    values = at_least(a, name, lowest) if a[name] else default
    if len(values) not in (1, axes):
        raise invalid(f"{a.name_of(name)} has {len(values)} values; allowed: 1, {axes}")
    return values * (axes // len(values))


class Slide(NamedTuple):
    """How a window moves along one axis."""

    size: int
    kernel: int
    stride: int = 1
    before: int = 0  # padding
    after: int = 0
    dilation: int = 1
    rounds_up: bool = False
    limit: int | None = None  # the number of steps, where more would fit

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def steps(self) -> int:
        """Not positive if the window does not fit. No extra window starts in the padding."""
        if self.limit is not None:
            return self.limit
        room = self.before + self.size + self.after - self.reach
        if not self.rounds_up:
            return room // self.stride + 1
        last = -(-room // self.stride)
        return last + (last * self.stride < self.before + self.size)


class Windows:
    """Windows over the last axes of an array."""

    def __init__(self, *slides: Slide) -> None:
        self.slides = slides
        self.size = tuple(each.size for each in slides)
        self.kernel = tuple(each.kernel for each in slides)
        self.steps = tuple(each.steps for each in slides)

    @staticmethod
    def of(*columns: Shape, rounds_up: bool = False) -> "Windows":
        """From a tuple for each field of Slide, up to the dilation."""
        slides = (Slide(*row) for row in zip(*columns, strict=True))
        return Windows(*(each._replace(rounds_up=rounds_up) for each in slides))

    def require_fit(self, name: str) -> None:
        if min(self.steps) < 1:
            padded = [each.before + each.size + each.after for each in self.slides]
            reach = [each.reach for each in self.slides]
            raise invalid(f"{name} is {padded} with its padding, but a window spans {reach}")

    def canvas(self, outer: Shape, dtype: np.dtype[np.generic]) -> tuple[Array, Array]:
        """Zeros for the padded images, and the view of them without the padding."""
        padded = [each.before + each.size + each.after for each in self.slides]
        canvas = np.zeros((*outer, *padded), dtype)
        inner = [slice(each.before, each.before + each.size) for each in self.slides]
        return canvas, canvas[tuple([slice(None)] * len(outer) + inner)]

    def padded(self, images: Array) -> Array:
        if not any(each.before or each.after for each in self.slides):
            return images
        canvas, inner = self.canvas(images.shape[: -len(self.slides)], images.dtype)
        inner[...] = images
        return canvas

    def view(self, padded: Array) -> Array:
        """Its axes are the outer ones, those of the kernel, and those of the steps."""
        axes = len(self.slides)
        pairs = list(zip(self.slides, padded.strides[-axes:], strict=True))
        # An unused step may be too large to be a stride.
        within = [stride * each.dilation * (each.kernel > 1) for each, stride in pairs]
        between = [stride * each.stride * (each.steps > 1) for each, stride in pairs]
        shape = (*padded.shape[:-axes], *self.kernel, *self.steps)
        bits = padded.view(f"V{padded.itemsize}")  # as_strided takes only NumPy's own dtypes
        strided = as_strided(bits, shape, (*padded.strides[:-axes], *within, *between))
        return strided.view(padded.dtype)

    def accumulate(self, view: Array, values: Array) -> None:
        """`view += values` for windows that overlap, in as few passes as keep them apart."""
        axes = len(self.slides)
        kernel, steps = view.shape[-2 * axes : -axes], view.shape[-axes:]
        by_offset = math.prod(kernel) <= math.prod(steps)
        for position in np.ndindex(kernel if by_offset else steps):
            part = (..., *position, *[slice(None)] * (axes * by_offset))
            view[part] += values[part]
