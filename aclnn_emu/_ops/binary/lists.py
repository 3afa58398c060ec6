"""Elementwise sums and extremes over a list of tensors."""

import functools

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    elementwise,
)
from aclnn_emu._ops.kit import Array, Output, TensorInfo, invalid

_ADDED = kit.FLOATS | kit.dtypes("INT32 INT64")
_SUMMED = kit.dtypes("FLOAT FLOAT16 INT8 UINT8 INT32")
_COMPARED = {"*": _ADDED | kit.dtypes("INT8"), "950": _ADDED | kit.dtypes("INT8 UINT8")}


def _some_that_broadcast_to_out(tensors: tuple[TensorInfo, ...], out: TensorInfo) -> None:
    if not tensors:
        raise invalid("tensors is an empty list; it needs at least one tensor")
    kit.require_shape(out, kit.broadcast_shape(tensors))


def _lone_tensor_is_copied(tensors: tuple[TensorInfo, ...], out: TensorInfo) -> None:
    if len(tensors) == 1:
        kit.require_result_format(tensors[0], out)


def _kernel_adds_them(tensors: tuple[TensorInfo, ...], out: TensorInfo, chip: kit.Chip) -> None:
    kit.require_plain_format(tensors[0])
    if chip.has_register_kernels and out.size and len({each.dtype for each in tensors}) > 1:
        raise kit.refused("tensors holds several dtypes; a card requires one")


@elementwise(
    "aclnnSum",
    "aclnn_sum.h",
    kit.InputList("tensors", _SUMMED),
    Output("out", _SUMMED),
    checks=[
        _some_that_broadcast_to_out,
        lambda tensors, out: kit.require_result_dtype(out, tensors[0].dtype),
    ],
)
def total(tensors: list[Array]) -> Array:
    """The sum of tensors that broadcast together."""
    return functools.reduce(np.add, tensors)


total.variant(
    "aclnnAddN",
    kit.InputList("tensors", _ADDED),
    Output("out", _ADDED),
    header="aclnn_add_n.h",
    checks=[
        _some_that_broadcast_to_out,
        kit.only_on(kit.SINCE_A2, "the operator has no kernel on {family}; aclnnSum does the same"),
        lambda tensors, out: kit.require_same_dtype(tensors[0], out),
        kit.same_shape("tensors"),
        _kernel_adds_them,
        _lone_tensor_is_copied,
    ],
    products=kit.A2_AND_A3,
    summary="The sum of tensors of one shape.",
)


@elementwise(
    "aclnnMaxN",
    "aclnn_maxn.h",
    kit.InputList("tensors", _COMPARED),
    Output("out", _COMPARED),
    checks=[kit.same_dtype("out", "tensors"), _some_that_broadcast_to_out, _lone_tensor_is_copied],
)
def greatest(tensors: list[Array]) -> Array:
    """The elementwise maximum of tensors that broadcast together."""
    return functools.reduce(np.maximum, tensors)


def _least(tensors: list[Array]) -> Array:
    """The elementwise minimum of tensors that broadcast together."""
    return functools.reduce(np.minimum, tensors)


greatest.variant("aclnnMinN", header="aclnn_minn.h", body=_least)
