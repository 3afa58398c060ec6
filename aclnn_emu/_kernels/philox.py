"""Philox4x32-10's words, in each of the orders in which the vendor's kernels take them.

A counter has two 64-bit halves. Vector kernels count up in the low half, and the offset is the high
one. Threaded kernels follow cuRAND: the high half is the thread, and the offset counts its words.
"""

from collections.abc import Callable, Iterator

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._kernels._core import ffi, lib

THREADS_PER_GRID = 78 * 2048
WORD = 1 << 64
_LONGEST_REACH = 2**31 - 1  # threaded kernels address bytes with 32-bit integers

# From four words for each thread, and the number of a value among those that they give.
Transform = Callable[[Array, int], Array]


def _blocks(seed: int, low: int, high: int, steps_high: bool, count: int) -> Array:
    words = np.empty((count, 4), np.uint32)
    out = ffi.from_buffer("uint32_t[]", words.data)
    lib.philox_blocks(seed % WORD, low % WORD, high % WORD, steps_high, count, out)
    return words


def linear_words(seed: int, offset: int, count: int, first_block: int = 0) -> Array:
    return _blocks(seed, first_block, offset, False, -(-count // 4)).ravel()[:count]


def thread_words(seed: int, offset: int, threads: int, count: int = 4, first: int = 0) -> Array:
    """A row for each thread from `first` on, with its next `count` words."""
    block, skipped = divmod(offset % WORD, 4)
    steps = range(-(-(skipped + count) // 4))
    parts = [_blocks(seed, block + step, first, True, threads) for step in steps]
    return (parts[0] if len(parts) == 1 else np.hstack(parts))[:, skipped : skipped + count]


def aligned(offset: int) -> int:
    """Most threaded kernels start at the next whole block."""
    return (offset + 3) % WORD // 4 * 4


def _halves(first: int, count: int, itemsize: int) -> Iterator[tuple[int, int]]:
    if (count - 1) * itemsize + 1 <= _LONGEST_REACH:
        yield first, count
    else:
        yield from _halves(first, count // 2, itemsize)
        yield from _halves(first + count // 2, count - count // 2, itemsize)


def launches(
    size: int, itemsize: int, offset: int, lanes: int = 4
) -> Iterator[tuple[int, int, int]]:
    """The first position, length and offset of each launch that hardware makes."""

    def words_used(count: int) -> int:
        return 4 * -(-count // (lanes * THREADS_PER_GRID))

    for first, count in _halves(0, size, itemsize):
        if first == 0 and count < size:
            offset += words_used(size)
        yield first, count, offset
        offset += words_used(count)


def fill_across(out: Array, seed: int, offset: int, transform: Transform, lanes: int = 4) -> None:
    """One launch, in which the `lanes` values of a block lie a grid apart. `out` is flat."""
    for step, start in enumerate(range(0, out.size, lanes * THREADS_PER_GRID)):
        words = thread_words(seed, offset + 4 * step, min(THREADS_PER_GRID, out.size - start))
        for lane in range(lanes):
            part = out[start + lane * THREADS_PER_GRID :][:THREADS_PER_GRID]
            if part.size:
                part[...] = transform(words[: part.size], lane)


def fill_threaded(
    out: Array, itemsize: int, seed: int, offset: int, transform: Transform, lanes: int = 4
) -> None:
    """As many launches as elements of `itemsize` bytes need."""
    for first, count, start in launches(out.size, itemsize, offset, lanes):
        fill_across(out[first : first + count], seed, aligned(start), transform, lanes)


def grouped_words(seed: int, offset: int, size: int, group: int) -> Array:
    """Each thread in turn serves `group` neighbours from fresh blocks. `group` divides `size`."""
    words = np.empty((size // group, group), np.uint32)
    for turn, start in enumerate(range(0, len(words), THREADS_PER_GRID)):
        part = words[start : start + THREADS_PER_GRID]
        part[...] = thread_words(seed, offset + turn * aligned(group), len(part), group)
    return words.ravel()


def curand_unit(words: Array) -> Array:
    """Float32 in (0, 1]."""
    unit = words.astype(np.float32)
    unit *= np.float32(2**-32)
    unit += np.float32(2**-33)
    return unit


def low_bits_unit(words: Array, bits: int = 23) -> Array:
    """Float32 in [0, 1)."""
    return (words & (1 << bits) - 1).astype(np.float32) * np.float32(2.0**-bits)


def paired(words: Array, lane: int) -> Array:
    """A transform that makes two 64-bit values of a block, each with the first word on top."""
    return np.asarray(words[:, 2 * lane].astype(np.uint64) << 32 | words[:, 2 * lane + 1])
