"""2-D average pooling as a convolution or a global mean, with cubeMathType and its own divisors.

The conditions are those of aclnn_avgpool2d.cpp and aclnn_avgpool2d_backward.cpp.
"""

import math

from aclnn_emu._base.products import find_product
from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import EXACT, Cube, CubeMath, plan_cube
from aclnn_emu._ops.image.regions import Pooling, Regions
from aclnn_emu._ops.image.statuses import found_late
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid
from aclnn_emu._ops.spatial import Slide, Windows

_LARGEST = 255  # divisor, and area of a window
_LONGEST_SIDE = 20  # of a window with a larger area
_MOST_CHANNELS = 65535
_SHORTEST_GLOBAL = 10
_HALF_OVERFLOWS_AT = 65520
_HALF_COUNTS_TO = 2048
_UPLOADS = "on a card it copies weights from the host"
IN_HALVES = Cube(as_float16=True, result=DType.FLOAT16)


def _kernel(plan: Pooling) -> Shape:
    return tuple(each.slide.kernel for each in plan.regions if each.slide)


def _is_small(plan: Pooling) -> bool:
    return math.prod(_kernel(plan)) <= _LARGEST or max(_kernel(plan)) <= _LONGEST_SIDE


def _is_padded(plan: Pooling) -> bool:
    return any(each.slide and each.slide.before for each in plan.regions)


def _suits_a2_cube(plan: Pooling, divisor: int, rounds_up: bool) -> bool:
    size = plan.image.size
    is_squarish = max(size) < 2 * min(size) and plan.image.outer[-1] <= _MOST_CHANNELS
    return _is_small(plan) and is_squarish and abs(divisor) <= _LARGEST and not rounds_up


def _is_on_cpu(plan: Pooling, divisor: int) -> bool:
    """Before the A2, all other means over windows are convolutions."""
    rows, columns = (each.number for each in plan.regions)
    is_large = max(*_kernel(plan), abs(divisor)) > _LARGEST
    return is_large or (not _is_small(plan) and rows > columns == 1)


def _require_fit(plan: Pooling) -> None:
    """For the kernels that are not known to cut off a window that overhangs."""
    slides = (each.slide._replace(limit=None) for each in plan.regions if each.slide)
    Windows(*slides).require_fit("self")


def forward(
    self: TensorInfo,
    plan: Pooling,
    ceilMode: bool,
    divisorOverride: int,
    cubeMathType: int,
    out: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> Cube:
    cube = plan_cube(chip, cubeMathType, self.dtype)
    if not self.size:
        return EXACT
    if chip.has_register_kernels:
        # avg_pool_common_nchw_small_kernel_tiling.cpp, for many means, expects no overhang.
        card = find_product(planning.modes.soc)
        is_plain = not (ceilMode or divisorOverride or _is_padded(plan))
        if is_plain and card and out.size >= card.vector_cores:
            _require_fit(plan)
        return EXACT
    if _kernel(plan) != plan.image.size or _is_padded(plan):
        if chip.has_split_cores and not _suits_a2_cube(plan, divisorOverride, ceilMode):
            return EXACT
        if not _is_on_cpu(plan, divisorOverride):
            planning.single_use_because = _UPLOADS
    _require_fit(plan)
    allowed = (CubeMath.KEEP_DTYPE, CubeMath.USE_FP16)
    if self.dtype is DType.FLOAT and chip.has_split_cores and cubeMathType not in allowed:
        found = f"cubeMathType is {cubeMathType}"
        raise invalid(f"{found}; for FLOAT and these windows, {chip.family} requires 0 or 2")
    return IN_HALVES if cube.as_float16 else cube


def _is_global_gradient(plan: Pooling, divisorOverride: int) -> bool:
    size, is_single = plan.image.size, all(each.number == 1 for each in plan.regions)
    is_whole = is_single and _kernel(plan) == size
    return is_whole and min(size) >= _SHORTEST_GLOBAL and not divisorOverride


def backward(
    plan: Pooling,
    stride: Shape | None,
    ceilMode: bool,
    countIncludePad: bool,
    divisorOverride: int,
    cubeMathType: int,
    gradInput: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> Cube:
    is_global = _is_global_gradient(plan, divisorOverride)
    suits_a2 = countIncludePad and _suits_a2_cube(plan, divisorOverride, ceilMode)
    is_exact = chip.has_split_cores and not (is_global or (suits_a2 and chip.has_buffer_kernels))
    is_reshaped = is_exact and chip.has_buffer_kernels  # which leaves it without a format
    if gradInput.rank == 3 and gradInput.format_name != "NCL" and not is_reshaped:
        raise invalid(f"gradInput is {gradInput} in format {gradInput.format_name}; allowed: NCL")
    if is_exact:
        if stride is None:  # a card would dereference it
            raise kit.missing("stride")
        return EXACT
    if abs(divisorOverride) > _LARGEST:
        found = f"divisorOverride is {divisorOverride}"
        raise invalid(f"{found}; allowed on {chip.family}: -{_LARGEST} to {_LARGEST}")
    with found_late():
        _require_fit(plan)
    planning.single_use_because = _UPLOADS
    if cubeMathType in (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_FP16):
        return IN_HALVES
    if cubeMathType == CubeMath.USE_HF32 and chip.hf32_bits and not is_global:
        return Cube(fraction_bits=chip.hf32_bits)
    return EXACT


def _whole_window(plan: Pooling, chip: kit.Chip, planning: kit.Planning) -> int:
    """A convolution has one weight, even where ceilMode takes a window beyond the padding."""
    if not any(
        each.slide and each.starts()[-1] + each.slide.kernel > each.size + each.slide.after
        for each in plan.regions
    ):
        return 0
    message = f"a window ends beyond the padding, but {chip.family} divides by its whole area"
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return math.prod(_kernel(plan))


def forward_divisor(
    plan: Pooling,
    countIncludePad: bool,
    divisorOverride: int,
    out: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> int:
    """The divisorOverride by which a card acts."""
    if divisorOverride or not countIncludePad or chip.has_split_cores or not out.size:
        return divisorOverride
    return 0 if _is_on_cpu(plan, 0) else _whole_window(plan, chip, planning)


def backward_divisor(
    gradOutput: TensorInfo,
    plan: Pooling,
    countIncludePad: bool,
    divisorOverride: int,
    cube: Cube,
    chip: kit.Chip,
    planning: kit.Planning,
) -> float:
    """The divisorOverride by which a card acts."""
    if _is_global_gradient(plan, divisorOverride):
        area, is_half = math.prod(plan.image.size), gradOutput.dtype is DType.FLOAT16
        if area < _HALF_OVERFLOWS_AT or not (chip.has_infinities and (is_half or cube.as_float16)):
            return area
        message = f"the window's area, {area}, is infinite in FLOAT16, so the gradient is 0"
        planning.warn(kit.rules.PRECISION_OVERFLOW, message)
        return math.inf
    if chip.has_split_cores:
        return divisorOverride
    if countIncludePad:
        return divisorOverride or _whole_window(plan, chip, planning)
    if gradOutput.dtype is DType.FLOAT16 and not divisorOverride:
        area = math.prod(int(each.spans()[1].max()) for each in plan.regions)
        if area > _HALF_COUNTS_TO:
            limit = f"{chip.family} counts them in FLOAT16, and divides by {_HALF_COUNTS_TO}"
            planning.warn_of_product(f"a window has {area} pixels, but {limit}")
    if abs(divisorOverride) < _LARGEST:
        return divisorOverride
    found = f"divisorOverride is {divisorOverride}"
    message = f"{found}, which {chip.family} ignores without countIncludePad"
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return 0


def unpadded_if_global(plan: Pooling, divisorOverride: int, planning: kit.Planning) -> Pooling:
    """The gradient of a single window as large as the image goes to every pixel."""
    if not (_is_global_gradient(plan, divisorOverride) and _is_padded(plan)):
        return plan
    message = "padding has no effect on the gradient of a single window of the image's size"
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    size = plan.image.size
    return Pooling(plan.image, [Regions(each, 1, Slide(each, each)) for each in size])
