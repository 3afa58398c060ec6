"""Phase 1 of fused attention: dtypes, the arguments that go together, and the order of it all."""

from collections.abc import Collection

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.fused_calls import (
    HALVES,
    Call,
    Kernel,
    choose_kernel,
    ignores_sparse_mode,
    list_features,
    plan_empty_rows,
    require_among,
)
from aclnn_emu._ops.attention.fused_early_limits import (
    INCREMENTAL_LIMITS,
    PACKED_LIMITS,
    PROMPT_LIMITS,
)
from aclnn_emu._ops.attention.fused_limits import GENERAL_LIMITS
from aclnn_emu._ops.attention.fused_quantized_limits import QUANTIZED_LIMITS
from aclnn_emu._ops.attention.masks import plan_masking, require_cover
from aclnn_emu._ops.attention.scales import plan_scalings, query_scale_shape
from aclnn_emu._ops.attention.sequences import PLAN_SEQUENCES, Sequences, Tensors
from aclnn_emu._ops.kit import DType, TensorInfo, invalid

_MAY_BE_EMPTY = "shift", "mask", "scale", "offset", "out_scale", "out_offset"
_IN_SCALES = (
    *("deq_scale1", "quant_scale1", "deq_scale2", "scale", "offset", "query_scale"),
    *("key_scale", "key_offset", "value_scale", "value_offset"),
)
_OUT_SCALES = "out_scale", "out_offset"
_SCALES = *_IN_SCALES, *_OUT_SCALES
_WIDEST_HEAD = 512


def _as_lists(*given: Tensors | TensorInfo) -> list[Tensors]:
    return [each if isinstance(each, tuple) else (each,) for each in given]


def _kept_shift(
    shift: TensorInfo | None, drops_shift: bool, planning: kit.Planning
) -> TensorInfo | None:
    """The first two versions do not pass it on: aclnn_incre_flash_attention.cpp and its like."""
    if shift and shift.size and drops_shift:
        message = f"this version takes {shift.name} but does not add it; V3 does"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return None if drops_shift else shift


def _heeded_scales(
    is_950: bool,
    only_kernel: Kernel | None,
    key_list: Tensors,
    attentionOut: TensorInfo,
    *scales: TensorInfo | None,
) -> list[TensorInfo | None]:
    """Most kernels pass over the scales that a plain cache or a plain result has no use for."""
    is_plain = bool(key_list) and key_list[0].dtype in HALVES
    is_lenient = is_plain and only_kernel is not Kernel.INCREMENTAL
    has_plain_out = attentionOut.dtype in HALVES
    unused: Collection[str] = ()
    if is_lenient and has_plain_out:
        unused = _OUT_SCALES if is_950 else _SCALES
    elif is_lenient and not (is_950 or only_kernel):
        unused = _IN_SCALES
    return [None if name in unused else each for name, each in zip(_SCALES, scales, strict=True)]


def _heeded_sink(
    sink: TensorInfo | None, kernel: Kernel, planning: kit.Planning
) -> TensorInfo | None:
    """fused_infer_attention_score_tiling.cpp hands a call to these kernels without it."""
    if sink and kernel in (Kernel.INCREMENTAL, Kernel.PROMPT):
        message = f"a card's kernel for this call ignores {sink.name}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return None
    return sink


def _together(first: str, second: str) -> kit.Step:
    def check(one: TensorInfo | None, other: TensorInfo | None, planning: kit.Planning) -> None:
        if bool(one) != bool(other):
            raise invalid(f"{planning.name_of(first)} and {planning.name_of(second)} go together")

    return kit.given(check, first, second)


def _input_dtypes(
    query: TensorInfo,
    key_list: Tensors,
    shift: TensorInfo | None,
    query_rope: TensorInfo | None,
    query_scale: TensorInfo | None,
    deq_scale1: TensorInfo | None,
    quant_scale1: TensorInfo | None,
    deq_scale2: TensorInfo | None,
    is_950: bool,
) -> None:
    if query.dtype in HALVES:
        for each in filter(None, (deq_scale1, quant_scale1, deq_scale2, query_scale)):
            raise invalid(f"{each.name} is only for a quantised query")
        plain_keys = key_list if key_list[0].dtype in HALVES else None
        kit.require_same_dtype(query, shift, query_rope, plain_keys)
        return
    if is_950 and not query_scale:
        raise kit.left_out(f"attention of {query.dtype} queries, but by dequantScaleQueryOptional")
    kit.require_same_dtype(query, key_list)
    if (
        (deq_scale1 or deq_scale2)
        if query_scale
        else not (deq_scale1 and quant_scale1 and deq_scale2)
    ):
        wanted = "a scale of its own, or else deqScale1, quantScale1 and deqScale2"
        raise invalid(f"query has dtype {query.dtype}; it needs {wanted}")


def _out_dtype(query: TensorInfo, out_scale: TensorInfo | None, attentionOut: TensorInfo) -> None:
    dtype = attentionOut.dtype
    if (dtype in HALVES) == bool(out_scale):
        wanted = "with quantScale2 it has 8 bits, and only so"
        raise invalid(f"attentionOut has dtype {dtype}; {wanted}")
    if query.dtype in HALVES and not out_scale:
        kit.require_same_dtype(query, attentionOut)
    if out_scale and query.dtype is DType.FLOAT16:
        require_among(
            "a query of FLOAT16", f"the dtype of {out_scale.name}", out_scale.dtype, [DType.FLOAT]
        )


def _small_shapes(
    sequences: Sequences,
    shift: TensorInfo | None,
    sink: TensorInfo | None,
    out_scale: TensorInfo | None,
) -> None:
    heads = sequences.queries.heads
    if shift:
        require_cover(sequences, shift, shift.shape, heads)
    kit.require_shape(sink, (heads,))
    if out_scale and out_scale.size not in (1, heads * sequences.value_width):
        raise invalid(f"{out_scale.name} is {out_scale}; it needs 1 value, or 1 a channel")


def _single_values(*tensors: TensorInfo | None) -> None:
    for each in filter(None, tensors):
        if each.size != 1:
            raise invalid(f"{each.name} is {each}; it must hold one value")


def _logarithms_shape(
    softmaxLse: TensorInfo | None, softmaxLseFlag: bool, sequences: Sequences
) -> None:
    """Without the flag any tensor will do, and vllm-ascend passes one of the query's dtype."""
    if softmaxLseFlag:
        if softmaxLse is None:
            raise kit.missing("softmaxLse")
        kit.require_dtype(softmaxLse.name, softmaxLse.dtype, kit.dtypes("FLOAT"), "")
        batch, heads, tokens, _ = sequences.queries
        rows = (tokens, heads) if sequences.is_packed else (batch, heads, tokens)
        kit.require_shape(softmaxLse, (*rows, 1))


def _padded(
    sequences: Sequences,
    shift: TensorInfo | None,
    mask: TensorInfo | None,
    block_table: TensorInfo | None,
) -> tuple[str, ...]:
    """The inputs that reach beyond some sequence, where they may hold anything."""
    shortest = min(sequences.key_lengths)
    overlays = [each for each in (shift, mask) if each and each.shape[-1] > shortest]
    return tuple(each.name for each in (*overlays, block_table) if each)


def _heads_fit(sequences: Sequences) -> None:
    """As in common_checker.cpp, and in the tilings of the two older operators."""
    if (width := max(sequences.queries.width, sequences.value_width)) > _WIDEST_HEAD:
        raise invalid(f"a head has {width} values; a card takes at most {_WIDEST_HEAD}")


def _is_950(chip: kit.Chip, is_latest: bool, planning: kit.Planning) -> bool:
    """In a run that names no product, an earlier version has the limits of its own products."""
    return chip.has_register_kernels and (is_latest or planning.modes.names_product)


def _whole_steps(sequences: Sequences, is_step: bool) -> Sequences:
    """fused_infer_attention_score_tiling_impl.cpp drops the lengths of such queries."""
    if not is_step or sequences.is_packed:
        return sequences
    return sequences._replace(query_lengths=(1,) * sequences.size, may_pad_queries=False)


def _running_kernel(kernel: Kernel, call: Call) -> Kernel | None:
    """Without keys a card only fills the result."""
    return kernel if any(each.size for each in call.key_list) else None


def _limits_of(kernel: Kernel, limits: list[kit.Function]) -> list[kit.Function]:
    def guarded(step: kit.Step) -> kit.Step:
        def check(running: Kernel | None, *values: object) -> None:
            if running is kernel:
                step.function(*values)

        return kit.given(check, "kernel", *step.needs)

    return [guarded(kit.provide((), each)) for each in limits]


CHECKS: list[kit.Function] = [
    kit.done_if_empty("attentionOut"),
    kit.provide(
        ("given_query_lengths", "given_key_lengths"),
        lambda query_lengths, key_lengths: (query_lengths, key_lengths),
    ),
    kit.provide("shift", _kept_shift),
    kit.provide(("given_shift", "given_out_offset"), lambda shift, out_offset: (shift, out_offset)),
    kit.provide(_MAY_BE_EMPTY, kit.given(kit.unless_empty, *_MAY_BE_EMPTY)),
    kit.provide(("key_list", "value_list"), kit.given(_as_lists, "key", "value")),
    kit.provide("is_950", _is_950),
    kit.provide(
        _SCALES,
        kit.given(_heeded_scales, "is_950", "only_kernel", "key_list", "attentionOut", *_SCALES),
    ),
    *(_together(f"key_{each}", f"value_{each}") for each in ("prefix", "scale", "offset")),
    _together("query_rope", "key_rope"),
    kit.same_dtype("key", "value", "key_prefix", "value_prefix"),
    kit.not_empty("query"),
    kit.provide(
        "steps_have_lengths", lambda is_950, only_kernel: is_950 or only_kernel is Kernel.PROMPT
    ),
    *PLAN_SEQUENCES,
    kit.same_rank("key", "value"),
    _heads_fit,
    kit.same_dtype("query_rope", "key_rope"),
    _input_dtypes,
    _out_dtype,
    *(kit.same_shape(f"{each}scale", f"{each}offset") for each in ("", "key_", "value_", "out_")),
    *(kit.same_dtype(f"{each}scale", f"{each}offset") for each in ("", "key_", "value_", "out_")),
    kit.provide(("key_scaling", "value_scaling"), plan_scalings),
    kit.provide("query_scale_shape", query_scale_shape),
    kit.provide("features", list_features),
    kit.provide("call", Call),
    kit.provide("kernel", choose_kernel),
    kit.provide("sink", _heeded_sink),
    kit.provide("is_step", ignores_sparse_mode),
    kit.provide("sequences", _whole_steps),
    kit.provide("has_one_kernel", lambda only_kernel: only_kernel is not None),
    kit.provide("masking", plan_masking),
    _small_shapes,
    kit.given(
        _single_values, "query_padding", "key_padding", "deq_scale1", "quant_scale1", "deq_scale2"
    ),
    _logarithms_shape,
    kit.provide("padded", _padded),
    kit.provide("kernel", _running_kernel),
    kit.provide("empty_rows", plan_empty_rows),
    *_limits_of(Kernel.GENERAL, GENERAL_LIMITS),
    *_limits_of(Kernel.PACKED, PACKED_LIMITS),
    *_limits_of(Kernel.INCREMENTAL, INCREMENTAL_LIMITS),
    *_limits_of(Kernel.PROMPT, PROMPT_LIMITS),
    *QUANTIZED_LIMITS,
]
