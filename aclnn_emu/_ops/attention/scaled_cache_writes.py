"""Writes FP8 keys and values, and a scale for each head of a key, into paged caches."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import Pages
from aclnn_emu._ops.experts.limits import FLOAT, TILING
from aclnn_emu._ops.kit import Array, InOut, Input, TensorInfo, op
from aclnn_emu._ops.microscaling.scales import FLOAT8

_CACHES = "keys", "values", "scales"


def _done_if_empty(*tensors: TensorInfo) -> None:
    """If none of the three caches can get anything."""
    if not any(
        rows.size and cache.size for rows, cache in zip(tensors[:3], tensors[3:], strict=True)
    ):
        raise kit.NothingToDo


def _shapes_fit(
    key: TensorInfo,
    value: TensorInfo,
    keys: TensorInfo,
    values: TensorInfo,
    slotMapping: TensorInfo,
    keyScale: TensorInfo,
    scales: TensorInfo,
) -> None:
    (tokens, heads, width), (blocks, _, size, _) = key.shape, TILING.rank(keys, 4)
    # The values may have room to spare: scatter_pa_kv_cache_with_k_scale_tiling.cpp
    TILING.shape(value, (max(tokens, value.shape[0]), heads, value.shape[2]))
    count, _, room, _ = TILING.rank(values, 4)
    TILING.shape(values, (count, heads, max(size, room), value.shape[2]))
    TILING.shape(slotMapping, (tokens,))
    TILING.shape(keyScale, (tokens, heads))
    for cache, last in (keys, width), (scales, 1):
        TILING.shape(cache, (blocks, heads, size, last))


def _copies_caches(*tensors: TensorInfo, keyScale: TensorInfo, planning: kit.Planning) -> None:
    """Unless the kernel gets them as they lie: aclnn_scatter_pa_kv_cache_with_k_scale.cpp."""
    is_dense = all(each.is_contiguous for each in (*tensors, keyScale))
    if is_dense or any(each.strides[-1] != 1 for each in tensors):
        kit.note_copy_onto_itself(planning, *tensors[2:])


def _warn_of_layout(layout: str | None, planning: kit.Planning) -> None:
    if layout and layout != "BNBD":  # scatter_pa_kv_cache_with_k_scale_tiling.cpp never reads it
        message = f"cacheLayoutOptional is {layout!r}; a card takes every layout as BNBD"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnScatterPaKvCacheWithKScale",
    "",
    *(Input(name, FLOAT8, ranks=[3], promotes=False) for name in ("key", "value")),
    *(InOut(f"{x}CacheRef", FLOAT8, promotes=False, alias=f"{x}s") for x in ("key", "value")),
    kit.Indices("slotMapping", ranks=[1]),
    Input("keyScale", FLOAT, const=False),
    InOut("keyScaleCacheRef", FLOAT, alias="scales"),
    kit.Text("cacheLayoutOptional", "char *", alias="layout"),
    checks=[
        kit.given(_done_if_empty, "key", "value", "keyScale", *_CACHES),
        kit.same_dtype("key", "value", "keys", "values"),
        kit.not_empty("key", "value", "keys"),
        _shapes_fit,
        _warn_of_layout,
        kit.given(_copies_caches, "key", "value", *_CACHES),
    ],
    skips_if_empty="slotMapping",
    masks="key value keyScale",
    widens=False,
    products="950",
)
def scatter_with_scales(
    key: Array,
    value: Array,
    keys: Array,
    values: Array,
    slotMapping: Array,
    keyScale: Array,
    scales: Array,
    keys_info: TensorInfo,
    values_info: TensorInfo,
    scales_info: TensorInfo,
    launch: kit.Launch,
) -> tuple[Array, ...]:
    """Writes FP8 keys, values and the keys' scales to caches of [blocks, N, tokens, D]."""
    for rows, cache, info in (
        (key, keys, keys_info),
        (value[: len(key)], values[:, :, : keys.shape[2]], values_info),
        (keyScale, scales, scales_info),
    ):
        pages = Pages(info, cache.swapaxes(1, 2), launch)
        pages.scatter("slotMapping", slotMapping, rows)
        pages.report()
    return keys, values, scales
