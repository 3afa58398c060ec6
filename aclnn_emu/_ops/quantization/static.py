"""Affine quantisation, with one scale for a tensor or one for each position along an axis."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import more_on_950, resized
from aclnn_emu._ops.quantization.casts import FLOAT8, saturated

_WHOLE = kit.dtypes("INT8 UINT8 INT32")


def _dtypes_agree(
    x: TensorInfo, scales: TensorInfo, zeroPoints: TensorInfo | None, dtype: DType, out: TensorInfo
) -> None:
    if out.dtype is not dtype:
        raise invalid(f"dtype is {dtype}, but out has dtype {out.dtype}")
    factors = [scales, zeroPoints] if zeroPoints else [scales]
    if any(each.dtype is DType.BF16 for each in factors):
        kit.require_same_dtype([x, *factors])


def _shape_of_factors(x: TensorInfo, scales: TensorInfo, axis: int) -> Shape:
    if scales.size == 1:
        return ()  # whatever the axis
    if not -x.rank <= axis < x.rank:
        raise invalid(f"axis is {axis}; x is {x}, which has no such dimension")
    if scales.size != x.shape[axis]:
        raise invalid(
            f"scales is {scales}; it needs one value, or {x.shape[axis]} for axis {axis} of x"
        )
    return resized((1,) * x.rank, axis % x.rank, scales.size)


@op(
    "aclnnQuantize",
    "aclnn_quantize.h",
    Input("x", kit.FLOATS),
    Input("scales", kit.FLOATS, ranks=[1]),
    Input(
        "zeroPoints",
        more_on_950(_WHOLE | {DType.BF16}, kit.dtypes("FLOAT")),
        shape="scales",
        optional=True,
    ),
    kit.DataType("dtype"),
    kit.Value("axis", "int32_t"),
    Output("out", more_on_950(_WHOLE, FLOAT8), shape="x", coded=True),
    checks=[
        kit.only_on(kit.USUAL_PRODUCTS, kit.NOT_ALLOWED),
        kit.provide("spread", _shape_of_factors),
        _dtypes_agree,
        kit.plain_format("x", "scales", "zeroPoints", "out"),
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2_AND_310P,
)
def quantize(
    x: Array, scales: Array, zeroPoints: Array | None, dtype: DType, spread: Shape
) -> Array:
    """x / scales + zeroPoints, rounded to the nearest value of dtype. It saturates."""
    values = x / scales.reshape(spread)
    if zeroPoints is not None:
        values += zeroPoints.reshape(spread)
    if dtype in FLOAT8:
        return saturated(values, dtype)
    limits = np.iinfo(dtype.storage)
    exact = np.float64 if dtype is DType.INT32 else np.float32  # holds both limits
    whole = np.nan_to_num(np.rint(values, dtype=exact))
    return np.asarray(np.clip(whole, limits.min, limits.max), dtype.storage)
