"""Draws categories in proportion to their weights."""

import numpy as np

from aclnn_emu._kernels.philox import (
    aligned,
    curand_unit,
    fill_threaded,
    linear_words,
    thread_words,
)
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.random.keys import (
    BY_VALUE,
    INT64,
    NO_TENSOR,
    WHOLE_WORDS,
    Key,
    on_device,
    read_key,
    require_key_tensors,
    require_whole_storage,
)
from aclnn_emu._ops.random.values import exponential_lane

_MOST_CATEGORIES = 1 << 24
_MOST_FOR_AI_CPU = 5000  # weights
_ROW_ALIGNMENT = 128  # threads
_THREADS_AT_ONCE = 1 << 18


def _check(self: TensorInfo, numsamples: int, replacement: bool, out: TensorInfo) -> None:
    *rows, categories = self.shape
    if numsamples <= 0:
        raise invalid(f"numsamples is {numsamples}; it must be above 0")
    kit.require_shape(out, (*rows, numsamples))
    if not replacement and numsamples > categories:
        raise invalid(
            f"numsamples is {numsamples}; without replacement it may not exceed the number of "
            f"categories, {categories}"
        )
    if categories > _MOST_CATEGORIES:
        raise invalid(f"self has {categories} categories; at most {_MOST_CATEGORIES} are allowed")
    kit.stop_if_empty(self)


def _uses_dsa(weight_count: int, chip: kit.Chip) -> bool:
    return chip.has_dsa and weight_count > _MOST_FOR_AI_CPU


def _as_null(message: str) -> kit.Failure:
    """The status of most late refusals in aclnn_multinomial.cpp."""
    return kit.Failure(kit.Status.PARAM_NULLPTR, message)


def _keeps_format(
    self: TensorInfo, numsamples: int, replacement: bool, out: TensorInfo, chip: kit.Chip
) -> None:
    """The AI CPU's kernel gives the format of self, and so does the 950's search for the top k."""
    is_threaded = chip.has_simt and self.dtype is not DType.DOUBLE
    is_kept = not replacement and numsamples > 1 if is_threaded else not _uses_dsa(self.size, chip)
    try:
        kit.require_result_format(self if is_kept else None, out)
    except kit.Failure as failure:
        raise _as_null(failure.message) from None


def _key_tensors(
    self: TensorInfo, seed: TensorInfo, offsetTensor: TensorInfo, chip: kit.Chip
) -> None:
    uses_dsa = _uses_dsa(self.size, chip)
    require_key_tensors(seed, offsetTensor, WHOLE_WORDS if uses_dsa else INT64, chip)
    if chip.has_simt:
        require_whole_storage(offsetTensor)
    if chip.has_simt and self.dtype is not DType.DOUBLE:
        require_whole_storage(seed, _as_null)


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


def _with_replacement(
    weights: Array, samples: int, key: Key, narrow: DType | None, chip: kit.Chip
) -> Array:
    rows, total = len(weights), weights.sum(1, np.float64, keepdims=True)
    if narrow is None:
        totals = np.cumsum(weights / total, 1)
        # aclnn_multinomial.cpp asks the DSA for one row of numbers, which serves every row.
        drawn_rows = 1 if _uses_dsa(weights.size, chip) else rows
        targets = _fine_units(key, drawn_rows * samples).reshape(drawn_rows, samples)
    else:
        totals = kit.rounded(weights / kit.rounded(total, narrow), narrow).cumsum(1, np.float64)
        totals = kit.rounded(totals.astype(np.float32), narrow)
        targets = kit.rounded(_threaded_units(key, rows, samples), narrow)
    return _first_reaching(totals, np.minimum(targets, totals[:, -1:]))


def _without_replacement(weights: Array, samples: int, key: Key, narrow: DType | None) -> Array:
    """Each category waits an exponential time, at the rate of its weight. The quickest win."""
    if narrow is None:
        speeds = weights / -np.log(_fine_units(key, weights.size)).reshape(weights.shape)
    else:
        times = np.empty(weights.size, np.float32)
        fill_threaded(times, narrow.itemsize, key.seed, key.offset, exponential_lane)
        speeds = kit.rounded(weights / kit.rounded(times, narrow).reshape(weights.shape), narrow)
    if samples == 1:
        return np.asarray(speeds.argmax(1))
    return np.argsort(-speeds, 1, kind="stable")[:, :samples]


def _warn_about_weights(launch: kit.Launch, weights: Array) -> None:
    least, greatest = weights.min(1), weights.max(1)
    for row in np.flatnonzero(~((least >= 0) & (greatest > 0) & np.isfinite(greatest)))[:1]:
        launch.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"row {row} of self holds weights from {least[row]} to {greatest[row]}; they must be "
            "finite, not negative, and not all 0",
        )


def _warn_of_rounded_draws(launch: kit.Launch, key: Key, samples: int, dtype: DType) -> None:
    """aclnn_multinomial.cpp counts the running totals that a rounded draw of the DSA reaches."""
    if kit.rounded(_fine_units(key, samples).max(), dtype) == 1:
        launch.warn_of_product(
            f"self has dtype {dtype}, to which a card rounds its draws; one that becomes 1, as "
            "here, mostly gives the index after the last category. Pass FLOAT weights"
        )


def _multinomial(
    self: Array,
    numsamples: int,
    replacement: bool,
    seed: int | Array,
    offsetTensor: Array | None,
    offset: int,
    launch: kit.Launch,
    promoted: DType,
    chip: kit.Chip,
) -> Array:
    """Draws indices from each row of weights."""
    key = read_key(seed, offsetTensor, offset)
    is_threaded = chip.has_simt and promoted is not DType.DOUBLE
    weights = np.atleast_2d(self)
    _warn_about_weights(launch, weights)
    if is_threaded:
        key.warn_unless_aligned(launch)
    narrow = promoted if is_threaded else None
    if replacement and numsamples > 1:
        if promoted.itemsize == 2 and _uses_dsa(self.size, chip):
            _warn_of_rounded_draws(launch, key, numsamples, promoted)
        picks = _with_replacement(weights, numsamples, key, narrow, chip)
    else:
        picks = _without_replacement(weights, numsamples, key, narrow)
    return picks.reshape(*self.shape[:-1], -1)


_FIRST = (
    Input("self", kit.ALL_FLOATS, ranks=(1, 2)),
    kit.Value("numsamples"),
    kit.Bool("replacement"),
)
_OUT = Output("out", INT64)

op(
    "aclnnMultinomial",
    "",
    *_FIRST,
    *BY_VALUE,
    _OUT,
    checks=[_check, _keeps_format],
    fixed=NO_TENSOR,
)(_multinomial)
op(
    "aclnnMultinomialTensor",
    "aclnn_multinomial.h",
    *(*_FIRST, *on_device(), _OUT),
    checks=[_check, _key_tensors, _keeps_format],
    products=kit.SINCE_A2,
    summary="Draws indices from each row of weights, reading the seed and offset on the device.",
)(_multinomial)
