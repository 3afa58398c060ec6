"""Packs a token into bytes for a cache: its rotary part, the rest quantised, and the scales."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import Pages
from aclnn_emu._ops.attention.tile_rows import as_bytes
from aclnn_emu._ops.kit import Array, DType, TensorInfo, op
from aclnn_emu._ops.quantization.casts import saturated
from aclnn_emu._ops.strided_views import warn_if_stored_otherwise, warn_if_strided

_ROPE = _FP8_GROUP = 64
_FP8, _FP8_WITH_POWERS, _FP4 = range(3)
_ALIGNMENT = 32
_LEAST_PEAK = 1e-4  # kv_compress_epilog_common.h


def _row_bytes(
    cacheRef: TensorInfo,
    x: TensorInfo,
    slotMapping: TensorInfo,
    quantGroupSize: int,
    quantMode: int,
) -> int:
    rest = x.shape[-1] - _ROPE if x.rank else 0
    if rest not in range(64, 8192, 64) or slotMapping.shape != x.shape[:-1]:
        wanted = "a slot for each row, which has a multiple of 64 from 128 to 8192"
        raise kit.refused(f"x is {x} and slotMapping is {slotMapping}; they need {wanted}")
    if quantMode not in range(3) or (quantMode == _FP4 and quantGroupSize not in (16, 32, 64)):
        given = f"quantMode is {quantMode} and quantGroupSize is {quantGroupSize}"
        raise kit.refused(f"{given}; allowed: 0, 1, and 2 with 16, 32 or 64")
    if quantMode == _FP4:
        size = _ROPE + rest // 2 + rest // quantGroupSize * 2
    else:
        size = 2 * _ROPE + rest + rest // _FP8_GROUP * (2 if quantMode == _FP8 else 1)
    size += 0 if quantMode == _FP8_WITH_POWERS else -size % _ALIGNMENT
    if cacheRef.rank != 4 or cacheRef.shape[2] != 1 or cacheRef.shape[3] < size:
        raise kit.refused(f"cacheRef is {cacheRef}; it must be [blocks, tokens, 1, {size} or more]")
    return size


def _layouts_fit(
    cacheRef: TensorInfo, x: TensorInfo, slotMapping: TensorInfo, size: int, planning: kit.Planning
) -> None:
    """As in kv_compress_epilog_tiling_arch35.cpp."""
    block, row = cacheRef.strides[:2]
    if block and row and (block < cacheRef.shape[1] * row or row < size):
        given = f"cacheRef has strides {list(cacheRef.strides)}"
        raise kit.refused(f"{given}; each row and each block must end before the next one starts")
    warn_if_strided(planning, 3, cacheRef)
    warn_if_stored_otherwise(planning, x, slotMapping)


def _in_fp8(rope: Array, groups: Array, mode: int, rounds: bool) -> list[Array]:
    scales = np.maximum(abs(groups).max(-1), _LEAST_PEAK) * np.float32(1 / 448)
    if rounds:  # by its bits, so that NaN becomes -0: kv_compress_epilog_common.h
        scales = ((scales.view(np.uint32) + (1 << 23) - 1) >> 23 << 23).view(np.float32)
    elements = saturated(groups / scales[..., None], DType.FLOAT8_E4M3FN)
    exponent_bits = (scales.view(np.uint32) >> 23).astype(np.uint8)
    stored = as_bytes(scales, DType.BF16) if mode == _FP8 else exponent_bits
    return [as_bytes(rope, DType.BF16), as_bytes(elements, DType.FLOAT8_E4M3FN), stored]


def _in_fp4(rope: Array, groups: Array) -> list[Array]:
    """The kernel multiplies by the inverse scale in BF16: kv_compress_epilog_common.h."""
    peaks = abs(groups).max(-1, keepdims=True)
    inverses = kit.rounded(np.where(peaks == 0, 0, 6 / peaks), DType.BF16)
    return [
        as_bytes(saturated(rope, DType.HIFLOAT8), DType.HIFLOAT8),
        as_bytes(groups * inverses, DType.FLOAT4_E2M1),
        as_bytes(peaks * np.float32(1 / 6), DType.BF16),
    ]


@op(
    "aclnnKvCompressEpilog",
    "",
    kit.InOut("cacheRef", kit.dtypes("UINT8"), promotes=False),
    kit.Input("x", kit.dtypes("BF16")),
    kit.Indices("slotMapping"),
    kit.Value("quantGroupSize"),
    kit.Value("quantMode"),
    kit.Bool("roundScale"),
    kit.Real("xScale", "float"),
    checks=[
        kit.not_empty("cacheRef", "x", "slotMapping"),
        kit.provide("size", _row_bytes),
        _layouts_fit,
        kit.read_as_dense("x", "slotMapping"),
    ],
    masks="x",
    products="950",
)
def kv_compress_epilog(
    cacheRef: Array,
    x: Array,
    slotMapping: Array,
    quantGroupSize: int,
    quantMode: int,
    roundScale: bool,
    xScale: float,
    cacheRef_info: TensorInfo,
    size: int,
    launch: kit.Launch,
) -> Array:
    """Quantises tokens to FP8 or FP4 in groups, and writes them with their scales to a cache."""
    if (slotMapping < -1).any():  # kv_compress_epilog_kernel.h
        launch.warn_of_product("slotMapping has a slot below -1; a card skips only -1")
    rest, rope = np.split(x.reshape(-1, x.shape[-1]), [-_ROPE], 1)
    if quantMode == _FP4:
        parts = _in_fp4(rope * np.float32(xScale), rest.reshape(len(rest), -1, quantGroupSize))
    else:
        parts = _in_fp8(rope, rest.reshape(len(rest), -1, _FP8_GROUP), quantMode, roundScale)
    rows = np.hstack([each.reshape(len(rest), -1) for each in parts])
    pages = Pages(cacheRef_info, cacheRef[..., :size], launch)
    pages.scatter(
        "slotMapping", slotMapping.ravel(), np.pad(rows, ((0, 0), (0, size - rows.shape[1])))
    )
    pages.report()
    return cacheRef
