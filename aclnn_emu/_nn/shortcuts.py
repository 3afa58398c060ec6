"""Hands elementwise work on dense half-precision tensors to a kernel, in place of the body."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.layout import WORTH_THE_KERNEL, Shape
from aclnn_emu._nn.plans import Operand
from aclnn_emu._runtime.blocks import READ

_Body = TypeVar("_Body", bound=Callable[..., Any])
_Run = Callable[[Launch, Sequence[Array]], None]
_HALVES = DType.FLOAT16, DType.BF16
_PLAIN_BODIES: dict[Callable[..., Any], tuple[np.ufunc, str]] = {}


def same_as(function: np.ufunc, unless: str = "") -> Callable[[_Body], _Body]:
    """Marks a body that gives `function(self, other)` while the value named `unless` is None.

    The function is add, subtract, multiply or divide.
    """

    def mark(body: _Body) -> _Body:
        _PLAIN_BODIES[body] = function, unless
        return body

    return mark


def _are_alike(operands: Sequence[Operand], dtype: DType, shape: Shape) -> bool:
    return all(
        (each.dtype, each.shape) == (dtype, shape) and each.is_contiguous and not each.packing
        for each in (operand.layout for operand in operands)
    )


def shortcut(
    body: Callable[..., Any],
    values: Mapping[str, Any],
    operands: Sequence[Operand],
    places: Sequence[object],
) -> _Run | None:
    """`places` are those of self, other and the output among the operands."""
    dtype, found = values["promoted"], [at for at in places if isinstance(at, int)]
    if body not in _PLAIN_BODIES or dtype not in _HALVES or len(found) != 3:
        return None
    (function, unless), out = _PLAIN_BODIES[body], operands[found[-1]].layout
    are_alike = _are_alike([operands[at] for at in found], dtype, out.shape)
    if values.get(unless) is not None or not are_alike or out.size < WORTH_THE_KERNEL:
        return None
    from aclnn_emu._kernels.halves import combine  # most programs need no kernel

    left, right, result = found
    return lambda launch, arrays: combine(
        function, dtype, arrays[left], arrays[right], arrays[result], launch.threads
    )


def by_table(run: _Run, operands: Sequence[Operand]) -> _Run | None:
    """For a large function of one tensor: `run` computes each of the 65,536 possible results once.

    The operands are the input and then the output, or the one that is both.
    """
    first = operands[0].layout
    is_unary = len(operands) < 3 and not any(each.mode & READ for each in operands[1:])
    if not (is_unary and first.dtype in _HALVES and _are_alike(operands, first.dtype, first.shape)):
        return None
    from aclnn_emu._kernels.halves import look_up

    def run_by_table(launch: Launch, arrays: Sequence[Array]) -> None:
        tables = [np.arange(1 << 16, dtype=np.uint16).view(each.dtype) for each in arrays]
        run(launch, tables)
        look_up(tables[-1], arrays[0], arrays[-1], launch.threads)

    return run_by_table
