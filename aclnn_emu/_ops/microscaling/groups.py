"""Rows in consecutive groups, such as each expert's tokens. No block spans two groups."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Shape
from aclnn_emu._ops.microscaling.scales import LEAST_SCALE, Recipe, quantized
from aclnn_emu._ops.moving import resized


def _between(ends: list[int]) -> list[slice]:
    return [slice(*each) for each in zip([0, *ends], ends, strict=False)]


def groups_ending_at(name: str, ends: Array, rows: int) -> list[slice]:
    """They must cover all rows."""
    kit.checked(name, ends, rows + 1)
    if (falls := np.flatnonzero(np.diff(ends) < 0)).size:
        at = falls[0] + 1
        raise kit.device_error(f"{name}[{at}] is {ends[at]}, less than the end before it")
    if ends[-1] != rows:
        raise kit.device_error(f"{name} ends with {ends[-1]}; it must end with the {rows} rows")
    return _between(ends.tolist())


def groups_of_sizes(name: str, sizes: Array, rows: int) -> list[slice]:
    """They may leave rows over, and are cut off at the last row."""
    sizes = kit.checked(name, np.minimum(sizes, rows), rows + 1)
    return _between(np.minimum(sizes.cumsum(), rows).tolist())


def grouped_shape(shape: Shape, block: int, count: int) -> Shape:
    """Enough blocks of rows for any division into that many groups."""
    return resized(shape, len(shape) - 2, shape[-2] // block + count)


def quantized_in_groups(
    x: Array, recipe: Recipe, groups: list[slice], *, is_compact: bool = False
) -> tuple[Array, Array]:
    """Down the columns. Unless `is_compact`, each earlier group leaves room for one more pair."""
    elements, rows_a_pair, at = np.zeros_like(x), 2 * recipe.block, 0
    pairs = np.full((*grouped_shape(x.shape, rows_a_pair, len(groups)), 2), LEAST_SCALE)
    for number, rows in enumerate(groups):
        elements[..., rows, :], own = quantized(x[..., rows, :], recipe, -2)
        at = at if is_compact else rows.start // rows_a_pair + number
        pairs[..., at : at + own.shape[-3], :, :] = own
        at += own.shape[-3]
    return elements, pairs


def quantized_both_ways(x: Array, recipe: Recipe, groupIndex: Array | None) -> tuple[Array, ...]:
    """The elements and scales for blocks along the rows, then for blocks down the columns."""
    if groupIndex is None:
        return *quantized(x, recipe), *quantized(x, recipe, -2)
    groups = groups_ending_at("groupIndex", groupIndex, x.shape[-2])
    return *quantized(x, recipe), *quantized_in_groups(x, recipe, groups)
