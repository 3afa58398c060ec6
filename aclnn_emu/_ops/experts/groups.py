"""Group lists: which consecutive rows belong to which expert."""

import math
from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import ARGUMENTS, INT32, INT64, TILING
from aclnn_emu._ops.experts.operands import Tensors, listed
from aclnn_emu._ops.kit import Array, Shape, TensorInfo, op

ENDS, COUNTS, PAIRS = range(3)  # the values of groupListType
MOST_GROUPS = 1024
_MOST_COUNTED = 2048
GROUP_LIST = kit.Indices("groupList", INT64, alias="numbers")
LIST_TYPE = kit.Value("groupListType", choices=(ENDS, COUNTS), alias="kind")

Groups = list[tuple[int, slice]]  # an expert and its rows, in the order of the rows


def require_list(
    numbers: TensorInfo, kind: int, experts: int, least: int = 0, most: float = MOST_GROUPS
) -> None:
    """It has an entry for each expert, or for at least `least` of them."""
    count = ARGUMENTS.rank(numbers, 2 if kind == PAIRS else 1)[0]
    ARGUMENTS.shape(numbers, (count, 2) if kind == PAIRS else (count,))
    length = f"the length of {numbers.name}"
    ARGUMENTS.within(length, count, 1, most)
    ARGUMENTS.within(length, count, least or experts, experts)


def most_groups(chip: kit.Chip) -> float:
    """Of the fused products, which only the 950 limits."""
    return MOST_GROUPS if chip.has_register_kernels else math.inf


def groups_of(
    numbers: Array | Shape,
    kind: int,
    rows: int,
    experts: int = 0,
    *,
    name: str = "groupList",
    error: Callable[[str], kit.Failure] = kit.device_error,
) -> Groups:
    """`experts` bounds the first of each pair."""
    entries, groups, start = np.asarray(numbers).tolist(), [], 0
    for position, entry in enumerate(entries):
        expert, number = entry if kind == PAIRS else (position, entry)
        first, last = (start, rows) if kind == ENDS else (0, rows - start)
        if not first <= number <= last:
            reason = f"after {start} of {rows} rows"
            raise error(f"{name}[{position}] is {entry}; allowed {reason}: {first} to {last}")
        if kind == PAIRS and not number:
            break  # the kernels take the first empty group for the end
        if kind == PAIRS and not 0 <= expert < experts:
            raise error(f"{name}[{position}] is {entry}; allowed experts: 0 to {experts - 1}")
        stop = number if kind == ENDS else start + number
        groups.append((expert, slice(start, stop)))
        start = stop
    return groups or [(0, slice(0, 0))]


def read_grouped_rows(launch: kit.Launch, groups: Groups, *tensors: Tensors) -> None:
    """Tells the checker that the rows past the groups, which may be unwritten, are not read."""
    rows = groups[-1][1].stop
    for tensor in (each for value in tensors for each in listed(value)):
        if rows < tensor.shape[0]:
            window = (rows or 1, *tensor.shape[1:]), tensor.byte_strides
            starts = np.zeros(min(rows, 1), np.int64)
            launch.narrow(tensor.name, starts, *window, itemsize=tensor.dtype.itemsize)


def _ends_fit(sortedExperts: TensorInfo, numExperts: int, out: TensorInfo) -> None:
    TILING.within("the size of sortedExperts", TILING.rank(sortedExperts, 1)[0], 0, 1 << 24)
    TILING.within("numExperts", numExperts, 1, _MOST_COUNTED)
    TILING.within(f"the size of {out.name}", TILING.rank(out, 1)[0], numExperts)


@op(
    "aclnnMoeComputeExpertTokens",
    "",
    kit.Indices("sortedExperts", INT32),
    kit.Value("numExperts"),
    kit.Output("out", INT32, const=True, spare=True),
    checks=[kit.done_if_all_empty("out"), _ends_fit],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def group_ends(sortedExperts: Array, numExperts: int, launch: kit.Launch) -> Array:
    """The row after the last of each expert."""
    # Gating gives a finished token the number of experts.
    experts = kit.checked("sortedExperts", sortedExperts, numExperts + 1)
    if (np.diff(experts) < 0).any():
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, "sortedExperts is not in ascending order")
    return experts.searchsorted(np.arange(numExperts), "right")
