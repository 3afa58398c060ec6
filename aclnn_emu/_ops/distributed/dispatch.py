"""Sends each token to the ranks of its experts, quantised or as it is."""

import numpy as np

from aclnn_emu._collectives.fused import Collective, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import routes
from aclnn_emu._ops.distributed.products import optional
from aclnn_emu._ops.distributed.routes import INT32, Experts, require_room
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import scales as mx
from aclnn_emu._ops.microscaling.blocks import maxima, spread
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization import casts
from aclnn_emu._ops.quantization.declaring import FLOAT, INT8, require_null, require_shape_among

_AS_GIVEN, _STATIC, _PER_TOKEN, _PER_GROUP, _MX = range(5)
_GROUP = 128
_FLOAT8 = kit.dtypes("FLOAT8_E4M3FN FLOAT8_E5M2")
_FLOAT4 = kit.dtypes("FLOAT4_E2M1 FLOAT4_E1M2")
_TARGETS = {
    _STATIC: INT8 | {DType.HIFLOAT8},
    _PER_TOKEN: INT8 | _FLOAT8,
    _PER_GROUP: _FLOAT8,
    _MX: _FLOAT8 | _FLOAT4,
}
_TOKENS = {"*": HALVES, "A2": HALVES | INT32, "950": HALVES | casts.FLOAT8 | _FLOAT4}


def _scales_for_a_row(
    x: TensorInfo,
    scales: TensorInfo | None,
    expandX: TensorInfo,
    quantMode: int,
    experts: Experts,
    chip: kit.Chip,
) -> int:
    """Checks the quantisation, and returns how many scales travel with each row."""
    count, hidden = x.shape
    if quantMode not in (_AS_GIVEN, _PER_TOKEN) and not chip.has_register_kernels:
        raise invalid(f"quantMode is {quantMode}; allowed on {chip.family}: 0, 2")
    if not scales and (quantMode == _STATIC or x.dtype not in HALVES):
        raise invalid(f"an x of {x.dtype} with quantMode {quantMode} needs scales")
    if quantMode == _AS_GIVEN:
        is_cast = x.dtype in HALVES and expandX.dtype is DType.HIFLOAT8
        if not (is_cast and chip.has_register_kernels):
            kit.require_same_dtype(x, expandX)
        if not scales or x.dtype in HALVES:
            require_null("with quantMode 0", scales)
            return 0
        require_shape_among(scales, [(count,), (count, scales.size // count)])
        return scales.size // count
    kit.require_dtype(x.name, x.dtype, HALVES, "")
    kit.require_dtype(expandX.name, expandX.dtype, _TARGETS[quantMode], "")
    require_null("with quantMode 4", scales if quantMode == _MX else None)
    by_expert = (experts.shared + experts.routed, hidden)
    require_shape_among(scales, [by_expert, *[(1,), (hidden,)] * (quantMode == _STATIC)])
    return {_PER_TOKEN: 1, _PER_GROUP: -(-hidden // _GROUP), _MX: -(-hidden // 64) * 2}.get(
        quantMode, 0
    )


def _everything_fits(
    x: TensorInfo,
    expertIds: TensorInfo,
    scales: TensorInfo | None,
    mask: TensorInfo | None,
    weights: TensorInfo | None,
    elastic: TensorInfo | None,
    expandX: TensorInfo,
    dynamicScales: TensorInfo | None,
    assist: TensorInfo,
    tokenNums: TensorInfo,
    counts: TensorInfo,
    expandScales: TensorInfo | None,
    experts: Experts,
    tpWorldSize: int,
    tpRankId: int,
    quantMode: int,
    globalBs: int,
    has_tags: bool,
    chip: kit.Chip,
) -> None:
    routes.require_supported(tpWorldSize, tpRankId, elastic)
    routes.require_batch(x, expertIds, mask, experts, globalBs, chip)
    kit.require_shape(weights, expertIds.shape)
    rows, tokens = expandX.shape[0], globalBs or x.shape[0] * experts.size
    needed = tokens * min(experts.local, expertIds.shape[1])
    if experts.rank < experts.shared_ranks:
        needed = tokens * experts.shared // experts.shared_ranks
    kit.require_shape(expandX, (max(rows, needed), x.shape[1]))
    if width := _scales_for_a_row(x, scales, expandX, quantMode, experts, chip):
        if not dynamicScales:
            raise kit.missing("dynamicScales")
        given = scales.dtype if scales and not quantMode else DType.FLOAT
        require_room(dynamicScales, rows * width, DType.FLOAT8_E8M0 if quantMode == _MX else given)
    require_room(assist, rows * routes.TAG_WORDS if has_tags else expertIds.size)
    kit.require_shape(tokenNums, (experts.local,))
    require_room(counts, experts.local * experts.size)
    require_room(expandScales if weights and expandScales and expandScales.size else None, rows)


def _quantized(
    rows: Array, scales: Array | None, mode: int, dtype: DType
) -> tuple[Array, Array | None]:
    if mode == _AS_GIVEN:
        return rows, scales
    rows = casts.smoothed(rows, scales)
    if mode == _STATIC:
        return casts.saturated(rows, dtype), None
    if mode == _PER_TOKEN:
        return casts.dynamic(rows, dtype)
    if mode == _MX:
        return mx.quantized(rows, mx.Recipe(dtype))
    steps = maxima(np.abs(rows), -1, _GROUP) / np.float32(casts.LIMITS[dtype][1])
    divisors = spread(np.where(steps == 0, np.float32(1), steps), -1, _GROUP, rows.shape[1])
    return casts.saturated(rows / divisors, dtype), steps


def _padded(values: Array | None, output: TensorInfo | None) -> Array | None:
    """With zeros, since later operators work on all rows."""
    if values is None or not (output and output.size):
        return None
    return np.pad(values.ravel(), (0, output.size - values.size)).reshape(output.shape)


@op(
    "aclnnMoeDistributeDispatchV4",
    "aclnn_moe_distribute_dispatch_v4.h",
    Input("x", _TOKENS, ranks=[2], promotes=False, coded=True),
    routes.EXPERT_IDS,
    optional("scalesOptional", FLOAT | mx.E8M0, "scales"),
    optional("xActiveMaskOptional", kit.BOOL, "mask"),
    optional("expertScalesOptional", FLOAT, "weights"),
    optional("elasticInfoOptional", alias="elastic"),
    optional("performanceInfoOptional", {DType.INT64}, "timings"),
    *routes.PLACEMENT,
    kit.Value("quantMode", choices=range(5)),
    kit.Value("globalBs"),
    kit.Value("expertTokenNumsType", choices=[0, 1]),
    *routes.SPECIAL_EXPERTS,
    Output("expandXOut", ranks=[2], coded=True, alias="expandX"),
    Output("dynamicScalesOut", optional=True, coded=True, alias="dynamicScales"),
    Output("assistInfoForCombineOut", INT32, alias="assist"),
    Output("expertTokenNumsOut", {DType.INT64}, alias="tokenNums"),
    Output("epRecvCountsOut", INT32, alias="counts"),
    Output("tpRecvCountsOut", optional=True, alias="tpCounts"),
    Output("expandScalesOut", FLOAT, optional=True, alias="expandScales"),
    fixed={"has_tags": True},
    checks=routes.in_tiling(_everything_fits),
    queues=Collective(
        "aclnnMoeDistributeDispatch", f"{routes.SHARED_BY_RANKS} quantMode", "x expandX"
    ),
    products=kit.SINCE_A2,
    gaps=routes.GAPS,
)
def dispatch(
    x: Array,
    expertIds: Array,
    scales: Array | None,
    mask: Array | None,
    weights: Array | None,
    quantMode: int,
    expertTokenNumsType: int,
    has_tags: bool,
    expandX: TensorInfo,
    dynamicScales: TensorInfo | None,
    assist: TensorInfo,
    counts: TensorInfo,
    expandScales: TensorInfo | None,
    experts: Experts,
    group: Ranks,
    launch: kit.Launch,
) -> list[Array | None]:
    """Sends each token to its experts' ranks, where the rows lie by expert, rank and token."""
    launch.unused("performanceInfoOptional")  # it sums times, and none passes here
    route = routes.route_of(expertIds, routes.active_choices(expertIds, mask), experts, group)
    if scales is not None and (scales.ndim == 2 or not quantMode):
        scales = scales[route.expert if quantMode else route.token]
    rows, scales = _quantized(x[route.token], scales, quantMode, expandX.dtype)
    weights = np.ones(expertIds.shape, np.float32) if weights is None else weights
    weights = np.pad(weights, ((0, 0), (0, experts.shared)), constant_values=1)

    def swapped(values: Array) -> Array:
        return np.concatenate(group.swap(route.split(values, group.size)))

    local, tags = swapped(route.local), swapped(route.tags(group.rank))
    order = np.argsort(local, kind="stable")
    rows, weights = swapped(rows)[order], swapped(weights[route.token, route.choice])[order]
    scales = None if scales is None else swapped(scales)[order]
    room = f"{expandX.name} has {expandX.shape[0]} rows, but {order.size} come; check globalBs"
    group.require(order.size <= expandX.shape[0], room)
    by_source = np.bincount(local * group.size + tags[:, 0], minlength=experts.local * group.size)
    by_expert = by_source.reshape(experts.local, -1).sum(1)
    return [
        _padded(rows, expandX),
        _padded(scales, dynamicScales),
        _padded(tags[order] if has_tags else route.turns(expertIds.shape), assist),
        by_expert if expertTokenNumsType else by_expert.cumsum(),
        _padded(by_source.cumsum(), counts),
        None,
        _padded(weights, expandScales)
        if expandScales and expandScales.size >= order.size
        else None,
    ]


dispatch.variant(
    "aclnnMoeDistributeDispatchV3",
    header="aclnn_moe_distribute_dispatch_v3.h",
    fixed={"timings": None},
).variant(
    "aclnnMoeDistributeDispatchV2",
    header="aclnn_moe_distribute_dispatch_v2.h",
    fixed={"elastic": None, **routes.NO_SPECIAL_EXPERTS},
).variant(
    "aclnnMoeDistributeDispatch",
    optional("scales", FLOAT | mx.E8M0),
    optional("xActiveMask", kit.BOOL, "mask"),
    optional("expertScales", FLOAT, "weights"),
    Output("expandX", ranks=[2], coded=True),
    Output("dynamicScales", optional=True, coded=True),
    Output("expandIdx", INT32, alias="assist"),
    Output("expertTokenNums", {DType.INT64}, alias="tokenNums"),
    Output("epRecvCounts", INT32, alias="counts"),
    Output("tpRecvCounts", optional=True, alias="tpCounts"),
    Output("expandScales", FLOAT, optional=True),
    header="aclnn_moe_distribute_dispatch.h",
    fixed={"commAlg": None, "has_tags": False},
)
