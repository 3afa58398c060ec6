"""Spreads tokens over the replicas of their experts."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import FLOAT, INT32, TILING, optional
from aclnn_emu._ops.kit import Array, Output, TensorInfo, op

_BY_RANK, _BY_TOKEN = range(2)
_MOST_RANKS = 768


def _balancing_fits(
    ids: TensorInfo, table: TensorInfo, out: TensorInfo, rank: int, ranks: int, balanceMode: int
) -> None:
    (tokens, k), (experts, width) = TILING.rank(ids, 2), TILING.rank(table, 2)
    TILING.within("the number of tokens", tokens, 1, 512)
    TILING.within("the number of experts", experts, 1, 1024)
    TILING.within("k", k, 1, min(experts, 16))
    TILING.within("the width of eplbTable", width, 2, _MOST_RANKS + 1)
    TILING.within("balanceMode", balanceMode, _BY_RANK, _BY_TOKEN)
    if balanceMode == _BY_RANK:
        TILING.within("worldSize", ranks, 2, _MOST_RANKS)
        TILING.within("localRankId", rank, 0, ranks - 1)
        TILING.within("the width of eplbTable", width, 2, ranks + 1)
    TILING.shape(out, ids.shape)


def _pruning_fits(
    ids: TensorInfo,
    scales: TensorInfo | None,
    thresholds: TensorInfo | None,
    active: TensorInfo | None,
    mask: TensorInfo,
) -> None:
    if scales or thresholds or active:
        TILING.shape(TILING.present(scales, "expertScalesOptional", "for pruning"), ids.shape)
        thresholds = TILING.present(thresholds, "pruningThresholdOptional", "for pruning")
        TILING.shape(thresholds, ids.shape[1:], (1, ids.shape[1]))
        TILING.shape(active, ids.shape[:1])
    TILING.shape(mask, ids.shape)


@op(
    "aclnnMoeUpdateExpert",
    "",
    kit.Indices("expertIds", alias="ids"),
    kit.Indices("eplbTable", INT32, alias="table"),
    optional("expertScalesOptional", kit.FLOATS, "scales"),
    optional("pruningThresholdOptional", FLOAT, "thresholds"),
    optional("activeMaskOptional", kit.BOOL, "active", promotes=False),
    kit.Value("localRankId", alias="rank"),
    kit.Value("worldSize", alias="ranks"),
    kit.Value("balanceMode"),
    Output("balancedExpertIds", kit.dtypes("INT32 INT64"), alias="out"),
    Output("balancedActiveMask", kit.BOOL, alias="mask"),
    promotion=kit.in_float,
    checks=[
        kit.same_dtype("ids", "out"),
        kit.plain_format("ids", "table", "scales", "thresholds", "active", "out", "mask"),
        kit.done_if_all_empty("out", "mask"),
        _balancing_fits,
        _pruning_fits,
    ],
    max_rank=kit.ANY_RANK,
    products="A3 950",
)
def update_experts(
    ids: Array,
    table: Array,
    scales: Array | None,
    thresholds: Array,
    active: Array | None,
    rank: int,
    ranks: int,
    balanceMode: int,
) -> tuple[Array, Array | None]:
    """Replaces experts by their replicas, and marks the choices that are worth keeping."""
    experts = kit.checked("expertIds", ids, len(table))
    counts = table[experts, 0]
    if (wrong := counts[(counts < 1) | (counts >= table.shape[1])]).size:
        allowed = f"allowed: 1 to {table.shape[1] - 1}"
        raise kit.device_error(f"eplbTable gives an expert {wrong[0]} replicas; {allowed}")
    if balanceMode == _BY_RANK:
        turns = rank // -(-ranks // counts)
    else:
        turns = np.arange(len(ids))[:, None] % counts
    if scales is None:
        return table[experts, turns + 1], None
    # The page has the comparison the other way round; this is that of moe_update_expert.h.
    mask = scales >= thresholds * scales.sum(-1, keepdims=True)
    return table[experts, turns + 1], mask if active is None else mask & active[:, None]
