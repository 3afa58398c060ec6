"""A product with a quantised weight, which is expanded on the way."""

from functools import partial
from typing import Any

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.quantization.casts import INTEGERS
from aclnn_emu._ops.quantization.declaring import require_shape_among
from aclnn_emu._ops.quantization.operands import (
    TILED_FORMATS,
    as_dense,
    as_matrices,
    require_untiled,
)
from aclnn_emu._ops.quantization.packed import PACKED_SCALES, cube_scale, warn_unless_packed
from aclnn_emu._ops.quantization.products import expanded_product, requantized
from aclnn_emu._ops.quantization.weight_only_faults import warn_of_odd_groups

_WEIGHTS = {
    "*": kit.dtypes("INT8 INT4 INT32"),
    "310P": kit.dtypes("INT8"),
    "950": kit.dtypes("INT8 INT4 INT32 FLOAT8_E4M3FN HIFLOAT8 FLOAT4_E2M1 FLOAT"),
}
_SCALES = {
    "*": kit.HALVES | PACKED_SCALES,
    "310P": kit.dtypes("FLOAT16"),
    "950": kit.HALVES | kit.dtypes("FLOAT8_E8M0 UINT8"),
}
_PLAIN_OPTIONAL: dict[str, Any] = {"optional": True, "promotes": False, "formats": "ND"}
_GROUP_STEP = 32
_FLOAT4_GROUPS = 32, 64, 128, 256
_TILE_WIDTH_ON_950 = 16  # of 4-bit values
_MAX_SIZE = 65535  # of k and n, before the 950
_MOST_GROUPED_ELEMENTS = 512_000_000  # of a matrix of x, on the 310P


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
        has_dense_batch = each.rank < 3 or each.strides[:-2] == kit.row_major(each.shape)[:-2]
        if not (each.is_contiguous or (or_transposed and each.is_transposed and has_dense_batch)):
            message = f"{each.name} is {each} with strides {list(each.strides)}"
            raise invalid(f"{message}; it must be contiguous{' or transposed' * or_transposed}")


def _is_plain_on_950(weight: TensorInfo, chip: kit.Chip) -> None:
    if weight.format != kit.ND and chip.has_register_kernels:
        given = f"weight has format {weight.format_name}"
        raise invalid(f"{given}, which {chip.family} does not take here")


def _storage_is_tiled(weight: TensorInfo, is_tiled: bool, chip: kit.Chip) -> None:
    if is_tiled and chip.has_split_cores and len(weight.storage_shape) != 4:
        given = f"weight has storage shape {list(weight.storage_shape)}"
        raise invalid(f"{given}; in FRACTAL_NZ it must have 4 dimensions")


def _as_e8m0(scale: TensorInfo, weight: TensorInfo) -> TensorInfo:
    """UINT8 stands for it only beside a weight in words."""
    stands_in = (scale.dtype, weight.dtype) == (DType.UINT8, DType.FLOAT)
    return scale.retyped(DType.FLOAT8_E8M0) if stands_in else scale


def _strides_fit(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo,
    offset: TensorInfo | None,
    is_swapped: bool,
    chip: kit.Chip,
) -> None:
    if x.is_transposed and chip.has_register_kernels:
        raise invalid(f"x has strides {list(x.strides)}; {chip.family} takes no transposed x")
    _require_dense(x, weight, or_transposed=True)
    is_copied = chip.has_register_kernels and scale.rank == 1 and not weight.is_transposed
    if not is_copied:
        _require_dense(scale, offset, or_transposed=weight.is_transposed and not is_swapped)


def _as_matrices(weight: TensorInfo, is_swapped: bool, planning: kit.Planning) -> TensorInfo:
    """If `is_swapped`, it and its scale are given as [n, k], and its strides are ignored."""
    if is_swapped:
        weight = as_dense(weight, weight.shape, weight.storage_shape)
    return as_matrices(weight, is_swapped, planning=planning)


def _y_dtype(
    x: TensorInfo,
    y: TensorInfo,
    quant_scale: TensorInfo | None,
    quant_offset: TensorInfo | None,
) -> None:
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
    is_tiled: bool,
    chip: kit.Chip,
) -> None:
    if scale.dtype in PACKED_SCALES:
        found = (x.dtype, weight.dtype, y.dtype, offset.dtype if offset else DType.INT32)
        if found != (DType.FLOAT16, DType.INT8, DType.FLOAT16, DType.INT32):
            needs = "FLOAT16 x and y, an INT8 weight, and an INT32 offset if any"
            raise invalid(f"antiquantScale has dtype {scale.dtype}, which needs {needs}")
    elif (scale.dtype, weight.dtype) != (DType.FLOAT8_E8M0, DType.FLOAT4_E2M1) or offset:
        kit.require_same_dtype(x, scale, offset)
    allowed = {DType.FLOAT16} if x.dtype is DType.FLOAT16 else {DType.FLOAT}
    if chip.has_register_kernels and not (is_tiled and weight.dtype is DType.INT8):
        allowed = allowed | {x.dtype} if weight.dtype in INTEGERS else {x.dtype}
    if bias and bias.dtype not in allowed:
        raise invalid(f"biasOptional has dtype {bias.dtype}, unfit for an x of {x.dtype}")
    is_per_channel = not group and not offset and scale.size == weight.shape[-1]
    if weight.dtype in (DType.FLOAT8_E4M3FN, DType.HIFLOAT8) and not is_per_channel:
        raise invalid(f"a {weight.dtype} weight needs a scale for each channel, and no offset")


def _matrix_shapes(
    x: TensorInfo, weight: TensorInfo, y: TensorInfo, group: int, chip: kit.Chip
) -> None:
    highest = 6 if chip.has_inference_weights else 2
    both = f"x is {x} and weight is {weight}"
    if not all(2 <= each.rank <= highest and each.size for each in (x, weight)):
        raise invalid(f"{both}; each must be a matrix that is not empty")
    shape = weight.shape
    batch = kit.broadcast(x.shape[:-2], shape[:-2])
    if x.shape[-1] != shape[-2] or batch is None:
        raise invalid(f"{both}, which cannot be multiplied")
    limited = (*shape[-2:], x.shape[-2] * x.is_transposed)
    if not chip.has_register_kernels and max(limited) > _MAX_SIZE:
        raise invalid(f"{both}; k, n and a transposed m are at most {_MAX_SIZE} on {chip.family}")
    if group and chip.has_inference_weights and x.shape[-2] * x.shape[-1] > _MOST_GROUPED_ELEMENTS:
        raise invalid(f"{both}; with groups, m * k is at most {_MOST_GROUPED_ELEMENTS}")
    kit.require_shape(y, (*batch, x.shape[-2], shape[-1]))


def _parameter_shapes(
    weight: TensorInfo,
    scale: TensorInfo,
    quant_scale: TensorInfo | None,
    bias: TensorInfo | None,
    y: TensorInfo,
    group: int,
    is_swapped: bool,
) -> None:
    depth, columns = weight.shape[-2:]
    if group < 0 or group % _GROUP_STEP or group >= depth:
        allowed = f"0, or a multiple of {_GROUP_STEP} below k, which is {depth}"
        raise invalid(f"antiquantGroupSize is {group}; allowed: {allowed}")
    per_channel = [(1,), (1, 1), (columns,), (1, columns)]
    scales = [(-(-depth // group), columns)] if group else per_channel
    batched_bias = (*y.shape[:-2], 1, columns)
    for each, shapes in (
        (scale, [shape[::-1] for shape in scales] if is_swapped else scales),
        (quant_scale, [(1,), *per_channel[2:]]),
        (bias, [(0,), *per_channel[2:], batched_bias]),
    ):
        require_shape_among(each, shapes)


def _packed_scale_limits(
    x: TensorInfo, weight: TensorInfo, scale: TensorInfo, group: int, is_tiled: bool
) -> None:
    """Only the kernel of weight_quant_batch_matmul_v2_tiling_fixpipe.cpp takes packed scales."""
    if scale.dtype not in PACKED_SCALES:
        return
    is_aligned = x.shape[0] <= 96 and not any(size % 64 for size in weight.shape)
    is_laid_out = weight.is_transposed and x.is_contiguous and scale.size > 1 and not group
    if is_tiled or not (is_aligned and is_laid_out):
        raise invalid(
            f"antiquantScale is {scale}; a card then requires a scale for each channel, a "
            "contiguous x of at most 96 rows, and a transposed weight in ND, with sizes in "
            "multiples of 64"
        )


def _float4_fits(
    weight: TensorInfo, scale: TensorInfo, offset: TensorInfo | None, group: int, is_tiled: bool
) -> None:
    if weight.dtype is not DType.FLOAT4_E2M1:
        return
    is_mx = scale.dtype is DType.FLOAT8_E8M0
    if offset or group not in ((_GROUP_STEP,) if is_mx else _FLOAT4_GROUPS):
        needs = f"groups of 32, 64, 128 or 256, of {_GROUP_STEP} for MX scales, and no offset"
        raise invalid(f"a {weight.dtype} weight needs {needs}")
    if not (is_mx or is_tiled):  # weight_quant_batch_matmul_v2_def.cpp has no such kernel
        raise invalid(f"antiquantScale is {scale}; a {weight.dtype} weight in ND needs MX scales")


def _tiles_fit(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo,
    quant_scale: TensorInfo | None,
    group: int,
    is_tiled: bool,
    chip: kit.Chip,
) -> None:
    """The modes for FRACTAL_NZ, as in aclnn_weight_quant_batch_matmul_v2.cpp."""
    if not is_tiled:
        return
    if weight.dtype is DType.INT4 and weight.shape[-2 if weight.is_transposed else -1] % 2:
        raise invalid(f"weight is {weight}; it must be even along its dense axis")
    has_channels = not group and scale.size > 1
    if not chip.has_register_kernels:
        if weight.dtype is not DType.INT4:
            return
        k, n = weight.shape
        has_groups = group in (64, 128) and not (k % group or n % 64 or x.is_transposed)
        fits = not quant_scale and (has_channels if weight.is_transposed else has_groups)
        needs = (
            "no quantScaleOptional, and either channels and a transposed weight, or whole groups "
            "of 64 or 128, an n in multiples of 64 and nothing transposed"
        )
    elif weight.dtype is DType.INT8:
        fits = has_channels and max(weight.shape) <= _MAX_SIZE
        needs = f"a scale for each channel, and k and n of at most {_MAX_SIZE}"
    elif weight.dtype is DType.INT4:
        fits = not weight.is_transposed and bool(has_channels or group)
        needs = "scales for channels or groups, and no transposition"
    else:
        fits, needs = weight.dtype is DType.FLOAT4_E2M1, "INT8, INT4 or FLOAT4_E2M1"
    if not fits:
        raise invalid(f"weight is {weight} in FRACTAL_NZ; {chip.family} then requires {needs}")


def _tiles_suit_kernel(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo,
    quant_scale: TensorInfo | None,
    group: int,
    is_tiled: bool,
    chip: kit.Chip,
) -> None:
    """What weight_quant_batch_matmul_v2_tiling.cpp adds for FRACTAL_NZ."""
    if not (is_tiled and chip.has_split_cores):
        return
    given = f"weight is {weight} in FRACTAL_NZ; {chip.family} then requires"
    if quant_scale or scale.size == 1 or (group and x.is_transposed):
        needs = "several scales, no quantScaleOptional, and with groups no transposed x"
        raise invalid(f"{given} {needs}")
    is_odd = group not in (0, 64, 128) or (
        group and (weight.shape[0] % group or weight.is_transposed)
    )
    if is_odd and chip.has_buffer_kernels:  # only the 310P's kernel is left for those
        raise invalid(f"{given} whole groups of 64 or 128 if any, and with them no transposition")
    if weight.dtype is DType.FLOAT4_E2M1 and weight.is_transposed:
        raise invalid(f"{given} that it is not transposed")
    tiles = weight.packing
    is_narrow = weight.dtype.bits == 4 and chip.has_register_kernels
    if is_narrow and isinstance(tiles, kit.Tiles) and tiles.strip_width != _TILE_WIDTH_ON_950:
        raise invalid(f"{given} tiles of {_TILE_WIDTH_ON_950} values a row")


def _vector_fills_storage(given: TensorInfo, planning: kit.Planning) -> None:
    """Beside a transposed weight, aclnn_weight_quant_batch_matmul_v2.cpp passes it on as it is."""
    if (given.storage_shape or (1,)) not in (given.shape, (*given.shape, 1)):
        planning.warn_of_product(
            f"{given.name} is {given} with storage shape {list(given.storage_shape)}; beside a "
            "transposed weight a card goes by the storage, and fails or reads other elements"
        )


def _like_weight(
    given: TensorInfo | None, weight: TensorInfo, is_swapped: bool, planning: kit.Planning
) -> TensorInfo | None:
    """The scales of groups are read as transposed if the weight is, whatever their strides."""
    chip = planning.chip
    if given and given.rank == 1 and weight.is_only_transposed and not is_swapped:
        _vector_fills_storage(given, planning)
    if not given or given.rank < 2 or given.size == 1 or given.is_transposed:
        return given
    if 1 in given.shape and not chip.has_register_kernels:
        return given
    if not weight.is_transposed or is_swapped:
        return given
    message = f"weight is transposed, so {given.name} must be transposed too"
    if chip.has_register_kernels:
        raise invalid(message)
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{message}; it is read as if it were")
    view = given.shape, (1, given.shape[0]), given.layout.offset
    return planning.rebind(given.name, kit.Layout(*view, given.dtype, kit.ND, given.storage_shape))


_CHECKS: list[kit.Function] = [
    _product_has_it,
    kit.provide("is_tiled", lambda weight: weight.format in TILED_FORMATS),
    kit.provide("is_swapped", lambda is_tiled, chip: is_tiled and chip.has_inference_weights),
    kit.given(require_untiled, "x", "bias"),
    _strides_fit,
    _storage_is_tiled,
    kit.provide("scale", _as_e8m0),
    kit.provide("weight", _as_matrices),
    kit.given(
        partial(_require_dense, or_transposed=False), "quant_scale", "quant_offset", "bias", "y"
    ),
    _matrix_shapes,
    _y_dtype,
    _parameter_dtypes,
    _parameter_shapes,
    kit.same_shape("scale", "offset"),
    kit.same_shape("quant_scale", "quant_offset"),
    _float4_fits,
    _tiles_fit,
    _tiles_suit_kernel,
    _packed_scale_limits,
    warn_of_odd_groups,
    *(
        kit.provide(name, kit.given(_like_weight, name, "weight", "is_swapped", "planning"))
        for name in ("scale", "offset")
    ),
]


# innerPrecise allows the device a faster and coarser way; the result here is the same.
@op(
    "aclnnWeightQuantBatchMatmulV3",
    "aclnn_weight_quant_batch_matmul_v3.h",
    Input("x", kit.HALVES, promotes=False),
    kit.Weight("weight", _WEIGHTS),
    Input(
        "antiquantScale",
        _SCALES,
        promotes=False,
        tiled=True,
        coded=True,
        ranks=[1, 2],
        formats="ND",
        alias="scale",
    ),
    Input("antiquantOffsetOptional", alias="offset", **_PLAIN_OPTIONAL),
    Input("quantScaleOptional", PACKED_SCALES, alias="quant_scale", **_PLAIN_OPTIONAL),
    Input("quantOffsetOptional", {DType.FLOAT}, alias="quant_offset", **_PLAIN_OPTIONAL),
    Input("biasOptional", optional=True, promotes=False, alias="bias"),
    kit.Value("antiquantGroupSize", "int", alias="group"),
    kit.Value("innerPrecise", "int", choices=(0, 1)),
    Output("y", kit.HALVES | {DType.INT8}, const=True),
    checks=[_is_plain_on_950, *_CHECKS],
    widens=False,
    products=kit.SINCE_A2,
)
def weight_quant_batch_matmul(
    x: Array,
    weight: kit.Matrices,
    scale: Array,
    offset: Array | None,
    quant_scale: Array | None,
    quant_offset: Array | None,
    bias: Array | None,
    group: int,
    is_swapped: bool,
    launch: kit.Launch,
) -> Any:
    """x @ ((weight + offset) * scale) + bias, with a scale for the tensor, a channel or a group."""
    if is_swapped:
        scale, offset = scale.T, None if offset is None else offset.T
    if scale.dtype.kind in "iu":  # packed, for weight_quant_batch_matmul_v2_fixpipe_stage1.h
        scale = cube_scale(scale)
    y = expanded_product(x, weight, scale, offset, group)
    if bias is not None and bias.size:
        y += kit.widened(bias)
    if quant_scale is None:
        return y
    if quant_offset is not None:
        warn_unless_packed(quant_offset, quant_scale, launch)
    return requantized(y, quant_scale)


weight_quant_batch_matmul.variant(
    "aclnnWeightQuantBatchMatmulV2",
    header="aclnn_weight_quant_batch_matmul_v2.h",
    fixed={"innerPrecise": 0},
    products=kit.SINCE_A2_AND_310P,
)
weight_quant_batch_matmul.variant(
    "aclnnWeightQuantBatchMatmulNz",
    kit.Weight("weight", _WEIGHTS, formats="FRACTAL_NZ FRACTAL_NZ_C0_2"),
    header="aclnn_weight_quant_batch_matmul_nz.h",
    fixed={"innerPrecise": 0},
    checks=[kit.only_on("950", status=kit.Status.RUNTIME_ERROR), *_CHECKS],
    products="950",
)
