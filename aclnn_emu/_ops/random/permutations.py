"""A random permutation: sort random keys, then shuffle each run of equal ones."""

import math

import numpy as np

from aclnn_emu._kernels.philox import THREADS_PER_GRID, fill_across, paired, thread_words
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Output, TensorInfo, op
from aclnn_emu._ops.random.keys import BY_VALUE

# Every whole number up to these is exact.
_LARGEST_EXACT = {DType.BF16: 2**8, DType.FLOAT16: 2**11, DType.FLOAT: 2**24, DType.DOUBLE: 2**53}
_LARGEST_FLOAT16 = 65504
_THREADS_PER_BLOCK = 256


def _check(n: int, out: TensorInfo | None, chip: kit.Chip, planning: kit.Planning) -> None:
    if out is None:
        raise kit.refused("out is null")
    if out.shape != (n,):
        return  # the shape rule refuses it
    dtype = out.dtype
    exact = _LARGEST_EXACT.get(dtype) or np.iinfo(dtype.storage).max
    limit = _LARGEST_FLOAT16 if dtype is DType.FLOAT16 else 2**31 - 1
    limit = limit if dtype in _LARGEST_EXACT else min(limit, exact)
    if chip.has_simt and dtype is not DType.DOUBLE and n > limit:
        raise kit.refused(f"n is {n}; for {dtype} on 950 it may not exceed {limit}")
    if n - 1 > exact:
        planning.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"n is {n}, but {dtype} counts only to {exact}, so values will be wrong",
        )


def _keys(n: int, seed: int, offset: int) -> Array:
    # Enough bits for all the keys to differ nine times out of ten.
    bits = min(math.ceil(math.log2(n - (6 * n * n + 1) / (12 * math.log(0.9)))), 64)
    width = 32 if bits <= 32 else 64

    def key_of(words: Array, lane: int) -> Array:
        key = paired(words, lane) % (2**width - 1)
        # The kernel adds the least signed value, which shows only in the sign bit, and sorts
        # as signed. The two cancel.
        return np.asarray(key & 2**bits - 1)

    keys = np.empty(n, f"u{width // 8}")
    # stateless_randperm.h holds the offset in a signed integer as wide as the keys.
    half = 2 ** (width - 1)
    fill_across(keys, seed, (offset + half) % (2 * half) - half, key_of, lanes=2)
    return keys


@op(
    "aclnnRandperm",
    "aclnn_randperm.h",
    kit.Value("n"),
    *BY_VALUE,
    # Optional only because a null one has a status of its own.
    Output("out", kit.REALS, shape=lambda n: (n,), optional=True),
    checks=[_check],
    products=kit.SINCE_910,
)
def randperm(n: int, seed: int, offset: int) -> Array:
    """The numbers from 0 to n - 1, in random order."""
    keys = _keys(n, seed, offset)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    threads = min(-(-n // _THREADS_PER_BLOCK) * _THREADS_PER_BLOCK, THREADS_PER_GRID)
    offset += 4 * (n // (2 * threads) + 1)
    for key in np.unique(keys[1:][keys[1:] == keys[:-1]]):
        start, end = int(keys.searchsorted(key)), int(keys.searchsorted(key, "right"))
        (words,) = thread_words(seed, offset, 1, end - start - 1, start)
        run = order[start:end]
        for last, word in zip(range(run.size - 1, 0, -1), words.tolist(), strict=True):
            other = word % (last + 1)
            run[last], run[other] = run[other], run[last]
    return order
