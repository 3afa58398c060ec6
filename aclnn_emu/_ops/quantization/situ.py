"""The Situ gate between a dequantisation and a quantisation to INT8."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.gated import halved
from aclnn_emu._ops.activation.soft_gates import situ_glu
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.quantization import casts
from aclnn_emu._ops.quantization.declaring import require_shape_among
from aclnn_emu._ops.quantization.groups import groups_of_sizes

_FACTORS = "weightScale", "activationScale", "bias", "quantScale", "quantOffset"
_ROW_BYTES = 192 * 1024 - 1088  # the unified buffer, less what the kernel keeps
_ALIGNED_ROW = 64  # so that its halves, as INT8, are whole blocks of 32 bytes
# By the dtype of x: the optional inputs that it needs, and the others that it may have.
_INPUTS = {
    DType.INT8: ("weightScale", "bias quantScale quantOffset"),
    DType.INT32: ("weightScale activationScale", "bias groupIndex"),
    DType.FLOAT16: ("", ""),
    DType.BF16: ("", ""),
}


def _is_static(x: TensorInfo, quantType: str | None, beta: float) -> bool:
    allowed = ("dynamic", "static") if x.dtype is DType.INT8 else ("dynamic",)
    if (mode := "dynamic" if quantType is None else quantType.lower()) not in allowed:
        raise invalid(
            f'quantTypeOptional is "{quantType}"; for x of {x.dtype}: {", ".join(allowed)}'
        )
    if not beta or (x.rank > 2 and x.dtype is not DType.INT8):
        raise invalid(f"beta is {beta} and x is {x}; beta cannot be 0, and only INT8 has a batch")
    return mode == "static"


def _check_presence(x: TensorInfo, is_static: bool, *tensors: TensorInfo | None) -> None:
    needed, allowed = (each.split() for each in _INPUTS[x.dtype])
    needed += ["quantScale"] * is_static
    for name, tensor in zip((*_FACTORS, "groupIndex"), tensors, strict=True):
        if name in needed and not tensor:
            raise kit.missing(name + "Optional")
        if tensor and name not in needed + allowed:
            raise invalid(f"{tensor.name} must be null for x of {x.dtype}")


def _check_sizes(
    x: TensorInfo, yScaleOut: TensorInfo, groupIndex: TensorInfo | None, *factors: TensorInfo | None
) -> None:
    rows, width = math.prod(x.shape[:-1]), x.shape[-1]
    count = groupIndex.size if groupIndex else 1
    by_column = (1, width) if x.dtype is DType.INT8 else (count * width,)
    allowed = by_column, (rows,), by_column, (1, width // 2), (1, width // 2), (rows,)
    for tensor, sizes in zip((*factors, yScaleOut), allowed, strict=True):
        if tensor and tensor.size not in sizes:
            raise invalid(f"{tensor.name} is {tensor}; allowed numbers of elements: {list(sizes)}")


def _check_tiling(
    x: TensorInfo,
    weightScale: TensorInfo | None,
    activationScale: TensorInfo | None,
    bias: TensorInfo | None,
    groupIndex: TensorInfo | None,
    yScaleOut: TensorInfo,
) -> None:
    """As in dequant_situ_quant_tiling.cpp, which splits only the rows of INT8."""
    if x.dtype is DType.INT8:
        return
    rows, width = x.shape
    by_column = [(groupIndex.size, width)] if groupIndex else [(width,), (1, width)]
    for each in (weightScale, bias):
        require_shape_among(each, by_column, kit.tiling_error)
    require_shape_among(activationScale, [(rows,), (rows, 1)], kit.tiling_error)
    require_shape_among(yScaleOut, [(rows,)], kit.tiling_error)
    bytes_a_column = 13 + 4 * bool(weightScale) + 4 * bool(bias)
    if width > (most := _ROW_BYTES // bytes_a_column):
        raise kit.tiling_error(f"x is {x}; with these inputs its last size is at most {most}")


def _kernel_flaw(x: TensorInfo, weightScale: TensorInfo | None, bias: TensorInfo | None) -> str:
    """What the page and the tiling allow, though dequant_situ_quant.h gets it wrong."""
    if x.shape[-1] % _ALIGNED_ROW:
        return f"x is {x}; a card misaligns its buffers unless {_ALIGNED_ROW} divides its last size"
    for each in (weightScale, bias):
        if each and each.size == 1:
            return f"{each.name} is {each}, but a card reads a value for each column of x"
    return ""


def _is_cut(size: int, has_bias: bool, is_smoothed: bool) -> bool:
    """Whether so many results of INT8 take several tiles: dequant_situ_quant_tiling.cpp."""
    return size > _ROW_BYTES // (46 + 8 * has_bias + 4 * is_smoothed) // 32 * 32


def _dequantized(
    x: Array, scale: Array, by_row: Array | None, bias: Array | None, counts: Array | None
) -> Array:
    """Without the rows after the last group."""
    groups = [slice(None)]
    if counts is not None:  # a negative one counts as 0: dequant_situ_quant.h
        groups = groups_of_sizes("groupIndex", counts.clip(0), len(x))
    values = x[: groups[-1].stop].copy()
    for at, rows in enumerate(groups):
        values[rows] *= scale.reshape(len(groups), -1)[at]
        if by_row is not None:
            values[rows] *= by_row.reshape(-1, 1)[rows]
        if bias is not None:
            values[rows] += bias.reshape(len(groups), -1)[at]
    return values


@op(
    "aclnnDequantSituQuant",
    "",
    Input("x", frozenset(_INPUTS), ranks=range(2, 9)),
    *(Input(each + "Optional", {DType.FLOAT}, optional=True, alias=each) for each in _FACTORS),
    kit.Indices("groupIndexOptional", {DType.INT64}, ranks=[1], optional=True, alias="groupIndex"),
    kit.Real("beta", "float"),
    kit.Real("linearBeta", "float"),
    kit.Bool("activateLeft"),
    kit.Text("quantTypeOptional", "char *", alias="quantType"),
    Output("yOut", {DType.INT8}, shape=lambda x: halved(x, x.rank - 1), const=True, spare=True),
    Output("yScaleOut", {DType.FLOAT}, const=True, spare=True),
    checks=[
        kit.only_on(kit.A2_AND_A3, status=kit.Status.RUNTIME_ERROR),
        kit.done_if_all_empty("yOut", "yScaleOut"),
        kit.not_empty("x", "groupIndex"),
        kit.provide("is_static", _is_static),
        kit.given(_check_presence, "x", "is_static", *_FACTORS, "groupIndex"),
        kit.provide("offset", lambda quantOffset, is_static: quantOffset if is_static else None),
        kit.given(_check_sizes, "x", "yScaleOut", "groupIndex", *_FACTORS[:-1], "offset"),
        _check_tiling,
        kit.provide("flaw", _kernel_flaw),
        kit.read_as_dense("x", *_FACTORS, "groupIndex"),
    ],
    promotion=kit.in_float,
    products=kit.A2_AND_A3,
    masks="x activationScale",
)
def dequant_situ_quant(
    x: Array,
    weightScale: Array | None,
    activationScale: Array | None,
    bias: Array | None,
    quantScale: Array | None,
    quantOffset: Array | None,
    groupIndex: Array | None,
    beta: float,
    linearBeta: float,
    activateLeft: bool,
    is_static: bool,
    flaw: str,
    x_info: TensorInfo,
    launch: kit.Launch,
) -> tuple[Array, Array | None]:
    """aclnnSituGlu of dequantised rows, in INT8. Rows after the last group are left alone."""
    if flaw:
        launch.warn_of_product(flaw)
    x = x.reshape(-1, x.shape[-1])
    if weightScale is not None:
        x = _dequantized(x, weightScale, activationScale, bias, groupIndex)
    y = situ_glu(x, -1, beta, linearBeta, activateLeft)
    scale = None if quantScale is None else quantScale.ravel()
    if scale is None or not is_static:
        if scale is not None and scale.size == 1:  # dequant_situ_quant.h
            launch.warn_of_product("in the dynamic mode, a card misreads a single quantScale")
        elements, scales = casts.dynamic(casts.smoothed(y, scale))
        is_cut = _is_cut(y.shape[1], bias is not None, scale is not None and scale.size > 1)
        if is_cut or x_info.dtype is not DType.INT8:  # for a row of zeros: dequant_situ_quant.h
            scales[scales == 0] = 1
        return elements, scales
    offset = None if quantOffset is None else quantOffset.ravel()
    if offset is not None and offset.size != scale.size:
        launch.warn_of_product("a card reads as many values of quantOffset as of quantScale")
    scale = casts.divisors(scale) if scale.size == 1 else scale
    return casts.saturated(casts.affine(y, scale, offset, True), DType.INT8), None
