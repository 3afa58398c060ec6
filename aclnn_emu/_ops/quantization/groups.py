"""Rows in consecutive groups, such as each expert's tokens, and factors for each group."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array

MOST_GROUPS = 1024  # for the kernels that keep their index in the unified buffer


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


def leading_groups(name: str, index: Array | None, rows: int, are_sizes: bool) -> list[slice]:
    """From their sizes or ends; rows may be left over. With no index, all rows are one group."""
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
