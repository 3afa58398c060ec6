"""Arithmetic and geometric progressions."""

from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.creation.faults import warn_of_lost_steps
from aclnn_emu._ops.kit import DType, Output, TensorInfo, invalid, op

_SCALARS = kit.REALS | kit.BOOL
_STEPPED = kit.ALL_FLOATS | kit.dtypes("INT32 INT64")
_SPACED_ON_OLDER_PRODUCTS = kit.dtypes("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT32")


def _length(numbers: list[Any], is_closed: bool) -> Any:
    start, end, step = numbers
    if isinstance(step, np.integer):
        whole, rest = divmod(int(end) - int(start), int(step))
        return whole + (is_closed or rest != 0)
    with np.errstate(all="ignore"):
        steps = (end - start) / step
    return np.floor(steps + 1) if is_closed else np.ceil(steps)  # the sum can round up


class _Progression(NamedTuple):
    first: Any
    step: Any
    length: int


def _progression(
    start: kit.ScalarInfo,
    end: kit.ScalarInfo,
    step: kit.ScalarInfo,
    out: TensorInfo,
    is_closed: bool,
    planning: kit.Planning,
) -> _Progression:
    def read(kind: type[np.generic]) -> list[Any]:
        return [kit.scalar_as(each, np.dtype(kind))[()] for each in (start, end, step)]

    exact = read(np.int64 if out.dtype in kit.INTEGERS else np.float64)
    first, last, stride = as_checked = read(np.float32) if out.dtype in kit.FLOATS else exact
    if not (stride > 0 or stride < 0):
        raise invalid(f"step is {stride} as {out.dtype}; it must be positive or negative")
    if (first > last and stride > 0) or (first < last and stride < 0):
        raise invalid(f"step is {stride}, which leads away from end: {first} to {last}")
    counted = exact  # as range_tiling.cpp counts
    if out.dtype is DType.INT32 and not is_closed:
        counted = read(np.float64)
    elif out.dtype.bits == 16 and is_closed:
        counted = as_checked
    count = _length(counted, is_closed)
    if out.dtype is DType.DOUBLE and is_closed:  # arange.cpp runs an open range to a moved end
        reached = _length([first, last + 1e-13, stride], is_closed=False)
        if reached == out.size:
            count = reached
        elif reached < count:
            planning.warn_of_product(f"in DOUBLE, a card's range stops before its end, {last}")
    # A caller who counts in the other precision may ask for one less, and then gets all of them.
    other = _length(exact if counted is as_checked else as_checked, is_closed)
    is_rounded_down = out.dtype in kit.FLOATS and out.size == other < count
    if out.size != count and not is_rounded_down:
        message = f"out holds {out.size} elements, but the range has {count:.0f}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    length = int(min(out.size, max(0, count)))
    return _Progression(first, stride, length)  # in FLOAT, for all floats but DOUBLE


@op(
    "aclnnArange",
    "aclnn_arange.h",
    kit.ScalarInput("start", _SCALARS),
    kit.ScalarInput("end", _SCALARS),
    kit.ScalarInput("step", _SCALARS),
    Output("out", _STEPPED, spare=True),
    checks=[kit.provide("progression", _progression)],
    fixed={"is_closed": False},
    max_rank=kit.ANY_RANK,
)
def arange(progression: _Progression) -> Any:
    """Values from start, a step apart, up to but without end."""
    return progression.first + progression.step * np.arange(progression.length)


arange.variant(
    "aclnnRange",
    Output("out", _STEPPED, spare=True, ranks=range(1, kit.ANY_RANK + 1)),
    header="aclnn_range.h",
    fixed={"is_closed": True},
    if_null=kit.Status.INNER_NULLPTR,
    products=kit.EVERY_PRODUCT,
    summary="Values from start, a step apart, up to and with end.",
)


def _spaced(start: Any, end: Any, steps: int, dtype: DType) -> Any:
    """Each half counts from its own end, so that both ends are exact.

    Except in DOUBLE the step is a FLOAT, so an integer can come out 1 short (lin_space_tiling.cpp).
    """
    kind = np.float64 if dtype is DType.DOUBLE else np.float32
    first, last = kit.rounded([start, end], dtype).astype(kind)
    if steps == 1:
        return np.array([first])
    offsets = (last - first) / kind(steps - 1) * np.arange(steps)
    return np.where(np.arange(steps) < steps // 2, first + offsets, last - offsets[::-1]).astype(
        kind
    )


def _check_steps(steps: int, out: TensorInfo) -> None:
    if steps < 0:
        raise invalid(f"steps is {steps}; it cannot be negative")
    if not steps:
        raise kit.NothingToDo
    kit.require_result_shape(out, (steps,))


def _out_holds_steps(steps: int, out: TensorInfo) -> None:
    if out.size != steps:
        raise invalid(f"out holds {out.size} elements, but steps is {steps}")


def _int64_as_float(combined: DType, steps: int) -> DType:
    return DType.FLOAT if combined is DType.INT64 and steps > 1 else combined


@op(
    "aclnnLinspace",
    "aclnn_linspace.h",
    kit.ScalarInput("start", _SCALARS | kit.WIDE_UNSIGNED),
    kit.ScalarInput("end", _SCALARS | kit.WIDE_UNSIGNED),
    kit.Value("steps"),
    Output(
        "out", {"310P": _SPACED_ON_OLDER_PRODUCTS, "910": _SPACED_ON_OLDER_PRODUCTS, "*": kit.REALS}
    ),
    checks=[kit.only_on(kit.USUAL_PRODUCTS, kit.NOT_ALLOWED), _out_holds_steps, _check_steps],
    promotion=_int64_as_float,
    if_null=kit.Status.INNER_NULLPTR,
    max_rank=kit.ANY_RANK,
)
def linspace(
    start: Any, end: Any, steps: int, promoted: DType, chip: kit.Chip, launch: kit.Launch
) -> Any:
    """Evenly spaced values from start to end. INT64 is computed as FLOAT."""
    if steps == 1:
        return start
    warn_of_lost_steps(steps, promoted, launch)
    values = _spaced(start, end, steps, promoted)
    if promoted in kit.INTEGERS:
        if promoted.bits < 32 and not chip.has_register_kernels:
            values = kit.rounded(values, DType.FLOAT16)  # lin_space.cpp
        limits = np.iinfo(promoted.storage)  # as a float, the largest integer rounds up
        values = values.astype(np.float64).clip(limits.min, limits.max)
    return kit.rounded(values, promoted)


def _float_if_ends_differ(start: kit.ScalarInfo, end: kit.ScalarInfo, combined: DType) -> DType:
    return DType.FLOAT if {start.dtype, end.dtype} == {DType.FLOAT16, DType.BF16} else combined


@op(
    "aclnnLogSpace",
    "aclnn_logspace.h",
    kit.ScalarInput("start", kit.NUMBERS | kit.WIDE_UNSIGNED),
    kit.ScalarInput("end", kit.NUMBERS | kit.WIDE_UNSIGNED),
    kit.Value("steps"),
    kit.Real("base"),
    Output("result", kit.FLOATS, const=True, alias="out"),
    checks=[_check_steps],
    promotion=_float_if_ends_differ,
    if_null=kit.Status.INNER_NULLPTR,
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def logspace(
    start: Any, end: Any, steps: int, base: float, promoted: DType, launch: kit.Launch
) -> Any:
    """Powers of a base, with evenly spaced exponents from start to end."""
    warn_of_lost_steps(steps, promoted, launch)
    # Both are tensors of the result's dtype before the power is taken (aclnn_logspace.cpp).
    exponents = kit.rounded(_spaced(start, end, steps, promoted), promoted)
    return np.power(kit.rounded(base, promoted), exponents)
