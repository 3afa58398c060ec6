"""Quantises and dequantises at once, so that training feels the rounding."""

import numpy as np

from aclnn_emu._base.products import A2_AND_A3
from aclnn_emu._ops.foreach.lists import single_element
from aclnn_emu._ops.old_kit import (
    BOOL,
    REALS,
    Arguments,
    Array,
    Axis,
    Input,
    Output,
    Real,
    Value,
    dtypes,
    invalid,
    op,
)

_TYPES = dtypes("FLOAT FLOAT16")
_RANGE_AND_OUTPUTS = (
    Value("quantMin"),
    Value("quantMax"),
    Output("out", REALS | BOOL, shape="self"),
    Output("mask", BOOL, shape="self"),
)


def _ordered_range(a: Arguments) -> None:
    if a.quantMin > a.quantMax:
        raise invalid(f"quantMin is {a.quantMin}; it cannot exceed quantMax, {a.quantMax}")


def _quantize(x: Array, scale: Array, zero: Array, low: int, high: int) -> tuple[Array, Array]:
    scaled, offset = x * (1 / scale), zero.astype(np.float32)
    level = np.rint(scaled + offset) if zero.dtype.kind == "f" else np.rint(scaled) + offset
    clamped = np.where(np.isnan(level), 0, np.clip(level, low, high))
    return (clamped - offset) * scale, (level >= low) & (level <= high)


@op(
    "aclnnFakeQuantPerTensorAffineCachemask",
    "aclnn_fake_quant_per_tensor_affine_cachemask.h",
    Input("self", _TYPES),
    Input("scale", _TYPES),
    Input("zeroPoint", dtypes("INT32"), promotes=False),
    Real("fakeQuantEnabled", "float"),
    *_RANGE_AND_OUTPUTS,
    rules=[single_element("scale", "zeroPoint", refusal=invalid), _ordered_range],
    elementwise=True,
    products=A2_AND_A3,
)
def per_tensor(
    self: Array, scale: Array, zero: Array, enabled: float, low: int, high: int
) -> tuple[Array, Array | bool]:
    """Fake quantisation with one scale; the mask marks the values that were not clamped."""
    if enabled < 1:
        return self, True
    return _quantize(self, scale.reshape(()), zero.reshape(()), low, high)


def _channels(a: Arguments) -> tuple[int]:
    return ((a.self.shape or (1,))[a.axis],)


@op(
    "aclnnFakeQuantPerChannelAffineCachemask",
    "aclnn_fake_quant_per_channel_affine_cachemask.h",
    Input("self", _TYPES),
    Input("scale", _TYPES, shape=_channels),
    Input("zeroPoint", _TYPES | dtypes("INT32"), shape=_channels, promotes=False),
    Axis("axis"),
    *_RANGE_AND_OUTPUTS,
    rules=[_ordered_range],
    elementwise=True,
    products=A2_AND_A3,
)
def per_channel(
    self: Array, scale: Array, zero: Array, axis: int, low: int, high: int
) -> tuple[Array, Array]:
    """Fake quantisation with a scale for each position along an axis."""
    shape = (-1,) + (1,) * (self.ndim - axis - 1)
    return _quantize(self, scale.reshape(shape), zero.reshape(shape), low, high)
