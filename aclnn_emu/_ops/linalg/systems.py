"""Triangular systems, inverses and determinants."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.conditions import writes_nothing_if_empty

LAPACK_TYPES = kit.dtypes("FLOAT DOUBLE") | kit.COMPLEX
MATRICES = range(2, 9)


def nan_where_it_fails(
    function: Callable[[Array], Array], matrices: Array, launch: kit.Launch, why: str
) -> Array:
    """NumPy refuses a whole batch for one matrix, so then each is tried alone."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return function(matrices)
    launch.warn(
        kit.rules.OPERATOR_UNSPECIFIED, f"a matrix of self is {why}; its result is NaN here"
    )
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


def require_square(matrices: TensorInfo) -> None:
    if matrices.rank < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise invalid(
            f"{matrices.name} is {matrices}; its last two dimensions must form square matrices"
        )


def _check_system(
    self: TensorInfo, A: TensorInfo, unitriangular: bool, xOut: TensorInfo, mOut: TensorInfo | None
) -> None:
    require_square(A)
    if unitriangular and self.dtype is not DType.FLOAT:
        raise invalid(f"self has dtype {self.dtype}; with unitriangular it must be FLOAT")
    batch = kit.broadcast(self.shape[:-2], A.shape[:-2])
    if self.shape[-2] != A.shape[-1] or batch is None:
        raise invalid(
            f"self is {self} and A is {A}; they need equally many rows, "
            "and batches that broadcast together"
        )
    kit.require_shape(xOut, batch + self.shape[-2:])
    kit.require_shape(mOut, batch + A.shape[-2:])
    for source, out in ((self, xOut), (A, mOut)):
        if out and out.shape == source.shape and self.size:  # a broadcast gives ND
            kit.require_result_format(source, out)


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
    checks=[
        kit.same_dtype("self", "A", "xOut", "mOut"),
        _check_system,
        kit.done_if_empty("self", "A"),
    ],
    if_null=kit.Status.INNER_NULLPTR,
    masks="A",
    products=kit.SINCE_910,
)
def triangular_solve(
    self: Array, A: Array, upper: bool, transpose: bool, unitriangular: bool, xOut: TensorInfo
) -> tuple[Array, Array]:
    """Solves A x = self for a triangular A. mOut gets all of A, broadcast."""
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
    Output("out", kit.ALL_FLOATS | kit.COMPLEX),
    checks=[
        kit.castable("self", "out"),
        kit.same_shape("self", "out"),
        kit.done_if_empty("self"),
        kit.given(require_square, "self"),
    ],
    products=kit.SINCE_A2,
)
def inverse(self: Array, launch: kit.Launch) -> Array:
    """The inverse of each matrix."""
    return nan_where_it_fails(np.linalg.inv, self, launch, "singular")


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
