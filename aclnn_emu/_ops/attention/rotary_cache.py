"""Rotary position embedding whose angles are rows of a table, chosen by each token's position."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.rotary import Pairing, embedded
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.strided_views import warn_if_strided

_SECTIONS = ([16, 24, 24], [8, 12, 12], [24, 20, 20], [11, 11, 10], [16, 16, 16, 16])
_ALIGNMENT = 64  # bytes


def _sources(mropeSection: Shape | None, cosSinCache: TensorInfo, cacheMode: int) -> Array:
    """For each angle, the row of positions that chooses it: time, height or width in a video."""
    sections, angles = list(mropeSection or [0]), cosSinCache.shape[1] // 2
    if cacheMode and len(sections) == 4:
        raise kit.refused(f"mropeSection is {sections}; cacheMode 1 needs three sections")
    if min(sections) >= 0 and not sections[0]:
        return np.zeros(angles, np.int64)
    if sections not in _SECTIONS or sum(sections) != angles:
        allowed = f"those of {', '.join(map(str, _SECTIONS))} that sum to {angles}"
        raise invalid(f"mropeSection is {sections}; allowed: {allowed}")
    if not cacheMode:
        return np.repeat(np.arange(len(sections)), sections)
    rounds, source = np.divmod(np.arange(angles), 3)
    return np.where(rounds < np.take(sections, source), source, 0)


def _heads_fit(
    queryIn: TensorInfo, keyIn: TensorInfo, cosSinCache: TensorInfo, headSize: int
) -> None:
    if keyIn.shape[0] != queryIn.shape[0]:
        raise invalid(f"keyIn is {keyIn}; it must have as many rows as queryIn, {queryIn}")
    if headSize <= 0 or queryIn.shape[1] % headSize or keyIn.shape[1] % headSize:
        raise invalid(f"headSize is {headSize}; it must divide the rows of queryIn and keyIn")
    width, step = cosSinCache.shape[1], _ALIGNMENT // queryIn.dtype.itemsize
    if width > headSize or width % step or headSize % step:
        raise kit.refused(
            f"cosSinCache is {cosSinCache} and headSize is {headSize}; "
            f"both widths must be multiples of {step}, and the first no larger"
        )


def _positions_fit(positions: TensorInfo, queryIn: TensorInfo, sources: Array) -> None:
    shape = [int(sources.max()) + 1, queryIn.shape[0]]
    if positions.size < shape[0] * shape[1]:
        raise invalid(f"positions is {positions}; it must hold {shape} values")


def _warn_of_strides(queryIn: TensorInfo, keyIn: TensorInfo, planning: kit.Planning) -> None:
    """A step between rows counts in 32 bytes, and not at all in rope_with_sin_cos_cache_fp32.h."""
    for each in (queryIn, keyIn):
        heeds_rows = each.dtype is not DType.FLOAT and each.strides[0] % 16 == 0
        warn_if_strided(planning, int(heeds_rows), each)


def _warn_of_sections(sources: Array, chip: kit.Chip, planning: kit.Planning) -> None:
    if chip.has_register_kernels and sources[-1] == 3:  # rope_with_sin_cos_cache_base_arch35.h
        left = f"{chip.family} reads three, and leaves the last one's angles undefined"
        planning.warn_of_product(f"mropeSection has four sections; {left}")


@op(
    "aclnnRopeWithSinCosCacheV2",
    "",
    kit.Indices("positions", {DType.INT64}),
    *(Input(name, kit.FLOATS, ranks=[2]) for name in ("queryIn", "keyIn", "cosSinCache")),
    kit.Ints("mropeSection", lengths=(3, 4), optional=True),
    kit.Value("headSize"),
    kit.Bool("isNeoxStyle"),
    kit.Value("cacheMode", choices=(0, 1)),
    Output("queryOut", kit.FLOATS, shape="queryIn"),
    Output("keyOut", kit.FLOATS, shape="keyIn"),
    checks=[
        kit.same_dtype("queryIn", "keyIn", "cosSinCache", "queryOut", "keyOut"),
        kit.not_empty("positions", "queryIn", "keyIn", "cosSinCache"),
        kit.provide("sources", _sources),
        _heads_fit,
        _positions_fit,
        _warn_of_strides,
        _warn_of_sections,
        kit.keeps_format("queryIn", "queryOut"),
        kit.keeps_format("keyIn", "keyOut"),
    ],
    products=kit.A2_AND_A3,
    widens=False,
    may_alias="queryIn keyIn",
    masks="cosSinCache",
)
def rope_with_sin_cos_cache(
    positions: Array,
    queryIn: Array,
    keyIn: Array,
    cosSinCache: Array,
    headSize: int,
    isNeoxStyle: bool,
    sources: Array,
) -> list[Array]:
    """Rotates each head of a query and a key by the angles that a table holds for its position."""
    tokens, angles = len(queryIn), np.arange(sources.size)
    used = positions.ravel()[: (sources.max() + 1) * tokens]
    rows = kit.checked("positions", used, len(cosSinCache)).reshape(-1, tokens)[sources].T
    pairing = Pairing.HALF if isNeoxStyle else Pairing.INTERLEAVE
    columns = np.tile(angles, 2) if isNeoxStyle else np.repeat(angles, 2)
    cos, sin = (
        kit.widened(cosSinCache[rows[:, None, columns], start + columns])
        for start in (0, sources.size)
    )
    return [
        embedded(kit.widened(x).reshape(tokens, -1, headSize), cos, sin, pairing).reshape(x.shape)
        for x in (queryIn, keyIn)
    ]


rope_with_sin_cos_cache.variant(
    "aclnnRopeWithSinCosCache",
    header="aclnn_rope_with_sin_cos_cache.h",
    fixed={"cacheMode": 0},
    products=kit.SINCE_A2,
)
