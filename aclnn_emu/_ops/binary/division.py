"""True, truncating and flooring division."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    Operand,
    binary,
    on_950,
    result,
    scalar,
    to_any_dtype,
)
from aclnn_emu._ops.binary.promotions import (
    NARROW,
    converted,
    everywhere,
    is_complex,
    rounds,
)
from aclnn_emu._ops.binary.quotients import (
    refined_reciprocal,
    report_zero_divisor,
    truncated_quotient,
)
from aclnn_emu._ops.kit import Array, DType, TensorInfo, invalid

_TRUE, _TRUNCATED, _FLOORED = range(3)


def _bool_to_float(dtype: DType) -> DType:
    return DType.FLOAT if dtype is DType.BOOL else dtype


def _require_holds(out: TensorInfo, dtype: DType) -> None:
    if not kit.can_cast(dtype, out.dtype):
        raise invalid(f"{out.name} has dtype {out.dtype}, to which {dtype} cannot be cast")


def _out_holds_quotient(
    self: TensorInfo, other: Operand, mode: int | None, out: TensorInfo, chip: kit.Chip
) -> None:
    """The earlier products look at the operands alone, so a true quotient may be cut to fit."""
    mode = mode or _TRUE
    both = kit.promote(self.dtype, other.dtype)
    if not chip.has_register_kernels:
        _require_holds(out, both if isinstance(other, TensorInfo) else self.dtype)
    elif mode != _TRUNCATED:
        _require_holds(out, kit.int_to_float(both) if mode == _TRUE else both)
    if mode != _TRUE and is_complex(both) and out.size:
        raise invalid(f"mode is {mode}, but a quotient of dtype {both} cannot be rounded")


_OF_TENSORS: list[kit.Function] = [
    _out_holds_quotient,
    kit.plain_format("self", "other", "out"),
    kit.require_cast_kernel,
]


div = binary(
    "aclnnDiv",
    "aclnn_div.h",
    kit.NUMBERS,
    result(casts=False),
    checks=_OF_TENSORS,
    promotion=kit.int_to_float,
    products=kit.SINCE_910_AND_310B,
    fixed={"mode": None},
    summary="self / other.",
)(kit.same_as(np.divide)(to_any_dtype(np.divide)))


def _true_by_scalar(self: TensorInfo, other: kit.ScalarInfo, chip: kit.Chip) -> DType:
    dtype = kit.int_to_float(self.dtype)
    dtype = kit.promote(dtype, other.dtype) if is_complex(other.dtype) else dtype
    return DType.FLOAT if chip.has_register_kernels and dtype in NARROW else dtype


def _has_mixed_kernel(self: TensorInfo, other: kit.ScalarInfo, chip: kit.Chip) -> bool:
    return chip.has_buffer_kernels and {self.dtype, other.dtype} <= kit.FLOATS


def _stays_wide(self: TensorInfo, other: kit.ScalarInfo, mode: int | None, chip: kit.Chip) -> bool:
    is_double_for_bf16 = (self.dtype, other.dtype) == (DType.BF16, DType.DOUBLE)
    return _has_mixed_kernel(self, other, chip) or (is_double_for_bf16 and mode is None)


_OF_SCALAR: list[kit.Function] = [
    _out_holds_quotient,
    kit.plain_format("self", "out"),
    rounds("other", unless=_stays_wide),
    kit.require_cast_kernel,
]


def _reciprocal(self: TensorInfo, other: kit.ScalarInfo, chip: kit.Chip) -> Array | None:
    """The 950 mostly multiplies by it, which can differ in the last bit (aclnn_div.cpp)."""
    divisors = kit.ALL_FLOATS if self.is_contiguous else kit.FLOATS
    if chip.has_register_kernels and self.dtype in kit.FLOATS and other.dtype in divisors:
        return np.asarray(1 / kit.scalar_as(other, np.dtype(np.float64)), np.float32)
    return None


def _divided_by_scalar(
    self: Array,
    other: Array,
    reciprocal: Array | None,
    promoted: DType,
    out: TensorInfo,
    into: Array | None,
) -> Array:
    if reciprocal is None:
        return kit.as_promoted(np.divide(self, other, into), promoted, out)
    return kit.as_promoted(np.multiply(self, reciprocal, into), promoted, out)


div.in_place()
divs = div.variant(
    "aclnnDivs",
    scalar("other", kit.NUMBERS),
    body=_divided_by_scalar,
    checks=[kit.provide("reciprocal", _reciprocal), *_OF_SCALAR],
    promotion=_true_by_scalar,
    products=kit.SINCE_910,
    summary="self / other, for a scalar other.",
)
divs.in_place()


def _by_mode(dtype: DType, self: TensorInfo, other: Operand, mode: int, chip: kit.Chip) -> DType:
    """Unless they floor, the earlier products divide even INT64 and DOUBLE as FLOAT."""
    if mode == _FLOORED or (chip.has_register_kernels and mode == _TRUNCATED):
        return _bool_to_float(dtype)
    if chip.has_register_kernels:
        return kit.int_to_float(dtype)
    is_int32 = self.dtype is other.dtype is DType.INT32
    is_exact = is_int32 and mode == _TRUNCATED and chip.has_buffer_kernels
    return dtype if is_exact or dtype in kit.FLOATS or is_complex(dtype) else DType.FLOAT


def _by_mode_and_scalar(
    self: TensorInfo, other: kit.ScalarInfo, mode: int, combined: DType, chip: kit.Chip
) -> DType:
    if chip.has_register_kernels:
        has_kernel = mode == _TRUNCATED and self.dtype is other.dtype
        dtype = DType.FLOAT if combined in NARROW and not has_kernel else combined
        dtype = DType.INT32 if (dtype, mode) == (DType.INT16, _FLOORED) else dtype
    else:
        both = kit.promote(self.dtype, other.dtype)
        is_mixed = _has_mixed_kernel(self, other, chip)
        counts = is_complex(both) or mode == (_TRUNCATED if is_mixed else _FLOORED)
        dtype = both if counts else self.dtype
    return _by_mode(dtype, self, other, mode, chip)


def _floored(self: Array, other: Array, chip: kit.Chip) -> Array:
    """The 950 floors the quotient as FLOAT holds it, so 1 / 0.1 gives 10 (floor_div_dag.h)."""
    if chip.has_register_kernels and self.dtype == np.float32:
        return np.asarray(np.floor(self / other))
    return np.asarray(self // other)


def _truncated(self: Array, other: Array, promoted: DType, chip: kit.Chip) -> Array:
    """The earlier products store the quotient before they cut its fraction (aclnn_div.cpp)."""
    if promoted in NARROW and not chip.has_register_kernels:
        return np.asarray(np.trunc(kit.rounded(self / other, promoted)))
    quotient = truncated_quotient(self, other)
    if not chip.has_register_kernels or promoted not in kit.SIGNED or other.all():
        return quotient
    by_zero = np.full_like(quotient, -1)  # truncate_div_dag.h
    if promoted is DType.INT64:
        by_zero = np.where((self >= 0) & (self < 2**63 - 1), 2**32 - 1, by_zero)
    return np.where(other, quotient, by_zero)


def _truncates_a_product(
    self: TensorInfo, other: kit.ScalarInfo, mode: int, promoted: DType, chip: kit.Chip
) -> bool:
    """The 950 multiplies by a reciprocal, so 41 by 41 gives 0 (truncate_div_tiling_arch35.cpp)."""
    stays_whole = {self.dtype, other.dtype} == {DType.FLOAT, DType.INT32}
    is_truncated = chip.has_register_kernels and mode == _TRUNCATED
    return is_truncated and promoted in kit.FLOATS and not stays_whole


def _int32_divisor(other: kit.ScalarInfo, combined: DType, chip: kit.Chip) -> kit.ScalarInfo:
    """The 950's kernel takes two INT32 even for a true quotient (aclnn_div.cpp)."""
    is_int32 = chip.has_register_kernels and combined is DType.INT32
    return converted(other, combined) if is_int32 else other


@binary(
    "aclnnDivMod",
    "aclnn_div.h",
    kit.NUMBERS,
    kit.Value("mode", "int", choices=range(3)),
    result(casts=False),
    checks=_OF_TENSORS,
    promotion=kit.given(_by_mode, "combined"),
    fixed={"multiplies": False},
    products=kit.SINCE_910,
)
def div_mod(
    self: Array,
    other: Array,
    mode: int,
    multiplies: bool,
    launch: kit.Launch,
    promoted: DType,
    out: TensorInfo,
    chip: kit.Chip,
) -> Array:
    """self / other: as it is (mode 0), rounded towards zero (1), or rounded down (2)."""
    report_zero_divisor(launch, "other", other)
    if multiplies:
        quotient = np.trunc(self * refined_reciprocal(other))
    elif mode == _TRUNCATED:
        quotient = _truncated(self, other, promoted, chip)
    else:
        quotient = _floored(self, other, chip) if mode == _FLOORED else self / other
    return kit.as_promoted(quotient, promoted, out)


div_mod.in_place()
div_mods = div_mod.variant(
    "aclnnDivMods",
    scalar("other", kit.NUMBERS),
    checks=[
        kit.provide("multiplies", _truncates_a_product),
        kit.provide("other", _int32_divisor),
        *_OF_SCALAR,
    ],
    promotion=_by_mode_and_scalar,
    summary="aclnnDivMod, for a scalar other.",
)
div_mods.in_place()


@binary(
    "aclnnFloorDivide",
    "aclnn_floor_divide.h",
    kit.REALS | kit.BOOL,
    result(casts=False),
    checks=[
        on_950(kit.castable("promoted", "out")),
        kit.provide("promoted", kit.given(_bool_to_float, "promoted")),
        rounds("other"),
        kit.require_cast_kernel,
    ],
)
def floor_divide(
    self: Array, other: Array, launch: kit.Launch, promoted: DType, out: TensorInfo, chip: kit.Chip
) -> Array:
    """self / other, rounded down."""
    report_zero_divisor(launch, "other", other)
    return kit.as_promoted(_floored(self, other, chip), promoted, out)


def _floored_by_scalar(tensor: DType, scalar: DType, combined: DType, chip: kit.Chip) -> DType:
    if chip.has_register_kernels:
        return DType.FLOAT if combined in NARROW else combined
    return kit.promote(tensor, scalar)


floor_divide.in_place()
floor_divides = floor_divide.variant(
    "aclnnFloorDivides",
    scalar("other", kit.REALS | kit.BOOL),
    promotion=everywhere(_floored_by_scalar),
    products=kit.SINCE_910,
    summary="self / other, rounded down, for a scalar other.",
)
floor_divides.in_place()
