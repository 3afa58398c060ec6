"""Attention for inference: the parameters of each version. All are cases of the fused V5."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.fused_calls import HALVES, Kernel, require_among
from aclnn_emu._ops.attention.fused_checks import CHECKS
from aclnn_emu._ops.attention.layouts import Heads
from aclnn_emu._ops.attention.scores import attend
from aclnn_emu._ops.kit import DType, Input, Output, Parameter, TensorInfo, op

_FLOAT = kit.dtypes("FLOAT")
_WITH_INT8 = HALVES | kit.dtypes("INT8")
_8_BIT_FLOATS = kit.dtypes("HIFLOAT8 FLOAT8_E4M3FN")
_ACTIVATIONS = {"*": _WITH_INT8, "950": _WITH_INT8 | _8_BIT_FLOATS}
_WITH_INT4 = _WITH_INT8 | kit.dtypes("INT4 INT32")
_CACHES = {"*": _WITH_INT4, "950": _WITH_INT4 | _8_BIT_FLOATS | kit.dtypes("FLOAT4_E2M1")}
_SCALES = {"*": kit.FLOATS, "950": kit.FLOATS | kit.dtypes("FLOAT8_E8M0")}
_MASKS = kit.dtypes("BOOL INT8 UINT8")


def _has_layout(inputLayout: str | None) -> None:
    if inputLayout is None:
        raise kit.missing("inputLayout")


# The entry points check almost nothing, and differ in how they report a refusal of the tiling.
_WRITTEN: list[kit.Function] = [_has_layout, *kit.in_kernel(*CHECKS)]
_GENERATED = [kit.plain_format("query", "key", "value", "attentionOut"), *kit.in_tiling(*CHECKS)]


def _parameters(suffix: str, only_kernel: Kernel | None = None, **names: str) -> list[Parameter]:
    """Those of V5. Other versions leave out the suffix, and have a few `names` of their own."""

    def tensor(name: str, allowed: kit.DTypes, alias: str) -> Input:
        name = names.get(alias, name + suffix)
        return Input(name, allowed, optional=True, promotes=False, coded=True, alias=alias)

    def ints(name: str, alias: str) -> Parameter:
        return kit.Ints(names.get(alias, name + suffix), optional=True, alias=alias)

    is_prompt = only_kernel is Kernel.PROMPT
    cache = Input if is_prompt else kit.InputList
    caches = _WITH_INT8 if only_kernel else _CACHES
    return [
        Input("query", _ACTIVATIONS, promotes=False, coded=True),
        *(cache(name, caches, promotes=False, coded=True) for name in ("key", "value")),
        tensor("pseShift", HALVES, "shift"),
        tensor("attenMask", _MASKS | kit.dtypes("FLOAT16") if is_prompt else _MASKS, "mask"),
        ints("actualSeqLengths", "query_lengths"),
        ints("actualSeqLengthsKv", "key_lengths"),
        tensor("deqScale1", kit.dtypes("FLOAT UINT64"), "deq_scale1"),
        tensor("quantScale1", _FLOAT, "quant_scale1"),
        tensor("deqScale2", kit.dtypes("FLOAT UINT64"), "deq_scale2"),
        tensor("quantScale2", kit.dtypes("FLOAT BF16"), "out_scale"),
        tensor("quantOffset2", kit.dtypes("FLOAT BF16"), "out_offset"),
        tensor("antiquantScale", kit.FLOATS, "scale"),
        tensor("antiquantOffset", kit.FLOATS, "offset"),
        tensor("blockTable", kit.dtypes("INT32"), "block_table"),
        tensor("queryPaddingSize", kit.dtypes("INT64"), "query_padding"),
        tensor("kvPaddingSize", kit.dtypes("INT64"), "key_padding"),
        tensor("keyAntiquantScale", _SCALES, "key_scale"),
        tensor("keyAntiquantOffset", kit.FLOATS, "key_offset"),
        tensor("valueAntiquantScale", _SCALES, "value_scale"),
        tensor("valueAntiquantOffset", kit.FLOATS, "value_offset"),
        tensor("keySharedPrefix", _WITH_INT4, "key_prefix"),
        tensor("valueSharedPrefix", _WITH_INT4, "value_prefix"),
        ints("actualSharedPrefixLen", "prefix_length"),
        tensor("queryRope", HALVES, "query_rope"),
        tensor("keyRope", HALVES, "key_rope"),
        tensor("keyRopeAntiquantScale", kit.FLOATS, "reserved"),
        tensor("dequantScaleQuery", kit.dtypes("FLOAT FLOAT8_E8M0"), "query_scale"),
        tensor("learnableSink", HALVES, "sink"),
        ints("qStartIdx", "query_start"),
        ints("kvStartIdx", "key_start"),
        kit.Value("numHeads"),
        kit.Real("scaleValue"),
        *map(kit.Value, ("preTokens", "nextTokens")),
        kit.Text("inputLayout", "char *"),
        *map(kit.Value, ("numKeyValueHeads", "sparseMode")),
        kit.Value("innerPrecise", choices=() if is_prompt else range(4)),
        *map(kit.Value, ("blockSize", "antiquantMode")),
        kit.Bool("softmaxLseFlag"),
        *map(kit.Value, ("keyAntiquantMode", "valueAntiquantMode", "queryQuantMode")),
        kit.Value("pseType", choices=[0]),
        Output("attentionOut", _ACTIVATIONS, const=True, coded=True),
        Output("softmaxLse", const=True, optional=True),
    ]


_fullest = op(
    "aclnnFusedInferAttentionScoreV5",
    "aclnn_fused_infer_attention_score_v5.h",
    *_parameters("Optional"),
    checks=_GENERATED,
    fixed={"only_kernel": None, "is_latest": True, "drops_shift": False},
    masks="query key value shift mask scale offset block_table key_scale key_offset value_scale "
    "value_offset key_prefix value_prefix query_rope key_rope reserved query_scale",
    widens=False,
    max_workspace=True,
    products="950",
    gaps="INT8 queries with deqScale1 on the 950; MX scales in NZ; "
    "keyRopeOptional beside a list of keys",
)(attend)


def _before_950(chip: kit.Chip, planning: kit.Planning) -> None:
    """A run that names no product may well be of a program for an earlier one."""
    if chip.has_register_kernels and planning.modes.names_product:
        message = f"{chip.family} has only aclnnFusedInferAttentionScoreV5"
        raise kit.Failure(kit.Status.RUNTIME_ERROR, message)


def _earlier(
    later: kit.Operator,
    name: str,
    lacks: str,
    parameters: Sequence[Parameter] = (),
    fixed: Mapping[str, Any] | None = None,
    **options: Any,
) -> kit.Operator:
    """A parameter that it lacks is null, false or 0."""
    by_alias = {each.alias: each for each in later.declared}
    zeros: dict[type[Parameter], int] = {kit.Bool: False, kit.Value: 0}
    absent = {alias: zeros.get(type(by_alias[alias])) for alias in lacks.split()}
    constants = {**later.fixed, **absent, **(fixed or {})}
    header = re.sub("(?=[A-Z])", "_", name).lower() + ".h"
    return later.variant(name, header=header, parameters=parameters, fixed=constants, **options)


def _one_query(queries: Heads, query: TensorInfo) -> None:
    if queries.tokens != 1:
        raise kit.tiling_error(f"query is {query}; it must have one token a sequence")


def _prompt_operands(
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo,
    shift: TensorInfo | None,
    drops_shift: bool,
) -> None:
    """What aclnn_prompt_flash_attention_inner.cpp checks before the tiling."""
    kit.require_same_dtype(query, key, value)
    kit.require_same_dtype(query, shift if query.dtype in HALVES and not drops_shift else None)
    kit.require_same_rank(query, key, value)


def _mask_has_kernel(query: TensorInfo, mask: TensorInfo | None, attentionOut: TensorInfo) -> None:
    """As in incre_flash_attention_def.cpp and prompt_flash_attention_def.cpp."""
    if mask and mask.size and (query.dtype, attentionOut.dtype) == (DType.BF16, DType.INT8):
        subject = "a query of BF16 and a result of INT8"
        require_among(subject, f"the dtype of {mask.name}", mask.dtype, [DType.BOOL])


def _takes_no_words(key: tuple[TensorInfo, ...]) -> None:
    """aclnn_fused_infer_attention_score.cpp does not read an INT32 as eight INT4."""
    if key and key[0].dtype is DType.INT32:
        raise kit.refused("key has dtype INT32, which stands for INT4 only from V2 on")


def _with_any_shift(later: kit.Operator) -> list[Parameter]:
    """For a version that never looks at it."""
    unused = Input("pseShift", optional=True, promotes=False, alias="shift")
    return [unused if each.alias == "shift" else each for each in later.declared]


_FUSED = "aclnnFusedInferAttentionScore"
_v4 = _earlier(
    _fullest,
    _FUSED + "V4",
    "query_start key_start pseType",
    fixed={"is_latest": False},
    checks=[_before_950, *_WRITTEN],
    products=kit.A2_AND_A3,
    gaps="keyRopeOptional beside a list of keys",
)
_v3 = _earlier(_v4, _FUSED + "V3", "query_scale sink queryQuantMode")
# V2 was released as working on the 950 too.
_v2 = _earlier(_v3, _FUSED + "V2", "query_rope key_rope reserved", checks=_WRITTEN, gaps="")
_v1 = _earlier(
    _v2,
    _FUSED,
    "key_scale key_offset value_scale value_offset key_prefix value_prefix prefix_length "
    "keyAntiquantMode valueAntiquantMode",
    _parameters(""),
    checks=[_before_950, _takes_no_words, *_WRITTEN],
    max_workspace=False,
    products="A2",
)
_QUANTISATION = "deq_scale1 quant_scale1 deq_scale2 out_scale out_offset"
_DENSE_ON_310P = kit.read_as_dense(
    "query", "key", "value", "shift", "mask", "scale", "offset", "block_table", on="310P"
)
_FUSED_ONLY = "query_padding antiquantMode softmaxLseFlag softmaxLse"
_RENAMED = _parameters(
    "",
    Kernel.INCREMENTAL,
    key_lengths="actualSeqLengths",
    deq_scale1="dequantScale1",
    deq_scale2="dequantScale2",
    block_table="blocktable",
)

_incremental = _earlier(
    _v1,
    "aclnnIncreFlashAttentionV4",
    f"{_FUSED_ONLY} query_lengths preTokens nextTokens sparseMode",
    # Here innerPrecise follows blockSize.
    sorted(_RENAMED, key=lambda each: (isinstance(each, Output), each.name == "innerPrecise")),
    {"only_kernel": Kernel.INCREMENTAL},
    checks=[_before_950, _mask_has_kernel, *_GENERATED, _one_query, _DENSE_ON_310P],
    products="310P A2 A3",
    summary="Attention of one new token of each sequence to a cache.",
)
_incremental = _earlier(
    _incremental, "aclnnIncreFlashAttentionV3", "key_padding", products="310P A2"
)
_incremental = _earlier(
    _incremental,
    "aclnnIncreFlashAttentionV2",
    "scale offset block_table blockSize innerPrecise",
    _with_any_shift(_incremental),
    {"drops_shift": True, "innerPrecise": 1},
)
_earlier(_incremental, "aclnnIncreFlashAttention", _QUANTISATION)

_prompt = _earlier(
    _v1,
    "aclnnPromptFlashAttentionV3",
    f"{_FUSED_ONLY} scale offset block_table key_padding blockSize",
    _parameters("", Kernel.PROMPT),
    {"only_kernel": Kernel.PROMPT},
    checks=[
        _before_950,
        kit.done_if_empty("attentionOut"),
        _prompt_operands,
        *_WRITTEN,
        *kit.in_kernel(_mask_has_kernel),
    ],
    products="310P A2 A3",
    summary="Attention of a whole prompt, with masks and groups.",
)
_prompt = _earlier(
    _prompt,
    "aclnnPromptFlashAttentionV2",
    "innerPrecise",
    _with_any_shift(_prompt),
    {"drops_shift": True, "innerPrecise": 1},
    products="310P A2",
)
_earlier(_prompt, "aclnnPromptFlashAttention", f"{_QUANTISATION} key_lengths sparseMode")
