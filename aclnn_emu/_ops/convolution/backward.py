"""The gradients of convolutions."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import SINCE_910
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.convolution.forward import plan_time_major
from aclnn_emu._ops.convolution.geometry import (
    FORMATS,
    GAPS,
    TYPES,
    plan_correlation,
    require_format,
    require_length,
)
from aclnn_emu._ops.cube import FLOAT32, MATH_TYPE, Cube, cube_for
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Bool,
    Bools,
    DType,
    Input,
    Ints,
    Launch,
    Output,
    Value,
    convert,
    invalid,
    missing,
    not_empty,
    op,
    require_shape,
    same_dtype,
    same_rank,
)
from aclnn_emu._ops.spatial import Image, at_least

_HEADER = "aclnn_convolution_backward.h"
_HALVES = FLOATS - {DType.FLOAT}
_GRADIENTS = ("gradInput", "gradWeight", "gradBias")


def _wanted_outputs(a: Arguments) -> None:
    if len(a.outputMask) != len(_GRADIENTS):
        raise missing("an outputMask of 3 values")
    for name, is_wanted in zip(_GRADIENTS, a.outputMask, strict=True):
        if is_wanted and a[name] is None:
            raise missing(name)


def _dtypes_and_formats(a: Arguments) -> None:
    if a.chip.has_register_kernels:
        same_dtype("input", "gradInput")(a)
        same_dtype("gradOutput", "gradBias")(a)
        if a.weight.dtype.bits > 8:
            same_dtype("weight", "gradWeight")(a)
    for name in ("gradOutput", "input", "weight", "gradInput", "gradWeight"):
        require_format(a, name, FORMATS[a.input.rank], *["ND"] * (a.input.rank == 3))
    if not a.transposed and a.chip.has_split_cores:
        require_format(a, "gradBias", "ND")
    dtypes = (a.gradOutput.dtype, a.input.dtype, a.weight.dtype)
    a.cube = cube_for(a, *dtypes, modes=range(4), narrows_bf16=True)


def _paddings(a: Arguments) -> None:
    axes = a.input.rank - 2
    for name in ("padding", "outputPadding"):
        require_length(a, name, axes, 4 if axes == 2 else axes)
    given = f"outputPadding is {list(at_least(a, 'outputPadding', 0))}"
    if not a.transposed and any(a.outputPadding):
        raise invalid(f"{given}; only a transposed convolution has any")
    if axes == 3 and any(x >= y for x, y in zip(a.outputPadding, a.stride, strict=False)):
        raise invalid(f"{given}; each value must be below the stride")


def _plan(a: Arguments) -> None:
    axes = a.input.rank - 2
    image, kernel = Image.of(a.input, axes), Image.of(a.weight, axes)
    shape = plan_correlation(a, image, kernel, a.outputPadding[:axes])
    if a.input.size and a.weight.size:
        require_shape("gradOutput", a.gradOutput, shape)
        not_empty("gradOutput")(a)
    elif a.outputMask[0] and all(image.outer):
        raise invalid(
            f"input is {a.input} and weight is {a.weight}; with an empty operand, "
            "gradInput needs an empty batch or no channels"
        )
    elif a.outputMask[2] and a.biasSizes != shape[1:2]:
        raise invalid(f"biasSizes must be [{shape[1]}] when an operand is empty")
    elif not a.transposed:
        a.correlation.windows.require_fit("input")
    for name, wanted in zip(
        _GRADIENTS, (a.input.shape, a.weight.shape, a.gradOutput.shape[1:2]), strict=True
    ):
        if a[name] and (a.outputMask[_GRADIENTS.index(name)] or a.gradOutput.size):
            require_shape(name, a[name], wanted)


def _limits_in_3d(a: Arguments) -> None:
    if a.input.rank < 5 or a.chip.has_register_kernels or not a.gradOutput.size:
        return
    if not a.chip.has_buffer_kernels:
        raise invalid(f"{a.family} lacks the gradients of a 3-D convolution")
    inputs = {a.gradOutput.dtype, a.input.dtype, a.weight.dtype}
    is_narrow = a.cube.as_float16 or (len(inputs) == 1 and inputs <= _HALVES)
    if a.outputMask[1] and a.groups > 1 and a.gradWeight.dtype is DType.FLOAT and is_narrow:
        raise invalid(
            f"with groups in 3-D, {a.family} makes no FLOAT gradWeight from 16-bit floats"
        )


@op(
    "aclnnConvolutionBackward",
    _HEADER,
    Input("gradOutput", TYPES, promotes=False),
    Input("input", TYPES, promotes=False, ranks=FORMATS),
    Input("weight", TYPES, promotes=False),
    Ints("biasSizes", optional=True),
    Ints("stride"),
    Ints("padding"),
    Ints("dilation"),
    Bool("transposed"),
    Ints("outputPadding"),
    Value("groups", "int"),
    Bools("outputMask"),
    MATH_TYPE,
    *(Output(name, TYPES, optional=True) for name in _GRADIENTS),
    rules=[
        _wanted_outputs,
        same_rank("input", "weight", "gradOutput"),
        _dtypes_and_formats,
        _paddings,
        _plan,
        _limits_in_3d,
    ],
    widens=False,
    gaps=GAPS,
)
def convolution_backward(
    grad: Array,
    x: Array,
    weight: Array,
    *geometry: object,
    launch: Launch,
    cube: Cube,
    correlation: Correlation,
    transposed: bool,
    outputMask: tuple[bool, ...],
) -> list[Any]:
    """The gradients of a convolution's input, weight and bias, as outputMask selects them."""
    results: list[Any] = [0 if is_wanted else None for is_wanted in outputMask]
    if outputMask[2]:
        results[2] = convert(grad, FLOAT32).sum((0, *range(2, grad.ndim)))
    if not (x.size and weight.size):
        return results
    grad = cube.load(launch, "gradOutput", grad)
    if outputMask[0]:
        back = correlation.features if transposed else correlation.images
        results[0] = back(grad, cube.load(launch, "weight", weight))
    if outputMask[1]:
        x = cube.load(launch, "input", x)
        results[1] = correlation.weight(grad, x) if transposed else correlation.weight(x, grad)
    return results


def _plan_tbc(a: Arguments) -> None:
    plan_time_major(a, "input", "self")
    a.cube = cube_for(a, a.self.dtype, a.input.dtype, a.weight.dtype, modes=range(4))
    if a.chip.has_register_kernels:
        for name, gradient in zip(("input", "weight", "bias"), _GRADIENTS, strict=True):
            same_dtype(name, gradient)(a)


@op(
    "aclnnConvTbcBackward",
    _HEADER,
    *(
        Input(name, FLOATS, promotes=False, ranks=[3], formats="ND NCL")
        for name in ("self", "input", "weight")
    ),
    Input("bias", FLOATS, promotes=False, formats="ND"),
    Value("pad"),
    MATH_TYPE,
    Output("gradInput", FLOATS, shape="input", formats="ND NCL"),
    Output("gradWeight", FLOATS, shape="weight", formats="ND NCL"),
    Output("gradBias", FLOATS, shape="bias", formats="ND"),
    rules=[not_empty("self"), _plan_tbc],
    widens=False,
    products=SINCE_910,
)
def conv_tbc_backward(
    grad: Array,
    x: Array,
    weight: Array,
    *others: object,
    launch: Launch,
    cube: Cube,
    correlation: Correlation,
) -> tuple[Any, Any, Array]:
    """The gradients of aclnnConvTbc; self is that of its output."""
    bias = convert(grad, FLOAT32).sum((0, 1))
    if not (x.size and weight.size):
        return 0, 0, bias
    grad = np.moveaxis(cube.load(launch, "self", grad), 0, 2)
    x, weight = cube.load(launch, "input", x), cube.load(launch, "weight", weight)
    images = np.moveaxis(correlation.images(grad, weight.T), 2, 0)
    return images, correlation.weight(np.moveaxis(x, 0, 2), grad).T, bias
