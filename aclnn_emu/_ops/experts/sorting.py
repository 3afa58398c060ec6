"""Gives each slot a row, in the order of the experts, and fills the rows from the tokens."""

import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import slots
from aclnn_emu._ops.experts.encodings import Encoding
from aclnn_emu._ops.experts.limits import Limits
from aclnn_emu._ops.kit import Array, Shape, TensorInfo
from aclnn_emu._ops.quantization.casts import affine


class Routes(NamedTuple):
    order: Array  # the slots that have a row, by row
    places: Array  # by slot
    experts: Array  # as `order`, counted from the first one that is kept


class Sorting(NamedTuple):
    """Of tokens with k slots each. `rows` is the output's shape, but for its width."""

    k: int
    rows: Shape
    experts: range  # the slots of any other are dropped
    capacity: int = 0

    def routes(self, ids: Array) -> Routes:
        ids, order = ids.ravel(), slots.by_expert(ids)
        order = order[slice(*ids[order].searchsorted([self.experts.start, self.experts.stop]))]
        experts = ids[order].astype(np.int64) - self.experts.start
        if not self.capacity:
            return Routes(order, slots.inverse(order, ids.size), experts)
        turns = np.arange(order.size) - experts.searchsorted(experts)
        order, experts, turns = (each[turns < self.capacity] for each in (order, experts, turns))
        places = np.full(ids.size, slots.DROPPED)
        places[order] = experts * self.capacity + turns
        return Routes(order, places, experts)

    def counts(self, ids: Array) -> Array:
        """For each expert that is kept, before its capacity drops any slot."""
        kept = ids[(ids >= self.experts.start) & (ids < self.experts.stop)]
        return np.bincount(kept - self.experts.start, minlength=len(self.experts))

    def laid_out(self, routes: Routes, values: Array | None) -> Array | None:
        """From a value for each of `routes.order`. Unused capacity gets zeros."""
        if values is None or not self.capacity:
            return None if values is None else values[: self.rows[0]]
        return slots.taken(values, slots.inverse(routes.places[routes.order], math.prod(self.rows)))

    def expanded(
        self,
        routes: Routes,
        x: Array,
        encoding: Encoding | None,
        scale: Array | None = None,
        offset: Array | None = None,
    ) -> tuple[Array | None, Array | None]:
        """The rows and their scales. Without an encoding, those of the tokens move with them."""
        tokens = routes.order // self.k
        if not encoding:
            rows, scales = x[tokens], None if scale is None else scale[tokens]
        else:
            rows = kit.widened(x[tokens])
            if encoding.factors and scale is not None:
                factors = scale if len(scale) == 1 else scale[routes.experts]
                rows = affine(rows, factors, offset if encoding.factors == "static" else None)
            rows, scales = encoding.apply(rows, encoding.dtype)
        return self.laid_out(routes, rows), self.laid_out(routes, scales)


def choices_of(x: TensorInfo, ids: TensorInfo, limits: Limits, *ranks: int) -> int:
    """How many slots a token has."""
    shape = limits.rank(ids, *ranks)
    limits.shape(ids, (x.shape[0], *shape[1:]))
    return math.prod(shape[1:])


def scales_fit(
    out: TensorInfo | None, rows: int, width: int, encoding: Encoding | None, limits: Limits
) -> None:
    if encoding and encoding.scale_shape:
        out = limits.present(out, "the output for the scales", "with this quantMode")
        limits.dtype(out, [encoding.scale_dtype], "with this quantMode")
        limits.shape(out, (rows, *encoding.scale_shape(width)))
