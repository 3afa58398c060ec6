"""Puts pooled maxima back where they came from, among zeros."""

import math

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._ops.old_kit import (
    REALS,
    Arguments,
    Array,
    DType,
    Indices,
    Input,
    Ints,
    Launch,
    NothingToDo,
    Output,
    Shape,
    checked,
    invalid,
    op,
    require_shape,
    same_dtype,
)
from aclnn_emu._ops.spatial import at_least

_TYPES = REALS - {DType.BF16}


def _shapes(a: Arguments) -> None:
    size = at_least(a, "outputSize", 1)
    outer, pooled = a.self.shape[: -len(size)], a.self.shape[-len(size) :]
    if not all(a.self.shape[1:]):
        raise invalid(f"self is {a.self}; only its first size can be 0")
    if math.prod(size) < math.prod(pooled):
        raise invalid(f"outputSize is {list(size)}, which holds less than an image of {a.self}")
    if not a.self.size and len(size) == 2:
        raise NothingToDo
    require_shape(a.name_of("out"), a.out, (*outer, *size))


def _dense_with_strides(a: Arguments) -> None:
    at_least(a, "stride", 1)
    if not a.out.is_contiguous:
        raise invalid(f"outRef has strides {list(a.out.strides)}; it must be contiguous")


def _unpool(x: Array, indices: Array, size: Shape, *others: object, launch: Launch) -> Array:
    count, area = math.prod(x.shape[: -len(size)]), math.prod(size)
    places, values = checked("indices", indices, area).reshape(count, -1), x.reshape(count, -1)
    result = np.zeros((count, area), x.dtype)
    np.put_along_axis(result, places, values, 1)
    if launch.wants(rules.INDEX_DUPLICATE):
        bits = f"u{x.itemsize}"
        lost = np.take_along_axis(result, places, 1).view(bits) != values.view(bits)
        if lost.any():
            message = f"indices holds {places[lost][0]} twice in one image, for different values"
            launch.warn(rules.INDEX_DUPLICATE, message)
    return result


for _axes, _result, _others, _rules in (
    (2, "out", [], []),
    (3, "outRef", ["stride", "padding"], [_dense_with_strides]),
):
    op(
        f"aclnnMaxUnpool{_axes}d",
        f"aclnn_max_unpool{_axes}d.h",
        Input("self", _TYPES, ranks=[_axes + 1, _axes + 2]),
        Indices("indices", shape="self"),
        *(Ints(name, lengths=[_axes]) for name in ("outputSize", *_others)),
        Output(_result, alias="out"),
        rules=[same_dtype("self", "out"), *_rules, _shapes],
        widens=False,
        products=SINCE_A2,
        summary=f"Puts each value at its index in a flattened {_axes}-D image of zeros.",
    )(_unpool)
