"""Temporary: the old form of _ops/tensor_lists.py, which is the one to use."""

from collections.abc import Callable, Iterator

from aclnn_emu._base.findings import Failure
from aclnn_emu._ops.old_kit import Arguments, Constraint, Layout, invalid, tiling_error

Refusal = Callable[[str], Failure]

_MAX_TENSORS = 256


def pairs(a: Arguments, first: str, other: str) -> Iterator[tuple[str, Layout, str, Layout]]:
    for at, (left, right) in enumerate(zip(a[first], a[other] or (), strict=False)):
        yield f"{a.name_of(first)}[{at}]", left, f"{a.name_of(other)}[{at}]", right


def same_length(first: str, *others: str, refusal: Refusal = invalid) -> Constraint:
    def rule(a: Arguments) -> None:
        for other in others:
            if a[other] is not None and len(a[other]) != len(a[first]):
                given = f"{a.name_of(other)} has {len(a[other])} members"
                raise refusal(
                    f"{given}; it must have as many as {a.name_of(first)}, {len(a[first])}"
                )

    return rule


def same_shapes(first: str, *others: str, refusal: Refusal = invalid) -> Constraint:
    def rule(a: Arguments) -> None:
        for other in others:
            for left_name, left, name, right in pairs(a, first, other):
                if left.shape != right.shape:
                    raise refusal(
                        f"{name} is {right}; it must have the shape of {left_name}, {left}"
                    )

    return rule


def one_dtype(*names: str, refusal: Refusal = invalid) -> Constraint:
    """Within each list."""

    def rule(a: Arguments) -> None:
        for name in names:
            for at, layout in enumerate(a[name]):
                if layout.dtype is not a[name][0].dtype:
                    given = f"{a.name_of(name)}[{at}] has dtype {layout.dtype}"
                    raise refusal(f"{given}; it must be that of the first, {a[name][0].dtype}")

    return rule


def short_enough(name: str, refusal: Refusal) -> Constraint:
    def rule(a: Arguments) -> None:
        if len(a[name]) > _MAX_TENSORS:
            given = f"{a.name_of(name)} has {len(a[name])} tensors"
            raise refusal(f"{given}; the kernel handles at most {_MAX_TENSORS}")

    return rule


def single_element(*names: str, refusal: Refusal = tiling_error) -> Constraint:
    """Each names a tensor, or a list of them."""

    def rule(a: Arguments) -> None:
        for name in names:
            is_list = isinstance(a[name], tuple)
            for at, layout in enumerate(a[name] if is_list else [a[name]]):
                if layout.size != 1:
                    member = a.name_of(name) + f"[{at}]" * is_list
                    raise refusal(f"{member} is {layout}; it must have one element")

    return rule
