"""What `cubeMathType` does to the inputs of a product."""

import enum
import functools
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._kernels.products import has_wide_product
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, invalid

FLOAT16, FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)
MATH_TYPE = kit.Value("cubeMathType", "int8_t")
_FRACTION_BITS = 23
_BF16 = "E"  # its character as a NumPy dtype


class CubeMath(enum.IntEnum):
    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    USE_FP32_ADD = 4


class Cube(NamedTuple):
    """The precision in which the unit sees its inputs, and gives its result."""

    as_float16: bool = False
    fraction_bits: int = _FRACTION_BITS
    result: DType = DType.FLOAT  # what it writes, before any cast to the output's dtype

    def takes_as_is(self, dtype: np.dtype[Any]) -> bool:
        return dtype == FLOAT32 and self == EXACT

    def keeps_values(self, dtype: np.dtype[Any]) -> bool:
        if dtype == FLOAT32:
            return not self.as_float16 and self.fraction_bits == _FRACTION_BITS
        return dtype == FLOAT16 or not self.as_float16

    def multiplies_narrow(self, dtype: np.dtype[Any]) -> bool:
        """Whether two operands of this dtype are best left as they are, for `multiply_narrow`."""
        return dtype.char == _BF16 and not self.as_float16 and has_wide_product(DType.BF16)

    def load(self, launch: kit.Launch, name: str, values: Array) -> Array:
        """As float32, rounded as the unit rounds them."""
        if self.as_float16 and values.dtype != FLOAT16:
            return _through_float16(launch, name, kit.convert(values, FLOAT32))
        if self.fraction_bits < _FRACTION_BITS and values.dtype == FLOAT32:
            return _shortened(values, _FRACTION_BITS - self.fraction_bits)
        return kit.convert(values, FLOAT32)

    def store(self, values: Array) -> Array:
        return values if self.result is DType.FLOAT else kit.rounded(values, self.result)


EXACT = Cube()


def _through_float16(launch: kit.Launch, name: str, values: Array) -> Array:
    narrow = kit.convert(kit.convert(values, FLOAT16), FLOAT32)
    lost = np.isinf(narrow)
    if lost.any() and (lost := lost & np.isfinite(values)).any():
        message = f"{name} holds {values[lost][0]:g}, but is multiplied as FLOAT16 (at most 65504)"
        launch.warn(kit.rules.PRECISION_OVERFLOW, message)
    return narrow


def _shortened(values: Array, dropped_bits: int) -> Array:
    bits: Array = values.view(np.uint32) + np.uint32(1 << dropped_bits - 1)
    bits &= ~np.uint32((1 << dropped_bits) - 1)
    np.copyto(bits.view(FLOAT32), values, where=np.isnan(values))
    return bits.view(FLOAT32)


def plan_cube(
    chip: kit.Chip, mode: int, *dtypes: DType, modes: range = range(5), narrows_bf16: bool = False
) -> Cube:
    """Checks cubeMathType for inputs of these dtypes."""
    dtype, bits = functools.reduce(kit.promote, dtypes), chip.hf32_bits
    if mode not in modes:
        raise invalid(f"cubeMathType is {mode}; allowed: {modes[0]} to {modes[-1]}")
    if dtype is not DType.FLOAT:
        return Cube(as_float16=narrows_bf16 and dtype is DType.BF16 and mode == CubeMath.USE_FP16)
    lowers = mode in (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_FP16)
    if bits is None and not lowers:
        raise invalid(f"cubeMathType is {mode}; for FLOAT on {chip.family} it must be 1 or 2")
    if bits is None or mode == CubeMath.USE_FP16:
        return Cube(as_float16=True)
    return Cube(fraction_bits=bits) if lowers or mode == CubeMath.USE_HF32 else EXACT
