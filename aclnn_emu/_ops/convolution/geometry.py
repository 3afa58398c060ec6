"""The checks that a convolution shares with its gradient."""

from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.old_kit import FLOATS, Arguments, Shape, dtypes, invalid
from aclnn_emu._ops.spatial import Image, Slide, Windows, at_least

TYPES = {"*": FLOATS, "950": FLOATS | dtypes("HIFLOAT8 FLOAT8_E4M3FN")}
FORMATS = {3: "NCL", 4: "NCHW", 5: "NCDHW"}
GAPS = "HIFLOAT8"


def require_format(a: Arguments, name: str, *allowed: str) -> None:
    if a[name] and a[name].format_name not in allowed:
        given = f"{a.name_of(name)} is {a[name]} in format {a[name].format_name}"
        raise invalid(f"{given}; allowed: {', '.join(allowed)}")


def require_length(a: Arguments, name: str, *allowed: int) -> None:
    if len(a[name]) not in allowed:
        listed = ", ".join(map(str, sorted(set(allowed))))
        raise invalid(f"{name} has {len(a[name])} values; allowed here: {listed}")


def _require_channels(a: Arguments, channels: int, filters: int, width: int) -> None:
    given = f"{a.name_of('input')} has {channels} channels, weight is {a.weight}"
    if a.groups < 1 or filters % a.groups:
        raise invalid(f"groups is {a.groups}; it must divide the first size of weight, {filters}")
    if channels != (filters if a.transposed else width * a.groups):
        rule = "its first size" if a.transposed else "its second size times groups"
        raise invalid(f"{given} and groups is {a.groups}; the channels must equal {rule}")


def plan_correlation(a: Arguments, image: Image, kernel: Image, extra: Shape) -> Shape:
    """Sets `a.correlation`, and returns the result's shape. `extra` is the output padding.

    With two values for each axis, the padding lists its start and then its end.
    """
    axes, (batch, channels), (filters, width) = len(image.size), image.outer, kernel.outer
    require_length(a, "stride", axes)
    require_length(a, "dilation", axes)
    stride, dilation = at_least(a, "stride", 1), at_least(a, "dilation", 1)
    padding = at_least(a, "padding", 0)
    before, after = (padding, padding) if len(padding) == axes else (padding[::2], padding[1::2])
    _require_channels(a, channels, filters, width)
    windows = Windows.of(image.size, kernel.size, stride, before, after, dilation)
    if not a.transposed:
        if a.input.size:
            windows.require_fit(a.name_of("input"))
        a.correlation = Correlation(windows, a.groups)
        return image._replace(outer=(batch, filters)).shape_with(windows.steps)
    slides = [_reversed(*pair) for pair in zip(windows.slides, extra, strict=True)]
    a.correlation = Correlation(Windows(*slides), a.groups)
    size = tuple(each.size for each in slides)
    return image._replace(outer=(batch, width * a.groups)).shape_with(size)


def _reversed(slide: Slide, extra: int) -> Slide:
    """The slide that takes `slide.size` steps. Extra padding is only ever at the end."""
    covered = (slide.size - 1) * slide.stride + slide.reach
    return slide._replace(size=covered - slide.before - slide.after + extra, limit=slide.size)
