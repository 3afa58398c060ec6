"""aclnnMoeInitRouting and its versions: a row for each slot, sorted by expert."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import routing_faults, slots
from aclnn_emu._ops.experts.encodings import ENCODINGS, UNQUANTIZED, Encoding, checked_encoding
from aclnn_emu._ops.experts.limits import (
    FLOAT,
    INT32,
    INT64,
    KERNEL,
    TILING,
    Limits,
    optional,
    require_copyable,
    result,
)
from aclnn_emu._ops.experts.sorting import Sorting, choices_of, scales_fit
from aclnn_emu._ops.kit import Array, DType, Input, Shape, TensorInfo, Value, op
from aclnn_emu._ops.microscaling.scales import E8M0, FLOAT8, scale_shape
from aclnn_emu._ops.quantization import casts

_ANY_EXPERT = range(1 << 31)
_MOST_EXPERTS = 10240
_CUMULATIVE, _COUNTS, _PAIRS = range(3)
_INT8 = kit.dtypes("INT8")
_MICROSCALED = FLOAT8 | {DType.FLOAT4_E2M1}
_X = Input("x", kit.FLOATS, promotes=False)
_IDS = kit.Indices("expertIdx", INT32, alias="ids")
_INDICES = result("expandedRowIdxOut", INT32, "indices", spare=True)


def _quantized_in_half(rows: Array, scale: Array | float, offset: Array | float) -> Array:
    """Each step is in FLOAT16: moe_quant_gather_out.h and moe_v3_gather_static_quant_arch35.h."""
    rows, scale, offset = (
        np.asarray(each, np.float16) for each in (kit.widened(rows), scale, offset)
    )
    return casts.saturated((rows * scale + offset).astype(np.float32), DType.INT8)


def _first_version_fits(
    x: TensorInfo,
    rowIdx: TensorInfo,
    ids: TensorInfo,
    activeNum: int,
    out: TensorInfo,
    indices: TensorInfo,
    experts: TensorInfo,
) -> None:
    tokens, width = TILING.rank(x, 2)
    k = choices_of(x, ids, TILING, 2)
    TILING.within("activeNum", activeNum, 0)
    TILING.shape(rowIdx, ids.shape)
    TILING.shape(out, (min(tokens, activeNum) * k, width))
    TILING.shape(indices, (ids.size,))
    TILING.shape(experts, (ids.size,))


_FIRST_CHECKS: list[kit.Function] = [
    kit.done_if_all_empty("out", "indices", "experts"),
    _first_version_fits,
]
_FIRST_INPUTS = _X, kit.Indices("rowIdx", INT32), _IDS, Value("activeNum")
_EXPERTS = result("expandedExpertIdxOut", INT32, "experts")


@op(
    "aclnnMoeInitRouting",
    "",
    *_FIRST_INPUTS,
    result("expandedXOut", kit.FLOATS, "out"),
    _INDICES,
    _EXPERTS,
    checks=[kit.same_dtype("x", "out"), *_FIRST_CHECKS],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    promotion=kit.in_float,
    widens=False,
)
def route_by_rows(x: Array, rowIdx: Array, ids: Array, out: TensorInfo) -> tuple[Array, ...]:
    """Sorts slots by expert, where rowIdx numbers them column by column."""
    order = slots.by_expert(ids)
    numbers = kit.checked("rowIdx", rowIdx, ids.size).ravel()[order]
    return x[numbers[: out.shape[0]] % len(x)], slots.inverse(numbers, ids.size), ids.ravel()[order]


@op(
    "aclnnMoeInitRoutingQuant",
    "",
    *_FIRST_INPUTS,
    kit.Real("scale"),
    kit.Real("offset"),
    result("expandedXOut", _INT8, "out"),
    _INDICES,
    _EXPERTS,
    checks=_FIRST_CHECKS,
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
    promotion=kit.in_float,
    widens=False,
)
def route_by_rows_quantized(
    x: Array, rowIdx: Array, ids: Array, scale: float, offset: float, out: TensorInfo
) -> tuple[Array, ...]:
    """aclnnMoeInitRouting, with rows of INT8."""
    rows, *indices = route_by_rows(x, rowIdx, ids, out)
    return _quantized_in_half(rows, scale, offset), *indices


def _sorting(
    x: TensorInfo,
    ids: TensorInfo,
    out: TensorInfo,
    indices: TensorInfo,
    active: int,
    capacity: int,
    padded: int,
    experts: range,
    chip: kit.Chip,
    limits: Limits,
) -> Sorting:
    tokens, width = limits.rank(x, 2)
    k = choices_of(x, ids, limits, *([1, 2] if chip.has_register_kernels else [2]))
    # The 310P's kernel has no step that gives rows by capacity: moe_init_routing_v2.cpp.
    limits.within("dropPadMode", padded, 0, int(chip.has_split_cores))
    if not chip.has_split_cores:
        limits.multiple(f"the width of x, on {chip.family},", width, 32)
    if padded:
        limits.within("expertCapacity", capacity, 1, tokens)
    rows = (len(experts), capacity) if padded else (len(range(ids.size)[: active or None]),)
    limits.shape(out, (*rows, width))
    limits.shape(indices, (ids.size,))
    return Sorting(k, rows, experts, capacity * padded)


def _scales_fit(
    x: TensorInfo, scales: TensorInfo | None, encoding: Encoding | None, sorting: Sorting
) -> None:
    scales_fit(scales, math.prod(sorting.rows), x.shape[1], encoding, TILING)


def _factors_fit(
    x: TensorInfo,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    scales: TensorInfo | None,
    encoding: Encoding | None,
    sorting: Sorting,
    expert_count: int,
    limits: Limits,
) -> None:
    (tokens, width), rows = x.shape, math.prod(sorting.rows)
    is_microscaled = x.dtype in _MICROSCALED
    limits.dtype(scale, E8M0 if is_microscaled else FLOAT, f"for an x of {x.dtype}")
    if not encoding:
        if scale and scales:
            each = scale_shape((width,)) if is_microscaled else ()
            limits.shape(scale, (tokens, *each))
            limits.shape(scales, (rows, *each))
            limits.dtype(scales, [scale.dtype], f"as for {scale.name}")
    elif encoding.factors == "static":
        scale = limits.present(scale, "scaleOptional", "with this quantMode")
        limits.require(scale.size, "scaleOptional cannot be empty with this quantMode")
        if encoding.dtype is DType.INT8:
            limits.shape(scale, (1,))
            limits.shape(limits.present(offset, "offsetOptional", "with this quantMode"), (1,))
    elif encoding.factors:
        limits.shape(scale, (min(expert_count, len(sorting.experts)) or 1, width), (1, width))


def _second_version_experts(
    active: int,
    capacity: int,
    expert_count: int,
    padded: int,
    count_flag: int,
    before_flag: bool,
    counts: TensorInfo | None,
    before: TensorInfo | None,
    scale: TensorInfo | None,
    limits: Limits,
    chip: kit.Chip,
) -> range:
    # The 950 counts a negative number from the end: moe_init_routing_v2_tiling.cpp.
    if limits is TILING or not chip.has_register_kernels:
        limits.within("activeNum", active, 0)
    limits.within("expertCapacity", capacity, 0)
    limits.within("expertTokensCountOrCumsumFlag", count_flag, 0, 2)
    is_counted = bool(padded or count_flag)
    limits.within("expertNum", expert_count, is_counted, _ANY_EXPERT.stop)
    if before_flag if padded else count_flag:
        wanted = limits.present(
            before if padded else counts, "the output for the counts", "by its flag"
        )
        limits.shape(wanted, (expert_count,))
    is_indexed = scale and scale.rank and scale.shape[0] > 1
    return range(expert_count) if is_counted or is_indexed else _ANY_EXPERT


def _second_version_encoding(
    mode: int,
    x: TensorInfo,
    scale: TensorInfo | None,
    out: TensorInfo,
    sorting: Sorting,
    chip: kit.Chip,
) -> Encoding | None:
    """Here INT4 has no mode of its own."""
    TILING.within("quantMode", mode, 0, 1)
    if mode and out.dtype is DType.INT4 and not (sorting.capacity or chip.has_register_kernels):
        mode = 13
        TILING.shape(scale, (1, x.shape[1]))
    return checked_encoding(mode, (mode,), x, out, TILING)


_SORTING = kit.provide("sorting", _sorting)
_SECOND_CHECKS = (
    kit.done_if_all_empty("out", "indices", "counts", "before", "scales"),
    kit.provide("experts", _second_version_experts),
    _SORTING,
)
_FACTORS = optional("scaleOptional", FLOAT, "scale"), optional("offsetOptional", FLOAT, "offset")
_COUNT_OUTPUTS = (
    result("expertTokensCountOrCumsumOutOptional", INT32, "counts", optional=True),
    result("expertTokensBeforeCapacityOutOptional", INT32, "before", optional=True),
)


def _second_version_values(suffix: str) -> list[Value]:
    return [
        Value("activeNum" + suffix, alias="active"),
        Value("expertCapacity" + suffix, alias="capacity"),
        Value("expertNum" + suffix, alias="expert_count"),
        Value("dropPadMode" + suffix, alias="padded"),
        Value("expertTokensCountOrCumsumFlag" + suffix, alias="count_flag"),
        kit.Bool("expertTokensBeforeCapacityFlag" + suffix, alias="before_flag"),
    ]


@op(
    "aclnnMoeInitRoutingQuantV2",
    "",
    _X,
    _IDS,
    *_FACTORS,
    *_second_version_values(""),
    Value("quantMode", alias="mode"),
    result("expandedXOut", _INT8 | {DType.INT4}, "out", coded=True, spare=True),
    _INDICES,
    *_COUNT_OUTPUTS,
    result("dynamicQuantScaleOutOptional", FLOAT, "scales", optional=True),
    checks=[
        lambda ids: TILING.rank(ids, 2),  # even on the 950
        *_SECOND_CHECKS,
        kit.provide("encoding", _second_version_encoding),
        _scales_fit,
        _factors_fit,
    ],
    fixed={"limits": TILING},
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    promotion=kit.in_float,
    widens=False,
)
def route_with_capacity(
    x: Array,
    ids: Array,
    scale: Array,
    offset: Array,
    count_flag: int,
    before_flag: bool,
    counts: TensorInfo | None,
    before: TensorInfo | None,
    sorting: Sorting,
    encoding: Encoding | None,
) -> tuple[Array | None, ...]:
    """Sorts slots by expert, perhaps up to a capacity, and quantises the rows."""
    routes = sorting.routes(kit.checked("expertIdx", ids, sorting.experts.stop))
    if encoding and encoding.factors == "static":
        rows, scales = sorting.expanded(routes, _quantized_in_half(x, scale, offset), None)
    else:
        rows, scales = sorting.expanded(routes, x, encoding, scale)
    if sorting.capacity:
        sizes = sorting.counts(ids) if before and before_flag else None
        return rows, routes.places, None, sizes, scales
    sizes = sorting.counts(ids) if counts and count_flag else None
    if sizes is not None and count_flag == 1:
        sizes = sizes.cumsum()
    return rows, routes.places, sizes, None, scales


route_with_capacity.variant(
    "aclnnMoeInitRoutingV2",
    Input("x", {"*": kit.FLOATS, "310P": kit.FLOATS - {DType.BF16}}, promotes=False),
    kit.Indices("expertIdx", {"*": INT32, "950": INT32 | INT64}, alias="ids"),
    *_second_version_values("Optional"),
    result("expandedXOut", kit.FLOATS, "out", spare=True),
    header="aclnn_moe_init_routing_v2.h",
    checks=[kit.same_dtype("x", "out"), *_SECOND_CHECKS],
    fixed={"limits": KERNEL, **dict.fromkeys(["scale", "offset", "mode", "scales", "encoding"])},
    products=kit.SINCE_A2_AND_310P,
    summary="Sorts slots by expert, perhaps up to a capacity.",
)


def _active_experts(
    expert_count: int,
    span: Shape | None,
    count_type: int,
    count_flag: bool,
    counts: TensorInfo,
    padded: int,
    scatters: int,
    chip: kit.Chip,
) -> range:
    TILING.within("expertTokensNumType", count_type, _CUMULATIVE, _PAIRS)
    TILING.within("rowIdxType", scatters, 0, 1)
    TILING.require(
        span or not chip.has_register_kernels,
        f"activeExpertRangeOptional is null or empty; {chip.family} needs it",
    )
    most = _MOST_EXPERTS // (2 if count_type == _PAIRS else 1)
    is_bounded = chip.has_register_kernels or not span or (count_flag and count_type == _PAIRS)
    TILING.within("expertNum", expert_count, 1, most if is_bounded else math.inf)
    span = span or (0, expert_count)
    TILING.within("the length of activeExpertRangeOptional", len(span), 2, 2)
    TILING.within("activeExpertRangeOptional[1]", span[1], 1, min(expert_count, most))
    TILING.within("activeExpertRangeOptional[0]", span[0], 0, span[1] - 1)
    experts = range(*span)
    is_plain = len(experts) == expert_count and not scatters
    TILING.require(padded != 1 or is_plain, "dropPadMode 1 needs rowIdxType 0 and every expert")
    if count_flag:
        TILING.shape(counts, (expert_count, 2) if count_type == _PAIRS else (len(experts),))
    return experts


def _active_rows(active: int, x: TensorInfo, ids: TensorInfo, padded: int, chip: kit.Chip) -> int:
    if chip.has_register_kernels:
        message = f"activeNum is {active}; on {chip.family} it must be -1 or {ids.size}"
        TILING.require(active in (-1, ids.size) or not (x.size and ids.size), message)
        return 0
    if not padded:
        TILING.within("activeNum", active, -1)
    return max(active, 0)


def _third_version_encoding(
    mode: int, x: TensorInfo, out: TensorInfo, sorting: Sorting, chip: kit.Chip
) -> Encoding | None:
    modes = [0, 1]
    if chip.has_register_kernels:
        modes = [] if sorting.capacity else sorted(ENCODINGS)
    encoding = checked_encoding(mode, (UNQUANTIZED, *modes), x, out, TILING)
    if encoding and encoding.dtype is not DType.INT8:
        lacking = DType.FLOAT16 if encoding.dtype is DType.INT4 else DType.FLOAT
        TILING.dtype(x, kit.FLOATS - {lacking}, f"with quantMode {mode}")
    return encoding


def _third_version_scales(
    x: TensorInfo,
    scale: TensorInfo | None,
    scales: TensorInfo,
    encoding: Encoding | None,
    sorting: Sorting,
    chip: kit.Chip,
) -> None:
    if encoding is ENCODINGS[1] and not (scale or chip.has_register_kernels):
        # moe_init_routing_v3_tiling.cpp looks at their shape only beside scaleOptional.
        TILING.within(f"the size of {scales.name}", scales.size, math.prod(sorting.rows))
    else:
        _scales_fit(x, scales, encoding, sorting)
    moved = DType.FLOAT8_E8M0 if x.dtype in _MICROSCALED else DType.FLOAT
    KERNEL.dtype(scales, [encoding.scale_dtype if encoding else moved], "for this x and quantMode")
    require_copyable(scales)
    if encoding and encoding.factors == "smooth" and chip.has_register_kernels:
        rows = 1 if encoding.dtype is DType.INT4 else len(sorting.experts)
        TILING.shape(scale, (rows, x.shape[1]))


def _counting_fits(
    ids: TensorInfo, padded: int, count_type: int, count_flag: bool, chip: kit.Chip
) -> None:
    """As in moe_init_routing_v3_tiling.cpp and its arch35 twin."""
    TILING.rank(ids, 2)
    if chip.has_register_kernels:
        TILING.require(count_flag, f"expertTokensNumFlag must be true on {chip.family}")
    if padded and count_flag:
        TILING.within("expertTokensNumType, with dropPadMode 1,", count_type, _COUNTS, _COUNTS)


def _weights_fit(
    weights: TensorInfo | None, weights_out: TensorInfo | None, ids: TensorInfo, sorting: Sorting
) -> None:
    if bool(weights) != bool(weights_out):
        raise kit.invalid("give both topkWeightOptional and expandedTopkWeightOut, or neither")
    TILING.shape(weights, ids.shape)
    TILING.require(not weights_out or weights_out.size, "expandedTopkWeightOut cannot be empty")
    TILING.shape(weights_out, (math.prod(sorting.rows), 1))


def _reported(sizes: Array, count_type: int, experts: range, expert_count: int) -> Array:
    if count_type != _PAIRS:
        return sizes if count_type == _COUNTS else sizes.cumsum()
    pairs, (busy,) = np.zeros((expert_count, 2), np.int64), sizes.nonzero()
    pairs[: busy.size] = np.stack([busy + experts.start, sizes[busy]], 1)
    return pairs


_BEFORE_950 = kit.FLOATS | _INT8
_ON_950 = _BEFORE_950 | _MICROSCALED | {DType.HIFLOAT8}
_THIRD_CHECKS: list[kit.Function] = [
    kit.provide("experts", _active_experts),
    kit.provide("active", _active_rows),
    _SORTING,
    kit.provide("encoding", _third_version_encoding),
    _factors_fit,
    _third_version_scales,
    _weights_fit,
    _counting_fits,
    routing_faults.warn_of_lost_scales,
    routing_faults.warn_of_lost_rows,
    routing_faults.warn_of_lost_smoothing,
    kit.provide("kept_marks", routing_faults.kept_marks),
]
_THIRD_INPUTS = (
    Input("x", {"*": _BEFORE_950, "950": _ON_950}, promotes=False, coded=True),
    _IDS,
    optional("scaleOptional", FLOAT | E8M0, "scale", promotes=False, coded=True),
    _FACTORS[1],
)
_THIRD_REST = (
    Value("expertCapacity", alias="capacity"),
    Value("expertNum", alias="expert_count"),
    Value("dropPadMode", alias="padded"),
    Value("expertTokensNumType", alias="count_type"),
    kit.Bool("expertTokensNumFlag", alias="count_flag"),
    Value("quantMode", alias="mode"),
    kit.Ints("activeExpertRangeOptional", optional=True, alias="span"),
    Value("rowIdxType", alias="scatters"),
    result("expandedXOut", _ON_950 | {DType.INT4}, "out", coded=True, spare=True),
    _INDICES,
    result("expertTokensCountOrCumsumOut", INT64, "counts"),
    result("expandedScaleOut", FLOAT | E8M0, "scales", coded=True, spare=True),
    result("expandedTopkWeightOut", FLOAT, "weights_out", optional=True, spare=True),
)
_WEIGHTS = optional("topkWeightOptional", FLOAT, "weights")


@op(
    "aclnnMoeInitRoutingV3",
    "",
    *_THIRD_INPUTS,
    Value("activeNum", alias="active"),
    _WEIGHTS,
    *_THIRD_REST,
    checks=_THIRD_CHECKS,
    fixed={"limits": TILING, "weights": None, "weights_out": None, "active_tensor": None},
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    promotion=kit.in_float,
    widens=False,
)
def route_some_experts(
    x: Array,
    x_info: TensorInfo,
    ids: Array,
    scale: Array,
    offset: Array,
    weights: Array | None,
    active_tensor: Array | None,
    expert_count: int,
    count_type: int,
    count_flag: bool,
    scatters: int,
    sorting: Sorting,
    encoding: Encoding | None,
    kept_marks: Shape,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """Sorts the slots of a range of experts, and perhaps quantises the rows."""
    if active_tensor is not None and 0 < active_tensor.item() < ids.size:
        found = f"activeNumOptional is {active_tensor.item()}"  # moe_init_routing_v4_apt.cpp
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{found}, but a card fills {ids.size} rows")
    routing_faults.check_experts(ids, expert_count, kept_marks, launch)
    routes, counts = sorting.routes(ids), None
    if count_flag:
        counts = _reported(sorting.counts(ids), count_type, sorting.experts, expert_count)
    if encoding is ENCODINGS[0] and chip.has_register_kernels:
        if len(sorting.experts) == expert_count:
            routing_faults.warn_of_lost_tails(x_info, sorting.k, expert_count, launch)
        rows, scales = sorting.expanded(routes, _quantized_in_half(x, scale, offset), None)
    elif encoding is ENCODINGS[7]:  # one scale, no offset: moe_v3_gather_hif8_pertensor_quant.h
        rows, scales = sorting.expanded(routes, x, encoding, scale.ravel()[:1])
    else:
        rows, scales = sorting.expanded(routes, x, encoding, scale, offset)
    moved = None if weights is None else sorting.laid_out(routes, weights.ravel()[routes.order])
    results = rows, routes.order if scatters else routes.places, counts, scales, moved
    if not x.size and chip.has_register_kernels:  # even with slots: moe_init_routing_v3_apt.cpp
        return tuple(None if each is None else np.zeros_like(each) for each in results)
    return results


route_some_experts.variant(
    "aclnnMoeInitRoutingV4",
    header="aclnn_moe_init_routing_v4.h",
    parameters=[
        *_THIRD_INPUTS,
        optional("activeNumOptional", INT64, "active_tensor", promotes=False),
        _WEIGHTS,
        *_THIRD_REST,
    ],
    checks=[lambda active_tensor: TILING.shape(active_tensor, (), (1,)), *_THIRD_CHECKS],
    fixed={"active": -1},
    products="950",
)
