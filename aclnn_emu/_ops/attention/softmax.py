"""Attention over some keys, and the joining of such parts."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._ops.kit import Array


class Part(NamedTuple):
    """A row without keys has the values 0 and the logarithm -inf."""

    values: Array
    logarithm: Array  # of each row's sum of exponentials

    def joined(self, other: "Part") -> "Part":
        logarithm = np.logaddexp(self.logarithm, other.logarithm)
        base = np.where(logarithm == -np.inf, 0, logarithm)
        first, second = (each.values * np.exp(each.logarithm - base) for each in (self, other))
        return Part(first + second, logarithm)


def softmax_product(scores: Array, values: Array, int8_scale: Array | None = None) -> Part:
    """Of [heads, queries, keys], which it overwrites, and [key heads, keys, width].

    With `int8_scale`, the exponentials are multiplied by it and rounded after they were summed.
    """
    peak = scores.max(-1, keepdims=True)
    is_hidden = peak == -np.inf
    scores -= np.where(is_hidden, 0, peak)
    total = np.exp(scores, out=scores).sum(-1, keepdims=True)
    if int8_scale is not None:
        scores = np.rint(scores * int8_scale).clip(-128, 127)
    result = scores.reshape(len(values), -1, scores.shape[-1]) @ values
    result = result.reshape(*scores.shape[:2], values.shape[-1]) / np.where(is_hidden, 1, total)
    return Part(result, peak + np.log(total))
