"""Keeps a stream busy, as tests of overlap and of timing do."""

import time

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Shape, op

_CYCLES_PER_SECOND = 1.65e9
_TIMEOUT_SECONDS = 18 * 60


def _seconds(cycles: Shape) -> float:
    if not cycles or cycles[0] <= 0:
        raise kit.tiling_error(f"cycles is {list(cycles)}; it needs a positive value")
    if cycles[0] > _TIMEOUT_SECONDS * _CYCLES_PER_SECOND:
        raise kit.left_out(f"a sleep of {cycles[0]} cycles, past the cores' timeout of 18 minutes")
    return cycles[0] / _CYCLES_PER_SECOND


@op(
    "aclnnSleep",
    "aclnn_sleep.h",
    kit.Ints("cycles"),
    checks=[
        kit.only_on("950", status=kit.Status.INNER_TILING_ERROR),
        kit.provide("seconds", _seconds),
    ],
    direct=True,
    products="950",
    gaps="more than 18 minutes; other streams do not run meanwhile",
)
def sleep(seconds: float) -> None:
    """Waits for a number of cycles at 1.65 GHz."""
    time.sleep(seconds)
