"""Constant folding: nodes that depend on no feed run once, and constants then stand for them."""

from collections.abc import Mapping, Sequence

from aclnn_emu._graph.forms import FORMS
from aclnn_emu._graph.records import Graph, Node
from aclnn_emu._graph.signatures import UPDATED
from aclnn_emu._graph.structure import DATA, Edge
from aclnn_emu._graph.values import Value

OPTION = "ge.oo.constantFolding"
_CONSTANTS = ("Const", "Constant")


class Folding:
    """What the first run of a graph leaves for the later ones."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self.is_due = options.get(OPTION) != "false"
        self.nodes: set[int] = set()  # that need not run again
        self.values: dict[Edge, Value] = {}  # those of their outputs that the rest needs

    def changes(self, graph: Graph) -> tuple[list[int], list[Value]]:
        """The nodes that leave the program's graph, and the values of the constants that enter."""
        computed = {each for each in self.nodes if graph.nodes[each].type not in _CONSTANTS}
        read = {source for each in computed for source in graph.nodes[each].predecessors}
        gone = computed | read - {number for number, _ in self.values}
        return sorted(gone), [value for edge, value in self.values.items() if edge[0] in computed]


def foldable(graph: Graph, order: Sequence[Node]) -> set[int]:
    """A node stays if it is a target, has a control edge, or updates an input."""
    found: set[int] = set()
    pinned = {*graph.targets, *(each for node in order for each in node.controls)}
    for node in order:
        if node.type == DATA or node.controls or node.number in pinned:
            continue
        updates = any(port.mark == UPDATED for port in FORMS[node.type].ports)
        if not updates and found.issuperset(node.predecessors):
            found.add(node.number)
    return found
