"""Scales down the slices of a tensor whose norm exceeds a limit."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_GUARD = 1e-7  # added to the norm that divides
_LEAST_NORM = 1e-12  # instead, on the 950: renorm_dag.h


def _limited(x: Array, p: float, axis: int, limit: float, dtype: DType, chip: kit.Chip) -> Array:
    others = tuple(each for each in range(x.ndim) if each != axis)
    slices = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    norms = np.linalg.vector_norm(slices.astype(np.float64), axis=1, ord=p)
    if chip.has_register_kernels:  # so one NaN spreads over its slice
        norms = np.maximum(norms, _LEAST_NORM)
        scales = np.minimum(norms, limit) / norms
    else:  # the kernel gives them in the dtype of the data: renorm.cpp
        scales = kit.rounded(np.where(norms > limit, limit / (norms + _GUARD), 1), dtype)
    return np.asarray(x * np.expand_dims(scales.astype(x.dtype), others))


@op(
    "aclnnRenorm",
    "aclnn_renorm.h",
    Input("self", kit.FLOATS, ranks=range(2, 9)),
    kit.ScalarInput("p"),
    kit.Axis("dim"),
    kit.ScalarInput("maxNorm"),
    Output("out", kit.FLOATS, shape="self"),
    checks=[
        kit.same_dtype("self", "out"),
        kit.same_format("self", "out"),
        kit.not_negative("p"),
        kit.not_negative("maxNorm"),
    ],
    products=kit.SINCE_910,
    may_alias=True,
)
def renorm(
    self: Array, p: Array, dim: int, maxNorm: Array, promoted: DType, chip: kit.Chip
) -> Array:
    """Limits the p-norm of each slice along one axis."""
    return _limited(self, float(p), dim, float(maxNorm), promoted, chip)


renorm.in_place()


def _not_fractal(table: TensorInfo, indices: TensorInfo) -> None:
    for each in (table, indices):
        if each.format_name == "FRACTAL_NZ":
            raise invalid(f"{each.name} has the private format FRACTAL_NZ")


@op(
    "aclnnEmbeddingRenorm",
    "aclnn_embedding_renorm.h",
    kit.InOut("selfRef", kit.FLOATS, alias="table", ranks=[2]),
    kit.Indices("indices"),
    kit.Real("maxNorm"),
    kit.Real("normType"),
    checks=[
        _not_fractal,
        kit.done_if_empty("table", "indices"),
        kit.copies_onto_itself("table"),  # aclnn_embedding_renorm.cpp
    ],
    products=kit.SINCE_910,
    widens=False,
)
def embedding_renorm(
    table: Array,
    indices: Array,
    maxNorm: float,
    normType: float,
    promoted: DType,
    chip: kit.Chip,
    launch: kit.Launch,
    into: Array | None,
) -> Array:
    """Limits the p-norm of the rows that the indices name, in place."""
    rows = np.unique(kit.checked("indices", indices, len(table)))
    out = table.copy() if into is None else into
    limit = np.inf if np.isnan(maxNorm) else maxNorm  # aclnn_embedding_renorm.cpp
    out[rows] = _limited(kit.widened(table[rows]), normType, 0, limit, promoted, chip)
    starts, row = rows * table.strides[0], table[0]
    launch.narrow("selfRef", starts, row.shape, row.strides, itemsize=row.itemsize, reads=True)
    return out
