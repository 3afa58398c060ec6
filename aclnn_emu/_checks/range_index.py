"""Finds the ranges that overlap a range, at a cost that does not grow with the others."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

V = TypeVar("V")


class RangeIndex(Generic[V]):
    """Each range sits in one cell of a grid whose cells are just wider than it."""

    __slots__ = ("values", "_levels")

    def __init__(self) -> None:
        self.values: OrderedDict[Hashable, V] = OrderedDict()  # the oldest first
        self._levels: dict[int, dict[int, dict[Hashable, tuple[int, int]]]] = {}

    def add(self, key: Hashable, start: int, end: int, value: V) -> None:
        level = (end - start).bit_length()
        self._levels.setdefault(level, {}).setdefault(start >> level, {})[key] = (start, end)
        self.values[key] = value

    def remove(self, key: Hashable, start: int, end: int) -> None:
        level = (end - start).bit_length()
        cells = self._levels[level]
        del cells[start >> level][key], self.values[key]
        if not cells[start >> level]:
            del cells[start >> level]

    def overlapping(self, start: int, end: int) -> Iterator[V]:
        for level, cells in self._levels.items():
            nearby = range((start >> level) - 1, (end >> level) + 1)
            for cell in nearby if len(nearby) < len(cells) else cells:
                for key, (low, high) in cells.get(cell, {}).items():
                    if low < end and start < high:
                        yield self.values[key]
