"""Convolutions."""

from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._ops.convolution.correlation import Correlation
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
    DType,
    Input,
    Ints,
    Launch,
    Output,
    Value,
    convert,
    invalid,
    left_out,
    missing,
    op,
    require_shape,
    same_dtype,
    same_format,
    same_rank,
)
from aclnn_emu._ops.spatial import Image, Slide, Windows, at_least

_HEADER = "aclnn_convolution.h"
_MAX_TRANSPOSED_MARGIN = 255
_UNTRANSPOSED_TYPES = {"*": FLOATS, "950": FLOATS | {DType.HIFLOAT8}}


def _formats(a: Arguments) -> None:
    rank = a.input.rank
    is_plain_2d = rank == 4 and not a.transposed
    also = ["NDHWC"] if rank == 5 and not a.chip.has_register_kernels else []
    if a.weight.format_name == "FRACTAL_Z" and is_plain_2d and a.chip.has_inference_weights:
        raise left_out("a weight in FRACTAL_Z")
    for name in ("input", "weight", "output"):
        require_format(a, name, FORMATS[rank], *also)
    if not (is_plain_2d or a.chip.has_every_convolution):
        raise invalid(f"{a.family} has only the 2-D convolution that is not transposed")


def _output_padding(a: Arguments) -> None:
    axes = a.input.rank - 2
    is_two_sided = axes == 2 or (axes == 1 and not a.transposed)
    require_length(a, "padding", axes, axes * (1 + is_two_sided))
    if not a.transposed:
        if DType.FLOAT8_E4M3FN in (a.input.dtype, a.weight.dtype, a.output.dtype):
            raise invalid("only a transposed convolution takes FLOAT8_E4M3FN")
        return
    if a.outputPadding is None:
        raise missing("outputPadding")
    require_length(a, "outputPadding", axes)
    limits = zip(at_least(a, "outputPadding", 0), a.stride, a.dilation, strict=False)
    if any(extra >= max(stride, dilation) for extra, stride, dilation in limits):
        given = f"outputPadding is {list(a.outputPadding)}"
        raise invalid(f"{given}; each value must be below the stride or the dilation")


def _plan(a: Arguments) -> None:
    axes = a.input.rank - 2
    a.image, a.kernel = Image.of(a.input, axes), Image.of(a.weight, axes)
    if 0 in a.kernel.size and not (a.transposed and a.chip.has_register_kernels):
        raise invalid(f"weight is {a.weight}; its kernel cannot be empty")
    shape = plan_correlation(a, a.image, a.kernel, a.outputPadding)
    require_shape(a.name_of("output"), a.output, shape)
    if a.bias:
        require_shape("bias", a.bias, Image.of(a.output, axes).outer[1:])
    if a.output.size and not (a.input.size and a.weight.size):
        raise invalid(
            f"{a.name_of('input')} is {a.input} and weight is {a.weight}; with an empty "
            f"operand, {a.name_of('output')} must be empty too"
        )
    a.cube = cube_for(a, a.input.dtype, a.weight.dtype, narrows_bf16=True)
    a.input_name = a.name_of("input")


def _transposed_limits(a: Arguments) -> None:
    if not a.transposed:
        return
    if not a.image.outer[1] or (a.chip.has_register_kernels and 0 in a.image.size):
        raise invalid(
            f"input is {a.input}; in a transposed convolution only its batch can be empty"
        )
    if a.bias and a.output.dtype.bits == 8:
        raise invalid(f"an output of dtype {a.output.dtype} takes no bias")
    if a.chip.has_register_kernels or not a.output.size:
        return
    margins = [each.reach - 1 - each.before for each in a.correlation.windows.slides[-2:]]
    lowest = 0 if a.input.rank == 5 else min(margins)
    if max(margins) > _MAX_TRANSPOSED_MARGIN or min(margins) < lowest:
        given = f"dilation * (kernel - 1) - padding is {margins}"
        allowed = f"{'0 to' if a.input.rank == 5 else 'at most'} {_MAX_TRANSPOSED_MARGIN}"
        raise invalid(f"{given}; allowed on {a.family}: {allowed}")


def _with_bias(planes: Array, bias: Array | None) -> Array:
    if bias is not None:
        planes += convert(bias, FLOAT32).reshape(-1, *[1] * (planes.ndim - 2))
    return planes


@op(
    "aclnnConvolution",
    _HEADER,
    Input("input", TYPES, promotes=False, ranks=FORMATS),
    Input("weight", TYPES, promotes=False),
    Input("bias", FLOATS, promotes=False, optional=True, formats="ND NCL NCHW NCDHW"),
    Ints("stride"),
    Ints("padding"),
    Ints("dilation"),
    Bool("transposed"),
    Ints("outputPadding", optional=True),
    Value("groups", const=True),
    Output("output", TYPES),
    MATH_TYPE,
    rules=[
        same_rank("input", "weight", "output"),
        _output_padding,
        same_format("input", "output"),
        _formats,
        _plan,
        _transposed_limits,
    ],
    widens=False,
    products="310P 310B A2 A3 950",
    gaps=f"{GAPS}; a weight in FRACTAL_Z",
)
def convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    *geometry: object,
    launch: Launch,
    cube: Cube,
    correlation: Correlation,
    image: Image,
    kernel: Image,
    transposed: bool,
    input_name: str,
) -> Array:
    """Convolution over 1 to 3 axes: strided, dilated, grouped or transposed."""
    x = image.to_planes(cube.load(launch, input_name, x))
    weight = kernel.to_planes(cube.load(launch, "weight", weight))
    result = correlation.images(x, weight) if transposed else correlation.features(x, weight)
    return image.from_planes(_with_bias(result, bias))


def _one_group_a_channel(a: Arguments) -> None:
    if a.kernelSize[:2] != a.weight.shape[2:]:
        raise invalid(f"kernelSize is {list(a.kernelSize)}, but weight is {a.weight}")
    if a.input.dtype is not DType.HIFLOAT8:
        same_dtype("input", "bias")(a)
    a.groups, a.transposed, a.outputPadding = max(a.input.shape[1], 1), False, ()


@op(
    "aclnnConvDepthwise2d",
    _HEADER,
    Input("self", _UNTRANSPOSED_TYPES, promotes=False, ranks=[4], formats="NCHW", alias="input"),
    Input("weight", _UNTRANSPOSED_TYPES, promotes=False, ranks=[4], formats="NCHW"),
    Ints("kernelSize"),
    Input("bias", FLOATS, promotes=False, optional=True),
    Ints("stride"),
    Ints("padding", lengths=[2]),
    Ints("dilation"),
    Output("out", _UNTRANSPOSED_TYPES, ranks=[4], formats="NCHW", alias="output"),
    MATH_TYPE,
    rules=[same_dtype("input", "weight", "output"), _one_group_a_channel, _plan],
    widens=False,
    products=SINCE_A2,
    gaps=GAPS,
)
def depthwise(
    x: Array,
    weight: Array,
    kernel_size: object,
    bias: Array | None,
    *geometry: object,
    launch: Launch,
    cube: Cube,
    correlation: Correlation,
) -> Array:
    """2-D convolution in which each channel has filters of its own."""
    x, weight = cube.load(launch, "self", x), cube.load(launch, "weight", weight)
    return _with_bias(correlation.features(x, weight), bias)


def plan_time_major(a: Arguments, source: str, result: str) -> None:
    """For [time, batch, channels], with a weight of [kernel, channels, filters]."""
    (time, batch, channels), (kernel, width, filters) = a[source].shape, a.weight.shape
    if channels != width:
        raise invalid(f"{source} is {a[source]} and weight is {a.weight}; their channels differ")
    if a.pad < 0:
        raise invalid(f"pad is {a.pad}; it cannot be negative")
    a.correlation = Correlation(Windows(Slide(time, kernel, before=a.pad, after=a.pad)), 1)
    require_shape("bias", a.bias, (filters,))
    require_shape(result, a[result], (*a.correlation.windows.steps, batch, filters))


def _plan_tbc(a: Arguments) -> None:
    plan_time_major(a, "self", "output")
    if not a.weight.shape[0]:
        raise invalid(f"weight is {a.weight}; its kernel cannot be empty")
    if a.self.size:
        a.correlation.windows.require_fit("self")
    if a.chip.has_register_kernels:
        require_format(a, "bias", "ND")
    a.cube = cube_for(a, a.self.dtype, narrows_bf16=True)


@op(
    "aclnnConvTbc",
    _HEADER,
    Input("self", _UNTRANSPOSED_TYPES, promotes=False, ranks=[3], formats="ND NCL"),
    Input("weight", _UNTRANSPOSED_TYPES, promotes=False, ranks=[3], formats="ND NCL"),
    Input("bias", FLOATS, promotes=False),
    Value("pad", const=True),
    Output("output", _UNTRANSPOSED_TYPES, formats="ND NCL"),
    MATH_TYPE,
    rules=[same_dtype("self", "weight", "output"), _plan_tbc],
    widens=False,
    products=SINCE_A2,
    gaps=GAPS,
)
def conv_tbc(
    x: Array,
    weight: Array,
    bias: Array,
    pad: int,
    mode: int,
    *,
    launch: Launch,
    cube: Cube,
    correlation: Correlation,
) -> Array:
    """1-D convolution of [time, batch, channels] with [kernel, channels, filters]."""
    if not x.size:
        return bias
    x, weight = cube.load(launch, "self", x), cube.load(launch, "weight", weight)
    return _with_bias(correlation.features(x.transpose(1, 2, 0), weight.T), bias).transpose(2, 0, 1)
