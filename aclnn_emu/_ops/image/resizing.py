"""What every upsampler and every gradient of one is made of: parameters, checks and a body."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from aclnn_emu._base.products import USUAL_PRODUCTS
from aclnn_emu._ops.image.filters import Filter, Resizing, matrix_for
from aclnn_emu._ops.image.separable import along_axes
from aclnn_emu._ops.old_kit import (
    Arguments,
    Array,
    Bool,
    Constraint,
    DTypes,
    Input,
    Ints,
    Output,
    Parameter,
    Real,
    Shape,
    invalid,
    op,
    require_shape,
    same_dtype,
)
from aclnn_emu._ops.spatial import Image, at_least

_SCALE_NAMES = {1: "scales", 2: "scalesH scalesW", 3: "scalesD scalesH scalesW"}
_TOLERANCE = 1e-5
_LARGEST_SIZE = (1 << 31) - 1


def resize(x: Array, *others: object, image: Image, resizings: Sequence[Resizing]) -> Array:
    planes = image.to_planes(x)
    if not resizings[0].filter.copies:
        planes = along_axes([matrix_for(each, x.dtype) for each in resizings], planes)
        return image.from_planes(planes)
    last = x.ndim - 1 - image.has_channels_last
    for axis, each in zip(range(last, 0, -1), reversed(resizings), strict=False):
        x = np.take(x, each.nearest(), axis)
    return x


def _gradient(grad: Array, *others: object, image: Image, resizings: Sequence[Resizing]) -> Array:
    matrices = [matrix_for(each, grad.dtype) for each in resizings]
    return image.from_planes(along_axes(matrices, image.to_planes(grad), transposed=True))


def _images_of_gradient(a: Arguments, axes: int) -> Image:
    """In five dimensions, inputSize has the channels second whatever the format."""
    image, given = Image.of(a.self, axes), at_least(a, "inputSize", 0)
    if image.has_channels_last and axes == 2:
        return Image((given[0], given[3]), given[1:3], True)
    return Image(given[:2], given[2:], image.has_channels_last)


def _plan(a: Arguments, kind: Filter, scales: Sequence[str], axes: int) -> None:
    is_gradient, new_size = "inputSize" in a, at_least(a, "outputSize", 1)[:axes]
    image = a.image = _images_of_gradient(a, axes) if is_gradient else Image.of(a.self, axes)
    if not all(image.size):
        raise invalid(f"the images before resizing have the size {list(image.size)}; none can be 0")
    small, large = ("out", "self") if is_gradient else ("self", "out")
    require_shape(a.name_of(large), a[large], image.shape_with(new_size))
    require_shape(a.name_of(small), a[small], image.shape_with(image.size))
    if not a.chip.has_register_kernels and max(*a.self.shape, *a.out.shape) > _LARGEST_SIZE:
        raise invalid(f"a size of {a.self} or {a.out} is beyond 2^31 - 1, the limit on {a.family}")
    a.scales = [a[name] for name in scales] or [0] * axes
    rows = zip(image.size, new_size, a.scales, strict=True)
    a.resizings = [Resizing(kind, *row, "alignCorners" in a and a.alignCorners) for row in rows]


def has_channels(a: Arguments) -> None:
    if not a.image.outer[1]:
        raise invalid(f"{a.name_of('self')} is {a.self}; only its batch can be empty")


def scales_not_negative(a: Arguments) -> None:
    if min(a.scales) < 0:
        raise invalid(f"the scales are {a.scales}; none can be negative")


def _ignore_scales(a: Arguments) -> None:
    a.resizings = [each._replace(scale=0) for each in a.resizings]


def all_scales_or_none(a: Arguments) -> None:
    if not all(scale > 0 for scale in a.scales):
        _ignore_scales(a)


def _gives_size(axis: Resizing, tolerance: float = 0) -> bool:
    low, high = (axis.size * (axis.scale + sign * tolerance) for sign in (-1, 1))
    return math.isfinite(high) and low < axis.new_size + 1 and axis.new_size <= high


def only_fitting_scales(a: Arguments) -> None:
    """Before the 950, scales that do not give the size are dropped."""
    if not a.chip.has_register_kernels and not all(map(_gives_size, a.resizings)):
        _ignore_scales(a)


def scales_give_size(*, on_950: bool = False, includes_zero: bool = False) -> Constraint:
    def rule(a: Arguments) -> None:
        for axis in a.resizings if on_950 or not a.chip.has_register_kernels else ():
            is_given = axis.scale > 0 or (includes_zero and axis.scale == 0)
            if is_given and not _gives_size(axis, _TOLERANCE * (not includes_zero)):
                sizes = f"{axis.size} to {axis.new_size}"
                raise invalid(f"a scale is {axis.scale:g}, which does not take the size {sizes}")

    return rule


def ratio_within(lowest: float, highest: float, *, on_950: bool = False) -> Constraint:
    """Limits how many times larger the resized images are."""

    def rule(a: Arguments) -> None:
        for axis in a.resizings if on_950 or not a.chip.has_register_kernels else ():
            ratio = axis.scale if axis.scale > 0 else axis.new_size / axis.size
            if not lowest <= ratio <= highest:
                limit = f"at least {lowest:g}" if ratio < lowest else f"at most {highest:g}"
                raise invalid(f"a scale is {ratio:g}; on {a.family} it must be {limit}")

    return rule


def upsampler(
    name: str,
    header: str,
    kind: Filter,
    axes: int,
    dtypes: DTypes,
    *rules: Constraint,
    first: Sequence[Constraint] = (),
    tensors: str = "self out",
    formats: str = "",
    scales: str | None = None,
    scale_type: str = "double",
    const_corners: bool = False,
    products: str = USUAL_PRODUCTS,
    out_dtypes: Constraint | None = None,
) -> None:
    """Declares one, or its gradient if `tensors` starts with one. `first` precede the shapes."""
    (source, result), rank = tensors.split(), [axes + 2]
    is_gradient = source.startswith("grad")
    scale_names = (_SCALE_NAMES[axes] if scales is None else scales).split()
    parameters: list[Parameter] = [
        Input(source, dtypes, ranks=rank, formats=formats, alias="self"),
        Ints("outputSize", lengths=[axes]),
        *[Ints("inputSize", lengths=rank)] * is_gradient,
        *[Bool("alignCorners", const=const_corners)] * (not kind.copies),
        *(Real(each, scale_type) for each in scale_names),
        Output(result, alias="out", formats=formats),
    ]

    def plan(a: Arguments) -> None:
        _plan(a, kind, scale_names, axes)

    action = "The gradient of resizing" if is_gradient else "Resizes"
    body: Any = _gradient if is_gradient else resize
    op(
        "aclnnUpsample" + name,
        f"aclnn_upsample_{header}.h",
        *parameters,
        rules=[*first, out_dtypes or same_dtype("self", "out"), plan, *rules],
        widens=is_gradient or not kind.copies,
        products=products,
        summary=f"{action} {axes}-D images by {kind.value}.",
    )(body)


def sized(image: Image, size: Shape, kind: Filter) -> list[Resizing]:
    return [Resizing(kind, *pair) for pair in zip(image.size, size, strict=True)]
