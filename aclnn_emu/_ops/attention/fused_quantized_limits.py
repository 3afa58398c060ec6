"""Which quantised caches and queries a card's fused attention takes, and with which scales."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.fused_calls import (
    HALVES,
    SIMPLE_LAYOUTS,
    Call,
    Feature,
    Kernel,
    require_among,
    require_multiple,
    require_without,
)
from aclnn_emu._ops.attention.fused_limits import require_columns
from aclnn_emu._ops.attention.masks import Masking
from aclnn_emu._ops.attention.scales import Mode
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

_INT4 = kit.dtypes("INT4 INT32")
_INTEGERS = _INT4 | kit.dtypes("INT8")
_FP8 = kit.dtypes("FLOAT8_E4M3FN")
_MIXED = Mode.CHANNEL, Mode.TOKEN
# By the modes of keys and values, as in dequant_checker.cpp.
_CACHES_ON_950: dict[Shape, frozenset[DType]] = {
    (0, 0): _INTEGERS | _FP8 | kit.dtypes("HIFLOAT8"),
    (0, 1): _INTEGERS,
    (1, 1): _INTEGERS | _FP8,
    (2, 2): kit.dtypes("INT8"),
    (3, 3): _INTEGERS,
    (4, 4): kit.dtypes("INT8") | _FP8,
    (5, 5): kit.dtypes("INT8"),
    (6, 6): kit.dtypes("FLOAT4_E2M1"),
}
_LATENT, _BY_HEAD, _MX = (3, 0, 0), (3, 3, 2), (6, 6, 8)  # the modes of query, key and value
_MOST_QUERIES = 16
_MODES = "the pair of antiquant modes"


def list_modes(
    key_scale: TensorInfo | None, antiquantMode: int, keyAntiquantMode: int, valueAntiquantMode: int
) -> Shape:
    return (keyAntiquantMode, valueAntiquantMode) if key_scale else (antiquantMode,) * 2


def _has_quantised_cache(call: Call) -> bool:
    return call.query.dtype in HALVES and not call.is_plain


def _scale_dtypes(
    call: Call,
    kernel: Kernel,
    modes: Shape,
    scale: TensorInfo | None,
    key_scale: TensorInfo | None,
    value_scale: TensorInfo | None,
) -> None:
    if not _has_quantised_cache(call):
        return
    by_mode = {Mode.CHANNEL: call.query.dtype, Mode.HEAD: call.query.dtype}
    by_mode[Mode.GROUP_OF_CHANNELS] = DType.FLOAT8_E8M0
    for each, mode in zip((key_scale or scale, value_scale), modes, strict=True):
        if each and not (kernel is Kernel.PROMPT and call.query.dtype is DType.FLOAT16):
            wanted = [by_mode.get(Mode(mode), DType.FLOAT)]
            require_among(f"the mode {mode}", f"the dtype of {each.name}", each.dtype, wanted)
    if modes != _MIXED:
        kit.require_same_shape(key_scale, value_scale)


def _scale_shapes(
    call: Call,
    kernel: Kernel,
    modes: Shape,
    key_scale: TensorInfo | None,
    value_scale: TensorInfo | None,
) -> None:
    """Their sizes are known to fit. A step on A2 has its own rules for the modes 0 and 1."""
    if not (key_scale and value_scale and _has_quantised_cache(call)) or kernel is Kernel.PROMPT:
        return
    batch, (blocks, heads, size, width) = call.sequences.size, call.sequences.keys[0]
    for scale, mode in zip((key_scale, value_scale), modes, strict=True):
        rows = [(), (heads * width,), (heads, width), (heads, 1, width), (1, heads, width)]
        shapes: dict[int, list[Shape]] = {
            Mode.CHANNEL: [*rows[1:], *((1, *each) for each in rows)],
            Mode.TOKEN: [(batch, *scale.shape[-1:]), (1, batch, *scale.shape[-1:])],
            Mode.HEAD: [(heads,)],
            Mode.TOKEN_OF_HEAD: [(batch, heads, *scale.shape[-1:])],
            Mode.SLOT: [(blocks, size)],
            Mode.SLOT_OF_HEAD: [(blocks, heads, size)],
            Mode.GROUP_OF_CHANNELS: [(1, batch, heads, *scale.shape[-2:-1], width // 32)],
        }
        if call.is_950 or mode > Mode.TOKEN:
            allowed = [list(each) for each in dict.fromkeys(shapes[mode])]
            require_among(
                f"the mode {mode}", f"the shape of {scale.name}", list(scale.shape), allowed
            )


def _cache_on_950(
    call: Call,
    modes: Shape,
    key_scale: TensorInfo | None,
    offset: TensorInfo | None,
    antiquantMode: int,
) -> None:
    if not (call.is_950 and _has_quantised_cache(call)):
        return
    dtype, out = call.key.dtype, call.attentionOut.dtype
    subject = f"a cache of {dtype}"
    if antiquantMode or offset or not key_scale or Feature.JOINT_SCALE in call.features:
        joint = "antiquantScale, antiquantOffset or antiquantMode"
        raise invalid(f"the 950 takes no {joint}, only those of key and value")
    require_among(subject, _MODES, modes, [k for k, v in _CACHES_ON_950.items() if dtype in v])
    if key_scale.shape == (1,) and modes == (0, 0):
        require_among("one scale for all keys", "the dtype of key", dtype, [DType.INT8])
    if dtype not in _INTEGERS:
        require_without(subject, call, Feature.OFFSET, Feature.PREFIX)
    layouts = [*SIMPLE_LAYOUTS, *["BNSD_BSND"] * (call.longest_query > 1)]
    require_among(
        subject, "inputLayout", call.layout, layouts + ["TND"] * (dtype is not DType.INT8)
    )
    if out not in HALVES:
        require_among(subject, "the result's dtype", out, [dtype])
        if dtype in _FP8:
            require_among(f"a result of {out}", _MODES, modes, [(0, 0)])
    if dtype is DType.INT8 and modes == _MIXED:
        require_among("the modes 0 and 1", "the result's dtype", out, [DType.FLOAT16])


def _queries_on_950(call: Call, modes: Shape) -> None:
    if not (call.is_950 and _has_quantised_cache(call)):
        return
    dtype = call.key.dtype
    if call.longest_query == 1:
        require_among("one query and a quantised cache", "sparseMode", call.sparseMode, [0])
    elif dtype in _INT4:
        raise invalid(f"key has dtype {dtype}; then each sequence has one query")
    elif dtype is DType.INT8:
        subject = "several queries and a cache of INT8"
        require_among(subject, _MODES, modes, [(0, 0), (1, 1)])
        require_among(subject, "the result's dtype", call.attentionOut.dtype, [DType.BF16])
        require_multiple(subject, "the number of queries", call.longest_query, 1, _MOST_QUERIES)
        require_without(subject, call, Feature.LIST, Feature.PAGES, Feature.PADDING)


def _pages(
    call: Call,
    kernel: Kernel,
    modes: Shape,
    masking: Masking,
    block_table: TensorInfo | None,
    mask: TensorInfo | None,
    shift: TensorInfo | None,
    scale: TensorInfo | None,
    value_scale: TensorInfo | None,
) -> None:
    if not _has_quantised_cache(call) or kernel is Kernel.PROMPT:
        return
    columns = max(each.tokens for each in call.sequences.keys)
    columns *= block_table.shape[1] if block_table else 1
    if modes[1] in (Mode.TOKEN, Mode.TOKEN_OF_HEAD) and (call.is_950 or modes != _MIXED):
        require_columns(value_scale or scale, columns)
    if not (block_table and call.is_950):
        return
    require_columns(shift, columns)
    require_columns(mask if masking.shape else None, columns)
    subject, dtype = f"a cache of {call.key.dtype}", call.key.dtype
    require_multiple(subject, "blockSize", call.block_size, 32 if dtype.bits == 8 else 64, 512)
    if call.key.rank == 4:
        layouts = "BNSD", "TND"
        require_among(f"{subject} by heads", "the layout", call.sequences.layout, layouts)
    if Feature.NZ in call.features:
        strip = call.key.shape[-1] * (8 if dtype is DType.INT32 else 1)
        require_among(f"{subject} in NZ", "the width of a strip", strip, [16])


def _cache_of_a_step(
    call: Call,
    kernel: Kernel,
    modes: Shape,
    scale: TensorInfo | None,
    key_scale: TensorInfo | None,
    queryQuantMode: int,
) -> None:
    given = key_scale or scale
    if kernel is not Kernel.INCREMENTAL or not (given and _has_quantised_cache(call)):
        return
    subject, heads = f"a cache of {call.key.dtype}", call.sequences.keys[0].heads
    allowed = [_MIXED, *((each, each) for each in range(6 if key_scale else 2))]
    require_among(subject, _MODES, modes, allowed)
    if call.key.dtype in _INT4:
        require_multiple(subject, "the size of a head", call.width, 64, 512)
        require_without(subject, call, Feature.PADDING, Feature.QUANTISED_OUT)
        if call.sequences.is_paged:
            require_among(f"{subject} in pages", "inputLayout", call.layout, ("BSH", "BSND"))
    if Feature.NZ in call.features:
        require_among(Feature.NZ, "queryQuantMode", queryQuantMode, [0])
        _cache_in_nz(call, modes, given)
    elif modes[0] == Mode.TOKEN:
        require_among(
            "the mode 1", f"the rank of {given.name}", given.rank, (2, 3)[not key_scale :]
        )
    elif modes[0] == Mode.CHANNEL:
        width, lead = call.width, 1 if key_scale else 2
        rest = (), (heads * width,), (heads, width), (heads, 1, width), (1, heads, width)
        shapes = [[lead, *each] for each in rest]
        require_among("the mode 0", f"the shape of {given.name}", list(given.shape), shapes)


def _cache_in_nz(call: Call, modes: Shape, scale: TensorInfo) -> None:
    subject, heads = "a quantised cache in NZ", call.sequences.keys[0].heads
    dtypes = call.key.dtype, call.attentionOut.dtype
    if dtypes != (DType.INT8, DType.BF16) or (call.width, call.key.shape[-1]) != (128, 32):
        raise invalid(f"{subject} is INT8, with heads of 128 in strips of 32, and a BF16 result")
    lacking = Feature.JOINT_SCALE, Feature.OFFSET, Feature.SHIFT, Feature.PADDING
    require_without(subject, call, *lacking, Feature.LOGARITHMS)
    require_among(subject, "inputLayout", call.layout, (*SIMPLE_LAYOUTS, "TND"))
    require_among(subject, _MODES, modes, [(0, 0)] + [(1, 1)] * (call.layout != "TND"))
    require_among(subject, "blockSize", call.block_size, (128, 512))
    require_among(subject, "innerPrecise", call.innerPrecise, [1])
    _require_causal(subject, call, (3,))
    shapes = {"BSH": (heads * 128,), "BNSD": (heads, 1, 128)}
    by_token = call.sequences.size, scale.shape[-1]
    kit.require_shape(scale, by_token if modes[0] else shapes.get(call.layout, (heads, 128)))


def _require_causal(subject: str, call: Call, modes: Shape) -> None:
    """Several queries need one of these modes, and a single one none, unless it is in TND."""
    is_packed, is_single = call.sequences.is_packed, call.longest_query == 1
    allowed = (0,) * is_single + modes * (is_packed or not is_single)
    require_among(f"{subject} and these queries", "sparseMode", call.sparseMode, allowed)
    if not call.sparseMode:
        require_without(f"{subject} in sparseMode 0", call, Feature.MASK)


def _cache_of_a_prompt(
    call: Call, kernel: Kernel, modes: Shape, scale: TensorInfo | None, key_scale: TensorInfo | None
) -> None:
    given = key_scale or scale
    if kernel is not Kernel.PROMPT or not (given and _has_quantised_cache(call)):
        return
    subject, sequences = "several queries and a quantised cache", call.sequences
    heads, width = sequences.keys[0].heads, call.width
    require_among(subject, "the dtype of key", call.key.dtype, [DType.INT8])
    if not key_scale:
        require_without(Feature.JOINT_SCALE, call, Feature.PAGES)
        require_among(Feature.JOINT_SCALE, "the dtype of query", call.query.dtype, [DType.FLOAT16])
        by_layout = {"BSH": [2, heads * width], "BSND": [2, heads, width]}
        shapes = [[2], by_layout.get(sequences.layout, [2, heads, 1, width])]
    elif call.longest_query <= _MOST_QUERIES:
        require_among(subject, _MODES, modes, [(0, 0), (1, 1)])
        require_without(subject, call, Feature.LIST, Feature.PADDING)
        shapes = [[sequences.size, sequences.keys[0].tokens]]
        if not modes[0]:
            require_among(subject, f"the dtype of {given.name}", given.dtype, [DType.BF16])
            shapes = [[heads * width], [heads, width], [heads, 1, width]]
    elif call.query.dtype is DType.FLOAT16 and sequences.is_paged:
        subject = f"more than {_MOST_QUERIES} queries and a quantised cache"
        require_among(subject, _MODES, modes, [(0, 0)])
        require_among(subject, "inputLayout", call.layout, ("BSH", "BSND"))
        require_among(subject, "sparseMode", call.sparseMode, [3])
        require_among(subject, "innerPrecise", call.innerPrecise, (1, 3))
        require_without(subject, call, Feature.SHIFT)
        shapes = [[1, heads * width] if call.layout == "BSH" else [1, heads, width]]
    else:
        given_queries = f"a sequence has {call.longest_query} queries"
        raise invalid(f"{given_queries}; with {given.name} a card takes at most {_MOST_QUERIES}")
    require_among(subject, f"the shape of {given.name}", list(given.shape), shapes)


def _statically_quantised_query(
    call: Call,
    kernel: Kernel | None,
    deq_scale1: TensorInfo | None,
    shift: TensorInfo | None,
    mask: TensorInfo | None,
) -> None:
    if not deq_scale1:
        return
    subject = deq_scale1.name
    if kernel is not Kernel.PROMPT or call.query.dtype is not DType.INT8:
        raise invalid(f"query is {call.query}; {subject} is only for a prompt of INT8 with keys")
    require_without(subject, call, Feature.PAGES, Feature.PREFIX)
    require_among(
        subject, "the result's dtype", call.attentionOut.dtype, (DType.FLOAT16, DType.INT8)
    )
    for each, allowed in ((shift, "FLOAT16"), (mask, "BOOL INT8 UINT8")):
        if each:
            require_among(
                subject, f"the dtype of {each.name}", each.dtype, sorted(kit.dtypes(allowed))
            )


def _quantised_query(
    call: Call, modes: Shape, queryQuantMode: int, query_scale: TensorInfo | None
) -> None:
    if not query_scale:
        return
    subject, all_modes = f"a query of {call.query.dtype}", (queryQuantMode, *modes)
    is_fp8 = call.is_950 and call.query.dtype in _FP8
    allowed = [_LATENT] * call.is_latent + [_BY_HEAD, _MX] * is_fp8
    if all_modes not in allowed:
        given = (
            f"query has dtype {call.query.dtype}, and query, key and value the modes {all_modes}"
        )
        raise invalid(f"{given}; allowed: {_LATENT} if latent, for FP8 also {_BY_HEAD} and {_MX}")
    lacking = Feature.SHIFT, Feature.PADDING, Feature.PREFIX, Feature.LIST, Feature.OFFSET
    require_without(subject, call, *lacking, Feature.JOINT_SCALE, Feature.QUANTISED_OUT)
    if Feature.ROPE in call.features:
        require_among(subject, "the result's dtype", call.attentionOut.dtype, [DType.BF16])
    require_among(subject, "sparseMode", call.sparseMode, (0, 3) if call.is_950 else (0, 3, 9))
    if not call.sparseMode:
        require_without(f"{subject} in sparseMode 0", call, Feature.MASK)
    if all_modes == _LATENT:
        _latent_query(call, subject)
    else:
        _fp8_query(call, subject, all_modes)


def _latent_query(call: Call, subject: str) -> None:
    most = _MOST_QUERIES if call.is_950 else 32
    require_multiple(subject, "the number of queries", call.longest_query, 1, most)
    if call.is_950 and call.given_query_lengths and not call.sequences.is_packed:
        raise invalid(f"with {subject} the 950 takes actualSeqLengthsOptional only in TND")
    if call.sequences.is_paged:
        require_among(subject, "blockSize", call.block_size, [128])
    if call.query.dtype is not DType.INT8:
        return
    require_among(subject, "the layout", call.sequences.layout, ("BSH", "BSND", "TND"))
    if Feature.NZ not in call.features or call.key.shape[-1] != 32:
        raise invalid(f"key is {call.key}; with {subject} it is paged, in NZ with strips of 32")
    if not call.sequences.is_packed:
        _require_causal(subject, call, (3, 9))


def _fp8_query(call: Call, subject: str, modes: Shape) -> None:
    subject, is_mx = f"{subject} in the modes {modes}", modes == _MX
    require_among(subject, "inputLayout", call.layout, ["TND" if is_mx else "NTD_TND"])
    require_among(subject, "the size of a head", call.width, (64, 128) if is_mx else [128])
    require_among(subject, "innerPrecise", call.innerPrecise, (0, 1))
    require_multiple(subject, "numHeads", call.sequences.queries.heads, 1, 256)
    require_multiple(subject, "the number of query heads for each key head", call.group, 1, 64)
    if call.sequences.is_paged:
        require_among(subject, "the rank of key", call.key.rank, (4, 5) if is_mx else [4])
        sizes = (64, 128, 256, 512, 1024) if is_mx else (128,)
        require_among(subject, "blockSize", call.block_size, sizes)


def _query_scales(
    call: Call,
    queryQuantMode: int,
    query_scale: TensorInfo | None,
    key_scale: TensorInfo | None,
    value_scale: TensorInfo | None,
    query_rope: TensorInfo | None,
) -> None:
    if not query_scale:
        return
    wanted = DType.FLOAT8_E8M0 if queryQuantMode == Mode.GROUP_OF_CHANNELS else DType.FLOAT
    subject = f"queryQuantMode {queryQuantMode}"
    require_among(subject, f"the dtype of {query_scale.name}", query_scale.dtype, [wanted])
    kit.require_same_dtype(query_scale, key_scale, value_scale)
    if query_rope:
        require_among(subject, f"the dtype of {query_rope.name}", query_rope.dtype, [DType.BF16])


def _spare_scales(
    call: Call,
    query_scale: TensorInfo | None,
    quant_scale1: TensorInfo | None,
    reserved: TensorInfo | None,
) -> None:
    spare = quant_scale1 if call.is_latent else None, reserved if call.is_950 else None
    for each in filter(None, spare if query_scale else ()):
        raise invalid(f"a card does not take {each.name} with this query of {call.query.dtype}")


def _query_scale_shapes(
    call: Call,
    modes: Shape,
    query_scale: TensorInfo | None,
    key_scale: TensorInfo,
    value_scale: TensorInfo,
    query_scale_shape: Shape,
) -> None:
    """Their sizes are known to fit, but not the order of their axes."""
    if not query_scale:
        return
    blocks, heads, size, width = call.sequences.keys[0]
    queries = [query_scale_shape if call.sequences.layout == "BSH" else query_scale_shape[:-1]]
    keys: Shape = (1,)
    values: Shape = (1,)
    if modes == _BY_HEAD[1:]:
        keys, values = (blocks, heads, size), (heads,)
    elif modes == _MX[1:]:
        pairs = width // 64, 2
        queries = [(*queries[0], *pairs), (heads, queries[0][0], call.group, *pairs)]
        if call.sequences.is_paged:
            keys, values = (blocks, heads, size, *pairs), (blocks, heads, size // 64, width, 2)
        else:
            keys, values = (size, heads, *pairs), (*value_scale.shape[:1], heads, width, 2)
    for each, shapes in ((query_scale, queries), (key_scale, [keys]), (value_scale, [values])):
        allowed = [list(shape) for shape in shapes]
        require_among("these modes", f"the shape of {each.name}", list(each.shape), allowed)


QUANTIZED_LIMITS: list[kit.Function] = [
    kit.provide("modes", list_modes),
    _cache_on_950,
    _queries_on_950,
    _cache_of_a_step,
    _cache_of_a_prompt,
    _scale_dtypes,
    _pages,
    _scale_shapes,
    _statically_quantised_query,
    _quantised_query,
    _query_scales,
    _spare_scales,
    _query_scale_shapes,
]
