"""A product with a quantised weight, which is expanded on the way."""

from functools import partial
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.quantization.packed import PACKED_SCALES, unpacked_offset, unpacked_scale
from aclnn_emu._ops.quantization.products import expanded_product

_HALVES = kit.dtypes("FLOAT16 BF16")
_WEIGHTS = {
    "*": kit.dtypes("INT8 INT4"),
    "310P": kit.dtypes("INT8"),
    "950": kit.dtypes("INT8 INT4 FLOAT8_E4M3FN HIFLOAT8 FLOAT4_E2M1 FLOAT"),
}
_SCALES = {"*": _HALVES | PACKED_SCALES, "950": _HALVES | kit.dtypes("FLOAT8_E8M0 UINT8")}
_GROUP_STEP = 32
_MAX_SIZE = 65535  # of k and n, on A2 and A3


def _product_has_it(
    chip: kit.Chip, quant_scale: TensorInfo | None, quant_offset: TensorInfo | None
) -> None:
    if not chip.has_quantized_matmul:
        raise kit.Failure(kit.Status.RUNTIME_ERROR, f"{chip.family} lacks this operator")
    if not chip.has_buffer_kernels and (quant_scale or quant_offset):
        message = f"quantScaleOptional and quantOffsetOptional must be null on {chip.family}"
        raise kit.Failure(kit.Status.PARAM_NULLPTR, message)


def _require_dense(*tensors: TensorInfo | None, or_transposed: bool) -> None:
    for each in filter(None, tensors):
        if not (each.is_contiguous or (or_transposed and each.is_transposed)):
            message = f"{each.name} is {each} with strides {list(each.strides)}"
            raise invalid(f"{message}; it must be contiguous{' or transposed' * or_transposed}")


def _formats_and_strides(
    x: TensorInfo, weight: TensorInfo, scale: TensorInfo, offset: TensorInfo | None, chip: kit.Chip
) -> None:
    if weight.format == kit.FRACTAL_NZ and chip.has_register_kernels:
        raise invalid(f"weight has format FRACTAL_NZ, which {chip.family} does not take here")
    _require_dense(x, or_transposed=not chip.has_register_kernels)
    _require_dense(weight, or_transposed=True)
    _require_dense(scale, offset, or_transposed=weight.is_transposed)


def _weight_and_y_dtypes(
    x: TensorInfo,
    weight: TensorInfo,
    y: TensorInfo,
    quant_scale: TensorInfo | None,
    quant_offset: TensorInfo | None,
) -> None:
    if weight.dtype in kit.dtypes("HIFLOAT8 FLOAT4_E2M1 FLOAT"):
        raise kit.left_out(f"a weight of dtype {weight.dtype}")
    if weight.dtype is DType.INT4 and weight.format == kit.FRACTAL_NZ:
        raise kit.left_out("an INT4 weight in FRACTAL_NZ")
    wanted = DType.INT8 if quant_scale else x.dtype
    if y.dtype is not wanted:
        raise invalid(f"y has dtype {y.dtype}; with these arguments it must be {wanted}")
    if quant_offset and not quant_scale:
        raise invalid("quantOffsetOptional needs quantScaleOptional")


def _parameter_dtypes(
    x: TensorInfo,
    weight: TensorInfo,
    y: TensorInfo,
    scale: TensorInfo,
    offset: TensorInfo | None,
    bias: TensorInfo | None,
    group: int,
    chip: kit.Chip,
) -> None:
    if scale.dtype in PACKED_SCALES:
        found = (x.dtype, weight.dtype, y.dtype, offset.dtype if offset else DType.INT32)
        if found != (DType.FLOAT16, DType.INT8, DType.FLOAT16, DType.INT32):
            needs = "FLOAT16 x and y, an INT8 weight, and an INT32 offset if any"
            raise invalid(f"antiquantScale has dtype {scale.dtype}, which needs {needs}")
    else:
        kit.require_same_dtype(x, scale, offset)
    allowed = {DType.FLOAT16} if x.dtype is DType.FLOAT16 else {DType.FLOAT}
    if bias and bias.dtype not in allowed | ({x.dtype} if chip.has_register_kernels else set()):
        raise invalid(f"biasOptional has dtype {bias.dtype}, unfit for an x of {x.dtype}")
    is_per_channel = not group and not offset and scale.size == weight.shape[-1]
    if weight.dtype is DType.FLOAT8_E4M3FN and not is_per_channel:
        raise invalid("a FLOAT8_E4M3FN weight needs a scale for each channel, and no offset")


def _matrix_shapes(
    x: TensorInfo, weight: TensorInfo, y: TensorInfo, chip: kit.Chip
) -> tuple[Shape, bool]:
    """The weight's shape as [k, n], and whether it is given as [n, k], as its scale then is."""
    highest = 6 if chip.has_inference_weights else 2
    both = f"x is {x} and weight is {weight}"
    if not all(2 <= each.rank <= highest and each.size for each in (x, weight)):
        raise invalid(f"{both}; each must be a matrix that is not empty")
    is_swapped = chip.has_inference_weights and weight.format == kit.FRACTAL_NZ
    shape = kit.swapped(weight.shape) if is_swapped else weight.shape
    batch = kit.broadcast(x.shape[:-2], shape[:-2])
    if x.shape[-1] != shape[-2] or batch is None:
        raise invalid(f"{both}, which cannot be multiplied")
    limited = (*shape, x.shape[0] * x.is_transposed)
    if chip.has_buffer_kernels and max(limited) > _MAX_SIZE:
        raise invalid(f"{both}; k, n and a transposed m are at most {_MAX_SIZE} on {chip.family}")
    if weight.dtype is DType.INT4 and shape[0 if weight.is_transposed else 1] % 2:
        raise invalid(f"weight is {weight}; the size of its dense axis must be even")
    kit.require_shape(y, (*batch, x.shape[-2], shape[-1]))
    return shape, is_swapped


def _parameter_shapes(
    scale: TensorInfo,
    quant_scale: TensorInfo | None,
    bias: TensorInfo | None,
    y: TensorInfo,
    group: int,
    weight_shape: Shape,
    is_swapped: bool,
) -> None:
    depth, columns = weight_shape[-2:]
    if group < 0 or group % _GROUP_STEP or group >= depth:
        allowed = f"0, or a multiple of {_GROUP_STEP} below k, which is {depth}"
        raise invalid(f"antiquantGroupSize is {group}; allowed: {allowed}")
    per_channel = [(1,), (1, 1), (columns,), (1, columns)]
    scales = [(-(-depth // group), columns)] if group else per_channel
    batched_bias = (*y.shape[:-2], 1, columns)
    for each, shapes in (
        (scale, [shape[::-1] for shape in scales] if is_swapped else scales),
        (quant_scale, per_channel),
        (bias, [(0,), *per_channel[2:], batched_bias]),
    ):
        if each and each.shape not in shapes:
            allowed = ", ".join(str(list(shape)) for shape in dict.fromkeys(shapes))
            raise invalid(f"{each.name} has shape {list(each.shape)}; allowed: {allowed}")


@op(
    "aclnnWeightQuantBatchMatmulV2",
    "aclnn_weight_quant_batch_matmul_v2.h",
    Input("x", _HALVES, promotes=False),
    kit.Weight("weight", _WEIGHTS, int4_words=True),
    Input(
        "antiquantScale",
        _SCALES,
        promotes=False,
        tiled=True,
        ranks=[1, 2],
        formats="ND",
        alias="scale",
    ),
    Input("antiquantOffsetOptional", optional=True, promotes=False, formats="ND", alias="offset"),
    Input("quantScaleOptional", PACKED_SCALES, optional=True, promotes=False, alias="quant_scale"),
    Input("quantOffsetOptional", optional=True, promotes=False, alias="quant_offset"),
    Input("biasOptional", optional=True, promotes=False, alias="bias"),
    kit.Value("antiquantGroupSize", "int", alias="group"),
    Output("y", _HALVES | {DType.INT8}, const=True),
    checks=[
        _product_has_it,
        _formats_and_strides,
        kit.given(
            partial(_require_dense, or_transposed=False), "quant_scale", "quant_offset", "bias", "y"
        ),
        kit.provide(("weight_shape", "is_swapped"), _matrix_shapes),
        _weight_and_y_dtypes,
        _parameter_dtypes,
        _parameter_shapes,
        kit.same_shape("scale", "offset"),
        kit.same_shape("quant_scale", "quant_offset"),
    ],
    widens=False,
    products=kit.SINCE_A2_AND_310P,
    gaps="HIFLOAT8 and FLOAT4 weights; INT4 weights in FRACTAL_NZ",
)
def weight_quant_batch_matmul(
    x: Array,
    weight: kit.Matrices,
    scale: Array,
    offset: Array | None,
    quant_scale: Array | None,
    bias: Array | None,
    group: int,
    is_swapped: bool,
) -> Any:
    """x @ ((weight + offset) * scale) + bias, with a scale for the tensor, a channel or a group."""
    if is_swapped:
        weight = kit.Matrices(weight.whole().mT)
        scale, offset = scale.T, None if offset is None else offset.T
    y = expanded_product(x, weight, unpacked_scale(scale), offset, group)
    if bias is not None and bias.size:
        y += kit.widened(bias)
    if quant_scale is None:
        return y
    # aclnnTransQuantParam has packed the offset in with the scale.
    y = np.rint(y * unpacked_scale(quant_scale)) + unpacked_offset(quant_scale)
    return np.clip(y, -128, 127)
