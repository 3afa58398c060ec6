"""The sizes of attention for training, and where each sequence of its batch lies."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.layouts import Heads, by_heads, shape_in
from aclnn_emu._ops.kit import Array, Shape, TensorInfo, invalid

_LAYOUTS = ("BSH", "SBH", "BSND", "BNSD", "TND")
_ENDS = "actualSeqQLenOptional", "actualSeqKvLenOptional"
_WIDEST = 768
RANDOM_BYTES = 16  # in one block of the generator; each row of scores starts a new block


def rejected(message: str) -> kit.Failure:
    """These operators report what their tiling refuses as a null result."""
    return kit.Failure(kit.Status.PARAM_NULLPTR, message)


def present(tensor: TensorInfo | None) -> TensorInfo | None:
    """An optional tensor without dimensions counts as left out."""
    return tensor if tensor and tensor.rank else None


class Sequence(NamedTuple):
    number: int
    batch: int  # with the two slices, its place in a view by heads
    rows: slice
    columns: slice
    queries: int
    keys: int
    scores_before: int  # of one head, in the earlier sequences
    blocks_before: int  # the same in blocks of random bytes


class Tile(NamedTuple):
    """Some of a sequence's scores. Rows and columns count from the start of the sequence."""

    sequence: Sequence
    heads: slice
    rows: slice
    columns: slice


class Batch(NamedTuple):
    layout: str
    queries: Heads
    keys: Heads
    value_width: int
    lengths: tuple[tuple[int, int], ...]  # of queries and keys; only for TND

    @property
    def is_packed(self) -> bool:
        return self.layout == "TND"

    @property
    def size(self) -> int:
        return len(self.lengths) if self.is_packed else self.queries.batch

    @property
    def has_scores(self) -> bool:
        return 0 not in (*self.queries, *self.keys)

    @property
    def distinct_lengths(self) -> tuple[tuple[int, int], ...]:
        """Phase 1 takes these, so that its time does not grow with a tensor's size."""
        return self.lengths or ((self.queries.tokens, self.keys.tokens),)

    @property
    def longest(self) -> tuple[int, int]:
        queries, keys = zip(*self.distinct_lengths, strict=True)
        return max(queries), max(keys)

    @property
    def totals(self) -> tuple[int, int]:
        queries, keys = zip(*self.distinct_lengths, strict=True)
        return sum(queries), sum(keys)

    @property
    def is_even(self) -> bool:
        return len(set(self.distinct_lengths) - {(0, 0)}) <= 1

    @property
    def scores(self) -> int:
        one_head = sum(queries * keys for queries, keys in self.distinct_lengths)
        return one_head * self.queries.heads * self.queries.batch

    @property
    def out_shape(self) -> Shape:
        return shape_in(self.layout, self.queries._replace(width=self.value_width))

    @property
    def statistics_shape(self) -> Shape:
        """Each row's maximum and sum is stored eight times."""
        return shape_in("TND" if self.is_packed else "BNSD", self.queries._replace(width=8))

    def of_queries(self, array: Array) -> Array:
        return by_heads(array, self.layout, self.queries.heads)

    def of_keys(self, array: Array) -> Array:
        return by_heads(array, self.layout, self.keys.heads)

    def sequences(self) -> Iterator[Sequence]:
        """Those that have scores."""
        row = column = scores = blocks = 0
        for number in range(self.size):
            queries, keys = self.distinct_lengths[number if self.is_packed else 0]
            place = slice(row, row + queries), slice(column, column + keys)
            if queries and keys:
                batch = 0 if self.is_packed else number
                yield Sequence(number, batch, *place, queries, keys, scores, blocks)
            if self.is_packed:
                row, column = row + queries, column + keys
            scores += queries * keys
            blocks += queries * -(-keys // RANDOM_BYTES)


def _heads(tensor: TensorInfo, layout: str, count: int) -> Heads:
    """`count` is for the layouts that do not show it."""
    if tensor.rank != len(layout):
        raise invalid(f"{tensor.name} is {tensor}; {layout} has {len(layout)} dimensions")
    sizes = dict(zip(layout.replace("T", "S"), tensor.shape, strict=True))
    if "H" in sizes:
        sizes |= {"N": count, "D": sizes["H"] // count if count else 0}
    return Heads(sizes.get("B", 1), sizes["N"], sizes["S"], sizes["D"])


def _lengths(
    name: str, ends: Shape, tensor: TensorInfo, error: Callable[[str], kit.Failure]
) -> list[int]:
    """Zeros after the last end stand for sequences that are left out."""
    lengths = [max(end - start, 0) for start, end in itertools.pairwise((0, *ends))]
    if sum(lengths) > tensor.shape[0]:
        raise error(f"{name} covers {sum(lengths)} tokens, but {tensor.name} is {tensor}")
    return lengths


def _count_for_gradient(query_ends: Shape, key_ends: Shape, chip: kit.Chip) -> int:
    """Of the sequences. A2's tiling drops those at the back whose two ends are both 0."""
    count = len(query_ends)
    if chip.has_buffer_kernels:
        while count > 1 and query_ends[count - 1] == key_ends[count - 1] == 0:
            count -= 1
    for name, ends in zip(_ENDS, (query_ends, key_ends), strict=True):
        falls = [end for start, end in itertools.pairwise(ends[:count]) if end < start]
        if any(falls) or (falls and chip.has_buffer_kernels):
            raise rejected(f"{name} is {list(ends)}; it may fall only to 0, along with the other")
    return count


def _packed_lengths(
    query: TensorInfo,
    key: TensorInfo,
    query_ends: Shape,
    key_ends: Shape,
    is_gradient: bool,
    chip: kit.Chip,
) -> tuple[tuple[int, int], ...]:
    if not query_ends or len(query_ends) != len(key_ends):
        given = f"{_ENDS[0]} has {len(query_ends)} values and {_ENDS[1]} {len(key_ends)}"
        raise rejected(f"{given}; TND needs the end of each sequence in both")
    error = invalid if is_gradient and chip.has_buffer_kernels else rejected
    queries = _lengths(_ENDS[0], query_ends, query, error)
    keys = _lengths(_ENDS[1], key_ends, key, error)
    is_short = sum(queries) < query.shape[0] and sum(keys) < key.shape[0]
    if chip.has_buffer_kernels and is_short and (query_ends[-1] or key_ends[-1]):
        given = f"{_ENDS[0]} ends at {query_ends[-1]}, but query is {query}"
        raise error(f"{given}; it holds running totals, and ends with 0 to leave tokens out")
    lengths = tuple(zip(queries, keys, strict=True))
    if is_gradient:
        return lengths[: _count_for_gradient(query_ends, key_ends, chip)]
    if not any(queries) or (chip.has_buffer_kernels and not any(keys)):
        raise rejected(f"{_ENDS[any(queries)]} covers no token; it needs at least 1")
    return lengths


def plan_batch(
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo,
    inputLayout: str,
    headNum: int,
    query_ends: Shape | None,
    key_ends: Shape | None,
    layouts: tuple[str, ...] | None,
    is_gradient: bool,
    chip: kit.Chip,
) -> Batch:
    layout = inputLayout if layouts or is_gradient else inputLayout.upper()
    allowed = layouts or _LAYOUTS
    if layout not in allowed:
        raise invalid(f"inputLayout is {inputLayout!r}; allowed: {', '.join(allowed)}")
    if headNum < 1:
        raise invalid(f"headNum is {headNum}; it must be positive")
    queries = _heads(query, layout, headNum)
    count = key.shape[-1] // queries.width if key.rank and queries.width else 0
    keys, values = _heads(key, layout, count), _heads(value, layout, count)
    given = f"query is {query}, {key.name} is {key} and value is {value}"
    if not keys.heads and "H" in layout:
        needs_heads = is_gradient and (key.shape[-1] or chip.has_buffer_kernels)
        if needs_heads or value.shape[-1] > key.shape[-1]:
            raise rejected(f"{given}, which leaves {key.name} without a head")
        keys, values = (each._replace(width=queries.width) for each in (keys, values))
    if keys.width != queries.width or values.width > keys.width:
        raise invalid(f"{given}; a key's head must be as wide as a query's, and a value's no wider")
    if queries.width > _WIDEST:
        raise invalid(f"query is {query}; a head is at most {_WIDEST} wide")
    if keys.batch != queries.batch or values[:3] != keys[:3]:
        raise (invalid if is_gradient else rejected)(f"{given}, which do not match in {layout}")
    batch = Batch(layout, queries, keys, values.width, ())
    if not queries.heads and is_gradient:
        raise rejected(f"query is {query}, which is not {layout} with a headNum of {headNum}")
    if not (query.size and key.size):
        if batch.is_packed and is_gradient and chip.has_buffer_kernels:  # it checks these first
            _packed_lengths(query, key, query_ends or (), key_ends or (), is_gradient, chip)
        return batch
    pairs = (query, queries._replace(heads=headNum)), (key, keys), (value, values)
    if any(tensor.shape != shape_in(layout, heads) for tensor, heads in pairs):
        raise rejected(f"{given}, which is not {layout} with a headNum of {headNum}")
    if headNum % keys.heads:
        raise rejected(f"headNum is {headNum}; it must be a multiple of the key's {keys.heads}")
    if batch.is_packed:
        lengths = _packed_lengths(query, key, query_ends or (), key_ends or (), is_gradient, chip)
        return batch._replace(lengths=lengths)
    return batch
