"""Cuts large work into blocks, whose temporaries stay in cache, and shares them among threads."""

import contextlib
import contextvars
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from aclnn_emu._base import shim
from aclnn_emu._base.arrays import Array
from aclnn_emu._nn.conversion import assign, convert
from aclnn_emu._nn.layout import Shape

BLOCK_ELEMENTS = 1 << 17
_BLOCKS_A_THREAD = 4
_MOST_THREADS = 4  # beyond that they mostly wait for the interpreter lock
_FLOAT32 = np.dtype(np.float32)

Index = tuple[slice, ...]


def block_indexes(shape: Shape, whole_axes: int = 0, most: int = 0) -> Iterator[Index]:
    """The last `whole_axes` axes are never cut. A block keeps the rank."""
    most = most or BLOCK_ELEMENTS
    uncut = len(shape) - whole_axes
    while uncut and math.prod(shape[uncut - 1 :]) <= most:
        uncut -= 1
    steps = [1] * uncut
    if uncut:
        steps[-1] = max(1, most // max(1, math.prod(shape[uncut:])))
    cuts = [
        [slice(start, start + step) for start in range(0, size, step)]
        for size, step in zip(shape, steps, strict=False)
    ]
    return itertools.product(*cuts)


def workers_for(count: int, threads: int) -> int:
    """How many threads `run_blocks` uses for so many blocks."""
    return max(1, min(threads, _MOST_THREADS, count // _BLOCKS_A_THREAD))


def run_blocks(work: Callable[[Index], None], indexes: Sequence[Index], threads: int) -> None:
    """If several blocks fail, the first one's error is raised, whichever thread met it."""
    pending, errors = enumerate(indexes), {}
    finished = threading.Semaphore(0)
    context = contextvars.copy_context()

    def drain() -> None:
        try:
            for position, index in pending:
                try:
                    context.copy().run(work, index)
                except Exception as error:
                    errors[position] = error
                    break
        finally:
            finished.release()

    workers = 1
    with contextlib.suppress(OSError):  # with no more threads to be had, fewer do the work
        while workers < workers_for(len(indexes), threads):
            shim.start_thread(drain)
            workers += 1
    try:
        drain()
    finally:
        for _ in range(workers):
            finished.acquire()
    if errors:
        raise errors[min(errors)]


def widened(values: Array) -> Array:
    """For a body declared with `widens=False`: FLOAT16 and BF16 as float32."""
    return convert(values, _FLOAT32) if values.itemsize < _FLOAT32.itemsize else values


def destination(into: Array | None, like: Array) -> Array:
    return np.empty(like.shape, like.dtype) if into is None else into


def blocks(out: Array, whole_axes: int = 0) -> Iterator[tuple[tuple[Any, ...], Array]]:
    """Yields each block's index, and an array to fill for it, in at least float32.

    It is for the bodies that `blockwise` cannot serve, such as those with several outputs.
    The last `whole_axes` axes are never cut. `out` may be an input too, so a caller reads a block
    before it writes it. A block has one more axis in front.
    """
    for cuts in block_indexes(out.shape, whole_axes):
        index = (None, *cuts)  # the new axis keeps a 0-D result from becoming a scalar
        target = out[index]
        if out.itemsize >= _FLOAT32.itemsize:
            yield index, target
        else:
            wide = np.empty(target.shape, _FLOAT32)
            yield index, wide
            assign(target, wide)
