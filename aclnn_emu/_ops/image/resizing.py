"""What every upsampler and every gradient of one is made of: parameters, checks and a body."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.filters import Filter, Resizing, matrix_for
from aclnn_emu._ops.image.separable import along_axes
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image, require_at_least

_SCALE_NAMES = {1: "scales", 2: "scalesH scalesW", 3: "scalesD scalesH scalesW"}
_TOLERANCE = 1e-5
_LARGEST_SIZE = (1 << 31) - 1


class Resize(NamedTuple):
    """A plan: the images before resizing, and what happens to each spatial axis."""

    image: Image
    axes: list[Resizing]

    def without_scales(self) -> "Resize":
        return Resize(self.image, [each._replace(scale=0) for each in self.axes])


def resize(self: Array, plan: Resize) -> Array:
    image, axes = plan
    if not axes[0].filter.copies:
        matrices = [matrix_for(each, self.dtype) for each in axes]
        return image.from_planes(along_axes(matrices, image.to_planes(self)))
    places = zip(
        range(self.ndim - 1 - image.has_channels_last, 0, -1), reversed(axes), strict=False
    )
    # The axes that grow go last, so that no partial result outgrows the input and the output.
    for axis, each in sorted(places, key=lambda pair: pair[1].new_size > pair[1].size):
        self = np.take(self, each.nearest(), axis)
    return self


def _gradient(self: Array, plan: Resize) -> Array:
    matrices = [matrix_for(each, self.dtype) for each in plan.axes]
    return plan.image.from_planes(along_axes(matrices, plan.image.to_planes(self), transposed=True))


def _images_of_gradient(image: Image, shape: Shape) -> Image:
    """In five dimensions, inputSize has the channels second whatever the format."""
    if image.has_channels_last and len(shape) == 4:
        return Image((shape[0], shape[3]), shape[1:3], True)
    return Image(shape[:2], shape[2:], image.has_channels_last)


def _plan(
    self: TensorInfo,
    outputSize: Shape,
    inputSize: Shape | None,
    alignCorners: bool,
    scale_values: Sequence[float],
    out: TensorInfo,
    kind: Filter,
    chip: kit.Chip,
) -> Resize:
    require_at_least("outputSize", outputSize, 1)
    image, small, large = Image.of(self, len(outputSize)), self, out
    if inputSize:
        image = _images_of_gradient(image, require_at_least("inputSize", inputSize, 0))
        small, large = out, self
    if not all(image.size):
        raise invalid(f"the images before resizing have the size {list(image.size)}; none can be 0")
    kit.require_shape(large, image.shape_with(outputSize))
    kit.require_shape(small, image.shape_with(image.size))
    if not chip.has_register_kernels and max(*self.shape, *out.shape) > _LARGEST_SIZE:
        raise invalid(f"a size of {self} or {out} is beyond 2^31 - 1, the limit on {chip.family}")
    rows = zip(image.size, outputSize, scale_values, strict=True)
    return Resize(image, [Resizing(kind, *row, alignCorners) for row in rows])


def has_channels(self: TensorInfo, plan: Resize) -> None:
    if not plan.image.outer[1]:
        raise invalid(f"{self.name} is {self}; only its batch can be empty")


def scales_not_negative(scale_values: list[float]) -> None:
    if min(scale_values) < 0:
        raise invalid(f"the scales are {scale_values}; none can be negative")


def _all_scales_or_none(plan: Resize) -> Resize:
    return plan if all(each.scale > 0 for each in plan.axes) else plan.without_scales()


def _gives_size(axis: Resizing, tolerance: float = 0) -> bool:
    low, high = (axis.size * (axis.scale + sign * tolerance) for sign in (-1, 1))
    return math.isfinite(high) and low < axis.new_size + 1 and axis.new_size <= high


def _only_fitting_scales(plan: Resize, chip: kit.Chip) -> Resize:
    """Before the 950, scales that do not give the size are dropped."""
    keeps_them = chip.has_register_kernels or all(map(_gives_size, plan.axes))
    return plan if keeps_them else plan.without_scales()


all_scales_or_none = kit.provide("plan", _all_scales_or_none)
only_fitting_scales = kit.provide("plan", _only_fitting_scales)


def scales_give_size(*, on_950: bool = False, includes_zero: bool = False) -> kit.Function:
    def check(plan: Resize, chip: kit.Chip) -> None:
        for axis in plan.axes if on_950 or not chip.has_register_kernels else ():
            is_given = axis.scale > 0 or (includes_zero and axis.scale == 0)
            if is_given and not _gives_size(axis, _TOLERANCE * (not includes_zero)):
                sizes = f"{axis.size} to {axis.new_size}"
                raise invalid(f"a scale is {axis.scale:g}, which does not take the size {sizes}")

    return check


def ratio_within(lowest: float, highest: float, *, on_950: bool = False) -> kit.Function:
    """Limits how many times larger the resized images are."""

    def check(plan: Resize, chip: kit.Chip) -> None:
        for axis in plan.axes if on_950 or not chip.has_register_kernels else ():
            ratio = axis.scale if axis.scale > 0 else axis.new_size / axis.size
            if not lowest <= ratio <= highest:
                limit = f"at least {lowest:g}" if ratio < lowest else f"at most {highest:g}"
                raise invalid(f"a scale is {ratio:g}; on {chip.family} it must be {limit}")

    return check


def upsampler(
    name: str,
    header: str,
    kind: Filter,
    axes: int,
    dtypes: kit.DTypes,
    *checks: kit.Function,
    first: Sequence[kit.Function] = (),
    tensors: str = "self out",
    formats: str = "",
    scales: str | None = None,
    scale_type: str = "double",
    const_corners: bool = False,
    products: str = kit.USUAL_PRODUCTS,
    out_dtypes: kit.Function | None = None,
) -> None:
    """Declares one, or its gradient if `tensors` starts with one. `first` precede the shapes."""
    (source, result), rank = tensors.split(), [axes + 2]
    is_gradient = source.startswith("grad")
    scale_names = (_SCALE_NAMES[axes] if scales is None else scales).split()
    fixed: dict[str, object] = {"kind": kind}
    fixed |= {} if is_gradient else {"inputSize": None}
    fixed |= {"alignCorners": False} if kind.copies else {}
    listed = kit.provide(
        "scale_values", kit.given(lambda *values: [*values] or [0] * axes, *scale_names)
    )
    action = "The gradient of resizing" if is_gradient else "Resizes"
    op(
        "aclnnUpsample" + name,
        f"aclnn_upsample_{header}.h",
        Input(source, dtypes, ranks=rank, formats=formats, alias="self"),
        kit.Ints("outputSize", lengths=[axes]),
        kit.Ints("inputSize", lengths=rank),
        kit.Bool("alignCorners", const=const_corners),
        *(kit.Real(each, scale_type) for each in scale_names),
        Output(result, alias="out", formats=formats),
        fixed=fixed,
        checks=[
            *first,
            out_dtypes or kit.same_dtype("self", "out"),
            listed,
            kit.provide("plan", _plan),
            *checks,
        ],
        widens=is_gradient or not kind.copies,
        copies="self" if kind.copies and not is_gradient else "",
        masks="" if kind.copies or is_gradient else "self",
        products=products,
        summary=f"{action} {axes}-D images by {kind.value}.",
    )(_gradient if is_gradient else resize)
