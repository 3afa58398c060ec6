"""aclnnGroupedMatmul and its versions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import (
    grouped_factors,
    grouped_faults,
    grouped_limits,
    grouped_modes,
    slots,
)
from aclnn_emu._ops.experts.grouped_limits import ALONG_K, ALONG_M, SEPARATE, WEIGHT_NZ
from aclnn_emu._ops.experts.groups import (
    COUNTS,
    ENDS,
    MOST_GROUPS,
    PAIRS,
    Groups,
    groups_of,
    read_grouped_rows,
    require_list,
)
from aclnn_emu._ops.experts.limits import ARGUMENTS, INT64, KERNEL
from aclnn_emu._ops.experts.operands import (
    MatrixList,
    as_given,
    factors,
    must_be_null,
    placeholders_as_null,
    require_view_rank,
)
from aclnn_emu._ops.experts.products import (
    ACTIVATIONS,
    Arrays,
    Factors,
    Product,
    plan_product,
    result_shape,
)
from aclnn_emu._ops.experts.schemes import (
    E8M0,
    FLOAT4,
    FLOAT8,
    HALVES,
    PACKED,
    Scheme,
    dtypes_in,
    one_of,
)
from aclnn_emu._ops.experts.weight_gradients import plan_sums, sums_by_group
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, Value, op
from aclnn_emu._ops.quantization.casts import saturated
from aclnn_emu._ops.quantization.packed import unpacked_offset

_ACTIVATIONS = {1: "relu", 2: "gelu", 4: "fastgelu", 5: "silu"}
_SHORT_LIST = 128
_FLOATS = f"FLOAT {HALVES}"

_List = Sequence[TensorInfo]


def _scheme(x: str, weight: str, out: str, **others: str) -> Scheme:
    return {"x": x, "weight": weight, "out": out, **others}


def _with_half(half: str) -> list[Scheme]:
    bias, tokens = f"{half} FLOAT null", "FLOAT null"
    scale = "FLOAT BF16" if half == "BF16" else "FLOAT"
    both = {"antiquant_scale": half, "antiquant_offset": f"{half} null"}
    return [
        _scheme(half, half, half, bias=bias),
        _scheme("INT8", "INT8", half, bias=f"INT32 {bias}", scale=scale, token_scale=tokens),
        _scheme(half, "INT8 INT4", half, bias=bias, **both),
        _scheme(half, f"{FLOAT8} HIFLOAT8", half, bias=bias, antiquant_scale=half),
        _scheme(half, "FLOAT4_E2M1", half, bias=bias, antiquant_scale=E8M0),
        _scheme("FLOAT8_E4M3FN", FLOAT4, half, bias=bias, antiquant_scale=E8M0, token_scale=E8M0),
    ]


_SHIFTED = {"bias": "FLOAT null", "scale": PACKED, "offset": "FLOAT null", "token_scale": "FLOAT"}
_UNSCALED = {"bias": "INT32 null", "scale": f"{PACKED} null", "token_scale": "FLOAT null"}
_SCHEMES = [
    _scheme("FLOAT", "FLOAT", "FLOAT", bias="FLOAT null"),
    _scheme("INT8", "INT8", f"INT8 {HALVES}", bias="INT32 null", scale=PACKED),
    _scheme("INT8", "INT8", "INT32", **_UNSCALED),
    _scheme("INT8", "INT4", HALVES, **_SHIFTED),
    _scheme("INT4", "INT4", HALVES, scale=PACKED, token_scale="FLOAT null"),
    *_with_half("FLOAT16"),
    *_with_half("BF16"),
    *[_scheme(each, each, _FLOATS, scale=PACKED) for each in (FLOAT8, "HIFLOAT8")],
    _scheme(FLOAT8, FLOAT8, _FLOATS, scale="FLOAT", token_scale="FLOAT null"),
    _scheme("HIFLOAT8", "HIFLOAT8", _FLOATS, scale="FLOAT", token_scale="FLOAT null"),
    _scheme(FLOAT8, FLOAT8, _FLOATS, scale=E8M0, token_scale=E8M0),
    _scheme(FLOAT4, FLOAT4, _FLOATS, bias="FLOAT null", scale=E8M0, token_scale=E8M0),
]


def _lists_fit(
    x: _List,
    weight: _List,
    out: _List,
    antiquant_scale: _List | None,
    groupType: int,
    version: int,
    chip: kit.Chip,
) -> None:
    if not chip.has_split_cores:
        is_single = len(x) == len(weight) == len(out) == 1 and groupType == ALONG_M
        needs = "V3 or later, groupType 0, and lists of one tensor"
        ARGUMENTS.require(is_single and version >= 3, f"{chip.family} requires {needs}")
    is_plain = weight and weight[0].dtype in kit.FLOATS
    most = MOST_GROUPS if chip.has_register_kernels and is_plain else _SHORT_LIST
    for name, tensors in ("x", x), ("weight", weight), ("the result", out):
        if not tensors:
            raise kit.Failure(kit.Status.PARAM_NULLPTR, f"the list for {name} is empty")
        ARGUMENTS.within(f"the length of the list for {name}", len(tensors), 1, most)
    kit.require_plain_format(x, out)
    for each in weight:
        require_view_rank(each, shows_tiles=False)
    for each in (x[0], weight[0]) if version < 4 else ():
        message = f"{each.name} has dtype INT32, which stands for INT4 only from V4 on"
        ARGUMENTS.require(as_given(each).dtype is not DType.INT32, message)
    is_mixed = (x[0].dtype, weight[0].dtype) == (DType.INT8, DType.INT4)
    if is_mixed and antiquant_scale and chip.has_register_kernels:
        raise kit.left_out("an INT8 x with an INT4 weight and antiquantScaleOptional")


def _done_without_tokens(
    x: _List,
    weight: _List,
    offset: _List | None,
    token_scale: _List | None,
    out: _List,
    chip: kit.Chip,
) -> None:
    """INT8 by INT4 needs scales for its tokens, but those of no tokens count as null."""
    is_mixed = (x[0].dtype, weight[0].dtype) == (DType.INT8, DType.INT4)
    if is_mixed and not (x[0].size or token_scale or offset or chip.has_register_kernels):
        kit.stop_if_all_empty(out)


class _Split(NamedTuple):
    """`sizes` are those of the groups, if the shapes tell them."""

    product: Product
    sizes: Shape | None = None

    def groups(
        self,
        numbers: Array | Shape | None,
        kind: int,
        rows: int,
        error: Callable[[str], kit.Failure] = kit.device_error,
    ) -> Groups:
        if self.sizes is None and numbers is not None:
            return groups_of(numbers, kind, rows, self.product.experts, error=error)
        groups = groups_of(self.sizes or (), COUNTS, rows, name="the tensors' rows", error=error)
        if numbers is not None:
            given = self._replace(sizes=None).groups(numbers, kind, rows, error)
            if any(rows.start < rows.stop and (at, rows) not in given for at, rows in groups):
                raise error(f"groupList disagrees with the tensors' rows, {list(self.sizes or ())}")
        return groups


def _split_along_m(x: _List, weight: _List, out: _List, product: Product) -> _Split:
    if len(x) == len(out) == 1:
        ARGUMENTS.rank(x[0], 2)
        ARGUMENTS.shape(out[0], result_shape(x[0], weight))
        return _Split(product)
    many, count = x if len(x) > 1 else out, len(weight)
    ARGUMENTS.require(not product.is_stacked, "a weight of rank 3 needs a single x and result")
    ARGUMENTS.within(f"the length of the list of {many[0].name}", len(many), count, count)
    sizes = tuple(ARGUMENTS.rank(each, 2)[0] for each in many)
    for at, (size, own) in enumerate(zip(sizes, weight, strict=True)):
        ARGUMENTS.shape(x[at % len(x)], (size if len(x) > 1 else sum(sizes), own.shape[0]))
        ARGUMENTS.shape(out[at % len(out)], (size if len(out) > 1 else sum(sizes), own.shape[1]))
    return _Split(product, sizes)


def _split_along_k(x: _List, weight: _List, out: _List, own: Factors[_List], count: int) -> _Split:
    scale, token_scale = (each[0] if each else None for each in (own.scale, own.token_scale))
    is_fit = x[0].dtype.bits >= 8 and x[0].dtype is not DType.INT8 and not own.antiquant_scale
    message = "groupType 2 takes one x of floats or FP8, a result for each weight, and no bias"
    ARGUMENTS.require(is_fit and not own.bias and (len(x), len(out)) == (1, len(weight)), message)
    kit.require_plain_format(weight)
    message = f"{x[0].name} has strides {list(x[0].strides)}; it must be a transposed view"
    ARGUMENTS.require(x[0].size or x[0].rank != 2 or x[0].is_transposed, message)
    for each in filter(None, (own.scale, own.token_scale)):
        ARGUMENTS.within(f"the length of the list of {each[0].name}", len(each), 1, 1)
    ARGUMENTS.dtype(scale, kit.dtypes(f"FLOAT {E8M0}"), "with groupType 2")
    if len(weight) == 1:
        product = plan_sums(x[0], weight[0], scale, token_scale, count)
        ARGUMENTS.shape(out[0], (count, *result_shape(x[0], weight)))
        return _Split(product)
    ARGUMENTS.require(not scale, "groupType 2 takes scales only with a single weight")
    for matrix, result in zip(weight, out, strict=True):
        product = plan_sums(x[0], matrix, None, None, len(weight))
        ARGUMENTS.shape(result, (x[0].shape[0], matrix.shape[1]))
    split = _Split(product, tuple(each.shape[0] for each in weight))
    split.groups(None, COUNTS, x[0].shape[1], kit.invalid)
    return split


def _split(
    x: _List,
    weight: _List,
    out: _List,
    own: Factors[_List],
    count: int,
    splitItem: int,
    groupType: int,
    version: int,
) -> _Split:
    is_joined = splitItem >= 2
    ARGUMENTS.require(not (is_joined and len(out) > 1), f"splitItem {splitItem} has one result")
    is_single = len(x) == len(out) == 1
    ARGUMENTS.require(
        not own.token_scale or is_single, "perTokenScaleOptional needs a single x and result"
    )
    if groupType == SEPARATE:
        message = "groupType -1 needs splitItem 0 or 1, no group list, and lists of equal length"
        is_fit = not (is_joined or (count and version > 1)) and len(x) == len(weight) == len(out)
        ARGUMENTS.require(is_fit, message)
        product = plan_product(x[0], weight, own)
        for left, right, result in zip(x, weight, out, strict=True):
            for each in (left, right) if count else [right]:
                ARGUMENTS.rank(each, 2)
            ARGUMENTS.shape(result, result_shape(left, right))
        return _Split(product, tuple(each.shape[0] for each in x))
    ARGUMENTS.require(count or not is_single, "groupListOptional is null or empty, but is needed")
    if groupType == ALONG_K:
        return _split_along_k(x, weight, out, own, count)
    return _split_along_m(x, weight, out, plan_product(x[0], weight, own))


def _list_fits(
    numbers: TensorInfo | Shape | None,
    kind: int,
    x: _List,
    groupType: int,
    split: _Split,
    chip: kit.Chip,
) -> None:
    experts = split.product.experts
    ARGUMENTS.require(kind != PAIRS or groupType == ALONG_M, "groupListType 2 needs groupType 0")
    ARGUMENTS.require(
        kind != PAIRS or chip.has_split_cores, f"{chip.family} has no groupListType 2"
    )
    if isinstance(numbers, TensorInfo):
        require_list(numbers, kind, experts)
    elif numbers:
        ARGUMENTS.within("the length of groupListOptional", len(numbers), 1, _SHORT_LIST)
        ARGUMENTS.within("the length of groupListOptional", len(numbers), experts, experts)
        split.groups(numbers, kind, extent := _extent(x, groupType), kit.invalid)
        ARGUMENTS.within("the end of groupListOptional", numbers[-1], extent, extent)


def _extent(x: _List, groupType: int) -> int:
    return x[0].shape[1] if groupType == ALONG_K else sum(each.shape[0] for each in x)


def _counted(numbers: TensorInfo | Shape | None) -> tuple[TensorInfo | Shape | None, int]:
    count = (*numbers.shape, 1)[0] if isinstance(numbers, TensorInfo) else len(numbers or ())
    return numbers or None, count


def _list_type(kind: int, split: _Split, planning: kit.Planning) -> int:
    """The kernel for INT8 by INT4 knows only counts (the page of aclnnGroupedMatmulV5)."""
    if kind != ENDS or not split.product.is_shifted:
        return kind
    message = "groupListType is 0, but INT8 by INT4 reads groupList as counts"
    ARGUMENTS.require(not planning.chip.has_register_kernels, message)
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return COUNTS


def _activation(
    actType: int, x: _List, weight: _List, out: _List, split: _Split, planning: kit.Planning
) -> str:
    is_fit = x[0].dtype is weight[0].dtype is DType.INT8 and out[0].dtype in kit.FLOATS
    if is_fit or not actType:
        return _ACTIVATIONS.get(actType, "")
    message = f"actType is {actType}, but only INT8 by INT8 with a float result has an activation"
    is_passed_over = split.product.is_integral and not planning.chip.has_register_kernels
    ARGUMENTS.require(is_passed_over, message)
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return ""


def _hints_fit(
    tuning: Shape | None,
    group_size: int | None,
    x: _List,
    offset: _List | None,
    split: _Split,
    chip: kit.Chip,
) -> None:
    """The other numbers of tuningConfig change only the speed."""
    if tuning:
        ARGUMENTS.within("tuningConfigOptional[0]", tuning[0], 0, max(each.shape[0] for each in x))
    if split.product.is_shifted and tuning and tuning[1:2] == (1,):
        raise kit.left_out("the layout of weights that tuningConfigOptional[1] selects")
    if split.product.is_shifted and chip.has_register_kernels:
        for layout in (tuning or ())[1:2]:
            KERNEL.within("tuningConfigOptional[1]", layout, 0, 1)
        if group_size is not None:
            wanted = 0 if offset else grouped_modes.SHIFTED_GROUP
            ARGUMENTS.within("quantGroupSize", group_size, wanted, wanted)


def _results_keep_format(x: _List, out: _List) -> None:
    for each in out:
        kit.require_result_format(x[0], each)


def _first_group_type(x: _List, weight: _List, out: _List) -> int:
    return SEPARATE if len(x) == len(weight) == len(out) else ALONG_M


def _operands(before_950: str, on_950: str = "", is_tiled: bool = False) -> list[kit.Parameter]:
    def dtypes(alias: str) -> kit.DTypes:
        every = kit.dtypes(on_950) if on_950 else dtypes_in(_SCHEMES, alias)
        return {"*": kit.dtypes(before_950), "310P": kit.dtypes("FLOAT16"), "950": every}

    return [MatrixList("x", dtypes("x")), MatrixList("weight", dtypes("weight"), is_tiled)]


_RESERVED = "activationInput", "activationQuantScale", "activationQuantOffset"
_RESERVED_OUT = "activationFeatureOut", "dynQuantScaleOut"
_NAMES = "bias", "scale", "offset", "antiquantScale", "antiquantOffset", "perTokenScale"
_RESULTS = dtypes_in(_SCHEMES, "out")
_CHECKS: list[kit.Function] = [
    placeholders_as_null(*Factors._fields),
    kit.provide(("numbers", "count"), _counted),
    must_be_null(*_RESERVED, *_RESERVED_OUT),
    _lists_fit,
    _done_without_tokens,
    one_of(_SCHEMES),
    kit.provide("scale", grouped_factors.scale_used),
    kit.provide("own", kit.given(lambda *lists: Factors(*lists), *Factors._fields)),
    kit.provide("split", _split),
    kit.provide("product", lambda split: split.product),
    kit.provide("kind", _list_type),
    _list_fits,
    kit.provide("activation", _activation),
    _hints_fit,
    *grouped_limits.CHECKS,
    grouped_modes.mode_fits,
    _results_keep_format,
    grouped_faults.warn_of_mode,
    grouped_faults.warn_of_empty_weight,
    kit.provide("is_scaled_by_cube", grouped_factors.is_scaled_by_cube),
    kit.provide("bias", grouped_factors.bias_used),
    kit.provide("token_scale", kit.given(grouped_factors.scale_used, scale="token_scale")),
]


@op(
    "aclnnGroupedMatmulWeightNz",
    "",
    *_operands(f"{HALVES} INT8 INT4", is_tiled=True),
    *[
        factors(f"{name}Optional", dtypes_in(_SCHEMES, alias), alias)
        for name, alias in zip(_NAMES, Factors._fields, strict=True)
    ],
    kit.Indices("groupListOptional", INT64, optional=True, alias="numbers"),
    *[factors(f"{name}Optional", None, name) for name in _RESERVED],
    Value("splitItem", choices=range(4)),
    Value("groupType", choices=(SEPARATE, ALONG_M, ALONG_K)),
    Value("groupListType", choices=(ENDS, COUNTS, PAIRS), alias="kind"),
    Value("actType", choices=(0, *_ACTIVATIONS)),
    kit.Ints("tuningConfigOptional", optional=True, const=False, alias="tuning"),
    Value("quantGroupSize", alias="group_size"),
    kit.OutputList("out", _RESULTS, spare=True),
    *[kit.OutputList(f"{name}Optional", optional=True, alias=name) for name in _RESERVED_OUT],
    promotion=kit.in_float,
    checks=_CHECKS,
    fixed={"version": WEIGHT_NZ},
    widens=False,
    products=kit.SINCE_A2_AND_310P,
    gaps="INT8 by INT4 with tuningConfigOptional[1] set to 1, or with antiquantScaleOptional",
)
def grouped_matmul(
    x: list[kit.Matrices],
    x_info: _List,
    weight: list[kit.Matrices],
    weight_info: _List,
    bias: Arrays,
    scale: list[Array] | None,
    offset: Arrays,
    antiquant_scale: Arrays,
    antiquant_offset: Arrays,
    token_scale: list[Array] | None,
    token_scale_info: _List | None,
    numbers: Array | Shape | None,
    groupType: int,
    kind: int,
    out: _List,
    split: _Split,
    activation: str,
    is_scaled_by_cube: bool,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[list[Array], None, None]:
    """Multiplies each group of rows by the weight of its expert."""
    product, inputs = split.product, [slots.as_matrix(each.whole()) for each in x]
    if is_scaled_by_cube and scale:
        joined = grouped_factors.cube_scales(scale[0], token_scale[0] if token_scale else None)
        scale, token_scale = [joined], None
    own = Factors[Arrays](bias, scale, offset, antiquant_scale, antiquant_offset, token_scale)
    if groupType == SEPARATE:
        groups = [(at, slice(None)) for at in range(len(x))]
    else:
        groups = split.groups(numbers, kind, _extent(x_info, groupType))
    if len(weight) > 1 and grouped_faults.scales_int8_sums(x_info, weight_info, out, chip):
        grouped_faults.warn_of_listed_scales(groups, launch)
    if kind == PAIRS:
        grouped_faults.warn_of_late_first_expert(groups, x_info, product, chip, launch)
    if groupType == ALONG_K:
        scales = [each[0] if each else None for each in (scale, token_scale)]
        results = _along_k(inputs[0], weight, scales[0], scales[1], groups, product)
    elif groupType == ALONG_M and len(x) == 1:
        by_row = None if product.scales_x_by_expert else token_scale_info
        read_grouped_rows(launch, groups, x_info, by_row)
        results = list(product.by_group(inputs[0], weight, own, groups))
    else:
        results = [product.of_expert(inputs[at], weight, own, at, slice(None)) for at, _ in groups]
    if activation:
        results = list(map(ACTIVATIONS[activation], results))
    if out[0].dtype is DType.INT8:
        offsets = (unpacked_offset(np.asarray(product.of(scale, at))) for at, _ in groups)
        results = [
            saturated(np.rint(y) + z, DType.INT8) for y, z in zip(results, offsets, strict=True)
        ]
    return [np.concatenate(results)] if len(out) < len(results) else results, None, None


def _along_k(
    x: Array,
    weight: list[kit.Matrices],
    scale: Array | None,
    token_scale: Array | None,
    groups: Groups,
    product: Product,
) -> list[Array]:
    if len(weight) == 1:
        return list(sums_by_group(x, weight[0].whole(), scale, token_scale, groups, product))
    return [product.multiply(x[:, span], weight[at], Factors()) for at, span in groups]


_FIFTH = grouped_matmul.variant(
    "aclnnGroupedMatmulV5",
    *_operands(f"{_FLOATS} INT8 INT4"),
    header="aclnn_grouped_matmul_v5.h",
    fixed={"group_size": None, "version": 5},
)
_FOURTH = _FIFTH.variant(
    "aclnnGroupedMatmulV4",
    header="aclnn_grouped_matmul_v4.h",
    fixed={"tuning": None, "version": 4},
    gaps="INT8 by INT4 with antiquantScaleOptional",
)
_THIRD = _FOURTH.variant(
    "aclnnGroupedMatmulV3",
    *_operands(f"{_FLOATS} INT8 INT4", f"{_FLOATS} INT8"),
    kit.OutputList("y", _RESULTS, spare=True, const=True, alias="out"),
    header="aclnn_grouped_matmul_v3.h",
    fixed={"kind": ENDS, "actType": 0, "version": 3}
    | dict.fromkeys(("token_scale", *_RESERVED, *_RESERVED_OUT)),
    gaps="",
)
_THIRD.variant(
    "aclnnGroupedMatmulV2",
    kit.Ints("groupListOptional", optional=True, alias="numbers"),
    header="aclnn_grouped_matmul_v2.h",
    fixed={"version": 2},
    products=kit.SINCE_A2,
).variant(
    "aclnnGroupedMatmul",
    header="aclnn_grouped_matmul.h",
    checks=[kit.provide("groupType", _first_group_type), *_CHECKS],
    fixed={"groupType": None, "version": 1},
    products=kit.SINCE_A2_AND_310P,
)
