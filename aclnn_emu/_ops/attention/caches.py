"""Reads the keys or the values of one sequence: listed, paged, quantised or with a prefix."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.layouts import by_heads
from aclnn_emu._ops.attention.paging import Pages, from_strips, pieces
from aclnn_emu._ops.attention.scales import Scaling, spread
from aclnn_emu._ops.attention.sequences import NZ_RANK, Sequences, Tensors, cache_layout
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.kit import Array, TensorInfo
from aclnn_emu._ops.quantization.packed import words_to_int4

_CHUNK_ELEMENTS = 1 << 21


class Chunk(NamedTuple):
    """Consecutive keys of a sequence."""

    keys: range  # among all that the sequence attends to
    columns: slice  # in masks and scales
    is_shared: bool
    slots: Array  # in the prefix if it is shared, else in the cache


def pages_of(
    sequences: Sequences,
    launch: kit.Launch,
    infos: Tensors | TensorInfo | None,
    arrays: list[Array] | Array | None,
) -> list[Pages]:
    """Of each tensor that was given, as [blocks, tokens, heads, ...]."""
    if infos is None or arrays is None:
        return []
    listed = infos if isinstance(infos, tuple) else (infos,)
    found = []
    for info, array in zip(listed, arrays if isinstance(arrays, list) else [arrays], strict=True):
        if array.ndim == NZ_RANK:
            view = from_strips(array)
        else:
            layout = cache_layout(array.ndim, sequences.layout, sequences.is_paged)
            view = by_heads(array, layout, sequences.keys[0].heads).swapaxes(1, 2)
        found.append(Pages(info, view, launch))
    return found


class Cache:
    """The keys or the values of a batch. `prefix` and `rope` have one member or none."""

    def __init__(
        self,
        sequences: Sequences,
        members: list[Pages],
        prefix: list[Pages],
        rope: list[Pages],
        scaling: Scaling | None,
        scale: Array | None,
        offset: Array | None,
    ) -> None:
        self._sequences, self._members, self._prefix, self._rope = sequences, members, prefix, rope
        self._corrections = [
            (operation, scaling, scaling.table(given))
            for operation, given in ((np.add, offset), (np.multiply, scale))
            if scaling and given is not None
        ]

    def chunks(
        self, batch: int, start: int, seen: range, table: Array | None, table_name: str
    ) -> Iterator[Chunk]:
        """Those of the keys `seen`. The prefix comes first, and then the cache from `start`."""
        sequences, shared = self._sequences, self._sequences.prefix_length
        widest = sequences.keys[0].heads * max(sequences.queries.width, sequences.value_width)
        step = max(_CHUNK_ELEMENTS // max(sequences.queries.heads, widest), 1)
        for keys in pieces(range(seen.start, min(shared, seen.stop)), step):
            yield Chunk(keys, slice(keys.start, keys.stop), True, np.arange(keys.start, keys.stop))
        for keys in pieces(range(max(shared, seen.start), seen.stop), step):
            columns = slice(start + keys.start, start + keys.stop)
            slots = np.arange(columns.start, columns.stop) + (sequences.key_starts[batch] - shared)
            if table is not None:
                slots = self._members[0].slots(f"{table_name}[{batch}]", table[batch], slots)
            yield Chunk(keys, columns, False, slots)

    def read(self, batch: int, chunk: Chunk) -> Array:
        """[heads, tokens, width], in float32."""
        own = self._prefix if chunk.is_shared else [self._members[batch % len(self._members)]]
        parts = []
        for pages in own + self._rope:
            rows = pages.read(chunk.slots)
            rows = words_to_int4(rows) if rows.dtype == np.int32 else rows
            parts.append(kit.convert(rows, FLOAT32).reshape(*rows.shape[:2], -1))
        values = np.concatenate(parts, -1) if self._rope else parts[0]
        for operation, scaling, table in self._corrections:
            factors = scaling.factors(table, batch, chunk.columns, chunk.slots)
            operation(values, spread(factors, values.shape[-1]), out=values)
        return values.swapaxes(0, 1)

    def report(self) -> None:
        for pages in self._members + self._prefix + self._rope:
            pages.report()
