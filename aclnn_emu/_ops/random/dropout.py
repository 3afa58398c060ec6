"""Dropout and its gradient."""

import sys

import numpy as np

from aclnn_emu._kernels.philox import curand_unit, fill_across, grouped_words
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.random.keys import BY_VALUE, Key, require_aligned, require_whole_storage
from aclnn_emu._ops.random.masks import (
    MASK,
    constant_mask,
    is_certain,
    is_probability,
    note_certain_mask,
    note_written_densely,
    packed,
    random_mask,
    require_drawn_shape,
    require_mask,
    unpacked,
)

_MASK_IN, _MASK_OUT = (
    Input("mask", MASK, promotes=False),
    Output("maskOut", MASK, alias="mask", any_shape=True),
)


def _values(name: str) -> Input:
    return Input(name, kit.FLOATS, alias="self")


def _result(name: str = "out") -> Output:
    return Output(name, kit.FRACTIONAL | kit.CAST_ON_950, shape="self", casts=True)


def _mask_fits(self: TensorInfo, mask: TensorInfo) -> None:
    require_mask(mask, self.size)


def _certain_keeps_format(self: TensorInfo, prob: float, out: TensorInfo) -> None:
    """Only the masking kernels give ND; a copy and zeros have the format of the input."""
    if is_certain(prob):
        kit.require_result_format(self, out)


def _kept_share(probability: float, dtype: DType, chip: kit.Chip) -> np.float32:
    """The kernel gets it in the tensor's dtype. Exactly 0 or 1 means that no mask is read."""
    share = np.float32(kit.rounded(np.float32(1 - probability), dtype))
    if is_certain(probability):
        return np.float32(np.rint(share))
    # Only the 950's kernel is known to skip the mask when the share rounds to 1.
    below_one = np.nextafter(np.float32(1), np.float32(0))
    return share if chip.has_register_kernels else min(share, below_one)


def _masked(values: Array, mask: Array, share: np.float32) -> Array:
    if share in (0, 1):
        return values if share else np.zeros_like(values)
    return np.where(unpacked(mask, values.shape), values * (1 / share), np.float32(0))


def _note_bits_read(launch: kit.Launch, mask: Array, bits: int) -> None:
    """The rest of the mask may never have been written."""
    starts = np.zeros(min(bits, 1), np.int64) if mask.flags.c_contiguous or not bits else None
    launch.narrow("mask", starts, itemsize=-(-bits // 8))


@op(
    "aclnnDropoutDoMask",
    "aclnn_dropout_do_mask.h",
    *(_values("self"), _MASK_IN, kit.Real("prob"), _result()),
    skips_if_empty="self mask",
    checks=[
        is_probability,
        lambda self, mask: require_mask(mask, self.size, or_more=True),
        _certain_keeps_format,
    ],
    masks="self",
    may_alias=True,
)
def do_mask(
    self: Array, mask: Array, prob: float, launch: kit.Launch, promoted: DType, chip: kit.Chip
) -> Array:
    """Zeroes the elements whose bit is clear, and divides the others by 1 - prob."""
    share = _kept_share(prob, promoted, chip)
    _note_bits_read(launch, mask, 0 if share in (0, 1) else self.size)
    return _masked(self, mask, share)


def _scale_to_probability(scale: float) -> float:
    probability = 1 if abs(scale) <= sys.float_info.epsilon else 1 - 1 / scale
    if not 0 <= probability <= 1:
        raise invalid(f"scale is {scale}; it must be 0, or at least 1")
    return probability


op(
    "aclnnDropoutBackward",
    "aclnn_dropout_backward.h",
    *(_values("gradOutput"), _MASK_IN, kit.Real("scale"), _result()),
    checks=[kit.provide("prob", _scale_to_probability), _mask_fits, _certain_keeps_format],
    may_alias=True,
    products=kit.SINCE_910,
    summary="The gradient of dropout: zero where the bit is clear, else scaled.",
    masks="self",
)(do_mask.body)


def _check_last_copies(
    self: TensorInfo,
    prob: float,
    train: bool,
    out: TensorInfo,
    mask: TensorInfo,
    planning: kit.Planning,
) -> None:
    prob = prob if train else 0
    note_certain_mask(prob, mask, planning)
    _certain_keeps_format(self, prob, out)
    if not planning.chip.has_dsa_dropout:
        require_drawn_shape(mask, prob)
    elif not is_certain(prob):
        note_written_densely(mask, planning)


@op(
    "aclnnDropout",
    "aclnn_dropout.h",
    *(
        Input("input", {"*": kit.FLOATS, "950": kit.FLOATS - {DType.BF16}}, alias="self"),
        kit.Real("p", alias="prob"),
        kit.Bool("train"),
        *BY_VALUE,
        _result(),
        _MASK_OUT,
    ),
    checks=[
        is_probability,
        _mask_fits,
        _check_last_copies,
    ],
    may_alias=True,
    products=kit.FROM_910_TO_A3,
)
def dropout(
    self: Array, prob: float, train: bool, seed: int, offset: int, promoted: DType, chip: kit.Chip
) -> tuple[Array, Array | None]:
    """Zeroes elements at random, and divides the others by 1 - p."""
    if not train or prob == 0:
        return self, None
    if prob == 1:
        return np.zeros_like(self), None
    mask = random_mask(Key(seed, offset), chip, self.size, prob)
    return _masked(self, mask, _kept_share(prob, promoted, chip)), mask


def _check_v3(
    self: TensorInfo,
    optionalNoiseShape: TensorInfo | None,
    prob: float,
    offset: int,
    mask: TensorInfo,
) -> None:
    if optionalNoiseShape is not None:
        raise invalid(f"optionalNoiseShape is {optionalNoiseShape}; it must be null")
    if self.size and 0 < prob < 1:
        require_aligned(offset)
        require_whole_storage(mask)


def _v3_words(seed: int, offset: int, size: int, itemsize: int) -> Array:
    """A thread takes as many neighbours as divide the size and fit 16 bytes."""
    group = min(size & -size, 16 // itemsize)
    if group > 1:
        return grouped_words(seed, offset, size, group)
    words = np.empty(size, np.uint32)
    fill_across(words, seed, offset, lambda blocks, lane: blocks[:, lane])
    return words


@op(
    "aclnnDropoutV3",
    "aclnn_dropout_v3.h",
    _values("input"),
    Input("optionalNoiseShape", promotes=False, optional=True),
    *(kit.Real("p", alias="prob"), *BY_VALUE, _result(), _MASK_OUT),
    checks=[
        is_probability,
        _mask_fits,
        _check_v3,
        note_written_densely,
        _certain_keeps_format,
        kit.copies_onto_itself("mask"),
    ],
    may_alias=True,
    products="950",
)
def dropout_v3(
    self: Array, prob: float, seed: int, offset: int, promoted: DType
) -> tuple[Array, Array]:
    """Dropout in one kernel, which multiplies by the mask."""
    if prob in (0, 1):
        return np.zeros_like(self) if prob else self, constant_mask(self.size, prob)
    share = np.float32(1 - prob)
    kept = curand_unit(_v3_words(seed, offset, self.size, promoted.itemsize)) < share
    return self * kept.reshape(self.shape) * (1 / share), packed(kept)


@op(
    "aclnnDropoutV3Grad",
    "aclnn_dropout_v3_grad.h",
    *(_values("gradY"), _MASK_IN, kit.Real("scale"), _result("gradX")),
    checks=[
        kit.only_on("950", "the product is {family}, but only 950 has this operator"),
        _mask_fits,
    ],
    may_alias=True,
    masks="self",
    products="950",
)
def dropout_v3_grad(self: Array, mask: Array, scale: float, launch: kit.Launch) -> Array:
    """The gradient times the mask's bits times scale."""
    _note_bits_read(launch, mask, self.size)
    scaled: Array = self * unpacked(mask, self.shape) * np.float32(scale)
    return scaled
