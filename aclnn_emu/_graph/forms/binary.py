"""Elementwise arithmetic, comparisons and logic on two tensors or more."""

from typing import Any

from aclnn_emu._base.dtypes import Category, DType
from aclnn_emu._graph.forms.chains import is_zero, rounding_once, zero_where
from aclnn_emu._graph.lowering import Lowering, broadcast_shape
from aclnn_emu._graph.signatures import direct, form, like_first
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.parameters import invalid

_PAIR = "x1 x2 >y"
_TRUNCATING = 1  # a mode of aclnnDivMod
_FIRST_OF_THREE = -65530  # as the dim of Cross: the first axis of size 3
_ARITHMETIC = {
    "Mul": "Mul",
    "Pow Pows": "PowTensorTensor",
    "FloorDiv": "FloorDivide",
    "FloorMod": "RemainderTensorTensor",
    "Mod TruncateMod": "FmodTensor",
    "Maximum": "Maximum",
    "Minimum": "Minimum",
    "Atan2": "Atan2",
    "Gcd": "Gcd",
    "BitwiseAnd": "BitwiseAndTensor",
    "BitwiseOr": "BitwiseOrTensor",
    "BitwiseXor": "BitwiseXorTensor",
}
_PREDICATES = {
    "Equal": "EqTensor",
    "NotEqual": "NeTensor",
    "Greater": "GtTensor",
    "GreaterEqual": "GeTensor",
    "Less": "LtTensor",
    "LessEqual": "LeTensor",
    "LogicalAnd": "LogicalAnd",
    "LogicalOr": "LogicalOr",
}

for _types, _operator in _ARITHMETIC.items():
    direct(_types, _PAIR, _operator)
for _types, _operator in _PREDICATES.items():
    direct(_types, _PAIR, _operator, dtype=DType.BOOL)
direct("Add AddV2", _PAIR, "Add", 1)
direct("Sub", _PAIR, "Sub", 1)
direct("TruncateDiv", _PAIR, "DivMod", _TRUNCATING)
direct("LeftShift", "x y >z", "LeftShift")
direct("RightShift", "x y >z", "RightShift")
direct("AxpyV2", "x1 x2 alpha >y", "Add")
direct("Lerp", "start end weight >y", "Lerp")
direct("Addcmul", "input_data x1 x2 value >y", "Addcmul")
direct("Addcdiv", "input_data x1 x2 value >y", "Addcdiv")
direct("ClipByValue ClipByValueV2", "x clip_value_min clip_value_max >y", "ClampTensor")
direct("SelectV2", "condition then else >result", "SWhere")
direct("IsClose", f"{_PAIR} rtol=1e-5 atol=1e-8 equal_nan=False", "IsClose", dtype=DType.BOOL)
direct("TensorEqual", "input_x input_y >output_z", "Equal", shape=(1,), dtype=DType.BOOL)
form(
    "MaskedFill",
    "x mask value >y",
    "InplaceMaskedFillTensor",
    lambda g, x, mask, value: g.SWhere(mask, g.cast(value, x.dtype), x),
)
form("AddN", "x* >y N:Int", "Sum", lambda g, tensors, _: g.Sum(tensors))


def _divide(g: Lowering, x1: Value, x2: Value) -> Any:
    is_integer = max(x1.dtype.category, x2.dtype.category) <= Category.INTEGER
    return g.DivMod(x1, x2, _TRUNCATING) if is_integer else g.Div(x1, x2)


def _bias_add(g: Lowering, x: Value, bias: Value, data_format: str) -> Any:
    trailing = max(x.rank - 2, 0) if data_format.startswith("NC") else 0
    if not x.rank or bias.shape != (x.shape[-1 - trailing],):
        raise invalid(f"bias is {bias}; it must have a value for each channel of x, which is {x}")
    return g.Add(x, bias.reshaped(bias.shape + (1,) * trailing), 1)


def _is_near(g: Lowering, x1: Value, x2: Value, tolerance: float) -> Any:
    distance = g.Abs(g.Sub(g.cast(x1, DType.FLOAT), g.cast(x2, DType.FLOAT), 1))
    return g.LtScalar(distance, tolerance, dtype=DType.BOOL)


def _squared_difference(g: Lowering, x1: Value, x2: Value) -> Any:
    difference = g.Sub(x1, x2, 1)
    return g.Mul(difference, difference)


form("Div", _PAIR, "Div", _divide)
form("BiasAdd", "x bias >y data_format='NHWC'", "", _bias_add)
form("ApproximateEqual", f"{_PAIR} tolerance=1e-5", "", _is_near)
form("SquaredDifference", _PAIR, "", rounding_once(_squared_difference))
form("DivNoNan", _PAIR, "", lambda g, x1, x2: zero_where(g, is_zero(g, x2), _divide(g, x1, x2)))
form("MulNoNan", _PAIR, "", lambda g, x1, x2: zero_where(g, is_zero(g, x2), g.Mul(x1, x2)))
form("Xdivy", _PAIR, "", lambda g, x1, x2: zero_where(g, is_zero(g, x1), g.Div(x1, x2)))
form("Xlogy", _PAIR, "XLogYTensor", lambda g, x1, x2: g.XLogYTensor(x1, x2))
form("Xlog1py", "x y >z", "Xlog1py", lambda g, x, y: g.Xlog1py(x, y))


def _real_divide(g: Lowering, x1: Value, x2: Value) -> Any:
    is_integer = max(x1.dtype.category, x2.dtype.category) <= Category.INTEGER
    return g.Div(x1, x2, dtype=DType.FLOAT if is_integer else None)


form("RealDiv", _PAIR, "Div", _real_divide)

# The number is a FLOAT attribute whatever the tensor's dtype.
_WITH_A_NUMBER = (
    ("Adds", "x >y value:Float", "Adds", lambda g, x, value: g.Adds(x, value, 1)),
    ("Muls", "x >y value:Float", "Muls", lambda g, x, value: g.Muls(x, value)),
    ("Axpy", f"{_PAIR} alpha:Float", "Add", lambda g, x1, x2, alpha: g.Add(x1, x2, alpha)),
)
for _types, _signature, _operator, _lower in _WITH_A_NUMBER:
    form(_types, _signature, _operator, rounding_once(_lower, integers_too=True))

form("FusedMulAdd", "x1 x2 x3 >y", "Addcmul", lambda g, x1, x2, x3: g.Addcmul(x3, x1, x2, 1))
form("FusedMulAddN", "x1 x2 x3 >y", "Addcmul", lambda g, x1, x2, x3: g.Addcmul(x2, x1, x3, 1))
form(
    "FusedMulAddAdd",
    "x1 x2 x3 x4 >y",
    "",
    rounding_once(lambda g, x1, x2, x3, x4: g.Add(g.Addcmul(x3, x1, x2, 1), x4, 1)),
)


def _cross(g: Lowering, x1: Value, x2: Value, axis: int) -> Any:
    if axis == _FIRST_OF_THREE:
        axis = next((at for at, size in enumerate(broadcast_shape([x1, x2])) if size == 3), -1)
    return g.LinalgCross(x1, x2, axis)


form("Cross", f"{_PAIR} dim={_FIRST_OF_THREE}", "LinalgCross", _cross)
like_first("ForeachMinimumList", "x1* x2* >y*")
like_first("ForeachMulList", "x1* x2* >y*")
like_first("ForeachAddcmulList", "x1* x2* x3* scalars >y*")
direct("ForeachAddListInplace", "&x1* x2* alpha", "ForeachAddListInplace")
