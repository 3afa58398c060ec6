"""Operators on the elements where a mask is true, or which are not zero."""

import math
from typing import Any

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_A2
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    InOut,
    Input,
    Launch,
    Output,
    ScalarInput,
    broadcast_of,
    done_if_empty,
    dtype_from,
    dtypes,
    fault,
    invalid,
    op,
)
from aclnn_emu._ops.shape.moving import PLAIN, more_on_950, mover, read_part, require_room

_FILLED = FLOATS | dtypes("INT8 INT32 INT64 BOOL")
_MASKS = dtypes("BOOL UINT8")
_SELECTED = more_on_950(PLAIN, WIDE_UNSIGNED)


@op(
    "aclnnInplaceMaskedFillScalar",
    "aclnn_masked_fill_scalar.h",
    InOut("selfRef", _FILLED, shape=broadcast_of("selfRef", "mask")),
    Input("mask", BOOL, promotes=False),
    ScalarInput("value"),
    promotion=dtype_from("selfRef"),
    widens=False,
)
def masked_fill(self: Array, mask: Array, value: Any) -> Array:
    """Writes a value where the mask is true."""
    np.copyto(self, value, where=mask)
    return self


masked_fill.variant(
    "aclnnInplaceMaskedFillTensor",
    Input("value", _FILLED, ranks=[0]),
    header="aclnn_masked_fill_tensor.h",
    products=SINCE_910,
)


def _check_mask(a: Arguments) -> None:
    shape = broadcast_of("selfRef", "mask")(a)
    require_room("selfRef", a.selfRef, shape)


@mover(
    "aclnnInplaceMaskedScatter",
    "aclnn_masked_scatter.h",
    InOut("selfRef", PLAIN),
    Input("mask", _MASKS, promotes=False),
    Input("source"),
    data=("selfRef", "source"),
    rules=[_check_mask],
    products=SINCE_A2,
)
def masked_scatter(
    self: Array, mask: Array, source: Array, *, into: Array, launch: Launch
) -> Array:
    """Writes the first elements of source, in order, where the mask is true."""
    mask = mask.astype(bool, copy=False)
    mask = np.broadcast_to(mask if mask.size > 1 else mask.reshape(()), self.shape)
    count = np.count_nonzero(mask)
    if count > source.size:
        raise fault(f"mask selects {count} elements, but source has only {source.size}")
    values = source.reshape(-1)[:count]
    into[mask] = (
        read_part(launch, "source", source, values) if source.flags.c_contiguous else values
    )
    return into


def _check_selected(a: Arguments) -> None:
    size = math.prod(broadcast_of("self", "mask")(a))
    if a.out.size != size:
        raise invalid(f"out is {a.out}; it needs room for all {size} elements, as shape [{size}]")


@op(
    "aclnnMaskedSelect",
    "aclnn_masked_select.h",
    Input("self", _SELECTED),
    Input("mask", _MASKS, promotes=False),
    Output("out", _SELECTED, ranks=[1], resized=True),
    rules=[_check_selected, done_if_empty("out")],
    widens=False,
)
def masked_select(self: Array, mask: Array) -> Array:
    """The elements where the mask is true."""
    values, mask = np.broadcast_arrays(self, mask.astype(bool, copy=False))
    selected: Array = values[mask]
    return selected


def _check_sizes(a: Arguments) -> None:
    if not a.chip.has_register_kernels and max(a.self.shape, default=0) >= 1 << 31:
        raise invalid(f"self is {a.self}; on {a.family} each size must fit INT32")


@op(
    "aclnnNonzero",
    "aclnn_nonzero.h",
    Input("self", more_on_950(PLAIN, WIDE_UNSIGNED)),
    Output("out", dtypes("INT64"), resized=True),
    rules=[_check_sizes, done_if_empty("self", "out")],
)
def nonzero(self: Array) -> Array:
    """The coordinates of the nonzero elements, a row for each."""
    return np.argwhere(self != 0)


nonzero.variant(
    "aclnnNonzeroV2",
    Input("self", PLAIN | WIDE_UNSIGNED),
    header="aclnn_nonzero_v2.h",
    body=lambda self: nonzero(self).T,
    summary="The coordinates of the nonzero elements, a column for each.",
)
