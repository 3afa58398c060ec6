"""Distances between the rows of matrices."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_emu._base.products import FROM_910_TO_A3, SINCE_A2
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.old_kit import (
    FLOATS,
    NUMBERS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    DType,
    Input,
    NothingToDo,
    Output,
    Real,
    ScalarInput,
    Shape,
    Value,
    broadcast,
    done_if_empty,
    dtypes,
    invalid,
    op,
    refused,
    require_shape,
    rounded,
    same_dtype,
    same_rank,
    same_shape,
)
from aclnn_emu._ops.reduction.conditions import as_float, require_fit
from aclnn_emu._ops.reduction.norms import p_norm

_NOT_BF16 = dtypes("FLOAT FLOAT16")
_BLOCK_ELEMENTS = 1 << 18
_WITHOUT_MATMUL = 2


def _differences(x1: Array, x2: Array) -> Iterator[tuple[slice, Array]]:
    """Each row of x1 less all rows of its matrix in x2, in blocks, since the whole is cubic."""
    batch = np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    count, height, width = math.prod(batch), *x1.shape[-2:]
    rows = np.broadcast_to(x1, (*batch, height, width)).reshape(count * height, 1, width)
    matrices = np.broadcast_to(x2, batch + x2.shape[-2:]).reshape(count, *x2.shape[-2:])
    step = max(1, _BLOCK_ELEMENTS // max(1, matrices[0].size))
    for start in range(0, len(rows), step):
        block = slice(start, min(start + step, len(rows)))
        owners = np.arange(block.start, block.stop) // height
        yield block, rows[block] - matrices[owners[0] if owners[0] == owners[-1] else owners]


def _order_is_not_negative(a: Arguments) -> None:
    if not a.p >= 0:
        raise invalid(f"p is {a.p}; it must be at least 0")


def _distances_shape(a: Arguments) -> Shape:
    batch = broadcast(a.x1.shape[:-2], a.x2.shape[:-2])
    if batch is None:
        raise invalid(f"x1 is {a.x1} and x2 is {a.x2}, whose batches do not broadcast together")
    return (*batch, a.x1.shape[-2], a.x2.shape[-2])


def _rows_are_equally_long(a: Arguments) -> None:
    if a.x1.shape[-1] != a.x2.shape[-1]:
        raise invalid(f"x1 is {a.x1} and x2 is {a.x2}; their last dimensions must be equal")


def _check_cdist(a: Arguments) -> None:
    if abs(a.p - 2) < 1e-6 and a.compute_mode != _WITHOUT_MATMUL:
        raise invalid(f"compute_mode is {a.compute_mode}; with p = 2 it must be {_WITHOUT_MATMUL}")
    if 0 in a.x1.shape[:-1] + a.x2.shape[:-1]:
        raise NothingToDo
    require_fit(a, "out", _distances_shape(a), refused)


@op(
    "aclnnCdist",
    "aclnn_cdist.h",
    Input("x1", FLOATS, ranks=range(2, 9)),
    Input("x2", FLOATS, ranks=range(2, 9)),
    Real("p", "float"),
    Value("compute_mode"),
    Output("out", FLOATS, ranks=range(2, 9)),
    rules=[
        only_on(SINCE_A2),
        same_dtype("x1", "x2", "out"),
        _rows_are_equally_long,
        _order_is_not_negative,
        _check_cdist,
    ],
    products=SINCE_A2,
)
def cdist(x1: Array, x2: Array, p: float, compute_mode: int) -> Array:
    """The p-norm distance from each row of x1 to each row of x2."""
    return np.concatenate([p_norm(each, p, (2,)) for _, each in _differences(x1, x2)])


def _check_cdist_backward(a: Arguments) -> None:
    if a.p == -1:  # the kernel's own code for infinity
        a.p = math.inf
    _order_is_not_negative(a)
    if 1 not in (a.x1.shape[-1], a.x2.shape[-1]):
        _rows_are_equally_long(a)
    shape = _distances_shape(a)
    require_shape("cdist", a.cdist, shape)
    done_if_empty("x1", "x2")(a)
    require_fit(a, "out", (*shape[:-1], max(a.x1.shape[-1], a.x2.shape[-1])), refused)


def _slopes(differences: Array, distances: Array, p: float, dtype: DType) -> Any:
    """Of each distance, with respect to each coordinate. At a kink the slope is zero."""
    if p == 0:
        return np.zeros_like(differences)
    signs, sizes = np.sign(differences), np.abs(differences)
    if p == 1:
        return signs
    if p == math.inf:
        return signs * (rounded(sizes, dtype) == distances)
    return np.where((distances == 0) | (sizes == 0), 0, signs * (sizes / distances) ** (p - 1))


@op(
    "aclnnCdistBackward",
    "aclnn_cdist_backward.h",
    Input("grad", FLOATS, ranks=range(2, 8)),
    Input("x1", FLOATS),
    Input("x2", FLOATS),
    Input("cdist", FLOATS),
    Real("p", "float"),
    Output("out", FLOATS),
    rules=[
        same_dtype("grad", "x1", "x2", "cdist", "out"),
        same_rank("grad", "x1", "x2"),
        same_shape("grad", "cdist"),
        same_shape("x1", "out"),
        _check_cdist_backward,
    ],
    products=SINCE_A2,
)
def cdist_backward(
    grad: Array, x1: Array, x2: Array, distances: Array, p: float, *, promoted: DType
) -> Array:
    """The gradient of aclnnCdist with respect to x1."""
    grad = grad.reshape(-1, 1, grad.shape[-1])
    distances = distances.reshape(len(grad), -1, 1)
    return np.concatenate(
        [
            grad[block] @ _slopes(differences, distances[block], p, promoted)
            for block, differences in _differences(x1, x2)
        ]
    )


def _one_for_each_pair(a: Arguments) -> Shape:
    return (math.comb(a.self.shape[0], 2),)


@op(
    "aclnnPdist",
    "aclnn_pdist.h",
    Input("self", _NOT_BF16, ranks=[2]),
    Real("p", "float"),
    Output("out", _NOT_BF16, shape=_one_for_each_pair),
    rules=[same_dtype("self", "out"), _order_is_not_negative],
    products=FROM_910_TO_A3,
)
def pdist(self: Array, p: float) -> Array:
    """The p-norm distance between each pair of rows."""
    return np.concatenate([p_norm(self[at:] - self[at - 1], p, (1,)) for at in range(1, len(self))])


def _read_order(a: Arguments) -> None:
    a.order = as_float(a.p)
    if a.order < 0:
        raise invalid(f"pScalar is {a.order}; it must be at least 0")


pdist.variant(
    "aclnnPdistForward",
    ScalarInput("pScalar", NUMBERS | WIDE_UNSIGNED, alias="p"),
    header="aclnn_pdist_forward.h",
    body=lambda self, p, *, order: pdist(self, order),
    rules=[same_dtype("self", "out"), _read_order],
    summary="aclnnPdist, with p in a scalar.",
)
