"""Packs a weight that has one 4-bit value in each 32-bit element."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.quantization.operands import IN_WORDS, as_matrices

_FLOAT4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def _packed_as(weight: TensorInfo, out: TensorInfo, planning: kit.Planning) -> TensorInfo:
    narrow = IN_WORDS[weight.dtype]
    kit.require_dtype(out.name, out.dtype, {weight.dtype, narrow}, "")
    if not (weight.is_contiguous and out.is_contiguous):
        raise invalid("weight and weightInt4Pack must be contiguous")
    values = as_matrices(out, planning=planning, is_tiled=out.format == kit.FRACTAL_NZ)
    if values.shape != weight.shape:
        raise invalid(f"{out.name} holds {values}, but weight is {weight}")
    if isinstance(values.packing, kit.Tiles):
        widths = (16, 32 if out.dtype is narrow else 16)
        allowed = widths if planning.chip.has_register_kernels else (kit.usual_width(4),)
        if values.packing.storage_shape[-1] not in allowed:
            given = f"{out.name} has storage shape {list(out.storage_shape)}"
            raise invalid(f"{given}; a row of a tile holds {allowed[0]} values here")
    return values


@op(
    "aclnnConvertWeightToINT4Pack",
    "aclnn_convert_weight_to_int4_pack.h",
    Input("weight", frozenset(IN_WORDS), ranks=[2, 3], formats="ND"),
    Output("weightInt4Pack", formats="ND FRACTAL_NZ", coded=True, alias="out"),
    checks=[kit.not_empty("weight"), kit.provide("out", _packed_as)],
    in_first_phase=True,
    products=kit.SINCE_A2,
)
def convert_weight_to_int4_pack(weight: Array) -> Array:
    """Packs INT32 into INT4, or FLOAT into FLOAT4_E2M1. Phase 1 does it, and phase 2 nothing."""
    if weight.dtype.kind != "f":
        return weight
    # One fraction bit is kept, and what is then no FP4 value becomes zero: nothing is rounded.
    cut = (weight.view(np.uint32) & 0xFFC00000).view(np.float32)
    return np.where(np.isin(np.abs(cut), _FLOAT4_MAGNITUDES), cut, np.float32(0))
