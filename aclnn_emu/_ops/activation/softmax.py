"""Softmax and its logarithm, with their gradients."""

import numpy as np

from aclnn_emu._kernels.exponentials import try_softmax
from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.declaring import ANY_NUMBER
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op


def _is_double_scalar(self: TensorInfo) -> bool:
    return self.dtype is DType.DOUBLE and not self.rank


@op(
    "aclnnSoftmax",
    "aclnn_softmax.h",
    Input("self", kit.ALL_FLOATS),
    kit.Axis("dim"),
    Output("out", kit.ALL_FLOATS, shape="self", casts=True),
    skips_if_empty="self",
    checks=[kit.provide("is_one", _is_double_scalar)],
    products=kit.EVERY_PRODUCT,
    blockwise="dim",
)
def softmax(self: Array, dim: int, into: Array | None, is_one: bool = False) -> Array:
    """Exponentials that sum to 1 along one axis."""
    if is_one:  # even for NaN or an infinity: softmax_v2_aicpu.cpp
        return np.ones_like(self)
    out = np.atleast_1d(kit.destination(into, self))
    if not try_softmax(self, dim, out):
        np.subtract(self, self.max(dim, keepdims=True), out=out)
        np.exp(out, out=out)
        out *= 1 / out.sum(dim, keepdims=True)
    return out


@op(
    "aclnnLogSoftmax",
    "aclnn_logsoftmax.h",
    Input("self", kit.ALL_FLOATS),
    kit.Axis("dim"),
    Output("out", kit.ALL_FLOATS, shape="self"),
    promotion=kit.dtype_from("out"),
    blockwise="dim",
)
def log_softmax(self: Array, dim: int) -> Array:
    """The logarithm of softmax, computed in the dtype of out."""
    if self.dtype == np.float64:  # so a share that underflows gives -inf: log_softmax_v2_aicpu.cpp
        return np.asarray(np.log(softmax(self, dim, None)))
    return curves.log_softmax(self, dim)


def softmax_backward(gradOutput: Array, output: Array, dim: int) -> Array:
    return np.asarray(output * (gradOutput - (gradOutput * output).sum(dim, keepdims=True)))


@op(
    "aclnnSoftmaxBackward",
    "aclnn_softmax_backward.h",
    Input("gradOutput", kit.FLOATS),
    Input("output", kit.FLOATS),
    kit.Axis("dim", of="gradOutput"),
    Output("out", ANY_NUMBER, shape="gradOutput"),
    skips_if_empty="gradOutput output",
    skips_on=kit.BEFORE_950 + " 310B",
    checks=[
        kit.same_dtype("gradOutput", "output"),
        kit.same_shape("gradOutput", "output"),
        kit.require_cast_kernel,
    ],
    may_alias=True,
)
def _backward(
    gradOutput: Array, output: Array, dim: int, promoted: DType, out: TensorInfo, chip: kit.Chip
) -> Array:
    """The gradient of aclnnSoftmax, from its result."""
    if not chip.has_register_kernels:
        return kit.as_promoted(softmax_backward(gradOutput, output, dim), promoted, out)
    terms = gradOutput * output  # so an infinite output gives NaN: softmax_grad_ar_full_load.h
    return kit.as_promoted(terms - output * terms.sum(dim, keepdims=True), promoted, out)


def _log_backward(
    gradOutput: Array, output: Array, dim: int, promoted: DType, out: TensorInfo
) -> Array:
    """The gradient of aclnnLogSoftmax, from its result."""
    result = np.asarray(gradOutput - np.exp(output) * gradOutput.sum(dim, keepdims=True))
    return kit.as_promoted(result, promoted, out)


_backward.variant(
    "aclnnLogSoftmaxBackward", header="aclnn_logsoftmax_backward.h", body=_log_backward
)
