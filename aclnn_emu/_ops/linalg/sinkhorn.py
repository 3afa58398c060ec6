"""Balances a matrix by scaling its rows and its columns in turn."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op

_MAX_COLUMNS = 4096
_MAX_ROUNDS = 10_000
_USUAL_TOLERANCE = 1e-4
_EPSILON = 1e-8


def _check_columns(cost: TensorInfo) -> None:
    if cost.shape[1] > _MAX_COLUMNS:
        raise invalid(f"cost is {cost}; at most {_MAX_COLUMNS} columns are allowed")


def _check_uncast(cost: TensorInfo, p: TensorInfo, planning: kit.Planning) -> None:
    if cost.dtype is kit.DType.FLOAT:  # the kernel then writes p itself: aclnn_sinkhorn.cpp
        kit.require_result_dtype(p, cost.dtype)
        if p.size and not p.is_contiguous:
            message = f"p has strides {list(p.strides)}; a card writes it as if it were dense"
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnSinkhorn",
    "aclnn_sinkhorn.h",
    Input("cost", kit.FLOATS, ranks=[2]),
    kit.ScalarInput("tol", optional=True),
    Output("p", kit.FLOATS, shape="cost"),
    checks=[_check_columns, _check_uncast],
    promotion=kit.in_float,
    may_alias=True,
    products=kit.A2_AND_A3,
    gaps=f"more than {_MAX_ROUNDS:,} rounds",
)
def sinkhorn(cost: Array, tol: Array | None, launch: kit.Launch) -> Array:
    """exp(cost), scaled until its rows have equal sums, and its columns too, with a total of 1."""
    matrix, (rows, columns) = np.exp(cost), cost.shape
    by_column = np.ones(columns, cost.dtype)
    limit = _USUAL_TOLERANCE if tol is None else tol
    for _ in range(_MAX_ROUNDS):
        by_row = 1 / rows / (matrix @ by_column + _EPSILON)
        previous, by_column = by_column, 1 / columns / (by_row @ matrix + _EPSILON)
        change = np.abs(previous - by_column).mean()
        if not change > limit:
            break
    if not change <= limit:  # also for NaN, on which the kernel never stops: sinkhorn_update.inc
        message = f"the factors still change by {change:g}; a card goes on until that is within tol"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    result: Array = by_column * matrix * by_row[:, None]
    return result
