"""What each mode of aclnnQuantMatmulV3 to V5 asks of layouts and sizes, by product.

The operands are [m, k] and [k, n] here, so their strides tell whether a kernel transposes them.
`is_v5` tells aclnnQuantMatmulV5, and what shares its checks, from the versions of
aclnn_quant_matmul_v4.cpp, among which is aclnnQuantMatmulWeightNz.
"""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo, invalid
from aclnn_emu._ops.microscaling.declaring import Error
from aclnn_emu._ops.quantization.declaring import require_shape_among
from aclnn_emu._ops.quantization.matmul_checks import Blocks, is_mixed
from aclnn_emu._ops.quantization.packed import PACKED_SCALES

_LONGEST_ROW = 65535
_DEEPEST_INT4_WEIGHT = 29576
_INT4_GROUP, _FLOAT4_GROUP = 256, 32
_BLOCKS_OF_ROWS = Blocks(1, 128, 128)
_BLOCKS_OF_950 = _BLOCKS_OF_ROWS, Blocks(128, 128, 128)
_FIELD = 0xFFFF  # of groupSize, which holds the sizes for m, n and k


def _is_tiled(x2: TensorInfo) -> bool:
    return isinstance(x2.layout.packing, kit.Tiles)


def _states_all(groupSize: int) -> bool:
    return all(groupSize >> shift & _FIELD for shift in (32, 16, 0))


def _unfit(x1: TensorInfo, x2: TensorInfo, needs: str, error: Error = invalid) -> kit.Failure:
    return error(f"after any transposition, x1 is {x1} and x2 is {x2}; this mode needs {needs}")


def _group_size_is_unused(
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    out: TensorInfo,
    groupSize: int,
    blocks: Blocks | None,
    is_v5: bool,
    chip: kit.Chip,
) -> None:
    """Before the 950, V5 looks at it in few modes."""
    is_picky = not x1Scale and (x2Scale.dtype, out.dtype) == (DType.FLOAT, DType.BF16)
    is_picky |= bool(x1Scale) and x2Scale.dtype in PACKED_SCALES
    if groupSize and not blocks and (is_picky or chip.has_register_kernels or not is_v5):
        raise invalid(f"groupSize is {groupSize}; with {x2Scale.name} {x2Scale}, it must be 0")


def _modes_without_split_cores(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    bias: TensorInfo | None,
    blocks: Blocks | None,
    out: TensorInfo,
    chip: kit.Chip,
) -> None:
    if chip.has_split_cores:
        return
    if blocks or out.dtype is DType.INT32 or (bias and bias.dtype is not DType.INT32):
        needs = "no scales for blocks, a bias of INT32 if any, and an out of FLOAT16 or INT8"
        raise _unfit(x1, x2, f"{needs} on {chip.family}")
    if _is_tiled(x2) and not x2.is_transposed:
        raise _unfit(x1, x2, f"a transposed x2 in FRACTAL_NZ on {chip.family}", kit.refused)
    # quant_batch_matmul_v3_pertoken_arch20.h reads as if these held.
    if x1Scale and (x1.shape[:-2] != x2.shape[:-2] or x2Scale.size < x2.shape[-1]):
        needs = f"equal batches, and a scale for each channel, on {chip.family}"
        raise _unfit(x1, x2, needs, kit.refused)


def _weight_is_converted(x2: TensorInfo, is_v5: bool, planning: kit.Planning) -> None:
    """V5 converts it, and quant_matmul_checker.cpp then refuses the format that it gets."""
    if is_v5 and not (planning.chip.has_split_cores or _is_tiled(x2)):
        planning.warn_of_product(f"x2 has format {x2.format_name}; a card needs FRACTAL_NZ")


def _tiles_are_not_thin(
    x1: TensorInfo, x2: TensorInfo, x1Scale: TensorInfo | None, is_v5: bool, chip: kit.Chip
) -> None:
    """The 310P puts any x2 into tiles. Its kernel for tokens has a tiling that does not mind."""
    in_tiles = _is_tiled(x2) if chip.has_split_cores else is_v5 or not x1Scale
    if in_tiles and 1 in x2.shape[-2:] and not is_mixed(x1, x2):
        error = invalid if is_v5 or chip.has_register_kernels else kit.refused
        raise _unfit(x1, x2, "k and n above 1, since the cube takes x2 in FRACTAL_NZ", error)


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


def _int4_groups_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    x2Scale: TensorInfo,
    x2Offset: TensorInfo | None,
    bias: TensorInfo | None,
    groupSize: int,
    blocks: Blocks | None,
) -> None:
    """Of an INT4 x1, as in quant_matmul_checker.cpp."""
    if not (blocks and x1.dtype is DType.INT4):
        return
    k, n = x2.shape
    if k % 1024 or n % 256 or x1.rank > 2 or _is_tiled(x2) or not x2.is_transposed:
        raise _unfit(x1, x2, "a transposed x2 in ND, k in multiples of 1024, and n of 256")
    if groupSize & _FIELD != _INT4_GROUP or x2Scale.dtype is not DType.FLOAT or bias:
        raise _unfit(x1, x2, f"a groupSize of {_INT4_GROUP}, FLOAT scales, and no bias")
    if not x2Offset:
        raise _unfit(x1, x2, "x2Offset")


def _int8_blocks_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    x2Scale: TensorInfo,
    bias: TensorInfo | None,
    groupSize: int,
    blocks: Blocks | None,
    out: TensorInfo,
    is_v5: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """As in quant_batch_matmul_v4_perblock_tiling.cpp, and in its counterpart for the 950."""
    if not (blocks and x2.dtype is DType.INT8):
        return
    if not is_v5 or _is_tiled(x2) or x2Scale.dtype is not DType.FLOAT:
        raise _unfit(x1, x2, "aclnnQuantMatmulV5, an x2 in ND, and FLOAT scales for its blocks")
    has_float_bias = bias.dtype is DType.FLOAT if bias else chip.has_register_kernels
    if blocks != _BLOCKS_OF_ROWS or out.dtype is not DType.BF16 or not has_float_bias:
        bias_rule = "a FLOAT bias" + " if any" * chip.has_register_kernels
        needs = f"blocks of 1 by 128 by 128, {bias_rule}, and a BF16 out"
        raise _unfit(x1, x2, needs, kit.refused)
    if chip.has_register_kernels:
        if not _states_all(groupSize):  # aclnn_quant_matmul_v5.cpp passes on what it was given
            planning.warn_of_product(
                f"groupSize is {groupSize}; for INT8, the kernel of {chip.family} does not get the "
                "sizes that are inferred, so state all three"
            )
        return
    if max(x1.rank, x2.rank) > 2 or x1.is_only_transposed or not x2.is_transposed:
        raise _unfit(x1, x2, "two matrices, of which just x2 is transposed", kit.refused)
    if x2.shape[0] % 512 or x2.shape[1] % 256 or not _states_all(groupSize):
        needs = "k in multiples of 512, n of 256, and all three sizes in groupSize"
        raise _unfit(x1, x2, needs, kit.refused)


def _int4_weight_fits(
    x1: TensorInfo,
    x2: TensorInfo,
    x2Scale: TensorInfo,
    groupSize: int,
    blocks: Blocks | None,
    is_v5: bool,
    planning: kit.Planning,
) -> None:
    """Of an INT8 x1, as in aclnn_quant_matmul_v5.cpp."""
    if (x1.dtype, x2.dtype) != (DType.INT8, DType.INT4):
        return
    if planning.modes.names_product and not planning.chip.has_buffer_kernels:
        message = f"{planning.chip.family} has no product of INT8 by INT4"
        raise kit.Failure(kit.Status.RUNTIME_ERROR, message)
    if (k := x1.shape[-1]) > _DEEPEST_INT4_WEIGHT:
        raise _unfit(x1, x2, f"a k of at most {_DEEPEST_INT4_WEIGHT}")
    if blocks and (groupSize != _INT4_GROUP or k % _INT4_GROUP or not is_v5):
        raise _unfit(x1, x2, f"V5, and whole groups of {_INT4_GROUP} along k, as groupSize says")
    if blocks and x2.is_transposed:
        raise _unfit(x1, x2, "an x2 that is not transposed", kit.refused)
    if not is_v5:
        kit.require_dtype(x2Scale.name, x2Scale.dtype, {DType.UINT64}, "")
    if k % 2:
        raise _unfit(x1, x2, "an even k")


def _float4_weight_fits(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    yScale: TensorInfo | None,
    groupSize: int,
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
    if groupSize & _FIELD != _FLOAT4_GROUP or groupSize >> 16 & 0xFFFFFFFF not in (0, 1 << 16 | 1):
        raise _unfit(x1, x2, f"a groupSize of {_FLOAT4_GROUP} for k, and 0 or 1 for both m and n")
    if x1Scale and yScale:
        raise _unfit(x1, x2, "a null yScale")
    wants_transposed = bool(x1Scale) or not _is_tiled(x2)
    if n > 1 and x2.is_transposed != wants_transposed:
        raise _unfit(x1, x2, f"an x2 that is {'' if wants_transposed else 'not '}transposed")


def _modes_of_950(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    bias: TensorInfo | None,
    groupSize: int,
    blocks: Blocks | None,
    is_v5: bool,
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
        if not (is_v5 or _states_all(groupSize)):
            raise invalid(f"groupSize is {groupSize}; only aclnnQuantMatmulV5 infers its sizes")
    if not _is_tiled(x2):
        return
    if {x1.dtype, x2.dtype} & {DType.INT4, DType.FLOAT8_E5M2}:
        raise _unfit(x1, x2, "neither INT4 nor FLOAT8_E5M2, since x2 is in FRACTAL_NZ")
    if x1Scale and x1Scale.shape == (1,) != x1.shape[-2:-1]:
        raise _unfit(x1, x2, "a scale for each token, since x2 is in FRACTAL_NZ", kit.refused)
    is_picky = x1.dtype is DType.FLOAT4_E2M1 or (has_float_scales and x1.dtype is not DType.INT8)
    if is_picky and x1.is_only_transposed:
        raise _unfit(x1, x2, "an x1 that is not transposed, since x2 is in FRACTAL_NZ")


def _rows_are_short(
    x1: TensorInfo, x2: TensorInfo, x1Scale: TensorInfo | None, is_v5: bool, chip: kit.Chip
) -> None:
    """As in aclnn_quant_matmul_v4.cpp. For V5, quant_batch_matmul_v3_tiling.cpp finds it."""
    has_tokens = x1Scale and x2.dtype is DType.INT8
    is_exempt = has_tokens and (chip.has_buffer_kernels or is_v5)
    has_other_kernel = is_v5 and (is_mixed(x1, x2) or (x1Scale and x1Scale.rank > 1))
    if chip.has_register_kernels or is_exempt or has_other_kernel:
        return
    rows = [each.shape[-2 if each.is_transposed else -1] for each in (x1, x2)]
    if max(rows if chip.has_split_cores else x1.shape[-1:]) > _LONGEST_ROW:
        needs = f"at most {_LONGEST_ROW} elements along each dense axis"
        raise _unfit(x1, x2, needs, kit.refused if is_v5 else invalid)


def fused_rows_are_short(x1: TensorInfo, x2: TensorInfo) -> None:
    """The fused kernel's tiling makes no exception for tokens."""
    if any(each.shape[-2 if each.is_transposed else -1] > _LONGEST_ROW for each in (x1, x2)):
        raise _unfit(x1, x2, f"at most {_LONGEST_ROW} elements along each dense axis", kit.refused)


CHECKS: list[kit.Function] = [
    _packed_scale_suits_out,
    _group_size_is_unused,
    _modes_without_split_cores,
    _narrow_operands_fit,
    _int4_groups_fit,
    _int4_weight_fits,
    _float4_weight_fits,
    _modes_of_950,
    _int8_blocks_fit,
    _tiles_are_not_thin,
    _weight_is_converted,
    _rows_are_short,
]
