"""What aclnn_grouped_matmul.cpp asks of dtypes, layouts and sizes, beyond that they agree."""

from collections.abc import Sequence

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.groups import PAIRS
from aclnn_emu._ops.experts.limits import ARGUMENTS, KERNEL, Limits
from aclnn_emu._ops.experts.operands import require_by_column
from aclnn_emu._ops.kit import DType, Shape, TensorInfo
from aclnn_emu._ops.quantization.packed import PACKED_SCALES

SEPARATE, ALONG_M, ALONG_K = -1, 0, 2  # the values of groupType
WEIGHT_NZ = 6  # as a `version`, after V1 to V5
_LONGEST_ROW = 65535
_HIGHEST_RANK = 6
_GELU, _MANY_ROWS = 2, 128  # as actType, and as tuningConfig[0]
SHIFTED_DEPTH = 18432  # the largest k for INT8 by INT4
_TILE_HEIGHT, _TILE_BITS = 16, 256
_SCALES_BY_RESULT = {
    DType.INT8: PACKED_SCALES,
    DType.FLOAT16: kit.dtypes("FLOAT"),
    DType.BF16: kit.dtypes("BF16"),
}

List = Sequence[TensorInfo]


def require_int4_sizes(weight: TensorInfo, scale: TensorInfo, limits: Limits) -> None:
    """Where x has INT4 too."""
    limits.multiple("n, for INT4 by INT4,", weight.shape[-1], 8)
    limits.multiple("the rows that share a scale", group_size(scale, weight), 2)


def _integers_fit(
    x: TensorInfo, weight: List, scale: List, token_scale: List | None, offset: List | None
) -> None:
    if weight[0].dtype is DType.INT8:
        require_by_column(scale, weight)
    elif x.dtype is DType.INT4:
        ARGUMENTS.require(weight[0].rank == 3, "INT4 by INT4 needs a single weight of rank 3")
        require_int4_sizes(weight[0], scale[0], ARGUMENTS)
        is_fit = weight[0].format == kit.FRACTAL_NZ or not (weight[0].is_transposed and x.size)
        KERNEL.require(is_fit, "INT4 by INT4 takes a transposed weight only in FRACTAL_NZ")
    else:
        ARGUMENTS.shape(scale[0], offset[0].shape if offset else scale[0].shape)
        if x.size:  # grouped_matmul_tiling.cpp
            KERNEL.rank(scale[0], weight[0].rank)
            KERNEL.multiple("k, for INT8 by INT4,", x.shape[1], 64)
            KERNEL.within("k, for INT8 by INT4,", x.shape[1], 0, SHIFTED_DEPTH)
        if not offset or weight[0].rank == 2:
            return  # the vendor only warns of the rest
    for each in token_scale or ():
        ARGUMENTS.shape(each, (x.shape[0], 1) if offset else x.shape[:1])


def group_size(scale: TensorInfo, weight: TensorInfo) -> int:
    """0 if the scale is for whole columns."""
    return weight.shape[-2] // scale.shape[-2] if scale.rank == weight.rank else 0


def common_group_size(scale: List, weight: List, limits: Limits) -> int:
    sizes = set(map(group_size, scale, weight))
    limits.require(len(sizes) == 1, f"the weights have groups of {sorted(sizes)} rows")
    return min(sizes)


def _expansion_fits(
    weight: List, scale: List, offset: List | None, groupType: int, chip: kit.Chip
) -> None:
    is_int4 = weight[0].dtype is DType.INT4
    is_stacked_int4 = is_int4 and len(weight) == 1 and groupType != SEPARATE
    message = f"antiquantOffsetOptional is null; {chip.family} needs it for this weight"
    ARGUMENTS.require(is_stacked_int4 or offset, message)
    if not is_int4:
        require_by_column(scale, weight)
    size = common_group_size(scale, weight, ARGUMENTS)
    if weight[0].is_transposed:
        ARGUMENTS.multiple("the rows that share a scale, in a transposed weight,", size, 2)
    for each in weight if is_int4 and groupType == SEPARATE else ():
        ARGUMENTS.multiple(f"the last size of {each.name}, with groupType -1,", each.shape[-1], 2)


def _factors_before_950(
    x: List,
    weight: List,
    bias: List | None,
    scale: List | None,
    offset: List | None,
    antiquant_scale: List | None,
    antiquant_offset: List | None,
    token_scale: List | None,
    out: List,
    groupType: int,
    version: int,
    chip: kit.Chip,
) -> None:
    if chip.has_register_kernels:
        return
    left, right, result = x[0].dtype, weight[0].dtype, out[0].dtype
    reason, first_bias = f"for a result of {result} on {chip.family}", bias[0] if bias else None
    if left is right is DType.INT8:
        ARGUMENTS.dtype(first_bias, {DType.INT32} | ({result} & {DType.BF16}), reason)
        if first_bias and first_bias.dtype is DType.BF16 and x[0].size and weight[0].size:
            is_tiled = weight[0].format == kit.FRACTAL_NZ  # grouped_matmul_def.cpp
            KERNEL.require(is_tiled, f"a BF16 bias needs a weight in FRACTAL_NZ on {chip.family}")
        if scale and result in _SCALES_BY_RESULT:
            ARGUMENTS.dtype(scale[0], _SCALES_BY_RESULT[result], reason)
    elif left in kit.FLOATS:
        ARGUMENTS.dtype(first_bias, [DType.FLOAT if left is DType.BF16 else left], reason)
    if version == 1:
        ARGUMENTS.dtype(x[0], kit.dtypes("FLOAT16 BF16 INT8"), f"on {chip.family}")
    if (left, right) == (DType.INT8, DType.INT4):
        KERNEL.require(groupType == ALONG_M, "INT8 by INT4 needs groupType 0")
    if offset and weight[0].rank == 3:
        ARGUMENTS.dtype(out[0], [DType.FLOAT16], "with offsetOptional")
    if scale:
        _integers_fit(x[0], weight, scale, token_scale, offset)
    if antiquant_scale:
        _expansion_fits(weight, antiquant_scale, antiquant_offset, groupType, chip)


def _lists_suit_split(
    x: List,
    weight: List,
    out: List,
    token_scale: List | None,
    count: int,
    splitItem: int,
    groupType: int,
    version: int,
) -> None:
    if groupType == SEPARATE:
        for each in x:
            ARGUMENTS.within(f"the rank of {each.name}", each.rank, 2, _HIGHEST_RANK)
        return
    lowest = 2 if len(out) == 1 else 0
    name = "splitItem, for a single result," if lowest else "splitItem"
    (KERNEL if groupType == ALONG_K else ARGUMENTS).within(name, splitItem, lowest, lowest + 1)
    if groupType == ALONG_K:
        ARGUMENTS.require(version != WEIGHT_NZ, "the WeightNz version has no groupType 2")
        return
    ARGUMENTS.require(len(x) == 1 or len(out) == 1, "with groupType 0, many x have a single result")
    is_cut = len(x) == 1 < len(out)
    ARGUMENTS.require(version < 3 or not is_cut, "with groupType 0, a single x has a single result")
    ARGUMENTS.require(count or not is_cut, "groupListOptional is null or empty, but is needed")
    is_mx = token_scale and token_scale[0].dtype is DType.FLOAT8_E8M0
    if len(weight) == 1 and not (is_mx and version == WEIGHT_NZ):
        ARGUMENTS.rank(weight[0], 3)


def _orientations_fit(
    x: List, weight: List, out: List, groupType: int, version: int, chip: kit.Chip
) -> None:
    is_transposed = weight[0].is_transposed
    for each in weight:
        message = f"only one of {each.name} and {weight[0].name} is a transposed view"
        ARGUMENTS.require(each.is_transposed == is_transposed or each.size <= 1, message)
    if groupType == ALONG_K:
        ARGUMENTS.require(not is_transposed, "groupType 2 takes no transposed weight")
        return
    if any(each.shape[-1] == 0 for each in x) and any(0 not in each.shape for each in out):
        raise kit.invalid("k is 0, which it can be only if the result is empty")
    has_transposed = any(each.is_only_transposed for each in x)
    ARGUMENTS.require(not has_transposed, "only groupType 2 takes a transposed x")
    if (x[0].dtype, weight[0].dtype) == (DType.INT8, DType.INT4):  # the A2 would misread it
        ARGUMENTS.require(not is_transposed, "INT8 by INT4 takes no transposed weight")
    if version == 1 and groupType == SEPARATE and is_transposed:
        is_plain = chip.has_register_kernels and x[0].dtype is weight[0].dtype
        ARGUMENTS.require(is_plain, "with an x for each, this version takes no transposed weight")


def _rows_fit(x: List, weight: List, groupType: int, chip: kit.Chip) -> None:
    for each in weight if weight[0].dtype is DType.INT4 else ():
        ARGUMENTS.multiple(f"the dense axis of {each.name}", _as_it_lies(each)[-1], 2)
    if chip.has_register_kernels or (groupType == ALONG_K and len(weight) > 1):
        return
    for each in (*x, *(each for each in weight if not each.is_transposed)):
        size = _as_it_lies(each)[-1]
        ARGUMENTS.within(f"the dense axis of {each.name}", size, 0, _LONGEST_ROW)


def _as_it_lies(matrix: TensorInfo) -> Shape:
    return kit.swapped(matrix.shape) if matrix.is_transposed else matrix.shape


def _tiles_fit(x: List, weight: List, out: List, chip: kit.Chip) -> None:
    if not (x[0].size and weight[0].size):
        return
    if not chip.has_split_cores:  # it makes tiles of any weight
        for size in weight[0].shape[-1], _as_it_lies(weight[0])[-1]:
            ARGUMENTS.multiple(f"a size of {weight[0].name}", size, _TILE_HEIGHT)
    if weight[0].format != kit.FRACTAL_NZ or not chip.has_split_cores:
        return
    left, right = x[0].dtype, weight[0].dtype
    is_expanded = left in kit.FLOATS and right not in (left, DType.FLOAT4_E2M1)
    is_taken = (
        not is_expanded and DType.FLOAT not in (left, right) and out[0].dtype is not DType.INT8
    )
    message = f"FRACTAL_NZ does not take {left} by {right} with a result of {out[0].dtype}"
    ARGUMENTS.require(is_taken, message)
    if chip.has_register_kernels and right not in kit.FLOATS:
        return
    for each in weight:
        (rows, columns), width = _as_it_lies(each)[-2:], _TILE_BITS // right.bits
        message = f"{each.name} is {each}; it must fill its tiles of {_TILE_HEIGHT} by {width}"
        ARGUMENTS.require(not (rows % _TILE_HEIGHT or columns % width), message)


def _integer_result_has_kernel(
    x: List,
    weight: List,
    token_scale: List | None,
    out: List,
    kind: int,
    actType: int,
    tuning: Shape | None,
    chip: kit.Chip,
) -> None:
    """grouped_matmul_tiling.cpp may ask for two vector cores, which only float results have."""
    if chip.has_register_kernels or out[0].dtype in kit.FLOATS or kind == PAIRS:
        return
    is_tuned = token_scale and tuning and tuning[0] >= _MANY_ROWS
    is_doubled = actType == _GELU or (is_tuned and not 1024 < x[0].shape[-1] < 2048)
    cause = f"actType {_GELU}" if actType == _GELU else "this tuningConfigOptional and token scales"
    message = f"{chip.family} has no kernel for a result of {out[0].dtype} with {cause}"
    KERNEL.require(not (is_doubled and x[0].size and weight[0].size), message)


CHECKS: list[kit.Function] = [
    _factors_before_950,
    _lists_suit_split,
    _orientations_fit,
    _rows_fit,
    _tiles_fit,
    _integer_result_has_kernel,
]
