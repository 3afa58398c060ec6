"""Reads at the places that indices name."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.index.faults import warn_of_index
from aclnn_emu._ops.index.places import (
    IndicesOrEmpty,
    along_index,
    at_flat,
    check_extents,
    elements,
    slices,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid
from aclnn_emu._ops.moving import (
    ALL_FLOAT8,
    PLAIN,
    along,
    more_on_950,
    mover,
    narrow_input,
    resized,
)

_INDEXED_ON_CPU = kit.dtypes("DOUBLE INT16")
_SHORT_SLICE = 32


def take_slices(
    launch: kit.Launch, name: str, table: Array, dim: int, positions: Array, into: Array
) -> Array:
    slices(table, dim, positions).mark_read(launch, name, table)
    if table.flags.carray and into.flags.carray:  # else `take` would first copy the whole table
        shape = resized(table.shape, dim, *positions.shape)
        table.take(positions, dim, into.reshape(shape), "clip")
        return into
    taken: Array = table[along(dim, positions)]
    return taken.reshape(into.shape)


def _check_gather_v2(self: TensorInfo, dim: int, index: TensorInfo, out: TensorInfo) -> None:
    kit.require_shape(out, self.shape and resized(self.shape, dim, *index.shape or [1]))
    kit.stop_if_empty(self, index)
    if not self.rank:
        kit.require_result_shape(out, index.shape)


@mover(
    "aclnnGatherV2",
    "aclnn_gather_v2.h",
    Input("self", more_on_950(kit.NUMBERS, kit.dtypes("UINT16")), ranks=range(9)),
    kit.Axis("dim"),
    kit.Indices("index", ranks=range(9)),
    Output("out"),
    checks=[_check_gather_v2],
    max_rank=15,
)
def gather_v2(self: Array, dim: int, index: Array, into: Array, launch: kit.Launch) -> Array:
    """Slices along one dimension, which the dimensions of index replace."""
    positions = kit.checked("index", index, self.shape[dim], wraps=True)
    return take_slices(launch, "self", self, dim, positions, into)


def _batched_axis(
    self: TensorInfo, dim: int, index: TensorInfo, batchDims: int, mode: int, chip: kit.Chip
) -> int:
    if not chip.has_register_kernels and (dim, batchDims, mode) != (0, 0, 1):
        given = f"dim is {dim}, batchDims is {batchDims} and mode is {mode}"
        raise invalid(f"{given}; {chip.family} takes only 0, 0 and 1")
    dim = kit.normal_axis("dim", dim, self.rank)
    if not 0 <= batchDims <= dim or self.shape[:batchDims] != index.shape[:batchDims]:
        given = f"batchDims is {batchDims}, self is {self} and index is {index}"
        raise invalid(f"{given}; it counts sizes that both start with, up to dim")
    return dim


def _check_gather_v3(
    self: TensorInfo, dim: int, index: TensorInfo, batchDims: int, out: TensorInfo
) -> None:
    kit.require_shape(out, self.shape and resized(self.shape, dim, *index.shape[batchDims:]))
    kit.stop_if_empty(self, index)
    if not self.rank:
        kit.require_result_shape(out, index.shape)


@mover(
    "aclnnGatherV3",
    "aclnn_gather_v3.h",
    Input("self", kit.NUMBERS, ranks=range(9)),
    kit.Value("dim"),
    kit.Indices("index", ranks=range(9)),
    kit.Value("batchDims"),
    kit.Value("mode"),
    Output("out"),
    checks=[kit.provide("dim", _batched_axis), _check_gather_v3],
    max_rank=15,
    products=kit.SINCE_A2,
)
def gather_v3(
    self: Array, dim: int, index: Array, batchDims: int, into: Array, launch: kit.Launch
) -> Array:
    """As aclnnGatherV2, for each batch of the leading dimensions. The mode only tunes speed."""
    self = np.atleast_1d(self)
    positions = kit.checked("index", index, self.shape[dim])  # unlike V2, none may be negative
    if not batchDims:
        return take_slices(launch, "self", self, dim, positions, into)
    batches = np.indices(index.shape, sparse=True)[:batchDims]
    places = elements(np.moveaxis(self, dim, batchDims), [*batches, positions])
    places.mark_read(launch, "self", self)
    taken = places.values().reshape(*index.shape, *places.view.shape[1:])
    between = range(index.ndim, index.ndim + dim - batchDims)
    return np.moveaxis(taken, between, range(batchDims, dim))


def _check_select(self: TensorInfo, dim: int, index: TensorInfo, out: TensorInfo) -> None:
    if not self.rank:
        kit.require_shape(out, ())
    kit.stop_if_empty(self, index)
    if self.rank:
        kit.require_shape(out, resized(self.shape, dim, index.size))
    else:
        kit.require_result_shape(out, index.shape)


@mover(
    "aclnnIndexSelect",
    "aclnn_index_select.h",
    Input("self", kit.NUMBERS | kit.WIDE_UNSIGNED),
    kit.Axis("dim"),
    kit.Indices("index", ranks=(0, 1)),
    Output("out"),
    checks=[kit.plain_format("self", "index", "out"), _check_select],
)
def index_select(self: Array, dim: int, index: Array, into: Array, launch: kit.Launch) -> Array:
    """Slices along one dimension."""
    return take_slices(
        launch, "self", self, dim, kit.checked("index", index, self.shape[dim]), into
    )


def _check_gather(self: TensorInfo, dim: int, index: TensorInfo) -> None:
    if max(self.rank, 1) != max(index.rank, 1):
        raise invalid(f"index is {index}; it needs as many dimensions as self {self}")
    if index.size:
        check_extents(index, self, but=dim)
        kit.require_not_empty(self)


def _gather_wraps(self: TensorInfo, dim: int, index: TensorInfo, chip: kit.Chip) -> bool:
    """The 950's gather_elements.h does not, but aclnn_gather.cpp has another kernel for rows."""
    is_expanded = index.strides == (1, 0) and len(index.storage_shape) == 1
    takes_rows = is_expanded and dim == 0 and index.shape[1:] == self.shape[1:]
    is_on_cpu = self.dtype is DType.DOUBLE  # gather_elements.cpp
    return takes_rows or is_on_cpu or not chip.has_register_kernels


@mover(
    "aclnnGather",
    "aclnn_gather.h",
    Input("self", more_on_950(PLAIN | kit.WIDE_UNSIGNED, ALL_FLOAT8 - {DType.HIFLOAT8})),
    kit.Axis("dim", const=True),
    IndicesOrEmpty("index"),
    Output("out", shape="index"),
    checks=[_check_gather, kit.provide("wraps", _gather_wraps)],
    products=kit.A2_AND_A3,
)
def gather(self: Array, dim: int, index: Array, wraps: bool, launch: kit.Launch) -> Array:
    """Elements whose position along one dimension is given by index."""
    positions = np.atleast_1d(kit.checked("index", index, self.shape[dim], wraps=True))
    if not wraps and index.min() < 0:
        launch.warn_of_product(f"index holds {index.min()}; the 950 does not count from the end")
    places = along_index(self, dim, positions)
    places.mark_read(launch, "self", self)
    return places.values().reshape(index.shape)


def _check_take(self: TensorInfo, index: TensorInfo) -> None:
    if index.size:
        kit.require_not_empty(self)


@mover(
    "aclnnTake",
    "aclnn_take.h",
    Input("self", kit.NUMBERS | kit.WIDE_UNSIGNED),
    kit.Indices("index", ranks=range(9)),
    Output("out", shape="index"),
    checks=[_check_take, kit.plain_format("self", "index", "out")],
    masks="self",
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_910,
)
def take(self: Array, index: Array, launch: kit.Launch) -> Array:
    """Elements by their row-major position."""
    places = at_flat(np.atleast_1d(self), kit.checked("index", index, self.size, wraps=True))
    places.mark_read(launch, "self", self)
    return places.values().reshape(index.shape)


def _check_index(
    self: TensorInfo,
    indices: tuple[TensorInfo, ...],
    out: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    kit.stop_if_empty(self, out)
    given = [each for each in indices if each.size]
    if self.rank and not given:  # aclnn_index.cpp takes the first of them, without a check
        raise kit.refused("indices has no tensor with elements; a card requires one")
    rank = self.rank + (given[0].rank if given else 0) - len(given)
    if rank < 0:
        raise invalid(f"indices has {len(given)} tensors, which is too many for self {self}")
    if rank > 8:
        raise invalid(f"indices select {rank} dimensions from self {self}; at most 8 are allowed")
    shapes, dtypes = {each.shape for each in given}, {each.dtype for each in given}
    is_on_cpu = len(shapes) > 1 or DType.BOOL in dtypes or self.dtype in _INDEXED_ON_CPU
    if self.dtype is DType.COMPLEX64 and is_on_cpu:
        raise kit.refused(
            "self is COMPLEX64, for which a card requires integer indices of one shape"
        )
    if chip.has_register_kernels and not is_on_cpu:
        warn_of_index(self, indices, planning)
    if not self.rank and (is_on_cpu or not chip.has_register_kernels):
        kit.require_result_shape(out, ())  # self is copied: aclnn_index.cpp
    # With whole dimensions first and short slices, an older card works out the shape itself.
    whole, tail = len(indices) - len(given), self.shape[len(indices) :]
    is_transposed = given and whole and all(each.size for each in indices[whole:])
    if (
        is_transposed
        and math.prod(tail) < _SHORT_SLICE
        and not (is_on_cpu or chip.has_register_kernels)
    ):
        kit.require_result_shape(out, (*self.shape[:whole], *given[0].shape, *tail))


def _warn_of_bound(launch: kit.Launch, name: str, index: Array, bound: int) -> None:
    """For its range check, aclnn_index.cpp counts a mask of any rank as one dimension."""
    if (beyond := index[(index < -bound) | (index >= bound)]).size:
        launch.warn_of_product(
            f"{name} holds {beyond[0]}; after a mask of several dimensions, this product checks "
            f"it against the size of an earlier dimension, {bound}, and faults"
        )


def _key(
    self: Array, indices: list[Array], chip: kit.Chip, launch: kit.Launch
) -> list[Array | None]:
    """An array of positions for each dimension, or None for one that is taken whole."""
    key: list[Array | None] = []
    for entry, index in enumerate(indices):
        name, sizes = f"indices[{entry}]", self.shape[len(key) :]
        if not sizes:
            raise kit.device_error(f"{name} addresses dimension {len(key)}, which self lacks")
        if not index.size:
            key.append(None)
        elif index.dtype != bool:
            key.append(kit.checked(name, index, sizes[0], wraps=True))
            if len(key) > entry + 1 and chip.has_buffer_kernels:
                _warn_of_bound(launch, name, index, self.shape[entry])
        elif (mask := np.atleast_1d(index)).shape == sizes[: mask.ndim]:
            key += mask.nonzero()
        else:
            raise kit.device_error(
                f"{name} is a mask of shape {list(mask.shape)}, but from dimension {len(key)} on, "
                f"self has {list(sizes)}"
            )
    return key + [None] * (self.ndim - len(key))


@mover(
    "aclnnIndex",
    "aclnn_index.h",
    Input("self", more_on_950(PLAIN, kit.dtypes("COMPLEX64")), ranks=range(9)),
    kit.InputList("indices", kit.dtypes("INT32 INT64 BOOL"), ranks=range(9), promotes=False),
    Output("out", any_shape=True),
    checks=[kit.plain_format("self", "indices", "out"), _check_index],
    max_rank=kit.ANY_RANK,
    products=kit.EVERY_PRODUCT,
)
def index(
    self: Array, indices: list[Array], out: TensorInfo, chip: kit.Chip, launch: kit.Launch
) -> Array:
    """self[indices], with positions or masks. An empty index takes a whole dimension."""
    # The vendor's phase 1 trusts these shapes, so a wrong one is a fault of the run.
    self = np.atleast_1d(self)
    key = _key(self, indices, chip, launch)
    given = {axis: each for axis, each in enumerate(key) if each is not None}
    shapes = [each.shape for each in given.values()]
    if (shape := kit.broadcast(*shapes)) is None:
        raise kit.device_error(
            f"indices have the shapes {list(map(list, shapes))}, which do not broadcast"
        )
    window = self[(*(slice(None) if each is None else 0 for each in key), ...)]
    if (size := math.prod(shape) * window.size) != out.size:
        raise kit.device_error(f"indices select {size} elements, but out is {out}")
    starts = np.asarray(sum(each * self.strides[axis] for axis, each in given.items()))
    narrow_input(launch, "self", self, starts, window)
    return self[tuple(slice(None) if each is None else each for each in key)]
