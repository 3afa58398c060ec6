"""Packs scales and offsets into the 64-bit words that the cube unit applies to its results."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.quantization.declaring import FLOAT, require_shape_among
from aclnn_emu._ops.quantization.packed import PACKED_SCALES, packed_offsets, packed_scales

_DROPPED_BITS = 13  # the cube multiplies by a float of 19 bits


def _out_fits(
    scale: TensorInfo, offset: TensorInfo | None, out: TensorInfo, chip: kit.Chip
) -> None:
    kit.require_not_empty(scale, offset)
    shape: Shape = scale.shape
    if scale.rank == 2 and (offset or not chip.has_register_kernels):
        kit.require_shape(scale, (1, shape[1]))
    if offset:
        size = scale.size if scale.size > 1 or scale.rank == 2 else offset.size
        require_shape_among(offset, [(1,), (1, 1), (size,), (1, size)])
        shape = (*shape[:-1], size)
    if out.size != math.prod(shape):  # nothing on a card looks at its shape
        raise kit.tiling_error(f"out has shape {list(out.shape)}; it must hold {list(shape)} words")


@op(
    "aclnnTransQuantParamV3",
    "aclnn_trans_quant_param_v3.h",
    Input("scale", FLOAT, ranks=[1, 2], formats="ND"),
    Input("offset", FLOAT, formats="ND", optional=True),
    kit.Value("roundMode", choices=(0, 1)),
    Output("out", PACKED_SCALES, formats="ND", const=True, any_shape=True),
    checks=[_out_fits, kit.read_as_dense("scale", "offset")],
    products=kit.SINCE_A2_AND_310P,
)
def trans_quant_param(scale: Array, offset: Array | None, roundMode: int) -> Array:
    """A scale's top 19 bits, cut off or rounded, and an offset of 9 bits, in one 64-bit word."""
    bits = scale.view(np.uint32)
    if roundMode:  # to the nearest, with ties to even
        bits = bits + (1 << _DROPPED_BITS - 1) - 1 + (bits >> _DROPPED_BITS & 1)
    words = packed_scales((bits >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32))
    return words if offset is None else words | packed_offsets(np.rint(offset))


trans_quant_param.variant(
    "aclnnTransQuantParamV2", header="aclnn_trans_quant_param_v2.h", fixed={"roundMode": 0}
)
