"""What every upsampler and every gradient of one is made of: parameters, checks and a body."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.filters import Filter, Resizing, matrix_for
from aclnn_emu._ops.image.separable import along_axes
from aclnn_emu._ops.image.statuses import found_late
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image, require_at_least

_SCALE_NAMES = {1: "scales", 2: "scalesH scalesW", 3: "scalesD scalesH scalesW"}
_LARGEST_SIZE = (1 << 31) - 1


class Resize(NamedTuple):
    """A plan: the images before resizing, and what happens to each spatial axis."""

    image: Image
    axes: list[Resizing]

    @property
    def keeps_size(self) -> bool:
        return all(each.size == each.new_size for each in self.axes)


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
    trusts: str,
    chip: kit.Chip,
) -> Resize:
    require_at_least("outputSize", outputSize, 1)
    image = Image.of(self, len(outputSize))
    if inputSize:
        image = _images_of_gradient(image, require_at_least("inputSize", inputSize, 0))
    if not all(image.size):
        raise invalid(f"the images before resizing have the size {list(image.size)}; none can be 0")
    if inputSize:
        kit.require_shape(self, image.shape_with(outputSize))
    wanted = image.shape_with(image.size if inputSize else outputSize)
    found = Image.of(out, len(outputSize)).outer if out.rank == self.rank else ()
    is_trusted = ("size" if found == image.outer else "batch") in trusts
    is_late = is_trusted and image.outer[1] > 0
    if is_late and out.shape != wanted and ("size" in trusts or out.shape[2:] == wanted[2:]):
        kit.stop_if_empty(self, out)
    with found_late(is_late):
        kit.require_shape(out, wanted)
    if not chip.has_register_kernels and max(*self.shape, *out.shape) > _LARGEST_SIZE:
        raise invalid(f"a size of {self} or {out} is beyond 2^31 - 1, the limit on {chip.family}")
    rows = zip(image.size, outputSize, scale_values, strict=True)
    return Resize(image, [Resizing(kind, *row, alignCorners) for row in rows])


def sized_by_gradient(except_on: str = "") -> kit.Step:
    """For the kernels that ignore the batch and channels in inputSize, and mostly outputSize."""

    def check(
        self: TensorInfo, outputSize: Shape, inputSize: Shape, chip: kit.Chip
    ) -> tuple[Shape, Shape]:
        size = outputSize if chip.family in except_on.split() else self.shape[2:]
        return size, (*self.shape[:2], *inputSize[2:])

    return kit.provide(("outputSize", "inputSize"), check)


def has_channels(self: TensorInfo, plan: Resize) -> None:
    if not plan.image.outer[1]:
        raise invalid(f"{self.name} is {self}; only its batch can be empty")


def out_in_same_order(self: TensorInfo, out: TensorInfo, plan: Resize) -> None:
    """For the operators that read the sizes of out by its own format."""
    labelled = Image.of(out, len(plan.axes))
    if plan.image.shape_with(labelled.size) != out.shape:
        found = f"{out.name} has format {out.format_name}"
        raise invalid(
            f"{found}; it must order its sizes as {self.name} does, in {self.format_name}"
        )


def writes_out_itself_on_950(
    self: TensorInfo, out: TensorInfo, chip: kit.Chip, planning: kit.Planning
) -> None:
    if chip.has_register_kernels and self.dtype in kit.FLOATS:
        kit.note_copy_onto_itself(planning, out)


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
    any_length: bool = False,
    skips_if_empty: str = "",
    trusts: str = "",
) -> None:
    """Declares one, or its gradient if `tensors` starts with one. `first` precede the shapes.

    `trusts` has "size" if the vendor's checks do not look at the size of the result's images, and
    "batch" if they do not look at its rank, batch and channels.
    """
    (source, result), rank = tensors.split(), [axes + 2]
    is_gradient = source.startswith("grad")
    scale_names = (_SCALE_NAMES[axes] if scales is None else scales).split()
    fixed: dict[str, object] = {"kind": kind, "trusts": trusts}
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
        kit.Ints("outputSize") if any_length else kit.Ints("outputSize", lengths=[axes]),
        kit.Ints("inputSize", lengths=rank),
        kit.Bool("alignCorners", const=const_corners),
        *(kit.Real(each, scale_type) for each in scale_names),
        Output(result, alias="out", formats=formats),
        fixed=fixed,
        skips_if_empty=skips_if_empty,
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
