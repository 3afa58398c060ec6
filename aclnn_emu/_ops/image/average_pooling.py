"""Means over windows, and their gradients."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._base.products import SINCE_A2, SINCE_A2_AND_310P
from aclnn_emu._ops.cube import cube_for
from aclnn_emu._ops.image.regions import Regions, adaptive, centred_windows, require_planes, sliding
from aclnn_emu._ops.image.separable import along_axes, matrix_of
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    FLOATS,
    Arguments,
    Array,
    Bool,
    Constraint,
    DType,
    Input,
    Ints,
    Launch,
    Output,
    Parameter,
    Value,
    done_if_empty,
    invalid,
    not_empty,
    op,
    plain_format,
    same_dtype,
    same_format,
    same_rank,
    same_shape,
)
from aclnn_emu._ops.spatial import Image, at_least

_PLANAR_FORMATS = {3: "NCL", 4: "NCHW"}
_MATH_TYPE_NOTE = " cubeMathType is checked, but does not round."


class Divisor(NamedTuple):
    """By default, the number of elements that a window really holds."""

    counts_padding: bool = False
    override: int = 0


def _sums_and_divisors(
    regions: Sequence[Regions], divisor: Divisor, dtype: np.dtype[Any]
) -> tuple[list[Any], Any]:
    matrices, counts = [], []
    for each in regions:
        members, used = each.members()
        matrices.append(matrix_of(members, np.ones(1, dtype), each.size, used))
        count = used.sum(1)
        if each.slide and divisor.counts_padding:
            count = np.minimum(each.size + each.slide.after - each.starts(), each.slide.kernel)
        counts.append(count.astype(dtype))
    return matrices, dtype.type(divisor.override) or functools.reduce(np.multiply.outer, counts)


def _means(x: Array, *others: object, regions: Sequence[Regions], divisor: Divisor) -> Array:
    sums, divisors = _sums_and_divisors(regions, divisor, x.dtype)
    result: Array = along_axes(sums, x) / divisors
    return result


def _gradient(
    grad: Array, *others: object, launch: Launch, regions: Sequence[Regions], divisor: Divisor
) -> Any:
    launch.narrow("self", np.empty(0, np.int64))  # only its shape matters
    if not grad.size:
        return 0
    sums, divisors = _sums_and_divisors(regions, divisor, grad.dtype)
    return along_axes(sums, grad / divisors, transposed=True)


def _planar_formats(*names: str) -> Constraint:
    def rule(a: Arguments) -> None:
        for name in names:
            wanted = _PLANAR_FORMATS.get(a[name].rank)
            if a[name].format_name != wanted:
                given = f"{a.name_of(name)} is {a[name]} in format {a[name].format_name}"
                raise invalid(f"{given}; allowed: NCHW for 4 dimensions, NCL for 3")

    return rule


def _windows(axes: int, pooled: str) -> Constraint:
    def rule(a: Arguments) -> None:
        image = Image.of(a.self, axes, heeds_format=False)
        if axes == 2:
            require_planes(a, image)
        sliding(a, image, pooled, centred_windows(a, image.size))
        a.divisor = Divisor(a.countIncludePad, a.divisorOverride)

    return rule


def _window_parameters(*, const: bool = False) -> list[Parameter]:
    return [
        Bool("ceilMode", const=const),
        Bool("countIncludePad", const=const),
        Value("divisorOverride", const=const),
    ]


def _kernel_fits(a: Arguments) -> None:
    if any(each.slide.kernel > each.size for each in a.regions):
        raise invalid(f"kernelSize is {list(a.kernelSize)}, which is larger than self, {a.self}")


def _padding_like_kernel(a: Arguments) -> None:
    is_excused = a.chip.has_register_kernels and len(a.regions) == 2
    if len(a.padding) != len(a.kernelSize) and not is_excused:
        raise invalid(f"padding has {len(a.padding)} values, and kernelSize {len(a.kernelSize)}")


_WINDOW = [Ints("kernelSize"), Ints("stride"), Ints("padding")]
_ALIKE = [same_dtype("self", "out"), same_format("self", "out"), plain_format("self")]

op(
    "aclnnAvgPool2d",
    "aclnn_avgpool2d.h",
    Input("self", FLOATS, ranks=[3, 4]),
    Ints("kernelSize"),
    Ints("strides", alias="stride"),
    Ints("paddings", alias="padding"),
    *_window_parameters(const=True),
    Value("cubeMathType", "const int8_t"),
    Output("out"),
    rules=[
        *_ALIKE,
        _planar_formats("self"),
        _windows(2, "out"),
        lambda a: cube_for(a, a.self.dtype),
    ],
    summary="Mean over 2-D windows." + _MATH_TYPE_NOTE,
)(_means)

op(
    "aclnnAvgPool3d",
    "aclnn_avgpool3d.h",
    Input("self", FLOATS, ranks=[4, 5]),
    *_WINDOW,
    *_window_parameters(),
    Output("out"),
    rules=[*_ALIKE, _windows(3, "out"), _kernel_fits],
    products=SINCE_A2_AND_310P,
    summary="Mean over 3-D windows.",
)(_means)


op(
    "aclnnAvgPool2dBackward",
    "aclnn_avgpool2d_backward.h",
    Input("gradOutput", FLOATS, ranks=[3, 4]),
    Input("self", FLOATS, promotes=False, ranks=[3, 4], formats="NCHW NCL"),
    Ints("kernelSize"),
    Ints("stride", optional=True),
    Ints("padding"),
    *_window_parameters(),
    Value("cubeMathType", "int8_t", choices=range(4)),
    Output("gradInput", formats="NCHW NCL"),
    rules=[
        same_dtype("gradOutput", "gradInput"),
        _planar_formats("gradOutput"),
        lambda a: centred_windows(a, a.self.shape[-2:]),
        same_shape("self", "gradInput"),
        done_if_empty("self", "gradOutput"),
        _windows(2, "gradOutput"),
        _padding_like_kernel,
    ],
    summary="The gradient of aclnnAvgPool2d." + _MATH_TYPE_NOTE,
)(_gradient)

op(
    "aclnnAvgPool3dBackward",
    "aclnn_avgpool3d_backward.h",
    Input("gradOutput", FLOATS),
    Input("self", FLOATS, promotes=False, ranks=[4, 5]),
    *_WINDOW,
    *_window_parameters(),
    Output("output", FLOATS, shape="self"),
    rules=[
        same_format("gradOutput", "output"),
        plain_format("gradOutput"),
        _windows(3, "gradOutput"),
        _padding_like_kernel,
    ],
    products=SINCE_A2,
    summary="The gradient of aclnnAvgPool3d.",
)(_gradient)


def _shares(axes: int) -> Constraint:
    def rule(a: Arguments) -> None:
        image = Image.of(a.self, axes, heeds_format=False)
        may_be_empty = a.chip.has_register_kernels and axes == 2
        adaptive(a, image, "out", at_least(a, "outputSize", 0 if may_be_empty else 1))
        if not all(image.size) and a.chip.has_register_kernels:
            raise invalid(f"self is {a.self}; its images cannot be empty")
        a.divisor = Divisor()

    return rule


def _volumes_not_empty(a: Arguments) -> None:
    if not all(a.self.shape[a.chip.has_register_kernels :]):
        raise invalid(f"self is {a.self}; it cannot be empty on {a.family}")


def _shares_of_gradient(axes: int) -> Constraint:
    def rule(a: Arguments) -> None:
        image = Image.of(a.self, axes, heeds_format=False)
        adaptive(a, image, "gradOutput", a.gradOutput.shape[-axes:])
        a.divisor = Divisor()

    return rule


# The dtypes for which no kernel spreads a gradient over several regions.
_ONLY_GLOBAL = {"910": frozenset(DType), "310P": frozenset(), "*": frozenset({DType.DOUBLE})}


def _limits_of_3d_gradient(a: Arguments) -> None:
    size = a.gradOutput.shape[-3:]
    if not all(size):
        not_empty("gradOutput")(a)
    needs_one = a.self.dtype in _ONLY_GLOBAL.get(a.family, _ONLY_GLOBAL["*"])
    if needs_one and size != (1, 1, 1):
        given = f"gradOutput is {a.gradOutput}"
        raise invalid(f"{given}; on {a.family} that dtype needs images of size [1, 1, 1]")


op(
    "aclnnAdaptiveAvgPool2d",
    "aclnn_adaptive_avg_pool2d.h",
    Input("self", FLOATS, ranks=[3, 4]),
    Ints("outputSize", lengths=[2]),
    Output("out"),
    rules=[*_ALIKE, _planar_formats("self"), _shares(2), done_if_empty("self")],
    summary="Mean over the 2-D regions that give outputSize.",
)(_means)

op(
    "aclnnAdaptiveAvgPool3d",
    "aclnn_adaptive_avg_pool3d.h",
    Input("self", FLOATS, ranks=[4, 5]),
    Ints("outputSize", lengths=[3]),
    Output("out"),
    rules=[*_ALIKE, _volumes_not_empty, _shares(3)],
    products=SINCE_A2_AND_310P,
    summary="Mean over the 3-D regions that give outputSize.",
)(_means)

_LIKE_SELF = [
    same_dtype("self", "gradOutput"),
    same_rank("self", "gradOutput"),
    same_format("self", "gradOutput"),
]

op(
    "aclnnAdaptiveAvgPool2dBackward",
    "aclnn_adaptive_avg_pool2d_backward.h",
    Input("gradOutput", FLOATS),
    Input("self", FLOATS, promotes=False, ranks=[3, 4]),
    Output("out", shape="self"),
    rules=[*_LIKE_SELF, plain_format("self"), _shares_of_gradient(2)],
    summary="The gradient of aclnnAdaptiveAvgPool2d.",
)(_gradient)

op(
    "aclnnAdaptiveAvgPool3dBackward",
    "aclnn_adaptive_avg_pool3d_backward.h",
    Input("gradOutput", ALL_FLOATS),
    Input("self", ALL_FLOATS, promotes=False, ranks=[4, 5]),
    Output("out", shape="self"),
    rules=[
        *_LIKE_SELF,
        *_ALIKE,
        _volumes_not_empty,
        _shares_of_gradient(3),
        _limits_of_3d_gradient,
    ],
    summary="The gradient of aclnnAdaptiveAvgPool3d.",
)(_gradient)
