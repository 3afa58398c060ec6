"""Parts of a tensor that ranges or a diagonal name."""

import itertools
from typing import Any

import numpy as np

from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import direct, form
from aclnn_emu._graph.values import Value, checked_shape
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._nn.promotion import normal_axis


def _part(x: Value, key: list[Any]) -> Value:
    """Not by the aclnn operators, which some products lack or keep from stepping backwards."""
    try:
        part = np.array(x.array[tuple(key)], order="C")
    except (IndexError, ValueError) as error:
        raise invalid(f"the slice does not fit x, which is {x}: {error}") from None
    checked_shape(part.shape)
    return Value(part, x.dtype)


def _subscript(g: Lowering, x: Value, begin: Shape, end: Shape, steps: Shape, *masks: int) -> Value:
    if not len(begin) == len(end) == len(steps):
        raise invalid(f"begin, end and strides have {len(begin)}, {len(end)}, {len(steps)} values")
    key: list[Any] = []
    for at, (start, stop, step) in enumerate(zip(begin, end, steps, strict=True)):
        no_start, no_stop, is_ellipsis, is_new, shrinks = (mask >> at & 1 for mask in masks)
        span = slice(None if no_start else start, None if no_stop else stop, step)
        key.append(... if is_ellipsis else None if is_new else start if shrinks else span)
    return _part(x, key)


def _ranges(
    g: Lowering, x: Value, begin: Shape, end: Shape, axes: Shape | None, steps: Shape | None
) -> Value:
    """An axis for which a list has no value is taken whole."""
    named = [normal_axis("an axis", each, x.rank) for each in axes or range(x.rank)]
    spans = list(itertools.starmap(slice, itertools.zip_longest(begin, end, steps or ())))
    if len(spans) > len(named) or len(set(named)) < len(named):
        raise invalid(f"{len(spans)} ranges need as many distinct axes, not {named}")
    by_axis = dict(zip(named, spans, strict=False))
    return _part(x, [by_axis.get(axis, slice(None)) for axis in range(x.rank)])


def _diagonal(g: Lowering, x: Value, offset: int) -> Any:
    length = min(x.shape[0] + min(offset, 0), x.shape[1] - max(offset, 0))
    return g.Diag(x, offset, shape=(max(length, 0),))


form(
    "StridedSlice",
    "x begin[] end[] strides[] >y "
    "begin_mask=0 end_mask=0 ellipsis_mask=0 new_axis_mask=0 shrink_axis_mask=0",
    "StridedSlice",
    _subscript,
)
form("StridedSliceV3", "x begin[] end[] axes?[] strides?[] >y", "SliceV2", _ranges)
direct(
    "StridedSliceAssignV2",
    "var input_value begin[] end[] strides[] axes?[] >var",
    "StridedSliceAssignV2",
)
form("DiagV2", "x/2 >y diagonal=0", "Diag", _diagonal)
