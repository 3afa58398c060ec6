"""Groups of consecutive rows that may leave the last rows over, and factors for each group."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array
from aclnn_emu._ops.microscaling.groups import groups_ending_at


def leading_groups(name: str, index: Array | None, rows: int, are_sizes: bool) -> list[slice]:
    """From their sizes or their ends. Without an index, all rows are one group."""
    if index is None:
        return [slice(0, rows)]
    kit.checked(name, index, rows + 1)
    ends = index.cumsum() if are_sizes else index
    if ends[-1] > rows:
        message = f"the sizes in {name} sum to {ends[-1]}, but there are {rows} rows"
        raise kit.device_error(message, kit.rules.INDEX_OUT_OF_RANGE)
    return groups_ending_at(name, ends, ends[-1])


def by_row(factors: Array, groups: list[slice]) -> Array:
    """From a number or a row for each group, to one for each of their rows."""
    counts = [each.stop - each.start for each in groups]
    return np.repeat(factors.reshape(len(groups), -1), counts, 0)
