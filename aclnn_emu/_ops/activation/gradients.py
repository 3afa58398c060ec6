"""Gradients of the activations that act on each element alone."""

from collections.abc import Callable
from typing import Unpack

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.declaring import (
    ANY_FRACTIONAL,
    ANY_NUMBER,
    KEEPS_FORMAT,
    as_950_holds,
    as_float,
    not_negative_float,
    real_scalar,
    written_part,
)
from aclnn_emu._ops.activation.piecewise import along_channels, one_weight_a_channel
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_ONE_DTYPE = kit.same_dtype("grad", "self", "out")
_ONE_SHAPE = kit.same_shape("grad", "self")
_BROADCAST = kit.broadcast_of("grad", "self")
_GELU_OPERANDS = (kit.REALS | kit.BOOL) - {DType.DOUBLE}
_GELU_INPUTS = {"*": _GELU_OPERANDS, "950": _GELU_OPERANDS | kit.CAST_ON_950 | {DType.HIFLOAT8}}
_GELU_TENSORS = (
    Input("gradOutput", _GELU_INPUTS, alias="grad", coded=True),
    Input("self", _GELU_INPUTS, coded=True),
)
_THRESHOLD_TYPES = kit.FLOATS | kit.dtypes("INT8 UINT8 INT32")


def _gradient(
    name: str,
    header: str,
    allowed: kit.DTypes,
    *others: kit.Parameter,
    forward: Input | None = None,
    out: str = "gradInput",
    out_dtypes: kit.DTypes | None = None,
    **options: Unpack[kit.Options],
) -> Callable[[kit.Function], kit.Operator]:
    """Takes gradOutput and a tensor of the forward pass, which broadcast, then the others."""
    options.update({"may_alias": True, "summary": f"The gradient of aclnn{name}."})
    return op(
        f"aclnn{name}Backward",
        f"aclnn_{header}_backward.h",
        Input("gradOutput", allowed, alias="grad"),
        forward or Input("self", allowed),
        *others,
        Output(out, out_dtypes or allowed, alias="out", shape=_BROADCAST, casts=True),
        **options,
    )


def _threshold_limit(threshold: kit.ScalarInfo, self: TensorInfo) -> float:
    limit = float(kit.number(threshold))
    if abs(limit) <= np.finfo(np.float32).eps:
        return 0
    if self.dtype is DType.INT64:
        raise invalid(f"threshold is {limit}; with INT64 tensors it must be 0")
    return limit


@_gradient(
    "Threshold",
    "threshold",
    {"950": _THRESHOLD_TYPES | {DType.INT64}, "*": _THRESHOLD_TYPES},
    kit.ScalarInput("threshold"),
    out="out",
    checks=[_ONE_DTYPE, as_float("threshold"), kit.provide("limit", _threshold_limit)],
)
def threshold_backward(grad: Array, self: Array, limit: float, chip: kit.Chip) -> Array:
    if chip.has_register_kernels and not limit:
        return np.asarray(grad * ~(self <= 0))  # so infinity gives NaN: relu_grad_dag.h
    if chip.has_register_kernels and self.dtype == np.int32:  # threshold_grad_v2_d_dag.h
        nearest = kit.cast_to_integers(grad.astype(np.float32), DType.INT32)
        return np.where(self.astype(np.float32) <= limit, 0, nearest)
    return np.where(self <= limit, 0, grad)


def _empty_only_with_self(grad: TensorInfo, self: TensorInfo, chip: kit.Chip) -> None:
    """Only an empty self skips the kernel, whose tiling takes no size 0 (broadcast_tiling.cpp)."""
    if chip.has_register_kernels and self.size and not grad.size:
        raise kit.refused(f"gradOutput is {grad}; on the 950 it can be empty only if self is")


@_gradient(
    "LeakyRelu",
    "leaky_relu",
    kit.ALL_FLOATS,
    kit.ScalarInput("negativeSlope", kit.REALS | kit.BOOL),
    kit.Bool("selfIsResult"),
    out="out",
    out_dtypes=ANY_FRACTIONAL,
    checks=[
        kit.not_negative("negativeSlope", when="selfIsResult"),
        _empty_only_with_self,
        KEEPS_FORMAT,
    ],
)
def leaky_relu_backward(grad: Array, self: Array, negativeSlope: Array) -> Array:
    return np.where(self > 0, grad, grad * np.float32(negativeSlope))


def _prelu_gradient_shapes(
    grad: TensorInfo, self: TensorInfo, weight: TensorInfo, gradWeight: TensorInfo
) -> None:
    kit.require_shape(gradWeight, weight.shape if weight.size == 1 else (weight.size,))
    if kit.broadcast_shape(grad, self) != self.shape:
        raise invalid(f"gradOutput is {grad}; it must broadcast to self, {self}")


@op(
    "aclnnPreluBackward",
    "aclnn_prelu_backward.h",
    Input("gradOutput", kit.FLOATS, alias="grad"),
    Input("self", kit.FLOATS),
    Input("weight", kit.FLOATS),
    Output("gradInput", kit.FLOATS),
    Output("gradWeight", kit.FLOATS),
    checks=[
        kit.same_dtype("self", "grad", "weight", "gradInput", "gradWeight"),
        kit.same_shape("self", "gradInput"),
        one_weight_a_channel,
        _prelu_gradient_shapes,
        kit.done_if_empty("self"),
    ],
    products=kit.SINCE_910,
    may_alias=True,
)
def prelu_backward(grad: Array, self: Array, weight: Array, promoted: DType) -> tuple[Array, Array]:
    """The gradients of aclnnPrelu."""
    is_positive = self > 0
    others = None if weight.size == 1 else (0, *range(2, self.ndim))
    terms = kit.rounded(grad * self, promoted)  # a tensor of their own: aclnn_prelu_backward.cpp
    return (
        np.where(is_positive, grad, grad * along_channels(weight, self.ndim)),
        np.where(is_positive, 0, terms).sum(others, np.float64),
    )


def _hardtanh_out(self: TensorInfo, out: TensorInfo, promoted: DType, chip: kit.Chip) -> None:
    kit.out_is_not_cast(out, promoted)
    kit.require_result_shape(out, self.shape)
    # Even for one element: hardtanh_grad_tiling_arch35.cpp
    if chip.has_register_kernels and max(out.rank, 1) != max(self.rank, 1):
        raise kit.refused(f"out is {out}; {chip.family} requires the rank of self, {self}")


@op(
    "aclnnHardtanhBackward",
    "aclnn_hardtanh_backward.h",
    Input("gradOutput", kit.FLOATS, alias="grad"),
    Input("self", kit.FLOATS),
    kit.ScalarInput("min", alias="low"),
    kit.ScalarInput("max", alias="high"),
    Output("out", kit.FLOATS),
    checks=[
        kit.same_dtype("grad", "self"),
        _ONE_SHAPE,
        kit.done_if_empty("self"),
        _hardtanh_out,
        kit.copies_onto_itself("out"),  # aclnn_hardtanh_backward.cpp
    ],
    products=kit.EVERY_PRODUCT,
    may_alias=True,
)
def hardtanh_backward(grad: Array, self: Array, low: Array, high: Array, chip: kit.Chip) -> Array:
    """The gradient of aclnnHardtanh."""
    if chip.has_register_kernels and np.isnan([low, high]).any():  # hardtanh_grad_dag.h
        return np.where(np.isnan(self), grad, 0)
    return np.where((self <= low) | (self >= high), 0, grad)


@_gradient(
    "Hardsigmoid",
    "hardsigmoid",
    kit.FLOATS,
    out="out",
    out_dtypes=ANY_FRACTIONAL,
    checks=[_ONE_SHAPE],
)
def hardsigmoid_backward(grad: Array, self: Array) -> Array:
    ramp = self * (1 / 6) + 0.5  # it rounds to 1 just below 3: arch35/hard_sigmoid_grad.h
    return np.where((ramp > 0) & (ramp < 1), grad / 6, 0)


@_gradient(
    "Hardswish",
    "hardswish",
    kit.FLOATS,
    out="out",
    checks=[_ONE_DTYPE, _ONE_SHAPE],
    products=kit.SINCE_910,
)
def hardswish_backward(grad: Array, self: Array) -> Array:
    # Unlike PyTorch's, the middle piece includes both of its ends.
    return np.asarray(grad * np.where(self < -3, 0, np.where(self <= 3, self / 3 + 0.5, 1)))


@op(
    "aclnnHardswishBackwardV2",
    "aclnn_hardswish_backward_v2.h",
    Input("gradOutput", kit.FLOATS, alias="grad"),
    Input("self", kit.FLOATS),
    Output("out", kit.FLOATS, shape="self"),
    checks=[_ONE_DTYPE, _ONE_SHAPE],
    products=kit.SINCE_910,
    blockwise=True,
)
def hardswish_backward_v2(grad: Array, self: Array) -> Array:
    """The gradient of aclnnHardswish, with PyTorch's slopes of 0 at -3 and 1 at 3."""
    return np.asarray(grad * np.where(self <= -3, 0, np.where(self < 3, self / 3 + 0.5, 1)))


def _keeps_gradient_format(grad: TensorInfo, self: TensorInfo, out: TensorInfo) -> None:
    # Else both are broadcast, which turns a plain format into ND: soft_shrink_grad.cpp
    if grad.shape == self.shape or grad.format == kit.FRACTAL_NZ:
        kit.require_result_format(grad, out)


def _outside(grad: Array, self: Array, lambd: Array) -> Array:
    return np.where(np.abs(self) <= np.maximum(lambd, 0), 0, grad)


@_gradient(
    "Hardshrink",
    "hardshrink",
    kit.FLOATS,
    kit.ScalarInput("lambd"),
    checks=[kit.done_if_empty("grad", "self")],
    products=kit.SINCE_910,
)
def hardshrink_backward(
    grad: Array, self: Array, lambd: Array, promoted: DType, chip: kit.Chip
) -> Array:
    return _outside(grad, self, as_950_holds(lambd, promoted, chip))


@_gradient(
    "Softshrink",
    "softshrink",
    kit.FLOATS,
    kit.ScalarInput("lambda", alias="lambd"),
    checks=[
        lambda grad, self, out: kit.require_shape(out, kit.broadcast_shape(grad, self)),
        *not_negative_float("lambd"),
        kit.out_is_not_cast,
        _keeps_gradient_format,
    ],
)
def softshrink_backward(grad: Array, self: Array, lambd: Array, chip: kit.Chip) -> Array:
    if chip.has_register_kernels and np.isnan(lambd):  # arch35/soft_shrink_grad.h
        return np.where(np.isnan(self), grad, 0)
    return _outside(grad, self, lambd)


@_gradient(
    "Sigmoid", "sigmoid", kit.FRACTIONAL, forward=Input("output", kit.FRACTIONAL, alias="self")
)
def sigmoid_backward(grad: Array, self: Array) -> Array:
    return np.asarray(grad * np.conj(self * (1 - self)))


@_gradient(
    "LogSigmoid",
    "logsigmoid",
    kit.FLOATS,
    Input("buffer", promotes=False, coded=True),
    checks=[_ONE_DTYPE, _ONE_SHAPE],
    max_rank=kit.ANY_RANK,
)
def log_sigmoid_backward(grad: Array, self: Array, launch: kit.Launch) -> Array:
    launch.unused("buffer")
    return np.asarray(grad * curves.sigmoid(-self))


def _mixes_only_on_950(grad: TensorInfo, self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if not chip.has_register_kernels:
        kit.require_same_dtype(grad, self, out)
        kit.require_same_shape(grad, self)


def _out_has_promoted_dtype(out: TensorInfo, promoted: DType) -> None:
    if out.dtype is not promoted:
        raise invalid(f"gradInput has dtype {out.dtype}; the inputs combine to {promoted}")


@_gradient(
    "Silu",
    "silu",
    kit.FLOATS,
    checks=[_mixes_only_on_950, _out_has_promoted_dtype],
    products=kit.SINCE_910,
)
def silu_backward(grad: Array, self: Array) -> Array:
    gate = curves.sigmoid(self)
    return np.asarray(grad * gate * (1 + self * (1 - gate)))


def _writes_unless_cast(gradInput: TensorInfo, promoted: DType, planning: kit.Planning) -> None:
    if gradInput.dtype is promoted:  # aclnn_gelu_backward.cpp
        kit.note_copy_onto_itself(planning, gradInput)


def _gelu_slope(x: Array, is_tanh: bool, chip: kit.Chip) -> Array:
    if not is_tanh:
        return curves.exact_gelu_slope(x)
    # The 950 reaches the slope's limits, 0 and 1, where others overflow: gelu_grad_dag.h
    return curves.tanh_gelu_slope(np.clip(x, -20, 20) if chip.has_register_kernels else x)


@op(
    "aclnnGeluBackward",
    "aclnn_gelu_backward.h",
    *_GELU_TENSORS,
    Output("gradInput", ANY_NUMBER, shape=_BROADCAST, const=True),
    checks=[
        kit.promotes_to(kit.FLOATS),
        kit.given(kit.require_cast_kernel, "gradInput"),
        _writes_unless_cast,
    ],
    may_alias=True,
)
def gelu_backward(
    grad: Array, self: Array, chip: kit.Chip, promoted: DType, gradInput: TensorInfo
) -> Array:
    """The gradient of aclnnGelu, the tanh form."""
    return kit.as_promoted(np.asarray(grad * _gelu_slope(self, True, chip)), promoted, gradInput)


def _known_form(approximate: str | None) -> None:
    if approximate is None:
        raise kit.missing("approximate")
    if approximate not in ("none", "tanh"):
        raise invalid(f'approximate is "{approximate}"; allowed: "none", "tanh"')


def _broadcast_has_kernel(grad: TensorInfo, self: TensorInfo, chip: kit.Chip) -> None:
    shape = kit.broadcast_shape(grad, self)
    is_asked = chip.has_register_kernels and grad.shape != self.shape and all(shape)
    if is_asked and len(shape) > kit.MAX_RANK:  # broadcast_to_tiling_base.cpp
        given = f"gradOutput is {grad} and self is {self}"
        raise kit.refused(f"{given}; the 950 broadcasts to at most {kit.MAX_RANK} dimensions")


@op(
    "aclnnGeluBackwardV2",
    "aclnn_gelu_backward_v2.h",
    *_GELU_TENSORS,
    kit.Text("approximate", const=False),
    Output("gradInput", kit.FLOATS, alias="out", shape=_BROADCAST),
    checks=[_known_form, _out_has_promoted_dtype, _broadcast_has_kernel],
    max_rank=kit.ANY_RANK,
    may_alias=True,
)
def gelu_backward_v2(grad: Array, self: Array, approximate: str, chip: kit.Chip) -> Array:
    """The gradient of aclnnGeluV2."""
    return np.asarray(grad * _gelu_slope(self, approximate == "tanh", chip))


@op(
    "aclnnEluBackward",
    "aclnn_elu_backward.h",
    Input("gradOutput", kit.FLOATS, alias="grad"),
    real_scalar("alpha"),
    real_scalar("scale"),
    real_scalar("inputScale"),
    kit.Bool("isResult"),
    Input("selfOrResult", kit.FLOATS, alias="self"),
    Output("gradInput", ANY_FRACTIONAL, shape="self", casts=True),
    checks=[kit.same_dtype("grad", "self"), _ONE_SHAPE, *not_negative_float("alpha", "isResult")],
    may_alias=True,
)
def elu_backward(
    grad: Array, alpha: Array, scale: Array, inputScale: Array, isResult: bool, self: Array
) -> Array:
    """The gradient of aclnnElu, from its input or from its result."""
    height = self + alpha * scale if isResult else alpha * scale * np.exp(self * inputScale)
    return np.asarray(grad * np.where(self <= 0, inputScale * height, scale))


def _selu_gradient(grad: Array, result: Array) -> Array:
    scale = curves.SELU_SCALE
    return np.asarray(grad * np.where(result <= 0, result + scale * curves.SELU_ALPHA, scale))


@_gradient(
    "Selu",
    "selu",
    kit.FLOATS | kit.dtypes("INT8 INT32"),
    forward=Input("result", kit.FLOATS | kit.dtypes("INT8 INT32"), alias="self"),
    checks=[_ONE_DTYPE, _ONE_SHAPE],
    max_rank=kit.ANY_RANK,
)
def selu_backward(grad: Array, self: Array, chip: kit.Chip) -> Array:
    if grad.dtype.kind == "f":
        return _selu_gradient(grad, self)
    if not chip.has_register_kernels:
        return np.asarray(np.rint(_selu_gradient(grad, self)))
    # Integers pass through FLOAT16, on the way in and out: arch35/selu_grad.h
    product = _selu_gradient(kit.rounded(grad, DType.FLOAT16), kit.rounded(self, DType.FLOAT16))
    whole, limits = np.rint(kit.rounded(product, DType.FLOAT16)), np.iinfo(grad.dtype)
    return np.asarray(kit.cast_to_integers(whole, DType.INT32).clip(limits.min, limits.max))


def _float_unless_alike(grad: TensorInfo, self: TensorInfo) -> DType:
    return self.dtype if self.dtype in kit.FLOATS and grad.dtype is self.dtype else DType.FLOAT


@_gradient(
    "Softplus",
    "softplus",
    kit.ALL_FLOATS,
    kit.ScalarInput("beta"),
    kit.ScalarInput("threshold"),
    forward=Input("self", kit.REALS | kit.BOOL),
    checks=[_ONE_SHAPE],
    promotion=_float_unless_alike,
    products=kit.SINCE_910,
)
def softplus_backward(grad: Array, self: Array, beta: Array, threshold: Array) -> Array:
    scaled = self * beta
    return np.where(scaled > threshold, grad, grad * curves.sigmoid(scaled))


def _keeps_own_format(self: TensorInfo, out: TensorInfo) -> None:
    # Else it is broadcast, which turns a plain format into ND: mish_grad.cpp
    if self.shape == out.shape or self.format == kit.FRACTAL_NZ:
        kit.require_result_format(self, out)


@_gradient("Mish", "mish", kit.FLOATS, checks=[_keeps_own_format])
def mish_backward(grad: Array, self: Array) -> Array:
    gate = np.tanh(np.log1p(np.exp(self)))
    return np.asarray(grad * (gate + self * curves.sigmoid(self) * (1 - gate * gate)))


def _logit_out(
    x: TensorInfo, dy: TensorInfo, out: TensorInfo, planning: kit.Planning
) -> TensorInfo:
    part = written_part(x, out, planning)
    kit.require_room(dy, x.shape)
    return part


@op(
    "aclnnLogitGrad",
    "aclnn_logit_grad.h",
    Input("x", kit.FLOATS),
    Input("dy", kit.FLOATS),
    kit.Real("eps"),
    Output("out", kit.FLOATS, const=True, any_shape=True),
    checks=[kit.same_dtype("x", "dy", "out"), *kit.in_tiling(kit.provide("out", _logit_out))],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    may_alias=True,
)
def logit_grad(x: Array, dy: Array, eps: float) -> Array:
    """The gradient of aclnnLogit."""
    low = np.float32(eps)  # logit_grad_tiling.cpp
    margin, outside = np.fmax(low, 0), 0 if low >= 0 else np.nan
    used = dy.ravel()[: x.size].reshape(x.shape)
    # Unlike in PyTorch, NaN lies outside and -0 keeps its sign: op_kernel/logit_grad.h
    return np.where((x >= margin) & (x <= 1 - margin), used / (x * (1 - x)), outside)
