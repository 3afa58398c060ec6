"""Exponential numbers."""

import numpy as np

from aclnn_emu._kernels.philox import fill_across, fill_threaded
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Output, TensorInfo, op
from aclnn_emu._ops.random.keys import BY_VALUE, require_aligned
from aclnn_emu._ops.random.values import exponential_lane


def _check(
    out: TensorInfo, count: int, rate: float, offset: int, chip: kit.Chip, planning: kit.Planning
) -> None:
    single = kit.rounded(rate, DType.FLOAT)
    if out.size and not single > 0:
        message = f"lambda is {rate}; as a FLOAT it must be above 0"
        if single == 0 or (single < 0 and chip.has_simt):  # the older tiling looks only for 0
            raise kit.tiling_error(message)
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    if out.size and count != out.size:
        message = f"count is {count}; it must be the number of elements in selfRef, {out.size}"
        raise kit.tiling_error(message)
    if out.size and chip.has_simt:
        require_aligned(offset, kit.tiling_error)


@op(
    "aclnnSimThreadExponential",
    "aclnn_sim_thread_exponential.h",
    *(
        Output("selfRef", kit.FLOATS, alias="out"),
        kit.Value("count"),
        kit.Real("lambda", alias="rate"),
    ),
    *BY_VALUE,
    checks=[_check],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def exponential(
    count: int, rate: float, seed: int, offset: int, out: TensorInfo, chip: kit.Chip
) -> Array:
    """Fills a tensor with exponential random numbers."""
    values = np.empty(count, np.float32)
    if chip.has_simt:
        fill_threaded(values, out.dtype.itemsize, seed, offset, exponential_lane)
        values *= 1 / np.float32(rate)
    else:
        # sim_thread_exponential.h skips two or three words of a block, but not a single one.
        fill_across(values, seed, offset - (offset % 4 == 1), exponential_lane)
        values /= np.float32(rate)
    return values.reshape(out.shape)
