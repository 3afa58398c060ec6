"""The 950's sorting kernels that do not take every NaN as the largest value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, TensorInfo

_SIGNED_NAN = (
    "takes a NaN with the sign bit as the smallest value (an x86 CPU computes such NaNs, also "
    "for an emulated operator whose NaN may have no sign on a card)"
)
_UNORDERED_NAN = "moves no value past a NaN"


class Kernel(NamedTuple):
    fault: str
    zones: Callable[[Array], Array]  # it sorts a line by these first, and then by value


# As in radix_sort_simd_utils.h and small_axis_insertion_base.h.
_RADIX = Kernel(_SIGNED_NAN, lambda lines: ~(np.isnan(lines) & np.signbit(lines)))
_INSERTION = Kernel(_UNORDERED_NAN, lambda lines: 2 * np.isnan(lines).cumsum(-1) - np.isnan(lines))


def _is_watched(self: TensorInfo, launch: kit.Launch, dtypes: kit.DTypes = kit.FLOATS) -> bool:
    machine = launch.machine
    return (
        machine.settings.names_product
        and machine.product.chip.has_register_kernels
        and self.dtype in dtypes
        and self.size > 1
    )


def sorting_kernel(self: TensorInfo, dim: int | None, launch: kit.Launch) -> Kernel | None:
    """The faulty one that Sort and KthValue surely pick, if any: sort_tiling_common.cpp."""
    if not _is_watched(self, launch):
        return None
    length = self.size if dim is None else self.shape[dim]
    lines, cores = self.size // length, launch.machine.product.vector_cores
    per_core, is_float = -(-lines // cores), self.dtype is DType.FLOAT
    if per_core >= 64 and length <= (24 if is_float else 54):
        return _RADIX
    if length <= 8 and per_core >= (16 if length <= 4 else 48):
        return _INSERTION
    if not is_float:
        return _RADIX if length > 1024 else None
    is_shared_out = length <= 32768 and lines * -(-length // 2048) <= cores
    is_merged = length <= 4096 or is_shared_out or (lines >= cores // 2 and length <= 1 << 20)
    return None if is_merged else _RADIX


def selecting_kernel(self: TensorInfo, k: int, dim: int, launch: kit.Launch) -> Kernel | None:
    """The same for Topk: aclnn_topk.cpp and top_k_v2_tiling_arch35.cpp."""
    if not _is_watched(self, launch):
        return None
    length = self.shape[dim]
    may_stay_inner = dim < self.rank - 1 and length <= 2048
    if k == length and not may_stay_inner:
        return sorting_kernel(self, dim, launch)
    may_merge = self.dtype is DType.FLOAT and (may_stay_inner or 4 * k >= length)
    return None if length <= 1024 or may_merge else _RADIX


def warn_if_misplaced(
    kernel: Kernel,
    lines: Array,
    largest: Array,
    launch: kit.Launch,
    descending: bool = False,
    result: Callable[[Array], Array] = np.asarray,
) -> None:
    """`largest` is each line's; `result` takes what the operator gives from ascending lines."""
    has_nan = np.isnan(largest).reshape(lines.shape[:-1])
    if not has_nan.any():
        return
    lines = lines[has_nan][:, :: -1 if descending else 1]
    on_card = np.take_along_axis(lines, np.lexsort((lines, kernel.zones(lines))), -1)
    if not np.array_equal(result(on_card), result(np.sort(lines)), equal_nan=True):
        length = lines.shape[-1]
        launch.warn_of_product(
            f"self holds NaN; for these lines of {length}, the 950's kernel {kernel.fault}"
        )


def warn_of_slices(self: TensorInfo, slices: Array, groups: Array, launch: kit.Launch) -> None:
    """If unique_dim_simt.h would swap two slices that are neighbours in the right order."""
    if not _is_watched(self, launch, kit.ALL_FLOATS) or not np.isnan(slices).any():
        return
    order = np.argsort(groups, kind="stable")
    rows, fault = slices.reshape(len(slices), -1)[order], "takes NaN as equal to every value"
    if self.dtype in (DType.BF16, DType.DOUBLE):
        bits = np.abs(rows).view(f"i{rows.itemsize}")
        rows, fault = np.where(np.signbit(rows), -bits, bits), _SIGNED_NAN
    # The positions decide between slices that seem equal.
    falls = np.column_stack([rows[:-1] > rows[1:], order[:-1] > order[1:]])
    rises = np.column_stack([rows[:-1] < rows[1:], order[:-1] < order[1:]])
    if np.take_along_axis(falls, (falls | rises).argmax(-1, keepdims=True), -1).any():
        launch.warn_of_product(f"self holds NaN; to sort slices, the 950's kernel {fault}")
