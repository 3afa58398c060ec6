"""Dropout's masks: a bit for each element, lowest first, set where the element is kept."""

import math
import sys

import numpy as np

from aclnn_emu._kernels.philox import curand_unit
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.random.keys import (
    BY_VALUE,
    NO_TENSOR,
    WHOLE_WORDS,
    Key,
    on_device,
    read_key,
    require_key_tensors,
    require_signed_key,
    require_whole_storage,
)

MASK = kit.dtypes("UINT8")


def mask_bytes(elements: int) -> int:
    return -(-elements // 128) * 16


def is_certain(probability: float) -> bool:
    """Whether all elements are kept or all are dropped, so that no kernel runs."""
    return min(probability, 1 - probability) <= sys.float_info.epsilon


def require_mask(mask: TensorInfo, elements: int, *, or_more: bool = False) -> None:
    size, needed = mask.size, mask_bytes(elements)
    if size < needed or (size > needed and not or_more):
        raise invalid(
            f"{mask.name} has {size} elements; for {elements} bits, rounded up to a multiple "
            f"of 128, it must have {'at least ' * or_more}{needed}"
        )


def is_probability(prob: float, planning: kit.Planning) -> None:
    if not 0 <= prob <= 1:
        raise invalid(f"{planning.name_of('prob')} is {prob}; allowed: 0 to 1")


def note_written_densely(mask: TensorInfo, planning: kit.Planning) -> None:
    """For a mask of which the kernel gets only the storage's address: aclnn_dropout_v3.cpp."""
    if mask.size and (mask.offset or not mask.is_contiguous):
        planning.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"{mask.name} has strides {list(mask.strides)} and offset {mask.offset}; a card "
            f"ignores both, and writes the first {mask.size} bytes of its storage",
        )


def _note_filled_mask(prob: float, mask: TensorInfo, planning: kit.Planning) -> None:
    if is_certain(prob):
        note_written_densely(mask, planning)


def note_certain_mask(prob: float, mask: TensorInfo, planning: kit.Planning) -> None:
    """Then the mask is filled in place, or left alone (aclnn_dropout_gen_mask.cpp and its kin)."""
    if is_certain(prob):
        kit.note_copy_onto_itself(planning, mask)


def packed(kept: Array) -> Array:
    mask = np.packbits(kept, bitorder="little")
    return np.pad(mask, (0, mask_bytes(kept.size) - mask.size))


def unpacked(mask: Array, shape: Shape) -> Array:
    return np.unpackbits(mask, count=math.prod(shape), bitorder="little").view(bool).reshape(shape)


def constant_mask(elements: int, probability: float) -> Array:
    return np.full(mask_bytes(elements), 0xFF if probability < 0.5 else 0, np.uint8)


def random_mask(key: Key, chip: kit.Chip, elements: int, probability: float) -> Array:
    if is_certain(probability):
        return constant_mask(elements, probability)
    # The DSA unit is asked for the padding too.
    count = 8 * mask_bytes(elements) if chip.has_dsa else elements
    return packed(curand_unit(key.linear_words(chip, count)) < np.float32(1 - probability))


def require_drawn_shape(mask: TensorInfo, prob: float) -> None:
    """A mask that a kernel draws is a vector, and is then copied."""
    if mask.size and not is_certain(prob):
        kit.require_result_shape(mask, (mask.size,))


def _covers_shape(shape: Shape, out: TensorInfo) -> int:
    if min(shape, default=0) < 0:
        raise invalid(f"shape is {list(shape)}; a size cannot be negative")
    require_mask(out, math.prod(shape))
    return math.prod(shape)


def _rounded_probability(prob: float, probDataType: DType, elements: int, chip: kit.Chip) -> float:
    """Only the DSA unit takes the probability in probDataType."""
    if not (chip.has_dsa and elements) or is_certain(prob):
        return prob
    if probDataType not in kit.FLOATS:
        raise kit.refused(f"probDataType is {probDataType}; allowed: FLOAT, FLOAT16, BF16")
    return float(kit.rounded(np.float32(prob), probDataType))


def _key_tensors(
    seed: TensorInfo | None,
    offsetTensor: TensorInfo | None,
    prob: float,
    elements: int,
    chip: kit.Chip,
) -> None:
    if elements and not is_certain(prob):
        allowed = WHOLE_WORDS | {DType.INT32} if chip.has_simt else WHOLE_WORDS
        require_key_tensors(seed, offsetTensor, allowed, chip, is_linear=chip.has_simt)
        if chip.has_simt and seed and offsetTensor:
            # stateless_drop_out_gen_mask_pt.h widens a seed of INT32.
            require_signed_key(None if seed.dtype is DType.INT32 else seed, offsetTensor, chip)
            require_whole_storage(seed)
            require_whole_storage(offsetTensor)


_FIRST, _OUT = (kit.Ints("shape"), kit.Real("prob")), Output("out", MASK, any_shape=True)
_CHECKS = (
    is_probability,
    kit.provide("elements", _covers_shape),
    kit.given(note_certain_mask, "prob", "out", "planning"),
    kit.given(_note_filled_mask, "prob", "out", "planning"),
)
_IS_COPIED = kit.given(require_drawn_shape, "out")
_ROUNDS = kit.provide("prob", _rounded_probability)


def _dsa_writes_in_place(
    out: TensorInfo, prob: float, chip: kit.Chip, planning: kit.Planning
) -> None:
    if chip.has_dsa:
        kit.note_copy_onto_itself(planning, out)
        if not is_certain(prob):
            note_written_densely(out, planning)
    else:
        require_drawn_shape(out, prob)


@op(
    "aclnnDropoutGenMask",
    "",
    *_FIRST,
    *BY_VALUE,
    _OUT,
    checks=[*_CHECKS, _dsa_writes_in_place],
    fixed=NO_TENSOR,
)
def gen_mask(
    prob: float,
    seed: int | Array,
    offsetTensor: Array | None,
    offset: int,
    elements: int,
    chip: kit.Chip,
) -> Array:
    """A random bit mask for dropout."""
    if is_certain(prob):  # the key's tensors are then unchecked
        return constant_mask(elements, prob)
    return random_mask(read_key(seed, offsetTensor, offset), chip, elements, prob)


gen_mask.variant(
    "aclnnDropoutGenMaskV2",
    parameters=(*_FIRST, *BY_VALUE, kit.DataType("probDataType"), _OUT),
    checks=[*_CHECKS, _IS_COPIED, _ROUNDS],
    summary="A random bit mask for dropout, with the probability in a given dtype.",
)
gen_mask.variant(
    "aclnnDropoutGenMaskV2Tensor",
    parameters=(*_FIRST, *on_device(optional=True), kit.DataType("probDataType"), _OUT),
    checks=[*_CHECKS, _key_tensors, _IS_COPIED, _ROUNDS],
    products=kit.SINCE_A2,
    summary="A random bit mask for dropout, reading the seed and offset on the device.",
)
