"""The seed and offset of a call, wherever they come from, and the rules about them."""

from collections.abc import Collection
from typing import NamedTuple

from aclnn_emu._base import rules
from aclnn_emu._base.products import Chip
from aclnn_emu._kernels.philox import WORD, linear_words
from aclnn_emu._kernels.uniform import Recipe, recipe_for
from aclnn_emu._nn.parameters import require_dtype
from aclnn_emu._ops.old_kit import (
    Arguments,
    Array,
    DType,
    Input,
    Launch,
    Value,
    dtypes,
    invalid,
    missing,
    refused,
)

INT64, WHOLE_WORDS = dtypes("INT64"), dtypes("INT64 UINT64")
BY_VALUE = Value("seed"), Value("offset")


class Key(NamedTuple):
    seed: int
    offset: int
    device_offset: int = 0  # the part of `offset` that a tensor held

    def linear_words(self, chip: Chip, count: int) -> Array:
        # Without the DSA unit, the offset tensor is added to both halves of the counter.
        first_block = 0 if chip.has_dsa else self.device_offset
        return linear_words(self.seed, self.offset, count, first_block)

    def warn_unless_aligned(self, launch: Launch) -> None:
        if self.offset % 4:
            message = f"the offset is {self.offset}; it must be a multiple of 4, and is rounded up"
            launch.warn(rules.OPERATOR_UNSPECIFIED, message)


def on_device(
    allowed: Collection[DType] | None = None, *, optional: bool = False
) -> tuple[Input, Input, Value]:
    """With `optional`, for a call that succeeds without them when it has nothing to draw."""
    seed, offset = (
        Input(name, allowed, promotes=False, optional=optional)
        for name in ("seedTensor", "offsetTensor")
    )
    return seed, offset, Value("offset")


def read_key(seed_tensor: Array, offset_tensor: Array, offset: int) -> Key:
    device_offset = offset_tensor.item() % WORD
    return Key(seed_tensor.item(), (device_offset + offset) % WORD, device_offset)


def require_key_tensors(a: Arguments, allowed: Collection[DType]) -> None:
    for name in ("seedTensor", "offsetTensor"):
        if a[name] is None:
            raise missing(name)
        require_dtype(name, a[name].dtype, allowed, a.family)
        if a[name].size != 1:
            raise invalid(f"{name} is {a[name]}; it must have exactly one element")


def require_aligned(a: Arguments) -> None:
    """For the kernels whose tiling checks it."""
    if a.offset % 4:
        raise refused(f"offset is {a.offset}; on 950 it must be a multiple of 4")


def recipe_of(a: Arguments, dtype: DType) -> Recipe:
    return recipe_for(a.family, a.planning.modes.pytorch_random, dtype)


def unspecified(a: Arguments, message: str) -> None:
    a.planning.warn(rules.OPERATOR_UNSPECIFIED, message)
