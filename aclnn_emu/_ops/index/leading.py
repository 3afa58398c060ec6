"""Reads and updates the slices that indices name in the leading dimensions, as TensorFlow does.

An index is one position in the first dimension or, in the Nd forms, a row of several.
"""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.index import narrow_sums
from aclnn_emu._ops.index.places import (
    Places,
    Target,
    Update,
    check_row_length,
    check_rows_to_replace,
    elements,
    plan_update,
    slices,
)
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid
from aclnn_emu._ops.moving import PLAIN, more_on_950, mover

_RANKS = range(1, 9)
_MOST_SLICES = (1 << 31) - 1
_REDUCED = kit.dtypes("FLOAT FLOAT16 INT8 INT32 UINT8")
_GATHERED = more_on_950(
    kit.FLOATS | kit.dtypes("INT8 INT32 INT64 UINT8 BOOL"), PLAIN | kit.WIDE_UNSIGNED
)


def _named_by_rows(self: TensorInfo, index: TensorInfo) -> Shape | None:
    """The shape of all the slices, unless a row is too long for the tensor."""
    if not index.rank or index.shape[-1] > self.rank:
        return None
    return index.shape[:-1] + self.shape[index.shape[-1] :]


def _named_by_positions(self: TensorInfo, index: TensorInfo) -> Shape:
    return index.shape + self.shape[1:]


def _at_rows(tensor: Array, index: Array, *, wraps: bool = False) -> Places:
    coordinates = [
        kit.checked(f"indices[..., {axis}]", index[..., axis], size, wraps=wraps)
        for axis, size in enumerate(tensor.shape[: index.shape[-1]])
    ]
    return elements(tensor, coordinates)


def _at_positions(tensor: Array, index: Array) -> Places:
    return slices(tensor, 0, kit.checked("indices", index, len(tensor)))


def _for_each(places: Places, updates: Array) -> Array:
    return updates.reshape(-1, *places.view.shape[1:])[: places.positions.size]


def _check_rows(slices: TensorInfo, self: TensorInfo, index: TensorInfo, shortest: int) -> None:
    shape = _named_by_rows(self, index)
    if shape is None or index.shape[-1] < shortest:
        allowed = f"{shortest} to {self.rank}, the rank of {self.name}"
        raise invalid(f"indices is {index}; its last size must be {allowed}")
    kit.require_shape(slices, shape)
    kit.stop_if_empty(self, index)


@mover(
    "aclnnGatherNd",
    "aclnn_gather_nd.h",
    Input("self", _GATHERED, ranks=_RANKS),
    kit.Indices("indices", ranks=_RANKS, alias="index"),
    kit.Bool("negativeIndexSupport", alias="wraps"),
    Output("out"),
    fixed={"shortest": 1},
    checks=[kit.given(_check_rows, "out")],
    max_rank=14,
    products=kit.SINCE_A2,
)
def gather_nd(self: Array, index: Array, wraps: bool, out: TensorInfo, launch: kit.Launch) -> Array:
    """The slices that the rows of indices name."""
    places = _at_rows(self, index, wraps=wraps)
    places.mark_read(launch, "self", self)
    return places.values().reshape(out.shape)


@mover(
    "aclnnScatterNd",
    "aclnn_scatter_nd.h",
    Input("data", kit.FLOATS | kit.BOOL, ranks=_RANKS, alias="self"),
    kit.Indices("indices", ranks=_RANKS, alias="index"),
    Input("updates", ranks=_RANKS),
    Output("out"),
    data=("self", "updates", "out"),
    fixed={"shortest": 0},
    checks=[
        kit.same_shape("self", "out"),
        kit.given(_check_rows, "updates"),
        check_rows_to_replace,
        kit.keeps_format("self", "out"),
        plan_update(),
    ],
    may_alias=True,
    copies="self updates",
    products=kit.SINCE_A2,
)
def scatter_nd(
    self: Array, index: Array, updates: Array, into: Array, update: Update, launch: kit.Launch
) -> Array:
    """Replaces the slices that the rows of indices name. Without indices it writes nothing."""
    target = Target(launch, update, self, into)
    places = _at_rows(target.array, index)
    target.write(places, _for_each(places, updates), index.shape[:-1])
    return into


def _reduce(
    self: Array,
    index: Array,
    updates: Array,
    has_rows: bool,
    ufunc: np.ufunc,
    is_narrow: bool,
    into: Array,
    update: Update,
    launch: kit.Launch,
) -> Array:
    target = Target(launch, update, self, into)
    places = (_at_rows if has_rows else _at_positions)(target.array, index)
    values = update.numbers(_for_each(places, updates))
    if ufunc is np.divide and values.dtype.kind != "f":
        values = _divisors(values, launch)
    target.combine(places, values, ufunc, is_narrow=is_narrow)
    return into


def _divisors(integers: Array, launch: kit.Launch) -> Array:
    """In double precision, truncating the last quotient is the same as truncating each."""
    if not integers.all():
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, "updates holds an integer 0; it is skipped")
    return np.where(integers == 0, 1.0, integers)


def _has_rows(self: TensorInfo, index: TensorInfo, updates: TensorInfo, chip: kit.Chip) -> bool:
    has_rows = updates.shape == _named_by_rows(self, index)
    if not has_rows:
        for each in self, index, updates:
            kit.require_rank_at_most(each.name, each, kit.MAX_RANK)
        kit.require_shape(updates, _named_by_positions(self, index))
        if not index.rank or not self.rank or (index.size and not self.shape[0]):
            given = f"varRef is {self} and indices is {index}"
            raise invalid(f"{given}; both need a dimension, and an index needs a slice to name")
    kit.stop_if_empty(self, index)
    if has_rows:
        check_row_length(index, chip)
    return has_rows


def _note_last_copy(self: TensorInfo, planning: kit.Planning) -> None:
    if self.dtype is not kit.DType.BF16:  # which is summed in a FLOAT copy
        kit.note_copy_onto_itself(planning, self)


mover(
    "aclnnTfScatterAdd",
    "aclnn_tf_scatter_add.h",
    kit.InOut("varRef", _REDUCED | kit.FLOATS, alias="self"),
    kit.Indices("indices", alias="index"),
    Input("updates"),
    data=("self", "updates"),
    fixed={"ufunc": np.add},
    checks=[
        kit.only_on(kit.SINCE_910),
        kit.provide("has_rows", _has_rows),
        kit.provide("is_narrow", narrow_sums.in_tf_scatter_add),
        _note_last_copy,
        plan_update("self"),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    summary="Adds to slices, named by positions or by rows as the shape of updates tells.",
)(_reduce)


def _check_positions(self: TensorInfo, index: TensorInfo, updates: TensorInfo) -> None:
    """A varRef without dimensions is one slice: scatter_reduce_common_tiling.cpp."""
    kit.stop_if_empty(self)
    for each in self, index, updates:
        if each.rank > kit.MAX_RANK:
            raise kit.tiling_error(f"{each.name} is {each}; it can have at most 8 dimensions")
    shape = _named_by_positions(self, index)
    if updates.shape != shape if self.rank else updates.size < index.size:
        given = f"varRef is {self}, indices is {index} and updates is {updates}"
        raise kit.tiling_error(f"{given}; updates needs a slice of varRef for each index")
    if self.rank and self.shape[0] > _MOST_SLICES:
        raise kit.tiling_error(f"varRef is {self}; its first size must fit INT32")
    kit.stop_if_empty(index)


for _name, _ufunc, _verb in (
    ("Max", np.maximum, "Raises slices to"),
    ("Min", np.minimum, "Lowers slices to"),
    ("Mul", np.multiply, "Multiplies slices by"),
    ("Div", np.divide, "Divides slices by"),
):
    mover(
        f"aclnnScatter{_name}",
        "",
        kit.InOut("varRef", _REDUCED, alias="self"),
        kit.Indices("indices", alias="index"),
        Input("updates"),
        kit.Bool("useLocking"),
        data=("self", "updates"),
        fixed={"ufunc": _ufunc, "has_rows": False, "is_narrow": False},
        checks=[_check_positions, plan_update("self")],
        max_rank=kit.ANY_RANK,
        products="950",
        summary=f"{_verb} those of updates. As the vendor documents, useLocking has no effect.",
    )(_reduce)
