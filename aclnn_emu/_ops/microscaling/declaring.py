"""The parameters and checks that operators with MX outputs share.

Most have a phase 1 that the vendor generates and does not publish, so their statuses are those of
their pages.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Output, Shape, TensorInfo, invalid
from aclnn_emu._ops.microscaling import scales
from aclnn_emu._ops.microscaling.groups import grouped_shape
from aclnn_emu._ops.microscaling.scales import BLOCK, E8M0, ELEMENTS, FLOAT4, Recipe, scale_shape
from aclnn_emu._ops.quantization.packed import leading_bits

HALVES = kit.HALVES
ON_950 = kit.only_on("950", status=kit.Status.RUNTIME_ERROR)
ROUND_MODE = kit.Text("roundModeOptional", "char *", alias="roundMode")
DST_TYPE = kit.Value("dstType")
GROUP_INDEX = kit.Indices(
    "groupIndexOptional", {DType.INT64}, ranks=[1], optional=True, alias="groupIndex"
)
ATTRIBUTES = "dstType", "roundMode", "scaleAlg", "dstTypeMax"
_MOST_BLOCK = 1024

Error = Callable[[str], kit.Failure]


def elements_out(name: str, dtypes: Collection[DType] = ELEMENTS, **options: Any) -> Output:
    return Output(name, dtypes, coded=True, **{"const": True, "shape": "x", **options})


def scales_out(name: str, axis: int = -1, of: str = "x", **options: Any) -> Output:
    """For blocks of 32 along that axis of the tensor `of`."""

    def shape(tensor: TensorInfo) -> Shape:
        return scale_shape(tensor.shape, axis)

    usual: dict[str, Any] = {"const": True, "shape": kit.given(shape, of)}
    return Output(name, E8M0, coded=True, **usual | options)


def column_scale_shape(y: TensorInfo, groupIndex: TensorInfo | None) -> Shape:
    """For blocks that run down the columns, and start anew with each group of rows."""
    if not groupIndex:
        return scale_shape(y.shape, -2)
    return (*grouped_shape(y.shape, 2 * BLOCK, groupIndex.size), 2)


def outputs_for_both_axes(
    scales: str = "mxscale{}Out",
    dtypes: Collection[DType] = ELEMENTS,
    shape: kit.Function | str = "x",
) -> list[Output]:
    """The results of `groups.quantized_both_ways`."""
    return [
        elements_out("y1Out", dtypes, shape=shape),
        scales_out(scales.format(1), of="y1Out"),
        elements_out("y2Out", dtypes, shape=shape),
        scales_out(scales.format(2), shape=kit.given(column_scale_shape, "y2Out")),
    ]


def require_dst_type(y: TensorInfo, dstType: int, error: Error = invalid) -> None:
    if dstType != y.dtype:
        raise error(f"the target type is {dstType}, but {y.name} is {y.dtype} ({y.dtype.value})")


def names_dtype_of(y: str) -> kit.Step:
    return kit.given(lambda out, dstType: require_dst_type(out, dstType), y)


def require_whole_bytes(tensor: TensorInfo, error: Error = invalid) -> None:
    if tensor.dtype in FLOAT4 and tensor.rank and tensor.shape[-1] % 2:
        raise error(f"{tensor.name} is {tensor}; the last size of an FP4 tensor must be even")


def require_dense_scales(*tensors: TensorInfo) -> None:
    """For outputs that get the vendor's final copy, which has no strided form for E8M0."""
    for each in tensors:
        if each.dtype in E8M0 and each.size and not each.is_contiguous:
            raise kit.refused(
                f"{each.name} has strides {list(each.strides)}; it must be contiguous"
            )


def recipe_for(
    y: TensorInfo,
    dstType: int,
    roundMode: str | None = None,
    scaleAlg: int = 0,
    dstTypeMax: float = 0,
    maxLowBound: float = 0,
    blocksize: int = BLOCK,
    *,
    error: Error = invalid,
    limits_e1m2: bool = False,
) -> Recipe:
    """Checks the vendor's usual attributes.

    `limits_e1m2` allows scaleAlg 2 for FLOAT4_E1M2, and gives scaleAlg 1 a use for dstTypeMax.
    """
    require_dst_type(y, dstType, error)
    require_whole_bytes(y, error)
    dtype, rounding = y.dtype, "rint" if roundMode is None else roundMode
    roundings = list(scales.ROUNDINGS) if dtype in FLOAT4 else ["rint"]
    if rounding not in roundings:
        raise error(f'the round mode is "{rounding}"; allowed for {dtype}: {", ".join(roundings)}')
    algorithms = [0, 2 if dtype in FLOAT4 else 1]
    if dtype is DType.FLOAT4_E1M2 and not limits_e1m2:
        algorithms = [0]
    if scaleAlg not in algorithms:
        raise error(f"scaleAlg is {scaleAlg}; allowed for {dtype}: {algorithms}")
    least = scales.LARGEST[dtype if limits_e1m2 and dtype in FLOAT4 else DType.FLOAT4_E2M1]
    is_free = limits_e1m2 and dtype not in FLOAT4  # grouped_dynamic_mx_quant_tiling_arch35.cpp
    if dstTypeMax and not is_free and not least <= dstTypeMax <= 2 * least:
        raise error(f"the target's maximum is {dstTypeMax}; allowed: 0, {least} to {2 * least}")
    if maxLowBound and not (scaleAlg == 1 and maxLowBound > 0):
        raise error(f"maxLowBound is {maxLowBound}; it must be 0, or positive with scaleAlg 1")
    most = BLOCK if scaleAlg == 2 else _MOST_BLOCK
    if blocksize not in range(BLOCK, most + 1, BLOCK):
        raise error(f"blocksize is {blocksize}; allowed: multiples of {BLOCK} up to {most}")
    chosen = dstTypeMax if scaleAlg == 2 or is_free else 0
    limit = (chosen or scales.LARGEST[dtype]) if scaleAlg else 0
    return Recipe(dtype, rounding, limit, maxLowBound, blocksize)


def provide_recipe(y: str, *attributes: str, **options: Any) -> kit.Step:
    """A check that provides `recipe`. The names are of the first arguments of `recipe_for`."""
    step = kit.given(lambda *values: recipe_for(*values, **options), y, *attributes)
    return kit.provide("recipe", step)


def with_bf16_peaks(recipe: Recipe, *, cuts: bool = False) -> Recipe:
    """For these limits, the kernels test the bits of a BF16: mx_quant_common.h."""
    if recipe.dtype not in FLOAT4 or recipe.limit not in (1.875, 6, 7):
        return recipe
    if cuts:
        return recipe._replace(narrowing=lambda peaks: leading_bits(peaks, 16))
    return recipe._replace(narrowing=lambda peaks: kit.rounded(peaks, DType.BF16))


def _with_subnormals(recipe: Recipe) -> Recipe:
    """As in dynamic_mx_quant_with_dual_axis_base.h, once the peaks have their narrowing."""
    if recipe.narrowing or not recipe.limit:
        return recipe._replace(least_peak=scales.LEAST_NORMAL)
    if recipe.dtype not in FLOAT4:
        return recipe
    least = recipe.limit * scales.LEAST_NORMAL  # a subnormal ratio to the limit is not rounded up
    return recipe._replace(narrowing=lambda peaks: np.where(peaks < least, 0, peaks))


SUBNORMALS = kit.provide("recipe", _with_subnormals)
ROUNDED_PEAKS = kit.provide("recipe", lambda recipe: with_bf16_peaks(recipe))
# With scaleAlg 0, these kernels take the code 0 for a scale of 0: dynamic_mx_quant_tail_axis_fp8.h.
FLUSHING = kit.provide("recipe", lambda recipe: recipe._replace(flushes=not recipe.limit))


def width_is_multiple(factor: int) -> Callable[[TensorInfo], None]:
    def check(x: TensorInfo) -> None:
        if not x.shape[-1] or x.shape[-1] % factor:
            raise invalid(f"x is {x}; its last size must be a positive multiple of {factor}")

    return check
