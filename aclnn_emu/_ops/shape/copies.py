"""Copies that keep the order of elements, or repeat a whole tensor."""

import math

from aclnn_emu._base.products import EVERY_PRODUCT
from aclnn_emu._ops.old_kit import (
    NUMBERS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    DType,
    Input,
    Ints,
    NothingToDo,
    Output,
    Shape,
    broadcast,
    broadcast_of,
    invalid,
    op,
    refused,
    require_shape,
)
from aclnn_emu._ops.shape.moving import ALL_FLOAT8, BASIC, FLOAT8, as_bits, mover, require_room

_COPIED = NUMBERS | WIDE_UNSIGNED | ALL_FLOAT8


@op(
    "aclnnInplaceCopy",
    "aclnn_copy.h",
    Output("selfRef", _COPIED, shape=broadcast_of("selfRef", "src")),
    Input("src", _COPIED),
    rules=[as_bits("selfRef", "src")],
    widens=False,
    elementwise=True,
    products=EVERY_PRODUCT,
)
def copy(src: Array) -> Array:
    """Copies src, broadcast and converted."""
    return src


def _expanded(a: Arguments) -> Shape:
    if broadcast(a.self.shape, a.size) != a.size:
        raise invalid(f"self is {a.self}, which does not broadcast to size, {list(a.size)}")
    return tuple(a.size)


@mover(
    "aclnnExpand",
    "aclnn_expand.h",
    Input("self", BASIC - {DType.INT16}),
    Ints("size"),
    Output("out", shape=_expanded),
)
def expand(self: Array, size: Shape) -> Array:
    """Broadcasts to a shape."""
    return self


def _flattened(a: Arguments) -> Shape:
    return math.prod(a.self.shape[: a.axis]), math.prod(a.self.shape[a.axis :])


@mover(
    "aclnnFlatten",
    "aclnn_flatten.h",
    Input("self", BASIC | WIDE_UNSIGNED),
    Axis("axis"),
    Output("out", shape=_flattened),
    elementwise=True,
    products=EVERY_PRODUCT,
)
def flatten(self: Array, axis: int) -> Array:
    """A matrix, with the dimensions before axis as its rows."""
    return self


def _check_repeats(a: Arguments) -> None:
    if not a.self.rank <= len(a.repeats) <= 8:
        raise invalid(f"repeats has {len(a.repeats)} values; allowed: {a.self.rank} to 8")
    if min(a.repeats, default=0) < 0:
        raise invalid(f"repeats is {list(a.repeats)}; no value can be negative")
    if not (a.self.size and a.out.size and all(a.repeats)):
        raise NothingToDo
    sizes = (1,) * (len(a.repeats) - a.self.rank) + a.self.shape
    a.pairs = list(zip(a.repeats, sizes, strict=True))
    if a.repeats:
        require_shape("out", a.out, tuple(count * size for count, size in a.pairs))
    else:
        require_room("out", a.out, (), refused)


@mover(
    "aclnnRepeat",
    "aclnn_repeat.h",
    Input(
        "self",
        {
            "*": NUMBERS | WIDE_UNSIGNED,
            "910": NUMBERS | WIDE_UNSIGNED - {DType.UINT16},
            "950": NUMBERS | WIDE_UNSIGNED | FLOAT8,
        },
    ),
    Ints("repeats"),
    Output("out"),
    rules=[_check_repeats],
)
def repeat(self: Array, repeats: Shape, *, pairs: list[tuple[int, int]], into: Array) -> Array:
    """Tiles a tensor."""
    tiles = into.reshape([each for pair in pairs for each in pair])  # splitting axes gives a view
    tiles[...] = self.reshape([each for _, size in pairs for each in (1, size)])
    return into
