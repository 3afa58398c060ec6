"""Grouped products whose rows come from other ranks, or go to them, by counts on the host.

Counts go by rank, and then by that rank's or this rank's expert. Rows travel in the same order,
and are multiplied in the order of the experts.
"""

import numpy as np

from aclnn_emu._collectives.fused import Collective, Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import limits, products
from aclnn_emu._ops.distributed.limits import LONGEST, powers_of_two
from aclnn_emu._ops.experts.limits import ARGUMENTS, TILING, Limits
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.declaring import null_expected
from aclnn_emu._ops.quantization.operands import as_matrices, provide_matrices
from aclnn_emu._ops.quantization.products import expanded_product

_NULLS = Limits(null_expected)
_Optional = TensorInfo | None
_ENGINE = limits.engines({"*": ["ai_cpu"], "950": ["ai_cpu", "ccu"]})
_MOST_ROWS, _MOST_EXPERTS, _MOST_SHARED_DEPTH = 52428799, 256, 12288
_CHOICES = range(2, 9)
_COUNTED_EXPERTS = 32  # of a rank, in quant_grouped_matmul.h


def _nulls_agree(
    sent: _Optional,
    received: _Optional,
    mmX: _Optional,
    mmWeight: _Optional,
    mmY: _Optional,
    permuted: _Optional,
    permuteOutFlag: bool,
    sendCounts: Shape | None,
    recvCounts: Shape | None,
) -> None:
    _NULLS.require(not (sent or received), "the tensors of counts are reserved, and must be null")
    is_shared = {bool(each) for each in (mmX, mmWeight, mmY)}
    _NULLS.require(len(is_shared) == 1, "mmXOptional, mmWeightOptional and mmYOptional go together")
    _NULLS.require(permuteOutFlag == bool(permuted), "permuteOutOptional goes with permuteOutFlag")
    ARGUMENTS.require(sendCounts, "sendCounts is null or empty")
    ARGUMENTS.require(recvCounts, "recvCounts is null or empty")


def _ranks_fit(
    gmmX: TensorInfo, gmmWeight: TensorInfo, mmX: _Optional, mmWeight: _Optional
) -> None:
    TILING.rank(gmmWeight, 3)
    for each in filter(None, (gmmX, mmX, mmWeight)):
        TILING.rank(each, 2)


def _shared_weight(
    mmX: _Optional, mmWeight: _Optional, mmY: _Optional, transMmWeight: bool, planning: kit.Planning
) -> _Optional:
    if not (mmX and mmWeight):
        return None
    weight = as_matrices(mmWeight, transMmWeight, planning=planning)
    TILING.shape(mmX, (mmX.shape[0], weight.shape[0]))
    TILING.shape(mmY, (mmX.shape[0], weight.shape[1]))
    return weight


def _counts_fit(
    gmmX: TensorInfo,
    gmmWeight: TensorInfo,
    y: TensorInfo,
    permuted: _Optional,
    sendCounts: Shape | None,
    recvCounts: Shape | None,
    epWorldSize: int,
    group: Ranks,
) -> None:
    experts, k, n = gmmWeight.shape
    TILING.require(gmmWeight.size, f"gmmWeight is {gmmWeight}; it must not be empty")
    TILING.within("epWorldSize", epWorldSize, group.size or 2, group.size or epWorldSize)
    for name, counts in ("sendCounts", sendCounts), ("recvCounts", recvCounts):
        TILING.within(f"the length of {name}", len(counts or ()), *[experts * epWorldSize] * 2)
        TILING.within(f"the least of {name}", min(counts or ()), 0)
    TILING.shape(gmmX, (sum(sendCounts or ()), k))
    TILING.shape(y, (sum(recvCounts or ()), n))
    TILING.shape(permuted, (y.shape[0], k))


def _sizes_fit(
    tokens: TensorInfo,
    most_experts: int,
    gmmWeight: TensorInfo,
    mmX: _Optional,
    mmWeight: _Optional,
    epWorldSize: int,
) -> None:
    """`tokens` has a row for each of this rank's tokens and each expert that it chose."""
    (experts, k, n), rows = gmmWeight.shape, tokens.shape[0]
    TILING.within(f"the number of rows of {tokens.name}", rows, 1, _MOST_ROWS)
    TILING.within("the number of experts on a rank", experts, 1, most_experts)
    TILING.within("the number of all experts", experts * epWorldSize, 1, _MOST_EXPERTS)
    TILING.within("the longer side of gmmWeight", max(k, n), 1, LONGEST)
    if mmX and mmWeight:
        choices = TILING.divides(f"the number of rows of {mmX.name}", mmX.shape[0], rows)
        name = f"the ratio of the rows of {tokens.name} and {mmX.name}"
        TILING.within(name, choices, _CHOICES[0], _CHOICES[-1])
        TILING.within(f"k of {mmWeight.name}", mmWeight.shape[0], 1, _MOST_SHARED_DEPTH)
        TILING.within(f"n of {mmWeight.name}", mmWeight.shape[1], 1, LONGEST)


def _experts_fit_kernel(gmmWeight: TensorInfo, planning: kit.Planning) -> None:
    if (experts := gmmWeight.shape[0]) > _COUNTED_EXPERTS:
        message = f"gmmWeight has {experts} experts; a card's kernel counts the rows of"
        planning.warn_of_product(f"{message} at most {_COUNTED_EXPERTS}, and overruns that table")


def _world_size(epWorldSize: int, group: Ranks) -> int:
    """grouped_mat_mul_allto_allv_tiling.cpp"""
    return group.size if epWorldSize == -1 and group.size else epWorldSize


def _flag_has_a_weight(transMmWeight: bool, mmWeight: _Optional) -> None:
    TILING.require(mmWeight or not transMmWeight, "transMmWeight is true without mmWeightOptional")


def _exchanged(rows: Array, sendCounts: Shape, recvCounts: Shape, group: Ranks) -> Array:
    sent = np.reshape(sendCounts, (group.size, -1))
    coming = np.concatenate(group.swap(list(sent))).tolist()
    message = f"recvCounts is {list(recvCounts)}, but the ranks' sendCounts make it {coming}"
    group.require(coming == list(recvCounts), message)
    return np.concatenate(group.swap(np.split(rows, sent.sum(1).cumsum()[:-1])))


def _by_expert(counts: Shape, experts: int) -> tuple[Array, Array]:
    """The rows as they travel, in the order of the experts; and where each expert's begin."""
    owners = (np.arange(len(counts)) % experts).repeat(counts)
    return np.argsort(owners, kind="stable"), np.bincount(owners, minlength=experts).cumsum()[:-1]


def _multiplied(rows: Array, starts: Array, weight: kit.Matrices, y: TensorInfo) -> Array:
    parts = (expanded_product(each, weight[at]) for at, each in enumerate(np.split(rows, starts)))
    return np.concatenate([products.as_stored(each, y) for each in parts])


def _shared(mmX: Array | None, mmWeight: kit.Matrices | None) -> Array | None:
    return None if mmX is None or mmWeight is None else expanded_product(mmX, mmWeight)


_INPUTS = (
    Input("gmmX", HALVES, promotes=False),
    kit.Weight("gmmWeight", HALVES),
    products.optional("sendCountsTensorOptional", alias="sent"),
    products.optional("recvCountsTensorOptional", alias="received"),
    Input("mmXOptional", HALVES, optional=True, promotes=False, alias="mmX"),
    kit.Weight("mmWeightOptional", HALVES, optional=True, alias="mmWeight"),
    Group("group"),
    products.COMM_MODE,
    kit.Value("epWorldSize"),
    *(kit.Ints(name, optional=True) for name in ("sendCounts", "recvCounts")),
    kit.Bool("transGmmWeight"),
    kit.Bool("transMmWeight"),
)
_MM_Y = Output("mmYOptional", HALVES, optional=True, alias="mmY")
_TENSORS = "gmmX", "gmmWeight", "mmX", "mmWeight", "y", "mmY", "permuted"
_CHECKS: list[kit.Function] = [
    _nulls_agree,
    kit.same_dtype(*_TENSORS),
    kit.plain_format(*_TENSORS),
    kit.done_if_all_empty("y", "mmY", "permuted"),
    _ranks_fit,
    provide_matrices("gmmWeight", "transGmmWeight"),
    kit.provide("mmWeight", _shared_weight),
    _counts_fit,
]
_BEFORE: list[kit.Function] = [
    *_CHECKS,
    kit.given(_sizes_fit, "gmmX", "most_experts"),
    # allto_allv_grouped_mat_mul_tiling.cpp lists 256 too, but then takes only 128 groups of rows.
    limits.rank_counts({"*": powers_of_two(8, 128), "950": powers_of_two(2, 128)}),
    _experts_fit_kernel,
]
_AFTER: list[kit.Function] = [
    kit.provide("epWorldSize", _world_size),
    *_CHECKS,
    kit.given(_sizes_fit, "y", "most_experts"),
    _flag_has_a_weight,
    limits.rank_counts({"*": powers_of_two(8, 128), "950": powers_of_two(2, 64)}),
]


@op(
    "aclnnAlltoAllvGroupedMatMulV2",
    "aclnn_allto_allv_grouped_mat_mul_v2.h",
    *_INPUTS,
    kit.Bool("permuteOutFlag"),
    Output("gmmY", HALVES, alias="y"),
    _MM_Y,
    Output("permuteOutOptional", HALVES, optional=True, alias="permuted"),
    checks=[_ENGINE, *_BEFORE],
    fixed={"most_experts": 48},
    queues=Collective("aclnnAlltoAllvGroupedMatMul", "", "gmmX"),
    widens=False,
    products="A3 950",
)
def exchange_and_multiply(
    gmmX: Array,
    gmmWeight: kit.Matrices,
    mmX: Array | None,
    mmWeight: kit.Matrices | None,
    sendCounts: Shape,
    recvCounts: Shape,
    y: TensorInfo,
    group: Ranks,
) -> tuple[Array | None, ...]:
    """Sends rows to their experts' ranks and multiplies them, beside a shared expert."""
    order, starts = _by_expert(recvCounts, gmmWeight.shape[0])
    rows = _exchanged(gmmX, sendCounts, recvCounts, group)[order]
    return _multiplied(rows, starts, gmmWeight, y), _shared(mmX, mmWeight), rows


@op(
    "aclnnGroupedMatMulAlltoAllvV2",
    "aclnn_grouped_mat_mul_allto_allv_v2.h",
    *_INPUTS,
    Output("y", HALVES),
    _MM_Y,
    checks=[_ENGINE, *_AFTER],
    fixed={"permuted": None, "permuteOutFlag": False, "most_experts": 32},
    queues=Collective("aclnnGroupedMatMulAlltoAllv", "", "y"),
    widens=False,
    products="A3 950",
)
def multiply_and_exchange(
    gmmX: Array,
    gmmWeight: kit.Matrices,
    mmX: Array | None,
    mmWeight: kit.Matrices | None,
    sendCounts: Shape,
    recvCounts: Shape,
    y: TensorInfo,
    group: Ranks,
) -> tuple[Array, Array | None]:
    """Multiplies each expert's rows and returns them to their ranks, beside a shared expert."""
    order, starts = _by_expert(sendCounts, gmmWeight.shape[0])
    rows = _multiplied(gmmX, starts, gmmWeight, y)[order.argsort()]
    return _exchanged(rows, sendCounts, recvCounts, group), _shared(mmX, mmWeight)


for _second, _checks in (exchange_and_multiply, _BEFORE), (multiply_and_exchange, _AFTER):
    _second.variant(
        _second.name.removesuffix("V2"),
        header=_second.header.replace("_v2", ""),
        checks=_checks,
        fixed={"commMode": None},
    )
