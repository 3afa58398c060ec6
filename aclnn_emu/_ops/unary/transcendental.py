"""Trigonometry, exponentials, logarithms, roots and special functions."""

import functools

import numpy as np

from aclnn_emu._ops.kit import (
    ALL_FLOATS,
    BOOL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    Arguments,
    Array,
    Category,
    DType,
    Input,
    Output,
    broadcast_of,
    dtypes,
    int_to_float,
    op,
    same_dtype,
)
from aclnn_emu._ops.unary.functions import rsqrt, special
from aclnn_emu._ops.unary.table import (
    BEFORE_950,
    PLAIN_FORMAT,
    SAME_FORMAT,
    SINCE_910,
    SINCE_A2,
    USUAL,
    out_has,
    plain_format_on_950,
    unary,
    unchecked_cast,
)

_INEXACT = ALL_FLOATS | COMPLEX
_INT64_OR_BOOL = dtypes("INT64 BOOL")
_WITHOUT_BF16 = ALL_FLOATS - {DType.BF16}
_INPUT = "input out inputRef"


def _int_to_out(a: Arguments, dtype: DType) -> DType:
    return a.out.dtype if dtype.category < Category.FLOATING else dtype


def _int64_to_double(a: Arguments, dtype: DType) -> DType:
    return DType.DOUBLE if dtype is DType.INT64 else int_to_float(a, dtype)


_row = functools.partial(unary, promotion=int_to_float, casts=True)
_real = functools.partial(_row, takes=REALS | BOOL, gives=ALL_FLOATS)
_complex = functools.partial(_row, takes=NUMBERS, gives=_INEXACT)
_lenient = functools.partial(_complex, casts=False)

_real("Acos", "Inverse cosine.", np.arccos, products=BEFORE_950, names=_INPUT)
_real("Asin", "Inverse sine.", np.arcsin)
_real("Atan", "Inverse tangent.", np.arctan, names=_INPUT)
_real("Log1p", "log(1 + x), exact for small x.", np.log1p, promotion=_int_to_out)
_real("Sinc", "sin(pi x) / (pi x), and 1 at zero.", np.sinc, products=SINCE_910)

_complex("Log", "Natural logarithm.", np.log, products=SINCE_A2)
_complex("Log2", "Logarithm to base 2.", np.log2, products=SINCE_A2, const=("out", "selfRef"))
_complex(
    "Log10", "Logarithm to base 10.", np.log10, products=SINCE_A2, rules=[out_has(int_to_float)]
)
_complex("Tan", "Tangent.", np.tan, products=BEFORE_950, const=["selfRef"])
_complex(
    "Acosh",
    "Inverse hyperbolic cosine.",
    np.arccosh,
    products=BEFORE_950,
    rules=[plain_format_on_950],
)
_complex(
    "Sqrt",
    "Square root.",
    np.sqrt,
    products=SINCE_910,
    promotion=_int64_to_double,
    names="self out self",
)

_lenient("Sin", "Sine.", unchecked_cast(np.sin), products=USUAL + " 310B")
_lenient("Cos", "Cosine.", unchecked_cast(np.cos), products=BEFORE_950 + " 310B", names=_INPUT)
_lenient(
    "Sinh", "Hyperbolic sine.", unchecked_cast(np.sinh), products=BEFORE_950, promotion=_int_to_out
)
_lenient(
    "Cosh",
    "Hyperbolic cosine.",
    unchecked_cast(np.cosh),
    products=BEFORE_950,
    rules=[plain_format_on_950],
)
_lenient(
    "Asinh",
    "Inverse hyperbolic sine.",
    unchecked_cast(np.arcsinh),
    products=BEFORE_950,
    rules=[plain_format_on_950],
    names=_INPUT,
)
_lenient(
    "Atanh",
    "Inverse hyperbolic tangent.",
    unchecked_cast(np.arctanh),
    products=BEFORE_950,
    names=_INPUT,
)
_lenient(
    "Reciprocal", "1 / x.", unchecked_cast(np.reciprocal), rules=[SAME_FORMAT], const=["selfRef"]
)
_lenient(
    "Rsqrt", "1 / sqrt(x).", unchecked_cast(rsqrt), products=USUAL + " 310B", promotion=_int_to_out
)

_row("Exp", "e to the power of x.", np.exp, _INEXACT | _INT64_OR_BOOL, _INEXACT, SINCE_A2)
_row("Expm1", "exp(x) - 1, exact for small x.", np.expm1, FLOATS | _INT64_OR_BOOL, _INEXACT)
_row("Erf", "The error function.", special("erf"), ALL_FLOATS | _INT64_OR_BOOL, _INEXACT, SINCE_910)
_row(
    "Erfc",
    "1 - erf(x), exact for large x.",
    special("erfc"),
    ALL_FLOATS | _INT64_OR_BOOL,
    _INEXACT,
    const=["selfRef"],
)
_row(
    "Tanh",
    "Hyperbolic tangent.",
    np.tanh,
    FLOATS | INTEGERS | BOOL,
    FLOATS,
    SINCE_910,
    rules=[SAME_FORMAT, PLAIN_FORMAT],
)


def _log_gamma(x: Array) -> Array:
    # SciPy gives -inf at -inf, where C gives +inf.
    return np.where(np.isinf(x), np.inf, special("gammaln")(x))


_gamma = functools.partial(unary, takes=_WITHOUT_BF16, rules=[SAME_FORMAT], names="self out")
_gamma("Lgamma", "Logarithm of the gamma function's magnitude.", _log_gamma)
_gamma("Digamma", "Derivative of the gamma function's logarithm.", special("digamma"))


@op(
    "aclnnTanhBackward",
    "aclnn_tanh_backward.h",
    Input("gradOutput", ALL_FLOATS),
    Input("output", ALL_FLOATS),
    Output("gradInput", ALL_FLOATS, shape=broadcast_of("gradOutput", "output")),
    rules=[same_dtype("gradOutput", "output", "gradInput")],
    blockwise=True,
)
def tanh_backward(gradient: Array, output: Array) -> Array:
    """Gradient of tanh, from its output."""
    result: Array = gradient * (1 - output * output)
    return result
