"""Turns one row into a foreach operator.

The vendor generates most of them from a kernel's definition. Those check little, report shapes
through the kernel's tiling, and declare `out` const. The others, here `strict`, check as usual.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.foreach.factors import Factor
from aclnn_emu._ops.kit import Array, DType, invalid, op
from aclnn_emu._ops.tensor_lists import (
    Refusal,
    Tensors,
    one_dtype,
    same_length,
    same_shapes,
    short_enough,
)

SMALL_INTEGERS = kit.dtypes("INT8 INT16 UINT8")
WITH_INT32 = kit.FLOATS | {DType.INT32}
_FEWER_TENSORS = 128

_Row = Callable[..., Array]


def small_before_950(others: frozenset[DType]) -> kit.DTypes:
    return {"*": others | SMALL_INTEGERS, "950": others}


def first_dtype(allowed: kit.DTypes) -> kit.Function:
    """An empty list is no work. The first tensor's dtype counts even if it has no elements."""

    def check(x: Tensors, chip: kit.Chip) -> None:
        if not x:
            raise kit.NothingToDo
        kit.require_dtype(x[0].name, x[0].dtype, allowed, chip.family)

    return check


def alike(*names: str) -> kit.Step:
    return kit.given(
        lambda *lists: kit.require_same_dtype([each[0] for each in lists]), "x", *names
    )


def room_in_out(refusal: Refusal) -> kit.Function:
    def check(x: Tensors, out: Tensors) -> None:
        for source, each in zip(x, out, strict=True):
            if each.size < source.size:
                raise refusal(
                    f"{each.name} is {each}, which is smaller than {source.name}, {source}"
                )

    return check


def copies_views_back(out: Tensors, planning: kit.Planning) -> None:
    """As foreach_contiguous_helper.h does with each whose storage has another shape."""
    kit.note_copy_onto_itself(planning, [each for each in out if each.storage_shape != each.shape])


def _one_format(x: Tensors, out: Tensors) -> None:
    for pair in zip(x, out, strict=True):
        kit.require_same_format(*pair)


def _short_on_950(x: Tensors, planning: kit.Planning) -> None:
    """As in foreach_log1p_tiling_arch35.cpp."""
    if planning.chip.has_register_kernels and len(x) > _FEWER_TENSORS:
        found = f"{planning.name_of('x')} has {len(x)} tensors"
        raise kit.tiling_error(f"{found}; the 950's kernel handles at most {_FEWER_TENSORS}")


# What single files of the vendor's add, such as aclnn_foreach_sub_scalar_v2.cpp.
_OWN_CHECKS: dict[str, list[kit.Function]] = {
    "AddListV2": [copies_views_back],
    "DivScalarV2": [copies_views_back],
    "AddcmulScalarList": [_short_on_950],
    "Log1p": [_short_on_950],
    "SubScalarV2": [_one_format],
}


def _small_as_float(x: Tensors, promoted: DType, chip: kit.Chip) -> DType:
    if x[0].dtype not in SMALL_INTEGERS:
        return promoted
    if chip.has_register_kernels:  # foreach_add_list_def.cpp, foreach_sub_list_def.cpp
        raise kit.refused(f"{x[0].name} has dtype {x[0].dtype}, for which the 950 has no kernel")
    return DType.FLOAT


def _mapped(earlier: _Row, on_950: _Row, names: list[str], saturates: bool) -> kit.Step:
    def body(x: Tensors, chip: kit.Chip, *operands: Any) -> list[Array]:
        function = on_950 if chip.has_register_kernels else earlier
        columns = dict(zip(names, operands, strict=True))
        if "factor" in columns:
            values = np.ravel(columns["factor"]).astype(columns["x"][0].dtype)
            columns["factor"] = np.broadcast_to(values, len(x))
        results = [function(*row) for row in zip(*columns.values(), strict=True)]
        if saturates and x[0].dtype in SMALL_INTEGERS:
            limits = np.iinfo(x[0].numpy_dtype)
            return [np.clip(np.rint(each), limits.min, limits.max) for each in results]
        return results

    return kit.given(body, "x_info", "chip", *names)


def foreach(
    name: str,
    summary: str,
    function: _Row,
    allowed: kit.DTypes = kit.FLOATS,
    factor: Factor | None = None,
    *,
    lists: str = "x",
    products: str = "",
    strict: bool = False,
    saturates: bool = False,
    factor_first: bool = False,
    on_950: _Row | None = None,
) -> None:
    """`function` takes a tensor of each of the `lists`, and that tensor's factor.

    A name that ends in Inplace writes to its first list. With `saturates`, 8- and 16-bit integers
    compute as floats, and the result is rounded and clamped. `on_950` replaces `function` there.
    """
    first, *others = lists.split()
    is_in_place = name.endswith("Inplace")
    last_checks = [copies_views_back] if strict else _OWN_CHECKS.get(name, [])
    strict |= name.endswith("V2")
    parameters: list[kit.Parameter] = [
        (kit.InOutList if is_in_place else kit.InputList)(first, allowed, alias="x", const=True),
        *(kit.InputList(each, allowed) for each in others),
    ]
    if factor:
        parameters.insert(0 if factor_first else len(parameters), factor.parameter)
    body = _mapped(function, on_950 or function, [each.alias for each in parameters], saturates)
    rest = others if is_in_place else [*others, "out"]
    if not is_in_place:
        parameters.append(kit.OutputList("out", allowed, const=not strict, spare=not strict))

    own, tiling = (invalid, kit.refused) if strict else (kit.tiling_error, kit.tiling_error)
    if name == "MulScalarV2":  # aclnn_foreach_mul_scalar_v2.cpp passes on no other status
        tiling = invalid
    checks: list[kit.Function] = [
        same_length("x", *rest, refusal=own),
        first_dtype(allowed),
        alike(*rest),
        one_dtype("x", *rest, refusal=own),
        same_shapes("x", *(rest if strict else others), refusal=own),
    ]
    if strict:
        checks = [kit.only_on(kit.SINCE_A2, kit.NOT_ALLOWED), *checks, kit.plain_format("x", *rest)]
    elif not is_in_place:
        checks.append(room_in_out(tiling))
    if factor:
        checks += factor.checks(tiling)
    checks += [short_enough("x", tiling), *last_checks]
    if saturates:
        checks.append(kit.provide("promoted", _small_as_float))
    op(
        "aclnnForeach" + name,
        "",
        *parameters,
        checks=checks,
        may_alias=True,
        products=products or ("950" if is_in_place else kit.SINCE_A2),
        summary=summary,
    )(body)
