"""Tests of each element."""

import functools

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array
from aclnn_emu._ops.unary.table import unary

_NOT_910 = "310P A2 A3 950"
_ORDERED = kit.REALS | kit.WIDE_UNSIGNED | kit.BOOL

_test = functools.partial(unary, takes=kit.REALS | kit.BOOL, gives=kit.BOOL, names="self out")
_signed_test = functools.partial(
    _test,
    takes=kit.FLOATS | kit.INTEGERS | kit.BOOL,
    products=_NOT_910,
    checks=[kit.only_on(_NOT_910, kit.NOT_ALLOWED)],
)


def _sign_bit(self: Array, chip: kit.Chip) -> Array:
    has_bit = chip.has_register_kernels and self.dtype.kind == "f"
    result: Array = np.signbit(self) if has_bit else self < 0
    return result


_test(
    "IsFinite",
    "Whether x is finite.",
    np.isfinite,
    products=kit.SINCE_910,
    header="aclnn_isfinite.h",
)
_test("IsInf", "Whether x is infinite.", np.isinf, products=_NOT_910, names="x out", const=["out"])
_signed_test("IsPosInf", "Whether x is +inf.", lambda x, /: x == np.inf, header="aclnn_isposinf.h")
_signed_test("IsNegInf", "Whether x is -inf.", lambda x, /: x == -np.inf, header="aclnn_isneginf.h")
_test(
    "Signbit",
    "Whether the sign bit is set; before the 950, whether x < 0, so not for -0.",
    _sign_bit,
    takes=_ORDERED,
    gives=_ORDERED,
    products=kit.SINCE_910,
)
