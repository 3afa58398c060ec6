"""Copies every window of an image into a column, and adds columns back."""

import math

from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Input,
    Ints,
    Output,
    Shape,
    dtypes,
    invalid,
    op,
)
from aclnn_emu._ops.spatial import Windows, at_least

_WINDOW = [Ints(name, lengths=[2]) for name in ("kernelSize", "dilation", "padding", "stride")]


def _windows_over(a: Arguments, name: str, size: Shape) -> Windows:
    kernel, stride, dilation = (at_least(a, n, 1) for n in ("kernelSize", "stride", "dilation"))
    padding = at_least(a, "padding", 0)
    windows = Windows.of(size, kernel, stride, padding, padding, dilation)
    windows.require_fit(name)
    return windows


def _columns_shape(a: Arguments) -> Shape:
    *batch, channels, height, width = a.self.shape
    if not channels * height * width:
        raise invalid(f"self is {a.self}; only its batch can be empty")
    a.windows = _windows_over(a, "self", (height, width))
    return (*batch, channels * math.prod(a.kernelSize), math.prod(a.windows.steps))


@op(
    "aclnnIm2col",
    "aclnn_im2col.h",
    Input(
        "self",
        {"*": FLOATS, "950": REALS | WIDE_UNSIGNED | BOOL | dtypes("COMPLEX32 COMPLEX64")},
        ranks=[3, 4],
    ),
    *_WINDOW,
    Output("out", const=True, shape=_columns_shape),
    widens=False,
    products=SINCE_A2,
    gaps="COMPLEX32",
)
def im2col(self: Array, *geometry: Shape, windows: Windows) -> Array:
    """Copies each window of an image into a column."""
    return windows.view(windows.padded(self))


def _image_shape(a: Arguments) -> Shape:
    *batch, rows, columns = a.gradOutput.shape
    a.windows = _windows_over(a, "inputSize", at_least(a, "inputSize", 0))
    area, count = math.prod(a.kernelSize), math.prod(a.windows.steps)
    if rows % area or columns != count:
        wanted = f"a multiple of {area} rows and {count} columns"
        raise invalid(f"gradOutput is {a.gradOutput}; these windows need {wanted}")
    return (*batch, rows // area, *a.inputSize)


@op(
    "aclnnIm2colBackward",
    "aclnn_im2col_backward.h",
    Input("gradOutput", FLOATS, ranks=[2, 3]),
    Ints("inputSize", lengths=[2]),
    *_WINDOW,
    Output("out", FLOATS, shape=_image_shape),
    products=SINCE_A2,
)
def col2im(columns: Array, *geometry: Shape, windows: Windows) -> Array:
    """Adds each column back into its window of an image."""
    values = columns.reshape(-1, *windows.kernel, *windows.steps)
    canvas, images = windows.canvas(values.shape[:1], values.dtype)
    windows.accumulate(windows.view(canvas), values)
    return images
