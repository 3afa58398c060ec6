"""Runs one node: hands its form the inputs and attributes that the signature asks for."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_emu._base.dtypes import dtype_of
from aclnn_emu._base.findings import unsupported
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.records import HostTensor, Node
from aclnn_emu._graph.signatures import REFUSED, UNREAD, UPDATED, Attribute, Form, Port
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.conversion import numpy_type
from aclnn_emu._nn.finite import LARGEST
from aclnn_emu._nn.parameters import invalid, listed

_TYPES: dict[str, tuple[type, ...]] = {
    "Int": (int,),
    "Type": (int,),
    "Float": (float, int),
    "Bool": (bool,),
    "String": (str,),
    "Tensor": (HostTensor,),
}


def _input(port: Port, values: list[Value]) -> Any:
    if values and port.mark == REFUSED:
        raise unsupported(f'the input "{port.name}"')
    for value in values:
        if port.ranks and value.rank not in port.ranks:
            raise invalid(f"{port.name} is {value}; allowed ranks: {listed(port.ranks)}")
    members = [each.integers(port.name) if port.holds_integers else each for each in values]
    return members if port.word.endswith("*") else next(iter(members), None)


def _attribute(node: Node, attribute: Attribute) -> Any:
    name, kind, default, mark, choices = attribute
    value = node.attributes.get(name, default)
    if value is None:
        raise invalid(f'its attribute "{name}" is required, and was never set')
    is_list = kind.startswith("List")
    members = value if type(value) is tuple else (value,)
    types = _TYPES[kind.removeprefix("List")]
    if is_list != (type(value) is tuple) or not all(isinstance(each, types) for each in members):
        raise invalid(f'its attribute "{name}" must be of kind {kind}')
    if mark == REFUSED and value != default:
        raise unsupported(f"{name}={value}; it computes only {attribute}")
    if choices and value not in choices:
        raise invalid(f'{name} is "{value}"; allowed: {", ".join(choices)}')
    if choices:
        return choices.index(value)
    return float(value) if kind == "Float" else dtype_of(value) if kind == "Type" else value


def _arguments(form: Form, node: Node, inputs: list[list[Value]]) -> Iterator[tuple[str, Any]]:
    for port, values in zip(form.ports, inputs, strict=True):
        yield port.mark, _input(port, values)
    for attribute in form.attributes:
        yield attribute.mark, _attribute(node, attribute)


def _is_finite(argument: Any) -> bool:
    if isinstance(argument, Value):
        if argument.dtype not in LARGEST and argument.array.dtype.kind not in "fc":
            return True
        return bool(np.isfinite(argument.array.view(numpy_type(argument.dtype))).all())
    if isinstance(argument, list | tuple):
        return all(map(_is_finite, argument))
    return not isinstance(argument, float) or math.isfinite(argument)


def _saturated(value: Value) -> Value:
    if value.dtype not in LARGEST or _is_finite(value):
        return value
    numbers, largest = value.array.view(numpy_type(value.dtype)), LARGEST[value.dtype]
    clipped = np.array(numbers.astype(np.float32).clip(-largest, largest), numbers.dtype)
    return Value(clipped.view(value.array.dtype), value.dtype)


def evaluate(g: Lowering, form: Form, node: Node, inputs: list[list[Value]]) -> list[Value]:
    """Its outputs, and then the new values of the inputs that it updates."""
    if form.family not in ("", g.family):
        raise invalid(f"it exists only on {form.family}, not on {g.family}")
    marked = _arguments(form, node, inputs)
    arguments = [each for mark, each in marked if mark not in (REFUSED, UNREAD)]
    g.subject, g.output_count = str(node), len(node.slots(node.outputs))
    result = form.lower(g, *arguments)
    values = [result] if isinstance(result, Value) else list(result)
    pairs = zip(form.ports, inputs, strict=True)
    count = len(values) - sum(len(members) for port, members in pairs if port.mark == UPDATED)
    if count != g.output_count:
        raise invalid(f"it is declared with {g.output_count} outputs, but has {count}")
    # As in a launch, an infinity that was given is handed on.
    if g.saturates and inputs and _is_finite(arguments):
        return list(map(_saturated, values))
    return values
