"""The dtypes of four bits: two elements share a byte, the first in its low half."""

import functools
from collections.abc import Hashable

import numpy as np

from aclnn_emu._base.handles import HandleTable
from aclnn_emu._nn.descriptors import Descriptor
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo

_SIGN = 8
_MAGNITUDES = {
    DType.FLOAT4_E2M1: (0, 0.5, 1, 1.5, 2, 3, 4, 6),
    DType.FLOAT4_E1M2: (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75),
}


class Packed(kit.Layout):
    """The bytes of a contiguous tensor, which are what the checker and the body must see."""

    def __init__(self, described: kit.Layout) -> None:
        shape = ((described.size + 1) // 2,)
        super().__init__(shape, (1,), described.offset, described.dtype, described.format, shape)
        self.described = described


def described(tensor: TensorInfo) -> TensorInfo:
    layout = tensor.layout
    return TensorInfo(tensor.name, layout.described) if isinstance(layout, Packed) else tensor


_packed = functools.lru_cache(maxsize=256)(Packed)  # plans are cached by a layout's identity


class PackableInput(Input):
    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        layout = super().decode(raw, handles, used)
        assert isinstance(layout, kit.Layout)
        return _packed(layout) if layout.dtype.bits == 4 and layout.is_contiguous else layout


class PackableOutput(PackableInput, Output):
    pass


def pack(codes: Array) -> Array:
    """Keeps the low four bits of each. An odd count is padded with zero."""
    halves = np.zeros(codes.size + codes.size % 2, np.uint8)
    halves[: codes.size] = codes.ravel() & 0xF
    return halves[0::2] | halves[1::2] << 4


def unpack(packed: Array, count: int) -> Array:
    return np.stack((packed & 0xF, packed >> 4), -1).ravel()[:count]


def decode(codes: Array, dtype: DType) -> Array:
    magnitudes = np.array(_MAGNITUDES[dtype], np.float32)
    return np.asarray(np.concatenate((magnitudes, -magnitudes))[codes])


def encode(values: Array, dtype: DType) -> Array:
    """By way of BF16, as on the device, with ties to even. It saturates, and NaN gives zero."""
    values = np.nan_to_num(kit.rounded(values, DType.BF16))
    magnitudes = np.array(_MAGNITUDES[dtype], np.float32)
    midpoints = (magnitudes[:-1] + magnitudes[1:]) / 2
    down, up = midpoints.searchsorted(abs(values)), midpoints.searchsorted(abs(values), "right")
    return np.asarray(np.where(down % 2, up, down) | _SIGN * np.signbit(values))
