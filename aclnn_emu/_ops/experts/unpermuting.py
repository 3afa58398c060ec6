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
from aclnn_emu._ops.strided_views import DENSE_WRITE, warn_of_strides

RANGE = kit.Ints("rangeOptional", optional=True, alias="span")
PADDED = kit.Bool("paddedMode", alias="padded")
_SORTED = kit.Indices("sortedIndices", INT32, alias="indices")
_PROBS = optional("probsOptional", kit.FLOATS, "probs")
_RESTORE_SHAPE = kit.Ints("restoreShapeOptional", optional=True)  # only for paddedMode
_MOST_CHOICES = 512
_WIDTH_STEP, _MOST_WIDTH = 128, 10240  # on the 310P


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


def dense_before_950(*outputs: str) -> kit.Step:
    """Nor does a generated operator copy its results to a view."""

    def check(planning: kit.Planning, *tensors: TensorInfo) -> None:
        if not planning.chip.has_register_kernels:
            warn_of_strides(planning, DENSE_WRITE, *tensors)

    return kit.given(check, "planning", *outputs)


class _Slots(NamedTuple):
    """Tokens, each with k slots, of which a tensor has `rows` from the sorted slot `first`."""

    tokens: int
    k: int
    rows: int
    first: int

    def places(self, name: str, indices: Array) -> Array:
        places = slots.checked_places(name, indices, self.rows, indices.size, self.first)
        return places[: self.tokens * self.k].reshape(self.tokens, self.k)


def _slot_count(indices: TensorInfo, limits: Limits) -> int:
    """Most tilings look only at the first size, so a column serves too."""
    limits.shape(indices, (indices.size,), (indices.size, 1))
    return indices.size


def _slots_of(
    table: TensorInfo, indices: TensorInfo, k: int, span: Shape | None, limits: Limits
) -> _Slots:
    """A span has the sorted slots that one device of several holds."""
    rows, count = limits.rank(table, 2)[0], _slot_count(indices, limits)
    limits.within("the number of choices", k, 1)
    if limits is KERNEL:  # the others pass over slots that are left over
        limits.divides("the number of choices", k, count)
    if span is None:
        return _Slots(count // k, k, rows, 0)
    limits.within("the length of rangeOptional", len(span), 2, 2)
    held = len(range(span[0], min(span[1], count)))
    limits.within(f"the number of rows of {table.name}", rows, held)
    return _Slots(count // k, k, held, span[0] if held else 0)


def _choices(
    probs: TensorInfo | None, indices: TensorInfo, k: int, span: Shape | None, limits: Limits
) -> int:
    if limits is KERNEL:
        limits.rank(indices, 1)
    if not probs:
        return 1 if span is None else k
    k = limits.rank(probs, 2)[1]
    limits.divides("the number of choices", k, indices.size)
    if limits is TILING:
        limits.within("the number of choices", k, 1, _MOST_CHOICES)
    return k


def _tokens_fit(
    out: TensorInfo, probs: TensorInfo | None, table: TensorInfo, layout: _Slots, limits: Limits
) -> None:
    fits = limits.room if limits is TILING else limits.shape
    fits(out, (layout.tokens, table.shape[-1]))
    limits.shape(probs, (layout.tokens, layout.k))


def _warn_of_no_range(launch: kit.Launch, has_range: bool, span: Shape | None) -> None:
    """Null becomes the OpDef's default, an empty range, although the pages promise all slots."""
    if has_range and span is None:
        launch.warn_of_product("rangeOptional is null, so a card drops every slot")


def _warn_of_negative(launch: kit.Launch, indices: Array, name: str = "sortedIndices") -> None:
    """Before the 950, moe_token_unpermute.h and its kin only test for the end of the rows."""
    if (indices == slots.DROPPED).any():
        launch.warn_of_product(f"{name} has -1, for which a card reads before the first row")


def _width_fits(table: TensorInfo, chip: kit.Chip) -> None:
    if not chip.has_split_cores:  # moe_token_unpermute_tiling.cpp
        name = f"the width of {table.name}, on {chip.family},"
        TILING.multiple(name, table.shape[1], _WIDTH_STEP)
        TILING.within(name, table.shape[1], 0, _MOST_WIDTH)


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
    Output("out", kit.FLOATS, const=True, spare=True),
    promotion=kit.in_float,
    checks=[*_SUMMED, kit.done_if_all_empty("out"), _top_k_agrees, *_WEIGHTED],
    fixed={"has_range": True},
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def unpermute(
    table: Array,
    table_info: TensorInfo,
    indices: Array,
    probs: Array | None,
    has_range: bool,
    span: Shape | None,
    layout: _Slots,
    limits: Limits,
    launch: kit.Launch,
) -> Array:
    """For each token, the weighted sum of its rows."""
    places = layout.places("sortedIndices", indices)
    _warn_of_no_range(launch, has_range, span)
    if limits is TILING and not has_range:
        _warn_of_negative(launch, indices if probs is None else indices[probs.ravel() != 0])
    if limits is KERNEL:
        slots.warn_of_lone_choice(launch, table_info, places != slots.DROPPED, probs)
    # Serving stacks count on this to hide rows of garbage (moe_token_unpermute.h).
    weighted = places if probs is None else np.where(probs == 0, slots.DROPPED, places)
    slots.read_rows(launch, table_info, weighted)
    # The 950 sums by aclnnMoeFinalizeRoutingV2, where a weight of 0 does not hide NaN.
    return slots.combined(slots.as_matrix(table), weighted if limits is TILING else places, probs)


unpermute.variant(
    "aclnnMoeTokenUnpermute",
    Output("out", kit.FLOATS, spare=True),
    header="aclnn_moe_token_unpermute.h",
    checks=[
        *_SUMMED,
        kit.done_if_all_empty("out"),
        *_WEIGHTED,
        _width_fits,
        dense_before_950("out"),
    ],
    fixed={"k": 1, "span": None, "has_range": False},
    products=kit.SINCE_A2,
)


def _clamped_span(
    span: Shape | None, indices: TensorInfo, permuted: TensorInfo | None
) -> Shape | None:
    """As a slice is read, in moe_token_unpermute_with_ep_grad_tiling.cpp."""
    if span is None or len(span) != 2:
        return span
    start, stop, _ = slice(*span).indices(indices.size)
    TILING.within("rangeOptional[1]", stop, start)
    return start, min((stop, *permuted.shape[:1])) if permuted and not start else stop


def _gradients_fit(
    permuted: TensorInfo | None,
    probs: TensorInfo | None,
    table: TensorInfo,
    probs_out: TensorInfo,
    out: TensorInfo,
    indices: TensorInfo,
    has_range: bool,
    layout: _Slots,
    limits: Limits,
    planning: kit.Planning,
) -> None:
    limits.shape(out, (layout.tokens, table.shape[1]))
    if has_range:
        limits.rank(indices, 1)
        limits.within("the number of choices", layout.k, 1, _MOST_CHOICES)
        if not permuted:  # moe_token_unpermute_with_ep_grad_tiling.cpp asks for its dtype
            planning.warn_of_product("permutedTokensOptional is null, for which a card crashes")
    for each in out if limits is TILING or probs else None, permuted if has_range else None:
        limits.require(not each or each.size, f"{each and each.name} is {each}; it cannot be empty")
    if probs:
        (ARGUMENTS if limits is TILING else limits).dtype(
            probs_out, [probs.dtype], f"as for {probs.name}"
        )
        limits.shape(limits.present(permuted, "permutedTokens", "with probs"), table.shape)
        (limits.room if limits is TILING else limits.shape)(probs_out, probs.shape)
    if limits is TILING:
        warn_of_strides(planning, DENSE_WRITE, table, probs_out if probs else table)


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
    result("permutedTokensGradOut", kit.FLOATS, "table", spare=True),
    result("probsGradOut", kit.FLOATS, "probs_out", spare=True),
    promotion=kit.in_float,
    checks=[
        kit.same_dtype("out", "permuted"),
        *_SUMMED,
        plain_before_950("permuted", "probs_out"),
        kit.done_if_all_empty("table", "probs_out"),
        kit.provide("span", _clamped_span),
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
    has_range: bool,
    span: Shape | None,
    layout: _Slots,
    limits: Limits,
    launch: kit.Launch,
) -> tuple[Array, Array | None]:
    """The gradients of the weighted sum of each token's rows."""
    places = layout.places("sortedIndices", indices)
    _warn_of_no_range(launch, has_range, span)
    if limits is TILING and not has_range:  # moe_token_unpermute_grad_tiling.cpp counts slots
        slots.warn_of_unguarded(launch, "sortedIndices", indices, layout.rows)
    by_weight = None if probs is None else slots.weight_gradients(out, places, permuted)
    if by_weight is not None and limits is KERNEL:  # only the 950 skips the product with zeros
        by_weight[places == slots.DROPPED] = 0
    return slots.row_gradients(out, places, probs, layout.rows), by_weight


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
        Output("probsGradOut", kit.FLOATS, alias="probs_out", spare=True),
    ],
    fixed={"k": 1, "span": None, "has_range": False},
    products=kit.SINCE_A2,
)


def _has_rows_on_950(table: TensorInfo, chip: kit.Chip) -> None:
    """Its rows become the activeNum of aclnnMoeInitRoutingV2Grad, where 0 stands for all."""
    message = f"{table.name} is {table}; on {chip.family} it cannot be empty"
    KERNEL.require(table.size or not chip.has_register_kernels, message)


def _one_by_default(k: int, chip: kit.Chip) -> int:
    """As in moe_token_permute_grad_tiling.cpp."""
    return 1 if k == -1 and not chip.has_register_kernels else k


def _probs_fit(
    probs: TensorInfo | None, probs_out: TensorInfo | None, span: Shape | None, layout: _Slots
) -> None:
    if probs:
        TILING.rank(probs, 1)
    if probs and span is not None:
        TILING.within(f"the size of {probs.name}", probs.size, layout.rows)
        TILING.room(probs_out, (layout.tokens, layout.k))


@op(
    "aclnnMoeTokenPermuteWithEpGrad",
    "",
    Input("permutedTokensOutputGrad", kit.FLOATS, alias="table"),
    _SORTED,
    optional("permutedProbsOutputGradOptional", kit.FLOATS, "probs"),
    kit.Value("numTopk", alias="k"),
    RANGE,
    PADDED,
    result("tokenGradOut", kit.FLOATS, "out", spare=True),
    result("probsGradOut", kit.FLOATS, "probs_out", spare=True),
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
    fixed={"unweighted": None, "has_range": True},
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def permute_backward(
    table: Array,
    indices: Array,
    probs: Array | None,
    has_range: bool,
    span: Shape | None,
    layout: _Slots,
    limits: Limits,
    launch: kit.Launch,
) -> tuple[Array, Array | None]:
    """The gradients of sorting tokens by expert."""
    places = layout.places("sortedIndices", indices)
    _warn_of_no_range(launch, has_range, span)
    if limits is TILING and not has_range:
        _warn_of_negative(launch, indices)
    by_slot = None if probs is None or span is None else slots.taken(probs, places)
    return slots.combined(table, places), by_slot


permute_backward.variant(
    "aclnnMoeTokenPermuteGrad",
    Input("permutedOutputGrad", kit.FLOATS, alias="table"),
    Output("out", kit.FLOATS, spare=True),
    header="aclnn_moe_token_permute_grad.h",
    checks=[
        kit.provide("k", _one_by_default),
        *permute_backward.options["checks"],
        dense_before_950("out"),
    ],
    fixed={"probs": None, "span": None, "probs_out": None, "has_range": False},
    products=kit.SINCE_A2,
)


def _routed_slots(
    table: TensorInfo, indices: TensorInfo, k: int, dropPadMode: int, activeNum: int
) -> _Slots:
    KERNEL.within("dropPadMode", dropPadMode, 0, 1)
    KERNEL.within("activeNum", activeNum, 0)
    count, (*rows, width) = _slot_count(indices, KERNEL), KERNEL.rank(table, 2 + dropPadMode)
    if not dropPadMode:
        KERNEL.shape(table, (activeNum or count, width))
    return _Slots(KERNEL.divides("topK", k, count), k, int(np.prod(rows)), 0)


@op(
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
)
def route_backward(
    table: Array,
    table_info: TensorInfo,
    indices: Array,
    dropPadMode: int,
    layout: _Slots,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """The gradient of aclnnMoeInitRoutingV2."""
    places = layout.places("expandedRowIdx", indices)
    if not (dropPadMode or chip.has_register_kernels):
        _warn_of_negative(launch, indices, "expandedRowIdx")
    slots.read_rows(launch, table_info, places)
    return slots.combined(slots.as_matrix(table), places)
