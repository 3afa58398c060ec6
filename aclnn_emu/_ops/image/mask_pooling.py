"""Max pooling before the 950, whose second result is a mask that only its gradient reads.

On the A2 and A3 the mask begins with the INT32 position of each maximum. Older products fill it
with bits in a private layout; it is opaque, so they get the positions too. Those do not fit in the
mask of a 1x1 window, which needs none: all its bits are set.
"""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.max_pooling import (
    MAX_WINDOW,
    kernel_image,
    max_windows,
    maxima_and_positions,
    require_nchw,
    routed_gradient,
)
from aclnn_emu._ops.image.regions import CENTRED, OUT_LIKE_SELF, Pooling
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.relabelling import format_fits
from aclnn_emu._ops.spatial import Image

_MASK = kit.dtypes("INT8")
_IMAGE = kit.provide("image", lambda self: Image.of(self, 2))
_OUTPUTS_PER_BLOCK, _BLOCK_BYTES = 16, 32


def _window_area(plan: Pooling) -> int:
    return math.prod(each.slide.kernel for each in plan.regions if each.slide)


def _mask_shape(plan: Pooling) -> Shape:
    blocks = -(-math.prod(each.number for each in plan.regions) // _OUTPUTS_PER_BLOCK)
    return (*plan.image.outer, _window_area(plan), (blocks + 1) * _BLOCK_BYTES)


def _as_planes(pooled: str) -> list[kit.Step]:
    """The shapes are checked as NHWC, but the kernel takes the channels first."""
    return [
        kit.provide("image", kit.given(kernel_image, pooled)),
        kit.provide("plan", kit.given(max_windows, pooled)),
    ]


def _format_for_bits(self: TensorInfo, plan: Pooling, chip: kit.Chip) -> None:
    if _window_area(plan) == 1 or not chip.has_split_cores:
        require_nchw(self, chip)


def _mask_is_whole(indices: TensorInfo, planning: kit.Planning) -> None:
    """aclnn_max_pool2d_with_indices*.cpp hand the kernel only the address of its storage."""
    if indices.size and (indices.offset or not indices.is_contiguous):
        planning.warn_of_product("a card ignores the offset and the strides of indices")


def _last_window_on_310p(plan: Pooling, chip: kit.Chip, planning: kit.Planning) -> None:
    """A limit that only the operator's page states."""
    if chip.has_ported_kernels and any(
        slide.rounds_up and (each.number - 1) * slide.stride < slide.padded - slide.reach
        for each in plan.regions
        if (slide := each.slide)
    ):
        found = "ceilMode adds a window that starts beyond the image"
        planning.warn_of_product(f"{found}, which {chip.family} does not support")


def _as_in_kernel(values: Array, chip: kit.Chip) -> Array:
    """The 910 casts FLOAT to FLOAT16: aclnn_max_pool2d_with_indices*.cpp."""
    keeps_float = chip.has_split_cores or chip.has_ported_kernels
    return values if keeps_float else kit.rounded(values, DType.FLOAT16)


@op(
    "aclnnMaxPool2dWithMask",
    "aclnn_max_pool2d_with_indices.h",
    Input("self", {"*": kit.FLOATS, "310P": kit.dtypes("FLOAT")}, ranks=[3, 4]),
    *MAX_WINDOW,
    Output("out"),
    Output("indices", _MASK, shape="mask_shape"),
    checks=[
        kit.only_on(kit.BEFORE_950),
        *OUT_LIKE_SELF,
        _IMAGE,
        CENTRED,
        kit.provide("plan", kit.given(max_windows, "out")),
        kit.provide("mask_shape", _mask_shape),
        *_as_planes("out"),
        _format_for_bits,
        format_fits("out"),
        _mask_is_whole,
        _last_window_on_310p,
    ],
    masks="self",
    products=kit.BEFORE_950,
)
def _with_mask(
    self: Array, plan: Pooling, indices: TensorInfo, chip: kit.Chip
) -> tuple[Array, Array]:
    """Maximum over 2-D windows, and an opaque mask for the gradient."""
    maxima, positions = maxima_and_positions(_as_in_kernel(self, chip), plan)
    if _window_area(plan) == 1:
        return maxima, np.full(indices.shape, -1, np.int8)
    mask = np.zeros(indices.size, np.int8)
    mask[: 4 * positions.size].view(np.int32)[:] = positions.ravel()
    return maxima, mask.reshape(indices.shape)


def _kernel_has_two_axes(kernelSize: Shape) -> None:
    if len(kernelSize) not in (1, 2):  # the vendor's status is that of a null pointer
        message = f"kernelSize has {len(kernelSize)} values; allowed: 1, 2"
        raise kit.Failure(kit.Status.PARAM_NULLPTR, message)


def _positions_in(mask: Array, shape: Shape, launch: kit.Launch) -> Array:
    needed = 4 * math.prod(shape)
    if mask.size < needed:  # the vendor's phase 1 lets any shape pass
        raise kit.device_error(f"indices has {mask.size} bytes, but its positions take {needed}")
    if mask.flags.c_contiguous:
        launch.narrow("indices", np.zeros(1, np.int64), itemsize=needed)
    return mask.ravel()[:needed].view(np.int32).reshape(shape)


@op(
    "aclnnMaxPool2dWithMaskBackward",
    "aclnn_max_pool2d_with_indices_backward.h",
    Input("gradOutput", kit.FLOATS),
    Input("self", kit.FLOATS, promotes=False, ranks=[3, 4]),
    kit.Indices("indices", _MASK, ranks=[3, 4]),
    *MAX_WINDOW,
    Output("gradInput", shape="self"),
    checks=[
        _kernel_has_two_axes,
        kit.same_dtype("self", "gradOutput", "gradInput"),
        kit.same_format("self", "gradOutput", "gradInput"),
        kit.plain_format("self", "indices"),
        _IMAGE,
        CENTRED,
        kit.provide("plan", kit.given(max_windows, "gradOutput")),
        *_as_planes("gradOutput"),
        _format_for_bits,
        format_fits("gradInput"),
        _mask_is_whole,
    ],
    products=kit.FROM_910_TO_A3,
    exclusive=True,
)
def _with_mask_backward(
    gradOutput: Array, indices: Array, plan: Pooling, chip: kit.Chip, launch: kit.Launch
) -> Array:
    """The gradient of aclnnMaxPool2dWithMask."""
    if _window_area(plan) > 1:
        positions = _positions_in(indices, gradOutput.shape, launch)
    else:
        launch.unused("indices")
        rows, columns = plan.regions
        places = rows.starts()[:, None] * columns.size + columns.starts()
        planes = np.broadcast_to(places, (*plan.image.outer, *places.shape))
        positions = plan.image.from_planes(planes)
    sums = routed_gradient(_as_in_kernel(gradOutput, chip), positions, plan.image, launch)
    return _as_in_kernel(sums, chip)
