"""Sums, products and means over some axes."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.axes import (
    OVER_DIM,
    OVER_DIM_OR_NONE,
    OVER_IMAGES,
    Reduction,
    copies_scalar,
    count_along,
    exactly_reduced,
    loosely_reduced,
    scalar_keeps_format,
    sum_along,
)
from aclnn_emu._ops.reduction.conditions import cast_first, out_has_dtype

_AVERAGED = kit.REALS | kit.COMPLEX
_NANSUM_TYPES = {"950": kit.FLOATS, "*": kit.FLOATS | kit.INTEGERS | kit.BOOL}


def _real_out_if_empty(self: TensorInfo, out: TensorInfo) -> None:
    if not self.size and out.dtype in kit.COMPLEX | kit.WIDE_UNSIGNED:
        kind = "complex" if out.dtype in kit.COMPLEX else "unsigned"
        raise invalid(f"self is empty, so out cannot have the {kind} dtype {out.dtype}")


def _copy_keeps_format(self: TensorInfo, dim: kit.Shape, noop: bool, out: TensorInfo) -> None:
    if noop and not dim and self.size:
        kit.require_result_format(self, out)


_REDUCES: list[kit.Function] = [_real_out_if_empty, OVER_DIM, loosely_reduced("out")]


@op(
    "aclnnReduceSum",
    "aclnn_reduce_sum.h",
    Input("self", kit.NUMBERS, ranks=range(9)),
    kit.Axes("dims", alias="dim"),
    kit.Bool("keepDims", alias="keep"),
    kit.DataType("dtype"),
    Output("out", kit.NUMBERS, broadcasts=True),
    checks=[out_has_dtype, copies_scalar("out"), *_REDUCES, scalar_keeps_format("out")],
    max_rank=kit.ANY_RANK,
    widens=False,
)
def reduce_sum(self: Array, self_info: TensorInfo, dtype: DType, plan: Reduction) -> Array | int:
    """Sum over some axes, or over all if none is named."""
    if not self.size:
        return 0
    values = self if self_info.dtype is dtype else cast_first(self, dtype)
    return plan.shaped(sum_along(values, plan.axes))


def _float_scalar_keeps_format(self: TensorInfo, out: TensorInfo) -> None:
    if not self.rank and self.dtype in kit.FLOATS:  # reduce_nansum.cpp
        kit.require_result_format(self, out)


@op(
    "aclnnReduceNansum",
    "aclnn_reduce_nansum.h",
    Input("self", _NANSUM_TYPES),
    kit.Axes("dim"),
    kit.Bool("keepDim", alias="keep"),
    kit.DataType("dtype"),
    Output("out", _NANSUM_TYPES, broadcasts=True),
    checks=[
        kit.only_on(kit.SINCE_A2),
        out_has_dtype,
        kit.castable("self", "out"),
        *_REDUCES,
        _float_scalar_keeps_format,
    ],
    promotion=kit.dtype_from("dtype"),
    products=kit.SINCE_A2,
)
def nansum(
    self: Array, self_info: TensorInfo, plan: Reduction, chip: kit.Chip, launch: kit.Launch
) -> Any:
    """Sum over some axes, with NaN counted as zero."""
    if not self_info.rank:  # the vendor's reduce_nansum.cpp only copies it, even a NaN
        return self
    is_nan = np.isnan(self)
    # With nothing to add, reduce_sch_aux_base.h skips the step that clears NaN.
    if chip.has_register_kernels and count_along(self, plan.axes) == 1 and is_nan.any():
        launch.warn_of_product(
            "self holds NaN and every reduced axis has size 1; the 950's kernel then keeps the NaN"
        )
    values = np.where(is_nan, self.dtype.type(0), self)
    return plan.shaped(sum_along(values, plan.axes)) if self.size else 0


def _through_own_dtype(products: Array, own: DType, launch: kit.Launch) -> Array:
    """On the 950, aclnn_prod.cpp widens the result and not the input."""
    narrowed = kit.rounded(products, own)
    is_lost = np.isfinite(products) & (products != 0) & (np.isinf(narrowed) | (narrowed == 0))
    if is_lost.any():
        launch.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"dtype is FLOAT, but the 950 first rounds the product to the {own} of self, which "
            f"cannot hold {products[is_lost][0]:g}; cast self first",
        )
    return narrowed


@op(
    "aclnnProdDim",
    "aclnn_prod.h",
    Input("self", kit.NUMBERS),
    kit.Axis("dim"),
    kit.Bool("keepDim", alias="keep"),
    kit.DataType("dtype", const=True),
    Output("out", kit.NUMBERS | kit.WIDE_UNSIGNED, broadcasts=True),
    checks=[out_has_dtype, *_REDUCES, scalar_keeps_format("out")],
    widens=False,
)
def product(
    self: Array,
    self_info: TensorInfo,
    dtype: DType,
    plan: Reduction,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array | int:
    """Product along one axis."""
    if not self.size:
        return 1
    # Before the 950, aclnn_prod.cpp finds a BOOL by multiplying in FLOAT, which can underflow.
    in_float = dtype is DType.BOOL and not chip.has_register_kernels
    is_fractional = self_info.dtype in kit.FRACTIONAL
    values = cast_first(self, DType.FLOAT if in_float and is_fractional else dtype)
    products = plan.shaped(np.prod(values, plan.axes, values.dtype))
    if chip.has_register_kernels and dtype is DType.FLOAT and self_info.dtype in kit.HALVES:
        return _through_own_dtype(products, self_info.dtype, launch)
    return products


product.variant("aclnnProd", fixed={"dim": None, "keep": False}, summary="Product of all elements.")


def _can_average_in(dtype: DType, chip: kit.Chip) -> None:
    allowed = _AVERAGED if chip.has_bf16 else _AVERAGED - {DType.BF16}
    kit.require_dtype("the dtype argument", dtype, allowed, chip.family)


@op(
    "aclnnMean",
    "aclnn_mean.h",
    Input("self", _AVERAGED),
    kit.Axes("dim"),
    kit.Bool("keepDim", alias="keep"),
    kit.DataType("dtype"),
    Output("out", _AVERAGED, broadcasts=True, casts=True),
    checks=[
        _can_average_in,
        kit.castable("self", "dtype"),
        kit.castable("dtype", "out"),
        *_REDUCES,
        scalar_keeps_format("out"),
    ],
    promotion=lambda self, dtype, out: dtype if self.size else out.dtype,  # NaN goes straight in
    widens=False,
)
def mean(self: Array, plan: Reduction) -> Array | float:
    """Mean over some axes, or over all if none is named. Integers round towards zero."""
    if not self.size:
        return np.nan
    count = count_along(self, plan.axes)
    if count == 1:  # a complex division by 1 would make NaN of an infinity's other part
        return plan.shaped(self)
    if self.dtype.kind not in "biu":
        return plan.shaped(sum_along(self, plan.axes) / count)
    total = np.sum(self, plan.axes, np.int64)
    return plan.shaped((total - np.fmod(total, count)) // count)


op(
    "aclnnMeanV2",
    "aclnn_mean.h",
    Input("self", _AVERAGED),
    kit.Axes("dim"),
    kit.Bool("keepDim", alias="keep"),
    kit.Bool("noopWithEmptyAxes", alias="noop"),
    Output("out", _AVERAGED, broadcasts=True),
    checks=[
        kit.same_dtype("self", "out"),
        _real_out_if_empty,
        OVER_DIM_OR_NONE,
        loosely_reduced("out"),
        _copy_keeps_format,
        scalar_keeps_format("out"),
    ],
    summary="Mean over some axes, as in ONNX: naming none may mean a copy.",
)(mean.body)

op(
    "aclnnGlobalAveragePool",
    "aclnn_global_average_pool.h",
    Input("self", kit.ALL_FLOATS, ranks=range(4, 9), formats="ND NCHW NCDHW"),
    Output("out", kit.ALL_FLOATS, broadcasts=True),
    checks=[
        kit.same_dtype("self", "out"),
        kit.same_format("self", "out"),
        kit.same_rank("self", "out"),
        OVER_IMAGES,
        exactly_reduced("out"),
    ],
    summary="Mean of each channel.",
)(mean.body)


def _plain_on_950(self: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels and self.size:
        kit.require_plain_format(self)


@op(
    "aclnnLogSumExp",
    "aclnn_logsumexp.h",
    Input("self", kit.FLOATS | kit.INTEGERS | kit.BOOL),
    kit.Axes("dim"),
    kit.Bool("keepDim", alias="keep"),
    Output("out", kit.FLOATS),
    checks=[OVER_DIM, exactly_reduced("out"), _plain_on_950],
    promotion=kit.in_float,
)
def log_sum_exp(self: Array, plan: Reduction) -> Any:
    """Logarithm of the sum of exponentials over some axes."""
    largest = np.max(self, plan.axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isinf(largest), 0, largest)
    return plan.shaped(np.log(sum_along(np.exp(self - shift), plan.axes)) + shift)


_LOGGED = {"*": kit.FLOATS - {DType.BF16}, "950": kit.FLOATS}


def _keeps_dtype(self: TensorInfo, out: TensorInfo) -> None:
    if self.size:
        kit.require_result_dtype(out, self.dtype)


def _copy_keeps_shape(self: TensorInfo, dim: kit.Shape, noop: bool, out: TensorInfo) -> None:
    if noop and not dim and self.size:
        kit.require_result_shape(out, self.shape)


@op(
    "aclnnReduceLogSum",
    "aclnn_reduce_log_sum.h",
    Input("data", _LOGGED, ranks=range(9), alias="self"),
    kit.Axes("axes", alias="dim"),
    kit.Bool("keepDims", alias="keep"),
    kit.Bool("noopWithEmptyAxes", alias="noop"),
    Output("reduce", _LOGGED, alias="out", broadcasts=True),
    checks=[
        _copy_keeps_shape,
        OVER_DIM_OR_NONE,
        loosely_reduced("out"),
        _keeps_dtype,
        _copy_keeps_format,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2_AND_310P,
)
def log_sum(self: Array, dim: kit.Shape, noop: bool, plan: Reduction) -> Any:
    """Logarithm of the sum over some axes; naming none may mean a copy. An empty input gives 0."""
    if not self.size:
        return 0
    return self if noop and not dim else plan.shaped(np.log(sum_along(self, plan.axes)))
