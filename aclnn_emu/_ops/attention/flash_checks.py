"""Phase 1 of attention for training: the checks in their order, and those of single operands."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import Batch, plan_batch, present, rejected
from aclnn_emu._ops.attention.flash_dropout import plan_dropout
from aclnn_emu._ops.attention.flash_mask_checks import has_limits_of_tnd, plan_masking
from aclnn_emu._ops.attention.flash_masks import Mode
from aclnn_emu._ops.attention.flash_rope import check_rope, find_rope
from aclnn_emu._ops.attention.flash_scores import Attention
from aclnn_emu._ops.attention.flash_shifts import check_shift_dtype, plan_shifting
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

_BASIC_WIDTHS = range(16, 129, 16)


def _has_layout(inputLayout: str | None) -> None:
    if inputLayout is None:
        raise kit.missing("inputLayout")


def _is_not_quantised(query: TensorInfo) -> None:
    if query.dtype not in kit.FLOATS:
        raise kit.left_out(f"attention of {query.dtype} queries")


def _is_not_tiled(chip: kit.Chip, *tensors: TensorInfo | None) -> None:
    for each in filter(None, tensors):
        if each.format == kit.FRACTAL_NZ and chip.has_buffer_kernels:
            raise invalid(f"{each.name} has the format FRACTAL_NZ; it must be ND")


def _has_sink(batch: Batch, sink: TensorInfo | None) -> bool:
    if not (sink and sink.rank and sink.size and batch.has_scores):
        return False
    if sink.shape != (batch.queries.heads,):
        raise rejected(f"{sink.name} is {sink}; it must be [{batch.queries.heads}], one a head")
    return True


def _statistics_by_token(batch: Batch, softmax_layout: str | None) -> bool:
    return batch.is_packed and softmax_layout == "same_as_input"


def _results_fit(batch: Batch, peaks: TensorInfo, sums: TensorInfo, result: TensorInfo) -> None:
    for each in (peaks, sums):
        kit.require_result_shape(each, batch.statistics_shape, rejected)
    kit.require_result_shape(result, batch.out_shape, rejected)


def check_out_dtype(outDtype: int, batch: Batch, chip: kit.Chip) -> None:
    """It chooses the result's dtype only for 8-bit inputs, but is checked for all."""
    if outDtype not in (0, 1) and batch.has_scores and chip.has_register_kernels:
        raise rejected(f"outDtype is {outDtype}; allowed: 0, 1")


def check_no_scales(batch: Batch, *scales: TensorInfo | None) -> None:
    for each in map(present, scales):
        if each and batch.has_scores:
            raise rejected(f"{each.name} is {each}; it must be null unless query has 8 bits")


def _saved_results_fit(
    batch: Batch,
    dy: TensorInfo,
    result: TensorInfo,
    peaks: TensorInfo | None,
    sums: TensorInfo | None,
    statistics_by_token: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    kit.require_shape(dy, batch.out_shape)
    kit.require_shape(result, batch.out_shape)
    if not batch.has_scores:
        return
    shape = batch.statistics_shape
    is_flat = batch.is_packed and chip.has_register_kernels and not statistics_by_token
    for alias, each in (("peaks", peaks), ("sums", sums)):
        if not (each and (each.size == math.prod(shape) if is_flat else each.shape == shape)):
            given = f"{planning.name_of(alias)} is {each or 'null'}"
            raise rejected(f"{given}; it must be the forward call's, {list(shape)}")


def _sink_has_halves(query: TensorInfo, sink: TensorInfo | None) -> None:
    if sink and query.dtype is DType.FLOAT:
        raise invalid(f"query is {query}; the gradient with {sink.name} is for FLOAT16 and BF16")


def check_layout_is_named(softmax_layout: str | None) -> None:
    """aclnn_flash_attention_score_grad.cpp crashes on null."""
    if softmax_layout is None:
        raise kit.missing("softmaxInLayout")


def check_softmax_layout(inputLayout: str, softmax_layout: str | None) -> None:
    """Only the two gradients that are V4 look at it."""
    allowed = ("", "same_as_input") if inputLayout == "TND" else ("",)
    if (softmax_layout or "") not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise invalid(
            f"softmaxInLayout is {softmax_layout!r}; allowed with {inputLayout}: {listed}"
        )


def check_merged_gradient(sink: TensorInfo | None, dsink: TensorInfo | None) -> None:
    if sink and not dsink:
        raise kit.missing("dsinkOut")


def _gradient_fits(source: TensorInfo | None, gradient: TensorInfo | None) -> None:
    """Without its source, a card still copies one element to it unless its shape is [0]."""
    if source and source.rank and source.size:
        kit.require_same_dtype(source, gradient)
        kit.require_same_shape(source, gradient)
    elif gradient and gradient.size != 1 and gradient.shape not in ((0,), source and source.shape):
        raise rejected(f"{gradient.name} is {gradient}; without its input it must be null or [0]")


def _shift_gradient_fits(
    query: TensorInfo, shift: TensorInfo | None, dshift: TensorInfo | None
) -> None:
    """It is reserved, yet aclnn_flash_attention_score_grad.cpp copies to it unless it is FLOAT."""
    shape = shift.shape if shift and shift.rank and shift.size else (0,)
    if not dshift or dshift.dtype is DType.FLOAT or dshift.shape == shape == (0,):
        return
    if (dshift.dtype, dshift.shape) != (query.dtype, shape):
        wanted = f"null, FLOAT, or {query.dtype} {list(shape)}"
        raise rejected(f"{dshift.name} is {dshift}; here it must be {wanted}")


def _sink_is_usable(sink: TensorInfo | None, dsink: TensorInfo | None, chip: kit.Chip) -> None:
    if sink and not sink.rank and dsink and dsink.size:
        raise invalid(f"{sink.name} is {sink}; it needs 1 dimension")
    if sink and not sink.size and chip.has_register_kernels:
        raise rejected(f"{sink.name} is {sink}; on {chip.family} it cannot be empty")


def _starts_are_near(
    batch: Batch, query_start: Shape | None, key_start: Shape | None, chip: kit.Chip
) -> None:
    """Even without slopes: flash_attention_score_tiling_regbase.cpp."""
    gap = (key_start or (0,))[0] - (query_start or (0,))[0]
    if chip.has_register_kernels and batch.has_scores and not -(1 << 31) <= gap < 1 << 31:
        raise rejected(f"kvStartIdxOptional - qStartIdxOptional is {gap}; it must fit in 32 bits")


def _warn_of_empty_start(
    attention: Attention,
    query: TensorInfo,
    sparseMode: int,
    query_start: Shape | None,
    key_start: Shape | None,
    planning: kit.Planning,
) -> None:
    """flash_attention_score_grad_tiling_s1s2_bn2gs1s2_basic.cpp picks the loop of cube_addr.h."""
    batch, modes = attention.batch, planning.modes
    if not (planning.chip.has_buffer_kernels and batch.lengths[:1] == ((0, 0),)):
        return
    is_causal = attention.masking.mode in (Mode.CAUSAL_FROM_START, Mode.CAUSAL_FROM_END)
    is_full = attention.masking.mode is None and not sparseMode
    has_extras = attention.shifting or attention.dropout or attention.has_sink
    has_starts = query_start is not None or key_start is not None
    is_square = batch.totals[0] and all(queries == keys for queries, keys in batch.lengths)
    fits = is_square and query.dtype is not DType.FLOAT and batch.queries.width in _BASIC_WIDTHS
    if fits and (is_causal or is_full) and not (has_extras or has_starts or modes.is_deterministic):
        effect = f"here {planning.chip.family} may never get past an empty first sequence"
        planning.warn_of_product(f"actualSeqQLenOptional starts with 0; {effect}")


def _warn_of_spare_queries(batch: Batch, statistics_by_token: bool, planning: kit.Planning) -> None:
    """flash_attention_score_grad_s1s2_bn2gs1s2.h takes the last end for the step between heads."""
    is_misread = statistics_by_token and planning.chip.has_buffer_kernels
    if is_misread and batch.queries.heads > 1 and 0 < batch.totals[0] < batch.queries.tokens:
        given = "softmaxInLayout is 'same_as_input', and actualSeqQLenOptional leaves tokens out"
        effect = f"{planning.chip.family} misreads the maxima and sums of all heads but the first"
        planning.warn_of_product(f"{given}; {effect}")


_SETTINGS: list[kit.Function] = [
    kit.provide("has_rope", find_rope),
    check_rope,
    kit.provide("is_ragged", has_limits_of_tnd),
    kit.provide("has_sink", _has_sink),
    kit.provide("masking", plan_masking),
    kit.provide("shifting", plan_shifting),
    kit.provide("dropout", plan_dropout),
    kit.provide("attention", Attention),
]
_BATCH = kit.provide("batch", plan_batch), kit.provide("statistics_by_token", _statistics_by_token)
_OPERANDS = "query key value query_rope key_rope shift drop_mask mask sink peaks sums result"
FORWARD_CHECKS: list[kit.Function] = [
    _has_layout,
    kit.done_if_all_empty("peaks", "sums", "result"),
    kit.given(_is_not_tiled, "chip", "padding_mask", *_OPERANDS.split()),
    _is_not_quantised,
    kit.same_dtype("query", "key", "value", "result"),
    check_shift_dtype,
    *_BATCH,
    *_SETTINGS,
    _starts_are_near,
    _results_fit,
]
GRADIENT_CHECKS: list[kit.Function] = [
    _has_layout,
    kit.done_if_all_empty("dqOut", "dkOut", "dvOut"),
    _is_not_quantised,
    kit.same_dtype("query", "key", "value", "dy", "result", "dqOut", "dkOut", "dvOut"),
    _sink_has_halves,
    check_shift_dtype,
    *_BATCH,
    kit.same_shape("query", "dqOut"),
    kit.same_shape("key", "dkOut"),
    kit.same_shape("value", "dvOut"),
    _saved_results_fit,
    *_SETTINGS,
    _shift_gradient_fits,
    _sink_is_usable,
    kit.given(_gradient_fits, "query_rope", "dq_rope"),
    kit.given(_gradient_fits, "key_rope", "dk_rope"),
    kit.given(_gradient_fits, "sink", "dsink"),
    _warn_of_empty_start,
    _warn_of_spare_queries,
]
