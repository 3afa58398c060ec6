"""Between coordinates, angles and complex numbers."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    ONE_PLAIN_FORMAT,
    binary,
    elementwise,
    on_950,
    result,
)
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid
from aclnn_emu._ops.results import copy_can_scatter

_PARTS = kit.dtypes("FLOAT16 FLOAT DOUBLE")
_ONE_FORMAT = on_950(ONE_PLAIN_FORMAT)


def _nan_as_its_sign(y: Array, x: Array) -> tuple[Array, Array]:
    """Where atan2_dag.h picks an angle on an axis, it reads only the other operand's sign bit."""
    hides_y = ((x == 0) & np.signbit(x)) | ((x == np.inf) & np.signbit(y))
    return (
        np.where(np.isnan(y) & hides_y, np.copysign(1, y), y),
        np.where(np.isnan(x) & (y == 0), np.copysign(1, x), x),
    )


@binary(
    "aclnnAtan2",
    "aclnn_atan2.h",
    kit.REALS | kit.BOOL,
    result(casts=False),
    checks=[kit.require_cast_kernel],
    promotion=kit.int_to_float,
)
def atan2(
    y: Array, x: Array, /, promoted: DType, out: TensorInfo, chip: kit.Chip, into: Array | None
) -> Array:
    """The angle of the point whose y is self and whose x is other."""
    hides_nan = chip.has_register_kernels and promoted is not DType.DOUBLE
    if hides_nan and (np.isnan(y).any() or np.isnan(x).any()):
        y, x = _nan_as_its_sign(y, x)
    return kit.as_promoted(np.arctan2(y, x, into), promoted, out)


atan2.in_place(Input("other", kit.REALS | kit.BOOL, const=False))


def _out_pairs_the_parts(out: TensorInfo, promoted: DType, chip: kit.Chip) -> TensorInfo:
    paired = kit.promote(promoted, DType.COMPLEX32)
    if out.dtype is not paired:
        raise invalid(f"out has dtype {out.dtype}; for parts in {promoted} it must be {paired}")
    if paired is DType.COMPLEX32 and not chip.has_split_cores:
        raise kit.refused(f"the parts have dtype FLOAT16; a {chip.family} needs FLOAT or DOUBLE")
    return out.as_bits() if paired is DType.COMPLEX32 else out  # NumPy lacks it


def _paired(real: Array, imag: Array, out: TensorInfo) -> Array:
    """Side by side in memory, since real + 1j * imag turns an infinite part into NaN."""
    pairs = np.stack(np.broadcast_arrays(real, imag), -1)
    return pairs.ravel().view(out.numpy_dtype).reshape(pairs.shape[:-1])


@elementwise(
    "aclnnComplex",
    "aclnn_complex.h",
    Input("real", _PARTS, alias="self"),
    Input("imag", _PARTS, alias="other"),
    result(kit.COMPLEX | {DType.COMPLEX32}, casts=False),
    skips_if_empty="self other",
    checks=[
        kit.same_dtype("self", "other"),
        _ONE_FORMAT,
        copy_can_scatter,
        kit.provide("out", _out_pairs_the_parts),
    ],
    widens=False,
)
def from_parts(real: Array, imag: Array, /, out: TensorInfo) -> Array:
    """Complex numbers from their real and imaginary parts."""
    return _paired(real, imag, out)


@elementwise(
    "aclnnPolar",
    "aclnn_polar.h",
    Input("input", {DType.FLOAT}, alias="self"),
    Input("angle", {DType.FLOAT}, alias="other"),
    result({DType.COMPLEX64}, casts=False),
    checks=[_ONE_FORMAT],
    products=kit.SINCE_A2_AND_310P,
)
def polar(modulus: Array, angle: Array, /, out: TensorInfo) -> Array:
    """Complex numbers from their moduli and angles."""
    return _paired(modulus * np.cos(angle), modulus * np.sin(angle), out)
