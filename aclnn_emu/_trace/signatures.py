"""The names and C types of a function's parameters, and the names of the headers' constants."""

import functools

from aclnn_emu._base.prototypes import (
    Prototype,
    enumerators,
    graph_prototypes,
    runtime_prototypes,
    status_codes,
)
from aclnn_emu._nn.operators import OPERATORS, operator_name_of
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
    operator = OPERATORS.get(operator_name_of(name))
    if operator is None:
        return _runtime().get(name) or Prototype(name, "void", (), "")
    first, second = operator.prototypes()
    if name == operator.name:
        return second
    texts = {each.name for each in operator.parameters if isinstance(each, Text)}
    typed = [
        ("const char *" if each in texts else c_type, each) for c_type, each in first.parameters
    ]
    return first._replace(name=name, parameters=tuple(typed))


@functools.cache
def enumerations() -> dict[str, dict[int, str]]:
    """By type, the first name of each value, as 32 unsigned bits."""
    return {
        c_type: {value & 0xFFFFFFFF: name for name, value in reversed(members.items())}
        for c_type, members in enumerators().items()
    }


@functools.cache
def status_name(status: int) -> str:
    names = (name for name, code in status_codes().items() if code == status)
    return f"{status} {next(names, '')}".rstrip()
