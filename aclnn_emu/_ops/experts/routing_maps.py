"""Permuting and its inverse by a map of tokens to experts, as Megatron does; and the gradients.

With padding, each expert has equally many rows, and an index gives each row's token. Without, each
token has equally many slots, and an index gives each slot's row, or -1 for one that is not used.
"""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import slots
from aclnn_emu._ops.experts.limits import (
    ARGUMENTS,
    INT32,
    KERNEL,
    TILING,
    Limits,
    optional,
    require_like_or_float,
    result,
)
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.strided_views import warn_of_strides

_FLAGS = kit.dtypes("INT8 BOOL")
_BUFFER_BYTES = 196352  # of the unified buffer of A2 and A3
_MAP = optional("routingMapOptional", _FLAGS, "chosen", promotes=False)
_PROBS = optional("probsOptional", kit.FLOATS, "probs")
_SORTED = kit.Indices("sortedIndices", INT32, ranks=[1], alias="indices")
_PADDED = kit.Bool("dropAndPad", alias="padded")
_RESTORE_SHAPE = kit.Ints("restoreShapeOptional", optional=True, alias="restored")
_MOST_CHOICES = 512
_MOST_SORTED = (1 << 24) - 2  # they are sorted as FLOAT


def _slot_experts(chosen: Array, k: int) -> Array:
    """For each token, the experts that it has chosen, in order, and then DROPPED."""
    counts = np.count_nonzero(chosen, axis=1)
    if counts.max(initial=0) > k:
        token = counts.argmax()
        found = f"token {token} has {counts[token]} experts in the routing map"
        raise kit.device_error(f"{found}, but there are rows for {k}")
    experts = np.full((len(chosen), k), slots.DROPPED)
    experts[np.arange(k) < counts[:, None]] = np.nonzero(chosen)[1]
    return experts


def _slot_places(name: str, indices: Array, tokens: int) -> Array:
    places = slots.checked_places(name, indices, len(indices))
    return places[: len(indices) - len(indices) % tokens].reshape(tokens, -1)


def _by_slot(values: Array, experts: Array) -> Array:
    """From a matrix of tokens and experts."""
    starts = np.arange(len(values))[:, None] * values.shape[1]
    return slots.taken(values.ravel(), np.where(experts < 0, slots.DROPPED, starts + experts))


def _row_experts(rows: int, experts: int) -> Array:
    return np.arange(experts).repeat(rows // experts)


def _summed_by_token(table: Array, owners: Array, tokens: int) -> Array:
    total = np.zeros((tokens, table.shape[1]), np.float32)
    np.add.at(total, owners, table)
    return total


def _rows_fit(
    rows: int, padded: bool, by: Shape, limits: Limits, sees_tokens: bool = False
) -> None:
    """`by` has the numbers of tokens and of experts.

    Slots that are left over are passed over, unless the tiling would count another token for them.
    """
    if not padded and 0 < by[0] <= rows and (sees_tokens or rows % by[0] < rows // by[0]):
        rows -= rows % by[0]
    share = limits.divides(f"the number of {('tokens', 'experts')[padded]}", by[padded], rows)
    if not padded:
        limits.within("the number of slots for each token", share, 0, _MOST_CHOICES)


def _permutation_fits(
    tokens: TensorInfo,
    chosen: TensorInfo,
    probs: TensorInfo | None,
    count: int,
    padded: bool,
    out: TensorInfo,
    probs_out: TensorInfo | None,
    indices: TensorInfo,
    planning: kit.Planning,
) -> None:
    if bool(probs) != bool(probs_out):  # without probs, the vendor's check of the output crashes
        raise kit.missing("permuteProbsOutOptional" if probs else "probsOptional")
    ARGUMENTS.within(f"the larger size of {chosen.name}", max(chosen.shape), 0, _MOST_SORTED)
    ARGUMENTS.shape(probs, chosen.shape)
    ARGUMENTS.within("numOutTokens", count, 0, chosen.size)
    rows = count - count % max(chosen.shape[padded], 1)
    ARGUMENTS.shape(out, (rows, tokens.shape[1]))
    ARGUMENTS.shape(probs_out, (rows,))
    kit.stop_if_empty(chosen)
    KERNEL.shape(tokens, (chosen.shape[0], tokens.shape[1]))
    KERNEL.shape(indices, (rows,))
    _rows_fit(rows, padded, chosen.shape, KERNEL)
    if not padded:
        KERNEL.within("the number of slots", rows, 0, _MOST_SORTED)
    elif not planning.chip.has_register_kernels:  # aclnn_moe_token_permute_with_routing_map.cpp
        warn_of_strides(planning, "gathers the tokens by it as if it were contiguous", indices)


@op(
    "aclnnMoeTokenPermuteWithRoutingMap",
    "",
    Input("tokens", kit.FLOATS, ranks=[2], promotes=False),
    Input("routingMap", _FLAGS, ranks=[2], promotes=False, alias="chosen"),
    optional("probsOptional", kit.FLOATS, "probs", promotes=False),
    kit.Value("numOutTokens", alias="count"),
    _PADDED,
    Output("permuteTokensOut", kit.FLOATS, alias="out", spare=True),
    Output("permuteProbsOutOptional", kit.FLOATS, optional=True, alias="probs_out", spare=True),
    Output("sortedIndicesOut", INT32, alias="indices"),
    checks=[
        kit.same_dtype("tokens", "out"),
        kit.given(require_like_or_float, "tokens", "probs"),
        kit.same_dtype("probs", "probs_out"),
        _permutation_fits,
    ],
    widens=False,
    products=kit.SINCE_A2,
)
def permute(
    tokens: Array, chosen: Array, probs: Array | None, padded: bool, indices: TensorInfo
) -> tuple[Array, Array | None, Array]:
    """Copies tokens, and their weights, into the order of the experts that a map gives them."""
    rows = indices.size
    if padded:
        # An expert with room to spare takes the first tokens that did not choose it.
        ranked = np.argsort(~chosen.T.view(np.uint8), kind="stable")  # the greatest byte first
        index = ranked[:, : rows // chosen.shape[1]].ravel()
        owners, experts = index, _row_experts(rows, chosen.shape[1])
    else:
        experts, owners = np.nonzero(chosen.T)
        is_used = _slot_experts(chosen, rows // len(chosen)).ravel() != slots.DROPPED
        index = np.full(rows, slots.DROPPED)
        index[is_used] = np.argsort(owners, kind="stable")
    return tokens[owners], None if probs is None else probs[owners, experts], index


def _permuted_gradients_fit(
    table: TensorInfo,
    probs: TensorInfo | None,
    indices: TensorInfo,
    chosen: TensorInfo | None,
    experts: int,
    tokens: int,
    padded: bool,
    out: TensorInfo,
    probs_out: TensorInfo | None,
) -> None:
    ARGUMENTS.within("numExperts", experts, 1)
    ARGUMENTS.within("tokensNum", tokens, 1)
    if probs and not chosen:
        raise kit.missing("routingMapOptional")
    if chosen:
        ARGUMENTS.rank(chosen, 2)
    kit.stop_if_empty(table, out)
    KERNEL.shape(indices, table.shape[:1])
    KERNEL.shape(out, (tokens, table.shape[1]))
    _rows_fit(indices.size, padded, (tokens, experts if probs_out and probs else 1), KERNEL)
    if probs and probs_out and chosen:
        KERNEL.shape(probs if padded else None, indices.shape)
        KERNEL.shape(probs_out, (tokens, experts) if padded else chosen.shape)


@op(
    "aclnnMoeTokenPermuteWithRoutingMapGrad",
    "",
    Input("permutedTokenOutputGrad", kit.FLOATS, ranks=[2], alias="table"),
    optional("permutedProbsOutputGradOptional", kit.FLOATS, "probs", ranks=[1]),
    _SORTED,
    _MAP,
    kit.Value("numExperts", alias="experts"),
    kit.Value("tokensNum", alias="tokens"),
    _PADDED,
    Output("tokensGradOut", kit.FLOATS, alias="out"),
    Output("probsGradOutOptional", kit.FLOATS, optional=True, alias="probs_out"),
    promotion=kit.in_float,
    checks=[
        kit.same_dtype("table", "out"),
        kit.given(require_like_or_float, "table", "probs"),
        kit.same_dtype("probs", "probs_out"),
        _permuted_gradients_fit,
    ],
    products=kit.SINCE_A2,
)
def permute_backward(
    table: Array,
    table_info: TensorInfo,
    probs: Array | None,
    indices: Array,
    chosen: Array,
    experts: int,
    tokens: int,
    padded: bool,
    probs_out: TensorInfo | None,
    launch: kit.Launch,
) -> tuple[Array, Array | None]:
    """The gradients of aclnnMoeTokenPermuteWithRoutingMap."""
    if padded:
        owners = kit.checked("sortedIndices", indices, tokens)
        total = _summed_by_token(table, owners, tokens)
    else:
        places = _slot_places("sortedIndices", indices, tokens)
        slots.read_rows(launch, table_info, places)
        total = slots.combined(table, places)
    if probs is None or not probs_out:
        return total, None
    by_expert = np.zeros(probs_out.shape[::-1], np.float32)
    if padded:
        by_expert[_row_experts(len(table), experts), owners] = probs
    elif (used := np.count_nonzero(chosen)) > len(probs):
        raise kit.device_error(f"the routing map has {used} choices, but {len(probs)} gradients")
    else:
        by_expert[chosen.T != 0] = probs[:used]
    return total, by_expert.T


def _weights_fit(
    rows: int,
    tokens: int,
    probs: TensorInfo | None,
    chosen: TensorInfo | None,
    padded: bool,
    limits: Limits,
) -> None:
    experts = limits.rank(probs, 2)[1] if probs else 1
    limits.shape(probs, (tokens, experts))
    if probs:
        # With padding it is not read, but without it the forward tiling cannot find probs.
        limits.present(chosen, "routingMapOptional", "with probs")
        limits.shape(None if padded else chosen, probs.shape)
    _rows_fit(rows, padded, (tokens, experts), limits, sees_tokens=bool(probs))


def _has_no_rows(
    table: TensorInfo,
    indices: TensorInfo,
    probs: TensorInfo | None,
    padded: bool,
    restored: Shape | None,
    order: TensorInfo | None,
    owners: TensorInfo | None,
    probs_out: TensorInfo | None,
) -> bool:
    """Then phase 1 only fills all four outputs with zeros."""
    if probs is None and restored is None:
        raise kit.missing("restoreShapeOptional")
    if indices.size and (padded or table.size):
        return False
    for name, each in ("outIndex", order), ("permuteTokenId", owners), ("permuteProbs", probs_out):
        KERNEL.present(each, name, "without rows")
    return True


def _sum_fits(
    has_no_rows: bool,
    table: TensorInfo,
    indices: TensorInfo,
    chosen: TensorInfo | None,
    probs: TensorInfo | None,
    padded: bool,
    restored: Shape | None,
    out: TensorInfo,
    order: TensorInfo | None,
    owners: TensorInfo | None,
    probs_out: TensorInfo | None,
) -> None:
    if has_no_rows:
        return
    if not (probs or padded):
        KERNEL.within("the length of restoreShapeOptional", len(restored or ()), 2, 2)
        KERNEL.shape(out, (*(restored or ())[:1], table.shape[1]))
        KERNEL.shape(probs_out, (0,))
    if probs or not padded:
        KERNEL.dtype(chosen, _FLAGS, "by the kernel")
    if not padded:
        kit.require_result_format(table, out)
        kit.require_result_format(indices, probs_out)
    KERNEL.shape(table, (indices.size, out.shape[1]))
    _weights_fit(indices.size, out.shape[0], probs, chosen, padded, KERNEL)
    if probs and padded:
        KERNEL.present(probs_out, "permuteProbs", "with probs and paddedMode")
    KERNEL.shape(probs and probs_out, indices.shape)
    for name, each in [("outIndex", order), ("permuteTokenId", owners)] * padded:
        KERNEL.shape(KERNEL.present(each, name, "with paddedMode"), indices.shape)


@op(
    "aclnnMoeTokenUnpermuteWithRoutingMap",
    "",
    Input("permutedTokens", kit.FLOATS, ranks=[2], alias="table"),
    _SORTED,
    optional("routingMapOptional", _FLAGS | {kit.DType.UINT8}, "chosen", promotes=False),
    _PROBS,
    kit.Bool("paddedMode", alias="padded"),
    _RESTORE_SHAPE,
    Output("unpermutedTokens", kit.FLOATS, ranks=[2], alias="out"),
    Output("outIndex", INT32, optional=True, alias="order"),
    Output("permuteTokenId", INT32, optional=True, alias="owners"),
    Output("permuteProbs", kit.FLOATS, optional=True, alias="probs_out", spare=True),
    promotion=kit.in_float,
    checks=[
        kit.same_dtype("table", "out"),
        kit.given(require_like_or_float, "table", "probs"),
        kit.same_dtype("probs", "probs_out"),
        kit.provide("has_no_rows", _has_no_rows),
        _sum_fits,
    ],
    products=kit.SINCE_A2,
)
def unpermute(
    table: Array,
    table_info: TensorInfo,
    indices: Array,
    chosen: Array,
    probs: Array | None,
    padded: bool,
    out: TensorInfo,
    order_info: TensorInfo,
    owners_info: TensorInfo,
    probs_out: TensorInfo,
    has_no_rows: bool,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """For each token, the weighted sum of its rows. With padding, also the rows sorted by token."""
    if has_no_rows:
        outputs = out, order_info, owners_info, probs_out
        return tuple(np.zeros(each.shape, np.float32) for each in outputs)
    tokens, weights = out.shape[0], None
    if padded:
        owners = kit.checked("sortedIndices", indices, tokens)
        if probs is not None:
            weights = probs[owners, _row_experts(len(table), probs.shape[1])]
            table = table * weights[:, None]
        order = np.argsort(owners, kind="stable")
        return _summed_by_token(table, owners, tokens), order, owners[order], weights
    k, places = len(table) // tokens, _slot_places("sortedIndices", indices, tokens)
    if probs is not None:
        experts = _slot_experts(chosen, k)
        if (np.diff((experts != slots.DROPPED).ravel().astype(np.int8)) > 0).any():
            # masked_select.h leaves no gaps in the weights, which are then read by slot.
            found = f"a token has fewer than {k} experts in the routing map"
            launch.warn_of_product(f"{found}, so a card gives later tokens the wrong weights")
        weights = _by_slot(probs, experts)
        places[weights == 0] = slots.DROPPED  # moe_token_unpermute_with_routing_map_not_pad.h
    slots.read_rows(launch, table_info, places)
    total = slots.combined(table, places, weights)
    return total, None, None, None if probs is None else probs[chosen != 0]


def _sum_gradients_fit(
    out: TensorInfo,
    order: TensorInfo,
    owners: TensorInfo,
    chosen: TensorInfo | None,
    table: TensorInfo | None,
    probs: TensorInfo | None,
    padded: bool,
    by_row: TensorInfo,
    by_prob: TensorInfo | None,
) -> None:
    (tokens, width), (rows,) = TILING.rank(out, 2), TILING.rank(order, 1)
    TILING.shape(owners, order.shape)
    TILING.room(by_row, (rows, width))
    if not (probs or padded):
        TILING.divides("the number of tokens", tokens, rows)
    if probs:
        _weights_fit(rows, tokens, probs, chosen, padded, TILING)
        TILING.shape(TILING.present(table, "permutedTokensOptional", "with probs"), (rows, width))
        TILING.rank(TILING.present(chosen, "routingMapOptional", "with probs"), 2)
        TILING.room(TILING.present(by_prob, "probsGradOutOptional", "with probs"), probs.shape)
        TILING.within(f"the size of {order.name}", rows, 0, probs.size)


def _experts_fit_buffer(
    out: TensorInfo, probs: TensorInfo | None, padded: bool, chip: kit.Chip
) -> None:
    """A token's row of the map and of probs share the buffer with its indices, as the page says."""
    if probs and not padded and chip.has_buffer_kernels:
        token, prob = out.dtype.bits // 8, probs.dtype.bits // 8
        room = _BUFFER_BYTES - 256 * (token + 8) - (6 * token + 12)
        TILING.within("the number of experts", probs.shape[-1], 0, room // (1 + prob))


@op(
    "aclnnMoeTokenUnpermuteWithRoutingMapGrad",
    "",
    Input("unpermutedTokensGrad", kit.FLOATS, alias="out"),
    kit.Indices("outIndex", INT32, alias="order"),
    kit.Indices("permuteTokenId", INT32, alias="owners"),
    _MAP,
    optional("permutedTokensOptional", kit.FLOATS, "table"),
    _PROBS,
    _PADDED,
    _RESTORE_SHAPE,  # it repeats the shape of unpermutedTokensGrad
    Output("permutedTokensGradOut", kit.FLOATS, const=True, spare=True, alias="by_row"),
    result("probsGradOutOptional", kit.FLOATS, "by_prob", optional=True, spare=True),
    promotion=kit.in_float,
    checks=[
        kit.same_dtype("out", "table", "by_row"),
        kit.given(require_like_or_float, "out", "probs"),
        kit.given(require_like_or_float, "out", "by_prob"),
        kit.same_dtype("probs", "by_prob"),
        kit.done_if_all_empty("by_row", "by_prob"),
        _sum_gradients_fit,
        _experts_fit_buffer,
    ],
    products=kit.SINCE_A2,
)
def unpermute_backward(
    out: Array,
    order: Array,
    owners: Array,
    chosen: Array,
    table: Array,
    probs: Array | None,
    padded: bool,
) -> tuple[Array, Array | None]:
    """The gradients of aclnnMoeTokenUnpermuteWithRoutingMap."""
    rows, k = len(order), len(order) // max(len(out), 1)
    if padded:
        places = kit.checked("outIndex", order, rows)
        owners = kit.checked("permuteTokenId", owners, len(out))
    else:  # torch_npu passes the index of slots for both, as the kernel reads only that
        places = _slot_places("outIndex", order, len(out)).ravel()
        owners = np.arange(len(out)).repeat(k)
    is_used = places != slots.DROPPED
    if probs is not None and padded:
        experts = _row_experts(rows, probs.shape[1])[places]
    elif probs is not None:
        experts = _slot_experts(chosen, k).ravel()
        is_used &= experts != slots.DROPPED
    places, owners = places[is_used, None], owners[is_used]
    rows = places.max(initial=-1) + 1  # the kernels leave spare rows as they are
    if probs is None:
        return slots.row_gradients(out[owners], places, None, rows), None
    cells, by_prob = (owners, experts[is_used]), np.zeros(probs.shape, np.float32)
    by_prob[cells] = slots.weight_gradients(out[owners], places, table)[:, 0]
    return slots.row_gradients(out[owners], places, probs[cells][:, None], rows), by_prob
