"""Foreach operators on one list."""

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._ops.availability import NOT_ALLOWED, only_on
from aclnn_emu._ops.foreach.lists import one_dtype, same_length, short_enough, single_element
from aclnn_emu._ops.foreach.table import (
    WITH_INT32,
    alike,
    first_dtype,
    foreach,
    room_in_out,
    small_before_950,
)
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    REALS,
    Arguments,
    Array,
    DType,
    InputList,
    OutputList,
    ScalarInput,
    dtypes,
    invalid,
    number,
    op,
    plain_format,
    refused,
    tiling_error,
)
from aclnn_emu._ops.unary.functions import negative, sign, special

_COPIED = REALS | BOOL | dtypes("UINT16 UINT32")

for _name, _what, _function in (
    ("Abs", "Magnitude", np.abs),
    ("Acos", "Inverse cosine", np.arccos),
    ("Asin", "Inverse sine", np.arcsin),
    ("Atan", "Inverse tangent", np.arctan),
    ("Cos", "Cosine", np.cos),
    ("Cosh", "Hyperbolic cosine", np.cosh),
    ("Erf", "Error function", special("erf")),
    ("Erfc", "Complementary error function", special("erfc")),
    ("Log", "Natural logarithm", np.log),
    ("Log10", "Base-10 logarithm", np.log10),
    ("Log1p", "log(1 + x)", np.log1p),
    ("Log2", "Base-2 logarithm", np.log2),
    ("Reciprocal", "Reciprocal", np.reciprocal),
    ("Sigmoid", "Logistic function", special("expit")),
    ("Sin", "Sine", np.sin),
    ("Sinh", "Hyperbolic sine", np.sinh),
    ("Tan", "Tangent", np.tan),
    ("Tanh", "Hyperbolic tangent", np.tanh),
):
    foreach(_name, f"{_what} of each tensor.", _function)

foreach("Sqrt", "Square root of each tensor.", np.sqrt, strict=True)
foreach("Exp", "Exponential of each tensor.", np.exp, small_before_950(FLOATS), saturates=True)
foreach("Expm1", "exp(x) - 1 of each tensor.", np.expm1, small_before_950(FLOATS), saturates=True)
foreach("Neg", "Negates each tensor.", negative, small_before_950(WITH_INT32))
foreach("Sign", "Sign of each tensor.", sign, FLOATS | dtypes("INT8 INT32 INT64"))
foreach("ACosInplace", "aclnnForeachAcos, in place.", np.arccos)
foreach("LogInplace", "aclnnForeachLog, in place.", np.log)


@op(
    "aclnnForeachZeroInplace",
    "aclnn_foreach_zero_inplace.h",
    OutputList("x", WITH_INT32 | {DType.INT16}, const=True),
    rules=[one_dtype("x", refusal=tiling_error), short_enough("x", tiling_error)],
    products=SINCE_A2,
)
def zero(*, x: tuple[object, ...]) -> list[int]:
    """Fills each tensor with zeros."""
    return [0] * len(x)


def _copyable(a: Arguments) -> None:
    pair = {a.x[0].dtype, a.out[0].dtype}
    if len(pair) > 1 and not (DType.FLOAT in pair and pair <= FLOATS):
        given = f"out[0] has dtype {a.out[0].dtype} and x[0] has {a.x[0].dtype}"
        raise invalid(f"{given}; they may differ only as FLOAT does from FLOAT16 or BF16")


@op(
    "aclnnForeachCopy",
    "aclnn_foreach_copy.h",
    InputList("x", _COPIED),
    OutputList("out", _COPIED, spare=True),
    rules=[
        only_on(SINCE_A2, NOT_ALLOWED),
        same_length("x", "out"),
        first_dtype(_COPIED),
        one_dtype("x", "out"),
        _copyable,
        plain_format("x", "out"),
        room_in_out(refused),
        short_enough("x", refused),
    ],
    widens=False,
    elementwise=True,
    products="A2 950",
)
def copy(x: list[Array]) -> list[Array]:
    """Copies each tensor, converting between FLOAT and the 16-bit floats."""
    return x


def _order(a: Arguments) -> None:
    """The kernels know two orders, three on the 950, and silently substitute for any other."""
    asked = number(a.scalar)
    a.order = (
        1 if 1 <= asked < 2 else np.inf if asked == np.inf and a.chip.has_register_kernels else 2
    )
    if a.order != asked:
        message = f"scalar is {asked}, but on {a.family} the kernel computes the {a.order}-norm"
        a.planning.warn(rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnForeachNorm",
    "aclnn_foreach_norm.h",
    InputList("x", FLOATS),
    ScalarInput("scalar", dtypes("FLOAT DOUBLE INT64")),
    OutputList("out", FLOATS, const=True),
    rules=[
        same_length("x", "out", refusal=tiling_error),
        first_dtype(FLOATS),
        alike("out"),
        one_dtype("x", "out", refusal=tiling_error),
        single_element("out"),
        short_enough("x", tiling_error),
        _order,
    ],
    products=SINCE_A2,
)
def norm(x: list[Array], scalar: float, *, order: float) -> list[Array]:
    """The 1-norm or 2-norm of each tensor, or on the 950 its largest magnitude."""
    if order == 2:
        return [np.sqrt(np.sum(np.square(each))) for each in x]
    reduce = np.sum if order == 1 else np.max
    return [reduce(np.abs(each), initial=0) for each in x]
