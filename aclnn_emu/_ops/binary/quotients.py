"""Rounded division, as several operators need it."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array


def report_zero_divisor(launch: kit.Launch, name: str, divisor: Array) -> None:
    if divisor.dtype.kind in "iu" and not divisor.all():
        message = f"{name} holds a zero, and integer division by zero has no documented result"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def refined_reciprocal(divisor: Array) -> Array:
    """With one step of Newton's method, in FLOAT, as the 950 takes it of a scalar divisor."""
    rough = 1 / divisor
    return np.asarray(rough * (2 - divisor * rough) if divisor and np.isfinite(divisor) else rough)


def truncated_quotient(dividend: Array, divisor: Array) -> Array:
    if dividend.dtype.kind == "f":
        return np.asarray(np.trunc(dividend / divisor))
    return np.asarray((dividend - np.fmod(dividend, divisor)) // divisor)
