"""Sets of bytes: the pattern that a view, a 2-D copy or a scatter touches."""

import functools
from collections.abc import Iterable
from types import SimpleNamespace

import numpy as np

from aclnn_emu._base.arrays import Bytes, Offsets

# Patterns with more runs than this are not listed; questions about them get a cautious answer.
MAX_RUNS = 1 << 22


class Pattern:
    """Runs of `run` bytes, repeated along `axes` (count, stride), at each of `starts`.

    Offsets count from the lowest byte of the view. Equal strided patterns are usually one object.
    """

    __slots__ = ("run", "axes", "starts", "extent", "run_count")

    def __init__(
        self, run: int, axes: tuple[tuple[int, int], ...] = (), starts: Offsets | None = None
    ) -> None:
        self.run = run
        self.axes = axes
        self.starts = starts
        self.extent, self.run_count = run, 1
        for count, stride in axes:
            self.extent += (count - 1) * stride
            self.run_count *= count
        if starts is not None:
            self.extent += int(starts.max())
            self.run_count *= starts.size

    def run_starts(self) -> Offsets:
        """In ascending order."""
        offsets = np.zeros(1, np.int64) if self.starts is None else self.starts
        for count, stride in reversed(self.axes):
            offsets = np.add.outer(offsets, np.arange(count, dtype=np.int64) * stride).ravel()
        return np.sort(offsets, kind="stable")


@functools.lru_cache(maxsize=1024)
def dense(size: int) -> Pattern:
    return Pattern(size)


def strided(itemsize: int, shape: Iterable[int], byte_strides: Iterable[int]) -> Pattern:
    """The bytes of a non-empty view, whatever the order of its axes."""
    run = itemsize
    axes: list[tuple[int, int]] = []
    for stride, count in sorted(zip(byte_strides, shape, strict=True)):
        if count == 1 or stride == 0:
            continue
        if not axes and stride <= run:
            run += (count - 1) * stride
        elif axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = (axes[-1][0] * count, axes[-1][1])
        else:
            axes.append((count, stride))
    return _strided(run, tuple(axes)) if axes else dense(run)


_strided = functools.lru_cache(maxsize=1024)(Pattern)


def _as_array(start: int, pattern: Pattern) -> Bytes:
    """An array with these bytes at a made-up address; nothing may read it."""
    interface = {
        "version": 3,
        "typestr": "|u1",
        "data": (4096 + start, True),
        "shape": (pattern.run, *(count for count, _ in pattern.axes)),
        "strides": (1, *(stride for _, stride in pattern.axes)),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _strided_views_meet(a_start: int, a: Pattern, b_start: int, b: Pattern) -> bool | None:
    try:
        return np.shares_memory(_as_array(a_start, a), _as_array(b_start, b), 10_000)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError, ValueError):
        return None


def common_bytes(a_start: int, a: Pattern, b_start: int, b: Pattern) -> tuple[int, int] | None:
    """The span from the first shared byte to just past the last; None if none is known."""
    low, high = max(a_start, b_start), min(a_start + a.extent, b_start + b.extent)
    if low >= high:
        return None
    if a.extent == a.run and b.extent == b.run:
        return low, high
    are_strided = a.starts is None and b.starts is None
    meet = _strided_views_meet(a_start, a, b_start, b) if are_strided else None
    if meet is False:
        return None
    if a.run_count + b.run_count > MAX_RUNS:
        return (low, high) if meet else None
    ours, theirs = a.run_starts() + a_start, b.run_starts() + b_start
    first = np.searchsorted(theirs, ours - b.run, side="right")
    after = np.searchsorted(theirs, ours + a.run, side="left")
    hits = np.flatnonzero(first < after)
    if not hits.size:
        return None
    lowest, highest = hits[0], hits[-1]
    return (
        int(max(ours[lowest], theirs[first[lowest]])),
        int(min(ours[highest] + a.run, theirs[after[highest] - 1] + b.run)),
    )
