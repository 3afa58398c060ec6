"""Tensors that mark positions: the identity and one-hot codes."""

from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.creation.faults import warn_of_lost_off_values
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.results import written_by_kernel

_CODES = kit.dtypes("FLOAT FLOAT16 INT32 INT64")
_CODES_BY_PRODUCT = {"950": _CODES | kit.dtypes("INT8 UINT8"), "*": _CODES}


def _written_in_place_before_950(out: TensorInfo, planning: kit.Planning) -> None:
    if not planning.chip.has_register_kernels:  # eye.cpp
        written_by_kernel(out, planning)


@op(
    "aclnnEye",
    "aclnn_eye.h",
    kit.Value("n"),
    kit.Value("m"),
    Output("out", kit.FLOATS | kit.INTEGERS | kit.BOOL, shape=lambda n, m: (n, m)),
    checks=[_written_in_place_before_950],
    widens=False,
)
def eye(n: int, m: int) -> Array:
    """Ones on the diagonal, and zeros elsewhere."""
    return np.eye(n, m, dtype=bool)


def _class_axis(self: TensorInfo, numClasses: int, axis: int, out: TensorInfo) -> int:
    fewest = 0 if self.size else 1
    if numClasses < fewest:
        raise invalid(f"numClasses is {numClasses}; it must be at least {fewest}")
    if not -1 <= axis <= self.rank:
        raise invalid(f"axis is {axis}; allowed: -1 to {self.rank}")
    axis %= self.rank + 1
    kit.require_shape(out, (*self.shape[:axis], numClasses, *self.shape[axis:]))
    return axis


def _values_are_there(onValue: TensorInfo, offValue: TensorInfo) -> None:
    for each in (onValue, offValue):
        if not each.size:  # which only the kernel's tiling sees
            raise kit.refused(f"{each.name} is {each}; it cannot be empty")


@op(
    "aclnnOneHot",
    "aclnn_one_hot.h",
    Input(
        "self",
        {"950": kit.dtypes("INT32 INT64 UINT8"), "*": kit.dtypes("INT32 INT64")},
        promotes=False,
    ),
    kit.Value("numClasses", "int"),
    Input("onValue", _CODES_BY_PRODUCT),
    Input("offValue", _CODES_BY_PRODUCT),
    kit.Value("axis"),
    Output("out", _CODES_BY_PRODUCT),
    checks=[
        kit.same_dtype("out", "onValue", "offValue"),
        kit.provide("axis", _class_axis),
        kit.done_if_empty("out"),
        _values_are_there,
        kit.keeps_format("onValue", "out"),
    ],
    widens=False,
)
def one_hot(
    self: Array,
    numClasses: int,
    onValue: Array,
    offValue: Array,
    axis: int,
    out: TensorInfo,
    launch: kit.Launch,
) -> Any:
    """onValue at each element's class, along a new axis; all offValue if it has no such class."""
    warn_of_lost_off_values(out, numClasses, launch)
    for name in ("onValue", "offValue"):
        launch.narrow(name, np.zeros(1, np.int64), itemsize=onValue.itemsize)
    classes = np.arange(numClasses).reshape(-1, *[1] * (self.ndim - axis))
    return np.where(np.expand_dims(self, axis) == classes, onValue.flat[0], offValue.flat[0])
