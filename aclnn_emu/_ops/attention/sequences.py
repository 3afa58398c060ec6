"""Phase 1 of fused attention: the heads and the tokens of each sequence in a batch."""

import itertools
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.layouts import Heads, heads_of, shape_in
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

Tensors = tuple[TensorInfo, ...]
_LAYOUTS = (
    *("BSH", "BSND", "BNSD", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD"),
    *("BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "NSD", "TND", "NTD", "TND_NTD", "NTD_TND"),
)
_LARGEST_BATCH = 65536
NZ_RANK = 5


class Sequences(NamedTuple):
    layout: str
    out_layout: str
    queries: Heads
    keys: tuple[Heads, ...]  # of each tensor in the list; a paged one's batch is its blocks
    value_width: int
    is_paged: bool
    query_starts: Shape
    query_lengths: Shape
    key_starts: Shape  # slots, unless the cache is paged
    key_lengths: Shape  # without the shared prefix
    prefix_length: int
    key_room: int  # the tokens that a mask or a scale must cover, without the shared prefix
    may_pad_queries: bool  # a padding size counts only beside lengths
    may_pad_keys: bool

    @property
    def is_packed(self) -> bool:
        return "T" in self.layout

    @property
    def size(self) -> int:
        return len(self.query_lengths)

    @property
    def padded_keys(self) -> int:
        """The keys of the longest tensor, or the longest paged sequence in whole blocks."""
        tokens = max(each.tokens for each in self.keys)
        return tokens * -(-max(self.key_lengths) // tokens) if self.is_paged else tokens


def cache_layout(rank: int, layout: str, is_paged: bool) -> str:
    return layout if not is_paged else "BSH" if rank == 3 else "BNSD"


def _cache_heads(tensor: TensorInfo, layout: str, is_paged: bool, count: int) -> Heads:
    if is_paged and tensor.rank == NZ_RANK and tensor.shape[1] == count:
        blocks, _, strips, tokens, width = tensor.shape
        heads = Heads(blocks, count, tokens, strips * width)
    else:
        heads = heads_of(tensor, cache_layout(tensor.rank, layout, is_paged), count)
    return heads._replace(width=8 * heads.width) if tensor.dtype is DType.INT32 else heads


def _lengths(name: str, given: Shape | None, limits: Shape) -> Shape:
    given = given or ()
    lengths = (given * len(limits) if len(given) == 1 else given or limits)[: len(limits)]
    if len(lengths) < len(limits):
        raise invalid(f"{name} has {len(given)} values; allowed: 1, {len(limits)} or more")
    for length, limit in zip(lengths, limits, strict=True):
        if not 0 <= length <= limit:
            raise invalid(f"{name} holds {length}; allowed there: 0 to {limit}")
    return lengths


def _packed(name: str, ends: Shape | None, count: int, tokens: int) -> tuple[Shape, Shape]:
    """The starts and the lengths of sequences that follow one another."""
    if not ends or len(ends) < count:
        raise invalid(f"with a T in the layout, {name} needs the end of each sequence")
    edges = (0, *ends[:count])
    if sorted(edges) != list(edges) or edges[-1] > tokens:
        raise invalid(f"{name} is {list(ends)}; it must be a running sum, of at most {tokens}")
    return edges[:-1], tuple(end - start for start, end in itertools.pairwise(edges))


def _layouts(inputLayout: str | None) -> tuple[str, str]:
    layout = "BSH" if inputLayout is None else inputLayout
    if layout not in _LAYOUTS:
        raise invalid(f"inputLayout is {layout!r}; allowed: {', '.join(_LAYOUTS)}")
    names = layout.split("_")
    return names[0], names[-1]


def _heads(
    query: TensorInfo,
    key_list: Tensors,
    value_list: Tensors,
    is_paged: bool,
    layout: str,
    numHeads: int,
    numKeyValueHeads: int,
) -> tuple[Heads, tuple[Heads, ...], int]:
    """Those of the query and of each key tensor, and the width of a value."""
    key, value, count = key_list, value_list, numKeyValueHeads or numHeads
    if min(numHeads, count) < 1 or numHeads % count:
        raise invalid(f"numHeads is {numHeads}; it must be a multiple of numKeyValueHeads, {count}")
    if not key or len(key) != len(value):
        raise invalid(f"key has {len(key)} tensors and value {len(value)}; each needs as many")
    queries = heads_of(query, layout, numHeads)
    if queries.batch > _LARGEST_BATCH:
        raise invalid(f"query has a batch of {queries.batch}; allowed: at most {_LARGEST_BATCH}")
    keys, values = (
        tuple(_cache_heads(each, layout, is_paged, count) for each in tensors)
        for tensors in (key, value)
    )
    for at, each in enumerate(keys):
        if each.width != queries.width or values[at] != each._replace(width=values[0].width):
            given = f"query is {query}, key[{at}] is {key[at]} and value[{at}] is {value[at]}"
            raise invalid(f"{given}, which do not match")
    return queries, keys, values[0].width


def _query_spans(
    query_lengths: Shape | None,
    queries: Heads,
    layout: str,
    steps_have_lengths: bool,
    planning: kit.Planning,
) -> tuple[Shape, Shape, bool]:
    """With whether a padding may count. Some kernels ignore the lengths of a decoding step."""
    name = planning.name_of("query_lengths")
    if "T" not in layout:
        given = query_lengths if queries.tokens > 1 or steps_have_lengths else None
        lengths = _lengths(name, given, (queries.tokens,) * queries.batch)
        return (0,) * queries.batch, lengths, bool(given)
    starts, lengths = _packed(name, query_lengths, len(query_lengths or ()), queries.tokens)
    return starts, lengths, False


def _paged_limits(
    query_lengths: Shape,
    keys: tuple[Heads, ...],
    block_table: TensorInfo | None,
    blockSize: int,
    key_prefix: TensorInfo | None,
    key_lengths: Shape | None,
    planning: kit.Planning,
) -> Shape:
    if not block_table:
        return ()
    batch = len(query_lengths)
    if len(keys) > 1 or key_prefix or not key_lengths:
        needs = f"one key tensor, {planning.name_of('key_lengths')}, and no shared prefix"
        raise invalid(f"{block_table.name} needs {needs}")
    if blockSize < 1 or keys[0].tokens != blockSize:
        raise invalid(f"blockSize is {blockSize}, but a block of key has {keys[0].tokens} tokens")
    if block_table.rank != 2 or block_table.shape[0] < batch:
        raise invalid(f"{block_table.name} is {block_table}; it needs {batch} rows of blocks")
    return (block_table.shape[1] * blockSize,) * batch


def _key_spans(
    key_lengths: Shape | None,
    keys: tuple[Heads, ...],
    paged_limits: Shape,
    query_lengths: Shape,
    layout: str,
    key_padding: TensorInfo | None,
    planning: kit.Planning,
) -> tuple[Shape, Shape, int, bool]:
    """With the room that they have, and whether they end before a padding."""
    name, batch = planning.name_of("key_lengths"), len(query_lengths)
    if paged_limits:
        lengths = _lengths(name, key_lengths, paged_limits)
        return (0,) * batch, lengths, max(lengths), False
    if "T" in layout and len(keys) == 1:
        starts, lengths = _packed(name, key_lengths, batch, keys[0].tokens)
        return starts, lengths, max(lengths), False
    if [each.batch for each in keys] not in ([batch], [1] * batch):
        raise invalid(f"key must be one tensor with a batch of {batch}, or {batch} with 1 each")
    limits = tuple(each.tokens for each in keys for _ in range(each.batch))
    starts = tuple(at * each.tokens for each in keys for at in range(each.batch))
    lengths = _lengths(name, key_lengths, limits)
    may_pad = bool(key_padding and key_lengths) and len(keys) == 1
    return starts, lengths, max(limits if key_padding else lengths), may_pad


def _prefix_length(
    key_prefix: TensorInfo | None,
    value_prefix: TensorInfo | None,
    prefix_length: Shape | None,
    layout: str,
    keys: tuple[Heads, ...],
    value_width: int,
) -> int:
    if not (key_prefix and value_prefix):
        return 0
    wanted = _cache_heads(key_prefix, layout, False, keys[0].heads)._replace(batch=1)
    words = 8 if key_prefix.dtype is DType.INT32 else 1
    for prefix, width in ((key_prefix, keys[0].width), (value_prefix, value_width)):
        kit.require_shape(prefix, shape_in(layout, wanted._replace(width=width // words)))
    name = "actualSharedPrefixLenOptional"
    if prefix_length and len(prefix_length) > 1:
        raise invalid(f"{name} has {len(prefix_length)} values; all sequences share one")
    return _lengths(name, prefix_length, (wanted.tokens,))[0]


def _rope_shapes(
    query_rope: TensorInfo | None, key_rope: TensorInfo | None, sequences: Sequences
) -> None:
    if not (query_rope and key_rope):
        return
    if len(sequences.keys) > 1 or sequences.prefix_length:
        raise kit.left_out("keyRopeOptional beside a list of keys or a shared prefix")
    layout, queries, keys = sequences.layout, sequences.queries, sequences.keys[0]
    width = heads_of(query_rope, layout, queries.heads).width
    kit.require_shape(query_rope, shape_in(layout, queries._replace(width=width)))
    if _cache_heads(key_rope, layout, sequences.is_paged, keys.heads) != keys._replace(width=width):
        raise invalid(f"{key_rope.name} is {key_rope}; it must be as key, with a width of {width}")


def _out_shape(attentionOut: TensorInfo, out_layout: str, queries: Heads, value_width: int) -> None:
    kit.require_shape(attentionOut, shape_in(out_layout, queries._replace(width=value_width)))


PLAN_SEQUENCES: list[kit.Function] = [
    kit.provide(("layout", "out_layout"), _layouts),
    kit.provide("is_paged", lambda block_table: bool(block_table)),
    kit.provide(("queries", "keys", "value_width"), _heads),
    kit.provide(("query_starts", "query_lengths", "may_pad_queries"), _query_spans),
    kit.provide("paged_limits", _paged_limits),
    kit.provide(("key_starts", "key_lengths", "key_room", "may_pad_keys"), _key_spans),
    kit.provide("prefix_length", _prefix_length),
    _out_shape,
    kit.provide("sequences", Sequences),
    _rope_shapes,
]
