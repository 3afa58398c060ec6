"""What the oracles of the mixture-of-experts operators share."""

import numpy as np
import torch

from aclnn_emu._nn import parameters as kinds
from aclnn_emu._ops import all_operators
from support.library import Acl, int64s
from support.low_bits import Tensor
from support.operands import T

_HIFLOAT8 = {0: 0x00, 1: 0x08, 2: 0x10, -1: 0x88, -2: 0x90}  # from the published table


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


def stored(dtype, values, transposed=False, width=0, words=""):
    """A tensor that shows these values. Of a batch, `transposed` swaps axes 1 and 2 in memory.

    With a `width`, it lies in FRACTAL_NZ. `words` is a dtype of which each holds eight values.
    """
    values = np.asarray(values)
    first = int(values.ndim > 2 and transposed != "rows")
    lying = np.ascontiguousarray(values.swapaxes(first, first + 1) if transposed else values)
    described = np.empty((*lying.shape[:-1], lying.shape[-1] // (8 if words else 1)), "u1")
    view = described.swapaxes(first, first + 1) if transposed else described
    layout = {"strides": view.strides, "storage": described.shape}
    if width:
        *batch, rows, columns = lying.shape
        lying = np.moveaxis(lying.reshape(*batch, rows // 16, 16, columns // width, width), -2, -4)
        layout |= {"form": 29, "storage": (*lying.shape[:-1], width // (8 if words else 1))}
    if dtype == "INT4":
        nibbles = lying.ravel().astype(int) & 15
        tensor = Tensor("UINT8", nibbles[::2] | nibbles[1::2] << 4)
    elif dtype == "HIFLOAT8":
        tensor = Tensor("UINT8", np.vectorize(_HIFLOAT8.get)(lying))
    elif dtype in ("UINT64", "INT64"):
        tensor = Tensor(dtype, lying.astype("f4").view("u4"))
    else:
        tensor = Tensor(dtype, lying)
    tensor.dtype, tensor.shape, tensor.layout = words or dtype, view.shape, layout
    return tensor


def run(name, soc, rules=(), **arguments):
    """By the emulator's aliases. What is left out is null or 0, and one tensor serves as a list."""
    acl, tensors = Acl(soc=soc), []

    def passed(parameter):
        value = arguments.pop(parameter.alias, 0)
        if isinstance(parameter, kinds.Input) and value:
            members = value if isinstance(value, list) else [value]
            tensors.extend(members)
            handles = [each.place(acl) for each in members]
            return acl.tensor_list(handles) if parameter.is_list else handles[0]
        if isinstance(value, list):
            return acl.aclCreateIntArray(int64s(value), len(value))
        return value.encode() if isinstance(value, str) else value

    values = list(map(passed, all_operators()[name].parameters))
    assert not arguments
    assert acl.run(name, *values) == 0, acl.aclGetRecentErrMsg()
    for each in tensors:
        each.fetch(acl)
    assert acl.rules == list(rules)
