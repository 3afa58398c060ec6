"""Dropout and its gradient."""

import sys

import numpy as np

from aclnn_emu._base.products import FROM_910_TO_A3, SINCE_910, Chip
from aclnn_emu._kernels.philox import curand_unit, fill_across, grouped_words
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    COMPLEX,
    FLOATS,
    Arguments,
    Array,
    Bool,
    Constraint,
    DType,
    Input,
    Launch,
    Output,
    Real,
    done_if_empty,
    invalid,
    op,
    rounded,
)
from aclnn_emu._ops.random.keys import BY_VALUE, Key, require_aligned
from aclnn_emu._ops.random.masks import (
    MASK,
    constant_mask,
    is_certain,
    is_probability,
    packed,
    random_mask,
    require_mask,
    unpacked,
)

_MASK_IN, _MASK_OUT = Input("mask", MASK, promotes=False), Output("maskOut", MASK)


def _values(name: str) -> Input:
    return Input(name, FLOATS, alias="self")


def _result(name: str = "out") -> Output:
    return Output(name, ALL_FLOATS | COMPLEX, shape="self", casts=True)


def _mask_fits(name: str, *, or_more: bool = False) -> Constraint:
    return lambda a: require_mask(a, name, a.self.size, or_more=or_more)


def _kept_share(probability: float, dtype: DType, chip: Chip) -> np.float32:
    """The kernel gets it in the tensor's dtype. Exactly 0 or 1 means that no mask is read."""
    share = np.float32(rounded(np.float32(1 - probability), dtype))
    if is_certain(probability):
        return np.float32(np.rint(share))
    # Only the 950's kernel is known to skip the mask when the share rounds to 1.
    below_one = np.nextafter(np.float32(1), np.float32(0))
    return share if chip.has_register_kernels else min(share, below_one)


def _masked(values: Array, mask: Array, share: np.float32) -> Array:
    if share in (0, 1):
        return values if share else np.zeros_like(values)
    return np.where(unpacked(mask, values.shape), values * (1 / share), np.float32(0))


def _note_bits_read(launch: Launch, mask: Array, bits: int) -> None:
    """The rest of the mask may never have been written."""
    starts = np.zeros(min(bits, 1), np.int64) if mask.flags.c_contiguous or not bits else None
    launch.narrow("mask", starts, itemsize=-(-bits // 8))


@op(
    "aclnnDropoutDoMask",
    "aclnn_dropout_do_mask.h",
    *(_values("self"), _MASK_IN, Real("prob"), _result()),
    rules=[done_if_empty("self", "mask"), is_probability("prob"), _mask_fits("mask", or_more=True)],
    elementwise=True,
)
def do_mask(
    self: Array, mask: Array, prob: float, *, launch: Launch, promoted: DType, chip: Chip
) -> Array:
    """Zeroes the elements whose bit is clear, and divides the others by 1 - prob."""
    share = _kept_share(prob, promoted, chip)
    _note_bits_read(launch, mask, 0 if share in (0, 1) else self.size)
    return _masked(self, mask, share)


def _scale_to_probability(a: Arguments) -> None:
    probability = 1 if abs(a.scale) <= sys.float_info.epsilon else 1 - 1 / a.scale
    if not 0 <= probability <= 1:
        raise invalid(f"scale is {a.scale}; it must be 0, or at least 1")
    a.scale = probability


op(
    "aclnnDropoutBackward",
    "aclnn_dropout_backward.h",
    *(_values("gradOutput"), _MASK_IN, Real("scale"), _result()),
    rules=[_scale_to_probability, _mask_fits("mask")],
    elementwise=True,
    products=SINCE_910,
    summary="The gradient of dropout: zero where the bit is clear, else scaled.",
)(do_mask.body)


@op(
    "aclnnDropout",
    "aclnn_dropout.h",
    *(_values("input"), Real("p"), Bool("train"), *BY_VALUE, _result(), _MASK_OUT),
    rules=[is_probability("p"), _mask_fits("maskOut")],
    elementwise=True,
    products=FROM_910_TO_A3,
)
def dropout(
    self: Array, p: float, train: bool, seed: int, offset: int, *, promoted: DType, chip: Chip
) -> tuple[Array, Array | None]:
    """Zeroes elements at random, and divides the others by 1 - p."""
    if not train or p == 0:
        return self, None
    if p == 1:
        return np.zeros_like(self), None
    mask = random_mask(Key(seed, offset), chip, self.size, p)
    return _masked(self, mask, _kept_share(p, promoted, chip)), mask


def _check_v3(a: Arguments) -> None:
    if a.optionalNoiseShape is not None:
        raise invalid(f"optionalNoiseShape is {a.optionalNoiseShape}; it must be null")
    if a.self.size and 0 < a.p < 1:
        require_aligned(a)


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
    *(Real("p"), *BY_VALUE, _result(), _MASK_OUT),
    rules=[is_probability("p"), _mask_fits("maskOut"), _check_v3],
    elementwise=True,
    products="950",
)
def dropout_v3(
    self: Array, noise_shape: None, p: float, seed: int, offset: int, *, promoted: DType
) -> tuple[Array, Array]:
    """Dropout in one kernel, which multiplies by the mask."""
    if p in (0, 1):
        return np.zeros_like(self) if p else self, constant_mask(self.size, p)
    share = np.float32(1 - p)
    kept = curand_unit(_v3_words(seed, offset, self.size, promoted.itemsize)) < share
    return self * kept.reshape(self.shape) * (1 / share), packed(kept)


@op(
    "aclnnDropoutV3Grad",
    "aclnn_dropout_v3_grad.h",
    *(_values("gradY"), _MASK_IN, Real("scale"), _result("gradX")),
    rules=[
        only_on("950", "the product is {family}, but only 950 has this operator"),
        _mask_fits("mask"),
    ],
    elementwise=True,
    products="950",
)
def dropout_v3_grad(gradient: Array, mask: Array, scale: float, *, launch: Launch) -> Array:
    """The gradient times the mask's bits times scale."""
    _note_bits_read(launch, mask, gradient.size)
    scaled: Array = gradient * unpacked(mask, gradient.shape) * np.float32(scale)
    return scaled
