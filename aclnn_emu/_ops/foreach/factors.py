"""The ways in which a foreach operator takes its scalar, or its scalar for each tensor.

Rules know that parameter as `factor`, and the first list as `x`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops.foreach.lists import Refusal, same_length, single_element
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Category,
    DType,
    Input,
    Parameter,
    ScalarInput,
    ScalarInputList,
    dtypes,
    invalid,
    number,
)

_WIDE_FLOATS = dtypes("FLOAT DOUBLE")
_ANY_WIDTH = dtypes("FLOAT FLOAT16 DOUBLE INT32 INT64")


class Factor(NamedTuple):
    parameter: Parameter
    check: Callable[[Arguments, Refusal], None]


def _require(a: Arguments, dtype: DType, allowed: frozenset[DType]) -> None:
    if dtype not in allowed:
        names = ", ".join(map(str, sorted(allowed)))
        given = f"{a.name_of('factor')} has dtype {dtype}"
        raise invalid(f"{given}; allowed with {a.x[0].dtype} tensors: {names}")


def _is_whole(a: Arguments) -> bool:
    return a.x[0].dtype.category is Category.INTEGER


def _kernel_types(a: Arguments, float_on_950: bool) -> frozenset[DType]:
    if a.x[0].dtype is DType.FLOAT16:
        return dtypes(
            "FLOAT16 FLOAT" if float_on_950 and a.chip.has_register_kernels else "FLOAT16"
        )
    return dtypes("INT32" if _is_whole(a) else "FLOAT")


def _or_widest(a: Arguments, allowed: frozenset[DType]) -> frozenset[DType]:
    return allowed | {DType.INT64 if _is_whole(a) else DType.DOUBLE}


def in_tensor(name: str = "scalar", *, float_on_950: bool = False, wide: bool = False) -> Factor:
    """With `float_on_950`, FLOAT16 tensors take a FLOAT there; with `wide`, 64 bits will do."""

    def check(a: Arguments, refusal: Refusal) -> None:
        allowed = _kernel_types(a, float_on_950)
        _require(a, a.factor.dtype, _or_widest(a, allowed) if wide else allowed)
        single_element("factor", refusal=refusal)(a)

    allowed = _ANY_WIDTH if wide else dtypes("FLOAT FLOAT16 INT32")
    return Factor(Input(name, allowed, alias="factor", promotes=False), check)


def narrowed(name: str = "scalar", *, float_on_950: bool = False, fits: bool = False) -> Factor:
    """An aclScalar that becomes what `in_tensor` takes. With `fits`, the tensors must hold it."""

    def check(a: Arguments, refusal: Refusal) -> None:
        allowed = _kernel_types(a, float_on_950)
        _require(a, a.factor.dtype, _or_widest(a, allowed))
        value = number(a.factor)
        if fits and a.factor.dtype is not a.x[0].dtype:
            _require_range(name, value, a.x[0].dtype)
        if allowed == {DType.FLOAT16}:
            with np.errstate(over="ignore"):
                a.factor = a.factor._replace(dtype=DType.FLOAT16, data=np.float16(value).tobytes())

    return Factor(ScalarInput(name, _ANY_WIDTH, alias="factor"), check)


def _require_range(name: str, value: float, dtype: DType) -> None:
    largest = {
        DType.INT32: 2**31 - 1,
        DType.FLOAT16: 65504,
        DType.BF16: (2 - 2**-7) * 2**127,
        DType.FLOAT: (2 - 2**-23) * 2**127,
    }[dtype]
    if value > largest or value < -largest - (dtype is DType.INT32):
        raise invalid(f"{name} is {value}, which the tensors' {dtype} cannot hold")


def _require_wide(a: Arguments, dtype: DType) -> None:
    _require(a, dtype, dtypes("INT64") if _is_whole(a) else _WIDE_FLOATS)


def wide_scalar(name: str) -> Factor:
    """An aclScalar that stays a FLOAT for narrow floats."""
    parameter = ScalarInput(name, _WIDE_FLOATS | {DType.INT64}, alias="factor")
    return Factor(parameter, lambda a, refusal: _require_wide(a, a.factor.dtype))


def _check_list(a: Arguments, refusal: Refusal) -> None:
    for each in a.factor:
        _require_wide(a, each.dtype)
    same_length("x", "factor", refusal=refusal)(a)


def _check_tensor_of_all(a: Arguments, refusal: Refusal) -> None:
    _require(a, a.factor.dtype, frozenset([a.x[0].dtype]))
    if a.factor.size != len(a.x):
        raise refusal(
            f"scalars is {a.factor}; it must have an element for each of {len(a.x)} tensors"
        )


EACH_IN_LIST = Factor(
    ScalarInputList("scalars", _WIDE_FLOATS | {DType.INT64}, alias="factor"), _check_list
)
EACH_IN_TENSOR = Factor(
    Input("scalars", FLOATS | {DType.INT32}, alias="factor", promotes=False), _check_tensor_of_all
)
