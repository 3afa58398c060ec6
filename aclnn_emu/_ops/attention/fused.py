"""Fused attention for inference: its parameters and their checks."""

import enum

from aclnn_emu._base.products import A2_AND_A3
from aclnn_emu._ops.attention.caches import plan_scales
from aclnn_emu._ops.attention.scores import Band, attend
from aclnn_emu._ops.attention.sequences import plan_sequences
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Bool,
    DType,
    DTypes,
    Input,
    InputList,
    Ints,
    Output,
    Real,
    Shape,
    Text,
    Value,
    done_if_empty,
    dtypes,
    invalid,
    left_out,
    missing,
    op,
    require_shape,
    same_dtype,
    same_shape,
)

_ACTIVATIONS = dtypes("FLOAT16 BF16 INT8")
_CACHES = _ACTIVATIONS | dtypes(
    "INT4 INT32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT4_E1M2 FLOAT4_E2M1"
)
_TRIANGLE = 2048
_UNBOUNDED = 1 << 40


class Sparse(enum.IntEnum):
    MASK_IN_BAND = 0
    MASK = 1
    CAUSAL_FROM_START = 2
    CAUSAL_FROM_END = 3
    BAND_FROM_END = 4


def _optional(name: str, allowed: DTypes, alias: str) -> Input:
    return Input(name + "Optional", allowed, optional=True, promotes=False, alias=alias)


def _dtypes(a: Arguments) -> None:
    same_dtype("key", "value", "key_prefix", "value_prefix")(a)
    cache = a.key[0].dtype
    if a.query.dtype is DType.INT8 or cache not in _ACTIVATIONS:
        raise left_out(f"attention of {a.query.dtype} queries to {cache} keys")
    same_dtype("query", "shift", *["key"] * (cache is not DType.INT8))(a)
    for name in ("deq_scale1", "quant_scale1", "deq_scale2"):
        if a[name]:
            raise invalid(f"{a.name_of(name)} is only for an INT8 query")
    wanted = DType.INT8 if a.out_scale else a.query.dtype
    if a.attentionOut.dtype is not wanted:
        given = f"attentionOut has dtype {a.attentionOut.dtype}"
        raise invalid(
            f"{given}; with{'' if a.out_scale else 'out'} quantScale2 it must be {wanted}"
        )


def _require_cover(a: Arguments, name: str, shape: Shape, heads: int) -> None:
    """`shape` is that of a tensor that is laid over the scores; it may be padded."""
    sequences = a.sequences
    batch, _, rows, _ = sequences.queries
    columns = sequences.prefix_length + sequences.key_room
    covers = len(shape) == 4 and shape[2] >= rows and shape[3] >= columns
    if not (covers and shape[0] in (1, batch) and shape[1] == heads):
        wanted = f"[{batch} or 1, {heads}, {rows}, {columns}]"
        raise invalid(f"{a.name_of(name)} is {a[name]}; it must cover {wanted}")


def _plan_masks(a: Arguments) -> None:
    is_prompt = a.sequences.queries.tokens > 1
    mode = a.sparseMode if is_prompt else Sparse.MASK_IN_BAND
    if mode not in list(Sparse):
        raise invalid(f"sparseMode is {mode}; allowed: 0 to 4")
    if mode and not a.mask:
        raise invalid(f"sparseMode is {mode}, which needs attenMaskOptional")
    if a.shift:
        _require_cover(a, "shift", a.shift.shape, a.numHeads)
    a.band, a.mask_shape = None, ()
    before, after = (max(min(n, _UNBOUNDED), -_UNBOUNDED) for n in (a.preTokens, a.nextTokens))
    if mode > Sparse.MASK:
        if a.mask.shape[-2:] != (_TRIANGLE, _TRIANGLE) or a.mask.size != _TRIANGLE**2:
            wanted = f"a triangle of [{_TRIANGLE}, {_TRIANGLE}]"
            raise invalid(f"attenMaskOptional is {a.mask}; sparseMode {mode} needs {wanted}")
        reach = (before, after) if mode == Sparse.BAND_FROM_END else (_UNBOUNDED, 0)
        a.band = Band(*reach, mode != Sparse.CAUSAL_FROM_START)
    elif a.mask:
        shape = a.mask.shape
        if len(shape) == 2:
            shape = (1, *shape) if is_prompt else (shape[0], 1, shape[1])
        a.mask_shape = (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape
        _require_cover(a, "mask", a.mask_shape, 1)
        if is_prompt and mode == Sparse.MASK_IN_BAND and not (a.query_padding or a.key_padding):
            a.band = Band(before, after, False)


def _plan_outputs(a: Arguments) -> None:
    batch, heads, tokens, _ = a.sequences.queries
    same_shape("out_scale", "out_offset")(a)
    if a.out_scale and a.out_scale.size not in (1, heads * a.sequences.value_width):
        raise invalid(f"quantScale2Optional is {a.out_scale}; it needs 1 value, or 1 a channel")
    for name in ("query_padding", "key_padding"):
        if a[name] and a[name].size != 1:
            raise invalid(f"{a.name_of(name)} is {a[name]}; it must hold one value")
    if a.softmaxLseFlag:
        if a.softmaxLse is None:
            raise missing("softmaxLse")
        require_shape("softmaxLse", a.softmaxLse, (batch, heads, tokens, 1))
    a.pads_queries = bool(a.query_padding and a.query_lengths and tokens > 1)
    a.pads_keys = bool(a.key_padding and a.key_lengths and len(a.key) == 1 and not a.block_table)


op(
    "aclnnFusedInferAttentionScoreV2",
    "aclnn_fused_infer_attention_score_v2.h",
    Input("query", _ACTIVATIONS, promotes=False),
    InputList("key", _CACHES, promotes=False),
    InputList("value", _CACHES, promotes=False),
    _optional("pseShift", dtypes("FLOAT16 BF16"), "shift"),
    _optional("attenMask", dtypes("BOOL INT8 UINT8"), "mask"),
    Ints("actualSeqLengthsOptional", optional=True, alias="query_lengths"),
    Ints("actualSeqLengthsKvOptional", optional=True, alias="key_lengths"),
    _optional("deqScale1", dtypes("FLOAT UINT64"), "deq_scale1"),
    _optional("quantScale1", dtypes("FLOAT"), "quant_scale1"),
    _optional("deqScale2", dtypes("FLOAT UINT64"), "deq_scale2"),
    _optional("quantScale2", dtypes("FLOAT BF16"), "out_scale"),
    _optional("quantOffset2", dtypes("FLOAT BF16"), "out_offset"),
    _optional("antiquantScale", FLOATS, "scale"),
    _optional("antiquantOffset", FLOATS, "offset"),
    _optional("blockTable", dtypes("INT32"), "block_table"),
    _optional("queryPaddingSize", dtypes("INT64"), "query_padding"),
    _optional("kvPaddingSize", dtypes("INT64"), "key_padding"),
    _optional("keyAntiquantScale", FLOATS, "key_scale"),
    _optional("keyAntiquantOffset", FLOATS, "key_offset"),
    _optional("valueAntiquantScale", FLOATS, "value_scale"),
    _optional("valueAntiquantOffset", FLOATS, "value_offset"),
    _optional("keySharedPrefix", _ACTIVATIONS, "key_prefix"),
    _optional("valueSharedPrefix", _ACTIVATIONS, "value_prefix"),
    Ints("actualSharedPrefixLenOptional", optional=True, alias="prefix_length"),
    Value("numHeads"),
    Real("scaleValue"),
    Value("preTokens"),
    Value("nextTokens"),
    Text("inputLayout", "char *"),
    Value("numKeyValueHeads"),
    Value("sparseMode"),
    Value("innerPrecise", choices=range(4)),
    Value("blockSize"),
    Value("antiquantMode"),
    Bool("softmaxLseFlag"),
    Value("keyAntiquantMode"),
    Value("valueAntiquantMode"),
    Output("attentionOut", _ACTIVATIONS, const=True),
    Output("softmaxLse", dtypes("FLOAT"), const=True, optional=True),
    rules=[
        done_if_empty("query"),
        plan_sequences,
        _dtypes,
        plan_scales,
        _plan_masks,
        _plan_outputs,
    ],
    widens=False,
    products=A2_AND_A3,
    gaps="INT8 queries; 4-bit and 8-bit float keys; the antiquant modes 4 to 6",
)(attend)
