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
from aclnn_emu._graph.values import Value, checked_shape, constant, require_whole_bytes
from aclnn_emu._nn.descriptors import ScalarValue
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import (
    Axes,
    Axis,
    InOut,
    Input,
    Output,
    Parameter,
    Real,
    ScalarInput,
    invalid,
)
from aclnn_emu._nn.plans import Modes
from aclnn_emu._nn.promotion import promote
from aclnn_emu._ops import all_operators
from aclnn_emu._runtime.calls import Call

_operators = functools.cache(all_operators)
# They speak of the aclnn function, which the program did not call.
_NOT_OF_GRAPHS = (rules.PRODUCT_UNLISTED, rules.PRODUCT_UNPORTABLE)
_SCALAR_DTYPES = {bool: DType.BOOL, int: DType.INT64, float: DType.FLOAT}

_Arguments = dict[Parameter, Any]


def broadcast_shape(values: Sequence[Value]) -> Shape:
    try:
        return np.broadcast_shapes(*(each.shape for each in values))
    except ValueError:
        raise invalid(f"the inputs {', '.join(map(str, values))} do not broadcast") from None


def _tensors(arguments: Sequence[Any]) -> list[Value]:
    members = [each if isinstance(each, list) else [each] for each in arguments]
    return [each for group in members for each in group if isinstance(each, Value)]


def _decoded(parameter: Parameter, argument: Any, images: bool = False) -> Hashable:
    if isinstance(parameter, Input) and argument is not None:
        layouts = tuple(each.layout(images) for each in _tensors([argument]))
        return layouts if parameter.is_list else layouts[0]
    if isinstance(parameter, ScalarInput) and argument is not None:
        if not isinstance(argument, Value):
            argument = constant(argument, _SCALAR_DTYPES[type(argument)])
        argument.require_single(parameter.name)
        return ScalarValue(argument.dtype, argument.array.tobytes())
    decoded: Hashable = struct.pack("d", argument) if isinstance(parameter, Real) else argument
    return decoded


def _copied(value: Value | list[Value] | None) -> Any:
    if isinstance(value, list):
        return list(map(_copied, value))
    return value and Value(value.array.copy(), value.dtype)


def _usual_dtype(output: Output, arguments: _Arguments, wanted: DType | None) -> DType:
    if not isinstance(output.dtypes, Mapping) and len(only := list(output.dtypes or ())) == 1:
        return only[0]
    if wanted is not None:
        return wanted
    data = [each for key, each in arguments.items() if isinstance(key, Input) and key.promotes]
    tensors = _tensors(data) or _tensors(list(arguments.values()))
    return functools.reduce(promote, (each.dtype for each in tensors))


class Lowering:
    """`g.Add(x, y, 1)` runs aclnnAdd on its inputs, and returns its outputs.

    An output has the shape that the operator declares for it, or else that of the inputs broadcast.
    It has the only dtype that it allows, or else that of the inputs promoted. `shape` and `dtype`
    say otherwise. So does `outputs`, with for each a shape and a dtype, a Value that it is like, a
    list of those, or None for a null one. An in-place operator gets a copy, which is an output.
    With `images`, tensors of four dimensions have the format NCHW.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self.chip = call.machine.product.chip
        self.family = self.chip.family
        self.saturates = call.machine.saturates
        self.subject = ""  # the node, for warnings
        self.output_count = 0  # that the node has
        self.format = "ND"  # of its first input

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._run, _operators()["aclnn" + name])

    def cast(self, value: Value, dtype: DType) -> Value:
        converted: Value = value if value.dtype is dtype else self.Cast(value, dtype, dtype=dtype)
        return converted

    def empty(self, shape: Shape, dtype: DType) -> Value:
        """Zeros, so that what an operator leaves unwritten is the same in every run."""
        require_whole_bytes(dtype)
        count, machine = int(np.prod(checked_shape(shape))), self._call.machine
        if count * dtype.itemsize > (room := machine.devices[0].capacity):
            message = f"{dtype}{list(shape)} does not fit in the device's {room} bytes"
            raise Failure(Status.RT_MEMORY_ALLOCATION, message)
        return Value(np.zeros(shape, dtype.storage), dtype)

    def _like(self, model: Any) -> Any:
        if isinstance(model, list):
            return list(map(self._like, model))
        if isinstance(model, Value):
            return self.empty(model.shape, model.dtype)
        return model and self.empty(*model)

    def _usual_shape(self, operator: Operator, output: Output, arguments: _Arguments) -> Shape:
        """A rule is of use if it needs nothing that the operator's checks work out."""
        known = {each.alias: each for each in arguments if not isinstance(each, Axis | Axes)}
        rule = operator.shapes.get(output.alias)
        if rule and known.keys() >= set(rule.needs):
            values = {}
            for parameter in map(known.__getitem__, rule.needs):
                parameter.check(decoded := _decoded(parameter, arguments[parameter]), self.family)
                values[parameter.alias] = parameter.restore(decoded)
            if (shape := rule.evaluate(values)) is not None:
                return tuple(shape)
        return broadcast_shape(_tensors(list(arguments.values())))

    def _run(
        self,
        operator: Operator,
        *inputs: Any,
        shape: Shape | None = None,
        dtype: DType | None = None,
        outputs: Sequence[Any] = (),
        fixed: Mapping[str, Any] | None = None,
        images: bool = False,
    ) -> Any:
        written = [each for each in operator.parameters if isinstance(each, Output)]
        read = [
            each for each in operator.parameters if isinstance(each, InOut) or each not in written
        ]
        arguments, models = dict(zip(read, inputs, strict=True)), list(outputs)
        try:
            for each in written:
                if isinstance(each, InOut):
                    arguments[each] = _copied(arguments[each])
                elif models:
                    arguments[each] = self._like(models.pop(0))
                else:
                    sizes = self._usual_shape(operator, each, arguments) if shape is None else shape
                    arguments[each] = self.empty(sizes, _usual_dtype(each, arguments, dtype))
            self._launch(operator, [arguments[each] for each in operator.parameters], fixed, images)
        except Failure as failure:
            failure.message += f" (as {operator.name})"
            raise
        results = [arguments[each] or self.empty((0,), DType.FLOAT) for each in written]
        return results[0] if len(results) == 1 else results

    def _launch(
        self,
        operator: Operator,
        arguments: list[Any],
        fixed: Mapping[str, Any] | None,
        images: bool,
    ) -> None:
        if operator.exclusive and self.family not in operator.products:
            raise invalid(f"it exists only on {', '.join(operator.products)}, not on {self.family}")
        call, pairs = self._call, list(zip(operator.parameters, arguments, strict=True))
        modes = Modes(self.family, False, True, False, False, call.machine.product.soc)
        plan = operator.plan(modes, [_decoded(*pair, images) for pair in pairs], fixed)
        for rule, message in plan.warnings:
            if rule not in _NOT_OF_GRAPHS:
                text = f"{call.api}: {self.subject}: {message}"
                call.machine.report(Finding(rule, text, [Party("called", call)]))
        if plan.run is not None:
            operands = _tensors([each for parameter, each in pairs if isinstance(parameter, Input)])
            Launch(call, plan, [each.array for each in operands], [], ()).perform()
