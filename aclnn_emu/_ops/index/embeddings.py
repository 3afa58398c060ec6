"""Rows of a table: looked up, pooled in bags, and their gradient."""

import math

import numpy as np

from aclnn_emu._base.products import EVERY_PRODUCT, SINCE_910, Chip
from aclnn_emu._ops.index.gathering import take_slices
from aclnn_emu._ops.index.places import accumulate, slices
from aclnn_emu._ops.old_kit import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    Arguments,
    Array,
    Bool,
    DType,
    Indices,
    Input,
    Launch,
    NothingToDo,
    Output,
    Value,
    checked,
    dtypes,
    fault,
    invalid,
    op,
    plain_format,
    refused,
    require_shape,
    rounded,
    same_dtype,
)
from aclnn_emu._ops.shape.moving import PLAIN, mover, require_room

_SUM, _MEAN = 0, 1  # any other mode is the maximum
_POSITIONS = dtypes("INT32 INT64")


def _check_lookup(a: Arguments) -> None:
    weight, indices, out = a.weight, a.indices, a.out
    if not out.rank or out.shape[:-1] != indices.shape:
        raise invalid(f"out is {out}; it needs the shape of indices {indices}, and one size more")
    if not (weight.size and indices.size):
        raise NothingToDo
    if not weight.rank:
        raise refused("weight has no dimensions; it must be a matrix")
    require_room("out", out, indices.shape + weight.shape[1:], refused)


@mover(
    "aclnnEmbedding",
    "aclnn_embedding.h",
    Input("weight", NUMBERS),
    Indices("indices"),
    Output("out", const=True),
    data=("weight", "out"),
    rules=[_check_lookup],
    products=EVERY_PRODUCT,
)
def embedding(weight: Array, indices: Array, *, into: Array, launch: Launch) -> Array:
    """The row of weight for each index."""
    return take_slices(launch, "weight", weight, 0, checked("indices", indices, len(weight)), into)


def _check_gradient(a: Arguments) -> None:
    *rows, width = a.grad.shape
    if width and math.prod(rows) != a.indices.size:
        raise invalid(f"indices is {a.indices}; it needs a value for each row of grad {a.grad}")
    require_shape("out", a.out, (a.numWeights, width))


@op(
    "aclnnEmbeddingDenseBackward",
    "aclnn_embedding_dense_backward.h",
    Input("grad", FLOATS, ranks=range(1, 9)),
    Indices("indices", PLAIN - {DType.BF16}),
    Value("numWeights", "uint64_t"),
    Value("paddingIdx", "uint64_t"),
    Bool("scaleGradByFreq"),
    Output("out", FLOATS, const=True),
    rules=[_check_gradient, plain_format("grad", "indices", "out")],
    products=SINCE_910,
)
def embedding_gradient(grad: Array, indices: Array, rows: int, padding: int, scales: bool) -> Array:
    """Gradient of aclnnEmbedding for its weight."""
    positions = checked("indices", indices, rows).ravel()
    totals = np.zeros((rows, grad.shape[-1]), grad.dtype)
    accumulate(np.add, totals, positions, grad)
    if scales:
        touched, counts = np.unique(positions, return_counts=True)
        totals[touched] /= counts[:, None]
    if padding < rows:
        totals[padding] = 0
    return totals


def _require_size(a: Arguments, name: str, size: int) -> None:
    if a[name].size != size:
        raise invalid(f"{name} is {a[name]}; it needs {size} elements")


def _check_bag_inputs(a: Arguments) -> None:
    indices, weights = a.indices, a.perSampleWeights
    if not {indices.dtype, a.offsets.dtype} & _POSITIONS:
        raise invalid(
            f"indices is {indices} and offsets is {a.offsets}; one must be INT32 or INT64"
        )
    if weights is not None:
        _require_size(a, "perSampleWeights", indices.size)
    if a.chip.has_register_kernels:
        return
    for name in ("indices", "perSampleWeights"):
        if a[name] is not None and a[name].rank > 1:
            raise invalid(f"{name} is {a[name]}; {a.family} takes at most one dimension")
    if weights is not None and a.mode != _SUM:
        raise invalid(f"mode is {a.mode}; with perSampleWeights, {a.family} takes only 0")


def _check_bag_outputs(a: Arguments) -> None:
    is_950, indices = a.chip.has_register_kernels, a.indices
    a.bags = a.offsets.size - a.includeLastOffset
    require_shape("output", a.output, (a.bags, a.weight.shape[1]))
    if a.offset2bag.size:
        _require_size(a, "offset2bag", indices.size)
    _require_size(a, "bagSize", a.offsets.size if is_950 else a.bags)
    if a.mode not in (_SUM, _MEAN):
        require_shape("maxIndices", a.maxIndices, a.output.shape)
    elif not is_950:
        require_room("maxIndices", a.maxIndices, (a.bags,))
    if not (a.weight.size and indices.size and a.offsets.size):
        raise NothingToDo
    if not a.bags or (indices.rank == 2 and indices.shape[0] != a.bags):
        raise refused(f"offsets is {a.offsets}, which gives {a.bags} bags for indices {indices}")


def _bag_of_each(indices: Array, offsets: Array, bags: int) -> Array:
    """As in the vendor's kernels, the first bag starts at 0 and the last runs to the end."""
    if indices.ndim == 2:
        return np.arange(bags).repeat(indices.shape[1])
    starts = checked("offsets", offsets, indices.size + 1).ravel()
    lengths = np.diff(starts[1:bags], prepend=0, append=indices.size)
    if lengths.min() < 0:
        at = int(np.argmax(lengths < 0)) + 1
        raise fault(f"offsets[{at}] is {starts[at]}, which is below the {starts[at - 1]} before it")
    return np.arange(bags).repeat(lengths)


def _first_maxima(rows: Array, maxima: Array, owners: Array, starts: Array) -> Array:
    """For each bag that has rows, and each column: the first row that holds the maximum."""
    order = np.arange(len(rows))[:, None]
    return np.minimum.reduceat(np.where(rows < maxima[owners], len(rows), order), starts)


@op(
    "aclnnEmbeddingBag",
    "aclnn_embedding_bag.h",
    Input("weight", FLOATS, ranks=[2]),
    Indices("indices", INTEGERS, ranks=range(3)),
    Indices("offsets", INTEGERS, ranks=(0, 1)),
    Bool("scaleGradByFreq"),
    Value("mode"),
    Bool("sparse"),
    Input("perSampleWeights", FLOATS, ranks=(1, 2), optional=True),
    Bool("includeLastOffset"),
    Value("paddingIdx"),
    Output("output", FLOATS),
    Output("offset2bag", _POSITIONS, ranks=(0, 1)),
    Output("bagSize", _POSITIONS, ranks=(0, 1)),
    Output("maxIndices", _POSITIONS, ranks=range(3)),
    rules=[
        same_dtype("weight", "perSampleWeights", "output"),
        _check_bag_inputs,
        _check_bag_outputs,
    ],
    widens=False,
)
def embedding_bag(
    weight: Array,
    indices: Array,
    offsets: Array,
    scales_gradient: bool,
    mode: int,
    is_sparse: bool,
    factors: Array | None,
    has_last_offset: bool,
    padding: int,
    *,
    bags: int,
    promoted: DType,
    chip: Chip,
    launch: Launch,
) -> tuple[Array, Array, Array, Array | None]:
    """Sum (mode 0), mean (1) or maximum of the rows in each bag."""
    bag_of_each = _bag_of_each(indices, offsets, bags)
    is_kept = indices.astype(np.int64) != padding
    positions = checked("indices", np.where(is_kept, indices, 0), len(weight))[is_kept]
    places, owners = slices(weight, 0, positions), bag_of_each[is_kept.ravel()]
    places.mark_read(launch, "weight", weight)
    rows = rounded(places.values(), promoted)
    if factors is not None and mode == _SUM:
        rows *= rounded(factors.ravel()[is_kept.ravel()], promoted)[:, None]

    sizes = np.bincount(owners, minlength=bags)
    filled = sizes > 0
    starts = (np.cumsum(sizes) - sizes)[filled]
    output = np.zeros((bags, weight.shape[1]), rows.dtype)
    output[filled] = (np.add if mode in (_SUM, _MEAN) else np.maximum).reduceat(rows, starts)
    chosen = None
    if mode == _MEAN:
        output /= np.maximum(sizes, 1)[:, None]
    elif mode != _SUM:
        chosen = np.zeros(output.shape, np.int64)
        chosen[filled] = positions[_first_maxima(rows, output, owners, starts)]

    if chip.has_register_kernels:
        return output, bag_of_each, np.pad(sizes, (0, int(has_last_offset))), chosen
    sizes *= mode != _SUM  # the older kernel does not count for a sum
    return output, bag_of_each, sizes, sizes if chosen is None else chosen
