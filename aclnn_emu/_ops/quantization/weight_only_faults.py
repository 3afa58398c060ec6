"""Documented products with a quantised weight for which a card finds no tiling."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo
from aclnn_emu._ops.quantization.casts import INTEGERS

_BLOCK_ELEMENTS, _LONGEST_SIDE, _SIDE_STEP = 16384, 512, 16


def _groups_in_block(side: int, depth: int, group: int) -> int:
    count = _BLOCK_ELEMENTS // side // group
    if count and group.bit_count() == 1:
        count = 1 << count.bit_length() - 1
    return min(count, (depth + -depth % _SIDE_STEP) // group)


def warn_of_odd_groups(
    x: TensorInfo, weight: TensorInfo, group: int, is_tiled: bool, planning: kit.Planning
) -> None:
    """As in weight_quant_batch_matmul_v2_basic_block_tiling.cpp.

    A load of the weight has one group or an even number, and at most half of k's blocks, rounded
    up. A block is as deep as its longer side allows, so small matrices may leave no such choice.
    """
    is_plain = weight.dtype in INTEGERS and not (is_tiled or weight.is_transposed)
    if not (group and is_plain and planning.chip.has_register_kernels):
        return
    (depth, columns), rows = weight.shape, x.shape[0]
    sides = range(_SIDE_STEP, min(max(rows, columns), _LONGEST_SIDE) + _SIDE_STEP, _SIDE_STEP)
    counts = (_groups_in_block(side, depth, group) for side in sides)
    if all(count > 1 and count % 2 and depth <= 2 * count * group for count in counts):
        planning.warn_of_product(
            f"weight is {weight} in groups of {group}; with so small an m and n, the 950 finds no "
            "tiling for an odd number of groups. Pass a transposed view"
        )
