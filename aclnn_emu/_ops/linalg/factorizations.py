"""Cholesky, QR and singular value decompositions, with LAPACK's choice of signs."""

import contextlib
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.linalg.systems import LAPACK_TYPES, MATRICES, require_square

_QR_TYPES = LAPACK_TYPES | {DType.FLOAT16}
_COMPLETE, _ONLY_R = 1, 2  # any other mode is the reduced one
_LARGEST_CHOLESKY = 8192
_WIDEST_PADDED = 128  # padding is dear, and in large matrices rounding decides the signs anyway


def _check_cholesky_size(self: TensorInfo) -> None:
    require_square(self)
    if self.shape[-1] > _LARGEST_CHOLESKY:
        raise invalid(f"self is {self}; a matrix may have at most {_LARGEST_CHOLESKY} rows")


@op(
    "aclnnLinalgCholesky",
    "aclnn_linalg_cholesky.h",
    Input("self", kit.FLOATS, ranks=MATRICES),
    kit.Bool("upper"),
    Output("out", kit.FLOATS),
    checks=[
        kit.only_on(kit.SINCE_A2),
        kit.same_dtype("self", "out"),
        kit.same_format("self", "out"),
        kit.plain_format("self"),
        kit.same_shape("self", "out"),
        kit.done_if_empty("self"),
        _check_cholesky_size,
    ],
    masks="self",
    products=kit.A2_AND_A3,
)
def cholesky(self: Array, upper: bool) -> Array:
    """The triangular factor of each positive definite matrix."""
    with contextlib.suppress(np.linalg.LinAlgError):
        factors: Array = np.linalg.cholesky(self, upper=upper)
        if (np.linalg.diagonal(factors) > 0).all():  # LAPACK may let NaN pass
            return np.where(np.isinf(factors), np.nan, factors)  # x * (1 / sqrt(x)): cholesky.h
    # The kernel asserts that each pivot is positive: op_kernel/cholesky.h
    message = "a matrix of self is not positive definite"
    raise kit.device_error(message, kit.rules.OPERATOR_UNSPECIFIED)


def _check_qr(self: TensorInfo, mode: int, Q: TensorInfo, R: TensorInfo) -> None:
    *batch, rows, columns = self.shape
    inner = rows if mode == _COMPLETE else min(rows, columns)
    kit.require_shape(Q, (0,) if mode == _ONLY_R else (*batch, rows, inner))
    kit.require_shape(R, (*batch, inner, columns))
    for each in (Q, R):
        kit.require_result_format(self, each)


_QR_INPUT = Input("self", _QR_TYPES, ranks=MATRICES)
_FACTORS = Output("Q", _QR_TYPES), Output("R", _QR_TYPES)


@op(
    "aclnnLinalgQr",
    "",
    _QR_INPUT,
    kit.Value("mode"),
    *_FACTORS,
    checks=[_check_qr],
    if_null=kit.Status.INNER_NULLPTR,
    products=kit.FROM_910_TO_A3,
)
def qr(self: Array, mode: int) -> Any:
    """QR decomposition: reduced (mode 0), complete (1) or only R (2)."""
    if mode == _ONLY_R:
        return None, np.linalg.qr(self, "r")
    return np.linalg.qr(self, "complete" if mode == _COMPLETE else "reduced")


qr.variant(
    "aclnnQr",
    header="aclnn_qr.h",
    parameters=(_QR_INPUT, kit.Bool("some"), *_FACTORS),
    checks=[kit.provide("mode", lambda some: 0 if some else _COMPLETE), _check_qr],
    products=kit.SINCE_910,
    summary="QR decomposition: reduced if some is true.",
)


def _check_svd(
    input: TensorInfo,
    fullMatrices: bool,
    computeUV: bool,
    sigma: TensorInfo,
    u: TensorInfo,
    v: TensorInfo,
) -> None:
    *batch, rows, columns = input.shape
    inner = min(rows, columns)
    kit.require_shape(sigma, (*batch, inner))
    for each, size in ((u, rows), (v, columns)) if computeUV else ():
        kit.require_shape(each, (*batch, size, size if fullMatrices else inner))


def _empty_unless_wanted(
    u: TensorInfo, v: TensorInfo, computeUV: bool, planning: kit.Planning
) -> list[TensorInfo]:
    """They cannot be null, so any tensor may stand in for both: aclnn_svd.cpp."""
    nothing = kit.Layout((0,), (1,), 0, u.dtype, kit.ND, (0,))
    return [each if computeUV else planning.rebind(each.name, nothing) for each in (u, v)]


def _decompose(matrix: Array, is_full: bool) -> tuple[Array, Array, Array]:
    """Either sign of a singular vector is right. These are mostly PyTorch's.

    Signs depend on the precision, which NumPy would raise, and on whether a wide matrix is first
    factored as LQ. LAPACK does that from 11:6, PyTorch's MKL from 20:1; zero rows put it off.
    """
    from scipy import linalg

    rows, columns = matrix.shape
    if not 11 * rows // 6 <= columns < min(20 * rows, _WIDEST_PADDED) or columns < rows + 2:
        return linalg.svd(matrix, is_full)
    added = min(6 * columns // 11 + 2, columns - 1) - rows
    u, sigma, v_adjoint = linalg.svd(np.pad(matrix, ((0, added), (0, 0))))
    own = u[:rows].any(0)  # the added rows keep to themselves
    order = np.argsort(np.pad(~own, (0, columns - len(own)), constant_values=True), stable=True)
    return u[:rows, own], sigma[own], v_adjoint[order[: columns if is_full else rows]]


@op(
    "aclnnSvd",
    "aclnn_svd.h",
    Input("input", LAPACK_TYPES, ranks=MATRICES),
    kit.Bool("fullMatrices", const=True),
    kit.Bool("computeUV", const=True),
    Output("sigma", LAPACK_TYPES),
    Output("u", LAPACK_TYPES),
    Output("v", LAPACK_TYPES),
    checks=[
        kit.same_dtype("input", "sigma", "u", "v"),
        _check_svd,
        kit.done_if_empty("input"),
        kit.provide(("u", "v"), _empty_unless_wanted),
    ],
    products=kit.SINCE_A2,
)
def svd(input: Array, fullMatrices: bool, computeUV: bool) -> tuple[Any, Any, Any]:
    """Singular value decomposition. v is not transposed."""
    # LAPACK may never finish on infinities.
    is_finite = np.isfinite(input).all((-2, -1), keepdims=True)
    matrices, poison = np.where(is_finite, input, 0), np.where(is_finite, 1, np.nan)
    if not computeUV:
        return np.linalg.svdvals(matrices) * poison[..., 0], None, None
    each = np.vectorize(_decompose, signature="(m,n),()->(m,a),(k),(b,n)")
    u, sigma, v_adjoint = each(matrices, fullMatrices)
    return sigma * poison[..., 0], u * poison, v_adjoint.mT.conj() * poison
