"""Sums the rows of each token back together, by an index for each slot; and the gradients.

The gradient of a permutation is such a sum, without weights.
"""

from typing import NamedTuple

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
    result,
)
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op

RANGE = kit.Ints("rangeOptional", optional=True, alias="span")
PADDED = kit.Bool("paddedMode", alias="padded")
_SORTED = kit.Indices("sortedIndices", INT32, alias="indices")
_PROBS = optional("probsOptional", kit.FLOATS, "probs")
_RESTORE_SHAPE = kit.Ints("restoreShapeOptional", optional=True)  # only for paddedMode
_MOST_CHOICES = 512


def _limits_unless_padded(padded: bool, chip: kit.Chip) -> Limits:
    """The 950 checks the mode itself, and then calls the kernels of routing."""
    is_routed = chip.has_register_kernels
    (ARGUMENTS if is_routed else TILING).require(not padded, "paddedMode must be false")
    return KERNEL if is_routed else TILING


NOT_PADDED = kit.provide("limits", _limits_unless_padded)


def _limits_of_sum(padded: bool, planning: kit.Planning) -> Limits:
    """Before the 950, the kernels that sum do not look at the mode."""
    if padded and not planning.chip.has_register_kernels:
        message = "paddedMode is true, but a card computes the result for false"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return TILING
    return _limits_unless_padded(padded, planning.chip)


_LIMITS = kit.provide("limits", _limits_of_sum)


def plain_before_950(*aliases: str) -> kit.Step:
    """There the operator is a generated one, whose kernels are for ND."""

    def check(chip: kit.Chip, *tensors: TensorInfo | None) -> None:
        if not chip.has_register_kernels:
            kit.require_plain_format(*tensors)

    return kit.given(check, "chip", *aliases)


def span_of(span: Shape, count: int, limits: Limits) -> range:
    """The sorted slots that one device of several holds."""
    limits.within("the length of rangeOptional", len(span), 2, 2)
    limits.within("rangeOptional[0]", span[0], 0, count)
    limits.within("rangeOptional[1]", span[1], span[0], count)
    return range(*span)


class _Slots(NamedTuple):
    """Tokens, each with k slots, of which a tensor has `rows` from the sorted slot `first`."""

    tokens: int
    k: int
    rows: int
    first: int

    def places(self, name: str, indices: Array) -> Array:
        places = slots.checked_places(name, indices, self.rows, indices.size, self.first)
        return places.reshape(self.tokens, self.k)


def _slots_of(
    table: TensorInfo, indices: TensorInfo, k: int, span: Shape | None, limits: Limits
) -> _Slots:
    rows, (count,) = limits.rank(table, 2)[0], limits.rank(indices, 1)
    tokens = limits.divides("the number of choices", k, count)
    if limits is TILING:
        limits.within("the number of choices", k, 1, _MOST_CHOICES)
    if span is None:
        return _Slots(tokens, k, rows, 0)
    held = span_of(span, count, limits)
    limits.within(f"the number of rows of {table.name}", rows, len(held))
    return _Slots(tokens, k, len(held), held.start)


def _choices(probs: TensorInfo | None, k: int, span: Shape | None, limits: Limits) -> int:
    return limits.rank(probs, 2)[1] if probs else 1 if span is None else k


def _tokens_fit(
    out: TensorInfo, probs: TensorInfo | None, table: TensorInfo, layout: _Slots, limits: Limits
) -> None:
    limits.shape(out, (layout.tokens, table.shape[-1]))
    limits.shape(probs, (layout.tokens, layout.k))


def _top_k_agrees(probs: TensorInfo | None, k: int) -> None:
    TILING.within("numTopk", k, 1)
    if probs:
        TILING.shape(probs, (*probs.shape[:1], k))


_LAYOUT = kit.provide("layout", _slots_of)
_SUMMED = [
    kit.same_dtype("table", "out"),
    plain_before_950("table", "indices", "probs", "out"),
    _LIMITS,
]
_WEIGHTED: list[kit.Function | kit.Step] = [kit.provide("k", _choices), _LAYOUT, _tokens_fit]


@op(
    "aclnnMoeTokenUnpermuteWithEp",
    "",
    Input("permutedTokens", kit.FLOATS, alias="table"),
    _SORTED,
    _PROBS,
    kit.Value("numTopk", alias="k"),
    RANGE,
    PADDED,
    _RESTORE_SHAPE,
    Output("out", kit.FLOATS, const=True),
    promotion=kit.in_float,
    checks=[*_SUMMED, kit.done_if_all_empty("out"), _top_k_agrees, *_WEIGHTED],
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def unpermute(
    table: Array,
    table_info: TensorInfo,
    indices: Array,
    indices_info: TensorInfo,
    probs: Array | None,
    layout: _Slots,
    limits: Limits,
    launch: kit.Launch,
) -> Array:
    """For each token, the weighted sum of its rows."""
    places = layout.places(indices_info.name, indices)
    # Serving stacks count on this to hide rows of garbage (moe_token_unpermute.h).
    weighted = places if probs is None else np.where(probs == 0, slots.DROPPED, places)
    slots.read_rows(launch, table_info, weighted)
    # The 950 sums by aclnnMoeFinalizeRoutingV2, where a weight of 0 does not hide NaN.
    return slots.combined(slots.as_matrix(table), weighted if limits is TILING else places, probs)


unpermute.variant(
    "aclnnMoeTokenUnpermute",
    Output("out", kit.FLOATS),
    header="aclnn_moe_token_unpermute.h",
    checks=[*_SUMMED, kit.done_if_all_empty("out"), *_WEIGHTED],
    fixed={"k": 1, "span": None},
    products=kit.SINCE_A2,
)


def _gradients_fit(
    permuted: TensorInfo | None,
    probs: TensorInfo | None,
    table: TensorInfo,
    probs_out: TensorInfo,
    out: TensorInfo,
    has_range: bool,
    limits: Limits,
) -> None:
    for each in out, permuted if has_range else None:
        limits.require(not each or each.size, f"{each and each.name} is {each}; it cannot be empty")
    if probs:
        (ARGUMENTS if limits is TILING else limits).dtype(
            probs_out, [probs.dtype], f"as for {probs.name}"
        )
        limits.shape(limits.present(permuted, "permutedTokens", "with probs"), table.shape)
        limits.shape(probs_out, probs.shape)


def _routed_gradients_fit(
    permuted: TensorInfo | None, indices: TensorInfo, table: TensorInfo, limits: Limits
) -> None:
    """The 950 has a row for each slot: aclnn_moe_token_unpermute_grad.cpp."""
    if limits is KERNEL:
        if not permuted:
            raise kit.missing("permuteTokensOptional")
        KERNEL.shape(table, (indices.size, table.shape[1]))


_GRADIENT = Input("unpermutedTokensGrad", kit.FLOATS, alias="out")


@op(
    "aclnnMoeTokenUnpermuteWithEpGrad",
    "",
    _GRADIENT,
    _SORTED,
    optional("permutedTokensOptional", kit.FLOATS, "permuted"),
    _PROBS,
    PADDED,
    _RESTORE_SHAPE,
    RANGE,
    kit.Value("topkNum", alias="k"),
    result("permutedTokensGradOut", kit.FLOATS, "table"),
    result("probsGradOut", kit.FLOATS, "probs_out"),
    promotion=kit.in_float,
    checks=[
        kit.same_dtype("out", "permuted"),
        *_SUMMED,
        plain_before_950("permuted", "probs_out"),
        kit.done_if_all_empty("table", "probs_out"),
        *_WEIGHTED,
        _gradients_fit,
    ],
    fixed={"has_range": True},
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def unpermute_backward(
    out: Array,
    indices: Array,
    permuted: Array,
    probs: Array | None,
    table: TensorInfo,
    layout: _Slots,
) -> tuple[Array, Array | None]:
    """The gradients of the weighted sum of each token's rows."""
    places = layout.places("sortedIndices", indices)
    by_weight = None if probs is None else slots.weight_gradients(out, places, permuted)
    return slots.row_gradients(out, places, probs, table.shape[0]), by_weight


unpermute_backward.variant(
    "aclnnMoeTokenUnpermuteGrad",
    header="aclnn_moe_token_unpermute_grad.h",
    checks=[*unpermute_backward.options["checks"], _routed_gradients_fit],
    parameters=[
        optional("permuteTokensOptional", kit.FLOATS, "permuted"),
        _GRADIENT,
        _SORTED,
        _PROBS,
        PADDED,
        _RESTORE_SHAPE,
        Output("permutedTokensGradOut", kit.FLOATS, alias="table"),
        Output("probsGradOut", kit.FLOATS, alias="probs_out"),
    ],
    fixed={"k": 1, "span": None, "has_range": False},
    products=kit.SINCE_A2,
)


def _has_rows_on_950(table: TensorInfo, chip: kit.Chip) -> None:
    """Its rows become the activeNum of aclnnMoeInitRoutingV2Grad, where 0 stands for all."""
    message = f"{table.name} is {table}; on {chip.family} it cannot be empty"
    KERNEL.require(table.size or not chip.has_register_kernels, message)


def _probs_fit(
    probs: TensorInfo | None, probs_out: TensorInfo | None, span: Shape | None, layout: _Slots
) -> None:
    if probs:
        TILING.rank(probs, 1)
    if probs and span is not None:
        TILING.within(f"the size of {probs.name}", probs.size, layout.rows)
        TILING.shape(probs_out, (layout.tokens, layout.k))


@op(
    "aclnnMoeTokenPermuteWithEpGrad",
    "",
    Input("permutedTokensOutputGrad", kit.FLOATS, alias="table"),
    _SORTED,
    optional("permutedProbsOutputGradOptional", kit.FLOATS, "probs"),
    kit.Value("numTopk", alias="k"),
    RANGE,
    PADDED,
    result("tokenGradOut", kit.FLOATS, "out"),
    result("probsGradOut", kit.FLOATS, "probs_out"),
    promotion=kit.in_float,
    checks=[
        *_SUMMED,
        kit.same_dtype("table", "probs", "probs_out"),
        kit.done_if_all_empty("out", "probs_out"),
        _has_rows_on_950,
        _LAYOUT,
        kit.given(_tokens_fit, "out", "unweighted"),
        _probs_fit,
    ],
    fixed={"unweighted": None},
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def permute_backward(
    table: Array, indices: Array, probs: Array | None, span: Shape | None, layout: _Slots
) -> tuple[Array, Array | None]:
    """The gradients of sorting tokens by expert."""
    places = layout.places("sortedIndices", indices)
    by_slot = None if probs is None or span is None else slots.taken(probs, places)
    return slots.combined(table, places), by_slot


permute_backward.variant(
    "aclnnMoeTokenPermuteGrad",
    Input("permutedOutputGrad", kit.FLOATS, alias="table"),
    Output("out", kit.FLOATS),
    header="aclnn_moe_token_permute_grad.h",
    fixed={"probs": None, "span": None, "probs_out": None},
    products=kit.SINCE_A2,
)


def _routed_slots(
    table: TensorInfo, indices: TensorInfo, k: int, dropPadMode: int, activeNum: int
) -> _Slots:
    KERNEL.within("dropPadMode", dropPadMode, 0, 1)
    KERNEL.within("activeNum", activeNum, 0)
    (count,), (*rows, width) = KERNEL.rank(indices, 1), KERNEL.rank(table, 2 + dropPadMode)
    if not dropPadMode:
        KERNEL.shape(table, (activeNum or count, width))
    return _Slots(KERNEL.divides("topK", k, count), k, int(np.prod(rows)), 0)


op(
    "aclnnMoeInitRoutingV2Grad",
    "",
    Input("gradExpandedX", kit.FLOATS, alias="table"),
    kit.Indices("expandedRowIdx", INT32, alias="indices"),
    kit.Value("topK", alias="k"),
    kit.Value("dropPadMode"),
    kit.Value("activeNum"),
    Output("out", kit.FLOATS, const=True),
    checks=[
        kit.same_dtype("table", "out"),
        kit.done_if_all_empty("out"),
        kit.provide("layout", _routed_slots),
        _tokens_fit,
    ],
    fixed={"probs": None, "limits": KERNEL},
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    summary="The gradient of aclnnMoeInitRoutingV2.",
)(unpermute.body)
