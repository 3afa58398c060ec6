"""Fused attention for inference: its parameters and their checks."""

import enum

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.caches import scale_shapes
from aclnn_emu._ops.attention.scores import Band, attend
from aclnn_emu._ops.attention.sequences import PLAN_SEQUENCES, Heads, Sequences, Tensors
from aclnn_emu._ops.kit import DType, Input, Output, Shape, TensorInfo, invalid, op

_ACTIVATIONS = kit.dtypes("FLOAT16 BF16 INT8")
_CACHES = _ACTIVATIONS | kit.dtypes(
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


def _optional(name: str, allowed: kit.DTypes, alias: str) -> Input:
    return Input(name + "Optional", allowed, optional=True, promotes=False, alias=alias)


def _input_dtypes(query: TensorInfo, key: Tensors, shift: TensorInfo | None) -> None:
    cache = key[0].dtype
    if query.dtype is DType.INT8 or cache not in _ACTIVATIONS:
        raise kit.left_out(f"attention of {query.dtype} queries to {cache} keys")
    kit.require_same_dtype(query, shift, None if cache is DType.INT8 else key)


def _only_for_int8_queries(*scales: TensorInfo | None) -> None:
    for each in filter(None, scales):
        raise invalid(f"{each.name} is only for an INT8 query")


def _out_dtype(query: TensorInfo, out_scale: TensorInfo | None, attentionOut: TensorInfo) -> None:
    wanted, way = (DType.INT8, "with") if out_scale else (query.dtype, "without")
    if attentionOut.dtype is not wanted:
        given = f"attentionOut has dtype {attentionOut.dtype}"
        raise invalid(f"{given}; {way} quantScale2 it must be {wanted}")


def _require_cover(sequences: Sequences, overlay: TensorInfo, shape: Shape, heads: int) -> None:
    """`shape` is that of a tensor that is laid over the scores; it may be padded."""
    batch, _, rows, _ = sequences.queries
    columns = sequences.prefix_length + sequences.key_room
    covers = len(shape) == 4 and shape[2] >= rows and shape[3] >= columns
    if not (covers and shape[0] in (1, batch) and shape[1] == heads):
        wanted = f"[{batch} or 1, {heads}, {rows}, {columns}]"
        raise invalid(f"{overlay.name} is {overlay}; it must cover {wanted}")


def _mask_shape_and_band(
    sequences: Sequences,
    mask: TensorInfo | None,
    shift: TensorInfo | None,
    sparseMode: int,
    preTokens: int,
    nextTokens: int,
    query_padding: TensorInfo | None,
    key_padding: TensorInfo | None,
) -> tuple[Shape, Band | None]:
    """The shape is empty if the mask's values do not count."""
    is_prompt = sequences.queries.tokens > 1
    mode = sparseMode if is_prompt else Sparse.MASK_IN_BAND
    if mode not in list(Sparse):
        raise invalid(f"sparseMode is {mode}; allowed: 0 to 4")
    if mode and not mask:
        raise invalid(f"sparseMode is {mode}, which needs attenMaskOptional")
    if shift:
        _require_cover(sequences, shift, shift.shape, sequences.queries.heads)
    if not mask:
        return (), None
    before, after = (max(min(n, _UNBOUNDED), -_UNBOUNDED) for n in (preTokens, nextTokens))
    if mode > Sparse.MASK:
        if mask.shape[-2:] != (_TRIANGLE, _TRIANGLE) or mask.size != _TRIANGLE**2:
            wanted = f"a triangle of [{_TRIANGLE}, {_TRIANGLE}]"
            raise invalid(f"attenMaskOptional is {mask}; sparseMode {mode} needs {wanted}")
        reach = (before, after) if mode == Sparse.BAND_FROM_END else (_UNBOUNDED, 0)
        return (), Band(*reach, mode != Sparse.CAUSAL_FROM_START)
    shape = mask.shape
    if len(shape) == 2:
        shape = (1, *shape) if is_prompt else (shape[0], 1, shape[1])
    shape = (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape
    _require_cover(sequences, mask, shape, 1)
    has_band = is_prompt and mode == Sparse.MASK_IN_BAND and not (query_padding or key_padding)
    return shape, Band(before, after, False) if has_band else None


def _out_scale_size(out_scale: TensorInfo | None, numHeads: int, value_width: int) -> None:
    if out_scale and out_scale.size not in (1, numHeads * value_width):
        raise invalid(f"quantScale2Optional is {out_scale}; it needs 1 value, or 1 a channel")


def _single_values(*tensors: TensorInfo | None) -> None:
    for each in filter(None, tensors):
        if each.size != 1:
            raise invalid(f"{each.name} is {each}; it must hold one value")


def _logarithms_shape(softmaxLse: TensorInfo | None, softmaxLseFlag: bool, queries: Heads) -> None:
    if softmaxLseFlag:
        if softmaxLse is None:
            raise kit.missing("softmaxLse")
        kit.require_shape(softmaxLse, (*queries[:3], 1))


op(
    "aclnnFusedInferAttentionScoreV2",
    "aclnn_fused_infer_attention_score_v2.h",
    Input("query", _ACTIVATIONS, promotes=False),
    kit.InputList("key", _CACHES, promotes=False),
    kit.InputList("value", _CACHES, promotes=False),
    _optional("pseShift", kit.dtypes("FLOAT16 BF16"), "shift"),
    _optional("attenMask", kit.dtypes("BOOL INT8 UINT8"), "mask"),
    kit.Ints("actualSeqLengthsOptional", optional=True, alias="query_lengths"),
    kit.Ints("actualSeqLengthsKvOptional", optional=True, alias="key_lengths"),
    _optional("deqScale1", kit.dtypes("FLOAT UINT64"), "deq_scale1"),
    _optional("quantScale1", kit.dtypes("FLOAT"), "quant_scale1"),
    _optional("deqScale2", kit.dtypes("FLOAT UINT64"), "deq_scale2"),
    _optional("quantScale2", kit.dtypes("FLOAT BF16"), "out_scale"),
    _optional("quantOffset2", kit.dtypes("FLOAT BF16"), "out_offset"),
    _optional("antiquantScale", kit.FLOATS, "scale"),
    _optional("antiquantOffset", kit.FLOATS, "offset"),
    _optional("blockTable", kit.dtypes("INT32"), "block_table"),
    _optional("queryPaddingSize", kit.dtypes("INT64"), "query_padding"),
    _optional("kvPaddingSize", kit.dtypes("INT64"), "key_padding"),
    _optional("keyAntiquantScale", kit.FLOATS, "key_scale"),
    _optional("keyAntiquantOffset", kit.FLOATS, "key_offset"),
    _optional("valueAntiquantScale", kit.FLOATS, "value_scale"),
    _optional("valueAntiquantOffset", kit.FLOATS, "value_offset"),
    _optional("keySharedPrefix", _ACTIVATIONS, "key_prefix"),
    _optional("valueSharedPrefix", _ACTIVATIONS, "value_prefix"),
    kit.Ints("actualSharedPrefixLenOptional", optional=True, alias="prefix_length"),
    kit.Value("numHeads"),
    kit.Real("scaleValue"),
    kit.Value("preTokens"),
    kit.Value("nextTokens"),
    kit.Text("inputLayout", "char *"),
    kit.Value("numKeyValueHeads"),
    kit.Value("sparseMode"),
    kit.Value("innerPrecise", choices=range(4)),
    kit.Value("blockSize"),
    kit.Value("antiquantMode"),
    kit.Bool("softmaxLseFlag"),
    kit.Value("keyAntiquantMode"),
    kit.Value("valueAntiquantMode"),
    Output("attentionOut", _ACTIVATIONS, const=True),
    Output("softmaxLse", kit.dtypes("FLOAT"), const=True, optional=True),
    checks=[
        kit.done_if_empty("query"),
        *PLAN_SEQUENCES,
        kit.same_dtype("key", "value", "key_prefix", "value_prefix"),
        _input_dtypes,
        kit.given(_only_for_int8_queries, "deq_scale1", "quant_scale1", "deq_scale2"),
        _out_dtype,
        kit.provide("scale_shapes", scale_shapes),
        kit.provide(("mask_shape", "band"), _mask_shape_and_band),
        kit.same_shape("out_scale", "out_offset"),
        _out_scale_size,
        kit.given(_single_values, "query_padding", "key_padding"),
        _logarithms_shape,
    ],
    masks="query key value shift mask scale offset block_table key_scale key_offset value_scale "
    "value_offset key_prefix value_prefix",
    widens=False,
    products=kit.A2_AND_A3,
    gaps="INT8 queries; 4-bit and 8-bit float keys; the antiquant modes 4 to 6",
)(attend)
