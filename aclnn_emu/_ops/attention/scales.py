"""What each scale of fused attention stands for, by its quantisation mode."""

import enum
import itertools
import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.layouts import by_heads, shape_in
from aclnn_emu._ops.attention.sequences import Sequences, Tensors
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.kit import Array, Shape, TensorInfo, invalid

_GROUP = 32  # elements that share an MX scale. Two groups' scales lie side by side.


class Mode(enum.IntEnum):
    CHANNEL = 0  # or the whole tensor
    TOKEN = 1
    HEAD = 2
    TOKEN_OF_HEAD = 3
    SLOT = 4
    SLOT_OF_HEAD = 5
    GROUP_OF_CHANNELS = 6
    GROUP_OF_TOKENS = 8


class Scaling(NamedTuple):
    """How a scale becomes a table of [heads, width] rows, and which row a key takes."""

    shape: Shape  # [batch or blocks, heads, tokens, width], and for GROUP_OF_TOKENS the pair
    starts: Shape | None = None  # each sequence's first token in the table; else it goes by slot
    tokens_per_row: int = 1

    def table(self, scale: Array) -> Array:
        paired = kit.convert(scale, FLOAT32).reshape(*self.shape[:4], math.prod(self.shape[4:]))
        _, heads, _, width = self.shape[:4]
        return paired.transpose(0, 2, 4, 1, 3).reshape(-1, heads, width)

    def factors(self, table: Array, batch: int, columns: slice, slots: Array) -> Array:
        if len(table) == 1:
            return table
        if self.starts:
            slots = self.starts[batch] + np.arange(columns.start, columns.stop)
        rows: Array = table[slots // self.tokens_per_row]
        return rows


def spread(factors: Array, width: int) -> Array:
    """The scale of a group of channels, for each of them."""
    return factors if factors.shape[-1] in (1, width) else factors.repeat(_GROUP, -1)[..., :width]


def _groups(width: int) -> int:
    return 2 * -(-width // (2 * _GROUP))


def _microscaling(sequences: Sequences, mode: Mode, width: int) -> Scaling:
    """Where the query is quantised too, scales lie as the cache does."""
    blocks, heads, size, _ = sequences.keys[0]
    if mode is Mode.GROUP_OF_CHANNELS:
        rows = (blocks, heads, size) if sequences.is_paged else (blocks * size, heads, 1)
        return Scaling((*rows, _groups(width)))
    if sequences.is_paged:
        return Scaling((blocks, heads, size // (2 * _GROUP), width, 2), None, _GROUP)
    padded = (_groups(each) * _GROUP for each in sequences.key_lengths)
    starts = (0, *itertools.accumulate(padded))
    return Scaling((starts[-1] // (2 * _GROUP), heads, 1, width, 2), starts, _GROUP)


def _scaling(
    sequences: Sequences, scale: TensorInfo, size: int, mode: int, width: int, is_full: bool
) -> Scaling:
    """`is_full` if the query is quantised too."""
    if mode not in list(Mode):
        raise invalid(f"an antiquant mode is {mode}; allowed: 0 to 6, 8")
    batch, (blocks, heads, block_size, _) = sequences.size, sequences.keys[0]
    mode = Mode.SLOT_OF_HEAD if is_full and mode == Mode.TOKEN_OF_HEAD else Mode(mode)
    if mode in (Mode.CHANNEL, Mode.HEAD):
        channels = (heads, 1, width) if size > 1 else (1, 1, 1)
        scaling, fits = Scaling((1, *(channels if mode is Mode.CHANNEL else (heads, 1, 1)))), True
    elif mode in (Mode.SLOT, Mode.SLOT_OF_HEAD):
        scaling = Scaling((blocks, 1 if mode is Mode.SLOT else heads, block_size, 1))
        fits = sequences.is_paged
    elif is_full and mode is not Mode.TOKEN:
        if scale.rank > 5:
            raise kit.left_out("MX scales in NZ")
        scaling = _microscaling(sequences, mode, width)
        fits = block_size % (2 * _GROUP) == 0 if sequences.is_paged else sequences.is_packed
    else:
        groups = -(-width // _GROUP) if mode is Mode.GROUP_OF_CHANNELS else 1
        heads = 1 if mode is Mode.TOKEN else heads
        tokens = size // max(batch * heads * groups, 1)
        starts = tuple(at * tokens for at in range(batch))
        scaling = Scaling((batch, heads, tokens, groups), starts)
        is_stated = tokens in scale.shape[-2 if mode is Mode.GROUP_OF_CHANNELS else -1 :]
        is_long = tokens >= sequences.prefix_length + sequences.key_room
        fits = is_stated and is_long and mode is not Mode.GROUP_OF_TOKENS
    if not (fits and size and size == math.prod(scaling.shape)):
        raise invalid(f"{scale.name} is {scale}, unfit for the antiquant mode {mode}")
    return scaling


def plan_scalings(
    sequences: Sequences,
    key_list: Tensors,
    scale: TensorInfo | None,
    key_scale: TensorInfo | None,
    value_scale: TensorInfo | None,
    query_scale: TensorInfo | None,
    deq_scale1: TensorInfo | None,
    key_rope: TensorInfo | None,
    antiquantMode: int,
    keyAntiquantMode: int,
    valueAntiquantMode: int,
) -> tuple[Scaling | None, Scaling | None]:
    """For the keys and for the values. Their own scales take precedence over the joint one."""
    dtype = key_list[0].dtype
    if bool(dtype in kit.FLOATS or deq_scale1) == bool(scale or key_scale):
        raise invalid(
            f"key has dtype {dtype}; antiquant scales go with a quantised one, and only so"
        )
    if key_scale and value_scale:
        keys = key_scale, key_scale.size, keyAntiquantMode
        values = value_scale, value_scale.size, valueAntiquantMode
    elif not scale:
        return None, None
    elif scale.shape[:1] == (2,):
        keys = values = scale, scale.size // 2, antiquantMode
    else:
        raise invalid(f"{scale.name} is {scale}; its first size must be 2")
    if key_rope and not (query_scale and keys[1] == 1):
        raise invalid(f"{key_rope.name} needs a plain key, or a quantised query and one key scale")
    return (
        _scaling(sequences, *keys, sequences.queries.width, bool(query_scale)),
        _scaling(sequences, *values, sequences.value_width, bool(query_scale)),
    )


def query_scale_shape(
    sequences: Sequences, query_scale: TensorInfo | None, queryQuantMode: int
) -> Shape:
    if not query_scale:
        return ()
    groups = {Mode.TOKEN_OF_HEAD: 1, Mode.GROUP_OF_CHANNELS: _groups(sequences.queries.width)}
    width = next((groups[mode] for mode in groups if mode == queryQuantMode), 0)
    shape = shape_in(sequences.layout, sequences.queries._replace(width=width))
    if query_scale.size != math.prod(shape):
        given = f"{query_scale.name} is {query_scale} and queryQuantMode is {queryQuantMode}"
        raise invalid(f"{given}; a head of a token has one scale in mode 3, or 1 in 32 in mode 6")
    return shape


def query_factors(scale: Array, shape: Shape, sequences: Sequences) -> Array:
    """[batch, heads, tokens, groups]"""
    if scale.ndim == 5:  # [key heads, tokens, the query heads of each, ...]
        scale = scale.swapaxes(0, 1)
    scale = kit.convert(scale, FLOAT32).reshape(shape)
    return by_heads(scale, sequences.layout, sequences.queries.heads)
