"""Random operands. conftest.py restarts them for each test, so the order of tests changes none."""

import numpy as np

RANDOM = np.random.default_rng(0)
_START = RANDOM.bit_generator.state


def restart():
    RANDOM.bit_generator.state = _START


def small_numbers(*shape, dtype):
    """Whole numbers, whose products and sums are exact."""
    return RANDOM.integers(-2, 3, shape).astype(dtype)
