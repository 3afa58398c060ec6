"""The moving averages that Adam's kin keep."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array


def blended(old: Array, new: Array, decay: float) -> Array:
    return np.asarray(decay * old + (1 - decay) * new)


def moved_towards(old: Array, new: Array, decay: float) -> Array:
    """As `blended`, except that an infinity in `old` becomes NaN."""
    return np.asarray(old + (1 - decay) * (new - old))


def decays_in_float(*names: str) -> kit.Step:
    """A kernel gets these doubles as floats, and 1 - decay magnifies that rounding."""
    return kit.provide(names, kit.given(lambda *each: np.array(each, np.float32).tolist(), *names))
