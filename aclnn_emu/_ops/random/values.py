"""Steps from random words to values that several operators share."""

import numpy as np

from aclnn_emu._kernels.philox import curand_unit
from aclnn_emu._ops.kit import Array, DType

_SMALLEST_EXPONENTIAL = np.float32(2**-24)


def exponential_lane(words: Array, lane: int) -> Array:
    """With rate 1, and never 0."""
    # Rounding from float64 hides the differences between NumPy's float32 logarithms on each CPU.
    logarithm = np.log(curand_unit(words[:, lane]), dtype=np.float64).astype(np.float32)
    values: Array = np.maximum(-logarithm, _SMALLEST_EXPONENTIAL)
    return values


def truncated(values: Array, dtype: DType) -> Array:
    """Floats to an integer dtype: toward zero, and saturating."""
    limits = np.iinfo(dtype.storage)
    greatest = np.nextafter(float(limits.max + 1), 0)
    whole: Array = np.clip(np.nan_to_num(values.astype(np.float64)), limits.min, greatest)
    return whole.astype(dtype.storage)
