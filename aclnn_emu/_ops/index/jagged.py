"""Tables of different lengths that lie end to end, described by their offsets."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Output, TensorInfo, op

_INT32 = kit.dtypes("INT32")


def _check(permute: TensorInfo, sources: TensorInfo, targets: TensorInfo) -> None:
    count = permute.size
    for each, size in (permute, count), (sources, count + 1), (targets, count + 1):
        if each.rank != 1 or each.size < size:
            raise kit.tiling_error(f"{each.name} is {each}; it must be a vector of {size} or more")


@op(
    "aclnnExpandIntoJaggedPermute",
    "",
    kit.Indices("permute", _INT32),
    kit.Indices("inputOffset", _INT32, alias="sources"),
    kit.Indices("outputOffset", _INT32, alias="targets"),
    kit.Value("outputSize"),
    Output("outputPermuteOut", _INT32, const=True, alias="out"),
    checks=[kit.done_if_empty("out"), _check],
    masks="sources targets",
    direct=True,
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def expand_permutation(
    permute: Array, sources: Array, targets: Array, out: Array, launch: kit.Launch
) -> None:
    """Turns a permutation of tables into one of their elements."""
    # expand_into_jagged_permute.h writes from the first offset to the last, and ignores outputSize.
    targets = targets[: len(permute) + 1]
    starts = sources[kit.checked("permute", permute, len(permute))]
    lengths: Array = np.diff(targets.astype(np.int64))
    first, last = int(targets[0]), int(targets[-1])
    if first < 0 or last > out.size or lengths.min(initial=0) < 0:
        raise kit.device_error(
            f"outputOffset must rise from at least 0 to at most {out.size}, the size of the output"
        )
    out.flat[first:last] = np.repeat(starts - targets[:-1], lengths) + np.arange(first, last)
    written = np.full(int(last > first), first * out.itemsize) if out.flags.c_contiguous else None
    launch.narrow("outputPermuteOut", written, itemsize=(last - first) * out.itemsize)
