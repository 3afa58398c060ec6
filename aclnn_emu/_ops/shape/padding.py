"""Padding, and its gradients. The amounts come in pairs, from the last dimension backwards."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._base.products import A2_AND_A3, SINCE_910, USUAL_PRODUCTS
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    COMPLEX,
    FLOATS,
    NUMBERS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    DType,
    DTypes,
    Input,
    Ints,
    Launch,
    NothingToDo,
    Output,
    ScalarInput,
    Shape,
    dtypes,
    invalid,
    op,
    plain_format,
    refused,
    require_shape,
    rounded,
    same_dtype,
    same_format,
    same_rank,
    same_shape,
)
from aclnn_emu._ops.shape.moving import (
    ALL_FLOAT8,
    FLOAT4,
    PLAIN,
    along,
    more_on_950,
    mover,
    read_part,
    require_room,
    resized,
)

# From the size of an axis and the amounts on its two sides: what each padded position holds.
_Sources = Callable[[int, int, int], Array]
_NEWER = WIDE_UNSIGNED | ALL_FLOAT8


def _sides(rank: int, padding: Shape) -> list[tuple[int, int, int]]:
    """Each padded axis, with the amounts before and after it."""
    return [(rank - 1 - at // 2, padding[at], padding[at + 1]) for at in range(0, len(padding), 2)]


def _padded(shape: Shape, padding: Shape) -> Shape:
    for axis, before, after in _sides(len(shape), padding):
        shape = resized(shape, axis, shape[axis] + before + after)
    return shape


def _check_constant(a: Arguments) -> None:
    self, pad = a.self, a.pad
    if self.format_name not in ("ND", a.out.format_name):
        raise invalid(f"self has format {self.format_name}; it must be ND or that of out")
    if len(pad) % 2 or len(pad) > 2 * self.rank:
        raise invalid(f"pad has {len(pad)} values; self {self} takes up to {self.rank} pairs")
    for axis, before, after in _sides(self.rank, pad):
        if self.shape[axis] + min(before, after, before + after) < 0:
            raise invalid(f"pad is {list(pad)}, which removes more than self {self} has")
    shape = _padded(self.shape, pad)
    require_shape("out", a.out, shape)
    if max(pad, default=0) > 0 and 0 in shape[self.rank - len(pad) // 2 :]:
        raise invalid(f"pad is {list(pad)}; it cannot both add elements and empty a dimension")
    if min(pad, default=0) < 0 and self.dtype in ALL_FLOAT8 | FLOAT4:
        raise invalid(f"pad is {list(pad)}; for {self.dtype} no value can be negative")


@mover(
    "aclnnConstantPadNd",
    "aclnn_constant_pad_nd.h",
    Input("self", more_on_950(NUMBERS | WIDE_UNSIGNED, ALL_FLOAT8 | FLOAT4)),
    Ints("pad"),
    ScalarInput("value"),
    Output("out"),
    scalars=("value",),
    rules=[_check_constant],
    gaps="4-bit floats; for HIFLOAT8 and FLOAT8_E8M0, a nonzero value of another dtype",
)
def constant_pad(self: Array, pad: Shape, value: Any, *, into: Array, launch: Launch) -> Array:
    """Pads with a value; a negative amount crops."""
    kept, inside = self, into
    for axis, before, after in _sides(self.ndim, pad):
        kept = kept[along(axis, slice(max(-before, 0), self.shape[axis] + min(after, 0)))]
        start = max(before, 0)
        end = start + kept.shape[axis]
        inside[along(axis, slice(start))] = inside[along(axis, slice(end, None))] = value
        inside = inside[along(axis, slice(start, end))]
    inside[...] = read_part(launch, "self", self, kept)
    return into


def _reflected(size: int, before: int, after: int) -> Array:
    sources: Array = size - 1 - np.abs(size - 1 - np.abs(np.arange(-before, size + after)))
    return sources


def _replicated(size: int, before: int, after: int) -> Array:
    return np.arange(-before, size + after).clip(0, size - 1)


def _wrapped(size: int, before: int, after: int) -> Array:
    """What a negative amount crops does not come round again."""
    first = max(-before, 0)
    length = size - first + min(after, 0)
    return first + np.arange(-max(before, 0), length + max(after, 0)) % length


def _check_edges(a: Arguments, sources: _Sources, padded: str, may_lack_channels: bool) -> None:
    self, padding, other = a.self, a.padding, a[padded]
    shape, count = _padded(self.shape, padding), len(padding) // 2
    sides = _sides(self.rank, padding)
    if sources is _reflected and any(max(pair) >= self.shape[axis] for axis, *pair in sides):
        raise invalid(f"padding is {list(padding)}; each must be below its size in self {self}")
    is_loose = sources is _reflected or padded == "gradOutput"  # about the unpadded sizes
    if not is_loose or other.shape[-count:] != shape[-count:]:
        require_shape(padded, other, shape)
    if not (self.size and other.size):
        if not all(self.shape[1:]) or (self.rank == count + 1 and not may_lack_channels):
            raise invalid(f"self is {self} and {padded} is {other}; only a batch can be empty")
        raise NothingToDo
    require_room(padded, other, shape, refused if padded == "gradOutput" else invalid)
    for axis, before, after in sides if sources is _wrapped else ():
        if max(before, after) > self.shape[axis] + min(before, 0) + min(after, 0):
            raise refused(f"padding is {list(padding)}; it cannot go round self {self} twice")


def _declare_pad(name: str, count: int, sources: _Sources, allowed: DTypes, products: str) -> None:
    def pad(self: Array, padding: Shape, *, into: Array) -> Array:
        for axis, before, after in _sides(self.ndim, padding):
            out = into if axis == self.ndim - count else None
            self = self.take(sources(self.shape[axis], before, after), axis, out, "clip")
        return into

    formats = [same_format("self", "out"), *[plain_format("self")] * (sources is _wrapped)]
    mover(
        f"aclnn{name}Pad{count}d",
        f"aclnn_{name.lower()}_pad{count}d.h",
        Input("self", allowed, ranks=(count + 1, count + 2)),
        Ints("padding", lengths=[2 * count]),
        Output("out"),
        rules=[
            *formats,
            same_rank("self", "out"),
            lambda a: _check_edges(a, sources, "out", False),
        ],
        products=products,
        summary=f"{name} padding in {count}-D.",
    )(pad)


def _check_bf16_amounts(a: Arguments) -> None:
    padding = a.padding
    if a.self.dtype is DType.BF16 and (min(padding) < 0 or (any(padding[2:]) and max(padding) > 7)):
        raise invalid(
            f"padding is {list(padding)}; for BF16 no value can be negative, nor above 7 if rows "
            "are padded"
        )


def _declare_gradient(name: str, count: int, sources: _Sources) -> None:
    def gradient(
        grad: Array, self: Array, padding: Shape, *, promoted: DType, launch: Launch
    ) -> Array:
        launch.narrow("self", np.empty(0, np.int64))  # it only gives the shape
        grad = rounded(grad, promoted)
        for axis, before, after in _sides(self.ndim, padding):
            grad = _folded(grad, axis, sources(self.shape[axis], before, after), before, self.shape)
        return grad

    def check(a: Arguments) -> None:
        _check_edges(a, sources, "gradOutput", sources is _reflected and count < 3)

    tensors = "self", "gradOutput", "gradInput"
    op(
        f"aclnn{name}Pad{count}dBackward",
        "aclnn_pad2d_backward.h" if count == 2 else f"aclnn_{name.lower()}_pad{count}d_backward.h",
        Input("gradOutput", ALL_FLOATS | COMPLEX),
        Input("self", ALL_FLOATS | COMPLEX, ranks=(count + 1, count + 2)),
        Ints("padding", lengths=[2 * count]),
        Output("gradInput", ALL_FLOATS | COMPLEX),
        rules=[
            *(same(*tensors) for same in (same_dtype, plain_format, same_format, same_rank)),
            same_shape("self", "gradInput"),
            *[_check_bf16_amounts] * (count == 2),
            check,
        ],
        widens=False,
        summary=f"Gradient of {name.lower()} padding in {count}-D.",
    )(gradient)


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


_REFLECTED = {"*": PLAIN, "A2": NUMBERS, "A3": NUMBERS, "950": NUMBERS | _NEWER}
_REPLICATED = more_on_950(NUMBERS - BOOL, BOOL | _NEWER)

for _count in (1, 2, 3):
    _declare_pad(
        "Reflection", _count, _reflected, _REFLECTED, USUAL_PRODUCTS if _count < 3 else SINCE_910
    )
    _declare_pad("Replication", _count, _replicated, _REPLICATED, USUAL_PRODUCTS)
    _declare_gradient("Reflection", _count, _reflected)
    _declare_gradient("Replication", _count, _replicated)
for _count in (2, 3):
    _declare_pad("Circular", _count, _wrapped, FLOATS | dtypes("INT8 INT32"), A2_AND_A3)
