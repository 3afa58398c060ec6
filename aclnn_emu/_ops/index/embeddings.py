"""Rows of a table: looked up, pooled in bags, and their gradient."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.index.gathering import take_slices
from aclnn_emu._ops.index.places import accumulate, slices
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.moving import PLAIN, mover, require_room

_SUM, _MEAN = 0, 1  # any other mode is the maximum
_GATHERED_ELEMENTS = 1 << 21
_WIDEST_UNSORTED = 2048
_THREAD_ROW_BYTES = 512
_VECTOR_BAG_BYTES = 2048
_POSITIONS = kit.dtypes("INT32 INT64")


def _check_lookup(weight: TensorInfo, indices: TensorInfo, out: TensorInfo) -> None:
    if not out.rank or out.shape[:-1] != indices.shape:
        raise invalid(f"out is {out}; it needs the shape of indices {indices}, and one size more")
    kit.stop_if_empty(weight, indices)
    kit.require_result_shape(out, weight.shape and indices.shape + weight.shape[1:])


@mover(
    "aclnnEmbedding",
    "aclnn_embedding.h",
    Input("weight", kit.NUMBERS),
    kit.Indices("indices"),
    Output("out", const=True),
    data=("weight", "out"),
    checks=[_check_lookup],
    products=kit.EVERY_PRODUCT,
)
def embedding(weight: Array, indices: Array, into: Array, launch: kit.Launch) -> Array:
    """The row of weight for each index."""
    weight = weight if weight.ndim else weight[None]  # gather_v2.cpp takes a scalar
    return take_slices(
        launch, "weight", weight, 0, kit.checked("indices", indices, len(weight)), into
    )


def _check_gradient(
    grad: TensorInfo, indices: TensorInfo, numWeights: int, out: TensorInfo
) -> None:
    *rows, width = grad.shape
    if width and math.prod(rows) != indices.size:
        raise invalid(f"indices is {indices}; it needs a value for each row of grad {grad}")
    kit.require_shape(out, (numWeights, width))


def _check_single_row(
    grad: TensorInfo, numWeights: int, scaleGradByFreq: bool, chip: kit.Chip
) -> None:
    """For a wide one the 950 may pick embedding_dense_grad_v2_regbase_tiling.cpp."""
    if chip.has_register_kernels and grad.rank == 1 and grad.size > _WIDEST_UNSORTED:
        most = grad.size // 2 if scaleGradByFreq else grad.size * 5
        if numWeights > most:
            raise kit.refused(
                f"grad is {grad}; with over {most} weights, the 950 requires 2 dimensions"
            )


@op(
    "aclnnEmbeddingDenseBackward",
    "aclnn_embedding_dense_backward.h",
    Input("grad", kit.FLOATS, ranks=range(1, 9)),
    kit.Indices("indices", PLAIN - {DType.BF16}),
    kit.Value("numWeights", "uint64_t"),
    kit.Value("paddingIdx", "uint64_t"),
    kit.Bool("scaleGradByFreq"),
    Output("out", kit.FLOATS, const=True),
    checks=[_check_gradient, kit.plain_format("grad", "indices", "out"), _check_single_row],
    masks="grad",
    products=kit.SINCE_910,
)
def embedding_gradient(
    grad: Array,
    indices: Array,
    rows: int,
    padding: int,
    scales: bool,
    /,
    promoted: DType,
    chip: kit.Chip,
) -> Array:
    """Gradient of aclnnEmbedding for its weight."""
    positions = kit.checked("indices", indices, rows).ravel()
    totals = np.zeros((rows, grad.shape[-1]), grad.dtype)
    accumulate(np.add, totals, positions, grad)
    if scales:
        touched, counts = np.unique(positions, return_counts=True)
        totals[touched] /= counts[:, None]
    if padding < rows:
        totals[padding] = 0
    # Only before the 950 does aclnn_embedding_dense_backward.cpp widen grad for its kernel.
    return kit.rounded(totals, promoted) if chip.has_register_kernels else totals


def _require_size(tensor: TensorInfo | None, size: int) -> None:
    if tensor and tensor.size != size:
        raise invalid(f"{tensor.name} is {tensor}; it needs {size} elements")


def _check_bag_inputs(
    indices: TensorInfo,
    offsets: TensorInfo,
    mode: int,
    factors: TensorInfo | None,
    maxIndices: TensorInfo,
    chip: kit.Chip,
) -> None:
    if not {indices.dtype, offsets.dtype} & _POSITIONS:
        raise invalid(f"indices is {indices} and offsets is {offsets}; one must be INT32 or INT64")
    _require_size(factors, indices.size)
    if chip.has_register_kernels:
        return
    for each in (indices, factors, maxIndices if mode in (_SUM, _MEAN) else None):
        if each and each.rank > 1:
            raise invalid(f"{each.name} is {each}; {chip.family} takes at most one dimension")
    if factors and mode != _SUM:
        raise invalid(f"mode is {mode}; with perSampleWeights, {chip.family} takes only 0")


def _check_bag_outputs(
    indices: TensorInfo,
    offsets: TensorInfo,
    mode: int,
    output: TensorInfo,
    offset2bag: TensorInfo,
    bagSize: TensorInfo,
    maxIndices: TensorInfo,
    chip: kit.Chip,
) -> None:
    bags = output.shape[0]
    if offset2bag.size:
        _require_size(offset2bag, indices.size)
    _require_size(bagSize, offsets.size if chip.has_register_kernels else bags)
    if mode not in (_SUM, _MEAN):
        kit.require_shape(maxIndices, output.shape)
    elif not chip.has_register_kernels:
        require_room(maxIndices, (bags,))


def _check_bag_count(indices: TensorInfo, offsets: TensorInfo, bags: int, chip: kit.Chip) -> None:
    is_strict = chip.has_buffer_kernels or chip.has_ported_kernels
    for each in [indices, offsets] if is_strict else [offsets]:
        if not each.rank:
            raise kit.refused(f"{each.name} is {each}; {chip.family} requires one dimension")
    if not bags or (indices.rank == 2 and indices.shape[0] != bags):
        raise kit.refused(f"offsets is {offsets}, which gives {bags} bags for indices {indices}")


def _bag_of_each(indices: Array, offsets: Array, bags: int) -> Array:
    """As in most vendor kernels, the first bag starts at 0 and the last runs to the end."""
    if indices.ndim == 2:
        return np.arange(bags).repeat(indices.shape[1])
    starts = kit.checked("offsets", offsets, indices.size + 1).ravel()
    lengths = np.diff(starts[1:bags], prepend=0, append=indices.size)
    if lengths.min() < 0:
        at = int(np.argmax(lengths < 0)) + 1
        raise kit.device_error(
            f"offsets[{at}] is {starts[at]}, which is below the {starts[at - 1]} before it"
        )
    return np.arange(bags).repeat(lengths)


def _warn_of_padding(
    weight: Array,
    indices: Array,
    factors: Array | None,
    mode: int,
    is_kept: Array,
    launch: kit.Launch,
) -> None:
    """For the 950, where embedding_bag_regbase_tiling.cpp picks threads or vectors."""
    is_pad = ~is_kept.ravel()
    is_long = indices.ndim == 2 and indices.shape[1] * max(indices.itemsize, 4) > _VECTOR_BAG_BYTES
    if weight[0].nbytes > _THREAD_ROW_BYTES and not is_long:
        # embedding_bag_regbase_2d.h divides by 0, or keeps the maximum of the bag before.
        if indices.ndim == 2 and mode != _SUM and not is_kept.any(1).all():
            launch.warn_of_product(
                "a row of indices holds only paddingIdx; with rows of weight this wide, the 950 "
                "does not give zeros for it, so flatten indices"
            )
    # embedding_bag_regbase_1d_simt.h and its twin load a padding row, and multiply zeros for it.
    elif not 0 <= (padding := indices.ravel()[is_pad][0]) < len(weight):
        launch.warn_of_product(f"indices pads with {padding}; the 950 reads outside weight for it")
    elif factors is not None and mode == _SUM and not np.isfinite(factors.ravel()[is_pad]).all():
        launch.warn_of_product(
            "perSampleWeights is not finite at a paddingIdx; the 950 gives NaN for that bag"
        )


def _winning_rows(rows: Array, starts: Array, chip: kit.Chip) -> Array:
    """For each bag that has rows, and each column: the first row that holds the maximum."""
    order, is_nan = np.arange(len(rows))[:, None], np.isnan(rows)
    sizes = np.diff(starts, append=len(rows))
    if chip.has_register_kernels:  # only a greater row replaces the first, which a NaN never is
        competes = ~is_nan
        competes[starts] = True
    else:  # embedding_bag.h keeps only a row that is no less, so it starts again after a NaN
        after_nan = np.maximum.reduceat(np.where(is_nan, order + 1, 0), starts)
        competes = order >= np.minimum(after_nan, (starts + sizes - 1)[:, None]).repeat(sizes, 0)
    maxima = np.maximum.reduceat(np.where(competes, rows, -np.inf), starts).repeat(sizes, 0)
    return np.minimum.reduceat(np.where(competes & ~(rows < maxima), order, len(rows)), starts)


@op(
    "aclnnEmbeddingBag",
    "aclnn_embedding_bag.h",
    Input("weight", kit.FLOATS, ranks=[2]),
    kit.Indices("indices", kit.INTEGERS, ranks=range(3)),
    kit.Indices("offsets", kit.INTEGERS, ranks=(0, 1)),
    kit.Bool("scaleGradByFreq"),
    kit.Value("mode"),
    kit.Bool("sparse"),
    Input("perSampleWeights", kit.FLOATS, ranks=(1, 2), optional=True, alias="factors"),
    kit.Bool("includeLastOffset"),
    kit.Value("paddingIdx"),
    Output("output", kit.FLOATS),
    Output("offset2bag", _POSITIONS, ranks=(0, 1)),
    Output("bagSize", _POSITIONS, ranks=(0, 1)),
    Output("maxIndices", _POSITIONS, ranks=range(3)),
    checks=[
        kit.same_dtype("weight", "factors", "output"),
        _check_bag_inputs,
        kit.provide("bags", lambda offsets, includeLastOffset: offsets.size - includeLastOffset),
        lambda weight, bags, output: kit.require_shape(output, (bags, weight.shape[1])),
        _check_bag_outputs,
        kit.done_if_empty("weight", "indices", "offsets"),
        _check_bag_count,
    ],
    masks="factors",
    widens=False,
)
def embedding_bag(
    weight: Array,
    indices: Array,
    offsets: Array,
    mode: int,
    factors: Array | None,
    paddingIdx: int,
    bags: int,
    promoted: DType,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array, Array, Array | None]:
    """Sum (mode 0), mean (1) or maximum of the rows in each bag."""
    bag_of_each = _bag_of_each(indices, offsets, bags)
    is_kept = indices.astype(np.int64) != paddingIdx
    if chip.has_register_kernels:
        if not indices.ndim:  # embedding_bag_regbase_tiling.cpp then counts no bags
            launch.warn_of_product("indices has no dimensions; the 950 then writes no output")
        elif not is_kept.all():
            _warn_of_padding(weight, indices, factors, mode, is_kept, launch)
        if indices.ndim == 1 and weight[0].nbytes > _THREAD_ROW_BYTES:
            is_kept[: offsets[0]] = False  # embedding_bag_regbase_1d_sum.h and its kin
    positions = kit.checked("indices", np.where(is_kept, indices, 0), len(weight))[is_kept]
    slices(weight, 0, positions).mark_read(launch, "weight", weight)
    sizes = np.bincount(bag_of_each[is_kept.ravel()], minlength=bags)
    filled = sizes > 0
    starts = (np.cumsum(sizes) - sizes)[filled]

    output = np.zeros((bags, weight.shape[1]), kit.compute_type(promoted))
    of_empty_bag = -1 if chip.has_register_kernels else 0
    chosen = None if mode in (_SUM, _MEAN) else np.full(output.shape, of_empty_bag, np.int64)
    # A few columns at a time, since many indices may name the same wide row.
    width = max(_GATHERED_ELEMENTS // indices.size, 1)
    for columns in (slice(at, at + width) for at in range(0, weight.shape[1], width)):
        rows = kit.rounded(weight[positions, columns], promoted)
        if factors is not None and mode == _SUM:
            rows *= kit.rounded(factors.ravel()[is_kept.ravel()], promoted)[:, None]
        if chosen is None:
            output[filled, columns] = np.add.reduceat(rows, starts)
        else:
            winners = _winning_rows(rows, starts, chip)
            output[filled, columns] = np.take_along_axis(rows, winners, 0)
            chosen[filled, columns] = positions[winners]
    if mode == _MEAN:
        output /= np.maximum(sizes, 1)[:, None]

    if chip.has_register_kernels:
        return output, bag_of_each, np.pad(sizes, (0, offsets.size - bags)), chosen
    sizes *= mode != _SUM  # the older kernel does not count for a sum
    return output, bag_of_each, sizes, sizes if chosen is None else chosen
