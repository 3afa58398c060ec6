"""What aclnn_grouped_matmul.cpp asks of dtypes, layouts and sizes, beyond that they agree."""

from collections.abc import Sequence

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import ARGUMENTS
from aclnn_emu._ops.kit import DType, TensorInfo
from aclnn_emu._ops.quantization.packed import PACKED_SCALES

SEPARATE, ALONG_M, ALONG_K = -1, 0, 2  # the values of groupType
_LONGEST_ROW = 65535
_TILE_HEIGHT, _TILE_BITS = 16, 256
_SCALES_BY_RESULT = {
    DType.INT8: PACKED_SCALES,
    DType.FLOAT16: kit.dtypes("FLOAT"),
    DType.BF16: kit.dtypes("BF16"),
}

_List = Sequence[TensorInfo]


def _factors_before_950(
    x: _List,
    weight: _List,
    bias: _List | None,
    scale: _List | None,
    antiquant_offset: _List | None,
    out: _List,
    groupType: int,
    chip: kit.Chip,
) -> None:
    if chip.has_register_kernels:
        return
    left, right, result = x[0].dtype, weight[0].dtype, out[0].dtype
    reason, first_bias = f"for a result of {result} on {chip.family}", bias[0] if bias else None
    if left is right is DType.INT8:
        ARGUMENTS.dtype(first_bias, kit.dtypes("INT32 BF16"), reason)
        if scale and result in _SCALES_BY_RESULT:
            ARGUMENTS.dtype(scale[0], _SCALES_BY_RESULT[result], reason)
    elif left in kit.FLOATS:
        ARGUMENTS.dtype(first_bias, [DType.FLOAT if left is DType.BF16 else left], reason)
        is_stacked_int4 = right is DType.INT4 and len(weight) == 1 and groupType != SEPARATE
        message = f"antiquantOffsetOptional is null; {chip.family} needs it for this weight"
        ARGUMENTS.require(left is right or is_stacked_int4 or antiquant_offset, message)


def _lists_suit_split(
    x: _List, weight: _List, out: _List, splitItem: int, groupType: int, chip: kit.Chip
) -> None:
    if not chip.has_split_cores:
        is_single = len(x) == len(weight) == len(out) == 1 and groupType == ALONG_M
        ARGUMENTS.require(is_single, f"{chip.family} requires groupType 0, and lists of one tensor")
    if groupType == ALONG_K:
        message = "groupType 2 takes no transposed weight"
        ARGUMENTS.require(not weight[0].is_only_transposed, message)
        return
    if any(each.shape[-1] == 0 for each in x) and any(0 not in each.shape for each in out):
        raise kit.invalid("k is 0, which it can be only if the result is empty")
    if chip.has_register_kernels and x[0].dtype.bits != weight[0].dtype.bits:
        return  # these have checks of their own
    has_transposed = any(each.is_only_transposed for each in x)
    ARGUMENTS.require(not has_transposed, "only groupType 2 takes a transposed x")
    if groupType == ALONG_M and len(out) == 1:
        ARGUMENTS.within("splitItem, for a single result,", splitItem, 2, 3)


def _rows_are_short(x: _List, weight: _List, groupType: int, chip: kit.Chip) -> None:
    if chip.has_register_kernels or groupType == ALONG_K:
        return
    for each in (*x, *(each for each in weight if not each.is_transposed)):
        ARGUMENTS.within(f"the last size of {each.name}", each.shape[-1], 0, _LONGEST_ROW)


def _tiles_fit(x: _List, weight: _List, out: _List, chip: kit.Chip) -> None:
    if weight[0].format != kit.FRACTAL_NZ or not (x[0].size and chip.has_split_cores):
        return
    left, right = x[0].dtype, weight[0].dtype
    is_expanded = left in kit.FLOATS and right not in (left, DType.FLOAT4_E2M1)
    message = f"FRACTAL_NZ does not take {left} by {right} with a result of {out[0].dtype}"
    ARGUMENTS.require(not is_expanded and out[0].dtype is not DType.INT8, message)
    if chip.has_register_kernels and right not in kit.FLOATS:
        return
    for each in weight:
        rows, columns = (kit.swapped(each.shape) if each.is_transposed else each.shape)[-2:]
        width = _TILE_BITS // right.bits
        message = f"{each.name} is {each}; it must fill its tiles of {_TILE_HEIGHT} by {width}"
        ARGUMENTS.require(not (rows % _TILE_HEIGHT or columns % width), message)


def has_one_result(x: _List, out: _List, groupType: int) -> None:
    """From V3 on."""
    is_cut = groupType == ALONG_M and len(x) == 1 < len(out)
    ARGUMENTS.require(not is_cut, "with groupType 0, a single x has a single result")


CHECKS: list[kit.Function] = [_factors_before_950, _lists_suit_split, _rows_are_short, _tiles_fit]
