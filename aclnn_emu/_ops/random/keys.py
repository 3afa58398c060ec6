"""The seed and offset of a call, wherever they come from, and the rules about them."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from aclnn_emu._kernels.philox import WORD, linear_words
from aclnn_emu._kernels.uniform import Recipe, recipe_for
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid

INT64, WHOLE_WORDS = kit.dtypes("INT64"), kit.dtypes("INT64 UINT64")
BY_VALUE = kit.Value("seed"), kit.Value("offset")
NO_TENSOR = {"offsetTensor": None}  # as `fixed=`, so that one body serves both ways


class Key(NamedTuple):
    seed: int
    offset: int
    device_offset: int = 0  # the first element of the offset tensor

    def linear_words(self, chip: kit.Chip, count: int) -> Array:
        # Without the DSA unit, the offset tensor is added to both halves of the counter.
        first_block = 0 if chip.has_dsa else self.device_offset
        return linear_words(self.seed, self.offset, count, first_block)

    def warn_unless_aligned(self, launch: kit.Launch) -> None:
        if self.offset % 4:
            message = f"the offset is {self.offset}; it must be a multiple of 4, and is rounded up"
            launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def on_device(
    allowed: Collection[DType] | None = None, *, optional: bool = False
) -> tuple[Input, Input, kit.Value]:
    """With `optional`, for a call that succeeds without them when it has nothing to draw."""
    return (
        Input("seedTensor", allowed, alias="seed", promotes=False, optional=optional),
        Input("offsetTensor", allowed, promotes=False, optional=optional),
        kit.Value("offset"),
    )


def read_key(seed: int | Array, offsetTensor: Array | None, offset: int) -> Key:
    if isinstance(seed, int) or offsetTensor is None:
        return Key(int(seed), offset)
    first, last = offsetTensor.item(0), offsetTensor.item(-1)
    return Key(seed.item(), (last + offset) % WORD, first % WORD)


def require_key_tensors(
    seed: TensorInfo | None,
    offsetTensor: TensorInfo | None,
    allowed: Collection[DType],
    chip: kit.Chip,
    *,
    is_linear: bool = False,
) -> None:
    """A linear layout also takes an offset for each half of its counter: aclnn_random.cpp."""
    for name, each in ("seedTensor", seed), ("offsetTensor", offsetTensor):
        if each is None:
            raise kit.missing(name)
        kit.require_dtype(name, each.dtype, allowed, chip.family)
        is_counter = is_linear and name == "offsetTensor" and each.shape == (2,)
        if each.size != 1 and not is_counter:
            raise invalid(f"{name} is {each}; it must have exactly one element")


def require_signed_key(
    seed: TensorInfo | None, offsetTensor: TensorInfo | None, chip: kit.Chip
) -> None:
    if {each.dtype for each in (seed, offsetTensor) if each} != INT64:
        raise kit.refused(
            f"on {chip.family}, seedTensor and offsetTensor must both have dtype INT64"
        )


def require_whole_storage(
    tensor: TensorInfo, error: Callable[[str], kit.Failure] = kit.refused
) -> None:
    """For a tensor that goes to a kernel as it is: random_tiling_arch35.cpp counts its storage."""
    if math.prod(tensor.storage_shape) != tensor.size:
        given = f"{tensor.name} is {tensor} with storage shape {list(tensor.storage_shape)}"
        raise error(f"{given}; on 950 it cannot be part of a larger buffer")


def require_whole_key(seed: TensorInfo, offsetTensor: TensorInfo, recipe: Recipe) -> None:
    """Only mode 1 hands both tensors on as they are."""
    if recipe is Recipe.PYTORCH:
        require_whole_storage(seed)
        require_whole_storage(offsetTensor)


def require_aligned(offset: int, error: Callable[[str], kit.Failure] = kit.refused) -> None:
    """For the kernels whose tiling checks it."""
    if offset % 4:
        raise error(f"offset is {offset}; on 950 it must be a multiple of 4")


def recipe_of(planning: kit.Planning, dtype: DType) -> Recipe:
    return recipe_for(planning.chip.family, planning.modes.pytorch_random, dtype)
