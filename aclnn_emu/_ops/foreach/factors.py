"""The ways in which a foreach operator takes its scalar, or its scalar for each tensor.

Checks know that parameter as `factor`, and the first list as `x`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.promotions import converted
from aclnn_emu._ops.kit import DType, Input, TensorInfo, invalid
from aclnn_emu._ops.tensor_lists import Refusal, Tensors, same_length

_WIDE_FLOATS = kit.dtypes("FLOAT DOUBLE")
_ANY_WIDTH = kit.dtypes("FLOAT FLOAT16 DOUBLE INT32 INT64")


class Factor(NamedTuple):
    parameter: kit.Parameter
    checks: Callable[[Refusal], list[kit.Function]]  # given how the kernel's tiling refuses
    is_for_each: bool = False

    def counted(self, refusal: Refusal, by_storage: bool, spare_on_950: bool) -> kit.Function:
        """How many elements a factor in a tensor has.

        With `by_storage`, the tiling gets the tensor as it is, so it counts the whole storage.
        """

        def check(x: Tensors, factor: TensorInfo, chip: kit.Chip) -> None:
            count = len(x) if self.is_for_each else 1
            is_counted = not (spare_on_950 and chip.has_register_kernels)
            wanted = f"an element for each of {count} tensors" if count > 1 else "one element"
            if factor.size < count or (is_counted and factor.size > count):
                raise refusal(f"{factor.name} is {factor}; it must have {wanted}")
            if by_storage and is_counted and math.prod(factor.storage_shape) != count:
                found = f"{factor.name} has storage shape {list(factor.storage_shape)}"
                raise refusal(f"{found}; its storage too must have {wanted}")
            if by_storage and count > 1 and not factor.is_contiguous:
                found = f"{factor.name} has strides {list(factor.strides)}"
                raise refusal(f"{found}; the kernel reads it as if it were contiguous")

        return check


def _require(name: str, dtype: DType, x: Tensors, allowed: frozenset[DType]) -> None:
    if dtype not in allowed:
        names = ", ".join(map(str, sorted(allowed)))
        raise invalid(f"{name} has dtype {dtype}; allowed with {x[0].dtype} tensors: {names}")


def _is_whole(x: Tensors) -> bool:
    return x[0].dtype.category is kit.Category.INTEGER


def _kernel_types(x: Tensors, chip: kit.Chip, float_on_950: bool) -> frozenset[DType]:
    if x[0].dtype is DType.FLOAT16:
        return kit.dtypes(
            "FLOAT16 FLOAT" if float_on_950 and chip.has_register_kernels else "FLOAT16"
        )
    return kit.dtypes("INT32" if _is_whole(x) else "FLOAT")


def _or_widest(x: Tensors, allowed: frozenset[DType]) -> frozenset[DType]:
    return allowed | {DType.INT64 if _is_whole(x) else DType.DOUBLE}


def in_tensor(name: str = "scalar", *, float_on_950: bool = False, wide: bool = False) -> Factor:
    """With `float_on_950`, FLOAT16 tensors take a FLOAT there.

    With `wide`, 64 bits pass the vendor's own checks, and then find no kernel.
    """

    def check(x: Tensors, factor: TensorInfo, chip: kit.Chip) -> None:
        allowed = _kernel_types(x, chip, float_on_950)
        _require(name, factor.dtype, x, _or_widest(x, allowed) if wide else allowed)
        if factor.dtype not in allowed:
            kit.require_result_dtype(factor, min(allowed))

    allowed = _ANY_WIDTH if wide else kit.dtypes("FLOAT FLOAT16 INT32")
    parameter = Input(name, allowed, alias="factor", promotes=False)
    return Factor(parameter, lambda refusal: [check])


def narrowed(name: str = "scalar", *, float_on_950: bool = False, fits: bool = False) -> Factor:
    """An aclScalar that becomes what `in_tensor` takes. With `fits`, the tensors must hold it."""

    def narrow(x: Tensors, factor: kit.ScalarInfo, chip: kit.Chip) -> kit.ScalarInfo:
        allowed = _kernel_types(x, chip, float_on_950)
        _require(name, factor.dtype, x, _or_widest(x, allowed))
        if fits and factor.dtype is not x[0].dtype:
            _require_range(name, kit.number(factor), x[0].dtype)
        return converted(factor, DType.FLOAT16) if allowed == {DType.FLOAT16} else factor

    parameter = kit.ScalarInput(name, alias="factor")  # with empty lists, any dtype passes
    return Factor(parameter, lambda refusal: [kit.provide("factor", narrow)])


def _require_range(name: str, value: float, dtype: DType) -> None:
    largest = {
        DType.INT32: 2**31 - 1,
        DType.FLOAT16: 65504,
        DType.BF16: (2 - 2**-7) * 2**127,
        DType.FLOAT: (2 - 2**-23) * 2**127,
    }[dtype]
    if value > largest or value < -largest - (dtype is DType.INT32):
        raise invalid(f"{name} is {value}, which the tensors' {dtype} cannot hold")


def _require_wide(name: str, x: Tensors, *factors: kit.ScalarInfo) -> None:
    for each in factors:
        _require(name, each.dtype, x, kit.dtypes("INT64") if _is_whole(x) else _WIDE_FLOATS)


def wide_scalar(name: str) -> Factor:
    """An aclScalar that stays a FLOAT for narrow floats."""
    parameter = kit.ScalarInput(name, _WIDE_FLOATS | {DType.INT64}, alias="factor")
    return Factor(parameter, lambda refusal: [lambda x, factor: _require_wide(name, x, factor)])


def _halved_before_950(
    x: Tensors, factor: tuple[kit.ScalarInfo, ...], chip: kit.Chip
) -> tuple[kit.ScalarInfo, ...]:
    if chip.has_register_kernels or x[0].dtype is not DType.FLOAT16:
        return factor
    return tuple(converted(each, DType.FLOAT16) for each in factor)  # foreach_pow_scalar_list.h


def _checks_of_list(refusal: Refusal) -> list[kit.Function]:
    return [
        lambda x, factor: _require_wide("scalars", x, *factor),
        same_length("x", "factor", refusal=refusal),
        kit.provide("factor", _halved_before_950),
    ]


def _like_tensors(x: Tensors, factor: TensorInfo) -> None:
    _require(factor.name, factor.dtype, x, frozenset([x[0].dtype]))


EACH_IN_LIST = Factor(
    kit.ScalarInputList("scalars", _WIDE_FLOATS | {DType.INT64}, alias="factor"),
    _checks_of_list,
    is_for_each=True,
)
EACH_IN_TENSOR = Factor(
    Input("scalars", kit.FLOATS | {DType.INT32}, alias="factor", promotes=False),
    lambda refusal: [_like_tensors],
    is_for_each=True,
)
# aclnn_foreach_addcdiv_scalar_list.cpp leaves the dtype to the search for a kernel.
EACH_IN_ANY_TENSOR = Factor(
    Input("scalars", None, alias="factor", promotes=False),
    lambda refusal: [lambda x, factor: kit.require_result_dtype(factor, x[0].dtype)],
    is_for_each=True,
)
