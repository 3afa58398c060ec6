"""The outputs of the operators that list no dtypes for them, and leave it to their last cast."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo
from aclnn_emu._ops.results import copy_can_scatter

_CODED_FROM = {  # on the 950: cast.cpp
    DType.COMPLEX32: kit.dtypes("FLOAT16 COMPLEX64"),
    DType.INT4: kit.dtypes("INT32"),
    **dict.fromkeys(kit.dtypes("HIFLOAT8 FLOAT4_E2M1 FLOAT4_E1M2"), kit.FLOATS),
}
ANY_INEXACT = kit.FRACTIONAL | kit.CAST_ON_950 | (set(_CODED_FROM) - {DType.INT4})
ANY_NUMBER = ANY_INEXACT | kit.INTEGERS | kit.WIDE_UNSIGNED | {DType.INT4}


def has_final_cast(out: TensorInfo, promoted: DType, chip: kit.Chip) -> None:
    if out.dtype not in _CODED_FROM:
        return
    message = f"out has dtype {out.dtype}, to which {chip.family} does not cast {promoted}"
    if promoted in kit.COMPLEX and out.dtype is not DType.COMPLEX32:
        raise kit.invalid(message)
    if not out.size:
        return
    if not (chip.has_register_kernels and promoted in _CODED_FROM[out.dtype]):
        raise kit.refused(message)
    if out.dtype is DType.INT4 and out.rank and out.shape[-1] % 2:  # cast_tiling.cpp
        raise kit.refused(f"out is {out}; for INT4 its last size must be even")
    copy_can_scatter(out, chip)
