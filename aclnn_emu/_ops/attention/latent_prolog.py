"""All that latent attention does to a token before the attention itself: aclnnMlaProlog."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention import latent_prolog_checks as checks
from aclnn_emu._ops.attention import tile_rows
from aclnn_emu._ops.attention.latent_prolog_checks import BY_TENSOR, BY_TILE, IN_MX, Scheme
from aclnn_emu._ops.attention.paging import packed_spans, scattered
from aclnn_emu._ops.attention.rotary import Pairing, embedded
from aclnn_emu._ops.attention.tile_rows import LATENT, as_bytes, from_bytes
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op
from aclnn_emu._ops.microscaling import scales as mx
from aclnn_emu._ops.norm.rms import rms_normalized
from aclnn_emu._ops.quantization import casts
from aclnn_emu._ops.quantization.products import dequantized, exact_product, expanded_product

_BF16, _FLOAT = kit.dtypes("BF16"), kit.dtypes("FLOAT")
_EARLY = kit.dtypes("BF16 INT8")
_VALUES = {"*": _EARLY, "950": _EARLY | kit.dtypes("FLOAT8_E4M3FN HIFLOAT8")}
_SINCE_V3 = "ends", "clip", "normal", "normal_scale"
_SCALES = {"*": _FLOAT, "950": _FLOAT | mx.E8M0}
_SPLIT_TOKENS, _SPLIT_HIDDEN, _SPLIT_HEADS = 8192, (7168, 7680), 128  # mla_prolog_tiling.cpp


def _product(
    x: Array, x_scale: Array | None, weight: kit.Matrices, scale: Array | None, scheme: Scheme
) -> Array:
    if scheme.weights == IN_MX and x_scale is not None and scale is not None:
        return expanded_product(x * x_scale.repeat(mx.BLOCK, 1), weight, scale.T, None, mx.BLOCK)
    sums = exact_product(x, weight) if x.dtype == np.int8 else expanded_product(x, weight)
    return dequantized(sums, None, scale, x_scale)


def _narrowed(values: Array, scheme: Scheme) -> tuple[Array, Array | None]:
    """As the second product takes them, and their scales."""
    dtype, scales = scheme.narrow, None
    if scheme.weights == IN_MX:
        values, scales = mx.quantized(kit.rounded(values, DType.BF16), mx.Recipe(dtype))
    elif scheme.weights:
        values, scales = casts.dynamic(values, dtype)
    if dtype is not DType.INT8:
        values = from_bytes(as_bytes(values, dtype), dtype)
    return values, None if scales is None else scales.reshape(len(values), -1)


def _rotated(values: Array, cos: Array | None, sin: Array | None) -> Array:
    """Of [tokens, heads, width]."""
    if cos is None or sin is None:
        return values
    cos, sin = (kit.widened(each).reshape(len(values), 1, -1) for each in (cos, sin))
    return embedded(values, cos, sin, Pairing.INTERLEAVE_HALF)


def _encoded(values: Array, scale: Array | None, dtype: DType) -> Array:
    return as_bytes(values if scale is None else casts.saturated(values * scale, dtype), dtype)


def _slots(index: Array | None, ends: Array | None, count: int, size: int, layout: str) -> Array:
    if index is None or "BLK" not in layout:
        return np.arange(count) if index is None else index.ravel()
    # The last sequence takes all that is left, whatever its end: kernel_mla_prolog_split_n_arch35.h
    inner = np.arange(0, count, count // len(index))[1:] if ends is None else ends[:-1]
    spans = packed_spans("actualSeqLenOptional", np.r_[0, inner.clip(max=count), count], count)
    within = np.array([at % size for span in spans for at in range(len(span))], np.int64)
    entries = (within == 0).cumsum() - 1
    if entries[-1] >= index.size:
        wanted = f"need {entries[-1] + 1} blocks, but cacheIndexOptional has {index.size}"
        raise kit.device_error(f"the sequences of actualSeqLenOptional {wanted}")
    return np.asarray(index.ravel()[entries] * size + within)


def _warn_of_joined_sequences(
    x: Array, heads: int, ends: Array, size: int, launch: kit.Launch
) -> None:
    """With MX weights, these sizes run kernel_mla_prolog_split_m.h, which skips the first end."""
    is_split = len(x) >= _SPLIT_TOKENS and x.shape[1] in _SPLIT_HIDDEN and heads == _SPLIT_HEADS
    if is_split and ends.size > 1 and ends[0] % size and ends[1] > ends[0]:
        given = f"actualSeqLenOptional[0] is {ends[0]}, inside a block of {size}"
        launch.warn_of_product(
            f"{given}; at these sizes a card caches the first two sequences as one"
        )


def _optional(name: str, dtypes: kit.DTypes, alias: str) -> Input:
    return Input(f"{name}Optional", dtypes, optional=True, promotes=False, coded=True, alias=alias)


def _result(name: str, dtypes: kit.DTypes | None, alias: str) -> Output:
    is_optional = name.endswith("Optional")
    return Output(name, dtypes, const=True, coded=True, optional=is_optional, alias=alias)


def _angles(*, optional: bool) -> list[Input]:
    return [Input(f"rope{x}", _BF16, optional=optional, alias=x.lower()) for x in ("Sin", "Cos")]


_OPERANDS = (
    Input("tokenX", _VALUES, promotes=False, coded=True, alias="x"),
    kit.Weight("weightDq", _VALUES, alias="w_dq"),
    kit.Weight("weightUqQr", _VALUES, alias="w_uq"),
    Input("weightUk", _BF16, alias="w_uk"),
    kit.Weight("weightDkvKr", _VALUES, alias="w_dkv"),
    Input("rmsnormGammaCq", _BF16, alias="gamma_q"),
    Input("rmsnormGammaCkv", _BF16, alias="gamma_kv"),
)
_CACHES = (
    kit.InOut("kvCacheRef", _VALUES, promotes=False, alias="kv_cache"),
    kit.InOut("krCacheRef", promotes=False, alias="kr_cache"),
)
_FACTORS = (
    _optional("dequantScaleX", _SCALES, "x_scale"),
    _optional("dequantScaleWDq", _SCALES, "dq_scale"),
    _optional("dequantScaleWUqQr", _SCALES, "uq_scale"),
    _optional("dequantScaleWDkvKr", _SCALES, "dkv_scale"),
    _optional("quantScaleCkv", _FLOAT, "kv_scale"),
    _optional("quantScaleCkr", _FLOAT, "kr_scale"),
    _optional("smoothScalesCq", _FLOAT, "smoothing"),
)
_SETTINGS = (
    kit.Real("rmsnormEpsilonCq"),
    kit.Real("rmsnormEpsilonCkv"),
    kit.Text("cacheModeOptional", "char *", alias="cache_mode"),
)
_QUERIES = (
    _result("queryOut", _VALUES, "query"),
    _result("queryRopeOut", _BF16, "query_rope"),
    _result("dequantScaleQNopeOutOptional", _FLOAT, "query_scale"),
)
_NORMALS = (
    _result("queryNormOutOptional", _VALUES, "normal"),
    _result("dequantScaleQNormOutOptional", _SCALES, "normal_scale"),
)


@op(
    "aclnnMlaPrologV4WeightNz",
    "",
    *_OPERANDS,
    *_angles(optional=True),
    *_CACHES,
    _optional("cacheIndex", {DType.INT64}, "index"),
    *_FACTORS,
    _optional("actualSeqLen", {DType.INT32}, "ends"),
    _optional("kNopeClipAlpha", _FLOAT, "clip"),
    *_SETTINGS,
    *(kit.Value(f"{each}QuantMode") for each in ("weight", "kvCache", "query")),
    *map(kit.Value, ("ckvkrRepoMode", "quantScaleRepoMode", "tileSize")),
    kit.Real("qcQrScale"),
    kit.Real("kcScale"),
    kit.Bool("doRope"),
    *_QUERIES,
    *_NORMALS,
    checks=[kit.provide("scheme", checks.stated_scheme), checks.has_angles, *checks.of_tensors()],
    fixed={"is_early": False},
    widens=False,
    products=kit.SINCE_A2,
)
def mla_prolog(
    x: Array,
    w_dq: kit.Matrices,
    w_uq: kit.Matrices,
    w_uk: Array,
    w_dkv: kit.Matrices,
    gamma_q: Array,
    gamma_kv: Array,
    sin: Array | None,
    cos: Array | None,
    kv_cache: Array,
    kr_cache: Array | None,
    index: Array | None,
    x_scale: Array | None,
    dq_scale: Array | None,
    uq_scale: Array | None,
    dkv_scale: Array | None,
    kv_scale: Array | None,
    kr_scale: Array | None,
    smoothing: Array | None,
    ends: Array | None,
    clip: Array | None,
    rmsnormEpsilonCq: float,
    rmsnormEpsilonCkv: float,
    qcQrScale: float,
    kcScale: float,
    kv_cache_info: TensorInfo,
    kr_cache_info: TensorInfo,
    scheme: Scheme,
    launch: kit.Launch,
) -> list[Array | None]:
    """Projects tokens to queries and latent keys, normalises and rotates, and caches the keys."""
    tokens, x, (heads, width, _) = x.shape[:-1], x.reshape(-1, x.shape[-1]), w_uk.shape
    normal, _ = rms_normalized(
        _product(x, x_scale, w_dq, dq_scale, scheme), gamma_q, rmsnormEpsilonCq
    )
    normal, normal_scale = _narrowed(casts.smoothed(normal * qcQrScale, smoothing), scheme)
    by_head = _product(normal, normal_scale, w_uq, uq_scale, scheme).reshape(len(x), heads, -1)
    query = (by_head[..., :width].swapaxes(0, 1) @ kit.widened(w_uk)).swapaxes(0, 1)
    query_rope, query_scale = _rotated(by_head[..., width:], cos, sin), None
    if scheme.cache == BY_TENSOR and kv_scale is not None:
        kv_scale = kv_scale.ravel()[:1]  # V2 takes a row, of which its kernel reads no more
        query, query_scale = casts.dynamic(query, scheme.narrow)
        query_scale = query_scale[..., None]
        query_rope = query_rope * (kv_scale / query_scale)  # so that one factor restores a score

    latent, rope = np.split(_product(x, x_scale, w_dkv, dkv_scale, scheme), [LATENT], 1)
    latent = rms_normalized(latent, gamma_kv, rmsnormEpsilonCkv)[0] * kcScale
    rope = _rotated(rope[:, None], cos, sin)[:, 0]

    def stored(rows: Array, cache: Array, info: TensorInfo) -> Array:
        view = cache[None] if scheme.layout == "TND" else cache
        slots = _slots(index, ends, len(x), view.shape[1], scheme.layout)
        rows, is_nz = rows.view(cache.dtype), scheme.layout.endswith("NZ")
        new = scattered("cacheIndex", slots, rows, info, view[..., : rows.shape[1]], is_nz, launch)
        return new if is_nz else cache

    if scheme.weights == IN_MX and ends is not None and kv_cache.size:
        _warn_of_joined_sequences(x, heads, ends, kv_cache.shape[1], launch)
    caches: list[Array | None] = [None, None]
    if kv_cache.size and scheme.cache == BY_TILE:
        caches[0] = stored(
            tile_rows.packed(latent, rope, scheme.narrow, clip), kv_cache, kv_cache_info
        )
    elif kv_cache.size and kr_cache is not None:
        latent_rows, rope_rows = map(
            _encoded, (latent, rope), (kv_scale, kr_scale), scheme.cache_dtypes
        )
        caches = [
            stored(latent_rows, kv_cache, kv_cache_info),
            stored(rope_rows, kr_cache, kr_cache_info),
        ]
    query, query_rope, normal = (
        each.reshape(*tokens, *each.shape[1:]) for each in (query, query_rope, normal)
    )
    return [*caches, query, query_rope, query_scale, normal, normal_scale]


mla_prolog.variant(
    "aclnnMlaPrologV3WeightNz",
    *_angles(optional=False),
    header="aclnn_mla_prolog_v3_weight_nz.h",
    fixed={"doRope": True},
    checks=[kit.provide(("doRope", "cos"), checks.angles_of_v3), *mla_prolog.options["checks"]],
).variant(
    "aclnnMlaPrologV2WeightNz",
    header="aclnn_mla_prolog_v2_weight_nz.h",
    parameters=[
        *_OPERANDS,
        *_angles(optional=False),
        kit.Indices("cacheIndex", {DType.INT64}, alias="index"),
        *_CACHES,
        *_FACTORS,
        *_SETTINGS,
        *_QUERIES,
        *_NORMALS,
    ],
    checks=[
        kit.only_on(kit.A2_AND_A3, status=kit.Status.RUNTIME_ERROR),
        kit.provide("scheme", checks.implied_scheme),
        *checks.of_tensors(_SINCE_V3),
    ],
    fixed={
        **dict.fromkeys(_SINCE_V3),
        **{"qcQrScale": 1.0, "kcScale": 1.0, "is_early": True},
    },
    products=kit.A2_AND_A3,
).variant(
    "aclnnMlaProlog",
    Input("tokenX", _BF16, promotes=False, alias="x"),
    header="aclnn_mla_prolog.h",
    fixed={"query_scale": None},
)
