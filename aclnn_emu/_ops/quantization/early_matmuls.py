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
    require_shape_among,
)
from aclnn_emu._ops.quantization.matmul_checks import product_shape
from aclnn_emu._ops.quantization.operands import (
    as_dense,
    as_matrices,
    provide_matrices,
    require_untiled,
)
from aclnn_emu._ops.quantization.packed import cube_scale, unpacked_scale
from aclnn_emu._ops.quantization.products import (
    dequantized,
    exact_product,
    expanded_product,
    requantized,
)

_FLOAT16, _INT32, _UINT64 = map(kit.dtypes, ("FLOAT16", "INT32", "UINT64"))
_CUBE_ROW = 16
_MOST_ROWS_ON_CUBE = 64
_FACTORS = "diagonalMatrix", "deqOffset", "deqScale", "addOffset", "mulScale"
_MATRICES = provide_matrices("x1", "transposeX1"), provide_matrices("x2", "transposeX2")
_TRANSPOSES = kit.Bool("transposeX1"), kit.Bool("transposeX2")


def _padded_columns(x2: TensorInfo) -> tuple[int]:
    return (x2.shape[-1] + -x2.shape[-1] % _CUBE_ROW,)


def _batches_match(x1: TensorInfo, x2: TensorInfo, bias: TensorInfo | None) -> None:
    if x1.rank > 2:
        kit.require_shape(x2, x1.shape[:-2] + x2.shape[-2:])
    if bias and not x1.shape[-1] and 0 not in product_shape(x1, x2):
        raise kit.refused(f"x1 is {x1}; with a bias, k cannot be 0")


def _plain_scales(bias: TensorInfo | None, deqScale: TensorInfo | float) -> None:
    require_untiled(bias, deqScale if isinstance(deqScale, TensorInfo) else None)


def _note_reshaping(deqScale: TensorInfo | float, planning: kit.Planning) -> None:
    if isinstance(deqScale, TensorInfo):  # aclnn_quant_matmul.cpp
        planning.note_rewritten(deqScale, "gives it four dimensions")
        _warn_of_strides(deqScale, planning=planning)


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
        _note_reshaping,
    ],
    if_null=kit.Status.INNER_NULLPTR,
    products=kit.A2_AND_A3,
)
def quant_matmul(x1: Array, x2: kit.Matrices, bias: Array | None, deqScale: Array | float) -> Array:
    """(x1 @ x2 + bias) * deqScale, of INT8."""
    scale = np.array([deqScale], np.float32) if isinstance(deqScale, float) else deqScale
    return dequantized(exact_product(x1, x2), bias, cube_scale(scale[: x2.shape[-1]]))


quant_matmul.variant(
    "aclnnQuantMatmul",
    kit.Real("deqScale", "float"),
    fixed={"transposeX1": False, "transposeX2": False},
)


def _strided(*tensors: TensorInfo | None) -> str:
    """Two of these operators make dense copies of their inputs, and then pass on the originals."""
    views = (each for each in tensors if each and not each.is_contiguous)
    return next((f"{each.name} has strides {list(each.strides)}" for each in views), "")


def _warn_of_strides(*tensors: TensorInfo | None, planning: kit.Planning) -> None:
    """See aclnn_batchmatmul_quant.cpp, whose page allows them, and aclnn_quant_matmul.cpp."""
    if given := _strided(*tensors):
        planning.warn_of_product(f"{given}, which a card does not heed")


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
        kit.given(_warn_of_strides, "x1", "x2", "quantParam", "bias"),
        *_MATRICES,
        lambda x2, quantParam: require_shape_among(quantParam, [(1,), _padded_columns(x2)]),
    ],
    products=kit.A2_AND_A3,
)
def batch_matmul_quant(x1: Array, x2: kit.Matrices, quantParam: Array, bias: Array | None) -> Array:
    """x1 @ x2 + bias, of FLOAT16, quantised to INT8 with packed scales and offsets."""
    return requantized(dequantized(expanded_product(x1, x2), bias), quantParam[: x2.shape[-1]])


def _nothing_reserved(
    bias: TensorInfo | None, x_offset: TensorInfo | None, transposeWeight: bool
) -> None:
    if not transposeWeight:
        raise invalid("transposeWeight must be true")
    if given := bias or x_offset:
        raise null_expected(f"{given.name} must be null since it is reserved")


def _dequantizing_mode(
    weightScale: TensorInfo, x_scale: TensorInfo | None, xQuantMode: str | None
) -> None:
    modes = ["pertoken", "pertensor"] if x_scale else ["pertoken"]
    is_packed = weightScale.dtype is DType.INT64
    require_choice("xQuantMode", xQuantMode, ["pertensor"] if is_packed else modes)
    if is_packed != bool(x_scale and x_scale.dtype is DType.FLOAT16):
        raise invalid("a weightScale of INT64 goes with an xScaleOptional of FLOAT16")


def _weight_matrix(x: TensorInfo, weight: TensorInfo, planning: kit.Planning) -> TensorInfo:
    """In FRACTAL_NZ, its very shape is that of the tiles: aclnn_quant_matmul_dequant.cpp."""
    if (weight.rank, weight.format) == (2, kit.ND):
        return as_matrices(weight, True, planning=planning)
    if (weight.rank, weight.format) != (4, kit.FRACTAL_NZ):
        given = f"weight is {weight} in {weight.format_name}"
        raise invalid(f"{given}; allowed: [n, k] in ND, or [k / 32, n / 16, 16, 32] in FRACTAL_NZ")
    shape = weight.shape[1] * _CUBE_ROW, x.shape[1]
    require_shape_among(weight, [kit.Tiles(shape, 8, False, 0).storage_shape], kit.tiling_error)
    return as_matrices(as_dense(weight, shape, weight.shape), True, planning=planning)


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
    for each, shape in ((x, (m, k)), (weightScale, (n,)), (smoothing, (k,)), (out, (m, n))):
        require_shape_among(each, [shape], kit.tiling_error)
    scales: list[kit.Shape] = [(m,)] if xQuantMode == "pertoken" else [(1,), ()]
    require_shape_among(x_scale, scales, kit.tiling_error)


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
        _nothing_reserved,
        kit.done_if_empty("x", "weight", "weightScale"),
        _dequantizing_mode,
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
        x = saturated(x / x_scale.reshape(-1, 1), DType.INT8)
    is_packed = weightScale.dtype == np.int64  # then it includes the scale of x
    for_tokens = None if is_packed else x_scale.reshape(-1, 1)
    return dequantized(exact_product(x, weight), None, weightScale, for_tokens)


def _cube_factors_fit(
    x2: TensorInfo,
    diagonalMatrix: TensorInfo | None,
    deqOffset: TensorInfo | None,
    deqScale: TensorInfo | None,
    is_on_cube: bool,
) -> None:
    if not is_on_cube:
        return
    if not (diagonalMatrix and deqOffset and deqScale):
        needed = "diagonalMatrix, deqOffset and deqScale"
        raise invalid(f"x1 has at most {_MOST_ROWS_ON_CUBE} rows, so it needs {needed}")
    for each, allowed in ((deqOffset, _INT32), (deqScale, _UINT64), (diagonalMatrix, INT8)):
        kit.require_dtype(each.name, each.dtype, allowed, "")
    kit.require_shape(diagonalMatrix, (32, 32))
    for each in (deqOffset, deqScale):
        require_shape_among(each, [*_by_column(x2), (x2.shape[-1], 1)])


def _vector_factors_fit(
    x2: TensorInfo,
    addOffset: TensorInfo | None,
    mulScale: TensorInfo | None,
    transposeX2: bool,
    is_on_cube: bool,
) -> None:
    """They broadcast over x2 as it is given."""
    shape = kit.swapped(x2.shape) if transposeX2 else x2.shape
    for each in () if is_on_cube else filter(None, (addOffset, mulScale)):
        kit.require_dtype(each.name, each.dtype, _FLOAT16, "")
        is_along_k = transposeX2 and each.rank == 1 and each.size != 1
        if is_along_k or kit.broadcast(each.shape, shape) != shape:
            needs = f"it must broadcast to {list(shape)}, and as a vector not along k"
            raise invalid(f"{each.name} has shape {list(each.shape)}; {needs}")


def _by_column(x2: TensorInfo) -> list[kit.Shape]:
    return [(), (1,), (1, 1), x2.shape[-1:], (1, x2.shape[-1])]


def _is_on_cube(x1: TensorInfo, transposeX1: bool) -> bool:
    """The number of rows decides which of two sets of factors applies."""
    return x1.shape[-1 if transposeX1 else -2] <= _MOST_ROWS_ON_CUBE


def _are_dense(
    is_on_cube: bool,
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    *factors: TensorInfo | None,
) -> None:
    """As its page asks; see aclnn_weight_quant_batch_matmul.cpp."""
    used = factors[:3] if is_on_cube else factors[3:]
    if x1.size and x2.size and (given := _strided(x1, x2, bias, *used)):
        raise kit.refused(f"{given}; it must be contiguous")


def _batched_out_fits(x1: TensorInfo, out: TensorInfo, is_on_cube: bool) -> None:
    kit.require_shape(out, x1.shape[:-2] + out.shape[-2:])
    if x1.rank > 2 and x1.size and out.size and out.format != kit.ND and not is_on_cube:
        raise kit.refused(f"out has format {out.format_name}; for a batch it must be ND")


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
        kit.provide("is_on_cube", _is_on_cube),
        kit.given(_are_dense, "is_on_cube", "x1", "x2", "bias", *_FACTORS),
        *_MATRICES,
        _cube_factors_fit,
        _vector_factors_fit,
        lambda x2, bias: require_shape_among(bias, _by_column(x2)[1:]),
        _batched_out_fits,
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
    transposeX2: bool,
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
        weight = (x2.whole().astype(np.float32) + antiquantOffset) * antiquantScale
        as_given = weight.mT if transposeX2 else weight
        if addOffset is not None:
            as_given += addOffset
        if mulScale is not None:
            as_given *= mulScale
        y = expanded_product(x1, kit.Matrices(weight))
    return y if bias is None else y + bias.ravel()
