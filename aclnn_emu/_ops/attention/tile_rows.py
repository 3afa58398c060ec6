"""A latent token as bytes: 8-bit values, its rotary part, and a scale for each tile."""

import numpy as np

from aclnn_emu._nn import codes, storage
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType
from aclnn_emu._ops.quantization.casts import LIMITS, saturated

LATENT, ROPE, TILE = 512, 64, 128
_SCALES_AT = LATENT + 2 * ROPE
ROW_BYTES = _SCALES_AT + 4 * (LATENT // TILE)
_LEAST_FLOAT8_PEAK = np.float32(1e-4)  # mla_prolog's vf_dynamic_quant.h


def as_bytes(values: Array, dtype: DType) -> Array:
    if dtype in kit.CODED:
        return storage.pack(codes.encode(values, dtype), dtype.bits)
    return np.ascontiguousarray(values, kit.numpy_type(dtype)).view(np.uint8)


def from_bytes(data: Array, dtype: DType) -> Array:
    if dtype in kit.CODED:
        return codes.decode_bytes(data, dtype)
    return np.ascontiguousarray(data).view(kit.numpy_type(dtype)).astype(np.float32)


def packed(latent: Array, rope: Array, dtype: DType, clip: Array | None) -> Array:
    """With `clip`, that share of each tile's peak becomes the dtype's largest value."""
    tiles = latent.reshape(len(latent), -1, TILE)
    peaks = abs(tiles).max(-1, keepdims=True)
    peaks = np.maximum(peaks, _LEAST_FLOAT8_PEAK) if clip is None else peaks * clip
    scales = peaks / np.float32(LIMITS[dtype][1])
    values = saturated(tiles.clip(-peaks, peaks) / scales, dtype)
    parts = as_bytes(values, dtype), as_bytes(rope, DType.BF16), as_bytes(scales, DType.FLOAT)
    return np.hstack([each.reshape(len(latent), -1) for each in parts])


def unpacked(rows: Array, dtype: DType, rope_dtype: DType) -> Array:
    """Each row's restored values, and then its rotary part."""
    values, rope, scales = np.split(rows, [LATENT, _SCALES_AT], 1)
    latent = from_bytes(values, dtype) * from_bytes(scales, DType.FLOAT).repeat(TILE, 1)
    return np.hstack([latent, from_bytes(rope, rope_dtype)])
