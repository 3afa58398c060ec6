"""Calls of aclnnGroupedMatmul that a card accepts, and then gets wrong."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.grouped_limits import List
from aclnn_emu._ops.experts.groups import PAIRS, Groups
from aclnn_emu._ops.experts.products import Factors
from aclnn_emu._ops.kit import DType


def scales_int8_sums(x: List, weight: List, out: List, chip: kit.Chip) -> bool:
    """Whether the kernel is that of grouped_matmul_quant_mixcore.h."""
    is_scaled = x[0].dtype is weight[0].dtype is DType.INT8 and out[0].dtype in kit.FLOATS
    return is_scaled and not chip.has_register_kernels


def _fault_before_950(x: List, weight: List, own: Factors[List], kind: int) -> str:
    if kind == PAIRS and (x[0].dtype, weight[0].dtype) == (DType.INT8, DType.INT4):
        return "groupListType is 2, but this product reads groupList as counts for INT8 by INT4"
    scale = own.antiquant_scale
    has_groups = scale and scale[0].rank == 2 and scale[0].shape[0] > 1
    if has_groups and len(weight) == 1 and weight[0].rank == 2:  # grouped_matmul_tiling.cpp
        return "for a single weight of rank 2, this product uses only the first group's scales"
    return ""


def _fault_of_int8_sums(own: Factors[List], out: List) -> str:
    if len(out) > 1:
        return f"this product writes every result of INT8 by INT8 to {out[0].name} and beyond"
    if own.bias and own.bias[0].dtype is DType.BF16 and not own.token_scale:
        return "this product adds a BF16 bias only with perTokenScaleOptional"
    return ""


def _fault_on_950(x: List, weight: List) -> str:
    """Without quantisation, kernel_grouped_matmul.h reads only the last two sizes of x."""
    for each in x if x[0].dtype is weight[0].dtype else ():
        if math.prod(each.shape[:-2]) > 1:
            return f"{each.name} is {each}; this product multiplies only its first matrix"
    return ""


def warn_of_mode(
    x: List, weight: List, own: Factors[List], out: List, kind: int, planning: kit.Planning
) -> None:
    if planning.chip.has_register_kernels:
        fault = _fault_on_950(x, weight)
    elif scales_int8_sums(x, weight, out, planning.chip):
        fault = _fault_of_int8_sums(own, out)
    else:
        fault = _fault_before_950(x, weight, own, kind)
    if fault and any(each.size for each in out):
        planning.warn_of_product(fault)


def warn_of_listed_scales(groups: Groups, launch: kit.Launch) -> None:
    """The kernel takes the scales of a list in turn, whichever experts the pairs name."""
    if any(expert != at for at, (expert, _) in enumerate(groups)):
        launch.warn_of_product(
            "with groupListType 2, this product misreads a list of several scales if an expert is "
            "skipped or out of order; stack the experts in one tensor"
        )
