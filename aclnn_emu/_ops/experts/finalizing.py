"""Sums what the experts made of each token, with biases and residuals; and the gradient."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import finalizing_faults, slots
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
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, op

_PADDED, _BY_TOKEN = 1, 2  # the bits of dropPadMode
_EXPANDED = Input("expandedX", kit.FLOATS, alias="table")
_INDICES = kit.Indices("expandedRowIdx", INT32, alias="indices")
_X2 = optional("x2Optional", kit.FLOATS, "x2")
_BIAS = optional("biasOptional", kit.FLOATS, "bias")
_SCALES = optional("scalesOptional", kit.FLOATS, "scales")
_EXPERTS = kit.Indices("expertIdxOptional", INT32, optional=True, alias="experts")
_OUT = Output("out", kit.FLOATS, const=True)
_WITHOUT_BF16 = kit.dtypes("FLOAT FLOAT16")
_RANGES = "zeroExpertRange", "copyExpertRange", "constantExpertRange"
_NO_RANGE = -1, -1


class _Shortcuts(NamedTuple):
    """Experts without weights. They give nothing, the token, or a blend of it with a constant."""

    zero: range
    copy: range
    constant: range


def _among(experts: Array, span: range) -> Array:
    return np.asarray((experts >= span.start) & (experts < span.stop))


def _forms_fit(
    table: TensorInfo, indices: TensorInfo, mode: int, out: TensorInfo, *matrices: TensorInfo | None
) -> None:
    """From V2 on, as in moe_finalize_routing_common.h."""
    is_padded = mode not in (0, _BY_TOKEN)
    filled = [each for each in matrices if each and each.size]
    ARGUMENTS.format(table if table.size else None, "ND", *["NCL"] * is_padded)
    for each in indices, out, *filled:
        ARGUMENTS.format(each if each.size else None, "ND")
        ARGUMENTS.rank(each, 1 if each is indices else 2)
    ARGUMENTS.rank(table, 2 + is_padded)


def _slots_shape(
    table: TensorInfo,
    indices: TensorInfo,
    scales: TensorInfo | None,
    out: TensorInfo,
    mode: int,
    k: int,
    limits: Limits,
    chip: kit.Chip,
) -> Shape:
    width = limits.rank(table, 3 if mode not in (0, _BY_TOKEN) else 2)[-1]
    (count,) = limits.rank(indices, 1)
    limits.within("dropPadMode", mode, 0, 3)
    choices = limits.rank(scales, 2)[1] if scales else k
    limits.require(k <= 1 or k == choices, f"k is {k}, but scales has {choices} for each token")
    limits.within("the number of choices", choices, 1)
    if chip.has_register_kernels:  # the others pass over slots that are left over
        limits.divides("the number of choices", choices, count)
    tokens = min((count // choices, *out.shape[:1])) if limits is TILING else count // choices
    limits.shape(scales, (tokens, choices))
    limits.shape(out, (tokens, width))
    return tokens, choices


def _scales_dtype(table: TensorInfo, scales: TensorInfo | None, chip: kit.Chip) -> None:
    if not chip.has_register_kernels:
        require_like_or_float(table, scales)


def _residuals_fit(
    x1: TensorInfo | None, x2: TensorInfo | None, out: TensorInfo, limits: Limits
) -> None:
    limits.shape(limits.present(x1, "x1Optional", "with x2Optional") if x2 else x1, out.shape)
    limits.shape(x2, out.shape)


def _bias_fits(
    bias: TensorInfo | None,
    experts: TensorInfo | None,
    out: TensorInfo,
    limits: Limits,
    planning: kit.Planning,
) -> None:
    if not bias:
        return
    limits.shape(bias, (*bias.shape[:1], out.shape[1]))
    if not planning.chip.has_register_kernels:
        limits.present(experts, "expertIdxOptional", "with a bias")
    elif not experts:  # moe_finalize_routing_v2_h_full_load.h and its kin
        message = "a card ignores biasOptional without expertIdxOptional"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _kernel_takes(
    table: TensorInfo,
    indices: TensorInfo,
    x1: TensorInfo | None,
    bias: TensorInfo | None,
    scales: TensorInfo | None,
    experts: TensorInfo | None,
    mode: int,
    by: Shape,
    limits: Limits,
    chip: kit.Chip,
) -> None:
    """As in moe_finalize_routing_v2_tiling_membase.cpp and its arch35 twin."""
    if not (mode & _PADDED or chip.has_register_kernels):
        limits.shape(table, (indices.size, table.shape[1]))
    if bias and mode & _PADDED:
        limits.shape(bias, (table.shape[0], bias.shape[1]))
    if bias:
        least = 1 if limits is TILING else by[1]
        limits.within(f"the number of experts in {bias.name}", bias.shape[0], least)
    if chip.has_register_kernels and mode & _PADDED:
        limits.require(table.size, f"{table.name} is {table}; it cannot be empty")
    limits.shape(experts, by)
    if not chip.has_split_cores:
        ARGUMENTS.dtype(table, _WITHOUT_BF16, f"on {chip.family}")
        is_plain = scales and not (x1 or experts) and mode == _BY_TOKEN
        needs = "dropPadMode 2, a width in multiples of 32, and scales as the only option"
        limits.require(is_plain and not table.shape[-1] % 32, f"{chip.family} requires {needs}")


def _checked_ranges(given: list[Shape], count: int) -> _Shortcuts:
    """`count` is the number of experts, or 0 if no operand tells."""
    for name, ends in zip(_RANGES, given, strict=True):
        if count and ends != _NO_RANGE:
            KERNEL.within(f"{name}[0]", ends[0], 0, count - 1)
            KERNEL.within(f"{name}[1]", ends[1], ends[0] + 1, count)
    spans = _Shortcuts(*(range(*ends) for ends in given))
    for one, other in itertools.pairwise(sorted(filter(None, spans), key=lambda span: span.start)):
        KERNEL.require(one.stop <= other.start, f"expert {other.start} is in two ranges")
    return spans


def _shortcuts(
    zeroExpertRange: Shape | None,
    copyExpertRange: Shape | None,
    constantExpertRange: Shape | None,
    table: TensorInfo,
    bias: TensorInfo | None,
    experts: TensorInfo | None,
    x: TensorInfo | None,
    a1: TensorInfo | None,
    a2: TensorInfo | None,
    v: TensorInfo | None,
    out: TensorInfo,
    planning: kit.Planning,
) -> _Shortcuts | None:
    """Only the 950 has them (moe_finalize_routing_v2.cpp), and only with all that they need."""
    arguments = zeroExpertRange, copyExpertRange, constantExpertRange
    given: list[Shape] = [ends if ends and len(ends) == 2 else _NO_RANGE for ends in arguments]
    spans, reason = _Shortcuts(range(0), range(0), range(0)), f"on {planning.chip.family}"
    if planning.chip.has_register_kernels:
        asked = _checked_ranges(given, (bias or table).shape[0] if bias or table.rank == 3 else 0)
        KERNEL.shape(x, out.shape)
        for each in a1, a2, v:
            KERNEL.shape(each, (len(asked.constant), out.shape[1]))
        reason = "without xOptional and expertIdxOptional"
        if x and experts:
            spans = asked if a1 and a2 and v else asked._replace(constant=range(0))
            reason = "without a1Optional, a2Optional and vOptional"
    for name, ends, span in zip(_RANGES, given, spans, strict=True):
        if range(*ends) and not span:
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"a card ignores {name} {reason}")
            break
    return spans if any(spans) else None


def _places(indices: Array, table: Shape, mode: int, by: Shape) -> Array:
    count = 0 if mode & _PADDED else indices.size
    places = slots.checked_places("expandedRowIdx", indices, math.prod(table[:-1]), count)
    places = places[: math.prod(by)]
    return places.reshape(by) if mode & _BY_TOKEN else places.reshape(by[::-1]).T


def _bias_places(experts: Array, bias: Array, is_kept: Array) -> Array:
    """The other slots get no bias."""
    checked = kit.checked("expertIdx", np.where(is_kept, experts, 0), len(bias))
    return np.where(is_kept, checked, slots.DROPPED)


_MATRICES = "x1", "x2", "bias", "scales", "experts", "x", "a1", "a2", "v"
_CHECKS: list[kit.Function] = [
    kit.same_dtype("table", "x1", "x2", "bias", "x", "a1", "a2", "v", "out"),
    _scales_dtype,
    kit.done_if_empty("out"),
    kit.provide("by", _slots_shape),
    _residuals_fit,
    _bias_fits,
    _kernel_takes,
    kit.provide("shortcuts", _shortcuts),
]


@op(
    "aclnnMoeFinalizeRoutingV4",
    "",
    _EXPANDED,
    _INDICES,
    optional("x1Optional", kit.FLOATS, "x1"),
    _X2,
    _BIAS,
    _SCALES,
    _EXPERTS,
    *(optional(f"{each}Optional", kit.FLOATS, each) for each in ("x", "a1", "a2", "v")),
    kit.Value("dropPadMode", alias="mode"),
    *(kit.Ints(each, optional=True) for each in _RANGES),
    kit.Value("k"),
    _OUT,
    promotion=kit.in_float,
    checks=[kit.given(_forms_fit, "table", "indices", "mode", "out", *_MATRICES), *_CHECKS],
    fixed={"limits": KERNEL},
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2_AND_310P,
)
def finalize(
    table: Array,
    table_info: TensorInfo,
    indices: Array,
    x1: Array | None,
    x2: Array | None,
    bias: Array | None,
    scales: Array | None,
    experts: Array,
    experts_info: TensorInfo | None,
    x: Array,
    a1: Array,
    a2: Array,
    v: Array,
    mode: int,
    by: Shape,
    shortcuts: _Shortcuts | None,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """For each token, its residuals and the weighted sum of its rows and their experts' biases."""
    places = _places(indices, table.shape, mode, by)
    is_kept = places != slots.DROPPED
    if chip.has_buffer_kernels:
        finalizing_faults.warn_of_wide_rows(launch, table_info, places, x1, x2, bias, scales)
    # Without padding, the older kernels reuse a stale row (moe_finalize_routing_v2_bf16.h), and V1
    # has no test for -1 at all. Only moe_finalize_routing_v2_unpermute_fast.h drops it.
    only_moves = mode == _BY_TOKEN and by[1] == 1 and x1 is scales is experts is None
    is_guarded = chip.has_register_kernels or (only_moves and table_info.dtype is DType.BF16)
    if not (is_guarded or mode & _PADDED):
        weighted = places if scales is None else places[scales != 0]
        slots.warn_of_unguarded(launch, "expandedRowIdx", weighted, len(table))
    terms = [each for each in (x1, x2) if each is not None]
    if shortcuts:
        is_zero, is_copy, is_constant = (is_kept & _among(experts, each) for each in shortcuts)
        places[is_zero | is_copy | is_constant] = slots.DROPPED
        is_kept &= ~is_zero
        if shortcuts.copy:
            terms.append(x * (is_copy * (1 if scales is None else scales)).sum(1, keepdims=True))
        if shortcuts.constant:
            own = np.where(is_constant, experts - np.int64(shortcuts.constant.start), slots.DROPPED)
            terms += x * slots.combined(a1, own, scales), slots.combined(a2 * v, own, scales)
    if chip.has_register_kernels:
        slots.warn_of_lone_choice(launch, table_info, is_kept, scales)
    if bias is not None and experts_info:
        terms.append(slots.combined(bias, _bias_places(experts, bias, is_kept), scales))
    slots.read_rows(launch, table_info, places)
    return sum(terms, slots.combined(slots.as_matrix(table), places, scales))


_v3 = finalize.variant(
    "aclnnMoeFinalizeRoutingV3", header="aclnn_moe_finalize_routing_v3.h", fixed={"k": 1}
)
_v2 = _v3.variant(
    "aclnnMoeFinalizeRoutingV2",
    header="aclnn_moe_finalize_routing_v2.h",
    fixed=dict.fromkeys(("x", "a1", "a2", "v", *_RANGES)),
)
_v2.variant(
    "aclnnMoeFinalizeRouting",
    header="aclnn_moe_finalize_routing.h",
    parameters=[
        _EXPANDED,
        Input("x1", kit.FLOATS),
        _X2,
        Input("bias", kit.FLOATS),
        Input("scales", kit.FLOATS),
        _INDICES,
        kit.Indices("expandedExpertIdx", INT32, alias="experts"),
        _OUT,
    ],
    checks=[kit.same_dtype("table", "scales"), *_CHECKS],
    fixed={"mode": 0, "limits": TILING},
    products=kit.A2_AND_A3,
)


def _gradient_slots(
    out: TensorInfo,
    indices: TensorInfo,
    scales: TensorInfo | None,
    by_scale: TensorInfo,
    chip: kit.Chip,
) -> Shape:
    shape = KERNEL.rank(out, 2)[0], KERNEL.rank(scales, 2)[1] if scales else 1
    KERNEL.shape(indices, (math.prod(shape),))
    for each in (scales, by_scale) if scales else ():
        KERNEL.shape(each, shape)
    if scales:
        like = scales if chip.has_register_kernels else out
        for each in scales, by_scale:
            KERNEL.dtype(each, [like.dtype], f"as for {like.name}")
    elif not chip.has_register_kernels:
        KERNEL.dtype(by_scale, [out.dtype], f"as for {out.name}")
    return shape


def _rows_fit(
    out: TensorInfo,
    table: TensorInfo | None,
    scales: TensorInfo | None,
    experts: TensorInfo | None,
    bias: TensorInfo | None,
    by_row: TensorInfo,
    by: Shape,
    mode: int,
    activeNum: int,
    expertNum: int,
    expertCapacity: int,
) -> None:
    KERNEL.within("dropPadMode", mode, 0, _PADDED)
    if mode:
        KERNEL.within("expertNum", expertNum, 1)
        KERNEL.within("expertCapacity", expertCapacity, 1)
    if scales and bias:
        bounds = (expertNum, expertNum) if mode else (1,)
        KERNEL.within(f"the number of experts in {bias.name}", KERNEL.rank(bias, 2)[0], *bounds)
        KERNEL.shape(bias, (bias.shape[0], out.shape[1]))
        KERNEL.shape(KERNEL.present(experts, "expertIdxOptional", "with a bias"), by)
    count = min(activeNum, math.prod(by)) if activeNum > 0 else math.prod(by)
    rows = (expertNum, expertCapacity) if mode else (count,)
    tables = [KERNEL.present(table, "expandedXOptional", "with scales")] if scales else []
    for each in by_row, *tables:
        # With padding only the number of rows is checked: moe_finalize_routing_v2_grad_tiling.cpp.
        given = each.shape[: len(rows)]
        is_fit = each.rank > len(rows) and math.prod(given) == math.prod(rows)
        KERNEL.shape(each, (*(given if is_fit else rows), out.shape[1]))


@op(
    "aclnnMoeFinalizeRoutingV2Grad",
    "",
    Input("gradY", kit.FLOATS, alias="out"),
    _INDICES,
    optional("expandedXOptional", kit.FLOATS, "table"),
    _SCALES,
    _EXPERTS,
    _BIAS,
    kit.Value("dropPadMode", alias="mode"),
    kit.Value("activeNum"),
    kit.Value("expertNum"),
    kit.Value("expertCapacity"),
    result("gradExpandedXOut", kit.FLOATS, "by_row"),
    result("gradScalesOut", kit.FLOATS, "by_scale"),
    promotion=kit.in_float,
    checks=[
        kit.same_dtype("out", "table", "bias", "by_row"),
        kit.done_if_all_empty("by_row", "by_scale"),
        kit.provide("by", _gradient_slots),
        _rows_fit,
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def finalize_backward(
    out: Array,
    indices: Array,
    table: Array,
    scales: Array | None,
    experts: Array,
    bias: Array | None,
    mode: int,
    by: Shape,
    by_row: TensorInfo,
) -> tuple[Array, Array | None]:
    """The gradients of aclnnMoeFinalizeRoutingV2, whose index here goes token by token."""
    places = _places(indices, by_row.shape, mode | _BY_TOKEN, by)
    rows = slots.row_gradients(out, places, scales, math.prod(by_row.shape[:-1]))
    if scales is None:
        return rows.reshape(by_row.shape), None
    terms = slots.taken(slots.as_matrix(table), places)
    if bias is not None:
        # Unlike in the sum, a dropped slot's bias counts: moe_finalize_routing_v2_grad_base.h.
        has_expert = (experts >= 0) & (experts < len(bias))
        places = _bias_places(experts, bias, has_expert | (places != slots.DROPPED))
        terms += slots.taken(bias, places)
    weights = np.where(places == slots.DROPPED, 0, np.vecdot(terms, out[:, None]))
    return rows.reshape(by_row.shape), weights
