"""Operators that take positions, or find them."""

from typing import Any

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import direct, form
from aclnn_emu._graph.values import Value, constant
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._nn.promotion import normal_axis
from aclnn_emu._ops.moving import resized

_MAX = 2  # a mode of aclnnEmbeddingBag


def _search(
    g: Lowering, sequence: Value, x: Value, sorter: Value | None, dtype: DType, right: bool
) -> Any:
    sorter = sorter and g.cast(sorter, DType.INT64)
    return g.SearchSorted(sequence, x, dtype is DType.INT32, right, sorter, dtype=dtype)


def _buckets(g: Lowering, x: Value, boundaries: Value, narrow: bool, right: bool) -> Any:
    return g.Bucketize(x, boundaries, narrow, right, dtype=DType.INT32 if narrow else DType.INT64)


def _histogram(g: Lowering, x: Value, low: Value, high: Value, bins: int, dtype: DType) -> Any:
    """Equal limits move 1 apart each, where aclnnHistc would take those of the data."""
    if low.number("min") == high.number("max"):
        return g.Histc(x, bins, low.number("min") - 1, high.number("max") + 1, dtype=dtype)
    return g.Histc(x, bins, low, high, dtype=dtype)


def _bags(g: Lowering, weight: Value, indices: Value, offsets: Value | None, *rest: Any) -> Any:
    factors, mode, has_last, padding = rest
    is_950 = g.chip.has_register_kernels
    dtype = offsets.dtype if is_950 and offsets and offsets.dtype.bits == 64 else indices.dtype
    if indices.rank == 2:
        rows, width = indices.shape
        offsets, has_last = constant(np.arange(rows) * width, dtype), False
    elif offsets is None:
        raise invalid(f"indices is {indices}, so offsets must be connected")
    (count,) = offsets.shape
    bags = max(count - has_last, 0)
    y = (bags, weight.shape[1])
    sizes, no_maxima = ((count,), (0,)) if is_950 else ((bags,), (bags,))
    shapes = (indices.array.size,), sizes, y if mode == _MAX else no_maxima
    outputs = [(y, weight.dtype), *((each, dtype) for each in shapes)]
    inputs = weight, indices, offsets, False, mode, False, factors, has_last, padding
    return g.EmbeddingBag(*inputs, outputs=outputs)


def _sums_of_runs(g: Lowering, dy: Value, repeats: Value, axis: int) -> Any:
    axis, counts = normal_axis("axis", axis, dy.rank), repeats.integers("repeats")
    length = dy.shape[axis] // max(counts[0], 1) if len(counts) == 1 else len(counts)
    return g.RepeatInterleaveGrad(dy, repeats, axis, shape=resized(dy.shape, axis, length))


for _name in ("ScatterMax", "ScatterMin", "ScatterMul", "ScatterDiv"):
    direct(_name, "var indices updates >var use_locking=False", _name)
form(
    "ScatterElements",
    "data indices updates >y axis=0 reduction='none'(none|add|mul)",
    "Scatter",
    lambda g, x, at, updates, axis, how: g.Scatter(x, axis, at, updates, how, outputs=[x]),
)
form(
    "SearchSorted",
    "sorted_sequence values sorter? >out dtype=DT_INT64 right=False",
    "SearchSorted",
    _search,
)
form("BucketizeV2", "x boundaries >y out_int32=False right=False", "Bucketize", _buckets)
form(
    "Bucketize",
    "x >y boundaries:ListFloat dtype=DT_INT32 right=True",
    "Bucketize",
    lambda g, x, limits, *how: _search(g, constant(limits, DType.FLOAT), x, None, *how),
)
form("HistogramV2", "x min max >y bins=100 y_dtype=DT_INT32", "Histc", _histogram)
form(
    "EmbeddingBag",
    "weight/2 indices/1-2 offsets?/1 per_sample_weights? >y >offset2bag >bag_size >max_indices "
    "mode='mean'(sum|mean|max) ~scale_grad_by_freq=False ~sparse=False include_last_offset=False "
    "padding_idx=-1",
    "EmbeddingBag",
    _bags,
)
form(
    "RepeatInterleaveGrad",
    "y_grad/1-8 repeats >x_grad axis=-1",
    "RepeatInterleaveGrad",
    _sums_of_runs,
)
