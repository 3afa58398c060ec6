"""Quantises and dequantises at once, so that training feels the rounding."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.tensor_lists import single_element

_TYPES = kit.dtypes("FLOAT FLOAT16")
_RANGE_AND_OUTPUTS = (
    kit.Value("quantMin"),
    kit.Value("quantMax"),
    Output("out", kit.REALS | kit.WIDE_UNSIGNED | kit.BOOL, shape="self"),
    Output("mask", kit.BOOL, shape="self"),
)


def _ordered_range(quantMin: int, quantMax: int) -> None:
    if quantMin > quantMax:
        raise invalid(f"quantMin is {quantMin}; it cannot exceed quantMax, {quantMax}")


def _keeps_format(
    self: TensorInfo, out: TensorInfo, mask: TensorInfo, fakeQuantEnabled: float
) -> None:
    kit.require_result_format(self, out)  # fake_quant_affine_cachemask.cpp
    if not fakeQuantEnabled < 1:
        kit.require_result_format(self, mask)


def _can_be_spread(*factors: TensorInfo, self: TensorInfo, fakeQuantEnabled: float) -> None:
    """Phase 1 broadcasts them to a vector."""
    for each in factors if self.size and not fakeQuantEnabled < 1 else ():
        if each.rank > 1:
            raise kit.refused(f"{each.name} is {each}; it must have shape [] or [1]")


def _quantize(
    x: Array, scale: Array, zero: Array, low: int, high: int, dtype: DType
) -> tuple[Array, Array]:
    """As fake_quant_affine_cachemask_fp16.h, it rounds to INT32 and compares in `dtype`."""
    scaled, offset = x * (1 / scale), zero.astype(np.float32)
    before, after = (offset, 0) if zero.dtype.kind == "f" else (0, offset)
    level = np.nan_to_num(np.rint(scaled + before)).clip(-(2.0**31), 2.0**31) + after
    clamped = np.where(np.isnan(x), 0, np.clip(level, low, high))
    level, ends = kit.rounded(level, dtype), kit.rounded(np.array([low, high], np.float32), dtype)
    return kit.rounded((clamped - offset) * scale, dtype), (level >= ends[0]) & (level <= ends[1])


@op(
    "aclnnFakeQuantPerTensorAffineCachemask",
    "aclnn_fake_quant_per_tensor_affine_cachemask.h",
    Input("self", _TYPES),
    Input("scale", _TYPES),
    Input("zeroPoint", kit.dtypes("INT32"), promotes=False),
    kit.Real("fakeQuantEnabled", "float"),
    *_RANGE_AND_OUTPUTS,
    checks=[
        single_element("scale", "zeroPoint", refusal=invalid),
        _ordered_range,
        kit.given(_can_be_spread, "scale", "zeroPoint"),
        _keeps_format,
    ],
    if_null=kit.Status.INNER_NULLPTR,
    may_alias=True,
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def per_tensor(
    self: Array,
    scale: Array,
    zeroPoint: Array,
    fakeQuantEnabled: float,
    quantMin: int,
    quantMax: int,
    promoted: DType,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """Fake quantisation with one scale; the mask marks the values that were not clamped."""
    if fakeQuantEnabled < 1:
        return self, np.ones(self.shape, bool)
    if not self.ndim:  # aclnn_fake_quant_per_tensor_affine_cachemask.cpp
        launch.warn_of_product("self has shape []; a card then gives its kernel an empty scale")
    return _quantize(self, scale.reshape(()), zeroPoint.reshape(()), quantMin, quantMax, promoted)


def _zero_suits_kernel(zeroPoint: TensorInfo, self: TensorInfo, promoted: DType) -> None:
    if self.size and zeroPoint.dtype in _TYPES:  # fake_quant_affine_cachemask_def.cpp
        kit.require_result_dtype(zeroPoint, promoted)


def _channels(self: TensorInfo, axis: int) -> tuple[int]:
    if not self.rank:
        raise invalid(f"self is {self}; it must have an axis of channels")
    return (self.shape[axis],)


def _can_be_transposed(self: TensorInfo, axis: int, chip: kit.Chip) -> None:
    if axis and self.size and self.rank > kit.MAX_RANK and not chip.has_register_kernels:
        raise kit.refused(f"self is {self}; with more than {kit.MAX_RANK} axes, axis must be 0")


@op(
    "aclnnFakeQuantPerChannelAffineCachemask",
    "aclnn_fake_quant_per_channel_affine_cachemask.h",
    Input("self", _TYPES),
    Input("scale", _TYPES, shape=_channels),
    Input("zeroPoint", _TYPES | kit.dtypes("INT32"), shape=_channels, promotes=False),
    kit.Axis("axis"),
    *_RANGE_AND_OUTPUTS,
    checks=[_ordered_range, _can_be_transposed, _zero_suits_kernel, _keeps_format],
    fixed={"fakeQuantEnabled": 1},
    if_null=kit.Status.INNER_NULLPTR,
    may_alias=True,
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def per_channel(
    self: Array,
    scale: Array,
    zeroPoint: Array,
    axis: int,
    quantMin: int,
    quantMax: int,
    promoted: DType,
) -> tuple[Array, Array]:
    """Fake quantisation with a scale for each position along an axis."""
    shape = (-1,) + (1,) * (self.ndim - axis - 1)
    return _quantize(
        self, scale.reshape(shape), zeroPoint.reshape(shape), quantMin, quantMax, promoted
    )
