"""Choosing a language model's next token: filters by rank and by probability, then a draw."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.curves import log_softmax
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op

_LARGEST_VOCABULARY = 1 << 20
_LARGEST_K, _K_STEP = 1024, 8
_ROWS_PER_CORE = 128


def _softmax(logits: Array) -> Array:
    """In double, since a running sum over a vocabulary follows."""
    return np.asarray(np.exp(log_softmax(logits.astype(np.float64), -1)))


def _batch(logits: TensorInfo) -> Shape:
    return logits.shape[:1]


def _has_filter(logits: TensorInfo, p: TensorInfo | None, k: TensorInfo | None) -> None:
    if not p and not k and logits.size and logits.shape[1] > 1:  # else no kernel is asked
        raise kit.refused("p and k are null; at least one must be given")


def _warn_if_in_place(logits: TensorInfo, k: Array | None, launch: kit.Launch) -> None:
    """Unless k leaves few, apply_top_k_top_p_opt.h sums in out, and then reads logits again."""
    places = {
        (each.block, each.start) for each in launch.accesses if each.name in ("logits", "out")
    }
    width, chip = logits.shape[1], launch.machine.product.chip
    if len(places) > 1 or width == 1 or not logits.is_contiguous:
        return
    most = 5120 if chip.has_register_kernels else 4096
    if k is None or k.min() <= 0 or min(k.max(), width) > most:
        launch.warn_of_product(
            f"out is also logits; with p, {chip.family} overwrites a row before it filters it, "
            f"unless a positive k leaves at most {most} elements"
        )


@op(
    "aclnnApplyTopKTopP",
    "",
    Input("logits", kit.FLOATS, ranks=[2], formats="ND"),
    Input("p", kit.FLOATS, shape=_batch, formats="ND", optional=True),
    kit.Indices("k", {DType.INT32}, shape=_batch, formats="ND", optional=True),
    Output("out", kit.FLOATS, shape="logits", formats="ND"),
    checks=[_has_filter, kit.same_dtype("logits", "p", "out")],
    products=kit.SINCE_A2,
    may_alias="logits",
)
def apply_top_k_top_p(
    logits: Array, logits_info: TensorInfo, p: Array | None, k: Array | None, launch: kit.Launch
) -> Array:
    """Makes -inf the logits below the k-th largest, then those outside the likeliest share p."""
    if p is not None:
        _warn_if_in_place(logits_info, k, launch)
    result = logits.copy()
    for at, row in enumerate(result):
        if k is not None and 0 < k[at] < row.size:
            row[row < np.partition(row, -k[at])[-k[at]]] = -np.inf
        # In apply_top_k_top_p_opt.h an infinity turns p off, and a NaN leaves only itself.
        if p is not None and not np.isinf(row.max()):
            left = np.flatnonzero(row != -np.inf)
            rising = left[row[left].argsort(kind="stable")]
            # Even a p of 1 drops the probabilities that are 0 in FLOAT.
            is_likely = _softmax(row[rising]).cumsum().astype(np.float32) > 1 - p[at]
            row[rising[:-1][~is_likely[:-1]]] = -np.inf
    return result


def _candidates(
    row: Array, k: int | None, p: float, min_p: float, is_logits: bool
) -> tuple[Array, Array]:
    """The tokens that pass the filters, and their probabilities after the filter by rank.

    They are sorted only if k or p filters. That matters, since q is matched with them by place.
    """
    is_sorted = k or p < 1 or min_p >= 1
    tokens = np.argsort(-row, kind="stable")[:k] if is_sorted else np.arange(row.size)
    chances = _softmax(row[tokens]) if is_logits else row[tokens].astype(np.float64)
    if p <= 0:
        return tokens[:1], np.ones(1) if is_logits else chances[:1]
    dropped = np.zeros(tokens.size, bool)
    if p < 1:
        dropped[1:] = chances.cumsum()[:-1] >= p
    if min_p >= 1:
        dropped[1:] = True
    elif min_p > 0:
        dropped |= chances < min_p * max(chances.max(), 0)
    dropped[chances.argmax()] = False
    return tokens[~dropped], chances[~dropped]


def _inputs_fit(
    logits: TensorInfo,
    topK: TensorInfo,
    topP: TensorInfo,
    q: TensorInfo | None,
    minPs: TensorInfo | None,
) -> None:
    if logits.rank != 2 or not 0 < logits.shape[1] <= _LARGEST_VOCABULARY:
        raise invalid(
            f"logits is {logits}; it must be a matrix; rows hold 1 to at most {_LARGEST_VOCABULARY}"
        )
    for each in (topK, topP, minPs):
        kit.require_shape(each, _batch(logits))
    kit.require_shape(q, logits.shape)


def _largest_k(logits: TensorInfo, ksMax: int) -> int:
    """The tiling reads ksMax as 32 bits without a sign, and rounds it up in them."""
    return min((ksMax + -ksMax % _K_STEP) % 2**32, _LARGEST_K, logits.shape[1])


def _wanted_outputs_fit(
    logits: TensorInfo,
    q: TensorInfo | None,
    isNeedLogits: bool,
    isNeedSampleResult: bool,
    logitsSelectIdx: TensorInfo,
    logitsTopKPSelect: TensorInfo,
    logitsIdx: TensorInfo | None,
    logitsSortMasked: TensorInfo | None,
) -> None:
    if isNeedLogits or logitsIdx is None:  # the first version always looks at it
        kit.require_same_shape(logits, logitsTopKPSelect)
    if isNeedSampleResult and q:
        raise invalid("q is given; with isNeedSampleResult it must be null")
    if isNeedSampleResult:
        kit.require_same_shape(logits, logitsIdx, logitsSortMasked)
    else:
        kit.require_shape(logitsSelectIdx, _batch(logits))


@op(
    "aclnnTopKTopPSampleV2",
    "aclnn_top_k_top_p_sample_v2.h",
    Input("logits", kit.FLOATS),
    kit.Indices("topK", {DType.INT32}),
    Input("topP", kit.FLOATS),
    Input("q", {DType.FLOAT}, optional=True, promotes=False),
    Input("minPs", kit.FLOATS, optional=True),
    kit.Real("eps"),
    kit.Bool("isNeedLogits"),
    kit.Value("topKGuess"),  # only speeds the device's search
    kit.Value("ksMax"),
    kit.Bool("inputIsLogits"),
    kit.Bool("isNeedSampleResult"),
    Output("logitsSelectIdx", {DType.INT64}, const=True),
    Output("logitsTopKPSelect", {DType.FLOAT}, const=True),
    Output("logitsIdx", {DType.INT64}, const=True),
    Output("logitsSortMasked", {DType.FLOAT}, const=True),
    checks=[
        kit.same_dtype("logits", "topP", "minPs"),
        kit.done_if_all_empty(
            "logitsSelectIdx",
            "logitsTopKPSelect",
            "logitsIdx",
            "logitsSortMasked",
        ),
        *kit.in_tiling(_inputs_fit, _wanted_outputs_fit),
        kit.done_if_empty("logits"),
        kit.provide("largest_k", _largest_k),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    masks="q",
    summary="aclnnTopKTopPSample with a min-p filter. It can give the candidates, and not draw.",
)
def top_k_top_p_sample(
    logits: Array,
    topK: Array,
    topP: Array,
    q: Array | None,
    minPs: Array | None,
    eps: float,
    isNeedLogits: bool,
    largest_k: int,
    inputIsLogits: bool,
    isNeedSampleResult: bool,
) -> tuple[Array | None, ...]:
    """Of the tokens that pass top-k and top-p, the one whose probability over q is largest."""
    chosen, kept = (
        np.zeros(len(logits), np.int64),
        np.full_like(logits, -np.inf if inputIsLogits else 0),
    )
    all_tokens, all_chances = np.zeros(logits.shape, np.int64), np.zeros(logits.shape, np.float32)
    for at, row in enumerate(logits):
        k = topK[at] if 0 < topK[at] <= largest_k else None
        min_p = 0 if minPs is None else minPs[at]
        tokens, chances = _candidates(row, k, topP[at], min_p, inputIsLogits)
        scores = chances if q is None else chances / (np.abs(q[at, : tokens.size]) + eps)
        chosen[at], kept[at, tokens] = tokens[scores.argmax()], row[tokens]
        all_tokens[at, : tokens.size], all_chances[at, : tokens.size] = tokens, chances
    if isNeedSampleResult:
        return None, kept if isNeedLogits else None, all_tokens, all_chances
    return chosen, kept if isNeedLogits else None, None, None


def _first_sample(
    logits: Array,
    topK: Array,
    topP: Array,
    q: Array | None,
    eps: float,
    isNeedLogits: bool,
    largest_k: int,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """Of the tokens that pass top-k and top-p, the one whose probability over q is largest."""
    for name, is_invalid in (("topK", topK == 0), ("topP", topP <= 0)):
        for at in np.flatnonzero(is_invalid)[:1]:
            message = (
                f"{name}[{at}] is not positive, so it filters nothing; a card needs it above 0"
            )
            launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    if len(logits) > (most := _ROWS_PER_CORE * launch.machine.product.vector_cores):
        launch.warn_of_product(  # top_k_top_p_sample.h
            f"logits has {len(logits)} rows; with over {most}, a card filters some of them wrongly"
        )
    chosen, kept = np.zeros(len(logits), np.int64), np.full_like(logits, -np.inf)
    for at, row in enumerate(logits):
        k = topK[at] if 0 < topK[at] <= largest_k else None
        # In top_k_top_p_sample.h a sum must exceed p, and not only reach it.
        p = np.nextafter(topP[at], np.float32(2)) if topP[at] > 0 else 1
        tokens, chances = _candidates(row, k, p, 0, True)
        if p < 1 and not k:
            chances = _softmax(chances)  # a second time, as the kernel does
        scores = chances if q is None else chances / (np.abs(q[at, : tokens.size]) + eps)
        chosen[at], kept[at, tokens] = tokens[scores.argmax()], row[tokens]
    return chosen, kept if isNeedLogits else None, None, None


top_k_top_p_sample.variant(
    "aclnnTopKTopPSample",
    Input("logits", kit.HALVES),
    header="aclnn_top_k_top_p_sample.h",
    body=_first_sample,
    fixed={
        "minPs": None,
        "ksMax": _LARGEST_K,
        "inputIsLogits": True,
        "isNeedSampleResult": False,
        "logitsIdx": None,
        "logitsSortMasked": None,
    },
    products=kit.A2_AND_A3,
    summary="",
)
