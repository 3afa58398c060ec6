"""True, truncating and flooring division."""

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_910_AND_310B
from aclnn_emu._ops.binary.operands import as_promoted, elementwise, on_950, result, scalar
from aclnn_emu._ops.binary.promotions import NARROW, as_peers, before_950, is_complex, rounds
from aclnn_emu._ops.binary.quotients import report_zero_divisor, truncated_quotient
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    NUMBERS,
    REALS,
    Arguments,
    Array,
    DType,
    Input,
    Launch,
    Layout,
    Value,
    can_cast,
    castable,
    int_to_float,
    invalid,
    plain_format,
    promote,
)

_TRUE, _TRUNCATED, _FLOORED = range(3)


def _bool_to_float(dtype: DType) -> DType:
    return DType.FLOAT if dtype is DType.BOOL else dtype


def _require_out_holds(a: Arguments, dtype: DType) -> None:
    if not can_cast(dtype, a.out.dtype):
        name = a.name_of("out")
        raise invalid(f"{name} has dtype {a.out.dtype}, to which {dtype} cannot be cast")


def _out_holds_quotient(a: Arguments) -> None:
    """The earlier products look at the operands alone, so a true quotient may be cut to fit."""
    mode = a.mode if "mode" in a else _TRUE
    both = promote(a.self.dtype, a.other.dtype)
    if not a.chip.has_register_kernels:
        _require_out_holds(a, both if isinstance(a.other, Layout) else a.self.dtype)
    elif mode != _TRUNCATED:
        _require_out_holds(a, int_to_float(a, both) if mode == _TRUE else both)
    if mode != _TRUE and is_complex(both) and a.out.size:
        raise invalid(f"mode is {mode}, but a quotient of dtype {both} cannot be rounded")


_OF_TENSORS = [_out_holds_quotient, plain_format("self", "other", "out")]


@elementwise(
    "aclnnDiv",
    "aclnn_div.h",
    Input("self", NUMBERS),
    Input("other", NUMBERS),
    result(casts=False),
    rules=_OF_TENSORS,
    promotion=int_to_float,
    products=SINCE_910_AND_310B,
)
def div(
    self: Array, other: Array, *, promoted: DType, out: Layout, into: Array | None = None
) -> Array:
    """self / other."""
    return as_promoted(np.divide(self, other, into), promoted, out)


def _true_by_scalar(a: Arguments, documented: DType) -> DType:
    dtype = int_to_float(a, a.self.dtype)
    dtype = promote(dtype, a.other.dtype) if is_complex(a.other.dtype) else dtype
    return DType.FLOAT if a.chip.has_register_kernels and dtype in NARROW else dtype


def _has_mixed_kernel(a: Arguments) -> bool:
    return a.chip.has_buffer_kernels and {a.self.dtype, a.other.dtype} <= FLOATS


def _rounds_unless_mixed(a: Arguments) -> None:
    is_double_for_bf16 = (a.self.dtype, a.other.dtype) == (DType.BF16, DType.DOUBLE)
    if not (_has_mixed_kernel(a) or (is_double_for_bf16 and "mode" not in a)):
        rounds("other")(a)


_OF_SCALAR = [_out_holds_quotient, plain_format("self", "out"), _rounds_unless_mixed]

div.in_place()
divs = div.variant(
    "aclnnDivs",
    scalar("other", NUMBERS),
    rules=_OF_SCALAR,
    promotion=_true_by_scalar,
    products=SINCE_910,
    summary="self / other, for a scalar other.",
)
divs.in_place()


def _by_mode(a: Arguments, dtype: DType) -> DType:
    """Unless they floor, the earlier products divide even INT64 and DOUBLE as FLOAT."""
    if a.mode == _FLOORED or (a.chip.has_register_kernels and a.mode == _TRUNCATED):
        return _bool_to_float(dtype)
    if a.chip.has_register_kernels:
        return int_to_float(a, dtype)
    is_int32 = a.self.dtype is a.other.dtype is DType.INT32
    is_exact = is_int32 and a.mode == _TRUNCATED and a.chip.has_buffer_kernels
    return dtype if is_exact or dtype in FLOATS or is_complex(dtype) else DType.FLOAT


def _by_mode_and_scalar(a: Arguments, documented: DType) -> DType:
    if a.chip.has_register_kernels:
        return _by_mode(a, DType.FLOAT if documented in NARROW else documented)
    both = promote(a.self.dtype, a.other.dtype)
    counts = is_complex(both) or (a.mode == _FLOORED and not _has_mixed_kernel(a))
    return _by_mode(a, both if counts else a.self.dtype)


@elementwise(
    "aclnnDivMod",
    "aclnn_div.h",
    Input("self", NUMBERS),
    Input("other", NUMBERS),
    Value("mode", "int", choices=range(3)),
    result(casts=False),
    rules=_OF_TENSORS,
    promotion=_by_mode,
    products=SINCE_910,
)
def div_mod(
    self: Array, other: Array, mode: int, *, launch: Launch, promoted: DType, out: Layout
) -> Array:
    """self / other: as it is (mode 0), rounded towards zero (1), or rounded down (2)."""
    report_zero_divisor(launch, "other", other)
    if mode == _TRUNCATED:
        return as_promoted(truncated_quotient(self, other), promoted, out)
    return as_promoted(self // other if mode == _FLOORED else self / other, promoted, out)


div_mod.in_place()
div_mods = div_mod.variant(
    "aclnnDivMods",
    scalar("other", NUMBERS),
    rules=_OF_SCALAR,
    promotion=_by_mode_and_scalar,
    summary="aclnnDivMod, for a scalar other.",
)
div_mods.in_place()


def _bools_as_floats(a: Arguments) -> None:
    a.promoted = _bool_to_float(a.promoted)


@elementwise(
    "aclnnFloorDivide",
    "aclnn_floor_divide.h",
    Input("self", REALS | BOOL),
    Input("other", REALS | BOOL),
    result(casts=False),
    rules=[on_950(castable("promoted", "out")), _bools_as_floats, rounds("other")],
)
def floor_divide(
    self: Array, other: Array, *, launch: Launch, promoted: DType, out: Layout
) -> Array:
    """self / other, rounded down."""
    report_zero_divisor(launch, "other", other)
    return as_promoted(self // other, promoted, out)


def _floored_by_scalar(a: Arguments, documented: DType) -> DType:
    return before_950(as_peers)(a, DType.FLOAT if documented in NARROW else documented)


floor_divide.in_place()
floor_divides = floor_divide.variant(
    "aclnnFloorDivides",
    scalar("other", REALS | BOOL),
    promotion=_floored_by_scalar,
    products=SINCE_910,
    summary="self / other, rounded down, for a scalar other.",
)
floor_divides.in_place()
