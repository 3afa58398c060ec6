"""INT8 weights with at most two values in every four, stored as those two and their places.

Four bits hold the places of a pair: that of the first in the low two, and one less than that of
the second in the high two. Values and places both lie in tiles.
"""

import numpy as np

from aclnn_emu._nn.storage import pack, unpack
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.matmul.multiplication import multiply_in_pieces

_MOST_DEPTH = 65535


def _index_tiles(rows: int, depth: int) -> kit.Tiles:
    return kit.Tiles((rows, -(-depth // 8)), 8, False, width=8)


def _in_tiles(matrix: Array, tiles: kit.Tiles) -> Array:
    stored = np.empty(tiles.shape, matrix.dtype)
    tiles.write(stored, matrix)
    return stored.reshape(tiles.storage_shape)


def in_fours(weight: Array) -> Array:
    return np.pad(weight, ((0, 0), (0, -weight.shape[1] % 8))).reshape(len(weight), -1, 4)


def compressed(fours: Array) -> tuple[Array, Array]:
    """The values and the index, as they are stored."""
    rows, depth = len(fours), fours[0].size
    first = (fours[..., :3] != 0).argmax(-1, keepdims=True)
    later = np.where(np.arange(4) > first, fours, 0)[..., 1:]
    second = (later != 0).argmax(-1, keepdims=True)
    pairs = np.take_along_axis(fours, first, -1), np.take_along_axis(later, second, -1)
    values = np.concatenate(pairs, -1).reshape(rows, -1)
    index = pack(np.concatenate((first, second), -1).reshape(rows, -1).astype(np.uint8), 2)
    value_tiles = kit.Tiles(values.shape, 8, False)
    return _in_tiles(values, value_tiles), _in_tiles(index, _index_tiles(rows, depth))


def _expanded(values: Array, index: Array) -> Array:
    places = unpack(index, 2).reshape(len(index), -1, 2, 1)
    places[..., 1, :] += 1
    is_there = places == np.arange(4, dtype=np.uint8)
    fours = (values.reshape(places.shape) * is_there).sum(-2, np.int8)
    return np.asarray(fours.reshape(len(index), -1))


def _as_tiles(
    x: TensorInfo, sparseWeight: TensorInfo, index: TensorInfo, planning: kit.Planning
) -> tuple[TensorInfo, TensorInfo]:
    """Whatever the format of sparseWeight and the shape of index are said to be."""
    (rows, half), depth = sparseWeight.shape, x.shape[1]
    if x.is_transposed:
        raise invalid(f"x has strides {list(x.strides)}; a card takes no transposed x")
    if depth > _MOST_DEPTH or half != -(-depth // 8) * 4:
        raise invalid(
            f"x is {x} and sparseWeight is {sparseWeight}; k is at most {_MOST_DEPTH}, and "
            "sparseWeight has 4 columns for every 8 of x"
        )
    tiles = kit.Tiles(sparseWeight.shape, 8, False)
    if sparseWeight.storage_shape != tiles.storage_shape:
        raise invalid(f"the storage shape of sparseWeight must be {list(tiles.storage_shape)}")
    return (
        planning.rebind(sparseWeight.name, sparseWeight.packed_as(tiles)),
        planning.rebind(index.name, index.packed_as(_index_tiles(rows, depth))),
    )


def _warn_of_storage_shapes(
    x: TensorInfo, sparseWeightScale: TensorInfo, planning: kit.Planning
) -> None:
    """The kernel gets the caller's own descriptors: aclnn_sparse4to2quant_matmul_weight_nz.cpp."""
    if x.is_contiguous and x.storage_shape != x.shape:
        given = f"x is {x} with storage shape {list(x.storage_shape)}"
        planning.warn_of_product(f"{given}; a card then reports success, but makes no executor")
    if sparseWeightScale.storage_shape[:1] == (1,) != sparseWeightScale.shape:
        given = f"sparseWeightScale has storage shape {list(sparseWeightScale.storage_shape)}"
        planning.warn_of_product(f"{given}, so a card uses only its first element")


def _by_column(sparseWeight: TensorInfo) -> Shape:
    return sparseWeight.shape[:1]


@op(
    "aclnnSparse4to2QuantMatmulWeightNz",
    "aclnn_sparse4to2quant_matmul_weight_nz.h",
    Input("x", {DType.INT8}, ranks=[2], formats="ND"),
    kit.Indices("sparseWeight", {DType.INT8}, ranks=[2]),
    kit.Indices("index", {DType.UINT8}, ranks=[2], formats="ND"),
    Input("xScale", {DType.FLOAT}, formats="ND", shape=lambda x: x.shape[:1]),
    Input("sparseWeightScale", {DType.FLOAT}, formats="ND", shape=_by_column),
    Input(
        "biasOptional", {DType.BF16}, formats="ND", shape=_by_column, optional=True, alias="bias"
    ),
    kit.Output(
        "out",
        {DType.BF16},
        formats="ND",
        shape=lambda x, sparseWeight: (x.shape[0], sparseWeight.shape[0]),
    ),
    checks=[
        kit.not_empty("x", "sparseWeight", "index"),
        kit.read_as_dense("x", "xScale", "sparseWeightScale", "bias"),
        kit.provide(("sparseWeight", "index"), _as_tiles),
        _warn_of_storage_shapes,
    ],
    promotion=lambda: DType.DOUBLE,  # in which the sums are exact
    products=kit.A2_AND_A3,
    exclusive=True,
)
def sparse_quant_matmul(
    x: Array,
    sparseWeight: Array,
    index: Array,
    xScale: Array,
    sparseWeightScale: Array,
    bias: Array | None,
) -> Array:
    """The scaled INT8 product with a weight that aclnnTransSparse4to2Para has compressed."""
    weight = _expanded(sparseWeight, index)[:, : x.shape[1]].T
    sums = multiply_in_pieces(
        x, weight.shape, lambda *span: weight[:, slice(*span)].astype(x.dtype)
    )
    return np.asarray(sums * sparseWeightScale * xScale[:, None] + (0 if bias is None else bias))
