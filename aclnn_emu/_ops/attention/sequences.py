"""Phase 1 of fused attention: the heads and the tokens of each sequence in a batch."""

from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Shape, TensorInfo, invalid

Tensors = tuple[TensorInfo, ...]
LAYOUTS = ("BSH", "BSND", "BNSD", "BNSD_BSND")
_LARGEST_BATCH = 65536


class Heads(NamedTuple):
    batch: int
    heads: int
    tokens: int
    width: int


def heads_of(tensor: TensorInfo, layout: str, count: int) -> Heads:
    shape = tensor.shape
    if layout == "BSH" and tensor.rank == 3 and not shape[2] % count:
        return Heads(shape[0], count, shape[1], shape[2] // count)
    if layout != "BSH" and tensor.rank == 4 and shape[layout.index("N")] == count:
        return Heads(shape[0], count, shape[layout.index("S")], shape[3])
    raise invalid(f"{tensor.name} is {tensor}, which is not {layout[:4]} with {count} heads")


def by_heads(array: Array, layout: str, count: int) -> Array:
    """A view as [batch, heads, tokens, width]. All of TND's tokens are one batch."""
    if layout == "TND":
        return array.swapaxes(0, 1)[None]
    if layout == "SBH":
        array = array.swapaxes(0, 1)
    if array.ndim == 3:
        return array.reshape(*array.shape[:2], count, array.shape[2] // count).swapaxes(1, 2)
    return array.swapaxes(1, 2) if layout == "BSND" else array


def shape_in(layout: str, heads: Heads) -> Shape:
    batch, count, tokens, width = heads
    if layout == "TND":
        return tokens, count, width
    if layout == "SBH":
        return tokens, batch, count * width
    if layout == "BSH":
        return batch, tokens, count * width
    return (batch, tokens, count, width) if layout.endswith("BSND") else tuple(heads)


class Sequences(NamedTuple):
    layout: str
    queries: Heads
    key_heads: int
    value_width: int
    query_lengths: Shape
    key_lengths: Shape  # without the shared prefix
    prefix_length: int
    key_room: int  # the tokens that a mask or a scale must cover, without the shared prefix
    may_pad_queries: bool  # a padding size counts only beside lengths
    may_pad_keys: bool


def _lengths(name: str, given: Shape | None, limits: Shape) -> Shape:
    given = given or ()
    lengths = (given * len(limits) if len(given) == 1 else given or limits)[: len(limits)]
    if len(lengths) < len(limits):
        raise invalid(f"{name} has {len(given)} values; allowed: 1, {len(limits)} or more")
    for length, limit in zip(lengths, limits, strict=True):
        if not 0 <= length <= limit:
            raise invalid(f"{name} holds {length}; allowed there: 0 to {limit}")
    return lengths


def _layout_and_key_heads(
    inputLayout: str | None, numHeads: int, numKeyValueHeads: int
) -> tuple[str, int]:
    layout, count = inputLayout or "BSH", numKeyValueHeads or numHeads
    if layout not in LAYOUTS:
        raise invalid(f"inputLayout is {layout!r}; allowed: {', '.join(LAYOUTS)}")
    if min(numHeads, count) < 1 or numHeads % count:
        raise invalid(f"numHeads is {numHeads}; it must be a multiple of numKeyValueHeads, {count}")
    return layout, count


def _heads(
    query: TensorInfo,
    key: Tensors,
    value: Tensors,
    block_table: TensorInfo | None,
    layout: str,
    numHeads: int,
    key_heads: int,
) -> tuple[Heads, list[Heads], int]:
    """Those of the query and of each key tensor, and the width of a value."""

    def of_cache(tensors: Tensors) -> list[Heads]:
        paged = "BSH" if tensors[0].rank == 3 else "BNSD"
        return [heads_of(each, paged if block_table else layout, key_heads) for each in tensors]

    if not key or len(key) != len(value):
        raise invalid(f"key has {len(key)} tensors and value {len(value)}; each needs as many")
    queries, keys, values = heads_of(query, layout, numHeads), of_cache(key), of_cache(value)
    for at, each in enumerate(keys):
        if each.width != queries.width or values[at] != each._replace(width=values[0].width):
            given = f"query is {query}, key[{at}] is {key[at]} and value[{at}] is {value[at]}"
            raise invalid(f"{given}, which do not match")
    return queries, keys, values[0].width


def _key_limits(
    queries: Heads,
    keys: list[Heads],
    block_table: TensorInfo | None,
    blockSize: int,
    key_prefix: TensorInfo | None,
    key_lengths: Shape | None,
) -> Shape:
    batch = queries.batch
    if batch > _LARGEST_BATCH:
        raise invalid(f"query has a batch of {batch}; allowed: at most {_LARGEST_BATCH}")
    if not block_table:
        sizes = [each.batch for each in keys]
        if sizes != [batch] and (len(sizes) != batch or set(sizes) != {1}):
            raise invalid(f"key must be one tensor with a batch of {batch}, or {batch} with 1 each")
        return tuple(each.tokens for each in keys for _ in range(each.batch))
    if len(keys) > 1 or key_prefix or not key_lengths:
        needs = "one key tensor, actualSeqLengthsKvOptional, and no shared prefix"
        raise invalid(f"blockTableOptional needs {needs}")
    if blockSize < 1 or keys[0].tokens != blockSize:
        raise invalid(f"blockSize is {blockSize}, but a block of key has {keys[0].tokens} tokens")
    if block_table.rank != 2 or block_table.shape[0] != batch:
        raise invalid(f"blockTableOptional is {block_table}; it needs {batch} rows of blocks")
    return (block_table.shape[1] * blockSize,) * batch


def _key_lengths(
    key_lengths: Shape | None,
    limits: Shape,
    key_padding: TensorInfo | None,
    block_table: TensorInfo | None,
) -> tuple[Shape, int, bool]:
    """With the room that they have, and whether they end before a padding."""
    lengths = _lengths("actualSeqLengthsKvOptional", key_lengths, limits)
    is_padded = bool(key_padding and not block_table)
    return lengths, max(limits if is_padded else lengths), is_padded and bool(key_lengths)


def _query_lengths(query_lengths: Shape | None, queries: Heads) -> tuple[Shape, bool]:
    """With whether they were given. A decoding step ignores them."""
    given = query_lengths if queries.tokens > 1 else None
    return _lengths("actualSeqLengthsOptional", given, (queries.tokens,) * queries.batch), bool(
        given
    )


def _prefix_length(
    key_prefix: TensorInfo | None,
    value_prefix: TensorInfo | None,
    prefix_length: Shape | None,
    layout: str,
    keys: list[Heads],
    value_width: int,
) -> int:
    if bool(key_prefix) != bool(value_prefix):
        raise invalid("keySharedPrefixOptional and valueSharedPrefixOptional go together")
    if not key_prefix:
        return 0
    heads = heads_of(key_prefix, layout, keys[0].heads)._replace(batch=1, width=keys[0].width)
    kit.require_shape(key_prefix, shape_in(layout[:4], heads))
    kit.require_shape(value_prefix, shape_in(layout[:4], heads._replace(width=value_width)))
    return _lengths("actualSharedPrefixLenOptional", prefix_length, (heads.tokens,))[0]


def _out_shape(attentionOut: TensorInfo, layout: str, queries: Heads, value_width: int) -> None:
    kit.require_shape(attentionOut, shape_in(layout, queries._replace(width=value_width)))


PLAN_SEQUENCES: list[kit.Function] = [
    kit.provide(("layout", "key_heads"), _layout_and_key_heads),
    kit.provide(("queries", "keys", "value_width"), _heads),
    kit.provide("limits", _key_limits),
    kit.provide(("key_lengths", "key_room", "may_pad_keys"), _key_lengths),
    kit.provide(("query_lengths", "may_pad_queries"), _query_lengths),
    kit.provide("prefix_length", _prefix_length),
    _out_shape,
    kit.provide("sequences", Sequences),
]
