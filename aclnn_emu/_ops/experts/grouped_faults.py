"""Calls of aclnnGroupedMatmul that a card accepts, and then gets wrong."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.grouped_limits import ALONG_K, List, group_size
from aclnn_emu._ops.experts.groups import PAIRS, Groups
from aclnn_emu._ops.experts.products import Factors, Product
from aclnn_emu._ops.kit import DType, TensorInfo
from aclnn_emu._ops.microscaling.scales import BLOCK

_INT4_TILE = 64  # the rows in a tile of a transposed weight


def scales_int8_sums(x: List, weight: List, out: List, chip: kit.Chip) -> bool:
    """Whether the kernel is that of grouped_matmul_quant_mixcore.h."""
    is_scaled = x[0].dtype is weight[0].dtype is DType.INT8 and out[0].dtype in kit.FLOATS
    return is_scaled and not chip.has_register_kernels


def fault_of_int4_groups(weight: TensorInfo, scale: TensorInfo) -> str:
    """Where x has INT4 too, each group must start a tile: grouped_matmul_a4w4.h and its kin."""
    size = group_size(scale, weight)
    if not (weight.is_transposed and weight.format == kit.FRACTAL_NZ and size % _INT4_TILE):
        return ""
    found = f"{size} rows of the transposed {weight.name} share a scale"
    return f"{found}; this product misreads it unless that is a multiple of {_INT4_TILE}"


def _fault_before_950(x: List, weight: List, own: Factors[List], kind: int) -> str:
    if x[0].dtype is DType.INT4 and own.scale:
        if not own.token_scale:  # grouped_matmul_a4w4.h
            return "perTokenScaleOptional is null, but this product reads it for INT4 by INT4"
        return fault_of_int4_groups(weight[0], own.scale[0])
    if kind == PAIRS and (x[0].dtype, weight[0].dtype) == (DType.INT8, DType.INT4):
        return "groupListType is 2, but this product reads groupList as counts for INT8 by INT4"
    if kind == PAIRS and len(x) > 1 and weight[0].dtype in kit.FLOATS:  # grouped_matmul_kernel.h
        return "with groupListType 2 and several tensors in x, this product computes nothing"
    scale = own.antiquant_scale
    has_groups = scale and scale[0].rank == 2 and scale[0].shape[0] > 1
    if has_groups and len(weight) == 1 and weight[0].rank == 2:  # grouped_matmul_tiling.cpp
        return "for a single weight of rank 2, this product uses only the first group's scales"
    return ""


def _fault_of_int8_sums(own: Factors[List], out: List) -> str:
    if len(out) > 1:
        return f"this product writes every result of INT8 by INT8 to {out[0].name} and beyond"
    if own.bias and own.bias[0].dtype is DType.BF16:
        if not own.token_scale:
            return "this product adds a BF16 bias only with perTokenScaleOptional"
        if len(own.bias) > 1:
            return f"this product reads every BF16 bias from {own.bias[0].name} and beyond"
    return ""


def _fault_on_950(x: List, weight: List) -> str:
    first = weight[0]
    if x[0].dtype is DType.INT4 and first.is_only_transposed and first.format != kit.FRACTAL_NZ:
        # grouped_matmul_apt.cpp
        return "for INT4 by INT4, this product has no kernel for a transposed weight in ND"
    if len(weight) > 1 and x[0].dtype.bits == first.dtype.bits <= 8:
        # The tiling and the kernel take them, but not grouped_matmul_infershape_quant_checker.cpp.
        return "with a quantised x, this product may refuse several weights; stack them in one"
    # Without quantisation, kernel_grouped_matmul.h reads only the last two sizes of x.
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


def warn_of_empty_weight(
    weight: List, out: List, groupType: int, count: int, planning: kit.Planning
) -> None:
    """The cube skips a k of 0, and the step that clears its result needs a group list.

    That step takes all results for one tensor (grouped_matmul_vector.h), and with several weights
    the 950's grouped_no_quant_matmul_tiling.cpp turns it off.
    """
    if groupType != ALONG_K or len(weight) == 1:
        return
    clears_first = bool(count) and not planning.chip.has_register_kernels
    for matrix, result in list(zip(weight, out, strict=True))[clears_first:]:
        if result.size and not matrix.size:
            planning.warn_of_product(
                f"{matrix.name} has no rows; {result.name} is zero here, but this product does "
                "not clear it"
            )
            break


def warn_of_listed_scales(groups: Groups, launch: kit.Launch) -> None:
    """The kernel takes the scales of a list in turn, whichever experts the pairs name."""
    if any(expert != at for at, (expert, _) in enumerate(groups)):
        launch.warn_of_product(
            "with groupListType 2, this product misreads a list of several scales if an expert is "
            "skipped or out of order; stack the experts in one tensor"
        )


def warn_of_late_first_expert(
    groups: Groups, x: List, product: Product, chip: kit.Chip, launch: kit.Launch
) -> None:
    """quant_block_sch.h and kernel_qgmm_pertile.h take expert 0 for the first group.

    The current kernels for INT4 and MX are not published.
    """
    is_affected = chip.has_register_kernels and x[0].dtype.bits == 8 and product.block != BLOCK
    if is_affected and any(expert == 0 for expert, _ in groups[1:]):
        launch.warn_of_product(
            "with groupListType 2, this product gets the rows of expert 0 wrong unless its pair "
            "comes first; list the experts in ascending order"
        )
