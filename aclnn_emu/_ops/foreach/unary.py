"""Foreach operators on one list."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.promotions import converted
from aclnn_emu._ops.foreach.limits import (
    copies_views_back,
    first_dtype,
    kernel_found,
    ranks_fit,
    room_in_out,
    updated_as_copy,
)
from aclnn_emu._ops.foreach.table import WITH_INT32, foreach, small_before_950
from aclnn_emu._ops.kit import Array, DType, invalid, op
from aclnn_emu._ops.tensor_lists import (
    Tensors,
    one_dtype,
    same_length,
    short_enough,
    single_element,
)
from aclnn_emu._ops.unary.functions import negative, sign, special

_LN2 = math.log(2)
_ZEROED = WITH_INT32 | {DType.INT16}
_COPIED = kit.REALS | kit.BOOL | kit.dtypes("UINT16 UINT32")

for _name, _what, _function in (
    ("Acos", "Inverse cosine", np.arccos),
    ("Asin", "Inverse sine", np.arcsin),
    # The kernels clamp first: atan_common_impl.h, math_functions_impl.h
    ("Atan", "Inverse tangent", lambda x: np.arctan(np.clip(x, -1e4, 1e4))),
    ("Cos", "Cosine", np.cos),
    ("Cosh", "Hyperbolic cosine", np.cosh),
    ("Erf", "Error function", special("erf")),
    ("Erfc", "Complementary error function", special("erfc")),
    ("Log", "Natural logarithm", np.log),
    ("Log10", "Base-10 logarithm", np.log10),
    ("Log2", "Base-2 logarithm", np.log2),
    ("Reciprocal", "Reciprocal", np.reciprocal),
    ("Sigmoid", "Logistic function", special("expit")),
    ("Sin", "Sine", np.sin),
    ("Tan", "Tangent", np.tan),
):
    foreach(_name, f"{_what} of each tensor.", _function)

foreach("Sqrt", "Square root of each tensor.", np.sqrt, strict=True)
foreach("Exp", "Exponential of each tensor.", np.exp, small_before_950(kit.FLOATS), saturates=True)
# The 950 leaves -0 as it is: foreach_abs_simt.h
foreach("Abs", "Magnitude of each tensor.", np.abs, on_950=lambda x: np.where(x < 0, -x, x))
# The kernels go by such formulas, so a tiny x gives 0: foreach_log1p.cpp, foreach_expm1.cpp,
# tanh_common_impl.h, sinh_common_impl.h and, for the 950, math_functions_impl.h
foreach("Log1p", "log(1 + x) of each tensor.", lambda x: np.log(1 + x), halves_steps=True)
foreach(
    "Expm1",
    "exp(x) - 1 of each tensor.",
    lambda x: np.exp(x) - 1,
    small_before_950(kit.FLOATS),
    saturates=True,
    halves_steps=True,
)
foreach("Tanh", "Hyperbolic tangent of each tensor.", lambda x: 1 - 2 / (np.exp(2 * x) + 1))
foreach(
    "Sinh",
    "Hyperbolic sine of each tensor.",
    lambda x: np.exp(x - _LN2) - np.exp(-x - _LN2),
    on_950=np.sinh,
)
foreach("Neg", "Negates each tensor.", negative, small_before_950(WITH_INT32))
foreach("Sign", "Sign of each tensor.", sign, kit.FLOATS | kit.dtypes("INT8 INT32 INT64"))
foreach("ACosInplace", "aclnnForeachAcos, in place.", np.arccos)
foreach("LogInplace", "aclnnForeachLog, in place.", np.log)


@op(
    "aclnnForeachZeroInplace",
    "aclnn_foreach_zero_inplace.h",
    kit.OutputList("x", _ZEROED, const=True, broadcasts=True),
    checks=[
        first_dtype(_ZEROED),
        one_dtype("x", refusal=kit.tiling_error),
        short_enough("x", kit.tiling_error),
        ranks_fit(["x"], ["x"]),
        updated_as_copy,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def zero(x: Tensors) -> list[int]:
    """Fills each tensor with zeros."""
    return [0] * len(x)


def _copyable(x: Tensors, out: Tensors) -> None:
    pair = {x[0].dtype, out[0].dtype}
    if len(pair) > 1 and not (DType.FLOAT in pair and pair <= kit.FLOATS):
        given = f"out[0] has dtype {out[0].dtype} and x[0] has {x[0].dtype}"
        raise invalid(f"{given}; they may differ only as FLOAT does from FLOAT16 or BF16")


@op(
    "aclnnForeachCopy",
    "aclnn_foreach_copy.h",
    kit.InputList("x", _COPIED),
    kit.OutputList("out", _COPIED, spare=True),
    checks=[
        kit.only_on(kit.SINCE_A2, kit.NOT_ALLOWED),
        same_length("x", "out"),
        first_dtype(_COPIED),
        one_dtype("x", "out"),
        _copyable,
        kit.plain_format("x", "out"),
        room_in_out(kit.refused),
        short_enough("x", kit.refused),
        copies_views_back,
    ],
    widens=False,
    may_alias=True,
    copies="x",
    products="A2 950",
)
def copy(x: list[Array]) -> list[Array]:
    """Copies each tensor, converting between FLOAT and the 16-bit floats."""
    return x


def _order(scalar: kit.ScalarInfo, chip: kit.Chip, planning: kit.Planning) -> float:
    """The kernels know two orders, three on the 950, and silently substitute for any other."""
    asked = kit.number(converted(scalar, DType.FLOAT))
    order = 1 if 1 <= asked < 2 else np.inf if asked == np.inf and chip.has_register_kernels else 2
    if order != asked:
        message = f"scalar is {asked:g}, but on {chip.family} the kernel computes the {order}-norm"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return order


@op(
    "aclnnForeachNorm",
    "aclnn_foreach_norm.h",
    kit.InputList("x", kit.FLOATS),
    kit.ScalarInput("scalar", kit.dtypes("FLOAT DOUBLE INT64")),
    kit.OutputList("out", kit.FLOATS, const=True),
    checks=[
        *kernel_found(kit.FLOATS, ["out"]),
        same_length("x", "out", refusal=kit.tiling_error),
        one_dtype("x", "out", refusal=kit.tiling_error),
        single_element("out"),
        short_enough("x", kit.tiling_error),
        ranks_fit(["x"], ["x", "out"]),
        kit.provide("order", _order),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def norm(x: list[Array], order: float) -> list[Array]:
    """The 1-norm or 2-norm of each tensor, or on the 950 its largest magnitude."""
    if order == 2:
        return [np.sqrt(np.sum(np.square(each))) for each in x]
    reduce = np.sum if order == 1 else np.max
    return [reduce(np.abs(each), initial=0) for each in x]
