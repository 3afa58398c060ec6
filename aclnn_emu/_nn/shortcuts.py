"""Hands plain arithmetic on dense half-precision tensors to a kernel, in place of the body."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.conversion import WORTH_THE_KERNEL
from aclnn_emu._nn.launch import Array, Launch
from aclnn_emu._nn.plans import Operand

_Body = TypeVar("_Body", bound=Callable[..., Any])
_PLAIN_BODIES: dict[Callable[..., Any], tuple[np.ufunc, str]] = {}


def same_as(function: np.ufunc, unless: str = "") -> Callable[[_Body], _Body]:
    """Marks a body that gives `function(self, other)` while the value named `unless` is None.

    The function is add, subtract, multiply or divide.
    """

    def mark(body: _Body) -> _Body:
        _PLAIN_BODIES[body] = function, unless
        return body

    return mark


def shortcut(
    body: Callable[..., Any],
    values: Mapping[str, Any],
    operands: Sequence[Operand],
    places: Sequence[object],
) -> Callable[[Launch, Sequence[Array]], None] | None:
    """`places` are those of self, other and the output among the operands."""
    dtype, found = values["promoted"], [at for at in places if isinstance(at, int)]
    if body not in _PLAIN_BODIES or dtype not in (DType.FLOAT16, DType.BF16) or len(found) != 3:
        return None
    (function, unless), out = _PLAIN_BODIES[body], operands[found[-1]].layout
    are_alike = all(
        (each.dtype, each.shape) == (dtype, out.shape) and each.is_contiguous and not each.packing
        for each in (operands[at].layout for at in found)
    )
    if values.get(unless) is not None or not are_alike or out.size < WORTH_THE_KERNEL:
        return None
    from aclnn_emu._kernels.arithmetic import combine  # most programs need no kernel

    left, right, result = found
    return lambda launch, arrays: combine(
        function, dtype, arrays[left], arrays[right], arrays[result], launch.threads
    )
