"""Computes attention, a sequence at a time, and a long one in slices of its queries."""

from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops.attention.caches import Cache
from aclnn_emu._ops.attention.sequences import Sequences, by_heads
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.old_kit import Array, Launch, Shape, convert

_SCORE_ELEMENTS = 1 << 21


class Band(NamedTuple):
    """The keys that a query sees, counted from its diagonal."""

    before: int
    after: int
    ends_together: bool  # the last query's diagonal is the last key; else the first's is the first


class _Optionals(NamedTuple):
    """The parameters after the mask, in their order."""

    query_lengths: Shape | None
    key_lengths: Shape | None
    deq_scale1: Array | None
    quant_scale1: Array | None
    deq_scale2: Array | None
    out_scale: Array | None
    out_offset: Array | None
    scale: Array | None
    offset: Array | None
    block_table: Array | None
    query_padding: Array | None
    key_padding: Array | None
    key_scale: Array | None
    key_offset: Array | None
    value_scale: Array | None
    value_offset: Array | None
    key_prefix: Array | None
    value_prefix: Array | None


def _caches(
    sequences: Sequences,
    key: list[Array],
    value: list[Array],
    given: _Optionals,
    shapes: list[Shape],
) -> list[Cache]:
    """Separate scales for keys and values take precedence over the joint ones."""
    scales, offsets = [given.key_scale, given.value_scale], [given.key_offset, given.value_offset]
    if given.key_scale is None and given.scale is not None:
        scales = list(given.scale)
        offsets = [None, None] if given.offset is None else list(given.offset)
    prefixes = (given.key_prefix, given.value_prefix)
    return [
        Cache(
            sequences, tensors, prefixes[at], given.block_table, scales[at], offsets[at], shapes[at]
        )
        for at, tensors in enumerate((key, value))
    ]


def _tokens_held(key: list[Array], sequences: Sequences) -> int:
    return sum(each.size for each in key) // (sequences.key_heads * sequences.queries.width)


def _reads_only_part(launch: Launch, members: int) -> None:
    """The rest of a cache may be unwritten yet."""
    names = [f"{name}[{at}]" for name in ("key", "value") for at in range(members)]
    for name in (*names, "blockTableOptional"):
        launch.narrow(name, None)


def _span(length: int, room: int, padding: Array | None) -> slice:
    """A sequence starts its room, or ends just before the padding."""
    if padding is None:
        return slice(0, length)
    end = room - max(padding.item(), 0)
    return slice(end - length, end) if end >= length else slice(0, 0)


def _over_scores(array: Array, batch: int, rows: slice, columns: Array | slice) -> Array:
    part: Array = array[batch % len(array), :, rows][..., columns]
    return part if part.strides[0] else part[:1]  # one plane may serve every head


def _softmax_product(scores: Array, values: Array) -> tuple[Array, Array]:
    """The weighted values, and the logarithm of each row's sum. A row without keys gives zeros."""
    peak = scores.max(-1, keepdims=True)
    is_hidden = peak == -np.inf
    scores -= np.where(is_hidden, 0, peak)
    total = np.exp(scores, out=scores).sum(-1, keepdims=True)
    result = scores.reshape(len(values), -1, scores.shape[-1]) @ values
    result = result.reshape(*scores.shape[:2], -1) / np.where(is_hidden, 1, total)
    return result, np.where(is_hidden, np.inf, peak + np.log(total))


def _outside(band: Band, first: int, count: int, queries: int, keys: int) -> Array:
    diagonal = np.arange(first, first + count) + (keys - queries) * band.ends_together
    distance = np.arange(keys) - diagonal[:, None]
    outside: Array = (distance < -band.before) | (distance > band.after)
    return outside


def _quantised(result: Array, scale: Array, offset: Array | None) -> Array:
    shape = (result.shape[1], 1, -1) if scale.size > 1 else ()
    result = result * convert(scale, FLOAT32).reshape(shape)
    if offset is not None:
        result += convert(offset, FLOAT32).reshape(shape)
    return np.clip(np.rint(result), -128, 127)


def attend(
    query: Array,
    key: list[Array],
    value: list[Array],
    shift: Array | None,
    mask: Array | None,
    *others: Any,
    launch: Launch,
    sequences: Sequences,
    scale_shapes: list[Shape],
    mask_shape: Shape,
    band: Band | None,
    pads_queries: bool,
    pads_keys: bool,
    scaleValue: float,
    softmaxLseFlag: bool,
) -> tuple[Array, Array | None]:
    """softmax(query @ key * scaleValue + pseShift) @ value, with masks, groups and paged caches."""
    given = _Optionals(*others[: len(_Optionals._fields)])
    keys, values = _caches(sequences, key, value, given, scale_shapes)
    if given.block_table is not None or sum(sequences.key_lengths) < _tokens_held(key, sequences):
        _reads_only_part(launch, len(key))
    for name, overlay in (("pseShiftOptional", shift), ("attenMaskOptional", mask)):
        if overlay is not None and overlay.shape[-1] > min(sequences.key_lengths):
            launch.narrow(name, None)  # its padding may hold anything
    batches, heads, tokens, _ = sequences.queries
    query = by_heads(query, sequences.layout, heads)
    mask = mask.reshape(mask_shape) if mask is not None and mask_shape else None
    result = np.zeros((batches, heads, tokens, sequences.value_width), FLOAT32)
    logarithms = np.full((batches, heads, tokens, 1), np.inf, FLOAT32)
    shared = sequences.prefix_length
    for batch in range(batches):
        rows = _span(
            sequences.query_lengths[batch], tokens, given.query_padding if pads_queries else None
        )
        room, padding = sequences.key_room, given.key_padding if pads_keys else None
        span = _span(sequences.key_lengths[batch], room, padding)
        columns: Any = slice(span.start, shared + span.stop)
        if shared and span.start:
            columns = np.r_[:shared, shared + span.start : shared + span.stop]
        count = shared + span.stop - span.start
        if not count:
            continue
        k, v = keys.read(batch, span, columns), values.read(batch, span, columns)
        step = max(_SCORE_ELEMENTS // (heads * count), 1)
        for first in range(rows.start, rows.stop, step):
            part = slice(first, min(first + step, rows.stop))
            q = convert(query[batch, :, part], FLOAT32) * np.float32(scaleValue)
            scores = (q.reshape(len(k), -1, q.shape[-1]) @ k.mT).reshape(heads, -1, count)
            if shift is not None:
                scores += convert(_over_scores(shift, batch, part, columns), FLOAT32)
            if mask is not None:
                np.copyto(scores, -np.inf, where=_over_scores(mask, batch, part, columns) != 0)
            if band:
                sizes = (first - rows.start, q.shape[1], rows.stop - rows.start, count)
                np.copyto(scores, -np.inf, where=_outside(band, *sizes))
            result[batch, :, part], logarithms[batch, :, part] = _softmax_product(scores, v)
    if given.out_scale is not None:
        result = _quantised(result, given.out_scale, given.out_offset)
    if sequences.layout != "BNSD":
        result = result.swapaxes(1, 2)
    return result, logarithms if softmaxLseFlag else None
