"""Indexing calls that the 950's kernels get wrong."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo
from aclnn_emu._ops.tensor_lists import Tensors

_MOST_VIEWED_DIMENSIONS = 4
_WORD_BYTES = 1, 2, 4, 8, 16  # index_tiling_arch35.cpp moves such a last dimension as one element
_VECTOR_SLICE_BYTES = 128
_INT32_MAX = (1 << 31) - 1


def _repeats_single_words(self: TensorInfo, indices: Tensors) -> bool:
    """index.h takes a step of one word along the leading dimensions to mean that there are none."""
    axes = [axis for axis, each in enumerate(indices) if each.size]
    first, last = axes[0], axes[-1]
    if last >= self.rank or last - first >= len(axes) or indices[first].size == 1:
        return False
    has_tail = last < self.rank - 1 and self.shape[-1] * self.dtype.itemsize in _WORD_BYTES
    step = math.prod(self.shape[first : self.rank - has_tail])
    return step == 1 and math.prod(self.shape[:first]) > 1


def warn_of_index(self: TensorInfo, indices: Tensors, planning: kit.Planning) -> None:
    """For an aclnnIndex that runs on the 950's cores: integer indices of one shape."""
    given = [each for each in indices if each.size]
    if len({each.dtype for each in given}) > 1:  # index_apt.cpp
        planning.warn_of_product("indices mixes INT32 and INT64; the 950 needs one dtype for all")
    strided = [each for each in (self, *given) if not each.is_contiguous]
    if strided and len(given) > 1 and self.rank <= _MOST_VIEWED_DIMENSIONS:
        # aclnn_index.cpp then makes no copies, but index_tiling_no_continuous.cpp limits the rank.
        if given[0].rank > _MOST_VIEWED_DIMENSIONS:
            planning.warn_of_product(
                f"{strided[0].name} has strides {list(strided[0].strides)}; with indices of over "
                f"{_MOST_VIEWED_DIMENSIONS} dimensions, the 950 needs contiguous tensors"
            )
    elif given and _repeats_single_words(self, indices):
        planning.warn_of_product(
            f"self is {self}; where indices repeat a dimension of size 1 with slices this small, "
            "the 950 gives the result in another order, so use aclnnIndexSelect"
        )


def warn_of_row_updates(self: TensorInfo, index: TensorInfo, planning: kit.Planning) -> None:
    """For aclnnScatterNdUpdate; scatter_nd_update_tiling_regbase.cpp picks among the kernels."""
    if not planning.chip.has_register_kernels:
        return
    depth, modes = index.shape[-1], planning.modes
    if modes.is_deterministic and index.size > depth:
        # scatter_nd_update_common.h clears a mark for each slice, but finds it by its address.
        if self.last_element - self.offset >= self.size:
            planning.warn_of_product(
                f"varRef has strides {list(self.strides)}; in deterministic mode the 950 may "
                "lose updates of a tensor with gaps"
            )
        return
    stored = self.size if self.is_contiguous else math.prod(self.storage_shape) - self.offset
    is_wide = math.prod(self.shape[depth:]) * self.dtype.itemsize >= _VECTOR_SLICE_BYTES
    # scatter_nd_update_simd.h then writes strides of 64 bits, and reads them as 32.
    if stored >= _INT32_MAX and is_wide and depth > 1 and index.dtype is DType.INT32:
        planning.warn_of_product(
            f"varRef lies in {stored} elements; with so many the 950 misplaces rows for INT32 "
            f"indices of {depth} columns, so give INT64"
        )
