"""Copies, adds or fills the slices that an index names along one dimension."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._nn.conversion import compute_type, scalar_as
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.index.places import Target, Update, plan_update, slices
from aclnn_emu._ops.old_kit import (
    FLOATS,
    NUMBERS,
    Arguments,
    Array,
    Axis,
    Category,
    Constraint,
    Indices,
    Input,
    Ints,
    Launch,
    NothingToDo,
    Output,
    ScalarInput,
    Value,
    castable,
    checked,
    done_if_empty,
    dtypes,
    invalid,
    normal_axis,
    refused,
    same_format,
    same_shape,
)
from aclnn_emu._ops.shape.moving import PLAIN, more_on_950, mover, resized

_ADDED_FAST = FLOATS | dtypes("INT16 INT32")
_FILLED = more_on_950(FLOATS | dtypes("INT32 INT64 BOOL"), PLAIN)


def _check_source(a: Arguments) -> None:
    """A tensor without dimensions counts as one of shape [1]."""
    wanted = resized(a.self.shape or (1,), a.dim, a.index.size)
    if (a.source.shape or (1,)) != wanted and not (a.source.rank == 0 and set(wanted) == {1}):
        raise invalid(
            f"source has shape {list(a.source.shape)}; with {a.name_of('self')} {a.self} and index "
            f"{a.index}, it must be {list(wanted)}"
        )


def _source_slices(source: Array, self: Array, dim: int) -> Array:
    return source.reshape(source.shape or (1,) * self.ndim).swapaxes(0, dim)


@mover(
    "aclnnIndexCopy",
    "aclnn_index_copy.h",
    Input("selfRef", more_on_950(NUMBERS, dtypes("UINT32 UINT64")), const=False, alias="self"),
    Axis("dim"),
    Indices("index", ranks=(0, 1)),
    Input("source"),
    Output("outRef", alias="out"),
    data=("self", "source", "out"),
    rules=[
        same_shape("self", "out"),
        _check_source,
        same_format("self", "out"),
        done_if_empty("self", "index"),
        plan_update,
    ],
    elementwise=True,
    products=SINCE_A2,
)
def index_copy(
    self: Array,
    dim: int,
    index: Array,
    source: Array,
    *,
    into: Array,
    update: Update,
    launch: Launch,
) -> Array:
    """Replaces slices with those of source."""
    target = Target(launch, update, self, into)
    places = slices(target.array, dim, checked("index", index, self.shape[dim]))
    target.write(places, _source_slices(source, self, dim), index.shape)
    return into


index_copy.in_place()


def _plan_scaling(a: Arguments) -> None:
    a.working = compute_type(a.self.dtype)
    a.scale = scalar_as(a.alpha, a.working)


def _plan_mode(a: Arguments) -> None:
    """With ACL_OPT_DETERMINISTIC, it is aclnnIndexAdd whatever the mode."""
    self = a.self
    if a.planning.modes.process_deterministic:
        return
    if a.mode == 0:
        if self.dtype not in _ADDED_FAST or self.rank != 2 or a.dim:
            listed = ", ".join(map(str, sorted(_ADDED_FAST)))
            raise refused(
                f"self is {self} and dim is {a.dim}; mode 0 takes only rows of a matrix of {listed}"
            )
        a.scale = np.ones((), a.working)
    elif self.dtype in FLOATS:
        a.working = np.dtype(np.float64)
        a.scale = scalar_as(a.alpha, a.working)


def _check_alpha(a: Arguments) -> None:
    if not a.planning.modes.process_deterministic:
        castable("alpha", "self")(a)


def _index_add(
    self: Array,
    dim: int,
    index: Array,
    source: Array,
    *settled: object,
    scale: Array,
    into: Array,
    update: Update,
    launch: Launch,
) -> Array:
    target = Target(launch, update, self, into)
    places = slices(target.array, dim, checked("index", index, self.shape[dim]))
    values = update.numbers(_source_slices(source, self, dim)).astype(scale.dtype, copy=False)
    target.combine(places, values if scale == 1 else values * scale, np.add)
    return into


_ADD_PARAMETERS = (
    Input("self", PLAIN),
    Axis("dim", const=True),
    Indices("index", ranks=(0, 1)),
    Input("source"),
    ScalarInput("alpha"),
)
_ADD_RULES: list[Constraint] = [
    same_shape("self", "out"),
    _check_source,
    done_if_empty("self", "source"),
    plan_update,
    _plan_scaling,
]
mover(
    "aclnnIndexAdd",
    "aclnn_index_add.h",
    *_ADD_PARAMETERS,
    Output("out"),
    data=("self", "source", "out"),
    rules=_ADD_RULES,
    elementwise=True,
    products=SINCE_A2,
    summary="Adds the slices of source, times alpha.",
)(_index_add)
mover(
    "aclnnIndexAddV2",
    "aclnn_index_add_v2.h",
    *_ADD_PARAMETERS,
    Value("mode"),
    Output("out"),
    data=("self", "source", "out"),
    rules=[_check_alpha, *_ADD_RULES, _plan_mode],
    elementwise=True,
    products=SINCE_A2,
    summary="As aclnnIndexAdd; mode 0 ignores alpha, and the others add in double precision.",
)(_index_add)


def _check_fill(a: Arguments) -> None:
    if not a.self.size:
        raise NothingToDo
    same_shape("self", "out")(a)
    a.dim = normal_axis("dim", a.dim, a.self.rank)


def _check_real(a: Arguments) -> None:
    if a.value.dtype.category is Category.COMPLEX:
        raise invalid(f"value has dtype {a.value.dtype}; it must be real")


def _check_listed(a: Arguments) -> None:
    size = (a.self.shape or (1,))[a.dim]
    for at, position in enumerate(a.index):
        if not -size <= position < size:
            raise invalid(f"index[{at}] is {position}; allowed: {-size} to {size - 1}")


def _index_fill(
    self: Array, dim: int, index: Any, value: Any, *, into: Array, update: Update, launch: Launch
) -> Array:
    target = Target(launch, update, self, into)
    size, positions = target.array.shape[dim], np.asarray(index, np.int64)
    positions = positions[(positions >= -size) & (positions < size)]
    target.write(slices(target.array, dim, positions % size), value)
    return into


mover(
    "aclnnIndexFill",
    "aclnn_index_fill.h",
    Input("self", _FILLED),
    Value("dim"),
    Indices("index"),
    ScalarInput("value"),
    Output("out"),
    scalars=("value",),
    rules=[only_on(SINCE_A2, "it takes no dtype on {family}"), _check_fill, plan_update],
    elementwise=True,
    products=SINCE_A2,
    summary="Fills slices with a value. As the vendor documents, it skips indices out of range.",
)(_index_fill).in_place()
mover(
    "aclnnIndexFillTensor",
    "aclnn_index_fill_tensor.h",
    Input("self", _FILLED),
    Value("dim"),
    Ints("index"),
    ScalarInput("value"),
    Output("out"),
    scalars=("value",),
    rules=[_check_real, _check_fill, _check_listed, plan_update],
    elementwise=True,
    products=SINCE_A2,
    summary="Fills the slices that a host array names with a value.",
)(_index_fill).in_place()
