"""Reads the graphs and tensors that include/aclnn_emu_graph/json.h writes."""

import math
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._base import shim
from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._graph.values import Value, checked_shape, require_whole_bytes
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.parameters import invalid

_DYNAMIC = 2  # Port::kDynamic


class Description(NamedTuple):
    """A size of -1 is unknown, and the shape (-2,) is any."""

    dtype: DType
    format: int
    shape: Shape

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


class HostTensor(NamedTuple):
    description: Description
    data: bytes

    def value(self) -> Value:
        dtype, _, shape = self.description
        require_whole_bytes(dtype)
        count = math.prod(checked_shape(shape))
        if len(self.data) < count * dtype.itemsize:
            needed = f"{self.description} needs {count * dtype.itemsize}"
            raise invalid(f"its tensor holds {len(self.data)} bytes, but {needed}")
        return Value(np.frombuffer(self.data, dtype.storage, count).reshape(shape), dtype)


class Slot(NamedTuple):
    source: int | None  # the number of the node that feeds an input
    output: int  # of that node; -1 if the program named none
    description: Description | None


class Port(NamedTuple):
    is_dynamic: bool
    slots: list[Slot]


@dataclass(eq=False)
class Node:
    number: int
    name: str
    type: str
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    attributes: dict[str, Any]  # None for one that is required and was never set
    controls: list[int]
    mistake: str

    def __str__(self) -> str:
        return f'node "{self.name}" ({self.type})'

    def slots(self, ports: dict[str, Port]) -> list[tuple[str, Slot]]:
        """Member 2 of a dynamic port x is called x2."""
        return [
            (f"{name}{member}" if port.is_dynamic else name, slot)
            for name, port in ports.items()
            for member, slot in enumerate(port.slots)
        ]

    @property
    def predecessors(self) -> list[int]:
        sources = [slot.source for _, slot in self.slots(self.inputs) if slot.source is not None]
        return sources + self.controls


class Graph(NamedTuple):
    name: str
    nodes: dict[int, Node]
    inputs: list[int]
    outputs: list[tuple[int, int | str | None]]  # a node, and which of its outputs; None is all
    targets: list[int]
    outputs_came_first: bool


def _description(fields: list[Any]) -> Description:
    dtype, form, shape = fields
    return Description(dtype_of(dtype), form, tuple(shape))


def host_tensor(fields: dict[str, Any]) -> HostTensor:
    try:
        data = shim.read(fields["address"], fields["size"]) if fields["size"] else b""
    except shim.BadAddress:
        raise invalid("a tensor's data is not readable host memory") from None
    return HostTensor(_description(fields["desc"]), data)


def _attribute(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_attribute, value))
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return struct.unpack("f", struct.pack("I", value["float"]))[0]
    return host_tensor(value)


def _ports(ports: list[Any]) -> dict[str, Port]:
    return {
        name: Port(
            kind == _DYNAMIC,
            [Slot(source, output, said and _description(said)) for source, output, said in slots],
        )
        for name, kind, slots in ports
    }


def _node(fields: list[Any]) -> Node:
    number, name, kind, inputs, outputs, attributes, controls, mistake = fields
    values = {each: _attribute(value) for each, value in attributes}
    return Node(number, name, kind, _ports(inputs), _ports(outputs), values, controls, mistake)


def graph_of(fields: dict[str, Any]) -> Graph:
    nodes = {node.number: node for node in map(_node, sorted(fields["nodes"]))}
    outputs = [(number, which) for number, which in fields["outputs"]]
    came_first = bool(fields["outputs_came_first"])
    return Graph(fields["name"], nodes, fields["inputs"], outputs, fields["targets"], came_first)
