"""Normal numbers, by the Box-Muller transform."""

import math
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._kernels.philox import curand_unit, fill_threaded, low_bits_unit
from aclnn_emu._kernels.uniform import Recipe
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.random.keys import (
    BY_VALUE,
    INT64,
    NO_TENSOR,
    Key,
    on_device,
    read_key,
    recipe_of,
    require_whole_key,
)
from aclnn_emu._ops.random.values import truncated

_TURN = np.float32(2 * np.pi)
_LEAST_UNIT = np.float32(1e-7)


def _radius(unit: Array) -> Array:
    # Rounding from float64 hides the differences between NumPy's float32 functions on each CPU.
    radius: Array = np.sqrt(np.log(unit, dtype=np.float64).astype(np.float32) * np.float32(-2))
    return radius


def _wave(unit: Array, lane: int) -> Array:
    wave: Array = (np.cos if lane % 2 else np.sin)(unit * _TURN, dtype=np.float64)
    return wave.astype(np.float32)


def _normal_lane(words: Array, lane: int) -> Array:
    first, second = (curand_unit(words[:, at]) for at in (lane & 2, lane | 1))
    values: Array = _radius(first) * _wave(second, lane)
    return values


class _Noise(NamedTuple):
    """How a call makes its standard normal numbers."""

    recipe: Recipe
    chip: kit.Chip
    dtype: DType
    shape: Shape

    def standard(self, launch: kit.Launch, key: Key) -> Array:
        size = math.prod(self.shape)
        if self.recipe is Recipe.PYTORCH:
            key.warn_unless_aligned(launch)
            values = np.empty(size, np.float32)
            fill_threaded(values, self.dtype.itemsize, key.seed, key.offset, _normal_lane)
            return values.reshape(self.shape)
        first, second = low_bits_unit(key.linear_words(self.chip, size + size % 2)).reshape(-1, 2).T
        radius = _radius(np.maximum(first, _LEAST_UNIT))
        values = np.stack([radius * _wave(second, lane) for lane in (0, 1)], 1)
        return values.ravel()[:size].reshape(self.shape)

    def scaled(self, launch: kit.Launch, key: Key, mean: Any, std: Any) -> Array:
        """What one kernel makes of a mean and a deviation."""
        values = self.standard(launch, key)
        if self.recipe in (Recipe.PYTORCH, Recipe.DSA):
            fused = values * np.float64(std) + mean
            return kit.rounded(fused.astype(np.float32), self.dtype)
        values, mean, std = (kit.rounded(each, self.dtype) for each in (values, mean, std))
        return kit.rounded(kit.rounded(values * std, self.dtype) + mean, self.dtype)

    def spread(self, launch: kit.Launch, key: Key, mean: Any, std: Array) -> Array:
        """With a tensor of deviations, which only one kernel takes."""
        if self.recipe is Recipe.COMPAT:
            return self.scaled(launch, key, mean, std)
        values = kit.rounded(self.standard(launch, key), self.dtype)
        return np.asarray(kit.rounded(values * std, self.dtype) + mean)


def _noise_like(name: str) -> kit.Step:
    def noise(like: TensorInfo, out: TensorInfo, planning: kit.Planning) -> _Noise:
        dtype = like.dtype if like.dtype in kit.ALL_FLOATS else DType.FLOAT
        return _Noise(recipe_of(planning, dtype), planning.chip, dtype, out.shape)

    return kit.provide("noise", kit.given(noise, name))


def _check_deviation(std: float) -> None:
    if std < 0:
        raise invalid(f"std is {std}; it cannot be negative")


_MEAN, _STD = kit.Real("mean", "float"), kit.Real("std", "float")
_SELF = Output("selfRef", kit.REALS | kit.BOOL, const=True, alias="out")


@op(
    "aclnnInplaceNormal",
    "aclnn_normal.h",
    *(_SELF, _MEAN, _STD, *BY_VALUE),
    checks=[_check_deviation, _noise_like("out")],
    fixed=NO_TENSOR,
    products=kit.SINCE_910,
)
def normal(
    mean: float,
    std: float,
    seed: int | Array,
    offsetTensor: Array | None,
    offset: int,
    noise: _Noise,
    out: TensorInfo,
    launch: kit.Launch,
) -> Array:
    """Fills a tensor with normal random numbers."""
    values = noise.scaled(launch, read_key(seed, offsetTensor, offset), mean, std)
    return truncated(values, out.dtype) if out.dtype.category is kit.Category.INTEGER else values


def _key_vectors(seed: TensorInfo, offsetTensor: TensorInfo) -> None:
    kit.require_shape(seed, (1,))
    kit.require_shape(offsetTensor, (1,))


def _whole_key(seed: TensorInfo, offsetTensor: TensorInfo, out: TensorInfo, noise: _Noise) -> None:
    if out.size:
        require_whole_key(seed, offsetTensor, noise.recipe)


normal.variant(
    "aclnnInplaceNormalTensor",
    parameters=(_SELF, _MEAN, _STD, *on_device(INT64)),
    checks=[_key_vectors, _check_deviation, _noise_like("out"), _whole_key],
    products=kit.SINCE_A2,
    summary="Fills a tensor with normal random numbers, reading the seed and offset on the device.",
)

_HEADER = "aclnn_normal_out.h"

normal.variant(
    "aclnnNormalFloatFloat",
    header=_HEADER,
    parameters=(_MEAN, _STD, *BY_VALUE, Output("out", kit.ALL_FLOATS)),
    checks=[_noise_like("out")],
    products="950",
    summary="Normal random numbers with one mean and one deviation.",
)


def _empty_out_is_seen(mean: TensorInfo, out: TensorInfo, noise: _Noise) -> None:
    """aclnn_normal_out.cpp stops early only for these, and its kernels refuse the rest."""
    is_seen = mean.rank == out.rank and mean.size <= 1
    if not (out.size or is_seen) and noise.recipe in (Recipe.PYTORCH, Recipe.COMPAT):
        given = f"out is {out} and mean is {mean}"
        raise kit.refused(f"{given}; for an empty out it needs that rank, and at most one element")


def _means_add_in_place(mean: TensorInfo, out: TensorInfo, noise: _Noise) -> None:
    """In mode 1 the means are added into numbers that already have the dtype of out."""
    # A mean of DOUBLE passes the vendor's phase 1, and fails in add_aicpu.cpp.
    addable = kit.FLOATS if out.dtype is DType.FLOAT else {out.dtype}
    if noise.recipe is Recipe.PYTORCH and out.size and mean.dtype not in addable:
        raise kit.refused(f"mean has dtype {mean.dtype}; the 950 cannot add it to {out.dtype}")


@op(
    "aclnnNormalTensorFloat",
    _HEADER,
    *(Input("mean", kit.ALL_FLOATS), _STD, *BY_VALUE),
    Output("out", kit.ALL_FLOATS, shape=kit.broadcast_of("mean", "out")),
    checks=[_noise_like("out"), _empty_out_is_seen, _means_add_in_place],
    may_alias=True,
    products="950",
)
def normal_with_means(
    mean: Array, std: float, seed: int, offset: int, launch: kit.Launch, noise: _Noise
) -> Array:
    """Normal random numbers with a tensor of means."""
    if noise.recipe is Recipe.COMPAT:
        return noise.scaled(launch, Key(seed, offset), mean, std)
    return np.asarray(noise.scaled(launch, Key(seed, offset), 0.0, std) + mean)


def _keeps_format(like: TensorInfo, out: TensorInfo, noise: _Noise) -> None:
    """Except in mode 1, the numbers are drawn in the format of `like`, and scaled in place."""
    if noise.recipe is not Recipe.PYTORCH and like.shape == out.shape:
        kit.require_result_format(like, out)


def _shape_of_deviations(std: TensorInfo, out: TensorInfo) -> Shape | None:
    return None if std.size == 1 and not out.size else std.shape


def _one_deviation_for_no_results(std: TensorInfo, out: TensorInfo) -> None:
    if std.size == 1 and not out.size and std.rank != out.rank:  # aclnn_normal_out.cpp
        raise kit.refused(f"out is {out} and std is {std}; they must have one rank")


@op(
    "aclnnNormalFloatTensor",
    _HEADER,
    *(_MEAN, Input("std", kit.ALL_FLOATS), *BY_VALUE),
    Output("out", kit.ALL_FLOATS, shape=_shape_of_deviations),
    checks=[
        kit.not_empty("std"),
        _noise_like("std"),
        kit.given(_keeps_format, "std"),
        _one_deviation_for_no_results,
    ],
    may_alias=True,
    products="950",
)
def normal_with_deviations(
    mean: float, std: Array, seed: int, offset: int, launch: kit.Launch, noise: _Noise
) -> Array:
    """Normal random numbers with a tensor of deviations."""
    return noise.spread(launch, Key(seed, offset), mean, std)


def _noise_for_both(
    mean: TensorInfo, out: TensorInfo, promoted: DType, chip: kit.Chip, planning: kit.Planning
) -> _Noise:
    recipe = recipe_of(planning, promoted)
    is_shared = chip.has_simt and recipe is not Recipe.COMPAT and mean.size < out.size
    if is_shared:
        planning.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"mean is {mean} and out is {out}; one random number is drawn for each mean, so "
            "results that share a mean are not independent",
        )
    return _Noise(recipe, chip, promoted, (mean if is_shared else out).shape)


@op(
    "aclnnNormalTensorTensor",
    _HEADER,
    *(Input("mean", kit.ALL_FLOATS), Input("std", kit.ALL_FLOATS), *BY_VALUE),
    Output("out", kit.ALL_FLOATS, shape=kit.broadcast_of("mean", "std"), casts=True),
    checks=[kit.provide("noise", _noise_for_both), kit.given(_keeps_format, "mean")],
    may_alias=True,
    products="950",
)
def normal_with_both(
    mean: Array, std: Array, seed: int, offset: int, launch: kit.Launch, noise: _Noise
) -> Array:
    """Normal random numbers with tensors of means and of deviations."""
    return noise.spread(launch, Key(seed, offset), mean, std)
