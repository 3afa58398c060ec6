"""Reads the keys or the values of one sequence: listed, paged, quantised or with a prefix."""

import enum
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops.attention.sequences import Sequences, by_heads
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.old_kit import (
    Arguments,
    Array,
    DType,
    Shape,
    checked,
    convert,
    invalid,
    left_out,
    same_shape,
)


class Scaling(enum.IntEnum):
    """What each scale of a quantised cache stands for."""

    CHANNEL = 0  # or the whole tensor
    TOKEN = 1
    HEAD = 2
    TOKEN_OF_HEAD = 3


def _scale_shape(a: Arguments, name: str, size: int, mode: int, width: int) -> Shape:
    """As [batch, heads, tokens, width]."""
    sequences = a.sequences
    batch, heads = sequences.queries.batch, sequences.key_heads
    if mode in (4, 5, 6):
        raise left_out(f"the antiquant mode {mode}")
    if mode not in list(Scaling):
        raise invalid(f"an antiquant mode is {mode}; allowed: 0 to 6")
    tokens = a[name].shape[-1] if a[name].rank else 0
    shape = {
        Scaling.CHANNEL: (1, heads, 1, width) if size > 1 else (1, 1, 1, 1),
        Scaling.TOKEN: (batch, 1, tokens, 1),
        Scaling.HEAD: (1, heads, 1, 1),
        Scaling.TOKEN_OF_HEAD: (batch, heads, tokens, 1),
    }[Scaling(mode)]
    is_short = mode % 2 and tokens < sequences.prefix_length + sequences.key_room
    if size != np.prod(shape) or is_short:
        raise invalid(f"{a.name_of(name)} is {a[name]}, unfit for the antiquant mode {mode}")
    return shape


def plan_scales(a: Arguments) -> None:
    """Sets `a.scale_shapes`, for the keys and for the values."""
    for pair in (("key_scale", "value_scale"), ("key_offset", "value_offset")):
        if bool(a[pair[0]]) != bool(a[pair[1]]):
            raise invalid(f"{a.name_of(pair[0])} and {a.name_of(pair[1])} go together")
    for prefix in ("", "key_", "value_"):
        same_shape(prefix + "scale", prefix + "offset")(a)
    is_quantised = a.key[0].dtype is DType.INT8
    if is_quantised != bool(a.scale or a.key_scale):
        raise invalid(f"key has dtype {a.key[0].dtype}; antiquant scales go with INT8, and only so")
    widths = (a.sequences.queries.width, a.sequences.value_width)
    if a.key_scale:
        sources = [
            ("key_scale", a.key_scale.size, a.keyAntiquantMode),
            ("value_scale", a.value_scale.size, a.valueAntiquantMode),
        ]
    elif a.scale:
        if a.scale.shape[:1] != (2,):
            raise invalid(f"antiquantScaleOptional is {a.scale}; its first size must be 2")
        sources = [("scale", a.scale.size // 2, a.antiquantMode)] * 2
    else:
        a.scale_shapes = [(), ()]
        return
    pairs = zip(sources, widths, strict=True)
    a.scale_shapes = [_scale_shape(a, *source, width) for source, width in pairs]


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
        used = self.block_table[batch, : -(-span.stop // blocks.shape[2])]
        chosen = blocks.swapaxes(0, 1)[
            :, checked(f"blockTableOptional[{batch}]", used, len(blocks))
        ]
        return chosen.reshape(heads, -1, blocks.shape[3])[:, span]

    def read(self, batch: int, span: slice, positions: Array | slice) -> Array:
        """[heads, tokens, width]. `positions` are those of the tokens in masks and scales."""
        values = self._stored(batch, span)
        if self.prefix is not None:
            prefix = by_heads(self.prefix, self.sequences.layout, self.sequences.key_heads)
            values = np.concatenate([prefix[0, :, : self.sequences.prefix_length], values], 1)
        values = convert(values, FLOAT32)
        for operation, given in ((np.add, self.offset), (np.multiply, self.scale)):
            if given is not None and self.scale_shape:
                factors = given.reshape(self.scale_shape)[batch % self.scale_shape[0]]
                factors = factors[:, positions] if self.scale_shape[2] > 1 else factors
                operation(values, convert(factors, FLOAT32), out=values)
        return values
