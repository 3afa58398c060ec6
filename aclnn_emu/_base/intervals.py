"""A set of integers, held as sorted disjoint ranges."""

from bisect import bisect_left, bisect_right


class Intervals:
    __slots__ = ("edges",)

    def __init__(self) -> None:
        self.edges: list[int] = []  # start, end, start, end, ...

    def add(self, start: int, end: int) -> None:
        self._assign(start, end, inside=True)

    def remove(self, start: int, end: int) -> None:
        self._assign(start, end, inside=False)

    def _assign(self, start: int, end: int, inside: bool) -> None:
        edges = self.edges
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        # An even position lies outside every range.
        opening = [start] if first % 2 != inside else []
        edges[first:last] = [*opening, end] if last % 2 != inside else opening

    def first_gap(self, start: int, end: int) -> tuple[int, int] | None:
        """The first part of the range that the set lacks."""
        edges = self.edges
        position = bisect_right(edges, start)
        if position % 2:
            start = edges[position]
            if start >= end:
                return None
            position += 1
        return start, min(end, edges[position]) if position < len(edges) else end

    def within(self, start: int, end: int) -> list[tuple[int, int]]:
        """The set's ranges, cut to this one."""
        edges = self.edges
        cut = edges[bisect_right(edges, start) & ~1 : (bisect_left(edges, end) + 1) & ~1]
        return [
            (max(low, start), min(high, end)) for low, high in zip(cut[::2], cut[1::2], strict=True)
        ]

    def meets(self, start: int, end: int) -> bool:
        return self.first_gap(start, end) != (start, end)
