"""A graph as text for people. It describes a faulty graph too."""

from collections.abc import Iterator
from typing import Any

from aclnn_emu._graph.records import Graph, HostTensor, Node, Slot
from aclnn_emu._graph.structure import data_nodes


def _label(node: Node) -> str:
    """Names need not be unique, or printable."""
    return f"#{node.number} {node.name!r}"


def _attribute(value: Any) -> str:
    if type(value) is tuple:
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, HostTensor):
        return f"{value.description}, {len(value.data)} bytes"
    return "(never set)" if value is None else f"{value:g}" if type(value) is float else repr(value)


def _source(graph: Graph, slot: Slot) -> str:
    if slot.source is None:
        return "(not connected)"
    source = graph.nodes[slot.source]
    names = [name for name, _ in source.slots(source.outputs)]
    return _label(source) + (f".{names[slot.output]}" if 0 <= slot.output < len(names) else "")


def _lines(graph: Graph, node: Node, feeds: dict[Node, int]) -> Iterator[str]:
    yield f"\n{_label(node)}: {node.type}" + (f", feed {feeds[node]}" if node in feeds else "")
    for name, slot in node.slots(node.inputs) if node not in feeds else ():
        yield f"  input {name} <- {_source(graph, slot)}"
    for number in node.controls:
        yield f"  after {_label(graph.nodes[number])}"
    for name, value in node.attributes.items():
        yield f"  attribute {name} = {_attribute(value)}"
    for name, slot in node.slots(node.outputs):
        yield f"  output {name}" + (f": {slot.description}" if slot.description else "")


def described(graph: Graph) -> str:
    feeds = {node: index for index, node in enumerate(data_nodes(graph))}
    lines = [f"graph {graph.name!r}: {len(graph.nodes)} nodes (aclnn-emu graph dump, version 1)"]
    lines += [line for node in graph.nodes.values() for line in _lines(graph, node, feeds)]
    lines.append("")
    for number, which in graph.outputs:
        lines.append(f"result {_label(graph.nodes[number])}{'' if which is None else f'.{which}'}")
    lines += [f"target {_label(graph.nodes[number])}" for number in graph.targets]
    return "\n".join(lines) + "\n"
