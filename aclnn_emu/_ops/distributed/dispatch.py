"""Sends each token to the ranks of its experts, quantised or as it is."""

import numpy as np

from aclnn_emu._collectives.fused import Collective, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import routes
from aclnn_emu._ops.distributed.products import optional
from aclnn_emu._ops.distributed.route_limits import Kernel
from aclnn_emu._ops.distributed.routes import INT32, Experts, require_room
from aclnn_emu._ops.experts.limits import TILING
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import scales as mx
from aclnn_emu._ops.microscaling.blocks import maxima, spread
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization import casts
from aclnn_emu._ops.quantization.declaring import FLOAT, INT8, require_null, require_shape_among
from aclnn_emu._ops.strided_views import DENSE_WRITE, warn_of_strides

_AS_GIVEN, _STATIC, _PER_TOKEN, _PER_GROUP, _MX, _CLIPPED_MX = range(6)
_GROUP = 128
_LEAST_PEAK = 1e-4  # of a block, with quantMode 5: quantize_functions.h
_MOST_WORDS = 5120  # in a row of an x of INT32
_CCU_EXPERTS = 256  # it counts them in a histogram of bytes
_FLOAT8 = kit.dtypes("FLOAT8_E4M3FN FLOAT8_E5M2")
_FLOAT4 = kit.dtypes("FLOAT4_E2M1 FLOAT4_E1M2")
_TARGETS = {
    _STATIC: INT8 | {DType.HIFLOAT8},
    _PER_TOKEN: INT8 | _FLOAT8,
    _PER_GROUP: _FLOAT8,
    _MX: _FLOAT8 | _FLOAT4,
    _CLIPPED_MX: _FLOAT8,
}
_MX_MODES = _MX, _CLIPPED_MX
_TOKENS = {"*": HALVES, "A2": HALVES | INT32, "950": HALVES | casts.FLOAT8 | _FLOAT4}
_INPUTS = "x expertIds scales mask weights elasticInfo timings"
_RESULTS = "expandX dynamicScales assist tokenNums counts tpCounts expandScales"


def _only_quantising_changes_dtype(x: TensorInfo, expandX: TensorInfo) -> None:
    if expandX.dtype not in INT8 | casts.FLOAT8 | _FLOAT4:
        kit.require_same_dtype(x, expandX)


def _given_scales_for_a_row(x: TensorInfo, scales: TensorInfo, kernel: Kernel) -> int:
    """Of an x that is quantised already."""
    (count, hidden), reason = x.shape, f"for an x of {x.dtype}"
    if x.dtype is DType.INT32:
        TILING.require(not kernel.is_layered, f'commAlg cannot be "hierarchy" {reason}')
        TILING.within(f"the hidden size {reason}", hidden, 1, _MOST_WORDS)
        TILING.shape(scales, (count,))
        return 1
    if x.dtype not in _FLOAT8:
        TILING.dtype(scales, mx.E8M0 if x.dtype in _FLOAT4 else FLOAT, reason)
    width = TILING.rank(scales, 2)[1]
    TILING.shape(scales, (count, min(width, hidden)))
    return width


def _scales_for_a_row(
    x: TensorInfo,
    scales: TensorInfo | None,
    expandX: TensorInfo,
    quantMode: int,
    experts: Experts,
    is_later: bool,
    kernel: Kernel,
) -> int:
    """Checks the quantisation, and returns how many scales travel with each row."""
    hidden = x.shape[1]
    allowed = list(kernel.quant_modes)
    TILING.require(quantMode in allowed, f"quantMode is {quantMode}; allowed here: {allowed}")
    TILING.dtype(x, [x.dtype] if is_later else HALVES, "in this version")
    has_every_target = _MX in allowed
    if not scales and (quantMode == _STATIC or x.dtype not in HALVES):
        raise invalid(f"an x of {x.dtype} with quantMode {quantMode} needs scales")
    if quantMode == _AS_GIVEN:
        is_cast = x.dtype in HALVES and expandX.dtype is DType.HIFLOAT8
        if kernel.is_offloaded or not (is_cast and has_every_target):
            kit.require_same_dtype(x, expandX)
        if not scales or x.dtype in HALVES:
            require_null("with quantMode 0", scales)
            return 0
        return _given_scales_for_a_row(x, scales, kernel)
    kit.require_dtype(x.name, x.dtype, HALVES, "")
    targets = _TARGETS[quantMode] if has_every_target else INT8
    targets = targets - _FLOAT4 if kernel.is_offloaded else targets
    kit.require_dtype(expandX.name, expandX.dtype, targets, "")
    require_null(f"with quantMode {quantMode}", scales if quantMode in _MX_MODES else None)
    by_expert = (experts.shared + experts.routed, hidden)
    shapes = [by_expert, *[(1,), (hidden,)] * (quantMode == _STATIC)]
    require_shape_among(scales, [(1,)] if expandX.dtype is DType.HIFLOAT8 else shapes)
    TILING.dtype(scales, FLOAT, f"with quantMode {quantMode}")
    if quantMode in _MX_MODES:
        return -(-hidden // 64) * 2
    return {_PER_TOKEN: 1, _PER_GROUP: -(-hidden // _GROUP)}.get(quantMode, 0)


def _scales_have_room(
    dynamicScales: TensorInfo, rows: int, width: int, dtype: DType, quantMode: int, kernel: Kernel
) -> None:
    if quantMode in (_PER_GROUP, *_MX_MODES):
        TILING.shape(dynamicScales, (max((rows, *dynamicScales.shape[:1])), width))
    elif quantMode == _PER_TOKEN:
        require_room(dynamicScales, rows, kernel)
    TILING.dtype(dynamicScales, [dtype], f"with quantMode {quantMode}")
    message = f"{dynamicScales.name} is {dynamicScales}; it must hold {rows * width} scales"
    TILING.require(dynamicScales.size >= rows * width, message)


def _everything_fits(
    x: TensorInfo,
    expertIds: TensorInfo,
    scales: TensorInfo | None,
    mask: TensorInfo | None,
    weights: TensorInfo | None,
    elasticInfo: TensorInfo | None,
    timings: TensorInfo | None,
    expandX: TensorInfo,
    dynamicScales: TensorInfo,
    assist: TensorInfo,
    tokenNums: TensorInfo,
    counts: TensorInfo,
    tpCounts: TensorInfo,
    expandScales: TensorInfo,
    experts: Experts,
    tpWorldSize: int,
    quantMode: int,
    globalBs: int,
    expertTokenNumsType: int,
    is_later: bool,
    kernel: Kernel,
) -> None:
    routes.require_extras(tpWorldSize, elasticInfo, timings, experts, kernel)
    routes.require_batch(x, expertIds, mask, experts, globalBs, kernel)
    TILING.within("expertTokenNumsType", expertTokenNumsType, 0, 1)
    TILING.within("the number of a rank's experts", experts.local, 1, kernel.dispatched_to_a_rank)
    if kernel.is_layered:
        TILING.present(weights, "expertScalesOptional", 'with commAlg "hierarchy"')
    if kernel.is_layered or not (kernel.is_remote or kernel.is_offloaded):
        kit.require_shape(weights, expertIds.shape)
    rows, needed = TILING.rank(expandX, 2)[0], experts.most_rows(expertIds, globalBs)
    kit.require_shape(expandX, (max(rows, needed), x.shape[1]))
    width = _scales_for_a_row(x, scales, expandX, quantMode, experts, is_later, kernel)
    given = scales.dtype if scales and not quantMode else DType.FLOAT
    dtype = DType.FLOAT8_E8M0 if quantMode in _MX_MODES else given
    _scales_have_room(dynamicScales, needed, width, dtype, quantMode, kernel)
    routes.require_records(assist, counts, expandX, expertIds, experts, globalBs, is_later, kernel)
    if kernel.is_remote:
        require_room(tokenNums, experts.local, kernel)
    else:
        kit.require_shape(tokenNums, (experts.most_local,))
    if expandX.dtype in _FLOAT4:
        TILING.multiple(f"the hidden size for {expandX.dtype}", x.shape[1], 2)
    if kernel.tags_rows:
        TILING.rank(tpCounts, 1)
        require_room(expandScales if weights else None, needed, kernel)


def _warn_of_faults(
    x: TensorInfo,
    scales: TensorInfo | None,
    experts: Experts,
    kernel: Kernel | None,
    planning: kit.Planning,
) -> None:
    if kernel and kernel.is_layered and scales:  # moe_distribute_dispatch_*_layered.h
        planning.warn_of_product(f'with commAlg "hierarchy", a card ignores {scales.name}')
    if kernel and kernel.is_offloaded:  # moe_distribute_dispatch_v2_apt.cpp, and *_a5_ccu.h
        faults = {
            f"an x of {x.dtype}": x.dtype not in HALVES,
            f"over {_CCU_EXPERTS} experts": experts.routed > _CCU_EXPERTS,
            "several ranks of shared experts": experts.shared_ranks > 1,
        }
        for fault in filter(faults.get, faults):
            planning.warn_of_product(f'with commAlg "ccu", a card cannot dispatch with {fault}')


def _warn_of_strides(*results: TensorInfo, planning: kit.Planning) -> None:
    warn_of_strides(planning, DENSE_WRITE, *results)


def _saturated(values: Array, dtype: DType) -> Array:
    """The kernels' plain cast, to which NaN gives zero even in the 8-bit floats."""
    return casts.saturated(np.nan_to_num(values), dtype)


def _quantized(
    rows: Array, scales: Array | None, mode: int, dtype: DType
) -> tuple[Array, Array | None]:
    """The order of the steps decides ties: moe_distribute_dispatch_v2_quant.h."""
    if mode == _AS_GIVEN and (scales is not None or dtype is not DType.HIFLOAT8):
        return rows, scales
    rows, largest = casts.smoothed(rows, scales), np.float32(casts.LIMITS[dtype][1])
    if mode in (_AS_GIVEN, _STATIC):
        return _saturated(rows, dtype), None
    if mode == _PER_TOKEN:
        factors = largest / np.abs(rows).max(1)
        return _saturated(rows * factors[:, None], dtype), 1 / factors
    if mode == _MX:
        return mx.quantized(rows, mx.Recipe(dtype))
    if mode == _CLIPPED_MX:
        return mx.quantized(rows, mx.Recipe(dtype, limit=mx.LARGEST[dtype], low_bound=_LEAST_PEAK))
    peaks = maxima(np.abs(rows), 1, _GROUP)  # a group of zeros becomes NaN: quantize_functions.h
    return rows * spread(largest / peaks, 1, _GROUP, rows.shape[1]), peaks * (1 / largest)


def _padded(values: Array | None, output: TensorInfo) -> Array | None:
    """With zeros, since later operators work on all rows."""
    if values is None or not output.size:
        return None
    return np.pad(values.ravel(), (0, output.size - values.size)).reshape(output.shape)


@op(
    "aclnnMoeDistributeDispatchV4",
    "aclnn_moe_distribute_dispatch_v4.h",
    Input("x", _TOKENS, promotes=False, coded=True),
    routes.EXPERT_IDS,
    optional("scalesOptional", FLOAT | mx.E8M0, "scales"),
    optional("xActiveMaskOptional", kit.BOOL, "mask"),
    optional("expertScalesOptional", FLOAT, "weights"),
    optional("elasticInfoOptional", INT32, "elasticInfo"),
    optional("performanceInfoOptional", {DType.INT64}, "timings"),
    *routes.PLACEMENT,
    kit.Value("quantMode"),
    kit.Value("globalBs"),
    kit.Value("expertTokenNumsType"),
    *routes.SPECIAL_EXPERTS,
    Output("expandXOut", coded=True, alias="expandX"),
    Output("dynamicScalesOut", FLOAT | mx.E8M0, coded=True, alias="dynamicScales"),
    Output("assistInfoForCombineOut", INT32, alias="assist"),
    Output("expertTokenNumsOut", {DType.INT64}, alias="tokenNums"),
    Output("epRecvCountsOut", INT32, alias="counts"),
    Output("tpRecvCountsOut", INT32, alias="tpCounts"),
    Output("expandScalesOut", FLOAT, alias="expandScales"),
    fixed={"is_later": True, "sends": True},
    checks=[
        routes.ccu_has_no_timings,
        kit.plain_format(*_INPUTS.split(), *_RESULTS.split()),
        _only_quantising_changes_dtype,
        *routes.in_tiling(_everything_fits),
        _warn_of_faults,
        kit.given(_warn_of_strides, "expandX", "dynamicScales", "tokenNums"),
    ],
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
    elasticInfo: Array | None,
    quantMode: int,
    expertTokenNumsType: int,
    expandX: TensorInfo,
    dynamicScales: TensorInfo,
    assist: TensorInfo,
    tokenNums: TensorInfo,
    counts: TensorInfo,
    expandScales: TensorInfo,
    experts: Experts,
    kernel: Kernel,
    group: Ranks,
    launch: kit.Launch,
) -> list[Array | None]:
    """Sends each token to its experts' ranks, where the rows lie by expert, rank and token."""
    launch.unused("performanceInfoOptional")  # it sums times, and none passes here
    routes.require_all_ranks(elasticInfo if experts.is_elastic else None)
    is_active = routes.active_choices(expertIds, mask, kernel, launch)
    route = routes.route_of(expertIds, is_active, experts, kernel, group)
    if scales is not None and (scales.ndim == 2 or not quantMode):
        scales = scales[route.expert if quantMode else route.token]
    rows, scales = _quantized(x[route.token], scales, quantMode, expandX.dtype)

    def swapped(values: Array) -> Array:
        return np.concatenate(group.swap(route.split(values, group.size)))

    local, tags = swapped(route.local), swapped(route.tags(group.rank))
    order = np.argsort(local, kind="stable")
    rows, scales = swapped(rows)[order], None if scales is None else swapped(scales)[order]
    if weights is not None and (kernel.tags_rows or kernel.is_layered):
        weights = np.pad(weights, ((0, 0), (0, experts.shared)), constant_values=1)
        weights = swapped(weights[route.token, route.choice])[order]
    else:
        weights = None
    for values, output in (rows, expandX), (scales, dynamicScales), (weights, expandScales):
        room = f"{output.name} is {output}, but {order.size} rows come; check globalBs"
        group.require(values is None or values.size <= output.size, room)
    by_source = np.bincount(local * group.size + tags[:, 0], minlength=experts.local * group.size)
    by_expert = by_source.reshape(experts.local, -1).sum(1)
    return [
        _padded(rows, expandX),
        _padded(scales, dynamicScales),
        _padded(tags[order] if kernel.tags_rows else route.turns(expertIds.shape), assist),
        _padded(by_expert if expertTokenNumsType else by_expert.cumsum(), tokenNums),
        _padded(by_source.cumsum(), counts),
        None,
        _padded(weights, expandScales),
    ]


dispatch.variant(
    "aclnnMoeDistributeDispatchV3",
    header="aclnn_moe_distribute_dispatch_v3.h",
    fixed={"timings": None},
).variant(
    "aclnnMoeDistributeDispatchV2",
    header="aclnn_moe_distribute_dispatch_v2.h",
    fixed={"elasticInfo": None, **routes.NO_SPECIAL_EXPERTS},
).variant(
    "aclnnMoeDistributeDispatch",
    optional("scales", FLOAT),
    optional("xActiveMask", kit.BOOL, "mask"),
    optional("expertScales", FLOAT, "weights"),
    Output("expandX", coded=True),
    Output("dynamicScales", FLOAT, coded=True),
    Output("expandIdx", INT32, alias="assist"),
    Output("expertTokenNums", {DType.INT64}, alias="tokenNums"),
    Output("epRecvCounts", INT32, alias="counts"),
    Output("tpRecvCounts", INT32, alias="tpCounts"),
    Output("expandScales", FLOAT),
    header="aclnn_moe_distribute_dispatch.h",
    fixed={"commAlg": None, "is_later": False},
)
