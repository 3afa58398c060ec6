"""Phase 1 of aclnnQuantMatmulV3 to V5: which dtypes go together, and what each scale covers."""

import functools
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid
from aclnn_emu._ops.microscaling.scales import BLOCK, scale_shape
from aclnn_emu._ops.quantization.casts import INTEGERS
from aclnn_emu._ops.quantization.declaring import require_shape_among

# x1 | x2 | x1Scale | x2Scale | bias | out. A dash is null.
_COMBINATIONS = """
    INT8 | INT8 | -       | UINT64 INT64 | - INT32               | FLOAT16 BF16 INT8 INT32
    INT8 | INT8 | -       | FLOAT BF16   | - INT32               | INT32
    INT8 | INT8 | - FLOAT | FLOAT BF16   | - INT32 BF16 FLOAT    | BF16
    INT8 | INT8 | FLOAT   | FLOAT        | - INT32 FLOAT16 FLOAT | FLOAT16
    INT4 | INT4 | -       | UINT64 INT64 | - INT32               | FLOAT16
    INT4 | INT4 | FLOAT   | FLOAT BF16   | - INT32 BF16 FLOAT    | BF16
    INT4 | INT4 | FLOAT   | FLOAT        | - INT32 FLOAT16 FLOAT | FLOAT16
    INT8 | INT4 | FLOAT   | UINT64 INT64 | -                     | FLOAT16 BF16
    {fp8}    | {fp8}    | -     | UINT64 INT64 | - FLOAT | {floats}
    {fp8}    | {fp8}    | FLOAT | FLOAT        | - FLOAT | {floats}
    HIFLOAT8 | HIFLOAT8 | -     | UINT64 INT64 | - FLOAT | {floats}
    HIFLOAT8 | HIFLOAT8 | FLOAT | FLOAT        | - FLOAT | {floats}
    {fp8}    | {fp8}    | {mx}  | {mx}         | - FLOAT | {floats}
    {fp4}    | {fp4}    | {mx}  | {mx}         | - FLOAT | {floats}
    FLOAT8_E4M3FN | {fp4} | {mx} | {mx}    | - BF16    | BF16
    FLOAT8_E4M3FN | {fp4} | {mx} | {mx}    | - FLOAT16 | FLOAT16
    FLOAT8_E4M3FN | {fp4} | -    | BF16    | -         | BF16
    FLOAT8_E4M3FN | {fp4} | -    | FLOAT16 | -         | FLOAT16
""".format(
    fp8="FLOAT8_E4M3FN FLOAT8_E5M2",
    fp4="FLOAT4_E2M1",
    mx="FLOAT8_E8M0",
    floats="FLOAT16 BF16 FLOAT",
)


class Blocks(NamedTuple):
    """The sizes of what one scale covers, where scales vary along k."""

    m: int
    n: int
    k: int


@functools.cache
def _combinations() -> list[list[list[str]]]:
    return [[cell.split() for cell in row.split("|")] for row in _COMBINATIONS.strip().splitlines()]


def dtypes_combine(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    bias: TensorInfo | None,
    out: TensorInfo,
) -> None:
    tensors = x1, x2, x1Scale, x2Scale, bias, out
    names = [each.dtype.name if each else "-" for each in tensors]
    if not any(all(map(list.__contains__, row, names)) for row in _combinations()):
        listed = ", ".join(f"{each.name} of {each.dtype}" for each in tensors if each)
        raise invalid(f"no mode takes just {listed}")


def product_shape(x1: TensorInfo, x2: TensorInfo) -> Shape:
    batch = kit.broadcast(x1.shape[:-2], x2.shape[:-2])
    if x1.shape[-1] != x2.shape[-2] or batch is None:
        both = f"{x1.name} is {x1} and {x2.name} is {x2}"
        raise invalid(f"after any transposition, {both}, which cannot be multiplied")
    return (*batch, x1.shape[-2], x2.shape[-1])


def is_mixed(x1: TensorInfo, x2: TensorInfo) -> bool:
    return x1.dtype.bits > x2.dtype.bits


def out_fits(
    x1: TensorInfo, x2: TensorInfo, yOffset: TensorInfo | None, out: TensorInfo, is_v5: bool
) -> None:
    """Mostly any format does, and [m, 1, n] for [m, n], as in quant_matmul_checker.cpp."""
    *rows, n = shape = product_shape(x1, x2)
    is_strict = is_mixed(x1, x2) and (is_v5 or x1.dtype not in INTEGERS)
    if is_strict or len(rows) > 1 or out.shape != (*rows, 1, n):
        kit.require_shape(out, shape)
    for each in (yOffset, out) if is_strict else ():
        if each and each.format != kit.ND:
            raise invalid(f"{each.name} has format {each.format_name}; this mode needs ND")


def _in_blocks(shape: Shape, rows: int, columns: int) -> Shape:
    return (*shape[:-2], -(-shape[-2] // rows), -(-shape[-1] // columns))


def _require_blocks(scale: TensorInfo, shape: Shape, swaps: bool) -> None:
    """`shape` is for an operand that is not transposed. MX scales have pairs on one more axis."""
    pair = shape[-1:] if scale.dtype is DType.FLOAT8_E8M0 else ()
    sizes = shape[: len(shape) - len(pair)]
    kit.require_shape(scale, (*(kit.swapped(sizes) if swaps else sizes), *pair))


def _require_as_given(*tensors: TensorInfo | None) -> None:
    for each in tensors:
        if each and each.is_transposed:
            given = f"{each.name} has strides {list(each.strides)}"
            raise invalid(f"{given}; a card takes it as transposed")


def require_same_way(operand: TensorInfo, scale: TensorInfo, swaps: bool = False) -> None:
    """A card takes a transposed view as it lies, so an operand and its scales must lie alike."""
    end = -1 if scale.dtype is DType.FLOAT8_E8M0 else None
    (rows, columns), strides = scale.shape[:end][-2:], scale.strides[:end][-2:]
    step = 2 if end else 1
    lies_swapped = strides == (step, step * rows)
    is_dense = operand.is_contiguous or operand.is_transposed
    is_swapped = operand.is_transposed if is_dense else swaps  # any other is copied first
    shows = (min if end else max)(rows, columns) > 1
    if shows and (lies_swapped != swaps) != is_swapped:
        given = f"{scale.name} has strides {list(scale.strides)}"
        raise invalid(f"{given}; it must be a transposed view if {operand.name} is, and only then")


def _given_blocks(groupSize: int, sizes: Shape, counts: Shape) -> Blocks:
    """Three fields of 16 bits. One that is zero follows from the number of scales."""
    given = [groupSize >> shift & 0xFFFF for shift in (32, 16, 0)]
    if 0 in counts or any(
        size % count for own, size, count in zip(given, sizes, counts, strict=True) if not own
    ):
        raise invalid(f"groupSize is {groupSize}, and the scales' shapes do not tell the rest")
    return Blocks(
        *(each[0] or each[1] // each[2] for each in zip(given, sizes, counts, strict=True))
    )


def blocks_of_scales(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    transposeX1: bool,
    transposeX2: bool,
    groupSize: int,
) -> Blocks | None:
    """None where each scale is for the tensor, a token or a channel."""
    m, (k, n) = x1.shape[-2], x2.shape[-2:]
    if x1Scale and x2Scale.dtype is DType.FLOAT8_E8M0:
        covered = BLOCK * k // (k + -k % (2 * BLOCK)) if not is_mixed(x1, x2) else BLOCK
        blocks = _given_blocks(groupSize, (1, 1, covered), (1, 1, 1))
        if blocks != (1, 1, BLOCK):
            raise invalid(f"groupSize stands for {blocks}; MX scales cover {BLOCK} along k")
        _require_blocks(x1Scale, scale_shape(x1.shape), transposeX1)
        _require_blocks(x2Scale, scale_shape(x2.shape, -2), transposeX2)
        require_same_way(x1, x1Scale, transposeX1)
        require_same_way(x2, x2Scale, transposeX2)
        return blocks
    if x2Scale.rank < 2:
        for_tensor = [(1,)] * (x1.dtype not in INTEGERS)
        require_shape_among(x1Scale, [*for_tensor, (m,)])
        require_shape_among(x2Scale, [*[(1,)] * (not is_mixed(x1, x2)), (n,)])
        return None
    swaps = transposeX2 and x2.dtype is not DType.INT4  # INT4 scales are [groups, n] either way
    groups, columns = (kit.swapped(x2Scale.shape) if swaps else x2Scale.shape)[-2:]
    if x2.dtype.bits == 4 and (x1Scale or is_mixed(x1, x2)):
        blocks = Blocks(1, 1, _given_blocks(groupSize, (1, 1, k), (1, 1, groups)).k)
        kit.require_shape(x1Scale, (m, 1))
    elif not x1Scale or x1Scale.rank < 2:
        raise invalid(f"{x2Scale.name} is {x2Scale}; scales for blocks need those of x1 too")
    else:
        rows = x1Scale.shape[-1 if transposeX1 else -2]
        blocks = _given_blocks(groupSize, (m, n, k), (rows, columns, groups))
        _require_blocks(x1Scale, _in_blocks(x1.shape, blocks.m, blocks.k), transposeX1)
        require_same_way(x1, x1Scale, transposeX1)
    _require_blocks(x2Scale, _in_blocks(x2.shape, blocks.k, blocks.n), swaps)
    if x2.dtype is DType.INT4:
        _require_as_given(x1Scale, x2Scale)
    else:
        require_same_way(x2, x2Scale, swaps)
    return blocks


def addends_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    yScale: TensorInfo | None,
    yOffset: TensorInfo | None,
    bias: TensorInfo | None,
    blocks: Blocks | None,
    out: TensorInfo,
    is_v5: bool,
) -> None:
    """yOffset reaches the kernel as it lies, and so does yScale except in V5."""
    *batch, _, n = product_shape(x1, x2)
    require_shape_among(bias, [(n,), (*batch, 1, n)])
    _require_as_given(bias, yScale if is_v5 else None)
    if yScale and not is_v5:
        kit.require_contiguous(yScale)
    if blocks and (out.dtype in kit.SIGNED or (bias and bias.dtype is DType.INT32)):
        raise invalid("with scales that vary along k, bias and out must be floating")
    require_shape_among(yOffset, [(n,)])
    if yOffset and yOffset.storage_shape != yOffset.shape:  # quant_batch_matmul_v4_msd_tiling.cpp
        stored = list(yOffset.storage_shape)
        raise kit.refused(f"yOffset is {yOffset} with storage shape {stored}; they must be equal")
    require_shape_among(yScale, [(1, n)])
    if (x1.dtype, x2.dtype) == (DType.INT8, DType.INT4) and not yOffset:
        raise invalid("yOffset is null; INT8 by INT4 needs it")


def offset_fits(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    x2Offset: TensorInfo | None,
    blocks: Blocks | None,
    out: TensorInfo,
    is_v5: bool,
    planning: kit.Planning,
) -> None:
    if not x2Offset:
        return
    in_groups = blocks and x1.dtype is DType.INT4
    is_ignored = x1.dtype is DType.INT4 or x1Scale or out.dtype is DType.INT32
    if is_v5 and planning.chip.has_buffer_kernels and not in_groups and is_ignored:
        message = f"{x2Offset.name} has no effect in this mode"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    elif not in_groups and out.dtype is not DType.INT8:
        raise invalid(f"{x2Offset.name} must be null for an out of {out.dtype}")
    dtype = DType.FLOAT16 if in_groups else DType.FLOAT
    kit.require_dtype(x2Offset.name, x2Offset.dtype, {dtype}, "")
    require_shape_among(x2Offset, [x2Scale.shape] if in_groups else [(1,), x2.shape[-1:]])
    _require_as_given(x2Offset)
