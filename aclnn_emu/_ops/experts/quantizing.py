"""A grouped product that quantises its input first."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.groups import ENDS, GROUP_LIST, groups_of, require_list
from aclnn_emu._ops.experts.limits import ARGUMENTS, TILING
from aclnn_emu._ops.experts.operands import (
    Matrix,
    as_given,
    factor,
    must_be_null,
    require_storage_rank,
    with_axes_swapped,
)
from aclnn_emu._ops.experts.products import Arrays, Factors, Product
from aclnn_emu._ops.kit import Array, DType, TensorInfo, op
from aclnn_emu._ops.quantization import casts

_FLOAT16, _INT8 = kit.dtypes("FLOAT16"), kit.dtypes("INT8")
_TILED_RANK = 5
_STEP = 16  # of k and n


def _oriented(
    x: TensorInfo, weight: TensorInfo, out: TensorInfo, planning: kit.Planning
) -> TensorInfo:
    depth, (_, columns, padded) = TILING.rank(x, 2)[1], ARGUMENTS.rank(weight, 3)
    ARGUMENTS.format(weight, "ND", "NCL", "FRACTAL_NZ")
    if weight.packing:
        require_storage_rank(weight)
        found, tiles = weight.storage_shape, kit.tiled_shape((weight.shape[0], columns, depth), 8)
        message = f"weight has storage shape {list(found)}; for this x it must be {list(tiles)}"
        TILING.require(found == tiles, message)
    ARGUMENTS.require(as_given(weight).is_contiguous, f"{weight.name} must be contiguous")
    kit.require_contiguous(out)
    is_aligned = not (depth % _STEP or columns % _STEP)
    ARGUMENTS.require(is_aligned, f"weight is {weight}; k and n must be multiples of {_STEP}")
    # A view of the tiles themselves shows their padding too.
    is_padded = weight.packing and padded == depth + _STEP
    TILING.shape(weight, (weight.shape[0], columns, padded if is_padded else depth))
    return with_axes_swapped(weight, planning)


def _unless_empty(x_scale: TensorInfo | None, planning: kit.Planning) -> TensorInfo | None:
    """The page takes an empty one for null; quant_grouped_matmul_dequant_tiling.cpp does not."""
    if x_scale is None or x_scale.size:
        return x_scale
    planning.warn_of_product(f"{x_scale.name} is empty, and this product then fails; pass null")
    return None


def _scales_fit(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo,
    numbers: TensorInfo,
    x_scale: TensorInfo | None,
    smooth: TensorInfo | None,
    xQuantMode: str | None,
    out: TensorInfo,
    planning: kit.Planning,
) -> None:
    (rows, depth), (experts, _, columns) = x.shape, weight.shape
    modes = ["pertoken", "pertensor"] if x_scale else ["pertoken"]
    TILING.require(
        xQuantMode in modes, f'xQuantMode is "{xQuantMode}"; allowed: {", ".join(modes)}'
    )
    is_folded = bool(x_scale and x_scale.dtype is DType.FLOAT16)
    is_fit = is_folded == (scale.dtype is DType.INT64) and (not is_folded or xQuantMode == modes[1])
    message = "an INT64 weightScale goes with a FLOAT16 xScale for the tensor"
    ARGUMENTS.require(is_fit or not x_scale, message)
    if not is_fit:  # quant_grouped_matmul_dequant_normal.h
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{message}; most kernels omit that of x")
    require_list(numbers, ENDS, experts, most=math.inf)
    TILING.shape(x_scale, *([(rows,)] if xQuantMode == "pertoken" else [(1,), ()]))
    TILING.shape(scale, (experts, columns))
    TILING.shape(smooth, (depth,))
    TILING.shape(out, (rows, columns))


@op(
    "aclnnQuantGroupedMatmulDequant",
    "",
    kit.Input("x", _FLOAT16),
    Matrix("weight", _INT8),
    factor("weightScale", kit.dtypes("FLOAT INT64"), "scale", optional=False),
    GROUP_LIST,
    factor("biasOptional", None, "bias"),
    factor("xScaleOptional", kit.dtypes("FLOAT FLOAT16"), "x_scale"),
    factor("xOffsetOptional", None, "x_offset"),
    factor("smoothScaleOptional", _FLOAT16, "smooth"),
    kit.Text("xQuantMode", "char *"),
    kit.Bool("transposeWeight", choices=[True]),
    kit.Output("out", _FLOAT16, const=True, spare=True),
    checks=[
        must_be_null("bias", "x_offset", strictly=True),
        kit.done_if_empty("x", "weight", "scale", "numbers"),
        kit.provide("x_scale", _unless_empty),
        kit.provide("weight", _oriented),
        _scales_fit,
    ],
    products="310P",
)
def quantize_and_multiply(
    x: Array,
    weight: kit.Matrices,
    scale: Array,
    numbers: Array,
    x_scale: Array | None,
    smooth: Array | None,
) -> Array:
    """Quantises x to INT8, and multiplies each group of rows by its expert's INT8 weight."""
    groups = groups_of(numbers, ENDS, len(x))
    x = x if smooth is None else x * smooth
    if x_scale is None:
        rows, steps = casts.dynamic(x)
    else:
        rows, steps = (
            casts.saturated(x / x_scale.reshape(-1, 1), DType.INT8),
            np.resize(x_scale, len(x)),
        )
    rows = np.pad(rows, [(0, 0), (0, weight.shape[1] - x.shape[1])])
    # A packed scale has the scale of x in it already.
    own = Factors[Arrays](scale=scale, token_scale=steps if scale.dtype == np.float32 else None)
    product = Product(len(numbers), is_stacked=True, is_integral=True, is_shifted=False)
    return np.concatenate(list(product.by_group(rows, weight, own, groups)))


def _stored_in_tiles(weight: TensorInfo) -> None:
    """Even an empty weight is held to this."""
    storage = as_given(weight).storage_shape
    found = f"weight has storage shape {list(storage)}"
    ARGUMENTS.require(len(storage) == _TILED_RANK, f"{found}; FRACTAL_NZ needs 5 dimensions")


quantize_and_multiply.variant(
    "aclnnQuantGroupedMatmulDequantWeightNZ",
    Matrix("weight", _INT8, is_tiled=True),
    kit.Output("out", _FLOAT16, spare=True),
    header="aclnn_quant_grouped_matmul_dequant_weight_nz.h",
    checks=[_stored_in_tiles, *quantize_and_multiply.options["checks"]],
)
