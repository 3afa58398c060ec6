"""Grouped products whose rows come from other ranks, or go to them, by counts on the host.

Counts go by rank, and then by that rank's or this rank's expert. Rows travel in the same order,
and are multiplied in the order of the experts.
"""

import numpy as np

from aclnn_emu._collectives.fused import Collective, Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import products
from aclnn_emu._ops.experts.limits import ARGUMENTS, TILING, Limits
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.declaring import null_expected
from aclnn_emu._ops.quantization.operands import as_matrices, provide_matrices
from aclnn_emu._ops.quantization.products import expanded_product

_NULLS = Limits(null_expected)
_Optional = TensorInfo | None


def _nulls_agree(
    sent: _Optional,
    received: _Optional,
    mmX: _Optional,
    mmWeight: _Optional,
    mmY: _Optional,
    permuted: _Optional,
    permuteOutFlag: bool,
) -> None:
    _NULLS.require(not (sent or received), "the tensors of counts are reserved, and must be null")
    is_shared = {bool(each) for each in (mmX, mmWeight, mmY)}
    _NULLS.require(len(is_shared) == 1, "mmXOptional, mmWeightOptional and mmYOptional go together")
    _NULLS.require(permuteOutFlag == bool(permuted), "permuteOutOptional goes with permuteOutFlag")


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
        ARGUMENTS.require(counts, f"{name} is null or empty")
        TILING.within(f"the length of {name}", len(counts or ()), *[experts * epWorldSize] * 2)
        TILING.within(f"the least of {name}", min(counts or ()), 0)
    TILING.shape(gmmX, (sum(sendCounts or ()), k))
    TILING.shape(y, (sum(recvCounts or ()), n))
    TILING.shape(permuted, (y.shape[0], k))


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
    Input("gmmX", HALVES, ranks=[2], promotes=False),
    kit.Weight("gmmWeight", HALVES, ranks=[3]),
    products.optional("sendCountsTensorOptional", alias="sent"),
    products.optional("recvCountsTensorOptional", alias="received"),
    Input("mmXOptional", HALVES, ranks=[2], optional=True, promotes=False, alias="mmX"),
    kit.Weight("mmWeightOptional", HALVES, ranks=[2], optional=True, alias="mmWeight"),
    Group("group"),
    products.COMM_MODE,
    kit.Value("epWorldSize"),
    *(kit.Ints(name, optional=True) for name in ("sendCounts", "recvCounts")),
    kit.Bool("transGmmWeight"),
    kit.Bool("transMmWeight"),
)
_MM_Y = Output("mmYOptional", HALVES, optional=True, alias="mmY")
_CHECKS: list[kit.Function] = [
    _nulls_agree,
    *kit.in_tiling(kit.same_dtype("gmmX", "gmmWeight", "mmX", "mmWeight", "y", "mmY", "permuted")),
    provide_matrices("gmmWeight", "transGmmWeight"),
    kit.provide("mmWeight", _shared_weight),
    _counts_fit,
]


@op(
    "aclnnAlltoAllvGroupedMatMulV2",
    "aclnn_allto_allv_grouped_mat_mul_v2.h",
    *_INPUTS,
    kit.Bool("permuteOutFlag"),
    Output("gmmY", HALVES, alias="y"),
    _MM_Y,
    Output("permuteOutOptional", HALVES, optional=True, alias="permuted"),
    checks=[*_CHECKS, products.own_engine],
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
    checks=[*_CHECKS, products.own_engine],
    fixed={"permuted": None, "permuteOutFlag": False},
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


for _second in (exchange_and_multiply, multiply_and_exchange):
    _second.variant(
        _second.name.removesuffix("V2"),
        header=_second.header.replace("_v2", ""),
        checks=_CHECKS,
        fixed={"commMode": None},
    )
