"""Activations made of straight or polynomial pieces."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.declaring import (
    ANY_FRACTIONAL,
    ANY_NUMBER,
    KEEPS_FORMAT,
    activation,
    as_950_holds,
    as_float,
    not_negative_float,
    written_part,
)
from aclnn_emu._ops.binary.promotions import rounds
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_FLOATS_AND_INTEGERS = kit.FLOATS | kit.INTEGERS
_RELU_TYPES = _FLOATS_AND_INTEGERS - {DType.INT16}
_HARDSIGMOID_TYPES = kit.FLOATS | kit.dtypes("INT32")


@activation("aclnnRelu", _RELU_TYPES, const=True, checks=[KEEPS_FORMAT], products=kit.SINCE_910)
def relu(self: Array, into: Array | None) -> Array:
    """The positive part."""
    return np.maximum(self, 0, out=into)


def _unsigned_is_done(self: TensorInfo) -> None:
    if self.dtype is DType.UINT8:  # aclnn_relu.cpp
        raise kit.NothingToDo


relu.in_place(checks=[_unsigned_is_done])


def _floats_in_float(combined: DType) -> DType:
    return DType.FLOAT if combined in kit.FLOATS else combined  # aclnn_add_relu.cpp


@op(
    "aclnnAddRelu",
    "aclnn_add_relu.h",
    Input("self", _FLOATS_AND_INTEGERS),
    Input("other", _FLOATS_AND_INTEGERS),
    kit.ScalarInput("alpha", const=False),
    Output("out", ANY_NUMBER, shape=kit.broadcast_of("self", "other"), casts=True),
    promotion=_floats_in_float,
    checks=[kit.castable("alpha", "promoted")],
    products=kit.SINCE_910,
    blockwise=True,
)
def add_relu(
    self: Array,
    other: Array,
    alpha: Array,
    alpha_info: kit.ScalarInfo,
    into: Array | None,
    chip: kit.Chip,
) -> Array:
    """The positive part of self + alpha * other."""
    factor = np.float32(kit.number(alpha_info))  # which INT32 may not hold: aclnn_add_relu.cpp
    if not (factor < 1 or factor > 1):  # so NaN counts as 1, as on a card
        total = self + other
    elif self.dtype == np.int32 and chip.has_register_kernels:  # axpy_dag.h
        x, y = self.astype(np.float32), other.astype(np.float32)
        total = kit.cast_to_integers(x + y * factor, DType.INT32)
    else:
        total = self + alpha * other
    return np.asarray(np.maximum(total, 0, out=into))


add_relu.in_place(dtypes=_FLOATS_AND_INTEGERS)


@activation(
    "aclnnLeakyRelu",
    kit.ALL_FLOATS,
    kit.ScalarInput("negativeSlope"),
    casts_to=ANY_FRACTIONAL,
    checks=[as_float("negativeSlope"), KEEPS_FORMAT],
    products=kit.SINCE_910,
)
def leaky_relu(self: Array, negativeSlope: Array) -> Array:
    """Scales the negative values."""
    return np.where(self > 0, self, self * negativeSlope)


leaky_relu.in_place(dtypes=kit.ALL_FLOATS)


def one_weight_a_channel(self: TensorInfo, weight: TensorInfo) -> None:
    channels = self.shape[1] if self.rank > 1 else 1
    if weight.size not in (1, channels):
        raise invalid(f"weight is {weight}; it must have 1 element, or {channels}, one a channel")


def _vector_is_broadcast(self: TensorInfo, weight: TensorInfo, out: TensorInfo) -> None:
    """aclnn_prelu.cpp reshapes the weight only for a self with channels."""
    if self.rank == 1 and self.size and weight.rank > 1:
        kit.require_result_shape(out, kit.broadcast_shape(self, weight))


def along_channels(weight: Array, rank: int) -> Array:
    return weight.reshape((weight.size, *(1,) * (rank - 2)) if rank > 1 else ())


@op(
    "aclnnPrelu",
    "aclnn_prelu.h",
    Input("self", kit.FLOATS),
    Input("weight", kit.FLOATS),
    Output("out", kit.FLOATS, shape="self", casts=True),
    checks=[one_weight_a_channel, _vector_is_broadcast, KEEPS_FORMAT],
    may_alias=True,
)
def prelu(self: Array, weight: Array) -> Array:
    """Scales the negative values by their channel's weight."""
    return np.where(self > 0, self, self * along_channels(weight, self.ndim))


def _castable_before_950(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if not chip.has_register_kernels:
        kit.require_castable(self.name, self.dtype, out.name, out.dtype)


def _int16_as_int32_before_950(combined: DType, chip: kit.Chip) -> DType:
    is_widened = combined is DType.INT16 and not chip.has_register_kernels  # aclnn_threshold.cpp
    return DType.INT32 if is_widened else combined


@op(
    "aclnnThreshold",
    "aclnn_threshold.h",
    Input("self", _FLOATS_AND_INTEGERS),
    kit.ScalarInput("threshold"),
    kit.ScalarInput("value"),
    Output("out", ANY_NUMBER, shape="self"),
    checks=[
        _castable_before_950,
        kit.require_cast_kernel,
        KEEPS_FORMAT,
        rounds("threshold"),
        rounds("value"),
    ],
    promotion=_int16_as_int32_before_950,
    products=kit.SINCE_910,
    blockwise=True,
)
def threshold(self: Array, threshold: Array, value: Array) -> Array:
    """Replaces what is not above a threshold. Both scalars take the tensor's dtype."""
    return np.where(self <= threshold, value, self)


threshold.in_place(dtypes=_FLOATS_AND_INTEGERS)


def _ordered_bounds(clipValueMin: kit.ScalarInfo, clipValueMax: kit.ScalarInfo) -> None:
    low, high = kit.number(clipValueMin), kit.number(clipValueMax)
    # Both are compared in the kind of number that the lower one is. NaN is 0 on an Arm host.
    is_whole = clipValueMin.dtype.category is kit.Category.INTEGER
    if low > (np.trunc(np.nan_to_num(high)) if is_whole else high):
        raise invalid(f"clipValueMin is {low}; it cannot exceed clipValueMax, {high}")


def _core_keeps_format(self: TensorInfo, out: TensorInfo) -> None:
    kit.require_shape(out, self.shape)  # which a card checks first
    if self.dtype in kit.FLOATS | kit.dtypes("INT32 INT64"):  # clip_by_value.cpp
        kit.require_result_format(self, out)


@activation(
    "aclnnHardtanh",
    kit.REALS,
    kit.ScalarInput("clipValueMin", kit.REALS),
    kit.ScalarInput("clipValueMax", kit.REALS),
    checks=[_ordered_bounds, _core_keeps_format],
)
def hardtanh(self: Array, clipValueMin: Array, clipValueMax: Array, into: Array | None) -> Array:
    """Clips to a range."""
    return np.clip(self, clipValueMin, clipValueMax, out=into)


hardtanh.in_place()


@activation(
    "aclnnHardsigmoid",
    _HARDSIGMOID_TYPES,
    checks=[kit.same_format("self", "out")],
    products=kit.SINCE_910,
)
def hardsigmoid(self: Array) -> Array:
    """A ramp from 0 at -3 to 1 at 3. An integer result is truncated."""
    return np.asarray((np.clip(self, -3, 3) + 3) / 6)


hardsigmoid.in_place(first="self", const=True)


@activation(
    "aclnnHardswish",
    kit.FLOATS,
    casts_to=kit.FLOATS,
    const=True,
    checks=[KEEPS_FORMAT],
    products=kit.SINCE_910,
    max_rank=kit.ANY_RANK,
)
def hardswish(self: Array, into: Array | None, chip: kit.Chip) -> Array:
    """self * hardsigmoid(self)."""
    if chip.has_register_kernels:
        self = np.maximum(self, -3)  # so -inf gives 0: arch35/hard_swish.h
    return np.asarray(np.multiply(self, hardsigmoid(self), out=into))


hardswish.in_place(first="self", const=True)


@activation(
    "aclnnHardshrink",
    kit.FLOATS,
    kit.ScalarInput("lambd"),
    casts_to=kit.FLOATS,
    checks=[as_float("lambd")],
    products=kit.BEFORE_950,
)
def hardshrink(self: Array, lambd: Array) -> Array:
    """Zeroes what is within lambd of zero."""
    return np.where(np.abs(self) <= np.maximum(lambd, 0), 0, self)


@activation(
    "aclnnSoftshrink",
    kit.FLOATS,
    kit.ScalarInput("lambd"),
    casts_to=kit.FLOATS,
    checks=not_negative_float("lambd"),
)
def softshrink(self: Array, lambd: Array, into: Array | None, chip: kit.Chip) -> Array:
    """Moves towards zero by lambd, and no further than zero."""
    if chip.has_register_kernels:  # where NaN gives 0: arch35/softshrink.h
        return np.where(np.abs(self) > lambd, self - np.copysign(lambd, self), 0)
    return np.asarray(np.subtract(self, np.clip(self, -lambd, lambd), out=into))


_SHRINK_TYPES = kit.FLOATS - {DType.BF16}


@activation(
    "aclnnShrink",
    _SHRINK_TYPES,
    kit.ScalarInput("lambd"),
    kit.ScalarInput("bias"),
    casts_to=_SHRINK_TYPES,
    checks=[*not_negative_float("lambd"), as_float("bias"), kit.same_format("self", "out")],
    products=kit.SINCE_A2_AND_310P,
    max_rank=kit.ANY_RANK,
)
def shrink(self: Array, lambd: Array, bias: Array, promoted: DType, chip: kit.Chip) -> Array:
    """Zero within lambd of zero; elsewhere, moves towards zero by bias."""
    lambd, bias = as_950_holds(lambd, promoted, chip), as_950_holds(bias, promoted, chip)
    return np.where(np.abs(self) > lambd, self - np.sign(self) * bias, 0)


@op(
    "aclnnSquaredRelu",
    "",
    Input("input", kit.FLOATS),
    Output("out", kit.FLOATS, const=True, any_shape=True),
    checks=[kit.same_dtype("input", "out"), kit.provide("out", written_part)],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    blockwise=True,
)
def squared_relu(input: Array) -> Array:
    """The square of aclnnRelu."""
    return np.asarray(np.square(np.maximum(input, 0)))


def _heaviside_operands(input: TensorInfo, values: TensorInfo, out: TensorInfo) -> None:
    shape = kit.broadcast_shape(input, values)
    if out.size != math.prod(shape):
        raise invalid(f"out has shape {list(out.shape)}; it must be {list(shape)}")
    if out.size:
        if values.dtype is not input.dtype:
            raise kit.refused(f"values has dtype {values.dtype}; it must be {input.dtype}")
        kit.require_result_dtype(out, input.dtype)
        # One value is not broadcast, whatever its rank: aclnn_heaviside.cpp
        kit.require_result_shape(out, input.shape if values.size == 1 else shape)


@op(
    "aclnnHeaviside",
    "aclnn_heaviside.h",
    Input("input", kit.FLOATS),
    Input("values", kit.FLOATS),
    Output("out", kit.FLOATS),
    checks=[_heaviside_operands],
    products=kit.A2_AND_A3,
    blockwise=True,
)
def heaviside(input: Array, values: Array) -> Array:
    """A step from 0 to 1, with the given values at zero."""
    return np.where(input == 0, values.reshape(()) if values.size == 1 else values, input > 0)
