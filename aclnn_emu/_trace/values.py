"""The first values of the tensors that a task touches, as text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure
from aclnn_emu._nn.conversion import compute_type, numpy_type
from aclnn_emu._nn.launch import Array, Launch
from aclnn_emu._runtime.blocks import READ, SCRATCH, UPDATE, Access, Block, BlockKind
from aclnn_emu._runtime.queues import Task
from aclnn_emu._trace.story import Values

SHOWN = 8  # values of a tensor, or members of a list
MAX_TENSORS = 16  # of a task
_SMALL = 1 << 16  # elements of a tensor that is compared whole
# Host memory is left alone: reading it could trip the guard of a checker.
_READABLE = (BlockKind.DEVICE, BlockKind.VIRTUAL)


def mode_name(mode: int) -> str:
    return {READ: "reads", UPDATE: "updates", SCRATCH: "scratch"}.get(mode, "writes")


def listed(first: Iterable[str], count: int) -> str:
    return f"[{', '.join([*first, *['...'] * (count > SHOWN)])}]"


def number_text(value: complex) -> str:
    return str(value).lower() if isinstance(value, int) else f"{value:.6g}"


def first_values(array: Array, dtype: DType, start: int = 0) -> str:
    """In row-major order of the view. A dtype that NumPy lacks shows its bits."""
    head, count = array.flat[start : start + SHOWN], array.size - start
    try:
        with np.errstate(all="ignore"):
            numbers = head.view(numpy_type(dtype)).astype(compute_type(dtype)).tolist()
    except Failure:
        return listed((f"{bits:#04x}" for bits in head.tolist()), count)
    return listed(map(number_text, numbers), count)


def note_dtype(block: Block, dtype: DType) -> None:
    """A copy has no dtype, so it borrows that of the block's tensors, if they agree."""
    if block.notes.setdefault(note_dtype, dtype) is not dtype:
        block.notes[note_dtype] = None


class _View(NamedTuple):
    name: str
    layout: str
    mode: int
    array: Array
    dtype: DType


class Snapshot:
    """Made before the work, and asked after it."""

    def __init__(self, accesses: Sequence[Access], task: Task | None = None) -> None:
        readable = [access for access in accesses if access.block.kind in _READABLE]
        views = _operands(task, readable) if isinstance(task, Launch) else _copied(readable)
        self._views = views if len(views) <= MAX_TENSORS else _first_and_last(views)
        self._before = [_remembered(view) for view in self._views]

    def compared(self) -> list[Values]:
        return [_compared(*pair) for pair in zip(self._views, self._before, strict=True)]


def _remembered(view: _View) -> Array:
    is_small_output = view.mode != READ and view.array.size <= _SMALL
    return view.array.flat[: _SMALL if is_small_output else SHOWN + 1]


def _compared(view: _View, before: Array) -> Values:
    """A scatter seldom changes the first values, so they start at the first that it does change."""
    name, layout, mode, array, dtype = view
    after = array.flat[: before.size]
    changed = np.flatnonzero(before.view(np.uint8) != after.view(np.uint8))
    first = int(changed[0]) // array.itemsize if changed.size else 0
    start = first if first >= SHOWN and before.size == array.size else 0
    shown = (first_values(each, dtype, start) for each in (before, after))
    return Values(name, layout, mode_name(mode), next(shown), next(shown), start)


def _first_and_last(views: list[_View]) -> list[_View]:
    """Outputs come last, and a long list must not crowd them out."""
    return views[: MAX_TENSORS // 2] + views[-MAX_TENSORS // 2 :]


def _operands(launch: Launch, accesses: list[Access]) -> list[_View]:
    names = {access.name for access in accesses}
    return [
        _View(operand.name, str(operand.layout), operand.mode, array, operand.layout.dtype)
        for operand, array in launch.tensors()
        if operand.name in names
    ]


def _copied(accesses: list[Access]) -> list[_View]:
    views = []
    for access in accesses:
        dtype, backing = access.block.notes.get(note_dtype), access.block.backing
        size = access.pattern.run
        if dtype is None or backing is None or access.mode == SCRATCH:
            continue
        if access.pattern.extent == size and not (access.start | size) % dtype.itemsize:
            array = backing[access.start : access.end].view(dtype.storage)
            views.append(_View(access.name, f"{dtype}[{array.size}]", access.mode, array, dtype))
    return views
