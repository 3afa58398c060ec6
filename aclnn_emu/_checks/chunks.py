"""How a program has divided one block, by its mstx annotations. Offsets count from the block."""

from bisect import bisect_left, bisect_right

from aclnn_emu._base import pytorch
from aclnn_emu._base.findings import Party
from aclnn_emu._base.intervals import Intervals
from aclnn_emu._runtime.calls import Call


class Domain:
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_torch = name in pytorch.POOL_DOMAINS


class Leftovers:
    """The bytes of a block that hold what a released chunk left in them."""

    def __init__(self) -> None:
        self.unowned = Intervals()
        self.inherited = Intervals()  # includes the stale bytes of every live chunk


class Heap:
    def __init__(self, handle: int, domain: Domain, pool: "Pool", start: int, end: int) -> None:
        self.handle = handle
        self.domain = domain
        self.pool = pool
        self.start = start
        self.end = end


class Chunk:
    __slots__ = (
        *("number", "domain", "pool", "start", "end", "taken_by", "released_by", "released_after"),
        *("inner", "stale", "__weakref__"),
    )

    def __init__(
        self, number: int, domain: Domain, pool: "Pool", start: int, end: int, taken_by: Call
    ) -> None:
        self.number = number
        self.domain = domain
        self.pool = pool
        self.start = start
        self.end = end
        self.taken_by = taken_by
        self.released_by: Call | None = None
        self.released_after = 0  # this many tasks
        self.inner: Pool | None = None  # if it is carved again
        self.stale = Intervals()  # an earlier chunk's bytes, which no work on this one has met

    def __str__(self) -> str:
        domain = f" of {self.domain.name}" if self.domain.name else ""
        return f"chunk #{self.number}{domain} ({self.end - self.start} bytes)"

    def history(self) -> list[Party]:
        name = f"chunk #{self.number}"
        taken = Party("taken", self.taken_by, name)
        return [Party("released", self.released_by, name), taken] if self.released_by else [taken]


class Pool:
    """A block or a chunk, and the chunks within it. A released one stays until it is covered.

    `doubtful` has the bytes where the annotations contradict each other, so nothing is judged.
    """

    def __init__(self, start: int, end: int, leftovers: Leftovers) -> None:
        self.start = start
        self.end = end
        self.leftovers = leftovers
        self.heaps: dict[int, Heap] = {}  # by start
        self.doubtful = Intervals()
        self._starts: list[int] = []
        self._pieces: list[tuple[int, int, Chunk]] = []  # disjoint and ascending

    def at(self, offset: int) -> Chunk | None:
        position = bisect_right(self._starts, offset) - 1
        if position < 0:
            return None
        _, end, chunk = self._pieces[position]
        return chunk if offset < end else None

    def path(self, offset: int) -> list[Chunk]:
        """The chunks that hold the byte, from the outermost on. Only the last may be released."""
        chunk = self.at(offset)
        if chunk is None or self._is_doubtful(chunk):
            return []
        return [chunk, *chunk.inner.path(offset)] if chunk.inner else [chunk]

    def _is_doubtful(self, chunk: Chunk) -> bool:
        return bool(self.doubtful.edges) and self.doubtful.meets(chunk.start, chunk.end)

    def innermost(self, domain: Domain | None, start: int, end: int) -> "Pool":
        """Where the range belongs. Within a chunk of its own domain, that takes a heap."""
        pool = self
        while (chunk := pool.at(start)) and not chunk.released_by and end <= chunk.end:
            if chunk.domain is domain and not (chunk.inner and chunk.inner.heaps):
                break
            pool = chunk.inner = chunk.inner or Pool(chunk.start, chunk.end, self.leftovers)
        return pool

    def add(self, chunk: Chunk) -> None:
        for other in self._assign(chunk.start, chunk.end, chunk):
            if not other.released_by:
                self.doubtful.add(min(chunk.start, other.start), max(chunk.end, other.end))
        for start, end in self.leftovers.unowned.take(chunk.start, chunk.end):
            chunk.stale.edges += start, end
            self.leftovers.inherited.add(start, end)

    def release(self, chunk: Chunk, call: Call) -> None:
        chunk.released_by = call
        if chunk.inner:
            chunk.inner.clear(chunk.start, chunk.end)
            chunk.inner = None
        if self.at(chunk.start) is chunk and not self._is_doubtful(chunk):
            self.leftovers.unowned.add(chunk.start, chunk.end)

    def clear(self, start: int, end: int) -> None:
        """The range is plain memory again."""
        for chunk in self._assign(start, end, None):
            if chunk.inner:
                chunk.inner.clear(chunk.start, chunk.end)
        self.doubtful.remove(start, end)
        self.leftovers.unowned.remove(start, end)

    def clear_domain(self, domain: Domain) -> None:
        self.heaps = {at: heap for at, heap in self.heaps.items() if heap.domain is not domain}
        for start, end, chunk in list(self._pieces):
            if chunk.domain is domain:
                self.clear(start, end)
            elif chunk.inner:
                chunk.inner.clear_domain(domain)

    def overwrite(self, start: int, end: int, but_for: list[Chunk], is_solid: bool) -> None:
        """Work that is not a chunk's own, such as a fill of the pool, may write these bytes."""
        for low, high in self.leftovers.inherited.within(start, end):
            self._freshen(low, high, but_for, is_solid)
        self.leftovers.inherited.remove(start, end)
        self.leftovers.unowned.remove(start, end)

    def _freshen(self, start: int, end: int, but_for: list[Chunk], is_solid: bool) -> None:
        for _, _, chunk in self._pieces[self._meeting(start, end)]:
            if not (chunk.released_by or chunk in but_for):
                edges = chunk.stale.edges
                if is_solid and edges and start <= edges[0] and edges[-1] <= end:
                    chunk.stale = Intervals()  # work that is queued already keeps the old set
                else:
                    chunk.stale.remove(start, end)
            if chunk.inner:
                chunk.inner._freshen(start, end, but_for, is_solid)

    def _meeting(self, start: int, end: int) -> slice:
        first = bisect_right(self._starts, start)
        if first and self._pieces[first - 1][1] > start:
            first -= 1
        return slice(first, bisect_left(self._starts, end))

    def _assign(self, start: int, end: int, chunk: Chunk | None) -> list[Chunk]:
        """Returns the chunks that had some of the range."""
        at = bisect_left(self._starts, start)
        if chunk and at < len(self._pieces) and self._pieces[at][:2] == (start, end):
            earlier = self._pieces[at][2]  # a pool mostly hands out again just what came back
            self._pieces[at] = start, end, chunk
            return [earlier]
        met = self._meeting(start, end)
        old, new = self._pieces[met], [(start, end, chunk)] if chunk else []
        if old and old[0][0] < start:
            new.insert(0, (old[0][0], start, old[0][2]))
        if old and old[-1][1] > end:
            new.append((end, *old[-1][1:]))
        self._pieces[met] = new
        self._starts[met] = [piece[0] for piece in new]
        return [piece[2] for piece in old]
