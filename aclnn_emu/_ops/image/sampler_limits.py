"""What a card's kernels require of grid sampling, which depends on the kernel that it picks.

The choices are those of aclnn_grid_sampler3d.cpp and aclnn_grid_sampler*_backward.cpp.
"""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Shape, TensorInfo
from aclnn_emu._ops.spatial import Image, is_channels_last

_LINEAR = 0
_MOST_LOADED = 20480  # elements of an image that a core holds whole: grid_sample_tiling.h
_MOST_PIXELS = (1 << 31) - 1
_MOST_TRANSPOSED = 2048  # channels
_FEWEST_TRANSPOSED_VOLUMES = 128  # on the 950
_FEWEST_IN_BUFFER = (math.inf, 32, 128)  # on the 950, by paddingMode
_MOST_IN_BUFFER = (3472, 15248, 3088)  # by interpolationMode: grid_sampler2_d_grad_tiling.cpp


def forward(input: TensorInfo, grid: TensorInfo, interpolationMode: int, chip: kit.Chip) -> bool:
    """Gives whether the kernel casts a coordinate of NaN: grid_sampler_2d_slide_window.h."""
    axes, has_kernel = input.rank - 2, chip.has_split_cores and input.dtype in kit.FLOATS
    image = Image.of(input, axes, heeds_format=axes == 3)
    if not grid.size:
        return False
    if has_kernel and math.prod(image.size) > _MOST_PIXELS:  # grid_sample_tiling.cpp
        raise kit.refused(f"input is {input}; a card takes fewer than 2^31 pixels in an image")
    takes_planes = chip.has_register_kernels and interpolationMode == _LINEAR
    if image.has_channels_last and (takes_planes or not has_kernel):
        raise kit.refused(
            f"input has format NDHWC; for {input.dtype} and interpolationMode "
            f"{interpolationMode}, {chip.family} requires the channels second"
        )
    slides = axes == 2 and interpolationMode == _LINEAR and chip.has_buffer_kernels
    return has_kernel and slides and math.prod(input.shape[1:]) > _MOST_LOADED


def _transposes(input: TensorInfo, is_wide: bool, chip: kit.Chip) -> bool:
    """Whether the images go to the kernel with their channels last, and come back as ND."""
    if input.dtype is DType.DOUBLE or Image.of(input, input.rank - 2).outer[1] > _MOST_TRANSPOSED:
        return False
    if input.rank == 5 and input.format_name not in ("NCDHW", "ND"):
        return False
    return (
        (is_wide and chip.has_register_kernels)
        or chip.has_buffer_kernels
        or chip.has_ported_kernels
    )


def _misreads_volumes(gradOutput: TensorInfo, input: TensorInfo, takes_channels_last: bool) -> bool:
    """Where they are not transposed first.

    Unless gradOutput is NCDHW, the sizes are read as NDHWC: grid_sampler3_d_grad_tiling.cpp. Yet
    one of the 950's kernels indexes with the channels second: grid_sampler3_d_grad_simt_base.h.
    """
    image = Image.of(input, 3)
    channels = input.shape[1 if input.format_name == "NCDHW" else -1]  # grid_sampler3d_grad.cpp
    if input.dtype is DType.DOUBLE or channels > _MOST_TRANSPOSED:  # on the AI CPU
        return False
    if image.has_channels_last:
        return image.outer[1] > 1 and not takes_channels_last
    mixes_sizes = gradOutput.format_name != "NCDHW" and len(set(input.shape[1:])) > 1
    return takes_channels_last or mixes_sizes


def backward(
    gradOutput: TensorInfo,
    input: TensorInfo,
    grid: TensorInfo,
    interpolationMode: int,
    paddingMode: int,
    outputMask: Shape,
    inputGrad: TensorInfo,
    gridGrad: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> tuple[DType | None, bool]:
    """Gives the fields `narrow` and `in_buffer` of a Sampler."""
    is_flat, channels = input.rank == 4, Image.of(input, input.rank - 2).outer[1]
    if is_flat:
        is_wide = input.dtype is DType.FLOAT and channels >= _FEWEST_IN_BUFFER[paddingMode]
    else:
        is_wide = channels >= _FEWEST_TRANSPOSED_VOLUMES
    is_wide &= not planning.modes.context_deterministic
    transposes = _transposes(input, is_wide, chip)
    if is_flat and chip.has_register_kernels and input.dtype in kit.FLOATS and not transposes:
        if is_channels_last(gradOutput, 2) and gradOutput.shape[1:3] != grid.shape[1:3]:
            raise kit.refused("gradOutput has format NHWC; the 950 requires the channels second")
        if is_wide and channels > (most := _MOST_IN_BUFFER[interpolationMode]):
            raise kit.refused(f"input is {input}; in these modes the 950 takes {most} channels")
        if is_wide:  # grid_sampler2_d_grad_tiling.cpp picks a kernel that needs the transposition
            found = f"input has over {_MOST_TRANSPOSED} channels"
            planning.warn_of_product(f"{found}; in these modes the 950 reads its memory as NHWC")
    if outputMask[0] and not transposes:
        kit.require_result_format(input, inputGrad)
    if outputMask[1]:
        kit.require_result_format(grid, gridGrad)
    is_widened = transposes or not (is_flat or channels < _MOST_TRANSPOSED)
    is_narrow = chip.has_simt and input.dtype in (DType.FLOAT16, DType.BF16) and not is_widened
    reads_as_given = chip.has_split_cores and not (is_flat or transposes)
    takes_channels_last = chip.has_buffer_kernels or (is_wide and not is_narrow)
    if reads_as_given and _misreads_volumes(gradOutput, input, takes_channels_last):
        planning.warn_of_product(
            f"input has format {input.format_name}; with {channels} channels of {input.dtype}, "
            f"the {chip.family} mixes up its axes unless it and gradOutput have format NCDHW"
        )
    return input.dtype if is_narrow else None, transposes


def adds_in_one_thread(
    input: TensorInfo, outputMask: Shape, chip: kit.Chip, planning: kit.Planning
) -> bool:
    """Whether the first thread of a core adds up the gradients of the input for all the others."""
    is_ordered = chip.has_simt and planning.modes.context_deterministic
    return bool(is_ordered and outputMask[0] and input.dtype in kit.FLOATS)
