"""Copies that keep the order of elements, or repeat a whole tensor."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import ALL_FLOAT8, BASIC, FLOAT8, as_bits, mover
from aclnn_emu._ops.results import copy_can_scatter, require_conversion

_TILED = kit.NUMBERS | kit.WIDE_UNSIGNED
_COPIED = _TILED | ALL_FLOAT8


def _check_copy(src: TensorInfo, selfRef: TensorInfo, chip: kit.Chip) -> None:
    if selfRef.size:
        require_conversion("selfRef", src.dtype, selfRef.dtype, chip)
    copy_can_scatter(selfRef, chip)
    if src.shape == selfRef.shape:  # broadcasting makes the result ND
        kit.require_result_format(src, selfRef)


@op(
    "aclnnInplaceCopy",
    "aclnn_copy.h",
    Output(
        "selfRef", _COPIED, shape=kit.broadcast_of("selfRef", "src"), broadcasts=True, coded=True
    ),
    Input("src", _COPIED, coded=True),
    checks=[_check_copy, as_bits("selfRef", "src")],
    widens=False,
    may_alias=True,
    products=kit.EVERY_PRODUCT,
    copies="src",
)
def copy(src: Array) -> Array:
    """Copies src, broadcast and converted."""
    return src


def _expanded(self: TensorInfo, size: Shape) -> Shape:
    if kit.broadcast(self.shape, size) != size:
        raise invalid(f"self is {self}, which does not broadcast to size, {list(size)}")
    return size


def _scalar_keeps_format(self: TensorInfo, size: Shape, out: TensorInfo) -> None:
    if not (self.rank or size):  # it is only copied
        kit.require_result_format(self, out)


@mover(
    "aclnnExpand",
    "aclnn_expand.h",
    Input("self", BASIC - {DType.INT16}),
    kit.Ints("size"),
    Output("out", shape=_expanded, broadcasts=True),
    checks=[_scalar_keeps_format],
    copies="self",
)
def expand(self: Array) -> Array:
    """Broadcasts to a shape."""
    return self


def _flattened(self: TensorInfo, axis: int) -> Shape:
    return math.prod(self.shape[:axis]), math.prod(self.shape[axis:])


def _check_matrix_format(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels and self.rank == 2:
        kit.require_result_format(self, out)


@mover(
    "aclnnFlatten",
    "aclnn_flatten.h",
    Input("self", BASIC | kit.WIDE_UNSIGNED),
    kit.Axis("axis"),
    Output("out", shape=_flattened),
    checks=[_check_matrix_format],
    may_alias=True,
    products=kit.EVERY_PRODUCT,
    copies="self",
)
def flatten(self: Array, out: TensorInfo) -> Array:
    """A matrix, with the dimensions before axis as its rows."""
    return self.reshape(out.shape)


def _tiles(self: TensorInfo, out: TensorInfo, repeats: Shape) -> list[tuple[int, int]]:
    """For each axis, the number of tiles and their size."""
    if not self.rank <= len(repeats) <= 8:
        raise invalid(f"repeats has {len(repeats)} values; allowed: {self.rank} to 8")
    if min(repeats, default=0) < 0:
        raise invalid(f"repeats is {list(repeats)}; no value can be negative")
    if not (self.size and out.size and all(repeats)):
        raise kit.NothingToDo
    pairs = list(zip(repeats, (1,) * (len(repeats) - self.rank) + self.shape, strict=True))
    if repeats:
        kit.require_shape(out, tuple(count * size for count, size in pairs))
    else:
        kit.require_result_shape(out, ())
        kit.require_result_format(self, out)
    return pairs


@mover(
    "aclnnRepeat",
    "aclnn_repeat.h",
    Input("self", {"*": _TILED, "910": _TILED - {DType.UINT16}, "950": _TILED | FLOAT8}),
    kit.Ints("repeats"),
    Output("out"),
    checks=[kit.provide("pairs", _tiles)],
    copies="self",
)
def repeat(self: Array, pairs: list[tuple[int, int]], into: Array) -> Array:
    """Tiles a tensor."""
    tiles = into.reshape([each for pair in pairs for each in pair])  # splitting axes gives a view
    tiles[...] = self.reshape([each for _, size in pairs for each in (1, size)])
    return into
