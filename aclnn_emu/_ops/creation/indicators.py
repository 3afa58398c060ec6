"""Tensors that mark positions: the identity and one-hot codes."""

from typing import Any

import numpy as np

from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    INTEGERS,
    Arguments,
    Array,
    Input,
    Launch,
    Output,
    Value,
    done_if_empty,
    dtypes,
    invalid,
    not_empty,
    op,
    require_shape,
    same_dtype,
)

_CODES = dtypes("FLOAT FLOAT16 INT32 INT64")
_CODES_BY_PRODUCT = {"950": _CODES | dtypes("INT8 UINT8"), "*": _CODES}


@op(
    "aclnnEye",
    "aclnn_eye.h",
    Value("n"),
    Value("m"),
    Output("out", FLOATS | INTEGERS | BOOL, shape=lambda a: (a.n, a.m)),
    widens=False,
)
def eye(n: int, m: int) -> Array:
    """Ones on the diagonal, and zeros elsewhere."""
    return np.eye(n, m, dtype=bool)


def _check_classes(a: Arguments) -> None:
    fewest = 0 if a.self.size else 1
    if a.numClasses < fewest:
        raise invalid(f"numClasses is {a.numClasses}; it must be at least {fewest}")
    if not -1 <= a.axis <= a.self.rank:
        raise invalid(f"axis is {a.axis}; allowed: -1 to {a.self.rank}")
    a.axis %= a.self.rank + 1
    require_shape("out", a.out, (*a.self.shape[: a.axis], a.numClasses, *a.self.shape[a.axis :]))


@op(
    "aclnnOneHot",
    "aclnn_one_hot.h",
    Input("self", {"950": dtypes("INT32 INT64 UINT8"), "*": dtypes("INT32 INT64")}, promotes=False),
    Value("numClasses", "int"),
    Input("onValue", _CODES_BY_PRODUCT),
    Input("offValue", _CODES_BY_PRODUCT),
    Value("axis"),
    Output("out", _CODES_BY_PRODUCT),
    rules=[
        same_dtype("out", "onValue", "offValue"),
        _check_classes,
        done_if_empty("out"),
        not_empty("onValue", "offValue"),
    ],
    widens=False,
)
def one_hot(
    self: Array, class_count: int, on: Array, off: Array, axis: int, *, launch: Launch
) -> Any:
    """onValue at each element's class, along a new axis; all offValue if it has no such class."""
    for name in ("onValue", "offValue"):
        launch.narrow(name, np.zeros(1, np.int64), itemsize=on.itemsize)
    classes = np.arange(class_count).reshape(-1, *[1] * (self.ndim - axis))
    return np.where(np.expand_dims(self, axis) == classes, on.flat[0], off.flat[0])
