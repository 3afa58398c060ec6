"""Batches of images: their axes, and the windows that slide over them."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Shape, invalid

_CHANNELS_LAST = ("NHWC", "NDHWC")


def is_channels_last(layout: kit.Layout, axes: int) -> bool:
    """`axes` counts the spatial ones; a format for another number of them is only a label."""
    return axes > 1 and layout.format_name == _CHANNELS_LAST[axes - 2]


class Image(NamedTuple):
    """The axes of a tensor of images, with or without a batch."""

    outer: Shape  # the batch, if any, and the channels
    size: Shape
    has_channels_last: bool = False

    @staticmethod
    def of(layout: kit.Layout, axes: int, *, heeds_format: bool = True) -> "Image":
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


def require_at_least(name: str, values: Shape, lowest: int) -> Shape:
    if min(values, default=lowest) < lowest:
        raise invalid(f"{name} is {list(values)}; each value must be at least {lowest}")
    return values


def per_axis(name: str, values: Shape | None, axes: int, lowest: int, default: Shape = ()) -> Shape:
    """An array argument in which one value stands for all axes, and none for `default`."""
    values = require_at_least(name, values, lowest) if values else default
    if len(values) not in (1, axes):
        raise invalid(f"{name} has {len(values)} values; allowed: 1, {axes}")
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
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def steps(self) -> int:
        """Not positive if the window does not fit. No extra window starts in the padding."""
        if self.limit is not None:
            return self.limit
        room = self.padded - self.reach
        if not self.rounds_up:
            return room // self.stride + 1
        last = -(-room // self.stride)
        return last + (last * self.stride < self.before + self.size)

    @property
    def is_sparse(self) -> bool:
        """Whether the windows miss most of the padding, which may then be too large to hold."""
        return self.before + self.after > self.kernel * self.steps

    def pieces(self) -> Iterator[tuple[slice, slice]]:
        """Matching parts of a canvas and an image. A sparse canvas holds only [kernel, steps]."""
        if not self.is_sparse:
            yield slice(self.before, self.before + self.size), slice(None)
            return
        for offset in range(self.kernel):
            start, row = offset * self.dilation - self.before, offset * self.steps
            first = max(-(start // self.stride), 0)
            end = min(-((start - self.size) // self.stride), self.steps)
            if first < end:
                inside = slice(start + first * self.stride, start + end * self.stride, self.stride)
                yield slice(row + first, row + end), inside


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
            padded = [each.padded for each in self.slides]
            reach = [each.reach for each in self.slides]
            raise invalid(f"{name} is {padded} with its padding, but a window spans {reach}")

    def zeros(self, outer: Shape, dtype: np.dtype[np.generic]) -> Array:
        """A canvas: room for all that the windows cover, the padding included."""
        size = [each.kernel * each.steps if each.is_sparse else each.padded for each in self.slides]
        return np.zeros((*outer, *size), dtype)

    def _pieces(self) -> Iterator[tuple[Any, Any]]:
        for pairs in itertools.product(*(each.pieces() for each in self.slides)):
            on_canvas, in_image = zip(*pairs, strict=True)
            yield (..., *on_canvas), (..., *in_image)

    def padded(self, images: Array) -> Array:
        """The images on a canvas."""
        if not any(each.before or each.after for each in self.slides):
            return images
        canvas = self.zeros(images.shape[: -len(self.slides)], images.dtype)
        for on_canvas, in_image in self._pieces():
            canvas[on_canvas] = images[in_image]
        return canvas

    def unpadded(self, canvas: Array) -> Array:
        """The images, from a canvas into whose windows values were added."""
        if not any(each.is_sparse for each in self.slides):
            inner: Array = canvas[next(self._pieces())[0]]
            return inner
        images = np.zeros((*canvas.shape[: -len(self.slides)], *self.size), canvas.dtype)
        for on_canvas, in_image in self._pieces():
            images[in_image] += canvas[on_canvas]
        return images

    def view(self, padded: Array) -> Array:
        """Of a canvas. Its axes are the outer ones, those of the kernel, and those of the steps."""
        axes, within, between = len(self.slides), [], []
        for axis, each in enumerate(self.slides, -axes):
            is_whole = padded.shape[axis] == each.padded
            dilation, stride = (each.dilation, each.stride) if is_whole else (each.steps, 1)
            # An unused step may be too large to be a stride.
            within.append(padded.strides[axis] * dilation * (each.kernel > 1))
            between.append(padded.strides[axis] * stride * (each.steps > 1))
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
