"""Which of a launch's numbers are finite, and what saturation mode makes of the rest."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import Category, DType
from aclnn_emu._base.findings import Failure
from aclnn_emu._nn.conversion import load, number, store
from aclnn_emu._nn.descriptors import ScalarValue
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.plans import Operand
from aclnn_emu._nn.quiet import quietly
from aclnn_emu._runtime.blocks import READ, UPDATE, WRITE, Access
from aclnn_emu._runtime.queues import TaskQueue

LARGEST = {
    DType.FLOAT16: 65504.0,
    DType.BF16: (2 - 2**-7) * 2.0**127,
    DType.FLOAT: (2 - 2**-23) * 2.0**127,
}


def numbers(launch: Launch, mode: int) -> Iterator[tuple[Operand, Array]]:
    """The values of the operands that are read, or of those that are written."""
    for operand, array in launch.tensors():
        dtype = operand.layout.dtype
        is_number = Category.BOOL < dtype.category < Category.OTHER and not operand.layout.packing
        if operand.mode & mode and array.size and is_number:
            try:
                yield operand, load(array, dtype, dtype)
            except Failure:
                continue  # a dtype that only casts know


def _constants(decoded: Any) -> Iterator[complex]:
    if isinstance(decoded, ScalarValue):
        yield number(decoded)
    elif isinstance(decoded, tuple):
        for each in decoded:
            yield from _constants(each)
    elif isinstance(decoded, bytes):  # a Real
        yield from struct.unpack("d", decoded)
    elif isinstance(decoded, float):
        yield decoded


def has_finite_inputs(launch: Launch) -> bool:
    return bool(np.isfinite([*_constants(tuple(launch.plan.decoded))]).all()) and all(
        np.isfinite(values).all() for _, values in numbers(launch, READ)
    )


class SaturatingLaunch(Launch):
    """An overflow gives the largest finite number. An infinity that was given is handed on."""

    __slots__ = ()

    def perform(self, queue: TaskQueue | None = None) -> Sequence[Access] | None:
        # Inputs can be large, so they are read again only if an output is infinite or replaces one.
        blocks = [each.block for each in self.accesses]
        is_in_place = len(set(blocks)) < len(blocks) or any(
            each.mode == UPDATE for each in self.accesses
        )
        was_finite = is_in_place and quietly(has_finite_inputs, self)
        touched = super().perform(queue)
        whole = {each.name for each in touched or self.accesses if each in self.accesses}
        for operand, array in self.tensors():
            dtype = operand.layout.dtype
            is_result = operand.mode & WRITE and operand.name in whole
            if not is_result or dtype not in LARGEST or operand.layout.packing:
                continue
            values = load(array, dtype, dtype)
            if not np.isinf(values).any():
                continue
            if was_finite if is_in_place else quietly(has_finite_inputs, self):
                store(values.clip(-LARGEST[dtype], LARGEST[dtype]), dtype, array, dtype)
        return touched
