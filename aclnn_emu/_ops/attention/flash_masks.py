"""Which keys a query sees in attention for training: the sparse modes and their masks."""

import enum
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import Batch, Sequence, Tile, present, rejected
from aclnn_emu._ops.attention.triangle import TRIANGLE, warn_unless_triangle
from aclnn_emu._ops.kit import Array, Shape, TensorInfo

LOWEST = np.finfo(np.float32).min  # what a masked score becomes
_TRIANGLE_AND_PREFIX = (3072, 2048)
_EVEN_WIDTH = 128  # of the heads for which A2 takes sequences of one length out of TND
_ZEROES_HIDDEN_ROWS = 2  # of innerPrecise


class Mode(enum.IntEnum):
    MASK_IN_BAND = 0
    MASK = 1
    CAUSAL_FROM_START = 2
    CAUSAL_FROM_END = 3
    BAND_FROM_END = 4
    PREFIX_MASK = 5
    PREFIX = 6
    LAST_IS_BAND = 7  # and the other sequences are causal from the end
    FIRST_IS_BAND = 8  # and the others are causal from the start


_WHOLE_MASKS = Mode.MASK_IN_BAND, Mode.MASK, Mode.PREFIX_MASK


class Masking(NamedTuple):
    mode: Mode | None = None  # without a mask, every key is seen
    before: int = 0
    after: int = 0
    prefix: Shape = ()
    band_sequence: int = 0
    spans_batch: bool = False  # the mask has a row and a column for every token of TND
    zeroes_hidden_rows: bool = False  # else a row that the mask hides weighs its keys equally

    def reach(self, number: int, queries: int, keys: int) -> tuple[int, int]:
        """The least and the greatest `column - row` that a sequence's queries may see."""
        mode, excess = self.mode, keys - queries
        if mode in (Mode.LAST_IS_BAND, Mode.FIRST_IS_BAND):
            other = Mode.CAUSAL_FROM_END if mode is Mode.LAST_IS_BAND else Mode.CAUSAL_FROM_START
            mode = Mode.BAND_FROM_END if number == self.band_sequence else other
        least, greatest = {
            Mode.MASK_IN_BAND: (-self.before, self.after),
            Mode.CAUSAL_FROM_START: (-queries, 0),
            Mode.CAUSAL_FROM_END: (-queries, excess),
            Mode.BAND_FROM_END: (excess - self.before, excess + self.after),
            Mode.PREFIX: (-queries, excess),
            None: (-queries, keys),
        }.get(mode, (-queries, keys))
        return min(max(least, -queries), keys), min(max(greatest, -queries), keys)

    def columns(self, sequence: Sequence, rows: slice) -> slice:
        """All that any of these rows sees."""
        least, greatest = self.reach(sequence.number, sequence.queries, sequence.keys)
        stop = max(rows.stop + greatest, self._prefix(sequence))
        return slice(max(rows.start + least, 0), min(stop, sequence.keys))

    def _prefix(self, sequence: Sequence) -> int:
        return self.prefix[sequence.number] if self.mode is Mode.PREFIX else 0

    def hide(self, scores: Array, tile: Tile, mask: Array | None) -> None:
        if self.mode is None or mask is None:
            return
        sequence, heads, rows, columns = tile
        if self.mode in _WHOLE_MASKS:
            if self.spans_batch:
                mask = mask[sequence.rows, sequence.columns]
            elif mask.ndim == 4:
                mask = mask[sequence.number % len(mask)]
                mask = mask[heads] if len(mask) > 1 else mask
            np.copyto(scores, LOWEST, where=mask[..., rows, columns] != 0)
        least, greatest = self.reach(sequence.number, sequence.queries, sequence.keys)
        if columns.start - rows.stop + 1 < least or columns.stop - 1 - rows.start > greatest:
            row, column = np.ogrid[rows, columns]
            is_ahead = (column > row + greatest) & (column >= self._prefix(sequence))
            np.copyto(scores, -np.inf, where=is_ahead | (column < row + least))

    def warn_unless_triangle(self, mask: Array | None, launch: kit.Launch) -> None:
        if mask is not None and self.mode is not None and self.mode not in _WHOLE_MASKS:
            warn_unless_triangle("attenMaskOptional", mask, self.mode, launch)


def _spans_batch(batch: Batch, mask: TensorInfo, mode: Mode, is_gradient: bool) -> bool:
    """Checks the mask's shape."""
    if mode not in _WHOLE_MASKS:
        shape = _TRIANGLE_AND_PREFIX if mode is Mode.PREFIX else TRIANGLE
        # The forward call takes four dimensions for a whole mask's, whatever the mode.
        may_lead = is_gradient or batch.longest == shape
        if mask.shape != shape and not (may_lead and mask.shape == (1, 1, *shape)):
            raise rejected(f"{mask.name} is {mask}; sparseMode {mode.value} needs {list(shape)}")
        return False
    leading = (), (1, 1), (batch.size, 1), (batch.size, batch.queries.heads)
    allowed = dict.fromkeys((*each, *batch.longest) for each in leading)
    if mask.shape in allowed:
        return False
    if mask.shape != tuple(map(sum, zip(*batch.distinct_lengths, strict=True))):
        shapes = ", ".join(str(list(each)) for each in allowed)
        raise rejected(f"{mask.name} is {mask}; allowed with sparseMode {mode.value}: {shapes}")
    return True


def _prefix_fault(batch: Batch, prefix: Shape) -> str:
    if len(prefix) != batch.size:
        return f"prefixOptional has {len(prefix)} values; it needs {batch.size}, one a sequence"
    for number, length in enumerate(prefix):
        queries, keys = batch.distinct_lengths[number if batch.is_packed else 0]
        least = max(keys - queries, 0)
        if not least <= length <= keys:
            return f"prefixOptional holds {length}; allowed there: {least} to {keys}"
    return ""


def _has_blind_rows(batch: Batch, masking: Masking) -> bool:
    """Whether the mode alone leaves a query without keys. Checks the band too."""
    found = False
    has_band = masking.mode in (Mode.MASK_IN_BAND, Mode.BAND_FROM_END)
    for number, (queries, keys) in enumerate(batch.distinct_lengths):
        least, greatest = masking.reach(number, queries, keys)
        is_void = least > greatest or least >= keys or greatest <= -queries
        if has_band and queries and keys and is_void:
            given = f"preTokens is {masking.before} and nextTokens is {masking.after}"
            raise rejected(f"{given}, so none of {queries} queries sees any of {keys} keys")
        found |= bool(queries and keys) and (greatest < 0 or queries + least > keys)
    return found


def _packed_fault(batch: Batch, masking: Masking, is_blind: bool) -> str:
    """What the forward call refuses only for TND."""
    before, after = masking.before, masking.after
    if masking.mode in (Mode.LAST_IS_BAND, Mode.FIRST_IS_BAND):
        keys = batch.lengths[masking.band_sequence][1]
        if before < keys:
            return f"needs a preTokens of at least {keys}, the keys of its band; it is {before}"
        if masking.mode is Mode.LAST_IS_BAND and after > 0:
            return f"needs a nextTokens of at most 0; it is {after}"
    if is_blind and masking.mode is not Mode.PREFIX:
        return "leaves a query without keys, which TND does not allow"
    return ""


def _check_packed(
    batch: Batch, masking: Masking, is_blind: bool, is_gradient: bool, chip: kit.Chip
) -> None:
    mode, is_even = masking.mode, len(set(batch.lengths) - {(0, 0)}) == 1
    assert mode is not None
    is_split = mode in (Mode.LAST_IS_BAND, Mode.FIRST_IS_BAND)
    if is_gradient:
        has_band = is_split or (mode in (Mode.MASK_IN_BAND, Mode.BAND_FROM_END) and not is_even)
        if has_band and masking.before + masking.after <= 0:
            given = f"preTokens is {masking.before} and nextTokens is {masking.after}"
            raise rejected(f"{given}; for the gradient of TND their sum must be positive")
        return
    runs_as_bsh = chip.has_buffer_kernels and is_even and batch.queries.width == _EVEN_WIDTH
    if (is_split or not runs_as_bsh) and (fault := _packed_fault(batch, masking, is_blind)):
        raise rejected(f"sparseMode {mode.value} {fault}")


def plan_masking(
    batch: Batch,
    mask: TensorInfo | None,
    sparseMode: int,
    preTokens: int,
    nextTokens: int,
    prefix: Shape | None,
    innerPrecise: int,
    is_gradient: bool,
    chip: kit.Chip,
) -> Masking:
    mask, prefix = present(mask), prefix or ()
    if not batch.has_scores:
        return Masking()
    modes = (0, 1, 2, 3, 4, 6, 7, 8) if batch.is_packed else range(7)
    if sparseMode not in modes and (mask or chip.has_register_kernels):
        allowed = ", ".join(map(str, modes))
        raise rejected(f"sparseMode is {sparseMode}; allowed with {batch.layout}: {allowed}")
    if not mask:
        if is_gradient and chip.has_register_kernels and sparseMode == Mode.PREFIX and not prefix:
            raise rejected("sparseMode is 6, which needs prefixOptional even without a mask")
        return Masking()
    mode = Mode(sparseMode)
    spans_batch = _spans_batch(batch, mask, mode, is_gradient)
    fault = _prefix_fault(batch, prefix)
    if mode is Mode.PREFIX and fault:
        raise rejected(fault)
    used = [number for number, (queries, _) in enumerate(batch.lengths) if queries] or [0]
    band_sequence = used[-1 if mode is Mode.LAST_IS_BAND else 0]
    masking = Masking(mode, preTokens, nextTokens, prefix, band_sequence, spans_batch)
    is_blind = _has_blind_rows(batch, masking)
    if batch.is_packed:
        _check_packed(batch, masking, is_blind, is_gradient, chip)
    if mode is Mode.PREFIX_MASK and not fault:
        if batch.size > 1 and mask.shape[:-2] in ((), (1, 1)) and not is_gradient:
            raise rejected(f"{mask.name} is {mask}; with prefixes each sequence needs its own")
        is_blind = 0 in prefix and batch.queries.tokens > batch.keys.tokens
    return masking._replace(zeroes_hidden_rows=is_blind or innerPrecise == _ZEROES_HIDDEN_ROWS)
