"""Rearranges a weight, in place, into the FRACTAL_NZ tiles that the cube unit reads."""

import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aclnn_emu._base.handles import HandleTable
from aclnn_emu._base.products import FAMILIES, SINCE_A2_AND_310P, Chip
from aclnn_emu._nn.descriptors import Descriptor
from aclnn_emu._nn.layout import row_major
from aclnn_emu._nn.operators import Planning, operator
from aclnn_emu._ops.kit import Array, DType, InOut, Launch, Layout, Shape, dtypes, invalid
from aclnn_emu._ops.matmul.storage import FRACTAL_NZ, TILE_ROWS, Storage, tiled_shape, view_of

_MAX_RANK = 6
_TYPES = {
    "*": dtypes("FLOAT16 BF16 INT8 UINT8 FLOAT8_E4M3FN HIFLOAT8"),
    "310P": dtypes("FLOAT16 INT8"),
    "310B": dtypes("FLOAT16"),
    "910": dtypes("FLOAT16"),
}


def require_weight_rank(name: str, shape: Shape, chip: Chip, *, is_batched: bool) -> None:
    """A2 and A3 take batches of any dtype."""
    highest = _MAX_RANK if is_batched or chip.has_buffer_kernels else 2
    if not 2 <= len(shape) <= highest:
        allowed = f"2 to {highest}" if highest > 2 else f"2 on {chip.family}"
        raise invalid(f"{name} has {len(shape)} dimensions; allowed: {allowed}")


@functools.lru_cache(maxsize=1024)
def _room_for(view: Layout) -> Layout:
    """The bytes that the weight takes before or after; the tiles are padded."""
    if view.rank < 2 or min(*view.shape) <= 0:
        return view
    tiled = math.prod(tiled_shape(view.shape, view.dtype.itemsize))
    size = max(tiled, view.last_element - view.offset + 1)
    return Storage(view, (size,), view.dtype, view.offset)


class _GrowingWeight(InOut):
    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        layout = super().decode(raw, handles, used)
        return _room_for(layout) if isinstance(layout, Layout) else layout

    def check(self, value: Any, family: str) -> None:
        super().check(view_of(value), family)


def _check(planning: Planning, room: Layout) -> Layout | None:
    view = view_of(room)
    if not view.size:
        return None
    is_batched = view.dtype is DType.INT8
    require_weight_rank("mmWeightRef", view.shape, FAMILIES[planning.family], is_batched=is_batched)
    if min(view.byte_strides) < 0:
        raise invalid(f"mmWeightRef has strides {list(view.strides)}; none can be negative")
    tiles = tiled_shape(view.shape, view.dtype.itemsize)
    dense = row_major(view.shape)
    planning.redescribed = Layout(view.shape, dense, view.offset, view.dtype, FRACTAL_NZ, tiles)
    return view


@operator(
    "aclnnTransMatmulWeight",
    "aclnn_trans_matmul_weight.h",
    _GrowingWeight("mmWeightRef", _TYPES, formats="ND"),
    check=_check,
    products=SINCE_A2_AND_310P,
)
def trans_matmul_weight(launch: Launch, room: Array) -> None:
    """Rearranges a weight into FRACTAL_NZ, in place; phase 1 updates its descriptor."""
    view = launch.plan
    *batch, strips, tiles, _, width = tiled_shape(view.shape, room.itemsize)
    padded = np.zeros((*batch, tiles * TILE_ROWS, strips * width), room.dtype)
    padded[..., : view.shape[-2], : view.shape[-1]] = as_strided(
        room, view.shape, view.byte_strides
    )
    target = room[: padded.size].reshape(*batch, strips, -1, width)
    target[...] = padded.reshape(*batch, -1, strips, width).swapaxes(-2, -3)
    if room.size > view.size:
        launch.narrow("mmWeightRef", None, reads=True)  # the padding is only written
