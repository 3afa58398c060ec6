"""The operands of a quantised product as plain matrices: [m, k] and [k, n], of single values."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid
from aclnn_emu._ops.quantization.packed import INT4_PER_WORD

IN_WORDS = {DType.INT32: DType.INT4, DType.FLOAT: DType.FLOAT4_E2M1}  # eight to each
TILED_FORMATS = {kit.FRACTAL_NZ, *kit.WIDTH_BY_FORMAT}
_WIDTHS = (16, 32, 64)


def tile_width(given: kit.Layout, rank: int) -> int:
    """Tiles of 4-bit values have several widths, which the storage shape or the format tells."""
    per_word = INT4_PER_WORD if given.dtype in IN_WORDS else 1
    stored = given.storage_shape[-1] if len(given.storage_shape) == rank + 2 else 0
    named = kit.WIDTH_BY_FORMAT.get(given.format, 0)
    return next((n for n in (named * per_word, stored * per_word, named) if n in _WIDTHS), 0)


def as_dense(given: TensorInfo, shape: Shape, storage: Shape) -> TensorInfo:
    """For where a card ignores a tensor's strides."""
    view = shape, kit.row_major(shape), given.layout.offset
    return TensorInfo(given.name, kit.Layout(*view, given.dtype, given.format, storage))


def as_matrices(
    given: TensorInfo,
    swaps: bool = False,
    *,
    planning: kit.Planning,
    is_tiled: bool = False,
    width: int = 0,
) -> TensorInfo:
    """A check provides the result in place of the operand. `swaps` is its transpose flag.

    With `is_tiled`, the size of its storage must show that it is in tiles, and its format need not.
    `width` is that of the 4-bit tiles that a kernel reads, if it knows only one.
    """
    if given.rank < 2:
        raise invalid(f"{given.name} is {given}; it must have at least 2 dimensions")
    view = given.retyped(DType.INT32).words_as_int4 if given.dtype in IN_WORDS else given.layout
    dtype = IN_WORDS.get(given.dtype, given.dtype) if given.size else given.dtype
    shape, strides, storage = view.shape, view.strides, view.storage_shape
    if view.is_contiguous or view.is_transposed:
        storage = (view.last_element + 1,)  # it is read as it lies, whatever its storage shape
    if swaps:
        shape, strides = kit.swapped(shape), kit.swapped(strides)
    layout = kit.Layout(shape, strides, view.offset, dtype, kit.ND, storage)
    if given.size and (is_tiled or given.format in TILED_FORMATS):
        width = _width_of(given, width) if dtype.bits == 4 else 0
        tiles = kit.Tiles(shape, dtype.bits, view.is_transposed != swaps, width)
        if is_tiled:
            _require_room(given, tiles.storage_shape)
        layout = layout.packed_as(tiles)
    elif dtype.bits == 4 and layout.size and not (layout.packing and layout.packing.has_rows):
        raise invalid(f"{given.name} is {given}; it must be dense, and even along its dense axis")
    return planning.rebind(given.name, layout)


def require_untiled(*tensors: TensorInfo | None) -> None:
    """For those whose other formats the vendor relabels as ND."""
    for each in tensors:
        if each and each.format == kit.FRACTAL_NZ:
            raise invalid(f"{each.name} has format FRACTAL_NZ, which only the weight may have")


def _width_of(given: TensorInfo, wanted: int) -> int:
    stated = tile_width(given.layout, given.rank)
    if wanted and stated not in (0, wanted):
        raise invalid(f"{given.name} has tiles of {stated} values a row; this mode needs {wanted}")
    return wanted or stated


def _require_room(given: TensorInfo, tiles: Shape) -> None:
    stored = math.prod(given.storage_shape) * (INT4_PER_WORD if given.dtype in IN_WORDS else 1)
    if stored != math.prod(tiles):
        message = f"{given.name} is {given} with storage shape {list(given.storage_shape)}"
        raise invalid(f"{message}; in FRACTAL_NZ its values take {list(tiles)}")


def provide_matrices(name: str, *flag: str, is_tiled: bool = False) -> kit.Step:
    def check(given: TensorInfo, *swaps: bool, planning: kit.Planning) -> TensorInfo:
        return as_matrices(given, *swaps, planning=planning, is_tiled=is_tiled)

    return kit.provide(name, kit.given(check, name, *flag))
