"""Quantised products with one mode each, which aclnnQuantMatmulV5 and its kin have superseded."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.quantization.casts import dynamic, saturated, smoothed
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    INT8,
    channel_shape,
    null_expected,
    require_choice,
    require_null,
    require_shape_among,
)
from aclnn_emu._ops.quantization.matmul_checks import product_shape
from aclnn_emu._ops.quantization.operands import as_matrices, provide_matrices, require_untiled
from aclnn_emu._ops.quantization.packed import unpacked_scale
from aclnn_emu._ops.quantization.products import (
    dequantized,
    exact_product,
    expanded_product,
    requantized,
)

_FLOAT16, _INT32, _UINT64 = map(kit.dtypes, ("FLOAT16", "INT32", "UINT64"))
_CUBE_ROW = 16
_SCALE_BITS = 0xFFFFE000  # of a float that is passed as the scale: matmul_util.cpp
_MOST_ROWS_ON_CUBE = 64
_MATRICES = provide_matrices("x1", "transposeX1"), provide_matrices("x2", "transposeX2")
_TRANSPOSES = kit.Bool("transposeX1"), kit.Bool("transposeX2")


def _padded_columns(x2: TensorInfo) -> tuple[int]:
    return (x2.shape[-1] + -x2.shape[-1] % _CUBE_ROW,)


def _batches_match(x1: TensorInfo, x2: TensorInfo, bias: TensorInfo | None) -> None:
    kit.require_shape(x2, x1.shape[:-2] + x2.shape[-2:])
    if bias and not x1.shape[-1] and 0 not in product_shape(x1, x2):
        raise kit.refused(f"x1 is {x1}; with a bias, k cannot be 0")


def _plain_scales(bias: TensorInfo | None, deqScale: TensorInfo | float) -> None:
    require_untiled(bias, deqScale if isinstance(deqScale, TensorInfo) else None)


@op(
    "aclnnQuantMatmulV2",
    "aclnn_quant_matmul.h",
    Input("x1", INT8, ranks=[2, 3], promotes=False),
    kit.Weight("x2", INT8, ranks=[2, 3]),
    Input("bias", _INT32, shape=kit.given(channel_shape, "x2"), optional=True, promotes=False),
    Input("deqScale", _UINT64, shape=_padded_columns, promotes=False),
    kit.Bool("adjX1", alias="transposeX1"),
    kit.Bool("adjX2", alias="transposeX2"),
    Output("out", _FLOAT16, shape=product_shape),
    checks=[
        kit.plain_format("x1", "x2", "out"),
        _plain_scales,
        *_MATRICES,
        _batches_match,
        kit.only_on(kit.A2_AND_A3, status=kit.Status.RUNTIME_ERROR),
    ],
    if_null=kit.Status.INNER_NULLPTR,
    products=kit.A2_AND_A3,
)
def quant_matmul(x1: Array, x2: kit.Matrices, bias: Array | None, deqScale: Array | float) -> Array:
    """(x1 @ x2 + bias) * deqScale, of INT8."""
    if isinstance(deqScale, float):
        scale = np.array([deqScale], np.float32).view(np.uint32) & _SCALE_BITS
    else:
        scale = deqScale[: x2.shape[-1]]
    return dequantized(exact_product(x1, x2), bias, scale)


quant_matmul.variant(
    "aclnnQuantMatmul",
    kit.Real("deqScale", "float"),
    fixed={"transposeX1": False, "transposeX2": False},
)


@op(
    "aclnnBatchMatmulQuant",
    "aclnn_batchmatmul_quant.h",
    Input("x1", _FLOAT16, ranks=range(2, 7), promotes=False),
    kit.Weight("x2", _FLOAT16, ranks=range(2, 7)),
    Input("quantParam", _UINT64, promotes=False),
    Input("bias", _FLOAT16, shape=kit.given(channel_shape, "x2"), optional=True, promotes=False),
    *_TRANSPOSES,
    Output("out", INT8, shape=product_shape),
    checks=[
        kit.not_empty("x1", "x2"),
        kit.same_rank("x1", "x2"),
        *_MATRICES,
        lambda x2, quantParam: require_shape_among(quantParam, [(1,), _padded_columns(x2)]),
    ],
    products=kit.A2_AND_A3,
)
def batch_matmul_quant(x1: Array, x2: kit.Matrices, quantParam: Array, bias: Array | None) -> Array:
    """x1 @ x2 + bias, of FLOAT16, quantised to INT8 with packed scales and offsets."""
    return requantized(dequantized(expanded_product(x1, x2), bias), quantParam[: x2.shape[-1]])


def _dequantizing_mode(
    weightScale: TensorInfo,
    x_scale: TensorInfo | None,
    xQuantMode: str | None,
    transposeWeight: bool,
) -> None:
    modes = ["pertoken", "pertensor"] if x_scale else ["pertoken"]
    is_packed = weightScale.dtype is DType.INT64
    require_choice("xQuantMode", xQuantMode, ["pertensor"] if is_packed else modes)
    if is_packed != bool(x_scale and x_scale.dtype is DType.FLOAT16):
        raise invalid("a weightScale of INT64 goes with an xScaleOptional of FLOAT16")
    if not transposeWeight:
        raise invalid("transposeWeight must be true")


def _weight_matrix(x: TensorInfo, weight: TensorInfo, planning: kit.Planning) -> TensorInfo:
    """In FRACTAL_NZ, its very shape is that of the tiles: aclnn_quant_matmul_dequant.cpp."""
    if (weight.rank, weight.format) == (2, kit.ND):
        return as_matrices(weight, True, planning=planning)
    if (weight.rank, weight.format) != (4, kit.FRACTAL_NZ):
        given = f"weight is {weight} in {weight.format_name}"
        raise invalid(f"{given}; allowed: [n, k] in ND, or [k / 32, n / 16, 16, 32] in FRACTAL_NZ")
    shape = weight.shape[1] * _CUBE_ROW, x.shape[1]
    require_shape_among(weight, [kit.Tiles(shape, 8, False, 0).storage_shape], kit.tiling_error)
    view = shape, (shape[1], 1), weight.layout.offset
    matrix = TensorInfo(weight.name, kit.Layout(*view, weight.dtype, weight.format, weight.shape))
    return as_matrices(matrix, True, planning=planning)


def _dequantizing_shapes(
    x: TensorInfo,
    weight: TensorInfo,
    weightScale: TensorInfo,
    x_scale: TensorInfo | None,
    smoothing: TensorInfo | None,
    xQuantMode: str,
    out: TensorInfo,
) -> None:
    k, n = weight.shape
    if k % _CUBE_ROW or n % _CUBE_ROW:
        raise invalid(f"weight is {weight}; its sizes must be multiples of {_CUBE_ROW}")
    m = x.shape[0]
    scales = (m,) if xQuantMode == "pertoken" else (1,)
    wanted = (x, (m, k)), (weightScale, (n,)), (x_scale, scales), (smoothing, (k,)), (out, (m, n))
    for each, shape in wanted:
        require_shape_among(each, [shape], kit.tiling_error)


@op(
    "aclnnQuantMatmulDequant",
    "aclnn_quant_matmul_dequant.h",
    Input("x", _FLOAT16, ranks=[2]),
    kit.Weight("weight", INT8),
    Input("weightScale", kit.dtypes("FLOAT INT64"), promotes=False),
    Input("biasOptional", optional=True, alias="bias"),
    Input("xScaleOptional", FLOAT | _FLOAT16, optional=True, alias="x_scale"),
    Input("xOffsetOptional", optional=True, alias="x_offset"),
    Input("smoothScaleOptional", _FLOAT16, optional=True, alias="smoothing"),
    kit.Text("xQuantMode", "char *"),
    kit.Bool("transposeWeight"),
    Output("out", _FLOAT16, const=True),
    checks=[
        kit.only_on("310P"),
        lambda bias, x_offset: require_null(
            "since it is reserved", bias, x_offset, error=null_expected
        ),
        _dequantizing_mode,
        kit.done_if_empty("x", "weight", "weightScale"),
        kit.given(kit.require_contiguous, "weight", "out"),
        kit.provide("weight", _weight_matrix),
        _dequantizing_shapes,
    ],
    promotion=kit.in_float,
    products="310P",
)
def quant_matmul_dequant(
    x: Array,
    weight: kit.Matrices,
    weightScale: Array,
    x_scale: Array | None,
    smoothing: Array | None,
) -> Array:
    """Quantises x to INT8, multiplies by an INT8 weight, and scales the result back."""
    x = smoothed(x, smoothing)
    if x_scale is None:
        x, x_scale = dynamic(x)
    else:
        x = saturated(x / x_scale[:, None], DType.INT8)
    is_packed = weightScale.dtype == np.int64  # then it includes the scale of x
    return dequantized(
        exact_product(x, weight), None, weightScale, None if is_packed else x_scale[:, None]
    )


def _is_on_cube(
    x1: TensorInfo,
    x2: TensorInfo,
    diagonalMatrix: TensorInfo | None,
    deqOffset: TensorInfo | None,
    deqScale: TensorInfo | None,
    addOffset: TensorInfo | None,
    mulScale: TensorInfo | None,
    bias: TensorInfo | None,
    transposeX2: bool,
) -> bool:
    """The number of rows decides which of two sets of factors applies."""
    is_on_cube, n = x1.shape[-2] <= _MOST_ROWS_ON_CUBE, x2.shape[-1]
    if is_on_cube and not (diagonalMatrix and deqOffset and deqScale):
        needed = "diagonalMatrix, deqOffset and deqScale"
        raise invalid(f"x1 has at most {_MOST_ROWS_ON_CUBE} rows, so it needs {needed}")
    kit.require_shape(diagonalMatrix if is_on_cube else None, (32, 32))
    by_column: list[kit.Shape] = [(1,), (1, 1), (n,), (1, n)]
    require_shape_among(bias, by_column)
    used = [(addOffset, _FLOAT16), (mulScale, _FLOAT16)]
    if is_on_cube:
        used = [(deqOffset, _INT32), (deqScale, _UINT64), (diagonalMatrix, INT8)]
    for each, allowed in used:
        if each:
            kit.require_dtype(each.name, each.dtype, allowed, "")
    # The second set broadcasts over x2 as it is given.
    shapes = [(1,), (1, 1), (n, 1)] if transposeX2 and not is_on_cube else by_column
    for each, _ in used[:2]:
        require_shape_among(each, shapes)
    return is_on_cube


@op(
    "aclnnWeightQuantBatchMatmul",
    "aclnn_weight_quant_batch_matmul.h",
    Input("x1", _FLOAT16, ranks=range(2, 9)),
    kit.Weight("x2", INT8, ranks=range(2, 9)),
    *(Input(name, optional=True) for name in ("diagonalMatrix", "deqOffset")),
    Input("deqScale", optional=True, promotes=False),
    *(Input(name, optional=True) for name in ("addOffset", "mulScale")),
    Input("bias", FLOAT, optional=True),
    *_TRANSPOSES,
    kit.Real("antiquantScale", "float"),
    kit.Real("antiquantOffset", "float"),
    Output("out", _FLOAT16, shape=product_shape),
    checks=[
        *_MATRICES,
        kit.provide("is_on_cube", _is_on_cube),
        lambda x1, out: kit.require_shape(out, x1.shape[:-2] + out.shape[-2:]),
    ],
    if_null=kit.Status.PARAM_INVALID,
    promotion=kit.in_float,
    products=kit.A2_AND_A3,
)
def weight_quant_batch_matmul(
    x1: Array,
    x2: kit.Matrices,
    diagonalMatrix: Array,
    deqOffset: Array,
    deqScale: Array,
    addOffset: Array | None,
    mulScale: Array | None,
    bias: Array | None,
    antiquantScale: float,
    antiquantOffset: float,
    is_on_cube: bool,
    launch: kit.Launch,
) -> Array:
    """x1 @ x2 + bias, where the INT8 x2 is offset and scaled first."""
    if is_on_cube:
        launch.unused("addOffset", "mulScale")
        if not np.array_equal(diagonalMatrix, np.eye(len(diagonalMatrix))):
            launch.warn(kit.rules.OPERATOR_UNSPECIFIED, "diagonalMatrix is not the identity")
        y = expanded_product(x1, x2, unpacked_scale(deqScale).ravel(), deqOffset.ravel())
    else:
        launch.unused("diagonalMatrix", "deqOffset", "deqScale")
        y = expanded_product(x1, x2, np.array([antiquantScale]), np.array([antiquantOffset]))
        if addOffset is not None:
            y += x1.sum(-1, keepdims=True) * addOffset.ravel()
        y = smoothed(y, None if mulScale is None else mulScale.ravel())
    return y if bias is None else y + bias.ravel()
