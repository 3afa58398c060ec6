"""Rounding, and replacing the values that are not finite."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, op
from aclnn_emu._ops.unary.functions import on_floats
from aclnn_emu._ops.unary.table import PLAIN_FORMAT, SAME_DTYPE, only_copies, unary

_ROUNDED = kit.ALL_FLOATS | kit.dtypes("INT32 INT64")
_TRUNCATED = {"*": kit.FLOATS, "950": kit.FLOATS | kit.dtypes("INT8 UINT8 INT32")}
_KEEPS_FORMAT = kit.keeps_format("self", "out")  # round.cpp


def _to_even(x: Array, /, *, into: Array | None = None) -> Array:
    """For DOUBLE, round_aicpu.cpp takes a near tie for a tie, and rounds up to +0."""
    if x.dtype != np.float64:
        return np.asarray(np.rint(x, out=into)) if x.dtype.kind == "f" else x
    below = np.floor(x)
    is_up = np.where(below % 2 == 1, x - below >= 0.5 - 0.5e-14, x - below > 0.5)
    return np.where(is_up, below + 1, below)


unary("Ceil", "Rounds up.", np.ceil, kit.ALL_FLOATS)
unary("Trunc", "Rounds toward zero.", on_floats(np.trunc), _TRUNCATED)
unary(
    "Floor",
    "Rounds down.",
    on_floats(np.floor),
    kit.REALS | kit.WIDE_UNSIGNED,
    products=kit.SINCE_910,
    checks=[PLAIN_FORMAT, only_copies(kit.INTEGERS | kit.WIDE_UNSIGNED)],
)
unary(
    "Round",
    "Rounds to the nearest integer, ties to even.",
    _to_even,
    _ROUNDED,
    products=kit.SINCE_910,
    checks=[PLAIN_FORMAT, _KEEPS_FORMAT],
    const=["selfRef"],
)


def _nearest_multiple(x: Array, step: int) -> Array:
    if step > np.iinfo(x.dtype).max:
        return np.zeros_like(x)
    quotient, rest = np.divmod(x, step)
    result: Array = (quotient + (rest + (quotient & 1) > step - rest)) * step
    return result


def _lowest_on_overflow(x: Array, decimals: int) -> Array:
    """Also where the power of ten overflows a double: round_tiling_arch35.cpp."""
    wide = _nearest_multiple(x.astype(np.int64), 10 ** min(-decimals, 19))
    return np.where((abs(wide) < 2**31) & (decimals >= -308), wide, -(2**31))


def _by_whole_division(x: Array, decimals: int) -> Array:
    """round_aicpu.cpp divides as integers, which truncates, and takes a quotient of 1 for a tie."""
    step = min(10 ** min(-decimals, 19), 2**63 - 1)
    quotient = (x - np.fmod(x, step)) // step
    return np.asarray((quotient + (quotient == 1)) * step)


@op(
    "aclnnRoundDecimals",
    "aclnn_round.h",
    Input("self", _ROUNDED),
    kit.Value("decimals"),
    Output("out", _ROUNDED, shape="self"),
    checks=[SAME_DTYPE, PLAIN_FORMAT, _KEEPS_FORMAT],
    blockwise=True,
    products=kit.SINCE_910,
)
def round_decimals(self: Array, decimals: int, chip: kit.Chip) -> Array:
    """Rounds to a number of decimal places, which may be negative; ties go to even."""
    if self.dtype == np.int32 and decimals < 0 and chip.has_register_kernels:
        return _lowest_on_overflow(self, decimals)
    if self.dtype == np.int64 and decimals < 0:
        return _by_whole_division(self, decimals)
    if self.dtype.kind == "i":
        return self if decimals >= 0 else _nearest_multiple(self, 10 ** min(-decimals, 19))
    scale = np.power(10.0, float(abs(decimals))).astype(self.dtype)
    if decimals < 0:
        return np.asarray(_to_even(self / scale) * scale)
    return np.asarray(_to_even(self * scale) / scale)


round_decimals.in_place()


@op(
    "aclnnNanToNum",
    "aclnn_nan_to_num.h",
    Input("self", kit.FLOATS | kit.INTEGERS | kit.BOOL),
    kit.Real("nan", "float"),
    kit.Real("posinf", "float"),
    kit.Real("neginf", "float"),
    Output("out", kit.FLOATS | kit.INTEGERS | kit.BOOL, shape="self"),
    checks=[
        kit.only_on(kit.SINCE_A2, kit.NOT_ALLOWED),
        SAME_DTYPE,
        only_copies(kit.INTEGERS | kit.BOOL),
    ],
    blockwise=True,
    products=kit.SINCE_A2,
)
def nan_to_num(self: Array, nan: float, posinf: float, neginf: float) -> Array:
    """Replaces NaN and each infinity with a given value."""
    return np.nan_to_num(self, nan=nan, posinf=posinf, neginf=neginf)


nan_to_num.in_place()
