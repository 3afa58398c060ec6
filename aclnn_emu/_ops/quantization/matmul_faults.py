"""Calls of aclnnQuantMatmulV3 to V5 that pass the checks before the 950, and then go wrong.

The operands are [m, k] and [k, n] here, and `is_v5` is as in matmul_limits.py.
"""

import itertools
import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo

_MANY_ROWS = 1024


def _batches_repeat_whole(
    x1: TensorInfo, x2: TensorInfo, out: TensorInfo, planning: kit.Planning
) -> None:
    """quant_batch_matmul_v3.h and its siblings index an operand modulo its number of matrices."""
    for each in (x1, x2):
        batch = tuple(itertools.dropwhile(lambda size: size == 1, each.shape[:-2]))
        if batch and batch != out.shape[-2 - len(batch) : -2]:
            planning.warn_of_product(
                f"{each.name} is {each} and out is {out}; {planning.chip.family} broadcasts only "
                "leading axes of a batch, so it pairs the wrong matrices"
            )


def _int4_has_a_kernel(x1: TensorInfo, x1Scale: TensorInfo | None, planning: kit.Planning) -> None:
    """Only quant_batch_matmul_v3_basic_tiling.cpp has kernels for it, and that takes no batch."""
    if x1Scale and x1.dtype is DType.INT4 and math.prod(x1.shape[:-2]) > 1:
        planning.warn_of_product(
            f"x1 is {x1}; {planning.chip.family} has no kernel for a batch of INT4 with "
            f"{x1Scale.name}, so make x1 a matrix"
        )


def _many_rows_suit_kernel(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    bias: TensorInfo | None,
    out: TensorInfo,
    is_v5: bool,
    planning: kit.Planning,
) -> None:
    """pp_matmul_int8_tiling.cpp takes calls that its kernel is not made for."""
    rows = x1.shape[0 if x1.rank == 2 else 1]
    if planning.chip.has_split_cores or x1Scale or not bias or rows < _MANY_ROWS:
        return
    is_plain = x1.rank == x2.rank == 2 and x2Scale.size == x2.shape[-1]
    if is_v5 or not is_plain or out.dtype is not DType.FLOAT16:
        planning.warn_of_product(
            f"x1 is {x1}; with a bias and {_MANY_ROWS} rows or more, {planning.chip.family} fails "
            "or goes wrong unless there is no batch, a scale for each channel and a FLOAT16 out, "
            "and the operator is not aclnnQuantMatmulV5"
        )


def report_fused(x1: TensorInfo, x2: TensorInfo, out: TensorInfo, planning: kit.Planning) -> None:
    """quant_batch_matmul_v3_pertoken_basic.h steps from one weight to the next by k times n."""
    _batches_repeat_whole(x1, x2, out, planning)
    tiles = x2.layout.packing
    is_padded = isinstance(tiles, kit.Tiles) and math.prod(tiles.storage_shape) > x2.size
    if is_padded and math.prod(x2.shape[:-2]) > 1:
        planning.warn_of_product(
            f"x2 is {x2} in FRACTAL_NZ; {planning.chip.family} misplaces all but the first of "
            "these matrices, since k and n do not fill whole tiles"
        )


def report(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    bias: TensorInfo | None,
    out: TensorInfo,
    is_v5: bool,
    planning: kit.Planning,
) -> None:
    if planning.modes.names_product and not planning.chip.has_register_kernels:
        _batches_repeat_whole(x1, x2, out, planning)
        _int4_has_a_kernel(x1, x1Scale, planning)
        _many_rows_suit_kernel(x1, x2, x1Scale, x2Scale, bias, out, is_v5, planning)
