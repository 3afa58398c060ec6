"""Whether all elements, or any, are non-zero."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import EVERY_PRODUCT
from aclnn_emu._ops.old_kit import (
    BOOL,
    REALS,
    Array,
    Axes,
    Bool,
    Input,
    Ints,
    Output,
    Shape,
    dtypes,
    op,
    plain_format,
)
from aclnn_emu._ops.reduction.axes import (
    exactly_reduced,
    loosely_reduced,
    merge_repeated_axes,
    select_axes,
)
from aclnn_emu._ops.reduction.conditions import without_bf16_on_310b


@op(
    "aclnnAll",
    "aclnn_all.h",
    Input("self", without_bf16_on_310b(REALS | BOOL)),
    Axes("dim"),
    Bool("keepdim", alias="keep"),
    Output("out", dtypes("BOOL UINT8")),
    rules=[plain_format("self"), select_axes, exactly_reduced("out")],
    products=EVERY_PRODUCT,
)
def all_along(self: Array, *_: Any, axes: Shape) -> Any:
    """Whether every element is non-zero, over some axes, or over all if none is named."""
    return np.all(self, axes)


def _any_along(self: Array, *_: Any, axes: Shape) -> Any:
    """Whether some element is non-zero, over some axes, or over all if none is named."""
    return np.any(self, axes) if self.size else False


all_along.variant(
    "aclnnAny",
    Ints("dim"),
    header="aclnn_any.h",
    body=_any_along,
    rules=[merge_repeated_axes, select_axes, loosely_reduced("out")],
)
