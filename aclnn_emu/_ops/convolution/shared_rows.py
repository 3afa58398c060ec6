"""A correlation in which windows that overlap vertically share their unfolded rows.

Only the later axes are unfolded, so a 3x3 kernel copies an image 3 times and not 9. The windows of
one step down the first axis are then consecutive rows of that copy, and make one product.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution.correlation import Correlation
from aclnn_emu._ops.kit import Array
from aclnn_emu._ops.matmul.multiplication import multiply_narrow
from aclnn_emu._ops.spatial import Windows

_MOST_ELEMENTS = 1 << 23  # of a copy
_ENOUGH_COLUMNS, _FEWEST_COLUMNS, _FEWEST_FILTERS = 512, 128, 16  # for a product to be efficient
_KERNEL_COLUMNS = 48


def images_at_once(correlation: Correlation, images: Array, weight: Array) -> int:
    """0 where `Correlation.features` is the better way."""
    first, *later = slides = correlation.windows.slides
    if not later or correlation.groups > 1 or first.dilation > 1 or first.stride >= first.kernel:
        return 0
    if len(weight) < _FEWEST_FILTERS or any(each.is_sparse for each in slides):
        return 0
    columns = math.prod(each.steps for each in later)
    room = math.prod(max(each.padded, each.kernel * each.steps) for each in later)
    most = _MOST_ELEMENTS // (first.padded * images.shape[1] * room)
    count = min(len(images), most, -(-_ENOUGH_COLUMNS // columns))
    return count if count * columns >= _FEWEST_COLUMNS else 0


def features(windows: Windows, images: Array, weight: Array, count: int, threads: int) -> Array:
    """In float32. The operands are that too, or both BF16."""
    first, later = windows.slides[0], Windows(*windows.slides[1:])
    filters = weight.swapaxes(1, 2).reshape(len(weight), -1)
    result = np.empty((len(images), len(weight), *windows.steps), np.float32)
    # Unlike BLAS, our BF16 kernel is efficient on few columns, so threads can share the copies too.
    few = min(count, -(-_KERNEL_COLUMNS // math.prod(later.steps)))
    workers = 1 if images.dtype == result.dtype else kit.workers_for(len(images) // few, threads)
    count = few if workers > 1 else count

    def correlate(index: tuple[slice, ...]) -> None:
        bits = images[index].view(f"u{images.itemsize}")
        view = later.view(windows.padded(bits)).swapaxes(1, 2)
        rows = np.ascontiguousarray(np.moveaxis(view, 0, len(windows.slides) + 1))
        columns = len(bits) * math.prod(later.steps)
        steps = first.stride * rows[0].nbytes, columns * rows.itemsize, rows.itemsize
        stacked = as_strided(rows, (first.steps, filters.shape[1], columns), steps)
        stacked = stacked.view(images.dtype)
        sums = multiply_narrow(filters, kit.Matrices(stacked, threads=threads // workers))
        if sums is None:
            sums = kit.widened(filters) @ kit.widened(stacked)
        part = sums.reshape(first.steps, len(weight), len(bits), *later.steps)
        result[index] = part.swapaxes(0, 2)

    indexes = [(slice(start, start + count),) for start in range(0, len(images), count)]
    kit.run_blocks(correlate, indexes, workers)
    return result
