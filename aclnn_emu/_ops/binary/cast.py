"""Conversion between dtypes."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import EVERY_NUMBER
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.results import copy_can_scatter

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


def _dtype_and_shape(self: TensorInfo, dtype: DType, out: TensorInfo, chip: kit.Chip) -> None:
    kit.require_dtype("dtype", dtype, _TARGETS, chip.family)
    kit.require_shape(out, self.shape)
    if out.dtype is DType.INT4 and not self.is_contiguous:
        raise invalid(f"self has strides {list(self.strides)}; for INT4 it must be contiguous")
    if out.dtype is DType.INT4 and self.size and self.rank and self.shape[-1] % 2:
        raise invalid(f"self is {self}; for INT4 its last size must be even")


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


def _bits_if_alike(self: TensorInfo, out: TensorInfo) -> tuple[TensorInfo, TensorInfo]:
    is_copy = self.dtype is out.dtype and self.dtype in kit.CODED
    return (self.as_bits(), out.as_bits()) if is_copy else (self, out)


@op(
    "aclnnCast",
    "aclnn_cast.h",
    Input("self", _SOURCES, promotes=False, coded=True),
    kit.DataType("dtype", const=True),
    Output("out", coded=True),
    checks=[
        _dtype_and_shape,
        kit.done_if_empty("self"),
        _has_kernel,
        copy_can_scatter,
        kit.keeps_format("self", "out"),
        kit.provide(("self", "out"), _bits_if_alike),
    ],
    widens=False,
    may_alias=True,
    gaps="4-bit tensors that are not contiguous",
)
def cast(self: Array) -> Array:
    """Converts each element to dtype. A float loses its fraction, and NaN becomes the integer 0."""
    return self
