"""In-place writes of whole windows, such as a step's keys into a cache."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aclnn_emu._ops import kit
from aclnn_emu._ops.index.faults import warn_of_row_updates
from aclnn_emu._ops.index.places import Target, Update, check_rows_to_replace, elements, plan_update
from aclnn_emu._ops.kit import Array, DType, Input, Shape, TensorInfo, invalid, op, refused
from aclnn_emu._ops.moving import FLOAT8, along, more_on_950, mover, resized
from aclnn_emu._ops.strided_views import is_dense_from

_MORE_ON_950 = FLOAT8 | {DType.UINT8}
_ND_TYPES = kit.FLOATS | kit.dtypes("BOOL INT8 INT64")
_PADDING = -1
_DEEPEST_IN_VIEW = 4


def _check_rows(self: TensorInfo, index: TensorInfo, updates: TensorInfo, chip: kit.Chip) -> None:
    # To scatter_nd_update_tiling_regbase.cpp, a scalar is a vector.
    rank = max(self.rank, int(chip.has_register_kernels))
    if not index.rank or index.shape[-1] > rank:
        raise refused(f"indices is {index}; its last size must be 1 to {rank}, varRef's rank")
    check_rows_to_replace(index, chip)
    shape = index.shape[:-1] + self.shape[index.shape[-1] :]
    # Buffer kernels read updates as it lies, whatever its shape: scatter_nd_update_tiling.cpp.
    if not (chip.has_buffer_kernels and updates.size >= math.prod(shape)):
        kit.require_result_shape(updates, shape)


def _check_view(self: TensorInfo, index: TensorInfo, chip: kit.Chip) -> None:
    """Any other view is copied, and aclnn_scatter_nd_update.cpp fails to copy it back."""
    if self.is_contiguous:
        return
    depth = index.shape[-1]
    if chip.has_register_kernels:
        fits, needed = is_dense_from(depth, self), "dense slices"
    else:
        has_gaps = self.strides[0] > math.prod(self.shape[1:]) and is_dense_from(1, self)
        fits, needed = chip.has_buffer_kernels and has_gaps, "gaps only between its rows"
    if not fits or depth > _DEEPEST_IN_VIEW:
        raise refused(
            f"varRef has strides {list(self.strides)}; {chip.family} requires a contiguous one, or "
            f"{needed} and at most {_DEEPEST_IN_VIEW} columns of indices"
        )


@mover(
    "aclnnScatterNdUpdate",
    "",
    kit.InOut(
        "varRef",
        {
            "*": kit.dtypes("FLOAT FLOAT16 BOOL"),
            **dict.fromkeys(("A2", "A3"), _ND_TYPES | kit.dtypes("INT16 INT32")),
            "950": _ND_TYPES | _MORE_ON_950,
        },
        alias="self",
    ),
    kit.Indices("indices", alias="index"),
    Input("updates"),
    data=("self", "updates"),
    checks=[
        kit.done_if_empty("self", "index", "updates"),
        _check_rows,
        _check_view,
        warn_of_row_updates,
        plan_update("self"),
    ],
    copies="self updates",
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def scatter_nd_update(
    index: Array, updates: Array, into: Array, update: Update, launch: kit.Launch
) -> Array:
    """Replaces the slices that the rows of indices name. A row that starts with -1 is skipped."""
    rows, target = index.reshape(-1, index.shape[-1]), np.atleast_1d(into)
    is_real = rows[:, 0] != _PADDING  # the kernels pass over it, and serving stacks pad with it
    coordinates = [
        kit.checked(f"column {axis} of indices", np.where(is_real, column, 0), size)[is_real]
        for axis, (column, size) in enumerate(zip(rows.T, target.shape, strict=False))
    ]
    shape = len(rows), *target.shape[rows.shape[1] :]
    values = updates.reshape(-1)[: math.prod(shape)].reshape(shape)[is_real]
    Target(launch, update, into, into).write(elements(target, coordinates), values, (len(values),))
    return into


def _fits(updates: Shape, target: Shape, axis: int) -> bool:
    """Whether it is a window of the target, once the sizes on each side of that axis are merged."""
    return updates[axis] <= target[axis] and all(
        math.prod(updates[side]) == math.prod(target[side])
        for side in (slice(axis), slice(axis + 1, None))
    )


def _as_windows(updates: Array, target: Shape, axis: int) -> Array:
    """Each batch of updates, shaped as a window of the target."""
    return updates.reshape(-1, *resized(target, axis, updates.shape[axis + 1]))


def _checked_axis(
    self: TensorInfo, index: TensorInfo, updates: TensorInfo, axis: int, chip: kit.Chip
) -> int:
    if not index.rank and updates.shape[:1] != (1,):
        raise invalid(f"updates is {updates}; with a single index its first size must be 1")
    if not 0 < abs(axis) < self.rank:
        raise refused(f"axis is {axis}; it must be a dimension of data, {self}, but not the first")
    axis, count = axis % self.rank, updates.shape[0]
    is_alike = resized(updates.shape, axis)[1:] == resized(self.shape, axis)[1:]
    fits = _fits(updates.shape[1:], self.shape[1:], axis - 1)
    if count > self.shape[0] or not (fits and (is_alike or chip.has_register_kernels)):
        raise refused(f"updates is {updates}; it must be a window of data, {self}, along {axis}")
    has_spare = index.rank and index.shape[0] > count and chip.has_register_kernels
    if has_spare or (index.rank and (index.shape[0] < count or index.shape[1:] not in ((), (2,)))):
        raise refused(f"indices is {index}; it must be [{count}] or [{count},2]")
    return axis


@mover(
    "aclnnInplaceScatterUpdate",
    "aclnn_scatter_update.h",
    kit.InOut(
        "data", more_on_950(kit.FLOATS | kit.dtypes("INT8 INT32"), _MORE_ON_950), alias="self"
    ),
    kit.Indices("indices", ranks=range(3), alias="index"),
    Input("updates"),
    kit.Value("axis"),
    data=("self", "updates"),
    checks=[
        kit.not_empty("self", "index", "updates"),
        kit.same_rank("self", "updates"),
        kit.provide("axis", _checked_axis),
        plan_update("self"),
    ],
    copies="self updates",
    products=kit.SINCE_910,
)
def scatter_update(
    index: Array, updates: Array, axis: int, into: Array, update: Update, launch: kit.Launch
) -> Array:
    """Writes a window along an axis of each batch. An index is a start, or a batch and a start."""
    count, index = len(updates), np.atleast_1d(index)[: len(updates)]
    updates = _as_windows(updates, into.shape[1:], axis - 1)
    batches, starts = index.T if index.ndim == 2 else (np.arange(count), index)
    windows = sliding_window_view(into, updates.shape[axis], axis, writeable=True)
    windows = np.moveaxis(windows, (axis, -1), (1, axis + 1))
    coordinates = [
        kit.checked("the batch in indices", batches, len(into)),
        kit.checked("the start in indices", starts, windows.shape[1]),
    ]
    Target(launch, update, into, into).write(elements(windows, coordinates), updates, (count,))
    return into


def _nothing_to_update(varRef: tuple[TensorInfo, ...]) -> None:
    if varRef and not any(each.size for each in varRef):
        raise kit.NothingToDo


def _list_axis(
    varRef: tuple[TensorInfo, ...], updates: TensorInfo, reduce: str | None, axis: int
) -> int:
    """It counts in updates; the result counts in a tensor of the list."""
    if reduce not in (None, "update"):
        raise kit.tiling_error(f'reduceOptional is "{reduce}"; it must be "update"')
    if not updates.size:
        raise kit.tiling_error(f"updates is {updates}; it cannot be empty")
    if not 0 < abs(axis) < updates.rank:
        raise kit.tiling_error(f"axis is {axis}; it must be a dimension of updates but the first")
    if len({each.shape for each in varRef}) > 1:  # scatter_list_tiling.cpp
        raise kit.tiling_error("the tensors of varRef differ in shape; they must all have one")
    axis, rank = axis % updates.rank - 1, updates.rank - 1
    # That tiling reads just as many sizes of a tensor as a window has.
    if updates.shape[0] != len(varRef) or not all(
        each.rank >= rank
        and all(size == 1 for size in each.shape[rank:])
        and _fits(updates.shape[1:], each.shape, axis)
        for each in varRef
    ):
        raise kit.tiling_error(f"updates is {updates}; it must hold a window of each of varRef")
    return axis


def _check_places(indice: TensorInfo, mask: TensorInfo | None, updates: TensorInfo) -> None:
    count = updates.shape[0]
    if mask and mask.shape != (count,):
        raise kit.tiling_error(f"maskOptional is {mask}; it must be [{count}]")
    if indice.shape not in ((count,), (count, 2)):
        raise kit.tiling_error(f"indice is {indice}; it must be [{count}] or [{count},2]")


@op(
    "aclnnScatterList",
    "",
    kit.InOutList("varRef", kit.FLOATS | kit.dtypes("INT8 INT16 INT32 UINT8 UINT16 UINT32")),
    kit.Indices("indice"),
    Input("updates"),
    kit.Indices("maskOptional", {DType.UINT8}, optional=True, alias="mask"),
    kit.Text("reduceOptional", "char *", alias="reduce"),
    kit.Value("axis"),
    checks=[
        kit.same_dtype("varRef", "updates"),
        _nothing_to_update,
        kit.provide("axis", _list_axis),
        _check_places,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    masks="updates",
    direct=True,
)
def scatter_list(
    varRef: list[Array],
    indice: Array,
    updates: Array,
    mask: Array | None,
    axis: int,
    launch: kit.Launch,
) -> None:
    """Writes a window of each tensor. An index is its start, or a start and a length."""
    most = updates.shape[axis + 1]
    if mask is not None and axis + 2 < updates.ndim:  # as in scatter_list_rlbse.h and its kin
        mask = mask == 1
    updates = _as_windows(updates, varRef[0].shape, axis)
    for at, tensor in enumerate(varRef):
        if mask is not None and not mask.flat[at]:
            launch.unused(f"varRef[{at}]")
            continue
        start, length = indice[at] if indice.ndim == 2 else (indice[at], most)
        length = kit.checked(f"the length in indice[{at}]", length, most + 1)
        start = kit.checked(f"the start in indice[{at}]", start, tensor.shape[axis] - length + 1)
        window = tensor[along(axis, slice(start, start + length))]
        window[...] = updates[at][along(axis, slice(length))]
        starts = np.full(min(window.size, 1), start * tensor.strides[axis])
        launch.narrow(
            f"varRef[{at}]", starts, window.shape, window.strides, itemsize=window.itemsize
        )
