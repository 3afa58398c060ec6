"""A product with a bias, and one elementwise step after it."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.curves import gelu
from aclnn_emu._ops.cube import EXACT, MATH_TYPE, CubeMath
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.matmul.multiplication import Product, product_of, product_shape
from aclnn_emu._ops.norm.checks import require_float_or_like

_MAX_RANKS = {"": 6, "relu": 6, "add": 3, "mul": 3, "16cast32": 3, "gelu_erf": 2, "gelu_tanh": 2}
_BINARY = {"add": np.add, "mul": np.multiply}
_GELUS = ("gelu_erf", "gelu_tanh")
_LEAST_FUSED_SIZE = 16
_LARGEST_TILE = 256 * 256


def _step_has_its_operands(
    step: str | None, bias: TensorInfo | None, x3: TensorInfo | None
) -> None:
    if step not in _MAX_RANKS:
        allowed = ", ".join(f'"{each}"' for each in _MAX_RANKS)
        raise invalid(f'fusedOpType is "{step}"; allowed: {allowed}')
    if bias and step in _GELUS:
        raise kit.Failure(
            kit.Status.PARAM_NULLPTR, f'bias is {bias}; with "{step}" it must be null'
        )
    if not x3 and step in _BINARY:
        raise kit.missing("x3")


def _shapes(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x3: TensorInfo | None,
    y: TensorInfo,
    step: str,
) -> None:
    if not 2 <= x1.rank <= _MAX_RANKS[step]:
        raise invalid(f'x1 is {x1}; with "{step}" it has 2 to {_MAX_RANKS[step]} dimensions')
    kit.require_same_rank(x1, x2, y)
    for each in (x2, y):
        kit.require_shape(each, x1.shape[:-2] + each.shape[-2:])
    if x3 and x3.shape not in (y.shape, y.shape[-2:], (1,) * (y.rank - 2) + y.shape[-2:]):
        raise invalid(f"x3 is {x3}; it must have the shape of y, {y}, or of one matrix of it")
    if bias and not x1.shape[-1]:
        raise invalid(f"x1 is {x1}; with a bias, its rows cannot be empty")


def _dtypes(x1: TensorInfo, y: TensorInfo, step: str, cubeMathType: int) -> None:
    if x1.dtype is DType.FLOAT and step in (*_GELUS, "16cast32"):
        raise invalid(f'x1 has dtype FLOAT; allowed with "{step}": FLOAT16, BF16')
    kit.require_dtype("y", y.dtype, {DType.FLOAT if step == "16cast32" else x1.dtype}, "")
    if x1.dtype is DType.FLOAT and cubeMathType != CubeMath.USE_HF32:
        raise invalid(f"cubeMathType is {cubeMathType}; for FLOAT it must be 3")


def _product(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    step: str,
    cubeMathType: int,
    chip: kit.Chip,
) -> Product:
    """Only "16cast32" takes the mode -1, which asks for FLOAT: aclnn_fused_matmul.cpp."""
    mode = 0 if (step, cubeMathType) == ("16cast32", -1) else cubeMathType
    product = product_of(x1, x2, chip, mode)
    is_outer = step in _BINARY and x1.shape[-1] == 1 and not bias  # multiplied by elements
    return product._replace(cube=EXACT) if is_outer else product


def _is_composed(x1: TensorInfo, x2: TensorInfo, x3: TensorInfo | None, cubeMathType: int) -> bool:
    """Whether a plain product and Add or Mul replace the kernel: aclnn_fused_matmul.cpp."""
    if not x3 or (x1.rank == 2 and cubeMathType == CubeMath.USE_FP32_ADD):
        return False
    is_shared = x1.rank == 3 and math.prod(x3.shape[:-2]) == 1
    return is_shared or x1.shape[-1] == 1 or min(x1.shape[-2], x2.shape[-1]) < _LEAST_FUSED_SIZE


def _kernel_takes(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x3: TensorInfo | None,
    y: TensorInfo,
    step: str,
    is_composed: bool,
) -> None:
    """As in fused_mat_mul_infershape.cpp and the kernel's tilings."""
    if x3 and step not in _BINARY:
        raise kit.refused(f'x3 is {x3}; with "{step}" it must be null')
    if x1.shape[-1] != x2.shape[-2]:
        raise kit.refused(f"x1 is {x1}; a card requires a column for each row of x2, {x2}")
    if step == "16cast32" and not (x1.size and x2.size):
        raise kit.refused(f'x1 is {x1} and x2 is {x2}; with "16cast32" neither can be empty')
    shape = product_shape(x1, x2)
    if (x3 and not is_composed) or y.size != math.prod(shape):  # else the product is reshaped
        kit.require_result_shape(y, shape)
    if step == "16cast32" and math.prod(shape[:-2]) > 1:  # fused_mat_mul_tilingkey.h
        raise kit.refused(f'x1 is {x1}; "16cast32" takes only one matrix')
    if not y.size:
        raise kit.refused(f"y is {y}; a card requires that it is not empty")
    if bias and bias.shape not in (shape[-1:], (1, shape[-1])):
        raise kit.refused(f"bias is {bias}; it must be one row of y, {y}")


def _warn_of_partial_relu(x1: Array, result: Array, launch: kit.Launch) -> None:
    """The kernel for many shallow FLOAT tiles forgets their padding: block_epilogue_fixpipe.h."""
    (rows, depth), columns = x1.shape, result.shape[1]
    is_many = result.size > _LARGEST_TILE * launch.machine.product.cube_cores
    if is_many and depth <= 256 <= rows and columns > 64 and columns % 8 and result.min() < 0:
        given = f"the product has {columns} columns, which is no multiple of 8"
        launch.warn_of_product(f"{given}; a card leaves some of the last ones negative")


@op(
    "aclnnFusedMatmul",
    "",
    Input("x1", kit.FLOATS),
    kit.Weight("x2", kit.FLOATS),
    Input("bias", kit.FLOATS, ranks=(1, 2), optional=True, promotes=False),
    Input("x3", kit.FLOATS, ranks=(2, 3), optional=True),
    kit.Text("fusedOpType", alias="step"),
    MATH_TYPE,
    Output("y", kit.FLOATS, const=True, any_shape=True),
    checks=[
        _step_has_its_operands,
        _shapes,
        kit.same_dtype("x1", "x2", "x3"),
        kit.given(require_float_or_like, "x1", "bias"),
        _dtypes,
        kit.plain_format("x1", "x2", "bias", "x3", "y"),
        kit.provide("product", _product),
        kit.provide("is_composed", _is_composed),
        _kernel_takes,
    ],
    products="950",
    may_alias="x3",
)
def fused_matmul(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x3: Array,
    y: TensorInfo,
    step: str,
    cubeMathType: int,
    is_composed: bool,
    product: Product,
    launch: kit.Launch,
) -> Array:
    """x1 @ x2 + bias; then ReLU, GELU, or a sum or product with x3, as fusedOpType says."""
    result = product(launch, x1, x2)
    if bias is not None:
        result += bias
    if step == "mul" and not (x1.size or is_composed):
        return result  # zeros, whatever x3 holds: fused_mat_mul.cpp
    if step in _BINARY:
        if cubeMathType != CubeMath.USE_FP32_ADD:  # mat_mul_mix_basic_cmct.h
            result = kit.rounded(result, y.dtype)
        return np.asarray(_BINARY[step](result.reshape(y.shape), x3))
    if step == "relu" and y.dtype is DType.FLOAT and y.rank == 2:
        _warn_of_partial_relu(x1, result, launch)
    if step in _GELUS:
        return gelu(result, step == "gelu_tanh")
    return np.maximum(result, 0) if step == "relu" else result
