"""Rearranges a weight, in place, into the FRACTAL_NZ tiles that the cube unit reads."""

import functools
import math
from collections.abc import Hashable

from numpy.lib.stride_tricks import as_strided

from aclnn_emu._base.handles import HandleTable
from aclnn_emu._nn.descriptors import Descriptor
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, invalid, op

_MAX_RANK = 6
_TYPES = {
    "*": kit.dtypes("FLOAT16 BF16 INT8 UINT8 FLOAT8_E4M3FN HIFLOAT8"),
    "310P": kit.dtypes("FLOAT16 INT8"),
    "310B": kit.dtypes("FLOAT16"),
    "910": kit.dtypes("FLOAT16"),
}


def require_weight_rank(name: str, shape: Shape, chip: kit.Chip, *, is_batched: bool) -> None:
    """A2 and A3 take batches of any dtype."""
    highest = _MAX_RANK if is_batched or chip.has_buffer_kernels else 2
    if not 2 <= len(shape) <= highest:
        allowed = f"2 to {highest}" if highest > 2 else f"2 on {chip.family}"
        raise invalid(f"{name} has {len(shape)} dimensions; allowed: {allowed}")


@functools.lru_cache(maxsize=1024)
def _room_for(view: kit.Layout) -> kit.Layout:
    """The bytes that the weight takes before or after; the tiles are padded."""
    if view.rank < 2 or min(*view.shape) <= 0:
        return view
    tiled = math.prod(kit.tiled_shape(view.shape, view.dtype.bits))
    size = max(tiled, view.last_element - view.offset + 1)
    return view.packed_as(kit.Packing((size,)))


class _GrowingWeight(kit.InOut):
    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        layout = super().decode(raw, handles, used)
        return _room_for(layout) if isinstance(layout, kit.Layout) else layout


def _redescribe(view: TensorInfo, chip: kit.Chip, planning: kit.Planning) -> None:
    if not view.size:
        raise kit.NothingToDo
    is_batched = view.dtype is DType.INT8
    require_weight_rank("mmWeightRef", view.shape, chip, is_batched=is_batched)
    if min(view.byte_strides) < 0:
        raise invalid(f"mmWeightRef has strides {list(view.strides)}; none can be negative")
    tiles = kit.tiled_shape(view.shape, view.dtype.bits)
    # The strides stay, though the tiles are those of a dense copy: aclnn_trans_matmul_weight.cpp
    planning.redescribed = kit.Layout(
        view.shape, view.strides, view.offset, view.dtype, kit.FRACTAL_NZ, tiles
    )


@op(
    "aclnnTransMatmulWeight",
    "aclnn_trans_matmul_weight.h",
    _GrowingWeight("mmWeightRef", _TYPES, alias="room", formats="ND"),
    checks=[kit.given(_redescribe, "room")],
    usual_checks=False,
    direct=True,
    products=kit.SINCE_A2_AND_310P,
)
def trans_matmul_weight(room: Array, room_info: TensorInfo, launch: kit.Launch) -> None:
    """Rearranges a weight into FRACTAL_NZ, in place; phase 1 updates its descriptor."""
    tiles = kit.Tiles(room_info.shape, room_info.dtype.bits, is_transposed=False)
    target = room[: math.prod(tiles.shape)].reshape(tiles.shape)
    tiles.write(target, as_strided(room, room_info.shape, room_info.byte_strides))
    if room.size > room_info.size:
        launch.narrow("mmWeightRef", None, reads=True)  # the padding is only written
