"""How a tensor's dtype combines with a scalar's.

The 950 nearly always follows the documented table, which gives `combined`. On the earlier
products each operator has a variant of its own: a function that takes the tensor's dtype and the
scalar's, and then whatever else it needs by name.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import Operand
from aclnn_emu._ops.kit import DType, TensorInfo

NARROW = kit.dtypes("FLOAT16 BF16")
FLOAT_EPSILON = float(np.finfo(np.float32).eps)

Variant = Callable[..., DType]


def is_floating(dtype: DType) -> bool:
    return dtype.category is kit.Category.FLOATING


def is_complex(dtype: DType) -> bool:
    return dtype.category is kit.Category.COMPLEX


def before_950(variant: Variant, *, and_on_950: bool = False) -> kit.Step:
    def promotion(
        self: Operand, other: Operand, chip: kit.Chip, combined: DType, /, **rest: Any
    ) -> DType:
        if chip.has_register_kernels and not and_on_950:
            return combined
        tensor, scalar = (self, other) if isinstance(self, TensorInfo) else (other, self)
        return variant(tensor.dtype, scalar.dtype, **rest)

    rest = kit.given(variant, "tensor", "scalar").keywords
    return kit.Step(promotion, ("self", "other", "chip", "combined"), rest)


def everywhere(variant: Variant) -> kit.Step:
    return before_950(variant, and_on_950=True)


def by_category(tensor: DType, scalar: DType) -> DType:
    """The scalar counts, with its own width, only if it is of a higher category."""
    if scalar.category <= tensor.category:
        return tensor
    if is_complex(scalar):
        return kit.promote(tensor, DType.COMPLEX32) if is_floating(tensor) else scalar
    return kit.promote(tensor, scalar)


def arithmetic(tensor: DType, scalar: DType, out: TensorInfo) -> DType:
    """The earlier products' variant for sums and products, where the output has a say."""
    if is_complex(tensor) or is_complex(scalar):
        return kit.promote(tensor, scalar)
    if not is_floating(tensor) and (scalar, out.dtype) == (DType.DOUBLE, DType.FLOAT):
        return DType.FLOAT
    return by_category(tensor, scalar)


def rank_zero_as_scalar(
    self: TensorInfo, other: TensorInfo, combined: DType, chip: kit.Chip
) -> DType:
    """For two tensors: on the 950, one without dimensions yields to one that has some."""
    if not chip.has_register_kernels or bool(self.rank) == bool(other.rank):
        return combined
    tensor, scalar = (self, other) if self.rank else (other, self)
    return by_category(tensor.dtype, scalar.dtype)


def converted(value: kit.ScalarInfo, dtype: DType) -> kit.ScalarInfo:
    """As an aclScalar converts itself (common_types.cpp)."""
    if is_complex(value.dtype) and not is_complex(dtype):
        return kit.ScalarInfo(value.name, dtype, bytes(dtype.itemsize))  # zero, not its real part
    if dtype is DType.BOOL and is_floating(value.dtype):  # NaN and tiny values count as false
        epsilon = np.finfo(np.float64).eps if value.dtype is DType.DOUBLE else FLOAT_EPSILON
        return kit.ScalarInfo(value.name, dtype, bytes([bool(abs(kit.number(value)) >= epsilon)]))
    return kit.ScalarInfo(value.name, dtype, kit.scalar_as(value, kit.numpy_type(dtype)).tobytes())


def survives(value: kit.ScalarInfo, dtype: DType, exact: DType = DType.FLOAT) -> bool:
    """Whether a floating dtype holds the value as `exact` does, to within a float epsilon."""
    held, wanted = (kit.number(converted(value, each)) for each in (dtype, exact))
    return bool(abs(held - wanted) <= FLOAT_EPSILON)


def on_register_kernels(chip: kit.Chip) -> bool:
    return chip.has_register_kernels


def rounds(name: str, unless: Callable[..., bool] = lambda: False) -> kit.Step:
    """A scalar becomes a tensor of the promoted dtype, so FLOAT16 and BF16 round it."""

    def rounded_scalar(value: Operand, promoted: DType, /, **rest: Any) -> Operand:
        if isinstance(value, TensorInfo) or unless(**rest):
            return value
        return converted(value, promoted)

    return kit.provide(
        name, kit.Step(rounded_scalar, (name, "promoted"), kit.given(unless).keywords)
    )
