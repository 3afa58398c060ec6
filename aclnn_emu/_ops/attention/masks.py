"""Which keys a query sees in fused attention: the sparse modes and their masks."""

import enum
import itertools
import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.sequences import Sequences
from aclnn_emu._ops.attention.triangle import TRIANGLE, warn_unless_triangle
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, invalid

_UNBOUNDED = 1 << 40


class Sparse(enum.IntEnum):
    MASK_IN_BAND = 0
    MASK = 1
    CAUSAL_FROM_START = 2
    CAUSAL_FROM_END = 3
    BAND_FROM_END = 4
    TREE = 9  # a square mask over the last keys


_TRIANGULAR = Sparse.CAUSAL_FROM_START, Sparse.CAUSAL_FROM_END, Sparse.BAND_FROM_END


class Sight(NamedTuple):
    """What the queries of one sequence see. Queries and keys count from its own first."""

    least: int  # of `key - query`
    greatest: int
    tree: Array | None
    keys: int

    def seen(self, queries: range, keys: range) -> range:
        """Those of the keys that any of the queries may see."""
        start = max(queries.start + self.least, keys.start)
        return range(start, min(queries.stop + self.greatest, keys.stop) if queries else start)

    def hide(self, scores: Array, queries: range, keys: range) -> None:
        query = np.arange(queries.start, queries.stop)[:, None]
        early = np.arange(keys.start, min(queries[-1] + self.least, keys.stop))
        late = np.arange(max(queries[0] + self.greatest + 1, keys.start), keys.stop)
        np.copyto(scores[..., : early.size], -np.inf, where=early < query + self.least)
        np.copyto(scores[..., len(keys) - late.size :], -np.inf, where=late > query + self.greatest)
        if self.tree is not None and keys.stop > (first := self.keys - len(self.tree)):
            part = self.tree[queries, max(keys.start - first, 0) : keys.stop - first]
            np.copyto(scores[..., -part.shape[1] :], -np.inf, where=part != 0)


class Masking(NamedTuple):
    mode: Sparse = Sparse.MASK_IN_BAND
    shape: Shape = ()  # of a mask that is laid over the scores
    before: int = _UNBOUNDED
    after: int = _UNBOUNDED
    tree_starts: Shape = ()  # of each sequence's square, if the mask is flat
    card_shape: Shape = ()  # as which a card reads the start of the mask, if that is not `shape`

    def overlay(
        self, info: TensorInfo | None, mask: Array | None, sequences: Sequences, launch: kit.Launch
    ) -> Array | None:
        if info is None or mask is None:
            return None
        if info.dtype is DType.FLOAT16:  # as in aclnn_prompt_flash_attention_inner.cpp
            mask = kit.cast_to_integers(mask, DType.UINT8)
        if self.mode in _TRIANGULAR:
            warn_unless_triangle(info.name, mask, self.mode, launch)
        if self.card_shape and self._is_misread(mask, sequences):
            read = f"a card reads only its start, as {list(self.card_shape)}, which differs"
            launch.warn_of_product(f"{info.name} is {info}, but {read}")
        if not self.shape:
            return None
        mask = mask.reshape(self.shape)
        if self._shows_more_than_band(mask, sequences):
            band = f"the band of preTokens {self.before} and nextTokens {self.after}"
            effect = "a card skips only whole blocks by the band, so it sees some of them"
            message = f"{info.name} shows keys outside {band}; {effect}"
            launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return mask

    def _shows_more_than_band(self, mask: Array, sequences: Sequences) -> bool:
        """Within a block only the mask counts: vector_common.h."""
        for batch, rows in enumerate(sequences.query_lengths):
            columns = sequences.prefix_length + sequences.key_lengths[batch]
            if self.before < rows - 1 or self.after < columns - 1:
                shown = mask[batch % len(mask), :, :rows, :columns] == 0
                if np.tril(shown, -self.before - 1).any() or np.triu(shown, self.after + 1).any():
                    return True
        return False

    def _is_misread(self, mask: Array, sequences: Sequences) -> bool:
        meant = mask.reshape(self.shape) != 0
        read = meant.ravel()[: math.prod(self.card_shape)].reshape(self.card_shape)
        for batch, rows in enumerate(sequences.query_lengths):
            columns = sequences.key_room if sequences.may_pad_keys else sequences.key_lengths[batch]
            at = np.s_[batch % len(meant), :, :rows, :columns]
            if (meant[at] != read[at]).any():
                return True
        return False

    def sight(self, batch: int, queries: int, keys: int, mask: Array | None) -> Sight:
        from_end = self.mode in (Sparse.CAUSAL_FROM_END, Sparse.BAND_FROM_END)
        diagonal, tree = keys - queries if from_end else 0, None
        if self.mode is Sparse.TREE and mask is not None:
            if self.tree_starts:
                tree = mask[self.tree_starts[batch] :][: queries**2].reshape(queries, queries)
            else:
                tree = mask[batch, :queries, :queries]
        return Sight(diagonal - self.before, diagonal + self.after, tree, keys)


def require_cover(sequences: Sequences, overlay: TensorInfo, shape: Shape, heads: int) -> None:
    """`shape` is that of a tensor that is laid over the scores; it may be padded."""
    rows = max(sequences.query_lengths) if sequences.is_packed else sequences.queries.tokens
    batch, columns = sequences.size, sequences.prefix_length + sequences.key_room
    covers = len(shape) == 4 and shape[2] >= rows and shape[3] >= columns
    if not (covers and shape[0] in (1, batch) and shape[1] == heads):
        wanted = f"[{batch} or 1, {heads}, {rows}, {columns}]"
        raise invalid(f"{overlay.name} is {overlay}; it must cover {wanted}")


def _tree(sequences: Sequences, mask: TensorInfo) -> Masking:
    lengths, tokens = sequences.query_lengths, sequences.queries.tokens
    if any(0 < keys < own for own, keys in zip(lengths, sequences.key_lengths, strict=True)):
        raise invalid("with sparseMode 9, no sequence may have more queries than keys")
    starts = (0, *itertools.accumulate(each**2 for each in lengths)) if sequences.is_packed else ()
    kit.require_shape(mask, starts[-1:] or (sequences.size, tokens, tokens))
    return Masking(Sparse.TREE, tree_starts=starts)


def plan_masking(
    sequences: Sequences,
    mask: TensorInfo | None,
    sparseMode: int,
    preTokens: int,
    nextTokens: int,
    query_padding: TensorInfo | None,
    key_padding: TensorInfo | None,
    is_step: bool,
    has_one_kernel: bool,
    planning: kit.Planning,
) -> Masking:
    is_triangle = mask is not None and mask.shape in (TRIANGLE, (1, *TRIANGLE), (1, 1, *TRIANGLE))
    if is_step and is_triangle and mask and sparseMode in _TRIANGULAR:
        message = f"with one query a sequence, {mask.name} is applied as it is, in any sparseMode"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    if is_step:
        sparseMode = Sparse.MASK_IN_BAND
    if sparseMode not in list(Sparse):
        raise invalid(f"sparseMode is {sparseMode}; allowed: 0 to 4, 9")
    mode = Sparse(sparseMode)
    if mode and not mask:
        raise invalid(f"sparseMode is {mode}, which needs {planning.name_of('mask')}")
    if not mask:
        return Masking()
    if mode is Sparse.TREE:
        return _tree(sequences, mask)
    before, after = (max(min(n, _UNBOUNDED), -_UNBOUNDED) for n in (preTokens, nextTokens))
    if mode in _TRIANGULAR:
        if not is_triangle:
            wanted = f"a triangle of {list(TRIANGLE)}"
            raise invalid(f"{mask.name} is {mask}; sparseMode {mode} needs {wanted}")
        return Masking(
            mode, (), *((before, after) if mode is Sparse.BAND_FROM_END else (_UNBOUNDED, 0))
        )
    shape = mask.shape
    is_single = sequences.queries.tokens == 1 and not has_one_kernel
    has_mask_rows = is_step or (is_single and mask.shape[:1] != (1,))
    if len(shape) == 2:
        shape = (shape[0], 1, shape[1]) if has_mask_rows else (1, *shape)
    shape = (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape
    is_tall = mask.rank == 2 and has_mask_rows and shape[0] > sequences.size
    heads = sequences.queries.heads
    is_by_head = has_one_kernel and shape[1:2] == (heads,)
    require_cover(
        sequences, mask, (1, *shape[1:]) if is_tall else shape, heads if is_by_head else 1
    )
    if is_step or mode is Sparse.MASK or query_padding or key_padding:
        before = after = _UNBOUNDED
    # The two older operators pass over the head axis: incre_flash_attention_tiling_check.cpp.
    card_shape = (shape[0], 1, 1 if is_step else shape[2], shape[3]) if has_one_kernel else shape
    return Masking(mode, shape, before, after, card_shape=() if card_shape == shape else card_shape)
