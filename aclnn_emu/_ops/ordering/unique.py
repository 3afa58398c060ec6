"""Distinct elements and slices. Each NaN is distinct; results are sorted even if not asked."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import SINCE_A2, Chip
from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._ops.old_kit import (
    BOOL,
    COMPLEX,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    Bool,
    DType,
    Input,
    Launch,
    Output,
    Value,
    done_if_empty,
    dtypes,
    normal_axis,
    op,
    same_dtype,
    same_shape,
)

_COMPARED = REALS | BOOL | WIDE_UNSIGNED
_INT64 = dtypes("INT64")
_FLATTENED = 1000  # as dim

Groups = tuple[Array, Array, Array]  # the distinct items, each item's group, each group's size


def _runs(items: Array) -> Groups:
    """Of equal neighbours along the first axis."""
    is_first = np.ones(len(items), bool)
    is_first[1:] = np.any(items[1:] != items[:-1], tuple(range(1, items.ndim)))
    starts = np.flatnonzero(is_first)
    return items[starts], np.cumsum(is_first) - 1, np.diff(starts, append=len(items))


def _groups(items: Array) -> Groups:
    """Of equal items along the first axis, in lexicographic order."""
    order = np.lexsort(items.reshape(len(items), -1).T[::-1])
    distinct, sorted_inverse, counts = _runs(items[order])
    inverse = np.empty_like(sorted_inverse)
    inverse[order] = sorted_inverse
    return distinct, inverse, counts


def _groups_of_elements(values: Array, chip: Chip, launch: Launch) -> Groups:
    if (
        not chip.has_register_kernels
        and values.dtype.kind == "f"
        and launch.wants(OPERATOR_UNSPECIFIED)
    ):
        signs = np.signbit(values[values == 0])
        if signs.any() and not signs.all():
            message = f"self holds both 0 and -0, which {chip.family} may count as two values"
            launch.warn(OPERATOR_UNSPECIFIED, message)
    return _groups(values.ravel())


def _check_outputs(a: Arguments) -> None:
    returns_counts = "returnCounts" in a and a.returnCounts
    if a.returnInverse or returns_counts:
        same_shape("self", "inverseOut")(a)
    if returns_counts:
        same_shape("valueOut", "countsOut")(a)


@op(
    "aclnnUnique",
    "aclnn_unique.h",
    Input("self", _COMPARED),
    Bool("sorted"),
    Bool("returnInverse"),
    Output("valueOut", _COMPARED | COMPLEX, resized=True),
    Output("inverseOut", _INT64),
    rules=[_check_outputs, done_if_empty("self")],
    products=SINCE_A2,
)
def unique(
    self: Array, is_sorted: bool, returns_inverse: bool, *, chip: Chip, launch: Launch
) -> tuple[Any, ...]:
    """The distinct elements, and where each element is among them."""
    distinct, inverse, _ = _groups_of_elements(self, chip, launch)
    return distinct, inverse if returns_inverse else None


@op(
    "aclnnUnique2",
    "aclnn_unique2.h",
    Input("self", _COMPARED),
    Bool("sorted"),
    Bool("returnInverse"),
    Bool("returnCounts"),
    Output("valueOut", _COMPARED | COMPLEX, resized=True),
    Output("inverseOut", _INT64),
    Output("countsOut", _INT64, resized=True),
    rules=[_check_outputs, done_if_empty("self")],
    products=SINCE_A2,
)
def unique_with_counts(
    self: Array,
    is_sorted: bool,
    returns_inverse: bool,
    returns_counts: bool,
    *,
    chip: Chip,
    promoted: DType,
    launch: Launch,
) -> tuple[Any, ...]:
    """aclnnUnique, and how often each value occurs."""
    distinct, inverse, counts = _groups_of_elements(self, chip, launch)
    # The AI CPU kernel gives the inverse whenever it counts; the 950's own kernel does not.
    runs_on_cpu = not chip.has_register_kernels or promoted in (DType.DOUBLE, DType.BOOL)
    returns_inverse |= returns_counts and runs_on_cpu
    return distinct, inverse if returns_inverse else None, counts if returns_counts else None


def _axis_unless_flattened(a: Arguments) -> None:
    a.dim = None if a.dim == _FLATTENED else normal_axis("dim", a.dim, a.self.rank)


@op(
    "aclnnUniqueConsecutive",
    "aclnn_unique_consecutive.h",
    Input("self", _COMPARED | COMPLEX),
    Bool("returnInverse"),
    Bool("returnCounts"),
    Value("dim"),
    Output("valueOut", _COMPARED | COMPLEX, resized=True),
    Output("inverseOut", _INT64, resized=True),
    Output("countsOut", _INT64, resized=True),
    rules=[same_dtype("self", "valueOut"), _axis_unless_flattened, done_if_empty("self")],
    products=SINCE_A2,
)
def unique_consecutive(
    self: Array, returns_inverse: bool, returns_counts: bool, dim: int | None
) -> tuple[Any, ...]:
    """Merges equal neighbours along an axis, or among all elements if dim is 1000."""
    if dim is None or not self.ndim:
        distinct, inverse, counts = _runs(self.ravel())
        inverse = inverse.reshape(self.shape)
    else:
        distinct, inverse, counts = _runs(np.moveaxis(self, dim, 0))
        distinct = np.moveaxis(distinct, 0, dim)
    return distinct, inverse if returns_inverse else None, counts if returns_counts else None


@op(
    "aclnnUniqueDim",
    "aclnn_unique_dim.h",
    Input("self", _COMPARED),
    Bool("sorted"),
    Bool("returnInverse"),
    Axis("dim"),
    Output("valueOut", _COMPARED, resized=True),
    Output("inverseOut", _INT64, resized=True),
    Output("countsOut", _INT64, resized=True),
    rules=[same_dtype("self", "valueOut"), done_if_empty("self")],
    products=SINCE_A2,
)
def unique_dim(self: Array, is_sorted: bool, returns_inverse: bool, dim: int) -> tuple[Any, ...]:
    """The distinct slices along one axis, where each slice is among them, and their counts."""
    distinct, inverse, counts = _groups(np.moveaxis(self, dim, 0))
    return np.moveaxis(distinct, 0, dim), inverse if returns_inverse else None, counts
