"""Functions of one tensor, and their gradients."""

import math
from typing import Any

from aclnn_emu._base.dtypes import Category, DType, dtype_of
from aclnn_emu._graph.forms.chains import affine, rounding_once
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import Lower, direct, form, like_first
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.parameters import invalid

_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Expm1 Floor Log1p LogicalNot Neg "
    "Reciprocal Rsqrt Sign Sin Sinc Sinh Sqrt Tan Tanh"
)
_FOREACH = (
    "Abs Acos Asin Atan Cos Cosh Erf Erfc Exp Expm1 Log Log10 Log1p Log2 Neg Reciprocal Sigmoid "
    "Sign Sin Sinh Sqrt Tan Tanh"
)
_NATURAL = -1.0  # as a base
_PARTS = {DType.COMPLEX64: DType.FLOAT, DType.COMPLEX128: DType.DOUBLE}

for _name in _SAME_NAME.split():
    direct(_name, "x >y", _name)
for _name in ("IsFinite", "IsNegInf", "IsPosInf", "Signbit"):
    direct(_name, "x >y", _name, dtype=DType.BOOL)
direct("Erfinv", "input_x >output_y", "Erfinv")
direct("Trunc", "input_x >output_y", "Trunc")
direct("Inv", "x >y", "Reciprocal")
direct("Invert BitwiseNot", "x >y", "BitwiseNot")
direct("Rint", "x >y", "Round")
direct("Round", "x >y decimals=0", "RoundDecimals")
direct("Logit", "x >y eps=-1.0", "Logit")
direct("NanToNum", "x >y nan:Float posinf:Float neginf:Float", "NanToNum")
form("Square", "x >y", "Square", lambda g, x: g.Mul(x, x))  # only the 950 has aclnnSquare
form("IsNan", "x >y", "", lambda g, x: g.NeTensor(x, x, dtype=DType.BOOL))


def _is_infinite(g: Lowering, x: Value) -> Any:
    if x.dtype is DType.DOUBLE:  # which only the IR form takes
        return g.EqScalar(g.Abs(x), math.inf, dtype=DType.BOOL)
    return g.IsInf(x, dtype=DType.BOOL)


form("IsInf", "x >y", "IsInf", _is_infinite)
form("Cast", "x >y dst_type:Int", "Cast", lambda g, x, code: g.cast(x, dtype_of(code)))


def _real_dtype(x: Value) -> DType:
    return _PARTS.get(x.dtype, x.dtype if x.dtype.category is Category.FLOATING else DType.FLOAT)


form("Real", "input >output Tout=0", "Real", lambda g, x, _: g.Real(x, dtype=_real_dtype(x)))
form("AngleV2", "x >y", "AngleV2", lambda g, x: g.AngleV2(x, dtype=_real_dtype(x)))


for _name in _FOREACH.split():
    like_first("Foreach" + _name, "x* >y*")


def _logarithm_of(base: float) -> float:
    if base != _NATURAL and not base > 0:
        raise invalid(f"base is {base}; it must be positive, or -1 for e")
    return 1.0 if base == _NATURAL else math.log(base)


def _exp(g: Lowering, x: Value, base: float, scale: float, shift: float) -> Any:
    return g.Exp(affine(g, affine(g, x, scale, shift), _logarithm_of(base), 0))


def _log(g: Lowering, x: Value, base: float, scale: float, shift: float) -> Any:
    def lower(g: Lowering, x: Value) -> Any:
        natural = g.Log(affine(g, x, scale, shift))
        return natural if base == _NATURAL else g.Divs(natural, _logarithm_of(base))

    is_inexact = x.dtype.category >= Category.FLOATING
    return rounding_once(lower)(g, x if is_inexact else g.cast(x, DType.FLOAT))


def _power(g: Lowering, x: Value, power: float, scale: float, shift: float) -> Any:
    return g.PowTensorScalar(affine(g, x, scale, shift), power)


form("Exp", "x >y base=-1.0 scale=1.0 shift=0.0", "Exp", rounding_once(_exp))
form("Log", "x >y base=-1.0 scale=1.0 shift=0.0", "Log", _log)
form("Power", "x >y power=1.0 scale=1.0 shift=0.0", "PowTensorScalar", rounding_once(_power))

# Each is dy divided by a function of y. The IR calls it y even where it is the function's input.
_DIVISORS: dict[str, Lower] = {
    "AsinGrad": lambda g, y: g.Sqrt(affine(g, g.Mul(y, y), -1.0, 1.0)),
    "AcosGrad": lambda g, y: g.Neg(g.Sqrt(affine(g, g.Mul(y, y), -1.0, 1.0))),
    "AtanGrad": lambda g, y: affine(g, g.Mul(y, y), 1.0, 1.0),
    "AsinhGrad": lambda g, y: g.Cosh(y),
    "SqrtGrad": lambda g, y: g.Muls(y, 2),
}


def _quotient(divisor: Lower) -> Lower:
    return rounding_once(lambda g, y, dy: g.Div(dy, divisor(g, y)))


for _name, _divisor in _DIVISORS.items():
    form(_name, "y dy >z", "", _quotient(_divisor))
form("InvGrad", "x grad >y", "", rounding_once(lambda g, y, dy: g.Neg(g.Mul(dy, g.Mul(y, y)))))
