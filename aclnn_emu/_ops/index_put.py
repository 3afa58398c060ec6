"""aclnnIndexPutImpl: selfRef[indices] = values, or +=. An empty index takes a whole dimension."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aclnn_emu._base.findings import unsupported
from aclnn_emu._kernels.index_put import Mode, Selection, broadcast_shape, selected_shape
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Shape, TensorInfo, invalid, op

_WITHOUT_BF16 = kit.dtypes("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 INT32 INT64 BOOL")
_DTYPES = {"*": _WITHOUT_BF16 | {DType.BF16}, "910": _WITHOUT_BF16}
_INDEX_DTYPES = kit.dtypes("INT32 INT64 BOOL")
_WIDENED_SUMS = kit.dtypes("FLOAT16 BF16 INT8 UINT8")
_AI_CPU_DTYPES = kit.dtypes("DOUBLE INT16")
_MOST_VECTOR_CORE_INDICES = 60_000_000
_KERNEL_WORKSPACE = 16 << 20
_SMALL_SLICE = 1 << 16  # elements

# Broadcasting lets a few bytes of indices ask for years of work.
_MOST_WRITES = 1 << 32


class _Call(NamedTuple):
    target: TensorInfo
    indices: tuple[TensorInfo, ...]
    values: TensorInfo
    accumulate: bool

    @property
    def given(self) -> list[TensorInfo]:
        """The indices that are not placeholders."""
        return [index for index in self.indices if index.size]

    @property
    def has_mask(self) -> bool:
        return any(index.dtype is DType.BOOL for index in self.given)


def _listed(sizes: Sequence[int]) -> str:
    return f"[{','.join(map(str, sizes))}]"


def _misfit(call: _Call, integers_take_one: bool) -> str | None:
    """Walks the dimensions of selfRef, and describes the first entry that does not fit."""
    cursor, target = 0, call.target
    for entry, index in enumerate(call.indices):
        takes_one = not index.size or (integers_take_one and index.dtype is not DType.BOOL)
        if takes_one and cursor >= target.rank:
            return f"indices[{entry}] addresses dimension {cursor}, which selfRef {target} lacks"
        if not takes_one and index.shape != target.shape[cursor : cursor + index.rank]:
            return (
                f"indices[{entry}] is {index}; in a list that holds a mask, it must have the sizes "
                f"of selfRef {target} from dimension {cursor} on"
            )
        cursor += 1 if takes_one else index.rank
    return None


def _check_arguments(call: _Call, chip: kit.Chip) -> None:
    target, indices, values, _ = call
    for entry, index in enumerate(indices):
        if index.size:
            kit.require_dtype(f"indices[{entry}]", index.dtype, _INDEX_DTYPES, chip.family)
    if values.dtype is not target.dtype:
        raise invalid(f"values has dtype {values.dtype}; it must be selfRef's, {target.dtype}")
    if target.rank > kit.MAX_RANK:
        raise invalid(f"selfRef has {target.rank} dimensions; at most {kit.MAX_RANK} are allowed")
    if len(indices) > target.rank:
        raise invalid(
            f"indices has {len(indices)} entries; selfRef {target} takes at most {target.rank}"
        )
    if call.has_mask and (misfit := _misfit(call, integers_take_one=False)):
        raise invalid(misfit)
    kit.stop_if_empty(target, values)
    if not target.rank:
        raise invalid("selfRef has no dimensions; it must have at least one")
    if not call.given:
        raise kit.NothingToDo


def _check_kernel(call: _Call, chip: kit.Chip) -> None:
    """Refuses what the vendor's code accepts and then gets wrong."""
    if not chip.has_register_kernels and not call.indices[-1].size:
        raise kit.refused(
            f"indices[{len(call.indices) - 1}] is empty and ends the list, which makes "
            f"{chip.family} index the wrong dimension; leave trailing placeholders out"
        )
    if {DType.INT32, DType.INT64} <= {index.dtype for index in call.given}:
        raise kit.refused("indices mixes INT32 and INT64 entries; the kernels read only one type")
    if call.has_mask and (misfit := _misfit(call, integers_take_one=True)):
        raise kit.refused(misfit)


def _unbroadcastable(shapes: Sequence[Shape], error: Callable[[str], kit.Failure]) -> kit.Failure:
    listed = ", ".join(map(_listed, shapes))
    return error(f"indices select positions of the shapes {listed}, which must broadcast together")


def _check_selection(call: _Call, shape: Shape, error: Callable[[str], kit.Failure]) -> None:
    if broadcast_shape([shape, call.values.shape]) != shape:
        raise error(
            f"values is {call.values}; it must broadcast to {_listed(shape)}, which indices select "
            f"from selfRef {call.target}"
        )
    if math.prod(shape) > max(_MOST_WRITES, call.target.size):
        raise unsupported(
            f"indices that select {_listed(shape)} elements; the limit is 2^32, or the size of "
            "selfRef if that is larger",
            kit.Status.INNER_NULLPTR,
        )


def _runs_on_ai_cpu(call: _Call) -> bool:
    """On 950."""
    return (
        call.has_mask
        or call.target.dtype in _AI_CPU_DTYPES
        or call.values.rank >= kit.MAX_RANK
        or max(index.size for index in call.given) > _MOST_VECTOR_CORE_INDICES
    )


def _works_in_place(call: _Call) -> bool:
    """Whether the 950's direct kernel takes the views as they are, without dense copies."""
    target, values = call.target, call.values
    loose = [index for index in call.given if not index.is_contiguous]
    return (
        not (call.accumulate and target.dtype in _WIDENED_SUMS)
        and (bool(loose) or not target.is_contiguous or not values.is_contiguous)
        and target.rank <= 4
        and not any(
            0 < stride < following
            for layout in (target, values, *loose)
            for stride, following in itertools.pairwise(layout.strides)
        )
        and all(any(layout.strides) for layout in (target, *loose))
    )


def _check_in_place(call: _Call, positions: Shape, shape: Shape) -> None:
    if not call.values.rank:
        return
    needs = [
        (f"indices[{entry}]", index, positions)
        for entry, index in enumerate(call.indices)
        if index.size
    ]
    for name, layout, needed in (("values", call.values, shape), *needs):
        if layout.size != math.prod(needed):
            raise kit.refused(
                f"{name} is {layout} and needs broadcasting to {_listed(needed)}, which the 950 "
                "skips when an argument is not contiguous; expand it, or pass contiguous tensors"
            )


def _workspace(call: _Call, selected: int, in_place: bool) -> int:
    target, values = call.target, call.values
    sizes = [_KERNEL_WORKSPACE]
    if not in_place:
        sizes += (each.nbytes for each in (target, values, *call.given) if not each.is_contiguous)
        if selected > values.size:
            sizes.append(selected * values.dtype.itemsize)
    if call.accumulate and target.dtype in _WIDENED_SUMS:
        sizes += (4 * target.size, 4 * values.size)
    return sum(map(kit.workspace_slot, sizes))


def _mode(call: _Call, chip: kit.Chip, planning: kit.Planning) -> Mode:
    """Also checks what the indices select, and sizes the workspace."""
    target, indices, _, accumulate = call
    is_950, modes = chip.has_register_kernels, planning.modes
    deterministic = modes.context_deterministic if is_950 else modes.process_deterministic
    on_950_cores = is_950 and not _runs_on_ai_cpu(call)
    in_place = on_950_cores and not deterministic and _works_in_place(call)
    selected = 0  # with a mask, only the run can tell
    if not call.has_mask:
        shapes = [index.shape for index in call.given]
        positions = broadcast_shape(shapes)
        if positions is None:
            raise _unbroadcastable(shapes, kit.refused)
        dimensions = [entry for entry, index in enumerate(indices) if index.size]
        shape = selected_shape(target.shape, dimensions, positions)
        _check_selection(call, shape, kit.refused)
        if in_place:
            _check_in_place(call, positions, shape)
        selected = math.prod(shape)
    planning.workspace = _workspace(call, selected, in_place)

    if accumulate:
        return Mode.ADD_TO_TOTAL if deterministic else Mode.ADD
    if deterministic:
        return Mode.FIRST_WINS if on_950_cores else Mode.LAST_WINS
    return Mode.LAST_WINS_CHECKED


def _picked_once(call: _Call) -> Shape:
    """The indexed dimensions, if one small slice is assigned, as in a step of decoding."""
    sizes = [index.size for index in call.indices]
    if call.accumulate or call.has_mask or max(sizes) > 1 or call.values.size > _SMALL_SLICE:
        return ()
    return tuple(dimension for dimension, size in enumerate(sizes) if size)


def _put_one_slice(
    target: Array, indices: Sequence[Array], values: Array, picked: Shape, launch: kit.Launch
) -> bool:
    """Preparing the kernel would cost ten times the copy. False if an index is out of range."""
    subscripts: list[Array | slice] = [slice(None)] * len(indices)
    shape, start = list(target.shape), 0
    for dimension in picked:
        index, size = indices[dimension].item(), shape[dimension]
        if not -size <= index < size:
            return False
        start += index % size * target.strides[dimension]
        subscripts[dimension], shape[dimension] = indices[dimension], 1
    launch.narrow("selfRef", np.array(start), shape, target.strides, itemsize=target.itemsize)
    target[tuple(subscripts)] = values
    return True


def _select(launch: kit.Launch, call: _Call, target: Array, indices: Sequence[Array]) -> Selection:
    selection = Selection(target, [index if index.size else None for index in indices])
    if call.has_mask:
        if selection.positions is None:
            raise _unbroadcastable(selection.index_shapes, _shape_error)
        _check_selection(call, selection.shape, _shape_error)
    if selection.count and (stray := selection.find_stray(launch.threads)):
        entry, dimension, _ = stray.axis
        size = selection.target.shape[dimension]
        raise kit.device_error(
            f"indices[{entry}] holds {stray.value} at {_listed(stray.position)}; dimension "
            f"{dimension} of selfRef {call.target} takes indices in [{-size}, {size - 1}]"
        )
    return selection


def _shape_error(message: str) -> kit.Failure:
    failure = kit.device_error(message)
    failure.fix = (
        "a mask selects as many positions as it has true entries; match the shapes to that"
    )
    return failure


@op(
    "aclnnIndexPutImpl",
    "aclnn_index_put_impl.h",
    kit.InOut("selfRef", _DTYPES, alias="target"),
    kit.InputList("indices", _INDEX_DTYPES),
    Input("values", _DTYPES),
    kit.Bool("accumulate", "const bool"),
    kit.Bool("unsafe", "const bool"),
    checks=[
        kit.provide("call", _Call),
        _check_arguments,
        kit.has_kernel(kit.SINCE_910),
        _check_kernel,
        kit.provide("mode", _mode),
        kit.provide("picked", _picked_once),
    ],
    products=kit.SINCE_910,
    usual_checks=False,
    direct=True,
)
def index_put(
    target: Array,
    indices: Sequence[Array],
    values: Array,
    call: _Call,
    mode: Mode,
    picked: Shape,
    launch: kit.Launch,
) -> None:
    """Writes or adds values at the positions that index tensors or masks name."""
    if picked and _put_one_slice(target, indices, values, picked, launch):
        return
    selection = _select(launch, call, target, indices)
    is_listed = selection.mask is None and selection.count <= kit.MAX_WINDOWS
    launch.narrow(
        "selfRef",
        selection.offsets() if is_listed else None,
        selection.slice_shape,
        selection.slice_strides,
        itemsize=target.itemsize,
        reads=call.accumulate,
    )
    if not selection.count:
        return
    if mode is Mode.LAST_WINS_CHECKED and not launch.wants(kit.rules.INDEX_DUPLICATE):
        mode = Mode.LAST_WINS
    position = selection.put(values, call.target.dtype, mode, launch.threads)
    if position is not None:
        place = ",".join(map(str, selection.place_at(position)))
        launch.warn(
            kit.rules.INDEX_DUPLICATE,
            f"indices name selfRef[{place}] at position {_listed(position)} and again later, with "
            "different values; the last one wins here, but on hardware any one may",
        )
