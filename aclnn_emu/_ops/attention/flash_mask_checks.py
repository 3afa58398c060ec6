"""Phase 1 of the sparse modes and masks of attention for training."""

import ctypes

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import Batch, present, rejected
from aclnn_emu._ops.attention.flash_masks import ONE_BAND, WHOLE_MASKS, Masking, Mode
from aclnn_emu._ops.attention.triangle import TRIANGLE
from aclnn_emu._ops.kit import Shape, TensorInfo

_TRIANGLE_AND_PREFIX = (3072, 2048)
_EVEN_WIDTHS = range(113, 129)  # which A2 pads to 128
_ZEROES_HIDDEN_ROWS = 2  # of innerPrecise
_BANDS = Mode.MASK_IN_BAND, Mode.BAND_FROM_END, *ONE_BAND


def has_limits_of_tnd(
    batch: Batch,
    sparseMode: int,
    shift: TensorInfo | None,
    has_rope: bool,
    statistics_by_token: bool,
    is_gradient: bool,
    chip: kit.Chip,
) -> bool:
    """Some tilings take sequences of one length as BSH, which allows more."""
    if not batch.is_packed or sparseMode in ONE_BAND:
        return batch.is_packed
    if is_gradient:
        return len(set(batch.lengths)) > 1
    is_plain = not (present(shift) or has_rope or statistics_by_token)
    is_full = batch.totals == (batch.queries.tokens, batch.keys.tokens)
    has_width = batch.queries.width in _EVEN_WIDTHS and batch.value_width in _EVEN_WIDTHS
    return not (chip.has_buffer_kernels and batch.is_even and is_plain and is_full and has_width)


def _check_mode(batch: Batch, mode: int, is_ragged: bool) -> None:
    modes = (0, 1, 2, 3, 4, 6, 7, 8) if is_ragged else range(9 if batch.is_packed else 7)
    if mode not in modes:
        allowed = ", ".join(map(str, modes))
        raise rejected(f"sparseMode is {mode}; allowed with {batch.layout}: {allowed}")


def _spans_batch(
    batch: Batch, mask: TensorInfo, mode: Mode, is_gradient: bool, chip: kit.Chip
) -> bool:
    """Checks the mask's shape."""
    if mode not in WHOLE_MASKS:
        shape = _TRIANGLE_AND_PREFIX if mode is Mode.PREFIX else TRIANGLE
        # The forward call takes four dimensions for a whole mask's, whatever the mode.
        may_lead = is_gradient or batch.longest == shape
        if mask.shape != shape and not (may_lead and mask.shape == (1, 1, *shape)):
            raise rejected(f"{mask.name} is {mask}; sparseMode {mode.value} needs {list(shape)}")
        return False
    leading = (), (1, 1), (batch.size, 1), (batch.size, batch.queries.heads)
    allowed = dict.fromkeys((*each, *batch.longest) for each in leading)
    if mask.shape in allowed:
        return False
    if mask.shape != batch.totals or (is_gradient and chip.has_buffer_kernels):
        shapes = ", ".join(str(list(each)) for each in allowed)
        raise rejected(f"{mask.name} is {mask}; allowed with sparseMode {mode.value}: {shapes}")
    return True


def _misreading(batch: Batch, mask: TensorInfo, spans_batch: bool, chip: kit.Chip) -> str:
    """By attenmask_arch35.h, and for the second flash_attention_var_len_score.h too."""
    if spans_batch and chip.has_register_kernels:
        return "from its first row and column for every sequence"
    if not batch.is_even and mask.shape[:-2] not in ((), (1, 1)):
        return "as if no sequence's part were padded to the longest lengths"
    return ""


def _prefix_fault(batch: Batch, prefix: Shape) -> str:
    if len(prefix) != batch.size:
        return f"prefixOptional has {len(prefix)} values; it needs {batch.size}, one a sequence"
    for number, length in enumerate(prefix):
        queries, keys = batch.distinct_lengths[number if batch.is_packed else 0]
        least = max(keys - queries, 0)
        if not least <= length <= keys:
            return f"prefixOptional holds {length}; allowed there: {least} to {keys}"
    return ""


def _has_blind_rows(batch: Batch, masking: Masking) -> bool:
    """Whether the mode alone leaves a query without keys. Checks the band too."""
    found = False
    has_band = masking.mode in (Mode.MASK_IN_BAND, Mode.BAND_FROM_END)
    for number, (queries, keys) in enumerate(batch.distinct_lengths):
        least, greatest = masking.reach(number, queries, keys)
        is_void = least > greatest or least >= keys or greatest <= -queries
        if has_band and queries and keys and is_void:
            given = f"preTokens is {masking.before} and nextTokens is {masking.after}"
            raise rejected(f"{given}, so none of {queries} queries sees any of {keys} keys")
        found |= bool(queries and keys) and (greatest < 0 or queries + least > keys)
    return found


def _packed_fault(batch: Batch, masking: Masking, is_blind: bool) -> str:
    """What the forward call refuses only for TND."""
    before, after = masking.before, masking.after
    if masking.mode in ONE_BAND:
        keys = batch.lengths[masking.band_sequence][1]
        if before < keys:
            return f"needs a preTokens of at least {keys}, the keys of its band; it is {before}"
        if masking.mode is Mode.LAST_IS_BAND and after > 0:
            return f"needs a nextTokens of at most 0; it is {after}"
    if masking.mode is Mode.CAUSAL_FROM_END:  # which counts sequences without any key too
        is_blind = any(queries > keys for queries, keys in batch.lengths)
    if is_blind and masking.mode is not Mode.PREFIX:
        return "leaves a query without keys, which TND does not allow"
    return ""


def _check_band_of_gradient(
    batch: Batch, masking: Masking, needs_width: bool, chip: kit.Chip
) -> None:
    before, after = masking.before, masking.after
    given = f"preTokens is {before} and nextTokens is {after}"
    if needs_width and before + after <= 0:
        raise rejected(f"{given}; for the gradient of TND their sum must be positive")
    lengths = batch.distinct_lengths
    if masking.mode in ONE_BAND:
        lengths = (lengths[masking.band_sequence],)
    if chip.has_buffer_kernels:  # flash_attention_score_grad_tiling_s1s2_bn2.cpp
        before, after = (ctypes.c_int32(each).value for each in (before, after))
        given += ", of which the gradient takes the low 32 bits"
    for queries, keys in lengths:
        behind, ahead = (keys, queries) if masking.mode is Mode.MASK_IN_BAND else (queries, keys)
        counts = chip.has_buffer_kernels or (queries and keys)
        if counts and min(before + behind, after + ahead, before + after) < 0:
            raise rejected(f"{given}; that band misses {queries} queries and {keys} keys")


def plan_masking(
    batch: Batch,
    mask: TensorInfo | None,
    sparseMode: int,
    preTokens: int,
    nextTokens: int,
    prefix: Shape | None,
    innerPrecise: int,
    is_ragged: bool,
    is_gradient: bool,
    chip: kit.Chip,
) -> Masking:
    mask, prefix = present(mask), prefix or ()
    if not batch.has_scores:
        return Masking()
    if sparseMode < 0 and not is_gradient:  # its tilings only have an upper limit
        sparseMode = Mode.MASK
    if mask or chip.has_register_kernels:
        _check_mode(batch, sparseMode, is_ragged)
    elif is_gradient:
        _check_mode(batch, sparseMode, is_ragged=False)
    else:
        return Masking()
    mode = Mode(sparseMode)
    used = [number for number, (queries, _) in enumerate(batch.lengths) if queries] or [0]
    band_sequence = used[-1 if mode is Mode.LAST_IS_BAND else 0]
    masking = Masking(mode, preTokens, nextTokens, prefix, band_sequence)
    if is_gradient and mode in _BANDS and (mask or chip.has_buffer_kernels):
        is_strict = is_ragged or (batch.is_packed and chip.has_buffer_kernels)
        _check_band_of_gradient(batch, masking, bool(mask) and is_strict, chip)
    if not mask:
        needs_prefix = is_gradient and chip.has_register_kernels and mode is Mode.PREFIX
        if needs_prefix and len(prefix) != batch.size:
            raise rejected("sparseMode is 6, which needs prefixOptional even without a mask")
        return Masking()
    spans_batch = _spans_batch(batch, mask, mode, is_gradient, chip)
    fault = _prefix_fault(batch, prefix)
    if mode is Mode.PREFIX and fault:
        raise rejected(fault)
    is_blind = _has_blind_rows(batch, masking)
    if is_ragged and not is_gradient and (limit := _packed_fault(batch, masking, is_blind)):
        raise rejected(f"sparseMode {mode.value} {limit}")
    if mode is Mode.PREFIX_MASK and not fault:
        if batch.size > 1 and mask.shape[:-2] in ((), (1, 1)) and not is_gradient:
            raise rejected(f"{mask.name} is {mask}; with prefixes each sequence needs its own")
        is_blind = 0 in prefix and batch.queries.tokens > batch.keys.tokens
    return masking._replace(
        spans_batch=spans_batch,
        zeroes_hidden_rows=is_blind or innerPrecise == _ZEROES_HIDDEN_ROWS,
        misreading=_misreading(batch, mask, spans_batch, chip),
    )
