"""Checks that reductions share with sorting, linear algebra and creation."""

import numpy as np

from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, TensorInfo, invalid

ANY_RANK = kit.ANY_RANK


def without_bf16_on_310b(allowed: frozenset[DType]) -> kit.DTypes:
    return {"310B": allowed - {DType.BF16}, "*": allowed}


def as_float(scalar: kit.ScalarInfo) -> float:
    """In single precision, as the vendor reads an attribute that comes in a scalar.

    A complex one reads as 0: `aclScalar::To` in common_types.cpp.
    """
    if scalar.dtype.category is kit.Category.COMPLEX:
        return 0.0
    return float(kit.scalar_as(scalar, np.dtype(np.float32)))


def cast_first(values: Array, dtype: DType) -> Array:
    """As the cast to a dtype argument leaves them, in that dtype's compute type."""
    if dtype.category is kit.Category.INTEGER and values.dtype.kind not in "biu":
        values = kit.cast_to_integers(values, dtype)
    return kit.rounded(values, dtype)


def out_has_dtype(out: TensorInfo, dtype: DType) -> None:
    if out.dtype is not dtype:
        raise invalid(f"out has dtype {out.dtype}; it must be the dtype argument, {dtype}")


def _stop_unwritten(planning: kit.Planning, source: TensorInfo, *outputs: TensorInfo) -> None:
    if not source.size and (names := [each.name for each in outputs if each.size]):
        message = f"{source.name} is empty, so nothing is written to {', '.join(names)}"
        planning.warn(OPERATOR_UNSPECIFIED, message)
    kit.stop_if_empty(source)


def writes_nothing_if_empty(source: str, *outputs: str) -> kit.Step:
    """The vendor succeeds on an empty input and writes nothing, even if an output has room."""
    return kit.given(_stop_unwritten, "planning", source, *outputs)
