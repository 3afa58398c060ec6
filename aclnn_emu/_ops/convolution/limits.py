"""What a card's convolution kernels refuse after the arguments' own checks, and how they round."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.cube import Cube
from aclnn_emu._ops.kit import DType, TensorInfo

MAX_GROUPS = 65535
_LONGEST_AXIS = 1_000_000
# Along the height and width: conv3d_tiling_engine.cpp, conv3d_v2_base_tiling_check_limits.cpp.
_MOST_IN_3D = {"stride": 63, "dilation": 255, "padding": 255, "kernel": 511}
_MOST_KERNEL_ELEMENTS, _BLOCK_BITS = 65535, 256
WIDEST_SPREAD = 4096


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


def require_short_axes(chip: kit.Chip, *tensors: TensorInfo) -> None:
    """conv2d_v2_base_tiling_check_input.cpp, and its like in 3-D."""
    if chip.has_register_kernels and all(each.size for each in tensors):
        for each in tensors:
            if max(each.shape) > _LONGEST_AXIS:
                allowed = f"sizes of at most {_LONGEST_AXIS}"
                raise kit.refused(f"{each.name} is {each}; {chip.family} requires {allowed}")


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


def fits_3d_kernel(
    output: TensorInfo, correlation: Correlation, transposed: bool, cube: Cube, chip: kit.Chip
) -> None:
    if output.rank < 5 or not output.size or not chip.has_split_cores:
        return
    if transposed:
        require_3d_spreading(correlation, cube, chip)
    elif not is_one_product(correlation):
        require_3d_windows(correlation, cube.result)


def require_3d_spreading(correlation: Correlation, cube: Cube, chip: kit.Chip) -> None:
    """From features to images, in FLOAT or in groups: conv_backprop_input_context_utils.cpp."""
    if not (chip.has_buffer_kernels and (cube.result is DType.FLOAT or correlation.groups > 1)):
        return
    depth, _, width = correlation.windows.slides
    here = f"in 3-D with FLOAT or with groups, {chip.family}"
    if depth.stride > depth.kernel:
        found = f"the stride is {depth.stride} along D"
        raise kit.refused(f"{found}; {here} takes at most the kernel's {depth.kernel}")
    if (spread := max(width.size, width.steps * width.stride)) > WIDEST_SPREAD:
        raise kit.refused(f"the width is {spread}; {here} takes at most {WIDEST_SPREAD}")
    require_3d_windows(correlation, cube.result)


def excess_in_3d(correlation: Correlation, operands: DType) -> str | None:
    """What the windows have too much of for the 3-D kernel, which may also get fewer axes."""
    slides = correlation.windows.slides[-2:]
    for each in slides:
        found = each.stride, each.dilation, each.before, each.kernel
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
