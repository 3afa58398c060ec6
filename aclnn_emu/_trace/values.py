"""The first values of the tensors that a task touches, and a summary of its outputs, as text."""

from collections.abc import Iterable, Sequence

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure
from aclnn_emu._nn.conversion import compute_type, numpy_type
from aclnn_emu._nn.launch import Launch
from aclnn_emu._runtime.blocks import READ, SCRATCH, UPDATE, Access, Block, BlockKind
from aclnn_emu._runtime.observer import TensorView
from aclnn_emu._runtime.queues import Task
from aclnn_emu._trace.story import Values

SHOWN = 8  # values of a tensor, or members of a list
MAX_TENSORS = 16  # of a task
_LARGEST = 1 << 24  # elements of an output that is compared and summed up
# Host memory is left alone: reading it could trip the guard of a checker.
_READABLE = (BlockKind.DEVICE, BlockKind.VIRTUAL)


def mode_name(mode: int) -> str:
    return {READ: "reads", UPDATE: "updates", SCRATCH: "scratch"}.get(mode, "writes")


def listed(first: Iterable[str], count: int) -> str:
    return f"[{', '.join([*first, *['...'] * (count > SHOWN)])}]"


def number_text(value: complex | np.generic) -> str:
    """With the fewest digits that tell it from every other number of its type."""
    if isinstance(value, float | np.floating):
        return repr(float(str(value))).removesuffix(".0")
    return str(value).lower().strip("()")


def _numbers(array: Array, dtype: DType) -> Array | None:
    try:
        with np.errstate(all="ignore"):
            return array.view(numpy_type(dtype)).astype(compute_type(dtype), copy=False)
    except Failure:
        return None


def first_values(array: Array, dtype: DType, start: int = 0) -> str:
    """In row-major order of the view. A dtype that NumPy lacks shows its bits."""
    head, count = array.flat[start : start + SHOWN], array.size - start
    if (numbers := _numbers(head, dtype)) is None:
        return listed((f"{bits:#04x}" for bits in head.tolist()), count)
    return listed(map(number_text, numbers), count)


def _range(array: Array, dtype: DType) -> list[str]:
    numbers = _numbers(array, dtype)
    if numbers is None or numbers.dtype.kind not in "iuf":
        return []
    least, most = (number_text(each.reduce(numbers, axis=None)) for each in (np.fmin, np.fmax))
    nans = np.count_nonzero(np.isnan(numbers))
    return [f"min {least}, max {most}"] + [f"{nans:,} NaN"] * bool(nans)


def described(view: TensorView) -> Values:
    """Of a tensor that never held anything else."""
    name, layout, mode, array, dtype = view
    is_summed_up = mode != READ and SHOWN < array.size <= _LARGEST
    summary, shown = _range(array, dtype) if is_summed_up else [], first_values(array, dtype)
    before = shown if mode == READ else ""
    return Values(name, layout, mode_name(mode), before, shown, 0, ", ".join(summary))


def note_dtype(block: Block, dtype: DType) -> None:
    """A copy has no dtype, so it borrows that of the block's tensors, if they agree."""
    if block.notes.setdefault(note_dtype, dtype) is not dtype:
        block.notes[note_dtype] = None


class Snapshot:
    """Made before the work, and asked after it."""

    def __init__(self, accesses: Sequence[Access], task: Task | None = None) -> None:
        readable = [access for access in accesses if access.block.kind in _READABLE]
        views = _operands(task, readable) if isinstance(task, Launch) else _copied(readable)
        self._views = first_and_last(views)
        self._before = [_remembered(view) for view in self._views]

    def compared(self) -> list[Values]:
        return [_compared(*pair) for pair in zip(self._views, self._before, strict=True)]


def _remembered(view: TensorView) -> Array:
    is_compared = view.mode != READ and view.array.size <= _LARGEST
    return view.array.flatten() if is_compared else view.array.flat[: SHOWN + 1]


def _bits(array: Array) -> Array:
    return array.view(f"{'u' if array.itemsize <= 8 else 'V'}{array.itemsize}")


def _compared(view: TensorView, before: Array) -> Values:
    """A scatter seldom changes the first values, so they start at the first that it does change."""
    name, layout, mode, array, dtype = view
    start, summary = 0, []
    if mode != READ and array.size > _LARGEST:
        summary = ["too large to compare: other values may have changed"]
    elif mode != READ and array.size > SHOWN:
        changed = _bits(before).reshape(array.shape) != _bits(array)
        start = first if (first := int(changed.argmax())) >= SHOWN else 0
        summary = [f"{np.count_nonzero(changed):,} of {array.size:,} changed"]
        summary += _range(array, dtype)
    old, new = (first_values(each, dtype, start) for each in (before, array))
    return Values(name, layout, mode_name(mode), old, new, start, ", ".join(summary))


def first_and_last(tensors: Sequence[TensorView]) -> list[TensorView]:
    """Outputs come last, and a long list must not crowd them out."""
    half = MAX_TENSORS // 2
    return [*tensors[:half], *tensors[half:][-half:]]


def _operands(launch: Launch, accesses: list[Access]) -> list[TensorView]:
    names = {access.name for access in accesses}
    return [
        TensorView(operand.name, str(operand.layout), operand.mode, array, operand.layout.dtype)
        for operand, array in launch.tensors()
        if operand.name in names
    ]


def _copied(accesses: list[Access]) -> list[TensorView]:
    views = []
    for access in accesses:
        dtype, backing = access.block.notes.get(note_dtype), access.block.backing
        size = access.pattern.run
        if dtype is None or backing is None or access.mode == SCRATCH:
            continue
        if access.pattern.extent == size and not (access.start | size) % dtype.itemsize:
            array = backing[access.start : access.end].view(dtype.storage)
            views.append(
                TensorView(access.name, f"{dtype}[{array.size}]", access.mode, array, dtype)
            )
    return views
