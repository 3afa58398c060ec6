"""Sums and running sums."""

import numpy as np

from aclnn_emu._ops.kit import (
    NUMBERS,
    Arguments,
    Array,
    Axes,
    Axis,
    Bool,
    DataType,
    DType,
    Input,
    Output,
    Shape,
    dtype_from,
    invalid,
    op,
    reduced,
)


def _out_has_dtype(a: Arguments) -> None:
    if a.out.dtype is not a.dtype:
        raise invalid(f"out has dtype {a.out.dtype}; it must be the dtype argument, {a.dtype}")


def _all_axes_if_none(a: Arguments) -> None:
    a.dims = a.dims or tuple(range(max(a.self.rank, 1)))


@op(
    "aclnnReduceSum",
    "aclnn_reduce_sum.h",
    Input("self", NUMBERS),
    Axes("dims"),
    Bool("keepDims"),
    DataType("dtype"),
    Output("out", NUMBERS, shape=lambda a: reduced(a.self.shape, a.dims, a.keepDims)),
    rules=[_out_has_dtype, _all_axes_if_none],
    promotion=dtype_from("dtype"),
)
def reduce_sum(self: Array, dims: Shape, keep_dims: bool, dtype: DType) -> Array:
    """Sum over some axes, or over all if none is named."""
    return np.sum(self, dims, self.dtype)


@op(
    "aclnnCumsum",
    "aclnn_cumsum.h",
    Input("self", NUMBERS),
    Axis("dim"),
    DataType("dtype"),
    Output("out", NUMBERS, shape="self"),
    rules=[_out_has_dtype],
    products="310P 310B 910 A2 A3 950",
    promotion=dtype_from("dtype"),
)
def cumsum(self: Array, dim: int, dtype: DType) -> Array:
    """Running sum along one axis."""
    return np.cumsum(self, dim, self.dtype)
