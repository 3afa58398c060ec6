"""What the 950 asks of each quantised mode of aclnnGroupedMatmul.

As in grouped_matmul_950_checker.cpp, and in its twin for quantised weights alone.
"""

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.grouped_limits import (
    ALONG_K,
    ALONG_M,
    SHIFTED_DEPTH,
    WEIGHT_NZ,
    List,
    common_group_size,
    group_size,
    require_int4_sizes,
)
from aclnn_emu._ops.experts.groups import PAIRS
from aclnn_emu._ops.experts.limits import ARGUMENTS, KERNEL
from aclnn_emu._ops.experts.operands import (
    as_given,
    require_by_column,
    require_fp4_sizes,
    require_lying_alike,
    require_nd,
    require_storage_rank,
    require_tile_storage,
    require_tiled_format,
)
from aclnn_emu._ops.experts.products import Factors, Product
from aclnn_emu._ops.kit import DType, TensorInfo
from aclnn_emu._ops.microscaling.scales import FLOAT4
from aclnn_emu._ops.quantization.packed import PACKED_SCALES

_INT4_GROUPS = 32, 64, 128, 256
_FP4_STEP = 64
SHIFTED_GROUP, _SHIFTED_TILE = 256, 32
_MOST_EXPANDED = 127  # tensors in x


def _require_version(version: int, allowed: range | tuple[int, ...], mode: str) -> None:
    names = ["WeightNz" if each == WEIGHT_NZ else f"V{each}" for each in allowed]
    ARGUMENTS.require(version in allowed, f"the 950 takes {mode} only in {', '.join(names)}")


def _scales_fit(
    x: TensorInfo, weight: List, own: Factors[List], product: Product, activation: str, out: List
) -> None:
    """Where x is grouped by rows, and the scales are not for blocks."""
    result = out[0].dtype
    if own.scale:
        if activation:
            ARGUMENTS.dtype(own.scale[0], kit.FLOATS, "with an activation")
        if activation or result is DType.INT8:
            require_by_column(own.scale, weight)
        ARGUMENTS.rank(own.scale[0], 1, 2)
    for each in own.token_scale or ():
        ARGUMENTS.shape(each, x.shape[:1], *[each.shape] * product.scales_x_by_expert)


def _both_quantized(
    x: TensorInfo, weight: List, own: Factors[List], out: List, product: Product, version: int
) -> None:
    first, mode = weight[0], f"{x.dtype} by {weight[0].dtype}"
    is_tiled = first.format == kit.FRACTAL_NZ
    is_oldest = x.dtype is out[0].dtype is DType.INT8
    _require_version(version, range(3 if is_oldest else 4, WEIGHT_NZ + 1), f"{mode} as here")
    is_mx = own.scale and own.scale[0].dtype is DType.FLOAT8_E8M0
    message = f"{mode} takes many weights only in FRACTAL_NZ, and with MX scales"
    ARGUMENTS.require(len(weight) == 1 or (is_tiled and is_mx), message)
    if is_tiled:
        _require_version(version, (WEIGHT_NZ,), f"{mode} in FRACTAL_NZ")
        is_taken = product.is_integral or (
            is_mx and DType.FLOAT8_E5M2 not in (x.dtype, first.dtype)
        )
        ARGUMENTS.require(is_taken, f"FRACTAL_NZ does not take {mode} with these scales")
        ARGUMENTS.require(first.rank == 3 or not own.bias, "weights of rank 2 take no bias")
        ARGUMENTS.require(1 not in first.shape[-2:], f"{first.name} is {first}; no size can be 1")
        is_fit = own.scale or not own.token_scale
        KERNEL.require(is_fit, "with FRACTAL_NZ, a result of INT32 takes no perTokenScaleOptional")
        for each in weight:
            require_tile_storage(each, *(32, 64) if x.dtype is DType.INT4 else ())
            if each.dtype is DType.INT8:  # under another label, it loses its storage shape
                found = f"{each.name} has format {as_given(each).format_name}"
                KERNEL.require(
                    as_given(each).format == kit.FRACTAL_NZ, f"{found}; it must be FRACTAL_NZ"
                )
    else:
        is_e1m2 = DType.FLOAT4_E1M2 in (x.dtype, first.dtype)
        ARGUMENTS.require(not is_e1m2, f"{mode} needs a weight in FRACTAL_NZ")
    if x.dtype in FLOAT4:
        require_fp4_sizes(first)
    if x.dtype is DType.INT4 and x.size and own.scale:
        require_int4_sizes(first, own.scale[0], KERNEL)
    if product.block and own.scale and own.token_scale:
        require_lying_alike(own.token_scale[0], x)
        for pair in zip(own.scale, weight, strict=True):
            require_lying_alike(*pair)


def _shifted_fits(x: TensorInfo, weight: TensorInfo, own: Factors[List], out: TensorInfo) -> None:
    kit.require_not_empty(x, weight)
    require_nd(x, out)
    require_tile_storage(weight, _SHIFTED_TILE)
    for each in own.token_scale or ():
        ARGUMENTS.rank(each, 1)
    if own.offset:
        ARGUMENTS.dtype(out, [DType.FLOAT16], "with offsetOptional")
    else:
        ARGUMENTS.multiple("k, without offsetOptional,", x.shape[1], SHIFTED_GROUP)
        ARGUMENTS.within("k, without offsetOptional,", x.shape[1], 0, SHIFTED_DEPTH)
    groups = 1 if own.offset else x.shape[1] // SHIFTED_GROUP
    for each in own.scale or ():
        ARGUMENTS.dtype(each, PACKED_SCALES, "for INT8 by INT4")
        ARGUMENTS.shape(each, (weight.shape[0], groups, weight.shape[2]))


def _int4_groups_fit(x: TensorInfo, weight: TensorInfo, *factors: TensorInfo) -> None:
    if size := group_size(factors[0], weight):
        ARGUMENTS.rank(x, 2)
        message = f"{size} rows share a scale; allowed: {', '.join(map(str, _INT4_GROUPS))}"
        ARGUMENTS.require(size in _INT4_GROUPS, message)
        for each in factors:
            message = f"{each.name} is {each}; it cannot be transposed, or have one element"
            ARGUMENTS.require(each.size != 1 and not each.is_transposed, message)
        # The page allows it, but grouped_matmul_infershape_weight_quant_checker.cpp then takes
        # the groups of a stacked weight for the columns.
        message = f"{weight.name} cannot be a transposed view with scales for groups"
        KERNEL.require(weight.rank == 2 or not weight.is_transposed, message)


def _weight_quantized(
    x: List, weight: List, own: Factors[List], out: List, groupType: int, version: int
) -> None:
    first, left, right = weight[0], x[0].dtype, weight[0].dtype
    mode, is_mx = f"{left} by {right}", left is DType.FLOAT8_E4M3FN
    is_expanded_integer = left in kit.FLOATS and right in (DType.INT8, DType.INT4)
    is_single = len(x) == len(out) == 1 and (is_mx or first.rank == 3)
    is_fit = is_single if groupType == ALONG_M else is_expanded_integer
    ARGUMENTS.require(is_fit, f"{mode} on the 950 needs groupType 0, and one x, weight and result")
    if own.bias and left is not DType.INT8:
        wider = [DType.FLOAT] * (left is DType.BF16)
        ARGUMENTS.dtype(own.bias[0], [out[0].dtype, *wider], f"for {mode}")
    if left is DType.INT8:
        _require_version(version, (5, WEIGHT_NZ), mode)
        if version == WEIGHT_NZ:
            require_tiled_format(first)
        _shifted_fits(x[0], first, own, out[0])
        return
    is_fp4 = right in FLOAT4
    versions = (WEIGHT_NZ,) if is_fp4 else range(1 if right is DType.INT8 else 4, WEIGHT_NZ)
    _require_version(version, versions, mode)
    if not is_fp4:
        kit.require_plain_format(weight)
    if not is_expanded_integer:
        wanted = is_mx or not is_fp4
        message = f"for {mode}, the weight must {'' if wanted else 'not '}be a transposed view"
        ARGUMENTS.require(first.is_transposed == wanted or first.shape[-2:] == (1, 1), message)
    KERNEL.within("the length of the list for x", len(x), 1, _MOST_EXPANDED)
    if is_fp4:
        require_tiled_format(first)
        require_storage_rank(first)
        for size in first.shape[-2:]:
            ARGUMENTS.multiple(f"a size of {first.name}", size, _FP4_STEP)
    elif right is DType.INT4:
        factors = [each for each in (own.antiquant_scale, own.antiquant_offset) if each]
        for row in zip(x, weight, *factors, strict=True):
            _int4_groups_fit(*row)
        if any(each.size for each in out):  # grouped_weight_quant_batch_matmul_tiling.cpp
            common_group_size(factors[0], weight, KERNEL)
    else:
        require_by_column(own.antiquant_scale, weight)


def mode_fits(
    x: List,
    weight: List,
    own: Factors[List],
    out: List,
    product: Product,
    activation: str,
    groupType: int,
    kind: int,
    version: int,
    chip: kit.Chip,
) -> None:
    if not chip.has_register_kernels:
        return
    left, right = x[0].dtype, weight[0].dtype
    if kind == PAIRS and x[0].size and (left in kit.FLOATS or left.bits != right.bits):
        limits = ARGUMENTS if product.is_shifted else KERNEL
        raise limits.error(f"the 950 has no groupListType 2 for {left} by {right}")
    if left.bits != right.bits:
        _weight_quantized(x, weight, own, out, groupType, version)
    elif left not in kit.FLOATS:
        is_grouped = groupType in (ALONG_M, ALONG_K) and len(x) == len(out) == 1
        ARGUMENTS.require(is_grouped, f"{left} on the 950 needs a group list, one x and one result")
        _both_quantized(x[0], weight, own, out, product, version)
        if groupType == ALONG_M and not product.block and left is not DType.INT4:
            _scales_fit(x[0], weight, own, product, activation, out)
