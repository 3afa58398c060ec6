"""Running sums, products and extremes along one axis."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op
from aclnn_emu._ops.moving import FLOAT4, FLOAT8
from aclnn_emu._ops.reduction.conditions import cast_first, out_has_dtype, without_bf16_on_310b

_SUMMED = without_bf16_on_310b(kit.REALS | kit.COMPLEX)
_MULTIPLIED = kit.REALS | kit.WIDE_UNSIGNED
# What only the 950 casts, and to which dtypes: cast.cpp.
_CASTS_ON_950 = dict.fromkeys(FLOAT8 | FLOAT4, kit.FLOATS) | {
    DType.COMPLEX32: kit.dtypes("FLOAT16 COMPLEX64")
}


def _running_sum(values: Array, axis: int) -> Array:
    """In double precision, since the error of a serial sum grows with its length."""
    is_whole = values.dtype.kind not in "fc"
    dtype = values.dtype if is_whole else np.promote_types(values.dtype, np.float64)
    return np.cumsum(values, axis, dtype).astype(values.dtype, copy=False)


def _has_cast(self: TensorInfo, dtype: DType, chip: kit.Chip) -> None:
    targets = _CASTS_ON_950.get(self.dtype)
    if self.size and targets and not (chip.has_register_kernels and dtype in targets):
        raise kit.refused(f"self has dtype {self.dtype}; {chip.family} cannot cast it to {dtype}")


@op(
    "aclnnCumsum",
    "aclnn_cumsum.h",
    Input("self", kit.NUMBERS | kit.WIDE_UNSIGNED | set(_CASTS_ON_950), coded=True),
    kit.Axis("dim"),
    kit.DataType("dtype"),
    Output("out", _SUMMED, shape="self"),
    checks=[out_has_dtype, _has_cast],
    products=kit.EVERY_PRODUCT,
    widens=False,
    may_alias=True,
)
def cumsum(self: Array, dim: int, dtype: DType) -> Array:
    """Running sum along one axis."""
    return _running_sum(cast_first(self, dtype), dim)


def _is_exclusive(self: TensorInfo, exclusive: bool, chip: kit.Chip) -> bool:
    """The AI CPU copies a scalar whatever the flag says: cumsum_aicpu.cpp."""
    integers = kit.INTEGERS - {DType.INT16} if chip.has_register_kernels else {DType.INT32}
    return exclusive and (self.rank > 0 or self.dtype in kit.FLOATS | integers)


@op(
    "aclnnCumsumV2",
    "aclnn_cumsum.h",
    Input("self", _SUMMED),
    kit.Axis("dim"),
    kit.Bool("exclusive"),
    kit.Bool("reverse"),
    Output("out", _SUMMED, shape="self"),
    checks=[kit.same_dtype("self", "out"), kit.provide("exclusive", _is_exclusive)],
    products=kit.EVERY_PRODUCT,
    may_alias=True,
)
def cumsum_v2(self: Array, dim: int, exclusive: bool, reverse: bool) -> Array:
    """Running sum along one axis, optionally from the far end or without the current element."""
    direction = -1 if reverse else 1
    values = self.swapaxes(dim, -1)[..., ::direction]
    if exclusive:
        values = np.concatenate([np.zeros_like(values[..., :1]), values[..., :-1]], -1)
    return _running_sum(values, -1)[..., ::direction].swapaxes(dim, -1)


def _axis(input: TensorInfo, dim: kit.ScalarInfo) -> int:
    return kit.normal_axis("dim", kit.number(dim), input.rank)


def _out_has_dtype_if_given(out: TensorInfo, dtype: DType) -> None:
    if dtype is not DType.UNDEFINED:
        out_has_dtype(out, dtype)


@op(
    "aclnnCumprod",
    "aclnn_cumprod.h",
    Input("input", _MULTIPLIED),
    kit.ScalarInput("dim", kit.dtypes("INT32 INT64")),
    kit.DataType("dtype", const=True),
    Output("out", _MULTIPLIED, shape="input"),
    checks=[kit.provide("axis", _axis), _out_has_dtype_if_given],
    products=kit.A2_AND_A3,
    widens=False,
    max_rank=kit.ANY_RANK,
    may_alias=True,
)
def cumprod(values: Array, /, axis: int, out: TensorInfo) -> Array:
    """Running product along one axis."""
    values = cast_first(values, out.dtype)
    return np.cumprod(values, axis, values.dtype)


cumprod.in_place(first="input", fixed={"dtype": DType.UNDEFINED}, may_alias=False)


def _restarting_after_nan(values: Array, axis: int) -> Array:
    """Ranks in which all that follows a NaN is below all that precedes it, and below the NaN."""
    _, ranks = np.unique(values, return_inverse=True)
    return np.asarray(ranks.reshape(values.shape) - np.isnan(values).cumsum(axis) * values.size)


def _running(extreme: np.ufunc) -> kit.Function:
    def body(self: Array, dim: int, promoted: DType, chip: kit.Chip) -> tuple[Array, Array]:
        # The 950's cummin.h keeps its minimum only while that is below the next element.
        forgets_nan = extreme is np.minimum and chip.has_register_kernels and promoted in kit.FLOATS
        is_nan = np.isnan(self)
        keys = _restarting_after_nan(self, dim) if forgets_nan and is_nan.any() else self
        is_record = (keys == extreme.accumulate(keys, dim)) | is_nan
        positions: Array = np.indices(self.shape, sparse=True)[dim]
        indices = np.maximum.accumulate(is_record * positions, dim)
        return np.take_along_axis(self, indices, dim), indices

    return body


def _check_last_copies(self: TensorInfo, valuesOut: TensorInfo, indicesOut: TensorInfo) -> None:
    for each in (valuesOut, indicesOut) if self.rank else ():
        kit.require_result_format(self, each)


def _only_bytes_are_cast_on_950(self: TensorInfo, valuesOut: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels and self.dtype.itemsize > 1:
        kit.require_result_dtype(valuesOut, self.dtype)


for _name, _extreme, _ranks, _products, _checks in (
    ("max", np.maximum, range(1, 9), kit.FROM_910_TO_A3, []),
    ("min", np.minimum, range(9), kit.EVERY_PRODUCT, [_only_bytes_are_cast_on_950]),
):
    op(
        f"aclnnCum{_name}",
        f"aclnn_cum{_name}.h",
        Input("self", kit.REALS | kit.BOOL, ranks=_ranks),
        kit.Axis("dim"),
        Output("valuesOut", kit.REALS | kit.BOOL, shape="self"),
        Output("indicesOut", kit.dtypes("INT32 INT64"), shape="self"),
        checks=[*_checks, _check_last_copies],
        products=_products,
        summary=f"Running {_name}imum along one axis, and the last position that holds it.",
    )(_running(_extreme))
