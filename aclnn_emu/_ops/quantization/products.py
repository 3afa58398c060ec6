"""Products of quantised operands, on BLAS. A weight is [..., k, n], and is converted in pieces.

A scale for the tensor, a token or a channel applies after `exact_product`. One that varies along k
applies before, in `expanded_product`; MX scales do so as `unpaired(pairs, -2)`, in groups of 32.
"""

import numpy as np

from aclnn_emu._kernels.products import EXACT_DEPTH, takes_factors, thin_product
from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.kit import Array, DType
from aclnn_emu._ops.matmul.multiplication import (
    multiply,
    multiply_in_pieces,
    multiply_narrow,
    thin_lines,
)
from aclnn_emu._ops.quantization.casts import saturated
from aclnn_emu._ops.quantization.packed import cube_scale, unpacked_offset, unpacked_scale

# So many products of two INT8 sum to at most 2^24, up to which float32 holds every integer.
_EXACT_DEPTH = 1024


def _exactly(left: Array, right: Array) -> Array:
    total = multiply(left[..., :_EXACT_DEPTH], right[..., :_EXACT_DEPTH, :]).astype(np.int32)
    for start in range(_EXACT_DEPTH, left.shape[-1], _EXACT_DEPTH):
        span = slice(start, start + _EXACT_DEPTH)
        total += multiply(left[..., span], right[..., span, :]).astype(np.int32)
    return total


def exact_product(x: Array, weight: kit.Matrices) -> Array:
    """Of INT8 or INT4 values, as int32."""
    if (sums := multiply_narrow(x, weight)) is not None:
        return sums
    x = kit.convert(x, FLOAT32)
    if x.shape[-1] <= EXACT_DEPTH and (lines := thin_lines(x, weight)):
        return thin_product(x, weight.stored, lines, weight.threads, is_exact=True)

    def columns(start: int, stop: int) -> Array:
        return kit.convert(weight.columns(start, stop), FLOAT32)

    return multiply_in_pieces(x, weight.shape, columns, _exactly)


def dequantized(sums: Array, bias: Array | None, *scales: Array | None) -> Array:
    """Multiplies by each scale in turn. An INT32 bias is added before that, and any other after.

    The scales broadcast, so one for each token is [m, 1]. They may be packed.
    """
    is_early = bias is not None and bias.dtype == np.int32
    values = (sums + bias if is_early else sums).astype(np.float32)
    for scale in scales:
        if scale is not None:
            values *= unpacked_scale(scale)
    if bias is not None and not is_early:
        values += kit.widened(bias)
    return values


def requantized(values: Array, words: Array) -> Array:
    """To INT8, with packed scales and offsets. The offset is added after rounding to 9 bits."""
    whole = np.rint(kit.convert(values, FLOAT32) * cube_scale(words)).clip(-256, 255)
    return saturated(whole + unpacked_offset(words), DType.INT8)


def _apply(operation: np.ufunc, weight: Array, factors: Array, group: int) -> None:
    """In place, with a row of factors for each group of the weight's rows."""
    if not group:
        operation(weight, factors, out=weight)
        return
    count = weight.shape[-2] // group
    whole, rest = weight[..., : count * group, :], weight[..., count * group :, :]
    grouped = whole.reshape(*whole.shape[:-2], count, group, whole.shape[-1])
    operation(grouped, factors[..., :count, None, :], out=grouped)
    if rest.size:
        operation(rest, factors[..., count, None, :], out=rest)


def expanded_product(
    x: Array,
    weight: kit.Matrices,
    scale: Array | None = None,
    offset: Array | None = None,
    group: int = 0,
    by_way_of: tuple[DType, ...] = (),
) -> Array:
    """x @ ((weight + offset) * scale), in float32; with neither, the product of FP8 operands.

    The factors have n columns or one, and a row for each `group` of rows, or one if that is 0.
    The scaled weight is rounded to each dtype of `by_way_of` in turn.
    """
    x = kit.convert(x, FLOAT32)
    scale, offset = (
        each if each is None else kit.convert(each, FLOAT32) for each in (scale, offset)
    )
    lines = None if by_way_of else thin_lines(x, weight)
    if lines and takes_factors(lines, scale, offset, group):
        return thin_product(x, weight.stored, lines, weight.threads, scale, offset, group)

    def columns(start: int, stop: int) -> Array:
        values = kit.convert(weight.columns(start, stop), FLOAT32)
        for operation, factors in ((np.add, offset), (np.multiply, scale)):
            if factors is not None:
                part = factors if factors.shape[-1] == 1 else factors[..., start:stop]
                _apply(operation, values, part, group)
        for dtype in by_way_of:
            values = kit.rounded(values, dtype)
        return values

    return multiply_in_pieces(x, weight.shape, columns)
