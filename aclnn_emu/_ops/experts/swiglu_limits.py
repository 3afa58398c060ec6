"""What each product asks of the weights of aclnnGroupedMatmulSwigluQuant and its versions."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import ARGUMENTS, KERNEL, require_copyable
from aclnn_emu._ops.experts.operands import (
    Tensors,
    as_given,
    listed,
    require_by_column,
    require_fp4_sizes,
    require_storage_rank,
    require_tile_storage,
    require_view_rank,
)
from aclnn_emu._ops.experts.products import Product
from aclnn_emu._ops.experts.words import is_in_words, require_own_dtype
from aclnn_emu._ops.kit import DType, Shape, TensorInfo

_WIDEST, _DEEPEST = 10240, {DType.INT8: 65535, DType.INT4: 19999}  # on A2 and A3
_MIXED_TILE = 32  # the width of a tile, for FP8 by FP4
_E4M3, _E1M2 = DType.FLOAT8_E4M3FN, DType.FLOAT4_E1M2


def _before_950(x: TensorInfo, weight: Tensors, scale: Tensors, names_tiles: bool) -> None:
    """As in gmm_dsq_base.h and aclnn_grouped_matmul_swiglu_quant.cpp."""
    first = listed(weight)[0]
    (depth, columns), is_tiled = first.shape[-2:], first.format == kit.FRACTAL_NZ
    is_second = int(not isinstance(weight, TensorInfo))  # V2 takes a list, and checks more
    ARGUMENTS.within(f"the number of columns of {first.name}", columns, is_second, _WIDEST)
    ARGUMENTS.within("k", depth, 1, _DEEPEST[first.dtype])
    ARGUMENTS.rank(first, 2 if len(listed(weight)) > 1 else 3)
    if not names_tiles:
        require_view_rank(first, shows_tiles=is_tiled)
    if as_given(first).rank > first.rank and not first.is_transposed:
        require_tile_storage(first)
    if first.dtype is DType.INT8:
        ARGUMENTS.require(is_tiled, "an INT8 weight must have format FRACTAL_NZ before the 950")
        require_by_column(scale, weight)
        ARGUMENTS.multiple("k", depth, 16 if is_second else 1)
        ARGUMENTS.multiple("n", columns, 32)
    # Of the rest, the first version copies only plain INT4, and the kernels misread tiles.
    if first.is_transposed and (is_tiled or is_second or is_in_words(first)):
        message = "only INT4 by INT4 in FRACTAL_NZ takes a transposed weight"
        ARGUMENTS.require(is_tiled and x.dtype is DType.INT4, message)


def _microscaled(x: TensorInfo, first: TensorInfo, out: TensorInfo) -> None:
    is_tiled, mode = first.format == kit.FRACTAL_NZ, f"{x.dtype} by {first.dtype}"
    ARGUMENTS.require(first.rank == 3 or is_tiled, "weights of rank 2 must be in FRACTAL_NZ")
    ARGUMENTS.within(f"n, for {mode},", first.shape[-1], 1)
    if is_tiled:
        allowed = kit.dtypes("FLOAT4_E2M1 FLOAT4_E1M2") if x.dtype.bits == 4 else frozenset()
        ARGUMENTS.dtype(out, allowed | {_E4M3}, "with a weight in FRACTAL_NZ")
        ARGUMENTS.multiple(f"n, for {mode},", first.shape[-1], 64 if first.dtype.bits == 8 else 128)
    else:
        is_fit = _E1M2 not in (x.dtype, first.dtype, out.dtype)
        ARGUMENTS.require(is_fit, f"{_E1M2} needs a weight in FRACTAL_NZ")
    if x.dtype.bits != first.dtype.bits:
        is_fit = is_tiled and first.is_transposed
        ARGUMENTS.require(is_fit, f"{mode} needs a transposed weight in FRACTAL_NZ")
        ARGUMENTS.multiple(f"k, for {mode},", first.shape[-2], 32)
    elif x.dtype.bits == 4:
        require_fp4_sizes(first)
        ARGUMENTS.multiple(f"n, for {mode},", first.shape[-1], 4)


def kernel_takes(
    x: TensorInfo,
    weight: Tensors,
    scale: Tensors,
    token_scale: TensorInfo,
    numbers: TensorInfo,
    scales: TensorInfo,
    quantMode: int,
    product: Product,
    chip: kit.Chip,
) -> None:
    """As in the tilings of V2, and in its list of kernels."""
    weights = listed(weight)
    require_copyable(scales)
    if not chip.has_register_kernels:
        KERNEL.require(quantMode != 2, f"quantMode is 2; {chip.family} has no MX formats")
        # grouped_matmul_swiglu_quant_v2_infershape.cpp would take these scales for MX.
        is_fit = not quantMode or listed(scale)[0].rank != 3
        KERNEL.require(is_fit, f"quantMode is {quantMode}; allowed with stacked group scales: 0")
    elif x.dtype.bits != weights[0].dtype.bits:
        KERNEL.format(x, "ND")
        KERNEL.format(numbers, "ND")
        KERNEL.format(token_scale, "ND", "NCL")
        KERNEL.format(listed(scale)[0], "ND", "NCL", "NCHW")
        for each in weights:
            KERNEL.rank(each, 2 if len(weights) > 1 else 3)
            require_tile_storage(each, _MIXED_TILE)
    elif weights[0].format == kit.FRACTAL_NZ:
        KERNEL.require(product.block, f"{chip.family} takes FRACTAL_NZ only with MX scales")
        for each in (x, weights[0]) if x.dtype.bits == 8 else ():
            KERNEL.dtype(each, [_E4M3], "with a weight in FRACTAL_NZ")


def swiglu_fits(
    x: TensorInfo,
    weight: Tensors,
    scale: Tensors,
    smooth: TensorInfo | None,
    tuning: Shape | None,
    out: TensorInfo,
    product: Product,
    names_tiles: bool,
    chip: kit.Chip,
) -> None:
    """With `names_tiles`, the operator's name says that the weight is in FRACTAL_NZ."""
    first = listed(weight)[0]
    ARGUMENTS.shape(smooth, (product.experts,), (product.experts, out.shape[1]))
    for each in listed(weight) if names_tiles else ():
        require_storage_rank(each)
    if not chip.has_register_kernels:
        _before_950(x, weight, scale, names_tiles)
        return
    # grouped_matmul_swiglu_quant_v2_utils.h
    ARGUMENTS.require(not tuning, f"tuningConfigOptional must be null on {chip.family}")
    require_view_rank(first, shows_tiles=False)
    require_own_dtype(weight)
    if product.block:
        _microscaled(x, first, out)
    else:
        ARGUMENTS.rank(first, 3)
        require_by_column(scale, weight)
