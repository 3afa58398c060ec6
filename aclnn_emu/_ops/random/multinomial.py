"""Draws categories in proportion to their weights."""

from typing import Any

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._kernels.philox import (
    aligned,
    curand_unit,
    fill_threaded,
    linear_words,
    thread_words,
)
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    Arguments,
    Array,
    Bool,
    DType,
    Input,
    Launch,
    Output,
    Value,
    done_if_empty,
    invalid,
    op,
    require_shape,
    rounded,
)
from aclnn_emu._ops.random.keys import (
    BY_VALUE,
    INT64,
    WHOLE_WORDS,
    Key,
    on_device,
    read_key,
    require_key_tensors,
)
from aclnn_emu._ops.random.values import exponential_lane

_MOST_CATEGORIES = 1 << 24
_MOST_FOR_AI_CPU = 5000  # weights
_ROW_ALIGNMENT = 128  # threads
_THREADS_AT_ONCE = 1 << 18


def _check(a: Arguments) -> None:
    *rows, categories = a.self.shape
    if a.numsamples <= 0:
        raise invalid(f"numsamples is {a.numsamples}; it must be above 0")
    require_shape("out", a.out, (*rows, a.numsamples))
    if not a.replacement and a.numsamples > categories:
        raise invalid(
            f"numsamples is {a.numsamples}; without replacement it may not exceed the number of "
            f"categories, {categories}"
        )
    if categories > _MOST_CATEGORIES:
        raise invalid(f"self has {categories} categories; at most {_MOST_CATEGORIES} are allowed")
    done_if_empty("self")(a)
    a.is_threaded = a.chip.has_simt and a.self.dtype is not DType.DOUBLE


def _key_tensors(a: Arguments) -> None:
    uses_dsa = a.chip.has_dsa and a.self.size > _MOST_FOR_AI_CPU
    require_key_tensors(a, WHOLE_WORDS if uses_dsa else INT64)


def _fine_units(key: Key, count: int) -> Array:
    """Float64 in (0, 1), for the generators whose source is closed."""
    units: Array = (linear_words(key.seed, key.offset, count) + 0.5) * 2.0**-32
    return units


def _threaded_units(key: Key, rows: int, samples: int) -> Array:
    """Each sample has a thread, and each row starts at an aligned one."""
    pitch = -(-samples // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
    words, at_once = np.empty((rows, samples), np.uint32), -(-_THREADS_AT_ONCE // pitch)
    for first in range(0, rows, at_once):
        part = words[first : first + at_once]
        padded = thread_words(key.seed, aligned(key.offset), len(part) * pitch, 1, first * pitch)
        part[...] = padded.reshape(-1, pitch)[:, :samples]
    return curand_unit(words)


def _first_reaching(totals: Array, targets: Array) -> Array:
    """A binary search in every row at once. No target lies beyond its row's end."""
    last = totals.shape[1] - 1
    found = np.zeros(targets.shape, np.int64)
    for bit in reversed(range(last.bit_length())):
        probe = np.minimum(found + (1 << bit) - 1, last)
        found += (np.take_along_axis(totals, probe, 1) < targets) * (1 << bit)
    return found.clip(max=last)


def _with_replacement(weights: Array, samples: int, key: Key, narrow: DType | None) -> Array:
    rows, total = len(weights), weights.sum(1, np.float64, keepdims=True)
    if narrow is None:
        totals = np.cumsum(weights / total, 1)
        targets = _fine_units(key, rows * samples).reshape(rows, samples)
    else:
        totals = rounded(weights / rounded(total, narrow), narrow).cumsum(1, np.float64)
        totals = rounded(totals.astype(np.float32), narrow)
        targets = rounded(_threaded_units(key, rows, samples), narrow)
    return _first_reaching(totals, np.minimum(targets, totals[:, -1:]))


def _without_replacement(weights: Array, samples: int, key: Key, narrow: DType | None) -> Array:
    """Each category waits an exponential time, at the rate of its weight. The quickest win."""
    if narrow is None:
        speeds = weights / -np.log(_fine_units(key, weights.size)).reshape(weights.shape)
    else:
        times = np.empty(weights.size, np.float32)
        fill_threaded(times, narrow.itemsize, key.seed, key.offset, exponential_lane)
        speeds = rounded(weights / rounded(times, narrow).reshape(weights.shape), narrow)
    if samples == 1:
        return np.asarray(speeds.argmax(1))
    return np.argsort(-speeds, 1, kind="stable")[:, :samples]


def _warn_about_weights(launch: Launch, weights: Array) -> None:
    least, greatest = weights.min(1), weights.max(1)
    for row in np.flatnonzero(~((least >= 0) & (greatest > 0) & np.isfinite(greatest)))[:1]:
        launch.warn(
            rules.OPERATOR_UNSPECIFIED,
            f"row {row} of self holds weights from {least[row]} to {greatest[row]}; they must be "
            "finite, not negative, and not all 0",
        )


def _multinomial(
    self: Array,
    samples: int,
    replacement: bool,
    *seeding: Any,
    launch: Launch,
    promoted: DType,
    is_threaded: bool,
) -> Array:
    """Draws indices from each row of weights."""
    key = Key(*seeding) if len(seeding) == len(BY_VALUE) else read_key(*seeding)
    weights = np.atleast_2d(self)
    _warn_about_weights(launch, weights)
    if is_threaded:
        key.warn_unless_aligned(launch)
    draw = _with_replacement if replacement and samples > 1 else _without_replacement
    return draw(weights, samples, key, promoted if is_threaded else None)


_FIRST = Input("self", ALL_FLOATS, ranks=(1, 2)), Value("numsamples"), Bool("replacement")
_OUT = Output("out", INT64)

op("aclnnMultinomial", "aclnn_multinomial.h", *_FIRST, *BY_VALUE, _OUT, rules=[_check])(
    _multinomial
)
op(
    "aclnnMultinomialTensor",
    "aclnn_multinomial.h",
    *(*_FIRST, *on_device(), _OUT),
    rules=[_check, _key_tensors],
    products=SINCE_A2,
    summary="Draws indices from each row of weights, reading the seed and offset on the device.",
)(_multinomial)
