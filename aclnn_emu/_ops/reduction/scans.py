"""Running sums, products and extremes along one axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._base.products import A2_AND_A3, EVERY_PRODUCT, FROM_910_TO_A3
from aclnn_emu._ops.old_kit import (
    BOOL,
    COMPLEX,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    Bool,
    DataType,
    DType,
    InOut,
    Input,
    Output,
    ScalarInput,
    dtype_from,
    dtypes,
    normal_axis,
    number,
    op,
    same_dtype,
)
from aclnn_emu._ops.reduction.conditions import ANY_RANK, out_has_dtype, without_bf16_on_310b

_SUMMED = without_bf16_on_310b(REALS | COMPLEX)
_MULTIPLIED = REALS | WIDE_UNSIGNED


def _running_sum(values: Array, axis: int) -> Array:
    """In double precision, since the error of a serial sum grows with its length."""
    is_whole = values.dtype.kind not in "fc"
    dtype = values.dtype if is_whole else np.promote_types(values.dtype, np.float64)
    return np.cumsum(values, axis, dtype).astype(values.dtype, copy=False)


@op(
    "aclnnCumsum",
    "aclnn_cumsum.h",
    Input("self", NUMBERS | WIDE_UNSIGNED),
    Axis("dim"),
    DataType("dtype"),
    Output("out", _SUMMED, shape="self"),
    rules=[out_has_dtype],
    products=EVERY_PRODUCT,
    promotion=dtype_from("dtype"),
    elementwise=True,
)
def cumsum(self: Array, dim: int, dtype: DType) -> Array:
    """Running sum along one axis."""
    return _running_sum(self, dim)


@op(
    "aclnnCumsumV2",
    "aclnn_cumsum.h",
    Input("self", _SUMMED),
    Axis("dim"),
    Bool("exclusive"),
    Bool("reverse"),
    Output("out", _SUMMED, shape="self"),
    rules=[same_dtype("self", "out")],
    products=EVERY_PRODUCT,
    elementwise=True,
)
def cumsum_v2(self: Array, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Running sum along one axis, optionally from the far end or without the current element."""
    direction = -1 if reverse else 1
    values = self.swapaxes(dim, -1)[..., ::direction]
    if exclusive:
        values = np.concatenate([np.zeros_like(values[..., :1]), values[..., :-1]], -1)
    return _running_sum(values, -1)[..., ::direction].swapaxes(dim, -1)


def _axis_from_scalar(a: Arguments) -> None:
    a.axis = normal_axis("dim", number(a.dim), a.input.rank)


def _out_has_dtype_if_given(a: Arguments) -> None:
    if a.dtype is not DType.UNDEFINED:
        out_has_dtype(a)


@op(
    "aclnnCumprod",
    "aclnn_cumprod.h",
    Input("input", _MULTIPLIED),
    ScalarInput("dim", dtypes("INT32 INT64")),
    DataType("dtype", const=True),
    Output("out", _MULTIPLIED, shape="input"),
    rules=[_axis_from_scalar, _out_has_dtype_if_given],
    products=A2_AND_A3,
    promotion=dtype_from("out"),
    max_rank=ANY_RANK,
    elementwise=True,
)
def cumprod(values: Array, *_: Any, axis: int) -> Array:
    """Running product along one axis."""
    return np.cumprod(values, axis, values.dtype)


op(
    "aclnnInplaceCumprod",
    "aclnn_cumprod.h",
    InOut("input", _MULTIPLIED),
    ScalarInput("dim", dtypes("INT32 INT64")),
    rules=[_axis_from_scalar],
    products=A2_AND_A3,
    max_rank=ANY_RANK,
    summary="aclnnCumprod, in place.",
)(cumprod.body)


def _running(extreme: np.ufunc) -> Callable[[Array, int], tuple[Array, Array]]:
    def body(self: Array, dim: int) -> tuple[Array, Array]:
        is_record = (self == extreme.accumulate(self, dim)) | np.isnan(self)
        positions: Array = np.indices(self.shape, sparse=True)[dim]
        indices = np.maximum.accumulate(is_record * positions, dim)
        return np.take_along_axis(self, indices, dim), indices

    return body


for _name, _extreme, _ranks, _products in (
    ("max", np.maximum, range(1, 9), FROM_910_TO_A3),
    ("min", np.minimum, range(9), EVERY_PRODUCT),
):
    op(
        f"aclnnCum{_name}",
        f"aclnn_cum{_name}.h",
        Input("self", REALS | BOOL, ranks=_ranks),
        Axis("dim"),
        Output("valuesOut", REALS | BOOL, shape="self"),
        Output("indicesOut", dtypes("INT32 INT64"), shape="self"),
        products=_products,
        summary=f"Running {_name}imum along one axis, and the last position that holds it.",
    )(_running(_extreme))
