"""How a tensor's dtype combines with a scalar's.

The 950 nearly always follows the documented table, which is what a promotion is handed. On the
earlier products each operator has a variant of its own.
"""

from collections.abc import Callable

import numpy as np

from aclnn_emu._nn.conversion import numpy_type, scalar_as
from aclnn_emu._nn.descriptors import ScalarValue
from aclnn_emu._ops.old_kit import (
    Arguments,
    Category,
    Constraint,
    DType,
    Layout,
    Promotion,
    dtypes,
    number,
    promote,
)

NARROW = dtypes("FLOAT16 BF16")
_FLOAT_EPSILON = float(np.finfo(np.float32).eps)

# From the arguments, the tensor's dtype and the scalar's.
Variant = Callable[[Arguments, DType, DType], DType]


def is_floating(dtype: DType) -> bool:
    return dtype.category is Category.FLOATING


def is_complex(dtype: DType) -> bool:
    return dtype.category is Category.COMPLEX


def everywhere(variant: Variant) -> Promotion:
    def promotion(a: Arguments, documented: DType) -> DType:
        tensor, scalar = (a.self, a.other) if isinstance(a.self, Layout) else (a.other, a.self)
        return variant(a, tensor.dtype, scalar.dtype)

    return promotion


def before_950(variant: Variant) -> Promotion:
    earlier = everywhere(variant)
    return lambda a, documented: (
        documented if a.chip.has_register_kernels else earlier(a, documented)
    )


def as_peers(a: Arguments, tensor: DType, scalar: DType) -> DType:
    return promote(tensor, scalar)


def by_category(a: Arguments, tensor: DType, scalar: DType) -> DType:
    """The scalar counts, with its own width, only if it is of a higher category."""
    if scalar.category <= tensor.category:
        return tensor
    if is_complex(scalar):
        return promote(tensor, DType.COMPLEX32) if is_floating(tensor) else scalar
    return promote(tensor, scalar)


def arithmetic(a: Arguments, tensor: DType, scalar: DType) -> DType:
    """The earlier products' variant for sums and products, where the output has a say."""
    if is_complex(tensor) or is_complex(scalar):
        return promote(tensor, scalar)
    if not is_floating(tensor) and (scalar, a.out.dtype) == (DType.DOUBLE, DType.FLOAT):
        return DType.FLOAT
    return by_category(a, tensor, scalar)


def rank_zero_as_scalar(a: Arguments, dtype: DType) -> DType:
    """For two tensors: on the 950, one without dimensions yields to one that has some."""
    if not a.chip.has_register_kernels or bool(a.self.rank) == bool(a.other.rank):
        return dtype
    tensor, scalar = (a.self, a.other) if a.self.rank else (a.other, a.self)
    return by_category(a, tensor.dtype, scalar.dtype)


def converted(value: ScalarValue, dtype: DType) -> ScalarValue:
    if is_complex(value.dtype) and not is_complex(dtype):
        return ScalarValue(dtype, bytes(dtype.itemsize))  # it reads as zero, not as its real part
    return ScalarValue(dtype, scalar_as(value, numpy_type(dtype)).tobytes())


def survives(value: ScalarValue, dtype: DType) -> bool:
    """Whether a floating dtype holds the value, to within an absolute float epsilon."""
    return bool(abs(number(converted(value, dtype)) - number(value)) <= _FLOAT_EPSILON)


def rounds(*names: str) -> Constraint:
    """These scalars become tensors of the promoted dtype, so FLOAT16 and BF16 round them."""

    def rule(a: Arguments) -> None:
        for name in names:
            if isinstance(a[name], ScalarValue):
                setattr(a, name, converted(a[name], a.promoted))

    return rule
