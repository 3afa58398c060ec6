"""Padding from the edges, and its gradients. Amounts come in pairs, the last dimension's first."""

from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import ALL_FLOAT8, PLAIN, along, more_on_950, mover, resized
from aclnn_emu._ops.results import copy_can_scatter

# From the size of an axis and the amounts on its two sides: what each padded position holds.
_Sources = Callable[[int, int, int], Array]
_NEWER = kit.WIDE_UNSIGNED | ALL_FLOAT8
_HALF_BUFFER_BYTES = 98176
_MOST_ON_CORE = 7  # with larger amounts, some gradients go to the AI CPU


def sides_of(rank: int, padding: Shape) -> list[tuple[int, int, int]]:
    """Each padded axis, with the amounts before and after it."""
    return [(rank - 1 - at // 2, padding[at], padding[at + 1]) for at in range(0, len(padding), 2)]


def padded(shape: Shape, padding: Shape) -> Shape:
    for axis, before, after in sides_of(len(shape), padding):
        shape = resized(shape, axis, shape[axis] + before + after)
    return shape


def _reflected(size: int, before: int, after: int) -> Array:
    sources: Array = size - 1 - np.abs(size - 1 - np.abs(np.arange(-before, size + after)))
    return sources


def _replicated(size: int, before: int, after: int) -> Array:
    length = size + before + after
    shift = min(max(before, -size), length)  # more changes nothing, and could overflow
    return (np.arange(length) - shift).clip(0, size - 1)


def _wrapped(size: int, before: int, after: int) -> Array:
    """What a negative amount crops does not come round again."""
    first = max(-before, 0)
    length = size - first + min(after, 0)
    return first + np.arange(-max(before, 0), length + max(after, 0)) % length


def _cycled(size: int, before: int, after: int) -> Array:
    """In the 950's gradient even what is cropped comes round: pad_v3_grad_circular_simt.h."""
    return np.arange(-before, size + after) % size


def _check_edges(self: TensorInfo, other: TensorInfo, padding: Shape, sources: _Sources) -> None:
    is_gradient = other.name == "gradOutput"
    shape, count = padded(self.shape, padding), len(padding) // 2
    sides = sides_of(self.rank, padding)
    is_circular = sources in (_wrapped, _cycled)
    is_bounded = sources is _reflected or (is_circular and is_gradient and count == 3)
    if is_bounded and any(max(pair) >= self.shape[axis] for axis, *pair in sides):
        raise invalid(f"padding is {list(padding)}; each must be below its size in self {self}")
    is_loose = sources is _reflected or is_gradient  # about the unpadded sizes
    if not is_loose or other.shape[-count:] != shape[-count:]:
        kit.require_shape(other, shape)
    if not (self.size and other.size):
        may_lack_channels = is_gradient and sources is not _replicated and count < 3
        if not all(self.shape[1:]) or (self.rank == count + 1 and not may_lack_channels):
            raise invalid(f"self is {self} and {other.name} is {other}; only a batch can be empty")
        raise kit.NothingToDo
    kit.require_result_shape(other, shape, kit.refused if is_gradient else invalid)
    for axis, before, after in sides if is_circular else ():
        cropped = min(before, after, 0) if sources is _wrapped else 0
        if max(before, after) > self.shape[axis] + cropped:
            raise kit.refused(f"padding is {list(padding)}; it cannot go round self {self} twice")


def _check_crops(self: TensorInfo, padding: Shape, chip: kit.Chip) -> None:
    """As pad_v3_tiling_arch35.cpp and pad_v3_grad_tiling_arch35.cpp do."""
    is_tiled = chip.has_register_kernels and self.dtype not in kit.COMPLEX
    for axis, *pair in sides_of(self.rank, padding) if is_tiled else ():
        is_dropped = self.shape[axis] == 1 and not sum(pair)
        if self.shape[axis] + min(pair) < 0 and not is_dropped:
            raise kit.refused(f"padding is {list(padding)}; the 950 crops at most all of {self}")


def _pad(self: Array, padding: Shape, sources: _Sources, into: Array) -> Array:
    # Cropping comes first, so that no step is larger than both the input and the output.
    sides = sorted(sides_of(self.ndim, padding), key=lambda side: side[1] + side[2] >= 0)
    for axis, before, after in sides:
        out = into if axis == sides[-1][0] else None
        self = self.take(sources(self.shape[axis], before, after), axis, out, "clip")
    return into


def _require_rows_below(tensor: TensorInfo, limit: int, chip: kit.Chip) -> None:
    if chip.has_buffer_kernels and tensor.shape[-1] >= limit:
        raise kit.refused(f"{tensor.name} is {tensor}; {chip.family} requires rows below {limit}")


def _check_wrapped_rows(self: TensorInfo, chip: kit.Chip) -> None:
    """A row must fit half of the unified buffer: see circular_pad_tiling.cpp."""
    _require_rows_below(self, _HALF_BUFFER_BYTES // self.dtype.itemsize, chip)


def _declare_pad(
    name: str, count: int, sources: _Sources, allowed: kit.DTypes, products: str
) -> None:
    formats = [kit.same_format("self", "out"), *[kit.plain_format("self")] * (sources is _wrapped)]
    mover(
        f"aclnn{name}Pad{count}d",
        f"aclnn_{name.lower()}_pad{count}d.h",
        Input("self", allowed, ranks=(count + 1, count + 2)),
        kit.Ints("padding", lengths=[2 * count]),
        Output("out"),
        checks=[
            *formats,
            kit.same_rank("self", "out"),
            kit.given(_check_edges, other="out"),
            _check_wrapped_rows if sources is _wrapped else _check_crops,
            copy_can_scatter,
        ],
        fixed={"sources": sources},
        copies="self",
        products=products,
        summary=f"{name} padding in {count}-D.",
    )(_pad)


def _check_bf16_amounts(self: TensorInfo, padding: Shape) -> None:
    if self.dtype is DType.BF16 and (
        min(padding) < 0 or (any(padding[2:]) and max(padding) > _MOST_ON_CORE)
    ):
        raise invalid(
            f"padding is {list(padding)}; for BF16 no value can be negative, nor above 7 if rows "
            "are padded"
        )


def _check_3d_crops(
    self: TensorInfo, padding: Shape, sources: _Sources, planning: kit.Planning
) -> None:
    """With fewer dimensions, negative amounts go to the AI CPU: padv3grad.cpp."""
    if self.dtype in kit.FLOATS and (sources is _replicated or max(padding) <= _MOST_ON_CORE):
        _check_crops(self, padding, planning.chip)
        if planning.chip.has_buffer_kernels and min(padding) < 0:
            message = f"padding is {list(padding)}, but this product's kernel cannot crop"
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _gradient(
    grad: Array,
    /,
    self_info: TensorInfo,
    padding: Shape,
    sources: _Sources,
    promoted: DType,
    launch: kit.Launch,
) -> Array:
    launch.unused("self")  # it only gives the shape
    grad, shape = kit.rounded(grad, promoted), self_info.shape
    shrinking_first = sorted(sides_of(len(shape), padding), key=lambda side: side[1] + side[2] < 0)
    for axis, before, after in shrinking_first:
        grad = _folded(grad, axis, sources(shape[axis], before, after), before, shape)
    return grad


_ALIKE = [
    *(
        same("self", "gradOutput", "gradInput")
        for same in (kit.same_dtype, kit.plain_format, kit.same_format, kit.same_rank)
    ),
    kit.same_shape("self", "gradInput"),
]


def _declare_gradient(name: str, count: int, sources: _Sources) -> None:
    op(
        f"aclnn{name}Pad{count}dBackward",
        "aclnn_pad2d_backward.h" if count == 2 else f"aclnn_{name.lower()}_pad{count}d_backward.h",
        Input("gradOutput", kit.ALL_FLOATS | kit.COMPLEX),
        Input("self", kit.ALL_FLOATS | kit.COMPLEX, ranks=(count + 1, count + 2)),
        kit.Ints("padding", lengths=[2 * count]),
        Output("gradInput", kit.ALL_FLOATS | kit.COMPLEX),
        checks=[
            *_ALIKE,
            *[_check_bf16_amounts] * (count == 2),
            kit.given(_check_edges, other="gradOutput"),
            *[_check_3d_crops] * (count == 3),
        ],
        fixed={"sources": sources},
        widens=False,
        summary=f"Gradient of {name.lower()} padding in {count}-D.",
    )(_gradient)


def _check_row_length(gradOutput: TensorInfo, chip: kit.Chip) -> None:
    """A row must fit a part of the unified buffer: see circular_pad_grad_tiling.cpp."""
    bytes_each = 4 if gradOutput.dtype is DType.FLOAT else 6
    _require_rows_below(gradOutput, _HALF_BUFFER_BYTES // bytes_each, chip)


def _declare_circular_gradient(count: int) -> None:
    op(
        f"aclnnCircularPad{count}dBackward",
        f"aclnn_circular_pad{count}d_backward.h",
        Input("gradOutput", kit.FLOATS),
        Input("self", kit.FLOATS, ranks=(count + 1, count + 2)),
        kit.Ints("padding", lengths=[2 * count]),
        Output("gradInput", kit.FLOATS),
        checks=[
            *_ALIKE,
            kit.provide("sources", lambda chip: _cycled if chip.has_register_kernels else _wrapped),
            kit.given(_check_edges, other="gradOutput"),
            _check_crops,
            _check_row_length,
        ],
        if_null=kit.Status.INNER_NULLPTR if count == 3 else kit.Status.PARAM_NULLPTR,
        widens=False,
        products=kit.SINCE_A2,
        summary=f"Gradient of circular padding in {count}-D.",
    )(_gradient)


def _folded(grad: Array, axis: int, sources: Array, before: int, shape: Shape) -> Array:
    """Adds each position of one axis to the one that it was copied from."""
    result = np.zeros(resized(grad.shape, axis, shape[axis]), grad.dtype)
    is_own = sources == np.arange(sources.size) - before
    own, border = np.flatnonzero(is_own), np.flatnonzero(~is_own)
    if own.size:
        first, end = own[0], own[-1] + 1
        result[along(axis, slice(first - before, end - before))] = grad[
            along(axis, slice(first, end))
        ]
    np.add.at(result.swapaxes(0, axis), sources[border], grad.swapaxes(0, axis)[border])
    return result


_REFLECTED = {"*": PLAIN, "A2": kit.NUMBERS, "A3": kit.NUMBERS, "950": kit.NUMBERS | _NEWER}
_REPLICATED = more_on_950(kit.NUMBERS - kit.BOOL, kit.BOOL | _NEWER)

for _count in (1, 2, 3):
    _declare_pad(
        "Reflection",
        _count,
        _reflected,
        _REFLECTED,
        kit.USUAL_PRODUCTS if _count < 3 else kit.SINCE_910,
    )
    _declare_pad("Replication", _count, _replicated, _REPLICATED, kit.USUAL_PRODUCTS)
    _declare_gradient("Reflection", _count, _reflected)
    _declare_gradient("Replication", _count, _replicated)
for _count in (2, 3):
    _declare_pad("Circular", _count, _wrapped, kit.FLOATS | kit.dtypes("INT8 INT32"), kit.A2_AND_A3)
    _declare_circular_gradient(_count)
