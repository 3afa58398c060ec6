"""Matrix products that read a narrow weight where it lies."""

import functools

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._kernels._core import ffi, lib
from aclnn_emu._kernels.lines import Lines, Shape
from aclnn_emu._kernels.views import start_of, steps

EXACT_DEPTH = lib.EXACT_DEPTH
has_wide_product = lib.has_wide_product
_NO_STRIPS = 62  # as a shift
_ZERO, _ONE = (np.full(1, each, np.float32) for each in (0, 1))
_NO_OFFSETS, _NO_SCALES = (start_of(_ZERO), 0, 0), (start_of(_ONE), 0, 0)
_THIN_PRODUCT = ffi.typeof("struct thin_product *")


@functools.lru_cache(maxsize=1024)
def _weight(lines: Lines, batch: Shape) -> tuple[object, Shape]:
    """With the result's batch, given that of the left operand."""
    *own, depth, columns = lines.shape
    batch = np.broadcast_shapes(batch, tuple(own))
    strides = [step * (size > 1) for size, step in zip(own, lines.strides, strict=False)]
    weight = {
        "dtype": lines.dtype,
        "depth": depth,
        "columns": columns,
        "lines_are_columns": lines.are_columns,
        "line_step": lines.strides[-1],
        "strip_step": lines.strides[-2] if lines.strip_width else 0,
        "strip_shift": lines.strip_width.bit_length() - 1 if lines.strip_width else _NO_STRIPS,
        "batch": steps((1, *batch), [0] * (1 + len(batch) - len(own)) + strides),
    }
    return ffi.new("struct weight *", weight), batch


@functools.lru_cache(maxsize=1024)
def suits_thin_product(lines: Lines) -> bool:
    length = lines.shape[-2 if lines.are_columns else -1]
    is_whole = not (length % lib.CHUNK or lines.strip_width % lib.CHUNK)
    return (
        is_whole
        and all(lines.shape)
        and len(lines.shape) <= lib.MAX_RANK
        and lib.has_fast_products()
    )


def takes_factors(lines: Lines, scale: Array | None, offset: Array | None, group: int) -> bool:
    """It takes them for integers, with one matrix of each for the whole batch."""
    depth, columns = lines.shape[-2:]
    groups = -(-depth // group) if group else 1
    for each in (scale, offset):
        if each is not None:
            rows, width = (1, 1, *each.shape)[-2:]
            is_fit = each.size == rows * width and rows == groups and width in (1, columns)
            if not is_fit or group % lib.GROUP_STEP or lines.dtype.bits > 8:
                return False
    return True


def _factors(values: Array) -> tuple[object, int, int]:
    groups, columns = (1, 1, *values.shape)[-2:]
    group_step, column_step = (0, 0, *values.strides)[-2:]
    return start_of(values), group_step * (groups > 1), column_step * (columns > 1)


def _operands(left: Array, lines: Lines, is_exact: bool) -> tuple[object, Array, Array]:
    """The weight, the left operand as a kernel takes it, and room for the result."""
    weight, batch = _weight(lines, left.shape[:-2])
    if batch != left.shape[:-2]:
        left = np.broadcast_to(left, (*batch, *left.shape[-2:]))
    out = np.empty((*left.shape[:-1], lines.shape[-1]), np.int32 if is_exact else np.float32)
    return weight, np.ascontiguousarray(left), out


def thin_product(
    left: Array,
    right: Array,
    lines: Lines,
    threads: int,
    scale: Array | None = None,
    offset: Array | None = None,
    group: int = 0,
    is_exact: bool = False,
) -> Array:
    """`struct thin_product` has the conditions. All but `right` are float32."""
    weight, left, out = _operands(left, lines, is_exact)
    rows, depth = left.shape[-2:]
    scales = _NO_SCALES if scale is None else _factors(scale)
    offsets = _NO_OFFSETS if offset is None else _factors(offset)
    places = start_of(left), start_of(right), start_of(out)
    job = weight, *places, rows, group or depth, scales, offsets, is_exact
    lib.thin_product(ffi.new(_THIN_PRODUCT, job), threads)
    return out


def suits_wide_product(lines: Lines) -> bool:
    return (
        has_wide_product(lines.dtype)
        and all(lines.shape)
        and len(lines.shape) <= lib.MAX_RANK
        and not (lines.shape[-2] * lines.dtype.itemsize % 4 or lines.strip_width % lib.CHUNK)
        and lines.strides[-1] <= lib.LONGEST_LINE
    )


def wide_product(left: Array, right: Array, lines: Lines, threads: int) -> Array | None:
    """`left` has the weight's dtype. It gives None for numbers that it would get wrong."""
    weight, left, out = _operands(left, lines, is_exact=left.itemsize == 1)
    scratch = np.empty((threads + 1, lib.PANEL_BYTES), np.uint8)
    places = start_of(left.view(np.uint8)), start_of(right), start_of(out)
    job = weight, *places, left.shape[-2], start_of(scratch)
    return out if lib.wide_product(ffi.new("struct wide_product *", job), threads) else None
