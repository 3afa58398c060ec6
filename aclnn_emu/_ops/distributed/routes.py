"""Which rank holds which expert, and the order in which tokens travel to them and back."""

from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._base.findings import unsupported
from aclnn_emu._collectives.fused import Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import buffers
from aclnn_emu._ops.distributed.route_limits import SERVER, Kernel, kernel_of
from aclnn_emu._ops.experts.limits import TILING, Limits
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid
from aclnn_emu._ops.quantization.declaring import null_expected, require_null

INT32 = kit.dtypes("INT32")
EXPERT_IDS = Input("expertIds", INT32, promotes=False)
PLACEMENT = [
    Group("groupEp", alias="group"),
    kit.Value("epWorldSize"),
    kit.Value("epRankId"),
    kit.Value("moeExpertNum"),
    kit.Text("groupTp"),
    kit.Value("tpWorldSize"),
    kit.Value("tpRankId"),
    kit.Value("expertShardType"),
    kit.Value("sharedExpertNum"),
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
GAPS = "an elasticInfo that leaves ranks out"
_ELASTIC_HEAD = 4  # numbers before its two lists of ranks; the first says that ranks have left
TAG_WORDS = 3  # of a row in assistInfoForCombine: its rank, its token and its choice
_TAG_ROOM = 128  # words that the tilings ask for each row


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
    is_elastic: bool  # a rank may change its role, so its tensors need room for both

    @property
    def per_rank(self) -> int:
        return self.routed // (self.size - self.shared_ranks)

    @property
    def local(self) -> int:
        return 1 if self.rank < self.shared_ranks else self.per_rank

    @property
    def most_local(self) -> int:
        return self.per_rank if self.is_elastic else self.local

    def most_rows(self, expertIds: TensorInfo, globalBs: int) -> int:
        """That can come to this rank."""
        count, choices = expertIds.shape
        count = max(globalBs // self.size, count)
        shared = count * -(-self.size * self.shared // (self.shared_ranks or 1))
        routed = count * self.size * min(self.per_rank, choices)
        if self.is_elastic:
            return max(shared, routed)
        return shared if self.rank < self.shared_ranks else routed


def _shared_experts(count: int, ranks: int, size: int, kernel: Kernel) -> int:
    """Those that have ranks."""
    if kernel.is_layered:
        TILING.within('sharedExpertRankNum, with commAlg "hierarchy",', ranks, 0, 0)
    TILING.within("sharedExpertNum", count, kernel.shared[0], kernel.shared[-1])
    TILING.within("sharedExpertRankNum", ranks, 0, size - 1)
    is_even = count and not ranks % count if ranks else count <= 1
    TILING.require(is_even, f"{ranks} ranks cannot hold {count} shared experts evenly")
    if ranks and kernel.spreads_shared:
        TILING.divides("sharedExpertRankNum", ranks, size)
    return count if ranks else 0


def experts_of(
    group: Ranks,
    epWorldSize: int,
    epRankId: int,
    moeExpertNum: int,
    expertShardType: int,
    sharedExpertNum: int,
    sharedExpertRankNum: int,
    zeroExpertNum: int,
    copyExpertNum: int,
    constExpertNum: int,
    elasticInfo: TensorInfo | None,
    kernel: Kernel,
) -> Experts:
    size, counts = epWorldSize, list(kernel.ranks)
    TILING.require(size == group.size, f"epWorldSize is {size}, but groupEp has {group.size} ranks")
    allowed = f"{', '.join(map(str, counts[:3]))} and so on, to {max(counts)}"
    TILING.require(size in counts, f"epWorldSize is {size}; allowed here: {allowed}")
    TILING.within("epRankId", epRankId, 0, size - 1)
    TILING.within("moeExpertNum", moeExpertNum, 1, kernel.experts)
    special = zeroExpertNum, copyExpertNum, constExpertNum
    for at, kind in enumerate(("zero", "copy", "const")):
        most = 2**31 - 1 - moeExpertNum - sum(special[:at]) if at < kernel.special_kinds else 0
        TILING.within(f"{kind}ExpertNum", special[at], 0, most)
    if kernel.is_layered or kernel.is_offloaded:  # to these kernels such ids are out of range
        special = 0, 0, 0
    shared = shared_ranks = 0
    if not kernel.is_remote:
        TILING.within("expertShardType", expertShardType, 0, 0)
        shared = _shared_experts(sharedExpertNum, sharedExpertRankNum, size, kernel)
        shared_ranks = sharedExpertRankNum
    holders = size - shared_ranks
    message = f"moeExpertNum is {moeExpertNum}, which does not divide among {holders} ranks"
    TILING.require(not moeExpertNum % holders, message)
    name = "the number of a rank's experts times epWorldSize"
    TILING.within(name, moeExpertNum // holders * size, 1, kernel.experts_by_ranks)
    is_elastic = bool(elasticInfo) and not kernel.is_offloaded
    return Experts(size, epRankId, moeExpertNum, shared, shared_ranks, special, is_elastic)


def require_batch(
    tokens: TensorInfo,
    expertIds: TensorInfo,
    mask: TensorInfo | None,
    experts: Experts,
    globalBs: int,
    kernel: Kernel,
) -> None:
    (count, hidden), choices = TILING.rank(tokens, 2), TILING.rank(expertIds, 2)[1]
    TILING.shape(expertIds, (count, choices))
    TILING.within("the number of tokens", count, 1, kernel.tokens)
    most = min(kernel.choices, experts.routed + sum(experts.special))
    TILING.within("the number of experts for a token", choices, 1, most)
    sizes = kernel.hidden
    TILING.within("the hidden size", hidden, sizes[0], sizes[-1])
    message = f"the hidden size is {hidden}; this kernel needs multiples of {sizes.step}"
    TILING.require(hidden in sizes, message)
    is_read = kernel.is_layered or not kernel.is_remote  # moe_distribute_dispatch_a2.h
    if globalBs and is_read and (globalBs % experts.size or globalBs < count * experts.size):
        raise invalid(f"globalBs is {globalBs}; it must be 0, or the largest batch times the ranks")
    if globalBs and kernel.is_layered and not kernel.is_remote:
        TILING.within('globalBs, with commAlg "hierarchy",', globalBs, *[count * experts.size] * 2)
    if mask and (kernel.reads_mask or kernel.mask_ranks):
        TILING.require(kernel.mask_ranks, f"{mask.name} must be null in this version")
        TILING.shape(mask, *((count, choices)[:rank] for rank in kernel.mask_ranks))
        message = f"globalBs is {globalBs}; with {mask.name}, all ranks need batches of one size"
        TILING.require(kernel.is_remote or globalBs <= count * experts.size, message)


def require_extras(
    tpWorldSize: int,
    elastic: TensorInfo | None,
    timings: TensorInfo | None,
    experts: Experts,
    kernel: Kernel,
) -> None:
    message = f"tpWorldSize is {tpWorldSize}; a card has no tensor-parallel group here"
    TILING.require(tpWorldSize <= 1, message)
    TILING.shape(timings, (experts.size,))
    if kernel.is_layered and not kernel.is_remote:
        require_null('with commAlg "hierarchy"', timings)
    if kernel.is_layered or kernel.is_remote:
        require_null("for this kernel", elastic)
    elif experts.is_elastic:
        require_rank_lists(elastic, experts.size)


def require_rank_lists(elasticInfo: TensorInfo | None, size: int) -> None:
    TILING.shape(elasticInfo, (_ELASTIC_HEAD + 2 * size,))


def require_all_ranks(elasticInfo: Array | None) -> None:
    Limits(unsupported).require(elasticInfo is None or not elasticInfo[0], GAPS)


def ccu_has_no_timings(commAlg: str | None, timings: TensorInfo | None) -> None:
    if commAlg == "ccu":  # moe_distribute_*_v2_base.cpp
        require_null('with commAlg "ccu"', timings, error=null_expected)


def require_room(
    vector: TensorInfo | None, size: int, kernel: Kernel, dtype: DType | None = None
) -> None:
    if vector and (vector.size < size or vector.dtype is not (dtype or vector.dtype)):
        raise invalid(f"{vector.name} is {vector}; it must hold {size} of {dtype or vector.dtype}")
    if vector and not kernel.is_remote:
        TILING.rank(vector, 1)


def require_records(
    assist: TensorInfo,
    counts: TensorInfo,
    expandX: TensorInfo,
    expertIds: TensorInfo,
    experts: Experts,
    globalBs: int,
    is_later: bool,
    kernel: Kernel,
) -> None:
    """Of what a dispatch leaves for its combine."""
    rows = experts.most_rows(expertIds, globalBs)
    tags = max(expandX.shape[0] * TAG_WORDS, rows * _TAG_ROOM)
    require_room(assist, tags if kernel.tags_rows else expertIds.size, kernel)
    if not (is_later or kernel.is_remote):
        TILING.shape(assist, (expertIds.size,))
    entries = experts.most_local * experts.size
    if kernel.is_layered:  # by choice and server: the A2 writes one more, and the A3 asks for two
        choices = max(globalBs, expertIds.shape[0] * experts.size) * expertIds.shape[1]
        entries += (1 if kernel.is_remote else 2) * choices * experts.size // SERVER
    require_room(counts, entries, kernel)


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


def active_choices(
    expertIds: Array, mask: Array | None, kernel: Kernel, launch: kit.Launch
) -> Array:
    chosen = np.ones(expertIds.shape, bool)
    if mask is None:
        return chosen
    if not kernel.reads_mask:  # moe_distribute_dispatch_a2.h, and its layered kin
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, "xActiveMask has no effect in this kernel")
        return chosen
    if mask.ndim == 1 and not mask[: (count := np.count_nonzero(mask))].all():
        message = f"xActiveMask has false before true; a card takes the first {count} tokens"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        mask = np.arange(mask.size) < count  # moe_distribute_dispatch_v2.h
    return chosen & mask.reshape(len(expertIds), -1)


def _shared_copy(token: Array, count: int, experts: Experts, kernel: Kernel) -> Array | int:
    """Which of a shared expert's ranks takes each of this rank's tokens."""
    own, ranks = experts.rank, experts.shared_ranks
    if kernel.spreads_shared and own >= ranks:  # in nearly equal runs: moe_distribute_dispatch.h
        ends = np.arange(own, own + ranks + 1) * count // (ranks or 1)
        return np.searchsorted(ends[1:] - ends[0], token, "right")
    return own % (ranks // (experts.shared or 1) or 1)


def route_of(
    expertIds: Array, is_active: Array, experts: Experts, kernel: Kernel, group: Ranks
) -> Route:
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
    copy = _shared_copy(token, len(expertIds), experts, kernel)
    rank = np.where(is_shared, expert * copies + copy, rank + experts.shared_ranks)
    return Route(token, choice, expert, rank, np.where(is_shared, 0, local))


def _buffer_fits(
    x: TensorInfo,
    expertIds: TensorInfo,
    globalBs: int,
    is_later: bool,
    experts: Experts,
    kernel: Kernel,
    group: Ranks,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    (count, choices), row = expertIds.shape, x.shape[1] * max(x.dtype.itemsize, 2)
    sizes = globalBs // experts.size or count, choices + experts.shared, row
    needed = buffers.for_routes(*sizes, experts.per_rank, experts.size, is_later, kernel, chip)
    buffers.warn_if_short(needed, group, planning)


def in_tiling(check: kit.Function) -> list[kit.Step]:
    """Provides `kernel` and `experts`, and checks, unless phase 2 is to find the group missing."""
    steps = kit.provide("kernel", kernel_of), kit.provide("experts", experts_of), check

    def if_known(step: kit.Step) -> kit.Step:
        def function(*values: object, known: Ranks, **named: object) -> Any:
            return step.function(*values, **named) if known.size else None

        return step._replace(function=function, keywords=(*step.keywords, ("known", "group")))

    return [if_known(each) for each in kit.in_tiling(*steps, _buffer_fits)]
