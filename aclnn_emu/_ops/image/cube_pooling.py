"""When 2-D average pooling heeds cubeMathType: if it runs as a convolution, or is a global mean.

The conditions are those of aclnn_avgpool2d.cpp and aclnn_avgpool2d_backward.cpp.
"""

from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import EXACT, Cube, CubeMath, plan_cube
from aclnn_emu._ops.image.regions import Pooling
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

_LARGEST = 255  # divisor, and area of a window
_LONGEST_SIDE = 20  # of a window with a larger area
_MOST_CHANNELS = 65535
_SHORTEST_GLOBAL = 10
_UPLOADS = "on a card it copies weights from the host"


def _kernel(plan: Pooling) -> Shape:
    return tuple(each.slide.kernel for each in plan.regions if each.slide)


def _suits_a2_cube(plan: Pooling, divisor: int, rounds_up: bool) -> bool:
    (height, width), size = _kernel(plan), plan.image.size
    is_small = height * width <= _LARGEST or max(height, width) <= _LONGEST_SIDE
    is_squarish = max(size) < 2 * min(size) and plan.image.outer[-1] <= _MOST_CHANNELS
    return is_small and is_squarish and abs(divisor) <= _LARGEST and not rounds_up


def forward(
    self: TensorInfo,
    plan: Pooling,
    ceilMode: bool,
    divisorOverride: int,
    cubeMathType: int,
    chip: kit.Chip,
    planning: kit.Planning,
) -> Cube:
    cube = plan_cube(chip, cubeMathType, self.dtype)
    if chip.has_register_kernels or not self.size:
        return EXACT
    is_padded = any(each.slide and each.slide.before for each in plan.regions)
    if _kernel(plan) != plan.image.size or is_padded:
        if _suits_a2_cube(plan, divisorOverride, ceilMode and chip.has_split_cores):
            planning.single_use_because = _UPLOADS
        elif chip.has_split_cores:
            return EXACT
    allowed = (CubeMath.KEEP_DTYPE, CubeMath.USE_FP16)
    if self.dtype is DType.FLOAT and chip.has_split_cores and cubeMathType not in allowed:
        found = f"cubeMathType is {cubeMathType}"
        raise invalid(f"{found}; for FLOAT and these windows, {chip.family} requires 0 or 2")
    return cube


def backward(
    plan: Pooling,
    ceilMode: bool,
    countIncludePad: bool,
    divisorOverride: int,
    cubeMathType: int,
    chip: kit.Chip,
    planning: kit.Planning,
) -> Cube:
    size, is_single = plan.image.size, all(each.number == 1 for each in plan.regions)
    is_global = is_single and _kernel(plan) == size and min(size) >= _SHORTEST_GLOBAL
    if not is_global or divisorOverride:
        if chip.has_register_kernels:
            return EXACT
        if chip.has_split_cores:
            if not (countIncludePad and _suits_a2_cube(plan, divisorOverride, ceilMode)):
                return EXACT
        elif abs(divisorOverride) > _LARGEST:
            found = f"divisorOverride is {divisorOverride}"
            raise invalid(f"{found}; allowed on {chip.family}: -{_LARGEST} to {_LARGEST}")
    planning.single_use_because = _UPLOADS
    return Cube(cubeMathType in (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_FP16))
