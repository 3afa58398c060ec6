"""Turns one row into a foreach operator.

The vendor generates most of them from a kernel's definition. Those check little, report shapes
through the kernel's tiling, and declare `out` const. The others, here `strict`, check as usual.
"""

from aclnn_emu._ops import kit
from aclnn_emu._ops.foreach import limits
from aclnn_emu._ops.foreach.factors import Factor
from aclnn_emu._ops.foreach.faults import Fault, loses_update
from aclnn_emu._ops.foreach.mapping import SMALL_INTEGERS, Kernels, Row, mapped
from aclnn_emu._ops.kit import DType, invalid, op
from aclnn_emu._ops.tensor_lists import one_dtype, same_shapes, short_enough

WITH_INT32 = kit.FLOATS | {DType.INT32}


def small_before_950(others: frozenset[DType]) -> kit.DTypes:
    return {"*": others | SMALL_INTEGERS, "950": others}


# On the 950, these kernels and those that work in place share foreach_regbase_tiling.cpp. The
# others have tilings of their own, which look at nothing but the sizes in the first list.
_SHARED_TILING = {
    *("AddScalar", "AddScalarList", "MulScalar", "MulScalarList", "DivScalar", "DivScalarList"),
    *("AddcdivList", "AddcmulList", "AddcmulScalar", "LerpScalar", "Sqrt"),
}
# What single files of the vendor's add or leave out, such as aclnn_foreach_sub_scalar_v2.cpp.
_OWN_CHECKS: dict[str, list[kit.Function]] = {
    "AddcmulScalarList": [limits.short_on_950],
    "Log1p": [limits.short_on_950],
    "SubScalarV2": [limits.one_format],
}
_V2_THAT_COPY_BACK = {"AddListV2", "DivScalarV2"}
_V2_THAT_NEED_A_TENSOR = {"MinimumScalarV2", "PowScalarV2"}
_V2_WITH_ONE_STATUS = {"AddScalarV2", "AddcmulScalarV2", "MulScalarV2"}


def _has_shared_tiling(name: str) -> bool:
    return name.removesuffix("V2") in _SHARED_TILING or name.endswith("Inplace")


def _as_if_null(message: str) -> kit.Failure:
    """aclnn_foreach_add_scalar_v2.cpp compares the lengths among its checks for null."""
    return kit.Failure(kit.Status.PARAM_NULLPTR, message)


def _strict_checks(
    name: str, allowed: kit.DTypes, others: list[str], factor: Factor | None
) -> list[kit.Function]:
    rest, is_shared = [*others, "out"], _has_shared_tiling(name)
    copies_back = not name.endswith("V2") or name in _V2_THAT_COPY_BACK
    spare = [] if copies_back or is_shared else ["out"]
    tiling = invalid if name in _V2_WITH_ONE_STATUS else kit.refused
    return [
        kit.only_on(kit.SINCE_A2, kit.NOT_ALLOWED),
        limits.lengths_fit(rest, _as_if_null if name == "AddScalarV2" else invalid, spare, spare),
        *([limits.first_is_read] if name in _V2_THAT_NEED_A_TENSOR else []),
        limits.first_dtype(allowed),
        limits.alike(*rest),
        one_dtype("x", *rest),
        same_shapes("x", *rest),
        kit.plain_format("x", *rest),
        *([*factor.checks, *factor.counted(tiling, True, not is_shared)] if factor else []),
        short_enough("x", tiling),
        limits.copies_views_back if copies_back else limits.written_as_dense,
    ]


def _generated_checks(
    name: str, allowed: kit.DTypes, others: list[str], factor: Factor | None
) -> list[kit.Function]:
    is_shared, tiling = _has_shared_tiling(name), kit.tiling_error
    out = [] if name.endswith("Inplace") else ["out"]
    rest, inputs = [*others, *out], ["x", *others]
    if factor and factor.is_tensor and (out or not others):
        inputs.append("factor")
    compares_shapes = is_shared and name != "AddcmulScalar"
    return [
        *limits.kernel_found(allowed, rest, factor.checks if factor else []),
        limits.lengths_fit(rest, tiling, out, [] if is_shared else rest),
        one_dtype("x", *rest, refusal=tiling),
        same_shapes("x", *others, refusal=tiling)
        if compares_shapes
        else limits.same_sizes_on_950(*others, spare=not is_shared),
        *([limits.room_in_out(tiling), limits.written_as_dense] if out else []),
        limits.ranks_fit(inputs if out else [], [*inputs, *out] if is_shared else []),
        *(factor.counted(tiling, False, not is_shared) if factor else []),
        short_enough("x", tiling),
    ]


def foreach(
    name: str,
    summary: str,
    function: Row,
    allowed: kit.DTypes = kit.FLOATS,
    factor: Factor | None = None,
    *,
    lists: str = "x",
    products: str = "",
    strict: bool = False,
    saturates: bool = False,
    halves_steps: bool = False,
    factor_first: bool = False,
    on_950: Row | None = None,
    earlier_fault: Fault | None = None,
    fault_on_950: Fault | None = None,
) -> None:
    """`function` takes a tensor of each of the `lists`, and that tensor's factor.

    A name that ends in Inplace writes to its first list. With `saturates`, 8- and 16-bit integers
    compute as floats, and the result is rounded and clamped. With `halves_steps`, FLOAT16 is not
    widened before the 950. `on_950` replaces `function` there.
    """
    first, *others = lists.split()
    is_in_place = name.endswith("Inplace")
    strict |= name.endswith("V2")
    parameters: list[kit.Parameter] = [
        (kit.InOutList if is_in_place else kit.InputList)(first, allowed, alias="x", const=True),
        *(kit.InputList(each, allowed) for each in others),
    ]
    if factor:
        parameters.insert(0 if factor_first else len(parameters), factor.parameter)
    names = [each.alias for each in parameters]
    if not is_in_place:
        parameters.append(kit.OutputList("out", allowed, const=not strict, spare=not strict))

    fault = loses_update if is_in_place else fault_on_950
    kernels = Kernels(function, on_950 or function, earlier_fault, fault, saturates, halves_steps)
    checks = (_strict_checks if strict else _generated_checks)(name, allowed, others, factor)
    op(
        "aclnnForeach" + name,
        "",
        *parameters,
        checks=[*checks, *_OWN_CHECKS.get(name, []), *kernels.checks()],
        may_alias=True,
        max_rank=limits.HIGHEST_RANK if strict else kit.ANY_RANK,
        products=products or ("950" if is_in_place else kit.SINCE_A2),
        summary=summary,
    )(mapped(kernels, names, bool(factor and factor.is_for_each), "x" if is_in_place else "out"))
