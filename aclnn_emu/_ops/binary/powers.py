"""Raising to a power."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    Operand,
    elementwise,
    on_950,
    require_fill_kernel,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    before_950,
    by_category,
    converted,
    is_complex,
    rounds,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid

_LARGEST = {
    DType.FLOAT16: 65504.0,
    DType.BF16: 255 * 2.0**120,
    **dict.fromkeys((DType.FLOAT, DType.COMPLEX64), float(np.finfo(np.float32).max)),
}


def _operands_combine(self: Operand, other: Operand, out: TensorInfo) -> None:
    both = kit.promote(self.dtype, other.dtype)
    if both is DType.BOOL:
        raise invalid("self and exponent both have dtype BOOL; at most one may")
    kit.require_cast(both, out.name, out.dtype)


def _takes_roots(other: Operand, promoted: DType, chip: kit.Chip) -> bool:
    """The kernels for one exponent do: pows_base.h, and the 950's pow_tensor_scalar_float.h."""
    if isinstance(other, TensorInfo):
        has_kernel = chip.has_register_kernels and other.size == 1
    else:
        has_kernel = chip.has_split_cores or chip.has_ported_kernels
    return has_kernel and promoted in kit.FLOATS


_TAKES_ROOTS = kit.provide("takes_roots", _takes_roots)


@elementwise(
    "aclnnPowTensorTensor",
    "aclnn_pow_tensor_tensor.h",
    Input("self", kit.NUMBERS),
    Input("exponent", kit.NUMBERS, alias="other"),
    result(),
    checks=[_operands_combine, _TAKES_ROOTS],
    products=kit.EVERY_PRODUCT,
)
def power(
    self: Array, exponent: Array, /, into: Array | None = None, takes_roots: bool = False
) -> Array:
    """self to the power of exponent."""
    if takes_roots and abs(half := exponent.flat[0]) == 0.5:  # unlike a power at -0 and -inf
        return np.asarray(np.sqrt(self) if half > 0 else 1 / np.sqrt(self))
    if exponent.dtype.kind == "i" and (exponent < 0).any():
        # The reciprocal truncates to zero, except for 1 and -1, where only parity matters.
        whole = np.power(self, np.where(exponent < 0, exponent & 1, exponent))
        return np.where((exponent < 0) & (abs(self) != 1), 0, whole)
    if self.dtype.kind == "f" and exponent.size and exponent.flat[0] == 0.5:
        # NumPy may take a root, which is NaN at -inf.
        self = np.where((self == -np.inf) & (exponent == 0.5), np.inf, self)
    powers: Array = np.power(self, exponent, into)
    return powers


def _earlier_power(tensor: DType, scalar: DType, other: Operand, out: TensorInfo) -> DType:
    if (other.dtype, out.dtype) == (DType.DOUBLE, DType.FLOAT):
        return DType.FLOAT
    has_complex = is_complex(tensor) or is_complex(scalar)
    return (kit.promote if has_complex else by_category)(tensor, scalar)


def _exponent_fits(self: TensorInfo, other: kit.ScalarInfo, promoted: DType) -> None:
    exponent = kit.number(other)
    if promoted.category is kit.Category.INTEGER:
        fits = 0 <= exponent <= np.iinfo(kit.numpy_type(promoted)).max
    else:
        largest = _LARGEST.get(promoted, math.inf)
        fits = not any(largest < abs(part) < math.inf for part in (exponent.real, exponent.imag))
    if self.size and not fits:
        raise invalid(f"exponent is {exponent}, which is out of range for a power in {promoted}")


def _shortcut(other: kit.ScalarInfo, promoted: DType, chip: kit.Chip) -> float | None:
    """The exponent as a card sees it when it chooses a simpler kernel (aclnn_pow.cpp)."""
    if chip.has_register_kernels and not is_complex(promoted):
        return None
    exponent: float = kit.number(converted(other, DType.FLOAT))
    return exponent if exponent == 2 or not chip.has_register_kernels else None


def _exact_if_shortcut(other: kit.ScalarInfo, promoted: DType, chip: kit.Chip) -> kit.ScalarInfo:
    return converted(other, DType.FLOAT) if _shortcut(other, promoted, chip) in (1, 2) else other


def _one_if_near(
    self: kit.ScalarInfo, other: TensorInfo, out: TensorInfo, chip: kit.Chip
) -> kit.ScalarInfo:
    """The 950 fills out with ones if the base is 1 as a FLOAT (aclnn_pow.cpp)."""
    as_float = converted(self, DType.FLOAT)
    is_real = not (is_complex(other.dtype) or is_complex(out.dtype))
    if chip.has_register_kernels and is_real and kit.number(as_float) == 1:
        require_fill_kernel(out, chip)
        if out.size and out.dtype in kit.CAST_ON_950:
            raise kit.refused(f"self is 1, with which the 950 cannot fill an out of {out.dtype}")
        return as_float
    return self


def _after_shortcuts(
    self: TensorInfo,
    other: kit.ScalarInfo,
    out: TensorInfo,
    promoted: DType,
    planning: kit.Planning,
) -> DType:
    """Before the 950 the first power is a copy, and a square is at least INT32 (aclnn_pow.cpp)."""
    exponent = _shortcut(other, promoted, planning.chip)
    if exponent == 1:
        kit.require_result_format(self, out)
        if self is out and self.dtype is promoted:
            kit.note_copy_onto_itself(planning, out)
    is_small = promoted in kit.INTEGERS and promoted.bits < 32
    return DType.INT32 if exponent == 2 and is_small else promoted


power.in_place(first="self", const=True)
power_of_tensor = power.variant(
    "aclnnPowTensorScalar",
    scalar("exponent", kit.NUMBERS, alias="other"),
    result(const=True),
    header="aclnn_pow.h",
    checks=[
        _operands_combine,
        on_950(kit.given(_exponent_fits)),
        kit.provide("promoted", _after_shortcuts),
        _TAKES_ROOTS,
        kit.provide("other", _exact_if_shortcut),
        rounds("other"),
    ],
    promotion=before_950(_earlier_power),
    summary="self to the power of a scalar exponent.",
)
power_of_tensor.in_place(first="self", const=True)
power.variant(
    "aclnnPowScalarTensor",
    scalar("self", kit.NUMBERS),
    result(const=True),
    header="aclnn_pow.h",
    checks=[_operands_combine, _TAKES_ROOTS, kit.provide("self", _one_if_near), rounds("self")],
    promotion=before_950(_earlier_power),
    summary="A scalar self to the power of exponent.",
)

exp2 = elementwise(
    "aclnnExp2",
    "aclnn_exp2.h",
    Input("self", kit.REALS | kit.BOOL),
    Output("out", shape="self", casts=True),
    promotion=lambda combined: (
        DType.FLOAT if combined is DType.BF16 else kit.int_to_float(combined)
    ),
    products=kit.SINCE_910_AND_310B,
    summary="2 to the power of self.",
)(np.exp2)
exp2.in_place(dtypes=kit.ALL_FLOATS)
