"""The mask of fixed size that goes with the causal modes."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array

TRIANGLE = (2048, 2048)
_CORNER = 128


def warn_unless_triangle(name: str, mask: Array, mode: int, launch: kit.Launch) -> None:
    """The card reads the pattern from the mask; here it follows from the mode."""
    corner = mask[..., :_CORNER, :_CORNER] != 0
    if (corner == np.tri(_CORNER, dtype=bool)).any():
        given = f"with sparseMode {mode:d}, {name} must be 1 above its diagonal and 0 elsewhere"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, given)
