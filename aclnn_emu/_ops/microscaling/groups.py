"""Quantising rows that are in groups. No block spans two groups."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Shape
from aclnn_emu._ops.microscaling.scales import LEAST_SCALE, Recipe, quantized
from aclnn_emu._ops.moving import resized
from aclnn_emu._ops.quantization.groups import groups_ending_at


def row_groups(name: str, ends: Array, rows: int, launch: kit.Launch) -> list[slice]:
    """The pages want all rows in groups, but the kernels only pass over the others."""
    if 0 < (used := len(np.trim_zeros(ends, "b"))) < len(ends):  # padding names empty groups
        ends = np.pad(ends[:used], (0, len(ends) - used), "edge")
    groups = groups_ending_at(name, ends, min(rows, int(ends.max())))
    if groups[-1].stop < rows:
        message = f"{name} ends with {ends[-1]}; of the {rows} rows, a card computes no later one"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return groups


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


def quantized_both_ways(
    x: Array, recipe: Recipe, groupIndex: Array | None, launch: kit.Launch
) -> tuple[Array, ...]:
    """The elements and scales for blocks along the rows, then for blocks down the columns."""
    if groupIndex is None:
        return *quantized(x, recipe), *quantized(x, recipe, -2)
    groups = row_groups("groupIndex", groupIndex, x.shape[-2], launch)
    return *quantized(x, recipe), *quantized_in_groups(x, recipe, groups)
