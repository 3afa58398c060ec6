"""Caches addressed by slot, and what the checkers are told of them."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, TensorInfo
from aclnn_emu._ops.strided_views import is_dense_from


def from_strips(array: Array) -> Array:
    """NZ is [blocks, ..., tokens, 32 bytes]. This view of it has the tokens second."""
    return np.moveaxis(array, -2, 1)


def require_strips(cache: TensorInfo, width: int, error: Callable[[str], kit.Failure]) -> None:
    """That it is NZ, for tokens of this many elements."""
    strip = kit.usual_width(cache.dtype.bits)
    held = math.prod(cache.shape[1:-2]) * strip
    if cache.rank not in (4, 5) or cache.shape[-1] != strip or held != width:
        wanted = f"[blocks, {width} / {strip}, tokens, {strip}]"
        raise error(f"{cache.name} is {cache}; in NZ it must be {wanted}")


def require_dense_from(axis: int, *tensors: TensorInfo | None) -> None:
    """For a kernel that gets a cache without a copy, and heeds only the strides before `axis`."""
    for each in filter(None, tensors):
        if not is_dense_from(axis, each):
            wanted = f"here a card needs it contiguous from axis {axis} on"
            raise kit.invalid(f"{each.name} has strides {list(each.strides)}; {wanted}")


def pieces(whole: range, step: int) -> Iterator[range]:
    return (whole[at : at + step] for at in range(0, len(whole), step))


def packed_spans(name: str, edges: Array, room: int) -> list[range]:
    """The tokens of sequences that follow one another, from a running sum on the device."""
    if (np.diff(edges, prepend=0, append=room) < 0).any():
        given = f"{name} puts the edges of sequences at {np.array2string(edges, threshold=20)}"
        raise kit.device_error(f"{given}; they must rise from 0 to at most {room}")
    return [range(*pair) for pair in itertools.pairwise(edges.tolist())]


class Pages:
    """A tensor as [blocks, tokens, ...]. A slot counts tokens through all blocks.

    It notes the slots that it serves, and `report` hands them to the checkers. So the rest of a
    cache may be unwritten, or in use on another stream.
    """

    def __init__(self, info: TensorInfo, view: Array, launch: kit.Launch) -> None:
        self.blocks, self.block_size = view.shape[:2]
        self.capacity = self.blocks * self.block_size
        self._info, self._view, self._launch = info, view, launch
        self._is_read, self._is_written = np.zeros((2, self.capacity), bool)

    def slots(self, name: str, blocks: Array, positions: Array) -> Array:
        """Of a sequence's tokens. Only the entries of its row `blocks` that they need count."""
        entries, within = np.divmod(positions, self.block_size)
        if entries.size and entries.max() >= len(blocks):
            held = f"{name} has {len(blocks)} blocks of {self.block_size} tokens"
            raise kit.device_error(f"{held}, but token {positions.max()} is needed")
        needed = np.zeros(len(blocks), np.int64)
        needed[entries] = blocks[entries]
        slots: Array = kit.checked(name, needed, self.blocks)[entries] * self.block_size + within
        return slots

    def read(self, slots: Array) -> Array:
        self._is_read[slots] = True
        rows: Array = self._view[np.divmod(slots, self.block_size)]
        return rows

    def write(self, slots: Array, rows: Array) -> None:
        self._is_written[slots] = True
        rows = rows.reshape(len(slots), *self._view.shape[2:])
        self._view[np.divmod(slots, self.block_size)] = rows

    def scatter(self, name: str, slots: Array, rows: Array) -> None:
        """Writes to the slots that a program gave. A negative one marks padding."""
        slots = slots.astype(np.int64)
        kept = np.flatnonzero(slots >= 0)
        if kept.size:
            kit.checked(name, np.maximum(slots, 0), self.capacity)
            self.write(slots[kept], rows[kept])
            self._warn_of_repeats(name, slots[kept], rows[kept])

    def _warn_of_repeats(self, name: str, slots: Array, rows: Array) -> None:
        order = slots.argsort()
        for at in np.flatnonzero(np.diff(slots[order]) == 0):
            if rows[order[at]].tobytes() != rows[order[at + 1]].tobytes():
                given = f"{name} gives slot {slots[order[at]]} of {self._info.name} two values"
                message = f"{given}; the last one wins here, but on hardware either may"
                self._launch.warn(kit.rules.INDEX_DUPLICATE, message)
                return

    def report(self) -> None:
        """An operand has one kind of access, so an output counts as read only if all of it was."""
        view, slots = self._view, np.flatnonzero(self._is_read | self._is_written)
        blocks, tokens = np.divmod(slots, max(self.block_size, 1))
        starts: Array | None = blocks * view.strides[0] + tokens * view.strides[1]
        axis = 2
        if view.itemsize != self._info.dtype.itemsize:
            starts = None  # a decoded copy says nothing about the device's bytes
        elif 0 < slots.size == self.capacity:
            starts, axis = np.zeros(1, np.int64), 0
        window, reads = (view.shape[axis:], view.strides[axis:]), self._is_read[slots].all()
        self._launch.narrow(
            self._info.name, starts, *window, itemsize=view.itemsize, reads=bool(reads)
        )


def scattered(
    name: str,
    slots: Array,
    rows: Array,
    info: TensorInfo,
    cache: Array,
    is_nz: bool,
    launch: kit.Launch,
) -> Array:
    """The new contents of a cache of [blocks, tokens, ...], which may be NZ despite that shape."""
    held = cache
    if is_nz:
        held = cache.reshape(len(cache), -1, cache.shape[1], kit.usual_width(info.dtype.bits))
    pages = Pages(info, from_strips(held) if is_nz else held, launch)
    pages.scatter(name, slots, rows)
    if np.may_share_memory(held, cache):
        pages.report()
    else:
        launch.narrow(info.name, None)
    return held.reshape(cache.shape)
