"""Shared by the oracles of the operators that move elements."""

import torch

from support.differential import T

_WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


def index(values, dtype="INT64"):
    return T(values=values, dtype=dtype)


def via_int64(function, kinds=_WIDE_UNSIGNED):
    """For the dtypes that PyTorch's function lacks. The first result has the input's dtype."""

    def oracle(first, *others):
        if first.dtype not in kinds:
            return function(first, *others)
        others = [x.long() if getattr(x, "dtype", None) == first.dtype else x for x in others]
        result = function(first.long(), *others)
        if isinstance(result, tuple):
            return result[0].to(first.dtype), *result[1:]
        return result.to(first.dtype)

    return oracle
