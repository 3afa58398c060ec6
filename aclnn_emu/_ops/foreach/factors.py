"""The ways in which a foreach operator takes its scalar, or its scalar for each tensor.

Checks know that parameter as `factor`, and the first list as `x`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.promotions import converted
from aclnn_emu._ops.foreach.limits import lengths_fit
from aclnn_emu._ops.kit import DType, Input, TensorInfo, invalid
from aclnn_emu._ops.tensor_lists import Refusal, Tensors

_WIDE_FLOATS = kit.dtypes("FLOAT DOUBLE")
_ANY_WIDTH = kit.dtypes("FLOAT FLOAT16 DOUBLE INT32 INT64")

_Scalars = tuple[kit.ScalarInfo, ...]


class Factor(NamedTuple):
    parameter: kit.Parameter
    checks: Sequence[kit.Function] = ()
    is_for_each: bool = False

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.parameter, Input)

    def counted(self, refusal: Refusal, by_storage: bool, spare_on_950: bool) -> list[kit.Function]:
        """How many elements the factor has.

        With `by_storage`, the tiling gets the tensor as it is, so it counts the whole storage.
        """
        if not self.is_tensor:
            members = lengths_fit(["factor"], refusal, (), ["factor"] if spare_on_950 else ())
            return [members] if self.is_for_each else []

        def check(x: Tensors, factor: TensorInfo, chip: kit.Chip, planning: kit.Planning) -> None:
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
            if not by_storage and not self.is_for_each:  # as in foreach_sub_scalar_def.cpp
                kit.note_read_as_dense(planning, factor)

        return [check]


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
    return Factor(parameter, [check])


def narrowed(name: str = "scalar", *, float_on_950: bool = False, fits: bool = False) -> Factor:
    """An aclScalar that becomes what `in_tensor` takes. With `fits`, the tensors must hold it."""

    def narrow(x: Tensors, factor: kit.ScalarInfo, chip: kit.Chip) -> kit.ScalarInfo:
        allowed = _kernel_types(x, chip, float_on_950)
        _require(name, factor.dtype, x, _or_widest(x, allowed))
        if fits and factor.dtype is not x[0].dtype:
            _require_range(name, kit.number(factor), x[0].dtype)
        return converted(factor, DType.FLOAT16) if allowed == {DType.FLOAT16} else factor

    parameter = kit.ScalarInput(name, alias="factor")  # with empty lists, any dtype passes
    return Factor(parameter, [kit.provide("factor", narrow)])


def _require_range(name: str, value: float, dtype: DType) -> None:
    largest = {
        DType.INT32: 2**31 - 1,
        DType.FLOAT16: 65504,
        DType.BF16: (2 - 2**-7) * 2**127,
        DType.FLOAT: (2 - 2**-23) * 2**127,
    }[dtype]
    if value > largest or value < -largest - (dtype is DType.INT32):
        raise invalid(f"{name} is {value}, which the tensors' {dtype} cannot hold")


def _require_wide(name: str, dtype: DType, x: Tensors) -> None:
    _require(name, dtype, x, kit.dtypes("INT64") if _is_whole(x) else _WIDE_FLOATS)


def _halved_before_950(x: Tensors, factor: kit.ScalarInfo, chip: kit.Chip) -> kit.ScalarInfo:
    """As in foreach_pow_scalar_list.h and foreach_pow_scalar_and_tensor.h."""
    is_halved = x[0].dtype is DType.FLOAT16 and not chip.has_register_kernels
    return converted(factor, DType.FLOAT16) if is_halved else factor


def wide_scalar(name: str, *, halved: bool = False) -> Factor:
    """An aclScalar that stays a FLOAT. With `halved`, the earlier kernels narrow it themselves."""
    parameter = kit.ScalarInput(name, _WIDE_FLOATS | {DType.INT64}, alias="factor")
    checks: list[kit.Function] = [lambda x, factor: _require_wide(name, factor.dtype, x)]
    return Factor(
        parameter, [*checks, kit.provide("factor", _halved_before_950)] if halved else checks
    )


def _as_one_dtype(x: Tensors, factor: _Scalars, chip: kit.Chip) -> _Scalars:
    """The first decides, and the others are converted, except a DOUBLE: indv_executor_ext.cpp."""
    for position, each in enumerate(factor):
        if not position or each.dtype is DType.DOUBLE:
            _require_wide(each.name, each.dtype, x)
    return tuple(_halved_before_950(x, each, chip) for each in factor)


def _wide_on_950(x: Tensors, promoted: DType, chip: kit.Chip) -> DType:
    """A bound beyond INT32 keeps its value there: foreach_minimum_scalar_list_simt.h."""
    return DType.INT64 if _is_whole(x) and chip.has_register_kernels else promoted


def _like_tensors(x: Tensors, factor: TensorInfo) -> None:
    _require(factor.name, factor.dtype, x, frozenset([x[0].dtype]))


EACH_IN_LIST = Factor(
    kit.ScalarInputList("scalars", alias="factor"),
    [kit.provide("factor", _as_one_dtype), kit.provide("promoted", _wide_on_950)],
    is_for_each=True,
)
EACH_IN_TENSOR = Factor(
    Input("scalars", kit.FLOATS | {DType.INT32}, alias="factor", promotes=False),
    [_like_tensors],
    is_for_each=True,
)
# aclnn_foreach_addcdiv_scalar_list.cpp leaves the dtype to the search for a kernel.
EACH_IN_ANY_TENSOR = Factor(
    Input("scalars", None, alias="factor", promotes=False),
    [lambda x, factor: kit.require_result_dtype(factor, x[0].dtype)],
    is_for_each=True,
)
