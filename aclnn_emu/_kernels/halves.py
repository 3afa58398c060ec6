"""FLOAT16 and BF16 in one pass, where NumPy needs several, or converts one element at a time."""

from typing import Any

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType
from aclnn_emu._kernels._core import ffi, lib
from aclnn_emu._kernels.views import start_of

_BY_CHARACTER = {"f": DType.FLOAT, "e": DType.FLOAT16, "E": DType.BF16}  # of a NumPy dtype
_KINDS: dict[np.ufunc, int] = {
    np.add: lib.SUM,
    np.subtract: lib.DIFFERENCE,
    np.multiply: lib.PRODUCT,
    np.divide: lib.QUOTIENT,
}


def recoded(values: Array, target: np.dtype[Any], out: Array | None = None) -> Array:
    """To float32 or from it. If `out` is given, both are C-contiguous and of one size."""
    if out is None:
        values = values if values.flags.forc else values.copy("K")
        out = np.empty_like(values, target)
    dtypes = _BY_CHARACTER[values.dtype.char], _BY_CHARACTER[target.char]
    lib.convert_halves(*dtypes, start_of(values), values.size, start_of(out))
    return out


def combine(
    how: np.ufunc, dtype: DType, left: Array, right: Array, out: Array, threads: int
) -> None:
    """All three are C-contiguous and of one size. `out` may be one of the others."""
    job = _KINDS[how], dtype, start_of(left), start_of(right), start_of(out), out.size
    lib.combine_halves(ffi.new("struct combination *", job), threads)


def look_up(table: Array, source: Array, out: Array, threads: int) -> None:
    """The table has an element for each pattern of 16 bits. The rest is as for `combine`."""
    job = start_of(table), start_of(source), start_of(out), out.size
    lib.look_up_halves(ffi.new("struct lookup *", job), threads)
