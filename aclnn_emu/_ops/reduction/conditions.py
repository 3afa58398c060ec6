"""Phase-1 rules that reductions share with sorting, linear algebra and creation."""

from collections.abc import Callable, Collection

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._nn.conversion import scalar_as
from aclnn_emu._nn.descriptors import ScalarValue
from aclnn_emu._nn.parameters import require_dtype
from aclnn_emu._ops.old_kit import (
    Arguments,
    Constraint,
    DType,
    DTypes,
    Layout,
    NothingToDo,
    Shape,
    invalid,
)

ANY_RANK = 25  # all that a descriptor holds


def without_bf16_on_310b(allowed: frozenset[DType]) -> DTypes:
    return {"310B": allowed - {DType.BF16}, "*": allowed}


def as_float(scalar: ScalarValue) -> float:
    """In single precision, as the vendor reads an attribute that comes in a scalar."""
    return float(scalar_as(scalar, np.dtype(np.float32)))


def require_fit(
    a: Arguments, name: str, shape: Shape, error: Callable[[str], Failure] = invalid
) -> None:
    """Any shape of one element stands for any other.

    The error is `refused` for the operators in which only the final copy notices.
    """
    layout = a[name]
    if layout.shape != shape and not (layout.size == 1 and set(shape) <= {1}):
        raise error(f"{a.name_of(name)} has shape {list(layout.shape)}; it must be {list(shape)}")


def require_square(name: str, layout: Layout) -> None:
    if layout.rank < 2 or layout.shape[-1] != layout.shape[-2]:
        raise invalid(f"{name} is {layout}; its last two dimensions must form square matrices")


def dtype_among(allowed: Collection[DType]) -> Constraint:
    return lambda a: require_dtype("the dtype argument", a.dtype, allowed, a.family)


def out_has_dtype(a: Arguments) -> None:
    if a.out.dtype is not a.dtype:
        raise invalid(f"out has dtype {a.out.dtype}; it must be the dtype argument, {a.dtype}")


def unwritten_if_empty(source: str, *outputs: str) -> Constraint:
    """The vendor succeeds on an empty input and writes nothing, even if an output has room."""

    def rule(a: Arguments) -> None:
        if a[source].size:
            return
        if names := [a.name_of(name) for name in outputs if a[name].size]:
            message = f"{a.name_of(source)} is empty, so nothing is written to {', '.join(names)}"
            a.planning.warn(OPERATOR_UNSPECIFIED, message)
        raise NothingToDo

    return rule
