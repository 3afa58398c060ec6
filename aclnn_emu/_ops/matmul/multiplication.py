"""A product on BLAS. A large right operand is converted in pieces that stay in the cache."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops.cube import Cube, cube_for
from aclnn_emu._ops.matmul.storage import (
    COLUMN_ALIGNMENT,
    FRACTAL_NZ,
    Storage,
    Tiles,
    columns_of,
    view_of,
)
from aclnn_emu._ops.old_kit import Arguments, Array, Launch, Layout, Shape, left_out

_PIECE_ELEMENTS = 1 << 18
_TILED_FORMATS = "FRACTAL", "NC1HWC0", "NDC1HWC0"


def _for_blas(matrices: Array) -> Array:
    """BLAS wants unit steps along one axis of a matrix; it reads a transposed one in place."""
    is_fit = matrices.itemsize in matrices.strides[-2:]
    return matrices if is_fit else np.ascontiguousarray(matrices)


def multiply(left: Array, right: Array) -> Array:
    if left.ndim > 2 and 2 <= right.ndim <= left.ndim and set(right.shape[:-2]) <= {1}:
        rows = left.reshape(np.prod(left.shape[:-1]), left.shape[-1])
        product = multiply(rows, right.reshape(right.shape[-2:]))
        return product.reshape(*left.shape[:-1], right.shape[-1])
    result: Array = np.matmul(_for_blas(left), _for_blas(right))
    return result


def multiply_in_pieces(left: Array, shape: Shape, columns: Callable[[int, int], Array]) -> Array:
    """`columns` makes a range of the columns of the right operand, whose shape is `shape`."""
    count, rows = shape[-1], left.shape[-2] if left.ndim > 1 else 1
    # BLAS packs `left` anew for each piece, so a piece is never the smaller of the two.
    step = max(_PIECE_ELEMENTS // max(int(np.prod(shape[:-1])), 1), rows, 1)
    step += -step % COLUMN_ALIGNMENT
    if count <= step:
        return multiply(left, columns(0, count))
    left = np.ascontiguousarray(left)
    starts = range(0, count, step)
    return np.concatenate([multiply(left, columns(at, min(at + step, count))) for at in starts], -1)


def _suits_strips(left: Array, layout: Layout, strips: Array) -> bool:
    if not (isinstance(layout, Tiles) and layout.is_transposed and strips.ndim == 3):
        return False
    depth, columns = layout.view.shape
    return left.shape == (1, depth) and columns * depth == strips.size


def _multiply_by_strips(row: Array, strips: Array, load: Callable[[Array], Array]) -> Array:
    """A decoding step. To put the tiles back into rows would cost more than the product."""
    parts, step = row.reshape(len(strips), -1, 1), max(_PIECE_ELEMENTS // strips[0].size, 1)
    pieces = (slice(at, at + step) for at in range(0, len(strips), step))
    return np.asarray(sum((load(strips[each]) @ parts[each]).sum(0) for each in pieces)).T


class Product(NamedTuple):
    """Multiplies two operands, which arrive in their own dtypes."""

    cube: Cube
    left_name: str
    right_name: str
    right: Layout

    def __call__(self, launch: Launch, left: Array, right: Array) -> Array:
        cube, is_packed = self.cube, isinstance(self.right, Storage)
        left = cube.load(launch, self.left_name, left)
        if right.ndim == 1 or (cube.takes_as_is(right.dtype) and not is_packed):
            return multiply(left, cube.load(launch, self.right_name, right))

        if _suits_strips(left, self.right, right):
            return _multiply_by_strips(left, right, partial(cube.load, launch, self.right_name))

        def columns(start: int, stop: int) -> Array:
            return cube.load(launch, self.right_name, columns_of(self.right, right, start, stop))

        shape = view_of(self.right).shape if is_packed else right.shape
        return multiply_in_pieces(left, shape, columns)


def product_of(a: Arguments, left: str, right: str) -> Product:
    """Checks `cubeMathType`. A2 and A3 know one more value, -1, which keeps the dtype."""
    modes = range(-1 if a.chip.has_buffer_kernels else 0, 5)
    cube = cube_for(a, a[left].dtype, a[right].dtype, modes=modes)
    return Product(cube, a.name_of(left), a.name_of(right), a[right])


def refuse_other_tiles(a: Arguments, *names: str) -> None:
    for name in names:
        layout = a[name]
        is_readable = layout.format == FRACTAL_NZ and not layout.size
        if layout.format_name.startswith(_TILED_FORMATS) and not is_readable:
            raise left_out(f"the format {layout.format_name} for {a.name_of(name)}")
