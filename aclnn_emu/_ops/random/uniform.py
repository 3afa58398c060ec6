"""aclnnInplaceUniform and its variant with the seed and offset in device memory."""

import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.dtypes import Category, DType, dtypes
from aclnn_emu._kernels.uniform import Recipe, fill_uniform, generation_type, recipe_for, span_of
from aclnn_emu._nn.launch import Array, Launch
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import MAX_RANK, Planning, operator, workspace_slot
from aclnn_emu._nn.parameters import (
    Input,
    Output,
    Real,
    Value,
    invalid,
    missing,
    refused,
    require_dtype,
)

_WITHOUT_BF16 = dtypes("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 INT32 INT64")
_DTYPES = {"*": _WITHOUT_BF16 | {DType.BF16}, "910": _WITHOUT_BF16, "310P": _WITHOUT_BF16}
_COUNTER_DTYPES = dtypes("INT64 UINT64")
_LARGEST = {
    DType.FLOAT: float.fromhex("0x1.fffffep127"),
    DType.BF16: float.fromhex("0x1.fep127"),
    DType.FLOAT16: 65504.0,
}
_PRODUCTS, _TENSOR_PRODUCTS = "310P 910 A2 A3 950", "A2 A3 950"
_DOUBLE_KERNEL_WORKSPACE = 16 << 20


class _Draw(NamedTuple):
    dtype: DType
    recipe: Recipe


def _check_common(out: Layout, low: float, high: float) -> None:
    if out.rank > MAX_RANK:
        raise invalid(f"selfRef has {out.rank} dimensions; at most {MAX_RANK} are allowed")
    if low > high:
        raise invalid(f"from is {low}, but may not exceed to, which is {high}")


def _check_bounds(recipe: Recipe, dtype: DType, low: float, high: float) -> None:
    bounds = f"from is {low} and to is {high}"
    if dtype.category is Category.INTEGER:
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


def _workspace(planning: Planning, out: Layout, recipe: Recipe) -> int:
    generated = generation_type(out.dtype)
    size = workspace_slot(512 if recipe is Recipe.DSA else 0)
    if recipe is Recipe.CHAIN or out.dtype is not generated or not out.is_contiguous:
        size += workspace_slot(out.size * generated.itemsize)
    if planning.family == "950" and out.dtype is DType.DOUBLE:
        size += workspace_slot(_DOUBLE_KERNEL_WORKSPACE)
    return size


def _plan(planning: Planning, products: str, out: Layout, low: float, high: float) -> _Draw:
    if planning.family not in products.split():
        listed = products.replace(" ", ", ")
        raise refused(f"there is no kernel for {planning.family}; there is for {listed}")
    recipe = recipe_for(planning.family, planning.modes.pytorch_random, out.dtype)
    _check_bounds(recipe, out.dtype, low, high)
    planning.workspace = _workspace(planning, out, recipe)
    return _Draw(out.dtype, recipe)


def _check_uniform(
    planning: Planning, out: Layout, low: float, high: float, seed: int, offset: int
) -> _Draw | None:
    _check_common(out, low, high)
    if not out.size:
        return None
    draw = _plan(planning, _PRODUCTS, out, low, high)
    if draw.recipe is Recipe.PYTORCH and offset % 4:
        raise invalid(
            f"offset is {offset}; in mode 1 of aclnnSetPytorchRandom it must be a multiple of 4"
        )
    return draw


@operator(
    "aclnnInplaceUniform",
    "aclnn_uniform.h",
    Output("selfRef", _DTYPES, c_type="const aclTensor *"),
    Real("from", "double"),
    Real("to", "double"),
    Value("seed", "uint64_t"),
    Value("offset", "uint64_t"),
    check=_check_uniform,
    products=_PRODUCTS,
)
def uniform(launch: Launch, out: Array, low: float, high: float, seed: int, offset: int) -> None:
    """Fills a tensor with uniform random numbers."""
    dtype, recipe = launch.plan
    fill_uniform(out, dtype, recipe, (low, high), seed, offset, threads=launch.threads)


def _check_uniform_tensor(
    planning: Planning,
    out: Layout,
    low: float,
    high: float,
    seed: Layout | None,
    first_offset: Layout | None,
    offset: int,
) -> _Draw | None:
    _check_common(out, low, high)
    if not out.size:
        return None
    if seed is None or first_offset is None:
        raise missing("seedTensor" if seed is None else "offsetTensor")
    counters = {"seedTensor": seed, "offsetTensor": first_offset}
    for name, layout in counters.items():
        require_dtype(name, layout.dtype, _COUNTER_DTYPES, planning.family)
        if layout.size != 1:
            raise invalid(f"{name} is {layout}; it must have exactly one element")
    return _plan(planning, _TENSOR_PRODUCTS, out, low, high)


@operator(
    "aclnnInplaceUniformTensor",
    "aclnn_uniform.h",
    Output("selfRef", _DTYPES, c_type="const aclTensor *"),
    Real("from", "double"),
    Real("to", "double"),
    # Optional only because an empty selfRef succeeds before these are looked at.
    Input("seedTensor", optional=True),
    Input("offsetTensor", optional=True),
    Value("offset", "uint64_t"),
    check=_check_uniform_tensor,
    products=_TENSOR_PRODUCTS,
)
def uniform_tensor(
    launch: Launch,
    out: Array,
    low: float,
    high: float,
    seed_tensor: Array,
    offset_tensor: Array,
    offset: int,
) -> None:
    """Fills a tensor with uniform random numbers, reading the seed and offset on the device."""
    dtype, recipe = launch.plan
    seed, first = (each.item() % 2**64 for each in (seed_tensor, offset_tensor))
    if recipe is Recipe.PYTORCH and (first + offset) % 4:
        launch.warn(
            rules.OPERATOR_UNSPECIFIED,
            f"offsetTensor holds {first} and offset is {offset}; their sum must be a multiple of "
            "4, and is rounded up to one",
        )
    fill_uniform(out, dtype, recipe, (low, high), seed, offset, first, launch.threads)
