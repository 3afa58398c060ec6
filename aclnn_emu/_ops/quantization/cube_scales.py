"""Packs scales and offsets into the 64-bit words that the cube unit applies to its results."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op
from aclnn_emu._ops.quantization.declaring import FLOAT, require_shape_among
from aclnn_emu._ops.quantization.packed import (
    DROPPED_BITS,
    PACKED_SCALES,
    cube_scale,
    packed_offsets,
    packed_scales,
)


def _out_fits(
    scale: TensorInfo, offset: TensorInfo | None, out: TensorInfo, chip: kit.Chip
) -> None:
    kit.require_not_empty(scale, offset)
    if scale.rank == 2 and not chip.has_register_kernels:
        kit.require_shape(scale, (1, scale.shape[1]))
    size = offset.size if offset and scale.size == 1 else scale.size
    vectors = [(size,)] * (scale.shape[0] in (1, size))
    require_shape_among(offset, [(1,), (1, 1), *vectors, (1, size)])
    kit.stop_if_empty(out)
    if out.size < size:  # nothing on a card looks at its shape
        raise kit.tiling_error(f"out has shape {list(out.shape)}; it must hold {size} words")


def _rounded(scale: Array) -> Array:
    """To the nearest, with ties to even. Subnormals become zero: trans_quant_param_v2.h."""
    bits, is_tiny = scale.view(np.uint32), abs(scale) < np.finfo(np.float32).tiny
    bits = bits + (1 << DROPPED_BITS - 1) - 1 + (bits >> DROPPED_BITS & 1)
    return np.select([is_tiny, np.isfinite(scale)], [scale * 0, bits.view(np.float32)], scale)


@op(
    "aclnnTransQuantParamV3",
    "aclnn_trans_quant_param_v3.h",
    Input("scale", FLOAT, ranks=[1, 2], formats="ND"),
    Input("offset", FLOAT, formats="ND", optional=True),
    kit.Value("roundMode", choices=(0, 1)),
    Output("out", PACKED_SCALES, formats="ND", const=True, spare=True),
    checks=[_out_fits, kit.read_as_dense("scale", "offset")],
    products=kit.SINCE_A2_AND_310P,
)
def trans_quant_param(scale: Array, offset: Array | None, roundMode: int) -> Array:
    """A scale's top 19 bits, cut off or rounded, and an offset of 9 bits, in one 64-bit word."""
    words = packed_scales(cube_scale(_rounded(scale) if roundMode else scale)).ravel()
    return words if offset is None else words | packed_offsets(np.rint(offset)).ravel()


trans_quant_param.variant(
    "aclnnTransQuantParamV2", header="aclnn_trans_quant_param_v2.h", fixed={"roundMode": 0}
)
