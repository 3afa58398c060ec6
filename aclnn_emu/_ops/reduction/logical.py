"""Whether all elements, or any, are non-zero."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.reduction.axes import (
    OVER_DIM,
    Reduction,
    distinct_axes,
    exactly_reduced,
    loosely_reduced,
    reduction,
    repeats_on_950,
)
from aclnn_emu._ops.reduction.conditions import without_bf16_on_310b
from aclnn_emu._ops.relabelling import require_format_of_rank


@op(
    "aclnnAll",
    "aclnn_all.h",
    Input("self", without_bf16_on_310b(kit.REALS | kit.BOOL)),
    kit.Axes("dim"),
    kit.Bool("keepdim", alias="keep"),
    Output("out", kit.dtypes("BOOL UINT8")),
    checks=[kit.plain_format("self"), OVER_DIM, exactly_reduced("out")],
    products=kit.EVERY_PRODUCT,
)
def all_along(self: Array, plan: Reduction) -> Any:
    """Whether every element is non-zero, over some axes, or over all if none is named."""
    return plan.shaped(np.all(self, plan.axes))


def _any_along(self: Array, plan: Reduction) -> Any:
    """Whether some element is non-zero, over some axes, or over all if none is named."""
    return plan.shaped(np.any(self, plan.axes)) if self.size else False


def _any_axes(self: TensorInfo, dim: Shape, keep: bool) -> Reduction:
    return reduction(self, distinct_axes(self, dim), keep, noop=False)


def _takes_format_of_out(self: TensorInfo, plan: Reduction, out: TensorInfo) -> None:
    if self.size:
        require_format_of_rank(out, len(plan.shape))


all_along.variant(
    "aclnnAny",
    kit.Ints("dim"),
    Output("out", kit.dtypes("BOOL UINT8"), broadcasts=True),
    header="aclnn_any.h",
    body=_any_along,
    checks=[
        kit.provide("plan", _any_axes),
        repeats_on_950(kit.Status.INNER_NULLPTR),
        loosely_reduced("out"),
        _takes_format_of_out,
    ],
)
