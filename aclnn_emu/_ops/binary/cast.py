"""Conversion between dtypes."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary import hifloat8, nibbles
from aclnn_emu._ops.binary.operands import (
    EVERY_NUMBER,
)
from aclnn_emu._ops.kit import Array, DType, TensorInfo, invalid, op

_FLOAT8 = kit.dtypes("HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN")
_FLOAT4 = kit.dtypes("FLOAT4_E2M1 FLOAT4_E1M2")
_EARLIEST = EVERY_NUMBER - {DType.BF16}
_SOURCES = dict.fromkeys(("310P", "310B", "910"), _EARLIEST) | {
    "*": EVERY_NUMBER,
    "950": EVERY_NUMBER | _FLOAT8 | _FLOAT4 | {DType.COMPLEX32},
}
_TARGETS = _SOURCES | {"950": _SOURCES["950"] | {DType.INT4}}

# The dtypes that convert only to and from certain others.
_PARTNERS = {
    DType.COMPLEX32: kit.dtypes("FLOAT16 COMPLEX64"),
    DType.INT4: kit.dtypes("INT32"),
    **dict.fromkeys(_FLOAT8, kit.FLOATS | _FLOAT4),
    **dict.fromkeys(_FLOAT4, kit.FLOATS | _FLOAT8),
}
_UNKNOWN_TO_NUMPY = kit.dtypes("COMPLEX32 HIFLOAT8 INT4") | _FLOAT4


def _source(self: TensorInfo, dtype: DType, out: TensorInfo, chip: kit.Chip) -> TensorInfo:
    """Self as the caller described it."""
    kit.require_dtype("dtype", dtype, _TARGETS, chip.family)
    self, out = nibbles.described(self), nibbles.described(out)
    kit.require_shape(out, self.shape)
    if out.dtype is DType.INT4 and not self.is_contiguous:
        raise invalid(f"self has strides {list(self.strides)}; for INT4 it must be contiguous")
    if out.dtype is DType.INT4 and self.size and (self.shape or (1,))[-1] % 2:
        raise invalid(f"self is {self}; for INT4 its last size must be even")
    return self


def _has_kernel(self: TensorInfo, dtype: DType, out: TensorInfo) -> None:
    source, target = self.dtype, dtype
    if out.dtype is not target:
        raise kit.refused(f"out has dtype {out.dtype}; it must be the dtype argument, {target}")
    for one, other in ((source, target), (target, source)):
        if one in _PARTNERS and other not in _PARTNERS[one] | {one}:
            partners = ", ".join(map(str, sorted(_PARTNERS[one])))
            raise kit.refused(
                f"{source} does not convert to {target}; {one} pairs with: {partners}"
            )
    for layout in (self, out):
        if layout.dtype.bits == 4 and not layout.is_contiguous:
            raise kit.left_out(f"a tensor of {layout.dtype} that is not contiguous")


def _known_to_numpy(tensor: TensorInfo) -> TensorInfo:
    """For a dtype that NumPy lacks, the body gets, or returns, unsigned integers."""
    is_unknown = tensor.dtype in _UNKNOWN_TO_NUMPY
    return tensor.retyped(DType[f"UINT{8 * tensor.dtype.itemsize}"]) if is_unknown else tensor


def _truncated(values: Array, target: DType) -> Array:
    """NaN gives 0. The rest saturates at 32 or 64 bits, of which a narrow target keeps some."""
    is_narrow = target.bits < 32
    wide = np.dtype("i4" if is_narrow else "i8" if target is DType.UINT32 else target.storage)
    limits = np.iinfo(wide)
    values = values.real if values.dtype.kind == "c" else values
    values = kit.convert(values, np.dtype(np.float32)) if values.itemsize < 4 else values
    low, high = float(limits.min), float(limits.max + 1)
    whole = values.astype(wide)
    if not low <= values.min() <= values.max() < high:
        whole[values < low] = limits.min
        whole[values >= high] = limits.max
        whole[np.isnan(values)] = 0
    return whole


def _decoded(stored: Array, dtype: DType, count: int) -> Array:
    if dtype is DType.HIFLOAT8:
        return hifloat8.decode(stored)
    if dtype is DType.COMPLEX32:
        return stored.ravel().view(np.float16).astype(np.float32).view(np.complex64)
    return nibbles.decode(nibbles.unpack(stored, count), dtype)


def _encoded(values: Array, dtype: DType) -> Array:
    if dtype is DType.HIFLOAT8:
        return hifloat8.encode(kit.convert(values, np.dtype(np.float32)))
    if dtype is DType.COMPLEX32:
        parts = values.astype(np.complex64).ravel().view(np.float32)
        return parts.astype(np.float16).view(np.uint32)
    return nibbles.pack(values if dtype is DType.INT4 else nibbles.encode(values, dtype))


@op(
    "aclnnCast",
    "aclnn_cast.h",
    nibbles.PackableInput("self", _SOURCES, promotes=False),
    kit.DataType("dtype", const=True),
    nibbles.PackableOutput("out", any_shape=True),
    checks=[
        kit.provide("source", _source),
        kit.done_if_empty("self"),
        _has_kernel,
        *(kit.provide(name, kit.given(_known_to_numpy, name)) for name in ("self", "out")),
    ],
    widens=False,
    may_alias=True,
    gaps="4-bit tensors that are not contiguous",
)
def cast(self: Array, dtype: DType, source: TensorInfo) -> Array:
    """Converts each element to dtype. A float loses its fraction, and NaN becomes the integer 0."""
    if source.dtype is dtype:
        return self
    values = (
        _decoded(self, source.dtype, source.size) if source.dtype in _UNKNOWN_TO_NUMPY else self
    )
    if dtype in _UNKNOWN_TO_NUMPY:
        return _encoded(values, dtype)
    if source.dtype.category >= kit.Category.FLOATING and dtype.category is kit.Category.INTEGER:
        return _truncated(values, dtype)
    return values
