"""How the grouped products take their matrices, and their lists of tensors."""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import ARGUMENTS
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


def _as_matrices(layout: Layout, is_tiled: bool) -> Layout:
    if layout.dtype is DType.INT32 and layout.rank >= 2 and not layout.size:
        shape = (*layout.shape[:-1], 8 * layout.shape[-1])
        return Layout(shape, kit.row_major(shape), 0, DType.INT4, layout.format, shape)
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


class _Read(Layout):
    """Matrices, and the description from which they were read."""

    def __init__(self, given: Layout, is_tiled: bool) -> None:
        read = _as_matrices(given, is_tiled)
        view = read.shape, read.strides, read.offset
        super().__init__(*view, read.dtype, read.format, read.storage_shape, read.packing)
        self.given = given


_read = functools.lru_cache(maxsize=4096)(_Read)


def as_given(matrix: TensorInfo) -> Layout:
    """As the program described it."""
    return matrix.layout.given if isinstance(matrix.layout, _Read) else matrix.layout


def require_view_rank(weight: TensorInfo, shows_tiles: bool) -> None:
    """The view has the shape of the matrices, or that of their tiles."""
    given, rank = as_given(weight), weight.rank + 2 * shows_tiles
    shown = "its tiles in FRACTAL_NZ" if shows_tiles else "its matrices"
    message = f"{weight.name} is {given}; it must have the shape of {shown}"
    ARGUMENTS.require(given.rank == rank, message)


class Matrix(kit.Weight):
    """INT32 holds INT4, and tiles of FLOAT hold FP4. With `is_tiled`, any format means tiles."""

    def __init__(self, name: str, dtypes: kit.DTypes, is_tiled: bool = False, **options: Any):
        super().__init__(name, dtypes, **options)
        self._is_tiled = is_tiled

    def _taken(self, layout: Layout) -> Layout:
        return _read(layout, self._is_tiled)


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


def must_be_null(*aliases: str, strictly: bool = False) -> kit.Step:
    """For the arguments that the vendor reserves. Unless `strictly`, they may be empty instead."""
    status = kit.Status.PARAM_NULLPTR if strictly else kit.Status.PARAM_INVALID

    def check(*values: Tensors) -> None:
        for tensor in (each for value in values for each in listed(value) if strictly or each.size):
            raise kit.Failure(status, f"{tensor.name} is {tensor}; it must be null")

    return kit.given(check, *aliases)


def require_nd(*tensors: TensorInfo | None) -> None:
    for each in tensors:
        ARGUMENTS.format(each, "ND")


def require_upright(x: TensorInfo) -> None:
    ARGUMENTS.require(not x.is_only_transposed, f"{x.name} cannot be a transposed view")


def require_by_column(factors: Tensors, weights: Tensors) -> None:
    for each, weight in zip(listed(factors), listed(weights), strict=False):
        ARGUMENTS.shape(each, (*weight.shape[:-2], weight.shape[-1]))


def require_tile_storage(weight: TensorInfo, *widths: int) -> None:
    """Its storage shape is that of its tiles. Without `widths`, they have the usual one."""
    if isinstance(tiles := weight.packing, kit.Tiles):
        sizes = kit.swapped(weight.shape) if tiles.is_transposed else weight.shape
        shapes = [kit.tiled_shape(sizes, weight.dtype.bits, each) for each in widths or [0]]
        in_words = [(*each[:-1], each[-1] // 8) for each in shapes if weight.dtype.bits == 4]
        found = f"{weight.name} has storage shape {list(weight.storage_shape)}"
        message = f"{found}; in FRACTAL_NZ it must be {list(shapes[-1])}"
        ARGUMENTS.require(weight.storage_shape in shapes + in_words, message)


def require_storage_rank(weight: TensorInfo) -> None:
    """For the operators that look no closer at the tiles."""
    storage, rank = as_given(weight).storage_shape, weight.rank + 2
    found = f"{weight.name} has storage shape {list(storage)}"
    ARGUMENTS.require(len(storage) == rank, f"{found}; FRACTAL_NZ needs {rank} dimensions")


def require_tiled_format(weight: TensorInfo) -> None:
    """For the operators that do not go by their name alone."""
    given = as_given(weight)
    message = f"{weight.name} has format {given.format_name}; it must be FRACTAL_NZ"
    ARGUMENTS.require(given.format in TILED_FORMATS, message)


def require_lying_alike(scale: TensorInfo, matrix: TensorInfo) -> None:
    """The scales of a matrix's blocks are a transposed view if, and only if, the matrix is one."""
    is_paired = scale.dtype is DType.FLOAT8_E8M0
    sizes, strides = (each[: -1 if is_paired else None] for each in (scale.shape, scale.strides))
    step = 2 if is_paired else 1
    is_transposed = strides[-2:] == (step, step * sizes[-2])
    message = f"only one of {scale.name} and {matrix.name} is a transposed view"
    is_either = sizes[-2:] == (1, 1) or not scale.size
    ARGUMENTS.require(is_either or is_transposed == matrix.is_transposed, message)


def require_fp4_sizes(weight: TensorInfo) -> None:
    """Where x has FP4 too."""
    depth, columns = weight.shape[-2:]
    ARGUMENTS.require(depth != 2 and not depth % 2, f"k is {depth}; FP4 needs 4, 6, 8 and so on")
    ARGUMENTS.multiple("n, for FP4,", columns, 1 if weight.is_transposed else 2)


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
