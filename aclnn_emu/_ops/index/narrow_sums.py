"""Where a card adds to FLOAT16 or BF16 one term at a time, and so rounds after each.

A kernel that sorts first adds whole batches of terms, and loses far less, so it does not count.
Nor does a kernel whose source is closed.
"""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Shape, TensorInfo

# The terms for each slice, on average, at which the 950 turns to a kernel that sorts.
_SORTED_TERMS, _SORTED_ROWS, _SORTED_LONG_ROWS = 5, 10, 3
_LONG_ROW = 100_000
_VECTOR_SLICE = 64
_HALF_THE_CORES = 36  # of the largest 950


def _is_watched(self: TensorInfo, planning: kit.Planning) -> bool:
    return planning.modes.names_product and self.dtype in kit.HALVES


def _in_rows(self: TensorInfo, count: int, planning: kit.Planning) -> bool:
    """The 950's scatter_add_tiling_base.cpp."""
    is_long = math.prod(self.shape[1:]) >= _LONG_ROW
    most = self.shape[0] * (_SORTED_LONG_ROWS if is_long else _SORTED_ROWS)
    return count <= most and not planning.modes.process_deterministic


def _in_slices(self: TensorInfo, count: int, width: int, planning: kit.Planning) -> bool:
    """The 950's scatter_nd_add_tiling_base.cpp. For wider slices the kernel decides by the data."""
    is_sparse = count * width < _SORTED_TERMS * self.size
    return is_sparse and width < _VECTOR_SLICE and not planning.modes.process_deterministic


def _inner_sizes(tensor: TensorInfo, dim: int) -> Shape:
    """Those between the first and the last, once dim has changed places with the last."""
    shape = tensor.shape
    return tuple(shape[-1 if axis == dim else axis] for axis in range(1, tensor.rank - 1))


def in_scatter(
    self: TensorInfo,
    dim: int,
    index: TensorInfo,
    src: TensorInfo | None,
    is_expanded: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> bool:
    """As aclnn_scatter.cpp and scatter_elements.cpp pick a kernel."""
    if not (index.size and _is_watched(self, planning)):
        return False
    src = src or index
    if chip.has_register_kernels:
        has_rows = index.rank == 2 and src.shape == index.shape and src.shape[1] == self.shape[1]
        return not (is_expanded and has_rows) or _in_rows(self, index.shape[0], planning)
    if chip.has_buffer_kernels:  # whose own kernels widen, as the call to the AI CPU does for BF16
        is_on_ai_cpu = len({_inner_sizes(each, dim) for each in (self, index, src)}) > 1
        return is_on_ai_cpu and not is_expanded and self.dtype is DType.FLOAT16
    return chip.has_ported_kernels


def in_put(self: TensorInfo, index: TensorInfo, chip: kit.Chip, planning: kit.Planning) -> bool:
    is_open = chip.has_register_kernels and _is_watched(self, planning)
    return is_open and _in_slices(self, index.size, 1, planning)


def in_tf_scatter_add(
    self: TensorInfo, index: TensorInfo, has_rows: bool, chip: kit.Chip, planning: kit.Planning
) -> bool:
    """aclnn_tf_scatter_add.cpp widens BF16."""
    if not (chip.has_register_kernels and _is_watched(self, planning)) or self.dtype is DType.BF16:
        return False
    if not has_rows:
        return _in_rows(self, index.size, planning)
    *counts, depth = index.shape
    return _in_slices(self, math.prod(counts), math.prod(self.shape[depth:]), planning)


def in_index_add(
    self: TensorInfo,
    dim: int,
    index: TensorInfo,
    is_sorted: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> bool:
    """The 950's inplace_index_add_base_tiling.cpp and inplace_index_add_determinstic_tiling.cpp."""
    if is_sorted or not (chip.has_register_kernels and self.rank and _is_watched(self, planning)):
        return False
    if planning.modes.process_deterministic:
        return max(math.prod(self.shape[:dim]), math.prod(self.shape[dim + 1 :])) > _HALF_THE_CORES
    return index.size < _SORTED_TERMS * self.shape[dim]


def in_index_add_v2(is_narrow: bool, planning: kit.Planning) -> bool:
    """It widens, unless the deterministic mode makes it aclnnIndexAdd."""
    return is_narrow and planning.modes.process_deterministic
