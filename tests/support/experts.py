"""What the oracles of the mixture-of-experts operators share."""

import torch

from support.operands import T


def ints(*values, dtype="INT32"):
    """A vector, or with rows for values, a matrix."""
    return T(values=values, dtype=dtype)


def untouched(*shape, dtype=torch.float64):
    """What the harness fills an output with."""
    return torch.ones(shape, dtype=dtype)


def leading(rows, count):
    """An output of `count` rows, of which the first are written."""
    return torch.cat([rows, untouched(count - len(rows), *rows.shape[1:], dtype=rows.dtype)])


def gradients(function, upstream, *inputs):
    """By autograd, with None for an input that is None."""
    leaves = [None if each is None else each.clone().requires_grad_() for each in inputs]
    torch.autograd.backward(function(*leaves), upstream)
    return [None if each is None else each.grad for each in leaves]
