"""Arithmetic and geometric progressions."""

from typing import Any

import numpy as np

from aclnn_emu._base.products import EVERY_PRODUCT, SINCE_A2
from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED
from aclnn_emu._nn.conversion import scalar_as
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Constraint,
    DType,
    NothingToDo,
    Output,
    Real,
    ScalarInput,
    Value,
    dtypes,
    invalid,
    op,
    refused,
    rounded,
)
from aclnn_emu._ops.reduction.conditions import require_fit

_SCALARS = REALS | BOOL
_STEPPED = ALL_FLOATS | dtypes("INT32 INT64")
_SPACED_ON_OLDER_PRODUCTS = dtypes("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT32")


def _read(a: Arguments, kind: type[np.generic]) -> list[Any]:
    return [scalar_as(a[name], np.dtype(kind))[()] for name in ("start", "end", "step")]


def _length(numbers: list[Any], is_closed: bool) -> Any:
    start, end, step = numbers
    if isinstance(step, np.integer):
        whole, rest = divmod(int(end) - int(start), int(step))
        return whole + (is_closed or rest != 0)
    with np.errstate(all="ignore"):
        steps = (end - start) / step
    return np.floor(steps) + 1 if is_closed else np.ceil(steps)


def _check_progression(*, is_closed: bool) -> Constraint:
    def rule(a: Arguments) -> None:
        is_whole = a.out.dtype in INTEGERS
        exact: type[np.generic] = np.int64 if is_whole else np.float64
        checked_as = np.float32 if a.out.dtype in FLOATS else exact
        start, end, step = _read(a, checked_as)
        if not (step > 0 or step < 0):
            raise invalid(f"step is {step} as {a.out.dtype}; it must be positive or negative")
        if (start > end and step > 0) or (start < end and step < 0):
            raise invalid(f"step is {step}, which leads away from end: {start} to {end}")
        a.first, _, a.stride = _read(a, exact)
        # Callers count in single or in double precision, and the two may differ by one.
        lengths = [_length(_read(a, kind), is_closed) for kind in (checked_as, exact)]
        a.length = a.out.size
        if a.out.size not in lengths:
            a.length = int(min(a.out.size, max(0, lengths[1])))
            message = f"out holds {a.out.size} elements, but the range has {lengths[0]:.0f}"
            a.planning.warn(OPERATOR_UNSPECIFIED, message)

    return rule


@op(
    "aclnnArange",
    "aclnn_arange.h",
    ScalarInput("start", _SCALARS),
    ScalarInput("end", _SCALARS),
    ScalarInput("step", _SCALARS),
    Output("out", _STEPPED, spare=True),
    rules=[_check_progression(is_closed=False)],
)
def arange(*_: Any, first: Any, stride: Any, length: int) -> Any:
    """Values from start, a step apart, up to but without end."""
    return first + stride * np.arange(length)


arange.variant(
    "aclnnRange",
    Output("out", _STEPPED, spare=True, ranks=range(1, 9)),
    header="aclnn_range.h",
    rules=[_check_progression(is_closed=True)],
    products=EVERY_PRODUCT,
    summary="Values from start, a step apart, up to and with end.",
)


def _spaced(start: Any, end: Any, steps: int, dtype: DType) -> Any:
    """Each half counts from its own end, so that both ends are exact."""
    first, last = rounded([start, end], dtype).astype(np.float64)
    if steps == 1:
        return np.array([first])
    positions, step = np.arange(steps), (last - first) / (steps - 1)
    return np.where(positions < steps // 2, first + step * positions, last - step * positions[::-1])


def _check_steps(a: Arguments) -> None:
    if a.steps < 0:
        raise invalid(f"steps is {a.steps}; it cannot be negative")
    if not a.steps:
        raise NothingToDo
    require_fit(a, "out", (a.steps,), refused)


def _out_holds_steps(a: Arguments) -> None:
    if a.out.size != a.steps:
        raise invalid(f"out holds {a.out.size} elements, but steps is {a.steps}")


def _int64_as_float(a: Arguments, dtype: DType) -> DType:
    return DType.FLOAT if dtype is DType.INT64 and a.steps > 1 else dtype


@op(
    "aclnnLinspace",
    "aclnn_linspace.h",
    ScalarInput("start", _SCALARS | WIDE_UNSIGNED),
    ScalarInput("end", _SCALARS | WIDE_UNSIGNED),
    Value("steps"),
    Output(
        "out", {"310P": _SPACED_ON_OLDER_PRODUCTS, "910": _SPACED_ON_OLDER_PRODUCTS, "*": REALS}
    ),
    rules=[_out_holds_steps, _check_steps],
    promotion=_int64_as_float,
)
def linspace(start: Any, end: Any, steps: int, *, promoted: DType) -> Any:
    """Evenly spaced values from start to end. INT64 is computed as FLOAT."""
    return start if steps == 1 else rounded(_spaced(start, end, steps, promoted), promoted)


@op(
    "aclnnLogSpace",
    "aclnn_logspace.h",
    ScalarInput("start", NUMBERS | WIDE_UNSIGNED),
    ScalarInput("end", NUMBERS | WIDE_UNSIGNED),
    Value("steps"),
    Real("base"),
    Output("result", FLOATS, const=True, alias="out"),
    rules=[_check_steps],
    products=SINCE_A2,
)
def logspace(start: Any, end: Any, steps: int, base: float, *, promoted: DType) -> Any:
    """Powers of a base, with evenly spaced exponents from start to end."""
    return np.power(base, _spaced(start, end, steps, promoted))
