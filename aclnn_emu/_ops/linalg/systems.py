"""Triangular systems, inverses and determinants."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_A2
from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    COMPLEX,
    Arguments,
    Array,
    Bool,
    Constraint,
    DType,
    Input,
    Launch,
    Layout,
    Output,
    broadcast,
    castable,
    done_if_empty,
    dtypes,
    invalid,
    op,
    require_shape,
    same_dtype,
    same_shape,
)
from aclnn_emu._ops.reduction.conditions import ANY_RANK, require_square, unwritten_if_empty

LAPACK_TYPES = dtypes("FLOAT DOUBLE") | COMPLEX
MATRICES = range(2, 9)


def nan_where_it_fails(
    function: Callable[[Array], Array], matrices: Array, launch: Launch, why: str
) -> Array:
    """NumPy refuses a whole batch for one matrix, so then each is tried alone."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return function(matrices)
    launch.warn(OPERATOR_UNSPECIFIED, f"a matrix of self is {why}; its result is NaN here")
    results = np.full_like(matrices, np.nan)
    for position in np.ndindex(matrices.shape[:-2]):
        with contextlib.suppress(np.linalg.LinAlgError):
            results[position] = function(matrices[position])
    return results


def _substitute(lower: Array, x: Array, has_unit_diagonal: bool) -> None:
    """Solves in place, by halves: the work is in matrix products over the whole batch."""
    half = lower.shape[-1] // 2
    if half:
        _substitute(lower[..., :half, :half], x[..., :half, :], has_unit_diagonal)
        x[..., half:, :] -= lower[..., half:, :half] @ x[..., :half, :]
        _substitute(lower[..., half:, half:], x[..., half:, :], has_unit_diagonal)
    elif not has_unit_diagonal:
        x /= lower


def _check_system(a: Arguments) -> None:
    require_square("A", a.A)
    if a.unitriangular and a.self.dtype is not DType.FLOAT:
        raise invalid(f"self has dtype {a.self.dtype}; with unitriangular it must be FLOAT")
    batch = broadcast(a.self.shape[:-2], a.A.shape[:-2])
    if a.self.shape[-2] != a.A.shape[-1] or batch is None:
        raise invalid(
            f"self is {a.self} and A is {a.A}; they need equally many rows, "
            "and batches that broadcast together"
        )
    require_shape("xOut", a.xOut, batch + a.self.shape[-2:])
    if a.mOut is not None:
        require_shape("mOut", a.mOut, batch + a.A.shape[-2:])


@op(
    "aclnnTriangularSolve",
    "aclnn_triangular_solve.h",
    Input("self", LAPACK_TYPES, ranks=MATRICES),
    Input("A", LAPACK_TYPES, ranks=MATRICES),
    Bool("upper"),
    Bool("transpose"),
    Bool("unitriangular"),
    Output("xOut", LAPACK_TYPES),
    Output("mOut", LAPACK_TYPES, optional=True),
    rules=[same_dtype("self", "A", "xOut", "mOut"), _check_system, done_if_empty("self", "A")],
    products=SINCE_910,
)
def triangular_solve(
    self: Array, matrix: Array, upper: bool, transpose: bool, unitriangular: bool, *, xOut: Layout
) -> tuple[Array, Array]:
    """Solves A x = self for a triangular A. mOut gets all of A, broadcast."""
    triangle = matrix.mT if transpose else matrix
    # Reversing rows and columns turns an upper triangle into a lower one.
    order = slice(None, None, -1 if upper != transpose else 1)
    x = np.broadcast_to(self, xOut.shape)[..., order, :].copy()
    _substitute(np.ascontiguousarray(triangle[..., order, order]), x, unitriangular)
    return x[..., order, :], matrix


def _square(a: Arguments) -> None:
    require_square("self", a.self)


@op(
    "aclnnInverse",
    "aclnn_inverse.h",
    Input("self", LAPACK_TYPES | {DType.FLOAT16}),
    Output("out", ALL_FLOATS | COMPLEX),
    rules=[castable("self", "out"), same_shape("self", "out"), done_if_empty("self"), _square],
    products=SINCE_A2,
)
def inverse(self: Array, *, launch: Launch) -> Array:
    """The inverse of each matrix."""
    return nan_where_it_fails(np.linalg.inv, self, launch, "singular")


def _one_for_each_matrix(*outputs: str) -> list[Constraint]:
    def shapes(a: Arguments) -> None:
        for name in outputs:
            require_shape(name, a[name], a.self.shape[:-2])

    casts = [castable("self", name) for name in outputs]
    return [*casts, _square, shapes, unwritten_if_empty("self", *outputs)]


@op(
    "aclnnSlogdet",
    "aclnn_slogdet.h",
    Input("self", LAPACK_TYPES),
    Output("signOut", LAPACK_TYPES),
    Output("logOut", LAPACK_TYPES),
    rules=_one_for_each_matrix("signOut", "logOut"),
    max_rank=ANY_RANK,
)
def slogdet(self: Array) -> Any:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return np.linalg.slogdet(self)


@op(
    "aclnnLogdet",
    "aclnn_logdet.h",
    Input("self", LAPACK_TYPES),
    Output("out", LAPACK_TYPES),
    rules=_one_for_each_matrix("out"),
    max_rank=ANY_RANK,
    products=SINCE_910,
)
def logdet(self: Array) -> Any:
    """The logarithm of each determinant: NaN for a negative one."""
    sign, magnitude = np.linalg.slogdet(self)
    return np.log(sign) + magnitude
