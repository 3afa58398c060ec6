"""Matrix products."""

import enum
from typing import NamedTuple

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.dtypes import DType, dtypes
from aclnn_emu._base.findings import unsupported
from aclnn_emu._base.status import Status
from aclnn_emu._nn.conversion import load, store
from aclnn_emu._nn.launch import Array, Launch
from aclnn_emu._nn.layout import PRIVATE_FORMATS, Layout, Shape
from aclnn_emu._nn.operators import Planning, operator
from aclnn_emu._nn.parameters import Input, Output, Value, invalid
from aclnn_emu._nn.promotion import broadcast, promote, require_shape

_OLDER = dtypes("FLOAT FLOAT16")
_FLOATS = {"*": _OLDER | {DType.BF16}, "310P": _OLDER, "910": _OLDER}
_MAX_RANK = 6
# Fraction bits of HFLOAT32. The other products multiply FLOAT inputs only as FLOAT16.
_HF32_BITS = {"A2": 11, "A3": 11, "310B": 11, "950": 10}
_AS_FLOAT16 = -1


class CubeMath(enum.IntEnum):
    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    USE_FP32_ADD = 4


class _Product(NamedTuple):
    left: DType
    right: DType
    promoted: DType
    out: DType
    rounding: int | None  # fraction bits to keep, or _AS_FLOAT16


def _rounding(mode: int, promoted: DType, family: str) -> int | None:
    if mode not in list(CubeMath):
        raise invalid(f"cubeMathType is {mode}; allowed: 0 to 4")
    if promoted is not DType.FLOAT or mode == CubeMath.USE_FP32_ADD:
        return None
    bits = _HF32_BITS.get(family)
    if bits is None and mode in (CubeMath.KEEP_DTYPE, CubeMath.USE_HF32):
        raise invalid(f"cubeMathType is {mode}; for FLOAT on {family} it must be 1 or 2")
    if mode == CubeMath.KEEP_DTYPE:
        return None
    return _AS_FLOAT16 if bits is None or mode == CubeMath.USE_FP16 else bits


def _product_shape(left: Layout, right: Layout) -> Shape:
    both = f"self is {left} and mat2 is {right}"
    if not (1 <= left.rank <= _MAX_RANK and 1 <= right.rank <= _MAX_RANK):
        raise invalid(f"{both}; each must have 1 to {_MAX_RANK} dimensions")
    if left.shape[-1] != right.shape[-2:][0]:
        raise invalid(f"{both}; the columns of self must match the rows of mat2")
    batch = broadcast(left.shape[:-2], right.shape[:-2])
    if batch is None:
        raise invalid(f"{both}, whose batch dimensions do not broadcast together")
    return batch + left.shape[-2:-1] + right.shape[1:][-1:]


def _check(planning: Planning, self: Layout, mat2: Layout, out: Layout, mode: int) -> object:
    promoted = promote(self.dtype, mat2.dtype)
    rounding = _rounding(mode, promoted, planning.family)
    shape = _product_shape(self, mat2)
    if shape or out.shape != (1,):
        require_shape("out", out, shape)
    if {self.format, mat2.format, out.format} & PRIVATE_FORMATS:
        raise unsupported("private formats, such as FRACTAL_NZ, here", Status.INNER_NULLPTR)
    if self.rank == mat2.rank == 1:
        rounding = None  # a dot product does not use the cube unit
    return _Product(self.dtype, mat2.dtype, promoted, out.dtype, rounding) if out.size else None


def _rounded(launch: Launch, name: str, values: Array) -> Array:
    rounding = launch.plan.rounding
    if rounding is None:
        return values
    if rounding != _AS_FLOAT16:
        dropped = np.uint32(23 - rounding)
        bits = ((values.view(np.uint32) >> (dropped - 1)) + 1) >> 1 << dropped
        return np.where(np.isnan(values), values, bits.view(np.float32))
    narrow = values.astype(np.float16).astype(np.float32)
    lost = np.isinf(narrow) & np.isfinite(values)
    if lost.any():
        message = f"{name} holds {values[lost][0]:g}, but is multiplied as FLOAT16 (at most 65504)"
        launch.warn(rules.PRECISION_OVERFLOW, message)
    return narrow


@operator(
    "aclnnMatmul",
    "aclnn_matmul.h",
    Input("self", _FLOATS),
    Input("mat2", _FLOATS),
    Output("out", _FLOATS),
    Value("cubeMathType", "int8_t"),
    check=_check,
    products="310P 910 A2 A3 950",
)
def matmul(launch: Launch, self: Array, mat2: Array, out: Array, mode: int) -> None:
    """Matrix product with broadcast batches; cubeMathType rounds FLOAT inputs as hardware does."""
    plan = launch.plan
    left = _rounded(launch, "self", load(self, plan.left, plan.promoted))
    right = _rounded(launch, "mat2", load(mat2, plan.right, plan.promoted))
    store(np.matmul(left, right), DType.FLOAT, out, plan.out)
