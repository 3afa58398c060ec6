"""Runs a graph, node by node. Shapes follow from the values, so dynamic ones need nothing more."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from aclnn_emu._base import rules
from aclnn_emu._base.dtypes import dtype_of
from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._graph import structure
from aclnn_emu._graph.forms import FORMS
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.records import Description, Graph, HostTensor, Node, Slot
from aclnn_emu._graph.signatures import Attribute, Form
from aclnn_emu._graph.structure import DATA, Edge
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._runtime.blocks import READ, WRITE
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.observer import TensorView

_TYPES: dict[str, tuple[type, ...]] = {
    "Int": (int,),
    "Type": (int,),
    "Float": (float, int),
    "Bool": (bool,),
    "String": (str,),
    "Tensor": (HostTensor,),
}
_MOST_NAMED = 8


def run_graph(call: Call, graph: Graph, feeds: Sequence[HostTensor]) -> list[Value]:
    order, results = structure.running_order(graph), structure.results(graph)
    node, fed = None, _feeds_by_node(graph, feeds)
    try:
        reads = {}
        for node in order:  # all that is wrong with the structure shows before any work
            reads[node] = _connections(graph, node)
        uses = Counter(edge for ports in reads.values() for edges in ports for edge in edges)
        uses.update(results)
        values: dict[Edge, Value] = {}
        lowering = Lowering(call)
        for node in order:
            inputs = [[values[edge] for edge in edges] for edges in reads[node]]
            if node.type == DATA:
                outputs = [_fed_value(node, fed[node])]
            else:
                outputs = _evaluate(lowering, node, inputs)
            for observer in call.machine.observers.evaluated:
                observer(node.name, node.type, _views(node, inputs, outputs))
            values |= {
                (node.number, at): each for at, each in enumerate(outputs) if uses[node.number, at]
            }
            for edge in (edge for edges in reads[node] for edge in edges):
                uses[edge] -= 1
                if not uses[edge]:
                    del values[edge]
    except Failure as failure:
        failure.message = f"{node}: {failure.message}"
        raise
    return [values[edge] for edge in results]


def _views(node: Node, inputs: list[list[Value]], outputs: list[Value]) -> list[TensorView]:
    words = FORMS[node.type].inputs if inputs else ()
    named = [
        (word.rstrip("?").replace("*", str(member)), READ, value)
        for word, values in zip(words, inputs, strict=True)
        for member, value in enumerate(values)
    ]
    slots = node.slots(node.outputs)
    named += [(name, WRITE, value) for (name, _), value in zip(slots, outputs, strict=False)]
    return [TensorView(name, str(value), mode, *value) for name, mode, value in named]


def _feeds_by_node(graph: Graph, feeds: Sequence[HostTensor]) -> dict[Node, HostTensor]:
    nodes = structure.data_nodes(graph)
    if len(nodes) != len(feeds):
        unfed = nodes[len(feeds) :]
        names = ", ".join(f'"{node.name}"' for node in (unfed or nodes)[:_MOST_NAMED])
        which = f"nothing feeds {names}" if unfed else f"they are {names or 'none'}"
        counts = f"it got {len(feeds)} input tensors for {len(nodes)} Data nodes"
        raise invalid(f"{counts}; {which}. A Const node takes no tensor")
    return dict(zip(nodes, feeds, strict=True))


def _fits(declared: Description, given: Description) -> bool:
    """Programs write one number as [] and as [1] alike."""
    wanted, shape = declared.shape or (1,), given.shape or (1,)
    sizes_fit = len(wanted) == len(shape) and all(
        each in (-1, size) for each, size in zip(wanted, shape, strict=True)
    )
    return declared.dtype is given.dtype and (wanted == (-2,) or sizes_fit)


def _fed_value(node: Node, feed: HostTensor) -> Value:
    slots = node.slots(node.inputs) + node.slots(node.outputs)
    declared = next((slot.description for _, slot in slots if slot.description), None)
    if declared and not _fits(declared, feed.description):
        raise invalid(f"it is fed {feed.description}, but is described as {declared}")
    return feed.value()


def _form_of(node: Node) -> Form:
    if node.type not in FORMS:
        fix = "`aclnn-emu ops` shows the operators that have a graph form"
        failure = unsupported(f'the operator type "{node.type}"')
        raise Failure(failure.status, failure.message, rules.UNSUPPORTED, fix=fix)
    return FORMS[node.type]


def _connections(graph: Graph, node: Node) -> list[list[Edge]]:
    """For each input of the node's form, the edges that arrive there."""
    if node.mistake:
        raise invalid(node.mistake)
    if node.type == DATA:
        return []
    connections = []
    known = {word.rstrip("?*"): word for word in _form_of(node).inputs}
    for name, port in node.inputs.items():
        if name not in known and any(slot.source is not None for slot in port.slots):
            raise unsupported(f'the input "{name}"')
    for name, word in known.items():
        slots = node.slots({name: node.inputs[name]}) if name in node.inputs else []
        loose = [each for each, slot in slots if slot.source is None] if slots else [name]
        if loose and not word.endswith("?"):
            raise invalid(f'its input "{loose[0]}" is not connected')
        connections.append([] if loose else [_edge(graph, *each) for each in slots])
    return connections


def _edge(graph: Graph, name: str, slot: Slot) -> Edge:
    assert slot.source is not None
    source = graph.nodes[slot.source]
    count = len(source.slots(source.outputs))
    if slot.output >= count or (slot.output < 0 and count != 1):
        named = f"output {slot.output}" if slot.output >= 0 else "no particular output"
        raise invalid(f'its input "{name}" names {named} of {source}, which has {count}')
    return source.number, max(slot.output, 0)


def _attribute(node: Node, attribute: Attribute) -> Any:
    name, kind, default = attribute
    value = node.attributes.get(name, default)
    if value is None:
        raise invalid(f'its attribute "{name}" is required, and was never set')
    is_list = kind.startswith("List")
    members = value if type(value) is tuple else (value,)
    types = _TYPES[kind.removeprefix("List")]
    if is_list != (type(value) is tuple) or not all(isinstance(each, types) for each in members):
        raise invalid(f'its attribute "{name}" must be of kind {kind}')
    return float(value) if kind == "Float" else dtype_of(value) if kind == "Type" else value


def _evaluate(lowering: Lowering, node: Node, inputs: list[list[Value]]) -> list[Value]:
    form = FORMS[node.type]
    if form.family not in ("", lowering.family):
        raise invalid(f"it exists only on {form.family}, not on {lowering.family}")
    arguments = [
        values if word.endswith("*") else next(iter(values), None)
        for word, values in zip(form.inputs, inputs, strict=True)
    ]
    lowering.subject, lowering.output_count = str(node), len(node.slots(node.outputs))
    result = form.lower(lowering, *arguments, *(_attribute(node, each) for each in form.attributes))
    outputs = [result] if isinstance(result, Value) else list(result)
    if len(outputs) != lowering.output_count:
        raise invalid(
            f"it is declared with {lowering.output_count} outputs, but has {len(outputs)}"
        )
    return outputs
