"""Documented calls that a kernel of the 950 gets wrong. The result here is the documented one.

Each function takes the first list, and each tensor's operands. It returns what goes wrong, if any.
"""

from collections.abc import Callable, Sequence

import numpy as np

from aclnn_emu._ops.kit import Array, DType
from aclnn_emu._ops.strided_views import LOST_UPDATE, strides_fault
from aclnn_emu._ops.tensor_lists import Tensors

Rows = Sequence[Sequence[Array]]
Fault = Callable[[Tensors, Rows], str | None]


def loses_update(x: Tensors, rows: Rows) -> str | None:
    """Without an output, as in foreach_log_inplace_def.cpp, nothing copies the result back."""
    return strides_fault(LOST_UPDATE, *x)


def _scales_something(rows: Rows) -> bool:
    return any(x2.any() for _, x2, _ in rows)


def reads_half_of_alpha(x: Tensors, rows: Rows) -> str | None:
    """foreach_sub_list_simt.h takes the low 16 bits of the FLOAT for a BF16."""
    if x[0].dtype is DType.BF16:
        alpha = rows[0][-1]
        misread = (alpha.view(np.uint32) << 16).view(np.float32)
        if misread != alpha and _scales_something(rows):
            return f"alpha is {alpha:g}, but for BF16 the 950's kernel reads it as {misread:g}"
    return None


def widens_alpha_wrongly(x: Tensors, rows: Rows) -> str | None:
    """foreach_add_list.cpp gives a subnormal the leading 1 of a normal number."""
    alpha, least = rows[0][-1], np.finfo(np.float16).smallest_normal
    if x[0].dtype is DType.FLOAT16 and 0 < abs(alpha) < least and _scales_something(rows):
        misread = alpha + np.copysign(least, alpha)
        return f"alpha is {alpha:g}, but for FLOAT16 the 950's kernel reads it as {misread:g}"
    return None


def rounds_whole_scalar(x: Tensors, rows: Rows) -> str | None:
    """An INT64 passes through FLOAT in foreach_add_scalar_list_regbase.h, and in that of Mul."""
    if x[0].dtype is DType.INT32:
        for position, (values, scalar) in enumerate(rows):
            misread = int(scalar.astype(np.float32))
            if misread != int(scalar) and values.size:
                found = f"scalars[{position}] is {scalar}"
                return f"{found}, but the 950's kernel reads it as {misread}"
    return None


def assumes_one_rank(x: Tensors, rows: Rows) -> str | None:
    """foreach_addcmul_scalar_list_simt.h steps through the shapes by the first one's length."""
    for each in x:
        if each.rank != x[0].rank:
            found = f"{each.name} is {each}, and {x[0].name} is {x[0]}"
            return f"{found}; the 950's kernel miscounts the elements unless all have one rank"
    return None
