"""Runs a graph, node by node. Shapes follow from the values, so dynamic ones need nothing more."""

from collections import Counter
from collections.abc import Sequence

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._graph import structure
from aclnn_emu._graph.evaluation import evaluate
from aclnn_emu._graph.folding import Folding, foldable
from aclnn_emu._graph.forms import FORMS
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.records import Description, Graph, HostTensor, Node, Slot
from aclnn_emu._graph.signatures import UPDATED, Form
from aclnn_emu._graph.structure import DATA, Edge
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._runtime.blocks import READ, WRITE
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.observer import TensorView

_MOST_NAMED = 8


def run_graph(
    call: Call, graph: Graph, feeds: Sequence[HostTensor], folding: Folding
) -> list[Value]:
    order, results = structure.running_order(graph), structure.results(graph)
    formats = structure.formats(graph, order)
    order = [node for node in order if node.number not in folding.nodes]
    node, fed = None, _feeds_by_node(graph, feeds)
    try:
        reads, edges = {}, {}
        for node in order:  # all that is wrong with the structure shows before any work
            reads[node] = _connections(graph, node)
            edges[node] = [edge for port in reads[node] for edge in port]
        uses = Counter([*results, *(edge for each in edges.values() for edge in each)])
        folded = foldable(graph, order) if folding.is_due else set()
        kept = {*results, *(e for each in order if each.number not in folded for e in edges[each])}
        values, lowering = dict(folding.values), Lowering(call)
        constants: dict[Edge, Value] = {}
        for node in order:
            inputs = [[values[edge] for edge in port] for port in reads[node]]
            places = [(node.number, at) for at in range(len(node.slots(node.outputs)))]
            if node.type == DATA:
                outputs = [_fed_value(node, fed[node])]
            else:
                form, lowering.format = FORMS[node.type], formats[node.number]
                outputs = evaluate(lowering, form, node, inputs)
                ports = zip(form.ports, reads[node], strict=True)
                places += [edge for port, some in ports if port.mark == UPDATED for edge in some]
            for observer in call.machine.observers.evaluated:
                observer(node.name, node.type, _views(node, inputs, outputs))
            made = {edge: each for edge, each in zip(places, outputs, strict=False) if uses[edge]}
            values |= made
            if node.number in folded:
                constants |= {edge: each for edge, each in made.items() if edge in kept}
            for edge in edges[node]:
                uses[edge] -= 1
                if not uses[edge]:
                    del values[edge]
    except Failure as failure:
        failure.message = f"{node}: {failure.message}"
        raise
    if folding.is_due:
        folding.is_due, folding.nodes, folding.values = False, folded, constants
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
