"""The names and C types of a function's parameters, and the names of the headers' constants."""

import functools
import re

from aclnn_emu._base.prototypes import Prototype, graph_prototypes, runtime_prototypes, status_codes
from aclnn_emu._base.sources import INCLUDE
from aclnn_emu._nn.operators import OPERATORS, PHASE_1
from aclnn_emu._nn.parameters import Text


@functools.cache
def _runtime() -> dict[str, Prototype]:
    """The private parameters of graph mode would tell the user nothing."""
    graph = [
        each._replace(result="Status" if each.result == "int" else each.result, parameters=())
        for each in graph_prototypes()
    ]
    return {prototype.name: prototype for prototype in (*runtime_prototypes(), *graph)}


def signature(name: str) -> Prototype:
    """One that no header of ours declares has no parameters to show."""
    operator = OPERATORS.get(name.removesuffix(PHASE_1))
    if operator is None:
        return _runtime().get(name) or Prototype(name, "void", (), "")
    first, second = operator.prototypes()
    if name == operator.name:
        return second
    texts = {each.name for each in operator.parameters if isinstance(each, Text)}
    typed = [
        ("const char *" if each in texts else c_type, each) for c_type, each in first.parameters
    ]
    return first._replace(parameters=tuple(typed))


@functools.cache
def enumerations() -> dict[str, dict[int, str]]:
    """By type, the first name of each value, as 32 unsigned bits."""
    text = "".join(path.read_text("utf-8") for path in sorted(INCLUDE.rglob("*.h")))
    found = {}
    for body, c_type in re.findall(r"typedef enum[^{;]*\{([^}]*)\} (\w+);", text):
        members = re.findall(r"(\w+) = (-?0x[0-9A-Fa-f]+|-?\d+)U?\s*(?:,|$)", body)
        found[c_type] = {int(value, 0) & 0xFFFFFFFF: name for name, value in reversed(members)}
    return found


@functools.cache
def status_name(status: int) -> str:
    names = (name for name, code in status_codes().items() if code == status)
    return f"{status} {next(names, '')}".rstrip()
