"""The six comparisons, each with a tensor or a scalar, and each in place too."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.equality import differs, equals
from aclnn_emu._ops.binary.operands import (
    EVERY_NUMBER,
    ORDERED,
    elementwise,
    promoted_in,
    result,
    scalar,
)
from aclnn_emu._ops.binary.promotions import (
    Variant,
    before_950,
    by_category,
    is_complex,
    is_floating,
    rank_zero_as_scalar,
    rounds,
    survives,
)
from aclnn_emu._ops.kit import DType, TensorInfo
from aclnn_emu._ops.moving import FLOAT4, FLOAT8
from aclnn_emu._ops.results import require_conversion


def _for_equality(tensor: DType, scalar: DType) -> DType:
    both = kit.promote(tensor, scalar)
    if both is DType.UNDEFINED or (is_complex(scalar) and not is_complex(tensor)):
        return both
    return by_category(tensor, scalar)


def _for_greater(tensor: DType, scalar: DType, other: kit.ScalarInfo) -> DType:
    if scalar is DType.DOUBLE and is_floating(tensor) and survives(other, tensor, DType.DOUBLE):
        return tensor
    return kit.promote(tensor, scalar)


def _for_less(tensor: DType, scalar: DType) -> DType:
    if is_floating(tensor):
        return tensor
    return kit.promote(tensor, DType.FLOAT if scalar is DType.DOUBLE else scalar)


def _for_at_most(tensor: DType, scalar: DType) -> DType:
    if is_floating(tensor):
        return tensor
    return DType.FLOAT if scalar is DType.DOUBLE else kit.promote(tensor, scalar)


class _Comparison(NamedTuple):
    stem: str
    symbol: str
    function: kit.Function
    variant: Variant
    dtypes: kit.DTypes
    products: str
    const_in_place: str = ""  # the forms whose selfRef is declared const
    takes_any_out: bool = False  # the 950 always does; elsewhere it may be limited as the inputs
    skips_if_empty: str = ""  # in the form with two tensors
    scalar_dtypes: kit.DTypes | None = None  # where the form with a scalar has a list of its own
    tensor_dtypes: kit.DTypes | None = None  # where two tensors need only promote to `dtypes`
    takes_float8_scalar: bool = False


def _out_dtypes(row: _Comparison, dtypes: kit.DTypes) -> kit.DTypes:
    if row.takes_any_out:
        return EVERY_NUMBER
    by_family: Mapping[str, Collection[DType]] = (
        dtypes if isinstance(dtypes, Mapping) else {"*": dtypes}
    )
    return {**by_family, "950": EVERY_NUMBER}


def _are_cast(
    self: TensorInfo, other: TensorInfo, out: TensorInfo, promoted: DType, chip: kit.Chip
) -> None:
    for each in (self, other) if out.size else ():
        require_conversion(each.name, each.dtype, promoted, chip)


def _declare(row: _Comparison) -> None:
    header, checked = f"aclnn_{row.stem.lower()}", promoted_in(row.dtypes)
    with_tensor = elementwise(
        f"aclnn{row.stem}Tensor",
        f"{header}_tensor.h",
        kit.Input("self", row.tensor_dtypes or row.dtypes, coded=True),
        kit.Input("other", row.tensor_dtypes or row.dtypes, coded=True),
        result(_out_dtypes(row, row.dtypes), casts=False),
        skips_if_empty=row.skips_if_empty,
        checks=[checked, _are_cast],
        promotion=rank_zero_as_scalar,
        products=row.products,
        summary=f"self {row.symbol} other.",
    )(row.function)
    narrowed = row.scalar_dtypes or row.dtypes
    with_scalar = with_tensor.variant(
        f"aclnn{row.stem}Scalar",
        kit.Input("self", narrowed),
        scalar("other", ORDERED | kit.CAST_ON_950 if row.takes_float8_scalar else narrowed),
        result(_out_dtypes(row, narrowed), casts=False),
        header=f"{header}_scalar.h",
        skips_if_empty="",
        checks=[checked, rounds("other")],
        promotion=before_950(row.variant),
        summary=f"self {row.symbol} other, for a scalar other.",
    )
    with_tensor.in_place(dtypes=row.dtypes, const="Tensor" in row.const_in_place)
    with_scalar.in_place(dtypes=narrowed, const="Scalar" in row.const_in_place)
    if row.stem == "Le":
        # No header or page has this name. torch_npu calls it for scalar >= tensor where the
        # symbol exists, and otherwise compiles LessEqual, which the emulator cannot.
        with_scalar.variant(
            "aclnnLessScalar",
            header="aclnn_less_scalar.h",
            summary="aclnnLeScalar, by a name that only torch_npu uses. CANN may lack it.",
        )


_NE = {"*": kit.NUMBERS, "950": kit.NUMBERS | {DType.UINT64}}
_EQ_SCALAR = _NE | {"910": kit.NUMBERS | kit.dtypes("UINT32 UINT64")}
_EQ = _NE | dict.fromkeys(("310P", "310B", "910"), _EQ_SCALAR["910"])
_LE = {"*": kit.REALS | kit.BOOL | {DType.UINT16}, "950": ORDERED - {DType.UINT32}}

for row in (
    _Comparison(
        "Eq",
        "==",
        equals,
        _for_equality,
        _EQ,
        kit.SINCE_910,
        "Tensor Scalar",
        scalar_dtypes=_EQ_SCALAR,
        tensor_dtypes=_NE | {"*": EVERY_NUMBER},
    ),
    _Comparison(
        "Ne", "!=", differs, _for_equality, _NE, kit.SINCE_910, skips_if_empty="self other"
    ),
    _Comparison(
        "Gt",
        ">",
        np.greater,
        _for_greater,
        ORDERED,
        kit.USUAL_PRODUCTS,
        "Tensor",
        takes_any_out=True,
        tensor_dtypes=ORDERED | FLOAT8 | FLOAT4,
    ),
    _Comparison(
        "Ge",
        ">=",
        np.greater_equal,
        _for_greater,
        ORDERED,
        kit.USUAL_PRODUCTS,
        takes_any_out=True,
        tensor_dtypes=ORDERED | FLOAT8 | FLOAT4,
        takes_float8_scalar=True,
    ),
    _Comparison("Lt", "<", np.less, _for_less, ORDERED, kit.SINCE_910_AND_310B, "Tensor Scalar"),
    _Comparison(
        "Le",
        "<=",
        np.less_equal,
        _for_at_most,
        _LE,
        kit.USUAL_PRODUCTS,
        skips_if_empty="self other",
    ),
):
    _declare(row)
