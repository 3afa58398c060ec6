"""Puts pooled maxima back where they came from, among zeros."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import require_at_least

_TYPES = kit.REALS - {DType.BF16}


def _shapes(self: TensorInfo, outputSize: Shape, out: TensorInfo) -> None:
    size = require_at_least("outputSize", outputSize, 1)
    outer, pooled = self.shape[: -len(size)], self.shape[-len(size) :]
    if not all(self.shape[1:]):
        raise invalid(f"self is {self}; only its first size can be 0")
    if math.prod(size) < math.prod(pooled):
        raise invalid(f"outputSize is {list(size)}, which holds less than an image of {self}")
    if not self.size and len(size) == 2:
        raise kit.NothingToDo
    kit.require_shape(out, (*outer, *size))


def _dense_with_strides(stride: Shape, out: TensorInfo) -> None:
    require_at_least("stride", stride, 1)
    if not out.is_contiguous:
        raise invalid(f"outRef has strides {list(out.strides)}; it must be contiguous")


def _unpool(x: Array, indices: Array, size: Shape, /, launch: kit.Launch) -> Array:
    count, area = math.prod(x.shape[: -len(size)]), math.prod(size)
    places, values = kit.checked("indices", indices, area).reshape(count, -1), x.reshape(count, -1)
    result = np.zeros((count, area), x.dtype)
    np.put_along_axis(result, places, values, 1)
    if launch.wants(kit.rules.INDEX_DUPLICATE):
        bits = f"u{x.itemsize}"
        lost = np.take_along_axis(result, places, 1).view(bits) != values.view(bits)
        if lost.any():
            message = f"indices holds {places[lost][0]} twice in one image, for different values"
            launch.warn(kit.rules.INDEX_DUPLICATE, message)
    return result.reshape(*x.shape[: -len(size)], *size)


for _axes, _result, _others, _checks in (
    (2, "out", [], []),
    (3, "outRef", ["stride", "padding"], [_dense_with_strides]),
):
    op(
        f"aclnnMaxUnpool{_axes}d",
        f"aclnn_max_unpool{_axes}d.h",
        Input("self", _TYPES, ranks=[_axes + 1, _axes + 2]),
        kit.Indices("indices", shape="self"),
        *(kit.Ints(name, lengths=[_axes]) for name in ("outputSize", *_others)),
        Output(_result, alias="out"),
        checks=[kit.same_dtype("self", "out"), *_checks, _shapes],
        widens=False,
        copies="self",
        products=kit.SINCE_A2,
        summary=f"Puts each value at its index in a flattened {_axes}-D image of zeros.",
    )(_unpool)
