"""Writes, or reduces into, the single elements that an index names."""

import math
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.index import narrow_sums
from aclnn_emu._ops.index.places import (
    IndicesOrEmpty,
    Target,
    Update,
    along_index,
    at_flat,
    check_extents,
    plan_update,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid
from aclnn_emu._ops.moving import PLAIN, mover, read_part

_ADD, _MULTIPLY, _MEAN = 1, 2, 5
# Any other value of `reduce` replaces.
_REDUCTIONS: dict[int, np.ufunc] = {
    _ADD: np.add,
    _MULTIPLY: np.multiply,
    3: np.maximum,
    4: np.minimum,
    _MEAN: np.add,
}
_GAPS = "max and min of complex numbers; the mean of BOOL"
# The dtypes of the card's own kernels (the vendor's scatter_elements.cpp); the AI CPU has the rest.
_BEFORE_950 = kit.FLOATS | kit.dtypes("INT8 UINT8 INT32")
_ON_950 = {0: PLAIN, _ADD: PLAIN - {DType.DOUBLE}, _MULTIPLY: kit.FLOATS | kit.INTEGERS}
_LONGEST_ROW_ON_310P = 47999
_MOST_SORTED = 1 << 24
_SORTED_BYTES_ON_950 = 256


def _check_scatter(
    self: TensorInfo,
    dim: int,
    index: TensorInfo,
    src: TensorInfo | None,
    reduce: int,
    out: TensorInfo,
    chip: kit.Chip,
) -> int:
    """Returns dim, as an axis."""
    if not index.size:
        kit.require_result_shape(out, self.shape)
        return dim
    kit.require_rank_at_most(self.name, self, kit.MAX_RANK)
    for each in filter(None, (index, src)):
        ranks = {self.rank, each.rank}
        if len(ranks) > 1 and not (ranks == {0, 1} and chip.has_register_kernels):
            raise invalid(
                f"{each.name} is {each}; it needs as many dimensions as {self.name} {self}"
            )
    (kit.require_shape if out.rank else kit.require_result_shape)(out, self.shape)
    dim = kit.normal_axis("dim", dim, self.rank)
    check_extents(index, self, but=dim)
    if src:
        check_extents(index, src)
        if index.size > src.size:
            raise kit.refused(f"index is {index}, which exceeds src {src}")
    elif index.size > 1 and not self.rank:  # then aclnn_scatter.cpp does not broadcast the value
        raise kit.refused(f"index is {index}; for {self.name} {self} it must have one element")
    if chip.has_buffer_kernels and self.dtype in _BEFORE_950 and not self.size:
        raise kit.refused(f"{self.name} is {self}; with an index, it cannot be empty")
    is_ordering = reduce in (3, 4) and self.dtype.category is kit.Category.COMPLEX
    if is_ordering or (reduce == _MEAN and self.dtype is DType.BOOL):
        raise kit.left_out(f"reduce {reduce} on {self.dtype}")
    return dim


def _runs_on_950_cores(dtype: DType, reduce: int, chip: kit.Chip) -> bool:
    mode = reduce if reduce in _REDUCTIONS else 0
    return chip.has_register_kernels and dtype in _ON_950.get(mode, ())


def _writes_self(
    self: TensorInfo,
    dim: int,
    index: TensorInfo,
    src: TensorInfo | None,
    reduce: int,
    chip: kit.Chip,
) -> bool:
    """Whether the kernel works in the tensor that it is given."""
    if chip.has_register_kernels:
        return _runs_on_950_cores(self.dtype, reduce, chip)
    if self.dtype not in _BEFORE_950 or dim < self.rank - 1:
        return False
    if chip.has_buffer_kernels:
        return self.shape[1:-1] == index.shape[1:-1] == (src or index).shape[1:-1]
    fits = (
        self.rank == index.rank == 2
        and index.shape[0] > 2
        and self.shape[1] <= _LONGEST_ROW_ON_310P
    )
    return chip.has_ported_kernels and fits and reduce not in _REDUCTIONS.keys() - {_ADD}


def _check_last_copy(
    self: TensorInfo,
    index: TensorInfo,
    out: TensorInfo,
    writes_self: bool,
    takes_rows: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    starts_as_nd = chip.has_register_kernels or (chip.has_split_cores and self.dtype in _BEFORE_950)
    if takes_rows or not (index.size and starts_as_nd):
        kit.require_result_format(self, out)
    if self.name == out.name and (writes_self or not index.size):
        kit.note_copy_onto_itself(planning, out)


def _misreading(index: TensorInfo, src: TensorInfo | None) -> str | None:
    """What the A2's kernel for whole rows gets wrong with this expanded index."""
    batches, length = index.shape[:2]
    first = 1 if batches > 1 else -1
    if src and src.shape[first:] != index.shape[first:]:
        return f"takes whole rows of src, {src}, and not only the part under the index"
    if index.rank == 2 or batches == 1:
        return None
    if index.strides[0] != length:  # aclnn_scatter.cpp slices the storage
        return f"ignores the first stride, and takes it for {length}"
    # linear_index.h finds a position's batch with a reciprocal in FLOAT, and rounds down.
    numbers = np.arange(batches, dtype=np.float32)
    if (is_early := numbers * length * (1 / np.float32(length)) < numbers).any():
        return f"puts the row for index[{is_early.argmax()}, 0] in the wrong place"
    return None


def _is_expanded(self: TensorInfo, dim: int, index: TensorInfo) -> bool:
    """Whether aclnn_scatter.cpp sees that the index names whole rows."""
    return (
        index.rank in (2, 3)
        and index.strides[-2:] == (1, 0)
        and index.strides[0] != 0
        and len(index.storage_shape) == 1
        and dim not in (-1, self.rank - 1)
    )


def _takes_rows(
    self: TensorInfo,
    dim: int,
    index: TensorInfo,
    src: TensorInfo | None,
    reduce: int,
    is_expanded: bool,
    chip: kit.Chip,
) -> bool:
    """Whether aclnn_scatter.cpp picks a kernel for whole rows. It goes by `dim` as it was given."""
    if index.strides[-1:] != (0,) or not index.size or self.dtype not in _BEFORE_950:
        return False
    if chip.has_buffer_kernels:
        return is_expanded and math.prod(index.shape[:-1]) < _MOST_SORTED
    fits = index.shape == (src or index).shape and index.shape[1:] == self.shape[1:]
    if not (chip.has_register_kernels and fits and index.strides[0] == 1):
        return False
    if reduce in _REDUCTIONS:
        return reduce == _ADD and is_expanded and index.rank == 2
    return dim == 0 and not (index.is_contiguous or any(index.strides[1:]))


def _replaces_rows(
    index: TensorInfo,
    src: TensorInfo | None,
    reduce: int,
    takes_rows: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> int:
    """Returns reduce, as the A2's kernel for whole rows takes it."""
    if not (takes_rows and chip.has_buffer_kernels):
        return reduce
    if index.rank == 2:
        planning.note_rewritten(index, "drops its last dimension")
    if fault := _misreading(index, src):
        planning.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"index is {index}, with strides {list(index.strides)}; with such an index "
            f"{chip.family} {fault}",
        )
    if reduce == _ADD or reduce not in _REDUCTIONS:
        return reduce
    planning.warn(
        kit.rules.OPERATOR_UNSPECIFIED,
        f"reduce is {reduce} and index has strides {list(index.strides)}; with such an index "
        f"{chip.family} can only add, so it replaces",
    )
    return 0


def _check_value(self: TensorInfo, value: kit.ScalarInfo) -> None:
    if value.dtype.category is kit.Category.COMPLEX and self.dtype not in kit.COMPLEX:
        raise invalid(f"value has dtype {value.dtype}; for {self.dtype} it must be real")


def _check_reduction(self: TensorInfo, reduce: int, includeSelf: bool, chip: kit.Chip) -> None:
    is_float_sum = self.dtype is DType.FLOAT and reduce == _ADD and includeSelf
    if chip.has_buffer_kernels and not is_float_sum:
        raise invalid(
            f"{self.name} has dtype {self.dtype}, reduce is {reduce} and includeSelf "
            f"is {includeSelf:d}; {chip.family} takes only FLOAT, 1 and 1"
        )


def _warn_of_reduction(
    dtype: DType, reduce: int, includeSelf: bool, chip: kit.Chip, launch: kit.Launch
) -> None:
    """The 950's kernel and scatter_elements_aicpu.cpp only add to self or multiply it."""
    is_basic = reduce in (_ADD, _MULTIPLY) and includeSelf
    if not (is_basic or (chip.has_buffer_kernels and dtype in _BEFORE_950)):
        launch.warn_of_product(
            f"reduce is {reduce}, {'with' if includeSelf else 'without'} self; for {dtype} the "
            f"kernels of {chip.family} always include self, and replace unless reduce is 1 or 2"
        )


def _warn_of_lost_factors(positions: Array, launch: kit.Launch) -> None:
    """The threads of the 950's scatter_elements.h add atomically, but do not multiply so."""
    if np.unique(positions).size < positions.size:
        launch.warn_of_product(
            "reduce is 2 and index names a place twice; the 950 may then lose a factor, "
            "even in deterministic mode"
        )


def _order_on_950(index: Array, dim: int) -> Array:
    """scatter_elements_deterministic.h sorts an index in runs. The first of a run wins."""
    order = np.arange(index.shape[dim])
    return np.lexsort((-order, order // (_SORTED_BYTES_ON_950 // index.itemsize)))


def _scatter(
    self: Array,
    dim: int,
    index: Array,
    values: Any,
    /,
    reduce: int,
    includeSelf: bool,
    takes_rows: bool,
    is_narrow: bool,
    into: Array,
    update: Update,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    if not index.size:
        return self
    if chip.has_buffer_kernels:  # each of whose kernels writes in the order of the index
        update = update._replace(is_ordered=True)
    target = Target(launch, update, self, into.reshape(self.shape))
    # The vendor's linear_index.h and its AI CPU kernel count a negative index from the end.
    is_950, length = _runs_on_950_cores(update.dtype, reduce, chip), target.array.shape[dim]
    positions = np.atleast_1d(kit.checked("index", index, length, wraps=not is_950))
    if np.ndim(values):
        values = read_part(launch, "src", values, values[tuple(map(slice, positions.shape))])
        if (
            is_950
            and update.is_ordered
            and index.ndim
            and not (takes_rows or reduce in _REDUCTIONS)
        ):
            order = _order_on_950(index, dim)
            positions, values = positions.take(order, dim), values.take(order, dim)
        values = values.reshape(-1)
    places = along_index(target.array, dim, positions)
    if reduce in _REDUCTIONS:
        _warn_of_reduction(update.dtype, reduce, includeSelf, chip, launch)
        if reduce == _MULTIPLY and is_950:
            _warn_of_lost_factors(places.positions, launch)
        ufunc, averages = _REDUCTIONS[reduce], reduce == _MEAN
        numbers = update.numbers(values)
        target.combine(
            places, numbers, ufunc, includes_old=includeSelf, averages=averages, is_narrow=is_narrow
        )
    else:
        target.write(places, values, positions.shape)
    return into


_PLACES = Input("self", kit.NUMBERS), kit.Value("dim"), IndicesOrEmpty("index")
_CHECKS: list[kit.Function] = [
    kit.provide("is_expanded", _is_expanded),
    kit.provide("takes_rows", _takes_rows),
    kit.provide("dim", _check_scatter),
    kit.provide("writes_self", _writes_self),
    _check_last_copy,
    kit.provide("reduce", _replaces_rows),
    kit.provide("is_narrow", narrow_sums.in_scatter),
    plan_update(),
]

scatter = mover(
    "aclnnScatter",
    "aclnn_scatter.h",
    *_PLACES,
    Input("src"),
    kit.Value("reduce"),
    Output("out"),
    data=("self", "src", "out"),
    fixed={"includeSelf": True},
    checks=_CHECKS,
    may_alias=True,
    copies="self",
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    summary="Writes (reduce 0), adds (1) or multiplies (2) src, at positions along one dimension.",
)(_scatter)
scatter.variant(
    "aclnnScatterAdd",
    header="aclnn_scatter_add.h",
    fixed={"reduce": _ADD},
    summary="Adds src at positions along one dimension.",
)
scatter_value = mover(
    "aclnnScatterValue",
    "aclnn_scatter.h",
    *_PLACES,
    kit.ScalarInput("value"),
    kit.Value("reduce"),
    Output("out"),
    scalars=("value",),
    fixed={"src": None, "includeSelf": True},
    checks=[_check_value, *_CHECKS],
    may_alias=True,
    copies="self",
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    summary="As aclnnScatter, with one value.",
)(_scatter)
scatter_reduce = mover(
    "aclnnScatterReduce",
    "aclnn_scatter_reduce.h",
    *_PLACES,
    Input("src"),
    kit.Value("reduce", choices=range(6)),
    kit.Bool("includeSelf"),
    Output("out"),
    data=("self", "src", "out"),
    checks=[_check_reduction, *_CHECKS],
    may_alias=True,
    copies="self",
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
    summary="As aclnnScatter, also with max (3), min (4) and mean (5), and with or without self.",
    gaps=_GAPS,
)(_scatter)
for _each in (scatter, scatter_value, scatter_reduce):
    _each.in_place(copies="")  # it reads only the places that it reduces into


def _check_put(self: TensorInfo, index: TensorInfo, source: TensorInfo, accumulate: bool) -> None:
    if accumulate and self.dtype is DType.BF16:
        raise invalid("selfRef has dtype BF16, which cannot accumulate")
    if index.size != source.size:
        raise invalid(f"index is {index} and source is {source}; they need as many elements")
    kit.stop_if_empty(index)


@mover(
    "aclnnInplacePut",
    "aclnn_put.h",
    kit.InOut("selfRef", kit.NUMBERS, ranks=range(9), alias="self"),
    kit.Indices("index", ranks=range(9)),
    Input("source"),
    kit.Bool("accumulate"),
    data=("self", "source"),
    checks=[
        _check_put,
        kit.not_empty("self"),
        kit.provide("is_narrow", narrow_sums.in_put),
        plan_update("self"),
    ],
    max_rank=kit.ANY_RANK,
)
def put(
    self: Array,
    index: Array,
    source: Array,
    accumulate: bool,
    is_narrow: bool,
    into: Array,
    update: Update,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """Writes or adds at row-major positions."""
    target = Target(launch, update, self, into)
    # The open kernels (scatter_nd_update_simt.h and its kin) pass over a negative index.
    is_open = chip.has_register_kernels or (chip.has_buffer_kernels and not accumulate)
    places = at_flat(target.array, kit.checked("index", index, self.size, wraps=not is_open))
    if accumulate:
        target.combine(places, update.numbers(source.reshape(-1)), np.add, is_narrow=is_narrow)
    else:
        target.write(places, source.reshape(-1), index.shape)
    return into
