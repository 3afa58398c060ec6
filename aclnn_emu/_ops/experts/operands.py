"""How the grouped products take their matrices, and their lists of tensors."""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Layout, Shape, TensorInfo
from aclnn_emu._ops.quantization.operands import IN_WORDS, TILED_FORMATS, tile_width

Tensors = TensorInfo | Sequence[TensorInfo] | None

_Member = TypeVar("_Member")


def _in_tiles(
    layout: Layout, sizes: Shape, dtype: DType, is_transposed: bool, width: int, offset: int
) -> Layout:
    """`sizes` are those of the matrices as they lie."""
    shape, strides = sizes, kit.row_major(sizes)
    if is_transposed:
        shape, strides = kit.swapped(shape), kit.swapped(strides)
    tiles = kit.Tiles(shape, dtype.bits, is_transposed, width)
    return Layout(shape, strides, offset, dtype, kit.FRACTAL_NZ, layout.storage_shape, tiles)


@functools.lru_cache(maxsize=4096)
def _as_matrices(layout: Layout, is_tiled: bool) -> Layout:
    if layout.rank < 2 or min(layout.shape) < 1 or layout.dtype.bits not in (4, 8, 16, 32):
        return layout
    if not (is_tiled or layout.format in TILED_FORMATS):
        return layout.words_as_int4.tiled
    dtype = IN_WORDS.get(layout.dtype, layout.dtype)
    per_word = layout.dtype.bits // dtype.bits
    *batch, rows, columns = kit.swapped(layout.shape) if layout.is_transposed else layout.shape
    if len(batch) >= 2:  # the view shows the tiles themselves
        *batch, strips, tiles = batch
        rows, columns = tiles * rows, strips * columns
    sizes = (*batch, rows, columns * per_word)
    width = tile_width(layout, len(sizes)) if dtype.bits == 4 else 0
    return _in_tiles(layout, sizes, dtype, layout.is_transposed, width, layout.offset * per_word)


class Matrix(kit.Weight):
    """INT32 holds INT4, and tiles of FLOAT hold FP4. With `is_tiled`, any format means tiles."""

    def __init__(self, name: str, dtypes: kit.DTypes, is_tiled: bool = False, **options: Any):
        super().__init__(name, dtypes, **options)
        self._is_tiled = is_tiled

    def _taken(self, layout: Layout) -> Layout:
        return _as_matrices(layout, self._is_tiled)


class MatrixList(Matrix, kit.WeightList):
    pass


def factor(name: str, dtypes: kit.DTypes | None, alias: str, **options: Any) -> kit.Input:
    """A scale, an offset or a bias, which arrives in its own dtype."""
    usual: dict[str, Any] = {"optional": True, "promotes": False, "coded": True}
    return kit.Input(name, dtypes, alias=alias, **usual | options)


def factors(name: str, dtypes: kit.DTypes | None, alias: str, optional: bool = True) -> kit.Input:
    return kit.InputList(name, dtypes, alias=alias, optional=optional, promotes=False, coded=True)


def listed(value: _Member | Sequence[_Member] | None) -> Sequence[_Member]:
    """Some operators take lists where others take one tensor."""
    return () if value is None else value if isinstance(value, Sequence) else (value,)


def placeholders_as_null(*aliases: str) -> kit.Step:
    """Frameworks pass an empty list, or one tensor of shape [0], for a list that they lack."""

    def real(*values: Tensors) -> Any:
        kept = [
            v if [each.shape for each in listed(v)] not in ([], [(0,)]) else None for v in values
        ]
        return kept if len(kept) > 1 else kept[0]

    return kit.provide(aliases, kit.given(real, *aliases))


def must_be_null(*aliases: str, status: kit.Status = kit.Status.PARAM_INVALID) -> kit.Step:
    """For the arguments that the vendor reserves."""

    def check(*values: Tensors) -> None:
        for tensor in (each for value in values for each in listed(value) if each.size):
            raise kit.Failure(status, f"{tensor.name} is {tensor}; it must be null")

    return kit.given(check, *aliases)


def with_axes_swapped(tensor: TensorInfo, planning: kit.Planning) -> TensorInfo:
    """For a batch that is given as [e, n, k, ...], and is wanted as [e, k, n, ...]."""
    if isinstance(tiles := tensor.packing, kit.Tiles):
        sizes = kit.swapped(tensor.shape) if tiles.is_transposed else tensor.shape
        form = not tiles.is_transposed, tiles.storage_shape[-1], tensor.offset
        return planning.rebind(tensor.name, _in_tiles(tensor, sizes, tensor.dtype, *form))
    shape, strides = ((*kit.swapped(v[:3]), *v[3:]) for v in (tensor.shape, tensor.strides))
    storage = (tensor.last_element + 1,) if tensor.is_contiguous else tensor.storage_shape
    view = shape, strides, tensor.offset, tensor.dtype, tensor.format, storage
    return planning.rebind(tensor.name, Layout(*view))
