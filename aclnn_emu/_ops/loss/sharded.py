"""Cross-entropy between its all-reduces, where each device has a shard of the vocabulary."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op

_FLOAT, _INT32 = {DType.FLOAT}, {DType.INT32}
_HALVES = kit.FLOATS - _FLOAT
_SHARD = (kit.Value("vocabStartIndex", alias="start"), kit.Value("vocabEndIndex", alias="end"))
_NO_SMOOTHING = kit.Real("labelSmoothing", "float")
_MOST_TOKENS, _SHARD_SIZES = 32 << 10, range(16, (200 << 10) + 1)
_SUMMED_AT_ONCE = 2048
_WIDEST_INPUT, _SMALLEST_SAVED_SHARD = 65534, 128
_WIDEST_FOR_GRADIENT, _LARGEST_SAVED_SHARD, _MOST_SAVED_TOKENS = 65535, 24528, 65536


def _of_shard(shifted: Array, target: Array, start: int, end: int) -> tuple[Array, Array, Array]:
    """Each target's logit and its place, or 0 for both; and whether it lies in another shard."""
    target = target.astype(np.int64)
    is_elsewhere = (target < start) | (target >= end)
    places = np.where(is_elsewhere, 0, target - start)
    kit.checked("(target - vocabStartIndex)", places, shifted.shape[-1])
    picked = np.take_along_axis(shifted, places[..., None], -1)[..., 0]
    return np.where(is_elsewhere, 0, picked), places, is_elsewhere


def _softmax(logits: Array, maxima: Array, sums: Array) -> Array:
    return np.asarray(np.exp(logits - maxima[:, None]) / sums[:, None])


def _shard_fits(logits: TensorInfo, start: int, end: int) -> None:
    if logits.rank not in (2, 3):
        raise invalid(f"{logits.name} is {logits}; allowed ranks: 2, 3")
    size, step = logits.shape[-1], 32 // logits.dtype.itemsize
    if end - start != size:
        raise invalid(f"the shard is {start} to {end}; it must span the {size} logits of a token")
    if size not in _SHARD_SIZES or size % step or not 0 < logits.size <= _MOST_TOKENS * size:
        sizes = f"{_SHARD_SIZES[0]} to {_SHARD_SIZES[-1]} logits, in steps of {step}"
        raise invalid(f"{logits.name} is {logits}; allowed: 1 to {_MOST_TOKENS} rows of {sizes}")


def _nothing_for_no_tokens(target: TensorInfo, expLogitsOut: TensorInfo) -> None:
    if not (target.size or expLogitsOut.size):
        raise kit.NothingToDo


def _one_for_each_token(logits: TensorInfo, target: TensorInfo, maxima: TensorInfo) -> None:
    for each in target, maxima:
        if each.size * logits.shape[-1] != logits.size:
            raise invalid(f"{each.name} is {each}; it needs an element for each row of {logits}")


def _has_room(
    logits: TensorInfo, target: TensorInfo, expLogitsOut: TensorInfo, *others: TensorInfo
) -> None:
    kit.require_room(expLogitsOut, logits.shape)
    for each in others:
        kit.require_room(each, target.shape)


_OF_TOKENS = ("predictedLogitsOut", "sumExpLogitsOut", "targetOffsetOut", "targetMaskOut")


@op(
    "aclnnCrossEntropySumExpAndIndexLogit",
    "",
    Input("vocabParallelLogits", _FLOAT | {DType.BF16}, alias="logits"),
    kit.Indices("target", _INT32),
    Input("globalLogitsMax", kit.FLOATS, alias="maxima"),
    *_SHARD,
    Output("predictedLogitsOut", _FLOAT, spare=True, const=True),
    Output("sumExpLogitsOut", _FLOAT, spare=True, const=True),
    Output("expLogitsOut", _FLOAT, spare=True, const=True),
    Output("targetOffsetOut", _INT32, spare=True, const=True),
    Output("targetMaskOut", _INT32, spare=True, const=True),
    checks=[
        kit.same_dtype("logits", "maxima"),
        _nothing_for_no_tokens,
        *kit.in_tiling(
            _shard_fits,
            _one_for_each_token,
            kit.given(_has_room, "logits", "target", "expLogitsOut", *_OF_TOKENS),
        ),
    ],
    max_rank=kit.ANY_RANK,
    products="950",
    may_alias="logits",
)
def sum_exp_and_index_logit(
    logits: Array, target: Array, maxima: Array, start: int, end: int
) -> tuple[Array, ...]:
    """Of a shard's logits less the global maximum: the target's, the exponentials and their sum."""
    tokens = logits.shape[:-1]
    shifted = logits - maxima.reshape(*tokens, 1)
    predicted, places, is_elsewhere = _of_shard(shifted, target.reshape(tokens), start, end)
    exponentials = np.exp(shifted)
    # The compensated sum of cross_entropy_sum_exp_and_index_logit.h cannot add to an infinity.
    last_part = (logits.shape[-1] - 1) // _SUMMED_AT_ONCE * _SUMMED_AT_ONCE
    earlier, last = (each.sum(-1) for each in np.split(exponentials, [last_part], -1))
    sums = np.where(np.isinf(earlier), np.nan, earlier + last)
    return predicted, sums, exponentials, places, is_elsewhere


def _tokens(input: TensorInfo) -> Shape:
    return input.shape[:1]


def _logits_shape(input: TensorInfo, weight: TensorInfo) -> Shape:
    if input.shape[1] != weight.shape[1]:
        raise invalid(f"input is {input} and weight is {weight}; their rows must be equally long")
    return input.shape[0], weight.shape[0]


def _projection_fits(input: TensorInfo, weight: TensorInfo, start: int, end: int) -> None:
    if not weight.shape[0] or input.shape[1] > _WIDEST_INPUT:
        raise invalid(f"weight is {weight}; it needs 1 or more rows of at most {_WIDEST_INPUT}")
    if not 0 <= start <= end:
        raise invalid(f"the shard is {start} to {end}; it cannot start below 0, or after its end")


_LIKE_TARGET = (  # in their formats: fused_linear_online_max_sum.cpp
    "logitsMaxLocalOut",
    "sumExpLogitsLocalOut",
    "predictedLogitsLocalOut",
    "targetMaskOut",
    "maskedTargetOut",
)


@op(
    "aclnnFusedLinearOnlineMaxSum",
    "",
    Input("input", _HALVES, ranks=[2]),
    Input("weight", _HALVES, ranks=[2]),
    kit.Indices("target", shape=_tokens),
    *_SHARD,
    Output("logitsMaxLocalOut", _FLOAT, shape=_tokens),
    Output("sumExpLogitsLocalOut", _FLOAT, shape=_tokens),
    Output("predictedLogitsLocalOut", _FLOAT, shape=_tokens),
    Output("targetMaskOut", {DType.UINT8}, shape=lambda input: (-(-input.shape[0] // 8),)),
    Output("maskedTargetOut", shape=_tokens),
    Output("vocabParallelLogitsOutOptional", shape="logits_shape", alias="logits", optional=True),
    checks=[
        kit.same_dtype("input", "weight", "logits"),
        kit.same_dtype("target", "maskedTargetOut"),
        kit.provide("logits_shape", _logits_shape),
        _projection_fits,
        *(kit.keeps_format("target", name) for name in _LIKE_TARGET),
        kit.keeps_format("input", "logits"),
    ],
    products=kit.A2_AND_A3,
)
def fused_linear_online_max_sum(
    input: Array, weight: Array, target: Array, start: int, end: int, promoted: DType
) -> tuple[Array, ...]:
    """A shard's logits, input @ weight.T, with their maxima, sums of exponentials and targets."""
    logits = kit.rounded(input @ weight.T, promoted)  # the kernel stores them, and reads them back
    maxima = logits.max(1)
    shifted = logits - maxima[:, None]
    # The page includes vocabEndIndex; op_kernel/fused_linear_online_max_sum.h does not.
    predicted, places, is_elsewhere = _of_shard(shifted, target, start, end)
    # The spare bits are those of targets of 0.
    padded = np.pad(is_elsewhere, (0, -len(target) % 8), constant_values=not start <= 0 < end)
    bits = np.packbits(padded, bitorder="little")
    return maxima, np.exp(shifted).sum(1), predicted, bits, places, logits


def _no_smoothing(labelSmoothing: float) -> None:
    if labelSmoothing:
        raise invalid(f"labelSmoothing is {labelSmoothing}; allowed: 0")


def _softmax_fits(
    maxima: TensorInfo, logits: TensorInfo | None, out: TensorInfo | None, chip: kit.Chip
) -> None:
    if not logits:
        return
    if not out:
        raise kit.missing("softMaxOutOptional")
    kit.require_dtype(out.name, out.dtype, _FLOAT, chip.family)
    kit.require_shape(logits, (maxima.size, logits.shape[1]))
    kit.require_same_shape(logits, out)


def _not_empty(maxima: TensorInfo, logits: TensorInfo | None, chip: kit.Chip) -> None:
    """Before the 950, the tiling divides by zero for no tokens, unless there are logits."""
    for each in filter(None, (maxima, logits)):
        if not each.size and (chip.has_register_kernels or not logits):
            raise kit.refused(f"{each.name} is {each}; on {chip.family} it cannot be empty")


@op(
    "aclnnFusedCrossEntropyLossWithMaxSum",
    "",
    Input("logitsMax", _FLOAT, ranks=[1], alias="maxima"),
    Input("sumExpLogits", _FLOAT, shape="maxima", alias="sums"),
    Input("predictedLogits", _FLOAT, shape="maxima"),
    _NO_SMOOTHING,
    Input("inputOptional", optional=True, promotes=False),
    Input("weightOptional", optional=True, promotes=False),
    Input("vocabParallelLogitsOptional", kit.FLOATS, ranks=[2], alias="logits", optional=True),
    Output("lossOut", _FLOAT, shape="maxima"),
    Output("softMaxOutOptional", alias="out", optional=True),
    checks=[_softmax_fits, _no_smoothing, _not_empty],
    products=kit.SINCE_A2,
    may_alias=True,
)
def fused_cross_entropy_loss_with_max_sum(
    maxima: Array, sums: Array, predictedLogits: Array, logits: Array | None, launch: kit.Launch
) -> tuple[Array, Array | None]:
    """The loss and a shard's softmax, from the reduced maxima, sums and targets' logits."""
    launch.unused("inputOptional", "weightOptional")  # reserved for label smoothing
    return np.log(sums) - predictedLogits, None if logits is None else _softmax(
        logits, maxima, sums
    )


def _has_softmax_or_its_parts(
    input: TensorInfo,
    weight: TensorInfo,
    maxima: TensorInfo | None,
    sums: TensorInfo | None,
    softmax: TensorInfo | None,
    chip: kit.Chip,
) -> None:
    if not (softmax or (maxima and sums)):
        raise kit.missing("sumExpLogitsOptional" if maxima else "logitsMaxOptional")
    kit.require_shape(softmax, _logits_shape(input, weight))
    if softmax and weight.shape[0] < _SMALLEST_SAVED_SHARD:
        raise invalid(f"weight is {weight}; with a softmax it needs {_SMALLEST_SAVED_SHARD} rows")
    for each in () if softmax else filter(None, (maxima, sums)):
        kit.require_dtype(each.name, each.dtype, _FLOAT, chip.family)
        kit.require_shape(each, _tokens(input))
        kit.require_same_format(input, each)


def _mask_covers_tokens(input: TensorInfo, targetMask: TensorInfo) -> None:
    if targetMask.dtype is DType.BOOL:
        kit.require_shape(targetMask, _tokens(input))
    elif 8 * targetMask.size < input.shape[0]:
        raise invalid(f"targetMask is {targetMask}; it needs a bit for each row of input, {input}")


def _gradient_fits(input: TensorInfo, weight: TensorInfo, softmax: TensorInfo | None) -> None:
    """The limits of fused_linear_cross_entropy_loss_grad_tiling.cpp."""
    rows, width = weight.shape
    if not (input.size and rows):
        return
    if width > _WIDEST_FOR_GRADIENT:
        raise kit.refused(
            f"weight is {weight}; a card takes at most rows of {_WIDEST_FOR_GRADIENT}"
        )
    if softmax and (rows > _LARGEST_SAVED_SHARD or input.shape[0] > _MOST_SAVED_TOKENS):
        limits = f"{_MOST_SAVED_TOKENS} rows of {_LARGEST_SAVED_SHARD}"
        raise kit.refused(f"{softmax.name} is {softmax}; a card takes at most {limits}")


@op(
    "aclnnFusedLinearCrossEntropyLossGrad",
    "",
    Input("grad", _FLOAT, shape=_tokens, formats="ND"),
    Input("input", _HALVES, ranks=[2], formats="ND"),
    Input("weight", _HALVES, ranks=[2], formats="ND"),
    kit.Indices("targetMask", kit.dtypes("BOOL UINT8"), ranks=[1], formats="ND"),
    kit.Indices("maskedTarget", shape=_tokens, formats="ND"),
    _NO_SMOOTHING,
    Input("logitsMaxOptional", alias="maxima", optional=True, promotes=False),
    Input("sumExpLogitsOptional", alias="sums", optional=True, promotes=False),
    Input("softmaxOptional", _FLOAT, formats="ND", alias="softmax", optional=True),
    Output("inputGradOut", _HALVES, shape="input", formats="ND"),
    Output("weightGradOut", _HALVES, shape="weight", formats="ND"),
    checks=[
        _has_softmax_or_its_parts,
        kit.same_dtype("input", "weight", "inputGradOut", "weightGradOut"),
        _no_smoothing,
        _mask_covers_tokens,
        kit.only_on(kit.A2_AND_A3, status=kit.Status.RUNTIME_ERROR),
        _gradient_fits,
    ],
    products=kit.A2_AND_A3,
    masks="targetMask maxima sums",
)
def fused_linear_cross_entropy_loss_grad(
    grad: Array,
    input: Array,
    weight: Array,
    targetMask: Array,
    maskedTarget: Array,
    maxima: Array,
    sums: Array,
    softmax: Array | None,
    input_info: TensorInfo,
) -> tuple[Array | None, Array | None]:
    """The gradients of a shard's projection and loss, from its softmax or from what gives that."""
    if not (input.size and weight.size):
        return None, None
    of_logits = _softmax(input @ weight.T, maxima, sums) if softmax is None else softmax.copy()
    if targetMask.dtype != bool:
        targetMask = np.unpackbits(targetMask, count=len(input), bitorder="little")
    is_here = targetMask == 0
    places = kit.checked("maskedTarget", np.where(is_here, maskedTarget, 0), len(weight))
    of_logits[np.arange(len(input)), places] -= is_here
    of_logits *= grad[:, None]
    # The products take 16 bits: fused_linear_cross_entropy_loss_grad_high_perf.h and its sibling.
    of_logits = kit.rounded(of_logits, input_info.dtype)
    return of_logits @ weight, of_logits.T @ input
