"""How a card's cast turns floats into integers, by itself or as an operator's last step."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, TensorInfo


def loses_fraction(source: DType, target: DType) -> bool:
    return source.category >= kit.Category.FLOATING and target.category is kit.Category.INTEGER


def saturated(values: Array, target: DType) -> Array:
    """NaN gives 0. The rest saturates at 32 or 64 bits, of which a narrow target keeps some."""
    is_narrow = target.bits < 32
    wide = np.dtype("i4" if is_narrow else "i8" if target is DType.UINT32 else target.storage)
    limits = np.iinfo(wide)
    values = values.real if values.dtype.kind == "c" else values
    values = kit.convert(values, np.dtype(np.float32)) if values.itemsize < 4 else values
    low, high = float(limits.min), float(limits.max + 1)
    whole = np.asarray(values.astype(wide))
    if not low <= values.min() <= values.max() < high:
        whole[values < low] = limits.min
        whole[values >= high] = limits.max
        whole[np.isnan(values)] = 0
        if target is DType.UINT8:  # goes by way of INT64 (cast_struct.h), whose low byte is then 0
            whole[(values >= high) & (values < 2.0**63)] = 0
    return whole


def cast_for(out: TensorInfo, values: Array, promoted: DType) -> Array:
    """A result in the promoted dtype, for an output that may have any other."""
    values = kit.as_promoted(values, promoted, out)
    return saturated(values, out.dtype) if loses_fraction(promoted, out.dtype) else values
