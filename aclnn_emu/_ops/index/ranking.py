"""Elements by their rank. NaN is the largest, and of equal elements the earlier comes first."""

import functools
import math
from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import more_on_950, require_room, resized
from aclnn_emu._ops.ordering.nan_faults import warn_if_misplaced

_RANKED = kit.FLOATS | kit.INTEGERS
_POSITIONS = kit.dtypes("INT64")
_OF_NOTHING = {4: -(1 << 31), 8: -(1 << 63)}  # the median of no integers, by their bytes
_MOST_SELECTED = 2000  # of more, the 950 may sort all and cut
_LONGEST_CUT = {1: 128, 2: 192, 4: 1024, 8: 1024}  # as it does with lines of integers, by bytes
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


def _along_last(self: Array, dim: int, out: TensorInfo, find: Callable[[Array], Array]) -> _Found:
    """`find` gives positions in each line along the last axis."""
    lines = self.swapaxes(dim, -1)
    positions = find(lines)
    values = np.take_along_axis(lines, positions, -1).swapaxes(dim, -1)
    return values.reshape(out.shape), positions.swapaxes(dim, -1).reshape(out.shape)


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


def _require_k(self: TensorInfo, k: int, dim: int, lowest: int) -> None:
    length = (self.shape or (1,))[dim]
    if not lowest <= k <= length:
        raise invalid(f"k is {k}; dimension {dim} of self {self} allows {lowest} to {length}")


def _check_results(
    kept: Shape, self: TensorInfo, dim: int, out: TensorInfo, indicesOut: TensorInfo
) -> None:
    """`kept` takes the place of the dimension."""
    for each in (out, indicesOut):
        require_room(each, resized(self.shape, dim, *kept))


def _only_copies(self: TensorInfo, k: int, dim: int, sorted: bool, chip: kit.Chip) -> bool:
    """As in the vendor's aclnn_topk.cpp."""
    return chip.has_register_kernels and not sorted and self.shape[dim : dim + 1] == (k,)


def _check_top_shapes(
    self: TensorInfo, k: int, dim: int, out: TensorInfo, indicesOut: TensorInfo, chip: kit.Chip
) -> None:
    """For lines of one element, the 950 fills an indicesOut of any shape with zeros."""
    is_filled = chip.has_register_kernels and self.shape[dim : dim + 1] == (1,)
    _check_results((k,), self, dim, out, out if is_filled else indicesOut)


def _may_sort(self: TensorInfo, dim: int) -> bool:
    """On the 950, aclnn_topk.cpp does not for a short inner dimension that it takes as it lies."""
    if dim < self.rank - 1 and self.shape[dim] <= 2048:
        is_narrow = math.prod(self.shape[dim + 1 :]) * self.dtype.itemsize < 32
        if not is_narrow or math.prod(self.shape[:dim]) < 1024:
            return False
    return self.dtype is not DType.DOUBLE


def _sorts_and_cuts(self: TensorInfo, k: int, dim: int) -> bool:
    """On the 950, for short lines of integers, or a great share of long ones."""
    length = self.shape[dim]
    is_whole = k == length and (self.dtype is not DType.INT64 or length >= 4 or self.size >= 180000)
    if is_whole or not _may_sort(self, dim):
        return False
    if self.dtype is DType.FLOAT:
        is_sooner = k >= 10000 and length <= min(100000, 10 * k // 3)
    elif self.dtype in kit.HALVES:
        is_sooner = 8900 < length <= min(10000, 10 * k // 3)
    else:
        is_sooner = length <= _LONGEST_CUT[self.dtype.itemsize]
    return is_sooner or (k > _MOST_SELECTED and length <= 2 * k)


def _check_top_format(
    self: TensorInfo,
    k: int,
    dim: int,
    sorted: bool,
    out: TensorInfo,
    indicesOut: TensorInfo,
    only_copies: bool,
    chip: kit.Chip,
) -> None:
    """A result has the format of self, unless its last step cuts, gathers or generates it."""
    if self.format_name == "ND" or not self.rank:
        return
    kept: tuple[TensorInfo, ...] = out, indicesOut
    if not chip.has_register_kernels:
        kept = (out,) if dim == self.rank - 1 and k < 8 else kept
    elif self.shape[dim] == 1:
        kept = (out,)
    elif only_copies or (sorted and _sorts_and_cuts(self, k, dim)):
        kept = ()
    for each in kept:
        kit.require_result_format(self, each)


def _half_precision_on_910(self: TensorInfo, k: int, chip: kit.Chip) -> DType:
    """Only a few out of many are left to the AI CPU, by the vendor's aclnn_topk.cpp."""
    is_narrowed = not chip.sorts_float and (self.size <= 32768 or k >= 8)
    return DType.FLOAT16 if is_narrowed and self.dtype is DType.FLOAT else self.dtype


def _sortable_before_950(self: TensorInfo, dim: int, chip: kit.Chip) -> None:
    is_single = (self.shape or (1,))[dim] == 1
    if is_single and self.dtype is DType.BF16 and not chip.has_register_kernels:
        raise kit.refused(f"self is {self}; only the 950 ranks BF16 along a dimension of size 1")


_RESULTS = Output("valuesOut", alias="out"), Output("indicesOut", _POSITIONS)


@op(
    "aclnnTopk",
    "aclnn_topk.h",
    Input("self", more_on_950(kit.REALS, kit.WIDE_UNSIGNED)),
    kit.Value("k"),
    kit.Axis("dim"),
    kit.Bool("largest"),
    kit.Bool("sorted"),
    *_RESULTS,
    checks=[
        kit.same_dtype("self", "out"),
        functools.partial(_require_k, lowest=0),
        kit.done_if_empty("self", "out", "indicesOut"),
        _check_top_shapes,
        kit.provide("only_copies", _only_copies),
        _check_top_format,
    ],
    promotion=_half_precision_on_910,
)
def topk(
    self: Array,
    self_info: TensorInfo,
    k: int,
    dim: int,
    largest: bool,
    only_copies: bool,
    out: TensorInfo,
    indicesOut: TensorInfo,
    launch: kit.Launch,
) -> _Found:
    """The k largest or smallest along one dimension, sorted unless the 950 need only copy."""
    if self.shape[dim] == 1:
        return self, np.zeros(indicesOut.shape, np.int64)
    if only_copies:
        return self, np.broadcast_to(np.indices(self.shape, sparse=True)[dim], self.shape)
    if k == self.shape[dim] and _may_sort(self_info, dim):
        warn_if_misplaced(self, self_info, dim, launch, largest)
    found = _along_last(self, dim, out, lambda x: _smallest(~_keys(x) if largest else _keys(x), k))
    is_on_cpu = self_info.dtype is DType.DOUBLE  # topk_aicpu.cpp finds no NaN larger or smaller
    if is_on_cpu and (np.isnan(found[0]) != np.isnan(self.take(range(k), dim))).any():
        launch.warn_of_product("self holds NaN; for DOUBLE, a card does not rank it as largest")
    return found


@op(
    "aclnnKthvalue",
    "aclnn_kthvalue.h",
    Input("self", more_on_950(_RANKED, kit.WIDE_UNSIGNED)),
    kit.Value("k"),
    kit.Axis("dim"),
    kit.Bool("keepdim", alias="keepDim"),
    *_RESULTS,
    checks=[
        kit.same_dtype("self", "out"),
        functools.partial(_require_k, lowest=1),
        kit.done_if_empty("self"),
        _sortable_before_950,
        kit.provide("kept", lambda keepDim: (1,) * keepDim),
        _check_results,
    ],
)
def kthvalue(
    self: Array, self_info: TensorInfo, k: int, dim: int, out: TensorInfo, launch: kit.Launch
) -> _Found:
    """The k-th smallest along one dimension."""
    warn_if_misplaced(self, self_info, dim, launch, result=lambda lines: lines[:, k - 1])
    return _along_last(self, dim, out, lambda lines: _at_rank(lines, k - 1))


def _median_ranks(lines: Array, skips_nan: bool) -> Array:
    """The lower of two middles. Unless NaNs are skipped, the first of them if there is one."""
    length = lines.shape[-1]
    numbers = length - np.count_nonzero(lines != lines, -1, keepdims=True)
    middle: Array = np.maximum(numbers - 1, 0) // 2
    return middle if skips_nan else np.where(numbers < length, numbers, middle)


def _refuse_single_bf16(self: TensorInfo, axis: int) -> None:
    if self.dtype is DType.BF16 and self.rank and self.shape[axis] == 1:
        raise invalid(f"self is {self}; for BF16, dimension {axis} cannot have size 1")


def _check_single_copied(self: TensorInfo, out: TensorInfo, indicesOut: TensorInfo) -> None:
    """For its position, aclnn_median.cpp copies zeros in the shape of the output's storage."""
    kit.require_result_format(self, out)
    if math.prod(indicesOut.storage_shape) > 1:
        raise kit.refused(
            f"indicesOut has the storage shape {list(indicesOut.storage_shape)}; for self {self} "
            "it must have one element"
        )


def _declare_medians(name: str, out: str, skips_nan: bool, products: str, summary: str) -> None:
    def check_all(self: TensorInfo, out: TensorInfo) -> None:
        _refuse_single_bf16(self, self.rank - 1)
        if self.size and (skips_nan or out.size):
            require_room(out, ())

    def check_along(
        self: TensorInfo,
        dim: int,
        keepDim: bool,
        out: TensorInfo,
        indicesOut: TensorInfo,
        chip: kit.Chip,
    ) -> None:
        _refuse_single_bf16(self, dim)
        rank = max(self.rank - (not keepDim), 0)
        for each in (out, indicesOut):
            if each.rank != rank:
                raise invalid(f"{each.name} is {each}; it needs {rank} dimensions")
        if skips_nan and self.rank and not self.shape[dim]:
            raise invalid(f"self is {self}; dimension {dim} cannot be empty")
        kit.stop_if_empty(self, None if skips_nan else (out, indicesOut))
        if not skips_nan:
            _sortable_before_950(self, dim, chip)
        elif not self.rank:
            _check_single_copied(self, out, indicesOut)
        _check_results((1,) * keepDim, self, dim, out, indicesOut)

    def of_sorted(lines: Array) -> Array:
        return np.take_along_axis(lines, _median_ranks(lines, skips_nan), -1)

    def of_all(self: Array) -> Array:
        if not self.size:
            return np.array(np.nan if self.dtype.kind == "f" else _OF_NOTHING.get(self.itemsize, 0))
        line = self.reshape(-1)
        rank = _median_ranks(line, skips_nan)
        return np.partition(line, rank)[rank]

    def along_dim(
        self: Array,
        self_info: TensorInfo,
        dim: int,
        out: TensorInfo,
        chip: kit.Chip,
        launch: kit.Launch,
    ) -> _Found:
        if chip.has_register_kernels and not skips_nan:
            # The vendor's aclnn_median.cpp takes the middle one there, with no look for NaN.
            middle = (self.shape[dim] - 1) // 2
            warn_if_misplaced(self, self_info, dim, launch, result=lambda x: x[:, middle])
            return _along_last(self, dim, out, lambda x: _at_rank(x, middle))
        if chip.has_register_kernels and (self != self).all(dim).any() and self_info.rank:
            # The middle of no numbers is at -1, by div_dag.h, and gather_elements.h does not wrap.
            launch.warn_of_product(
                "self has a line of only NaN; the 950 takes its median from outside that line"
            )
        warn_if_misplaced(self, self_info, dim, launch, result=of_sorted)
        return _along_last(self, dim, out, lambda x: _at_rank(x, _median_ranks(x, skips_nan)))

    op(
        f"aclnn{name}",
        "aclnn_median.h",
        Input("self", _RANKED),
        Output(out, alias="out", broadcasts=True),
        checks=[kit.same_dtype("self", "out"), check_all],
        products=products,
        summary=f"{summary} of all elements.",
    )(of_all)
    op(
        f"aclnn{name}Dim",
        "aclnn_median.h",
        Input("self", _RANKED),
        kit.Axis("dim"),
        kit.Bool("keepDim"),
        *_RESULTS,
        checks=[kit.same_dtype("self", "out"), check_along],
        products=products,
        summary=f"{summary} along one dimension, with its position.",
    )(along_dim)


_declare_medians("Median", "valuesOut", False, kit.USUAL_PRODUCTS, "The lower median")
_declare_medians("NanMedian", "out", True, kit.SINCE_910, "The lower median, without NaNs,")
