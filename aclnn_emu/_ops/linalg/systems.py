"""Triangular systems, inverses and determinants."""

import contextlib
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.conditions import writes_nothing_if_empty
from aclnn_emu._ops.unary.final_cast import ANY_INEXACT, has_final_cast

LAPACK_TYPES = kit.dtypes("FLOAT DOUBLE") | kit.COMPLEX
MATRICES = range(2, 9)


def _substitute(lower: Array, x: Array, has_unit_diagonal: bool) -> None:
    """Solves in place, by halves: the work is in matrix products over the whole batch."""
    half = lower.shape[-1] // 2
    if half:
        _substitute(lower[..., :half, :half], x[..., :half, :], has_unit_diagonal)
        x[..., half:, :] -= lower[..., half:, :half] @ x[..., :half, :]
        _substitute(lower[..., half:, half:], x[..., half:, :], has_unit_diagonal)
    elif not has_unit_diagonal:
        x /= lower


def require_square(matrices: TensorInfo) -> None:
    if matrices.rank < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise invalid(
            f"{matrices.name} is {matrices}; its last two dimensions must form square matrices"
        )


def _check_system(
    self: TensorInfo, A: TensorInfo, unitriangular: bool, xOut: TensorInfo, mOut: TensorInfo | None
) -> None:
    require_square(A)
    batch = kit.broadcast(self.shape[:-2], A.shape[:-2])
    if self.shape[-2] != A.shape[-1] or batch is None:
        raise invalid(
            f"self is {self} and A is {A}; they need equally many rows, "
            "and batches that broadcast together"
        )
    kit.require_shape(xOut, batch + self.shape[-2:])
    kit.require_shape(mOut, batch + A.shape[-2:])
    kit.stop_if_empty(self, A)
    if unitriangular and self.dtype is not DType.FLOAT:
        raise invalid(f"self has dtype {self.dtype}; with unitriangular it must be FLOAT")
    for source, out in ((self, xOut), (A, mOut)):
        if out and out.shape == source.shape:  # a broadcast gives ND
            kit.require_result_format(source, out)


def _warn_of_misreading(A: Array, transpose: bool, unitriangular: bool, launch: kit.Launch) -> None:
    if transpose and np.iscomplexobj(A) and A.imag.any():  # as `adjoint`: triangular_solve.cpp
        launch.warn_of_product("A is complex; with transpose a card also conjugates it")
    if unitriangular and not np.isfinite(np.linalg.diagonal(A)).all():
        # It replaces the diagonal by arithmetic: aclnn_triangular_solve.cpp
        launch.warn_of_product("the diagonal of A is not finite; a card then gives NaN")


@op(
    "aclnnTriangularSolve",
    "aclnn_triangular_solve.h",
    Input("self", LAPACK_TYPES, ranks=MATRICES),
    Input("A", LAPACK_TYPES, ranks=MATRICES),
    kit.Bool("upper"),
    kit.Bool("transpose"),
    kit.Bool("unitriangular"),
    Output("xOut", LAPACK_TYPES),
    Output("mOut", LAPACK_TYPES, optional=True, broadcasts=True),
    checks=[kit.same_dtype("self", "A", "xOut", "mOut"), _check_system],
    if_null=kit.Status.INNER_NULLPTR,
    masks="A",
    products=kit.SINCE_910,
)
def triangular_solve(
    self: Array,
    A: Array,
    upper: bool,
    transpose: bool,
    unitriangular: bool,
    xOut: TensorInfo,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """Solves A x = self for a triangular A. mOut gets all of A, broadcast."""
    _warn_of_misreading(A, transpose, unitriangular, launch)
    triangle = A.mT if transpose else A
    # Reversing rows and columns turns an upper triangle into a lower one.
    order = slice(None, None, -1 if upper != transpose else 1)
    x = np.broadcast_to(self, xOut.shape)[..., order, :].copy()
    _substitute(np.ascontiguousarray(triangle[..., order, order]), x, unitriangular)
    return x[..., order, :], A


@op(
    "aclnnInverse",
    "aclnn_inverse.h",
    Input("self", LAPACK_TYPES | {DType.FLOAT16}),
    Output("out", ANY_INEXACT, coded=True),
    checks=[
        kit.castable("self", "out"),
        kit.same_shape("self", "out"),
        kit.done_if_empty("self"),
        kit.given(require_square, "self"),
        kit.require_cast_kernel,
        has_final_cast,
    ],
    promotion=lambda combined: kit.promote(combined, DType.FLOAT),
    products=kit.SINCE_A2,
)
def inverse(self: Array, launch: kit.Launch) -> Array:
    """The inverse of each matrix."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return np.linalg.inv(self)
    launch.warn(
        kit.rules.OPERATOR_UNSPECIFIED, "a matrix of self is singular; its result is NaN here"
    )
    results = np.full_like(self, np.nan)
    for position in np.ndindex(self.shape[:-2]):  # NumPy refuses a whole batch for one matrix
        with contextlib.suppress(np.linalg.LinAlgError):
            results[position] = np.linalg.inv(self[position])
    return results


def _one_for_each_matrix(*names: str) -> list[kit.Function]:
    def shapes(*outputs: TensorInfo, self: TensorInfo) -> None:
        require_square(self)
        for each in outputs:
            kit.require_shape(each, self.shape[:-2])

    casts = [kit.castable("self", name) for name in names]
    return [*casts, kit.given(shapes, *names), writes_nothing_if_empty("self", *names)]


@op(
    "aclnnSlogdet",
    "aclnn_slogdet.h",
    Input("self", LAPACK_TYPES),
    Output("signOut", LAPACK_TYPES),
    Output("logOut", LAPACK_TYPES),
    checks=_one_for_each_matrix("signOut", "logOut"),
    max_rank=kit.ANY_RANK,
)
def slogdet(self: Array) -> Any:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return np.linalg.slogdet(self)


@op(
    "aclnnLogdet",
    "aclnn_logdet.h",
    Input("self", LAPACK_TYPES),
    Output("out", LAPACK_TYPES),
    checks=_one_for_each_matrix("out"),
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_910,
)
def logdet(self: Array) -> Any:
    """The logarithm of each determinant: NaN for a negative one."""
    sign, magnitude = np.linalg.slogdet(self)
    return np.log(sign) + magnitude
