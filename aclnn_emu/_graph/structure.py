"""What follows from a graph's edges alone: its feeds, its results and an order to run in."""

import graphlib
from collections.abc import Sequence

from aclnn_emu._graph.records import Graph, Node
from aclnn_emu._nn.layout import FORMATS, ND
from aclnn_emu._nn.parameters import invalid

DATA = "Data"
_LONGEST_SHOWN_CYCLE = 8

Edge = tuple[int, int]  # a node's number, and the position of one of its outputs


def data_nodes(graph: Graph) -> list[Node]:
    """In the order of their feeds: by `index` if those are 0 to n-1, and else as in SetInputs."""
    numbers = dict.fromkeys([*graph.inputs, *graph.nodes])
    nodes = [graph.nodes[each] for each in numbers if graph.nodes[each].type == DATA]
    by_index = {node.attributes.get("index"): node for node in nodes}
    if by_index.keys() == set(range(len(nodes))):
        return [by_index[index] for index in range(len(nodes))]
    return nodes


def results(graph: Graph) -> list[Edge]:
    """Without SetOutputs or SetTargets, they are the outputs of the nodes that nothing reads."""
    wanted = graph.outputs
    if not wanted and not graph.targets:
        read = {each for node in graph.nodes.values() for each in node.predecessors}
        wanted = [(number, None) for number in graph.nodes if number not in read]
    edges = []
    for number, which in wanted:
        node = graph.nodes[number]
        names = [name for name, _ in node.slots(node.outputs)]
        chosen = [at for at, name in enumerate(names) if which in (None, at, name)]
        if which is not None and not chosen:
            raise invalid(f"SetOutputs names output {which!r} of {node}, which has {names}")
        edges += [(number, position) for position in chosen]
    return edges


def running_order(graph: Graph) -> list[Node]:
    """Only the nodes that the results and targets need."""
    needed: dict[int, list[int]] = {}
    pending = [*(number for number, _ in graph.outputs), *graph.targets] or list(graph.nodes)
    while pending:
        if (number := pending.pop()) not in needed:
            needed[number] = graph.nodes[number].predecessors
            pending += needed[number]
    try:
        order = graphlib.TopologicalSorter(dict(sorted(needed.items()))).static_order()
        return [graph.nodes[number] for number in order]
    except graphlib.CycleError as error:
        cycle = [f'"{graph.nodes[number].name}"' for number in error.args[1]]
        shown = cycle[:_LONGEST_SHOWN_CYCLE] + ["..."] * (len(cycle) > _LONGEST_SHOWN_CYCLE)
        raise invalid(f"the graph has a cycle through the nodes {' -> '.join(shown)}") from None


def formats(graph: Graph, order: Sequence[Node]) -> dict[int, str]:
    """Of each node's first input: as it is described there, or else nearest upstream."""
    found: dict[int, str] = {}
    for node in order:
        slots = [slot for _, slot in node.slots(node.inputs)[:1]]
        inherited = "ND"
        if slots and slots[0].source is not None:
            source, at = graph.nodes[slots[0].source], max(slots[0].output, 0)
            slots += [slot for _, slot in source.slots(source.outputs)[at : at + 1]]
            inherited = found[source.number]
        codes = (slot.description.format for slot in slots if slot.description)
        named = (FORMATS.get(code, str(code)) for code in codes if code != ND)
        found[node.number] = next(named, inherited)
    return found
