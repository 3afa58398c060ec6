"""Writes, or reduces into, the single elements that an index names."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import A2_AND_A3, SINCE_A2
from aclnn_emu._ops.index.places import (
    IndicesOrEmpty,
    Target,
    Update,
    along_index,
    at_flat,
    check_extents,
    plan_update,
)
from aclnn_emu._ops.old_kit import (
    COMPLEX,
    NUMBERS,
    Arguments,
    Array,
    Bool,
    Category,
    DType,
    Indices,
    InOut,
    Input,
    Launch,
    NothingToDo,
    Output,
    ScalarInput,
    Value,
    checked,
    invalid,
    left_out,
    normal_axis,
    not_empty,
    refused,
)
from aclnn_emu._ops.shape.moving import mover, read_part, require_room

_ADD, _MEAN = 1, 5
# Any other value of `reduce` replaces.
_REDUCTIONS: dict[int, np.ufunc] = {
    _ADD: np.add,
    2: np.multiply,
    3: np.maximum,
    4: np.minimum,
    _MEAN: np.add,
}
_GAPS = "max and min of complex numbers; the mean of BOOL"


def _check_scatter(a: Arguments) -> None:
    self, index = a.self, a.index
    if not index.size:
        require_room("out", a.out, self.shape, refused)
        return
    for name in ("index", "src") if "src" in a else ("index",):
        ranks = {self.rank, a[name].rank}
        if len(ranks) > 1 and not (
            ranks == {0, 1} and (a.chip.has_register_kernels or "src" not in a)
        ):
            raise invalid(
                f"{name} is {a[name]}; it needs as many dimensions as {a.name_of('self')} {self}"
            )
    require_room("out", a.out, self.shape, invalid if a.out.rank else refused)
    a.dim = normal_axis("dim", a.dim, self.rank)
    check_extents(a, "self", but=a.dim)
    if "src" in a:
        check_extents(a, "src")
        if index.size > a.src.size:
            raise refused(f"index is {index}, which exceeds src {a.src}")
    reduce, category = a.reduce if "reduce" in a else _ADD, self.dtype.category
    is_ordering = reduce in (3, 4) and category is Category.COMPLEX
    if is_ordering or (reduce == _MEAN and category is Category.BOOL):
        raise left_out(f"reduce {reduce} on {self.dtype}")


def _check_value(a: Arguments) -> None:
    if a.value.dtype.category is Category.COMPLEX and a.self.dtype not in COMPLEX:
        raise invalid(f"value has dtype {a.value.dtype}; for {a.self.dtype} it must be real")


def _check_reduction(a: Arguments) -> None:
    is_float_sum = a.self.dtype is DType.FLOAT and a.reduce == _ADD and a.includeSelf
    if a.chip.has_buffer_kernels and not is_float_sum:
        raise invalid(
            f"{a.name_of('self')} has dtype {a.self.dtype}, reduce is {a.reduce} and includeSelf "
            f"is {a.includeSelf:d}; {a.family} takes only FLOAT, 1 and 1"
        )


def _scatter(
    self: Array,
    dim: int,
    index: Array,
    values: Any,
    reduce: int = _ADD,
    includes_old: bool = True,
    *,
    into: Array,
    update: Update,
    launch: Launch,
) -> Array:
    if not index.size:
        return self
    target = Target(launch, update, self, into.reshape(self.shape))
    positions = np.atleast_1d(checked("index", index, target.array.shape[dim]))
    places = along_index(target.array, dim, positions)
    if np.ndim(values):
        used = values[tuple(map(slice, positions.shape))]
        values = read_part(launch, "src", values, used).reshape(-1)
    if reduce in _REDUCTIONS:
        ufunc, averages = _REDUCTIONS[reduce], reduce == _MEAN
        numbers = update.numbers(values)
        target.combine(places, numbers, ufunc, includes_old=includes_old, averages=averages)
    else:
        target.write(places, values, positions.shape)
    return into


_PLACES = Input("self", NUMBERS), Value("dim"), IndicesOrEmpty("index")
_DATA = "self", "src", "out"

mover(
    "aclnnScatter",
    "aclnn_scatter.h",
    *_PLACES,
    Input("src"),
    Value("reduce"),
    Output("out"),
    data=_DATA,
    rules=[_check_scatter, plan_update],
    elementwise=True,
    products=SINCE_A2,
    summary="Writes (reduce 0), adds (1) or multiplies (2) src, at positions along one dimension.",
)(_scatter).in_place()
mover(
    "aclnnScatterValue",
    "aclnn_scatter.h",
    *_PLACES,
    ScalarInput("value"),
    Value("reduce"),
    Output("out"),
    scalars=("value",),
    rules=[_check_value, _check_scatter, plan_update],
    elementwise=True,
    products=SINCE_A2,
    summary="As aclnnScatter, with one value.",
)(_scatter).in_place()
mover(
    "aclnnScatterAdd",
    "aclnn_scatter_add.h",
    *_PLACES,
    Input("src"),
    Output("out"),
    data=_DATA,
    rules=[_check_scatter, plan_update],
    elementwise=True,
    products=SINCE_A2,
    summary="Adds src at positions along one dimension.",
)(_scatter)
mover(
    "aclnnScatterReduce",
    "aclnn_scatter_reduce.h",
    *_PLACES,
    Input("src"),
    Value("reduce", choices=range(6)),
    Bool("includeSelf"),
    Output("out"),
    data=_DATA,
    rules=[_check_reduction, _check_scatter, plan_update],
    elementwise=True,
    products=A2_AND_A3,
    summary="As aclnnScatter, also with max (3), min (4) and mean (5), and with or without self.",
    gaps=_GAPS,
)(_scatter).in_place()


def _check_put(a: Arguments) -> None:
    if a.accumulate and a.self.dtype is DType.BF16:
        raise invalid("selfRef has dtype BF16, which cannot accumulate")
    if a.index.size != a.source.size:
        raise invalid(f"index is {a.index} and source is {a.source}; they need as many elements")
    if not a.index.size:
        raise NothingToDo


@mover(
    "aclnnInplacePut",
    "aclnn_put.h",
    InOut("selfRef", NUMBERS, alias="self"),
    Indices("index"),
    Input("source"),
    Bool("accumulate"),
    data=("self", "source"),
    rules=[_check_put, not_empty("self"), plan_update],
)
def put(
    self: Array,
    index: Array,
    source: Array,
    adds: bool,
    *,
    into: Array,
    update: Update,
    launch: Launch,
) -> Array:
    """Writes or adds at row-major positions."""
    target = Target(launch, update, self, into)
    places = at_flat(target.array, checked("index", index, self.size, wraps=True))
    if adds:
        target.combine(places, update.numbers(source.reshape(-1)), np.add)
    else:
        target.write(places, source.reshape(-1), index.shape)
    return into
