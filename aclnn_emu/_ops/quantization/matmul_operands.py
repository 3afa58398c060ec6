"""How aclnnQuantMatmulV3 to V5 take their tensors: formats, placeholders, and plain matrices.

`is_v5` is as in matmul_limits.py, and `needs_tiles` tells the versions that end in WeightNz.
"""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo, invalid
from aclnn_emu._ops.microscaling.scales import scale_shape
from aclnn_emu._ops.quantization.casts import FLOAT8
from aclnn_emu._ops.quantization.declaring import FLOAT, null_expected, require_null
from aclnn_emu._ops.quantization.matmul_checks import is_mixed
from aclnn_emu._ops.quantization.operands import (
    TILED_FORMATS,
    as_matrices,
    provide_matrices,
    require_untiled,
)
from aclnn_emu._ops.quantization.packed import PACKED_SCALES

_PLACEHOLDERS = "yScale", "x1Offset", "yOffset"
_WIDTH_BESIDE_FLOAT8 = 32  # of the tiles of a 4-bit x2


def _not_empty(
    x1: TensorInfo, x2: TensorInfo, x2Scale: TensorInfo, needs_tiles: bool, chip: kit.Chip
) -> None:
    skips = not x1.shape[-2] or not (x2.shape[-1] or needs_tiles)
    if skips and chip.has_register_kernels and not is_mixed(x1, x2):
        raise kit.NothingToDo
    kit.require_not_empty(x1, x2, x2Scale)


def _addends_have_a_use(
    x1: TensorInfo,
    x2: TensorInfo,
    yScale: TensorInfo | None,
    x1Offset: TensorInfo | None,
    x2Offset: TensorInfo | None,
    yOffset: TensorInfo | None,
    is_v5: bool,
) -> None:
    """Of the operands as they are given: V5 knows an INT4 weight for INT8 only by its words."""
    error = null_expected if is_v5 else invalid
    weights = kit.dtypes("INT32" if is_v5 else "INT32 INT4")
    by_int4 = x1.dtype is DType.INT8 and x2.dtype in weights
    by_float4 = x1.dtype in FLOAT8 and x2.dtype in (DType.FLOAT4_E2M1, DType.FLOAT)
    require_null("since it is reserved", x1Offset, error=error)
    if not by_int4:
        require_null("unless x1 is INT8 and x2 holds INT4 in INT32", yOffset, error=error)
    if not by_float4:
        require_null("unless x1 is FP8 and x2 is FLOAT4_E2M1", yScale, error=error)
    if by_int4 or by_float4:
        require_null("if x2 is narrower than x1", x2Offset, error=error)
    if yScale and not yScale.size and (by_float4 or (by_int4 and is_v5)):
        raise invalid("yScale is empty; if x2 is narrower than x1, only null stands for none")
    for each, allowed in ((yScale, PACKED_SCALES), (yOffset, FLOAT)):
        if each and each.size:
            kit.require_dtype(each.name, each.dtype, allowed, "")


def _require_plain_tiles(x2: TensorInfo, is_v5: bool, chip: kit.Chip) -> None:
    """These versions go by the storage shape. Before the 950, they see a transposition too late."""
    given = f"x2 has format {x2.format_name} and storage shape {list(x2.storage_shape)}"
    if len(x2.storage_shape) < 4:
        raise invalid(f"{given}; tiles take at least 4 dimensions")
    is_square, is_view = x2.shape[-2] == x2.shape[-1], x2.is_transposed and 1 not in x2.shape[-2:]
    if is_view and not chip.has_register_kernels and (is_v5 or not is_square):
        raise invalid(f"{given}; only the WeightNz version takes a transposed view of that")
    tiles = kit.Tiles(x2.shape, 8, is_view).storage_shape[-4:]
    if x2.dtype.bits == 8 and x2.size and x2.storage_shape[-4:] != tiles:
        raise invalid(f"{given}; in FRACTAL_NZ its values take {list(tiles)}")


def _formats_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    needs_tiles: bool,
    is_v5: bool,
    chip: kit.Chip,
) -> None:
    """Of the operands as they are given."""
    if chip.has_split_cores or not x1Scale:  # the 310P's kernel for tokens takes x1 in tiles too
        require_untiled(x1)
    has_int4 = x2.dtype in (DType.INT4, DType.INT32)
    is_plain = is_v5 and not needs_tiles and (chip.has_register_kernels or has_int4)
    if is_plain and x2.format in TILED_FORMATS:
        raise invalid(f"x2 has format {x2.format_name}; use aclnnQuantMatmulWeightNz for that")
    if needs_tiles and chip.has_register_kernels and x2.format not in TILED_FORMATS:
        raise invalid(f"x2 has format {x2.format_name}; {chip.family} requires FRACTAL_NZ")
    if x2.format in TILED_FORMATS and not needs_tiles:
        _require_plain_tiles(x2, is_v5, chip)
    if x2.dtype is DType.FLOAT and not (needs_tiles and x1.dtype is DType.FLOAT8_E4M3FN):
        raise invalid("x2 has dtype FLOAT, which only aclnnQuantMatmulWeightNz takes, for FP8")


def _views_suit_narrow_tiles(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    needs_tiles: bool,
) -> None:
    """Of the operands as they are given, as in aclnn_quant_matmul_v4.cpp."""
    by_int4 = x1.dtype is DType.INT8 and x2.dtype in (DType.INT4, DType.INT32)
    if needs_tiles and by_int4 and x2.is_transposed and 1 not in x2.shape[-2:]:
        raise invalid(f"x2 has strides {list(x2.strides)}; for INT8 by INT4, use transposeX2")
    for each in (x1Scale, x2Scale) if x2.dtype is DType.FLOAT else ():
        if each and len(each.storage_shape) == 1 and each.storage_shape != (each.size,):
            given = f"{each.name} is {each} with storage shape {list(each.storage_shape)}"
            raise invalid(f"{given}; beside an x2 of FLOAT, it must fill its storage")


def _weight(
    x1: TensorInfo, x2: TensorInfo, transposeX2: bool, needs_tiles: bool, planning: kit.Planning
) -> TensorInfo:
    is_tiled = needs_tiles or x2.format in TILED_FORMATS
    width = _WIDTH_BESIDE_FLOAT8 if x1.dtype in FLOAT8 else kit.usual_width(4)
    return as_matrices(x2, transposeX2, planning=planning, is_tiled=is_tiled, width=width)


def words_fill_tiles(x2: TensorInfo) -> None:
    """aclnn_fused_quant_matmul.cpp sizes the tiles of an INT32 x2 as if a word were one value."""
    if x2.dtype is not DType.INT32:
        return
    if math.prod(x2.storage_shape) != math.prod(
        kit.Tiles(x2.shape, 4, x2.is_transposed).storage_shape
    ):
        needs = f"{kit.usual_width(4)} words; INT4 has no such limit"
        raise invalid(f"x2 is {x2}; its dense axis must fill whole tiles of {needs}")


def _scale_as_vector(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    is_v5: bool,
    needs_tiles: bool,
    planning: kit.Planning,
) -> TensorInfo:
    """Before the 950, a matrix does too. Only its rows count: quant_batch_matmul_v3_tiling.cpp."""
    chip, name = planning.chip, x2Scale.name
    has_blocks = is_v5 or (needs_tiles and chip.has_register_kernels) or is_mixed(x1, x2)
    if has_blocks or x2Scale.rank == 1 or x2Scale.dtype is DType.FLOAT8_E8M0:
        return x2Scale
    if chip.has_register_kernels or (x2.rank, x2Scale.rank) != (2, 2) or 1 not in x2Scale.shape:
        raise invalid(f"{name} is {x2Scale}; it must be a vector")
    axis = int(x2Scale.strides == (1, x2Scale.shape[0]))  # a transposed view is read as it lies
    if x1Scale and not chip.has_split_cores:  # that kernel reads n scales in any case
        axis = x2Scale.shape.index(x2Scale.size)
    if (count := x2Scale.shape[axis]) < x2Scale.size:
        message = f"{name} is {x2Scale}, so {chip.family} applies only its first element"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    view = (count,), (x2Scale.strides[axis],), x2Scale.layout.offset
    return planning.rebind(name, kit.Layout(*view, x2Scale.dtype, kit.ND, x2Scale.storage_shape))


def _mx_scale_either_way(
    x1: TensorInfo, x2: TensorInfo, x2Scale: TensorInfo, transposeX2: bool, planning: kit.Planning
) -> TensorInfo:
    """A single row of pairs also does as a column, as in quant_matmul_checker.cpp."""
    if x2Scale.dtype is not DType.FLOAT8_E8M0 or is_mixed(x1, x2):
        return x2Scale
    sizes = scale_shape(x2.shape, -2)[-3:-1]
    if 1 not in sizes or x2Scale.shape[-3:-1] != (sizes if transposeX2 else sizes[::-1]):
        return x2Scale
    shape, strides = (
        (*kit.swapped(each[:-1]), each[-1]) for each in (x2Scale.shape, x2Scale.strides)
    )
    view = shape, strides, x2Scale.layout.offset
    return planning.rebind(
        x2Scale.name, kit.Layout(*view, x2Scale.dtype, kit.ND, x2Scale.storage_shape)
    )


CHECKS: list[kit.Function] = [
    _formats_fit,
    _views_suit_narrow_tiles,
    _addends_have_a_use,
    kit.provide(_PLACEHOLDERS, kit.given(kit.unless_empty, *_PLACEHOLDERS)),
    kit.given(require_untiled, "x1Scale", "x2Scale", "x2Offset", "bias", *_PLACEHOLDERS),
    provide_matrices("x1", "transposeX1"),
    kit.provide("x2", _weight),
    _not_empty,
    kit.provide("x2Scale", _scale_as_vector),
    kit.provide("x2Scale", _mx_scale_either_way),
]
