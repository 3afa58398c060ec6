"""The usual signature of these operators, and the checks that several of them make."""

import itertools
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op

ORDERED = kit.REALS | kit.BOOL | kit.WIDE_UNSIGNED
EVERY_NUMBER = kit.NUMBERS | kit.WIDE_UNSIGNED
# Where only the promoted dtype is checked, the 950 also takes FLOAT8, and casts it.
ORDERED_OR_FLOAT8 = {"*": ORDERED, "950": ORDERED | kit.CAST_ON_950}

Operand = TensorInfo | kit.ScalarInfo
_Declares = Callable[[kit.Function], kit.Operator]


def scalar(name: str, dtypes: kit.DTypes | None = None, alias: str = "") -> kit.ScalarInput:
    return kit.ScalarInput(name, dtypes, promotes=True, alias=alias)


def result(dtypes: kit.DTypes | None = None, *, casts: bool = True, const: bool = False) -> Output:
    return Output("out", dtypes, shape=kit.broadcast_of("self", "other"), casts=casts, const=const)


def elementwise(
    name: str, header: str, *parameters: kit.Parameter, **options: Unpack[kit.Options]
) -> _Declares:
    options["blockwise"] = True
    return op(name, header, *parameters, **options)


def binary(
    name: str, header: str, takes: kit.DTypes, *rest: kit.Parameter, **options: Unpack[kit.Options]
) -> _Declares:
    """An elementwise operator whose parameters start with the tensors self and other."""
    return elementwise(name, header, Input("self", takes), Input("other", takes), *rest, **options)


def to_any_dtype(function: np.ufunc) -> Callable[..., Array]:
    def body(
        self: Array, other: Array, promoted: DType, out: TensorInfo, into: Array | None
    ) -> Array:
        return kit.as_promoted(function(self, other, into), promoted, out)

    return body


def on_950(check: kit.Step, *, wanted: bool = True) -> kit.Step:
    """Makes a check only on the 950, or with `wanted` false, only on the others."""

    def conditional(chip: kit.Chip, /, *positional: Any, **keywords: Any) -> None:
        if chip.has_register_kernels == wanted:
            check.function(*positional, **keywords)

    return kit.Step(conditional, ("chip", *check.positional), check.keywords)


def promoted_in(allowed: kit.DTypes) -> kit.Function:
    return lambda promoted, chip: kit.require_dtype(
        "the promoted type", promoted, allowed, chip.family
    )


def _require_one_plain_format(*tensors: TensorInfo) -> None:
    kit.require_same_format(*tensors)
    kit.require_plain_format(*tensors)


ONE_PLAIN_FORMAT = kit.given(_require_one_plain_format, "self", "other", "out")


def usual_rank_unless_contiguous(*names: str) -> kit.Step:
    def check(*tensors: TensorInfo) -> None:
        if not all(each.is_contiguous for each in tensors):
            for each in tensors:
                kit.require_rank_at_most(each.name, each, kit.MAX_RANK)

    return kit.given(check, *names)


def few_enough_runs(*names: str) -> kit.Step:
    """The 950 merges neighbouring axes along which the same operands repeat, and takes 8 runs."""

    def check(*tensors: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
        if out.rank > kit.MAX_RANK and out.size and chip.has_register_kernels:
            axes = itertools.zip_longest(*(each.shape[::-1] for each in tensors), fillvalue=1)
            repeats = ([size == 1 for size in sizes] for sizes in axes if max(sizes) > 1)
            if (runs := len(list(itertools.groupby(repeats)))) > kit.MAX_RANK:
                listed = " and ".join(f"{each.name} is {each}" for each in tensors)
                raise kit.refused(  # broadcast_tiling.cpp
                    f"{listed}, which broadcast in {runs} runs of axes; the 950 takes 8"
                )

    return kit.given(check, *names)


def require_fill_kernel(out: TensorInfo, chip: kit.Chip) -> None:
    """fill.cpp sends these dtypes to a kernel, but fill_def.cpp defines none for the 950."""
    if chip.has_register_kernels and out.size and out.dtype in kit.WIDE_UNSIGNED:
        raise kit.refused(f"{out.name} has dtype {out.dtype}, which the 950 cannot fill")
