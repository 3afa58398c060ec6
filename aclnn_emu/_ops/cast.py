"""Conversion between dtypes."""

from aclnn_emu._base.dtypes import DType, dtypes
from aclnn_emu._nn.conversion import numpy_type, store
from aclnn_emu._nn.launch import Array, Launch
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Planning, operator
from aclnn_emu._nn.parameters import DataType, Input, Output, invalid, refused, require_dtype
from aclnn_emu._nn.promotion import require_shape

_OLDER = dtypes(
    "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL COMPLEX64 "
    "COMPLEX128"
)
_NARROW = dtypes("BF16 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT4_E2M1 FLOAT4_E1M2")
_SOURCES = {
    "*": _OLDER,
    "A2": _OLDER | {DType.BF16},
    "A3": _OLDER | {DType.BF16},
    "950": _OLDER | _NARROW,
}
_TARGETS = _SOURCES | {"950": _SOURCES["950"] | {DType.INT4}}


def _check(planning: Planning, self: Layout, dtype: DType, out: Layout) -> DType | None:
    require_dtype("dtype", dtype, _TARGETS, planning.family)
    require_shape("out", out, self.shape)
    if out.dtype is DType.INT4 and not self.is_contiguous:
        raise invalid(f"self has strides {list(self.strides)}; for INT4 it must be contiguous")
    if not self.size:
        return None
    if out.dtype is not dtype:
        raise refused(f"out has dtype {out.dtype}; it must be the dtype argument, {dtype}")
    for each in (self.dtype, dtype):
        numpy_type(each)  # refuses now what the body could not convert
    return self.dtype


@operator(
    "aclnnCast",
    "aclnn_cast.h",
    Input("self", _SOURCES),
    DataType("dtype", "const aclDataType"),
    Output("out"),
    check=_check,
    products="310P 910 A2 A3 950",
    elementwise=True,
)
def cast(launch: Launch, self: Array, dtype: DType, out: Array) -> None:
    """Converts each element to dtype."""
    store(self.view(numpy_type(launch.plan)), dtype, out, dtype)
