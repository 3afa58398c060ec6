"""What a card's convolution kernels refuse after the arguments' own checks, and how they round."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.cube import EXACT, Cube
from aclnn_emu._ops.kit import DType, TensorInfo

MAX_GROUPS = 65535
_LONGEST_AXIS = 1_000_000
# Along the height and width: conv3d_tiling_engine.cpp, conv3d_v2_base_tiling_check_limits.cpp.
_MOST_IN_3D = {"stride": 63, "dilation": 255, "padding": 255, "kernel": 511}
_MOST_KERNEL_ELEMENTS, _BLOCK_BITS = 65535, 256
WIDEST_SPREAD = 4096
MOST_IN_GRADIENT = 255
_MOST_POINTS = 65535


def is_one_product(correlation: Correlation) -> bool:
    """The kernel covers the whole image, so a card may multiply matrices instead."""
    return correlation.groups == 1 and all(
        each.kernel == each.size == each.padded and each.dilation == 1
        for each in correlation.windows.slides
    )


def with_result(cube: Cube, *operands: TensorInfo) -> Cube:
    """The kernel writes the dtype that it multiplies in, whatever the output's."""
    dtype, *others = {each.dtype for each in operands}
    return cube._replace(
        result=DType.FLOAT16 if cube.as_float16 else DType.FLOAT if others else dtype
    )


def has_few_groups(groups: int, output: TensorInfo) -> None:
    if groups > MAX_GROUPS and output.size:
        raise kit.refused(f"there are {groups} groups; a card takes at most {MAX_GROUPS}")


def is_patch_product(input: TensorInfo, correlation: Correlation) -> bool:
    """Long windows that tile a single channel, which a card multiplies as a matrix."""
    slide, *others = correlation.windows.slides
    tiles = slide.stride == slide.kernel == slide.reach and slide.padded == slide.size
    return not others and tiles and slide.stride > _MOST_IN_3D["stride"] and input.shape[1] == 1


def exact_for_patches(
    input: TensorInfo, correlation: Correlation, transposed: bool, cube: Cube
) -> Cube:
    """Conv1dImpl, in aclnn_convolution.cpp, does not ask that product for HF32."""
    if transposed or not is_patch_product(input, correlation):
        return cube
    return cube._replace(fraction_bits=EXACT.fraction_bits)


def is_pointwise(input: TensorInfo, correlation: Correlation, chip: kit.Chip) -> bool:
    """In 3-D, the A2 then has a kernel that takes its operands as they lie."""
    if not (input.rank == 5 and chip.has_buffer_kernels and correlation.groups == 1):
        return False
    return math.prod(input.shape[2:]) <= _MOST_POINTS and all(
        each.kernel == each.stride == each.dilation == 1 and not each.before
        for each in correlation.windows.slides
    )


def bias_dtype(
    input: TensorInfo, correlation: Correlation, transposed: bool, cube: Cube, chip: kit.Chip
) -> DType:
    """What aclnn_convolution.cpp casts a bias to."""
    stays_wide = (
        (transposed and chip.has_split_cores)
        or (cube.result is DType.BF16 and not chip.has_register_kernels)
        or is_pointwise(input, correlation, chip)
    )
    return DType.FLOAT if stays_wide else cube.result


def excess_size(chip: kit.Chip, *tensors: TensorInfo) -> str | None:
    """conv2d_v2_base_tiling_check_input.cpp, and its like in 3-D."""
    if chip.has_register_kernels and all(each.size for each in tensors):
        for each in tensors:
            if max(each.shape) > _LONGEST_AXIS:
                allowed = f"sizes of at most {_LONGEST_AXIS}"
                return f"{each.name} is {each}; {chip.family} requires {allowed}"
    return None


def require_short_axes(chip: kit.Chip, *tensors: TensorInfo) -> None:
    if excess := excess_size(chip, *tensors):
        raise kit.refused(excess)


def has_short_axes(
    input: TensorInfo,
    weight: TensorInfo,
    output: TensorInfo,
    correlation: Correlation,
    transposed: bool,
    chip: kit.Chip,
) -> None:
    is_product = input.rank > 3 and is_one_product(correlation)
    if not (transposed or is_product or is_patch_product(input, correlation)):
        require_short_axes(chip, input, weight, output)


def _is_dilated(correlation: Correlation) -> bool:
    return any(each.dilation > 1 for each in correlation.windows.slides)


def needs_open_kernel(correlation: Correlation, cube: Cube) -> bool:
    """Before the 950, other 3-D gradients and transposes may run on a closed kernel."""
    return cube.result is DType.FLOAT or correlation.groups > 1


def fits_3d_kernel(
    output: TensorInfo, correlation: Correlation, transposed: bool, cube: Cube, chip: kit.Chip
) -> None:
    if output.rank < 5 or not output.size:
        return
    if transposed:
        is_dilated = output.format_name == "NCDHW" and _is_dilated(correlation)  # convolution.cpp
        if is_dilated or needs_open_kernel(correlation, cube):
            require_3d_spreading(correlation, cube, chip)
    elif chip.has_split_cores and not is_one_product(correlation):
        require_3d_windows(correlation, cube.result)


def require_3d_spreading(correlation: Correlation, cube: Cube, chip: kit.Chip) -> None:
    """From features to images, by the open kernel: conv_backprop_input_context_utils.cpp."""
    if chip.has_register_kernels:
        return
    here = f"in 3-D with FLOAT, groups or a dilation, {chip.family}"
    if not chip.has_buffer_kernels:  # conv3d_transpose_v2_def.cpp
        raise kit.refused(f"{here} has no transposed kernel")
    depth, height, width = correlation.windows.slides
    if depth.stride > depth.kernel:
        found = f"the stride is {depth.stride} along D"
        raise kit.refused(f"{found}; {here} takes at most the kernel's {depth.kernel}")
    require_3d_windows(correlation, cube.result)
    margin = max(each.reach - 1 - each.before for each in (height, width))
    deepest = max(depth.stride, depth.dilation, depth.before)
    for name, value, most in (
        ("the width", max(width.size, width.steps * width.stride), WIDEST_SPREAD),
        ("dilation * (kernel - 1) - padding", margin, MOST_IN_GRADIENT),
        ("the stride, dilation or padding along D", deepest, MOST_IN_GRADIENT),
    ):
        if value > most:
            raise kit.refused(f"{name} is {value}; {here} takes at most {most}")


def require_3d_weight_gradient(correlation: Correlation, cube: Cube) -> None:
    """On the A2: conv_backprop_filter_context_utils.cpp."""
    widest = max(max(each.dilation, each.before) for each in correlation.windows.slides[1:])
    is_open = needs_open_kernel(correlation, cube) or _is_dilated(correlation)
    if is_open and widest > MOST_IN_GRADIENT:
        found = f"the dilation or padding is {widest} along H or W"
        raise kit.refused(f"{found}; for gradWeight in 3-D a card takes at most {MOST_IN_GRADIENT}")


def excess_in_3d(correlation: Correlation, operands: DType) -> str | None:
    """What the windows have too much of for the 3-D kernel, which may also get fewer axes."""
    slides = correlation.windows.slides[-2:]
    for each in slides:
        found = each.stride, each.dilation, max(each.before, each.after), each.kernel
        for (name, most), value in zip(_MOST_IN_3D.items(), found, strict=True):
            if value > most:
                return f"the {name} is {value} along H or W; in 3-D a card takes at most {most}"
    area = math.prod(each.kernel for each in slides)
    if area > (most := _MOST_KERNEL_ELEMENTS // (_BLOCK_BITS // operands.bits)):
        return f"the kernel's H times W is {area}; in 3-D a card takes at most {most}"
    return None


def require_3d_windows(correlation: Correlation, operands: DType) -> None:
    if excess := excess_in_3d(correlation, operands):
        raise kit.refused(excess)


def weight_can_be_tiled(weight: TensorInfo, output: TensorInfo) -> None:
    """NDHWC passes the operator's own check, but transdata.cpp makes no FRACTAL_Z_3D of it."""
    if weight.format_name == "NDHWC" and output.size:
        raise kit.refused("weight has format NDHWC; a card can lay out only one in NCDHW")


def reads_channels_last(
    output: TensorInfo,
    input: TensorInfo,
    correlation: Correlation,
    transposed: bool,
    chip: kit.Chip,
) -> None:
    """convolution.cpp orders the A2's strides and dilations as for NCDHW, whatever the format."""
    if transposed or not (input.format_name == "NDHWC" and chip.has_buffer_kernels and output.size):
        return
    skips = any(each.stride > 1 or each.dilation > 1 for each in correlation.windows.slides)
    if skips or is_pointwise(input, correlation, chip):
        needs = "strides and dilations of 1, and a kernel that is not pointwise"
        raise kit.refused(f"input has format NDHWC, for which {chip.family} requires {needs}")


def transposes_without_widening(
    input: TensorInfo,
    bias: TensorInfo | None,
    output: TensorInfo,
    correlation: Correlation,
    transposed: bool,
    cubeMathType: int,
    cube: Cube,
    chip: kit.Chip,
) -> None:
    """aclnn_convolution.cpp has no transposed kernel from 16-bit floats to FLOAT."""
    widens = (
        cube.result in kit.FLOATS - {DType.FLOAT}
        and output.dtype is DType.FLOAT
        and cubeMathType != 2
    )
    is_product = chip.has_register_kernels and input.rank == 3 and is_one_product(correlation)
    is_product = is_product and not (bias and output.shape[2] > 1)
    if transposed and widens and chip.has_split_cores and output.size and not is_product:
        found = f"input and weight are {cube.result}, and output is FLOAT"
        raise kit.Failure(
            kit.Status.RUNTIME_ERROR, f"{found}; a transposed convolution cannot widen"
        )
