"""Looks for silent hardware faults: by a second result, or by the history of a gradient's norm.

The vendor's kernels are not public, and its pages leave parts of the two histories open.
"""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, InOut, Input, Output, Shape, TensorInfo, invalid, op

_DIFFERS = 503
_NORMAL, _FAULT, _SUSPECT = 0, 1, 2
_ONLY_LOGS = 1  # npuAsdDetect
_GAPS = "the log, and the report of a fault that makes a cluster resume from a checkpoint"


@op(
    "aclnnPrecisionCompare",
    "aclnn_precision_compare.h",
    Input("golden", kit.FLOATS),
    Input("realdata", shape="golden"),
    Output("out", kit.dtypes("UINT32"), ranks=[0]),
    checks=[
        kit.same_dtype("golden", "realdata"),
        kit.same_shape("golden", "realdata"),
        kit.done_if_empty("golden"),
    ],
    products=kit.SINCE_A2,
    exclusive=True,
)
def precision_compare(golden: Array, realdata: Array) -> int:
    """0 if two tensors are equal, else 503. Here NaN equals NaN."""
    return 0 if np.array_equal(golden, realdata, equal_nan=True) else _DIFFERS


def _level(value: Any, is_fault: Any, is_suspect: Any) -> int:
    return _FAULT if is_fault or not np.isfinite(value) else _SUSPECT if is_suspect else _NORMAL


def _one_element(*tensors: TensorInfo, result: TensorInfo) -> None:
    kit.stop_if_empty(*tensors)
    for each in (*tensors, result):
        kit.require_result_shape(each, (1,))
    kit.require_result_dtype(result, kit.DType.INT32)


def _check_history(history: TensorInfo, step: TensorInfo) -> None:
    kit.require_shape(history, (3,))
    kit.require_shape(step, (1,))


_GRADIENT = InOut("inputGradRef", kit.FLOATS, promotes=False, alias="grad")
_STEP = InOut("stepRef", kit.dtypes("INT64"), promotes=False, ranks=[1], alias="step")
_RESULT = Output("result")


@op(
    "aclnnSilentCheck",
    "aclnn_silent_check.h",
    Input("val", kit.FLOATS, ranks=[0]),
    _GRADIENT,
    InOut("sfdaRef", kit.dtypes("FLOAT"), alias="history"),
    _STEP,
    kit.Value("cMinSteps", "const int32_t"),
    *(kit.Real(name, "const float") for name in ("cThreshL1", "cCoeffL1", "cThreshL2", "cCoeffL2")),
    kit.Value("npuAsdDetect", "const int32_t"),
    _RESULT,
    checks=[
        _check_history,
        kit.done_if_empty("grad"),
        _one_element,
        kit.copies_onto_itself("grad", "history", "step"),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
    gaps=_GAPS,
)
def silent_check(
    val: Array,
    grad: Array,
    history: Array,
    step: Array,
    cMinSteps: int,
    cThreshL1: float,
    cCoeffL1: float,
    cThreshL2: float,
    cCoeffL2: float,
    npuAsdDetect: int,
) -> tuple[Any, ...]:
    """Grades val by its size and its jump, taken as the change over the range so far."""
    last, least, most = history
    jump = abs(val - last) / (most - least) if step[0] >= cMinSteps and most > least else 0
    level = _level(val, val > cThreshL1 or jump > cCoeffL1, val > cThreshL2 or jump > cCoeffL2)
    if level == _FAULT and npuAsdDetect != _ONLY_LOGS:
        return np.zeros_like(grad), None, None, level
    seen = [val, min(least, val), max(most, val)] if step[0] else [val] * 3
    return None, np.array(seen), step + 1, level


def _check_factors(cThreshL1: float, cThreshL2: float, beta1: float) -> None:
    if cThreshL1 <= cThreshL2 or beta1 < 0 or beta1 > 1:
        given = f"cThreshL1 is {cThreshL1:g}, cThreshL2 is {cThreshL2:g} and beta1 is {beta1:g}"
        raise invalid(f"{given}; the first must exceed the second, and beta1 be 0 to 1")


def _is_own_view(grad: TensorInfo, dstSize: Shape, dstStride: Shape, dstOffset: Shape) -> bool:
    if not (grad.size and dstSize and dstStride and dstOffset):
        raise kit.NothingToDo
    return (dstSize, dstStride, dstOffset) == (grad.shape, grad.strides, (grad.offset,))


@op(
    "aclnnSilentCheckV2",
    "aclnn_silent_check_v2.h",
    Input("val", kit.FLOATS, ranks=[1]),
    Input("max", kit.FLOATS, ranks=[1], alias="largest"),
    InOut("avgRef", kit.FLOATS, ranks=[1], alias="average"),
    _GRADIENT,
    _STEP,
    *(kit.Ints(name, const=False) for name in ("dstSize", "dstStride", "dstOffset")),
    *(kit.Real(name, "float") for name in ("cThreshL1", "cThreshL2", "beta1")),
    kit.Value("npuAsdDetect", "int32_t"),
    _RESULT,
    checks=[
        _check_factors,
        kit.provide("is_own_view", _is_own_view),
        kit.given(_one_element, "val", "largest", "average", "step"),
    ],
    promotion=kit.in_float,
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
    gaps=f"{_GAPS}; max has no part in the vendor's formula",
)
def silent_check_v2(
    val: Array,
    average: Array,
    grad: Array,
    step: Array,
    is_own_view: bool,
    cThreshL1: float,
    cThreshL2: float,
    beta1: float,
    npuAsdDetect: int,
    launch: kit.Launch,
) -> tuple[Any, ...]:
    """Grades val against multiples of its moving average: 0 normal, 1 a fault, 2 suspect."""
    # Adam's correction of the average. The page's (1 - beta1) ** step would soon pass anything.
    usual = average / (1 - beta1**step) if step[0] > 0 else average
    level = _level(val, val > usual * cThreshL1, val > usual * cThreshL2)
    if level != _FAULT or npuAsdDetect == _ONLY_LOGS:
        return beta1 * average + (1 - beta1) * val, None, step + 1, level
    if not is_own_view:
        message = "dstSize, dstStride and dstOffset are not those of inputGradRef, which is cleared"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return None, np.zeros_like(grad), None, level
