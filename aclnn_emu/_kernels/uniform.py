"""Uniform random numbers from Philox4x32-10, by each of the vendor's recipes."""

import enum
import math
import struct
from typing import Any

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.products import FAMILIES
from aclnn_emu._kernels._core import ffi, lib
from aclnn_emu._kernels.philox import THREADS_PER_GRID, WORD, aligned, launches
from aclnn_emu._kernels.views import view


class Recipe(enum.Enum):
    PYTORCH = enum.auto()
    COMPAT = enum.auto()
    CHAIN = enum.auto()
    DSA = enum.auto()


def recipe_for(family: str, pytorch_random: bool, dtype: DType) -> Recipe:
    chip = FAMILIES[family]
    if chip.has_dsa:
        return Recipe.DSA
    if not chip.has_simt or dtype is DType.DOUBLE:
        return Recipe.CHAIN
    return Recipe.PYTORCH if pytorch_random else Recipe.COMPAT


def generation_type(dtype: DType) -> DType:
    return dtype if dtype in (DType.FLOAT16, DType.BF16) else DType.FLOAT


def _rounded(x: float, dtype: DType = DType.FLOAT) -> float:
    """To float32 and then to `dtype`, to nearest even."""
    try:
        packed = struct.pack("<f", x)
        if dtype is DType.BF16:
            bits = int.from_bytes(packed, "little")
            packed = struct.pack("<I", (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000)
        x = float(*struct.unpack("<f", packed))
        if dtype is DType.FLOAT16:
            x = float(*struct.unpack("<e", struct.pack("<e", x)))
    except OverflowError:
        return math.copysign(math.inf, x)
    return x


def span_of(recipe: Recipe, dtype: DType, low: float, high: float) -> float:
    """The factor that scales the unit interval. Rounding the bounds can make it infinite."""
    generated = generation_type(dtype)
    if recipe is Recipe.CHAIN:
        return _rounded(high - low)
    if recipe is Recipe.COMPAT:
        span = _rounded(high) - _rounded(low)
        return _rounded(span, DType.FLOAT if generated is DType.BF16 else generated)
    return _rounded(_rounded(high, generated) - _rounded(low, generated), generated)


def fill_uniform(
    out: Array,
    dtype: DType,
    recipe: Recipe,
    bounds: tuple[float, float],
    seed: int,
    offset: int,
    tensor_offset: int = 0,
    threads: int = 1,
) -> None:
    """Fills a non-empty array. The bounds and their span are finite in the generation type."""
    low, high = bounds
    generated = generation_type(dtype)
    stays_float32 = recipe is Recipe.COMPAT and generated is DType.BF16
    distribution = {
        "generated": generated,
        "curand": recipe is Recipe.PYTORCH,
        "round_product": not stays_float32,
        "from": _rounded(low, DType.FLOAT if stays_float32 else generated),
        "to": _rounded(high, generated),
        "span": span_of(recipe, dtype, low, high),
    }
    job: Any = ffi.new(
        "struct uniform *",
        {"out": view(out), "dtype": dtype, "seed": seed, "distribution": distribution},
    )
    offset = (offset + tensor_offset) % WORD
    if recipe is Recipe.PYTORCH:
        job.threads_per_grid = THREADS_PER_GRID
        pieces = [
            (first, count, aligned(start) // 4)
            for first, count, start in launches(out.size, generated.itemsize, offset)
        ]
    else:
        job.counter_high = offset
        # These two recipes add the offset tensor to both halves of the counter.
        pieces = [(0, out.size, 0 if recipe is Recipe.DSA else tensor_offset % WORD)]
    for piece in pieces:
        job.first, job.count, job.counter_low = piece
        lib.fill_uniform(job, threads)
