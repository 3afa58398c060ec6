"""Which axes a reduction combines, the shape that it leaves, and how it adds them up.

Declarations give their parameters the aliases `dim`, `keep` and `noop`; each may be absent.
"""

import math
from typing import Any

import numpy as np

from aclnn_emu._ops.old_kit import (
    Arguments,
    Array,
    Constraint,
    Shape,
    invalid,
    normal_axis,
    reduced,
    require_shape,
)
from aclnn_emu._ops.reduction.conditions import require_fit

_LONGEST_SERIAL_SUM = 256


def select_axes(a: Arguments) -> None:
    """Adds `axes` and `reduced_shape`. Naming no axis means all, unless `noop` is set."""
    named: Any
    named, keep, noop = (getattr(a, name, ()) for name in ("dim", "keep", "noop"))
    named = (named,) if isinstance(named, int) else named
    if not named and not noop:
        named = range(a.self.rank)
    a.axes = tuple(axis for axis in named if axis < a.self.rank)
    a.reduced_shape = reduced(a.self.shape, a.axes, bool(keep))


def merge_repeated_axes(a: Arguments) -> None:
    """For the operators that let an axis be named twice."""
    a.dim = tuple({normal_axis("a value of dim", axis, a.self.rank) for axis in a.dim})


def select_spatial_axes(a: Arguments) -> None:
    a.axes = tuple(range(2, a.self.rank))
    a.reduced_shape = reduced(a.self.shape, a.axes, True)


def no_empty_axis(a: Arguments) -> None:
    """Only the axes that were named count."""
    if a.dim != () and any(not a.self.shape[axis] for axis in a.axes):
        raise invalid(f"self is {a.self}; a dimension to reduce cannot be empty")


def exactly_reduced(*names: str) -> Constraint:
    def rule(a: Arguments) -> None:
        for name in names:
            require_shape(a.name_of(name), a[name], a.reduced_shape)

    return rule


def loosely_reduced(*names: str) -> Constraint:
    """With an empty input any shape passes, so the body must then return a single value."""

    def rule(a: Arguments) -> None:
        for name in names if a.self.size else ():
            require_fit(a, name, a.reduced_shape)

    return rule


def count_along(values: Array, axes: Shape) -> int:
    return math.prod(values.shape[axis] for axis in axes)


def sum_along(values: Array, axes: Shape) -> Array:
    """Keeps the axes and the dtype.

    NumPy adds pairwise only along dense memory. Elsewhere a long single-precision sum would
    drift further than the card's tree does, so it runs in double precision.
    """
    dtype = values.dtype
    is_pairwise = values.flags.c_contiguous and min(axes, default=0) == values.ndim - len(axes)
    if dtype.kind in "fc" and not is_pairwise and count_along(values, axes) > _LONGEST_SERIAL_SUM:
        dtype = np.promote_types(dtype, np.float64)
    return np.asarray(np.add.reduce(values, axes, dtype, keepdims=True), values.dtype)
