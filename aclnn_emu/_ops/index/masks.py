"""Operators on the elements where a mask is true, or which are not zero."""

import math
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.moving import PLAIN, more_on_950, mover, read_part, require_room
from aclnn_emu._ops.results import warn_of_dense_write
from aclnn_emu._ops.strided_views import DENSE_WRITE, warn_of_strides

_FILLED = kit.FLOATS | kit.dtypes("INT8 INT32 INT64 BOOL")
_MASKS = kit.dtypes("BOOL UINT8")
_SELECTED = more_on_950(PLAIN, kit.WIDE_UNSIGNED)
_WITHOUT_KERNEL = kit.dtypes("DOUBLE UINT64")


@op(
    "aclnnInplaceMaskedFillScalar",
    "aclnn_masked_fill_scalar.h",
    kit.InOut("selfRef", _FILLED, shape=kit.broadcast_of("selfRef", "mask")),
    Input("mask", kit.BOOL, promotes=False),
    kit.ScalarInput("value"),
    promotion=kit.dtype_from("selfRef"),
    widens=False,
    copies="selfRef",
)
def masked_fill(self: Array, mask: Array, value: Any, /) -> Array:
    """Writes a value where the mask is true."""
    np.copyto(self, value, where=mask)
    return self


masked_fill.variant(
    "aclnnInplaceMaskedFillTensor",
    Input("value", _FILLED, ranks=[0]),
    header="aclnn_masked_fill_tensor.h",
    products=kit.SINCE_910,
)


def _check_mask(selfRef: TensorInfo, mask: TensorInfo, planning: kit.Planning) -> None:
    shape = kit.broadcast_shape(selfRef, mask)
    if shape[: selfRef.rank] == selfRef.shape:  # all that aclnn_masked_scatter.cpp compares
        kit.stop_if_empty(selfRef, mask)
    require_room(selfRef, shape)
    if not planning.chip.has_register_kernels:
        return
    if mask.rank > max(selfRef.rank, 1):  # masked_scatter_with_position_tiling.cpp
        raise kit.refused(f"mask is {mask}; the 950 requires no more dimensions than {selfRef}")
    # That kernel writes in place, and takes a mask that repeats along the first or last axis.
    sizes = (1,) * (len(shape) - mask.rank) + mask.shape
    if sizes[:1] + sizes[-1:] != shape[:1] + shape[-1:]:
        kit.note_copy_onto_itself(planning, selfRef)


@mover(
    "aclnnInplaceMaskedScatter",
    "aclnn_masked_scatter.h",
    kit.InOut("selfRef", PLAIN),
    Input("mask", _MASKS, promotes=False),
    Input("source"),
    data=("selfRef", "source"),
    checks=[_check_mask],
    copies="selfRef",
    masks="source",
    products=kit.SINCE_A2,
)
def masked_scatter(
    self: Array, mask: Array, source: Array, /, into: Array, launch: kit.Launch
) -> Array:
    """Writes the first elements of source, in order, where the mask is true."""
    mask = mask.astype(bool, copy=False)
    mask = np.broadcast_to(mask if mask.size > 1 else mask.reshape(()), self.shape)
    count = np.count_nonzero(mask)
    if count > source.size:
        raise kit.device_error(f"mask selects {count} elements, but source has only {source.size}")
    values = source.reshape(-1)[:count]
    into[mask] = (
        read_part(launch, "source", source, values) if source.flags.c_contiguous else values
    )
    return into


def _check_selected(self: TensorInfo, mask: TensorInfo, out: TensorInfo) -> None:
    size = math.prod(kit.broadcast_shape(self, mask))
    if out.size != size:
        raise invalid(f"out is {out}; it needs room for all {size} elements, as shape [{size}]")


@op(
    "aclnnMaskedSelect",
    "aclnn_masked_select.h",
    Input("self", _SELECTED),
    Input("mask", _MASKS, promotes=False),
    Output("out", _SELECTED, ranks=[1], resized=True),
    # aclnn_masked_select.cpp hands out itself to the kernel.
    checks=[_check_selected, kit.done_if_empty("out"), warn_of_dense_write],
    widens=False,
    masks="self",
)
def masked_select(self: Array, mask: Array) -> Array:
    """The elements where the mask is true."""
    values, mask = np.broadcast_arrays(self, mask.astype(bool, copy=False))
    selected: Array = values[mask]
    return selected


def _check_sizes(self: TensorInfo, chip: kit.Chip) -> None:
    if not chip.has_register_kernels and max(self.shape, default=0) >= 1 << 31:
        raise invalid(f"self is {self}; on {chip.family} each size must fit INT32")


def _on_950_cores(self: TensorInfo, chip: kit.Chip) -> bool:
    return chip.has_register_kernels and self.dtype not in _WITHOUT_KERNEL


def _warn_unless_copied(self: TensorInfo, out: TensorInfo, planning: kit.Planning) -> None:
    """The page allows strides, but aclnn_nonzero_v2.cpp heeds them only for the 950's kernel."""
    if not _on_950_cores(self, planning.chip):
        warn_of_strides(planning, DENSE_WRITE, out)


_NONZERO_CHECKS: list[kit.Function] = [_check_sizes, kit.done_if_empty("self", "out")]


@op(
    "aclnnNonzero",
    "aclnn_nonzero.h",
    Input("self", more_on_950(PLAIN, kit.WIDE_UNSIGNED)),
    Output("out", kit.dtypes("INT64"), resized=True),
    checks=[*_NONZERO_CHECKS, warn_of_dense_write],  # aclnn_nonzero.cpp
)
def nonzero(self: Array, self_info: TensorInfo, chip: kit.Chip) -> Array:
    """The coordinates of the nonzero elements, a row for each."""
    if _on_950_cores(self_info, chip):  # non_zero_tiling_arch35.cpp
        self = np.atleast_1d(self)
    return np.argwhere(self != 0)


nonzero.variant(
    "aclnnNonzeroV2",
    Input("self", PLAIN | kit.WIDE_UNSIGNED),
    header="aclnn_nonzero_v2.h",
    checks=[*_NONZERO_CHECKS, _warn_unless_copied],
    body=lambda self, self_info, chip: nonzero(self, self_info, chip).T,
    summary="The coordinates of the nonzero elements, a column for each.",
)
