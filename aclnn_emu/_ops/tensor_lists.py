"""Checks of parallel lists of tensors. Each takes names, and is an entry of `checks=`."""

from collections.abc import Callable, Sized

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo, invalid

Tensors = tuple[TensorInfo, ...]
Refusal = Callable[[str], kit.Failure]

_MAX_TENSORS = 256


def same_length(first: str, *others: str, refusal: Refusal = invalid) -> kit.Step:
    def check(planning: kit.Planning, leading: Sized, *lists: Sized | None) -> None:
        for name, members in zip(others, lists, strict=True):
            if members is not None and len(members) != len(leading):
                raise refusal(
                    f"{planning.name_of(name)} has {len(members)} members; it must have as many "
                    f"as {planning.name_of(first)}, {len(leading)}"
                )

    return kit.given(check, "planning", first, *others)


def same_shapes(first: str, *others: str, refusal: Refusal = invalid) -> kit.Step:
    def check(leading: Tensors, *lists: Tensors | None) -> None:
        for tensors in lists:
            for wanted, each in zip(leading, tensors or (), strict=False):
                if each.shape != wanted.shape:
                    raise refusal(
                        f"{each.name} is {each}; it must have the shape of {wanted.name}, {wanted}"
                    )

    return kit.given(check, first, *others)


def one_dtype(*names: str, refusal: Refusal = invalid) -> kit.Step:
    """Within each list."""

    def check(*lists: Tensors) -> None:
        for tensors in lists:
            for each in tensors:
                if each.dtype is not tensors[0].dtype:
                    found = f"{each.name} has dtype {each.dtype}"
                    raise refusal(f"{found}; it must be that of the first, {tensors[0].dtype}")

    return kit.given(check, *names)


def short_enough(name: str, refusal: Refusal) -> kit.Step:
    def check(tensors: Tensors, planning: kit.Planning) -> None:
        if len(tensors) > _MAX_TENSORS:
            found = f"{planning.name_of(name)} has {len(tensors)} tensors"
            raise refusal(f"{found}; the kernel handles at most {_MAX_TENSORS}")

    return kit.given(check, name)


def single_element(*names: str, refusal: Refusal = kit.tiling_error) -> kit.Step:
    """Each names a tensor, or a list of them."""

    def check(*values: TensorInfo | Tensors) -> None:
        for value in values:
            for each in value if isinstance(value, tuple) else [value]:
                if each.size != 1:
                    raise refusal(f"{each.name} is {each}; it must have one element")

    return kit.given(check, *names)


def every_member(name: str, allowed: kit.DTypes) -> kit.Step:
    """For the lists in which an empty tensor is no placeholder, so that its dtype counts."""

    def check(tensors: Tensors, chip: kit.Chip) -> None:
        for each in tensors:
            kit.require_dtype(each.name, each.dtype, allowed, chip.family)

    return kit.given(check, name)
