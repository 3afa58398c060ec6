"""Arithmetic on FLOAT16 and BF16 in one pass, where NumPy needs four."""

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._kernels._core import ffi, lib
from aclnn_emu._kernels.views import Array, start_of

_KINDS: dict[np.ufunc, int] = {
    np.add: lib.SUM,
    np.subtract: lib.DIFFERENCE,
    np.multiply: lib.PRODUCT,
    np.divide: lib.QUOTIENT,
}


def combine(
    how: np.ufunc, dtype: DType, left: Array, right: Array, out: Array, threads: int
) -> None:
    """All three are C-contiguous and of one size. `out` may be one of the others."""
    job = _KINDS[how], dtype, start_of(left), start_of(right), start_of(out), out.size
    lib.combine_halves(ffi.new("struct combination *", job), threads)
