"""The checks that a convolution shares with its gradient."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.kit import Shape, TensorInfo, invalid
from aclnn_emu._ops.spatial import Image, Slide, Windows, require_at_least

TYPES = {"*": kit.FLOATS, "950": kit.FLOATS | kit.dtypes("HIFLOAT8 FLOAT8_E4M3FN")}
FORMATS = {3: "NCL", 4: "NCHW", 5: "NCDHW"}
GAPS = "HIFLOAT8"


def require_format(tensor: TensorInfo | None, *allowed: str) -> None:
    if tensor and tensor.format_name not in allowed:
        given = f"{tensor.name} is {tensor} in format {tensor.format_name}"
        raise invalid(f"{given}; allowed: {', '.join(allowed)}")


def require_length(name: str, values: Shape, *allowed: int) -> None:
    if len(values) not in allowed:
        listed = ", ".join(map(str, sorted(set(allowed))))
        raise invalid(f"{name} has {len(values)} values; allowed here: {listed}")


def _axes(input: TensorInfo, weight: TensorInfo) -> tuple[Image, Image]:
    return Image.of(input, input.rank - 2), Image.of(weight, input.rank - 2)


def _windows(
    image: Image, kernel: Image, stride: Shape, padding: Shape, dilation: Shape
) -> Windows:
    """With two values for each axis, the padding lists its start and then its end."""
    axes = len(image.size)
    require_length("stride", stride, axes)
    require_length("dilation", dilation, axes)
    require_at_least("stride", stride, 1)
    require_at_least("dilation", dilation, 1)
    require_at_least("padding", padding, 0)
    before, after = (padding, padding) if len(padding) == axes else (padding[::2], padding[1::2])
    return Windows.of(image.size, kernel.size, stride, before, after, dilation)


def _correlation(
    input: TensorInfo,
    weight: TensorInfo,
    image: Image,
    kernel: Image,
    windows: Windows,
    groups: int,
    transposed: bool,
    outputPadding: Shape,
) -> tuple[Correlation, Shape]:
    """With the shape of its result."""
    (batch, channels), (filters, width) = image.outer, kernel.outer
    if groups < 1 or filters % groups:
        raise invalid(f"groups is {groups}; it must divide the first size of weight, {filters}")
    if channels != (filters if transposed else width * groups):
        given = f"{input.name} has {channels} channels, weight is {weight}"
        rule = "its first size" if transposed else "its second size times groups"
        raise invalid(f"{given} and groups is {groups}; the channels must equal {rule}")
    if transposed:
        windows = Windows(*map(reversed_slide, windows.slides, outputPadding))
        outer, size = (batch, width * groups), windows.size
    else:
        if input.size:
            windows.require_fit(input.name)
        else:
            windows = truncating(windows)
        outer, size = (batch, filters), windows.steps
    return Correlation(windows, groups), image._replace(outer=outer).shape_with(size)


def truncating(windows: Windows) -> Windows:
    """As C divides: a window that overhangs the image by less than a stride takes one step."""
    return Windows(
        *(
            each._replace(limit=1 - (each.reach - each.padded) // each.stride)
            if each.reach > each.padded
            else each
            for each in windows.slides
        )
    )


def reversed_slide(slide: Slide, extra: int) -> Slide:
    """The slide that takes `slide.size` steps. Extra padding is only ever at the end."""
    covered = (slide.size - 1) * slide.stride + slide.reach
    return slide._replace(size=covered - slide.before - slide.after + extra, limit=slide.size)


PLAN_AXES = kit.provide(("image", "kernel"), _axes)
PLAN_WINDOWS = kit.provide("windows", _windows)
PLAN_CORRELATION = kit.provide(("correlation", "result_shape"), _correlation)


def time_major(
    input: TensorInfo, weight: TensorInfo, bias: TensorInfo, output: TensorInfo, pad: int
) -> Correlation:
    """For [time, batch, channels], with a weight of [kernel, channels, filters]."""
    (time, batch, channels), (kernel, width, filters) = input.shape, weight.shape
    if channels != width:
        raise invalid(f"{input.name} is {input} and weight is {weight}; their channels differ")
    if pad < 0:
        raise invalid(f"pad is {pad}; it cannot be negative")
    windows = Windows(Slide(time, kernel, before=pad, after=pad))
    kit.require_shape(bias, (filters,))
    kit.require_shape(output, (*windows.steps, batch, filters))
    return Correlation(windows, 1)
