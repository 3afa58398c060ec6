"""The gradients of convolutions."""

import operator
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution import faults, limits
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.convolution.geometry import (
    FORMATS,
    GAPS,
    PLAN_AXES,
    PLAN_CORRELATION,
    PLAN_WINDOWS,
    TYPES,
    require_format,
    require_length,
    reversed_slide,
    time_major,
)
from aclnn_emu._ops.cube import FLOAT32, MATH_TYPE, Cube, plan_cube
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image, Windows, require_at_least

_HEADER = "aclnn_convolution_backward.h"
_HALVES = kit.FLOATS - {DType.FLOAT}
_Mask = tuple[bool, ...]


class _Gradients(NamedTuple):
    gradInput: TensorInfo | None
    gradWeight: TensorInfo | None
    gradBias: TensorInfo | None


def _wanted_outputs(gradients: _Gradients, outputMask: _Mask) -> None:
    if len(outputMask) != len(gradients):
        raise kit.missing("an outputMask of 3 values")
    for name, each, is_wanted in zip(gradients._fields, gradients, outputMask, strict=True):
        if is_wanted and each is None:
            raise kit.missing(name)


def _dtypes_and_formats(
    gradOutput: TensorInfo,
    input: TensorInfo,
    weight: TensorInfo,
    gradients: _Gradients,
    transposed: bool,
    outputMask: _Mask,
    chip: kit.Chip,
) -> None:
    if chip.has_register_kernels:
        kit.require_same_dtype(input, gradients.gradInput)
        kit.require_same_dtype(gradOutput, gradients.gradBias)
        if weight.dtype.bits > 8:
            kit.require_same_dtype(weight, gradients.gradWeight)
    for each in (gradOutput, input, weight, gradients.gradInput, gradients.gradWeight):
        require_format(each, FORMATS[input.rank], *["ND"] * (input.rank == 3))
    if (not transposed and chip.has_split_cores) or (outputMask[2] and input.size):
        require_format(gradients.gradBias, "ND")


def _float8_limits(
    gradOutput: TensorInfo,
    input: TensorInfo,
    weight: TensorInfo,
    gradients: _Gradients,
    transposed: bool,
    outputMask: _Mask,
) -> None:
    """As in convolution_backward_checker.cpp."""
    tensors = [each for each in (gradOutput, input, weight, *gradients) if each]
    narrow = next((each for each in tensors if each.dtype is DType.FLOAT8_E4M3FN), None)
    if not narrow:
        return
    if transposed or outputMask[1] or (outputMask[0] and gradients.gradWeight):
        rule = "a card then requires that gradWeight is null, and that transposed is false"
        raise invalid(f"{narrow.name} has dtype {narrow.dtype}; {rule}")
    if outputMask[0]:
        kit.require_same_dtype(narrow, tensors)
    if outputMask[2] and narrow is gradOutput and input.size:  # aclnn_convolution_backward.cpp
        raise kit.refused(f"gradOutput has dtype {narrow.dtype}, of which a card finds no gradBias")


def _cube(
    gradOutput: TensorInfo,
    input: TensorInfo,
    weight: TensorInfo,
    chip: kit.Chip,
    cubeMathType: int,
) -> Cube:
    operands = gradOutput.dtype, input.dtype, weight.dtype
    cube = plan_cube(chip, cubeMathType, *operands, modes=range(4), narrows_bf16=True)
    return limits.with_result(cube, gradOutput, input, weight)


def _paddings(
    input: TensorInfo, stride: Shape, padding: Shape, outputPadding: Shape, transposed: bool
) -> None:
    axes = input.rank - 2
    for name, values in (("padding", padding), ("outputPadding", outputPadding)):
        require_length(name, values, axes, 4 if axes == 2 else axes)
    given = f"outputPadding is {list(require_at_least('outputPadding', outputPadding, 0))}"
    if not transposed and any(outputPadding):
        raise invalid(f"{given}; only a transposed convolution has any")
    if axes == 3 and any(x >= y for x, y in zip(outputPadding, stride, strict=False)):
        raise invalid(f"{given}; each value must be below the stride")


def _real_output_padding(
    gradOutput: TensorInfo, windows: Windows, transposed: bool, outputPadding: Shape
) -> Shape:
    """A card convolves gradOutput, and so takes any size that leads back to that of input."""
    if not transposed:
        return outputPadding
    extras = []
    for slide, size, given in zip(
        windows.slides, gradOutput.shape[2:], outputPadding, strict=False
    ):
        extra = size - reversed_slide(slide, 0).size
        extras.append(extra if 0 <= extra < slide.stride else given)
    return tuple(extras)


def _shapes(
    gradOutput: TensorInfo,
    input: TensorInfo,
    weight: TensorInfo,
    gradients: _Gradients,
    biasSizes: Shape | None,
    transposed: bool,
    outputMask: _Mask,
    image: Image,
    windows: Windows,
    result_shape: Shape,
) -> None:
    if input.size and weight.size:
        kit.require_shape(gradOutput, result_shape)
        kit.require_not_empty(gradOutput)
    elif outputMask[0] and all(image.outer):
        raise invalid(
            f"input is {input} and weight is {weight}; with an empty operand, "
            "gradInput needs an empty batch or no channels"
        )
    elif outputMask[2] and biasSizes != result_shape[1:2]:
        raise invalid(f"biasSizes must be [{result_shape[1]}] when an operand is empty")
    elif not transposed:
        windows.require_fit("input")
    elif not weight.shape[0]:
        raise invalid(f"weight is {weight}; when transposed, its first size cannot be 0")
    shapes = input.shape, weight.shape, gradOutput.shape[1:2]
    for each, shape, is_wanted in zip(gradients, shapes, outputMask, strict=True):
        if is_wanted or gradOutput.size:
            kit.require_shape(each, shape)


def _last_copies(
    gradOutput: TensorInfo,
    input: TensorInfo,
    weight: TensorInfo,
    gradients: _Gradients,
    transposed: bool,
    outputMask: _Mask,
    correlation: Correlation,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    wanted = [
        each if is_wanted else None for each, is_wanted in zip(gradients, outputMask, strict=True)
    ]
    if not (input.size and weight.size):
        if not chip.has_split_cores:
            kit.require_not_empty(gradOutput, weight)
        for each in wanted[1:]:  # zeros like the weight
            kit.require_result_dtype(each, weight.dtype)
    elif input.rank == 3:
        is_product = (
            input.format_name == "NCL" and not transposed and limits.is_one_product(correlation)
        )
        if chip.has_register_kernels and is_product:
            kit.note_copy_onto_itself(planning, *wanted[:2])
            return
        for each in filter(None, wanted[:2]):
            if each.format_name != "NCL":
                raise kit.refused(f"{each.name} has format {each.format_name}; a card requires NCL")


def _is_product(correlation: Correlation) -> bool:
    """Windows that tile the image, whose gradient a card finds by multiplying matrices."""
    return correlation.groups == 1 and all(
        each.stride == each.kernel == each.reach
        and each.size == each.padded == each.steps * each.kernel
        for each in correlation.windows.slides
    )


def _kernels_take(
    gradOutput: TensorInfo,
    input: TensorInfo,
    weight: TensorInfo,
    stride: Shape,
    transposed: bool,
    outputPadding: Shape,
    outputMask: _Mask,
    correlation: Correlation,
    cube: Cube,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """The 950 has only the kernels for 3-D."""
    if not (input.size and gradOutput.size and any(outputMask[:2])):
        return
    is_3d = input.rank == 5 or chip.has_register_kernels
    if is_3d:
        limits.has_few_groups(correlation.groups, gradOutput)
    if transposed and (is_3d or outputMask[0]) and any(map(operator.ge, outputPadding, stride)):
        given = f"outputPadding is {list(outputPadding)}"
        raise kit.refused(f"{given}; for the gradients, each value must be below the stride")
    is_product = limits.is_one_product(correlation) or _is_product(correlation)
    if input.rank == 5 and outputMask[1] and chip.has_buffer_kernels:
        limits.require_3d_weight_gradient(correlation, cube)
    if input.rank == 5 and outputMask[0]:
        if transposed:
            limits.require_3d_windows(correlation, cube.result)
            limits.require_short_axes(chip, gradOutput, input, weight)
        elif not is_product and limits.needs_open_kernel(correlation, cube):
            limits.require_3d_spreading(correlation, cube, chip)
        elif not is_product and chip.has_buffer_kernels:
            faults.warn_of_narrowed_gradient(input, correlation, planning)
    elif is_3d and transposed and outputMask[0]:
        # The page allows any windows, but aclnn_convolution_backward.cpp passes them to Conv3DV2.
        excess = limits.excess_in_3d(correlation, cube.result)
        if excess := excess or limits.excess_size(chip, gradOutput, input, weight):
            planning.warn_of_product(f"{chip.family} finds gradInput in 3-D, and cannot: {excess}")
    elif chip.has_buffer_kernels and not (is_3d or transposed or is_product):
        faults.warn_of_wide_gradient(correlation, planning)


def _bias_gradient(gradOutput: Array, axes: Shape) -> Array:
    """A card sums in the dtype of gradOutput, whatever that of gradBias."""
    return kit.convert(kit.convert(gradOutput, FLOAT32).sum(axes), gradOutput.dtype)


def _limits_in_3d(
    gradOutput: TensorInfo,
    input: TensorInfo,
    weight: TensorInfo,
    gradWeight: TensorInfo,
    groups: int,
    outputMask: _Mask,
    cube: Cube,
    chip: kit.Chip,
) -> None:
    if input.rank < 5 or chip.has_register_kernels or not gradOutput.size:
        return
    if not chip.has_buffer_kernels:
        raise invalid(f"{chip.family} lacks the gradients of a 3-D convolution")
    inputs = {gradOutput.dtype, input.dtype, weight.dtype}
    is_narrow = cube.as_float16 or (len(inputs) == 1 and inputs <= _HALVES)
    if outputMask[1] and groups > 1 and gradWeight.dtype is DType.FLOAT and is_narrow:
        raise invalid(
            f"with groups in 3-D, {chip.family} makes no FLOAT gradWeight from 16-bit floats"
        )


@op(
    "aclnnConvolutionBackward",
    _HEADER,
    Input("gradOutput", TYPES, promotes=False),
    Input("input", TYPES, promotes=False, ranks=FORMATS),
    Input("weight", TYPES, promotes=False),
    kit.Ints("biasSizes", optional=True),
    kit.Ints("stride"),
    kit.Ints("padding"),
    kit.Ints("dilation"),
    kit.Bool("transposed"),
    kit.Ints("outputPadding"),
    kit.Value("groups", "int"),
    kit.Bools("outputMask"),
    MATH_TYPE,
    *(Output(name, TYPES, optional=True, broadcasts=True) for name in _Gradients._fields),
    checks=[
        kit.provide("gradients", _Gradients),
        _wanted_outputs,
        kit.same_rank("input", "weight", "gradOutput"),
        _dtypes_and_formats,
        _float8_limits,
        kit.provide("cube", _cube),
        _paddings,
        PLAN_AXES,
        PLAN_WINDOWS,
        kit.provide("outputPadding", _real_output_padding),
        PLAN_CORRELATION,
        _shapes,
        _limits_in_3d,
        _kernels_take,
        _last_copies,
    ],
    widens=False,
    gaps=GAPS,
)
def convolution_backward(
    gradOutput: Array,
    input: Array,
    weight: Array,
    launch: kit.Launch,
    cube: Cube,
    correlation: Correlation,
    transposed: bool,
    outputMask: _Mask,
    gradWeight: TensorInfo,
    chip: kit.Chip,
) -> list[Any]:
    """The gradients of a convolution's input, weight and bias, as outputMask selects them."""
    results: list[Any] = [0 if is_wanted else None for is_wanted in outputMask]
    if not (input.size and weight.size):
        return results
    if outputMask[2]:
        results[2] = _bias_gradient(gradOutput, (0, *range(2, gradOutput.ndim)))
    grad = cube.load(launch, "gradOutput", gradOutput)
    if outputMask[0]:
        back = correlation.features if transposed else correlation.images
        results[0] = cube.store(back(grad, cube.load(launch, "weight", weight)))
    if outputMask[1]:
        x = cube.load(launch, "input", input)
        results[1] = correlation.weight(grad, x) if transposed else correlation.weight(x, grad)
        widens = cube.result is not DType.FLOAT and gradWeight.dtype is DType.FLOAT
        if widens and correlation.groups > 1 and not chip.has_register_kernels:
            results[1] = kit.rounded(results[1], DType.FLOAT16)  # aclnn_convolution_backward.cpp
    return results


def _gradients_keep_dtypes(
    input: TensorInfo, weight: TensorInfo, bias: TensorInfo, gradients: _Gradients, chip: kit.Chip
) -> None:
    if chip.has_register_kernels:
        for pair in zip((input, weight, bias), gradients, strict=True):
            kit.require_same_dtype(*pair)
    elif input.size and weight.size:  # aclnn_convolution_backward.cpp does not cast these
        kit.require_result_dtype(gradients.gradInput, input.dtype)
        kit.require_result_dtype(gradients.gradWeight, weight.dtype)


@op(
    "aclnnConvTbcBackward",
    _HEADER,
    *(
        Input(name, kit.FLOATS, promotes=False, ranks=[3], formats="ND NCL", alias=alias)
        for name, alias in (("self", "gradOutput"), ("input", ""), ("weight", ""))
    ),
    Input("bias", kit.FLOATS, promotes=False, formats="ND"),
    kit.Value("pad"),
    MATH_TYPE,
    Output("gradInput", kit.FLOATS, shape="input", formats="ND NCL", broadcasts=True),
    Output("gradWeight", kit.FLOATS, shape="weight", formats="ND NCL", broadcasts=True),
    Output("gradBias", kit.FLOATS, shape="bias", formats="ND"),
    checks=[
        kit.not_empty("gradOutput"),
        kit.provide("correlation", kit.given(time_major, output="gradOutput")),
        kit.provide("cube", _cube),
        kit.provide("gradients", _Gradients),
        _gradients_keep_dtypes,
        faults.warn_of_single_channel,
    ],
    widens=False,
    products=kit.SINCE_910,
)
def conv_tbc_backward(
    gradOutput: Array,
    input: Array,
    weight: Array,
    launch: kit.Launch,
    cube: Cube,
    correlation: Correlation,
) -> tuple[Any, Any, Array]:
    """The gradients of aclnnConvTbc; self is that of its output."""
    if not (input.size and weight.size):  # aclnn_convolution_backward.cpp takes self for ones
        return 0, 0, np.full(gradOutput.shape[2], gradOutput[..., 0].size, FLOAT32)
    bias = _bias_gradient(gradOutput, (0, 1))
    grad = np.moveaxis(cube.load(launch, "self", gradOutput), 0, 2)
    x, weight = cube.load(launch, "input", input), cube.load(launch, "weight", weight)
    images = np.moveaxis(correlation.images(grad, weight.T), 2, 0)
    return cube.store(images), correlation.weight(np.moveaxis(x, 0, 2), grad).T, bias
