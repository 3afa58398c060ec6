"""Computes attention for training and its gradient, a tile of scores at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import Batch, Sequence, Tile
from aclnn_emu._ops.attention.flash_dropout import Dropout
from aclnn_emu._ops.attention.flash_masks import LOWEST, Masking
from aclnn_emu._ops.attention.flash_shifts import Shifting
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.kit import Array

_TILE_ELEMENTS = 1 << 20
_TILE_ROWS = 256  # few enough that a causal mask saves nearly half of the work
_HIDDEN_SUM = np.finfo(np.float32).max  # marks a row whose weights are all 0
_RESERVED = "paddingMaskOptional softmaxInOptional softmaxOutOut dpseOut"
_ONLY_FOR_8_BITS = [f"dScale{each}Optional" for each in ("Q", "K", "V", "Dy", "O")]


class Attention(NamedTuple):
    """What phase 1 works out."""

    batch: Batch
    masking: Masking
    shifting: Shifting | None
    dropout: Dropout | None
    scaleValue: float
    has_sink: bool
    has_rope: bool
    statistics_by_token: bool

    def tiles(self, sequence: Sequence) -> Iterator[tuple[Tile, slice]]:
        """Each with its key heads. A tile has whole rows, and whole groups of query heads."""
        key_heads = self.batch.keys.heads
        group = self.batch.queries.heads // key_heads
        room = max(_TILE_ELEMENTS // (group * sequence.keys), 1)
        height = min(room, sequence.queries, _TILE_ROWS)
        for first in range(0, sequence.queries, height):
            rows = slice(first, min(first + height, sequence.queries))
            columns = self.masking.columns(sequence, rows)
            if columns.start >= columns.stop:
                continue
            for start in range(0, key_heads, room // height):
                stop = min(start + room // height, key_heads)
                heads = slice(start * group, stop * group)
                yield Tile(sequence, heads, rows, columns), slice(start, stop)

    def scores(
        self, tile: Tile, q: Array, k: Array, shift: Array | None, mask: Array | None
    ) -> Array:
        scores = _by_group(q, k.mT)
        scores *= np.float32(self.scaleValue)
        if self.shifting and shift is not None:
            self.shifting.add(scores, tile, shift, self.scaleValue)
        self.masking.hide(scores, tile, mask)
        return scores

    def queries_of(self, sequence: Sequence, array: Array, rope: Array | None = None) -> Array:
        parts = [array, rope] if self.has_rope and rope is not None else [array]
        return _joined([self.batch.of_queries(x)[sequence.batch, :, sequence.rows] for x in parts])

    def keys_of(self, sequence: Sequence, array: Array, rope: Array | None = None) -> Array:
        parts = [array, rope] if self.has_rope and rope is not None else [array]
        return _joined([self.batch.of_keys(x)[sequence.batch, :, sequence.columns] for x in parts])

    def statistics_of(self, sequence: Sequence, array: Array) -> Array:
        """A view as [heads, queries, 8]. In TND, each sequence usually has that order itself."""
        if not self.batch.is_packed:
            return array[sequence.batch, ...]
        part = array.reshape(self.batch.statistics_shape)[sequence.rows]
        return part.swapaxes(0, 1) if self.statistics_by_token else part.reshape(-1, len(part), 8)


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([kit.convert(each, FLOAT32) for each in parts], -1)


def _grouped(array: Array, key_heads: int) -> Array:
    return array.reshape(key_heads, len(array) // key_heads * array.shape[1], array.shape[2])


def _by_group(of_queries: Array, of_keys: Array) -> Array:
    """The product in which a group of query heads shares a key head."""
    product: Array = _grouped(of_queries, len(of_keys)) @ of_keys
    return product.reshape(*of_queries.shape[:2], of_keys.shape[2])


def _begin(attention: Attention, mask: Array | None, launch: kit.Launch) -> list[Sequence]:
    launch.unused(*_RESERVED.split(), *_ONLY_FOR_8_BITS)
    if attention.dropout:
        attention.dropout.warn_of_long_key(launch)
    else:
        launch.unused("dropMaskOptional")
    sequences = list(attention.batch.sequences()) if attention.batch.has_scores else []
    attention.masking.warn_of_mask(mask, sequences, launch)
    return sequences


def forward(
    query: Array,
    key: Array,
    value: Array,
    query_rope: Array | None,
    key_rope: Array | None,
    shift: Array | None,
    drop_mask: Array | None,
    mask: Array | None,
    sink: Array | None,
    attention: Attention,
    launch: kit.Launch,
) -> tuple[Array, Array, None, Array]:
    """Attention for training, with each row's maximum and sum for the gradient."""
    batch = attention.batch
    out = np.zeros(batch.out_shape, FLOAT32)
    all_peaks, all_sums = np.zeros((2, *batch.statistics_shape), FLOAT32)
    sinks = sink[:, None, None] if attention.has_sink and sink is not None else None
    for sequence in _begin(attention, mask, launch):
        q = attention.queries_of(sequence, query, query_rope)
        k, v = attention.keys_of(sequence, key, key_rope), attention.keys_of(sequence, value)
        result = batch.of_queries(out)[sequence.batch, :, sequence.rows]
        peaks, sums = (attention.statistics_of(sequence, each) for each in (all_peaks, all_sums))
        peaks[...], sums[...] = (LOWEST, _HIDDEN_SUM) if sinks is None else (sinks, 1)
        for tile, key_heads in attention.tiles(sequence):
            rows, columns = (tile.heads, tile.rows), (key_heads, tile.columns)
            weights = attention.scores(tile, q[rows], k[columns], shift, mask)
            peak = np.maximum(weights.max(-1, keepdims=True), peaks[rows][..., :1])
            weights -= peak
            total = np.exp(weights, out=weights).sum(-1, keepdims=True)
            if sinks is not None:
                total += np.exp(sinks[tile.heads] - peak)
            is_hidden = (total == 0) | ((peak == LOWEST) & attention.masking.zeroes_hidden_rows)
            if attention.dropout:
                weights *= attention.dropout.factors(tile, drop_mask)
            result[rows] = np.where(is_hidden, 0, _by_group(weights, v[columns]) / total)
            peaks[rows], sums[rows] = peak, np.where(is_hidden, _HIDDEN_SUM, total)
    return all_peaks, all_sums, None, out


def _spread(gradient: Array, whole: Array, rope: Array | None) -> None:
    """Undoes `_joined`."""
    whole[...] = gradient[..., : whole.shape[-1]]
    if rope is not None:
        rope[...] = gradient[..., whole.shape[-1] :]


def backward(
    query: Array,
    key: Array,
    value: Array,
    dy: Array,
    query_rope: Array | None,
    key_rope: Array | None,
    shift: Array | None,
    drop_mask: Array | None,
    mask: Array | None,
    peaks: Array,
    sums: Array,
    result: Array,
    sink: Array | None,
    attention: Attention,
    rope_follows_value: bool,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """The gradients of attention for training, from the saved maxima, sums and result."""
    batch = attention.batch
    dq, dk, dv = (np.zeros(each.shape, FLOAT32) for each in (query, key, value))
    dq_rope, dk_rope = (
        np.zeros(each.shape, FLOAT32) if attention.has_rope and each is not None else None
        for each in (query_rope, key_rope)
    )
    dsink = np.zeros(sink.shape, FLOAT32) if attention.has_sink and sink is not None else None
    for sequence in _begin(attention, mask, launch):
        q = attention.queries_of(sequence, query, query_rope)
        k, v = attention.keys_of(sequence, key, key_rope), attention.keys_of(sequence, value)
        grad = attention.queries_of(sequence, dy)
        mean = (grad * attention.queries_of(sequence, result)).sum(-1, keepdims=True)
        peak, total = (attention.statistics_of(sequence, each)[..., :1] for each in (peaks, sums))
        inverse = np.where(total == _HIDDEN_SUM, 0, 1 / total)
        if dsink is not None and sink is not None:
            dsink -= (np.exp(sink[:, None, None] - peak) * inverse * mean).sum((1, 2))
        for_q, for_k, for_v = np.zeros_like(q), np.zeros_like(k), np.zeros_like(v)
        for tile, key_heads in attention.tiles(sequence):
            rows, columns = (tile.heads, tile.rows), (key_heads, tile.columns)
            count = key_heads.stop - key_heads.start
            weights = attention.scores(tile, q[rows], k[columns], shift, mask)
            weights -= peak[rows]
            np.exp(weights, out=weights)
            weights *= inverse[rows]
            for_scores, kept = _by_group(grad[rows], v[columns].mT), weights
            if attention.dropout:
                factors = attention.dropout.factors(tile, drop_mask)
                for_scores *= factors
                kept = weights * factors
            for_scores -= mean[rows]
            for_scores *= weights
            for_v[columns] += _grouped(kept, count).mT @ _grouped(grad[rows], count)
            for_k[columns] += _grouped(for_scores, count).mT @ _grouped(q[rows], count)
            for_q[rows] = _by_group(for_scores, k[columns])
        at_rows, at_columns = (
            (sequence.batch, slice(None), each) for each in (sequence.rows, sequence.columns)
        )
        scale = np.float32(attention.scaleValue)
        rope = None if dq_rope is None else batch.of_queries(dq_rope)[at_rows]
        _spread(for_q * scale, batch.of_queries(dq)[at_rows], rope)
        rope = None if dk_rope is None else batch.of_keys(dk_rope)[at_columns]
        _spread(for_k * scale, batch.of_keys(dk)[at_columns], rope)
        batch.of_keys(dv)[at_columns] = for_v
    if rope_follows_value:
        return dq, dk, dv, dq_rope, dk_rope, None, dsink
    return dq, dq_rope, dk, dk_rope, dv, None, dsink
