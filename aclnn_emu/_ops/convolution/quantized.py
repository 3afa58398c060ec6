"""Convolutions of 8-bit operands, with a scale for each filter."""

import re

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution import limits
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.convolution.geometry import (
    FORMATS,
    PLAN_AXES,
    PLAN_CORRELATION,
    PLAN_WINDOWS,
    require_format,
    require_length,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.quantization.casts import saturated
from aclnn_emu._ops.quantization.packed import PACKED_SCALES, cube_scale
from aclnn_emu._ops.quantization.products import dequantized

_INT8, _FLOAT = kit.dtypes("INT8"), kit.dtypes("FLOAT")
_ROUNDINGS = {DType.FLOAT8_E4M3FN: "rint", DType.HIFLOAT8: "round"}
_OPERANDS = {"*": _INT8, "950": _INT8.union(_ROUNDINGS)}


def _check_dtypes(
    input: TensorInfo,
    weight: TensorInfo,
    bias: TensorInfo | None,
    output: TensorInfo,
    chip: kit.Chip,
) -> None:
    if not (bias or chip.has_register_kernels):
        raise kit.missing("bias")
    kit.require_same_dtype(input, weight)
    results, biases = kit.FLOATS | {input.dtype}, _FLOAT
    if input.dtype is DType.INT8:
        results, biases = kit.FLOATS - _FLOAT, _FLOAT | {output.dtype}
        if chip.has_register_kernels and output.dtype is DType.FLOAT16:
            biases |= {DType.INT32}
    for tensor, allowed in ((output, results), (bias, biases)):
        if tensor:
            kit.require_dtype(tensor.name, tensor.dtype, allowed, chip.family)


def _check_form(
    input: TensorInfo, output: TensorInfo, padding: Shape, groups: int, chip: kit.Chip
) -> None:
    axes = input.rank - 2
    if not chip.has_register_kernels and (axes, groups) != (3, 1):
        raise invalid(
            f"input is {input} and groups is {groups}; {chip.family} has only 3-D, with 1"
        )
    require_length("padding", padding, axes, axes * (1 + chip.has_register_kernels))
    for each in (input, output):
        require_format(each, FORMATS[input.rank])


def _in_blocks(weight: TensorInfo, planning: kit.Planning) -> TensorInfo:
    require_format(weight, "FRACTAL_Z_3D")
    blocks = kit.FilterBlocks(weight.shape, "NCDHW", kit.usual_width(weight.dtype.bits))
    if weight.storage_shape != blocks.storage_shape:
        given = f"weight has storage shape {list(weight.storage_shape)}"
        raise invalid(f"{given}; for {weight} it must be {list(blocks.storage_shape)}")
    return planning.rebind(weight.name, weight.packed_as(blocks))


def _check_shapes(
    weight: TensorInfo,
    bias: TensorInfo | None,
    scale: TensorInfo,
    output: TensorInfo,
    result_shape: Shape,
) -> None:
    kit.require_shape(bias, weight.shape[:1])
    kit.require_shape(scale, weight.shape[:1])
    kit.require_shape(output, result_shape)


def _padding_value(
    input: TensorInfo,
    scale: TensorInfo,
    output: TensorInfo,
    offsetx: int,
    roundMode: str | None,
    chip: kit.Chip,
) -> int:
    """The kernel for INT8 in 3-D with FLOAT scales has none (aclnn_quant_convolution.cpp)."""
    if not chip.has_register_kernels:
        return 0
    if roundMode != (needed := _ROUNDINGS.get(output.dtype, roundMode)):
        raise invalid(f"roundMode is {roundMode!r}; for {output.dtype} it must be {needed!r}")
    if not re.fullmatch(r"\w{0,1024}", roundMode or "", re.ASCII):
        raise invalid(f"roundMode is {roundMode!r}; allowed: up to 1024 letters, digits and _")
    if offsetx not in (range(-128, 128) if input.dtype is DType.INT8 else [0]):
        raise invalid(f"offsetx is {offsetx}; allowed: -128 to 127 for INT8, and otherwise 0")
    return 0 if input.rank == 5 and scale.dtype is DType.FLOAT else offsetx


def _warn_of_reserved(
    offset: TensorInfo | None,
    is_transposed: bool,
    offsetx: int,
    border: int,
    planning: kit.Planning,
) -> None:
    for name, is_set in (
        ("offset", offset),
        ("transposed", is_transposed),
        ("offsetx", offsetx != border),
    ):
        if is_set:
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{name} is set, but has no effect here")


def _flat_scale_is_packed(input: TensorInfo, scale: TensorInfo) -> None:
    if input.rank == 4 and scale.dtype is DType.FLOAT:  # conv_forward_infershape.cpp
        message = "scale has dtype FLOAT; in 2-D a card requires INT64 or UINT64"
        raise kit.Failure(kit.Status.INNER, message)


def _fits_3d_kernel(input: TensorInfo, scale: TensorInfo, correlation: Correlation) -> None:
    if input.rank < 5:
        return
    limits.require_3d_windows(correlation, input.dtype)
    is_dequantized = input.dtype is DType.INT8 and scale.dtype is DType.FLOAT
    if is_dequantized and correlation.groups > 1:  # conv3d_v2_base_tiling_check_attrs.cpp
        raise kit.refused(f"groups is {correlation.groups}; in 3-D with FLOAT scales it must be 1")


def _warn_if_no_kernel(
    input: TensorInfo,
    weight: TensorInfo,
    bias: TensorInfo | None,
    scale: TensorInfo,
    output: TensorInfo,
    planning: kit.Planning,
) -> None:
    """The 950's phase 1 passes more than its kernels take, and drops their refusal."""
    is_int8, has_whole_bias = input.dtype is DType.INT8, bias and bias.dtype is DType.INT32
    if scale.dtype is DType.FLOAT:  # conv3d_v2_def.cpp, conv3d_v2_base_tiling_check_input.cpp
        fits = is_int8 and bias is not None and not has_whole_bias
        needs = "INT8, and a floating bias"
    elif weight.format_name == "FRACTAL_Z_3D":  # quant_conv3d_def.cpp
        fits, needs = False, "a weight in NCDHW"
    else:  # extend_conv2d_def.cpp, quant_conv3d_def.cpp
        fits = not is_int8 or (output.dtype is DType.FLOAT16 and bool(has_whole_bias or not bias))
        needs = "with INT8 a FLOAT16 output, and an INT32 bias if any"
    if not fits:
        message = f"scale has dtype {scale.dtype}, for which a card's kernels need {needs}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


_CHECKS: list[kit.Function] = [
    kit.only_on(kit.SINCE_A2),
    _check_dtypes,
    kit.same_rank("input", "weight", "output"),
    kit.not_empty("input", "weight"),
    _check_form,
    PLAN_AXES,
    PLAN_WINDOWS,
    PLAN_CORRELATION,
    _check_shapes,
    kit.provide("border", _padding_value),
    _flat_scale_is_packed,
    _fits_3d_kernel,
    limits.has_few_groups,
    kit.given(limits.require_short_axes, "chip", "input", "weight", "output"),
    _warn_of_reserved,
    _warn_if_no_kernel,
]


@op(
    "aclnnQuantConvolution",
    "aclnn_quant_convolution.h",
    Input("input", _OPERANDS, ranks=[4, 5], coded=True, promotes=False),
    Input("weight", coded=True, promotes=False),
    Input("bias", optional=True, formats="ND", promotes=False),
    Input("scale", {"*": _FLOAT, "950": _FLOAT | PACKED_SCALES}, formats="ND", promotes=False),
    Input("offset", optional=True, promotes=False),
    kit.Ints("stride"),
    kit.Ints("padding"),
    kit.Ints("dilation"),
    kit.Bool("transposed", alias="is_transposed"),
    kit.Ints("outputPadding", optional=True),
    kit.Value("groups"),
    kit.Value("offsetx", "int32_t"),
    kit.Text("roundMode"),
    Output("output", coded=True),
    fixed={"transposed": False},
    checks=[*_CHECKS, kit.same_format("input", "weight")],
    promotion=kit.in_float,
    products=kit.SINCE_A2,
    gaps="offset and transposed, which the vendor lacks too",
)
def quant_convolution(
    input: Array,
    weight: Array,
    bias: Array | None,
    scale: Array,
    border: int,
    correlation: Correlation,
    output: TensorInfo,
    launch: kit.Launch,
) -> Array:
    """Pads with offsetx. An INT32 bias, or any with FP8, comes before the scale; others after."""
    launch.unused("offset")
    is_whole = input.dtype == np.int8
    if scale.dtype.kind in "iu":
        scale = cube_scale(scale)
    x, weight = (each.astype(np.float64 if is_whole else np.float32) for each in (input, weight))
    sums = np.moveaxis(correlation.features(x - border, weight), 1, -1)
    if is_whole:
        result = dequantized(sums + border * weight.reshape(len(weight), -1).sum(1), bias, scale)
    else:
        result = (sums if bias is None else sums + bias) * scale
    return np.moveaxis(
        saturated(result, output.dtype) if output.dtype in _ROUNDINGS else result, -1, 1
    )


quant_convolution.variant(
    "aclnnQuantConvolutionWeightNz",
    Input("input", _INT8, ranks=[5], promotes=False),
    checks=[*_CHECKS, kit.provide("weight", _in_blocks)],
    summary="As aclnnQuantConvolution in 3-D, with the weight in FRACTAL_Z_3D.",
)
