"""Padding with a value."""

import math
from typing import Any

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid
from aclnn_emu._ops.moving import ALL_FLOAT8, FLOAT4, along, more_on_950, mover, read_part
from aclnn_emu._ops.results import copy_can_scatter
from aclnn_emu._ops.shape.padding import padded, sides_of


def _check_constant(self: TensorInfo, out: TensorInfo, pad: Shape) -> None:
    if self.format_name not in ("ND", out.format_name):
        raise invalid(f"self has format {self.format_name}; it must be ND or that of out")
    if len(pad) % 2 or len(pad) > 2 * self.rank:
        raise invalid(f"pad has {len(pad)} values; self {self} takes up to {self.rank} pairs")
    for axis, before, after in sides_of(self.rank, pad):
        if self.shape[axis] + min(before, after, before + after) < 0:
            raise invalid(f"pad is {list(pad)}, which removes more than self {self} has")
    shape = padded(self.shape, pad)
    kit.require_shape(out, shape)
    if max(pad, default=0) > 0 and 0 in shape[self.rank - len(pad) // 2 :]:
        raise invalid(f"pad is {list(pad)}; it cannot both add elements and empty a dimension")
    if min(pad, default=0) < 0 and self.dtype in ALL_FLOAT8 | FLOAT4:
        raise invalid(f"pad is {list(pad)}; for {self.dtype} no value can be negative")


def _has_fill_kernel(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    """For an empty self, the vendor fills out instead: fill_def.cpp."""
    is_filled = out.size and not self.size
    if is_filled and chip.has_register_kernels and self.dtype in kit.WIDE_UNSIGNED:
        raise kit.refused(f"self is {self}; the 950 cannot pad an empty tensor of that dtype")


def _fills_bytes(self: TensorInfo, pad: Shape) -> None:
    """The 950 pads 4-bit floats as bytes: pad_v3_tiling_arch35.cpp."""
    sides = [side for side in sides_of(self.rank, pad) if any(side[1:])]
    if self.dtype in FLOAT4 and sides:
        axis, *amounts = sides[0]
        inner = math.prod(self.shape[axis + 1 :])
        if any(each * inner % 2 for each in (self.shape[axis], *amounts)):
            raise kit.refused(f"pad is {list(pad)} and self is {self}; both need whole bytes")


def _float4_as_bits(
    self: TensorInfo, out: TensorInfo, value: kit.ScalarInfo, promoted: DType
) -> tuple[TensorInfo, TensorInfo, kit.ScalarInfo, DType]:
    is_dense = all(each.packing or not each.size for each in (self, out))
    if promoted not in FLOAT4 or any(value.data) or not is_dense:
        return self, out, value, promoted
    zero = value._replace(dtype=DType.UINT8, data=bytes(1))
    return self.as_bits(), out.as_bits(), zero, DType.UINT8


@mover(
    "aclnnConstantPadNd",
    "aclnn_constant_pad_nd.h",
    Input("self", more_on_950(kit.NUMBERS | kit.WIDE_UNSIGNED, ALL_FLOAT8 | FLOAT4)),
    kit.Ints("pad"),
    kit.ScalarInput("value"),
    Output("out"),
    scalars=("value",),
    checks=[
        _check_constant,
        _has_fill_kernel,
        kit.done_if_empty("out"),
        _fills_bytes,
        copy_can_scatter,
        kit.provide(("self", "out", "value", "promoted"), _float4_as_bits),
    ],
    gaps="a nonzero value for 4-bit floats, and one of another dtype for HIFLOAT8 and FLOAT8_E8M0",
    copies="self",
)
def constant_pad(self: Array, pad: Shape, value: Any, into: Array, launch: kit.Launch) -> Array:
    """Pads with a value; a negative amount crops."""
    kept, inside = self, into
    for axis, before, after in sides_of(self.ndim, pad):
        kept = kept[along(axis, slice(max(-before, 0), self.shape[axis] + min(after, 0)))]
        start = max(before, 0)
        end = start + kept.shape[axis]
        inside[along(axis, slice(start))] = inside[along(axis, slice(end, None))] = value
        inside = inside[along(axis, slice(start, end))]
    inside[...] = read_part(launch, "self", self, kept)
    return into
