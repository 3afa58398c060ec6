"""A product on BLAS. A large right operand is converted in pieces that stay in the cache."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from aclnn_emu._kernels.lines import Lines
from aclnn_emu._kernels.products import (
    suits_thin_product,
    suits_wide_product,
    thin_product,
    wide_product,
)
from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import Cube, plan_cube
from aclnn_emu._ops.kit import Array, Shape, TensorInfo, invalid

PIECE_ELEMENTS = 1 << 18
_FEW_ROWS = 8
_TILED_FORMATS = "FRACTAL", "NC1HWC0", "NDC1HWC0"


def _for_blas(matrices: Array) -> Array:
    """BLAS wants unit steps along one axis of a matrix; it reads a transposed one in place."""
    is_fit = matrices.itemsize in matrices.strides[-2:]
    return matrices if is_fit else np.ascontiguousarray(matrices)


def multiply(left: Array, right: Array) -> Array:
    if left.ndim > 2 and 2 <= right.ndim <= left.ndim and set(right.shape[:-2]) <= {1}:
        rows = left.reshape(math.prod(left.shape[:-1]), left.shape[-1])
        product = multiply(rows, right.reshape(right.shape[-2:]))
        return product.reshape(*left.shape[:-1], right.shape[-1])
    result: Array = np.matmul(_for_blas(left), _for_blas(right))
    return result


def multiply_in_pieces(
    left: Array,
    shape: Shape,
    columns: Callable[[int, int], Array],
    multiply: Callable[[Array, Array], Array] = multiply,
) -> Array:
    """`columns` makes a range of the columns of the right operand, whose shape is `shape`."""
    count, rows = shape[-1], left.shape[-2] if left.ndim > 1 else 1
    # BLAS packs `left` anew for each piece, so a piece is never the smaller of the two.
    step = max(PIECE_ELEMENTS // max(math.prod(shape[:-1]), 1), rows, 1)
    step += -step % kit.COLUMN_ALIGNMENT
    if count <= step:
        return multiply(left, columns(0, count))
    left = np.ascontiguousarray(left)
    starts = range(0, count, step)
    return np.concatenate([multiply(left, columns(at, min(at + step, count))) for at in starts], -1)


def thin_lines(left: Array, right: kit.Matrices) -> Lines | None:
    """How the weight lies, if `thin_product` can take it and is faster than converting it."""
    is_thin = left.ndim > 1 and left.size and left.shape[-2] <= _FEW_ROWS
    lines = right.lines() if is_thin else None
    if lines and lines.dtype is kit.DType.FLOAT and left.size > left.shape[-1]:
        return None  # BLAS is as fast for one row too, but its idle threads then keep cores busy
    return lines if lines and suits_thin_product(lines) else None


def multiply_narrow(left: Array, right: kit.Matrices) -> Array | None:
    """Of two BF16 or two INT8 operands, if the processor multiplies those without widening."""
    is_wide = left.ndim > 1 and left.size and left.shape[-2] > _FEW_ROWS
    lines = right.lines() if is_wide and left.dtype == right.stored.dtype else None
    if not (lines and suits_wide_product(lines)):
        return None
    if len(right.shape) > 2:
        return wide_product(left, right.stored, lines, right.threads)
    rows = wide_product(left.reshape(-1, left.shape[-1]), right.stored, lines, right.threads)
    return None if rows is None else rows.reshape(*left.shape[:-1], -1)


class Product(NamedTuple):
    """Multiplies two operands, which arrive in their own dtypes."""

    cube: Cube
    left_name: str
    right_name: str

    def __call__(self, launch: kit.Launch, left: Array, right: kit.Matrices) -> Array:
        return self.cube.store(self._unrounded(launch, left, right))

    def written_in(self, dtype: kit.DType, out: TensorInfo) -> "Product":
        """For a product that the unit writes in a factor's dtype, whatever that of `out`."""
        if dtype in (kit.DType.FLOAT, out.dtype) or dtype not in kit.FLOATS:
            return self
        return self._replace(cube=self.cube._replace(result=dtype))

    def _unrounded(self, launch: kit.Launch, left: Array, right: kit.Matrices) -> Array:
        may_stay_narrow = self.cube.multiplies_narrow(left.dtype)
        if may_stay_narrow and (result := multiply_narrow(left, right)) is not None:
            return result
        left = self.cube.load(launch, self.left_name, left)
        load, stored = partial(self.cube.load, launch, self.right_name), right.stored
        if self.cube.keeps_values(stored.dtype) and (lines := thin_lines(left, right)):
            return thin_product(left, stored, lines, right.threads)
        if stored.ndim == 1 or (self.cube.takes_as_is(stored.dtype) and not right.packing):
            return multiply(left, load(stored))
        return multiply_in_pieces(left, right.shape, lambda *span: load(right.columns(*span)))


def product_of(left: TensorInfo, right: TensorInfo, chip: kit.Chip, cubeMathType: int) -> Product:
    """Before the 950 there is one more cubeMathType, -1, which keeps the dtype."""
    modes = range(0 if chip.has_register_kernels else -1, 5)
    cube = plan_cube(chip, cubeMathType, left.dtype, right.dtype, modes=modes)
    if cube.as_float16 and chip.has_split_cores:  # UpdateOutputDtype, in matmul_util.cpp
        cube = cube._replace(result=kit.DType.FLOAT16)
    return Product(cube, left.name, right.name)


def product_shape(left: TensorInfo, right: TensorInfo) -> Shape:
    both = f"{left.name} is {left} and {right.name} is {right}"
    if left.shape[-1] != right.shape[-2:][0]:
        raise invalid(f"{both}; the columns of the first must match the rows of the second")
    batch = kit.broadcast(left.shape[:-2], right.shape[:-2])
    if batch is None:
        raise invalid(f"{both}, whose batch dimensions do not broadcast together")
    return batch + left.shape[-2:-1] + right.shape[1:][-1:]


PLAN_PRODUCT = (kit.provide("product", product_of), kit.provide("result_shape", product_shape))


def storage_names_tiles(left: TensorInfo, right: TensorInfo, chip: kit.Chip) -> None:
    """The 950 compares a weight's storage shape with its view: matmul_v3_tiling_advanced.cpp."""
    has_tiling = chip.has_register_kernels and left.size and 1 not in right.shape[-2:]
    if not (has_tiling and isinstance(right.packing, kit.Tiles)):
        return
    storage, tiles = right.storage_shape, right.packing.storage_shape
    if len(storage) == 1:  # the 950 refuses this too, but ggml describes every tensor so
        return
    if len(storage) < 4 or _padded_sizes(storage) != _padded_sizes(tiles):
        given = f"{right.name} is {right} with storage shape {list(storage)}"
        raise kit.refused(f"{given}; {chip.family} requires that of its tiles, {list(tiles)}")


def warn_of_cast_tiles(
    left: TensorInfo, right: TensorInfo, product: Product, planning: kit.Planning
) -> None:
    """A card casts the elements where they lie, but a tile's row is 32 bytes: matmul_util.cpp."""
    tiles = right.packing
    if not (isinstance(tiles, kit.Tiles) and planning.chip.has_split_cores and left.size):
        return
    if len(right.storage_shape) == 1 or 1 in right.shape[-2:]:
        return
    dtype = kit.DType.FLOAT16 if product.cube.as_float16 else kit.promote(left.dtype, right.dtype)
    width = kit.usual_width(dtype.bits)
    if dtype is not right.dtype and tiles.strip_width != width:
        given = f"{right.name} is {right.dtype} in tiles {tiles.strip_width} wide"
        planning.warn_of_product(f"{given}; a card casts it to {dtype} and reads them {width} wide")


def note_turned_view(weight: TensorInfo, planning: kit.Planning) -> None:
    """As aclnn_matmul.cpp and aclnn_quant_matmul_v4.cpp do with a weight in tiles."""
    if weight.is_transposed and 1 not in weight.shape[-2:]:
        planning.note_rewritten(weight, "swaps its last two sizes, and makes it dense")


def _padded_sizes(tiles: Shape) -> Shape:
    *_, strips, count, rows, width = tiles
    return count * rows, strips * width


def refuse_other_tiles(*tensors: TensorInfo) -> None:
    for each in tensors:
        is_readable = each.format == kit.FRACTAL_NZ and (each.packing or not each.size)
        if each.format_name.startswith(_TILED_FORMATS) and not is_readable:
            raise kit.left_out(f"the format {each.format_name} for {each.name}")
