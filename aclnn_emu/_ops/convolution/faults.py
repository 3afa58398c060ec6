"""Warnings for convolutions that a card gets wrong, or may not run."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution import limits
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.cube import Cube
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo

_MOST_ROW_CHANNELS = 768
_TILE_FILTERS = 16
_MOST_SET_BITS = (253952 - 256) // 2 * 8  # the 950 lays a set out twice in its unified buffer
# Up to these widths a core takes whole rows: conv2d_v2_base_tiling_fast_tiling.cpp.
_WIDEST_ROW, _WIDEST_IMAGE = 128, 512
_LARGE_PLANE = 5500  # from which convolutionbackward.cpp may prefer the open kernel


def groups_in_a_set(
    weight: TensorInfo, groups: int, cube: Cube, chip: kit.Chip, planning: kit.Planning
) -> int:
    """Small groups share one product, whose weight has zeros between them.

    1 where that is not known to matter: in 8 bits, and on cores without infinities. Also in a run
    that names no product, which gets no warning and so need not search its images.
    """
    bits, is_watched = cube.result.bits, planning.modes.names_product and chip.has_split_cores
    if groups == 1 or bits == 8 or not (weight.size and is_watched):
        return 1
    sides = (weight.shape[1], kit.usual_width(bits)), (weight.shape[0] // groups, _TILE_FILTERS)
    count = min(math.lcm(*(tile // math.gcd(size, tile) for size, tile in sides)), groups)
    padded = [-(-count * size // tile) * tile for size, tile in sides]
    fits = math.prod((*padded, *weight.shape[2:])) * bits <= _MOST_SET_BITS
    return count if fits or not chip.has_register_kernels else 1


def warn_of_spreading(
    launch: kit.Launch, images: Array, result: Array, groups: int, set_size: int
) -> None:
    """A card multiplies by those zeros too (conv_instr_opt_group_impl.h, and FRACTAL_Z)."""
    if set_size == 1 or np.isfinite(images).all():
        return
    places = math.prod(result.shape[2:])
    is_finite = np.isfinite(result).reshape(len(result), groups, -1, places).any(2)
    some, every = (
        each.reduceat(is_finite, range(0, groups, set_size), 1)
        for each in (np.logical_or, np.logical_and)
    )
    if (some != every).any():
        effect = f"a card multiplies {set_size} groups together, and gives NaN in the others too"
        launch.warn_of_product(f"one group's input holds an infinity or NaN; {effect}")


def warn_of_partial_set(
    output: TensorInfo,
    weight: TensorInfo,
    correlation: Correlation,
    set_size: int,
    transposed: bool,
    cube: Cube,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """In the last set, conv2d_v2_depthwise_simplify.h writes only one channel for each group."""
    if transposed or output.rank == 5 or not (chip.has_register_kernels and output.size):
        return
    groups, (filters, channels) = correlation.groups, weight.shape[:2]
    lost = groups % set_size * (filters // groups - 1)
    *down, across = correlation.windows.slides
    widest = _WIDEST_ROW if all(each.padded == 1 for each in down) else _WIDEST_IMAGE
    is_simple = across.steps <= widest and not limits.excess_in_3d(correlation, cube.result)
    if lost and channels == 1 and is_simple:
        found = f"there are {filters} filters for {groups} channels, no multiple of {set_size}"
        effect = f"may then leave the last {lost} channels of {output.name} unwritten"
        planning.warn_of_product(f"{found}; {chip.family} {effect}")


def warn_of_patches(launch: kit.Launch, images: Array, has_bias: bool, stride: int) -> None:
    """Conv1dImpl, in aclnn_convolution.cpp, cuts the whole batch into rows and multiplies them."""
    given = f"stride and kernel are {stride}, with one channel"
    if has_bias:
        launch.warn_of_product(f"{given}; a card then leaves the bias out")
    if len(images) > 1 and images.shape[-1] % stride:
        launch.warn_of_product(f"{given}; a card then misreads lengths that are no multiple of it")


def warn_of_strided_row(
    input: TensorInfo,
    weight: TensorInfo,
    output: TensorInfo,
    padding: Shape,
    correlation: Correlation,
    transposed: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """aclnn_convolution.cpp reshapes one long row to a column before it makes dense copies."""
    if not transposed or input.rank != 4 or chip.has_register_kernels:
        return
    (batch, channels, rows, _), down = input.shape, correlation.windows.slides[0]
    is_row = batch == rows == down.size == down.kernel == down.stride == down.dilation == 1
    if is_row and channels <= _MOST_ROW_CHANNELS and output.shape[3] > limits.WIDEST_SPREAD:
        causes = [f"{each.name} is strided" for each in (input, weight) if not each.is_contiguous]
        if len(padding) == 4:  # convolution_util.cpp swaps only pairs
            causes.append("padding has 4 values")
        for cause in causes:
            width = f"output is one row of over {limits.WIDEST_SPREAD}"
            planning.warn_of_product(f"{cause}, and {width}; {chip.family} then fails in phase 1")


def warn_of_strided_bias(
    bias: TensorInfo | None,
    output: TensorInfo,
    transposed: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """ConvTransposed1dImpl, in aclnn_convolution.cpp, makes no dense copy of it."""
    is_passed_on = transposed and output.rank == 3 and not chip.has_register_kernels
    if is_passed_on and output.size and bias and not bias.is_contiguous:
        effect = f"transposed in 1-D, {chip.family} reads it as if it were contiguous"
        planning.warn_of_product(f"bias is strided; {effect}")


def warn_of_wide_gradient(correlation: Correlation, planning: kit.Planning) -> None:
    """The A2's kernels for 1-D and 2-D are closed, so only the operator's page gives the limit."""
    slides = correlation.windows.slides
    largest = {
        "kernel": max(each.kernel for each in slides),
        "dilation": max(each.dilation for each in slides),
        "padding": max(max(each.before, each.after) for each in slides),
    }
    most = limits.MOST_IN_GRADIENT
    found = [f"the {name} is {size}" for name, size in largest.items() if size > most]
    if found:
        allowed = f"the vendor allows at most {most} on {planning.chip.family}"
        planning.warn_of_product(f"{' and '.join(found)}; for the gradients, {allowed}")


def warn_of_narrowed_gradient(
    input: TensorInfo, correlation: Correlation, planning: kit.Planning
) -> None:
    """For gradInput in 3-D, where the A2 takes its closed kernel.

    aclnn_convolution_backward.cpp expects the open one's format, because input was FLOAT.
    """
    _, height, width = slides = correlation.windows.slides
    is_regular = all(
        each.dilation == 1 and not (each.padded - each.reach) % each.stride for each in slides
    )
    if input.dtype is DType.FLOAT and is_regular and height.size * width.size < _LARGE_PLANE:
        effect = f"for gradInput in 3-D, {planning.chip.family} then fails in phase 1"
        planning.warn_of_product(f"input is FLOAT and cubeMathType is 2; {effect}")


def warn_of_single_channel(
    input: TensorInfo, weight: TensorInfo, pad: int, chip: kit.Chip, planning: kit.Planning
) -> None:
    """aclnn_convolution_backward.cpp mistakes a time-major [kernel, 1, 1] for a pointwise one."""
    kernel, channels, filters = weight.shape
    if chip.has_register_kernels and input.size and kernel > channels == filters == 1 and not pad:
        effect = f"{chip.family} then fails in phase 1"
        planning.warn_of_product(f"weight is {weight} and pad is 0; {effect}")
