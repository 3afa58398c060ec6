"""Between float16 and float32, which NumPy converts one element at a time."""

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._kernels._core import lib
from aclnn_emu._kernels.views import Array, start_of


def recoded(values: Array, out: Array | None = None) -> Array:
    """In the other of the two types. If `out` is given, both are C-contiguous and of one size."""
    is_half = values.itemsize == 2
    if out is None:
        values = values if values.flags.forc else values.copy("K")
        out = np.empty_like(values, np.float32 if is_half else np.float16)
    of = DType.FLOAT16 if is_half else DType.FLOAT
    lib.convert_float16(of, start_of(values), values.size, start_of(out))
    return out
