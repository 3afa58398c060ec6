"""Computes attention, a sequence at a time, and a long one in slices of its queries and keys."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.caches import Cache, chunks
from aclnn_emu._ops.attention.sequences import Sequences, by_heads
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.kit import Array, Shape, TensorInfo

_SCORE_ELEMENTS = 1 << 21


class Band(NamedTuple):
    """The keys that a query sees, counted from its diagonal."""

    before: int
    after: int
    ends_together: bool  # the last query's diagonal is the last key; else the first's is the first


def _tokens_held(key: list[Array], sequences: Sequences) -> int:
    return sum(each.size for each in key) // (sequences.key_heads * sequences.queries.width)


def _reads_only_part(launch: kit.Launch, members: int) -> None:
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
    """The weighted values, and the logarithm of each row's sum. Without keys: 0 and -inf."""
    peak = scores.max(-1, keepdims=True)
    is_hidden = peak == -np.inf
    scores -= np.where(is_hidden, 0, peak)
    total = np.exp(scores, out=scores).sum(-1, keepdims=True)
    result = scores.reshape(len(values), -1, scores.shape[-1]) @ values
    result = result.reshape(*scores.shape[:2], -1) / np.where(is_hidden, 1, total)
    return result, peak + np.log(total)


def _joined(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    """Two results of _softmax_product, as one over the keys of both."""
    logarithm = np.logaddexp(first[1], second[1])
    base = np.where(logarithm == -np.inf, 0, logarithm)
    return first[0] * np.exp(first[1] - base) + second[0] * np.exp(second[1] - base), logarithm


def _outside(band: Band, rows: range, keys: range, more_keys: int) -> Array:
    """`more_keys` is how many more keys than queries the whole sequence has."""
    diagonal = np.arange(rows.start, rows.stop) + more_keys * band.ends_together
    distance = np.arange(keys.start, keys.stop) - diagonal[:, None]
    outside: Array = (distance < -band.before) | (distance > band.after)
    return outside


def _quantised(result: Array, scale: Array, offset: Array | None) -> Array:
    shape = (result.shape[1], 1, -1) if scale.size != 1 else ()
    result = result * kit.convert(scale, FLOAT32).reshape(shape)
    if offset is not None:
        result += kit.convert(offset, FLOAT32).reshape(shape)
    return np.clip(np.rint(result), -128, 127)


def attend(
    query: Array,
    key: list[Array],
    value: list[Array],
    shift: Array | None,
    mask: Array | None,
    out_scale: Array | None,
    out_offset: Array | None,
    scale: Array | None,
    offset: Array | None,
    block_table: Array | None,
    query_padding: Array | None,
    key_padding: Array | None,
    key_scale: Array | None,
    key_offset: Array | None,
    value_scale: Array | None,
    value_offset: Array | None,
    key_prefix: Array | None,
    value_prefix: Array | None,
    scaleValue: float,
    softmaxLseFlag: bool,
    attentionOut: TensorInfo,
    launch: kit.Launch,
    sequences: Sequences,
    scale_shapes: tuple[Shape, Shape],
    mask_shape: Shape,
    band: Band | None,
) -> tuple[Array, Array | None]:
    """softmax(query @ key * scaleValue + pseShift) @ value, with masks, groups and paged caches."""
    if key_scale is None and scale is not None:
        key_scale, value_scale = scale
        key_offset, value_offset = (None, None) if offset is None else offset
    keys = Cache(sequences, key, key_prefix, block_table, key_scale, key_offset, scale_shapes[0])
    values = Cache(
        sequences, value, value_prefix, block_table, value_scale, value_offset, scale_shapes[1]
    )
    query_padding = query_padding if sequences.may_pad_queries else None
    key_padding = key_padding if sequences.may_pad_keys and len(key) == 1 else None
    if block_table is not None or sum(sequences.key_lengths) < _tokens_held(key, sequences):
        _reads_only_part(launch, len(key))
    for name, overlay in (("pseShiftOptional", shift), ("attenMaskOptional", mask)):
        if overlay is not None and overlay.shape[-1] > min(sequences.key_lengths):
            launch.narrow(name, None)  # its padding may hold anything
    batches, heads, tokens, _ = sequences.queries
    query = by_heads(query, sequences.layout, heads)
    mask = mask.reshape(mask_shape) if mask is not None and mask_shape else None
    result = np.zeros((batches, heads, tokens, sequences.value_width), FLOAT32)
    logarithms = np.full((batches, heads, tokens, 1), -np.inf, FLOAT32)
    for batch in range(batches):
        rows = _span(sequences.query_lengths[batch], tokens, query_padding)
        span = _span(sequences.key_lengths[batch], sequences.key_room, key_padding)
        more_keys = sequences.prefix_length + span.stop - span.start - (rows.stop - rows.start)
        for chunk in chunks(sequences, span):
            k, v, columns = keys.read(batch, chunk), values.read(batch, chunk), chunk.positions
            step = max(_SCORE_ELEMENTS // (heads * len(chunk.keys)), 1)
            for first in range(rows.start, rows.stop, step):
                part = slice(first, min(first + step, rows.stop))
                q = kit.convert(query[batch, :, part], FLOAT32) * np.float32(scaleValue)
                scores = (q.reshape(len(k), -1, q.shape[-1]) @ k.mT).reshape(*q.shape[:2], -1)
                if shift is not None:
                    scores += kit.convert(_over_scores(shift, batch, part, columns), FLOAT32)
                if mask is not None:
                    np.copyto(scores, -np.inf, where=_over_scores(mask, batch, part, columns) != 0)
                if band:
                    own = range(part.start - rows.start, part.stop - rows.start)
                    np.copyto(scores, -np.inf, where=_outside(band, own, chunk.keys, more_keys))
                found, at = _softmax_product(scores, v), (batch, slice(None), part)
                if chunk.keys.start:
                    found = _joined((result[at], logarithms[at]), found)
                result[at], logarithms[at] = found
    logarithms[logarithms == -np.inf] = np.inf  # the device's mark for a row without keys
    if out_scale is not None:
        result = _quantised(result, out_scale, out_offset)
    if sequences.layout != "BNSD":
        result = result.swapaxes(1, 2)
    return result.reshape(attentionOut.shape), logarithms if softmaxLseFlag else None
