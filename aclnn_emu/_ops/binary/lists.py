"""Elementwise sums and extremes over a list of tensors."""

import functools

import numpy as np

from aclnn_emu._base.products import A2_AND_A3, SINCE_A2
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.binary.operands import elementwise, require_uncast
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    InputList,
    Output,
    broadcast_of,
    dtypes,
    invalid,
    plain_format,
    require_shape,
    same_dtype,
    same_shape,
)

_ADDED = FLOATS | dtypes("INT32 INT64")
_SUMMED = dtypes("FLOAT FLOAT16 INT8 UINT8 INT32")
_COMPARED = {"*": _ADDED | dtypes("INT8"), "950": _ADDED | dtypes("INT8 UINT8")}


def _some_that_broadcast_to_out(a: Arguments) -> None:
    if not a.tensors:
        raise invalid("tensors is an empty list; it needs at least one tensor")
    require_shape("out", a.out, broadcast_of("tensors")(a))


@elementwise(
    "aclnnSum",
    "aclnn_sum.h",
    InputList("tensors", _SUMMED),
    Output("out", _SUMMED),
    rules=[_some_that_broadcast_to_out, lambda a: require_uncast(a, a.tensors[0].dtype)],
)
def total(tensors: list[Array]) -> Array:
    """The sum of tensors that broadcast together."""
    return functools.reduce(np.add, tensors)


def _first_is_like_out(a: Arguments) -> None:
    only_on(SINCE_A2, "the operator has no kernel on {family}; aclnnSum does the same")(a)
    if a.tensors[0].dtype is not a.out.dtype:
        wanted = a.tensors[0].dtype
        raise invalid(f"out has dtype {a.out.dtype}; it must be that of tensors[0], {wanted}")


total.variant(
    "aclnnAddN",
    InputList("tensors", _ADDED),
    Output("out", _ADDED),
    header="aclnn_add_n.h",
    rules=[
        _some_that_broadcast_to_out,
        _first_is_like_out,
        same_shape("tensors"),
        plain_format("tensors"),
    ],
    products=A2_AND_A3,
    summary="The sum of tensors of one shape.",
)


@elementwise(
    "aclnnMaxN",
    "aclnn_maxn.h",
    InputList("tensors", _COMPARED),
    Output("out", _COMPARED),
    rules=[same_dtype("out", "tensors"), _some_that_broadcast_to_out],
)
def greatest(tensors: list[Array]) -> Array:
    """The elementwise maximum of tensors that broadcast together."""
    return functools.reduce(np.maximum, tensors)


def _least(tensors: list[Array]) -> Array:
    """The elementwise minimum of tensors that broadcast together."""
    return functools.reduce(np.minimum, tensors)


greatest.variant("aclnnMinN", header="aclnn_minn.h", body=_least)
