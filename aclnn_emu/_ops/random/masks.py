"""Dropout's masks: a bit for each element, lowest first, set where the element is kept."""

import math
import sys

import numpy as np

from aclnn_emu._base.products import SINCE_A2, Chip
from aclnn_emu._kernels.philox import curand_unit
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Constraint,
    DataType,
    DType,
    Ints,
    Output,
    Real,
    Shape,
    dtypes,
    invalid,
    op,
    refused,
    rounded,
)
from aclnn_emu._ops.random.keys import (
    BY_VALUE,
    WHOLE_WORDS,
    Key,
    on_device,
    read_key,
    require_key_tensors,
)

MASK = dtypes("UINT8")


def mask_bytes(elements: int) -> int:
    return -(-elements // 128) * 16


def is_certain(probability: float) -> bool:
    """Whether all elements are kept or all are dropped, so that no kernel runs."""
    return min(probability, 1 - probability) <= sys.float_info.epsilon


def require_mask(a: Arguments, name: str, elements: int, *, or_more: bool = False) -> None:
    size, needed = a[name].size, mask_bytes(elements)
    if size < needed or (size > needed and not or_more):
        raise invalid(
            f"{a.name_of(name)} has {size} elements; for {elements} bits, rounded up to a multiple "
            f"of 128, it must have {'at least ' * or_more}{needed}"
        )


def is_probability(name: str) -> Constraint:
    def rule(a: Arguments) -> None:
        if not 0 <= a[name] <= 1:
            raise invalid(f"{name} is {a[name]}; allowed: 0 to 1")

    return rule


def packed(kept: Array) -> Array:
    mask = np.packbits(kept, bitorder="little")
    return np.pad(mask, (0, mask_bytes(kept.size) - mask.size))


def unpacked(mask: Array, shape: Shape) -> Array:
    return np.unpackbits(mask, count=math.prod(shape), bitorder="little").view(bool).reshape(shape)


def constant_mask(elements: int, probability: float) -> Array:
    return np.full(mask_bytes(elements), 0xFF if probability < 0.5 else 0, np.uint8)


def random_mask(key: Key, chip: Chip, elements: int, probability: float) -> Array:
    if is_certain(probability):
        return constant_mask(elements, probability)
    # The DSA unit is asked for the padding too.
    count = 8 * mask_bytes(elements) if chip.has_dsa else elements
    return packed(curand_unit(key.linear_words(chip, count)) < np.float32(1 - probability))


def _covers_shape(a: Arguments) -> None:
    if min(a.shape, default=0) < 0:
        raise invalid(f"shape is {list(a.shape)}; a size cannot be negative")
    a.elements = math.prod(a.shape)
    require_mask(a, "out", a.elements)


def _draws(a: Arguments) -> bool:
    return bool(a.elements) and not is_certain(a.prob)


def _round_probability(a: Arguments) -> None:
    """Only the DSA unit takes the probability in probDataType."""
    if a.chip.has_dsa and _draws(a):
        if a.probDataType not in FLOATS:
            raise refused(f"probDataType is {a.probDataType}; allowed: FLOAT, FLOAT16, BF16")
        a.prob = float(rounded(np.float32(a.prob), a.probDataType))


def _key_tensors(a: Arguments) -> None:
    if _draws(a):
        require_key_tensors(a, WHOLE_WORDS)


_HEADER = "aclnn_dropout_gen_mask.h"
_FIRST, _OUT = (Ints("shape"), Real("prob")), Output("out", MASK)
_RULES = is_probability("prob"), _covers_shape


@op("aclnnDropoutGenMask", _HEADER, *_FIRST, *BY_VALUE, _OUT, rules=_RULES)
def gen_mask(
    shape: Shape, prob: float, seed: int, offset: int, *_: DType, chip: Chip, elements: int
) -> Array:
    """A random bit mask for dropout."""
    return random_mask(Key(seed, offset), chip, elements, prob)


op(
    "aclnnDropoutGenMaskV2",
    _HEADER,
    *(*_FIRST, *BY_VALUE, DataType("probDataType"), _OUT),
    rules=[*_RULES, _round_probability],
    summary="A random bit mask for dropout, with the probability in a given dtype.",
)(gen_mask.body)


@op(
    "aclnnDropoutGenMaskV2Tensor",
    _HEADER,
    *(*_FIRST, *on_device(optional=True), DataType("probDataType"), _OUT),
    rules=[*_RULES, _key_tensors, _round_probability],
    products=SINCE_A2,
)
def gen_mask_tensor(
    shape: Shape,
    prob: float,
    seed_tensor: Array,
    offset_tensor: Array,
    offset: int,
    prob_dtype: DType,
    *,
    chip: Chip,
    elements: int,
) -> Array:
    """A random bit mask for dropout, reading the seed and offset on the device."""
    if is_certain(prob):
        return constant_mask(elements, prob)
    return random_mask(read_key(seed_tensor, offset_tensor, offset), chip, elements, prob)
