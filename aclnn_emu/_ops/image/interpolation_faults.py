"""Warnings of calls that a card's interpolating kernels get wrong."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.resizing import Resize
from aclnn_emu._ops.image.scales import suits_matrices
from aclnn_emu._ops.kit import TensorInfo

LONGEST_TRILINEAR_STEP = 50  # longer ones go to the AI CPU
_WIDE_PIXEL = 128  # bytes, from which the 950 copies whole pixels


def _warn_of_scale_one(plan: Resize, planning: kit.Planning) -> None:
    for axis in plan.axes:
        if axis.step == 1 and axis.size != axis.new_size:
            found = f"a scale is 1, but the size goes from {axis.size} to {axis.new_size}"
            planning.warn_of_product(
                f"{found}; {planning.chip.family} skips that axis. Pass 0 for no scale"
            )
            return


def a2_skips_scale_one(plan: Resize, chip: kit.Chip, planning: kit.Planning) -> None:
    """The kernels decide by the scale alone, as upsample_bilinear2d_aa_kernel.h does."""
    if chip.has_buffer_kernels:
        _warn_of_scale_one(plan, planning)


def a2_needs_channels_second(
    self: TensorInfo, plan: Resize, chip: kit.Chip, planning: kit.Planning
) -> None:
    """upsample_nearest_exact2d_grad.cpp takes the result's size from inputSize[2:]."""
    is_scaled = chip.has_buffer_kernels and any(each.scale > 0 for each in plan.axes)
    is_misread = plan.image.has_channels_last and len({*plan.image.size, *self.shape[1::2]}) > 1
    if is_scaled and is_misread and self.size and not suits_matrices(plan):
        planning.warn_of_product(
            f"{self.name} is {self} in NHWC; with these sizes and scales, {chip.family} reads "
            "inputSize as NCHW, and fails or misplaces the result. Pass 0 for no scale"
        )


def rows_end_with_the_scale(
    self: TensorInfo, plan: Resize, chip: kit.Chip, planning: kit.Planning
) -> None:
    """upsample_nearest3d.h tries only four places for the last copy of a row or a plane."""
    has_kernel = chip.has_buffer_kernels or chip.has_ported_kernels
    if has_kernel and self.size and self.dtype in kit.FLOATS:
        for axis in plan.axes[:-1]:
            spare = axis.new_size - axis.size * axis.scale
            if axis.scale > 1 and spare > 2 and spare + axis.scale >= 5:
                planning.warn_of_product(
                    f"a scale is {axis.scale:g}, but the size goes from {axis.size} to "
                    f"{axis.new_size}; {chip.family} does not compute the end of that axis"
                )


def _has_wide_pixels(self: TensorInfo, plan: Resize, chip: kit.Chip) -> bool:
    is_wide = self.shape[-1] * self.dtype.itemsize >= _WIDE_PIXEL
    return is_wide and chip.has_register_kernels and plan.image.has_channels_last


def wide_pixels_are_scaled(
    self: TensorInfo, plan: Resize, chip: kit.Chip, planning: kit.Planning
) -> None:
    """resize_nearest_neighbor_v2_tiling_base.cpp looks for those before it compares the sizes."""
    is_moved = any(
        each.size > 1 and (each.scale > 1 or (each.size - 2) * each.step >= each.size - 1)
        for each in plan.axes
    )
    if is_moved and plan.keeps_size and _has_wide_pixels(self, plan, chip):
        planning.warn_of_product(
            f"self is {self} in NHWC; with {_WIDE_PIXEL} or more bytes in a pixel, the 950 goes by "
            "the scales although the size stays. Pass 0 for no scale"
        )


def wide_pixels_on_950(
    self: TensorInfo, plan: Resize, chip: kit.Chip, planning: kit.Planning
) -> None:
    """For those, resize_nearest_neighbor_v2_tiling_base.cpp drops the shift by half a pixel.

    The shift makes no difference where each size grows by a whole factor.
    """
    if _has_wide_pixels(self, plan, chip) and any(
        each.size > 1 and (each.scale % 1 if each.scale > 0 else each.new_size % each.size)
        for each in plan.axes
    ):
        planning.warn_of_product(
            f"self is {self} in NHWC; with {_WIDE_PIXEL} or more bytes in a pixel, the 950 picks "
            "the elements that aclnnUpsampleNearest2d picks. Use NCHW"
        )


def cubic_gradient_on_950(plan: Resize, chip: kit.Chip, planning: kit.Planning) -> None:
    """With a step of 0, upsample_bicubic2d_aa_grad_simt_base.h moves the centre by half a pixel."""
    is_moved = any(each.aligns_corners and each.new_size == 1 < each.size for each in plan.axes)
    if is_moved and chip.has_register_kernels and not planning.modes.is_deterministic:
        planning.warn_of_product(
            "alignCorners is true and outputSize has a 1; then the 950 gives the whole gradient "
            "to the first element of that axis"
        )


def trilinear_on_950(
    self: TensorInfo, out: TensorInfo, plan: Resize, chip: kit.Chip, planning: kit.Planning
) -> None:
    if not (chip.has_register_kernels and self.size):
        return
    steps = [1 if each.size == each.new_size else each.step for each in plan.axes]
    if max(steps) > LONGEST_TRILINEAR_STEP:
        return
    # aclnn_upsample_trilinear_3d.cpp hands out to the kernel without a look at its strides.
    is_direct = out.storage_shape == out.shape and not (out.offset or plan.image.has_channels_last)
    if is_direct and not out.is_contiguous:
        planning.warn_of_product(
            f"out has strides {list(out.strides)}, but as its storage has the shape of the view, "
            "the 950 writes it as if it were contiguous"
        )
    # resize_upsample_trilinear_simt_base_loops.h has loops for one axis and for none. Those for the
    # height and the width look for a plane or a row of self where it starts in out.
    resized = [at for at, step in enumerate(steps) if step != 1]
    if len(resized) <= 1:
        _warn_of_scale_one(plan, planning)
    for at, name, part in ((1, "height", "plane"), (2, "width", "row")):
        if resized == [at] and math.prod((*plan.image.outer, *plan.image.size[:at])) > 1:
            planning.warn_of_product(
                f"only the {name} changes; then the 950 reads every {part} of self but the first "
                "from the wrong place"
            )
