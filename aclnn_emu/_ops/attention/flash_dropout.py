"""Dropout in attention for training: by a bit mask, or by bytes that the 950 draws itself."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import RANDOM_BYTES, Batch, Tile, present, rejected
from aclnn_emu._ops.kit import Array, TensorInfo

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS = 7
_HALF = 0xFFFFFFFF


def _random_bytes(seed: int, counters: Array) -> Array:
    """Philox4x32-7, which no other operator uses: 16 bytes for each counter."""
    a, b = counters & _HALF, counters >> 32
    c = d = np.zeros_like(counters)
    for turn in range(_ROUNDS):
        low, high = (((seed >> 32 * at) + turn * _KEY_STEPS[at]) & _HALF for at in (0, 1))
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = second >> 32 ^ b ^ low, second & _HALF, first >> 32 ^ d ^ high, first & _HALF
    return np.stack([a, b, c, d], -1).astype("<u4").view(np.uint8)


class Dropout(NamedTuple):
    keep: float
    heads: int
    key: tuple[int, int] | None  # the seed and the offset, unless there is a mask
    is_gradient: bool = False

    def warn_of_long_key(self, launch: kit.Launch) -> None:
        """flash_attention_score_grad_tiling_common_regbase.cpp reads both as `int`."""
        if self.is_gradient and self.key and not all(-(2**31) <= x < 2**31 for x in self.key):
            given = f"seed is {self.key[0]} and offset is {self.key[1]}"
            cause = "a card's gradient takes only their low 32 bits"
            launch.warn_of_product(
                f"{given}; {cause}, so it drops other weights than the forward call"
            )

    def factors(self, tile: Tile, mask: Array | None) -> Array:
        """0 for each weight that is dropped, and 1 / keepProb for the others."""
        if self.key:
            kept = self._drawn(tile, *self.key)
        else:
            assert mask is not None
            kept = self._unpacked(tile, mask.reshape(-1))
        return kept * np.float32(1 / self.keep)

    def _unpacked(self, tile: Tile, mask: Array) -> Array:
        sequence, heads, rows, columns = tile
        count, planes = (rows.stop - rows.start) * sequence.keys, []
        for head in range(heads.start, heads.stop):
            row = head * sequence.queries + rows.start
            byte, bit = divmod(self.heads * sequence.scores_before + row * sequence.keys, 8)
            bits = np.unpackbits(mask[byte : byte + count // 8 + 2], bitorder="little")
            planes.append(bits[bit : bit + count].reshape(-1, sequence.keys)[:, columns])
        return np.stack(planes)

    def _drawn(self, tile: Tile, seed: int, offset: int) -> Array:
        sequence, heads, rows, columns = tile
        first, skipped = divmod(columns.start, RANDOM_BYTES)
        head, row, block = np.ogrid[heads, rows, first : -(-columns.stop // RANDOM_BYTES)]
        blocks = (head * sequence.queries + row) * -(-sequence.keys // RANDOM_BYTES) + block
        start = self.heads * sequence.blocks_before + -(-(offset % 2**64) // RANDOM_BYTES)
        drawn = _random_bytes(seed, blocks.astype(np.uint64) + np.uint64(start))
        drawn = drawn.reshape(*blocks.shape[:2], -1)[..., skipped:]
        limit = int(np.float32(self.keep) * np.float32(255))
        return drawn[..., : columns.stop - columns.start] <= limit


def plan_dropout(
    batch: Batch,
    drop_mask: TensorInfo | None,
    keepProb: float,
    seed: int,
    offset: int,
    is_gradient: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> Dropout | None:
    drop_mask, heads = present(drop_mask), batch.queries.heads
    if not batch.has_scores:
        return None
    keep = float(np.float32(keepProb)) if 0 < keepProb < 2 else 0
    if not 0 < keep <= 1:
        raise rejected(f"keepProb is {keepProb}; it must be above 0 and at most 1")
    if drop_mask and drop_mask.size * 8 < batch.scores:
        needed = f"{batch.scores} scores need {-(-batch.scores // 8)} bytes"
        raise rejected(f"dropMaskOptional is {drop_mask}; {needed}")
    if keep == 1:
        if drop_mask and chip.has_register_kernels:
            raise rejected(f"keepProb is 1, so on {chip.family} dropMaskOptional must be null")
        # Only this kernel goes by the mask's presence, and not by the probability.
        is_applied = drop_mask and chip.has_buffer_kernels and not is_gradient
        return Dropout(keep, heads, None) if is_applied else None
    if drop_mask or chip.has_register_kernels:
        return Dropout(keep, heads, None if drop_mask else (seed, offset), is_gradient)
    message = f"keepProb is {keepProb}, which needs dropMaskOptional on {chip.family}"
    if is_gradient:
        raise rejected(message)
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{message}; nothing is dropped")
    return None
