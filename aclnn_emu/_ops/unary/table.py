"""Turns one row into a unary operator and its in-place twin."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from aclnn_emu._ops.kit import (
    Arguments,
    Array,
    Constraint,
    Declaration,
    DType,
    DTypes,
    Input,
    Layout,
    Output,
    Promotion,
    common,
    invalid,
    op,
    plain_format,
    rounded,
    same_dtype,
    same_format,
)
from aclnn_emu._ops.unary.functions import Function

USUAL = "310P 910 A2 A3 950"
BEFORE_950 = "310P 910 A2 A3"
SINCE_910 = "910 A2 A3 950"
SINCE_A2 = "A2 A3 950"

SAME_DTYPE = same_dtype("self", "out")
SAME_FORMAT = same_format("self", "out")
PLAIN_FORMAT = plain_format("self", "out")


def plain_format_on_950(a: Arguments) -> None:
    if a.family == "950":
        PLAIN_FORMAT(a)


def only_on(products: str) -> Constraint:
    """For the operators whose phase 1 looks at the product."""
    families = products.split()

    def rule(a: Arguments) -> None:
        if a.family not in families:
            raise invalid(f"the product is {a.family}; allowed: {', '.join(families)}")

    return rule


def out_has(dtype_for: Promotion) -> Constraint:
    def rule(a: Arguments) -> None:
        wanted = dtype_for(a, a.self.dtype)
        if a.out.dtype is not wanted:
            given = f"{a.name_of('self')} has dtype {a.self.dtype}"
            raise invalid(f"out has dtype {a.out.dtype}; it must be {wanted}, since {given}")

    return rule


def header_of(name: str) -> str:
    return "aclnn" + re.sub("[A-Z]", r"_\g<0>", name).lower() + ".h"


def unchecked_cast(function: Function) -> Function:
    """Rounds as `casts=True` does, for an operator that may drop an imaginary part as well."""
    is_ufunc = isinstance(function, np.ufunc)

    def body(x: Array, *, promoted: DType, out: Layout, into: Array | None = None) -> Array:
        result = function(x, out=into) if is_ufunc else function(x)
        return result if out.dtype is promoted else rounded(result, promoted)

    return body


def unary(
    name: str,
    summary: str,
    function: Function,
    takes: DTypes,
    gives: DTypes | None = None,
    products: str = USUAL,
    *,
    rules: Iterable[Constraint] = (),
    promotion: Promotion = common,
    casts: bool = False,
    names: str = "self out selfRef",
    const: Collection[str] = (),
    header: str = "",
    max_rank: int = 8,
) -> Declaration:
    """`names` are the vendor's for the input, the output and, if there is a twin, its tensor.

    `const` names the written tensors that the vendor declares const. Without `gives`, the output
    has the input's dtype.
    """
    first, result, *target = names.split()
    declaration = op(
        "aclnn" + name,
        header or header_of(name),
        Input(first, takes, alias="self"),
        Output(
            result, gives or takes, alias="out", shape="self", casts=casts, const=result in const
        ),
        rules=[*rules] if gives else [SAME_DTYPE, *rules],
        promotion=promotion,
        blockwise=True,
        products=products,
        max_rank=max_rank,
        summary=summary,
    )(function)
    if target:
        both = {each for each in DType if each in takes and each in gives} if gives else takes
        declaration.in_place(first=target[0], dtypes=both, const=target[0] in const)
    return declaration
