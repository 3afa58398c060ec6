"""Exponential numbers."""

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import SINCE_A2, Chip
from aclnn_emu._base.status import Status
from aclnn_emu._kernels.philox import fill_across, fill_threaded
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Layout,
    Output,
    Real,
    Value,
    invalid,
    op,
)
from aclnn_emu._ops.random.keys import BY_VALUE
from aclnn_emu._ops.random.values import exponential_lane


def _check(a: Arguments) -> None:
    if not a.rate > 0:
        raise invalid(f"lambda is {a.rate}; it must be above 0")
    if a.out.size and a.count != a.out.size:
        message = f"count is {a.count}; it must be the number of elements in selfRef, {a.out.size}"
        raise Failure(Status.INNER_TILING_ERROR, message)
    if a.out.size and a.chip.has_simt and a.offset % 4:
        message = f"offset is {a.offset}; on 950 it must be a multiple of 4"
        raise Failure(Status.INNER_TILING_ERROR, message)


@op(
    "aclnnSimThreadExponential",
    "aclnn_sim_thread_exponential.h",
    *(Output("selfRef", FLOATS, alias="out"), Value("count"), Real("lambda", alias="rate")),
    *BY_VALUE,
    rules=[_check],
    products=SINCE_A2,
)
def exponential(
    count: int, rate: float, seed: int, offset: int, *, out: Layout, chip: Chip
) -> Array:
    """Fills a tensor with exponential random numbers."""
    values = np.empty(count, np.float32)
    if chip.has_simt:
        fill_threaded(values, out.dtype.itemsize, seed, offset, exponential_lane)
        values *= 1 / np.float32(rate)
    else:
        fill_across(values, seed, offset, exponential_lane)
        values /= np.float32(rate)
    return values
