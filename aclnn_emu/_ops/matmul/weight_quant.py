"""A product with a quantised weight, which is expanded on the way."""

from typing import Any

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import SINCE_A2_AND_310P
from aclnn_emu._base.status import Status
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.matmul.multiplication import multiply_in_pieces
from aclnn_emu._ops.matmul.storage import (
    FRACTAL_NZ,
    Weight,
    columns_of,
    is_transposed,
    swapped,
    view_of,
)
from aclnn_emu._ops.old_kit import (
    Arguments,
    Array,
    DType,
    Input,
    Layout,
    Output,
    Value,
    broadcast,
    convert,
    dtypes,
    invalid,
    left_out,
    op,
    require_shape,
    same_dtype,
    same_shape,
)

_HALVES = dtypes("FLOAT16 BF16")
_PACKED_SCALES = dtypes("UINT64 INT64")
_WEIGHTS = {
    "*": dtypes("INT8 INT4"),
    "310P": dtypes("INT8"),
    "950": dtypes("INT8 INT4 FLOAT8_E4M3FN HIFLOAT8 FLOAT4_E2M1 FLOAT"),
}
_SCALES = {"*": _HALVES | _PACKED_SCALES, "950": _HALVES | dtypes("FLOAT8_E8M0 UINT8")}
_GROUP_STEP = 32
_MAX_SIZE = 65535  # of k and n, on A2 and A3


def _product_has_it(a: Arguments) -> None:
    if not a.chip.has_quantized_matmul:
        raise Failure(Status.RUNTIME_ERROR, f"{a.family} lacks this operator")
    if not a.chip.has_buffer_kernels and (a.quant_scale or a.quant_offset):
        message = f"quantScaleOptional and quantOffsetOptional must be null on {a.family}"
        raise Failure(Status.PARAM_NULLPTR, message)


def _formats_and_strides(a: Arguments) -> None:
    weight = view_of(a.weight)
    if weight.format == FRACTAL_NZ and a.chip.has_register_kernels:
        raise invalid("weight has format FRACTAL_NZ, which 950 does not take here")
    may_be_transposed = {
        "x": not a.chip.has_register_kernels,
        "weight": True,
        "scale": is_transposed(weight),
        "offset": is_transposed(weight),
    }
    for name in (*may_be_transposed, "quant_scale", "quant_offset", "bias", "y"):
        layout = a[name] and view_of(a[name])
        is_excused = layout and may_be_transposed.get(name) and is_transposed(layout)
        if layout and not layout.is_contiguous and not is_excused:
            message = f"{a.name_of(name)} is {layout} with strides {list(layout.strides)}"
            also = " or transposed" if may_be_transposed.get(name) else ""
            raise invalid(f"{message}; it must be contiguous{also}")


def _dtypes(a: Arguments) -> None:
    weight = view_of(a.weight)
    if weight.dtype in dtypes("HIFLOAT8 FLOAT4_E2M1 FLOAT"):
        raise left_out(f"a weight of dtype {weight.dtype}")
    if weight.dtype is DType.INT4 and weight.format == FRACTAL_NZ:
        raise left_out("an INT4 weight in FRACTAL_NZ")
    wanted = DType.INT8 if a.quant_scale else a.x.dtype
    if a.y.dtype is not wanted:
        raise invalid(f"y has dtype {a.y.dtype}; with these arguments it must be {wanted}")
    if a.quant_offset and not a.quant_scale:
        raise invalid("quantOffsetOptional needs quantScaleOptional")
    if a.scale.dtype in _PACKED_SCALES:
        given = (a.x.dtype, weight.dtype, a.y.dtype, a.offset.dtype if a.offset else DType.INT32)
        if given != (DType.FLOAT16, DType.INT8, DType.FLOAT16, DType.INT32):
            needs = "FLOAT16 x and y, an INT8 weight, and an INT32 offset if any"
            raise invalid(f"antiquantScale has dtype {a.scale.dtype}, which needs {needs}")
    else:
        same_dtype("x", "scale", "offset")(a)
    allowed = {DType.FLOAT16} if a.x.dtype is DType.FLOAT16 else {DType.FLOAT}
    if a.bias and a.bias.dtype not in allowed | (
        {a.x.dtype} if a.chip.has_register_kernels else set()
    ):
        raise invalid(f"biasOptional has dtype {a.bias.dtype}, unfit for an x of {a.x.dtype}")
    is_per_channel = not a.group and not a.offset and a.scale.size == weight.shape[-1]
    if weight.dtype is DType.FLOAT8_E4M3FN and not is_per_channel:
        raise invalid("a FLOAT8_E4M3FN weight needs a scale for each channel, and no offset")


def _matrix_shapes(a: Arguments) -> None:
    weight, highest = view_of(a.weight), 6 if a.chip.has_inference_weights else 2
    both = f"x is {a.x} and weight is {weight}"
    if not all(2 <= each.rank <= highest and each.size for each in (a.x, weight)):
        raise invalid(f"{both}; each must be a matrix that is not empty")
    # Such a weight is [n, k], as is its scale.
    a.is_swapped = a.chip.has_inference_weights and weight.format == FRACTAL_NZ
    shape = a.weight_shape = swapped(weight.shape) if a.is_swapped else weight.shape
    batch = broadcast(a.x.shape[:-2], shape[:-2])
    if a.x.shape[-1] != shape[-2] or batch is None:
        raise invalid(f"{both}, which cannot be multiplied")
    limited = (*shape, a.x.shape[0] * is_transposed(a.x))
    if a.chip.has_buffer_kernels and max(limited) > _MAX_SIZE:
        raise invalid(f"{both}; k, n and a transposed m are at most {_MAX_SIZE} on {a.family}")
    if weight.dtype is DType.INT4 and shape[0 if is_transposed(weight) else 1] % 2:
        raise invalid(f"weight is {weight}; the size of its dense axis must be even")
    require_shape("y", a.y, (*batch, a.x.shape[-2], shape[-1]))


def _parameter_shapes(a: Arguments) -> None:
    depth, columns = a.weight_shape[-2:]
    if a.group < 0 or a.group % _GROUP_STEP or a.group >= depth:
        allowed = f"0, or a multiple of {_GROUP_STEP} below k, which is {depth}"
        raise invalid(f"antiquantGroupSize is {a.group}; allowed: {allowed}")
    per_channel = [(1,), (1, 1), (columns,), (1, columns)]
    scales = [(-(-depth // a.group), columns)] if a.group else per_channel
    batched_bias = (*a.y.shape[:-2], 1, columns)
    for name, shapes in (
        ("scale", [shape[::-1] for shape in scales] if a.is_swapped else scales),
        ("quant_scale", per_channel),
        ("bias", [(0,), *per_channel[2:], batched_bias]),
    ):
        if a[name] and a[name].shape not in shapes:
            allowed = ", ".join(str(list(shape)) for shape in dict.fromkeys(shapes))
            raise invalid(f"{a.name_of(name)} has shape {list(a[name].shape)}; allowed: {allowed}")
    same_shape("scale", "offset")(a)
    same_shape("quant_scale", "quant_offset")(a)
    a.stored = a.weight


def _unpacked_scale(words: Array) -> Array:
    return words.astype(np.uint32).view(np.float32)


def _unpacked_offset(words: Array) -> Array:
    """Nine signed bits, from bit 37."""
    return (words.view(np.int64) << 18 >> 55).astype(np.float32)


def _apply(operation: np.ufunc, weight: Array, factors: Array, group: int) -> None:
    """In place, with a row of factors for each group of the weight's rows."""
    if not group:
        operation(weight, factors, out=weight)
        return
    count = weight.shape[-2] // group
    whole, rest = weight[..., : count * group, :], weight[..., count * group :, :]
    grouped = whole.reshape(*whole.shape[:-2], count, group, -1)
    operation(grouped, factors[:count, None], out=grouped)
    operation(rest, factors[-1], out=rest)


@op(
    "aclnnWeightQuantBatchMatmulV2",
    "aclnn_weight_quant_batch_matmul_v2.h",
    Input("x", _HALVES, promotes=False),
    Weight("weight", _WEIGHTS),
    Weight("antiquantScale", _SCALES, ranks=[1, 2], formats="ND", alias="scale"),
    Input("antiquantOffsetOptional", optional=True, promotes=False, formats="ND", alias="offset"),
    Input("quantScaleOptional", _PACKED_SCALES, optional=True, promotes=False, alias="quant_scale"),
    Input("quantOffsetOptional", optional=True, promotes=False, alias="quant_offset"),
    Input("biasOptional", optional=True, promotes=False, alias="bias"),
    Value("antiquantGroupSize", "int", alias="group"),
    Output("y", _HALVES | {DType.INT8}, const=True),
    rules=[_product_has_it, _formats_and_strides, _matrix_shapes, _dtypes, _parameter_shapes],
    widens=False,
    products=SINCE_A2_AND_310P,
    gaps="HIFLOAT8 and FLOAT4 weights; INT4 weights in FRACTAL_NZ",
)
def weight_quant_batch_matmul(
    x: Array,
    weight: Array,
    scale: Array,
    offset: Array | None,
    quant_scale: Array | None,
    quant_offset: Array | None,
    bias: Array | None,
    group: int,
    *,
    stored: Layout,
    weight_shape: tuple[int, ...],
    is_swapped: bool,
) -> Any:
    """x @ ((weight + offset) * scale) + bias, with a scale for the tensor, a channel or a group."""
    if is_swapped:
        weight, stored = columns_of(stored, weight, 0, weight_shape[-2]).mT, view_of(stored)
    if scale.dtype.kind in "iu":
        scale = _unpacked_scale(scale)

    def part(factors: Array, start: int, stop: int) -> Array:
        factors = np.atleast_2d(factors.T if is_swapped else factors)
        return convert(factors if factors.shape[1] == 1 else factors[:, start:stop], FLOAT32)

    def columns(start: int, stop: int) -> Array:
        values = convert(columns_of(stored, weight, start, stop), FLOAT32)
        if offset is not None:
            _apply(np.add, values, part(offset, start, stop), group)
        _apply(np.multiply, values, part(scale, start, stop), group)
        return values

    y = multiply_in_pieces(convert(x, FLOAT32), weight_shape, columns)
    if bias is not None and bias.size:
        y += convert(bias, FLOAT32)
    if quant_scale is None:
        return y
    # aclnnTransQuantParam has packed the offset in with the scale.
    y = np.rint(y * _unpacked_scale(quant_scale)) + _unpacked_offset(quant_scale)
    return np.clip(y, -128, 127)
