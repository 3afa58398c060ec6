"""Dynamic loss scaling, for training in mixed precision."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op
from aclnn_emu._ops.strided_views import LOST_UPDATE, warn_of_strides
from aclnn_emu._ops.tensor_lists import Tensors, one_dtype, short_enough, single_element

_FLOAT = kit.dtypes("FLOAT")
_INT32 = kit.dtypes("INT32")


def _interval_in_range(growthInterval: int) -> None:
    if not 1 <= growthInterval < 2**31:
        raise kit.tiling_error(f"growthInterval is {growthInterval}; allowed: 1 to {2**31 - 1}")


def _are_flat(*tensors: TensorInfo) -> None:
    for each in tensors:
        if each.rank > 1:  # amp_update_scale_tiling.cpp
            raise kit.tiling_error(f"{each.name} is {each}; it must have shape [] or [1]")


@op(
    "aclnnAmpUpdateScale",
    "aclnn_amp_update_scale.h",
    Input("currentScale", kit.FLOATS),
    Input("growthTracker", _INT32, promotes=False),
    Input("foundInf", kit.FLOATS),
    kit.Real("growthFactor"),
    kit.Real("backoffFactor"),
    kit.Value("growthInterval"),
    Output("updatedScale", kit.FLOATS, const=True, spare=True),
    Output("updatedGrowthTracker", _INT32, const=True, spare=True),
    checks=[
        kit.same_dtype("currentScale", "foundInf", "updatedScale"),
        kit.done_if_all_empty("updatedScale", "updatedGrowthTracker"),
        single_element("currentScale", "growthTracker", "foundInf"),
        *kit.in_tiling(kit.not_empty("updatedScale", "updatedGrowthTracker")),
        kit.given(_are_flat, "currentScale", "growthTracker", "foundInf"),
        _interval_in_range,
    ],
    may_alias=True,
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def update_scale(
    currentScale: Array,
    growthTracker: Array,
    foundInf: Array,
    growthFactor: float,
    backoffFactor: float,
    growthInterval: int,
) -> tuple[Array, Array | int]:
    """Shrinks the loss scale after an overflow, and grows it after enough steps without one."""
    if foundInf.any():
        return currentScale * backoffFactor, 0
    if growthTracker.item() + 1 != growthInterval:
        return currentScale, growthTracker + 1
    grown = currentScale * growthFactor
    return np.where(np.isfinite(grown), grown, currentScale), 0


def _check_sizes(scaledGrads: Tensors, *scalars: TensorInfo, chip: kit.Chip) -> None:
    """Only the 950's tiling passes over an empty gradient, and only it measures the scalars."""
    if not scaledGrads:
        raise kit.invalid("scaledGrads has no tensors")
    if not chip.has_register_kernels:
        kit.require_not_empty(scaledGrads)
    for each in scalars:
        if not each.size or (each.size > 1 and chip.has_register_kernels):
            raise kit.invalid(f"{each.name} is {each}; it must have one element")


@op(
    "aclnnForeachNonFiniteCheckAndUnscale",
    "aclnn_foreach_non_finite_check_and_unscale.h",
    kit.InOutList("scaledGrads", kit.FLOATS, const=True),
    kit.InOut("foundInf", _FLOAT, const=True, promotes=False, spare=True),
    Input("invScale", _FLOAT, promotes=False),
    checks=[
        one_dtype("scaledGrads", refusal=kit.tiling_error),
        short_enough("scaledGrads", kit.tiling_error),
        *kit.in_tiling(kit.given(_check_sizes, "scaledGrads", "foundInf", "invScale")),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2_AND_310P,
)
def unscale(
    scaledGrads: list[Array],
    foundInf: Array,
    invScale: Array,
    scaledGrads_info: Tensors,
    launch: kit.Launch,
) -> tuple[list[Array], Array | int]:
    """Multiplies each tensor by invScale, and sets foundInf to 1 if any value was not finite."""
    warn_of_strides(launch, LOST_UPDATE, *scaledGrads_info)  # the OpDef has no outputs
    are_finite = all(np.isfinite(each).all() for each in scaledGrads)
    return [each * invScale.flat[0] for each in scaledGrads], foundInf if are_finite else 1
