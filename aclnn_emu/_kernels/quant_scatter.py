"""Quantisation into windows of an 8-bit tensor."""

from aclnn_emu._base.arrays import Array, Offsets
from aclnn_emu._base.dtypes import DType
from aclnn_emu._kernels._core import ffi, lib
from aclnn_emu._kernels.views import view, view_from

# The dtypes of the scales and the zero points, by that of the updates.
FACTOR_DTYPES = {DType.FLOAT16: (DType.FLOAT, DType.INT32), DType.BF16: (DType.BF16, DType.BF16)}


def quant_scatter(
    target: Array,
    target_dtype: DType,
    offsets: Offsets,
    updates: Array,
    update_dtype: DType,
    scales: Array,
    zero_points: Array | None,
    threads: int = 1,
    multiplies: bool = False,
) -> None:
    """Writes `updates[i]` from `offsets[i]` bytes into the target on, with its strides.

    The offsets are contiguous, and name disjoint windows inside the target.
    """
    window = updates.shape[1:]
    scale_dtype, zero_point_dtype = FACTOR_DTYPES[update_dtype]
    job = {
        "window": view_from(target, window, target.strides[1:]),
        "update": view_from(updates, window, updates.strides[1:]),
        "scales": view(scales),
        "zero_points": () if zero_points is None else view(zero_points),
        "target_dtype": target_dtype,
        "update_dtype": update_dtype,
        "scale_dtype": scale_dtype,
        "zero_point_dtype": zero_point_dtype,
        "multiplies": multiplies,
        "windows": len(updates),
        "update_step": updates.strides[0],
        "offsets": ffi.from_buffer("int64_t[]", offsets.data),
    }
    lib.quant_scatter(ffi.new("struct quant_scatter *", job), threads)
