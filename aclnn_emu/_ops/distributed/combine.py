"""Returns the experts' results to the ranks of their tokens, and sums them there."""

import numpy as np

from aclnn_emu._collectives.fused import Collective, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import routes
from aclnn_emu._ops.distributed.products import optional
from aclnn_emu._ops.distributed.route_limits import Kernel
from aclnn_emu._ops.distributed.routes import INT32, TAG_WORDS, Experts, Route
from aclnn_emu._ops.experts.limits import TILING
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import scales as mx
from aclnn_emu._ops.microscaling.blocks import maxima, spread
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.casts import saturated
from aclnn_emu._ops.quantization.declaring import FLOAT, require_null
from aclnn_emu._ops.strided_views import DENSE_WRITE, warn_of_strides

_INT8_MODE, _INT8_BLOCK_BYTES = 2, 32  # ops-transformer moe_distribute_combine_v2_quant.h
_MX_MODES = {3: DType.FLOAT8_E5M2, 4: DType.FLOAT8_E4M3FN}
_RESERVED = {"activationScale": FLOAT, "weightScale": FLOAT, "groupList": kit.dtypes("INT64")}
_CONSTANTS = "constExpertAlpha1", "constExpertAlpha2", "constExpertV"
_UNUSED = "tpSendCounts", "performanceInfo"  # they serve a card's network
SECOND_VERSION = {
    **dict.fromkeys(("elasticInfo", "oriX", *_CONSTANTS)),
    **routes.NO_SPECIAL_EXPERTS,
}


def _optional(alias: str, dtypes: kit.DTypes | None = None) -> Input:
    return optional(f"{alias}Optional", dtypes, alias)


def _special_experts_fit(
    oriX: TensorInfo | None,
    constants: tuple[TensorInfo | None, ...],
    x: TensorInfo,
    experts: Experts,
    kernel: Kernel,
) -> None:
    _, copied, constant = experts.special
    if (copied + constant and not oriX) or (constant and not all(constants)):
        raise invalid("copy and constant experts need oriXOptional, and the latter their factors")
    kit.require_shape(oriX, x.shape)
    for each in filter(None, constants):
        TILING.require(not kernel.is_remote, f"{each.name} must be null for this kernel")
        kit.require_shape(each, (constant, x.shape[1]))


def _require_shared_rows(shared: TensorInfo, x: TensorInfo, experts: Experts) -> None:
    TILING.require(not experts.shared_ranks, f"with {shared.name}, sharedExpertRankNum must be 0")
    if (shared.size, TILING.rank(shared, 2, 3)[-1]) != (x.size, x.shape[1]):
        raise invalid(f"{shared.name} is {shared}; it must have the rows of {x}")


def _everything_fits(
    expandX: TensorInfo,
    expertIds: TensorInfo,
    assist: TensorInfo,
    epSendCounts: TensorInfo,
    expertScales: TensorInfo,
    xActiveMask: TensorInfo | None,
    activationScale: TensorInfo | None,
    weightScale: TensorInfo | None,
    groupList: TensorInfo | None,
    expandScales: TensorInfo | None,
    sharedExpertX: TensorInfo | None,
    elasticInfo: TensorInfo | None,
    oriX: TensorInfo | None,
    constExpertAlpha1: TensorInfo | None,
    constExpertAlpha2: TensorInfo | None,
    constExpertV: TensorInfo | None,
    performanceInfo: TensorInfo | None,
    x: TensorInfo,
    experts: Experts,
    tpWorldSize: int,
    tpRankId: int,
    globalBs: int,
    commQuantMode: int,
    is_later: bool,
    kernel: Kernel,
) -> None:
    routes.require_extras(tpWorldSize, elasticInfo, performanceInfo, experts, kernel)
    routes.require_batch(x, expertIds, xActiveMask, experts, globalBs, kernel)
    allowed = list(kernel.transfer_modes)
    message = f"commQuantMode is {commQuantMode}; allowed here: {allowed}"
    if not kernel.is_offloaded:  # whose tiling and kernel read none of these
        TILING.require(commQuantMode in allowed, message)
        constants = constExpertAlpha1, constExpertAlpha2, constExpertV
        _special_experts_fit(oriX, constants, x, experts, kernel)
    rows, needed = TILING.rank(expandX, 2)[0], experts.most_rows(expertIds, globalBs)
    is_checked = not kernel.is_remote and (is_later or tpWorldSize)
    kit.require_shape(expandX, (max(rows, needed) if is_checked else rows, x.shape[1]))
    if kernel.is_layered:
        scales = TILING.present(expandScales, "expandScalesOptional", 'with commAlg "hierarchy"')
        routes.require_room(scales, min(rows, needed), kernel)
    if kernel.is_remote:
        routes.require_room(None if kernel.is_layered else expertScales, expertIds.size, kernel)
    elif expertScales.size or not kernel.tags_rows:
        kit.require_shape(expertScales, expertIds.shape)
    routes.require_records(
        assist, epSendCounts, expandX, expertIds, experts, globalBs, is_later, kernel
    )
    if kernel.is_remote:
        return
    TILING.within("tpWorldSize", tpWorldSize, 0, 1)
    TILING.within("tpRankId", tpRankId, 0, 0)
    if kernel.tags_rows:
        require_null("since it is reserved", activationScale, weightScale, groupList)
    if sharedExpertX:
        _require_shared_rows(sharedExpertX, x, experts)


def _adds_shared_rows(
    sharedExpertX: TensorInfo | None, kernel: Kernel | None, planning: kit.Planning
) -> bool:
    if sharedExpertX and kernel and (kernel.is_remote or kernel.is_layered):  # *_a2.h, *_layered.h
        message = f"{sharedExpertX.name} is given, but this product's kernel does not add it"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return False
    return True


def _warn_of_reserved(outDtype: int, groupListType: int, planning: kit.Planning) -> None:
    """The tiling reads neither, and one of the vendor's own examples passes 1."""
    for name, value in (("outDtype", outDtype), ("groupListType", groupListType)):
        if value:
            message = f"{name} is {value}, but it is reserved and has no effect; pass 0"
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _warn_of_strides(x: TensorInfo, planning: kit.Planning) -> None:
    warn_of_strides(planning, DENSE_WRITE, x)


def _after_int8(rows: Array, dtype: DType, working: DType) -> Array:
    """The kernels compute in `working`, and round to INT8 by way of FLOAT16."""
    rows, block = kit.rounded(rows, working), _INT8_BLOCK_BYTES // working.itemsize
    steps = kit.rounded(maxima(np.abs(rows), -1, block) * kit.rounded(1 / 127, working), working)
    steps = spread(steps, -1, block, rows.shape[1])
    elements = saturated(kit.rounded(rows / steps, DType.FLOAT16), DType.INT8)
    return kit.rounded(elements * kit.rounded(steps, dtype), dtype)


def _summed_by_servers(results: Array, servers: Array, dtype: DType) -> Array:
    """With layers, what travels as INT8 is each server's sum: moe_distribute_combine_*_layered.h"""
    working = dtype if dtype is DType.FLOAT16 else DType.FLOAT
    sums = [results.sum(1, where=servers[..., None] == each) for each in np.unique(servers)]
    return np.asarray(sum(_after_int8(each, dtype, working) for each in sums))


def _after_transfer(rows: Array, mode: int, dtype: DType) -> Array:
    """What is left of them when they travel in eight bits."""
    if mode == _INT8_MODE:
        return _after_int8(rows, dtype, DType.FLOAT)
    if mode in _MX_MODES:
        elements, scales = mx.quantized(rows, mx.Recipe(_MX_MODES[mode]))
        return mx.dequantized(kit.rounded(elements, _MX_MODES[mode]), scales)
    return rows


def _mixed_with_constant(rows: Array, first: Array, second: Array, constant: Array) -> Array:
    """By a softmax of each row's products with the two gates: moe_distribute_combine_v2.h."""
    lead = (rows * (first - second)).sum(1, keepdims=True)
    share = (1 + np.tanh(lead / 2)) / 2
    return np.asarray(share * rows + (1 - share) * constant)


def _owners(ends: Array, rows: int, experts: Experts, group: Ranks) -> Array:
    """The rank from which each row came."""
    counts: Array = np.diff(ends.ravel()[: experts.local * group.size].astype(np.int64), prepend=0)
    message = f"epSendCounts is no running sum of at most {rows} rows, as the dispatch gives it"
    group.require(counts.min() >= 0 and counts.sum() <= rows, message)
    return np.tile(np.arange(group.size), experts.local).repeat(counts)


def _require_same_route(
    route: Route, returned: list[Array], assist: Array, expected: Array, group: Ranks
) -> None:
    sent = np.bincount(route.rank, minlength=group.size).tolist()
    is_same = sent == [len(each) for each in returned] and np.array_equal(assist, expected)
    message = "the rows that come back are not those that these expertIds dispatched"
    group.require(is_same, message)


@op(
    "aclnnMoeDistributeCombineV4",
    "aclnn_moe_distribute_combine_v4.h",
    Input("expandX", HALVES, promotes=False),
    routes.EXPERT_IDS,
    Input("assistInfoForCombine", INT32, promotes=False, alias="assist"),
    Input("epSendCounts", INT32, promotes=False),
    Input("expertScales", FLOAT, promotes=False),
    _optional("tpSendCounts", INT32),
    _optional("xActiveMask", kit.BOOL),
    *map(_optional, _RESERVED, _RESERVED.values()),
    _optional("expandScales", FLOAT),
    _optional("sharedExpertX"),
    _optional("elasticInfo", INT32),
    *map(_optional, ("oriX", *_CONSTANTS)),
    _optional("performanceInfo", {DType.INT64}),
    *routes.PLACEMENT,
    kit.Value("globalBs"),
    kit.Value("outDtype"),
    kit.Value("commQuantMode"),
    kit.Value("groupListType"),
    *routes.SPECIAL_EXPERTS,
    Output("xOut", HALVES, alias="x"),
    fixed={"is_later": True, "sends": False},
    checks=[
        kit.given(routes.ccu_has_no_timings, timings="performanceInfo"),
        kit.same_dtype("x", "expandX", "sharedExpertX", "oriX", *_CONSTANTS),
        kit.plain_format("expandX", "expertIds", "assist", "epSendCounts", "expertScales", "x"),
        kit.plain_format("xActiveMask", "sharedExpertX", "oriX", *_CONSTANTS),
        kit.plain_format("expandScales", "elasticInfo", *_UNUSED, *_RESERVED),
        kit.done_if_all_empty("x", "expertIds"),
        *routes.in_tiling(_everything_fits),
        kit.provide("adds_shared_rows", _adds_shared_rows),
        _warn_of_reserved,
        _warn_of_strides,
    ],
    queues=Collective("aclnnMoeDistributeCombine", f"{routes.SHARED_BY_RANKS} commQuantMode", "x"),
    products=kit.SINCE_A2,
    gaps=routes.GAPS,
)
def combine(
    expandX: Array,
    expertIds: Array,
    assist: Array,
    epSendCounts: Array,
    expertScales: Array,
    xActiveMask: Array | None,
    expandScales: Array | None,
    sharedExpertX: Array | None,
    elasticInfo: Array | None,
    oriX: Array | None,
    constExpertAlpha1: Array | None,
    constExpertAlpha2: Array | None,
    constExpertV: Array | None,
    commQuantMode: int,
    adds_shared_rows: bool,
    expandX_info: TensorInfo,
    x: TensorInfo,
    experts: Experts,
    kernel: Kernel,
    group: Ranks,
    launch: kit.Launch,
) -> Array:
    """Brings each expert's rows back to their tokens, and sums them with their weights."""
    unused = *_UNUSED, "expertScales" if kernel.is_layered else "expandScales"
    launch.unused(*unused, *(f"{name}Optional" for name in unused))
    routes.require_all_ranks(elasticInfo if experts.is_elastic else None)
    is_active = routes.active_choices(expertIds, xActiveMask, kernel, launch)
    route = routes.route_of(expertIds, is_active, experts, kernel, group)
    weights = expandScales.ravel() if kernel.is_layered and expandScales is not None else None
    room = len(expandX) if weights is None else min(len(expandX), weights.size)
    owners = _owners(epSendCounts, room, experts, group)
    size = expandX_info.dtype.itemsize
    used = (owners.size, x.shape[1]), [size * each for each in expandX_info.strides]
    launch.narrow("expandX", np.zeros(min(owners.size, 1), np.int64), *used, itemsize=size)

    def returned(values: Array) -> list[Array]:
        return group.swap([values[owners == rank] for rank in range(group.size)])

    own = expandX[: owners.size]
    if weights is not None:  # the dispatch brought them: moe_distribute_combine_*_layered.h
        own = own * weights[: owners.size, None]
    elif not kernel.is_offloaded:
        own = _after_transfer(own, commQuantMode, x.dtype)
    rows = returned(own)
    if kernel.tags_rows:
        tags = np.concatenate(
            returned(assist.ravel()[: owners.size * TAG_WORDS].reshape(-1, TAG_WORDS))
        )
        _require_same_route(route, rows, tags, route.tags(group.rank), group)
    else:
        turns = route.turns(expertIds.shape).ravel()
        _require_same_route(route, rows, assist.ravel()[: turns.size], turns, group)

    choices = expertIds.shape[1]
    results = np.zeros((len(expertIds), choices + experts.shared, x.shape[1]), np.float32)
    results[route.token, route.choice] = np.concatenate(rows)
    first_copy = experts.routed + experts.special[0]
    token, choice = np.nonzero(is_active & (expertIds >= first_copy))
    if token.size and oriX is not None:
        results[token, choice] = oriX[token]
    if constExpertAlpha1 is not None and constExpertAlpha2 is not None and constExpertV is not None:
        at = expertIds[token, choice].astype(np.int64) - first_copy - experts.special[1]
        places, at = (token[at >= 0], choice[at >= 0]), at[at >= 0]
        if at.size:
            results[places] = _mixed_with_constant(
                results[places], constExpertAlpha1[at], constExpertAlpha2[at], constExpertV[at]
            )
    if expertScales.size and weights is None:
        is_zero = (expertIds >= experts.routed) & (expertIds < first_copy)
        factors = expertScales.ravel()[: expertIds.size].reshape(expertIds.shape)
        results[:, :choices] *= np.where(is_active & ~is_zero, factors, 0)[..., None]
    if kernel.is_layered and commQuantMode:
        total = _summed_by_servers(
            results, expertIds // (experts.per_rank * kernel.server), x.dtype
        )
    else:
        total = results.sum(1)
    if sharedExpertX is not None and adds_shared_rows:
        total += sharedExpertX.reshape(x.shape)
    return total


combine.variant(
    "aclnnMoeDistributeCombineV3",
    header="aclnn_moe_distribute_combine_v3.h",
    fixed={"performanceInfo": None},
).variant(
    "aclnnMoeDistributeCombineV2",
    header="aclnn_moe_distribute_combine_v2.h",
    fixed=SECOND_VERSION,
).variant(
    "aclnnMoeDistributeCombine",
    Input("expandIdx", INT32, promotes=False, alias="assist"),
    optional("xActiveMask", kit.BOOL),
    optional("tpSendCounts", INT32),
    *map(optional, _RESERVED, _RESERVED.values()),
    optional("expandScales", FLOAT),
    Output("x", HALVES),
    header="aclnn_moe_distribute_combine.h",
    fixed={"sharedExpertX": None, "commAlg": None, "is_later": False},
)
