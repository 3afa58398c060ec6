"""Means over windows, and their gradients."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import Cube
from aclnn_emu._ops.image import cube_pooling
from aclnn_emu._ops.image.regions import (
    CENTRED,
    OUT_LIKE_SELF,
    WINDOW,
    Centred,
    Pooling,
    Regions,
    adaptive,
    require_planes,
    sliding,
)
from aclnn_emu._ops.image.separable import Stacked, along_axes, matrix_of
from aclnn_emu._ops.image.statuses import found_late
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.spatial import Image, Slide, Windows, require_at_least

_PLANAR_FORMATS = {3: "NCL", 4: "NCHW"}


def _sums(regions: Regions, dtype: np.dtype[Any]) -> Stacked:
    def parts() -> Iterator[Any]:
        for members, used in regions.members():
            yield matrix_of(members, np.ones(1, dtype), regions.size, used)

    return Stacked(parts, (regions.number, regions.size))


def _divisors(plan: Pooling, counts_padding: bool, override: float, dtype: np.dtype[Any]) -> Any:
    counts = [
        np.minimum(each.size + each.slide.after - each.starts(), each.slide.kernel)
        if each.slide and counts_padding
        else each.spans()[1]
        for each in plan.regions
    ]
    counts = [each.astype(dtype) for each in counts]
    return dtype.type(override) or functools.reduce(np.multiply.outer, counts)


def _means(self: Array, plan: Pooling, countIncludePad: bool, divisorOverride: int) -> Array:
    sums = along_axes([_sums(each, self.dtype) for each in plan.regions], self)
    means: Array = sums / _divisors(plan, countIncludePad, divisorOverride, self.dtype)
    return means


def _gradient(
    gradOutput: Array,
    plan: Pooling,
    countIncludePad: bool,
    divisorOverride: float,
    launch: kit.Launch,
) -> Array:
    launch.unused("self")  # only its shape matters
    shares = gradOutput / _divisors(plan, countIncludePad, divisorOverride, gradOutput.dtype)
    return along_axes([_sums(each, shares.dtype) for each in plan.regions], shares, transposed=True)


def _is_global(plan: Pooling) -> bool:
    return all(each.number == 1 for each in plan.regions)


def _adaptive_gradient(
    gradOutput: Array, gradOutput_info: TensorInfo, plan: Pooling, launch: kit.Launch
) -> Array:
    """That of a global mean has a rounded factor: aclnn_adaptive_avg_pool*_backward.cpp."""
    if not _is_global(plan):
        return _gradient(gradOutput, plan, False, 0, launch)
    launch.unused("self")
    factor = kit.rounded(np.float32(1 / math.prod(plan.image.size)), gradOutput_info.dtype)
    return np.broadcast_to(gradOutput * factor, plan.image.shape_with(plan.image.size))


def _note_relabelling(self: TensorInfo, plan: Pooling, planning: kit.Planning) -> None:
    """aclnn_adaptive_avg_pool2d.cpp does that for a mean, and for the products of the 910."""
    chip = planning.chip
    has_kernel = (chip.has_split_cores or chip.has_ported_kernels) and not _is_global(plan)
    if self.format != kit.ND and not (has_kernel or chip.has_register_kernels):
        planning.note_rewritten(self, "relabels it as ND")


def _adaptive_planes(self: Array, plan: Pooling, chip: kit.Chip, launch: kit.Launch) -> Array:
    """Without a kernel for it, aclnn_adaptive_avg_pool2d.cpp sums by products in FLOAT16."""
    if not (chip.has_split_cores or chip.has_ported_kernels or _is_global(plan)):
        self = cube_pooling.IN_HALVES.load(launch, "self", self)
    return _means(self, plan, False, 0)


def _adaptive_gradient_of_planes(
    gradOutput: Array,
    gradOutput_info: TensorInfo,
    plan: Pooling,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """Before the A2, aclnn_adaptive_avg_pool2d_backward.cpp spreads it by products in FLOAT16."""
    if chip.has_split_cores or _is_global(plan):
        return _adaptive_gradient(gradOutput, gradOutput_info, plan, launch)
    shares = gradOutput / _divisors(plan, False, 0, gradOutput.dtype)
    return _gradient_on_cube(shares, plan, False, 1, cube_pooling.IN_HALVES, launch)


def _means_on_cube(
    self: Array,
    plan: Pooling,
    countIncludePad: bool,
    divisorOverride: int,
    cube: Cube,
    launch: kit.Launch,
) -> Array:
    loaded = cube.load(launch, "self", self)
    return cube.store(_means(loaded, plan, countIncludePad, divisorOverride))


def _gradient_on_cube(
    gradOutput: Array,
    plan: Pooling,
    countIncludePad: bool,
    divisorOverride: float,
    cube: Cube,
    launch: kit.Launch,
) -> Array:
    loaded = cube.load(launch, "gradOutput", gradOutput)
    return cube.store(_gradient(loaded, plan, countIncludePad, divisorOverride, launch))


def _planar_format(tensor: TensorInfo) -> None:
    if tensor.format_name != _PLANAR_FORMATS.get(tensor.rank):
        found = f"{tensor.name} is {tensor} in format {tensor.format_name}"
        raise invalid(f"{found}; allowed: NCHW for 4 dimensions, NCL for 3")


def _windows(pooled: TensorInfo, self: TensorInfo, axes: int, window: Centred) -> Pooling:
    """A card's division truncates, so a window that overhangs by less than a stride has a step."""

    def truncated(each: Slide) -> Slide:
        room = each.padded - each.reach + (each.stride - 1) * each.rounds_up
        return each._replace(limit=1) if each.size and -each.stride < room < 0 else each

    image = Image.of(self, axes, heeds_format=False)
    if axes == 2:
        require_planes(self, image)
    return sliding(image, pooled, Windows(*map(truncated, window.over(image.size).slides)))


def _window_options(*, const: bool = False) -> list[kit.Parameter]:
    return [
        kit.Bool("ceilMode", const=const),
        kit.Bool("countIncludePad", const=const),
        kit.Value("divisorOverride", const=const),
    ]


def _kernel_fits(self: TensorInfo, kernelSize: Shape, plan: Pooling) -> None:
    if any(each.slide and each.slide.kernel > each.size for each in plan.regions):
        raise invalid(f"kernelSize is {list(kernelSize)}, which is larger than self, {self}")


def _first_two(kernelSize: Shape) -> Shape:
    """aclnn_avgpool2d.cpp checks any further values, and does not use them."""
    return require_at_least("kernelSize", kernelSize, 1)[:2]


def _batches_are_nchw(gradOutput: TensorInfo, gradInput: TensorInfo) -> None:
    kit.require_same_rank(gradOutput, gradInput)
    if gradOutput.rank == 4:
        _planar_format(gradOutput)
        _planar_format(gradInput)


def _lengths_of_window(kernelSize: Shape, stride: Shape, padding: Shape) -> None:
    """With an empty gradient, aclnn_avgpool3d_backward.cpp does not look at their values."""
    for name, values in (
        ("kernelSize", kernelSize),
        ("stride", stride or (1,)),
        ("padding", padding),
    ):
        if len(values) not in (1, 3):
            raise invalid(f"{name} has {len(values)} values; allowed: 1, 3")


def _windows_of_2d_gradient(gradOutput: TensorInfo, self: TensorInfo, window: Centred) -> Pooling:
    with found_late():  # avg_pool_v2_grad_tiling_base.cpp
        return _windows(gradOutput, self, 2, window)


def _volume_means(
    self: Array,
    kernelSize: Shape,
    plan: Pooling,
    countIncludePad: bool,
    divisorOverride: int,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """avg_pool_3d_tiling_common.cpp drops the padding of an axis with a single window.

    pool_3d_ncdhw_big_kernel.h, which serves few means, heeds only a positive divisor.
    """
    drops_padding = any(
        each.number == 1 and each.slide and each.slide.before for each in plan.regions
    )
    if chip.has_register_kernels and drops_padding and countIncludePad and not divisorOverride:
        launch.warn_of_product("the 950 ignores countIncludePad along an axis with a single window")
    means = _means(self, plan, countIncludePad, divisorOverride)
    if chip.has_register_kernels and divisorOverride < 0 and max(kernelSize) > 1:
        cores = launch.machine.product.vector_cores
        if means.size < cores:
            message = f"the 950 ignores a negative divisorOverride for fewer than {cores} means"
            launch.warn_of_product(message)
    return means


_FORWARD = [CENTRED, kit.provide("plan", kit.given(_windows, "out"))]

op(
    "aclnnAvgPool2d",
    "aclnn_avgpool2d.h",
    Input("self", kit.FLOATS, ranks=[3, 4]),
    kit.Ints("kernelSize"),
    kit.Ints("strides", alias="stride"),
    kit.Ints("paddings", alias="padding"),
    *_window_options(const=True),
    kit.Value("cubeMathType", "const int8_t"),
    Output("out"),
    fixed={"axes": 2, "dilation": (1,)},
    checks=[
        *OUT_LIKE_SELF,
        kit.given(_planar_format, "self"),
        kit.provide("kernelSize", _first_two),
        *_FORWARD,
        kit.provide("cube", cube_pooling.forward),
        kit.provide("divisorOverride", cube_pooling.forward_divisor),
    ],
    masks="self",
    summary="Mean over 2-D windows.",
)(_means_on_cube)

op(
    "aclnnAvgPool3d",
    "aclnn_avgpool3d.h",
    Input("self", kit.FLOATS, ranks=[4, 5]),
    *WINDOW,
    *_window_options(),
    Output("out"),
    fixed={"axes": 3, "dilation": (1,)},
    checks=[*OUT_LIKE_SELF, *_FORWARD, _kernel_fits],
    masks="self",
    products=kit.SINCE_A2_AND_310P,
    summary="Mean over 3-D windows.",
)(_volume_means)

op(
    "aclnnAvgPool2dBackward",
    "aclnn_avgpool2d_backward.h",
    Input("gradOutput", kit.FLOATS, ranks=[3, 4], formats="NCHW NCL"),
    Input("self", kit.FLOATS, promotes=False, ranks=[3, 4], formats="NCHW NCL"),
    kit.Ints("kernelSize"),
    kit.Ints("stride", optional=True),
    kit.Ints("padding"),
    *_window_options(),
    kit.Value("cubeMathType", "int8_t", choices=range(4)),
    Output("gradInput", formats="NCHW NCL"),
    fixed={"axes": 2, "dilation": (1,)},
    checks=[
        kit.same_dtype("gradOutput", "gradInput"),
        _batches_are_nchw,
        CENTRED,
        lambda self, window: window.over(self.shape[-2:]),
        kit.same_shape("self", "gradInput"),
        kit.done_if_empty("self", "gradOutput"),
        kit.provide("plan", _windows_of_2d_gradient),
        kit.provide("cube", cube_pooling.backward),
        kit.provide("plan", cube_pooling.unpadded_if_global),
        kit.provide("divisorOverride", cube_pooling.backward_divisor),
    ],
    summary="The gradient of aclnnAvgPool2d.",
)(_gradient_on_cube)

op(
    "aclnnAvgPool3dBackward",
    "aclnn_avgpool3d_backward.h",
    Input("gradOutput", kit.FLOATS),
    Input("self", kit.FLOATS, promotes=False, ranks=[4, 5]),
    *WINDOW,
    *_window_options(),
    Output("output", kit.FLOATS, shape="self"),
    fixed={"axes": 3, "dilation": (1,)},
    checks=[
        kit.same_format("gradOutput", "output"),
        kit.plain_format("gradOutput"),
        kit.same_rank("self", "gradOutput"),
        _lengths_of_window,
        kit.same_shape("self", "output"),
        kit.done_if_empty("gradOutput"),
        CENTRED,
        kit.provide("plan", kit.given(_windows, "gradOutput")),
        lambda output, gradOutput: kit.require_result_dtype(output, gradOutput.dtype),
    ],
    products=kit.SINCE_A2,
    summary="The gradient of aclnnAvgPool3d.",
)(_gradient)


def _shares(self: TensorInfo, outputSize: Shape, out: TensorInfo, chip: kit.Chip) -> Pooling:
    image = Image.of(self, len(outputSize), heeds_format=False)
    lowest = 0 if chip.has_register_kernels and len(outputSize) == 2 else 1
    plan = adaptive(image, out, require_at_least("outputSize", outputSize, lowest))
    if not all(image.size) and chip.has_register_kernels:
        raise invalid(f"self is {self}; its images cannot be empty")
    return plan


def _volumes_not_empty(self: TensorInfo, chip: kit.Chip) -> None:
    if not all(self.shape[chip.has_register_kernels :]):
        raise invalid(f"self is {self}; it cannot be empty on {chip.family}")


def _skips_empty_batch(self: TensorInfo, out: TensorInfo) -> None:
    """The 950 does not compare the first sizes until it has work."""
    if not self.size and out.shape[1:] == self.shape[1:]:
        raise kit.NothingToDo


def _shares_of_gradient(gradOutput: TensorInfo, self: TensorInfo, axes: int) -> Pooling:
    return adaptive(Image.of(self, axes, heeds_format=False), gradOutput, gradOutput.shape[-axes:])


# The dtypes for which no kernel spreads a gradient over several regions.
_ONLY_GLOBAL = {"910": frozenset(DType), "310P": frozenset(), "*": frozenset({DType.DOUBLE})}


def _limits_of_3d_gradient(gradOutput: TensorInfo, chip: kit.Chip) -> None:
    size = gradOutput.shape[-3:]
    if not all(size):
        kit.require_not_empty(gradOutput)
    if gradOutput.dtype in _ONLY_GLOBAL.get(chip.family, _ONLY_GLOBAL["*"]) and size != (1, 1, 1):
        found = f"gradOutput is {gradOutput}"
        raise invalid(f"{found}; on {chip.family} that dtype needs images of size [1, 1, 1]")


def _volume_format(self: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels and self.format_name not in ("NCDHW", "NCHW", "ND"):
        raise invalid(f"self has format {self.format_name}; allowed on 950: NCDHW, NCHW, ND")


def _out_of_2d_gradient(
    gradOutput: TensorInfo, self: TensorInfo, out: TensorInfo, chip: kit.Chip
) -> None:
    """Only the final copy compares the sizes of the images, and the A2 reshapes before it."""
    kit.require_same_rank(self, out)
    kit.require_shape(out, self.shape[:-2] + out.shape[-2:])
    kit.stop_if_empty(gradOutput, self)
    is_reshaped = chip.has_buffer_kernels and gradOutput.shape[-2:] != (1, 1)
    if not (is_reshaped and out.size == self.size):
        kit.require_result_shape(out, self.shape)


def _copy_of_2d_gradient(gradOutput: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    """Only the gradient of a global mean is cast (aclnn_adaptive_avg_pool2d_backward.cpp)."""
    if gradOutput.shape[-2:] != (1, 1):
        kit.require_result_dtype(out, gradOutput.dtype)
        if chip.has_register_kernels or (chip.has_buffer_kernels and out.rank == 4):
            kit.require_result_format(gradOutput, out)


_SHARES, _SHARES_OF_GRADIENT = (
    kit.provide("plan", _shares),
    kit.provide("plan", _shares_of_gradient),
)
_LIKE_SELF: list[kit.Function] = [
    each("self", "gradOutput") for each in (kit.same_dtype, kit.same_rank, kit.same_format)
]

op(
    "aclnnAdaptiveAvgPool2d",
    "aclnn_adaptive_avg_pool2d.h",
    Input("self", kit.FLOATS, ranks=[3, 4]),
    kit.Ints("outputSize", lengths=[2]),
    Output("out"),
    checks=[
        *OUT_LIKE_SELF,
        kit.given(_planar_format, "self"),
        _SHARES,
        kit.done_if_empty("self"),
        _note_relabelling,
    ],
    summary="Mean over the 2-D regions that give outputSize.",
)(_adaptive_planes)

op(
    "aclnnAdaptiveAvgPool3d",
    "aclnn_adaptive_avg_pool3d.h",
    Input("self", kit.FLOATS, ranks=[4, 5]),
    kit.Ints("outputSize", lengths=[3]),
    Output("out"),
    fixed={"countIncludePad": False, "divisorOverride": 0},
    checks=[*OUT_LIKE_SELF, _volumes_not_empty, _volume_format, _SHARES],
    products=kit.SINCE_A2_AND_310P,
    summary="Mean over the 3-D regions that give outputSize.",
)(_means)

_OWN_CHECKS: dict[int, list[kit.Function]] = {
    2: [
        kit.plain_format("self"),
        _SHARES_OF_GRADIENT,
        _out_of_2d_gradient,
        _copy_of_2d_gradient,
    ],
    3: [
        *OUT_LIKE_SELF,
        _volumes_not_empty,
        _SHARES_OF_GRADIENT,
        _limits_of_3d_gradient,
        _skips_empty_batch,
    ],
}
for _axes, _types in ((2, kit.FLOATS), (3, kit.ALL_FLOATS)):
    op(
        f"aclnnAdaptiveAvgPool{_axes}dBackward",
        "",
        Input("gradOutput", _types),
        Input("self", _types, promotes=False, ranks=[_axes + 1, _axes + 2]),
        Output("out", shape="self") if _axes == 3 else Output("out", any_shape=True),
        fixed={"axes": _axes},
        checks=[*_LIKE_SELF, *_OWN_CHECKS[_axes]],
        summary=f"The gradient of aclnnAdaptiveAvgPool{_axes}d.",
    )(_adaptive_gradient if _axes == 3 else _adaptive_gradient_of_planes)
