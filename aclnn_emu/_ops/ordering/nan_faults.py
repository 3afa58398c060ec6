"""The 950's sorting kernels that do not take a NaN as the largest value.

Its radix kernels misplace only a NaN with the sign bit. That is not reported: an x86 CPU gives an
emulated operator such NaNs where a card may not.
"""

from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, TensorInfo

_COMPARED_AS_FLOATS = kit.dtypes("FLOAT FLOAT16")


def _is_watched(self: TensorInfo, launch: kit.Launch, dtypes: kit.DTypes) -> bool:
    machine = launch.machine
    return (
        machine.settings.names_product
        and machine.product.chip.has_register_kernels
        and self.dtype in dtypes
        and self.size > 1
    )


def _sorts_by_insertion(self: TensorInfo, dim: int, launch: kit.Launch) -> bool:
    """As sort_tiling_common.cpp decides."""
    length = self.shape[dim]
    per_core = -(-(self.size // length) // launch.machine.product.vector_cores)
    return length <= 8 and (16 if length <= 4 else 48) <= per_core < 64


def warn_if_misplaced(
    values: Array,
    self: TensorInfo,
    dim: int,
    launch: kit.Launch,
    descending: bool = False,
    result: Callable[[Array], Array] = np.asarray,
) -> None:
    """`result` takes what the operator gives from ascending lines."""
    if not (_is_watched(self, launch, kit.FLOATS) and _sorts_by_insertion(self, dim, launch)):
        return
    lines = values.swapaxes(dim, -1)
    lines = lines[np.isnan(lines).any(-1)][:, :: -1 if descending else 1]
    # small_axis_insertion_base.h sorts each stretch between two NaNs on its own.
    stretches = 2 * np.isnan(lines).cumsum(-1) - np.isnan(lines)
    on_card = np.take_along_axis(lines, np.lexsort((lines, stretches)), -1)
    if not np.array_equal(result(on_card), result(np.sort(lines)), equal_nan=True):
        launch.warn_of_product(
            f"self holds NaN; for these lines of {lines.shape[-1]}, the 950's kernel moves no "
            "value past a NaN"
        )


def warn_of_slices(self: TensorInfo, slices: Array, groups: Array, launch: kit.Launch) -> None:
    """If unique_dim_simt.h would swap two slices that are neighbours in the right order."""
    if not _is_watched(self, launch, _COMPARED_AS_FLOATS) or not np.isnan(slices).any():
        return
    order = np.argsort(groups, kind="stable")
    rows = slices.reshape(len(slices), -1)[order]
    # The positions decide between slices that seem equal.
    falls = np.column_stack([rows[:-1] > rows[1:], order[:-1] > order[1:]])
    rises = np.column_stack([rows[:-1] < rows[1:], order[:-1] < order[1:]])
    if np.take_along_axis(falls, (falls | rises).argmax(-1, keepdims=True), -1).any():
        launch.warn_of_product(
            "self holds NaN; to sort slices, the 950's kernel takes NaN as equal to every value"
        )
