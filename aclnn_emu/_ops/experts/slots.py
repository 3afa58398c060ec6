"""Moves data between tokens and the rows that experts work on.

A slot is one of a token's choices of expert. `places` is a matrix with the row of each slot, by
token and choice, or DROPPED.
"""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, TensorInfo

DROPPED = -1
_RESIDENT_BYTES = 256 << 10  # more than the 950 keeps in its unified buffer


def by_expert(experts: Array) -> Array:
    """The slots, numbered row by row, in the order of their experts."""
    return np.argsort(experts, axis=None, kind="stable")


def inverse(order: Array, count: int) -> Array:
    """Where each of `count` numbers stands in `order`, or DROPPED."""
    places = np.full(count, DROPPED)
    (rows,) = np.nonzero(order != DROPPED)
    places[order[rows]] = rows
    return places


def taken(table: Array, places: Array) -> Array:
    """Those rows, with zeros for the dropped."""
    kept = places != DROPPED
    if kept.all():
        return np.asarray(table[places])
    rows = np.zeros((*places.shape, *table.shape[1:]), table.dtype)
    rows[kept] = table[places[kept]]
    return rows


def as_matrix(rows: Array) -> Array:
    """Experts with a capacity have an axis of their own."""
    return rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])


def checked_places(name: str, indices: Array, rows: int, slots: int = 0, first: int = 0) -> Array:
    """Into a tensor that holds `rows` of the `slots` sorted ones, from `first`; it drops others."""
    kit.checked(name, np.where(indices == DROPPED, 0, indices), max(slots, first + rows, 1))
    places = indices.astype(np.int64) - first
    return np.where((places >= 0) & (places < rows), places, DROPPED)


def warn_of_unguarded(launch: kit.Launch, name: str, indices: Array, rows: int) -> None:
    """For a kernel that would not drop these slots."""
    if (wrong := indices[(indices < 0) | (indices >= rows)]).size:
        found = f"{name} has {wrong[0]}, which is none of the {rows} rows"
        launch.warn_of_product(f"{found}; the slot is dropped here, but a card does not drop it")


def warn_of_lone_choice(
    launch: kit.Launch, table: TensorInfo, is_kept: Array, weights: Array | None
) -> None:
    """With k = 1, the 950's moe_finalize_routing_v2_k_h_full_load.h adds a row that it skipped."""
    if is_kept.shape[1] == 1 and table.size * table.dtype.itemsize > _RESIDENT_BYTES:
        weighted = is_kept if weights is None else is_kept[weights != 0]
        if not weighted.all():
            found = "a token's only slot is dropped"
            launch.warn_of_product(f"{found}; at this size, this product adds a stale row for it")


def read_rows(launch: kit.Launch, tensor: TensorInfo, places: Array) -> None:
    """Tells the checker that the other rows, which may never have been written, are not read."""
    rows = np.unique(places[places != DROPPED])
    if tensor.size and rows.size < math.prod(tensor.shape[:-1]):
        steps = np.array(tensor.byte_strides[:-1])
        starts = steps @ np.array(np.unravel_index(rows, tensor.shape[:-1]))
        window = tensor.shape[-1:], tensor.byte_strides[-1:]
        launch.narrow(tensor.name, starts, *window, itemsize=tensor.dtype.itemsize)


def combined(table: Array, places: Array, weights: Array | None = None) -> Array:
    """For each token, the weighted sum of its rows."""
    total = np.zeros((len(places), table.shape[1]), np.float32)
    for choice, column in enumerate(places.T):
        rows = taken(table, column)
        if weights is not None:
            rows *= np.where(column == DROPPED, 0, weights[:, choice])[:, None]
        total += rows
    return total


def row_gradients(gradient: Array, places: Array, weights: Array | None, rows: int) -> Array:
    """Of `combined`, by its table."""
    tokens, choices = np.nonzero(places != DROPPED)
    parts = gradient[tokens]
    if weights is not None:
        parts *= weights[tokens, choices, None]
    table = np.zeros((rows, gradient.shape[1]), np.float32)
    table[places[tokens, choices]] = parts
    return table


def weight_gradients(gradient: Array, places: Array, table: Array) -> Array:
    """Of `combined`, by its weights."""
    weights = np.empty(places.shape, np.float32)
    for choice, column in enumerate(places.T):
        weights[:, choice] = np.vecdot(taken(table, column), gradient)
    return weights
