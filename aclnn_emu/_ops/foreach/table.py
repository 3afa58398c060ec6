"""Turns one row into a foreach operator.

The vendor generates most of them from a kernel's definition. Those check little, report shapes
through the kernel's tiling, and declare `out` const. The others, here `strict`, check as usual.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.foreach import limits
from aclnn_emu._ops.foreach.factors import Factor
from aclnn_emu._ops.kit import Array, DType, invalid, op
from aclnn_emu._ops.tensor_lists import (
    Tensors,
    one_dtype,
    same_length,
    same_shapes,
    short_enough,
)

SMALL_INTEGERS = kit.dtypes("INT8 INT16 UINT8")
WITH_INT32 = kit.FLOATS | {DType.INT32}

_Row = Callable[..., Array]
_Watch = Callable[[kit.Launch, Sequence[Array], Sequence[Array]], None]


def small_before_950(others: frozenset[DType]) -> kit.DTypes:
    return {"*": others | SMALL_INTEGERS, "950": others}


# What single files of the vendor's add, such as aclnn_foreach_sub_scalar_v2.cpp.
_OWN_CHECKS: dict[str, list[kit.Function]] = {
    "AddListV2": [limits.copies_views_back],
    "DivScalarV2": [limits.copies_views_back],
    "AddcmulScalarList": [limits.short_on_950],
    "Log1p": [limits.short_on_950],
    "SubScalarV2": [limits.one_format],
}
# On the 950, these and those that work in place share foreach_regbase_tiling.cpp, which checks
# ranks. The other generated operators have tilings of their own, which do not.
_RANKED_ON_950 = {
    *("AddScalar", "AddScalarList", "MulScalar", "MulScalarList", "DivScalarList"),
    *("AddcdivList", "AddcmulList", "AddcmulScalar"),
}
_FLAT_ON_950 = {"AddcmulScalar", "AddcmulScalarList", "MaximumList", "MinimumList", "PowList"}
_SPARE_FACTOR_ON_950 = {
    *("AddList", "AddcdivScalar", "AddcdivScalarList", "AddcmulScalarList", "RoundOffNumber")
}


def _as_if_null(message: str) -> kit.Failure:
    """aclnn_foreach_add_scalar_v2.cpp compares the lengths among its checks for null."""
    return kit.Failure(kit.Status.PARAM_NULLPTR, message)


def _small_as_float(x: Tensors, promoted: DType, chip: kit.Chip) -> DType:
    if x[0].dtype not in SMALL_INTEGERS:
        return promoted
    if chip.has_register_kernels:  # foreach_add_list_def.cpp, foreach_sub_list_def.cpp
        raise kit.refused(f"{x[0].name} has dtype {x[0].dtype}, for which the 950 has no kernel")
    return DType.FLOAT


def _mapped(
    earlier: _Row,
    on_950: _Row,
    watch: _Watch | None,
    names: list[str],
    saturates: bool,
    is_for_each: bool,
) -> kit.Step:
    def body(x: Tensors, chip: kit.Chip, launch: kit.Launch, *operands: Any) -> list[Array]:
        function = on_950 if chip.has_register_kernels else earlier
        columns = dict(zip(names, operands, strict=True))
        for name, column in columns.items():
            if name == "factor":
                values = np.ravel(column)[: len(x) if is_for_each else 1]
                columns[name] = np.broadcast_to(values.astype(columns["x"][0].dtype), len(x))
            else:
                columns[name] = [each.reshape(x[i].shape) for i, each in enumerate(column)]
        results = [function(*row) for row in zip(*columns.values(), strict=True)]
        if watch and chip.has_register_kernels:
            watch(launch, columns["x"], results)
        if saturates and x[0].dtype in SMALL_INTEGERS:
            held = np.iinfo(x[0].numpy_dtype)
            return [np.clip(np.rint(each), held.min, held.max) for each in results]
        return results

    return kit.given(body, "x_info", "chip", "launch", *names)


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
    watch_on_950: _Watch | None = None,
) -> None:
    """`function` takes a tensor of each of the `lists`, and that tensor's factor.

    A name that ends in Inplace writes to its first list. With `saturates`, 8- and 16-bit integers
    compute as floats, and the result is rounded and clamped. `on_950` replaces `function` there.
    `watch_on_950` sees the first list and the results.
    """
    first, *others = lists.split()
    is_in_place = name.endswith("Inplace")
    last_checks = [limits.copies_views_back] if strict else _OWN_CHECKS.get(name, [])
    strict |= name.endswith("V2")
    parameters: list[kit.Parameter] = [
        (kit.InOutList if is_in_place else kit.InputList)(first, allowed, alias="x", const=True),
        *(kit.InputList(each, allowed) for each in others),
    ]
    if factor:
        parameters.insert(0 if factor_first else len(parameters), factor.parameter)
    names, is_for_each = [each.alias for each in parameters], bool(factor and factor.is_for_each)
    body = _mapped(function, on_950 or function, watch_on_950, names, saturates, is_for_each)
    tensors = [each.alias for each in parameters if isinstance(each, kit.Input)]
    rest = others if is_in_place else [*others, "out"]
    if not is_in_place:
        parameters.append(kit.OutputList("out", allowed, const=not strict, spare=not strict))

    own, tiling = (invalid, kit.refused) if strict else (kit.tiling_error, kit.tiling_error)
    if name == "MulScalarV2":  # aclnn_foreach_mul_scalar_v2.cpp passes on no other status
        tiling = invalid
    checks: list[kit.Function] = [
        same_length("x", *rest, refusal=_as_if_null if name == "AddScalarV2" else own),
        limits.first_dtype(allowed),
        limits.alike(*rest),
        one_dtype("x", *rest, refusal=own),
        limits.same_sizes_on_950(*others)
        if name in _FLAT_ON_950
        else same_shapes("x", *(rest if strict else others), refusal=own),
    ]
    if strict:
        checks = [kit.only_on(kit.SINCE_A2, kit.NOT_ALLOWED), *checks, kit.plain_format("x", *rest)]
    elif is_in_place:
        checks.insert(1, limits.some_tensor)
        checks.append(
            limits.ranks_fit([], [each for each in tensors if each != "factor" or not others])
        )
    else:
        checks.insert(0, limits.idle_if_empty(allowed, *others))
        ranked = [*tensors, "out"] if name in _RANKED_ON_950 else []
        checks += [limits.room_in_out(tiling), limits.ranks_fit(tensors, ranked)]
    if factor:
        checks += factor.checks(tiling)
    if factor and "factor" in tensors:
        checks.append(factor.counted(tiling, strict, name in _SPARE_FACTOR_ON_950))
    checks += [short_enough("x", tiling), *last_checks]
    if name.endswith("V2") and limits.copies_views_back not in last_checks:
        checks.append(limits.written_as_dense)
    if saturates:
        checks.append(kit.provide("promoted", _small_as_float))
    op(
        "aclnnForeach" + name,
        "",
        *parameters,
        checks=checks,
        may_alias=True,
        max_rank=limits.HIGHEST_RANK if strict else kit.ANY_RANK,
        products=products or ("950" if is_in_place else kit.SINCE_A2),
        summary=summary,
    )(body)
