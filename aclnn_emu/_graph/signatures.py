"""An IR operator is a row: its type, its signature, and how it is lowered.

A signature lists the IR's names, in its order:

    x  x?  x*              an input; an optional one; a dynamic one
    x/4  x/2-3             it has that many dimensions
    axes[]                 it holds integers, and arrives as a tuple
    &m                     it is updated, yet is no output: its new value follows the outputs
    >y  >y*                an output; a dynamic one
    axis=0  axis:Int       an attribute with its default; a required one
    mode='max'(sum|max)    it arrives as its position among these
    !mask?  !depth=1       not computed: refused unless it is absent, or has its default
    ~use_locking=False     it changes no result, on a card either

The last two kinds are not passed on.
"""

import ast
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn_emu._base.dtypes import DType

Lower = Callable[..., Any]
REFUSED, UNREAD, UPDATED = "!~&"
_KINDS = {bool: "Bool", int: "Int", float: "Float", str: "String", list: "ListInt"}
_PORT = re.compile(r"([!~&]?)(\w+[?*]?)(\[\])?(?:/(\d)(?:-(\d))?)?")
_ATTRIBUTE = re.compile(r"([!~]?)(\w+)(?::(\w+))?(?:=([^(]+))?(?:\((.+)\))?")


class Port(NamedTuple):
    word: str  # its name, with ? or *
    mark: str = ""
    holds_integers: bool = False
    ranks: range = range(0)

    @property
    def name(self) -> str:
        return self.word.rstrip("?*")


class Attribute(NamedTuple):
    name: str
    kind: str  # as REG_OP spells it
    default: Any  # None if it is required
    mark: str = ""
    choices: tuple[str, ...] = ()

    def __str__(self) -> str:
        shown = list(self.default) if isinstance(self.default, tuple) else self.default
        return self.name if shown is None else f"{self.name}={shown}"


class Form(NamedTuple):
    """`lower` takes a Lowering, the inputs and the attributes, and returns the outputs."""

    type: str
    ports: list[Port]
    outputs: list[str]
    attributes: list[Attribute]
    lower: Lower
    counterparts: list[str]  # the aclnn operators of which it is the graph form
    family: str  # the only one that has it, if any

    @property
    def inputs(self) -> list[str]:
        return [port.word for port in self.ports]

    @property
    def gaps(self) -> list[str]:
        parts: list[Port | Attribute] = [*self.ports, *self.attributes]
        return [each.name for each in parts if each.mark == REFUSED]


FORMS: dict[str, Form] = {}


def _parts(pattern: re.Pattern[str], word: str) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(word)):
        raise ValueError(f"{word} has no meaning in a signature")
    return match.groups("")


def _port(word: str) -> Port:
    mark, name, brackets, least, most = _parts(_PORT, word)
    ranks = range(int(least), int(most or least) + 1) if least else range(0)
    return Port(name, mark, bool(brackets), ranks)


def _attribute(word: str) -> Attribute:
    mark, name, kind, text, choices = _parts(_ATTRIBUTE, word)
    default: Any = None
    if text.startswith("DT_"):
        kind, default = kind or "Type", DType[text.removeprefix("DT_")]
    elif text:
        default = ast.literal_eval(text)
        kind = _KINDS[type(default)]
    default = tuple(default) if type(default) is list else default
    return Attribute(name, kind, default, mark, tuple(choices.split("|")) if choices else ())


def form(types: str, signature: str, counterparts: str, lower: Lower, family: str = "") -> None:
    """Several types may share a row. `counterparts` are aclnn operators, without that prefix."""
    words = signature.split()
    attributes = [_attribute(word) for word in words if "=" in word or ":" in word]
    ports = [word for word in words if "=" not in word and ":" not in word]
    inputs = [_port(word) for word in ports if not word.startswith(">")]
    outputs = [word[1:] for word in ports if word.startswith(">")]
    names = ["aclnn" + each for each in counterparts.split()]
    for each in types.split():
        FORMS[each] = Form(each, inputs, outputs, attributes, lower, names, family)


def direct(types: str, signature: str, operator: str, *more: object, **options: object) -> None:
    """The operator takes the inputs, the attributes and then `more`, in that order."""

    def lower(g: Any, *arguments: Any) -> Any:
        return getattr(g, operator)(*arguments, *more, **options)

    form(types, signature, operator, lower)


def like_first(name: str, signature: str) -> None:
    """As `direct`, for an operator of the same name whose output is like its first input."""
    form(name, signature, name, lambda g, x, *rest: getattr(g, name)(x, *rest, outputs=[x]))
