"""Scales down the slices of a tensor whose norm exceeds a limit."""

import numpy as np

from aclnn_emu._ops.activation.blocks import widened
from aclnn_emu._ops.activation.checks import NOT_310P, not_negative
from aclnn_emu._ops.kit import (
    FLOATS,
    Arguments,
    Array,
    Axis,
    Indices,
    InOut,
    Input,
    Launch,
    Output,
    Real,
    ScalarInput,
    checked,
    done_if_empty,
    invalid,
    op,
    same_dtype,
    same_format,
)

_GUARD = 1e-7  # added to the norm that divides


def _limited(x: Array, p: float, axis: int, limit: float) -> Array:
    others = tuple(each for each in range(x.ndim) if each != axis)
    slices = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    norms = np.linalg.vector_norm(slices.astype(np.float64), axis=1, ord=p)
    scales = np.where(norms > limit, limit / (norms + _GUARD), 1).astype(x.dtype)
    return np.asarray(x * np.expand_dims(scales, others))


@op(
    "aclnnRenorm",
    "aclnn_renorm.h",
    Input("self", FLOATS, ranks=range(2, 9)),
    ScalarInput("p"),
    Axis("dim"),
    ScalarInput("maxNorm"),
    Output("out", FLOATS, shape="self"),
    rules=[
        same_dtype("self", "out"),
        same_format("self", "out"),
        not_negative("p"),
        not_negative("maxNorm"),
    ],
    products=NOT_310P,
    elementwise=True,
)
def renorm(self: Array, p: Array, dim: int, max_norm: Array) -> Array:
    """Limits the p-norm of each slice along one axis."""
    return _limited(self, float(p), dim, float(max_norm))


renorm.in_place()


def _not_fractal(a: Arguments) -> None:
    for name in ("selfRef", "indices"):
        if a[name].format_name == "FRACTAL_NZ":
            raise invalid(f"{name} has the private format FRACTAL_NZ")


@op(
    "aclnnEmbeddingRenorm",
    "aclnn_embedding_renorm.h",
    InOut("selfRef", FLOATS, ranks=[2]),
    Indices("indices"),
    Real("maxNorm"),
    Real("normType"),
    rules=[_not_fractal, done_if_empty("indices")],
    products=NOT_310P,
    widens=False,
)
def embedding_renorm(
    table: Array,
    indices: Array,
    max_norm: float,
    p: float,
    *,
    launch: Launch,
    into: Array | None = None,
) -> Array:
    """Limits the p-norm of the rows that the indices name, in place."""
    rows = np.unique(checked("indices", indices, len(table)))
    out = table.copy() if into is None else into
    out[rows] = _limited(widened(table[rows]), p, 0, max_norm)
    starts, row = rows * table.strides[0], table[0]
    launch.narrow("selfRef", starts, row.shape, row.strides, itemsize=row.itemsize, reads=True)
    return out
