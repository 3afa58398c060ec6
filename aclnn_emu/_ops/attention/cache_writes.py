"""Writes new keys and values into the slots of a paged cache."""

from collections.abc import Callable

import numpy as np

from aclnn_emu._nn import codes
from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import Pages, from_strips, require_strips
from aclnn_emu._ops.kit import Array, DType, Indices, InOut, Input, TensorInfo, op
from aclnn_emu._ops.quantization.casts import FLOAT8
from aclnn_emu._ops.strided_views import is_dense_from, warn_if_strided

_ANY = kit.FLOATS | kit.dtypes(
    "INT8 UINT8 INT16 UINT16 INT32 UINT32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN "
    "FLOAT4_E1M2 FLOAT4_E2M1"
)
_BY_PRODUCT = {"*": kit.dtypes("FLOAT16 BF16 INT8"), "950": _ANY}
_Error = Callable[[str], kit.Failure]
_BUFFER_BYTES = 191 << 10
_LONGEST_STRIP = 65535
_COMPRESSING = "Alibi", "Rope"
_COMPRESSION = (
    Indices("compressLensOptional", optional=True, alias="windows"),
    Indices("compressSeqOffsetOptional", optional=True, alias="offsets"),
    Indices("seqLensOptional", optional=True, alias="lengths"),
)


def _values(
    value: TensorInfo | None, value_cache: TensorInfo | None
) -> tuple[TensorInfo | None, TensorInfo | None]:
    """A cache without dimensions stands for none."""
    if value and not value_cache:
        raise kit.missing("valueCacheRef")
    return (value, value_cache) if value and value_cache and value_cache.rank else (None, None)


def _are_views(
    key: TensorInfo,
    key_cache: TensorInfo,
    value: TensorInfo | None,
    value_cache: TensorInfo | None,
    scatter_mode: str | None,
) -> bool:
    """Whether a kernel gets them as they lie, with no copy back: aclnn_scatter_pa_kv_cache.cpp."""
    if key.rank != 3 or (scatter_mode or "None") != "None":
        return False
    if not value and key.is_contiguous:
        return True
    tensors = [each for each in (key, key_cache, value, value and value_cache) if each]
    if all(each.is_contiguous for each in tensors):
        return False
    if all(each.strides[-1:] == (1,) for each in tensors):
        return True
    lie_apart = is_dense_from(1, key_cache) and not key_cache.is_contiguous
    return lie_apart and all(each.is_contiguous for each in (key, value) if each)


def _order(
    key: TensorInfo, value: TensorInfo | None, cache_mode: str | None, scatter_mode: str | None
) -> str:
    """Of the caches' axes."""
    if cache_mode == "PA_NZ":
        return "NZ"
    kit.require_same_dtype(key, value)
    if cache_mode and cache_mode != "Norm":
        raise kit.refused(f"cacheModeOptional is {cache_mode!r}; allowed: Norm, PA_NZ")
    if scatter_mode in ("Nct", "Omni") or (scatter_mode in _COMPRESSING and key.rank == 3):
        raise kit.left_out(f"the scatter mode {scatter_mode} for a key of {key.rank} dimensions")
    if (scatter_mode or "None") not in ("None", "NHSD", *_COMPRESSING):
        allowed = "None, NHSD, Alibi, Rope, Omni, Nct"
        raise kit.refused(f"scatterModeOptional is {scatter_mode!r}; allowed: {allowed}")
    return "BNSD" if scatter_mode == "NHSD" else "BSND"


def _cache_fits(
    rows: TensorInfo | None, cache: TensorInfo | None, key: TensorInfo, order: str, error: _Error
) -> None:
    if not (rows and cache):
        return
    if rows.rank not in (3, 4) or rows.shape[:-1] != key.shape[:-1]:
        raise error(f"{rows.name} is {rows}; it needs 3 or 4 dimensions, and key's but the last")
    if rows.dtype.bits < 8 and (rows.rank == 4 or rows.shape[-1] % 2 or rows.is_transposed):
        raise error(f"{rows.name} is {rows}; it needs 3 dimensions, and heads of whole bytes")
    heads, width = rows.shape[-2] if rows.rank == 3 else 1, rows.shape[-1]
    if order == "NZ" and rows.rank == 3:
        require_strips(cache, heads * width, error)
        if width % cache.shape[-1] or (cache.rank == 5 and cache.shape[1] != heads):
            given = f"{rows.name} is {rows} and {cache.name} is {cache}"
            raise error(f"{given}; in NZ a head is a multiple of 32 bytes, and heads come first")
    elif cache.rank != 4 or [cache.shape[order.find(each)] for each in "ND"] != [heads, width]:
        raise error(f"{cache.name} is {cache}, which is not {order} with {heads} heads of {width}")


def _compression(
    key: TensorInfo,
    windows: TensorInfo | None,
    offsets: TensorInfo | None,
    lengths: TensorInfo | None,
    scatter_mode: str | None,
) -> tuple[TensorInfo | None, ...]:
    """The tensors that the kernel reads: scatter_pa_kv_cache_tiling_arch35.cpp."""
    if key.rank == 3:
        return None, None, None
    return windows, None if scatter_mode == "Alibi" else offsets, lengths


def _indices_fit(
    key: TensorInfo,
    slots: TensorInfo,
    windows: TensorInfo | None,
    offsets: TensorInfo | None,
    lengths: TensorInfo | None,
    order: str,
    error: _Error,
    chip: kit.Chip,
) -> None:
    if key.rank == 3:
        if slots.rank != 1:
            raise error(f"{slots.name} is {slots}; with key {key} a card requires 1 dimension")
        if slots.size > key.shape[0] and not chip.has_register_kernels:
            return  # scatter_pa_kv_cache_tiling.cpp counts the tokens of key
        sizes = [(slots, key.shape[0])]
    elif windows and lengths and order == "BSND":
        count = key.shape[0] * key.shape[2]
        sizes = [(each, count) for each in (slots, windows, offsets) if each]
        sizes.append((lengths, key.shape[0]))
        for each, size in sizes:
            lead = (size,) if each in (offsets, lengths) else key.shape[:3:2]
            if each.shape[: len(lead)] != lead and (offsets or each is not windows):
                raise error(f"{each.name} is {each}; with key {key} it must be {list(lead)}")
    else:
        raise error("a key of 4 dimensions needs compressLensOptional, seqLensOptional and Norm")
    for each, size in sizes:
        if each.size != size:
            raise error(f"{each.name} is {each}; with key {key} it needs {size} values")


def _done_if_empty(
    key: TensorInfo, key_cache: TensorInfo, value: TensorInfo | None, value_cache: TensorInfo | None
) -> None:
    has_values = value and value_cache and value.size and value_cache.size
    if not ((key.size and key_cache.size) or has_values):
        raise kit.NothingToDo


def _block_size(cache: TensorInfo, order: str) -> int:
    return cache.shape[1 if order == "BSND" else -2]


def _caches_agree(
    key: TensorInfo,
    key_cache: TensorInfo,
    value_cache: TensorInfo | None,
    order: str,
    planning: kit.Planning,
) -> None:
    chip = planning.chip
    if not value_cache:
        if chip.has_register_kernels or order != "BSND":
            raise kit.refused(f"value is left out; {chip.family} needs it for a cache in {order}")
        return
    blocks = {(each.shape[0], _block_size(each, order)) for each in (key_cache, value_cache)}
    is_tied = order == "NZ" or not chip.has_register_kernels
    if key_cache.rank == value_cache.rank and len(blocks) == 1:
        return
    given = f"{key_cache.name} is {key_cache} and {value_cache.name} is {value_cache}"
    if key_cache.rank != value_cache.rank or is_tied:
        raise kit.refused(f"{given}; they need the same rank, blocks and tokens in a block")
    if key.rank == 3 and key_cache.shape[1] != value_cache.shape[1]:
        planning.warn_of_product(  # scatter_pa_kv_cache_normal_fully_load.h, and its twins
            f"{given}; {chip.family} finds a slot in both by the size of the first one's blocks"
        )


def _copies_caches(
    key_cache: TensorInfo, value_cache: TensorInfo | None, are_views: bool, planning: kit.Planning
) -> None:
    if not are_views:
        kit.note_copy_onto_itself(planning, key_cache, value_cache)


def _product_takes(
    key: TensorInfo,
    key_cache: TensorInfo,
    value: TensorInfo | None,
    offsets: TensorInfo | None,
    scatter_mode: str | None,
    order: str,
    chip: kit.Chip,
) -> None:
    """As scatter_pa_kv_cache_tiling.cpp and its arch35 twin differ."""
    if chip.has_register_kernels:
        if order == "BNSD":
            raise kit.refused("scatterModeOptional is 'NHSD', which the 950 lacks")
        if scatter_mode == "Rope" and order == "BSND" and not offsets:
            raise kit.refused(
                "scatterModeOptional is 'Rope', which needs compressSeqOffsetOptional"
            )
        return
    room = key_cache.shape[0] * _block_size(key_cache, order)
    if key.rank != 3 or key.shape[0] > room:
        wanted = f"3 dimensions, and no more tokens than the cache's {room} slots"
        raise kit.refused(f"key is {key}; {chip.family} requires {wanted}")
    sizes = [each.shape[2] * each.dtype.itemsize for each in (key, value) if each]
    given = f"key is {key} and value is {value}"
    if value and value.dtype is DType.INT8 and key.dtype is not DType.INT8:
        raise kit.refused(f"{given}; on {chip.family} a value of INT8 needs such a key")
    if order == "NZ" and key_cache.shape[-2] > _LONGEST_STRIP:
        raise kit.refused(
            f"keyCacheRef is {key_cache}; a block has at most {_LONGEST_STRIP} tokens"
        )
    if order == "BNSD" and key.dtype is DType.INT8:  # scatter_pa_kv_cache.cpp
        raise kit.refused(f"{given}; {chip.family} has no kernel for INT8 in the mode NHSD")
    if order == "BNSD" and any(each % 32 for each in sizes):
        raise kit.refused(f"{given}; in BNSD, {chip.family} needs heads of a multiple of 32 bytes")
    if order == "BNSD" and (key.shape[1] > 4095 or key.shape[1] * sum(sizes) > _BUFFER_BYTES):
        raise kit.refused(f"{given}; a token has at most 4095 heads and {_BUFFER_BYTES} bytes")


def _warn_of_strides(
    key: TensorInfo,
    key_cache: TensorInfo,
    value: TensorInfo | None,
    value_cache: TensorInfo | None,
    order: str,
    are_views: bool,
    planning: kit.Planning,
) -> None:
    if not are_views:
        return
    if planning.chip.has_register_kernels:
        for each in filter(None, (key, value)):  # scatter_pa_kv_cache_norm_non_contiguous.h
            if each.shape[1] > 1 and each.strides[1] < each.shape[2]:
                read = f"{planning.chip.family} reads astray if heads overlap"
                planning.warn_of_product(f"{each.name} has strides {list(each.strides)}; {read}")
    else:
        warn_if_strided(planning, 0, key, value)
        steps_over_blocks = value and order == "BSND"  # only scatter_pa_kv_cache_normal.h does
        warn_if_strided(planning, 1 if steps_over_blocks else 0, key_cache, value_cache)


def _can_compress(key: TensorInfo) -> None:
    if key.rank == 4 and key.dtype in FLOAT8:  # scatter_pa_kv_cache_tiling_arch35.cpp
        raise kit.tiling_error(f"key is {key}; in this dtype it needs 3 dimensions")


def _order_of_keys(cache_mode: str | None) -> str:
    """The tiling also takes PA_NZ, for which scatter_pa_cache.cpp has no kernel."""
    if (cache_mode or "Norm") != "Norm":
        raise kit.tiling_error(f"cacheMode is {cache_mode!r}; there is a kernel only for Norm")
    return "BSND"


def _mean(tokens: Array, info: TensorInfo) -> Array:
    """As stored. That of integers is cut towards zero."""
    if info.dtype in kit.CODED:
        return codes.encode(codes.decode(tokens, info.dtype).mean(0, keepdims=True), info.dtype)
    own = kit.numpy_type(info.dtype)
    return np.mean(tokens.view(own), 0, np.float64, keepdims=True).astype(own).view(tokens.dtype)


def _compressed(
    rows: Array,
    info: TensorInfo,
    slots: Array,
    windows: Array,
    offsets: Array | None,
    lengths: Array,
) -> tuple[Array, Array]:
    """Each head keeps its last window; or, with offsets, all but a window, and that one's mean."""
    _, room, heads, _ = rows.shape
    lengths = kit.checked("seqLensOptional", lengths.ravel(), room + 1)
    windows = kit.checked("compressLensOptional", windows.ravel(), room + 1)
    if offsets is not None:
        offsets = kit.checked("compressSeqOffsetOptional", offsets.ravel(), room + 1)
    runs = []
    for at, (slot, window) in enumerate(zip(slots.ravel().tolist(), windows, strict=True)):
        tokens, length = rows[at // heads, :, at % heads], lengths[at // heads]
        if offsets is None:  # the window ends at a fixed slot: scatter_pa_kv_cache_alibi_*.h
            kept = min(window, length)
            runs.append((slot + window - kept, tokens[length - kept : length]))
            continue
        first, middle, last = np.split(tokens, (offsets[at], offsets[at] + window))
        runs.append((slot, first))
        if len(middle):  # an empty window still takes a slot: scatter_pa_kv_cache_rope_fully_load.h
            runs.append((slot + len(first), _mean(middle, info)))
        runs.append((slot + len(first) + 1, last[: max(length - len(first) - window, 0)]))
    places = [np.arange(slot, slot + len(tokens)) for slot, tokens in runs]
    return np.concatenate(places), np.concatenate([tokens for _, tokens in runs])


def _warn_of_last_tokens(
    windows: Array, offsets: Array, lengths: Array, launch: kit.Launch
) -> None:
    ends = offsets.reshape(lengths.size, -1) + windows.reshape(lengths.size, -1)
    if ((ends > 0) & (ends < lengths.reshape(-1, 1))).any():
        launch.warn_of_product(  # scatter_pa_kv_cache_rope_fully_load.h, and its twin
            "tokens follow a compressed window; in their place the 950 stores a sequence's first"
        )


def _slots_of_tokens(
    slots: Array, info: TensorInfo, count: int, order: str, launch: kit.Launch
) -> Array:
    if count < len(slots):
        size = info.dtype.itemsize
        window = (count,), (info.strides[0] * size,)
        launch.narrow(info.name, np.zeros(1, np.int64), *window, itemsize=size, reads=True)
    if order == "BNSD" and (slots[:count] < 0).any():
        launch.warn_of_product(  # scatter_pa_kv_cache_nhsd.h
            "slotMapping has a negative slot; in NHSD a card does not skip it, and writes astray"
        )
    return slots[:count]


_FITS: list[kit.Function] = [
    kit.given(_cache_fits, "key", "key_cache"),
    kit.given(_cache_fits, "value", "value_cache"),
    kit.provide(("windows", "offsets", "lengths"), _compression),
    _indices_fit,
]
_DTYPES = [
    kit.same_dtype("key", "key_cache"),
    kit.same_dtype("value", "value_cache"),
    kit.same_dtype("slots", "windows", "offsets", "lengths"),
]


@op(
    "aclnnScatterPaKvCache",
    "",
    Input("key", _BY_PRODUCT, ranks=(3, 4)),
    InOut("keyCacheRef", _BY_PRODUCT, alias="key_cache"),
    Indices("slotMapping", alias="slots"),
    Input("value", _BY_PRODUCT, ranks=(0, 3, 4), optional=True),
    InOut("valueCacheRef", _BY_PRODUCT, optional=True, alias="value_cache"),
    *_COMPRESSION,
    kit.Text("cacheModeOptional", "char *", alias="cache_mode"),
    kit.Text("scatterModeOptional", "char *", alias="scatter_mode"),
    *(kit.Ints(name, optional=True) for name in ("stridesOptional", "offsetsOptional")),
    checks=[
        *_DTYPES,
        kit.provide("are_views", _are_views),
        kit.provide(("value", "value_cache"), _values),
        _done_if_empty,
        kit.provide("order", _order),
        *_FITS,
        _caches_agree,
        _product_takes,
        _warn_of_strides,
        _copies_caches,
    ],
    fixed={"error": kit.refused},
    copies="key value",
    usual_checks=False,
    direct=True,
    products=kit.SINCE_A2,
    gaps="the scatter modes Nct and Omni; the compression of a key of 3 dimensions",
)
def scatter_into_pages(
    key: Array,
    key_cache: Array,
    slots: Array,
    value: Array,
    value_cache: Array,
    windows: Array,
    offsets: Array,
    lengths: Array,
    slots_info: TensorInfo,
    offsets_info: TensorInfo | None,
    key_cache_info: TensorInfo,
    value_cache_info: TensorInfo | None,
    order: str,
    launch: kit.Launch,
) -> None:
    """Writes each token's key and value into its slot of a paged cache."""
    if key.ndim == 3:
        slots = _slots_of_tokens(slots, slots_info, len(key), order, launch)
    elif offsets_info:
        _warn_of_last_tokens(windows, offsets, lengths, launch)
    for rows, cache, info in (
        (key, key_cache, key_cache_info),
        (value, value_cache, value_cache_info),
    ):
        if info is None:
            launch.unused("value", "valueCacheRef")
            continue
        view = from_strips(cache) if order == "NZ" else np.moveaxis(cache, order.find("S"), 1)
        name, places = "slotMapping", slots.ravel()
        if rows.ndim == 4:
            name = "the slots that follow from slotMapping"
            kept = offsets if offsets_info else None
            places, rows = _compressed(rows, info, slots, windows, kept, lengths)
        pages = Pages(info, view, launch)
        pages.scatter(name, places, rows)
        pages.report()


scatter_into_pages.variant(
    "aclnnScatterPaCache",
    Input("key", _ANY),
    InOut("keyCacheRef", _ANY, alias="key_cache"),
    kit.Text("cacheMode", "char *", alias="cache_mode"),
    header="aclnn_scatter_pa_cache.h",
    checks=[
        *_DTYPES,
        kit.done_if_all_empty("key_cache"),
        kit.provide("order", _order_of_keys),
        *_FITS,
        _can_compress,
        _done_if_empty,
    ],
    fixed=dict.fromkeys(
        ("value", "value_cache", "scatter_mode", "stridesOptional", "offsetsOptional")
    )
    | {"error": kit.tiling_error},
    products="950",
    gaps="",
    summary="Writes each token's key into its slot of a paged cache.",
)
