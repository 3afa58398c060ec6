"""A set of integers, held as sorted disjoint ranges."""

from bisect import bisect_left, bisect_right


class Intervals:
    __slots__ = ("edges",)

    def __init__(self) -> None:
        self.edges: list[int] = []  # start, end, start, end, ...

    def add(self, start: int, end: int) -> None:
        edges = self.edges
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        # An even position lies outside every range, so there the range's end is a new edge.
        edges[first:last] = (start, end)[first % 2 : 2 - last % 2]

    def remove(self, start: int, end: int) -> None:
        edges = self.edges
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        edges[first:last] = (start, end)[1 - first % 2 : 1 + last % 2]

    def take(self, start: int, end: int) -> list[tuple[int, int]]:
        """Removes the range, and returns what the set had of it."""
        edges = self.edges
        at = bisect_right(edges, start)
        if at % 2 and end <= edges[at]:  # usually one range has it all
            low, high = edges[at - 1], edges[at]
            edges[at - 1 : at + 1] = (low, start, end, high)[
                2 * (low == start) : 2 + 2 * (end < high)
            ]
            return [(start, end)]
        if had := self.within(start, end):
            self.remove(start, end)
        return had

    def covers(self, start: int, end: int) -> bool:
        at = bisect_right(self.edges, start)
        return at % 2 == 1 and end <= self.edges[at]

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
        if not cut:
            return []
        cut[0], cut[-1] = max(cut[0], start), min(cut[-1], end)
        if len(cut) == 2:
            return [(cut[0], cut[1])]
        return list(zip(cut[::2], cut[1::2], strict=True))

    def meets(self, start: int, end: int) -> bool:
        return self.first_gap(start, end) != (start, end)
