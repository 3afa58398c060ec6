"""The cache write of latent attention: normalises, rotates, quantises and scatters."""

from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import scattered
from aclnn_emu._ops.attention.rotary import Pairing, embedded
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.norm.rms import rms_normalized
from aclnn_emu._ops.quantization.casts import FLOAT8, affine, saturated

_CACHES = {"*": kit.HALVES | {kit.DType.INT8}, "950": kit.HALVES | FLOAT8 | {kit.DType.INT8}}
_MODES = "Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"
_FLAT = "PA", "PA_BNSD"  # where the size of a block does not matter
_MOST_BROADCAST_SEQUENCES = 4  # for each vector core: kv_rms_norm_rope_cache_base_tiling.cpp
_Optional = TensorInfo | None


def _mode(cache_mode: str | None, planning: kit.Planning) -> str:
    if cache_mode and cache_mode not in _MODES:  # kv_rms_norm_rope_cache_base_tiling.cpp
        given = f"cacheModeOptional is {cache_mode!r}, none of {', '.join(_MODES)}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{given}; a card takes it as Norm")
    return cache_mode if cache_mode in _MODES else "Norm"


def _ignored(tensor: _Optional, planning: kit.Planning) -> _Optional:
    if tensor:
        message = f"{planning.chip.family} ignores {tensor.name} here"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return None


def _heeded_v(kv: TensorInfo, v: _Optional, chip: kit.Chip, planning: kit.Planning) -> _Optional:
    kit.require_shape(v, (*kv.shape[:3], *(v or kv).shape[-1:]))
    return _ignored(v, planning) if chip.has_register_kernels else v


def _heeded_factors(
    cache: TensorInfo,
    scale: _Optional,
    offset: _Optional,
    width: int,
    kv: TensorInfo,
    v: _Optional,
    chip: kit.Chip,
    planning: kit.Planning,
) -> tuple[_Optional, _Optional]:
    """The 950 quantises by the cache's dtype. The earlier products add offsets only with v."""
    for each in scale, offset if chip.has_register_kernels or (scale and v) else None:
        if each and each.size not in (1, kv.shape[1] * width):
            raise invalid(f"{each.name} is {each}; it needs 1 value or 1 a channel of each head")
    if chip.has_register_kernels and cache.dtype in kit.HALVES:
        scale = _ignored(scale, planning)
    adds = scale and (v or chip.has_register_kernels)
    return scale, offset if adds else _ignored(offset, planning)


def _warn_of_shared_angles(
    kv: TensorInfo, cos: TensorInfo, mode: str, is_plain: bool, launch: kit.Launch
) -> None:
    """Of the earlier kernels only kv_rms_norm_rope_cache_b16_mtp.h and its twin broadcast them."""
    product = launch.machine.product
    is_small = kv.shape[0] <= _MOST_BROADCAST_SEQUENCES * product.vector_cores
    broadcasts = is_small and (mode == "Norm" or (mode in _FLAT and is_plain))
    if cos.shape[2] < kv.shape[2] and not (broadcasts or product.chip.has_register_kernels):
        read = f"here {product.chip.family} reads a row for each token, beyond its end"
        launch.warn_of_product(f"cos is {cos} and kv is {kv}; {read}")


def _warn_of_outputs(
    mode: str,
    isOutputKv: bool,
    v: _Optional,
    k_scale: _Optional,
    v_scale: _Optional,
    planning: kit.Planning,
) -> None:
    """kv_rms_norm_rope_cache_regbase_*.h write them in every mode."""
    are_written = planning.chip.has_register_kernels or (v and (k_scale or v_scale))
    if isOutputKv and mode == "Norm" and not are_written:
        left = f"{planning.chip.family} may leave kRopeOut and cKvOut unwritten"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"in the mode Norm, {left}")


def _widths(
    kv: TensorInfo, gamma: TensorInfo, cos: TensorInfo, sin: TensorInfo, v: _Optional
) -> tuple[int, int]:
    """Of what goes into each cache."""
    kit.require_not_empty(kv, gamma, cos, v)
    kit.require_same_shape(cos, sin)
    if kv.rank != 4 or cos.rank != 4 or kit.broadcast(kv.shape[:3], cos.shape[:3]) != kv.shape[:3]:
        raise invalid(f"kv is {kv} and cos is {cos}; both are BNSD, and cos broadcasts to kv")
    width, turned = kv.shape[3], cos.shape[3]
    if turned % 2 or turned > width:
        raise invalid(f"cos is {cos}; its last size must be even, and at most {width}")
    kit.require_shape(gamma, (width if v else width - turned,))
    return (width, v.shape[3]) if v else (turned, width - turned)


def _cache_fits(
    cache: TensorInfo,
    scale: _Optional,
    out: TensorInfo,
    width: int,
    kv: TensorInfo,
    index: TensorInfo,
    mode: str,
    isOutputKv: bool,
    chip: kit.Chip,
) -> None:
    batch, heads, tokens, _ = kv.shape
    if cache.dtype in kit.HALVES if scale else cache.dtype is not kv.dtype:
        raise invalid(f"{cache.name} has dtype {cache.dtype}; it has kv's, or 8 bits with a scale")
    kit.require_not_empty(cache)
    first, second, third = (*cache.shape, 1, 1, 1)[:3]
    lead: kit.Shape = (
        (max(first, batch), heads, third) if mode == "Norm" else (first, second, heads)
    )
    if heads == 1 and cache.is_contiguous:  # only the order of the rows counts
        if mode == "Norm" and first * second >= batch:  # kv_rms_norm_rope_cache_base_tiling.cpp
            lead = first, second, third
        elif mode in _FLAT and not chip.has_register_kernels:
            lead = cache.shape[:-1]
    kit.require_shape(cache, (*lead, width))
    if "NZ" in mode and width % kit.usual_width(cache.dtype.bits):
        raise invalid(f"{cache.name} is {cache}; in NZ a head is a multiple of 32 bytes")
    count = batch * (-(-tokens // second) if "BLK" in mode else tokens)
    if index.size != count:
        raise invalid(f"index is {index}; in the mode {mode} it needs {count} values")
    if isOutputKv:
        kit.require_room(out, (batch, heads, tokens, width))


def _caches_agree(k_cache: TensorInfo, v_cache: TensorInfo, mode: str) -> None:
    given, axis = f"kCacheRef is {k_cache} and ckvCacheRef is {v_cache}", 2 if mode == "Norm" else 1
    if len({k_cache.dtype, v_cache.dtype} - kit.HALVES) > 1:
        raise invalid(f"{given}; if both are quantised, they need one dtype")
    if mode not in _FLAT and k_cache.shape[axis] != v_cache.shape[axis]:
        raise invalid(f"{given}; in the mode {mode} they need the same size of axis {axis}")


def _scales_agree(k_scale: _Optional, v_scale: _Optional, kv: TensorInfo, chip: kit.Chip) -> None:
    """As in kv_rms_norm_rope_cache_ds_tiling.cpp."""
    leads = {each.shape[:-1] for each in (k_scale, v_scale) if each}
    allowed = [set(), {kv.shape[1:2]}] + [{()}] * (kv.shape[1] == 1)
    if not chip.has_register_kernels and leads not in allowed:
        wanted = f"on {chip.family} all are [heads, width], or with one head all [width]"
        raise invalid(f"the scales are {k_scale} and {v_scale}; {wanted}")


def _product_takes(
    kv: TensorInfo, gamma: TensorInfo, cos: TensorInfo, v: _Optional, chip: kit.Chip
) -> None:
    """As in kv_rms_norm_rope_cache_base_tiling.cpp, and the tiling of each product."""
    heads = (1, 2, 4, 8) if v else (1,)
    if kv.shape[1] not in heads or cos.shape[:2] != kv.shape[:2]:
        wanted = f"they need the same batch and heads, and here {list(heads)} heads are allowed"
        raise invalid(f"kv is {kv} and cos is {cos}; {wanted}")
    widths = [each.shape[-1] for each in (gamma, cos, v) if each]
    fixed = [192, 64, 128] if v else [512, 64]
    if not chip.has_register_kernels and widths != fixed:
        given = f"gamma, cos and any v have the widths {widths}"
        raise invalid(f"{given}; {chip.family} takes only {fixed}")


def _product_takes_cache(
    cache: TensorInfo, scale: _Optional, offset: _Optional, v: _Optional, mode: str, chip: kit.Chip
) -> None:
    if chip.has_register_kernels:
        step = kit.usual_width(cache.dtype.bits)
        if mode != "Norm" and cache.shape[1] % step:
            raise invalid(f"{cache.name} is {cache}; a block has a multiple of {step} tokens")
        return
    for each in filter(None, (scale, offset)):
        if each.size == 1 or (mode == "Norm" and not v):
            wanted = f"{chip.family} needs one for each channel, and without v a paged cache"
            raise invalid(f"{each.name} is {each}; {wanted}")


def _slots(index: Array, mode: str, batch: int, tokens: int, size: int) -> Array:
    """Of each token. `size` is that of a block, which in Norm is a sequence's."""
    index = index.reshape(batch, -1)
    if mode == "Norm":
        kit.checked("index", np.maximum(index, 0), size)
        slots = index + size * np.arange(batch)[:, None]
    elif "BLK" in mode:  # an index stands for the block that it lies in
        entries, within = np.divmod(np.arange(tokens), size)
        index = index[:, entries]
        slots = index // size * size + within
    else:
        slots = index
    return np.where(index < 0, -1, slots).ravel()


def _store(
    rows: Array, cache: Array, info: TensorInfo, index: Array, mode: str, launch: kit.Launch
) -> Array:
    """Returns the cache's new contents."""
    batch, heads, tokens, width = rows.shape
    axes = 0, 1, 2, 3
    shape: tuple[int, ...] = cache.shape
    if mode == "Norm":
        axes, shape = (0, 2, 1, 3), (-1, heads, *shape[2:])
    elif shape[2:] != (heads, width):
        shape = -1, 1, heads, width
    view, rows = cache.reshape(shape).transpose(axes), rows.swapaxes(1, 2).reshape(-1, heads, width)
    slots = _slots(index, mode, batch, tokens, view.shape[1])
    view = scattered("index", slots, rows, info, view, "NZ" in mode, launch)
    return view.transpose(axes).reshape(cache.shape)


def _of_each_cache(function: Callable[..., object], *ends: str) -> list[kit.Function]:
    return [kit.given(function, *(f"{x}_{end}" for end in ends)) for x in "kv"]


def _factor(name: str, alias: str) -> Input:
    return Input(f"{name}Optional", kit.dtypes("FLOAT"), optional=True, promotes=False, alias=alias)


@op(
    "aclnnKvRmsNormRopeCacheV2",
    "",
    *(Input(name, kit.HALVES) for name in ("kv", "gamma", "cos", "sin")),
    kit.Indices("index", kit.dtypes("INT64")),
    kit.InOut("kCacheRef", _CACHES, promotes=False, coded=True, alias="k_cache"),
    kit.InOut("ckvCacheRef", _CACHES, promotes=False, coded=True, alias="v_cache"),
    _factor("kRopeScale", "k_scale"),
    _factor("cKvScale", "v_scale"),
    _factor("kRopeOffset", "k_offset"),
    _factor("cKvOffset", "v_offset"),
    Input("vOptional", kit.HALVES, optional=True, alias="v"),
    kit.Real("epsilon"),
    kit.Text("cacheModeOptional", "char *", alias="cache_mode"),
    kit.Bool("isOutputKv"),
    Output("kRopeOut", kit.HALVES, const=True, spare=True, alias="k_out"),
    Output("cKvOut", kit.HALVES, const=True, spare=True, alias="v_out"),
    checks=kit.in_tiling(
        kit.same_dtype("kv", "gamma", "cos", "sin", "v", "k_out", "v_out"),
        kit.provide("mode", _mode),
        kit.provide("v", _heeded_v),
        kit.provide(("k_width", "v_width"), _widths),
        *map(
            kit.provide,
            [("k_scale", "k_offset"), ("v_scale", "v_offset")],
            _of_each_cache(_heeded_factors, "cache", "scale", "offset", "width"),
        ),
        *_of_each_cache(_cache_fits, "cache", "scale", "out", "width"),
        _caches_agree,
        _product_takes,
        *_of_each_cache(_product_takes_cache, "cache", "scale", "offset"),
        _scales_agree,
        _warn_of_outputs,
    ),
    masks="kv cos sin v",
    widens=False,
    products=kit.SINCE_A2,
)
def kv_rms_norm_rope_cache(
    kv: Array,
    gamma: Array,
    cos: Array,
    sin: Array,
    index: Array,
    k_cache: Array,
    v_cache: Array,
    k_scale: Array | None,
    v_scale: Array | None,
    k_offset: Array | None,
    v_offset: Array | None,
    v: Array | None,
    epsilon: float,
    isOutputKv: bool,
    kv_info: TensorInfo,
    cos_info: TensorInfo,
    k_cache_info: TensorInfo,
    v_cache_info: TensorInfo,
    mode: str,
    launch: kit.Launch,
) -> list[Array | None]:
    """RMS norm of the latent part and rotation of the rest, each written to its cache."""
    is_plain = not isOutputKv and k_scale is None and v_scale is None
    _warn_of_shared_angles(kv_info, cos_info, mode, is_plain, launch)
    kv = kit.widened(kv)
    normal, _ = rms_normalized(kv[..., : gamma.size], gamma, epsilon)
    plain, v = (kv[..., gamma.size :], normal) if v is None else (normal, kit.widened(v))
    k = embedded(plain, kit.widened(cos), kit.widened(sin), Pairing.INTERLEAVE_HALF)
    caches: list[Array | None] = []
    for rows, cache, info, scale, offset in (
        (k, k_cache, k_cache_info, k_scale, k_offset),
        (v, v_cache, v_cache_info, v_scale, v_offset),
    ):
        if scale is not None:
            by_head = rows.shape[1], 1, -1
            shift = None if offset is None else offset.reshape(by_head)
            rows = saturated(affine(rows, scale.reshape(by_head), shift), info.dtype)
        caches.append(_store(rows, cache, info, index, mode, launch))
    return caches + ([k, v] if isOutputKv else [None, None])


kv_rms_norm_rope_cache.variant(
    "aclnnKvRmsNormRopeCache", header="aclnn_kv_rms_norm_rope_cache.h", fixed={"v": None}
)
