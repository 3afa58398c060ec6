"""Elements by their rank. NaN is the largest, and of equal elements the earlier comes first."""

from collections.abc import Callable

import numpy as np

from aclnn_emu._base.products import SINCE_910, USUAL_PRODUCTS
from aclnn_emu._ops.old_kit import (
    FLOATS,
    INTEGERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    Bool,
    DType,
    Input,
    NothingToDo,
    Output,
    Value,
    done_if_empty,
    dtypes,
    invalid,
    op,
    same_dtype,
)
from aclnn_emu._ops.shape.moving import more_on_950, require_room, resized

_RANKED = FLOATS | INTEGERS
_POSITIONS = dtypes("INT64")
_OF_NOTHING = {4: -(1 << 31), 8: -(1 << 63)}  # the median of no integers, by their bytes
_Found = tuple[Array, Array]


def _keys(values: Array) -> Array:
    """Integers in the order of the values, so that equality needs no care for NaN or -0."""
    if values.dtype.kind != "f":
        return np.ascontiguousarray(values)
    bits = np.add(values, 0, order="C").view(f"i{values.itemsize}")
    largest = np.iinfo(bits.dtype).max
    bits ^= (bits >> (8 * bits.itemsize - 1)) & largest
    bits[np.isnan(values)] = largest
    return bits


def _along_last(self: Array, dim: int, find: Callable[[Array], Array]) -> _Found:
    """`find` gives positions in each line along the last axis."""
    lines = self.swapaxes(dim, -1)
    positions = find(lines)
    return np.take_along_axis(lines, positions, -1).swapaxes(dim, -1), positions.swapaxes(dim, -1)


def _smallest(keys: Array, k: int) -> Array:
    threshold = np.partition(keys, k - 1)[..., k - 1 : k]
    is_chosen = keys <= threshold
    if np.count_nonzero(is_chosen) > threshold.size * k:
        is_tie = keys == threshold
        room = k - np.count_nonzero(keys < threshold, -1, keepdims=True)
        is_chosen &= ~is_tie | (np.cumsum(is_tie, -1) <= room)
    positions = (np.flatnonzero(is_chosen) % keys.shape[-1]).reshape(*keys.shape[:-1], k)
    order = np.argsort(np.take_along_axis(keys, positions, -1), kind="stable")
    return np.take_along_axis(positions, order, -1)


def _at_rank(lines: Array, ranks: Array | int) -> Array:
    """The position that a stable sort would put at each line's rank."""
    keys = _keys(lines)
    wanted = np.take_along_axis(np.sort(keys), np.broadcast_to(ranks, (*keys.shape[:-1], 1)), -1)
    earlier_ties = ranks - np.count_nonzero(keys < wanted, -1, keepdims=True)
    is_tie = keys == wanted
    is_reached = np.cumsum(is_tie, -1) > earlier_ties if earlier_ties.any() else is_tie
    positions: Array = is_reached.argmax(-1, keepdims=True)
    return positions


def _length(a: Arguments) -> int:
    return int((a.self.shape or (1,))[a.dim])


def _require_k(a: Arguments, lowest: int) -> None:
    if not lowest <= a.k <= _length(a):
        raise invalid(
            f"k is {a.k}; dimension {a.dim} of self {a.self} allows {lowest} to {_length(a)}"
        )


def _require_results(a: Arguments, *sizes: int) -> None:
    for name in ("valuesOut", "indicesOut"):
        require_room(name, a[name], resized(a.self.shape, a.dim, *sizes))


_RESULTS = Output("valuesOut"), Output("indicesOut", _POSITIONS)


@op(
    "aclnnTopk",
    "aclnn_topk.h",
    Input("self", more_on_950(REALS, WIDE_UNSIGNED)),
    Value("k"),
    Axis("dim"),
    Bool("largest"),
    Bool("sorted"),
    *_RESULTS,
    rules=[
        same_dtype("self", "valuesOut"),
        lambda a: _require_k(a, 0),
        done_if_empty("self", "valuesOut", "indicesOut"),
        lambda a: _require_results(a, a.k),
    ],
)
def topk(self: Array, k: int, dim: int, largest: bool, is_sorted: bool) -> _Found:
    """The k largest or smallest along one dimension, always sorted."""
    return _along_last(self, dim, lambda x: _smallest(~_keys(x) if largest else _keys(x), k))


def _check_reduced(a: Arguments) -> None:
    _require_results(a, *[1] * a.keepDim)


@op(
    "aclnnKthvalue",
    "aclnn_kthvalue.h",
    Input("self", more_on_950(_RANKED, WIDE_UNSIGNED)),
    Value("k"),
    Axis("dim"),
    Bool("keepdim", alias="keepDim"),
    *_RESULTS,
    rules=[
        same_dtype("self", "valuesOut"),
        lambda a: _require_k(a, 1),
        done_if_empty("self"),
        _check_reduced,
    ],
)
def kthvalue(self: Array, k: int, dim: int, keep_dim: bool) -> _Found:
    """The k-th smallest along one dimension."""
    return _along_last(self, dim, lambda lines: _at_rank(lines, k - 1))


def _median_ranks(lines: Array, skips_nan: bool) -> Array:
    """The lower of two middles. Unless NaNs are skipped, the first of them if there is one."""
    length = lines.shape[-1]
    numbers = length - np.count_nonzero(lines != lines, -1, keepdims=True)
    middle: Array = np.maximum(numbers - 1, 0) // 2
    return middle if skips_nan else np.where(numbers < length, numbers, middle)


def _refuse_single_bf16(a: Arguments, axis: int) -> None:
    if a.self.dtype is DType.BF16 and a.self.rank and a.self.shape[axis] == 1:
        raise invalid(f"self is {a.self}; for BF16, dimension {axis} cannot have size 1")


def _declare_medians(name: str, out: str, skips_nan: bool, products: str, summary: str) -> None:
    def check_all(a: Arguments) -> None:
        _refuse_single_bf16(a, a.self.rank - 1)
        if a.self.size and (skips_nan or a[out].size):
            require_room(out, a[out], ())

    def check_along(a: Arguments) -> None:
        _refuse_single_bf16(a, a.dim)
        rank = max(a.self.rank - (not a.keepDim), 0)
        for each in ("valuesOut", "indicesOut"):
            if a[each].rank != rank:
                raise invalid(f"{each} is {a[each]}; it needs {rank} dimensions")
        if skips_nan and not _length(a):
            raise invalid(f"self is {a.self}; dimension {a.dim} cannot be empty")
        if not a.self.size or not (skips_nan or (a.valuesOut.size and a.indicesOut.size)):
            raise NothingToDo

    def of_all(self: Array) -> Array:
        if not self.size:
            return np.array(np.nan if self.dtype.kind == "f" else _OF_NOTHING.get(self.itemsize, 0))
        line = self.reshape(-1)
        rank = _median_ranks(line, skips_nan)
        return np.partition(line, rank)[rank]

    def along_dim(self: Array, dim: int, keep_dim: bool) -> _Found:
        return _along_last(self, dim, lambda x: _at_rank(x, _median_ranks(x, skips_nan)))

    op(
        f"aclnn{name}",
        "aclnn_median.h",
        Input("self", _RANKED),
        Output(out),
        rules=[same_dtype("self", out), check_all],
        products=products,
        summary=f"{summary} of all elements.",
    )(of_all)
    op(
        f"aclnn{name}Dim",
        "aclnn_median.h",
        Input("self", _RANKED),
        Axis("dim"),
        Bool("keepDim"),
        *_RESULTS,
        rules=[same_dtype("self", "valuesOut"), check_along, _check_reduced],
        products=products,
        summary=f"{summary} along one dimension, with its position.",
    )(along_dim)


_declare_medians("Median", "valuesOut", False, USUAL_PRODUCTS, "The lower median")
_declare_medians("NanMedian", "out", True, SINCE_910, "The lower median, without NaNs,")
