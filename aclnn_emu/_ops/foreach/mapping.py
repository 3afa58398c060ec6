"""Turns a function of single tensors into the body of a foreach operator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.foreach.faults import Fault
from aclnn_emu._ops.kit import Array, DType
from aclnn_emu._ops.tensor_lists import Tensors

SMALL_INTEGERS = kit.dtypes("INT8 INT16 UINT8")

Row = Callable[..., Array]


class Kernels(NamedTuple):
    earlier: Row
    on_950: Row
    earlier_fault: Fault | None
    fault_on_950: Fault | None
    saturates: bool
    halves_steps: bool

    def checks(self) -> list[kit.Function]:
        return [kit.provide("promoted", _small_as_float)] if self.saturates else []

    def compute(self, row: list[Array], dtype: DType, chip: kit.Chip) -> Array:
        if chip.has_register_kernels:
            return self.on_950(*row)
        if self.halves_steps and dtype is DType.FLOAT16:
            row = [each.astype(np.float16) for each in row]
        result = self.earlier(*row)
        if self.saturates and dtype in SMALL_INTEGERS:
            held = np.iinfo(kit.numpy_type(dtype))
            return np.asarray(np.clip(np.rint(result), held.min, held.max))
        return result


def _small_as_float(x: Tensors, promoted: DType, chip: kit.Chip) -> DType:
    if x[0].dtype not in SMALL_INTEGERS:
        return promoted
    if chip.has_register_kernels:  # foreach_add_list_def.cpp, foreach_sub_list_def.cpp
        raise kit.refused(f"{x[0].name} has dtype {x[0].dtype}, for which the 950 has no kernel")
    return DType.FLOAT


def _leading(values: Array, like: kit.TensorInfo) -> Array:
    return (values.ravel()[: like.size] if values.size > like.size else values).reshape(like.shape)


def mapped(kernels: Kernels, names: list[str], is_for_each: bool, target: str) -> kit.Step:
    """`names` are the inputs, and `target` is the list that is written."""

    def body(
        x: Tensors, out: Tensors, chip: kit.Chip, launch: kit.Launch, *operands: Any
    ) -> list[Array | None]:
        columns = dict(zip(names, operands, strict=True))
        for name, column in columns.items():
            if name == "factor":
                values = np.ravel(column)[: len(x) if is_for_each else 1]
                columns[name] = np.broadcast_to(values.astype(columns["x"][0].dtype), len(x))
            else:
                columns[name] = [_leading(column[i], each) for i, each in enumerate(x)]
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        fault = kernels.fault_on_950 if chip.has_register_kernels else kernels.earlier_fault
        if fault and (message := fault(x, rows)):
            launch.warn_of_product(message)
        if spare := out[len(x) :]:
            launch.unused(*(each.name for each in spare))
        return [*(kernels.compute(row, x[0].dtype, chip) for row in rows), *[None] * len(spare)]

    return kit.given(body, "x_info", target + "_info", "chip", "launch", *names)
