"""Turns one row into a foreach operator.

The vendor generates most of them from a kernel's definition. Those check little, report shapes
through the kernel's tiling, and declare `out` const. The others, here `strict`, check as usual.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._nn.parameters import require_dtype
from aclnn_emu._ops.availability import NOT_ALLOWED, only_on
from aclnn_emu._ops.foreach.factors import Factor
from aclnn_emu._ops.foreach.lists import (
    Refusal,
    one_dtype,
    pairs,
    same_length,
    same_shapes,
    short_enough,
)
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Constraint,
    DType,
    DTypes,
    InOutList,
    InputList,
    NothingToDo,
    OutputList,
    Parameter,
    dtypes,
    invalid,
    op,
    plain_format,
    refused,
    tiling_error,
)

SMALL_INTEGERS = dtypes("INT8 INT16 UINT8")
WITH_INT32 = FLOATS | {DType.INT32}


def small_before_950(others: frozenset[DType]) -> DTypes:
    return {"*": others | SMALL_INTEGERS, "950": others}


def first_dtype(allowed: DTypes) -> Constraint:
    """An empty list is no work. The first tensor's dtype counts even if it has no elements."""

    def rule(a: Arguments) -> None:
        if not a.x:
            raise NothingToDo
        require_dtype(f"{a.name_of('x')}[0]", a.x[0].dtype, allowed, a.family)

    return rule


def alike(*names: str) -> Constraint:
    def rule(a: Arguments) -> None:
        for name in names:
            if a[name][0].dtype is not a.x[0].dtype:
                given = f"{name}[0] has dtype {a[name][0].dtype}"
                raise invalid(f"{given}; it must be that of {a.name_of('x')}[0], {a.x[0].dtype}")

    return rule


def room_in_out(refusal: Refusal) -> Constraint:
    def rule(a: Arguments) -> None:
        for source_name, source, name, out in pairs(a, "x", "out"):
            if out.size < source.size:
                raise refusal(f"{name} is {out}, which is smaller than {source_name}, {source}")

    return rule


def _small_as_float(a: Arguments) -> None:
    if a.x[0].dtype in SMALL_INTEGERS:
        a.promoted = DType.FLOAT
        a.limits = np.iinfo(a.x[0].numpy_dtype)


def _mapped(function: Callable[..., Array], factor_at: int | None) -> Callable[..., list[Array]]:
    def body(*operands: Any, limits: "np.iinfo[Any] | None" = None) -> list[Array]:
        columns = list(operands)
        if factor_at is not None:
            factor = columns.pop(factor_at)
            first = columns[0]
            values = np.ravel(factor).astype(first[0].dtype)
            columns.insert(factor_at, np.broadcast_to(values, len(first)))
        results = [function(*row) for row in zip(*columns, strict=True)]
        if limits:
            return [np.clip(np.rint(each), limits.min, limits.max) for each in results]
        return results

    return body


def foreach(
    name: str,
    summary: str,
    function: Callable[..., Array],
    allowed: DTypes = FLOATS,
    factor: Factor | None = None,
    *,
    lists: str = "x",
    products: str = "",
    strict: bool = False,
    saturates: bool = False,
    factor_first: bool = False,
) -> None:
    """`function` takes a tensor of each of the `lists`, and that tensor's factor.

    A name that ends in Inplace writes to its first list. With `saturates`, 8- and 16-bit integers
    compute as floats, and the result is rounded and clamped.
    """
    first, *others = lists.split()
    is_in_place = name.endswith("Inplace")
    strict |= name.endswith("V2")
    parameters: list[Parameter] = [
        (InOutList if is_in_place else InputList)(first, allowed, alias="x", const=True),
        *(InputList(each, allowed) for each in others),
    ]
    factor_at = None
    if factor:
        factor_at = 0 if factor_first else len(parameters)
        parameters.insert(factor_at, factor.parameter)
    rest = others if is_in_place else [*others, "out"]
    if not is_in_place:
        parameters.append(OutputList("out", allowed, const=not strict, spare=not strict))

    own, tiling = (invalid, refused) if strict else (tiling_error, tiling_error)
    checks = [
        same_length("x", *rest, refusal=own),
        first_dtype(allowed),
        alike(*rest),
        one_dtype("x", *rest, refusal=own),
        same_shapes("x", *(rest if strict else others), refusal=own),
    ]
    if strict:
        checks = [only_on(SINCE_A2, NOT_ALLOWED), *checks, plain_format("x", *rest)]
    elif not is_in_place:
        checks.append(room_in_out(tiling))
    if factor:
        checks.append(lambda a: factor.check(a, tiling))
    checks.append(short_enough("x", tiling))
    op(
        "aclnnForeach" + name,
        "",
        *parameters,
        rules=checks + [_small_as_float] * saturates,
        elementwise=True,
        products=products or ("950" if is_in_place else SINCE_A2),
        summary=summary,
    )(_mapped(function, factor_at))
