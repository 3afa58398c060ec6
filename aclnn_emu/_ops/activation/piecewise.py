"""Activations made of straight or polynomial pieces."""

import numpy as np

from aclnn_emu._base.products import A2_AND_A3, BEFORE_950, SINCE_910
from aclnn_emu._ops.activation.checks import (
    ANY_RANK,
    FRACTIONAL,
    not_negative,
    real_scalar,
    require_result_dtype,
    require_result_shape,
)
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    Arguments,
    Array,
    Category,
    DType,
    Input,
    Output,
    ScalarInput,
    broadcast_of,
    castable,
    dtypes,
    invalid,
    number,
    op,
    refused,
    rounded,
    same_dtype,
    same_format,
)

_SAME_DTYPE = same_dtype("self", "out")
_FLOATS_AND_INTEGERS = FLOATS | INTEGERS
_RELU_TYPES = _FLOATS_AND_INTEGERS - {DType.INT16}
_HARDSIGMOID_TYPES = FLOATS | dtypes("INT32")


@op(
    "aclnnRelu",
    "aclnn_relu.h",
    Input("self", _RELU_TYPES),
    Output("out", _RELU_TYPES, shape="self", const=True),
    rules=[_SAME_DTYPE],
    products=SINCE_910,
    blockwise=True,
)
def relu(self: Array, *, into: Array | None = None) -> Array:
    """The positive part."""
    return np.maximum(self, 0, out=into)


relu.in_place()


@op(
    "aclnnAddRelu",
    "aclnn_add_relu.h",
    Input("self", _FLOATS_AND_INTEGERS),
    Input("other", _FLOATS_AND_INTEGERS),
    ScalarInput("alpha", const=False),
    Output("out", NUMBERS, shape=broadcast_of("self", "other"), casts=True),
    rules=[castable("alpha", "promoted")],
    products=SINCE_910,
    blockwise=True,
)
def add_relu(self: Array, other: Array, alpha: Array, *, into: Array | None = None) -> Array:
    """The positive part of self + alpha * other."""
    return np.asarray(np.maximum(self + alpha * other, 0, out=into))


add_relu.in_place(dtypes=_FLOATS_AND_INTEGERS)


@op(
    "aclnnLeakyRelu",
    "aclnn_leaky_relu.h",
    Input("self", ALL_FLOATS),
    ScalarInput("negativeSlope"),
    Output("out", FRACTIONAL, shape="self", casts=True),
    products=SINCE_910,
    blockwise=True,
)
def leaky_relu(self: Array, negative_slope: Array) -> Array:
    """Scales the negative values."""
    return np.where(self > 0, self, self * negative_slope)


leaky_relu.in_place(dtypes=ALL_FLOATS)


def one_weight_a_channel(a: Arguments) -> None:
    channels = a.self.shape[1] if a.self.rank > 1 else 1
    if a.weight.size not in (1, channels):
        raise invalid(f"weight is {a.weight}; it must have 1 element, or {channels}, one a channel")


def along_channels(weight: Array, rank: int) -> Array:
    return weight.reshape((weight.size, *(1,) * (rank - 2)) if rank > 1 else ())


@op(
    "aclnnPrelu",
    "aclnn_prelu.h",
    Input("self", FLOATS),
    Input("weight", FLOATS),
    Output("out", FLOATS, shape="self", casts=True),
    rules=[one_weight_a_channel],
    elementwise=True,
)
def prelu(self: Array, weight: Array) -> Array:
    """Scales the negative values by their channel's weight."""
    return np.where(self > 0, self, self * along_channels(weight, self.ndim))


def _castable_before_950(a: Arguments) -> None:
    if not a.chip.has_register_kernels:
        castable("self", "out")(a)


@op(
    "aclnnThreshold",
    "aclnn_threshold.h",
    Input("self", _FLOATS_AND_INTEGERS),
    ScalarInput("threshold"),
    ScalarInput("value"),
    Output("out", NUMBERS, shape="self"),
    rules=[_castable_before_950],
    products=SINCE_910,
    blockwise=True,
)
def threshold(self: Array, threshold: Array, value: Array, *, promoted: DType) -> Array:
    """Replaces what is not above a threshold. Both scalars take the tensor's dtype."""
    return np.where(self <= rounded(threshold, promoted), rounded(value, promoted), self)


threshold.in_place(dtypes=_FLOATS_AND_INTEGERS)


def _ordered_bounds(a: Arguments) -> None:
    low, high = number(a.clipValueMin), number(a.clipValueMax)
    # Both are compared in the kind of number that the lower one is.
    is_whole = a.clipValueMin.dtype.category is Category.INTEGER
    if low > (np.trunc(high) if is_whole else high):
        raise invalid(f"clipValueMin is {low}; it cannot exceed clipValueMax, {high}")


@op(
    "aclnnHardtanh",
    "aclnn_hardtanh.h",
    Input("self", REALS),
    ScalarInput("clipValueMin", REALS),
    ScalarInput("clipValueMax", REALS),
    Output("out", REALS, shape="self"),
    rules=[_SAME_DTYPE, _ordered_bounds],
    blockwise=True,
)
def hardtanh(self: Array, low: Array, high: Array, *, into: Array | None = None) -> Array:
    """Clips to a range."""
    return np.clip(self, low, high, out=into)


hardtanh.in_place()


@op(
    "aclnnHardsigmoid",
    "aclnn_hardsigmoid.h",
    Input("self", _HARDSIGMOID_TYPES),
    Output("out", _HARDSIGMOID_TYPES, shape="self"),
    rules=[_SAME_DTYPE, same_format("self", "out")],
    products=SINCE_910,
    blockwise=True,
)
def hardsigmoid(self: Array) -> Array:
    """A ramp from 0 at -3 to 1 at 3. An integer result is truncated."""
    return np.asarray((np.clip(self, -3, 3) + 3) / 6)


hardsigmoid.in_place(first="self", const=True)


@op(
    "aclnnHardswish",
    "aclnn_hardswish.h",
    Input("self", FLOATS),
    Output("out", FLOATS, shape="self", casts=True, const=True),
    products=SINCE_910,
    max_rank=ANY_RANK,
    blockwise=True,
)
def hardswish(self: Array, *, into: Array | None = None) -> Array:
    """self * hardsigmoid(self)."""
    return np.asarray(np.multiply(self, hardsigmoid.body(self), out=into))


hardswish.in_place(first="self", const=True)


@op(
    "aclnnHardshrink",
    "aclnn_hardshrink.h",
    Input("self", FLOATS),
    ScalarInput("lambd"),
    Output("out", FLOATS, shape="self", casts=True),
    products=BEFORE_950,
    blockwise=True,
)
def hardshrink(self: Array, lambd: Array) -> Array:
    """Zeroes what is within lambd of zero."""
    return np.where(np.abs(self) <= np.maximum(lambd, 0), 0, self)


@op(
    "aclnnSoftshrink",
    "aclnn_softshrink.h",
    Input("self", FLOATS),
    real_scalar("lambd"),
    Output("out", FLOATS, shape="self", casts=True),
    rules=[not_negative("lambd")],
    blockwise=True,
)
def softshrink(self: Array, lambd: Array, *, into: Array | None = None) -> Array:
    """Moves towards zero by lambd, and no further than zero."""
    return np.asarray(np.subtract(self, np.clip(self, -lambd, lambd), out=into))


def _heaviside_operands(a: Arguments) -> None:
    shape = broadcast_of("input", "values")(a)
    if a.out.size != np.prod(shape):
        raise invalid(f"out has shape {list(a.out.shape)}; it must be {list(shape)}")
    if a.out.size:
        if a.values.dtype is not a.input.dtype:
            raise refused(f"values has dtype {a.values.dtype}; it must be {a.input.dtype}")
        require_result_dtype(a, "out", a.input.dtype)
        require_result_shape(a, "out", shape)


@op(
    "aclnnHeaviside",
    "aclnn_heaviside.h",
    Input("input", FLOATS),
    Input("values", FLOATS),
    Output("out", FLOATS),
    rules=[_heaviside_operands],
    products=A2_AND_A3,
    blockwise=True,
)
def heaviside(input: Array, values: Array) -> Array:
    """A step from 0 to 1, with the given values at zero."""
    return np.where(input == 0, values, input > 0)
