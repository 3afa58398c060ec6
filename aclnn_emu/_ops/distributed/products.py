"""One rank's matrix product, plain or quantised, which the fused operators share."""

import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid
from aclnn_emu._ops.microscaling.blocks import spread
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.microscaling.scales import E8M0, unpaired
from aclnn_emu._ops.quantization.casts import FLOAT8
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    require_choice,
    require_null,
    require_shape_among,
)
from aclnn_emu._ops.quantization.products import dequantized, exact_product, expanded_product

NARROW_FLOATS = FLOAT8 | {DType.FLOAT4_E2M1}
TOKEN_SCALES = {"*": FLOAT, "950": FLOAT | E8M0}
OUTPUTS = {"*": HALVES, "950": kit.FLOATS}
_MIXABLE = kit.dtypes("FLOAT8_E4M3FN FLOAT8_E5M2")
_BLOCK, _MX_BLOCK = 128, 32
_ENGINES = {"A2": ["aiv"], "950": ["ai_cpu", "ccu"]}

# How the transfer is cut up and who drives it change no result.
COMM_TURN = kit.Value("commTurn")
COMM_MODE = kit.Text("commMode")
STREAM_MODE = kit.Value("streamMode", choices=[1])
REDUCE_OP = kit.Text("reduceOp")


def optional(name: str, dtypes: kit.DTypes | None = None, alias: str = "") -> Input:
    return Input(name, dtypes, optional=True, promotes=False, coded=True, alias=alias)


def sums(reduceOp: str | None) -> None:
    require_choice("reduceOp", reduceOp, ["sum"])


def known_engine(commMode: str | None) -> None:
    require_choice("commMode", commMode, ["ai_cpu", "ccu", "aiv"])


def own_engine(commMode: str | None, chip: kit.Chip) -> None:
    require_choice("commMode", commMode, _ENGINES.get(chip.family, ["ai_cpu"]))


def depths_agree(x1: TensorInfo, x2: TensorInfo) -> None:
    if x1.shape[-1] != x2.shape[0]:
        raise invalid(f"x1 is {x1} and x2 is {x2}, which cannot be multiplied")


def dtypes_agree(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo | None,
    output: TensorInfo,
) -> None:
    if not {x1.dtype, x2.dtype} <= _MIXABLE:
        kit.require_same_dtype(x1, x2)
    if x1.dtype in HALVES:
        kit.require_same_dtype(x1, output, bias if bias and bias.dtype in HALVES else None)
        require_null(f"with an x1 of {x1.dtype}", x1Scale, x2Scale)
    elif not x2Scale:
        raise kit.missing("x2Scale")


class Blocks(NamedTuple):
    """Both operands have a scale for each block: square ones, or MX lanes along k."""

    is_mx: bool
    is_swapped: bool  # the scales of x2 are given with n first


def require_group_size(groupSize: int, sizes: kit.Shape) -> None:
    given = tuple(groupSize >> shift & 0xFFFF for shift in (32, 16, 0))
    if any(each not in (0, size) for each, size in zip(given, sizes, strict=True)):
        raise invalid(f"groupSize stands for {list(given)}; these scales need {list(sizes)}")


def blocks_of(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo | None,
    groupSize: int,
) -> Blocks | None:
    """None where scales serve the tensor, a token or a channel."""
    (k, n), tokens = x2.shape, math.prod(x1.shape[:-1])
    if not (x1Scale and x2Scale and x1.dtype in NARROW_FLOATS and x1Scale.rank > 1):
        require_shape_among(x1Scale, [(1,), (tokens,), (tokens, 1)])
        require_shape_among(x2Scale, [(1,), (n,), (1, n)])
        return None
    kit.require_same_dtype(x1Scale, x2Scale)
    is_mx = x1Scale.dtype in E8M0
    require_group_size(groupSize, (1, 1, _MX_BLOCK) if is_mx else (_BLOCK,) * 3)
    if is_mx:
        pairs = -(-k // (2 * _MX_BLOCK))
        left = [(tokens, pairs, 2), (*x1.shape[:-1], pairs, 2)]
        right: list[kit.Shape] = [(pairs, n, 2), (n, pairs, 2)]
    else:
        rows, depth, columns = (-(-size // _BLOCK) for size in (x1.shape[-2], k, n))
        left, right = [(*x1.shape[:-2], rows, depth)], [(depth, columns), (columns, depth)]
    require_shape_among(x1Scale, left)
    require_shape_among(x2Scale, right)
    # The kernel takes the scales to lie as x2 does, whatever their shape says.
    lies_swapped = x2.is_transposed and x2Scale.is_contiguous and x2Scale.shape == right[1]
    return Blocks(is_mx, lies_swapped or x2Scale.shape != right[0])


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
    return dequantized(sums, bias, x2Scale, x1Scale)


def as_stored(values: Array, output: TensorInfo) -> Array:
    """Partial results travel, and are summed, in the output's dtype."""
    return kit.convert(values, kit.numpy_type(output.dtype))
