"""Chooses each token's experts from their scores. Of equal scores, the lower expert wins."""

import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.curves import log_softmax, sigmoid
from aclnn_emu._ops.experts.limits import (
    ARGUMENTS,
    FLOAT,
    INT32,
    KERNEL,
    TILING,
    Limits,
    optional,
    result,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op

_SOFTMAX, _SIGMOID, _ROOT_OF_SOFTPLUS = range(3)
_MOST_EXPERTS = 2048
_GROUP_ALIGNMENT = 32
_LOWEST = np.finfo(np.float32).min
_FINISHED = optional("finishedOptional", kit.BOOL, "finished", promotes=False)
_CHOICES = result("yOut", kit.FLOATS, "y"), result("expertIdxOut", INT32, "experts")


def _best(scores: Array, count: int) -> Array:
    """NaN counts as the greatest score, as in a card's sorts, so it reaches the weights."""
    return np.argsort(-np.fmin(scores, np.inf), kind="stable")[..., :count]


def _at(values: Array, experts: Array) -> Array:
    return np.take_along_axis(values, experts, -1)


def _softmax(x: Array) -> Array:
    return np.asarray(np.exp(log_softmax(x, -1)))


def _root_of_softplus(x: Array) -> Array:
    """Step by step, as in moe_gating_top_k_regbase.h: it reaches both 0 and infinity early."""
    return np.asarray(np.sqrt(np.log(1 + np.exp(x))))


class _Groups(NamedTuple):
    """Only experts of the `kept` best groups are chosen. A group scores its `summed` best."""

    total: int
    kept: int
    summed: int
    multiplies: bool = False  # the other groups by 0: that beats a negative score, or gives NaN

    def best(self, scores: Array, count: int) -> Array:
        if self.kept < self.total:
            groups = scores.reshape(len(scores), self.total, -1)
            totals = np.sort(groups)[..., -self.summed :].sum(-1)
            is_kept = np.zeros(totals.shape, bool)
            np.put_along_axis(is_kept, _best(totals, self.kept), True, -1)
            if self.multiplies:
                groups = groups * is_kept[..., None]
            else:
                groups = np.where(is_kept[..., None], np.maximum(groups, _LOWEST), -np.inf)
            scores = groups.reshape(scores.shape)
        return _best(scores, count)


def _choices_fit(x: TensorInfo, y: TensorInfo, experts: TensorInfo, k: int, limits: Limits) -> None:
    for each in y, experts:
        limits.shape(each, (*x.shape[:-1], k))


def _softmax_fits(
    x: TensorInfo, finished: TensorInfo | None, k: int, chip: kit.Chip, planning: kit.Planning
) -> None:
    *tokens, experts = TILING.rank(x, 2, 3)
    if not chip.has_split_cores:
        kit.note_read_as_dense(planning, x, finished)
        TILING.require(
            not experts % 16, f"x is {x}; on {chip.family}, experts come in multiples of 16"
        )
        if experts > 256:  # the page's limit, which moe_gating_top_k_softmax_tiling_310p.cpp lacks
            planning.warn_of_product(f"x is {x}; this product supports at most 256 experts")
    TILING.shape(finished, tuple(tokens))
    TILING.within("k", k, 1, min(experts, 1024))


def _few_experts_on_950(x: TensorInfo, chip: kit.Chip) -> None:
    if chip.has_register_kernels:
        TILING.within("the number of experts", x.shape[-1], 1, _MOST_EXPERTS)


def _gives_softmax(x: TensorInfo, softmax: TensorInfo | None, renorm: int, wanted: bool) -> bool:
    TILING.within("renorm", renorm, 0, 1)
    if wanted := wanted and not renorm:
        TILING.shape(TILING.present(softmax, "softmaxResultOutOptional", "for the flag"), x.shape)
    return wanted


def _ranks_in_half(x: TensorInfo, k: int, chip: kit.Chip) -> bool:
    """Before the 950, only moe_gating_top_k_softmax_perf.h widens FLOAT16, for these sizes."""
    experts = x.shape[-1]
    widens = chip.has_split_cores and (experts < 8 or (k <= 8 and experts in range(8, 1025, 8)))
    return x.dtype is DType.FLOAT16 and not (widens or chip.has_register_kernels)


def _unless_finished(experts: Array, finished: Array | None, count: int) -> Array:
    return experts if finished is None else np.where(finished[..., None], count, experts)


@op(
    "aclnnMoeGatingTopKSoftmax",
    "",
    Input("x", {"*": kit.FLOATS, "310P": {DType.FLOAT16}}),
    _FINISHED,
    kit.Value("k"),
    *_CHOICES,
    result("rowIdxOut", INT32, "rows"),
    checks=[
        kit.same_dtype("x", "y"),
        kit.done_if_all_empty("y", "experts", "rows"),
        _softmax_fits,
        _few_experts_on_950,
        _choices_fit,
        kit.given(_choices_fit, experts="rows"),
    ],
    fixed={"limits": TILING},
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2_AND_310P,
)
def top_of_softmax(
    x: Array, x_info: TensorInfo, finished: Array | None, k: int, chip: kit.Chip
) -> tuple[Array, ...]:
    """The k largest of a softmax, their experts, and their slots numbered column by column."""
    shares = _softmax(x)
    experts = _best(shares.astype(np.float16) if _ranks_in_half(x_info, k, chip) else shares, k)
    slots = np.arange(experts.size).reshape(k, math.prod(x.shape[:-1])).T.reshape(experts.shape)
    if not chip.has_split_cores:  # moe_gating_top_k_softmax_310p.h; the page promises zeros
        slots, finished = np.arange(experts.size).reshape(experts.shape), None
    return _at(shares, experts), _unless_finished(experts, finished, x.shape[-1]), slots


@op(
    "aclnnMoeGatingTopKSoftmaxV2",
    "",
    Input("x", kit.FLOATS),
    _FINISHED,
    kit.Value("k"),
    kit.Value("renorm"),
    kit.Bool("outputSoftmaxResultFlag", alias="wanted"),
    *_CHOICES,
    result("softmaxResultOutOptional", FLOAT, "softmax", optional=True),
    checks=[
        kit.same_dtype("x", "y"),
        kit.done_if_all_empty("y", "experts", "softmax"),
        _softmax_fits,
        _choices_fit,
        kit.provide("wanted", _gives_softmax),
    ],
    fixed={"limits": TILING},
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def top_and_softmax(
    x: Array, finished: Array | None, k: int, renorm: int, wanted: bool
) -> tuple[Array | None, ...]:
    """The k largest of a softmax, or the softmax of the k largest, and their experts."""
    scores = x if renorm else _softmax(x)
    experts = _best(scores, k)
    y = _softmax(_at(scores, experts)) if renorm else _at(scores, experts)
    return y, _unless_finished(experts, finished, x.shape[-1]), scores if wanted else None


def _gating_groups(
    x: TensorInfo, k: int, kept: int, total: int, select_mode: int, chip: kit.Chip
) -> _Groups:
    _, experts = KERNEL.rank(x, 2)
    KERNEL.within("the number of experts", experts, 1, _MOST_EXPERTS)
    size = KERNEL.divides("groupCount", total, experts)
    KERNEL.within("kGroup", kept, 1, total)
    KERNEL.within("k", k, 1, size * kept)
    KERNEL.within("groupSelectMode", select_mode, 0, 1)
    # The 950 first merges groups of one expert into one group.
    if select_mode and (experts if chip.has_register_kernels else size) < 2:
        raise kit.refused("groupSelectMode 1 needs two experts in each group")
    if kept < total < experts:
        padded = (size + -size % _GROUP_ALIGNMENT) * total
        KERNEL.within("the number of experts, in groups padded to 32,", padded, 1, _MOST_EXPERTS)
    return _Groups(total, kept, select_mode + 1)


def _scores_fit(
    x: TensorInfo,
    bias: TensorInfo | None,
    out: TensorInfo,
    outFlag: bool,
    renorm: int,
    normType: int,
    chip: kit.Chip,
) -> None:
    KERNEL.shape(bias, x.shape[1:])
    KERNEL.shape(out, x.shape if outFlag else KERNEL.rank(out, 2))
    KERNEL.within("renorm", renorm, 0, 1)
    last = _ROOT_OF_SOFTPLUS if chip.has_register_kernels else _SIGMOID
    KERNEL.within("normType", normType, _SOFTMAX, last)


def _usable_table(
    x: TensorInfo,
    ids: TensorInfo | None,
    table: TensorInfo | None,
    k: int,
    groups: _Groups,
    chip: kit.Chip,
    planning: kit.Planning,
) -> bool:
    """Before the 950, only the kernel without groups has a table: moe_gating_top_k_tiling.cpp."""
    if not (ids and table):
        return False
    KERNEL.shape(ids, x.shape[:1], (x.shape[0], 1))
    KERNEL.shape(table, (*table.shape[:1], k))
    is_ungrouped = groups.total in (groups.kept, x.shape[1])
    if chip.has_register_kernels:
        KERNEL.within("k, with a table,", k, 1, 64)
        KERNEL.require(is_ungrouped, "with a table, kGroup must equal groupCount")
    elif not is_ungrouped:
        message = "kGroup is less than groupCount, so a card ignores tid2eidOptional"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return is_ungrouped


@op(
    "aclnnMoeGatingTopKV2",
    "",
    Input("x", kit.FLOATS),
    optional("biasOptional", kit.FLOATS, "bias"),
    kit.Indices("inputIdsOptional", optional=True, alias="ids"),
    kit.Indices("tid2eidOptional", optional=True, alias="table"),
    kit.Value("k"),
    kit.Value("kGroup", alias="kept"),
    kit.Value("groupCount", alias="total"),
    kit.Value("groupSelectMode", alias="select_mode"),
    kit.Value("renorm"),
    kit.Value("normType"),
    kit.Bool("outFlag"),
    kit.Real("routedScalingFactor", alias="factor"),
    kit.Real("eps"),
    *_CHOICES,
    result("outOut", FLOAT, "out"),
    checks=[
        kit.same_dtype("x", "bias", "y"),
        kit.done_if_empty("y"),
        kit.provide("groups", _gating_groups),
        _scores_fit,
        kit.provide("looks_up", _usable_table),
        _choices_fit,
    ],
    fixed={"limits": KERNEL},
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def gate(
    x: Array,
    bias: Array | None,
    ids: Array,
    table: Array,
    looks_up: bool,
    k: int,
    groups: _Groups,
    renorm: int,
    normType: int,
    outFlag: bool,
    factor: float,
    eps: float,
) -> tuple[Array | None, ...]:
    """Chooses k experts within the best groups, or from a table, and gives their weights."""
    scores = (_softmax, sigmoid, _root_of_softplus)[normType](x)
    if not looks_up:
        experts = groups.best(scores if bias is None else scores + bias, k)
    else:
        entries = table[kit.checked("inputIdsOptional", ids.ravel(), len(table))]
        experts = kit.checked("tid2eidOptional[inputIdsOptional]", entries, x.shape[1])
    y = _at(scores, experts)
    if renorm or normType != _SOFTMAX:
        y /= y.sum(-1, keepdims=True) + eps
    return y * factor, experts, scores if outFlag else None


gate.variant(
    "aclnnMoeGatingTopK",
    header="aclnn_moe_gating_top_k.h",
    fixed={"ids": None, "table": None},
    summary="Chooses k experts within the best groups, and gives their weights.",
)


def _gradient_fits(
    xNorm: TensorInfo,
    gradY: TensorInfo,
    expertIdx: TensorInfo,
    normType: int,
    out: TensorInfo,
    chip: kit.Chip,
) -> None:
    (tokens, experts), (_, k) = TILING.rank(xNorm, 2), TILING.rank(gradY, 2)
    TILING.within("the number of experts", experts, 1 + chip.has_register_kernels, _MOST_EXPERTS)
    TILING.within("k", k, 1, experts)
    for each in gradY, expertIdx:
        TILING.shape(each, (tokens, k))
    TILING.shape(out, xNorm.shape)
    TILING.require(normType == _SIGMOID, f"normType is {normType}; allowed: 1")


@op(
    "aclnnMoeGatingTopKBackward",
    "",
    Input("xNorm", FLOAT),
    Input("gradY", kit.FLOATS),
    kit.Indices("expertIdx", INT32),
    kit.Value("renorm"),  # a sigmoid's weights are renormalised whatever it says
    kit.Value("normType"),
    kit.Real("routedScalingFactor", alias="factor"),
    kit.Real("eps"),
    Output("out", kit.FLOATS, const=True),
    checks=[
        kit.same_dtype("gradY", "out"),
        kit.done_if_all_empty("out"),
        _gradient_fits,
        kit.read_as_dense("expertIdx"),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def gate_backward(xNorm: Array, gradY: Array, expertIdx: Array, factor: float, eps: float) -> Array:
    """The gradient of aclnnMoeGatingTopK with a sigmoid."""
    experts = kit.checked("expertIdx", expertIdx, xNorm.shape[1])
    chosen = _at(xNorm, experts)
    total = chosen.sum(-1, keepdims=True) + eps
    slopes = (gradY - (chosen * gradY).sum(-1, keepdims=True) / total) * factor / total
    by_score = np.zeros(xNorm.shape, np.float32)
    # Of an expert that is chosen twice, the last counts: moe_gating_top_k_backward_kernel.h.
    np.put_along_axis(by_score, experts, slopes, -1)
    return np.asarray(by_score * xNorm * (1 - xNorm))


def _fused_groups(x: TensorInfo, k: int, total: int, kept: int, summed: int) -> _Groups:
    _, experts = ARGUMENTS.rank(x, 2)
    ARGUMENTS.within("the number of experts", experts, 1, 1024)
    ARGUMENTS.within("groupNum", total, 1, 256)
    ARGUMENTS.within("topN", summed, 1, ARGUMENTS.divides("groupNum", total, experts))
    ARGUMENTS.within("groupTopk", kept, 1, total)
    ARGUMENTS.within("topK", k, 1, experts)
    return _Groups(total, kept, summed, multiplies=True)  # moe_fused_topk_kernel.h


def _warn_of_activation(activateType: int, planning: kit.Planning) -> None:
    if activateType:
        message = f"activateType is {activateType}, but a card always takes the sigmoid"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _mapping_fits(
    x: TensorInfo, counts: TensorInfo | None, table: TensorInfo | None, maps: bool
) -> None:
    if not maps:
        return
    if not (counts and table):
        raise kit.missing("mappingTable" if counts else "mappingNum")
    ARGUMENTS.shape(counts, x.shape[1:])
    replicas = ARGUMENTS.rank(table, 2)[1]
    ARGUMENTS.within("the width of mappingTable", replicas, 1, 128)
    ARGUMENTS.shape(table, (x.shape[1], replicas))


@op(
    "aclnnMoeFusedTopk",
    "",
    Input("x", kit.FLOATS),
    Input("addNum", kit.FLOATS, shape=lambda x: x.shape[1:]),
    kit.Indices("mappingNum", INT32, optional=True, alias="counts"),
    kit.Indices("mappingTable", INT32, optional=True, alias="table"),
    kit.Value("groupNum", "uint32_t", alias="total"),
    kit.Value("groupTopk", "uint32_t", alias="kept"),
    kit.Value("topN", "uint32_t", alias="summed"),
    kit.Value("topK", "uint32_t", alias="k"),
    kit.Value("activateType", "uint32_t"),
    kit.Bool("isNorm"),
    kit.Real("scale", "float"),
    kit.Bool("enableExpertMapping", alias="maps"),
    Output("y", FLOAT),
    Output("indices", INT32, alias="experts"),
    checks=[
        kit.same_dtype("x", "addNum"),
        kit.done_if_empty("x"),
        kit.provide("groups", _fused_groups),
        _mapping_fits,
        _warn_of_activation,
        _choices_fit,
    ],
    fixed={"limits": ARGUMENTS},
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def fused_top(
    x: Array,
    addNum: Array,
    counts: Array,
    table: Array,
    k: int,
    groups: _Groups,
    isNorm: bool,
    scale: float,
    maps: bool,
) -> tuple[Array, Array]:
    """Chooses k experts by their sigmoids. Tokens may take turns at an expert's replicas."""
    scores = sigmoid(x)
    experts = groups.best(scores + addNum, k)
    y = _at(scores, experts)
    if maps:
        replicas = kit.checked("mappingNum[indices]", counts[experts], table.shape[1] + 1)
        experts = table[experts, np.arange(len(x))[:, None] % np.maximum(replicas, 1)]
    return y / y.sum(-1, keepdims=True) * scale if isNorm else y, experts
