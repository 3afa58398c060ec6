"""Phase 1 of fused attention: the heads and the tokens of each sequence in a batch."""

from typing import NamedTuple

from aclnn_emu._ops.old_kit import Arguments, Array, Layout, Shape, invalid, require_shape

LAYOUTS = ("BSH", "BSND", "BNSD", "BNSD_BSND")


class Heads(NamedTuple):
    batch: int
    heads: int
    tokens: int
    width: int


def heads_of(name: str, tensor: Layout, layout: str, count: int) -> Heads:
    shape = tensor.shape
    if layout == "BSH" and tensor.rank == 3 and not shape[2] % count:
        return Heads(shape[0], count, shape[1], shape[2] // count)
    if layout != "BSH" and tensor.rank == 4 and shape[layout.index("N")] == count:
        return Heads(shape[0], count, shape[layout.index("S")], shape[3])
    raise invalid(f"{name} is {tensor}, which is not {layout[:4]} with {count} heads")


def by_heads(array: Array, layout: str, count: int) -> Array:
    """A view as [batch, heads, tokens, width]."""
    if array.ndim == 3:
        return array.reshape(*array.shape[:2], count, array.shape[2] // count).swapaxes(1, 2)
    return array.swapaxes(1, 2) if layout == "BSND" else array


def shape_in(layout: str, heads: Heads) -> Shape:
    batch, count, tokens, width = heads
    if layout == "BSH":
        return batch, tokens, count * width
    return (batch, tokens, count, width) if layout.endswith("BSND") else heads


class Sequences(NamedTuple):
    layout: str
    queries: Heads
    key_heads: int
    value_width: int
    query_lengths: Shape
    key_lengths: Shape  # without the shared prefix
    prefix_length: int
    key_room: int  # the tokens that a mask or a scale must cover, without the shared prefix


def _lengths(a: Arguments, name: str, limits: Shape) -> Shape:
    given: Shape = a[name] or ()
    lengths = (given * len(limits) if len(given) == 1 else given or limits)[: len(limits)]
    if len(lengths) < len(limits):
        raise invalid(
            f"{a.name_of(name)} has {len(given)} values; allowed: 1, {len(limits)} or more"
        )
    for length, limit in zip(lengths, limits, strict=True):
        if not 0 <= length <= limit:
            raise invalid(f"{a.name_of(name)} holds {length}; allowed there: 0 to {limit}")
    return lengths


def _cache_heads(a: Arguments, name: str, layout: str, count: int) -> list[Heads]:
    if a.block_table:
        layout = "BSH" if a[name][0].rank == 3 else "BNSD"
    return [heads_of(f"{name}[{at}]", each, layout, count) for at, each in enumerate(a[name])]


def _key_limits(a: Arguments, keys: list[Heads], batch: int) -> Shape:
    if not a.block_table:
        if [each.batch for each in keys] not in ([batch], [1] * batch):
            raise invalid(f"key must be one tensor with a batch of {batch}, or {batch} with 1 each")
        return tuple(each.tokens for each in keys for _ in range(each.batch))
    if len(keys) > 1 or a.key_prefix or not a.key_lengths:
        needs = "one key tensor, actualSeqLengthsKvOptional, and no shared prefix"
        raise invalid(f"blockTableOptional needs {needs}")
    if a.blockSize < 1 or keys[0].tokens != a.blockSize:
        raise invalid(f"blockSize is {a.blockSize}, but a block of key has {keys[0].tokens} tokens")
    if a.block_table.rank != 2 or a.block_table.shape[0] != batch:
        raise invalid(f"blockTableOptional is {a.block_table}; it needs {batch} rows of blocks")
    return (a.block_table.shape[1] * a.blockSize,) * batch


def _prefix_length(a: Arguments, layout: str, key: Heads, value: Heads) -> int:
    if bool(a.key_prefix) != bool(a.value_prefix):
        raise invalid("keySharedPrefixOptional and valueSharedPrefixOptional go together")
    if not a.key_prefix:
        return 0
    tokens = heads_of(a.name_of("key_prefix"), a.key_prefix, layout, key.heads).tokens
    for name, heads in (("key_prefix", key), ("value_prefix", value)):
        shape = shape_in(layout[:4], heads._replace(batch=1, tokens=tokens))
        require_shape(a.name_of(name), a[name], tuple(shape))
    return _lengths(a, "prefix_length", (tokens,))[0]


def plan_sequences(a: Arguments) -> None:
    layout, count = a.inputLayout or "BSH", a.numKeyValueHeads or a.numHeads
    if layout not in LAYOUTS:
        raise invalid(f"inputLayout is {layout!r}; allowed: {', '.join(LAYOUTS)}")
    if min(a.numHeads, count) < 1 or a.numHeads % count:
        raise invalid(
            f"numHeads is {a.numHeads}; it must be a multiple of numKeyValueHeads, {count}"
        )
    if not a.key or len(a.key) != len(a.value):
        raise invalid(f"key has {len(a.key)} tensors and value {len(a.value)}; each needs as many")
    queries = heads_of("query", a.query, layout, a.numHeads)
    keys, values = (_cache_heads(a, name, layout, count) for name in ("key", "value"))
    for at, (key, value) in enumerate(zip(keys, values, strict=True)):
        if key.width != queries.width or value != key._replace(width=values[0].width):
            given = f"query is {a.query}, key[{at}] is {a.key[at]} and value[{at}] is {a.value[at]}"
            raise invalid(f"{given}, which do not match")
    limits = _key_limits(a, keys, queries.batch)
    key_lengths = _lengths(a, "key_lengths", limits)
    whole = (queries.tokens,) * queries.batch
    a.sequences = Sequences(
        layout,
        queries,
        count,
        values[0].width,
        _lengths(a, "query_lengths", whole) if queries.tokens > 1 else whole,
        key_lengths,
        _prefix_length(a, layout, keys[0], values[0]),
        max(limits if a.key_padding and not a.block_table else key_lengths),
    )
    result = shape_in(layout, queries._replace(width=values[0].width))
    require_shape("attentionOut", a.attentionOut, tuple(result))
