"""Which axes a reduction combines, the shape that it leaves, and how it adds them up.

Declarations give their parameters the aliases `dim`, `keep` and `noop`.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, invalid

_LONGEST_SERIAL_SUM = 256
_WORTH_THE_KERNEL = 1 << 17  # elements
# By itemsize. The kernel adds in 16 chains, so in longer rows its error would show.
_LONGEST_ROWS = {2: 1 << 16, 4: 1 << 13}


class Reduction(NamedTuple):
    """A plan: the axes to combine, and the shape that is left."""

    axes: Shape
    shape: Shape

    def shaped(self, result: Any) -> Array:
        return np.reshape(result, self.shape)


def reduction(self: TensorInfo, dim: Shape | int | None, keep: bool, noop: bool) -> Reduction:
    """Naming no axis means all, unless `noop` is set."""
    named = (dim,) if isinstance(dim, int) else dim or range(0 if noop else self.rank)
    axes = tuple(axis for axis in named if axis < self.rank)
    return Reduction(axes, kit.reduced(self.shape, axes, keep))


OVER_DIM = kit.provide("plan", lambda self, dim, keep: reduction(self, dim, keep, False))
OVER_DIM_OR_NONE = kit.provide("plan", reduction)
OVER_ALL = kit.provide("plan", lambda self: reduction(self, None, False, False))
OVER_IMAGES = kit.provide("plan", lambda self: reduction(self, (*range(2, self.rank),), True, True))


def distinct_axes(self: TensorInfo, dim: Shape) -> Shape:
    """For the operators that let an axis be named twice."""
    return tuple({kit.normal_axis("a value of dim", axis, self.rank) for axis in dim})


def repeats_on_950(status: kit.Status, on_ai_cpu: Collection[DType] = ()) -> kit.Function:
    """Its reduce_tiling.cpp does not expect an axis twice, but ignores dim for a single result."""

    def check(
        self: TensorInfo, dim: Shape, plan: Reduction, chip: kit.Chip, planning: kit.Planning
    ) -> None:
        is_tiled = chip.has_register_kernels and self.dtype not in on_ai_cpu
        if not (is_tiled and len(dim) > len(plan.axes) and self.size and math.prod(plan.shape) > 1):
            return
        if len(dim) > self.rank:
            message = f"dim is {list(dim)}; the 950 takes at most the rank of self, {self.rank}"
            raise kit.Failure(status, message)
        # A second mention is not renumbered when the axes of size 1 are dropped.
        named = [axis % self.rank for axis in dim]
        longer = [axis for axis, size in enumerate(self.shape) if size != 1]
        if any(named.count(at) > 1 and axis not in named for at, axis in enumerate(longer)):
            planning.warn_of_product(
                f"dim is {list(dim)} and self is {self}; the 950 reads a repeated axis as another"
            )

    return check


def no_empty_axis(self: TensorInfo, dim: Shape | int, plan: Reduction) -> None:
    """Only the axes that were named count."""
    if dim != () and any(not self.shape[axis] for axis in plan.axes):
        raise invalid(f"self is {self}; a dimension to reduce cannot be empty")


def exactly_reduced(*names: str) -> kit.Step:
    def check(plan: Reduction, *outputs: TensorInfo) -> None:
        for each in outputs:
            kit.require_shape(each, plan.shape)

    return kit.given(check, "plan", *names)


def loosely_reduced(*names: str) -> kit.Step:
    """With an empty input any shape passes, so the output must then take a single value."""

    def check(self: TensorInfo, plan: Reduction, *outputs: TensorInfo) -> None:
        for each in outputs if self.size else ():
            kit.require_result_shape(each, plan.shape, invalid)

    return kit.given(check, "self", "plan", *names)


def copies_scalar(*names: str) -> kit.Step:
    """For a self without dimensions, some operators have only the checks of the final copy."""

    def check(self: TensorInfo, *outputs: TensorInfo) -> None:
        for each in () if self.rank else outputs:
            kit.require_result_shape(each, ())

    return kit.given(check, "self", *names)


def scalar_keeps_format(*names: str) -> kit.Step:
    """Where a self without dimensions goes to no kernel, so that the result has its format."""

    def check(self: TensorInfo, *outputs: TensorInfo) -> None:
        for each in () if self.rank else outputs:
            kit.require_result_format(self, each)

    return kit.given(check, "self", *names)


def count_along(values: Array, axes: Shape) -> int:
    return math.prod(values.shape[axis] for axis in axes)


def _sums_of_rows(values: Array, count: int) -> Array | None:
    """As a product with ones, whose kernel widens in registers."""
    if values.size < _WORTH_THE_KERNEL or count > _LONGEST_ROWS[values.itemsize]:
        return None
    from aclnn_emu._kernels.products import suits_thin_product, thin_product

    columns = kit.Matrices(values.reshape(-1, count).T)
    if (lines := columns.lines()) and suits_thin_product(lines):
        return thin_product(np.ones((1, count), np.float32), columns.stored, lines, threads=1)
    return None


def sum_along(values: Array, axes: Shape) -> Array:
    """Keeps the axes and the dtype, except that FLOAT16 and BF16 give float32.

    NumPy adds pairwise only along dense memory. Elsewhere a long single-precision sum would
    drift further than the card's tree does, so it runs in double precision.
    """
    is_pairwise = values.flags.c_contiguous and min(axes, default=0) == values.ndim - len(axes)
    has_rows = is_pairwise and values.dtype.char in "eEf"
    if has_rows and (sums := _sums_of_rows(values, count_along(values, axes))) is not None:
        return sums.reshape(values.shape[: -len(axes)] + (1,) * len(axes))
    if values.dtype.char in "eE":
        values = kit.widened(values)
    dtype = values.dtype
    if dtype.kind in "fc" and not is_pairwise and count_along(values, axes) > _LONGEST_SERIAL_SUM:
        dtype = np.promote_types(dtype, np.float64)
    return np.asarray(np.add.reduce(values, axes, dtype, keepdims=True), values.dtype)
