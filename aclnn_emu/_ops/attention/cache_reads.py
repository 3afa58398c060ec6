"""Gathers the sequences of a paged cache, one after another."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import Pages, from_strips, packed_spans, require_strips
from aclnn_emu._ops.kit import Array, DType, Indices, Input, Output, TensorInfo, op
from aclnn_emu._ops.strided_views import is_dense_from, warn_if_strided

_COMMON = kit.FLOATS | kit.dtypes("INT8 UINT8 INT16 UINT16 INT32 UINT32")
_DTYPES = {"*": _COMMON, "950": _COMMON | kit.dtypes("HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN")}
_DATA = "keyCache", "valueCache", "keyRef", "valueRef"


def _is_tiled(cacheMode: str | None) -> bool:
    if cacheMode not in ("Norm", "PA_NZ"):
        raise kit.refused(f"cacheMode is {cacheMode!r}; allowed: Norm, PA_NZ")
    return cacheMode == "PA_NZ"


def _has_kernel(
    keyCache: TensorInfo, valueCache: TensorInfo, blockTables: TensorInfo, chip: kit.Chip
) -> None:
    """As in gather_pa_kv_cache_def.cpp."""
    key, value = keyCache.dtype, valueCache.dtype
    if not chip.has_register_kernels:
        kit.require_dtype("keyCache", key, kit.HALVES | {DType.INT8}, chip.family)
        kit.require_dtype("blockTables", blockTables.dtype, kit.dtypes("INT32"), chip.family)
    if not (key is DType.FLOAT8_E4M3FN and value in kit.HALVES):
        kit.require_same_dtype(keyCache, valueCache)


def _cache_fits(cache: TensorInfo, rows: TensorInfo, is_tiled: bool, chip: kit.Chip) -> None:
    if rows.rank != (rank := 2 if is_tiled else 3):
        raise kit.refused(f"{rows.name} is {rows}; in this cacheMode it has {rank} dimensions")
    width = math.prod(rows.shape[1:])
    if is_tiled:
        require_strips(cache, width, kit.refused)
    elif math.prod(cache.shape[2:]) != width:
        raise kit.refused(f"{cache.name} is {cache}, but {rows.name} has tokens of {width}")
    elif chip.has_register_kernels and cache.shape[2] != rows.shape[1]:
        raise kit.refused(f"{cache.name} is {cache}, but {rows.name} has {rows.shape[1]} heads")


def _indices_fit(
    blockTables: TensorInfo,
    seqLens: TensorInfo,
    starts: TensorInfo | None,
    isSeqLensCumsum: bool,
    chip: kit.Chip,
) -> None:
    batch = blockTables.shape[0]
    if starts and starts.size >= batch and not chip.has_register_kernels:
        starts = None  # gather_pa_kv_cache_tiling.cpp does not look at its shape
    for each, size in ((seqLens, batch + isSeqLensCumsum), (starts, batch)):
        if each and each.shape != (size,):
            raise kit.refused(f"{each.name} is {each}; with {batch} sequences it must be [{size}]")


def _table_is_used(blockTables: TensorInfo, chip: kit.Chip) -> None:
    if not blockTables.size and chip.has_register_kernels:
        raise kit.refused(f"blockTables is {blockTables}; it needs a sequence, and a block for it")
    kit.stop_if_empty(blockTables)


def _halves_agree(
    keyCache: TensorInfo,
    valueCache: TensorInfo,
    keyRef: TensorInfo,
    valueRef: TensorInfo,
    is_tiled: bool,
    chip: kit.Chip,
) -> None:
    axis = 2 if is_tiled else 1
    if keyCache.shape[axis] != valueCache.shape[axis]:
        given = f"keyCache is {keyCache} and valueCache is {valueCache}"
        raise kit.refused(f"{given}; their blocks must have as many tokens")
    if chip.has_register_kernels and keyRef.shape[:-1] != valueRef.shape[:-1]:
        given = f"keyRef is {keyRef} and valueRef is {valueRef}"
        raise kit.refused(f"{given}; on {chip.family} only their last sizes may differ")


def _are_views(*tensors: TensorInfo, is_tiled: bool, planning: kit.Planning) -> bool:
    """Whether a kernel gets them as they lie, with no copy back: aclnn_gather_pa_kv_cache.cpp."""
    is_strided = not all(each.is_contiguous for each in tensors)
    if is_strided and all(is_dense_from(1 if is_tiled else -1, each) for each in tensors):
        return True
    kit.note_copy_onto_itself(planning, *tensors[2:])
    return False


def _warn_of_early_kernels(
    *tensors: TensorInfo,
    are_views: bool,
    is_tiled: bool,
    isSeqLensCumsum: bool,
    planning: kit.Planning,
) -> None:
    caches, results, chip = tensors[:2], tensors[2:], planning.chip
    if chip.has_register_kernels:
        return
    if are_views:
        warn_if_strided(planning, 0 if is_tiled else 1, *caches)
        warn_if_strided(planning, 0, *results)
    if is_tiled and isSeqLensCumsum:  # gather_pa_kv_cache_nz.h
        read = f"in PA_NZ, {chip.family} reads the first sum before it has loaded seqLens"
        planning.warn_of_product(f"isSeqLensCumsum is true; {read}")
    for each in results:
        if math.prod(each.shape[1:]) * each.dtype.itemsize % 32:  # gather_pa_kv_cache_nd.h
            copied = f"{chip.family} copies whole multiples of 32 bytes, which a token is not"
            planning.warn_of_product(f"{each.name} is {each}; {copied}")


@op(
    "aclnnGatherPaKvCache",
    "",
    *(Input(name, _DTYPES, ranks=[4]) for name in ("keyCache", "valueCache")),
    Indices("blockTables", ranks=[2]),
    Indices("seqLens", ranks=[1]),
    *(Output(name, _DTYPES, ranks=(2, 3)) for name in ("keyRef", "valueRef")),
    Indices("seqOffsetOptional", optional=True, alias="starts"),
    kit.Text("cacheMode", "char *"),
    kit.Bool("isSeqLensCumsum"),
    checks=[
        *(kit.same_dtype(f"{each}Cache", f"{each}Ref") for each in ("key", "value")),
        kit.same_dtype("blockTables", "seqLens", "starts"),
        *kit.in_kernel(_has_kernel),
        kit.provide("is_tiled", _is_tiled),
        *(kit.given(_cache_fits, f"{each}Cache", f"{each}Ref") for each in ("key", "value")),
        _indices_fit,
        _halves_agree,
        _table_is_used,
        kit.provide("are_views", kit.given(_are_views, *_DATA)),
        kit.given(_warn_of_early_kernels, *_DATA),
    ],
    skips_if_empty="keyCache valueCache keyRef valueRef",
    copies="keyCache valueCache",
    usual_checks=False,
    direct=True,
    products=kit.SINCE_A2,
)
def gather_from_pages(
    keyCache: Array,
    valueCache: Array,
    blockTables: Array,
    seqLens: Array,
    keyRef: Array,
    valueRef: Array,
    starts: Array | None,
    isSeqLensCumsum: bool,
    keyCache_info: TensorInfo,
    valueCache_info: TensorInfo,
    keyRef_info: TensorInfo,
    valueRef_info: TensorInfo,
    is_tiled: bool,
    chip: kit.Chip,
    launch: kit.Launch,
) -> None:
    """Copies the keys and values of each sequence out of a paged cache, end to end."""
    room = min(len(keyRef), len(valueRef))
    given = kit.checked("seqLens", seqLens, 1 << 31)
    edges = given if isSeqLensCumsum else np.r_[0, given.cumsum()]
    if chip.has_register_kernels:  # it stops at the last row: gather_pa_kv_cache_nd_arch35.h
        edges = np.minimum(edges, room)
    spans = packed_spans("seqLens", edges, room)
    starts = 0 * edges if starts is None else starts.ravel()[: len(spans)]
    skipped = kit.checked("seqOffsetOptional", starts, 1 << 31)
    if is_tiled and not chip.has_register_kernels and skipped.any():
        launch.warn_of_product(  # gather_pa_kv_cache_nz.h does not divide by the block's size
            f"seqOffsetOptional is not 0; in PA_NZ, {chip.family} counts it in blocks, not tokens"
        )
    launch.narrow("blockTables", None)  # a short sequence's row may end in anything
    for cache, info, out, out_info in (
        (keyCache, keyCache_info, keyRef, keyRef_info),
        (valueCache, valueCache_info, valueRef, valueRef_info),
    ):
        source = Pages(info, from_strips(cache) if is_tiled else cache, launch)
        target = Pages(out_info, out[None], launch)
        size = source.block_size
        for batch, span in enumerate(spans):
            # An offset counts in whole blocks: gather_pa_kv_cache_nd.h
            positions = np.arange(len(span)) + skipped[batch] // size * size
            slots = source.slots(f"blockTables[{batch}]", blockTables[batch], positions)
            target.write(np.arange(span.start, span.stop), source.read(slots))
        source.report()
        target.report()
