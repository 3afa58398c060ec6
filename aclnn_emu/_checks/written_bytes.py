"""Which bytes of one block have been written."""

from bisect import bisect_left, bisect_right

import numpy as np

from aclnn_emu._base.arrays import Bytes, Offsets
from aclnn_emu._base.footprint import MAX_RUNS, Pattern
from aclnn_emu._base.intervals import Intervals
from aclnn_emu._runtime.pages import own_pages

# A write in more pieces than this, or into a block in more pieces than that, goes to the flags.
_FEW_RUNS = 256
_MAX_EDGES = 1 << 15


def _windows(flags: Bytes, run: int) -> Bytes:
    """Row n is the run that starts at byte n."""
    return np.ndarray((flags.size - run + 1, run), np.uint8, flags, 0, (1, 1))


class WrittenBytes:
    """A byte is written if `ranges` has it, or if its flag is set.

    Most blocks need only a few ranges. The flags, one byte for each byte, serve fine patterns, and
    cost memory only where they are used: within `_flagged`.
    """

    __slots__ = ("ranges", "_size", "_flags", "_flagged")

    def __init__(self, size: int) -> None:
        self.ranges = Intervals()
        self._size = size
        self._flags: Bytes | None = None
        self._flagged = Intervals()

    def is_empty(self) -> bool:
        return not (self.ranges.edges or self._flagged.edges)

    def has_none(self, start: int, end: int) -> bool:
        if self.ranges.meets(start, end):
            return False
        return not (self._flagged.meets(start, end) and self.flags(start, end).any())

    def flags(self, start: int, end: int) -> Bytes:
        """A copy, with 1 for each written byte of the range."""
        flags = np.zeros(end - start, np.uint8)
        if self._flags is not None:
            flags[:] = self._flags[start:end]
        for low, high in self.ranges.within(start, end):
            flags[low - start : high - start] = 1
        return flags

    def editable_flags(self, start: int, end: int) -> Bytes:
        """The range's own flags, which from now on hold all that is known of it."""
        flags = self._all_flags(start, end)
        for low, high in self.ranges.within(start, end):
            flags[low:high] = 1
        self.ranges.remove(start, end)
        return flags[start:end]

    def _all_flags(self, start: int, end: int) -> Bytes:
        if self._flags is None:
            self._flags = own_pages(self._size)
        self._flagged.add(start, end)
        if len(self._flagged.edges) > _FEW_RUNS:
            self._flagged.add(self._flagged.edges[0], self._flagged.edges[-1])
        return self._flags

    def add(self, start: int, pattern: Pattern) -> None:
        """A pattern that is too large to list counts whole: a missed report, not a false one."""
        end, run, ranges = start + pattern.extent, pattern.run, self.ranges
        if ranges.first_gap(start, end) is None:
            return
        has_room = len(ranges.edges) < _MAX_EDGES
        if pattern.run_count > MAX_RUNS or (run == pattern.extent and has_room):
            ranges.add(start, end)
        elif pattern.run_count <= _FEW_RUNS and has_room:
            for at in (pattern.run_starts() + start).tolist():
                ranges.add(at, at + run)
        else:
            _windows(self._all_flags(start, end), run)[pattern.run_starts() + start] = 1

    def remove(self, start: int, end: int) -> None:
        self.ranges.remove(start, end)
        if self._flags is not None:
            for low, high in self._flagged.within(start, end):
                self._flags[low:high] = 0
            self._flagged.remove(start, end)

    def copy(
        self, start: int, pattern: Pattern, source: "WrittenBytes", at: int, of: Pattern
    ) -> None:
        """Takes on the state of as many bytes of the source, which may be this very block."""
        end, size = start + pattern.extent, pattern.extent
        is_plain = pattern.run == size == of.run == of.extent
        if is_plain and not source._flagged.meets(at, at + size):
            pieces = source.ranges.within(at, at + size)
            self.remove(start, end)
            for low, high in pieces:
                self.ranges.add(low - at + start, high - at + start)
        else:
            rows = _windows(source.flags(at, at + of.extent), of.run)[of.run_starts()]
            target = _windows(self.editable_flags(start, end), pattern.run)
            target[pattern.run_starts()] = rows.reshape(-1, pattern.run)

    def first_gap(self, start: int, pattern: Pattern, limit: int) -> tuple[int, int] | None:
        """The first unwritten bytes of the pattern, of those below the limit."""
        end, run = min(start + pattern.extent, limit), pattern.run
        if start >= end or not self.ranges.first_gap(start, end) or pattern.run_count > MAX_RUNS:
            return None
        starts = self._outside_ranges(pattern.run_starts() + start, run, end)
        if self._flags is not None and run < pattern.extent:
            starts = starts[~_windows(self._flags, run)[starts].all(1)]
        for at in starts:
            if gap := self._gap(int(at), min(int(at) + run, end)):
                return gap
        if run == pattern.extent and len(self.ranges.edges) < _MAX_EDGES:
            self.ranges.add(start, end)  # the flags have it all, and next time is quick
        return None

    def _outside_ranges(self, starts: Offsets, run: int, end: int) -> Offsets:
        """Those of the ascending runs that no one range holds."""
        known = self.ranges.edges
        first = bisect_right(known, int(starts[0])) & ~1
        edges = np.array([*known[first : bisect_left(known, end) + 1], end], np.int64)
        position = np.searchsorted(edges[:-1], starts, side="right")
        is_outside = (position % 2 == 0) | (edges[position] < np.minimum(starts + run, end))
        outside: Offsets = starts[is_outside & (starts < end)]
        return outside

    def _gap(self, start: int, end: int) -> tuple[int, int] | None:
        if not self._flagged.meets(start, end):
            return self.ranges.first_gap(start, end)
        flags = self.flags(start, end)
        first = int(flags.argmin())
        if flags[first]:
            return None
        return start + first, start + first + (int(flags[first:].argmax()) or flags.size - first)
