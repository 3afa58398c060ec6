"""Which keys a query sees in attention for training: the sparse modes and their masks."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import Sequence, Tile
from aclnn_emu._ops.attention.triangle import warn_unless_triangle
from aclnn_emu._ops.kit import Array, Shape

LOWEST = np.finfo(np.float32).min  # what a masked score becomes
_SCANNED_ROWS = 256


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


WHOLE_MASKS = Mode.MASK_IN_BAND, Mode.MASK, Mode.PREFIX_MASK
ONE_BAND = Mode.LAST_IS_BAND, Mode.FIRST_IS_BAND


class Masking(NamedTuple):
    mode: Mode | None = None  # without a mask, every key is seen
    before: int = 0
    after: int = 0
    prefix: Shape = ()
    band_sequence: int = 0
    spans_batch: bool = False  # the mask has a row and a column for every token of TND
    zeroes_hidden_rows: bool = False  # else a row that the mask hides weighs its keys equally
    misreading: str = ""  # how a card reads the mask, if not as its shape says

    def reach(self, number: int, queries: int, keys: int) -> tuple[int, int]:
        """The least and the greatest `column - row` that a sequence's queries may see."""
        mode, excess = self.mode, keys - queries
        if mode in ONE_BAND:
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

    def _planes(self, sequence: Sequence, mask: Array) -> Array:
        """The sequence's part of a whole mask, as [heads or 1, queries, keys]."""
        if self.spans_batch:
            return mask[None, sequence.rows, sequence.columns]
        planes = mask[sequence.number % len(mask)] if mask.ndim == 4 else mask[None]
        return planes[:, : sequence.queries, : sequence.keys]

    def hide(self, scores: Array, tile: Tile, mask: Array | None) -> None:
        if self.mode is None or mask is None:
            return
        sequence, heads, rows, columns = tile
        if self.mode in WHOLE_MASKS:
            planes = self._planes(sequence, mask)
            planes = planes[heads] if len(planes) > 1 else planes
            np.copyto(scores, LOWEST, where=planes[:, rows, columns] != 0)
        least, greatest = self.reach(sequence.number, sequence.queries, sequence.keys)
        if columns.start - rows.stop + 1 < least or columns.stop - 1 - rows.start > greatest:
            row, column = np.ogrid[rows, columns]
            is_ahead = (column > row + greatest) & (column >= self._prefix(sequence))
            np.copyto(scores, -np.inf, where=is_ahead | (column < row + least))

    def _shows_more_than_band(self, sequence: Sequence, mask: Array) -> bool:
        least, greatest = self.reach(sequence.number, sequence.queries, sequence.keys)
        if least <= 1 - sequence.queries and greatest >= sequence.keys - 1:
            return False
        planes = self._planes(sequence, mask)
        for first in range(0, sequence.queries, _SCANNED_ROWS):
            shown = planes[:, first : first + _SCANNED_ROWS] == 0
            behind, ahead = np.tril(shown, first + least - 1), np.triu(shown, first + greatest + 1)
            if behind.any() or ahead.any():
                return True
        return False

    def warn_of_mask(
        self, mask: Array | None, sequences: Iterable[Sequence], launch: kit.Launch
    ) -> None:
        if self.misreading:
            launch.warn_of_product(f"with TND, a card reads attenMaskOptional {self.misreading}")
        if mask is None or self.mode is None:
            return
        if self.mode not in WHOLE_MASKS:
            warn_unless_triangle("attenMaskOptional", mask, self.mode, launch)
        elif any(self._shows_more_than_band(each, mask) for each in sequences):
            band = f"preTokens {self.before} and nextTokens {self.after}"
            given = f"attenMaskOptional shows keys outside the band of {band}"
            effect = "a card skips only whole blocks by the band, so it sees some of them"
            launch.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{given}; {effect}")
