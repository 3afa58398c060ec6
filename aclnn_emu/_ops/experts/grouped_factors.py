"""The scales and biases that some kernels of aclnnGroupedMatmul pass over."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.grouped_limits import List
from aclnn_emu._ops.experts.limits import ARGUMENTS
from aclnn_emu._ops.experts.products import Factors
from aclnn_emu._ops.kit import DType, Shape

_NARROW_RATIO = 4  # of n to the expected rows of a group, for INT8 by INT4


def scale_used(scale: List | None, out: List) -> List | None:
    """Sums that stay INT32 are not scaled."""
    return None if out[0].dtype is DType.INT32 else scale


def bias_used(
    x: List, weight: List, own: Factors[List], tuning: Shape | None, out: List, chip: kit.Chip
) -> List | None:
    """Some kernels for INT8 by INT4 widen the weight, and then have no use for the bias.

    That is the 950's, and the one that grouped_matmul_tiling.cpp picks for groups of many rows.
    """
    if (x[0].dtype, weight[0].dtype) != (DType.INT8, DType.INT4):
        return own.bias
    message = "biasOptional is null, but INT8 by INT4 needs it with an offset, and on the 950"
    ARGUMENTS.require(own.bias or not (own.offset or chip.has_register_kernels), message)
    rows = tuning[0] if tuning and not own.offset else 0
    is_widened = chip.has_register_kernels or (rows and out[0].shape[-1] // rows <= _NARROW_RATIO)
    return None if is_widened else own.bias
