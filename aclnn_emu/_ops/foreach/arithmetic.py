"""Foreach operators that combine a list with other lists, or with scalars."""

import functools

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.addition import add, sub
from aclnn_emu._ops.binary.blends import lerp, plus_scaled_product, plus_scaled_quotient
from aclnn_emu._ops.binary.powers import power
from aclnn_emu._ops.binary.quotients import refined_reciprocal
from aclnn_emu._ops.foreach import faults
from aclnn_emu._ops.foreach.factors import (
    EACH_IN_ANY_TENSOR,
    EACH_IN_LIST,
    EACH_IN_TENSOR,
    in_tensor,
    narrowed,
    wide_scalar,
)
from aclnn_emu._ops.foreach.mapping import SMALL_INTEGERS
from aclnn_emu._ops.foreach.table import WITH_INT32, foreach, small_before_950
from aclnn_emu._ops.kit import Array

_WITH_SMALL = WITH_INT32 | SMALL_INTEGERS
_SMALL_BEFORE_950 = small_before_950(WITH_INT32)
_FLOAT_TENSOR = in_tensor(float_on_950=True)
_FLOAT_SCALAR = narrowed(float_on_950=True)


def _power_of_near_whole(base: Array, exponent: Array) -> Array:
    """Over a negative base, an exponent within 1e-6 of a whole number counts as that number."""
    if base.dtype.kind == "f":  # foreach_pow_scalar_list_simt.h
        whole = np.rint(exponent)
        is_near = (base < 0) & (abs(exponent - whole) < 1e-6)
        # For -inf, the exponent's own sign still decides between 0 and infinity.
        exponent = np.where(is_near & (np.isfinite(base) | (whole != 0)), whole, exponent)
    return np.asarray(power(base, exponent))


def _power_unless_nan(base: Array, exponent: Array) -> Array:
    """Even a base of 1 or an exponent of 0 passes on a NaN: foreach_pow_list_simt.h."""
    powers = _power_of_near_whole(base, exponent)
    return np.where(np.isnan(base) | np.isnan(exponent), base + exponent, powers)


# The last column is the scalar of the V2 form.
for _name, _result, _function, _scalar in (
    ("Sub", "x - scalar", np.subtract, narrowed()),
    ("Pow", "x to the power of scalar", power, narrowed()),
    ("Maximum", "The larger of x and scalar", np.maximum, narrowed(fits=True)),
    ("Minimum", "The smaller of x and scalar", np.minimum, narrowed(fits=True)),
):
    _row = functools.partial(foreach, function=_function, allowed=WITH_INT32)
    _row(
        _name + "Scalar", f"{_result}, for each tensor.", factor=in_tensor(), products=kit.A2_AND_A3
    )
    _row(_name + "ScalarV2", f"{_result}, for each tensor.", factor=_scalar)
    _row(
        _name + "ScalarList",
        f"{_result}, with a scalar for each tensor.",
        factor=EACH_IN_LIST,
        on_950=_power_of_near_whole if _name == "Pow" else None,
    )

_add = functools.partial(foreach, summary="x + scalar, for each tensor.", function=np.add)
_add("AddScalar", allowed=_SMALL_BEFORE_950, factor=_FLOAT_TENSOR, saturates=True)
_add("AddScalarV2", allowed=_SMALL_BEFORE_950, factor=_FLOAT_SCALAR, saturates=True)

_own_scalar = functools.partial(
    foreach, allowed=WITH_INT32, factor=EACH_IN_LIST, fault_on_950=faults.rounds_whole_scalar
)
_own_scalar("AddScalarList", "Adds its own scalar to each tensor.", np.add)
_own_scalar("MulScalarList", "Multiplies each tensor by its own scalar.", np.multiply)

foreach("SubScalarInplace", "x - scalar, in place.", np.subtract, WITH_INT32, _FLOAT_TENSOR)

_mul = functools.partial(foreach, function=np.multiply, allowed=WITH_INT32)
_mul("MulScalar", "x * scalar, for each tensor.", factor=_FLOAT_TENSOR)
_mul("MulScalarV2", "x * scalar, for each tensor.", factor=_FLOAT_SCALAR)
_mul("MulScalarInplace", "x * scalar, in place.", factor=_FLOAT_TENSOR)

_div = functools.partial(foreach, function=np.divide)
# The 950 multiplies, except with a list: foreach_div_scalar_regbase.h
_by_one = functools.partial(
    _div, summary="x / scalar, for each tensor.", on_950=lambda x, y: x * refined_reciprocal(y)
)
_by_one("DivScalar", factor=in_tensor(wide=True), strict=True)
_by_one("DivScalarV2", factor=narrowed())
_div("DivScalarList", "Divides each tensor by its own scalar.", factor=EACH_IN_LIST)

foreach(
    "PowScalarAndTensor",
    "scalar to the power of x, for each tensor.",
    power,
    WITH_INT32,
    wide_scalar("scalar", halved=True),
    factor_first=True,
    # Even of 1 and -1, a negative whole power is 0 there: foreach_pow_scalar_and_tensor_simt.h
    on_950=lambda base, x: power(base, x) * (x >= 0) if x.dtype.kind == "i" else power(base, x),
)

_pairs = functools.partial(foreach, lists="x1 x2")
_pairs("MulList", "x1 * x2, for each pair.", np.multiply, _WITH_SMALL, strict=True)
_pairs("MulListInplace", "x1 * x2, in place.", np.multiply, WITH_INT32)
_pairs("DivList", "x1 / x2, for each pair.", np.divide, strict=True)
_pairs("DivListInplace", "x1 / x2, in place.", np.divide)
_pairs(
    "PowList", "x1 to the power of x2, for each pair.", power, WITH_INT32, on_950=_power_unless_nan
)
_pairs("MaximumList", "The larger of x1 and x2, for each pair.", np.maximum, WITH_INT32)
_pairs("MinimumList", "The smaller of x1 and x2, for each pair.", np.minimum, WITH_INT32)

_sum = functools.partial(
    _pairs,
    summary="x1 + alpha * x2, for each pair.",
    function=add,
    fault_on_950=faults.widens_alpha_wrongly,
)
_sum(
    "AddList",
    allowed=WITH_INT32,  # aclnn_foreach_add_list.cpp; the page and the kernel have more
    factor=in_tensor("alpha", wide=True),
    strict=True,
)
_sum("AddListV2", allowed=_WITH_SMALL, factor=narrowed("alpha"), saturates=True)
_pairs("AddListInplace", "x1 + alpha * x2, in place.", add, WITH_INT32, in_tensor("alpha"))

_difference = functools.partial(
    _pairs,
    summary="x1 - alpha * x2, for each pair.",
    function=sub,
    saturates=True,
    fault_on_950=faults.reads_half_of_alpha,
)
_difference("SubList", allowed=_SMALL_BEFORE_950, factor=in_tensor("alpha"), products=kit.A2_AND_A3)
_difference("SubListV2", allowed=_WITH_SMALL, factor=narrowed("alpha"))
_pairs("SubListInplace", "x1 - alpha * x2, in place.", sub, WITH_INT32, in_tensor("alpha"))

_lerp = functools.partial(foreach, function=lerp, strict=True)
_lerp("LerpList", "x1 + weight * (x2 - x1), for each triple.", lists="x1 x2 weight")
_lerp(
    "LerpScalar",
    "x1 + weight * (x2 - x1), for each pair.",
    factor=wide_scalar("weight"),
    lists="x1 x2",
)

_ONE = ", for each triple."
_EACH = ", with a scalar for each triple."

_addcmul = functools.partial(
    foreach, function=plus_scaled_product, allowed=WITH_INT32, lists="x1 x2 x3"
)
_PRODUCT = "x1 + scalar * x2 * x3"
_addcmul("AddcmulScalar", _PRODUCT + _ONE, factor=_FLOAT_TENSOR)
_addcmul("AddcmulScalarV2", _PRODUCT + _ONE, factor=_FLOAT_SCALAR)
_addcmul(
    "AddcmulScalarList",
    _PRODUCT + _EACH,
    factor=EACH_IN_TENSOR,
    on_950=lambda x1, x2, x3, scalar: x1 + scalar * x2 * x3,
    fault_on_950=faults.assumes_one_rank,
)
_addcmul("AddcmulList", _PRODUCT + _EACH, factor=EACH_IN_TENSOR)

_addcdiv = functools.partial(
    foreach, function=plus_scaled_quotient, allowed=kit.FLOATS, lists="x1 x2 x3"
)
_QUOTIENT = "x1 + scalar * x2 / x3"
_addcdiv("AddcdivScalar", _QUOTIENT + _ONE, factor=in_tensor(wide=True), strict=True)
_addcdiv("AddcdivScalarV2", _QUOTIENT + _ONE, factor=narrowed())
_addcdiv("AddcdivScalarList", _QUOTIENT + _EACH, factor=EACH_IN_ANY_TENSOR, strict=True)
_addcdiv("AddcdivList", _QUOTIENT + _EACH, factor=EACH_IN_TENSOR)
