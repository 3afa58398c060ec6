"""What each product makes of an upsampler's scales: which it heeds, and which it refuses.

The rules are those of each operator's aclnn_upsample_*.cpp, and of its kernel's tiling.
"""

import math
from collections.abc import Callable

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.filters import Resizing
from aclnn_emu._ops.image.resizing import Resize
from aclnn_emu._ops.kit import TensorInfo, invalid

NOT_950 = "310P 310B 910 A2 A3"
BEFORE_A2 = "310P 310B 910"
_TOLERANCE = 1e-5

Rule = Callable[[Resize, Resizing], bool]


def dropped(rule: Rule, products: str = kit.EVERY_PRODUCT) -> kit.Step:
    """On these products, an axis for which the rule holds goes by its sizes alone."""

    def check(plan: Resize, chip: kit.Chip) -> Resize:
        if chip.family not in products.split():
            return plan
        axes = [each._replace(scale=0) if rule(plan, each) else each for each in plan.axes]
        return Resize(plan.image, axes)

    return kit.provide("plan", check)


def always(plan: Resize, axis: Resizing) -> bool:
    return True


def if_any_is_missing(plan: Resize, axis: Resizing) -> bool:
    return not all(each.scale > 0 for each in plan.axes)


def if_any_misfits(plan: Resize, axis: Resizing) -> bool:
    return not all(map(_gives_size, plan.axes))


def if_images_keep_size(plan: Resize, axis: Resizing) -> bool:
    return plan.keeps_size


def if_axis_keeps_size(plan: Resize, axis: Resizing) -> bool:
    return axis.size == axis.new_size


def if_channels_are_last(plan: Resize, axis: Resizing) -> bool:
    return plan.image.has_channels_last


def if_any_is_beyond(lowest: float, highest: float) -> Rule:
    return lambda plan, axis: not all(lowest <= each.scale <= highest for each in plan.axes)


def _for_floats_only(self: TensorInfo, plan: Resize) -> Resize:
    if self.dtype in kit.FLOATS:
        return plan
    return Resize(plan.image, [each._replace(scale=0) for each in plan.axes])


FOR_FLOATS_ONLY = kit.provide("plan", _for_floats_only)  # the others run on the AI CPU


def _gives_size(axis: Resizing, tolerance: float = 0) -> bool:
    low, high = (axis.size * (axis.scale + sign * tolerance) for sign in (-1, 1))
    return math.isfinite(high) and low < axis.new_size + 1 and axis.new_size <= high


def suits_matrices(plan: Resize) -> bool:
    """Whether the A2 takes that kernel: aclnn_upsample_nearest_2d_backward.cpp."""
    height, width = plan.axes
    is_large = min(height.size, height.new_size) >= 8 and min(width.size, width.new_size) >= 16
    area = min(height.size * width.size, height.new_size * width.new_size)
    return is_large and plan.image.outer[1] <= 6 * area and all(map(_gives_size, plan.axes))


def not_negative(scale_values: list[float]) -> None:
    if min(scale_values) < 0:
        raise invalid(f"the scales are {scale_values}; none can be negative")


def give_size(
    products: str,
    *,
    includes_zero: bool = False,
    needs_all: bool = False,
    includes_nan: bool = False,
) -> kit.Function:
    def check(plan: Resize, chip: kit.Chip) -> None:
        for axis in plan.axes if chip.family in products.split() else ():
            is_given = axis.scale > 0 or (includes_zero and axis.scale == 0)
            is_given |= includes_nan and math.isnan(axis.scale)
            is_given &= not (needs_all and if_any_is_missing(plan, axis))
            if is_given and not _gives_size(axis, _TOLERANCE * (not includes_zero)):
                sizes = f"{axis.size} to {axis.new_size}"
                raise invalid(f"a scale is {axis.scale:g}, which does not take the size {sizes}")

    return check


def enlarge_at_most(
    times: int, products: str = kit.EVERY_PRODUCT
) -> Callable[[Resize, kit.Chip], None]:
    def check(plan: Resize, chip: kit.Chip) -> None:
        for axis in plan.axes if chip.family in products.split() else ():
            ratio = axis.scale if axis.scale > 0 else axis.new_size / axis.size
            if not ratio <= times:
                raise invalid(f"a scale is {ratio:g}; on {chip.family} it must be at most {times}")

    return check


def shrink_at_most(times: int, *, divides_whole: bool = False) -> kit.Function:
    """Before the 950."""

    def check(plan: Resize, chip: kit.Chip) -> None:
        for axis in () if chip.has_register_kernels else plan.axes:
            ratio = axis.scale if axis.scale > 0 else axis.new_size / axis.size
            step = axis.size // axis.new_size if divides_whole and axis.scale <= 0 else 1 / ratio
            if step > times:
                limit = f"at least {1 / times:g}"
                raise invalid(f"a scale is {ratio:g}; on {chip.family} it must be {limit}")

    return check
