"""Random whole numbers, in any dtype."""

from functools import partial
from typing import NamedTuple

import numpy as np

from aclnn_emu._kernels.philox import WORD, fill_threaded, low_bits_unit, paired
from aclnn_emu._kernels.uniform import Recipe, generation_type
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Output, TensorInfo, invalid, op
from aclnn_emu._ops.random.keys import (
    BY_VALUE,
    INT64,
    NO_TENSOR,
    WHOLE_WORDS,
    Key,
    on_device,
    read_key,
    recipe_of,
    require_key_tensors,
    require_signed_key,
    require_whole_key,
)
from aclnn_emu._ops.random.values import truncated

_DIGITS = {DType.BF16: 8, DType.FLOAT16: 11, DType.FLOAT: 24, DType.DOUBLE: 53}
_LARGEST_FLOAT16 = 65504
_NEEDS_TWO_WORDS = 1 << 28  # a range from this size on


class _Draw(NamedTuple):
    recipe: Recipe
    chip: kit.Chip
    dtype: DType
    size: int
    low: int
    high: int  # left out
    is_wide: bool  # a value takes 64 random bits

    def values(self, launch: kit.Launch, key: Key) -> Array:
        if self.recipe is Recipe.PYTORCH:
            key.warn_unless_aligned(launch)
            return self._remainders(key)
        values = self._scaled(key.linear_words(self.chip, self.size))
        if self.dtype is DType.BOOL:
            return np.asarray(np.rint(values))
        if self.recipe is Recipe.COMPAT and self.dtype in kit.FLOATS:
            return values
        whole = truncated(values, DType.INT64)
        # Whether the DSA unit's rounding can leave the range is unknown.
        return whole.clip(self.low, self.high - 1) if self.recipe is Recipe.DSA else whole

    def _remainders(self, key: Key) -> Array:
        def transform(words: Array, lane: int) -> Array:
            bits = paired(words, lane) if self.is_wide else words[:, lane]
            return np.asarray(bits % (self.high - self.low) + np.uint64(self.low % WORD))

        values, lanes = np.empty(self.size, np.uint64), 2 if self.is_wide else 4
        fill_threaded(values, self.dtype.itemsize, key.seed, key.offset, transform, lanes)
        return values.view(np.int64)

    def _scaled(self, words: Array) -> Array:
        low, high = np.float32(self.low), np.float32(self.high)
        if self.recipe is Recipe.DSA:
            return low_bits_unit(words) * (high - low) + low
        is_compat = self.recipe is Recipe.COMPAT
        working = DType.FLOAT16 if self.dtype is DType.FLOAT16 else DType.FLOAT
        unit = low_bits_unit(
            words, _DIGITS[generation_type(self.dtype) if is_compat else working] - 1
        )
        start, end = (kit.rounded(each, working) for each in (low, high))
        rest = kit.rounded(kit.rounded(unit * start, working) - start, working)
        return kit.rounded(kit.rounded(unit * end, working) - rest, working)


def _limits(dtype: DType) -> tuple[int, int]:
    if dtype is DType.BOOL:
        return 0, 1
    if dtype is DType.FLOAT16:
        return -_LARGEST_FLOAT16, _LARGEST_FLOAT16
    limits = np.iinfo(dtype.storage if dtype.category is kit.Category.INTEGER else np.int64)
    return limits.min, limits.max


def _representable_range(dtype: DType, low: int, high: int) -> tuple[int, int]:
    """Moves inward a bound that a float dtype would round past."""
    if dtype not in _DIGITS:
        return low, high

    def nearest(value: int) -> int:
        return int(kit.rounded(float(value), dtype))

    def spacing(value: int) -> int:
        return 1 << abs(value).bit_length() - _DIGITS[dtype]

    if dtype is DType.FLOAT16:
        low, high = (
            min(max(each, -_LARGEST_FLOAT16), _LARGEST_FLOAT16 + 1) for each in (low, high)
        )
    if nearest(low + 1) < low:
        low = nearest(low + 1) + spacing(low + 1)
    if nearest(high - 1) >= high:
        high = nearest(high - 1) - spacing(high - 1)
    return low, high


def _ascending(low: int, high: int) -> None:
    if low >= high:
        raise invalid(f"from is {low}, but must be below to, which is {high}")


def _plan_range(out: TensorInfo, low: int, high: int, planning: kit.Planning) -> _Draw:
    dtype, bounds = out.dtype, f"from is {low} and to is {high}"
    least, greatest = _limits(dtype)
    if low < least or high - 1 > greatest:
        message = f"{bounds}, but {dtype} holds only {least} to {greatest}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    low, high = _representable_range(dtype, low, high)
    if low >= high:
        raise invalid(f"{bounds}; no range is left once they are rounded to {dtype}")
    recipe = recipe_of(planning, dtype)
    if recipe is Recipe.COMPAT and dtype in kit.FLOATS:
        message = f"in mode 0 of aclnnSetPytorchRandom, {dtype} results keep their fractions"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return _Draw(recipe, planning.chip, dtype, out.size, low, high, high - low >= _NEEDS_TWO_WORDS)


def _plan_whole_dtype(out: TensorInfo, chip: kit.Chip) -> _Draw:
    dtype = out.dtype
    if dtype is DType.DOUBLE or dtype in kit.COMPLEX:
        dtype = DType.INT32
    greatest = 1 << _DIGITS[dtype] if dtype in kit.FLOATS else _limits(dtype)[1]
    is_wide = dtype is DType.INT64
    return _Draw(Recipe.PYTORCH, chip, dtype, out.size, 0, greatest + 1, is_wide)


def _range_key_tensors(
    seed: TensorInfo | None, offsetTensor: TensorInfo | None, draw: _Draw, chip: kit.Chip
) -> None:
    if seed and offsetTensor and not chip.has_dsa:
        require_signed_key(seed, offsetTensor, chip)
    is_linear = draw.recipe in (Recipe.COMPAT, Recipe.CHAIN)
    require_key_tensors(seed, offsetTensor, WHOLE_WORDS, chip, is_linear=is_linear)


def _whole_key(seed: TensorInfo, offsetTensor: TensorInfo, draw: _Draw) -> None:
    require_whole_key(seed, offsetTensor, draw.recipe)


def _random(
    seed: int | Array,
    offsetTensor: Array | None,
    offset: int,
    draw: _Draw,
    out: TensorInfo,
    launch: kit.Launch,
) -> Array:
    return draw.values(launch, read_key(seed, offsetTensor, offset)).reshape(out.shape)


_HEADER = "aclnn_random.h"
_DTYPES = {"*": kit.REALS | kit.BOOL | kit.COMPLEX, "950": kit.REALS | kit.BOOL}
_SELF = Output("selfRef", _DTYPES, const=True, alias="out")
_RANGE = kit.Value("from", alias="low"), kit.Value("to", alias="high")
_IN_RANGE = "Fills a tensor with random whole numbers in [from, to)"
_IN_DTYPE = "Fills a tensor with random whole numbers from 0 to the dtype's limit"
_ON_DEVICE = ", reading the seed and offset on the device."

op(
    "aclnnInplaceRandom",
    _HEADER,
    *(_SELF, *_RANGE, *BY_VALUE),
    checks=[_ascending, kit.done_if_empty("out"), kit.provide("draw", _plan_range)],
    products=kit.SINCE_910,
    summary=_IN_RANGE + ".",
    fixed=NO_TENSOR,
)(_random)
op(
    "aclnnInplaceRandomTensor",
    _HEADER,
    *(_SELF, *_RANGE, *on_device(optional=True)),
    checks=[
        _ascending,
        kit.done_if_empty("out"),
        kit.provide("draw", _plan_range),
        _range_key_tensors,
        _whole_key,
    ],
    products=kit.SINCE_A2,
    summary=_IN_RANGE + _ON_DEVICE,
)(_random)
op(
    "aclnnInplaceRandomWithoutFromTo",
    _HEADER,
    *(_SELF, *BY_VALUE),
    checks=[kit.provide("draw", _plan_whole_dtype)],
    products="950",
    summary=_IN_DTYPE + ".",
    fixed=NO_TENSOR,
)(_random)
op(
    "aclnnInplaceRandomWithoutFromToTensor",
    _HEADER,
    *(_SELF, *on_device(optional=True)),
    checks=[
        kit.done_if_empty("out"),
        partial(require_key_tensors, allowed=INT64, is_linear=False),
        kit.provide("draw", _plan_whole_dtype),
        _whole_key,
    ],
    products="950",
    summary=_IN_DTYPE + _ON_DEVICE,
)(_random)
