"""The scales and biases that some kernels of aclnnGroupedMatmul pass over, or cut short."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.grouped_limits import List
from aclnn_emu._ops.experts.limits import ARGUMENTS
from aclnn_emu._ops.experts.products import Factors, Product
from aclnn_emu._ops.kit import Array, DType, Shape
from aclnn_emu._ops.quantization.packed import PACKED_SCALES, cube_scale, unpacked_scale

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


def is_scaled_by_cube(
    weight: List, own: Factors[List], out: List, product: Product, activation: str, chip: kit.Chip
) -> bool:
    """Whether grouped_quant_matmul_tiling.cpp leaves the vector cores nothing to do."""
    is_fit = chip.has_register_kernels and weight[0].dtype.bits == 8 and out[0].dtype in kit.FLOATS
    if not (is_fit and own.scale) or product.block or activation:
        return False
    has_late_bias = own.bias and own.bias[0].dtype is not DType.INT32
    if has_late_bias or (own.token_scale and not product.scales_x_by_expert):
        return False
    return own.scale[0].dtype in PACKED_SCALES or own.scale[0].size == product.experts


def cube_scales(scale: Array, token_scale: Array | None) -> Array:
    """A row for each expert. The cube gets both as one, in 19 bits: gqmm_cube_on_the_fly.h."""
    rows = unpacked_scale(scale).reshape(len(scale), -1)
    return cube_scale(rows if token_scale is None else rows * token_scale.reshape(-1, 1))
