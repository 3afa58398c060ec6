"""Whether elements are equal, as the kernels Equal and NotEqual decide it."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array

_TOLERANCE = 1e-9


def _nearly_equal(x: Array, y: Array) -> Array:
    """The AI CPU allows DOUBLE a relative tolerance (kernel_util.h). Infinities stay exact here."""
    bound = _TOLERANCE * np.maximum(abs(x), abs(y))
    return np.asarray((x == y) | (np.isfinite(bound) & (abs(x - y) <= bound)))


def equals(x: Array, y: Array, /, chip: kit.Chip) -> Array:
    is_on_cpu = x.dtype == np.float64 and not chip.has_register_kernels  # equal.cpp
    return _nearly_equal(x, y) if is_on_cpu else np.asarray(x == y)


def differs(x: Array, y: Array, /) -> Array:
    return ~_nearly_equal(x, y) if x.dtype == np.float64 else np.asarray(x != y)
