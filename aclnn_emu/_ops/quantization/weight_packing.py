"""Packs a weight that has one 4-bit value in each 32-bit element."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.quantization.operands import IN_WORDS, as_dense, as_matrices
from aclnn_emu._ops.quantization.packed import INT4_PER_WORD

_FLOAT4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def _tile_width(out: TensorInfo, per_element: int, chip: kit.Chip) -> int:
    if not chip.has_register_kernels:
        return kit.usual_width(4)
    return 32 if per_element == 1 and out.storage_shape[-1:] == (32,) else 16


def _require_storage(out: TensorInfo, tiles: Shape) -> None:
    """Of floats, a card does not check the numbers of tiles."""
    stored = out.storage_shape
    told = 4 if out.dtype in (DType.INT4, DType.INT32) else 1
    has_room = len(stored) in (4, 5) and math.prod(stored) >= math.prod(tiles)
    if not has_room or stored[-told:] != tiles[-told:]:
        raise invalid(f"{out.name} has storage shape {list(stored)}; its tiles are {list(tiles)}")


def _packed_as(weight: TensorInfo, out: TensorInfo, planning: kit.Planning) -> TensorInfo:
    narrow = IN_WORDS[weight.dtype]
    kit.require_dtype(out.name, out.dtype, {weight.dtype, narrow}, "")
    if not (weight.is_contiguous and out.is_contiguous):
        raise invalid("weight and weightInt4Pack must be contiguous")
    *batch, rows, columns = weight.shape
    per_element = 1 if out.dtype is narrow else INT4_PER_WORD
    has_room = out.size * per_element >= weight.size
    if (out.shape[-2], out.shape[-1] * per_element) != (rows, columns) or not has_room:
        raise invalid(f"{out.name} is {out}, but weight is {weight}")
    if columns % 2:
        raise invalid(f"weight is {weight}; its last size must be even")
    # A card compares only the last two sizes, and fills as many matrices as the weight has.
    shape, width = (*batch, *out.shape[-2:]), 0
    storage = shape
    if out.format == kit.FRACTAL_NZ:
        width = _tile_width(out, per_element, planning.chip)
        *_, strips, tiles, height, _ = kit.Tiles(weight.shape, 4, False, width).storage_shape
        storage = (*batch, strips, tiles, height, width // per_element)
        _require_storage(out, storage)
    return as_matrices(as_dense(out, shape, storage), planning=planning, width=width)


def _padding_is_counted(weight: TensorInfo, out: TensorInfo, planning: kit.Planning) -> None:
    """aclnn_convert_weight_to_int4_pack.cpp steps from matrix to matrix by the unpadded size."""
    tiles = out.packing
    is_padded = isinstance(tiles, kit.Tiles) and math.prod(tiles.storage_shape) > weight.size
    if is_padded and math.prod(weight.shape[:-2]) > 1:
        message = f"weight is {weight}; a card overlaps the matrices of a batch that needs padding"
        planning.warn_of_product(message)


def _start_their_storage(weight: TensorInfo, out: TensorInfo, planning: kit.Planning) -> None:
    """aclnn_convert_weight_to_int4_pack.cpp copies from and to the storages' addresses."""
    for each in (weight, out):
        if each.layout.offset:
            given = f"{each.name} has an offset of {each.layout.offset}"
            planning.warn_of_product(f"{given}; a card ignores it, and uses the storage's start")


@op(
    "aclnnConvertWeightToINT4Pack",
    "aclnn_convert_weight_to_int4_pack.h",
    Input("weight", frozenset(IN_WORDS), ranks=[2, 3], formats="ND"),
    Output("weightInt4Pack", formats="ND FRACTAL_NZ", ranks=[2, 3], coded=True, alias="out"),
    checks=[
        kit.not_empty("weight"),
        _start_their_storage,
        kit.provide("out", _packed_as),
        _padding_is_counted,
    ],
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
