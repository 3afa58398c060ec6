"""Normal numbers, by the Box-Muller transform."""

import math
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_A2, Chip
from aclnn_emu._kernels.philox import curand_unit, fill_threaded, low_bits_unit
from aclnn_emu._kernels.uniform import Recipe
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    REALS,
    Arguments,
    Array,
    Category,
    Constraint,
    DType,
    Input,
    Launch,
    Layout,
    Output,
    Real,
    Shape,
    broadcast_of,
    invalid,
    not_empty,
    op,
    require_shape,
    rounded,
)
from aclnn_emu._ops.random.keys import (
    BY_VALUE,
    INT64,
    Key,
    on_device,
    read_key,
    recipe_of,
    unspecified,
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
    chip: Chip
    dtype: DType
    shape: Shape

    def standard(self, launch: Launch, key: Key) -> Array:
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

    def scaled(self, launch: Launch, key: Key, mean: Any, std: Any) -> Array:
        """What one kernel makes of a mean and a deviation."""
        values = self.standard(launch, key)
        if self.recipe in (Recipe.PYTORCH, Recipe.DSA):
            fused = values * np.float64(std) + mean
            return rounded(fused.astype(np.float32), self.dtype)
        values, mean, std = (rounded(each, self.dtype) for each in (values, mean, std))
        return rounded(rounded(values * std, self.dtype) + mean, self.dtype)

    def spread(self, launch: Launch, key: Key, mean: Any, std: Array) -> Array:
        """With a tensor of deviations, which only one kernel takes."""
        if self.recipe is Recipe.COMPAT:
            return self.scaled(launch, key, mean, std)
        values = rounded(self.standard(launch, key), self.dtype)
        return np.asarray(rounded(values * std, self.dtype) + mean)


def _noise_like(name: str) -> Constraint:
    def rule(a: Arguments) -> None:
        dtype = a[name].dtype if a[name].dtype in ALL_FLOATS else DType.FLOAT
        a.noise = _Noise(recipe_of(a, dtype), a.chip, dtype, a.out.shape)

    return rule


def _check_deviation(a: Arguments) -> None:
    if a.std < 0:
        raise invalid(f"std is {a.std}; it cannot be negative")


def _stored(values: Array, out: Layout) -> Array:
    return truncated(values, out.dtype) if out.dtype.category is Category.INTEGER else values


_MEAN, _STD = Real("mean", "float"), Real("std", "float")
_SELF = Output("selfRef", REALS | BOOL, const=True, alias="out")


@op(
    "aclnnInplaceNormal",
    "aclnn_normal.h",
    *(_SELF, _MEAN, _STD, *BY_VALUE),
    rules=[_check_deviation, _noise_like("out")],
    products=SINCE_910,
)
def normal(
    mean: float, std: float, seed: int, offset: int, *, launch: Launch, noise: _Noise, out: Layout
) -> Array:
    """Fills a tensor with normal random numbers."""
    return _stored(noise.scaled(launch, Key(seed, offset), mean, std), out)


def _key_vectors(a: Arguments) -> None:
    for name in ("seedTensor", "offsetTensor"):
        require_shape(name, a[name], (1,))


@op(
    "aclnnInplaceNormalTensor",
    "aclnn_normal.h",
    *(_SELF, _MEAN, _STD, *on_device(INT64)),
    rules=[_key_vectors, _check_deviation, _noise_like("out")],
    products=SINCE_A2,
)
def normal_tensor(
    mean: float, std: float, *key: Any, launch: Launch, noise: _Noise, out: Layout
) -> Array:
    """Fills a tensor with normal random numbers, reading the seed and offset on the device."""
    return _stored(noise.scaled(launch, read_key(*key), mean, std), out)


_HEADER = "aclnn_normal_out.h"
_OUT = Output("out", ALL_FLOATS)

op(
    "aclnnNormalFloatFloat",
    _HEADER,
    *(_MEAN, _STD, *BY_VALUE, _OUT),
    rules=[_noise_like("out")],
    products="950",
    summary="Normal random numbers with one mean and one deviation.",
)(normal.body)


@op(
    "aclnnNormalTensorFloat",
    _HEADER,
    *(Input("mean", ALL_FLOATS), _STD, *BY_VALUE),
    Output("out", ALL_FLOATS, shape=broadcast_of("mean", "out")),
    rules=[_noise_like("out")],
    elementwise=True,
    products="950",
)
def normal_with_means(
    mean: Array, std: float, seed: int, offset: int, *, launch: Launch, noise: _Noise
) -> Array:
    """Normal random numbers with a tensor of means."""
    if noise.recipe is Recipe.COMPAT:
        return noise.scaled(launch, Key(seed, offset), mean, std)
    return np.asarray(noise.scaled(launch, Key(seed, offset), 0.0, std) + mean)


def _shape_of_deviations(a: Arguments) -> Shape | None:
    return None if a.std.size == 1 and not a.out.size else a.std.shape


@op(
    "aclnnNormalFloatTensor",
    _HEADER,
    *(_MEAN, Input("std", ALL_FLOATS), *BY_VALUE),
    Output("out", ALL_FLOATS, shape=_shape_of_deviations),
    rules=[not_empty("std"), _noise_like("std")],
    elementwise=True,
    products="950",
)
def normal_with_deviations(
    mean: Any, std: Array, seed: int, offset: int, *, launch: Launch, noise: _Noise
) -> Array:
    """Normal random numbers with a tensor of deviations."""
    return noise.spread(launch, Key(seed, offset), mean, std)


def _noise_for_both(a: Arguments) -> None:
    recipe = recipe_of(a, a.promoted)
    is_shared = a.chip.has_simt and recipe is not Recipe.COMPAT and a.mean.size < a.out.size
    a.noise = _Noise(recipe, a.chip, a.promoted, (a.mean if is_shared else a.out).shape)
    if is_shared:
        unspecified(
            a,
            f"mean is {a.mean} and out is {a.out}; one random number is drawn for each mean, so "
            "results that share a mean are not independent",
        )


@op(
    "aclnnNormalTensorTensor",
    _HEADER,
    *(Input("mean", ALL_FLOATS), Input("std", ALL_FLOATS), *BY_VALUE),
    Output("out", ALL_FLOATS, shape=broadcast_of("mean", "std"), casts=True),
    rules=[_noise_for_both],
    elementwise=True,
    products="950",
)
def normal_with_both(
    mean: Array, std: Array, seed: int, offset: int, *, launch: Launch, noise: _Noise
) -> Array:
    """Normal random numbers with tensors of means and of deviations."""
    return noise.spread(launch, Key(seed, offset), mean, std)
