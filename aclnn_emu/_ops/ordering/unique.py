"""Distinct elements and slices. Each NaN is distinct; results are sorted even if not asked."""

import math
from typing import Any

import numpy as np

from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op
from aclnn_emu._ops.ordering.nan_faults import warn_of_slices
from aclnn_emu._ops.strided_views import warn_if_strided

_COMPARED = kit.REALS | kit.BOOL | kit.WIDE_UNSIGNED
_INT64 = kit.dtypes("INT64")
_ONLY_ON_CPU = kit.dtypes("DOUBLE BOOL") | kit.COMPLEX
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


def _warn_of_signed_zeros(values: Array, chip: kit.Chip, launch: kit.Launch) -> None:
    signs = np.signbit(values[values == 0])
    if signs.any() and not signs.all():
        message = f"self holds both 0 and -0, which {chip.family} may count as two values"
        launch.warn(OPERATOR_UNSPECIFIED, message)


def _check_outputs(
    self: TensorInfo,
    returnInverse: bool,
    returnCounts: bool,
    valueOut: TensorInfo,
    inverseOut: TensorInfo,
    countsOut: TensorInfo | None,
) -> None:
    if returnInverse or returnCounts:
        kit.require_same_shape(self, inverseOut)
    if returnCounts:
        kit.require_same_shape(valueOut, countsOut)


def _values_are_not_cast(self: TensorInfo, valueOut: TensorInfo) -> None:
    """The kernel writes valueOut itself, in the dtype of self: aclnn_unique2.cpp."""
    if valueOut.dtype is not self.dtype:
        given = f"valueOut has dtype {valueOut.dtype}"
        raise kit.refused(f"{given}; a card writes it as that of self, {self.dtype}")


def _runs_on_cpu(self: TensorInfo, chip: kit.Chip) -> bool:
    return not chip.has_register_kernels or self.dtype in _ONLY_ON_CPU


def _warn_of_strides(
    returnInverse: bool,
    returnCounts: bool,
    valueOut: TensorInfo,
    inverseOut: TensorInfo,
    countsOut: TensorInfo | None,
    planning: kit.Planning,
) -> None:
    """The kernel gets the outputs themselves, and no copy follows it."""
    inverse, counts = inverseOut if returnInverse else None, countsOut if returnCounts else None
    warn_if_strided(planning, 0, valueOut, inverse, counts)


def _check_views(
    returnInverse: bool,
    returnCounts: bool,
    valueOut: TensorInfo,
    inverseOut: TensorInfo,
    countsOut: TensorInfo | None,
    runs_on_cpu: bool,
    planning: kit.Planning,
) -> None:
    """Off the AI CPU, aclnn_unique2.cpp copies two results, taking views to be their storage."""
    if runs_on_cpu:
        gives_inverse = returnInverse or returnCounts
        _warn_of_strides(gives_inverse, returnCounts, valueOut, inverseOut, countsOut, planning)
        return
    warn_if_strided(planning, 0, valueOut)
    if (
        returnInverse
        and not inverseOut.is_contiguous
        and inverseOut.last_element >= inverseOut.size
    ):
        given = f"inverseOut has strides {list(inverseOut.strides)}"
        raise kit.refused(f"{given}; the 950 allows no gaps in it")
    if returnCounts and countsOut:
        stored = countsOut.storage_shape
        if stored != countsOut.shape and not countsOut.size == math.prod(stored) == 1:
            given = f"countsOut is {countsOut} with storage shape {list(stored)}"
            raise kit.refused(f"{given}; the 950 requires the two to be equal")


@op(
    "aclnnUnique2",
    "aclnn_unique2.h",
    Input("self", _COMPARED, ranks=range(9)),
    kit.Bool("sorted"),
    kit.Bool("returnInverse"),
    kit.Bool("returnCounts"),
    Output("valueOut", _COMPARED | kit.COMPLEX, resized=True),
    Output("inverseOut", _INT64),
    Output("countsOut", _INT64, resized=True),
    checks=[
        _check_outputs,
        kit.done_if_empty("self"),
        _values_are_not_cast,
        kit.provide("runs_on_cpu", _runs_on_cpu),
        _check_views,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def unique(
    self: Array,
    returnInverse: bool,
    returnCounts: bool,
    chip: kit.Chip,
    runs_on_cpu: bool,
    launch: kit.Launch,
) -> tuple[Any, ...]:
    """aclnnUnique, and how often each value occurs."""
    may_tell_zeros_apart = not chip.has_register_kernels and self.dtype.kind == "f"
    if may_tell_zeros_apart and launch.wants(OPERATOR_UNSPECIFIED):
        _warn_of_signed_zeros(self, chip, launch)
    distinct, inverse, counts = _groups(self.ravel())
    inverse = inverse.reshape(self.shape)
    # The AI CPU kernel gives the inverse whenever it counts; the 950's own kernel does not.
    returnInverse |= returnCounts and runs_on_cpu
    if returnCounts and not runs_on_cpu:  # aclnn_unique2.cpp resizes a stand-in, not countsOut
        whole = next(array for each, array in launch.tensors() if each.name == "countsOut")
        if counts.size <= whole.size:
            counts = np.append(counts, whole.flat[counts.size :]).reshape(whole.shape)
    return distinct, inverse if returnInverse else None, counts if returnCounts else None


unique.variant(
    "aclnnUnique",
    header="aclnn_unique.h",
    fixed={"returnCounts": False, "countsOut": None},
    summary="The distinct elements, and where each element is among them.",
)


def _axis_unless_flattened(self: TensorInfo, dim: int) -> int | None:
    return None if dim == _FLATTENED else kit.normal_axis("dim", dim, self.rank)


@op(
    "aclnnUniqueConsecutive",
    "aclnn_unique_consecutive.h",
    Input("self", _COMPARED | kit.COMPLEX, ranks=range(9)),
    kit.Bool("returnInverse"),
    kit.Bool("returnCounts"),
    kit.Value("dim"),
    Output("valueOut", _COMPARED | kit.COMPLEX, resized=True),
    Output("inverseOut", _INT64, resized=True),
    Output("countsOut", _INT64, resized=True),
    checks=[
        kit.same_dtype("self", "valueOut"),
        kit.provide("dim", _axis_unless_flattened),
        kit.done_if_empty("self"),
        kit.provide("runs_on_cpu", _runs_on_cpu),
        _warn_of_strides,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def unique_consecutive(
    self: Array,
    returnInverse: bool,
    returnCounts: bool,
    dim: int | None,
    runs_on_cpu: bool,
    launch: kit.Launch,
) -> tuple[Any, ...]:
    """Merges equal neighbours along an axis, or among all elements if dim is 1000."""
    if dim is None and not (returnInverse or runs_on_cpu):
        # The 950's kernel gives each unwanted output a shape too: unique_consecutive_apt.cpp.
        launch.shapes.update(inverseOut=(1,), countsOut=(1,))
    if dim is None or not self.ndim:
        distinct, inverse, counts = _runs(self.ravel())
        inverse = inverse.reshape(self.shape)
    else:
        distinct, inverse, counts = _runs(np.moveaxis(self, dim, 0))
        distinct = np.moveaxis(distinct, 0, dim)
    return distinct, inverse if returnInverse else None, counts if returnCounts else None


@op(
    "aclnnUniqueDim",
    "aclnn_unique_dim.h",
    Input("self", _COMPARED, ranks=range(9)),
    kit.Bool("sorted"),
    kit.Bool("returnInverse"),
    kit.Axis("dim"),
    Output("valueOut", _COMPARED, resized=True),
    Output("inverseOut", _INT64, resized=True),
    Output("countsOut", _INT64, resized=True),
    checks=[
        kit.same_dtype("self", "valueOut"),
        kit.done_if_empty("self"),
        kit.provide("returnCounts", lambda: True),
        _warn_of_strides,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def unique_dim(
    self: Array,
    self_info: TensorInfo,
    sorted: bool,
    returnInverse: bool,
    dim: int,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Any, ...]:
    """The distinct slices along one axis, where each slice is among them, and their counts."""
    if chip.has_register_kernels and not returnInverse:
        launch.shapes["inverseOut"] = (1,)  # unique_dim_kernel.h
    slices = np.moveaxis(self, dim, 0)
    distinct, inverse, counts = _groups(slices)
    if sorted:
        warn_of_slices(self_info, slices, inverse, launch)
    return np.moveaxis(distinct, 0, dim), inverse if returnInverse else None, counts
