"""Phase 1 of attention for training: the checks in their order, and those of single operands."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import Batch, plan_batch, present, rejected
from aclnn_emu._ops.attention.flash_dropout import plan_dropout
from aclnn_emu._ops.attention.flash_masks import Mode, plan_masking
from aclnn_emu._ops.attention.flash_scores import Attention
from aclnn_emu._ops.attention.flash_shifts import check_shift_dtype, plan_shifting
from aclnn_emu._ops.attention.layouts import shape_in
from aclnn_emu._ops.kit import DType, TensorInfo, invalid

_ROPE_WIDTHS = 128, 64  # of the head and of its rotary part, where both are fixed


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


def _has_rope(
    batch: Batch, query: TensorInfo, query_rope: TensorInfo | None, key_rope: TensorInfo | None
) -> bool:
    query_rope, key_rope = present(query_rope), present(key_rope)
    if not (query_rope or key_rope):
        return False
    if not (query_rope and key_rope):
        raise rejected("the rotary parts of the query and of the key go together")
    width = query_rope.shape[-1] // (batch.queries.heads if "H" in batch.layout else 1)
    for rope, heads in ((query_rope, batch.queries), (key_rope, batch.keys)):
        shape = shape_in(batch.layout, heads._replace(width=width))
        if rope.shape != shape or rope.dtype is not query.dtype:
            raise rejected(f"{rope.name} is {rope}; it must be {query.dtype} {list(shape)}")
    return True


def _rope_limits(
    has_rope: bool,
    batch: Batch,
    query_rope: TensorInfo,
    mask: TensorInfo | None,
    shift: TensorInfo | None,
    drop_mask: TensorInfo | None,
    keepProb: float,
    sparseMode: int,
    layouts: tuple[str, ...] | None,
    is_gradient: bool,
    chip: kit.Chip,
) -> None:
    if not has_rope:
        return
    if not layouts or (chip.has_register_kernels and not is_gradient):
        width, rope_width = _ROPE_WIDTHS
        shape = shape_in(batch.layout, batch.queries._replace(width=rope_width))
        if batch.queries.width != width or query_rope.shape != shape:
            wanted = f"heads of {width}, with rotary parts of {rope_width}"
            raise rejected(f"{query_rope.name} is {query_rope}; it is only for {wanted}")
    if not layouts:
        return
    if chip.has_register_kernels and query_rope.shape[-1] != _ROPE_WIDTHS[1]:
        raise rejected(f"queryRope is {query_rope}; on {chip.family} its last size is 64")
    error = invalid if is_gradient else rejected
    if query_rope.dtype is not DType.BF16 or query_rope.shape[-1] > batch.queries.width:
        raise error(f"queryRope is {query_rope}; it must be BF16, and no wider than query")
    if not present(mask):
        raise rejected("queryRope needs attenMaskOptional")
    if shift or drop_mask or keepProb < 1 or sparseMode == Mode.PREFIX:
        raise error("queryRope cannot go with a position shift, dropout or sparseMode 6")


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


def _saved_results_fit(
    batch: Batch,
    dy: TensorInfo,
    result: TensorInfo,
    peaks: TensorInfo | None,
    sums: TensorInfo | None,
    planning: kit.Planning,
) -> None:
    kit.require_shape(dy, batch.out_shape)
    kit.require_shape(result, batch.out_shape)
    if not batch.has_scores:
        return
    shape = batch.statistics_shape
    allowed = (shape, (shape[1], shape[0], 8)) if batch.is_packed else (shape,)
    for alias, each in (("peaks", peaks), ("sums", sums)):
        if not each or each.shape not in allowed:
            given = f"{planning.name_of(alias)} is {each or 'null'}"
            raise rejected(f"{given}; it must be the forward call's, {list(shape)}")


def _sink_has_halves(query: TensorInfo, sink: TensorInfo | None) -> None:
    if sink and query.dtype is DType.FLOAT:
        raise invalid(f"query is {query}; the gradient with {sink.name} is for FLOAT16 and BF16")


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


def _gradient_fits(is_wanted: bool, source: TensorInfo, gradient: TensorInfo | None) -> None:
    if not is_wanted:
        return
    if gradient:
        kit.require_same_dtype(source, gradient)
        kit.require_same_shape(source, gradient)


def _shift_gradient_fits(
    query: TensorInfo, shift: TensorInfo | None, dshift: TensorInfo | None
) -> None:
    """It is reserved, yet aclnn_flash_attention_score_grad.cpp copies to it unless it is FLOAT."""
    shape = shift.shape if shift and shift.rank and shift.size else (0,)
    if not dshift or dshift.dtype is DType.FLOAT or (shape == (0,) and dshift.size <= 1):
        return
    if (dshift.dtype, dshift.shape) != (query.dtype, shape):
        wanted = f"null, FLOAT, or {query.dtype} {list(shape)}"
        raise rejected(f"{dshift.name} is {dshift}; here it must be {wanted}")


def _sink_gradient_fits(sink: TensorInfo | None, dsink: TensorInfo | None, chip: kit.Chip) -> None:
    if sink and not sink.rank:
        raise invalid(f"{sink.name} is {sink}; it needs 1 dimension")
    if sink and not sink.size and chip.has_register_kernels:
        raise rejected(f"{sink.name} is {sink}; on {chip.family} it cannot be empty")
    if dsink and dsink.size > 1 and not sink:
        raise rejected(f"{dsink.name} is {dsink}, but there is no sinkInOptional")


def _rope_gradients_fit(
    has_rope: bool,
    query_rope: TensorInfo,
    key_rope: TensorInfo,
    dq_rope: TensorInfo | None,
    dk_rope: TensorInfo | None,
) -> None:
    _gradient_fits(has_rope, query_rope, dq_rope)
    _gradient_fits(has_rope, key_rope, dk_rope)


_SETTINGS: list[kit.Function] = [
    kit.provide("has_rope", _has_rope),
    _rope_limits,
    kit.provide("has_sink", _has_sink),
    kit.provide("masking", plan_masking),
    kit.provide("shifting", plan_shifting),
    kit.provide("dropout", plan_dropout),
    kit.provide("statistics_by_token", _statistics_by_token),
    kit.provide("attention", Attention),
]
_OPERANDS = "query key value query_rope key_rope shift drop_mask mask sink peaks sums result"
FORWARD_CHECKS: list[kit.Function] = [
    _has_layout,
    kit.done_if_all_empty("peaks", "sums", "result"),
    kit.given(_is_not_tiled, "chip", *_OPERANDS.split()),
    _is_not_quantised,
    kit.same_dtype("query", "key", "value", "result"),
    check_shift_dtype,
    kit.provide("batch", plan_batch),
    *_SETTINGS,
    _results_fit,
]
GRADIENT_CHECKS: list[kit.Function] = [
    _has_layout,
    kit.done_if_all_empty("dqOut", "dkOut", "dvOut"),
    _is_not_quantised,
    kit.same_dtype("query", "key", "value", "dy", "result", "dqOut", "dkOut", "dvOut"),
    _sink_has_halves,
    check_shift_dtype,
    kit.provide("batch", plan_batch),
    kit.same_shape("query", "dqOut"),
    kit.same_shape("key", "dkOut"),
    kit.same_shape("value", "dvOut"),
    _saved_results_fit,
    *_SETTINGS,
    _rope_gradients_fit,
    _shift_gradient_fits,
    _sink_gradient_fits,
    kit.given(_gradient_fits, "has_sink", "sink", "dsink"),
]
