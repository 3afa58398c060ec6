"""Which rank holds which expert, and the order in which tokens travel to them and back."""

from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._collectives.fused import Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid
from aclnn_emu._ops.quantization.declaring import require_null, require_shape_among

INT32 = kit.dtypes("INT32")
EXPERT_IDS = Input("expertIds", INT32, ranks=[2], promotes=False)
PLACEMENT = [
    Group("groupEp", alias="group"),
    kit.Value("epWorldSize"),
    kit.Value("epRankId"),
    kit.Value("moeExpertNum"),
    kit.Text("groupTp"),
    kit.Value("tpWorldSize"),
    kit.Value("tpRankId"),
    kit.Value("expertShardType", choices=[0]),
    kit.Value("sharedExpertNum", choices=range(5)),
    kit.Value("sharedExpertRankNum"),
]
# commAlg chooses the way through the network, and changes no result.
SPECIAL_EXPERTS = [
    kit.Text("commAlg"),
    kit.Value("zeroExpertNum"),
    kit.Value("copyExpertNum"),
    kit.Value("constExpertNum"),
]
NO_SPECIAL_EXPERTS = {"zeroExpertNum": 0, "copyExpertNum": 0, "constExpertNum": 0}
SHARED_BY_RANKS = "moeExpertNum sharedExpertNum sharedExpertRankNum globalBs"
GAPS = "a tensor-parallel group, elasticInfoOptional"
TAG_WORDS = 3  # of a row in assistInfoForCombine: its rank, its token and its choice
_MOST_TOKENS, _MOST_CHOICES, _MOST_EXPERTS = 512, 16, 1024
_HIDDEN_SIZES = {"*": range(1024, 8193), "A2": range(32, 10241, 32)}


class Experts(NamedTuple):
    """The first ranks hold the shared experts, and the others equal runs of the routed ones.

    After the routed ids come those of experts that need no rank: zero, copy, and constant ones.
    """

    size: int
    rank: int
    routed: int
    shared: int  # that have ranks
    shared_ranks: int
    special: tuple[int, int, int]

    @property
    def per_rank(self) -> int:
        return self.routed // (self.size - self.shared_ranks)

    @property
    def local(self) -> int:
        return 1 if self.rank < self.shared_ranks else self.per_rank


def _require_within(name: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise invalid(f"{name} is {value}; allowed: {low} to {high}")


def experts_of(
    group: Ranks,
    epWorldSize: int,
    epRankId: int,
    moeExpertNum: int,
    sharedExpertNum: int,
    sharedExpertRankNum: int,
    zeroExpertNum: int,
    copyExpertNum: int,
    constExpertNum: int,
) -> Experts:
    if epWorldSize != group.size:
        raise invalid(f"epWorldSize is {epWorldSize}, but groupEp has {group.size} ranks")
    _require_within("epWorldSize", epWorldSize, 2, _MOST_EXPERTS)
    _require_within("epRankId", epRankId, 0, epWorldSize - 1)
    _require_within("moeExpertNum", moeExpertNum, 1, _MOST_EXPERTS)
    _require_within("sharedExpertRankNum", sharedExpertRankNum, 0, epWorldSize - 1)
    special = zeroExpertNum, copyExpertNum, constExpertNum
    for kind, count in zip(("zero", "copy", "const"), special, strict=True):
        _require_within(f"{kind}ExpertNum", count, 0, 2**31 - 2 - moeExpertNum)
    shared = sharedExpertNum if sharedExpertRankNum else 0
    if sharedExpertRankNum and (not shared or sharedExpertRankNum % shared):
        raise invalid(f"{sharedExpertRankNum} ranks cannot hold {shared} shared experts evenly")
    if moeExpertNum % (holders := epWorldSize - sharedExpertRankNum):
        raise invalid(
            f"moeExpertNum is {moeExpertNum}, which does not divide among {holders} ranks"
        )
    return Experts(epWorldSize, epRankId, moeExpertNum, shared, sharedExpertRankNum, special)


def require_batch(
    tokens: TensorInfo,
    expertIds: TensorInfo,
    mask: TensorInfo | None,
    experts: Experts,
    globalBs: int,
    chip: kit.Chip,
) -> None:
    (count, hidden), choices = tokens.shape, expertIds.shape[1]
    kit.require_shape(expertIds, (count, choices))
    require_shape_among(mask, [(count,), (count, choices)])
    _require_within("the number of tokens", count, 1, _MOST_TOKENS)
    most = min(_MOST_CHOICES, experts.routed + sum(experts.special))
    _require_within("the number of experts for a token", choices, 1, most)
    sizes = _HIDDEN_SIZES.get(chip.family, _HIDDEN_SIZES["*"])
    _require_within("the hidden size", hidden, sizes[0], sizes[-1])
    if hidden not in sizes:
        raise invalid(f"the hidden size is {hidden}; {chip.family} needs multiples of {sizes.step}")
    if globalBs and (globalBs % experts.size or globalBs < count * experts.size):
        raise invalid(f"globalBs is {globalBs}; it must be 0, or the largest batch times the ranks")


def require_supported(tpWorldSize: int, tpRankId: int, elastic: TensorInfo | None) -> None:
    if tpWorldSize > 1 or tpRankId:
        raise kit.left_out("a tensor-parallel group")
    require_null("since it is reserved", elastic)


def require_room(vector: TensorInfo | None, size: int, dtype: DType | None = None) -> None:
    if vector and (vector.size < size or vector.dtype is not (dtype or vector.dtype)):
        raise invalid(f"{vector.name} is {vector}; it must hold {size} of {dtype or vector.dtype}")


class Route(NamedTuple):
    """An entry for each row that this rank sends, by rank, expert there, token and choice."""

    token: Array
    choice: Array  # a column of expertIds; those beyond stand for the shared experts
    expert: Array  # counts the shared ones first
    rank: Array
    local: Array

    def split(self, rows: Array, size: int) -> list[Array]:
        return np.split(rows, np.searchsorted(self.rank, range(1, size)))

    def tags(self, own_rank: int) -> Array:
        columns = np.full_like(self.token, own_rank), self.token, self.choice
        return np.stack(columns, 1).astype(np.int32)

    def turns(self, shape: kit.Shape) -> Array:
        """For each of expertIds, how many of this rank's rows go to that expert before it."""
        _, firsts, runs = np.unique(self.expert, return_index=True, return_inverse=True)
        turns, is_routed = np.zeros(shape, np.int32), self.choice < shape[1]
        places = self.token[is_routed], self.choice[is_routed]
        turns[places] = (np.arange(self.token.size) - firsts[runs])[is_routed]
        return turns


def active_choices(expertIds: Array, mask: Array | None) -> Array:
    chosen = np.ones(expertIds.shape, bool)
    return chosen if mask is None else chosen & mask.reshape(len(expertIds), -1)


def route_of(expertIds: Array, is_active: Array, experts: Experts, group: Ranks) -> Route:
    group.require(group.rank == experts.rank, f"epRankId is {experts.rank} on rank {group.rank}")
    kit.checked(
        "expertIds", np.where(is_active, expertIds, 0), experts.routed + sum(experts.special)
    )
    shared = np.tile(np.arange(experts.shared), (len(expertIds), 1))
    ids = np.hstack([expertIds.astype(np.int64) + experts.shared, shared])
    is_sent = np.hstack(
        [is_active & (expertIds < experts.routed), is_active.any(1, keepdims=True) & (shared >= 0)]
    )
    token, choice = np.nonzero(is_sent)
    order = np.argsort(ids[token, choice], kind="stable")
    token, choice = token[order], choice[order]
    expert = ids[token, choice]
    copies = experts.shared_ranks // (experts.shared or 1)  # ranks with each shared expert
    rank, local = np.divmod(expert - experts.shared, experts.per_rank)
    is_shared = expert < experts.shared
    rank = np.where(
        is_shared, expert * copies + experts.rank % (copies or 1), rank + experts.shared_ranks
    )
    return Route(token, choice, expert, rank, np.where(is_shared, 0, local))


def in_tiling(check: kit.Function) -> list[kit.Step]:
    """Provides `experts`, and then checks, unless phase 2 is to find that the group is missing."""
    placing, checking = kit.in_tiling(kit.provide("experts", experts_of), check)

    def if_known(step: kit.Step) -> kit.Step:
        def function(*values: object, known: Ranks, **named: object) -> Any:
            return step.function(*values, **named) if known.size else None

        return step._replace(function=function, keywords=(*step.keywords, ("known", "group")))

    return [if_known(placing), if_known(checking)]
