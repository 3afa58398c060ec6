"""Calls the aclnn operators on a graph's values: the same phase 1, and then the same body."""

import functools
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure, Finding, Party
from aclnn_emu._base.status import Status
from aclnn_emu._graph.values import Value, checked_shape, constant
from aclnn_emu._nn.descriptors import ScalarValue
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import InOut, Input, Output, Parameter, Real, ScalarInput, invalid
from aclnn_emu._nn.plans import Modes
from aclnn_emu._nn.promotion import promote
from aclnn_emu._ops import all_operators
from aclnn_emu._runtime.calls import Call

_operators = functools.cache(all_operators)
# They speak of the aclnn function, which the program did not call.
_NOT_OF_GRAPHS = (rules.PRODUCT_UNLISTED, rules.PRODUCT_UNPORTABLE)
_SCALAR_DTYPES = {bool: DType.BOOL, int: DType.INT64, float: DType.FLOAT}


def broadcast_shape(values: Sequence[Value]) -> Shape:
    try:
        return np.broadcast_shapes(*(each.shape for each in values))
    except ValueError:
        raise invalid(f"the inputs {', '.join(map(str, values))} do not broadcast") from None


def _tensors(arguments: Sequence[Any]) -> list[Value]:
    members = [each if isinstance(each, list) else [each] for each in arguments]
    return [each for group in members for each in group if isinstance(each, Value)]


def _decoded(parameter: Parameter, argument: Any) -> Hashable:
    if isinstance(parameter, Input) and argument is not None:
        layouts = tuple(each.layout for each in _tensors([argument]))
        return layouts if parameter.is_list else layouts[0]
    if isinstance(parameter, ScalarInput) and argument is not None:
        if not isinstance(argument, Value):
            argument = constant(argument, _SCALAR_DTYPES[type(argument)])
        argument.require_single(parameter.name)
        return ScalarValue(argument.dtype, argument.array.tobytes())
    decoded: Hashable = struct.pack("d", argument) if isinstance(parameter, Real) else argument
    return decoded


class Lowering:
    """`g.Add(x, y, 1)` runs aclnnAdd on its inputs, and returns its output.

    That has the broadcast shape and the promoted dtype of the tensors, unless `shape` or `dtype`
    says otherwise; `outputs` gives both for each of several. An in-place operator gets a copy.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self.family = call.machine.product.family
        self.subject = ""  # the node, for warnings
        self.output_count = 0  # that the node has

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._run, _operators()["aclnn" + name])

    def cast(self, value: Value, dtype: DType) -> Value:
        converted: Value = value if value.dtype is dtype else self.Cast(value, dtype, dtype=dtype)
        return converted

    def empty(self, shape: Shape, dtype: DType) -> Value:
        count, machine = int(np.prod(checked_shape(shape))), self._call.machine
        if count * dtype.itemsize > (room := machine.devices[0].capacity):
            message = f"{dtype}{list(shape)} does not fit in the device's {room} bytes"
            raise Failure(Status.RT_MEMORY_ALLOCATION, message)
        return Value(np.empty(shape, dtype.storage), dtype)

    def _run(
        self,
        operator: Operator,
        *inputs: Any,
        shape: Shape | None = None,
        dtype: DType | None = None,
        outputs: Sequence[tuple[Shape, DType]] = (),
        fixed: Mapping[str, Any] | None = None,
    ) -> Any:
        given, tensors, specified = list(inputs), _tensors(inputs), list(outputs)
        arguments, results = [], []
        for parameter in operator.parameters:
            if isinstance(parameter, InOut):
                target = given.pop(0)
                results.append(Value(target.array.copy(), target.dtype))
            elif isinstance(parameter, Output) and specified:
                results.append(self.empty(*specified.pop(0)))
            elif isinstance(parameter, Output):
                dtypes = (each.dtype for each in tensors)
                dtype = functools.reduce(promote, dtypes) if dtype is None else dtype
                results.append(
                    self.empty(broadcast_shape(tensors) if shape is None else shape, dtype)
                )
            arguments.append(results[-1] if isinstance(parameter, Output) else given.pop(0))
        try:
            self._launch(operator, arguments, fixed)
        except Failure as failure:
            failure.message += f" (as {operator.name})"
            raise
        return results[0] if len(results) == 1 else results

    def _launch(
        self, operator: Operator, arguments: list[Any], fixed: Mapping[str, Any] | None
    ) -> None:
        call, modes = self._call, Modes(self.family, False, True, False, False)
        plan = operator.plan(modes, tuple(map(_decoded, operator.parameters, arguments)), fixed)
        for rule, message in plan.warnings:
            if rule not in _NOT_OF_GRAPHS:
                text = f"{call.api}: {self.subject}: {message}"
                call.machine.report(Finding(rule, text, [Party("called", call)]))
        if plan.run is not None:
            pairs = zip(operator.parameters, arguments, strict=True)
            operands = _tensors([each for parameter, each in pairs if isinstance(parameter, Input)])
            Launch(call, plan, [each.array for each in operands], [], ()).perform()
