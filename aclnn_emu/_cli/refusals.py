"""Reads, from the source of an operator's own checks, the messages with which they refuse a call.

A check's message says what is allowed, so these are the limits that no option of `op` holds.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import invalid, refused, tiling_error
from aclnn_emu._nn.steps import Step

_UNKNOWN = "..."  # stands for a value of the call
_FEWEST_WORDS = 5  # a shorter message says nothing without its values
_BUILT_IN = "aclnn_emu._ops."


def refusals(operator: Operator, names: Mapping[str, str]) -> list[str]:
    """`names` has the vendor's name for each alias."""
    found = _messages((*operator.checks, *operator.shapes.values()), names, set())
    telling = (each for each in found if len(re.findall("[A-Za-z]+", each)) >= _FEWEST_WORDS)
    return list(dict.fromkeys(telling))


def _messages(value: Any, names: Mapping[str, str], seen: set[object]) -> Iterator[str]:
    """Follows steps, and the functions and classes that they call."""
    if isinstance(value, Step):
        yield from _messages(value.function, names, seen)
    elif type(value) is tuple:
        for each in value:
            yield from _messages(each, names, seen)
    elif isinstance(value, type) and value.__module__.startswith(_BUILT_IN):
        yield from _messages(vars(value).get("__init__"), names, seen)
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        closure = inspect.getclosurevars(value).nonlocals
        called = list(closure.values())
        if value.__module__.startswith(_BUILT_IN) and value.__name__ == "<lambda>":
            called += map(value.__globals__.get, value.__code__.co_names)  # its lines do not parse
        elif value.__module__.startswith(_BUILT_IN):
            for callee, message in _calls(value, closure, names):
                yield from [message] if message else _messages(callee, names, seen)
        yield from _messages(tuple(called), names, seen)


def _calls(
    function: FunctionType, closure: Mapping[str, Any], names: Mapping[str, str]
) -> Iterator[tuple[Any, str]]:
    """What it calls, each with the message if the call makes a refusal."""
    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    own = function.__code__.co_varnames + function.__code__.co_cellvars
    outer = {name: each for name, each in function.__globals__.items() if name not in own}
    assigned: dict[str, list[ast.expr]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign):
            assigned.setdefault(ast.unparse(node.targets[0]), []).append(node.value)
    once = {name: values[0] for name, values in assigned.items() if len(values) == 1}
    scope = _Scope({**outer, **closure}, once, names)
    for call in sorted((n for n in nodes if isinstance(n, ast.Call)), key=lambda n: n.lineno):
        callee = scope.value(call.func)
        is_refusal = any(callee is each for each in (invalid, refused, tiling_error))
        yield callee, scope.text(call.args[0]) if is_refusal else ""


class _Scope(NamedTuple):
    """What is known of a function's names without calling it."""

    outer: Mapping[str, Any]
    assigned: Mapping[str, ast.expr]
    parameters: Mapping[str, str]

    def value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            owner = self.value(node.value)
            return getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None
        return self.outer.get(node.id) if isinstance(node, ast.Name) else None

    def text(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.JoinedStr(parts):
                return "".join(map(self.text, parts))
            case ast.FormattedValue(inner):
                return self.text(inner)
            case ast.Attribute(ast.Name(alias) | ast.Attribute(_, alias), "name"):
                return self.parameters.get(alias, _UNKNOWN)
            case ast.Name(name) if name in self.assigned:
                others = {key: each for key, each in self.assigned.items() if key != name}
                return self._replace(assigned=others).text(self.assigned[name])
        constant = self.value(node)
        return str(constant) if isinstance(constant, int | str) else _UNKNOWN
