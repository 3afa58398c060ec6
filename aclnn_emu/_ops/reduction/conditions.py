"""Checks that reductions share with sorting, linear algebra and creation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

ANY_RANK = kit.ANY_RANK


def without_bf16_on_310b(allowed: frozenset[DType]) -> kit.DTypes:
    return {"310B": allowed - {DType.BF16}, "*": allowed}


def as_float(scalar: kit.ScalarInfo) -> float:
    """In single precision, as the vendor reads an attribute that comes in a scalar."""
    return float(kit.scalar_as(scalar, np.dtype(np.float32)))


def require_fit(
    a: Any, name: str, shape: Shape, error: Callable[[str], kit.Failure] = invalid
) -> None:
    """Any shape of one element stands for any other.

    The error is `refused` for the operators in which only the final copy notices.
    """
    layout = a[name]
    if layout.shape != shape and not (layout.size == 1 and set(shape) <= {1}):
        raise error(f"{a.name_of(name)} has shape {list(layout.shape)}; it must be {list(shape)}")


def require_square(name: str, layout: kit.Layout) -> None:
    if layout.rank < 2 or layout.shape[-1] != layout.shape[-2]:
        raise invalid(f"{name} is {layout}; its last two dimensions must form square matrices")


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


def unwritten_if_empty(source: str, *outputs: str) -> Callable[[Any], None]:
    """The vendor succeeds on an empty input and writes nothing, even if an output has room."""

    def rule(a: Any) -> None:
        if a[source].size:
            return
        if names := [a.name_of(name) for name in outputs if a[name].size]:
            message = f"{a.name_of(source)} is empty, so nothing is written to {', '.join(names)}"
            a.planning.warn(OPERATOR_UNSPECIFIED, message)
        raise kit.NothingToDo

    return rule
