"""One rank's matrix product, plain or quantised, which the fused operators share."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import TILING
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid
from aclnn_emu._ops.microscaling.blocks import maxima, spread
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.microscaling.scales import E8M0, unpaired
from aclnn_emu._ops.quantization.casts import FLOAT8, LIMITS, saturated
from aclnn_emu._ops.quantization.declaring import FLOAT
from aclnn_emu._ops.quantization.products import dequantized, exact_product, expanded_product

NARROW_FLOATS = FLOAT8 | {DType.FLOAT4_E2M1}
TOKEN_SCALES = {"*": FLOAT, "950": FLOAT | E8M0}
OUTPUTS = {"*": HALVES, "950": kit.FLOATS}
MIXABLE = kit.dtypes("FLOAT8_E4M3FN FLOAT8_E5M2")
_BLOCK, _MX_BLOCK = 128, 32

# How the transfer is cut up and who drives it change no result.
COMM_TURN = kit.Value("commTurn")
COMM_MODE = kit.Text("commMode")
STREAM_MODE = kit.Value("streamMode", choices=[1])
REDUCE_OP = kit.Text("reduceOp")


def optional(name: str, dtypes: kit.DTypes | None = None, alias: str = "") -> Input:
    return Input(name, dtypes, optional=True, promotes=False, coded=True, alias=alias)


def depths_agree(x1: TensorInfo, x2: TensorInfo) -> None:
    if x1.shape[-1] != x2.shape[0]:
        raise invalid(f"x1 is {x1} and x2 is {x2}, which cannot be multiplied")


def require_matching(x1: TensorInfo, x2: TensorInfo) -> None:
    if not {x1.dtype, x2.dtype} <= MIXABLE:
        kit.require_same_dtype(x1, x2)


class Blocks(NamedTuple):
    """Both operands have a scale for each block: square ones, or MX lanes along k."""

    is_mx: bool
    is_swapped: bool  # the scales of x2 are given with n first


def _require_group_size(
    groupSize: int, sizes: kit.Shape, lengths: kit.Shape, scales: kit.Shape
) -> None:
    """All go by m, n and k. For a 0, a card divides the length by its number of scales."""
    given = tuple(groupSize >> shift & 0xFFFF for shift in (32, 16, 0))
    for each, size, length, count in zip(given, sizes, lengths, scales, strict=True):
        needed = f"these scales need {list(sizes)}, and 0 only serves a whole number of blocks"
        fits = each == size if each else length == size * count
        TILING.require(fits, f"groupSize stands for {list(given)}; {needed}")


def require_mx_groups(groupSize: int, k: int) -> None:
    lanes = -(-k // (2 * _MX_BLOCK)) * 2
    _require_group_size(groupSize, (1, 1, _MX_BLOCK), (1, 1, k), (1, 1, lanes))


def require_whole_pairs(x1: TensorInfo) -> None:
    """Of MX blocks of FLOAT4."""
    blocks = -(-x1.shape[-1] // _MX_BLOCK)
    message = f"x1 is {x1}; its rows need an even number of blocks of {_MX_BLOCK}"
    TILING.require(x1.dtype is not DType.FLOAT4_E2M1 or not blocks % 2, message)


def is_turned(scale: TensorInfo) -> bool:
    """Whether scales for blocks are a view that swaps the first two axes of dense ones."""
    lanes = scale.shape[2] if scale.shape[2:] else 1
    return not scale.is_contiguous and scale.strides[:2] == (lanes, lanes * scale.shape[0])


def _is_swapped(x2: TensorInfo, scale: TensorInfo, shape: kit.Shape) -> bool:
    """Whether n comes first in its shape. In memory it must lie as x2 does; `shape` has k first."""
    other = shape[1], shape[0], *shape[2:]
    TILING.shape(scale, shape, other)
    is_swapped = x2.is_transposed != is_turned(scale)
    if 1 in shape[:2]:  # both orders are the same bytes
        return scale.shape != shape
    message = f"{scale.name} is {scale}; its axes must lie in memory in the order of those of x2"
    TILING.require(scale.shape == (other if is_swapped else shape), message)
    return is_swapped


def blocks_of(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo | None,
    groupSize: int,
) -> Blocks | None:
    """None where scales serve the tensor, a token or a channel."""
    k, n = x2.shape
    if not (x1Scale and x2Scale and x1.dtype in NARROW_FLOATS and x1Scale.rank > 1):
        TILING.require(x1.dtype is not DType.FLOAT4_E2M1, f"x1 is {x1}, so it needs MX scales")
        TILING.dtype(x1Scale, FLOAT, "for a tensor or its tokens")
        return None
    TILING.dtype(x2Scale, [x1Scale.dtype], f"with an {x1Scale.name} of {x1Scale.dtype}")
    if x1Scale.dtype in E8M0:
        TILING.dtype(x1, NARROW_FLOATS - {DType.HIFLOAT8}, "with MX scales")
        pairs = -(-k // (2 * _MX_BLOCK))
        TILING.shape(x1Scale, (x1.size // (k or 1), pairs, 2))
        require_mx_groups(groupSize, k)
        return Blocks(True, _is_swapped(x2, x2Scale, (pairs, n, 2)))
    TILING.dtype(x1, FLOAT8, "with scales for square blocks")
    TILING.require(not bias, "with scales for square blocks, the bias must be null")
    rows, depth, columns = (-(-size // _BLOCK) for size in (x1.shape[-2], k, n))
    TILING.shape(x1Scale, (*x1.shape[:-2], rows, depth))
    _require_group_size(groupSize, (_BLOCK,) * 3, (x1.shape[-2], n, k), (rows, columns, depth))
    return Blocks(False, _is_swapped(x2, x2Scale, (depth, columns)))


def _by_blocks(x1: Array, x2: kit.Matrices, left: Array, right: Array, blocks: Blocks) -> Array:
    k, n = x2.shape
    right = right.swapaxes(0, 1) if blocks.is_swapped else right
    if blocks.is_mx:
        left, right, size = left.reshape(*x1.shape[:-1], -1), unpaired(right, -2), _MX_BLOCK
    else:
        left, right = spread(left, -2, _BLOCK, x1.shape[-2]), spread(right, -1, _BLOCK, n)
        size = _BLOCK
    return expanded_product(x1 * spread(left, -1, size, k), x2, right, None, size)


def product(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x1Scale: Array | None,
    x2Scale: Array | None,
    blocks: Blocks | None,
    scales_bias: bool = True,
) -> Array:
    """In float32. Without blocks, `scales_bias` adds even a float bias before the scales."""
    if blocks and x1Scale is not None and x2Scale is not None:
        return dequantized(_by_blocks(x1, x2, x1Scale, x2Scale, blocks), bias)
    sums = exact_product(x1, x2) if x1.dtype == np.int8 else expanded_product(x1, x2)
    if bias is not None and scales_bias:
        sums, bias = sums + bias, None
    if x1Scale is not None and x1Scale.size > 1:
        x1Scale = x1Scale.reshape(*x1.shape[:-1], 1)
    return dequantized(sums, bias, x2Scale if x2Scale is None else x2Scale.ravel(), x1Scale)


def quantized_in_groups(values: Array, dtype: DType) -> tuple[Array, Array]:
    """To FP8, with a FLOAT scale for each 128 elements of a row."""
    steps = maxima(np.abs(values), -1, _BLOCK) / np.float32(LIMITS[dtype][1])
    divisors = spread(np.where(steps == 0, np.float32(1), steps), -1, _BLOCK, values.shape[-1])
    return saturated(values / divisors, dtype), steps


def after_float8(values: Array, dtype: DType) -> Array:
    """What is left of them when they travel so."""
    elements, steps = quantized_in_groups(values, dtype)
    return np.asarray(kit.rounded(elements, dtype) * spread(steps, -1, _BLOCK, values.shape[-1]))


def as_stored(values: Array, output: TensorInfo) -> Array:
    """Partial results travel, and are summed, in the output's dtype."""
    return kit.convert(values, kit.numpy_type(output.dtype))
