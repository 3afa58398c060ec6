"""Sums, products and means over some axes."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axes,
    Axis,
    Bool,
    DataType,
    Input,
    Output,
    Shape,
    castable,
    dtype_from,
    in_float,
    invalid,
    op,
    plain_format,
    same_dtype,
    same_format,
    same_rank,
)
from aclnn_emu._ops.reduction.axes import (
    count_along,
    exactly_reduced,
    loosely_reduced,
    select_axes,
    select_spatial_axes,
    sum_along,
)
from aclnn_emu._ops.reduction.conditions import dtype_among, out_has_dtype, require_fit

_AVERAGED = REALS | COMPLEX
_NANSUM_TYPES = {"950": FLOATS, "*": FLOATS | INTEGERS | BOOL}


def _real_out_if_empty(a: Arguments) -> None:
    if not a.self.size and a.out.dtype in COMPLEX:
        raise invalid(f"self is empty, so out cannot have the complex dtype {a.out.dtype}")


_REDUCES = [_real_out_if_empty, select_axes, loosely_reduced("out")]


@op(
    "aclnnReduceSum",
    "aclnn_reduce_sum.h",
    Input("self", NUMBERS),
    Axes("dims", alias="dim"),
    Bool("keepDims", alias="keep"),
    DataType("dtype"),
    Output("out", NUMBERS),
    rules=[out_has_dtype, *_REDUCES],
    promotion=dtype_from("dtype"),
)
def reduce_sum(self: Array, *_: Any, axes: Shape) -> Array | int:
    """Sum over some axes, or over all if none is named."""
    return sum_along(self, axes) if self.size else 0


@op(
    "aclnnReduceNansum",
    "aclnn_reduce_nansum.h",
    Input("self", _NANSUM_TYPES),
    Axes("dim"),
    Bool("keepDim", alias="keep"),
    DataType("dtype"),
    Output("out", _NANSUM_TYPES),
    rules=[only_on(SINCE_A2), out_has_dtype, castable("self", "out"), *_REDUCES],
    promotion=dtype_from("dtype"),
    products=SINCE_A2,
)
def nansum(self: Array, *_: Any, axes: Shape) -> Array | int:
    """Sum over some axes, with NaN counted as zero."""
    numbers = np.where(np.isnan(self), self.dtype.type(0), self)
    return sum_along(numbers, axes) if self.size else 0


@op(
    "aclnnProdDim",
    "aclnn_prod.h",
    Input("self", NUMBERS),
    Axis("dim"),
    Bool("keepDim", alias="keep"),
    DataType("dtype", const=True),
    Output("out", NUMBERS | WIDE_UNSIGNED),
    rules=[out_has_dtype, *_REDUCES],
    promotion=dtype_from("dtype"),
)
def product(self: Array, *_: Any, axes: Shape) -> Any:
    """Product along one axis."""
    return np.prod(self, axes, self.dtype) if self.size else 1


op(
    "aclnnProd",
    "aclnn_prod.h",
    Input("self", NUMBERS),
    DataType("dtype", const=True),
    Output("out", NUMBERS | WIDE_UNSIGNED),
    rules=[out_has_dtype, *_REDUCES],
    promotion=dtype_from("dtype"),
    summary="Product of all elements.",
)(product.body)


@op(
    "aclnnMean",
    "aclnn_mean.h",
    Input("self", _AVERAGED),
    Axes("dim"),
    Bool("keepDim", alias="keep"),
    DataType("dtype"),
    Output("out", _AVERAGED),
    rules=[dtype_among(_AVERAGED), castable("self", "dtype"), castable("dtype", "out"), *_REDUCES],
    promotion=dtype_from("dtype"),
)
def mean(self: Array, *_: Any, axes: Shape) -> Any:
    """Mean over some axes, or over all if none is named. Integers round towards zero."""
    if not self.size:
        return np.nan
    count = count_along(self, axes)
    if self.dtype.kind in "fc":
        return sum_along(self, axes) / count
    total = np.sum(self, axes, np.int64)
    return (total - np.fmod(total, count)) // count


op(
    "aclnnMeanV2",
    "aclnn_mean.h",
    Input("self", _AVERAGED),
    Axes("dim"),
    Bool("keepDim", alias="keep"),
    Bool("noopWithEmptyAxes", alias="noop"),
    Output("out", _AVERAGED),
    rules=[same_dtype("self", "out"), *_REDUCES],
    summary="Mean over some axes, as in ONNX: naming none may mean a copy.",
)(mean.body)

op(
    "aclnnGlobalAveragePool",
    "aclnn_global_average_pool.h",
    Input("self", ALL_FLOATS, ranks=range(4, 9), formats="ND NCHW NCDHW"),
    Output("out", ALL_FLOATS),
    rules=[
        same_dtype("self", "out"),
        same_format("self", "out"),
        same_rank("self", "out"),
        select_spatial_axes,
        lambda a: require_fit(a, "out", a.reduced_shape),
    ],
    summary="Mean of each channel.",
)(mean.body)


def _plain_on_950(a: Arguments) -> None:
    if a.chip.has_register_kernels and a.self.size:
        plain_format("self")(a)


@op(
    "aclnnLogSumExp",
    "aclnn_logsumexp.h",
    Input("self", FLOATS | INTEGERS | BOOL),
    Axes("dim"),
    Bool("keepDim", alias="keep"),
    Output("out", FLOATS),
    rules=[select_axes, exactly_reduced("out"), _plain_on_950],
    promotion=in_float,
)
def log_sum_exp(self: Array, *_: Any, axes: Shape) -> Any:
    """Logarithm of the sum of exponentials over some axes."""
    largest = np.max(self, axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isinf(largest), 0, largest)
    return np.log(sum_along(np.exp(self - shift), axes)) + shift
