"""Trigonometry, exponentials, logarithms, roots and special functions."""

import functools
import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op
from aclnn_emu._ops.unary.final_cast import ANY_INEXACT, has_final_cast
from aclnn_emu._ops.unary.functions import rsqrt, special
from aclnn_emu._ops.unary.table import (
    PLAIN_FORMAT,
    SAME_FORMAT,
    out_has,
    plain_format_on_950,
    unary,
    unchecked_cast,
)

_INT64_OR_BOOL = kit.dtypes("INT64 BOOL")
_WITHOUT_BF16 = kit.ALL_FLOATS - {DType.BF16}
_INPUT = "input out inputRef"


def _int_to_out(combined: DType, out: TensorInfo) -> DType:
    return out.dtype if combined.category < kit.Category.FLOATING else combined


def _int64_to_double(combined: DType) -> DType:
    return DType.DOUBLE if combined is DType.INT64 else kit.int_to_float(combined)


def _bf16_as_float_before_950(combined: DType, chip: kit.Chip) -> DType:
    is_widened = combined is DType.BF16 and not chip.has_register_kernels  # aclnn_asin.cpp
    return DType.FLOAT if is_widened else kit.int_to_float(combined)


def _tangent(x: Array, /, chip: kit.Chip, into: Array | None) -> Array:
    if chip.has_register_kernels and x.dtype == np.float32:
        x = np.where(abs(x) < 1e7, x + 0, np.nan)  # tan_simt.h gives up beyond, and loses -0
    return np.asarray(np.tan(x, out=into))


def _inverse_sinh(x: Array, /, promoted: DType, out: TensorInfo, chip: kit.Chip) -> Array:
    loses_sign = chip.has_register_kernels and x.dtype == np.float32  # of -0, in asinh.h
    return kit.as_promoted(np.arcsinh(x + 0 if loses_sign else x), promoted, out)


def _log2(x: Array, /, into: Array | None) -> Array:
    if x.dtype.kind == "c":  # log_aicpu.cpp holds log(2) as a FLOAT, even for COMPLEX128
        return np.asarray(np.log(x) / np.float32(math.log(2)))
    return np.asarray(np.log2(x, out=into))


def _sinc(x: Array, /, promoted: DType, chip: kit.Chip) -> Array:
    """Before the 950 each step is a kernel of its own, and so rounds (aclnn_sinc.cpp)."""
    if chip.has_register_kernels or promoted.bits > 16:
        return np.asarray(np.sinc(x))
    angle = kit.rounded(x * kit.rounded(np.pi, promoted), promoted)
    return np.where(x == 0, 1, kit.rounded(np.sin(angle), promoted) / angle)


_row = functools.partial(unary, promotion=kit.int_to_float, casts=True)
_real = functools.partial(_row, takes=kit.REALS | kit.BOOL, gives=kit.ALL_FLOATS)
_complex = functools.partial(_row, takes=kit.NUMBERS, gives=kit.FRACTIONAL)
_lenient = functools.partial(_complex, casts=False)
_castable = functools.partial(_row, gives=ANY_INEXACT, checks=[has_final_cast])

_real("Acos", "Inverse cosine.", np.arccos, products=kit.BEFORE_950, names=_INPUT)
_real("Asin", "Inverse sine.", np.arcsin, promotion=_bf16_as_float_before_950)
_real("Atan", "Inverse tangent.", np.arctan, names=_INPUT)
_real("Log1p", "log(1 + x), exact for small x.", np.log1p, promotion=_int_to_out)
_real(
    "Sinc",
    "sin(pi x) / (pi x), and 1 at zero.",
    _sinc,
    products=kit.SINCE_910,
    if_null=kit.Status.INNER_NULLPTR,
)

_complex("Log", "Natural logarithm.", np.log, products=kit.SINCE_A2)
_complex("Log2", "Logarithm to base 2.", _log2, products=kit.SINCE_A2, const=("out", "selfRef"))
_complex(
    "Log10",
    "Logarithm to base 10.",
    np.log10,
    products=kit.SINCE_A2,
    checks=[out_has(kit.int_to_float)],
)
_complex(
    "Acosh",
    "Inverse hyperbolic cosine.",
    np.arccosh,
    products=kit.BEFORE_950,
    checks=[plain_format_on_950],
)

_lenient("Sin", "Sine.", unchecked_cast(np.sin), products=kit.EVERY_PRODUCT)
_lenient("Cos", "Cosine.", unchecked_cast(np.cos), products=kit.BEFORE_950 + " 310B", names=_INPUT)
_lenient(
    "Sinh",
    "Hyperbolic sine.",
    unchecked_cast(np.sinh),
    products=kit.BEFORE_950,
    promotion=_int_to_out,
)
_lenient(
    "Cosh",
    "Hyperbolic cosine.",
    unchecked_cast(np.cosh),
    products=kit.BEFORE_950,
    checks=[plain_format_on_950],
)
_lenient(
    "Asinh",
    "Inverse hyperbolic sine.",
    _inverse_sinh,
    products=kit.BEFORE_950,
    checks=[plain_format_on_950],
    names=_INPUT,
)
_lenient(
    "Atanh",
    "Inverse hyperbolic tangent.",
    unchecked_cast(np.arctanh),
    products=kit.BEFORE_950,
    names=_INPUT,
)
_lenient(
    "Reciprocal", "1 / x.", unchecked_cast(np.reciprocal), checks=[SAME_FORMAT], const=["selfRef"]
)
_lenient(
    "Rsqrt",
    "1 / sqrt(x).",
    unchecked_cast(rsqrt),
    products=kit.EVERY_PRODUCT,
    promotion=_int_to_out,
)

_castable("Tan", "Tangent.", _tangent, kit.NUMBERS, products=kit.BEFORE_950, const=["selfRef"])
_castable(
    "Sqrt",
    "Square root.",
    np.sqrt,
    kit.NUMBERS,
    products=kit.SINCE_910,
    promotion=_int64_to_double,
    names="self out self",
)
_castable(
    "Exp", "e to the power of x.", np.exp, kit.FRACTIONAL | _INT64_OR_BOOL, products=kit.SINCE_A2
)
_castable("Expm1", "exp(x) - 1, exact for small x.", np.expm1, kit.FLOATS | _INT64_OR_BOOL)
_castable(
    "Erf",
    "The error function.",
    special("erf"),
    kit.ALL_FLOATS | _INT64_OR_BOOL,
    products=kit.SINCE_910,
)
_castable(
    "Erfc",
    "1 - erf(x), exact for large x.",
    special("erfc"),
    kit.ALL_FLOATS | _INT64_OR_BOOL,
    const=["selfRef"],
)

_row(
    "Tanh",
    "Hyperbolic tangent.",
    np.tanh,
    kit.FLOATS | kit.INTEGERS | kit.BOOL,
    kit.FLOATS,
    kit.SINCE_910,
    checks=[SAME_FORMAT, PLAIN_FORMAT],
)


def _log_gamma(x: Array, /) -> Array:
    # SciPy gives -inf at -inf, where C gives +inf.
    return np.where(np.isinf(x), np.inf, special("gammaln")(x))


_gamma = functools.partial(unary, takes=_WITHOUT_BF16, checks=[SAME_FORMAT], names="self out")
_gamma("Lgamma", "Logarithm of the gamma function's magnitude.", _log_gamma)
_gamma("Digamma", "Derivative of the gamma function's logarithm.", special("digamma"))


def _double_is_not_broadcast(
    gradOutput: TensorInfo, output: TensorInfo, planning: kit.Planning
) -> None:
    """The page allows it, but DOUBLE goes to the AI CPU: tanh_grad.cpp, tanh_grad_aicpu.cpp."""
    shape = kit.broadcast_shape(gradOutput, output)
    if output.dtype is DType.DOUBLE and min(gradOutput.size, output.size) < math.prod(shape):
        message = (
            f"gradOutput is {gradOutput} and output is {output}; a card does not broadcast DOUBLE"
        )
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnTanhBackward",
    "aclnn_tanh_backward.h",
    Input("gradOutput", kit.ALL_FLOATS),
    Input("output", kit.ALL_FLOATS),
    Output("gradInput", kit.ALL_FLOATS, shape=kit.broadcast_of("gradOutput", "output")),
    checks=[
        kit.same_dtype("gradOutput", "output", "gradInput"),
        kit.keeps_format("gradOutput", "gradInput"),
        _double_is_not_broadcast,
    ],
    blockwise=True,
)
def tanh_backward(gradOutput: Array, output: Array) -> Array:
    """Gradient of tanh, from its output."""
    result: Array = gradOutput * (1 - output * output)
    return result
