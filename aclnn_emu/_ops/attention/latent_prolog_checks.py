"""The modes of aclnnMlaProlog and its versions, and the tensors that each mode takes."""

import math
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import require_dense_from
from aclnn_emu._ops.attention.sparse_batch import require_like_nd
from aclnn_emu._ops.attention.tile_rows import LATENT, ROPE, ROW_BYTES, TILE
from aclnn_emu._ops.experts.limits import ARGUMENTS, TILING
from aclnn_emu._ops.kit import DType, Shape, TensorInfo
from aclnn_emu._ops.microscaling.scales import BLOCK
from aclnn_emu._ops.quantization.operands import as_matrices

PLAIN, PARTLY, IN_INT8, IN_MX, IN_FLOAT8, IN_HIFLOAT8 = range(6)  # weightQuantMode
BY_TENSOR, BY_CHANNEL, BY_TILE = range(1, 4)  # kvCacheQuantMode
_BF16, _INT8, _FLOAT, _E4M3 = DType.BF16, DType.INT8, DType.FLOAT, DType.FLOAT8_E4M3FN
_NARROW = _BF16, _INT8, _INT8, _E4M3, _E4M3, DType.HIFLOAT8  # by weightQuantMode
_CACHE_MODES = "PA_BSND", "PA_NZ", "PA_BLK_BSND", "PA_BLK_NZ", "BSND", "TND"
_HIDDEN = *range(1024, 7169, 1024), 7680, 8192
_LARGEST_BATCH = 65536
_WEIGHTS = "w_dq", "w_uq", "w_dkv"
_OUTPUTS = "query", "query_rope", "query_scale", "normal", "normal_scale"
_INPUTS = (
    "x w_dq w_uq w_uk w_dkv gamma_q gamma_kv sin cos kv_cache kr_cache index x_scale dq_scale "
    "uq_scale dkv_scale kv_scale kr_scale smoothing ends clip"
)
_MAY_BE_NULL = "smoothing", "normal"
_MAY_BE_EMPTY = "kr_cache", "sin", "cos"  # in a mode that has no use for them
_Wanted = dict[str, tuple[DType, Shape | None]]  # by alias; any other tensor must be null


class Scheme(NamedTuple):
    weights: int
    cache: int
    layout: str

    @property
    def narrow(self) -> DType:
        """Of weightUqQr, and of what it multiplies."""
        return _NARROW[self.weights]

    @property
    def cache_dtypes(self) -> tuple[DType, DType]:
        return self.narrow if self.cache else _BF16, _INT8 if self.cache == BY_CHANNEL else _BF16


def _among(name: str, value: object, *allowed: object) -> None:
    TILING.require(value in allowed, f"{name} is {value}; allowed: {', '.join(map(str, allowed))}")


def angles_of_v3(x: TensorInfo, sin: TensorInfo, cos: TensorInfo) -> tuple[bool, TensorInfo | None]:
    """V3 has no doRope. It leaves out the rotation, and ropeCos, if ropeSin is empty."""
    if sin.size or not cos.size:
        return bool(sin.size), cos
    TILING.shape(cos, (*x.shape[:-1], ROPE))
    return False, None


def has_angles(sin: TensorInfo | None, cos: TensorInfo | None, doRope: bool) -> None:
    """Even without tokens: aclnn_mla_prolog_v4_weight_nz.cpp."""
    if doRope:
        kit.require_not_empty(sin, cos)


def stated_scheme(
    weightQuantMode: int,
    kvCacheQuantMode: int,
    queryQuantMode: int,
    ckvkrRepoMode: int,
    quantScaleRepoMode: int,
    tileSize: int,
    cache_mode: str | None,
    chip: kit.Chip,
) -> Scheme:
    weights, cache, layout = (
        weightQuantMode,
        kvCacheQuantMode,
        "PA_BSND" if cache_mode is None else cache_mode,
    )
    _among("weightQuantMode", weights, *range(len(_NARROW) if chip.has_register_kernels else IN_MX))
    quantised = (BY_CHANNEL if weights == PARTLY else BY_TENSOR, BY_TILE) if weights else ()
    _among("for these weights, kvCacheQuantMode", cache, 0, *quantised)
    _among("for this cache, queryQuantMode", queryQuantMode, int(cache == BY_TENSOR))
    _among("for this cache, ckvkrRepoMode", ckvkrRepoMode, int(cache == BY_TILE))
    _among("for this cache, quantScaleRepoMode", quantScaleRepoMode, int(cache == BY_TILE))
    _among("tileSize", tileSize, TILE)
    layouts = ("PA_BSND", "BSND", "TND") if cache == BY_TILE else _CACHE_MODES
    _among("cacheModeOptional", layout, *layouts)
    return Scheme(weights, cache, layout)


def implied_scheme(
    x: TensorInfo, w_uq: TensorInfo, kv_cache: TensorInfo, cache_mode: str | None
) -> Scheme:
    """The first two versions go by the dtypes."""
    _among("cacheModeOptional", layout := cache_mode or "null", *_CACHE_MODES[:2])
    weights = IN_INT8 if x.dtype is _INT8 else PARTLY if w_uq.dtype is _INT8 else PLAIN
    cache = BY_CHANNEL if weights == PARTLY else BY_TENSOR
    return Scheme(weights, cache if weights and kv_cache.dtype is _INT8 else 0, layout)


def _as_matrix(weight: TensorInfo, planning: kit.Planning) -> TensorInfo:
    """Programs describe it by its own shape, or by that of its tiles."""
    TILING.format(weight, "FRACTAL_NZ")
    if len(tiles := TILING.rank(weight, 2, 4)) == 4:
        TILING.shape(weight, (*tiles[:2], 16, kit.usual_width(weight.dtype.bits)))
        shape = tiles[1] * tiles[2], tiles[0] * tiles[3]
        view = shape, kit.row_major(shape), weight.offset
        weight = TensorInfo(weight.name, kit.Layout(*view, weight.dtype, weight.format, tiles))
    return as_matrices(weight, planning=planning)


def _sizes_fit(x: TensorInfo, w_dq: TensorInfo, w_uk: TensorInfo, is_early: bool) -> None:
    heads, width, _ = TILING.rank(w_uk, 3)
    _among("the hidden size", TILING.rank(x, 2, 3)[-1], *_HIDDEN)
    _among("the number of columns of weightDq", w_dq.shape[1], 1536, *[2048] * (not is_early))
    _among("the size of a head in weightUk", width, 128, *[192] * (not is_early))
    TILING.within("the number of heads", heads, 1, 128)
    TILING.within("the batch", x.shape[0] if x.rank == 3 else 0, 0, _LARGEST_BATCH)
    if is_early:
        _among("the number of heads", heads, *(2**power for power in range(8)))


def _caches(
    x: TensorInfo, kv_cache: TensorInfo, ends: TensorInfo | None, scheme: Scheme, is_early: bool
) -> _Wanted:
    wanted: _Wanted = {}
    slots = tokens = x.shape[:-1]
    if scheme.layout.startswith("PA"):
        slots = TILING.rank(kv_cache, 4)[:2]
        _among("the size of a block modulo 16", slots[1] % 16, 0)
        TILING.within("the size of a block", slots[1], 16, 1024)
        wanted["index"] = DType.INT64, tokens
    else:
        TILING.rank(x, len(scheme.layout) - 1)
    if "BLK" in scheme.layout and x.rank == 2:
        TILING.within("the batch", ends.size if ends else 0, 0, _LARGEST_BATCH)
        wanted |= {"index": (DType.INT64, None), "ends": (DType.INT32, (ends.size if ends else 0,))}
    elif "BLK" in scheme.layout:
        wanted["index"] = DType.INT64, (tokens[0], -(-tokens[1] // slots[1]))
    latent, rope = scheme.cache_dtypes
    if scheme.cache == BY_TILE:
        return wanted | {"kv_cache": (latent, (*slots, 1, ROW_BYTES))}
    # Before V3, mla_prolog_tiling_check.cpp lets a row be wider than what is written.
    width = max(kv_cache.shape[-1], LATENT) if is_early and scheme.layout == "PA_BSND" else LATENT
    return wanted | {
        "kv_cache": (latent, (*slots, 1, width)),
        "kr_cache": (rope, (*slots, 1, ROPE)),
    }


def _factors(scheme: Scheme, count: int, shapes: list[Shape], is_early: bool) -> _Wanted:
    """`shapes` are those of the three weights."""
    names, (hidden, rank) = ("dq_scale", "uq_scale", "dkv_scale"), shapes[0]
    factors: dict[str, Shape]
    if is_mx := scheme.weights == IN_MX:
        factors = {name: (n, k // BLOCK) for name, (k, n) in zip(names, shapes, strict=True)}
        factors |= {"x_scale": (count, hidden // BLOCK), "normal_scale": (count, rank // BLOCK)}
    else:
        factors = {name: (1, n) for name, (_, n) in zip(names, shapes, strict=True)}
        factors |= {"x_scale": (count, 1), "normal_scale": (count, 1), "smoothing": (1, rank)}
    kept = {PLAIN: (), PARTLY: ("uq_scale", "normal_scale", "smoothing")}.get(
        scheme.weights, factors
    )
    wanted: _Wanted = {x: (DType.FLOAT8_E8M0 if is_mx else _FLOAT, factors[x]) for x in kept}
    if scheme.cache == BY_CHANNEL:
        wanted |= {"kv_scale": (_FLOAT, (1, LATENT)), "kr_scale": (_FLOAT, (1, ROPE))}
    elif scheme.cache == BY_TENSOR:
        wanted["kv_scale"] = _FLOAT, (1, LATENT) if is_early else (1,)
    elif scheme.cache == BY_TILE and scheme.narrow is _INT8:
        wanted["clip"] = _FLOAT, (1,)
    return wanted


def _wanted(
    x: TensorInfo,
    w_dq: TensorInfo,
    w_uk: TensorInfo,
    kv_cache: TensorInfo,
    ends: TensorInfo | None,
    normal: TensorInfo | None,
    doRope: bool,
    scheme: Scheme,
    is_early: bool,
) -> _Wanted:
    (*tokens, hidden), rank, (heads, width, _) = x.shape, w_dq.shape[1], w_uk.shape
    count, outer = math.prod(tokens), scheme.narrow if scheme.weights > PARTLY else _BF16
    shapes: list[Shape] = [(hidden, rank), (rank, heads * (width + ROPE)), (hidden, LATENT + ROPE)]
    wanted = _caches(x, kv_cache, ends, scheme, is_early)
    wanted |= _factors(scheme, count, shapes, is_early)
    wanted |= {
        "x": (outer, x.shape),
        "w_dq": (outer, shapes[0]),
        "w_uq": (scheme.narrow, shapes[1]),
        "w_dkv": (outer, shapes[2]),
        "w_uk": (_BF16, (heads, width, LATENT)),
        "gamma_q": (_BF16, (rank,)),
        "gamma_kv": (_BF16, (LATENT,)),
        "query": (outer if scheme.cache == BY_TENSOR else _BF16, (*tokens, heads, LATENT)),
        "query_rope": (_BF16, (*tokens, heads, ROPE)),
        "normal": (scheme.narrow, (*tokens, rank)),
    }
    if doRope:
        wanted["sin"] = wanted["cos"] = _BF16, (*tokens, ROPE)
    if scheme.cache == BY_TENSOR:
        wanted["query_scale"] = _FLOAT, (count, heads, 1)
    if not normal:
        wanted.pop("normal_scale", None)
    return wanted


def _as_wanted(
    alias: str, tensor: TensorInfo | None, wanted: _Wanted, is_early: bool, planning: kit.Planning
) -> TensorInfo | None:
    """None for a placeholder."""
    name = planning.name_of(alias)
    if alias not in wanted:
        is_spare = is_early and alias == "query_scale"  # torch_npu always passes one
        is_absent = not tensor or (alias in _MAY_BE_EMPTY and not tensor.size)
        TILING.require(is_spare or is_absent, f"this mode takes no {name}")
        TILING.shape(tensor if alias in ("sin", "cos") else None, (0,))
        return None
    if tensor or alias not in _MAY_BE_NULL:
        (dtype, shape), tensor = wanted[alias], TILING.present(tensor, name, "in this mode")
        require_like_nd(None if alias in _WEIGHTS else tensor)
        TILING.dtype(tensor, [dtype], "in this mode")
        TILING.shape(tensor, shape or (tensor.size,))
    return tensor


def _spare_cache(kr_cache: TensorInfo, scheme: Scheme, chip: kit.Chip) -> None:
    """Though empty, it picks the kernel: mla_prolog_v3_def.cpp."""
    if scheme.cache == BY_TILE:
        takes_int8 = scheme.weights == PARTLY or not chip.has_register_kernels
        ARGUMENTS.dtype(kr_cache, [_BF16, *[_INT8] * takes_int8], "in this mode")
        if chip.has_register_kernels:
            TILING.rank(kr_cache, 1, 3, 4)


def _warn_of_empty_cache(kv_cache: TensorInfo, scheme: Scheme, planning: kit.Planning) -> None:
    if not kv_cache.size and (scheme.weights, scheme.cache) == (IN_INT8, BY_TILE):
        # mla_prolog_template_tiling_key.h
        planning.warn_of_product("kvCacheRef is empty; in this mode a card has no kernel for that")


def _dense_blocks(kv_cache: TensorInfo, kr_cache: TensorInfo | None, is_early: bool) -> None:
    """Since V3 the caches are not copied, and mla_prolog_tiling.cpp heeds only the first stride."""
    if kv_cache.size and not is_early:
        require_dense_from(1, kv_cache, kr_cache)


def of_tensors(absent: Collection[str] = ()) -> list[kit.Function]:
    """`absent` are those that a version lacks."""
    outputs = [each for each in _OUTPUTS if each not in absent]
    tensors = [each for each in _INPUTS.split() if each not in absent] + outputs
    return [
        kit.done_if_all_empty("kv_cache", "kr_cache", *outputs),
        _spare_cache,
        *(kit.provide(alias, kit.given(_as_matrix, alias)) for alias in _WEIGHTS),
        _sizes_fit,
        kit.provide("wanted", _wanted),
        *(kit.provide(x, kit.given(partial(_as_wanted, x), x)) for x in tensors),
        *kit.in_tiling(_dense_blocks),
        kit.done_if_empty("x"),
        _warn_of_empty_cache,
        kit.provide("kv_cache", lambda kv_cache: kv_cache.as_bits()),
        kit.provide("kr_cache", lambda kr_cache: kr_cache and kr_cache.as_bits()),
    ]
