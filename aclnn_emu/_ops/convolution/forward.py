"""Convolutions."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution import faults, limits, shared_rows
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.convolution.filters import filter_blocks
from aclnn_emu._ops.convolution.geometry import (
    FORMATS,
    GAPS,
    PLAN_AXES,
    PLAN_CORRELATION,
    PLAN_WINDOWS,
    TYPES,
    require_format,
    require_length,
    time_major,
)
from aclnn_emu._ops.cube import FLOAT32, MATH_TYPE, Cube, plan_cube
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image, require_at_least

_HEADER = "aclnn_convolution.h"
_MAX_TRANSPOSED_MARGIN = 255
_UNTRANSPOSED_TYPES = {"*": kit.FLOATS, "950": kit.FLOATS | {DType.HIFLOAT8}}


def _formats(
    input: TensorInfo, weight: TensorInfo, output: TensorInfo, transposed: bool, chip: kit.Chip
) -> None:
    rank = input.rank
    is_plain_2d = rank == 4 and not transposed
    also = ["NDHWC"] if rank == 5 and not chip.has_register_kernels else []
    is_laid_out = weight.format == kit.FRACTAL_Z and is_plain_2d and chip.has_inference_weights
    for each in (input, output) if is_laid_out else (input, weight, output):
        require_format(each, FORMATS[rank], *also)
    if not (is_plain_2d or chip.has_every_convolution):
        raise invalid(f"{chip.family} has only the 2-D convolution that is not transposed")


def _laid_out(
    input: TensorInfo, weight: TensorInfo, groups: int, planning: kit.Planning
) -> TensorInfo:
    if weight.format != kit.FRACTAL_Z or not weight.size:
        return weight
    kit.require_same_dtype(input, weight)
    blocks = filter_blocks(weight.shape, groups, weight.dtype)
    return planning.rebind(weight.name, weight.packed_as(blocks))


def _output_padding(
    input: TensorInfo,
    weight: TensorInfo,
    output: TensorInfo,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    outputPadding: Shape | None,
) -> None:
    axes = input.rank - 2
    is_two_sided = axes == 2 or (axes == 1 and not transposed)
    require_length("padding", padding, axes, axes * (1 + is_two_sided))
    if not transposed:
        if DType.FLOAT8_E4M3FN in (input.dtype, weight.dtype, output.dtype):
            raise invalid("only a transposed convolution takes FLOAT8_E4M3FN")
        return
    if outputPadding is None:
        raise kit.missing("outputPadding")
    require_length("outputPadding", outputPadding, axes)
    extras = zip(
        require_at_least("outputPadding", outputPadding, 0), stride, dilation, strict=False
    )
    if any(extra >= max(steps) for extra, *steps in extras):
        given = f"outputPadding is {list(outputPadding)}"
        raise invalid(f"{given}; each value must be below the stride or the dilation")


def _kernel_is_not_empty(
    weight: TensorInfo, kernel: Image, transposed: bool, chip: kit.Chip
) -> None:
    if 0 in kernel.size and not (transposed and chip.has_register_kernels):
        raise invalid(f"weight is {weight}; its kernel cannot be empty")


def _shapes(
    input: TensorInfo,
    weight: TensorInfo,
    bias: TensorInfo | None,
    output: TensorInfo,
    result_shape: Shape,
) -> None:
    kit.require_shape(output, result_shape)
    kit.require_shape(bias, Image.of(output, input.rank - 2).outer[1:])
    if output.size and not (input.size and weight.size):
        both = f"{input.name} is {input} and weight is {weight}"
        raise invalid(f"{both}; with an empty operand, {output.name} must be empty too")


def _cube(input: TensorInfo, weight: TensorInfo, chip: kit.Chip, cubeMathType: int) -> Cube:
    cube = plan_cube(chip, cubeMathType, input.dtype, weight.dtype, narrows_bf16=True)
    return limits.with_result(cube, input, weight)


_PLAN: list[kit.Function] = [
    _kernel_is_not_empty,
    PLAN_WINDOWS,
    PLAN_CORRELATION,
    _shapes,
    kit.provide("cube", _cube),
    limits.has_few_groups,
    limits.has_short_axes,
    kit.provide("set_size", faults.groups_in_a_set),
    faults.warn_of_partial_set,
    kit.provide("bias_dtype", limits.bias_dtype),
]


def _transposed_limits(
    input: TensorInfo,
    bias: TensorInfo | None,
    output: TensorInfo,
    image: Image,
    correlation: Correlation,
    transposed: bool,
    outputPadding: Shape,
    cube: Cube,
    chip: kit.Chip,
) -> None:
    if not transposed:
        return
    if not image.outer[1] or (chip.has_register_kernels and 0 in image.size):
        raise invalid(f"input is {input}; in a transposed convolution only its batch can be empty")
    if cube.result.bits == 8 and output.size:
        if bias:
            raise invalid(f"input and weight are {cube.result}, which take no bias")
        if any(outputPadding):  # conv_backprop_input_context_utils.cpp
            given = f"outputPadding is {list(outputPadding)}"
            raise kit.refused(f"{given}; with {cube.result} it must be all 0")
    if chip.has_register_kernels or not output.size:
        return
    margins = [each.reach - 1 - each.before for each in correlation.windows.slides[-2:]]
    lowest = 0 if input.rank == 5 else min(margins)
    if max(margins) > _MAX_TRANSPOSED_MARGIN or min(margins) < lowest:
        given = f"dilation * (kernel - 1) - padding is {margins}"
        allowed = f"{'0 to' if input.rank == 5 else 'at most'} {_MAX_TRANSPOSED_MARGIN}"
        raise invalid(f"{given}; allowed on {chip.family}: {allowed}")


def _with_bias(planes: Array, bias: Array | None, dtype: DType) -> Array:
    if bias is not None:
        planes += kit.rounded(kit.convert(bias, FLOAT32), dtype).reshape(
            -1, *[1] * (planes.ndim - 2)
        )
    return planes


@op(
    "aclnnConvolution",
    _HEADER,
    Input("input", TYPES, promotes=False, ranks=FORMATS),
    Input("weight", TYPES, promotes=False),
    Input("bias", kit.FLOATS, promotes=False, optional=True, formats="ND NCL NCHW NCDHW"),
    kit.Ints("stride"),
    kit.Ints("padding"),
    kit.Ints("dilation"),
    kit.Bool("transposed"),
    kit.Ints("outputPadding", optional=True),
    kit.Value("groups", const=True),
    Output("output", TYPES),
    MATH_TYPE,
    checks=[
        kit.same_rank("input", "weight", "output"),
        _output_padding,
        kit.same_format("input", "output"),
        _formats,
        PLAN_AXES,
        *_PLAN,
        kit.provide("cube", limits.exact_for_patches),
        _transposed_limits,
        limits.transposes_without_widening,
        limits.fits_3d_kernel,
        limits.weight_can_be_tiled,
        limits.reads_channels_last,
        faults.warn_of_strided_row,
        faults.warn_of_strided_bias,
        kit.provide("weight", _laid_out),
    ],
    widens=False,
    products="310P 310B A2 A3 950",
    gaps=GAPS,
)
def convolution(
    input: Array,
    input_info: TensorInfo,
    weight: Array,
    bias: Array | None,
    launch: kit.Launch,
    cube: Cube,
    correlation: Correlation,
    image: Image,
    kernel: Image,
    transposed: bool,
    set_size: int,
    bias_dtype: DType,
    output: TensorInfo,
) -> Array:
    """Convolution over 1 to 3 axes: strided, dilated, grouped or transposed."""
    x, weight = image.to_planes(input), kernel.to_planes(weight)
    if x.ndim == 3 and not transposed and limits.is_patch_product(input_info, correlation):
        faults.warn_of_patches(launch, x, bias is not None, weight.shape[-1])
    count = 0 if transposed else shared_rows.images_at_once(correlation, x, weight)
    if not (count and x.dtype == weight.dtype and cube.multiplies_narrow(x.dtype)):
        x, weight = cube.load(launch, input_info.name, x), cube.load(launch, "weight", weight)
    if count:
        result = shared_rows.features(correlation.windows, x, weight, count, launch.threads)
    else:
        result = correlation.images(x, weight) if transposed else correlation.features(x, weight)
    faults.warn_of_spreading(launch, x, result, correlation.groups, set_size)
    result = _with_bias(result, bias, bias_dtype)
    return image.from_planes(result if cube.result is output.dtype else cube.store(result))


def _one_group_a_channel(
    input: TensorInfo, weight: TensorInfo, bias: TensorInfo | None, kernelSize: Shape
) -> int:
    if kernelSize[:2] != weight.shape[2:]:
        raise invalid(f"kernelSize is {list(kernelSize)}, but weight is {weight}")
    if input.dtype is not DType.HIFLOAT8:
        kit.require_same_dtype(input, bias)
    return max(input.shape[1], 1)


def _without_channels(input: TensorInfo, output: TensorInfo, kernel: Image) -> Image:
    """With an empty result, a filter may have 0 or 1 channels, whatever the input has."""
    filters, width = kernel.outer
    if output.size or width > 1:
        return kernel
    return kernel._replace(outer=(filters, min(input.shape[1], 1)))


op(
    "aclnnConvDepthwise2d",
    _HEADER,
    Input("self", _UNTRANSPOSED_TYPES, promotes=False, ranks=[4], formats="NCHW", alias="input"),
    Input("weight", _UNTRANSPOSED_TYPES, promotes=False, ranks=[4], formats="NCHW"),
    kit.Ints("kernelSize"),
    Input("bias", kit.FLOATS, promotes=False, optional=True),
    kit.Ints("stride"),
    kit.Ints("padding", lengths=[2]),
    kit.Ints("dilation"),
    Output("out", _UNTRANSPOSED_TYPES, ranks=[4], formats="NCHW", alias="output"),
    MATH_TYPE,
    checks=[
        kit.same_dtype("input", "weight", "output"),
        kit.provide("groups", _one_group_a_channel),
        PLAN_AXES,
        kit.provide("kernel", _without_channels),
        *_PLAN,
    ],
    fixed={"transposed": False, "outputPadding": ()},
    summary="2-D convolution in which each channel has filters of its own.",
    widens=False,
    products=kit.SINCE_A2,
    gaps=GAPS,
)(convolution.body)


def _time_major_limits(
    input: TensorInfo,
    weight: TensorInfo,
    bias: TensorInfo,
    pad: int,
    chip: kit.Chip,
) -> None:
    if not weight.shape[0]:
        raise invalid(f"weight is {weight}; its kernel cannot be empty")
    if input.size and input.shape[0] + pad < weight.shape[0]:  # aclnn_convolution.cpp adds it once
        found = f"self is {input} and pad is {pad}"
        raise invalid(f"{found}; a card requires time + pad to reach the kernel, {weight.shape[0]}")
    if chip.has_register_kernels:
        require_format(bias, "ND")


@op(
    "aclnnConvTbc",
    _HEADER,
    Input("self", _UNTRANSPOSED_TYPES, promotes=False, ranks=[3], formats="ND NCL", alias="input"),
    Input("weight", _UNTRANSPOSED_TYPES, promotes=False, ranks=[3], formats="ND NCL"),
    Input("bias", kit.FLOATS, promotes=False),
    kit.Value("pad", const=True),
    Output("output", _UNTRANSPOSED_TYPES, formats="ND NCL", broadcasts=True),
    MATH_TYPE,
    checks=[
        kit.same_dtype("input", "weight", "output"),
        kit.provide("correlation", time_major),
        _time_major_limits,
        kit.given(limits.require_short_axes, "chip", "input", "weight", "output"),
        kit.only_on(kit.USUAL_PRODUCTS),
        kit.provide("cube", _cube),
        kit.provide("bias_dtype", limits.bias_dtype),
    ],
    fixed={"transposed": False},
    widens=False,
    products=kit.SINCE_A2,
    gaps=GAPS,
)
def conv_tbc(
    input: Array,
    weight: Array,
    bias: Array,
    launch: kit.Launch,
    cube: Cube,
    correlation: Correlation,
    bias_dtype: DType,
) -> Array:
    """1-D convolution of [time, batch, channels] with [kernel, channels, filters]."""
    if not input.size:
        return bias
    x, weight = cube.load(launch, "self", input), cube.load(launch, "weight", weight)
    features = _with_bias(correlation.features(x.transpose(1, 2, 0), weight.T), bias, bias_dtype)
    return cube.store(features).transpose(2, 0, 1)
