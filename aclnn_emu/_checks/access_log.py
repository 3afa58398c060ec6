"""The latest accesses to one block, indexed by the bytes that they touch."""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator

from aclnn_emu._base.findings import Origin
from aclnn_emu._base.footprint import Pattern
from aclnn_emu._checks.range_index import RangeIndex
from aclnn_emu._runtime.blocks import WRITE, Access, PoolChunk
from aclnn_emu._runtime.timeline import Timeline

CAPACITY = 1 << 14  # in weight; beyond it the oldest accesses are forgotten
FIRST_ROOM = 64
_WINDOWS_PER_WEIGHT = 32

Stamp = tuple[int, int, Origin, PoolChunk | None]  # the last fields of an Entry


class Entry:
    """An access, and when it was made. A repeat of it by the same timeline updates it."""

    __slots__ = ("timeline", "position", "submitted", "origin", "access", "chunk")

    def __init__(
        self,
        timeline: Timeline,
        access: Access,
        position: int,
        submitted: int,
        origin: Origin,
        chunk: PoolChunk | None,
    ) -> None:
        self.timeline = timeline
        self.position = position
        self.submitted = submitted
        self.origin = origin
        self.access = access
        self.chunk = chunk  # that held the bytes when the work was submitted

    @property
    def key(self) -> object:
        access = self.access
        return self.timeline, access.start, access.pattern, access.mode & WRITE, access.is_exact

    @property
    def weight(self) -> int:
        starts = self.access.pattern.starts
        return 1 if starts is None else 1 + starts.size // _WINDOWS_PER_WEIGHT


Race = tuple[Entry, tuple[int, int]]  # a rival, and the bytes that it shares


def _stride_divisor(pattern: Pattern) -> int:
    """All runs start a multiple of this apart. It is 0 for a single run."""
    return math.gcd(*(stride for _, stride in pattern.axes)) if pattern.starts is None else 1


class _Footprints:
    """Finds the entries that may share a byte with an access.

    The columns of a matrix all have nearly the same extent. So strided entries of like extent and
    equal period form a bundle, in which they are found by their place within the period.
    """

    def __init__(self) -> None:
        self._plain: RangeIndex[Entry] = RangeIndex()
        self._bundles: RangeIndex[tuple[int, RangeIndex[Entry]]] = RangeIndex()

    @staticmethod
    def _bundle_of(access: Access) -> tuple[int, int, int] | None:
        """Its period, and an extent that holds all its members."""
        period, level = _stride_divisor(access.pattern), access.pattern.extent.bit_length()
        start = access.start >> level << level
        return (period, start, start + (2 << level)) if period > access.pattern.run else None

    def add(self, entry: Entry) -> None:
        access = entry.access
        if bundle := self._bundle_of(access):
            period, start, end = bundle
            if bundle not in self._bundles.values:
                self._bundles.add(bundle, start, end, (period, RangeIndex()))
            phase = access.start % period
            self._bundles.values[bundle][1].add(entry, phase, phase + access.pattern.run, entry)
        else:
            self._plain.add(entry, access.start, access.end, entry)

    def remove(self, entry: Entry) -> None:
        access = entry.access
        if bundle := self._bundle_of(access):
            period, members = self._bundles.values[bundle]
            phase = access.start % period
            members.remove(entry, phase, phase + access.pattern.run)
            if not members.values:
                self._bundles.remove(bundle, *bundle[1:])
        else:
            self._plain.remove(entry, access.start, access.end)

    def near(self, access: Access) -> Iterator[Entry]:
        start, end, run = access.start, access.end, access.pattern.run
        yield from self._plain.overlapping(start, end)
        for period, members in self._bundles.overlapping(start, end):
            found: Iterable[Entry] = members.values.values()
            if run < period and not _stride_divisor(access.pattern) % period:
                # Either run may cross the end of the period.
                phases = (start % period + shift for shift in (-period, 0, period))
                found = {
                    each: each for at in phases for each in members.overlapping(at, at + run)
                }.values()
            yield from (e for e in found if e.access.start < end and start < e.access.end)


class AccessLog:
    """Holds each timeline's latest access to each set of bytes, the oldest first.

    `newest[True]` has each timeline's last position that wrote here, and `newest[False]` the last
    that only read. While `clear_for` names a timeline, all others' entries come before it, so that
    it need not look; its accesses wait in `unfiled`, where a repeat costs least, with the fields of
    their entries. The index is built only once some timeline has to look.

    `races` has what some accesses of `newest_line` met, until another timeline adds an entry.
    """

    __slots__ = (
        "entries",
        "newest",
        "clear_for",
        "unfiled",
        "newest_line",
        "races",
        "weight",
        "room",
        "_counts",
        "_indexes",
    )

    def __init__(self) -> None:
        self.entries: OrderedDict[object, Entry] = OrderedDict()
        self.newest: tuple[dict[Timeline, int], dict[Timeline, int]] = ({}, {})
        self.clear_for: Timeline | None = None
        self.unfiled: dict[Access, Stamp] = {}
        self.newest_line: Timeline | None = None
        self.races: dict[Access, list[Race]] = {}
        self.weight = 0
        self.room = FIRST_ROOM
        self._counts: Counter[tuple[Timeline, bool]] = Counter()
        self._indexes: tuple[_Footprints, _Footprints] | None = None

    def add(self, entry: Entry) -> None:
        key, writes = entry.key, bool(entry.access.mode & WRITE)
        if entry.timeline is not self.newest_line:
            self.newest_line = entry.timeline
            self.races.clear()
        newest = self.newest[writes]
        if entry.position > newest.get(entry.timeline, 0):
            newest[entry.timeline] = entry.position
        if known := self.entries.get(key):
            known.position, known.submitted = entry.position, entry.submitted
            known.origin, known.access, known.chunk = entry.origin, entry.access, entry.chunk
            self.entries.move_to_end(key)
            return
        self.entries[key] = entry
        self.weight += entry.weight
        self._counts[entry.timeline, writes] += 1
        if self._indexes:
            self._indexes[writes].add(entry)

    def remove(self, entry: Entry) -> None:
        writes = bool(entry.access.mode & WRITE)
        del self.entries[entry.key]
        self.weight -= entry.weight
        self._counts[entry.timeline, writes] -= 1
        if not self._counts[entry.timeline, writes]:
            del self._counts[entry.timeline, writes], self.newest[writes][entry.timeline]
        if self._indexes:
            self._indexes[writes].remove(entry)

    def keep_races(self, access: Access, races: list[Race]) -> None:
        if len(self.races) >= self.room:
            self.races.clear()
        self.races[access] = races

    def shed(self, is_past: Callable[[Entry], bool]) -> None:
        """Drops the oldest entries, while they are past or beyond the capacity."""
        while self.entries:
            oldest = next(iter(self.entries.values()))
            if self.weight <= CAPACITY and not is_past(oldest):
                break
            self.remove(oldest)

    def conflicting(self, access: Access) -> list[Entry]:
        """Those that would be a race with the access if they shared a byte and had no order."""
        if self._indexes is None:
            self._indexes = (_Footprints(), _Footprints())
            for entry in self.entries.values():
                self._indexes[bool(entry.access.mode & WRITE)].add(entry)
        reads, writes = self._indexes
        return [*writes.near(access), *(reads.near(access) if access.mode & WRITE else ())]
