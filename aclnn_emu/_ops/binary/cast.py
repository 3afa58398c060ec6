"""Conversion between dtypes."""

import numpy as np

from aclnn_emu._nn.parameters import require_dtype
from aclnn_emu._ops.binary import hifloat8, nibbles
from aclnn_emu._ops.binary.operands import EVERY_NUMBER, as_bits, elementwise
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Category,
    DataType,
    DType,
    convert,
    done_if_empty,
    dtypes,
    invalid,
    left_out,
    refused,
    require_shape,
)

_FLOAT8 = dtypes("HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN")
_FLOAT4 = dtypes("FLOAT4_E2M1 FLOAT4_E1M2")
_EARLIEST = EVERY_NUMBER - {DType.BF16}
_SOURCES = dict.fromkeys(("310P", "310B", "910"), _EARLIEST) | {
    "*": EVERY_NUMBER,
    "950": EVERY_NUMBER | _FLOAT8 | _FLOAT4 | {DType.COMPLEX32},
}
_TARGETS = _SOURCES | {"950": _SOURCES["950"] | {DType.INT4}}

# The dtypes that convert only to and from certain others.
_PARTNERS = {
    DType.COMPLEX32: dtypes("FLOAT16 COMPLEX64"),
    DType.INT4: dtypes("INT32"),
    **dict.fromkeys(_FLOAT8, FLOATS | _FLOAT4),
    **dict.fromkeys(_FLOAT4, FLOATS | _FLOAT8),
}
_UNKNOWN_TO_NUMPY = dtypes("COMPLEX32 HIFLOAT8 INT4") | _FLOAT4


def _dtype_and_shape(a: Arguments) -> None:
    require_dtype("dtype", a.dtype, _TARGETS, a.family)
    self, out = nibbles.described(a.self), nibbles.described(a.out)
    require_shape("out", out, self.shape)
    if out.dtype is DType.INT4 and not self.is_contiguous:
        raise invalid(f"self has strides {list(self.strides)}; for INT4 it must be contiguous")
    if out.dtype is DType.INT4 and self.size and (self.shape or (1,))[-1] % 2:
        raise invalid(f"self is {self}; for INT4 its last size must be even")
    a.source, a.count = self.dtype, self.size


def _has_kernel(a: Arguments) -> None:
    source, target = a.self.dtype, a.dtype
    if a.out.dtype is not target:
        raise refused(f"out has dtype {a.out.dtype}; it must be the dtype argument, {target}")
    for one, other in ((source, target), (target, source)):
        if one in _PARTNERS and other not in _PARTNERS[one] | {one}:
            partners = ", ".join(map(str, sorted(_PARTNERS[one])))
            raise refused(f"{source} does not convert to {target}; {one} pairs with: {partners}")
    for layout in (a.self, a.out):
        if layout.dtype.bits == 4 and not layout.is_contiguous:
            raise left_out(f"a tensor of {layout.dtype} that is not contiguous")


def _unknown_dtypes_as_bits(a: Arguments) -> None:
    for name in ("self", "out"):
        if a[name].dtype in _UNKNOWN_TO_NUMPY:
            setattr(a, name, as_bits(a[name]))


def _truncated(values: Array, target: DType) -> Array:
    """NaN gives 0. The rest saturates at 32 or 64 bits, of which a narrow target keeps some."""
    is_narrow = target.bits < 32
    wide = np.dtype("i4" if is_narrow else "i8" if target is DType.UINT32 else target.storage)
    limits = np.iinfo(wide)
    values = values.real if values.dtype.kind == "c" else values
    values = convert(values, np.dtype(np.float32)) if values.itemsize < 4 else values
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
        return hifloat8.encode(convert(values, np.dtype(np.float32)))
    if dtype is DType.COMPLEX32:
        parts = values.astype(np.complex64).ravel().view(np.float32)
        return parts.astype(np.float16).view(np.uint32)
    return nibbles.pack(values if dtype is DType.INT4 else nibbles.encode(values, dtype))


@elementwise(
    "aclnnCast",
    "aclnn_cast.h",
    nibbles.PackableInput("self", _SOURCES, promotes=False),
    DataType("dtype", const=True),
    nibbles.PackableOutput("out"),
    rules=[
        _dtype_and_shape,
        done_if_empty("self"),
        _has_kernel,
        _unknown_dtypes_as_bits,
    ],
    widens=False,
    blockwise=False,
    gaps="4-bit tensors that are not contiguous",
)
def cast(self: Array, dtype: DType, *, source: DType, count: int) -> Array:
    """Converts each element to dtype. A float loses its fraction, and NaN becomes the integer 0."""
    if source is dtype:
        return self
    values = _decoded(self, source, count) if source in _UNKNOWN_TO_NUMPY else self
    if dtype in _UNKNOWN_TO_NUMPY:
        return _encoded(values, dtype)
    if source.category >= Category.FLOATING and dtype.category is Category.INTEGER:
        return _truncated(values, dtype)
    return values
