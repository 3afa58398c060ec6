"""MX formats with one scale for each square of 32 by 32, which suit a matrix and its transpose."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling import scales
from aclnn_emu._ops.microscaling.blocks import maxima, spread
from aclnn_emu._ops.microscaling.scales import BLOCK, Recipe, paired

_RANKS = (2, 3)


def _scaled(
    x: Array, recipe: Recipe, by_square: Array, divisors: Array
) -> tuple[Array, Array, Array]:
    """The elements, the scales for each row, and those for each column."""
    by_row = spread(by_square, -2, BLOCK, x.shape[-2])
    by_column = spread(by_square, -1, BLOCK, x.shape[-1])
    divisors = spread(spread(divisors, -2, BLOCK, x.shape[-2]), -1, BLOCK, x.shape[-1])
    return recipe.elements(x / divisors), paired(by_row), paired(by_column, -2)


def _check_maximum(scaleAlg: int, dstTypeMax: float) -> None:
    if dstTypeMax not in ((0, 6, 7) if scaleAlg else (0,)):
        raise invalid(f"dstTypeMax is {dstTypeMax}; allowed: 0, or with scaleAlg 2 also 6 and 7")


@op(
    "aclnnDynamicBlockMxQuant",
    "",
    Input("x", mx.HALVES, ranks=_RANKS),
    mx.ROUND_MODE,
    mx.DST_TYPE,
    kit.Value("scaleAlg", choices=(0, 2)),
    kit.Real("dstTypeMax"),
    mx.elements_out("yOut"),
    mx.scales_out("scale1Out"),
    mx.scales_out("scale2Out", -2),
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("yOut", "scale1Out", "scale2Out"),
        kit.not_empty("x"),
        _check_maximum,
        mx.provide_recipe("yOut", *mx.ATTRIBUTES),
        mx.ROUNDED_PEAKS,
        mx.SUBNORMALS,
    ],
    products="950",
)
def square_mx_quant(x: Array, recipe: Recipe) -> tuple[Array, Array, Array]:
    """Quantises to FP4 or FP8, with a power of two as the scale of each 32 by 32 elements."""
    peaks = maxima(maxima(np.abs(x), -1, BLOCK), -2, BLOCK)
    by_square = recipe.scales(peaks)
    return _scaled(x, recipe, by_square, recipe.divisors(peaks, by_square))


@op(
    "aclnnMxToBlockMxQuant",
    "",
    Input("x", scales.FLOAT4, ranks=_RANKS, coded=True, promotes=False),
    Input(
        "mxscale",
        scales.E8M0,
        shape=lambda x: scales.scale_shape(x.shape),
        coded=True,
        promotes=False,
    ),
    mx.DST_TYPE,
    mx.elements_out("y", scales.FLOAT8),
    mx.scales_out("scale1"),
    mx.scales_out("scale2", -2),
    checks=[
        mx.ON_950,
        kit.done_if_all_empty("y", "scale1", "scale2"),
        kit.not_empty("x"),
        mx.width_is_multiple(2),
        mx.provide_recipe("y", "dstType"),
    ],
    promotion=kit.in_float,
    products="950",
)
def mx_to_squares(
    x: Array, mxscale: Array, recipe: Recipe, x_info: TensorInfo
) -> tuple[Array, Array, Array]:
    """From MXFP4 to FP8 with one scale for each 32 by 32 elements."""
    # In double, since the largest scales take FP4 beyond the range of FLOAT.
    by_row = scales.unpaired(mxscale).astype(np.float64)  # the kernel takes the padding too
    by_row[np.isnan(by_row)] = 2.0**128  # to mx_to_block_mx_quant.h, only the greatest exponent
    headroom = 2.0 ** (scales.top_exponent(recipe.dtype) - scales.top_exponent(x_info.dtype))
    by_square = np.maximum(maxima(by_row, -2, BLOCK) / headroom, scales.LEAST_SCALE)
    values = x * spread(by_row, -1, BLOCK, x.shape[-1])
    return _scaled(values, recipe, by_square.astype(np.float32), by_square)
