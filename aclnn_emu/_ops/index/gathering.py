"""Reads at the places that indices name."""

import math

import numpy as np

from aclnn_emu._base.products import A2_AND_A3, EVERY_PRODUCT, SINCE_910
from aclnn_emu._ops.index.places import IndicesOrEmpty, along_index, at_flat, check_extents, slices
from aclnn_emu._ops.old_kit import (
    NUMBERS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    DType,
    Indices,
    Input,
    InputList,
    Launch,
    Layout,
    NothingToDo,
    Output,
    broadcast,
    checked,
    dtypes,
    fault,
    invalid,
    not_empty,
    plain_format,
    refused,
    require_shape,
)
from aclnn_emu._ops.shape.moving import (
    ALL_FLOAT8,
    PLAIN,
    along,
    more_on_950,
    mover,
    narrow_input,
    require_room,
    resized,
)


def take_slices(
    launch: Launch, name: str, table: Array, dim: int, positions: Array, into: Array
) -> Array:
    slices(table, dim, positions).mark_read(launch, name, table)
    if table.flags.carray and into.flags.carray:  # else `take` would first copy the whole table
        shape = resized(table.shape, dim, *positions.shape)
        table.take(positions, dim, into.reshape(shape), "clip")
        return into
    taken: Array = table[along(dim, positions)]
    return taken


def _check_gather_v2(a: Arguments) -> None:
    self, index = a.self, a.index
    require_shape("out", a.out, self.shape and resized(self.shape, a.dim, *index.shape or [1]))
    if not (self.size and index.size):
        raise NothingToDo
    if not self.rank:
        require_room("out", a.out, index.shape, refused)


@mover(
    "aclnnGatherV2",
    "aclnn_gather_v2.h",
    Input("self", more_on_950(NUMBERS, dtypes("UINT16")), ranks=range(9)),
    Axis("dim"),
    Indices("index", ranks=range(9)),
    Output("out"),
    rules=[_check_gather_v2],
    max_rank=15,
)
def gather_v2(self: Array, dim: int, index: Array, *, into: Array, launch: Launch) -> Array:
    """Slices along one dimension, which the dimensions of index replace."""
    positions = checked("index", index, self.shape[dim], wraps=True)
    return take_slices(launch, "self", self, dim, positions, into)


def _check_select(a: Arguments) -> None:
    self, index = a.self, a.index
    if not self.rank:
        require_shape("out", a.out, ())
    if not (self.size and index.size):
        raise NothingToDo
    if self.rank:
        require_shape("out", a.out, resized(self.shape, a.dim, index.size))
    else:
        require_room("out", a.out, index.shape, refused)


@mover(
    "aclnnIndexSelect",
    "aclnn_index_select.h",
    Input("self", NUMBERS | WIDE_UNSIGNED),
    Axis("dim"),
    Indices("index", ranks=(0, 1)),
    Output("out"),
    rules=[plain_format("self", "index", "out"), _check_select],
)
def index_select(self: Array, dim: int, index: Array, *, into: Array, launch: Launch) -> Array:
    """Slices along one dimension."""
    return take_slices(launch, "self", self, dim, checked("index", index, self.shape[dim]), into)


def _check_gather(a: Arguments) -> None:
    self, index = a.self, a.index
    if max(self.rank, 1) != max(index.rank, 1):
        raise invalid(f"index is {index}; it needs as many dimensions as self {self}")
    if index.size:
        check_extents(a, "self", but=a.dim)
        not_empty("self")(a)


@mover(
    "aclnnGather",
    "aclnn_gather.h",
    Input("self", more_on_950(PLAIN | WIDE_UNSIGNED, ALL_FLOAT8 - {DType.HIFLOAT8})),
    Axis("dim", const=True),
    IndicesOrEmpty("index"),
    Output("out", shape="index"),
    rules=[_check_gather],
    products=A2_AND_A3,
)
def gather(self: Array, dim: int, index: Array, *, launch: Launch) -> Array:
    """Elements whose position along one dimension is given by index."""
    positions = np.atleast_1d(checked("index", index, self.shape[dim], wraps=True))
    places = along_index(self, dim, positions)
    places.mark_read(launch, "self", self)
    return places.values()


def _check_take(a: Arguments) -> None:
    if a.index.size:
        not_empty("self")(a)


@mover(
    "aclnnTake",
    "aclnn_take.h",
    Input("self", NUMBERS | WIDE_UNSIGNED),
    Indices("index", ranks=range(9)),
    Output("out", shape="index"),
    rules=[_check_take, plain_format("self", "index", "out")],
    max_rank=25,
    products=SINCE_910,
)
def take(self: Array, index: Array, *, launch: Launch) -> Array:
    """Elements by their row-major position."""
    places = at_flat(np.atleast_1d(self), checked("index", index, self.size, wraps=True))
    places.mark_read(launch, "self", self)
    return places.values()


def _check_index(a: Arguments) -> None:
    if not (a.self.size and a.out.size):
        raise NothingToDo
    given = [each for each in a.indices if each.size]
    rank = a.self.rank + (given[0].rank if given else 0) - len(given)
    if rank > 8:
        raise invalid(f"indices select {rank} dimensions from self {a.self}; at most 8 are allowed")


def _key(self: Array, indices: list[Array]) -> list[Array | None]:
    """An array of positions for each dimension, or None for one that is taken whole."""
    key: list[Array | None] = []
    for entry, index in enumerate(indices):
        name, sizes = f"indices[{entry}]", self.shape[len(key) :]
        if not sizes:
            raise fault(f"{name} addresses dimension {len(key)}, which self lacks")
        if not index.size:
            key.append(None)
        elif index.dtype != bool:
            key.append(checked(name, index, sizes[0], wraps=True))
        elif (mask := np.atleast_1d(index)).shape == sizes[: mask.ndim]:
            key += mask.nonzero()
        else:
            raise fault(
                f"{name} is a mask of shape {list(mask.shape)}, but from dimension {len(key)} on, "
                f"self has {list(sizes)}"
            )
    return key + [None] * (self.ndim - len(key))


@mover(
    "aclnnIndex",
    "aclnn_index.h",
    Input("self", more_on_950(PLAIN, dtypes("COMPLEX64"))),
    InputList("indices", dtypes("INT32 INT64 BOOL"), promotes=False),
    Output("out"),
    rules=[plain_format("self", "indices", "out"), _check_index],
    products=EVERY_PRODUCT,
)
def index(self: Array, indices: list[Array], *, out: Layout, launch: Launch) -> Array:
    """self[indices], with positions or masks. An empty index takes a whole dimension."""
    # The vendor's phase 1 trusts these shapes, so a wrong one is a fault of the run.
    self = np.atleast_1d(self)
    key = _key(self, indices)
    given = {axis: each for axis, each in enumerate(key) if each is not None}
    shapes = [each.shape for each in given.values()]
    if (shape := broadcast(*shapes)) is None:
        raise fault(f"indices have the shapes {list(map(list, shapes))}, which do not broadcast")
    window = self[(*(slice(None) if each is None else 0 for each in key), ...)]
    if (size := math.prod(shape) * window.size) != out.size:
        raise fault(f"indices select {size} elements, but out is {out}")
    starts = np.asarray(sum(each * self.strides[axis] for axis, each in given.items()))
    narrow_input(launch, "self", self, starts, window)
    return self[tuple(slice(None) if each is None else each for each in key)]
