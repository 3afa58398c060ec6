"""Maxima over windows, with their positions, and the gradients that those positions route."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from aclnn_emu._ops import kit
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
from aclnn_emu._ops.image.statuses import found_late
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.relabelling import format_fits, require_format_fits
from aclnn_emu._ops.spatial import Image, Slide, Windows, per_axis, require_at_least

_INDICES = kit.dtypes("INT32 INT64")
_WIDE_ON_950 = {"*": kit.dtypes("INT32"), "950": _INDICES}
MAX_WINDOW = [*WINDOW, kit.Ints("dilation"), kit.Bool("ceilMode")]
_LARGEST_INT32 = (1 << 31) - 1
_EXACT_IN_FLOAT = 1 << 24
_FEWEST_FOR_VECTORS = 256  # elements of a window, or windows of a plane
_FEWEST_FOR_CORES = 1024  # elements of a window that several cores share
_MOST_SHARED_WINDOWS = 15


def _in_order(plan: Pooling, axes: range) -> list[tuple[int, Regions]]:
    """The axes that grow go last, so that no partial result outgrows the input and the output."""
    pairs = [(axis, plan.regions[axis]) for axis in axes]
    return sorted(pairs, key=lambda pair: pair[1].number > pair[1].size)


def _peaks(planes: Array, regions: Regions, axis: int) -> Iterator[tuple[Array, Array, Array]]:
    """The members of some regions along a new axis before `axis`, their positions, their maxima."""
    lowest = -np.inf if planes.dtype.kind == "f" else np.iinfo(planes.dtype).min
    for members, used in regions.members():
        candidates = np.take(planes, members.T, axis)
        peaks = candidates.max(axis - 1)
        np.moveaxis(peaks, axis, 0)[~used[:, 0]] = lowest  # a window wholly in the padding
        yield candidates, members.T, peaks


def _joined(parts: list[Array], axis: int) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def _maxima(self: Array, plan: Pooling) -> Array:
    for axis, regions in _in_order(plan, range(-len(plan.regions), 0)):
        self = _joined([peaks for _, _, peaks in _peaks(self, regions, axis)], axis)
    return self


def maxima_and_positions(self: Array, plan: Pooling) -> tuple[Array, Array]:
    """Of equal values the first wins, and of NaNs the last."""
    image = plan.image
    planes, area = image.to_planes(self), math.prod(image.size)
    positions = np.arange(area, dtype=np.int32 if area <= _LARGEST_INT32 else np.int64)
    positions = positions.reshape(image.size)
    for axis, regions in _in_order(plan, range(-1, -len(plan.regions) - 1, -1)):
        maxima, winners = [], []
        for candidates, members, peaks in _peaks(planes, regions, axis):
            places = np.take(positions, members, axis)
            won = np.where(candidates == np.expand_dims(peaks, axis - 1), places, area).min(
                axis - 1
            )
            if (is_nan := np.isnan(peaks)).any():
                won[is_nan] = np.where(np.isnan(candidates), places, -1).max(axis - 1)[is_nan]
            maxima.append(peaks)
            winners.append(won)
        planes, positions = _joined(maxima, axis), _joined(winners, axis)
    if any(each.slide and each.slide.dilation > each.size for each in plan.regions):
        # A window may miss the image, and then names a place beyond: max_pool_with_argmax_v3_simt.h
        firsts = np.zeros((), np.int64)
        for each in plan.regions:
            firsts = np.add.outer(firsts * each.size, each.spans()[0])
        positions = np.where(planes == -np.inf, firsts, positions)
    return image.from_planes(planes), image.from_planes(positions)


def routed_gradient(gradOutput: Array, indices: Array, image: Image, launch: kit.Launch) -> Array:
    launch.unused("self")  # only its shape matters
    count, area = math.prod(image.outer), math.prod(image.size)
    places = image.to_planes(kit.checked("indices", indices, area)).reshape(count, -1)
    places = places + area * np.arange(count)[:, None]
    sums = np.bincount(places.ravel(), image.to_planes(gradOutput).ravel(), count * area)
    return image.from_planes(sums.reshape(*image.outer, *image.size))


def _onnx_windows(
    self: TensorInfo,
    kernelShape: Shape,
    strides: Shape,
    pads: Shape,
    dilations: Shape,
    ceilMode: int,
    out: TensorInfo,
) -> Pooling:
    """Four pads are top, left, bottom and right."""
    image = Image.of(self, 2, heeds_format=False)
    require_planes(self, image)
    if set(dilations) - {1}:
        raise invalid(f"dilations is {list(dilations)}; each value must be 1")
    kernel = per_axis("kernelShape", kernelShape, 2, 1)
    stride = per_axis("strides", strides, 2, 1, (1,))
    sides = require_at_least("pads", pads, 0) or (0,)
    sides *= 4 // len(sides)
    if sides[0] + sides[2] > kernel[0] or sides[1] + sides[3] > kernel[1]:
        raise invalid(f"pads is {list(pads)}; along an axis they add up to at most the kernel")
    windows = Windows.of(image.size, kernel, stride, sides[:2], sides[2:], rounds_up=bool(ceilMode))
    return sliding(image, out, windows)


def require_nchw(self: TensorInfo, chip: kit.Chip) -> None:
    """For the kernels that take images in blocks of channels, and give them back as NCHW."""
    if self.rank == 4 and self.size and self.format_name != "NCHW":
        raise kit.refused(f"{self.name} has format {self.format_name}; {chip.family} requires NCHW")


def _onnx_format(self: TensorInfo, kernelShape: Shape, pads: Shape, chip: kit.Chip) -> None:
    """The A2 pools long, evenly padded windows as volumes: aclnn_max_pool.cpp."""
    is_even = len(pads) < 4 or pads[:2] == pads[2:]
    pools_volumes = chip.has_buffer_kernels and max(kernelShape) > 1000 and is_even
    if not (chip.has_register_kernels or pools_volumes):
        require_nchw(self, chip)


def _plane_format_on_950(self: TensorInfo, chip: kit.Chip) -> None:
    """As in max_pool_v3_tiling_base.cpp and max_pool_with_argmax_v3_infershape.cpp."""
    is_seen = chip.has_register_kernels and self.rank == 4 and self.size  # one image is relabelled
    if is_seen and self.format_name not in ("ND", "NCHW", "NHWC"):
        raise kit.refused(f"self has format {self.format_name}; allowed on 950: ND, NCHW, NHWC")


def _onnx_windows_on_950(self: TensorInfo, pads: Shape, plan: Pooling, chip: kit.Chip) -> None:
    """As in max_pool_v3_tiling_base.cpp, which for NHWC takes a window's rows as columns."""
    if not (chip.has_register_kernels and self.size):
        return
    rows, columns = (each.slide for each in plan.regions if each.slide)
    if any(max(each.before, each.after) >= each.kernel for each in (rows, columns)):
        raise kit.refused(f"pads is {list(pads)}; on the 950 each must be less than the kernel")
    if self.format_name == "NHWC" and (any(pads) or (columns.kernel, columns.stride) != (1, 1)):
        raise kit.refused("self has format NHWC; for these windows the 950 requires NCHW or ND")


op(
    "aclnnMaxPool",
    "aclnn_max_pool.h",
    Input(
        "self",
        {
            "*": kit.dtypes("FLOAT16"),
            "A2": kit.dtypes("FLOAT FLOAT16"),
            "A3": kit.dtypes("FLOAT FLOAT16"),
            "950": kit.FLOATS | kit.INTEGERS | {DType.UINT16},
        },
        ranks=[3, 4],
    ),
    kit.Ints("kernelShape"),
    kit.Ints("strides"),
    kit.Value("autoPad", const=True, choices=[0]),
    kit.Ints("pads", lengths=[0, 1, 2, 4]),
    kit.Ints("dilations", lengths=[0, 1, 2, 4]),
    kit.Value("ceilMode", const=True),
    Output("out"),
    checks=[
        *OUT_LIKE_SELF,
        kit.provide("plan", _onnx_windows),
        _onnx_format,
        _plane_format_on_950,
        _onnx_windows_on_950,
        format_fits("out"),
    ],
    masks="self",
    products=kit.SINCE_910,
    summary="Maximum over 2-D windows, with padding as in ONNX.",
)(_maxima)


def _require_int32_positions(
    self: TensorInfo, image: Image, error: Callable[[str], kit.Failure]
) -> None:
    if math.prod(image.size) > _LARGEST_INT32:
        raise error(f"self is {self}; the positions in its images do not fit in INT32")


def max_windows(
    pooled: TensorInfo, self: TensorInfo, image: Image, window: Centred, chip: kit.Chip
) -> Pooling:
    windows = window.over(image.size)
    if set(window.dilation) != {1} and not chip.has_register_kernels:
        raise invalid(f"dilation is {list(window.dilation)}; on {chip.family} each value must be 1")
    if len(image.size) == 3:
        kit.stop_if_empty(self, pooled)
    elif chip.has_buffer_kernels and self.size:
        _require_int32_positions(self, image, kit.refused)
    require_planes(self, image)
    return sliding(image, pooled, windows)


def _pools_planes(pooled: TensorInfo, self: TensorInfo, axes: int, window: Centred) -> bool:
    image = Image.of(self, axes, heeds_format=False)
    return pooled.shape == image.shape_with(window.over(image.size).steps)


def kernel_image(
    pooled: TensorInfo,
    self: TensorInfo,
    image: Image,
    window: Centred,
    chip: kit.Chip,
) -> Image:
    """Before the 950 the checks heed NHWC, but the kernel does not: aclnn_max_pool2d_with_*.cpp."""
    if chip.has_register_kernels or not (image.has_channels_last and self.size):
        return image
    if not _pools_planes(pooled, self, 2, window):
        raise kit.refused(
            f"self has format NHWC; {chip.family} requires the channels before the rows"
        )
    return Image.of(self, 2, heeds_format=False)


def _volume_format(self: TensorInfo, chip: kit.Chip, planning: kit.Planning) -> None:
    allowed = ("NCDHW", "NDHWC", "NCHW", "ND")
    if chip.has_register_kernels and self.format_name not in allowed:
        raise invalid(f"self has format {self.format_name}; allowed on 950: {', '.join(allowed)}")
    if not chip.has_register_kernels and self.format_name == "NDHWC":
        message = f"self has format NDHWC, but the kernel of {chip.family} takes axis 1 as channels"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _shares(
    self: TensorInfo, image: Image, outputSize: Shape, out: TensorInfo | None, chip: kit.Chip
) -> Pooling:
    axes = len(image.size)
    if not all(self.shape[1:]) or not all(image.size):
        raise invalid(f"self is {self}; only its first size can be 0")
    if len(outputSize) != axes and not (chip.has_register_kernels and axes == 3):
        raise invalid(f"outputSize has {len(outputSize)} values; allowed: {axes}")
    size = per_axis("outputSize", outputSize, axes, 1, image.size)
    if axes == 2:
        kit.stop_if_empty(self)
    with found_late(axes == 2):
        return adaptive(image, out, size)


def _shares_of_planes(
    self: TensorInfo, image: Image, outputSize: Shape, out: TensorInfo, chip: kit.Chip
) -> Pooling:
    """Split cores pool NHWC as NCHW, and reshape the results: aclnn_adaptive_max_pool2d.cpp."""
    is_reshaped = chip.has_split_cores and self.dtype is not DType.DOUBLE
    fits = is_reshaped and out.size == math.prod((*image.outer, *outputSize))
    return _shares(self, image, outputSize, None if fits else out, chip)


def _adaptive_planes(self: Array, plan: Pooling, chip: kit.Chip) -> tuple[Array, ...]:
    results = maxima_and_positions(self, plan)
    stays_planar = chip.has_split_cores and self.dtype != np.float64
    return tuple(map(plan.image.to_planes, results)) if stays_planar else results


def _positions_fit(self: TensorInfo, image: Image, indices: TensorInfo, chip: kit.Chip) -> None:
    if indices.dtype is DType.INT32 or not chip.has_register_kernels:
        _require_int32_positions(self, image, invalid)


def _indices_keep_format(self: TensorInfo, indices: TensorInfo, chip: kit.Chip) -> None:
    if self.rank == 4 or chip.has_register_kernels:
        kit.require_result_format(self, indices)
    else:
        require_format_fits(indices)


def _are_equal(plan: Pooling) -> bool:
    """Equal regions are pooled as windows, whose results are given the outputs' formats."""
    return not any(each.size % each.number for each in plan.regions)


def _formats_of_planes(
    self: TensorInfo,
    out: TensorInfo,
    indices: TensorInfo,
    plan: Pooling,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    is_general = self.dtype is DType.DOUBLE or not chip.has_split_cores
    if not is_general and self.format_name == "NHWC":  # it is transposed as if it had a batch
        require_format_fits(self)
    if is_general and self.rank == 4:
        if self.format_name != "NHWC":
            require_nchw(self, chip)
        elif 1 < self.shape[-1] < math.prod(self.shape[1:]):  # adaptive_max_pool2d_aicpu.cpp
            found = f"self has format NHWC and dtype {self.dtype}"
            planning.warn_of_product(f"{found}; {chip.family} reads its memory as NCHW")
        kit.require_result_format(self, out)
        kit.require_result_format(self, indices)
    elif is_general or _are_equal(plan):
        require_format_fits(out, indices)
    elif chip.has_register_kernels:  # its kernel takes any other format as NHWC
        for each in self, out, indices:
            require_nchw(each, chip)


def _windows_of_planes_fit(self: TensorInfo, plan: Pooling, chip: kit.Chip) -> None:
    if chip.has_split_cores and self.dtype in kit.FLOATS and _are_equal(plan):
        _require_int32_positions(self, plan.image, kit.refused)


def _formats_of_volumes(
    self: TensorInfo, out: TensorInfo, indices: TensorInfo, plan: Pooling, chip: kit.Chip
) -> None:
    if self.format_name == "ND" and not chip.has_register_kernels:
        raise invalid(f"self has format ND; allowed on {chip.family}: NCDHW, NCHW")
    if self.rank == 4 or _are_equal(plan):
        require_format_fits(out, indices)
    else:
        kit.require_result_format(self, indices)


def _image(axes: int, *, heeds_format: bool = True) -> kit.Step:
    return kit.provide("image", lambda self: Image.of(self, axes, heeds_format=heeds_format))


def _windows_of_kernel(
    out: TensorInfo, self: TensorInfo, image: Image, window: Centred, chip: kit.Chip
) -> Pooling:
    plan = max_windows(out, self, image, window, chip)
    try:
        planes = kernel_image(out, self, image, window, chip)
    except kit.Failure as failure:  # this one compares the shapes itself
        raise failure.with_status(kit.Status.PARAM_INVALID) from None
    return plan if planes is image else max_windows(out, self, planes, window, chip)


def _last_rows_on_950(
    out: TensorInfo, plan: Pooling, chip: kit.Chip, planning: kit.Planning
) -> None:
    """max_pool_with_argmax_v3_big_kernel_mul_core.h reads all the rows of each window."""
    if not (chip.has_register_kernels and 0 < out.size <= _MOST_SHARED_WINDOWS):
        return
    rows, columns = (each.slide for each in plan.regions if each.slide)
    is_plain = all(each.dilation == 1 and not each.before for each in (rows, columns))
    is_shared = rows.kernel * columns.kernel >= _FEWEST_FOR_CORES and is_plain
    overhangs = (rows.steps - 1) * rows.stride + rows.kernel > rows.size
    if is_shared and overhangs and not plan.image.has_channels_last:
        found = "ceilMode makes a large window overhang the last row"
        planning.warn_of_product(f"{found}; the 950 pools what lies after the image too")


_POSITIONS = "and its position in the flattened image."

op(
    "aclnnMaxPool2dWithIndices",
    "",
    Input("self", kit.FLOATS, ranks=[3, 4]),
    *MAX_WINDOW,
    Output("out"),
    Output("indices", _INDICES, shape="out"),
    checks=[
        *OUT_LIKE_SELF,
        _image(2),
        CENTRED,
        kit.provide("plan", _windows_of_kernel),
        _plane_format_on_950,
        format_fits("out"),
        _indices_keep_format,
        _last_rows_on_950,
    ],
    masks="self",
    products=kit.SINCE_A2,
    summary=f"Maximum over 2-D windows, {_POSITIONS}",
)(maxima_and_positions).variant(
    "aclnnMaxPool3dWithArgmax",
    Input("self", kit.FLOATS, ranks=[4, 5]),
    Output("indices", _WIDE_ON_950, shape="out"),
    header="aclnn_max_pool3d_with_argmax.h",
    checks=[
        *OUT_LIKE_SELF,
        kit.same_format("self", "indices"),
        _volume_format,
        _image(3),
        CENTRED,
        kit.provide("plan", kit.given(max_windows, "out")),
        _positions_fit,
        format_fits("out"),
    ],
    summary=f"Maximum over 3-D windows, {_POSITIONS}",
)

op(
    "aclnnAdaptiveMaxPool2d",
    "",
    Input("self", kit.ALL_FLOATS, ranks=[3, 4]),
    kit.Ints("outputSize"),
    Output("outputOut", alias="out", any_shape=True),
    Output("indicesOut", kit.dtypes("INT64"), shape="out", alias="indices", any_shape=True),
    checks=[
        kit.same_dtype("self", "out"),
        kit.same_shape("out", "indices"),
        kit.provide("image", lambda self: Image.of(self, 2, heeds_format=self.rank == 4)),
        kit.provide("plan", _shares_of_planes),
        _formats_of_planes,
        _windows_of_planes_fit,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_910,
    summary=f"Maximum over the 2-D regions that give outputSize, {_POSITIONS}",
)(_adaptive_planes).variant(
    "aclnnAdaptiveMaxPool3d",
    Input("self", kit.FLOATS, ranks=[4, 5], formats="NCDHW NCHW ND"),
    Output("indicesOut", _WIDE_ON_950, shape="out", alias="indices"),
    header="aclnn_adaptive_max_pool3d.h",
    checks=[
        *OUT_LIKE_SELF,
        _image(3),
        kit.provide("plan", _shares),
        _positions_fit,
        _formats_of_volumes,
    ],
    products=kit.SINCE_A2,
    summary=f"Maximum over the 3-D regions that give outputSize, {_POSITIONS}",
)


def _same_planes(gradOutput: TensorInfo, image: Image) -> None:
    pooled = Image.of(gradOutput, len(image.size), heeds_format=image.has_channels_last)
    kit.require_shape(gradOutput, image.shape_with(pooled.size))


def _planes_fit_kernel(gradOutput: TensorInfo, image: Image) -> None:
    with found_late():
        _same_planes(gradOutput, image)


def _positions_fit_before_950(self: TensorInfo, image: Image, chip: kit.Chip) -> None:
    if not chip.has_register_kernels:
        _require_int32_positions(self, image, invalid)


def _steps_fit(gradOutput: TensorInfo, self: TensorInfo, window: Centred) -> None:
    """As in max_pool3d_grad_with_argmax_tiling_base.cpp."""
    if not _pools_planes(gradOutput, self, 3, window):
        raise kit.refused(f"gradOutput is {gradOutput}, which is not what these windows give")


def _declare_gradient(name: str, axes: int, index_types: kit.DTypes, *checks: kit.Function) -> None:
    op(
        f"aclnn{name}Backward",
        "",
        Input("gradOutput", kit.FLOATS),
        Input("self", kit.FLOATS, promotes=False, ranks=[axes + 1, axes + 2]),
        kit.Indices("indices", index_types, shape="gradOutput"),
        *([] if name.startswith("Adaptive") else MAX_WINDOW),
        Output("gradInput", shape="self"),
        checks=[
            kit.same_dtype("self", "gradOutput", "gradInput"),
            kit.same_rank("self", "gradOutput"),
            kit.same_format("self", "gradOutput", "gradInput"),
            kit.plain_format("self", "indices"),
            _image(axes, heeds_format=name == "MaxPool2dWithIndices"),  # the others relabel it
            *checks,
        ],
        products=kit.SINCE_A2,
        summary=f"The gradient of aclnn{name}.",
    )(routed_gradient)


def _halves_only_on_950(self: TensorInfo, chip: kit.Chip) -> None:
    if self.dtype is not DType.FLOAT and not chip.has_register_kernels:
        raise invalid(f"self has dtype {self.dtype}; allowed on {chip.family}: FLOAT")


def _meet_when_dilated(slide: Slide) -> bool:
    """Whether windows that would be disjoint without dilation share an element."""
    apart = math.lcm(-(-slide.kernel // slide.stride) * slide.stride, slide.dilation)
    return apart < min(slide.reach, slide.steps * slide.stride)


def _dilation_on_950(plan: Pooling, planning: kit.Planning) -> None:
    """max_pool_grad_nchw_tiling_common.cpp takes them for disjoint, and scatters them at once."""
    slides = [each.slide for each in plan.regions if each.slide]
    if plan.image.has_channels_last or not any(map(_meet_when_dilated, slides)):
        return
    area = math.prod(each.kernel for each in slides)
    if max(area, math.prod(each.number for each in plan.regions)) >= _FEWEST_FOR_VECTORS:
        planning.warn_of_product("the 950 loses gradients where dilated windows share a maximum")


def _dilation_before_950(windows: Windows, chip: kit.Chip, planning: kit.Planning) -> None:
    """max_pool3d_grad_with_argmax_tiling_base.cpp takes them for disjoint, so nothing is added."""
    seem_apart = chip.has_buffer_kernels and all(s.kernel <= s.stride for s in windows.slides)
    if seem_apart and any(map(_meet_when_dilated, windows.slides)):
        planning.warn_of_product(f"{chip.family} loses gradients where dilated windows overlap")


def _positions_fit_float(
    gradOutput: TensorInfo, image: Image, chip: kit.Chip, planning: kit.Planning
) -> None:
    """adaptive_max_pool3d_grad_normal.h computes with the positions in FLOAT."""
    if not chip.has_buffer_kernels or math.prod(image.size) <= _EXACT_IN_FLOAT:
        return
    if np.remainder(image.size, gradOutput.shape[-len(image.size) :]).any():
        found = "self has images of over 2^24 elements, in regions that overlap"
        planning.warn_of_product(f"{found}; {chip.family} may misplace their gradients")


_SKIPS_EMPTY: list[kit.Function] = [
    kit.same_shape("gradOutput", "indices"),
    kit.same_shape("self", "gradInput"),
    kit.done_if_empty("gradOutput", "self"),
    _planes_fit_kernel,
]
_declare_gradient(
    "MaxPool2dWithIndices",
    2,
    _WIDE_ON_950,
    _same_planes,
    _halves_only_on_950,
    CENTRED,
    kit.provide("plan", kit.given(max_windows, "gradOutput")),
    kit.provide("image", kit.given(kernel_image, "gradOutput")),
    format_fits("gradInput"),
    _dilation_on_950,
)
_declare_gradient(
    "MaxPool3dWithArgmax",
    3,
    _WIDE_ON_950,
    CENTRED,
    kit.provide("windows", lambda window, image: window.over(image.size)),
    _positions_fit_before_950,
    *_SKIPS_EMPTY,
    _steps_fit,
    format_fits("gradInput"),
    _dilation_before_950,
)


def _single_image_is_ncl(gradInput: TensorInfo) -> None:
    if gradInput.rank == 3 and gradInput.size and gradInput.format_name != "NCL":
        raise kit.refused(f"gradInput has format {gradInput.format_name}; a card requires NCL")


_LIKE_INDICES: list[kit.Function] = [
    kit.same_format("self", "indices"),
    _positions_fit_before_950,
    *_SKIPS_EMPTY,
    _positions_fit_float,
]
_declare_gradient(
    "AdaptiveMaxPool2d", 2, _INDICES, *_LIKE_INDICES, _single_image_is_ncl, format_fits("gradInput")
)
_declare_gradient("AdaptiveMaxPool3d", 3, _WIDE_ON_950, *_LIKE_INDICES, format_fits("gradInput"))
