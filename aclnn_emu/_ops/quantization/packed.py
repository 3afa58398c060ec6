"""What travels inside wider integers: scales in 64 bits, and eight INT4 in an INT32."""

import numpy as np

from aclnn_emu._nn import codes, storage
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType

PACKED_SCALES = kit.dtypes("UINT64 INT64")
INT4_PER_WORD = 8
DROPPED_BITS = 13  # the cube multiplies by a float of 19 bits


def packed_scales(scales: Array) -> Array:
    """Of float32. Bit 46 says that an INT8 result is signed."""
    return scales.view(np.uint32).astype(np.uint64) | 1 << 46


def packed_offsets(offsets: Array) -> Array:
    """Of whole numbers, to be combined with packed scales by `|`."""
    nine_bits = np.nan_to_num(offsets).clip(-256, 255).astype(np.int64) & 0x1FF
    return np.asarray(nine_bits << 37, np.uint64)


def unpacked_scale(scale: Array) -> Array:
    """As float32, whether it is packed in the low half of 64 bits or is a float."""
    if scale.dtype.kind in "iu":
        return scale.astype(np.uint32).view(np.float32)
    return kit.widened(scale)


def leading_bits(values: Array, count: int) -> Array:
    """Of float32, whose other bits are cut off."""
    return (values.view(np.uint32) >> 32 - count << 32 - count).view(np.float32)


def cube_scale(scale: Array) -> Array:
    """What the cube takes of a scale, packed or not, as float32."""
    return leading_bits(unpacked_scale(scale), 32 - DROPPED_BITS)


def unpacked_offset(words: Array) -> Array:
    """Nine signed bits, from bit 37 of a packed scale."""
    return (words.view(np.int64) << 18 >> 55).astype(np.float32)


def warn_unless_packed(offset: Array, words: Array, launch: kit.Launch) -> None:
    if (abs(offset.clip(-256, 255) - unpacked_offset(words)) > 0.5).any():
        message = "the offset is not the one in the packed scale, and only that one is applied"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def int4_to_bytes(values: Array) -> Array:
    """Along the last axis."""
    return storage.pack(codes.encode(values, DType.INT4), 4).view(np.int8)


def int4_to_words(values: Array) -> Array:
    """Along the last axis, whose size is a multiple of eight."""
    return int4_to_bytes(values).view(np.int32)


def words_to_int4(words: Array) -> Array:
    """Along the last axis, as float32."""
    return codes.decode_bytes(np.ascontiguousarray(words).view(np.uint8), DType.INT4)
