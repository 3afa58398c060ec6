"""Sorts the rows of tokens by expert, with Megatron's interface, or from an order by sender."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import routing_faults, slots
from aclnn_emu._ops.experts.encodings import UNQUANTIZED, Encoding, checked_encoding
from aclnn_emu._ops.experts.limits import (
    ARGUMENTS,
    FLOAT,
    INT32,
    TILING,
    Limits,
    optional,
    require_copyable,
    result,
)
from aclnn_emu._ops.experts.sorting import Sorting, choices_of, scales_fit
from aclnn_emu._ops.experts.unpermuting import (
    NOT_PADDED,
    PADDED,
    RANGE,
    dense_before_950,
    plain_before_950,
)
from aclnn_emu._ops.kit import Array, DType, Input, Shape, TensorInfo, op
from aclnn_emu._ops.microscaling.scales import E8M0, FLOAT4, FLOAT8

_WITH_INT8 = kit.FLOATS | {DType.INT8}
_TOKENS = Input("tokens", _WITH_INT8, promotes=False, alias="x")
_IDS = kit.Indices("indices", alias="ids")
_LIMIT = kit.Value("numOutTokens", alias="limit")
_SORTED = result("sortedIndicesOut", INT32, "indices")
_MOST_WIDTH, _MOST_CHOICES = 16384, 512  # before the 950
_MOST_EXPERTS = 10240  # aclnn_moe_token_permute_v2.cpp
_MOST_SLOTS = (1 << 24) - 2  # which are sorted as FLOAT


def _ranged(span: Shape, count: int) -> range:
    """An empty range stands for all slots, and one that runs backwards wraps, as in the tiling."""
    TILING.within("the length of rangeOptional", len(span), 2, 2)
    for at, each in enumerate(span):
        TILING.within(f"rangeOptional[{at}]", each, 0, count)
    start, stop = span
    return range(count) if start == stop else range(start, stop + count * (stop < start))


def _routes_by_range(x: TensorInfo, scales: TensorInfo | None, chip: kit.Chip) -> bool:
    """Whether the kernel is that of aclnnMoeInitRoutingV3, which drops the slots of strangers."""
    return chip.has_register_kernels and bool(scales or x.dtype is DType.INT8)


def _held(
    x: TensorInfo,
    ids: TensorInfo,
    limit: int,
    span: Shape | None,
    out: TensorInfo,
    indices: TensorInfo,
    by_range: bool,
    limits: Limits,
) -> range:
    """The sorted slots that get a row."""
    if not by_range:
        kit.stop_if_all_empty(out, indices)
    limits.within(f"the rank of {x.name}", x.rank, *((1, math.inf) if limits is TILING else (2, 2)))
    k = choices_of(x, ids, limits, 1, 2)
    if limits is TILING:
        limits.within("the number of choices", k, 0, _MOST_CHOICES)
        limits.within("the number of slots", ids.size, 0, _MOST_SLOTS)
    held = range(ids.size)[: limit or None] if span is None else _ranged(span, ids.size)
    listed = ids.size
    if by_range:  # the 950 cuts each result to its output
        held = range(ids.size)[: limits.rank(out, 2)[0]]
        listed = min(listed, *limits.rank(indices, 1))
    is_free = (
        limits is TILING and out.rank > 1 and math.prod(out.shape[1:]) == math.prod(x.shape[1:])
    )
    limits.shape(out, (len(held), *((out if is_free else x).shape[1:] or (1,))))
    limits.shape(indices, (listed,))
    return held


def _probs_fit(
    probs: TensorInfo | None,
    probs_out: TensorInfo,
    ids: TensorInfo,
    held: range,
) -> None:
    if probs:
        TILING.shape(probs, ids.shape)
        TILING.shape(probs_out, (len(held),))


def _keeps_strangers(
    ids: TensorInfo, out: TensorInfo, encoding: Encoding | None, by_range: bool, chip: kit.Chip
) -> bool:
    """Whether that kernel, having every expert, looks for no others."""
    every = Sorting(1, (), range(_MOST_EXPERTS))
    marks = routing_faults.kept_marks(ids, out, _MOST_EXPERTS, 0, encoding, every, chip)
    return by_range and bool(marks)


_HELD = (
    plain_before_950("x", "ids", "out", "indices"),
    kit.provide("by_range", _routes_by_range),
    kit.provide("held", _held),
    kit.provide("keeps_strangers", _keeps_strangers),
    dense_before_950("out", "indices"),
)


@op(
    "aclnnMoeTokenPermuteWithEp",
    "",
    Input("tokens", kit.FLOATS, promotes=False, alias="x"),
    _IDS,
    optional("probsOptional", kit.FLOATS, "probs", promotes=False),
    RANGE,
    _LIMIT,
    PADDED,
    result("permuteTokensOut", kit.FLOATS, "out", spare=True),
    _SORTED,
    result("permuteProbsOut", kit.FLOATS, "probs_out", spare=True),
    checks=[
        kit.same_dtype("x", "probs", "out", "probs_out"),
        kit.provide("span", lambda span: (0, 0) if span is None else span),
        NOT_PADDED,
        *_HELD,
        _probs_fit,
    ],
    fixed={"scales": None, "encoding": None},
    promotion=kit.in_float,
    widens=False,
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def permute(
    x: Array,
    ids: Array,
    probs: Array | None,
    indices: TensorInfo,
    held: range,
    by_range: bool,
    keeps_strangers: bool,
    launch: kit.Launch,
) -> tuple[Array, Array, Array | None]:
    """A row for each slot, sorted by expert."""
    # They are sorted as FLOAT, with ties rounded away from 0: moe_sort_one_core_token_permute.h.
    keys = (ids * (1 + 2**-40)).astype(np.float32)
    order = slots.by_expert(keys)
    if by_range:
        order = order[slice(*keys.ravel()[order].searchsorted([0, _MOST_EXPERTS]))]
    if keeps_strangers and order.size < ids.size:
        found = f"indices has an expert outside 0 to {_MOST_EXPERTS - 1}"
        launch.warn_of_product(f"{found}; its slot is dropped here, but a card gives it a row")
    chosen = order[held.start : held.stop]
    moved = None if probs is None else probs.ravel()[chosen]
    places = slots.inverse(order, ids.size)[: indices.size]
    return x[chosen // (ids.size // (len(x) or 1))], places, moved


permute.variant(
    "aclnnMoeTokenPermute",
    _TOKENS,
    result("permuteTokensOut", _WITH_INT8, "out", spare=True),
    header="aclnn_moe_token_permute.h",
    checks=[kit.same_dtype("x", "out"), NOT_PADDED, *_HELD],
    fixed={"probs": None, "span": None, "probs_out": None},
    products=kit.SINCE_A2,
)


def _encoding(
    mode: int, x: TensorInfo, ids: TensorInfo, out: TensorInfo, scales: TensorInfo, chip: kit.Chip
) -> Encoding | None:
    """Before the 950, quantMode is not looked at (aclnn_moe_token_permute_v2.cpp)."""
    mode = mode if chip.has_register_kernels else UNQUANTIZED
    if mode != UNQUANTIZED:
        ARGUMENTS.dtype(x, kit.FLOATS - FLOAT, f"with quantMode {mode}")
    ARGUMENTS.rank(x, 2)
    ARGUMENTS.rank(ids, 1, 2)
    encoding = checked_encoding(mode, (UNQUANTIZED, 2, 3, 9), x, out, ARGUMENTS)
    if chip.has_register_kernels:
        ARGUMENTS.dtype(scales, E8M0 if encoding else FLOAT, f"with quantMode {mode}")
        require_copyable(scales)
    return encoding


def _scales_fit(
    x: TensorInfo, scales: TensorInfo, held: range, encoding: Encoding | None, limits: Limits
) -> None:
    scales_fit(scales, len(held), x.shape[1], encoding, limits)


@op(
    "aclnnMoeTokenPermuteV2",
    "",
    _TOKENS,
    _IDS,
    _LIMIT,
    PADDED,
    kit.Value("quantMode", alias="mode"),
    result("permuteTokensOut", _WITH_INT8 | FLOAT8 | FLOAT4, "out", coded=True, spare=True),
    _SORTED,
    result("expandedScaleOut", None, "scales", coded=True, spare=True),
    checks=[NOT_PADDED, kit.provide("encoding", _encoding), *_HELD, _scales_fit],
    fixed={"span": None},
    promotion=kit.in_float,
    widens=False,
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def permute_quantized(
    x: Array,
    ids: Array,
    indices: TensorInfo,
    held: range,
    by_range: bool,
    keeps_strangers: bool,
    encoding: Encoding | None,
    launch: kit.Launch,
) -> tuple[Array, Array, Array | None]:
    """aclnnMoeTokenPermute, perhaps with rows in an MX format."""
    rows, places, scales = permute(x, ids, None, indices, held, by_range, keeps_strangers, launch)
    if encoding:
        rows, scales = encoding.apply(kit.widened(rows), encoding.dtype)
    return rows, places, scales


def _rerouting_fits(
    x: TensorInfo,
    sizes: TensorInfo,
    scale: TensorInfo | None,
    count_type: int,
    scatters: int,
    out: TensorInfo,
    scales: TensorInfo,
    indices: TensorInfo,
    counts: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    rows, width = TILING.rank(x, 2)
    if x.dtype in FLOAT4 and width % 2 and rows > 1:  # moe_re_routing_re_regbase.h
        planning.warn_of_product(f"{x.name} is {x}; a card moves its rows by whole bytes")
    if not chip.has_register_kernels:
        TILING.within(f"the width of {x.name}", width, 0, _MOST_WIDTH)
    else:
        for each, size in (x, width), (sizes, sizes.size):
            TILING.require(size, f"{each.name} is {each}; on {chip.family} it cannot be empty")
    if x.dtype in FLOAT8 | FLOAT4:
        TILING.present(scale, "perTokenScalesOptional", f"with tokens of {x.dtype}")
    else:
        ARGUMENTS.dtype(scales, FLOAT, f"with tokens of {x.dtype}")
    TILING.within("expertTokenNumType", count_type, 1, 1)
    TILING.within("idxType", scatters, 0, int(chip.has_register_kernels))
    fits = TILING.shape if chip.has_register_kernels else TILING.room
    fits(out, x.shape)
    fits(indices, (rows,))
    fits(counts, TILING.rank(sizes, 2)[1:])
    if scale:
        if not chip.has_register_kernels:  # moe_re_routing.h moves one scale for each row
            TILING.shape(scale, (rows,), (rows, 1))
        TILING.shape(scale, (rows, *TILING.rank(scale, 1, 2, 3)[1:]))
        if scale.rank == 3:  # pairs of MX scales: moe_re_routing_tiling_base.cpp
            TILING.dtype(x, FLOAT8, "with scales of 3 dimensions")
            TILING.shape(scale, (*scale.shape[:2], 2))
        fits(scales, scale.shape)
        kit.require_same_dtype(scale, scales)


_REROUTED = _WITH_INT8 - FLOAT
_ANY_REROUTED = {"*": _REROUTED, "950": _REROUTED | FLOAT8 | FLOAT4 | {DType.HIFLOAT8}}
_SCALES = {"*": FLOAT, "950": FLOAT | E8M0}


@op(
    "aclnnMoeReRouting",
    "",
    Input("tokens", _ANY_REROUTED, promotes=False, coded=True, alias="x"),
    kit.Indices("expertTokenNumPerRank", alias="sizes"),
    optional("perTokenScalesOptional", _SCALES, "scale", promotes=False, coded=True),
    kit.Value("expertTokenNumType", alias="count_type"),
    kit.Value("idxType", alias="scatters"),
    result("permuteTokensOut", _ANY_REROUTED, "out", coded=True, spare=True),
    result("permutePerTokenScalesOut", _SCALES, "scales", coded=True, spare=True),
    result("permuteTokenIdxOut", INT32, "indices", spare=True),
    result("expertTokenNumOut", kit.dtypes("INT32 INT64"), "counts", spare=True),
    checks=[
        kit.same_dtype("x", "out"),
        kit.same_dtype("sizes", "counts"),
        kit.done_if_all_empty("out", "scales", "indices", "counts"),
        _rerouting_fits,
    ],
    promotion=kit.in_float,
    widens=False,
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def reroute(
    x: Array, sizes: Array, scale: Array | None, scatters: int
) -> tuple[Array, Array | None, Array, Array]:
    """Sorts by expert the rows that arrived sorted by sender, and then by expert."""
    if (total := kit.checked("expertTokenNumPerRank", sizes, len(x) + 1).sum()) != len(x):
        raise kit.device_error(f"expertTokenNumPerRank sums to {total}; tokens has {len(x)} rows")
    order = slots.by_expert(np.indices(sizes.shape)[1].repeat(sizes.ravel()))
    indices = slots.inverse(order, len(x)) if scatters else order
    return x[order], None if scale is None else scale[order], indices, sizes.sum(0)
