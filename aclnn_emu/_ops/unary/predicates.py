"""Tests of each element."""

import functools

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import require_fill_kernel
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op
from aclnn_emu._ops.unary.table import out_has_room, unary

_NOT_910 = "310P A2 A3 950"
_ORDERED = kit.REALS | kit.WIDE_UNSIGNED | kit.BOOL

_test = functools.partial(unary, takes=kit.REALS | kit.BOOL, gives=kit.BOOL, names="self out")
_signed_test = functools.partial(
    _test,
    takes=kit.FLOATS | kit.INTEGERS | kit.BOOL,
    products=_NOT_910,
    checks=[kit.only_on(_NOT_910, kit.NOT_ALLOWED)],
)


def _sign_bit(self: Array, chip: kit.Chip) -> Array:
    has_bit = chip.has_register_kernels and self.dtype.kind == "f"
    result: Array = np.signbit(self) if has_bit else self < 0
    return result


def _bool_gives_a_fill(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if self.dtype is DType.BOOL:  # aclnn_signbit.cpp
        require_fill_kernel(out, chip)


_test(
    "IsFinite",
    "Whether x is finite.",
    np.isfinite,
    products=kit.SINCE_910,
    header="aclnn_isfinite.h",
)
_signed_test("IsPosInf", "Whether x is +inf.", lambda x, /: x == np.inf, header="aclnn_isposinf.h")
_signed_test("IsNegInf", "Whether x is -inf.", lambda x, /: x == -np.inf, header="aclnn_isneginf.h")
_test(
    "Signbit",
    "Whether the sign bit is set; before the 950, whether x < 0, so not for -0.",
    _sign_bit,
    takes=_ORDERED,
    gives=_ORDERED,
    checks=[_bool_gives_a_fill],
    products=kit.SINCE_910,
)


def _kernel_takes_layout(
    x: TensorInfo, out: TensorInfo, chip: kit.Chip, planning: kit.Planning
) -> None:
    if chip.has_register_kernels:  # is_inf_tiling_arch35.cpp
        kit.require_rank_at_most(x.name, x, kit.MAX_RANK)
        kit.require_shape(out, out.shape if {x.shape, out.shape} == {(), (1,)} else x.shape)
    elif not chip.has_split_cores:  # is_inf_def.cpp asks for no dense copy
        kit.note_read_as_dense(planning, x)


@op(
    "aclnnIsInf",
    "",
    Input("x", kit.FLOATS),  # its page lists more, but is_inf_def.cpp has no kernel for them
    Output("out", kit.BOOL, const=True, spare=True),
    checks=[kit.done_if_empty("out"), *kit.in_tiling(_kernel_takes_layout), out_has_room],
    may_alias=True,
    max_rank=kit.ANY_RANK,
    products=_NOT_910,
)
def is_inf(x: Array) -> Array:
    """Whether x is infinite."""
    return np.asarray(np.isinf(x))
