"""The places that indices name in a tensor. Work on them costs nothing for the rest of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, invalid
from aclnn_emu._ops.moving import narrow_input, resized

_MOST_BROADCAST_INDICES = 1 << 30
_LONGEST_ROW = 7
_GREAT_LOSS = 0.1  # as a share of the magnitudes in a sum
_ROUNDING = {DType.FLOAT16: 2.0**-11, DType.BF16: 2.0**-8}  # the share that one addition can lose


class IndicesOrEmpty(kit.Indices):
    """An empty one may have any dtype."""

    def check(self, value: kit.Layout, family: str) -> None:
        if value.size:
            super().check(value, family)


class Places(NamedTuple):
    """`view[positions]`, where the view starts at the tensor's first element."""

    view: Array
    positions: Array

    def values(self) -> Array:
        found: Array = self.view[self.positions]
        return found

    def mark_read(self, launch: kit.Launch, name: str, tensor: Array) -> None:
        """Tells the checker that the rest of an input was not read."""
        starts = self.positions * self.view.strides[0]
        narrow_input(launch, name, tensor, starts, self.view[0, ...])


def slices(tensor: Array, dim: int, positions: Array) -> Places:
    """Whole slices across one dimension, which changes places with the first."""
    return Places(tensor.swapaxes(0, dim), positions.flatten())


def elements(tensor: Array, coordinates: list[Array] | tuple[Array, ...]) -> Places:
    """From an array for each leading dimension; the rest stay whole. The arrays broadcast."""
    depth = len(coordinates)
    steps = [stride // tensor.itemsize for stride in tensor.strides[:depth]]
    span = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, steps, strict=False))
    terms = sorted(
        (each * step for each, step in zip(coordinates, steps, strict=True)), key=np.size
    )
    shape, strides = (span, *tensor.shape[depth:]), (tensor.itemsize, *tensor.strides[depth:])
    return Places(as_strided(tensor, shape, strides), np.ravel(sum(terms)))


def at_flat(tensor: Array, positions: Array) -> Places:
    """Single elements, by their row-major positions."""
    if tensor.flags.c_contiguous:
        return Places(tensor.reshape(-1), positions.flatten())
    return elements(tensor, np.unravel_index(positions.ravel(), tensor.shape))


def along_index(tensor: Array, dim: int, index: Array) -> Places:
    """For each element of index, the one at its own place, but at its value along dim."""
    grid = np.indices(resized(index.shape, dim, 1), sparse=True)
    return elements(tensor, [*grid[:dim], index, *grid[dim + 1 :]])


def check_extents(index: TensorInfo, tensor: TensorInfo, but: int | None = None) -> None:
    """The index must fit inside another tensor, except along one dimension."""
    for axis, (size, room) in enumerate(zip(index.shape, tensor.shape, strict=False)):
        if size > room and axis != but:
            raise invalid(
                f"index is {index}, which exceeds {tensor.name} {tensor} in dimension {axis}"
            )


def check_row_length(index: TensorInfo, chip: kit.Chip) -> None:
    """As in scatter_nd_add_tiling_base.cpp. Older tilings have room for one more."""
    longest = _LONGEST_ROW if chip.has_register_kernels else kit.MAX_RANK
    if index.shape[-1] > longest:
        raise kit.refused(f"indices is {index}; {chip.family} requires rows of at most {longest}")


def check_rows_to_replace(index: TensorInfo, chip: kit.Chip) -> None:
    """The limits of scatter_nd_update_tiling_regbase.cpp."""
    if chip.has_register_kernels and index.rank < 2:
        raise kit.refused(f"indices is {index}; the 950 requires at least 2 dimensions")
    check_row_length(index, chip)


def accumulate(ufunc: np.ufunc, totals: Array, slots: Array, values: Array) -> None:
    """`ufunc.at` on the rows of a dense array, as single elements: only that form is fast."""
    width = totals[0].size
    if totals.ndim > 1:
        slots = np.add.outer(slots * width, np.arange(width)).ravel()
    ufunc.at(totals.reshape(-1), slots, values.ravel())


def _first_conflict(positions: Array, values: Array) -> tuple[int, int] | None:
    """Two entries that write different bytes to one place."""
    ordered = np.sort(positions)
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1])
    if not repeats.size:
        return None
    order = np.argsort(positions, kind="stable")
    pairs = order[repeats], order[repeats + 1]
    earlier, later = (
        np.ascontiguousarray(values[each]).reshape(repeats.size, -1).view(np.uint8)
        for each in pairs
    )
    conflicts = np.flatnonzero((earlier != later).any(1))
    return (pairs[0][conflicts[0]], pairs[1][conflicts[0]]) if conflicts.size else None


class Update(NamedTuple):
    """What phase 1 knows about an operator that changes some places of self, or of a copy."""

    source_name: str
    target_name: str
    dtype: DType
    is_ordered: bool

    def numbers(self, bits: Array) -> Array:
        """An operand that arrived as it is stored, ready to compute with."""
        return kit.convert(
            np.asarray(bits).view(kit.numpy_type(self.dtype)), kit.compute_type(self.dtype)
        )


def _update(
    self: TensorInfo, index: TensorInfo | Shape, out: TensorInfo, planning: kit.Planning
) -> Update:
    if (
        isinstance(index, kit.Layout)
        and index.size > _MOST_BROADCAST_INDICES
        and index.overlaps_itself
    ):
        raise kit.left_out(f"an index that is broadcast to {index}; the limit is 2^30 elements")
    # The vendor's pages name the context's option, and its code reads the process's.
    is_ordered = planning.modes.is_deterministic
    return Update(self.name, out.name, self.dtype, is_ordered)


def plan_update(out: str = "out") -> kit.Step:
    return kit.provide("update", kit.given(_update, out=out))


class Target:
    """The output of an update, as `array`, which has at least one dimension."""

    def __init__(self, launch: kit.Launch, update: Update, source: Array, into: Array) -> None:
        self._launch = launch
        self._update = update
        self._source = source
        self.array = np.atleast_1d(into)

    def write(self, places: Places, values: Any, index_shape: Shape = ()) -> None:
        """`values` is a scalar, or has an entry for each position. The last write wins."""
        values = self._begin(places, values, reads=False)
        places.view[places.positions] = values
        is_checked = not self._update.is_ordered and self._launch.wants(kit.rules.INDEX_DUPLICATE)
        if is_checked and values.ndim and (conflict := _first_conflict(places.positions, values)):
            first, second = np.transpose(np.unravel_index(conflict, index_shape)).tolist()
            self._launch.warn(
                kit.rules.INDEX_DUPLICATE,
                f"index{first} and index{second} name one place of {self._update.target_name}, "
                "with different values; the last one wins here, but on hardware any one may",
            )

    def combine(
        self,
        places: Places,
        values: Array,
        ufunc: np.ufunc,
        *,
        includes_old: bool = True,
        averages: bool = False,
        is_narrow: bool = False,
    ) -> None:
        """Reduces in the dtype of `values`, and rounds once.

        `is_narrow` says that the card rounds to 16 bits after each term of a sum.
        """
        values = self._begin(places, values, reads=includes_old)
        view = places.view.view(kit.numpy_type(self._update.dtype))
        values = np.broadcast_to(values, (places.positions.size, *view.shape[1:]))
        if view.ndim == 1 and view.dtype == values.dtype and includes_old and not averages:
            ufunc.at(view, places.positions, values)
            return
        touched, slots = np.unique(places.positions, return_inverse=True)
        totals = np.ascontiguousarray(kit.convert(view[touched], values.dtype))
        if is_narrow and ufunc is np.add and includes_old and not averages:
            self._warn_of_lost_terms(totals, slots, values)
        if not includes_old:
            totals[slots] = values if ufunc.identity is None else ufunc.identity
        if touched.size == slots.size:
            totals[slots] = ufunc(totals[slots], values)
        else:
            accumulate(ufunc, totals, slots, values)
        if averages:
            counts = np.bincount(slots) + includes_old
            totals = totals / counts if totals.dtype.kind in "fc" else totals // counts
        view[touched] = kit.convert(totals, view.dtype)

    def _warn_of_lost_terms(self, old: Array, slots: Array, values: Array) -> None:
        """Sums again as the card does, where a place gets enough terms for a great loss."""
        dtype, counts = self._update.dtype, np.bincount(slots)
        is_busy = counts * _ROUNDING[dtype] > _GREAT_LOSS
        if not (is_busy.any() and self._launch.wants(kit.rules.OPERATOR_UNSPECIFIED)):
            return
        kept = is_busy[slots]
        slots, terms = (np.cumsum(is_busy) - 1)[slots[kept]], values[kept]
        wide, narrow_type = old[is_busy], kit.numpy_type(dtype)
        narrow, magnitudes = wide.astype(narrow_type), np.abs(wide)
        accumulate(np.add, wide, slots, terms)
        accumulate(np.add, magnitudes, slots, np.abs(terms))
        accumulate(np.add, narrow, slots, kit.convert(terms, narrow_type))
        narrow = narrow.astype(wide.dtype)
        is_lost = np.isfinite(narrow) & (np.abs(narrow - wide) > _GREAT_LOSS * magnitudes)
        if is_lost.any():
            at = np.unravel_index(is_lost.argmax(), is_lost.shape)
            self._launch.warn_of_product(
                f"a place of {self._update.target_name} gets {counts[is_busy][at[0]]} terms, and "
                f"{self._launch.machine.product.family} rounds to {dtype} after each; in order "
                f"that gives {narrow[at]:g} for a sum of {wide[at]:g}, so add in FLOAT"
            )

    def _begin(self, places: Places, values: Any, *, reads: bool) -> Array:
        """Starts the output as a copy of self, unless they are one; returns values safe from it."""
        update, (view, positions) = self._update, places
        safe: Array = np.array(values, copy=np.may_share_memory(values, self.array) or None)
        if not np.may_share_memory(self._source, self.array):
            self.array[...] = self._source
            return safe
        if update.source_name != update.target_name:
            self._launch.unused(update.source_name)
        window = view.shape[1:], view.strides[1:]
        starts = positions * view.strides[0]
        self._launch.narrow(
            update.target_name, starts, *window, itemsize=view.itemsize, reads=reads
        )
        return safe
