"""Reads the keys or the values of one sequence: listed, paged, quantised or with a prefix."""

import enum
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.sequences import Sequences, Tensors, by_heads
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, invalid

_CHUNK_ELEMENTS = 1 << 22


class Scaling(enum.IntEnum):
    """What each scale of a quantised cache stands for."""

    CHANNEL = 0  # or the whole tensor
    TOKEN = 1
    HEAD = 2
    TOKEN_OF_HEAD = 3


def _scale_shape(
    sequences: Sequences, scale: TensorInfo, size: int, mode: int, width: int
) -> Shape:
    """As [batch, heads, tokens, width]."""
    batch, heads = sequences.queries.batch, sequences.key_heads
    if mode in (4, 5, 6):
        raise kit.left_out(f"the antiquant mode {mode}")
    if mode not in list(Scaling):
        raise invalid(f"an antiquant mode is {mode}; allowed: 0 to 6")
    tokens = scale.shape[-1] if scale.rank else 0
    shape = {
        Scaling.CHANNEL: (1, heads, 1, width) if size > 1 else (1, 1, 1, 1),
        Scaling.TOKEN: (batch, 1, tokens, 1),
        Scaling.HEAD: (1, heads, 1, 1),
        Scaling.TOKEN_OF_HEAD: (batch, heads, tokens, 1),
    }[Scaling(mode)]
    is_short = mode % 2 and tokens < sequences.prefix_length + sequences.key_room
    if size != math.prod(shape) or is_short:
        raise invalid(f"{scale.name} is {scale}, unfit for the antiquant mode {mode}")
    return shape


def scale_shapes(
    sequences: Sequences,
    key: Tensors,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    key_scale: TensorInfo | None,
    key_offset: TensorInfo | None,
    value_scale: TensorInfo | None,
    value_offset: TensorInfo | None,
    antiquantMode: int,
    keyAntiquantMode: int,
    valueAntiquantMode: int,
) -> tuple[Shape, Shape]:
    """For the keys and for the values. Their own scales take precedence over the joint one."""
    for what, first, second in (
        ("Scale", key_scale, value_scale),
        ("Offset", key_offset, value_offset),
    ):
        if bool(first) != bool(second):
            names = f"keyAntiquant{what}Optional and valueAntiquant{what}Optional"
            raise invalid(f"{names} go together")
    for pair in ((scale, offset), (key_scale, key_offset), (value_scale, value_offset)):
        kit.require_same_shape(*pair)
    if (key[0].dtype is DType.INT8) != bool(scale or key_scale):
        raise invalid(f"key has dtype {key[0].dtype}; antiquant scales go with INT8, and only so")
    if key_scale and value_scale:
        keys = key_scale, key_scale.size, keyAntiquantMode
        values = value_scale, value_scale.size, valueAntiquantMode
    elif not scale:
        return (), ()
    elif scale.shape[:1] == (2,):
        keys = values = scale, scale.size // 2, antiquantMode
    else:
        raise invalid(f"antiquantScaleOptional is {scale}; its first size must be 2")
    return _scale_shape(sequences, *keys, sequences.queries.width), _scale_shape(
        sequences, *values, sequences.value_width
    )


class Chunk(NamedTuple):
    """Consecutive keys of a sequence."""

    keys: range  # among all that the sequence attends to
    shared: slice  # in the prefix
    own: slice  # in the cache
    positions: Array | slice  # in masks and scales


def chunks(sequences: Sequences, span: slice) -> Iterator[Chunk]:
    """The prefix and then this span of the cache. Only a very long sequence has several."""
    queries, prefix = sequences.queries, sequences.prefix_length
    widest = sequences.key_heads * max(queries.width, sequences.value_width)
    step = max(_CHUNK_ELEMENTS // max(queries.heads, widest), 1)
    count = prefix + span.stop - span.start
    for first in range(0, count, step):
        end = min(first + step, count)
        shared = slice(min(first, prefix), min(end, prefix))
        own = slice(*(span.start + max(each - prefix, 0) for each in (first, end)))
        after = slice(prefix + own.start, prefix + own.stop)
        positions = np.r_[shared, after] if span.start else slice(first, end)
        yield Chunk(range(first, end), shared, own, positions if first < prefix else after)


class Cache(NamedTuple):
    sequences: Sequences
    tensors: list[Array]
    prefix: Array | None
    block_table: Array | None
    scale: Array | None
    offset: Array | None
    scale_shape: Shape

    def _stored(self, batch: int, span: slice) -> Array:
        layout, heads = self.sequences.layout, self.sequences.key_heads
        if self.block_table is None:
            member, index = divmod(batch, len(self.tensors[0]))
            return by_heads(self.tensors[member], layout, heads)[index, :, span]
        blocks = by_heads(self.tensors[0], "BNSD", heads)
        size = blocks.shape[2]
        used = self.block_table[batch, span.start // size : -(-span.stop // size)]
        indices = kit.checked(f"blockTableOptional[{batch}]", used, len(blocks))
        chosen = blocks.swapaxes(0, 1)[:, indices].reshape(heads, used.size * size, -1)
        return chosen[:, span.start % size :][:, : span.stop - span.start]

    def read(self, batch: int, chunk: Chunk) -> Array:
        """[heads, tokens, width]"""
        values = self._stored(batch, chunk.own)
        if self.prefix is not None:
            prefix = by_heads(self.prefix, self.sequences.layout, self.sequences.key_heads)
            values = np.concatenate([prefix[0, :, chunk.shared], values], 1)
        values = kit.convert(values, FLOAT32)
        for operation, given in ((np.add, self.offset), (np.multiply, self.scale)):
            if given is not None and self.scale_shape:
                factors = given.reshape(self.scale_shape)[batch % self.scale_shape[0]]
                factors = factors[:, chunk.positions] if self.scale_shape[2] > 1 else factors
                operation(values, kit.convert(factors, FLOAT32), out=values)
        return values
