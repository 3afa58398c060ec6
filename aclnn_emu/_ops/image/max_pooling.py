"""Maxima over windows, with their positions, and the gradients that those positions route."""

import math
from collections.abc import Sequence

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_A2
from aclnn_emu._ops.image.regions import Regions, adaptive, centred_windows, require_planes, sliding
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    FLOATS,
    INTEGERS,
    Arguments,
    Array,
    Bool,
    Constraint,
    DType,
    DTypes,
    Indices,
    Input,
    Ints,
    Launch,
    NothingToDo,
    Output,
    Value,
    checked,
    dtypes,
    invalid,
    op,
    plain_format,
    require_shape,
    same_dtype,
    same_format,
    same_rank,
)
from aclnn_emu._ops.spatial import Image, Windows, at_least, per_axis

_INDICES = dtypes("INT32 INT64")
_WIDE_ON_950 = {"*": dtypes("INT32"), "950": _INDICES}
_WINDOW = [*map(Ints, ("kernelSize", "stride", "padding", "dilation")), Bool("ceilMode")]
_LARGEST_INT32 = (1 << 31) - 1


def _peaks(planes: Array, regions: Regions, axis: int) -> tuple[Array, Array, Array]:
    """The members of each region along a new axis before `axis`, their positions, their maxima."""
    members, used = regions.members()
    candidates = np.take(planes, members.T, axis)
    peaks = candidates.max(axis - 1)
    lowest = -np.inf if planes.dtype.kind == "f" else np.iinfo(planes.dtype).min
    np.moveaxis(peaks, axis, 0)[~used[:, 0]] = lowest  # a window wholly in the padding
    return candidates, members.T, peaks


def _maxima(x: Array, *others: object, regions: Sequence[Regions]) -> Array:
    for axis, each in enumerate(regions, -len(regions)):
        x = _peaks(x, each, axis)[2]
    return x


def _maxima_and_positions(
    x: Array, *others: object, image: Image, regions: Sequence[Regions]
) -> tuple[Array, Array]:
    """Of equal values the first wins, and of NaNs the last; so the last axis goes first."""
    planes, area = image.to_planes(x), math.prod(image.size)
    positions = np.arange(area, dtype=np.int32 if area <= _LARGEST_INT32 else np.int64)
    positions = positions.reshape(image.size)
    for axis in range(-1, -len(regions) - 1, -1):
        candidates, members, planes = _peaks(planes, regions[axis], axis)
        places = np.take(positions, members, axis)
        positions = np.where(candidates == np.expand_dims(planes, axis - 1), places, area)
        positions = positions.min(axis - 1)
        if (is_nan := np.isnan(planes)).any():
            positions[is_nan] = np.where(np.isnan(candidates), places, -1).max(axis - 1)[is_nan]
    return image.from_planes(planes), image.from_planes(positions)


def _gradient(
    grad: Array, x: Array, indices: Array, *others: object, launch: Launch, image: Image
) -> Array:
    launch.narrow("self", np.empty(0, np.int64))  # only its shape matters
    count, area = math.prod(image.outer), math.prod(image.size)
    places = image.to_planes(checked("indices", indices, area)).reshape(count, -1)
    places = places + area * np.arange(count)[:, None]
    sums = np.bincount(places.ravel(), image.to_planes(grad).ravel(), count * area)
    return image.from_planes(sums.reshape(*image.outer, *image.size))


def _onnx_windows(a: Arguments) -> None:
    """Four pads are top, left, bottom and right."""
    image = Image.of(a.self, 2, heeds_format=False)
    require_planes(a, image)
    if set(a.dilations) - {1}:
        raise invalid(f"dilations is {list(a.dilations)}; each value must be 1")
    kernel, stride = per_axis(a, "kernelShape", 2, 1), per_axis(a, "strides", 2, 1, (1,))
    pads = at_least(a, "pads", 0) or (0,)
    pads *= 4 // len(pads)
    if pads[0] + pads[2] > kernel[0] or pads[1] + pads[3] > kernel[1]:
        raise invalid(f"pads is {list(a.pads)}; along an axis they add up to at most the kernel")
    windows = Windows.of(image.size, kernel, stride, pads[:2], pads[2:], rounds_up=bool(a.ceilMode))
    sliding(a, image, "out", windows)


op(
    "aclnnMaxPool",
    "aclnn_max_pool.h",
    Input(
        "self",
        {
            "*": dtypes("FLOAT16"),
            "A2": dtypes("FLOAT FLOAT16"),
            "A3": dtypes("FLOAT FLOAT16"),
            "950": FLOATS | INTEGERS | {DType.UINT16},
        },
        ranks=[3, 4],
    ),
    Ints("kernelShape"),
    Ints("strides"),
    Value("autoPad", const=True, choices=[0]),
    Ints("pads", lengths=[0, 1, 2, 4]),
    Ints("dilations", lengths=[0, 1, 2, 4]),
    Value("ceilMode", const=True),
    Output("out"),
    rules=[
        same_dtype("self", "out"),
        same_format("self", "out"),
        plain_format("self"),
        _onnx_windows,
    ],
    products=SINCE_910,
    summary="Maximum over 2-D windows, with padding as in ONNX.",
)(_maxima)


def _windows(axes: int, pooled: str) -> Constraint:
    def rule(a: Arguments) -> None:
        image = Image.of(a.self, axes)
        windows = centred_windows(a, image.size)
        if set(a.dilation) != {1} and not a.chip.has_register_kernels:
            raise invalid(f"dilation is {list(a.dilation)}; on {a.family} each value must be 1")
        if axes == 3 and not a.self.size:
            raise NothingToDo
        require_planes(a, image)
        sliding(a, image, pooled, windows)

    return rule


def _shares(axes: int) -> Constraint:
    def rule(a: Arguments) -> None:
        image = Image.of(a.self, axes)
        if not all(a.self.shape[1:]) or not all(image.size):
            raise invalid(f"self is {a.self}; only its first size can be 0")
        if len(a.outputSize) != axes and not (a.chip.has_register_kernels and axes == 3):
            raise invalid(f"outputSize has {len(a.outputSize)} values; allowed: {axes}")
        size = per_axis(a, "outputSize", axes, 1, image.size)
        if axes == 2 and not a.self.size:
            raise NothingToDo
        adaptive(a, image, "out", size)

    return rule


def _positions_fit(a: Arguments) -> None:
    is_narrow = a.indices.dtype is DType.INT32 or not a.chip.has_register_kernels
    if is_narrow and math.prod(a.image.size) > _LARGEST_INT32:
        raise invalid(f"self is {a.self}; the positions in its images do not fit in INT32")


_ALIKE = [same_dtype("self", "out"), same_format("self", "out"), plain_format("self")]
_POSITIONS = "and its position in the flattened image."

op(
    "aclnnMaxPool2dWithIndices",
    "aclnn_max_pool2d_with_indices.h",
    Input("self", FLOATS, ranks=[3, 4]),
    *_WINDOW,
    Output("out"),
    Output("indices", _INDICES, shape="out"),
    rules=[*_ALIKE, _windows(2, "out")],
    products=SINCE_A2,
    summary=f"Maximum over 2-D windows, {_POSITIONS}",
)(_maxima_and_positions)

op(
    "aclnnMaxPool3dWithArgmax",
    "aclnn_max_pool3d_with_argmax.h",
    Input("self", FLOATS, ranks=[4, 5]),
    *_WINDOW,
    Output("out"),
    Output("indices", _WIDE_ON_950, shape="out"),
    rules=[*_ALIKE, same_format("self", "indices"), _windows(3, "out"), _positions_fit],
    products=SINCE_A2,
    summary=f"Maximum over 3-D windows, {_POSITIONS}",
)(_maxima_and_positions)

op(
    "aclnnAdaptiveMaxPool2d",
    "aclnn_adaptive_max_pool2d.h",
    Input("self", ALL_FLOATS, ranks=[3, 4]),
    Ints("outputSize"),
    Output("outputOut", alias="out"),
    Output("indicesOut", dtypes("INT64"), shape="out", alias="indices"),
    rules=[same_dtype("self", "out"), _shares(2)],
    products=SINCE_910,
    summary=f"Maximum over the 2-D regions that give outputSize, {_POSITIONS}",
)(_maxima_and_positions)

op(
    "aclnnAdaptiveMaxPool3d",
    "aclnn_adaptive_max_pool3d.h",
    Input("self", FLOATS, ranks=[4, 5], formats="NCDHW NCHW ND"),
    Ints("outputSize"),
    Output("outputOut", alias="out"),
    Output("indicesOut", _WIDE_ON_950, shape="out", alias="indices"),
    rules=[*_ALIKE, _shares(3), _positions_fit],
    products=SINCE_A2,
    summary=f"Maximum over the 3-D regions that give outputSize, {_POSITIONS}",
)(_maxima_and_positions)


def _planes_of_gradient(axes: int) -> Constraint:
    def rule(a: Arguments) -> None:
        a.image = Image.of(a.self, axes)
        pooled = Image.of(a.gradOutput, axes).size
        require_shape("gradOutput", a.gradOutput, a.image.shape_with(pooled))

    return rule


def _declare_gradient(
    name: str, header: str, axes: int, index_types: DTypes, *rules: Constraint
) -> None:
    op(
        f"aclnn{name}Backward",
        f"aclnn_{header}_backward.h",
        Input("gradOutput", FLOATS),
        Input("self", FLOATS, promotes=False, ranks=[axes + 1, axes + 2]),
        Indices("indices", index_types, shape="gradOutput"),
        *([] if name.startswith("Adaptive") else _WINDOW),
        Output("gradInput", shape="self"),
        rules=[
            same_dtype("self", "gradOutput", "gradInput"),
            same_rank("self", "gradOutput"),
            same_format("self", "gradOutput", "gradInput"),
            plain_format("self", "indices"),
            _planes_of_gradient(axes),
            *rules,
        ],
        products=SINCE_A2,
        summary=f"The gradient of aclnn{name}.",
    )(_gradient)


def _halves_only_on_950(a: Arguments) -> None:
    if a.self.dtype is not DType.FLOAT and not a.chip.has_register_kernels:
        raise invalid(f"self has dtype {a.self.dtype}; allowed on {a.family}: FLOAT")


_declare_gradient(
    "MaxPool2dWithIndices",
    "max_pool2d_with_indices",
    2,
    _WIDE_ON_950,
    _halves_only_on_950,
    _windows(2, "gradOutput"),
)
_declare_gradient(
    "MaxPool3dWithArgmax",
    "max_pool3d_with_argmax",
    3,
    _WIDE_ON_950,
    lambda a: centred_windows(a, a.image.size),
    _positions_fit,
)
for _axes in (2, 3):
    _declare_gradient(
        f"AdaptiveMaxPool{_axes}d",
        f"adaptive_max_pool{_axes}d",
        _axes,
        _INDICES,
        same_format("self", "indices"),
        _positions_fit,
    )
