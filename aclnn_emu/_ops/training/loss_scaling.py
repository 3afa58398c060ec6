"""Dynamic loss scaling, for training in mixed precision."""

import numpy as np

from aclnn_emu._base.products import SINCE_A2, SINCE_A2_AND_310P
from aclnn_emu._ops.foreach.lists import one_dtype, short_enough, single_element
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    InOut,
    InOutList,
    Input,
    Output,
    Real,
    Value,
    dtypes,
    op,
    same_dtype,
    tiling_error,
)

_FLOAT = dtypes("FLOAT")
_INT32 = dtypes("INT32")


def _interval_in_range(a: Arguments) -> None:
    if not 1 <= a.growthInterval < 2**31:
        raise tiling_error(f"growthInterval is {a.growthInterval}; allowed: 1 to {2**31 - 1}")


@op(
    "aclnnAmpUpdateScale",
    "aclnn_amp_update_scale.h",
    Input("currentScale", FLOATS),
    Input("growthTracker", _INT32, promotes=False),
    Input("foundInf", FLOATS),
    Real("growthFactor"),
    Real("backoffFactor"),
    Value("growthInterval"),
    Output("updatedScale", FLOATS, const=True),
    Output("updatedGrowthTracker", _INT32, const=True),
    rules=[
        same_dtype("currentScale", "foundInf", "updatedScale"),
        single_element("currentScale", "growthTracker", "foundInf"),
        single_element("updatedScale", "updatedGrowthTracker"),
        _interval_in_range,
    ],
    elementwise=True,
    products=SINCE_A2,
)
def update_scale(
    scale: Array, tracker: Array, found_inf: Array, growth: float, backoff: float, interval: int
) -> tuple[Array, Array | int]:
    """Shrinks the loss scale after an overflow, and grows it after enough steps without one."""
    if found_inf.any():
        return scale * backoff, 0
    if tracker.item() + 1 != interval:
        return scale, tracker + 1
    grown = scale * growth
    return np.where(np.isfinite(grown), grown, scale), 0


@op(
    "aclnnForeachNonFiniteCheckAndUnscale",
    "aclnn_foreach_non_finite_check_and_unscale.h",
    InOutList("scaledGrads", FLOATS, const=True),
    InOut("foundInf", _FLOAT, const=True, promotes=False),
    Input("invScale", _FLOAT, promotes=False),
    rules=[
        one_dtype("scaledGrads", refusal=tiling_error),
        short_enough("scaledGrads", tiling_error),
        single_element("foundInf", "invScale"),
    ],
    products=SINCE_A2_AND_310P,
)
def unscale(
    gradients: list[Array], found_inf: Array, inverse: Array
) -> tuple[list[Array], Array | int]:
    """Multiplies each tensor by invScale, and sets foundInf to 1 if any value was not finite."""
    are_finite = all(np.isfinite(each).all() for each in gradients)
    return [each * inverse.item() for each in gradients], found_inf if are_finite else 1
