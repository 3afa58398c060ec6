"""HIFLOAT8, whose mantissa shrinks from 3 bits to none as its exponent grows."""

import numpy as np

from aclnn_emu._ops.old_kit import Array

_SIGN = _NAN = 0x80  # there is no negative zero
_INFINITY = 0x6F

# Blocks of codes: the first, how many exponents of each sign, the least of them, mantissa bits.
_BLOCKS = ((0x10, 1, 1, 3), (0x20, 2, 2, 3), (0x40, 4, 4, 2), (0x60, 8, 8, 1))


def _magnitudes() -> Array:
    """By code. That of infinity has the value that the pattern would give it."""
    table = np.zeros(_SIGN, np.float32)
    table[1:8] = 2.0 ** np.arange(-22, -15)
    table[8:16] = 1 + np.arange(8) / 8
    for first, count, least, bits in _BLOCKS:
        exponents = np.outer((1, -1), least + np.arange(count))
        block = np.outer(2.0**exponents, 1 + np.arange(2**bits) / 2**bits).ravel()
        table[first : first + block.size] = block
    return table


def decode(codes: Array) -> Array:
    magnitudes = _magnitudes()
    magnitudes[_INFINITY] = np.inf
    values = np.concatenate((magnitudes, -magnitudes))
    values[_NAN] = np.nan
    return np.asarray(values[codes])


def encode(values: Array) -> Array:
    """To the nearest, with ties away from zero."""
    magnitudes = _magnitudes()
    ascending = magnitudes.argsort().astype(np.uint8)
    midpoints = (magnitudes[ascending[:-1]] + magnitudes[ascending[1:]]) / 2
    codes = ascending[midpoints.searchsorted(abs(values), "right")]
    signed = np.where((values < 0) & (codes != 0), codes | _SIGN, codes)
    return np.where(np.isnan(values), _NAN, signed).astype(np.uint8)
