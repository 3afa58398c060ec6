"""Checks that activations, normalisation layers and losses have in common."""

import math
from collections.abc import Callable

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import SINCE_910
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    COMPLEX,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Constraint,
    DType,
    Launch,
    ScalarInput,
    Shape,
    invalid,
    number,
    refused,
)

FRACTIONAL = ALL_FLOATS | COMPLEX  # all that a floating result can be cast to
ANY_RANK = 25  # all that a descriptor holds

NOT_310P = SINCE_910


def real_scalar(name: str) -> ScalarInput:
    return ScalarInput(name, REALS | BOOL | WIDE_UNSIGNED)


def require_result_shape(
    a: Arguments, name: str, shape: Shape, error: Callable[[str], Failure] = refused
) -> None:
    """The check of the final copy, for which all shapes of one element are alike."""
    out = a[name]
    if out is not None and out.shape != shape and not out.size == math.prod(shape) == 1:
        raise error(f"{a.name_of(name)} has shape {list(out.shape)}; it must be {list(shape)}")


def require_result_dtype(a: Arguments, name: str, dtype: DType) -> None:
    """The check of the final copy, where no cast comes before it."""
    if a[name].size and a[name].dtype is not dtype:
        raise refused(f"{a.name_of(name)} has dtype {a[name].dtype}; it must be {dtype}")


def out_is_not_cast(a: Arguments) -> None:
    require_result_dtype(a, "out", a.promoted)


def not_negative(name: str, *, when: str = "") -> Constraint:
    """Of a scalar, if the bool argument `when` is true or none is named."""

    def rule(a: Arguments) -> None:
        value = number(a[name]).real
        if value < 0 and (not when or a[when]):
            condition = f" when {when} is true" if when else ""
            raise invalid(f"{a.name_of(name)} is {value}; it cannot be negative{condition}")

    return rule


def promotes_to(allowed: frozenset[DType]) -> Constraint:
    def rule(a: Arguments) -> None:
        if a.promoted not in allowed:
            names = ", ".join(map(str, sorted(allowed)))
            raise invalid(f"the dtypes of the inputs combine to {a.promoted}; allowed: {names}")

    return rule


def unread(launch: Launch, *names: str) -> None:
    """Tells the checker that the contents of these inputs play no part."""
    for name in names:
        launch.narrow(name, np.empty(0, np.int64))
