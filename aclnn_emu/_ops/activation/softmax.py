"""Softmax and its logarithm, with their gradients."""

import numpy as np

from aclnn_emu._base.products import EVERY_PRODUCT
from aclnn_emu._nn.blocks import destination
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    FLOATS,
    NUMBERS,
    Arguments,
    Array,
    Axis,
    Input,
    Output,
    done_if_empty,
    dtype_from,
    op,
    same_dtype,
    same_shape,
)


@op(
    "aclnnSoftmax",
    "aclnn_softmax.h",
    Input("self", ALL_FLOATS),
    Axis("dim"),
    Output("out", ALL_FLOATS, shape="self"),
    rules=[done_if_empty("self")],
    products=EVERY_PRODUCT,
    blockwise="dim",
)
def softmax(self: Array, dim: int, *, into: Array | None = None) -> Array:
    """Exponentials that sum to 1 along one axis."""
    out = np.atleast_1d(destination(into, self))
    np.subtract(self, self.max(dim, keepdims=True), out=out)
    np.exp(out, out=out)
    out *= 1 / out.sum(dim, keepdims=True)
    return out


@op(
    "aclnnLogSoftmax",
    "aclnn_logsoftmax.h",
    Input("self", ALL_FLOATS),
    Axis("dim"),
    Output("out", ALL_FLOATS, shape="self"),
    promotion=dtype_from("out"),
    blockwise="dim",
)
def log_softmax(self: Array, dim: int) -> Array:
    """The logarithm of softmax, computed in the dtype of out."""
    return curves.log_softmax(self, dim)


def _done_if_empty_before_950(a: Arguments) -> None:
    if not a.chip.has_register_kernels:
        done_if_empty("gradOutput", "output")(a)


@op(
    "aclnnSoftmaxBackward",
    "aclnn_softmax_backward.h",
    Input("gradOutput", FLOATS),
    Input("output", FLOATS),
    Axis("dim", of="gradOutput"),
    Output("out", NUMBERS, shape="gradOutput"),
    rules=[
        _done_if_empty_before_950,
        same_dtype("gradOutput", "output"),
        same_shape("gradOutput", "output"),
    ],
    elementwise=True,
)
def softmax_backward(grad: Array, output: Array, dim: int) -> Array:
    """The gradient of aclnnSoftmax, from its result."""
    return np.asarray(output * (grad - (grad * output).sum(dim, keepdims=True)))


def log_softmax_backward(grad: Array, output: Array, dim: int) -> Array:
    """The gradient of aclnnLogSoftmax, from its result."""
    return np.asarray(grad - np.exp(output) * grad.sum(dim, keepdims=True))


softmax_backward.variant(
    "aclnnLogSoftmaxBackward", header="aclnn_logsoftmax_backward.h", body=log_softmax_backward
)
