"""The usual signature of these operators, and the checks that several of them make."""

import copy
from collections.abc import Callable
from typing import Any, Unpack

from aclnn_emu._nn.operators import MAX_RANK, require_rank_at_most
from aclnn_emu._nn.parameters import require_dtype
from aclnn_emu._ops.old_kit import (
    BOOL,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Constraint,
    Declaration,
    DType,
    DTypes,
    Layout,
    Options,
    Output,
    Parameter,
    ScalarInput,
    broadcast_of,
    op,
    plain_format,
    refused,
    require_shape,
    rounded,
    same_format,
)

ORDERED = REALS | BOOL | WIDE_UNSIGNED
EVERY_NUMBER = NUMBERS | WIDE_UNSIGNED
DESCRIPTOR_RANK = 25  # the most dimensions that the vendor's shape type holds
BROADCAST = broadcast_of("self", "other")


def scalar(name: str, dtypes: DTypes | None = None, alias: str = "") -> ScalarInput:
    return ScalarInput(name, dtypes, promotes=True, alias=alias)


def result(dtypes: DTypes | None = None, *, casts: bool = True, const: bool = False) -> Output:
    return Output("out", dtypes, shape=BROADCAST, casts=casts, const=const)


def elementwise(
    name: str, header: str, *parameters: Parameter, **options: Unpack[Options]
) -> Callable[[Callable[..., Any]], Declaration]:
    options["elementwise"] = True
    options.setdefault("blockwise", True)
    return op(name, header, *parameters, **options)


def as_promoted(values: Array, promoted: DType, out: Layout) -> Array:
    """The rounding that `casts=True` does, for the operators that allow an output of any dtype."""
    return values if out.dtype is promoted else rounded(values, promoted)


def as_bits(layout: Layout) -> Layout:
    """For a dtype that NumPy lacks: the body then gets, or returns, unsigned integers."""
    bits = copy.copy(layout)
    bits.dtype = DType[f"UINT{8 * layout.dtype.itemsize}"]
    return bits


def on_950(constraint: Constraint) -> Constraint:
    return lambda a: not a.chip.has_register_kernels or constraint(a)


def not_on_950(constraint: Constraint) -> Constraint:
    return lambda a: a.chip.has_register_kernels or constraint(a)


def promoted_in(allowed: DTypes) -> Constraint:
    return lambda a: require_dtype("the promoted type", a.promoted, allowed, a.family)


def one_plain_format(*names: str) -> Constraint:
    return lambda a: (same_format(*names)(a), plain_format(*names)(a))


def usual_rank_unless_contiguous(*names: str) -> Constraint:
    def rule(a: Arguments) -> None:
        for name in () if all(a[name].is_contiguous for name in names) else names:
            require_rank_at_most(a.name_of(name), a[name], MAX_RANK)

    return rule


def require_uncast(a: Arguments, dtype: DType) -> None:
    """Where the result is copied out as it is, only that copy notices another dtype."""
    if a.out.size and a.out.dtype is not dtype:
        raise refused(f"{a.name_of('out')} has dtype {a.out.dtype}; it must be {dtype}")


def out_is_broadcast(a: Arguments) -> None:
    """The output's own shape check, for where its status must come before a later rule's."""
    require_shape(a.name_of("out"), a.out, BROADCAST(a))
