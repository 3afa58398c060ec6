"""The sequences of the indexers and of sparse attention, whose lengths lie on the device."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from aclnn_emu._nn.layout import FORMATS, LIKE_ND
from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.layouts import Heads, heads_of
from aclnn_emu._ops.attention.paging import Pages, packed_spans, require_dense_from
from aclnn_emu._ops.experts.limits import ARGUMENTS
from aclnn_emu._ops.kit import Array, Indices, TensorInfo, invalid

_UNBOUNDED = 2**63 - 1
_LARGEST_BLOCK = 1024
_FORMATS = sorted(FORMATS[each] for each in LIKE_ND)
CAUSAL = 3
ANY_RANK = 25  # of the lengths, and of what a kernel does not read: all that a shape can hold


def optional_ints(name: str, alias: str) -> Indices:
    return Indices(f"{name}Optional", kit.dtypes("INT32"), optional=True, alias=alias)


def layout_names(key: str) -> tuple[kit.Text, kit.Text]:
    return (
        kit.Text("layoutQueryOptional", "char *", alias="query_layout"),
        kit.Text(f"layout{key}Optional", "char *", alias="key_layout"),
    )


MODES = tuple(map(kit.Value, ("sparseMode", "preTokens", "nextTokens")))


class Sequence(NamedTuple):
    rows: range  # among the queries of the whole batch
    slots: Array  # of its keys
    seen: Array  # how many of those each query sees


class Lengths(NamedTuple):
    """Where each sequence's tokens lie in one tensor."""

    name: str
    layout: str
    room: int  # the tokens of a sequence, or with TND of them all

    def spans(self, given: Array | None, count: int) -> list[range]:
        given = None if given is None else given.ravel()
        if self.layout == "TND" and given is not None:
            return packed_spans(self.name, np.r_[0, given], self.room)
        lengths = np.full(count, self.room) if given is None else given
        pairs = enumerate(kit.checked(self.name, lengths, self.room + 1).tolist())
        step = self.room if self.layout == "BSND" else 0
        return [range(at * step, at * step + length) for at, length in pairs]


class Batch(NamedTuple):
    size: int
    queries: Lengths
    keys: Lengths
    is_causal: bool

    def pages(self, info: TensorInfo, array: Array, launch: kit.Launch) -> Pages:
        """Of the keys, or of a tensor that is laid out as they are."""
        return Pages(info, array[None] if self.keys.layout == "TND" else array, launch)

    def sequences(
        self,
        query_lengths: Array | None,
        key_lengths: Array | None,
        table: Array | None,
        keys: Pages,
    ) -> Iterator[Sequence]:
        spans = (
            self.queries.spans(query_lengths, self.size),
            self.keys.spans(key_lengths, self.size),
        )
        for number, (rows, span) in enumerate(zip(*spans, strict=True)):
            if not rows:
                continue
            slots, seen = np.arange(span.start, span.stop), np.full(len(rows), len(span))
            if table is not None:
                slots = keys.slots(f"blockTableOptional[{number}]", table[number], slots)
            if self.is_causal:
                seen = np.maximum(seen - np.arange(len(rows))[::-1], 0)
            yield Sequence(rows, slots, seen)


def _heads(
    query: TensorInfo, key: TensorInfo, query_layout: str, key_layout: str, is_packed: bool
) -> tuple[Heads, Heads]:
    if query_layout not in ("BSND", "TND") or key_layout not in (query_layout, "PA_BSND"):
        given = f"the layouts are {query_layout!r} and {key_layout!r}"
        raise invalid(f"{given}; the query's is BSND or TND, and the key's that or PA_BSND")
    kit.require_not_empty(query, key if key_layout == "PA_BSND" else None)
    queries = heads_of(query, query_layout, query.shape[-2] if query.rank > 1 else 1)
    keys = heads_of(key, key_layout.removeprefix("PA_"), 1)
    is_as_wide = is_packed or keys.width == queries.width
    # The tilings of the quantised operators do not compare the batches.
    is_enough = (
        keys.batch == queries.batch if key.dtype in kit.FLOATS else keys.batch >= queries.batch
    )
    if not is_as_wide or (key_layout == "BSND" and not is_enough):
        raise invalid(f"query is {query} and key is {key}, which do not match")
    return queries, keys


def require_like_nd(*tensors: TensorInfo | None) -> None:
    """These operators wrap generated functions, which find their kernels by format."""
    for each in tensors:
        ARGUMENTS.format(each, *_FORMATS)


def require_usual_strides(tensor: TensorInfo, axes: slice) -> None:
    if tensor.size and tensor.strides[axes] != kit.row_major(tensor.shape)[axes]:
        wanted = f"here a card needs it contiguous from axis {axes.start} on, even at a size of 1"
        raise invalid(f"{tensor.name} has strides {list(tensor.strides)}; {wanted}")


def _batch(
    query: TensorInfo,
    key: TensorInfo,
    query_lengths: TensorInfo | None,
    key_lengths: TensorInfo | None,
    block_table: TensorInfo | None,
    query_layout: str | None,
    key_layout: str | None,
    sparseMode: int,
    preTokens: int,
    nextTokens: int,
    planning: kit.Planning,
    chip: kit.Chip,
    is_packed: bool,
) -> Batch:
    query_layout, key_layout = ("BSND" if x is None else x for x in (query_layout, key_layout))
    queries, keys = _heads(query, key, query_layout, key_layout, is_packed)
    names = planning.name_of("query_lengths"), planning.name_of("key_lengths")
    size = query_lengths.size if query_lengths and query_layout == "TND" else queries.batch
    for name, given, layout in zip(
        names, (query_lengths, key_lengths), (query_layout, key_layout), strict=True
    ):
        if not given and layout != "BSND":
            raise invalid(f"the layout {layout} needs {name}")
        if given and given.size != size:
            raise invalid(f"{name} is {given}; it needs {size} values, one a sequence")
    rows = block_table.shape[:-1] if block_table else None
    if rows != ((size,) if key_layout == "PA_BSND" else None):
        raise invalid(f"blockTableOptional goes with PA_BSND, and only so; it has {size} rows")
    if sparseMode not in (0, CAUSAL):
        raise invalid(f"sparseMode is {sparseMode}; allowed: 0, {CAUSAL}")
    if preTokens != _UNBOUNDED or nextTokens != _UNBOUNDED:
        raise invalid(f"preTokens is {preTokens} and nextTokens {nextTokens}; both are INT64_MAX")
    if block_table and (keys.tokens % 16 or keys.tokens > _LARGEST_BLOCK):
        raise invalid(f"key is {key}; a block has a multiple of 16 tokens, up to {_LARGEST_BLOCK}")
    kit.require_not_empty(query_lengths, key_lengths)
    if chip.has_register_kernels:
        require_dense_from(int(bool(block_table)), key)
        if not block_table and key.strides[0]:  # as in lightning_indexer_tiling.cpp
            require_usual_strides(key, slice(0, 1))
    room = keys.tokens * (block_table.shape[1] if block_table else 1)
    lengths = Lengths(names[0], query_layout, queries.tokens), Lengths(names[1], key_layout, room)
    return Batch(size, *lengths, sparseMode == CAUSAL)


def require_heads(query: TensorInfo, allowed: Collection[int], chip: kit.Chip) -> None:
    if query.shape[-2] not in allowed:
        listed = f"1 to {max(allowed)}" if isinstance(allowed, range) else list(allowed)
        raise invalid(f"query is {query}; the heads allowed on {chip.family} are {listed}")


def keys_on_950(key: TensorInfo, chip: kit.Chip) -> None:
    """Only the tilings of the operators that are not quantised ask for this."""
    if chip.has_register_kernels and key.dtype in kit.FLOATS:
        kit.require_not_empty(key)


def require_unpaged(name: str, is_wanted: bool, block_table: TensorInfo | None) -> None:
    if is_wanted and block_table:
        raise invalid(f"{name} is true, which a card does not take with PA_BSND")


plan_batch = partial(_batch, is_packed=False)
plan_packed_batch = partial(_batch, is_packed=True)  # the keys are those of tile_rows.py
