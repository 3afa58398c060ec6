"""Between coordinates, angles and complex numbers."""

import numpy as np

from aclnn_emu._base.products import SINCE_A2_AND_310P
from aclnn_emu._ops.binary.operands import (
    as_bits,
    as_promoted,
    elementwise,
    on_950,
    one_plain_format,
    result,
)
from aclnn_emu._ops.old_kit import (
    BOOL,
    COMPLEX,
    REALS,
    Arguments,
    Array,
    DType,
    Input,
    Layout,
    done_if_empty,
    dtypes,
    int_to_float,
    invalid,
    promote,
    same_dtype,
)

_PARTS = dtypes("FLOAT16 FLOAT DOUBLE")
_ONE_FORMAT = on_950(one_plain_format("self", "other", "out"))


@elementwise(
    "aclnnAtan2",
    "aclnn_atan2.h",
    Input("self", REALS | BOOL),
    Input("other", REALS | BOOL),
    result(casts=False),
    promotion=int_to_float,
)
def atan2(
    self: Array, other: Array, *, promoted: DType, out: Layout, into: Array | None = None
) -> Array:
    """The angle of the point whose y is self and whose x is other."""
    return as_promoted(np.arctan2(self, other, into), promoted, out)


atan2.in_place(Input("other", REALS | BOOL, const=False))


def _out_pairs_the_parts(a: Arguments) -> None:
    paired = promote(a.promoted, DType.COMPLEX32)
    if a.out.dtype is not paired:
        raise invalid(f"out has dtype {a.out.dtype}; for parts in {a.promoted} it must be {paired}")
    if paired is DType.COMPLEX32:
        a.out = as_bits(a.out)


def _paired(real: Array, imag: Array, out: Layout) -> Array:
    """Side by side in memory, since real + 1j * imag turns an infinite part into NaN."""
    return np.stack(np.broadcast_arrays(real, imag), -1).ravel().view(out.numpy_dtype)


@elementwise(
    "aclnnComplex",
    "aclnn_complex.h",
    Input("real", _PARTS, alias="self"),
    Input("imag", _PARTS, alias="other"),
    result(COMPLEX | {DType.COMPLEX32}, casts=False),
    rules=[
        done_if_empty("self", "other"),
        same_dtype("self", "other"),
        _ONE_FORMAT,
        _out_pairs_the_parts,
    ],
    widens=False,
)
def from_parts(real: Array, imag: Array, *, out: Layout) -> Array:
    """Complex numbers from their real and imaginary parts."""
    return _paired(real, imag, out)


@elementwise(
    "aclnnPolar",
    "aclnn_polar.h",
    Input("input", {DType.FLOAT}, alias="self"),
    Input("angle", {DType.FLOAT}, alias="other"),
    result({DType.COMPLEX64}, casts=False),
    rules=[_ONE_FORMAT],
    products=SINCE_A2_AND_310P,
)
def polar(modulus: Array, angle: Array, *, out: Layout) -> Array:
    """Complex numbers from their moduli and angles."""
    return _paired(modulus * np.cos(angle), modulus * np.sin(angle), out)
