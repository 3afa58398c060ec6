"""Copies every window of an image into a column, and adds columns back."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution.regions import Index, regions
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.relabelling import require_format_fits
from aclnn_emu._ops.spatial import Windows, require_at_least

_WINDOW = [kit.Ints(name, lengths=[2]) for name in ("kernelSize", "dilation", "padding", "stride")]


def _windows(
    size: Shape, kernelSize: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Windows:
    for name, values in (("kernelSize", kernelSize), ("stride", stride), ("dilation", dilation)):
        require_at_least(name, values, 1)
    require_at_least("padding", padding, 0)
    return Windows.of(size, kernelSize, stride, padding, padding, dilation)


def _among_columns(steps: Index) -> Index:
    """They have the two axes of the kernel before those of the steps."""
    return (*steps[:2], slice(None), slice(None), *steps[2:])


def _image_size(self: TensorInfo) -> Shape:
    if not math.prod(self.shape[-3:]):
        raise invalid(f"self is {self}; only its batch can be empty")
    return self.shape[-2:]


def _columns_shape(self: TensorInfo, windows: Windows) -> Shape:
    return (*self.shape[:-3], self.shape[-3] * math.prod(windows.kernel), math.prod(windows.steps))


def _columns_can_be_copied(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    require_format_fits(out)
    kit.require_cast_kernel(out, self.dtype, chip)


@op(
    "aclnnIm2col",
    "aclnn_im2col.h",
    Input(
        "self",
        {
            "*": kit.FLOATS,
            "950": kit.REALS | kit.WIDE_UNSIGNED | kit.BOOL | kit.dtypes("COMPLEX32 COMPLEX64"),
        },
        ranks=[3, 4],
    ),
    *_WINDOW,
    Output("out", const=True, shape=_columns_shape, any_shape=True),
    checks=[
        kit.provide("size", _image_size),
        kit.provide("windows", _windows),
        lambda windows: windows.require_fit("self"),
        _columns_can_be_copied,
    ],
    widens=False,
    products=kit.SINCE_A2,
    gaps="COMPLEX32",
)
def im2col(self: Array, windows: Windows) -> Array:
    """Copies each window of an image into a column."""
    images = self.reshape(-1, *self.shape[-3:])
    columns = np.empty((*images.shape[:2], *windows.kernel, *windows.steps), self.dtype)
    for part, source, steps in regions(windows, images, columns):
        columns[_among_columns(steps)] = part.view(part.padded(images[source]))
    return columns


def _image_shape(gradOutput: TensorInfo, windows: Windows) -> Shape:
    *batch, rows, columns = gradOutput.shape
    area, count = math.prod(windows.kernel), math.prod(max(each, 0) for each in windows.steps)
    if rows % area or columns != count:
        wanted = f"a multiple of {area} rows and {count} columns"
        raise invalid(f"gradOutput is {gradOutput}; these windows need {wanted}")
    return (*batch, rows // area, *windows.size)


def _columns_fill_image(gradOutput: TensorInfo, out: TensorInfo, windows: Windows) -> None:
    """Without columns, no window need fit, and a card writes nothing."""
    if gradOutput.size:
        windows.require_fit("inputSize")
    kit.require_shape(out, _image_shape(gradOutput, windows))
    kit.stop_if_empty(gradOutput)
    require_format_fits(out)


@op(
    "aclnnIm2colBackward",
    "aclnn_im2col_backward.h",
    Input("gradOutput", kit.FLOATS, ranks=[2, 3]),
    kit.Ints("inputSize", lengths=[2]),
    *_WINDOW,
    Output("out", kit.FLOATS, shape=_image_shape, any_shape=True, casts=True),
    checks=[
        kit.provide("size", lambda inputSize: require_at_least("inputSize", inputSize, 0)),
        kit.provide("windows", _windows),
        _columns_fill_image,
    ],
    products=kit.SINCE_A2,
)
def col2im(gradOutput: Array, windows: Windows) -> Array:
    """Adds each column back into its window of an image."""
    columns = gradOutput.reshape(-1, 1, *windows.kernel, *windows.steps)
    images = np.zeros((len(columns), 1, *windows.size), columns.dtype)
    for part, target, steps in regions(windows, images, columns):
        canvas = part.zeros(images[target].shape[:2], columns.dtype)
        part.accumulate(part.view(canvas), columns[_among_columns(steps)])
        images[target] += part.unpadded(canvas)
    return images
