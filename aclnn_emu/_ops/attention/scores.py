"""Computes attention, a sequence at a time, and a long one in slices of its queries and keys."""

import functools
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.caches import Cache, pages_of
from aclnn_emu._ops.attention.fused_calls import EmptyRows
from aclnn_emu._ops.attention.layouts import by_heads
from aclnn_emu._ops.attention.masks import Masking, Sight
from aclnn_emu._ops.attention.paging import pieces
from aclnn_emu._ops.attention.scales import Scaling, query_factors, spread
from aclnn_emu._ops.attention.sequences import Sequences, Tensors
from aclnn_emu._ops.attention.softmax import Part, softmax_product
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.kit import Array, Shape, TensorInfo
from aclnn_emu._ops.quantization.casts import saturated
from aclnn_emu._ops.quantization.packed import unpacked_scale

_SCORE_ELEMENTS = 1 << 21


def _span(length: int, room: int, padding: Array | None) -> range:
    """A sequence starts its room, or ends just before the padding."""
    if padding is None:
        return range(length)
    end = room - max(padding.item(), 0)
    return range(end - length, end) if end >= length else range(0)


def _cut(indexes: range, start: int) -> slice:
    return slice(start + indexes.start, start + indexes.stop)


class _Attention(NamedTuple):
    keys: Cache
    values: Cache
    block_table: Array | None
    table_name: str
    shift: Array | None
    mask: Array | None
    int8_scale: Array | None

    def _overlay(self, scores: Array, batch: int, rows: slice, columns: slice) -> None:
        def part_of(array: Array) -> Array:
            part: Array = array[batch % len(array), :, rows, columns]
            return part if part.strides[0] else part[:1]  # one plane may serve every head

        if self.shift is not None:
            scores += kit.convert(part_of(self.shift), FLOAT32)
        if self.mask is not None:
            np.copyto(scores, -np.inf, where=part_of(self.mask) != 0)

    def add(self, into: Part, query: Array, batch: int, row: int, key: int, sight: Sight) -> None:
        """One sequence. `row` and `key` are where it starts after a padding."""
        heads, count, width = query.shape
        needed = sight.seen(range(count), range(sight.keys))
        for chunk in self.keys.chunks(batch, key, needed, self.block_table, self.table_name):
            k, v = self.keys.read(batch, chunk), self.values.read(batch, chunk)
            step = max(_SCORE_ELEMENTS // (heads * len(chunk.keys)), 1)
            for rows in pieces(range(count), step):
                if not (seen := sight.seen(rows, chunk.keys)):
                    continue
                own, at = _cut(seen, -chunk.keys.start), np.s_[:, rows.start : rows.stop]
                scores = query[at].reshape(len(k), -1, width) @ k[:, own].mT
                scores = scores.reshape(heads, len(rows), len(seen))
                columns = _cut(seen, chunk.columns.start - chunk.keys.start)
                self._overlay(scores, batch, _cut(rows, row), columns)
                sight.hide(scores, rows, seen)
                found = softmax_product(scores, v[:, own], self.int8_scale)
                if (into.logarithm[at] != -np.inf).any():
                    found = found.joined(Part(into.values[at], into.logarithm[at]))
                into.values[at], into.logarithm[at] = found

    def average_hidden(
        self, into: Part, query: Array, batch: int, key: int, sight: Sight, empty_rows: EmptyRows
    ) -> None:
        """A card gives hidden keys one finite score, so a row of only those is their mean."""
        if (is_hidden := into.logarithm == -np.inf).any():
            even = Part(np.zeros_like(into.values), np.full_like(into.logarithm, -np.inf))
            query = query if empty_rows.keep_scores else np.zeros_like(query)
            self._replace(shift=None, mask=None).add(even, query, batch, 0, key, sight)
            is_hidden &= even.logarithm != -np.inf
            np.copyto(into.values, even.values, where=is_hidden)
            into.logarithm[is_hidden] = empty_rows.averaged_logarithm


def _add_sink(into: Part, sink: Array) -> None:
    """A key without a value. A row that sees no other stays empty: vf_flashupdate_new.h."""
    own = np.where(into.logarithm == -np.inf, -np.inf, kit.convert(sink, FLOAT32)[:, None, None])
    into.values[:], into.logarithm[:] = into.joined(Part(np.zeros(1, FLOAT32), own))


def _rescale(into: Part, scale: Array, offset: Array | None, offsets_empty_rows: bool) -> None:
    shape = (len(into.values), 1, -1) if scale.size != 1 else ()
    into.values[:] *= kit.widened(scale).reshape(shape)
    if offset is not None:
        rows = (into.logarithm != -np.inf) | offsets_empty_rows
        np.add(into.values, kit.widened(offset).reshape(shape), out=into.values, where=rows)


def attend(
    query: Array,
    key: list[Array] | Array,
    value: list[Array] | Array,
    shift: Array | None,
    mask: Array | None,
    deq_scale1: Array | None,
    quant_scale1: Array | None,
    deq_scale2: Array | None,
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
    query_rope: Array | None,
    key_rope: Array | None,
    query_scale: Array | None,
    sink: Array | None,
    scaleValue: float,
    softmaxLseFlag: bool,
    attentionOut: TensorInfo,
    key_list: Tensors,
    value_list: Tensors,
    key_prefix_info: TensorInfo | None,
    value_prefix_info: TensorInfo | None,
    key_rope_info: TensorInfo | None,
    mask_info: TensorInfo | None,
    block_table_info: TensorInfo | None,
    launch: kit.Launch,
    sequences: Sequences,
    key_scaling: Scaling | None,
    value_scaling: Scaling | None,
    query_scale_shape: Shape,
    masking: Masking,
    empty_rows: EmptyRows,
    padded: tuple[str, ...],
) -> tuple[Array, Array | None]:
    """softmax(query @ key * scaleValue + pseShift) @ value, with masks, groups and paged caches."""
    if key_scale is None and scale is not None:
        key_scale, value_scale = scale
        key_offset, value_offset = (None, None) if offset is None else offset
    pages = functools.partial(pages_of, sequences, launch)
    keys = Cache(
        sequences, pages(key_list, key), pages(key_prefix_info, key_prefix),
        pages(key_rope_info, key_rope), key_scaling, key_scale, key_offset,
    )  # fmt: skip
    values = Cache(
        sequences, pages(value_list, value), pages(value_prefix_info, value_prefix),
        [], value_scaling, value_scale, value_offset,
    )  # fmt: skip
    table_name = block_table_info.name if block_table_info else ""
    overlay = masking.overlay(mask_info, mask, sequences, launch)
    int8_scale = None if deq_scale1 is None or quant_scale1 is None else quant_scale1.ravel()
    attention = _Attention(keys, values, block_table, table_name, shift, overlay, int8_scale)

    batches, heads, tokens, _ = sequences.queries
    parts = [by_heads(x, sequences.layout, heads) for x in (query, query_rope) if x is not None]
    scaled = np.concatenate([kit.convert(each, FLOAT32) for each in parts], -1)
    scaled *= np.float32(scaleValue)
    if deq_scale1 is not None:
        scaled *= unpacked_scale(deq_scale1.ravel())
    if query_scale is not None:  # the caller has divided the rotary part by both scales
        scaled *= spread(query_factors(query_scale, query_scale_shape, sequences), scaled.shape[-1])
    out = np.zeros(attentionOut.shape, FLOAT32)
    result = by_heads(out, sequences.out_layout, heads)
    logarithms = np.full((batches, heads, tokens, 1), -np.inf, FLOAT32)
    query_padding = query_padding if sequences.may_pad_queries else None
    key_padding = key_padding if sequences.may_pad_keys else None
    for batch, start in enumerate(sequences.query_starts):
        rows = _span(sequences.query_lengths[batch], tokens, query_padding)
        span = _span(sequences.key_lengths[batch], sequences.key_room, key_padding)
        at = batch % batches, slice(None), _cut(rows, start)
        sight = masking.sight(batch, len(rows), sequences.prefix_length + len(span), mask)
        into = Part(result[at], logarithms[at])
        attention.add(into, scaled[at], batch, rows.start, span.start, sight)
        if sink is not None:
            _add_sink(into, sink)
        elif empty_rows.are_averaged:
            attention.average_hidden(into, scaled[at], batch, span.start, sight, empty_rows)
        if deq_scale2 is not None:
            into.values[:] *= unpacked_scale(deq_scale2.ravel())
        if out_scale is not None:  # the rows around a sequence stay zero
            offsets = empty_rows.take_offset if sight.keys else empty_rows.sequence_takes_offset
            _rescale(into, out_scale, out_offset, offsets)
        if not sight.keys:
            logarithms[at] = empty_rows.sequence_logarithm

    keys.report()
    values.report()
    for name in padded:
        launch.narrow(name, None)
    if out_scale is not None:
        out = saturated(out, attentionOut.dtype)
    logarithms[logarithms == -np.inf] = np.inf
    if sequences.is_packed:
        logarithms = logarithms[0].swapaxes(0, 1)
    return out, logarithms if softmaxLseFlag else None
