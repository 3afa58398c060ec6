"""Puts pooled maxima back where they came from, among zeros, and takes them out again."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.statuses import found_late
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import require_at_least

_TYPES = kit.REALS - {DType.BF16}


def _shapes(out: TensorInfo, self: TensorInfo, outputSize: Shape) -> None:
    size = require_at_least("outputSize", outputSize, 1)
    outer, pooled = self.shape[: -len(size)], self.shape[-len(size) :]
    if not all(self.shape[1:]):
        raise invalid(f"self is {self}; only its first size can be 0")
    if math.prod(size) < math.prod(pooled):
        raise invalid(f"outputSize is {list(size)}, which holds less than an image of {self}")
    if not self.size and len(size) == 2:
        raise kit.NothingToDo
    if len(size) == 3 or out.size != math.prod((*outer, *size)):  # in 2-D, out is reshaped
        with found_late(len(size) == 2):
            kit.require_shape(out, (*outer, *size))


def _dense_with_strides(stride: Shape, out: TensorInfo) -> None:
    require_at_least("stride", stride, 1)
    kit.require_contiguous(out)


def _is_ordered(chip: kit.Chip, planning: kit.Planning) -> bool:
    """Whether the last of equal indices wins, as it always does in scatter_elements_v2.h."""
    modes = planning.modes
    return chip.has_buffer_kernels or modes.is_deterministic


def _unpool(
    x: Array, indices: Array, size: Shape, /, is_ordered: bool, launch: kit.Launch
) -> Array:
    count, area = math.prod(x.shape[: -len(size)]), math.prod(size)
    places, values = kit.checked("indices", indices, area).reshape(count, -1), x.reshape(count, -1)
    result = np.zeros((count, area), x.dtype)
    np.put_along_axis(result, places, values, 1)
    if not is_ordered and launch.wants(kit.rules.INDEX_DUPLICATE):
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
        kit.Indices("indices"),
        *(kit.Ints(name, lengths=[_axes]) for name in ("outputSize", *_others)),
        Output(_result, alias="out", any_shape=_axes == 2),
        checks=[
            kit.same_dtype("self", "out"),
            kit.same_shape("self", "indices"),
            *_checks,
            _shapes,
            kit.provide("is_ordered", _is_ordered),
        ],
        widens=False,
        copies="self",
        products=kit.SINCE_A2,
        summary=f"Puts each value at its index in a flattened {_axes}-D image of zeros.",
    )(_unpool)


def _images_to_pick_from(gradOutput: TensorInfo, self: TensorInfo, outputSize: Shape) -> None:
    kit.require_shape(gradOutput, (*self.shape[:-2], *outputSize))
    if self.size and not gradOutput.size:
        raise invalid(f"gradOutput is {gradOutput}, which is empty, but self is {self}")


def _picked(gradOutput: Array, indices: Array, outputSize: Shape, launch: kit.Launch) -> Array:
    launch.unused("self")  # only its shape matters
    images = gradOutput.reshape(-1, math.prod(outputSize))
    places = kit.checked("indices", indices, images.shape[1]).reshape(len(images), -1)
    return np.take_along_axis(images, places, 1).reshape(indices.shape)


_GRADIENT_TYPES_2D = _TYPES - {DType.DOUBLE} | kit.BOOL

op(
    "aclnnMaxUnpool2dBackward",
    "aclnn_max_unpool2d_backward.h",
    Input("gradOutput", _GRADIENT_TYPES_2D),
    Input("self", _GRADIENT_TYPES_2D, ranks=[3, 4]),
    kit.Indices("indices", shape="self"),
    kit.Ints("outputSize", lengths=[2]),
    Output("out", _GRADIENT_TYPES_2D, shape="self", casts=True),
    checks=[kit.same_dtype("self", "gradOutput"), _images_to_pick_from],
    widens=False,
    copies="gradOutput",
    products=kit.SINCE_910,
    summary="The gradient of aclnnMaxUnpool2d.",
)(_picked)

op(
    "aclnnMaxUnpool3dBackward",
    "aclnn_max_unpool3d_backward.h",
    Input("gradOutput", _TYPES),
    Input("self", _TYPES, ranks=[4, 5]),
    kit.Indices("indices", kit.dtypes("INT64"), shape="self"),
    *(kit.Ints(name, lengths=[3]) for name in ("outputSize", "stride", "padding")),
    Output("out", _TYPES, shape="self"),
    checks=[
        kit.same_dtype("self", "gradOutput", "out"),
        _dense_with_strides,
        kit.given(_shapes, "gradOutput"),
    ],
    widens=False,
    copies="gradOutput",
    products=kit.SINCE_910,
    summary="The gradient of aclnnMaxUnpool3d.",
)(_picked)
