"""The position terms (pse) that attention for training adds to its scores."""

import enum
from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_batch import Batch, Tile, present, rejected
from aclnn_emu._ops.attention.flash_masks import ONE_BAND, Masking, Mode
from aclnn_emu._ops.cube import FLOAT32
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, invalid

_KEPT_ROWS = 1024


class Type(enum.IntEnum):
    AFTER_SCALE = 0
    BEFORE_SCALE = 1
    SLOPES = 2
    SLOPES_OF_ROOT = 3


class Form(enum.Enum):
    SLOPES = enum.auto()
    PLANES = enum.auto()  # [batch or 1, heads, queries or 1, keys]
    LAST_ROWS = enum.auto()  # of causal ALiBi, which depends only on the distance
    PACKED_PLANES = enum.auto()
    PACKED_ROWS = enum.auto()


class Shifting(NamedTuple):
    form: Form
    type: Type
    heads: int
    lead: int = 0  # of the first query's position over the first key's
    only_first_leads: bool = False

    def add(self, scores: Array, tile: Tile, shift: Array, scale: float) -> None:
        """`scores` are scaled already."""
        terms = kit.convert(self._terms(tile, shift), FLOAT32)
        scores += terms * np.float32(scale) if self.type is Type.BEFORE_SCALE else terms

    def _terms(self, tile: Tile, shift: Array) -> Array:
        sequence, heads, rows, columns = tile
        row, column = np.ogrid[rows, columns]
        if self.form is Form.SLOPES:
            lead = 0 if self.only_first_leads and sequence.number else self.lead
            distance = np.abs(column - row - float(lead)).astype(FLOAT32)
            slopes = shift[sequence.number % len(shift)] if shift.ndim == 2 else shift
            is_root = self.type is Type.SLOPES_OF_ROOT
            terms: Array = -slopes[heads, None, None] * (np.sqrt(distance) if is_root else distance)
            return terms
        if self.form in (Form.PACKED_PLANES, Form.PACKED_ROWS):
            is_whole = self.form is Form.PACKED_PLANES
            shape = self.heads, sequence.queries if is_whole else 1, sequence.keys
            start = self.heads * (sequence.scores_before if is_whole else sequence.columns.start)
            planes = shift[start : start + int(np.prod(shape))].reshape(shape)
        else:
            planes = shift[sequence.number % len(shift)]
        if self.form is Form.LAST_ROWS:
            last: Array = planes[heads, -1]
            return last.take(np.asarray(last.shape[-1] - 1 + column - row), -1, mode="clip")
        return planes[heads, rows if planes.shape[1] > 1 else slice(None), columns]


def check_shift_dtype(
    query: TensorInfo,
    shift: TensorInfo | None,
    pseType: int,
    is_gradient: bool,
    planning: kit.Planning,
) -> None:
    if pseType not in (Type.SLOPES, Type.SLOPES_OF_ROOT):
        kit.require_same_dtype(query, shift)
    elif (shift or not is_gradient) and not (shift and shift.dtype is DType.FLOAT):
        name = planning.name_of("shift")
        raise invalid(f"pseType is {pseType}, so {name} must hold slopes of dtype FLOAT")


def _check_slopes(batch: Batch, shift: TensorInfo, planning: kit.Planning, is_strict: bool) -> None:
    heads, (queries, keys) = batch.queries.heads, batch.longest
    if shift.shape not in ((heads,), (batch.size, heads)):
        wanted = f"[{heads}] or [{batch.size}, {heads}]"
        raise rejected(f"{shift.name} is {shift}; slopes have the shape {wanted}")
    if queries != keys and not batch.is_packed:
        message = f"slopes need as many queries as keys; there are {queries} and {keys}"
        if is_strict:
            raise rejected(message)
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _check_packed_slopes(batch: Batch, masking: Masking, lead: int, needs_squares: bool) -> None:
    if masking.mode is Mode.LAST_IS_BAND:
        raise rejected("slopes cannot go with sparseMode 7")
    is_split = masking.mode is Mode.FIRST_IS_BAND
    for number, (queries, keys) in enumerate(batch.lengths if is_split or needs_squares else ()):
        ahead = lead if is_split and not number else 0
        if queries + ahead != keys:
            given = f"sequence {number} has {queries} queries from position {ahead} and {keys} keys"
            raise rejected(f"{given}; with slopes they must end together")


def _is_causal(batch: Batch, masking: Masking, is_gradient: bool) -> bool:
    """Over squares, without a window, and in the forward call by a mode that says so."""
    others = Mode.PREFIX, *ONE_BAND, None if batch.is_packed else Mode.BAND_FROM_END
    return (is_gradient or masking.mode not in others) and all(
        rows == columns and masking.reach(number, rows, columns) == (-rows, 0)
        for number, (rows, columns) in enumerate(batch.distinct_lengths)
    )


def _form(
    batch: Batch, shift: TensorInfo, masking: Masking, is_gradient: bool, chip: kit.Chip
) -> Form:
    heads, (queries, keys) = batch.queries.heads, batch.longest
    forms: dict[Shape, Form] = {}
    for size in (1, batch.size):
        if batch.is_packed or queries > _KEPT_ROWS:
            forms[size, heads, _KEPT_ROWS, keys] = Form.LAST_ROWS
        if not batch.is_packed:
            forms[size, heads, queries, keys] = Form.PLANES
            if size == batch.size or not is_gradient:
                forms[size, heads, 1, keys] = Form.PLANES
    if batch.is_packed:
        forms[(batch.scores,)] = Form.PACKED_PLANES
        # flash_attention_score_grad_tiling_common_regbase.cpp counts keys that are left out too.
        count = batch.keys.tokens if is_gradient and chip.has_register_kernels else batch.totals[1]
        forms[(heads * count,)] = Form.PACKED_ROWS
    if shift.shape not in forms:
        shapes = ", ".join(str(list(each)) for each in forms)
        raise rejected(f"{shift.name} is {shift}; allowed: {shapes}")
    if forms[shift.shape] is Form.LAST_ROWS and not _is_causal(batch, masking, is_gradient):
        given = f"{shift.name} is {shift}, the last {_KEPT_ROWS} rows of ALiBi"
        raise rejected(f"{given}; that needs a causal mask, and as many queries as keys")
    return forms[shift.shape]


def plan_shifting(
    batch: Batch,
    masking: Masking,
    shift: TensorInfo | None,
    pseType: int,
    query_start: Shape | None,
    key_start: Shape | None,
    is_gradient: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> Shifting | None:
    shift = present(shift)
    if not batch.has_scores:
        return None
    if pseType not in list(Type):
        raise rejected(f"pseType is {pseType}; allowed: 0 to 3")
    if not shift:
        if pseType != Type.BEFORE_SCALE and chip.has_buffer_kernels:
            raise rejected(
                f"pseType is {pseType}; without {planning.name_of('shift')} it must be 1"
            )
        return None
    if pseType < Type.SLOPES:
        form = _form(batch, shift, masking, is_gradient, chip)
        return Shifting(form, Type(pseType), batch.queries.heads)
    _check_slopes(batch, shift, planning, chip.has_buffer_kernels and not is_gradient)
    if chip.has_buffer_kernels and not query_start:
        key_start = None  # its tilings stop reading at the first start that is missing
    lead = (query_start or (0,))[0] - (key_start or (0,))[0]
    # A2's deterministic tilings come before flash_attention_score_grad_tiling_s1s2_bn2gs1s2.cpp.
    if not (is_gradient and planning.modes.is_deterministic and chip.has_buffer_kernels):
        _check_packed_slopes(batch, masking, lead, chip.has_register_kernels and not is_gradient)
    if chip.has_buffer_kernels and not (query_start and key_start):
        lead = 0  # flash_attention_score_tiling_general.cpp hands on both starts or neither
    is_split = masking.mode is Mode.FIRST_IS_BAND
    return Shifting(Form.SLOPES, Type(pseType), batch.queries.heads, lead, is_split)
