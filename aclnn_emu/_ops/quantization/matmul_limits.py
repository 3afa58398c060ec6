"""What each mode of aclnnQuantMatmulV3 to V5 asks of layouts and sizes, by product.

The operands are [m, k] and [k, n] here, so their strides tell whether a kernel transposes them.
"""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo, invalid
from aclnn_emu._ops.quantization.declaring import require_shape_among
from aclnn_emu._ops.quantization.matmul_checks import Blocks, is_mixed
from aclnn_emu._ops.quantization.packed import PACKED_SCALES

_LONGEST_ROW = 65535
_DEEPEST_INT4_WEIGHT = 29576
_INT4_GROUP, _FLOAT4_GROUP = 256, 32
_BLOCKS_OF_950 = Blocks(1, 128, 128), Blocks(128, 128, 128)


def _is_tiled(x2: TensorInfo) -> bool:
    return isinstance(x2.layout.packing, kit.Tiles)


def _unfit(x1: TensorInfo, x2: TensorInfo, needs: str) -> kit.Failure:
    return invalid(f"after any transposition, x1 is {x1} and x2 is {x2}; this mode needs {needs}")


def _packed_scale_suits_out(
    x2: TensorInfo, x2Scale: TensorInfo, out: TensorInfo, chip: kit.Chip
) -> None:
    if x2.dtype is DType.INT8 and x2Scale.dtype in PACKED_SCALES:
        allowed = kit.dtypes("FLOAT16 INT8" + " BF16" * chip.has_register_kernels)
        kit.require_dtype(f"with a scale of {x2Scale.dtype}, out", out.dtype, allowed, chip.family)


def _narrow_operands_fit(x1: TensorInfo, x2: TensorInfo, bias: TensorInfo | None) -> None:
    if x2.dtype is DType.INT4 or is_mixed(x1, x2):
        if x2.rank > 2 or x1.is_only_transposed or (is_mixed(x1, x2) and x1.rank > 2):
            raise _unfit(x1, x2, "no batch of weights, and an x1 that is not transposed")
        require_shape_among(bias, [(1,) * is_mixed(x1, x2) + x2.shape[-1:]])
        return
    if x1.dtype is DType.FLOAT4_E2M1 and x1.shape[-1] <= 2:
        raise _unfit(x1, x2, "a k above 2")
    if bias and bias.rank not in (1, 3):
        raise invalid(f"bias is {bias}; allowed ranks: 1, 3")


def _int4_weight_fits(
    x1: TensorInfo, x2: TensorInfo, blocks: Blocks | None, planning: kit.Planning
) -> None:
    """Of an INT8 x1, as in aclnn_quant_matmul_v5.cpp."""
    if (x1.dtype, x2.dtype) != (DType.INT8, DType.INT4):
        return
    if planning.modes.names_product and not planning.chip.has_buffer_kernels:
        message = f"{planning.chip.family} has no product of INT8 by INT4"
        raise kit.Failure(kit.Status.RUNTIME_ERROR, message)
    if (k := x1.shape[-1]) > _DEEPEST_INT4_WEIGHT:
        raise _unfit(x1, x2, f"a k of at most {_DEEPEST_INT4_WEIGHT}")
    if blocks and (blocks.k != _INT4_GROUP or k % _INT4_GROUP):
        raise _unfit(x1, x2, f"whole groups of {_INT4_GROUP} along k")


def _float4_weight_fits(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    yScale: TensorInfo | None,
    blocks: Blocks | None,
) -> None:
    """Of an FP8 x1, as in aclnn_quant_matmul_v5.cpp and aclnn_quant_matmul_v4.cpp."""
    if not (is_mixed(x1, x2) and x2.dtype is DType.FLOAT4_E2M1):
        return
    k, n = x2.shape
    if not blocks or blocks.k != _FLOAT4_GROUP or k % 8 or (_is_tiled(x2) and n % 8):
        needs = f"groups of {_FLOAT4_GROUP}, and k, and in FRACTAL_NZ n too, in multiples of 8"
        raise _unfit(x1, x2, needs)
    if not x1Scale and (not yScale or k % _FLOAT4_GROUP or k == _FLOAT4_GROUP):
        raise _unfit(x1, x2, "yScale, and at least two groups, all whole")
    wants_transposed = bool(x1Scale) or not _is_tiled(x2)
    if n > 1 and x2.is_transposed != wants_transposed:
        raise _unfit(x1, x2, f"an x2 that is {'' if wants_transposed else 'not '}transposed")


def _modes_of_950(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    bias: TensorInfo | None,
    blocks: Blocks | None,
    chip: kit.Chip,
) -> None:
    """As in quant_matmul_checker.cpp."""
    if not chip.has_register_kernels or is_mixed(x1, x2):
        return
    has_float_scales = x1Scale is not None and x1Scale.dtype is DType.FLOAT
    if blocks and has_float_scales and x1.dtype.bits == 8:
        if blocks not in _BLOCKS_OF_950:
            raise invalid(f"the scales cover {blocks}; allowed: 1 or 128 of m, 128 of n and of k")
        if bias and x1.dtype is not DType.INT8:
            raise invalid(f"bias must be null for blocks of {x1.dtype}")
    if not _is_tiled(x2):
        return
    if 1 in x2.shape[-2:] or {x1.dtype, x2.dtype} & {DType.INT4, DType.FLOAT8_E5M2}:
        raise _unfit(x1, x2, "k and n above 1 in FRACTAL_NZ, and neither INT4 nor FLOAT8_E5M2")
    is_picky = x1.dtype is DType.FLOAT4_E2M1 or (has_float_scales and x1.dtype is not DType.INT8)
    if is_picky and x1.is_only_transposed:
        raise _unfit(x1, x2, "an x1 that is not transposed, since x2 is in FRACTAL_NZ")


def rows_are_short(
    x1: TensorInfo, x2: TensorInfo, x1Scale: TensorInfo | None, chip: kit.Chip
) -> None:
    """As in aclnn_quant_matmul_v4.cpp, which lifts the limit for INT8 tokens on A2 and A3."""
    if not chip.has_buffer_kernels or (x1Scale and x2.dtype is DType.INT8):
        return
    if any(each.shape[-2 if each.is_transposed else -1] > _LONGEST_ROW for each in (x1, x2)):
        raise _unfit(x1, x2, f"at most {_LONGEST_ROW} elements along each dense axis")


CHECKS: list[kit.Function] = [
    _packed_scale_suits_out,
    _narrow_operands_fit,
    _int4_weight_fits,
    _float4_weight_fits,
    _modes_of_950,
]
