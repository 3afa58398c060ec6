"""Normalisations, and a gradient of one, whose result is quantised with given scales."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op, refused
from aclnn_emu._ops.norm.channels import per_channel
from aclnn_emu._ops.norm.group import normalized_groups
from aclnn_emu._ops.norm.rms import rms_norm_grad
from aclnn_emu._ops.quantization import casts

_WHOLE = kit.dtypes("INT8 UINT8 INT32")
_FLOAT, _INT32 = {DType.FLOAT}, {DType.INT32}
_LEAST_POSITIONS, _MOST_IN_BUFFER, _MOST_CORES = 16, 2700, 48


def _check_groups(input: TensorInfo, quantScale: TensorInfo, group: int, eps: float) -> None:
    channels = input.shape[1]
    if 0 in input.shape[:2] or group <= 0 or channels % group:
        raise invalid(f"self is {input} and group is {group}; it needs samples, and whole groups")
    if quantScale.shape not in ((1,), (channels,)):
        raise invalid(f"quantScale is {quantScale}; it must be [1] or [{channels}]")
    if not eps > 0:
        raise invalid(f"eps is {eps}; it must be positive")


def _fits_buffer(input: TensorInfo, group: int, chip: kit.Chip) -> None:
    """group_norm_silu_quant_tiling.cpp has only this one way."""
    if not (chip.has_buffer_kernels and input.size):
        return
    samples, channels, *image = input.shape
    if math.prod(image) < _LEAST_POSITIONS:
        needs = f"at least {_LEAST_POSITIONS} elements in a channel"
        raise refused(f"self is {input}; {chip.family} requires {needs}")
    if channels + -(-samples * group // _MOST_CORES) > _MOST_IN_BUFFER:
        needs = f"channels + samples * group / {_MOST_CORES} to be at most {_MOST_IN_BUFFER}"
        raise refused(f"self is {input} and group is {group}; {chip.family} requires {needs}")


@op(
    "aclnnGroupNormSiluQuant",
    "",
    Input("self", kit.HALVES, ranks=range(2, 9), alias="input"),
    Input("gamma", kit.HALVES, optional=True, shape=per_channel),
    Input("beta", kit.HALVES, optional=True, shape=per_channel),
    Input("quantScale", _FLOAT),
    kit.Value("group"),
    kit.Real("eps"),
    kit.Bool("activateSilu", choices=[True]),
    Output("out", {DType.INT8}, shape="input"),
    Output("meanOut", shape=lambda input, group: (input.shape[0], group)),
    Output("rstdOut", shape="meanOut"),
    checks=[
        kit.same_dtype("input", "gamma", "beta", "meanOut", "rstdOut"),
        _check_groups,
        _fits_buffer,
        kit.keeps_format("input", "out"),
    ],
    products=kit.SINCE_A2,
)
def group_norm_silu_quant(
    input: Array,
    gamma: Array | None,
    beta: Array | None,
    quantScale: Array,
    group: int,
    eps: float,
    chip: kit.Chip,
) -> tuple[Array | None, Array, Array]:
    """SiLU of aclnnGroupNorm, divided by quantScale, in INT8."""
    y, mean, rstd = normalized_groups(input, gamma, beta, group, eps)
    if y is not None:
        y = curves.swish(y) / quantScale.reshape(-1, *[1] * (y.ndim - 2))
        if chip.has_buffer_kernels:  # it rounds twice: group_norm_silu_quant_b16.h
            y = kit.rounded(y, DType.FLOAT16)
        y = casts.saturated(y, DType.INT8)
    return y, mean, rstd


def _is_labelled_image(input: TensorInfo) -> None:
    if input.format_name != "NCHW":  # quantized_batch_norm_tiling_base.cpp
        raise refused(f"input has format {input.format_name}; a card requires NCHW")


@op(
    "aclnnQuantizedBatchNorm",
    "",
    Input("input", _WHOLE, ranks=[4]),
    Input("mean", _FLOAT, shape=per_channel),
    Input("var", _FLOAT, shape=per_channel),
    kit.ScalarInput("inputScale", _FLOAT),
    kit.ScalarInput("inputZeroPoint", _INT32),
    kit.ScalarInput("outputScale", _FLOAT),
    kit.ScalarInput("outputZeroPoint", _INT32),
    Input("weight", _FLOAT, shape=per_channel, optional=True, const=False),
    Input("bias", _FLOAT, shape=per_channel, optional=True, const=False),
    kit.Real("epsilon", "float"),
    Output("output", _WHOLE, shape="input"),
    checks=[
        kit.not_empty("input"),
        kit.same_format("input", "output"),
        kit.plain_format("input"),
        _is_labelled_image,
        lambda input, output: kit.require_result_dtype(output, input.dtype),
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2,
)
def quantized_batch_norm(
    input: Array,
    mean: Array,
    var: Array,
    inputScale: Array,
    inputZeroPoint: Array,
    outputScale: Array,
    outputZeroPoint: Array,
    weight: Array | None,
    bias: Array | None,
    epsilon: float,
    output: TensorInfo,
) -> Array:
    """Batch normalisation for inference, from quantised values to quantised values."""
    # One factor and one term for each channel: quantized_batch_norm_welford.h.
    factor = (1 if weight is None else weight) / np.sqrt(var + epsilon)
    term = casts.affine(mean, -factor, bias) * (1 / outputScale)
    y = (np.moveaxis(input, 1, -1) - inputZeroPoint) * (factor * (inputScale / outputScale)) + term
    whole = np.nan_to_num(casts.half_away(y + outputZeroPoint).astype(np.float64))
    limits = np.iinfo(output.dtype.storage)
    return np.moveaxis(whole.clip(limits.min, limits.max), -1, 1)


def _check_gradient(
    dy: TensorInfo,
    x: TensorInfo,
    rstd: TensorInfo,
    gamma: TensorInfo,
    scalesX: TensorInfo,
    offset: TensorInfo | None,
    quantMode: str | None,
    dxOut: TensorInfo,
    dgammaOut: TensorInfo,
) -> None:
    if quantMode not in (None, "static"):
        raise refused(f'quantMode is "{quantMode}"; it must be "static"')
    has_rows = all(x.shape[: -gamma.rank])  # rms_norm_grad_quant_empty_tiling.cpp asks for less
    if has_rows and (x.rank < 2 or x.shape != rstd.shape + gamma.shape):
        wanted = f"that of rstd, {rstd}, then of gamma, {gamma}, in at least 2 dimensions"
        raise refused(f"x is {x}; its shape must be {wanted}")
    for tensor, shape, dtypes in (
        (dy, x.shape, {x.dtype}),
        (gamma, gamma.shape, {x.dtype, DType.FLOAT}),
        (scalesX, (1,), {x.dtype, DType.FLOAT}),
        (offset, (1,), _INT32),
        (dxOut, x.shape, {DType.INT8, DType.HIFLOAT8}),
        (dgammaOut, gamma.shape, _FLOAT),
    ):
        if tensor and (tensor.shape != shape or tensor.dtype not in dtypes):
            allowed = " or ".join(map(str, sorted(dtypes)))
            raise refused(f"{tensor.name} is {tensor}; it must be {list(shape)} in {allowed}")


@op(
    "aclnnRmsNormGradQuant",
    "",
    Input("dy", kit.FLOATS),
    Input("x", kit.FLOATS),
    Input("rstd", _FLOAT),
    Input("gamma", kit.FLOATS),
    Input("scalesX", kit.FLOATS),
    Input("offsetXOptional", _INT32, optional=True, alias="offset"),
    kit.Text("quantMode"),
    kit.Bool("divMode"),
    Output("dxOut", kit.dtypes("INT8 HIFLOAT8"), coded=True),
    Output("dgammaOut", _FLOAT),
    checks=[kit.done_if_empty("gamma"), kit.has_kernel("950"), _check_gradient],
    promotion=kit.in_float,
    products="950",
)
def rms_norm_grad_quant(
    dy: Array,
    x: Array,
    rstd: Array,
    gamma: Array,
    scalesX: Array,
    offset: Array | None,
    divMode: bool,
    dxOut: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """aclnnRmsNormGrad, with the gradient of x in 8 bits."""
    dx, dgamma = rms_norm_grad(dy, x, rstd, gamma, chip, launch)
    return casts.saturated(casts.affine(dx, scalesX, offset, divMode), dxOut.dtype), dgamma
