"""Distances between the rows of matrices."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.axes import sum_along
from aclnn_emu._ops.reduction.conditions import as_float
from aclnn_emu._ops.reduction.norms import p_norm

_NOT_BF16 = kit.dtypes("FLOAT FLOAT16")
_BLOCK_ELEMENTS = 1 << 18
_WITHOUT_MATMUL = 2
_CODE_FOR_INFINITY = -1  # as the p of the gradient
# How much of a long row fits the 950's buffer, by bits: cdist_tiling_arch35.cpp
_CHUNK = {32: 15864, 16: 15856}


def _differences(x1: Array, x2: Array) -> Iterator[tuple[slice, Array]]:
    """Each row of x1 less all rows of its matrix in x2, in blocks, since the whole is cubic."""
    # Only the numbers of the matrices are broadcast, never their elements.
    numbers = (np.arange(math.prod(x.shape[:-2])).reshape(x.shape[:-2]) for x in (x1, x2))
    first, second = (each.ravel() for each in np.broadcast_arrays(*numbers))
    x1, x2 = (x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:]) for x in (x1, x2))
    count = len(first) * x1.shape[1]
    step = max(1, _BLOCK_ELEMENTS // (x2.shape[1] * max(1, x1.shape[2], x2.shape[2])))
    for start in range(0, count, step):
        pairs, rows = np.divmod(np.arange(start, min(start + step, count)), x1.shape[1])
        matrices = x2[second[pairs[0] if pairs[0] == pairs[-1] else pairs]]
        yield slice(start, start + step), x1[first[pairs], rows, None] - matrices


def _order_is_not_negative(p: float) -> None:
    if not p >= 0:
        raise invalid(f"p is {p}; it must be at least 0")


def _distances_shape(x1: TensorInfo, x2: TensorInfo) -> Shape:
    batch = kit.broadcast(x1.shape[:-2], x2.shape[:-2])
    if batch is None:
        raise invalid(f"x1 is {x1} and x2 is {x2}, whose batches do not broadcast together")
    return (*batch, x1.shape[-2], x2.shape[-2])


def _rows_are_equally_long(x1: TensorInfo, x2: TensorInfo) -> None:
    if x1.shape[-1] != x2.shape[-1]:
        raise invalid(f"x1 is {x1} and x2 is {x2}; their last dimensions must be equal")


def _check_cdist(
    x1: TensorInfo, x2: TensorInfo, p: float, compute_mode: int, out: TensorInfo
) -> None:
    if abs(p - 2) < 1e-6 and compute_mode != _WITHOUT_MATMUL:
        raise invalid(f"compute_mode is {compute_mode}; with p = 2 it must be {_WITHOUT_MATMUL}")
    if 0 in x1.shape[:-1] + x2.shape[:-1]:
        raise kit.NothingToDo
    kit.require_result_shape(out, _distances_shape(x1, x2))


def _warn_of_whole_chunks(x1: TensorInfo, chip: kit.Chip, planning: kit.Planning) -> None:
    length, chunk = x1.shape[-1], _CHUNK[x1.dtype.bits]
    if chip.has_register_kernels and length > chunk and not length % chunk:
        planning.warn_of_product(
            f"x1 is {x1}; if a row has several whole chunks of {chunk}, the 950 skips the last"
        )


def _distances(differences: Array, p: float) -> Array:
    if p == 0:  # a NaN is not counted, but passed on: cdist_simt.h
        return p_norm(np.sign(differences), 1, (2,))
    return p_norm(differences, p, (2,))


@op(
    "aclnnCdist",
    "aclnn_cdist.h",
    Input("x1", kit.FLOATS, ranks=range(2, 9)),
    Input("x2", kit.FLOATS, ranks=range(2, 9)),
    kit.Real("p", "float"),
    kit.Value("compute_mode"),
    Output("out", kit.FLOATS, ranks=range(2, 9)),
    checks=[
        kit.only_on(kit.SINCE_A2),
        kit.same_dtype("x1", "x2", "out"),
        _rows_are_equally_long,
        _order_is_not_negative,
        _check_cdist,
        _warn_of_whole_chunks,
    ],
    products=kit.SINCE_A2,
)
def cdist(x1: Array, x2: Array, p: float, out: TensorInfo) -> Array:
    """The p-norm distance from each row of x1 to each row of x2."""
    rows = [_distances(each, p) for _, each in _differences(x1, x2)]
    return np.concatenate(rows).reshape(out.shape)


def _check_cdist_backward(
    x1: TensorInfo, x2: TensorInfo, cdist: TensorInfo, p: float, out: TensorInfo
) -> None:
    if p < 0 and p != _CODE_FOR_INFINITY:
        raise invalid(f"p is {p}; it must be at least 0, or {_CODE_FOR_INFINITY} for infinity")
    if 1 not in (x1.shape[-1], x2.shape[-1]):
        _rows_are_equally_long(x1, x2)
    shape = _distances_shape(x1, x2)
    kit.require_shape(cdist, shape)
    kit.stop_if_empty(x1, x2)
    kit.require_result_shape(out, (*shape[:-1], max(x1.shape[-1], x2.shape[-1])))


def _keeps_tiles_on_950(grad: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels and grad.format == kit.FRACTAL_NZ:  # cdist_grad.cpp
        kit.require_result_format(grad, out)


def _terms(grad: Array, differences: Array, distances: Array, p: float, chip: kit.Chip) -> Any:
    """What each distance adds to the gradient of each coordinate.

    Some kernels put zero at a kink and others multiply by it, which shows if grad is not finite:
    cdist_grad_dag.h, cdist_grad_pgeneral.h.
    """
    if p == 0:
        return np.zeros_like(differences) * (grad if chip.has_register_kernels else 1)
    signed, sizes = grad * np.nan_to_num(np.sign(differences)), np.abs(differences)
    if p == 1:
        return signed
    if p == math.inf:  # the kernels subtract, so an infinite distance matches nothing
        return signed * (sizes - distances == 0)
    is_kink = (distances == 0) | ((sizes == 0) & (p < (2 if chip.has_register_kernels else 1)))
    at_kinks = signed * 0 if p == 2 and chip.has_register_kernels else 0
    return np.where(is_kink, at_kinks, signed * (sizes / distances) ** (p - 1))


def _is_rounded(differences: Array, distances: Array, dtype: DType) -> bool:
    """The kernels look for each distance among unrounded differences: cdist_grad_dag.h."""
    largest = np.abs(differences).max(-1, keepdims=True)
    return bool(np.any((largest != distances) & (kit.rounded(largest, dtype) == distances)))


@op(
    "aclnnCdistBackward",
    "aclnn_cdist_backward.h",
    Input("grad", kit.FLOATS, ranks=range(2, 8)),
    Input("x1", kit.FLOATS),
    Input("x2", kit.FLOATS),
    Input("cdist", kit.FLOATS),
    kit.Real("p", "float"),
    Output("out", kit.FLOATS),
    checks=[
        kit.same_dtype("grad", "x1", "x2", "cdist", "out"),
        kit.same_rank("grad", "x1", "x2"),
        kit.same_shape("grad", "cdist"),
        kit.same_shape("x1", "out"),
        _check_cdist_backward,
        _keeps_tiles_on_950,
    ],
    products=kit.SINCE_A2,
)
def cdist_backward(
    grad: Array,
    x1: Array,
    x2: Array,
    distances: Array,
    /,
    p: float,
    promoted: DType,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """The gradient of aclnnCdist with respect to x1."""
    if p == _CODE_FOR_INFINITY:
        if chip.has_buffer_kernels:  # cdist_grad_tiling_arch22.cpp
            launch.warn_of_product(f"p is -1, which the {chip.family} does not read as infinity")
        p = math.inf
    grad, distances = (each.reshape(-1, each.shape[-1], 1) for each in (grad, distances))
    rows, is_lost = [], False
    for block, differences in _differences(x1, x2):
        rows.append(sum_along(_terms(grad[block], differences, distances[block], p, chip), (1,)))
        is_lost |= p == math.inf and _is_rounded(differences, distances[block], promoted)
    if is_lost:
        message = f"p is infinite; a distance that was rounded to {promoted} loses its gradient"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return np.concatenate(rows).reshape(x1.shape)


@op(
    "aclnnPdist",
    "aclnn_pdist.h",
    Input("self", _NOT_BF16, ranks=[2]),
    kit.Real("p", "float"),
    Output("out", _NOT_BF16, shape=lambda self: (math.comb(self.shape[0], 2),)),
    checks=[kit.same_dtype("self", "out"), _order_is_not_negative],
    products=kit.FROM_910_TO_A3,
)
def pdist(self: Array, p: float) -> Array:
    """The p-norm distance between each pair of rows."""
    rows = [p_norm(self[at:] - self[at - 1], p, (1,)) for at in range(1, len(self))]
    return np.concatenate(rows)[:, 0]


def _order(p: kit.ScalarInfo) -> float:
    if (order := as_float(p)) < 0:
        raise invalid(f"pScalar is {order}; it must be at least 0")
    return order


pdist.variant(
    "aclnnPdistForward",
    kit.ScalarInput("pScalar", kit.NUMBERS | kit.WIDE_UNSIGNED, alias="p"),
    header="aclnn_pdist_forward.h",
    body=lambda self, order: pdist(self, order),
    checks=[kit.same_dtype("self", "out"), kit.provide("order", _order)],
    if_null=kit.Status.INNER_NULLPTR,
    summary="aclnnPdist, with p in a scalar.",
)
