"""aclnnInplaceUniform and its variant with the seed and offset in device memory."""

import math

import numpy as np

from aclnn_emu._kernels.uniform import Recipe, fill_uniform, generation_type, recipe_for, span_of
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_WITHOUT_BF16 = kit.dtypes("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 INT32 INT64")
_DTYPES = {"*": _WITHOUT_BF16 | {DType.BF16}, "910": _WITHOUT_BF16, "310P": _WITHOUT_BF16}
_COUNTER_DTYPES = kit.dtypes("INT64 UINT64")
_LARGEST = {
    DType.FLOAT: float.fromhex("0x1.fffffep127"),
    DType.BF16: float.fromhex("0x1.fep127"),
    DType.FLOAT16: 65504.0,
}
_DOUBLE_KERNEL_WORKSPACE = 16 << 20


def _check_common(out: TensorInfo, low: float, high: float) -> None:
    if out.rank > kit.MAX_RANK:
        raise invalid(f"selfRef has {out.rank} dimensions; at most {kit.MAX_RANK} are allowed")
    if low > high:
        raise invalid(f"from is {low}, but may not exceed to, which is {high}")
    kit.stop_if_empty(out)


def _check_bounds(recipe: Recipe, dtype: DType, low: float, high: float) -> None:
    bounds = f"from is {low} and to is {high}"
    if dtype.category is kit.Category.INTEGER:
        limits = np.iinfo(dtype.storage)
        if not (limits.min <= low <= limits.max and high <= limits.max + 1):
            raise invalid(
                f"{bounds}; for {dtype}, from must lie in [{limits.min}, {limits.max}] and to may "
                f"not exceed {limits.max + 1}"
            )
        return
    generated = generation_type(dtype)
    largest = _LARGEST[generated]
    fits = all(abs(each) <= largest for each in (low, high, high - low))
    if not fits or math.isinf(span_of(recipe, dtype, low, high)):
        raise invalid(
            f"{bounds}; both, and their difference, must be finite in {generated}, in which the "
            f"values are generated, and whose largest value is {largest:g}"
        )


def _workspace(chip: kit.Chip, out: kit.Layout, recipe: Recipe) -> int:
    generated = generation_type(out.dtype)
    size = kit.workspace_slot(512 if recipe is Recipe.DSA else 0)
    if recipe is Recipe.CHAIN or out.dtype is not generated or not out.is_contiguous:
        size += kit.workspace_slot(out.size * generated.itemsize)
    if chip.has_simt and out.dtype is DType.DOUBLE:
        size += kit.workspace_slot(_DOUBLE_KERNEL_WORKSPACE)
    return size


def _recipe(
    out: TensorInfo, low: float, high: float, chip: kit.Chip, planning: kit.Planning
) -> Recipe:
    recipe = recipe_for(chip.family, planning.modes.pytorch_random, out.dtype)
    _check_bounds(recipe, out.dtype, low, high)
    planning.workspace = _workspace(chip, out, recipe)
    return recipe


def _check_offset(offset: int, recipe: Recipe) -> None:
    if recipe is Recipe.PYTORCH and offset % 4:
        raise invalid(
            f"offset is {offset}; in mode 1 of aclnnSetPytorchRandom it must be a multiple of 4"
        )


_FIRST_PARAMETERS = (
    Output("selfRef", _DTYPES, alias="out", const=True),
    kit.Real("from", alias="low"),
    kit.Real("to", alias="high"),
)


@op(
    "aclnnInplaceUniform",
    "aclnn_uniform.h",
    *_FIRST_PARAMETERS,
    kit.Value("seed", "uint64_t"),
    kit.Value("offset", "uint64_t"),
    checks=[
        _check_common,
        kit.has_kernel(kit.USUAL_PRODUCTS),
        kit.provide("recipe", _recipe),
        _check_offset,
    ],
    usual_checks=False,
    direct=True,
)
def uniform(
    out: Array,
    out_info: TensorInfo,
    low: float,
    high: float,
    seed: int,
    offset: int,
    recipe: Recipe,
    launch: kit.Launch,
) -> None:
    """Fills a tensor with uniform random numbers."""
    fill_uniform(out, out_info.dtype, recipe, (low, high), seed, offset, threads=launch.threads)


def _check_counters(
    seedTensor: TensorInfo | None, offsetTensor: TensorInfo | None, chip: kit.Chip
) -> None:
    if seedTensor is None or offsetTensor is None:
        raise kit.missing("seedTensor" if seedTensor is None else "offsetTensor")
    for each in (seedTensor, offsetTensor):
        kit.require_dtype(each.name, each.dtype, _COUNTER_DTYPES, chip.family)
        if each.size != 1:
            raise invalid(f"{each.name} is {each}; it must have exactly one element")


@op(
    "aclnnInplaceUniformTensor",
    "aclnn_uniform.h",
    *_FIRST_PARAMETERS,
    # Optional only because an empty selfRef succeeds before these are looked at.
    Input("seedTensor", optional=True),
    Input("offsetTensor", optional=True),
    kit.Value("offset", "uint64_t"),
    checks=[
        _check_common,
        _check_counters,
        kit.has_kernel(kit.SINCE_A2),
        kit.provide("recipe", _recipe),
    ],
    products=kit.SINCE_A2,
    usual_checks=False,
    direct=True,
)
def uniform_tensor(
    out: Array,
    out_info: TensorInfo,
    low: float,
    high: float,
    seedTensor: Array,
    offsetTensor: Array,
    offset: int,
    recipe: Recipe,
    launch: kit.Launch,
) -> None:
    """Fills a tensor with uniform random numbers, reading the seed and offset on the device."""
    seed, first = (each.item() % 2**64 for each in (seedTensor, offsetTensor))
    if recipe is Recipe.PYTORCH and (first + offset) % 4:
        launch.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"offsetTensor holds {first} and offset is {offset}; their sum must be a multiple of "
            "4, and is rounded up to one",
        )
    fill_uniform(out, out_info.dtype, recipe, (low, high), seed, offset, first, launch.threads)
