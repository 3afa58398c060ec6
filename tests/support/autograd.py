"""Gradients for oracles, by PyTorch's autograd."""

import torch


def gradients(function, grad, *leaves):
    """Of function(*leaves), with None for a leaf that is None."""
    leaves = [None if each is None else each.clone().requires_grad_() for each in leaves]
    torch.autograd.backward(function(*leaves), grad)
    return [None if each is None else each.grad for each in leaves]
