"""Cholesky, QR and singular value decompositions, with LAPACK's choice of signs."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import A2_AND_A3, FROM_910_TO_A3, SINCE_910, SINCE_A2
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.linalg.systems import LAPACK_TYPES, MATRICES, nan_where_it_fails
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Bool,
    DType,
    Input,
    Launch,
    Output,
    Value,
    done_if_empty,
    invalid,
    op,
    plain_format,
    require_shape,
    same_dtype,
    same_format,
    same_shape,
)
from aclnn_emu._ops.reduction.conditions import require_square

_QR_TYPES = LAPACK_TYPES | {DType.FLOAT16}
_COMPLETE, _ONLY_R = 1, 2  # any other mode is the reduced one
_LARGEST_CHOLESKY = 8192


def _check_cholesky_size(a: Arguments) -> None:
    require_square("self", a.self)
    if a.self.shape[-1] > _LARGEST_CHOLESKY:
        raise invalid(f"self is {a.self}; a matrix may have at most {_LARGEST_CHOLESKY} rows")


@op(
    "aclnnLinalgCholesky",
    "aclnn_linalg_cholesky.h",
    Input("self", FLOATS, ranks=MATRICES),
    Bool("upper"),
    Output("out", FLOATS),
    rules=[
        only_on(SINCE_A2),
        same_dtype("self", "out"),
        same_format("self", "out"),
        plain_format("self"),
        same_shape("self", "out"),
        done_if_empty("self"),
        _check_cholesky_size,
    ],
    products=A2_AND_A3,
)
def cholesky(self: Array, upper: bool, *, launch: Launch) -> Array:
    """The triangular factor of each positive definite matrix."""
    return nan_where_it_fails(
        lambda batch: np.linalg.cholesky(batch, upper=upper), self, launch, "not positive definite"
    )


def _check_qr(a: Arguments) -> None:
    a.is_complete = not a.some if "some" in a else a.mode == _COMPLETE
    a.wants_q = "some" in a or a.mode != _ONLY_R
    *batch, rows, columns = a.self.shape
    inner = rows if a.is_complete else min(rows, columns)
    require_shape("Q", a.Q, (*batch, rows, inner) if a.wants_q else (0,))
    require_shape("R", a.R, (*batch, inner, columns))


def _qr(self: Array, _: Any, *, is_complete: bool, wants_q: bool) -> Any:
    if not wants_q:
        return None, np.linalg.qr(self, "r")
    return np.linalg.qr(self, "complete" if is_complete else "reduced")


for _name, _header, _mode, _products, _summary in (
    ("aclnnQr", "aclnn_qr.h", Bool("some"), SINCE_910, "reduced if some is true"),
    (
        "aclnnLinalgQr",
        "aclnn_linalg_qr.h",
        Value("mode"),
        FROM_910_TO_A3,
        "reduced (mode 0), complete (1) or only R (2)",
    ),
):
    op(
        _name,
        _header,
        Input("self", _QR_TYPES, ranks=MATRICES),
        _mode,
        Output("Q", _QR_TYPES),
        Output("R", _QR_TYPES),
        rules=[_check_qr],
        products=_products,
        summary=f"QR decomposition: {_summary}.",
    )(_qr)


def _check_svd(a: Arguments) -> None:
    *batch, rows, columns = a.input.shape
    inner = min(rows, columns)
    require_shape("sigma", a.sigma, (*batch, inner))
    for name, size in (("u", rows), ("v", columns)) if a.computeUV else ():
        require_shape(name, a[name], (*batch, size, size if a.fullMatrices else inner))


@op(
    "aclnnSvd",
    "aclnn_svd.h",
    Input("input", LAPACK_TYPES, ranks=MATRICES),
    Bool("fullMatrices", const=True),
    Bool("computeUV", const=True),
    Output("sigma", LAPACK_TYPES),
    Output("u", LAPACK_TYPES),
    Output("v", LAPACK_TYPES),
    rules=[same_dtype("input", "sigma", "u", "v"), _check_svd, done_if_empty("input")],
    products=SINCE_A2,
)
def svd(matrices: Array, is_full: bool, wants_vectors: bool) -> tuple[Any, Any, Any]:
    """Singular value decomposition. v is not transposed."""
    # LAPACK may never finish on infinities.
    is_finite = np.isfinite(matrices).all((-2, -1), keepdims=True)
    matrices, poison = np.where(is_finite, matrices, 0), np.where(is_finite, 1, np.nan)
    if not wants_vectors:
        return np.linalg.svdvals(matrices) * poison[..., 0], None, None
    u, sigma, v_adjoint = np.linalg.svd(matrices, is_full)
    return sigma * poison[..., 0], u * poison, v_adjoint.mT.conj() * poison
