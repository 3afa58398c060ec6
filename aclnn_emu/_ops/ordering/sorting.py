"""Sorting along one axis."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.ordering.nan_faults import warn_if_misplaced

_SORTED = kit.FLOATS | kit.INTEGERS
_INT64 = kit.dtypes("INT64")
_LONGEST_AXIS = 2**31 - 1


def _order(values: Array, axis: int, descending: bool) -> Array:
    """Stable in either direction, with NaN as the largest value."""
    if not descending:
        return np.argsort(values, axis, "stable")
    mirrored = np.argsort(np.flip(values, axis), axis, "stable")
    return np.asarray(values.shape[axis] - 1 - np.flip(mirrored, axis))


def _positions(
    self: Array, self_info: TensorInfo, dim: int, descending: bool, launch: kit.Launch
) -> Array:
    warn_if_misplaced(self, self_info, dim, launch, descending)
    return _order(self, dim, descending)


def _length(self: TensorInfo, dim: int) -> int:
    return self.shape[dim] if self.rank else 0


def _check_length(self: TensorInfo, dim: int, chip: kit.Chip) -> None:
    if _length(self, dim) > _LONGEST_AXIS:
        raise invalid(f"self is {self}; dimension {dim} may hold at most {_LONGEST_AXIS}")
    if _length(self, dim) == 1 and self.dtype is DType.BF16 and not chip.has_register_kernels:
        raise invalid(f"self is {self}; only the 950 sorts BF16 along a dimension of size 1")


@op(
    "aclnnArgsort",
    "aclnn_argsort.h",
    Input("self", {"950": _SORTED | kit.WIDE_UNSIGNED, "*": _SORTED}),
    kit.Axis("dim"),
    kit.Bool("descending"),
    Output("out", _INT64, shape="self"),
    checks=[_check_length, kit.plain_format("self", "out"), kit.keeps_format("self", "out")],
)
def argsort(
    self: Array, self_info: TensorInfo, dim: int, descending: bool, launch: kit.Launch
) -> Array:
    """The positions that sort along one axis."""
    return _positions(self, self_info, dim, descending, launch)


def _half_precision_on_910(self: TensorInfo, dim: int, chip: kit.Chip) -> DType:
    is_narrowed = not chip.sorts_float and self.dtype is DType.FLOAT and _length(self, dim) > 1
    return DType.FLOAT16 if is_narrowed else self.dtype


def _single_elements_are_not_cast(self: TensorInfo, dim: int, valuesOut: TensorInfo) -> None:
    if self.size and _length(self, dim) == 1 and valuesOut.dtype is not self.dtype:
        message = f"valuesOut must have dtype {self.dtype}, since dimension {dim} has size 1"
        raise kit.Failure(kit.Status.PARAM_NULLPTR, message)


def _check_formats(
    self: TensorInfo, dim: int, valuesOut: TensorInfo, indicesOut: TensorInfo
) -> None:
    """Beyond 8 dimensions the results are ND, as are the positions of single elements."""
    for each in () if self.rank else (valuesOut, indicesOut):
        kit.require_result_format(self, each)
    if not 0 < self.rank <= kit.MAX_RANK:
        return
    try:
        kit.require_result_format(self, valuesOut)
        kit.require_result_format(self, indicesOut if _length(self, dim) > 1 else None)
    except kit.Failure as failure:
        raise kit.Failure(kit.Status.PARAM_NULLPTR, failure.message) from None


@op(
    "aclnnSort",
    "aclnn_sort.h",
    Input("self", {"950": _SORTED | kit.BOOL | kit.WIDE_UNSIGNED, "*": _SORTED | kit.BOOL}),
    kit.Bool("stable"),
    kit.Axis("dim"),
    kit.Bool("descending"),
    Output("valuesOut", {"950": _SORTED | kit.BOOL | kit.WIDE_UNSIGNED, "*": kit.REALS | kit.BOOL}),
    Output("indicesOut", _INT64),
    checks=[
        kit.same_shape("self", "valuesOut", "indicesOut"),
        _single_elements_are_not_cast,
        _check_formats,
    ],
    promotion=_half_precision_on_910,
    max_rank=kit.ANY_RANK,
)
def sort(
    self: Array, self_info: TensorInfo, dim: int, descending: bool, launch: kit.Launch
) -> tuple[Array, Array]:
    """Sorts along one axis, always stably. The 910 rounds FLOAT to FLOAT16 first."""
    indices = _positions(self, self_info, dim, descending, launch)
    return np.take_along_axis(self, indices, dim), indices
