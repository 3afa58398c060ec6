"""Slices in TensorFlow's terms: a begin, an end and a stride for each entry of a subscript."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, tiling_error
from aclnn_emu._ops.moving import BASIC, FLOAT8, mover, read_part, require_room
from aclnn_emu._ops.results import copy_can_scatter

_SLICED = BASIC | FLOAT8 | kit.WIDE_UNSIGNED | kit.dtypes("COMPLEX32 COMPLEX64")
_RANGES = kit.Ints("begin"), kit.Ints("end"), kit.Ints("strides")
_MASKS = "beginMask", "endMask", "ellipsisMask", "newAxisMask", "shrinkAxisMask"

_Key = tuple[Any, ...]


def _subscript(*masks: int, begin: Shape, end: Shape, strides: Shape, ellipsisMask: int) -> _Key:
    if not len(begin) == len(end) == len(strides) or 0 in strides:
        given = f"begin is {list(begin)}, end is {list(end)} and strides is {list(strides)}"
        raise invalid(f"{given}; they need one length, and no stride of 0")
    if ellipsisMask & ellipsisMask - 1:
        raise invalid(f"ellipsisMask is {ellipsisMask:#b}; at most one bit can be set")
    key: list[Any] = []
    for at, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        no_start, no_stop, is_ellipsis, is_new, shrinks = (mask >> at & 1 for mask in masks)
        if shrinks and step < 0:
            raise invalid(f"strides[{at}] is {step}; under shrinkAxisMask it must be positive")
        span = slice(None if no_start else start, None if no_stop else stop, step)
        key.append(... if is_ellipsis else None if is_new else start if shrinks else span)
    return tuple(key) if ... in key else (*key, ...)


def _forwards(part: Array) -> Array:
    """The same elements, without a negative stride."""
    backwards = tuple(axis for axis, stride in enumerate(part.strides) if stride < 0)
    return np.flip(part, backwards) if backwards else part


def _warn_of_phantom_part(self: TensorInfo, key: _Key, planning: kit.Planning) -> None:
    """strided_slice_tiling_arch35.cpp rounds a negative number of steps above -1 up to 1."""
    entries = [each for each in key if each is not None]
    at = entries.index(...)
    entries[at : at + 1] = [slice(None)] * (self.rank + 1 - len(entries))
    pairs = zip(self.shape, entries, strict=True)
    spans = [range(size)[each] for size, each in pairs if isinstance(each, slice)]
    if all(each or 0 < abs(each.stop - each.start) < abs(each.step) for each in spans):
        planning.warn_of_product(
            "the slice is empty because an end lies less than a stride before its begin; a card "
            "takes one element there, and writes beyond out"
        )


def _check_part(
    self: TensorInfo, key: _Key, begin: Shape, out: TensorInfo, planning: kit.Planning
) -> None:
    kit.stop_if_empty(self)
    if not begin:  # only the final copy is left
        kit.require_result_format(self, out)
        kit.require_result_shape(out, self.shape)
    try:
        shape = np.broadcast_to(False, self.shape)[key].shape
    except (IndexError, ValueError) as error:
        raise kit.refused(f"the slice does not fit self {self}: {error}") from None
    require_room(out, shape)
    if not out.size:
        _warn_of_phantom_part(self, key, planning)


@mover(
    "aclnnStridedSlice",
    "aclnn_strided_slice.h",
    Input("self", _SLICED, ranks=range(kit.MAX_RANK + 1)),
    *_RANGES,
    *map(kit.Value, _MASKS),
    Output("out"),
    checks=[
        kit.only_on("950"),
        kit.provide("key", kit.given(_subscript, *_MASKS)),
        _check_part,
        copy_can_scatter,
    ],
    max_rank=kit.ANY_RANK,
    copies="self",
    products="950",
)
def strided_slice(self: Array, key: _Key, launch: kit.Launch) -> Array:
    """A subscript, whose masks mark open ends, an ellipsis, new axes and single positions."""
    part = self[key]
    read_part(launch, "self", self, _forwards(part))
    return part


def _span(size: int, begin: int, end: int, step: int) -> slice:
    """The tiling keeps both bounds within 0 to size, even for a negative stride."""
    start, stop = (min(max(at + size * (at < 0), 0), size) for at in (begin, end))
    if step < 0 and stop < start == size:
        raise tiling_error(f"begin has {begin}; with a negative stride it must be below {size}")
    if not step and stop > start + 1:  # a card's cores would race for one place
        raise tiling_error(f"strides has 0 from {begin} to {end}; that suits only one position")
    return slice(start, stop, step or 1)


def _window(
    self: TensorInfo,
    value: TensorInfo,
    begin: Shape,
    end: Shape,
    strides: Shape,
    axes: Shape | None,
) -> _Key:
    kit.stop_if_empty(self)
    named = range(self.rank) if axes is None else [axis + self.rank * (axis < 0) for axis in axes]
    if len(set(named) & set(range(self.rank))) != len(named) or not self.rank:
        given = f"varRef is {self} and axesOptional is {list(axes or ())}"
        raise tiling_error(f"{given}; it needs distinct dimensions to slice")
    if self.rank > kit.MAX_RANK:
        raise tiling_error(f"varRef is {self}; at most {kit.MAX_RANK} dimensions are allowed")
    # As strided_slice_assign_v2_tiling.cpp fills them up
    begin, end, strides = (each + (0,) * len(named) for each in (begin, end, strides))
    if (last := dict(zip(named, strides, strict=False)).get(self.rank - 1, 1)) != 1:
        raise tiling_error(f"the stride of the last dimension is {last}; it must be 1")
    sizes = [self.shape[axis] for axis in named]
    spans = dict(zip(named, map(_span, sizes, begin, end, strides), strict=True))
    key = tuple(spans.get(axis, slice(None)) for axis in range(self.rank))
    shape = tuple(len(range(size)[each]) for size, each in zip(self.shape, key, strict=True))
    if value.shape != shape:
        raise tiling_error(f"inputValue has shape {list(value.shape)}; it must be {list(shape)}")
    return key


@mover(
    "aclnnStridedSliceAssignV2",
    "aclnn_strided_slice_assign_v2.h",
    kit.InOut("varRef", kit.ALL_FLOATS | kit.dtypes("INT8 INT32 INT64"), alias="self"),
    Input("inputValue", alias="value"),
    *_RANGES,
    kit.Ints("axesOptional", optional=True, alias="axes"),
    data=("self", "value"),
    checks=[kit.provide("key", _window), kit.done_if_empty("value")],
    max_rank=kit.ANY_RANK,
    copies="value",
    products=kit.A2_AND_A3,
)
def strided_slice_assign(value: Array, key: _Key, into: Array, launch: kit.Launch) -> Array:
    """Replaces ranges of several dimensions."""
    into[key] = value
    part = _forwards(into[key])
    start = np.array([part.ctypes.data - into.ctypes.data])
    launch.narrow("varRef", start, part.shape, part.strides, itemsize=part.itemsize)
    return into
