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
    Output("outputPermuteOut", _INT32, const=True, alias="out", spare=True),
    checks=[kit.done_if_empty("out"), _check],
    masks="sources targets",
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def expand_permutation(permute: Array, sources: Array, targets: Array, out: TensorInfo) -> Array:
    """Turns a permutation of tables into one of their elements."""
    # expand_into_jagged_permute.h goes by the last offset, and ignores outputSize.
    targets = targets[: len(permute) + 1]
    starts = sources[kit.checked("permute", permute, len(permute))]
    lengths: Array = np.diff(targets.astype(np.int64))
    if targets[0] or targets[-1] > out.size or lengths.min(initial=0) < 0:
        raise kit.device_error(
            f"outputOffset must rise from 0 to at most {out.size}, the size of {out.name}"
        )
    result: Array = np.repeat(starts - targets[:-1], lengths) + np.arange(targets[-1])
    return result
