"""Tests of each element."""

import functools

import numpy as np

from aclnn_emu._ops.kit import BOOL, FLOATS, INTEGERS, REALS, WIDE_UNSIGNED, Array
from aclnn_emu._ops.unary.table import SINCE_910, only_on, unary

_NOT_910 = "310P A2 A3 950"
_ORDERED = REALS | WIDE_UNSIGNED | BOOL

_test = functools.partial(unary, takes=REALS | BOOL, gives=BOOL, names="self out")
_signed_test = functools.partial(
    _test, takes=FLOATS | INTEGERS | BOOL, products=_NOT_910, rules=[only_on(_NOT_910)]
)


def _sign_bit(x: Array, *, family: str) -> Array:
    result: Array = np.signbit(x) if family == "950" and x.dtype.kind == "f" else x < 0
    return result


_test(
    "IsFinite", "Whether x is finite.", np.isfinite, products=SINCE_910, header="aclnn_isfinite.h"
)
_test("IsInf", "Whether x is infinite.", np.isinf, products=_NOT_910, names="x out", const=["out"])
_signed_test("IsPosInf", "Whether x is +inf.", lambda x: x == np.inf, header="aclnn_isposinf.h")
_signed_test("IsNegInf", "Whether x is -inf.", lambda x: x == -np.inf, header="aclnn_isneginf.h")
_test(
    "Signbit",
    "Whether the sign bit is set; before the 950, whether x < 0, so not for -0.",
    _sign_bit,
    takes=_ORDERED,
    gives=_ORDERED,
    products=SINCE_910,
)
