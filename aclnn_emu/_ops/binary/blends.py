"""A tensor moved by a weighted term: addcmul, addcdiv and linear interpolation."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    Operand,
    elementwise,
    few_enough_runs,
    promoted_in,
    usual_rank_unless_contiguous,
)
from aclnn_emu._ops.binary.promotions import (
    NARROW,
    converted,
    is_floating,
    on_register_kernels,
    rounds,
)
from aclnn_emu._ops.binary.quotients import report_zero_divisor, truncated_quotient
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo

_TERMS = ("self", "tensor1", "tensor2")
_MULTIPLIED = kit.REALS - {DType.INT16}
_DIVIDED = kit.ALL_FLOATS | {DType.INT64}


def _keeps_precision(self: TensorInfo, value: kit.ScalarInfo, chip: kit.Chip) -> bool:
    return chip.has_register_kernels and self.dtype in NARROW and is_floating(value.dtype)


_ROUNDS_VALUE = rounds("value", unless=_keeps_precision)


def _one_unless_apart(
    self: TensorInfo, tensor2: TensorInfo, value: kit.ScalarInfo, promoted: DType, chip: kit.Chip
) -> kit.ScalarInfo:
    """The A2 drops a value that is neither above nor below 1, where it can (aclnn_addcmul.cpp)."""
    has_kernel = chip.has_buffer_kernels and promoted in kit.FLOATS | {DType.INT32}
    is_one = is_floating(value.dtype) and not abs(np.float32(kit.number(value)) - 1) > 0
    if has_kernel and is_one and kit.broadcast(self.shape, tensor2.shape) == self.shape:
        return kit.ScalarInfo(value.name, DType.INT8, bytes([1]))
    return value


def plus_scaled_product(self: Array, tensor1: Array, tensor2: Array, value: Array) -> Array:
    """The open kernels, such as addcmul_dag.h, scale last, so a product may overflow first."""
    return np.asarray(self + tensor1 * tensor2 * value)


def plus_scaled_quotient(self: Array, tensor1: Array, tensor2: Array, value: Array) -> Array:
    return np.asarray(self + tensor1 / tensor2 * value)


@elementwise(
    "aclnnAddcmul",
    "aclnn_addcmul.h",
    *(Input(name, _MULTIPLIED) for name in _TERMS),
    kit.ScalarInput("value"),
    Output("out", shape=kit.broadcast_of(*_TERMS), casts=True),
    checks=[
        promoted_in(_MULTIPLIED),
        kit.plain_format(*_TERMS, "out"),
        kit.provide("value", _one_unless_apart),
        _ROUNDS_VALUE,
    ],
    products=kit.SINCE_910,
)
def addcmul(self: Array, tensor1: Array, tensor2: Array, value: Array, chip: kit.Chip) -> Array:
    """self + value * tensor1 * tensor2."""
    if chip.has_register_kernels and self.dtype == np.float32:
        return plus_scaled_product(self, tensor1, tensor2, value)
    return np.asarray(self + value * tensor1 * tensor2)


@elementwise(
    "aclnnAddcdiv",
    "aclnn_addcdiv.h",
    *(Input(name, _DIVIDED) for name in _TERMS),
    kit.ScalarInput("value"),
    Output("out", shape=kit.broadcast_of(*_TERMS), casts=True, const=True),
    checks=[_ROUNDS_VALUE],
    products=kit.SINCE_910,
)
def addcdiv(
    self: Array, tensor1: Array, tensor2: Array, value: Array, launch: kit.Launch, chip: kit.Chip
) -> Array:
    """self + value * tensor1 / tensor2. An integer quotient is rounded towards zero."""
    if chip.has_register_kernels and self.dtype == np.float32:
        return plus_scaled_quotient(self, tensor1, tensor2, value)
    report_zero_divisor(launch, "tensor2", tensor2)
    divide = np.divide if self.dtype.kind == "f" else truncated_quotient
    return np.asarray(self + divide(value * tensor1, tensor2))


addcmul.in_place(const=True)
addcdiv.in_place(const=True)

_ENDS = ("self", "end", "weight")


def _empty_only_with_self(
    self: TensorInfo, end: TensorInfo, weight: Operand, out: TensorInfo, chip: kit.Chip
) -> None:
    """Only an empty self skips the kernel, whose tiling takes no size 0 (broadcast_tiling.cpp)."""
    if chip.has_register_kernels and self.size and not out.size:
        kit.require_shape(out, kit.broadcast_shape(self, end, weight))
        raise kit.refused(f"{out.name} is {out}; on the 950 it can be empty only if {self.name} is")


_IN_KERNEL: list[kit.Function] = [
    _empty_only_with_self,
    kit.provide("keeps_sign", on_register_kernels),  # lerp_f32_nddma_with_loops.h
]


@elementwise(
    "aclnnLerp",
    "aclnn_lerp_tensor.h",
    *(Input(name, kit.FLOATS) for name in _ENDS),
    Output("out", kit.FLOATS, shape=kit.broadcast_of(*_ENDS)),
    checks=[
        kit.same_dtype(*_ENDS, "out"),
        usual_rank_unless_contiguous(*_ENDS, "out"),
        few_enough_runs(*_ENDS),
        *_IN_KERNEL,
    ],
    max_rank=kit.ANY_RANK,
)
def lerp(self: Array, end: Array, weight: Array, keeps_sign: bool = False) -> Array:
    """self + weight * (end - self)."""
    # Measured from the nearer end, so that weights 0 and 1 give the ends exactly.
    is_near_start = (weight if keeps_sign else abs(weight)) < 0.5
    step = np.where(is_near_start, weight, weight - 1) * (end - self)
    return np.asarray(np.where(is_near_start, self, end) + step)


def _held_weight(weight: kit.ScalarInfo, promoted: DType, chip: kit.Chip) -> kit.ScalarInfo:
    """The 950's kernel takes it as a FLOAT (aclnn_lerp_scalar.cpp)."""
    return converted(weight, DType.FLOAT if chip.has_register_kernels else promoted)


lerp.in_place()
lerps = lerp.variant(
    "aclnnLerps",
    kit.ScalarInput("weight"),
    Output("out", kit.ALL_FLOATS, shape=kit.broadcast_of(*_ENDS), casts=True),
    header="aclnn_lerp_scalar.h",
    checks=[
        kit.same_dtype("self", "end"),
        usual_rank_unless_contiguous("self", "end", "out"),
        few_enough_runs("self", "end"),
        *_IN_KERNEL,
        kit.provide("weight", _held_weight),
    ],
    products=kit.SINCE_910,
    summary="self + weight * (end - self), for a scalar weight.",
)
lerps.in_place(dtypes=kit.FLOATS)
